//! Resolves the user's model settings to an [`Endpoint`].
//!
//! Invariant: a provider's credential and custom headers are sent only to that provider's base URL,
//! or to the URL in its own variable. Any other URL gets `HARNESS_API_KEY`, or no credential.

mod available;
mod base_url;
mod connection;
mod derived;
mod error;
mod model_name;
#[cfg(test)]
mod tests;

use harness_core::Api;
use harness_os::http::ProxySettings;

pub use self::available::AvailableModel;
use self::connection::resolve_connection;
pub use self::error::SelectionError;
use self::model_name::{
    ProviderModel, find_default_model, resolve_model_name, split_provider_prefix,
};
use crate::endpoint::Endpoint;
use crate::headers::VariableLookup;
use crate::profile::ProviderProfile;
use crate::provider::{ProviderDefinition, Providers};
use crate::tool_cache::ToolCache;

/// The model settings from flags, variables and configuration. Each overrides the provider's.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ModelSelection {
    /// `PROVIDER/NAME`, an alias or an id in the catalog. If `base_url` is set, it is that server's
    /// name for the model.
    pub model: Option<String>,
    /// The wire format.
    pub api: Option<Api>,
    /// The URL of a custom server.
    pub base_url: Option<String>,
    /// The reasoning effort.
    pub effort: Option<String>,
    /// The size of the context window, in tokens.
    pub context_window: Option<u64>,
    /// The limit on the size of a reply.
    pub max_output_tokens: Option<u64>,
    /// The limit on the retries of one request.
    pub max_retries: Option<u32>,
}

impl ModelSelection {
    /// Sets the model. If `model` selects a provider, also clears the `api` and `base_url` of the
    /// previous model. A name without a prefix selects a provider only if there is no `base_url`.
    pub fn switch_model(&mut self, model: &str, providers: &Providers) {
        let is_catalog_name = || providers.get_catalog().resolve_bare_name(model).is_some();
        let has_provider_api =
            self.api.is_some() && self.model.is_some() && self.base_url.is_none();
        if split_provider_prefix(model, providers).is_some()
            || (has_provider_api && is_catalog_name())
        {
            self.api = None;
            self.base_url = None;
        }
        self.model = Some(model.to_owned());
    }

    /// Resolves the selection. `get_variable` returns the value of an environment variable, or
    /// `None` if it is unset or blank. It supplies keys, headers, base URLs and the proxy.
    pub fn resolve_endpoint(
        &self,
        providers: &Providers,
        get_variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Endpoint, SelectionError> {
        let ProviderModel { provider, model } = self.resolve_model(providers, &get_variable)?;
        let api = self.api.unwrap_or(provider.get_api());
        let connection = resolve_connection(&provider, api, &get_variable)?;
        let proxy_settings = ProxySettings::from_variables(get_variable);
        proxy_settings.check_proxy(&connection.base_url)?;
        let provider_name = provider.name.as_deref();
        let context_window = self.context_window.or(provider.config.context_window);
        Ok(Endpoint {
            profile: ProviderProfile::new(provider_name, api, &model),
            model_info: provider_name
                .and_then(|name| providers.get_catalog().find_served_model(name, &model)),
            provider: provider.name,
            model,
            api,
            base_url: connection.base_url,
            credential: connection.credential,
            headers: connection.headers,
            effort: self.effort.clone(),
            context_window: context_window.filter(|&token_count| token_count > 0),
            max_output_tokens: self.max_output_tokens.or(provider.config.max_output_tokens),
            max_retries: self.max_retries,
            min_context_window: provider.preset.min_context_window,
            proxy_settings,
            tool_cache: ToolCache::default(),
        })
    }

    fn resolve_model(
        &self,
        providers: &Providers,
        get_variable: VariableLookup<'_>,
    ) -> Result<ProviderModel, SelectionError> {
        match (&self.model, &self.base_url) {
            (Some(model), Some(base_url)) => Ok(ProviderModel::new(
                ProviderDefinition::from_base_url(base_url),
                model.clone(),
            )),
            (Some(name), None) => resolve_model_name(name, providers, get_variable),
            (None, Some(_)) => Err(SelectionError::BaseUrlWithoutModel),
            (None, None) => find_default_model(providers, get_variable),
        }
    }
}
