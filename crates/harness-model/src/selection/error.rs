//! Why a model selection does not resolve.

use harness_os::http::InvalidProxyError;

use crate::headers::HeaderError;

/// A [`ModelSelection`](crate::ModelSelection) does not resolve to an endpoint.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SelectionError {
    /// Neither a model nor the key of a default model is set.
    #[error("no model is configured")]
    NoModel,
    /// A custom server has no default model.
    #[error("a base URL is set, but no model; add --model with the server's name for one")]
    BaseUrlWithoutModel,
    /// The model has no known provider prefix and is not in the catalog, and no base URL is set.
    #[error(
        "model {model:?} names no provider; use PROVIDER/NAME with one of {provider_names}, or give a base URL"
    )]
    NoProvider {
        /// The model, as it was configured.
        model: String,
        /// The valid prefixes, separated by commas.
        provider_names: String,
    },
    /// The provider has no default base URL, or a part of it is not set.
    #[error("provider {provider} has no base URL; set {setting}")]
    NoBaseUrl {
        /// The name of the provider.
        provider: String,
        /// The variables or the configuration key that supply the URL.
        setting: String,
    },
    /// A hosted provider's key variable is not set.
    #[error("provider {provider} needs a key; set {variable}")]
    NoKey {
        /// The name of the provider.
        provider: String,
        /// The variables that supply the key.
        variable: String,
    },
    /// The base URL cannot be parsed, or has another scheme.
    #[error("the base URL must begin with http:// or https:// and name a host")]
    InvalidBaseUrl,
    /// A region, resource or project contains a character that would change the URL's structure.
    #[error("{variable} must be a name of letters, digits and hyphens, not a URL")]
    InvalidUrlPart {
        /// The variable that contains it.
        variable: &'static str,
    },
    /// A custom header cannot be sent.
    #[error(transparent)]
    Header(#[from] HeaderError),
    /// The proxy for the base URL is not valid.
    #[error(transparent)]
    Proxy(#[from] InvalidProxyError),
}
