//! A resolved model: its URL, wire format, credential and limits.

use harness_catalog::ModelInfo;
use harness_core::Api;
use harness_os::http::ProxySettings;

use crate::credential::Credential;
use crate::headers::CustomHeaders;
use crate::preset::PRESETS;
use crate::profile::{ProviderProfile, RequestEnvelope};
use crate::tool_cache::ToolCache;

/// One model at one base URL.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The name of the provider, or `None` for a server that was selected only by its base URL.
    pub provider: Option<String>,
    /// The server's name for the model.
    pub model: String,
    /// The wire format of requests and responses.
    pub api: Api,
    /// The URL that the path of each request is appended to.
    pub base_url: String,
    /// How requests are authenticated.
    pub credential: Credential,
    /// The headers that the user adds to each request.
    pub headers: CustomHeaders,
    /// How the provider and the model differ from others that use the same API.
    pub profile: ProviderProfile,
    /// The catalog's entry for the model, if the provider is known to serve it.
    pub model_info: Option<ModelInfo>,
    /// The reasoning effort, which is passed to the provider unchanged.
    pub effort: Option<String>,
    /// The configured size of the context window, in tokens.
    pub context_window: Option<u64>,
    /// The configured limit on the size of a reply.
    pub max_output_tokens: Option<u64>,
    /// The configured limit on the retries of one request.
    pub max_retries: Option<u32>,
    /// A context window that all current models of a hosted provider have.
    pub(crate) min_context_window: Option<u64>,
    pub(crate) proxy_settings: ProxySettings,
    pub(crate) tool_cache: ToolCache,
}

impl Endpoint {
    /// Returns `provider/model`, or only the model if there is no provider. A name that could then
    /// be mistaken for a preset's model, and be given its prices, gets the prefix `custom/`.
    pub fn format_qualified_model_name(&self) -> String {
        match self.find_model_qualifier() {
            Some(qualifier) => format!("{qualifier}/{}", self.model),
            None => self.model.clone(),
        }
    }

    /// Compares `name` with [`Self::format_qualified_model_name`], without an allocation.
    pub(crate) fn has_qualified_model_name(&self, name: &str) -> bool {
        name.strip_suffix(&self.model)
            .is_some_and(|prefix| match self.find_model_qualifier() {
                Some(qualifier) => prefix.strip_suffix('/') == Some(qualifier),
                None => prefix.is_empty(),
            })
    }

    fn find_model_qualifier(&self) -> Option<&str> {
        let provider = self.provider.as_deref();
        provider.or_else(|| has_preset_prefix(&self.model).then_some("custom"))
    }

    /// Returns the variable that names the proxy for this endpoint, if it has one.
    pub fn find_proxy_variable(&self) -> Option<&'static str> {
        self.proxy_settings.find_proxy_variable(&self.base_url)
    }

    /// Returns the URL that a request for a reply is posted to.
    pub(crate) fn build_request_url(&self) -> String {
        if self.profile.envelope == RequestEnvelope::Vertex {
            let model = &self.model;
            return self.build_url(&format!(
                "/publishers/anthropic/models/{model}:streamRawPredict"
            ));
        }
        self.build_url(get_path(self.api))
    }

    /// Appends `path` to the base URL.
    pub(crate) fn build_url(&self, path: &str) -> String {
        append_url_path(&self.base_url, path)
    }
}

fn has_preset_prefix(model: &str) -> bool {
    model
        .split_once('/')
        .is_some_and(|(prefix, _)| PRESETS.iter().any(|preset| preset.name == prefix))
}

/// Returns the path of `api`'s requests for a reply.
pub(crate) fn get_path(api: Api) -> &'static str {
    match api {
        Api::Chat => "/chat/completions",
        Api::Messages => "/messages",
        Api::Responses => "/responses",
    }
}

/// Appends `path` to `url`, before any query such as Azure's `api-version`.
pub(crate) fn append_url_path(url: &str, path: &str) -> String {
    let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    [base.trim_end_matches('/'), path, query].concat()
}
