//! The first-run set-up: lists providers and their models, and saves the user's choice.
//!
//! Invariant: no credential is saved, and only the server that the user has chosen is contacted.

use std::path::PathBuf;
use std::time::Duration;

use harness_catalog::ModelInfo;
use harness_core::Api;
use harness_model::{Credential, ModelSelection, SelectionError};
use harness_runtime::{Error as RuntimeError, Settings};
use ureq::http::Uri;

use crate::app::App;
use crate::config::discovery::find_user_config_file;
use crate::config::settings_file::SettingsFile;
use crate::error::{Error, Result};
use crate::timeout::run_with_timeout;

/// Listed in this order, after the providers that have a key and before all others.
const COMMON_PROVIDERS: [&str; 7] = [
    "anthropic",
    "openai",
    "gemini",
    "openrouter",
    "ollama",
    "llamacpp",
    "lmstudio",
];
const MODEL_QUERY_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_QUERIED_MODEL_COUNT: usize = 1000;
const MAX_VALUE_BYTES: usize = 1024;

/// Where the model runs.
#[derive(Clone, Debug)]
pub enum ModelHost {
    /// A built-in or configured provider, by name.
    Provider(String),
    /// Any other server.
    Server {
        /// A URL that [`check_base_url`] accepts.
        base_url: String,
        /// Its dialect.
        api: Api,
    },
}

impl ModelHost {
    /// Returns the settings that select `model`, which is this host's name for it.
    pub fn to_selection(&self, model: &str) -> ModelSelection {
        match self {
            Self::Provider(name) => ModelSelection {
                model: Some(format!("{name}/{model}")),
                ..ModelSelection::default()
            },
            Self::Server { base_url, api } => ModelSelection {
                model: Some(model.to_owned()),
                api: Some(*api),
                base_url: Some(base_url.clone()),
                ..ModelSelection::default()
            },
        }
    }
}

/// Whether a host can be used with the current variables.
#[derive(Debug)]
pub enum HostStatus {
    /// A credential is available.
    Authenticated(Credential),
    /// Requests go to `base_url` without a credential.
    Unauthenticated {
        /// The URL of the server.
        base_url: String,
    },
    /// A required variable is not set, or is invalid.
    Unavailable(RuntimeError),
}

/// A provider that the user can choose.
#[derive(Debug)]
pub struct ProviderChoice {
    /// The prefix of its models' names.
    pub name: String,
    /// Whether it can be used now.
    pub status: HostStatus,
}

/// Why a value is not saved. No message quotes the value, because it may contain a secret.
#[derive(Debug, thiserror::Error)]
pub enum InvalidValue {
    /// It is not a URL.
    #[error("the URL must begin with http:// or https:// and name a host")]
    Url,
    /// It contains a secret, or a part of a URL that can be one.
    #[error("that may contain a credential, which belongs in an environment variable")]
    Credential,
    /// It is too long, or is not one line of text.
    #[error("the value must be one line of at most {MAX_VALUE_BYTES} bytes")]
    Text,
}

/// Whether `settings` have neither a model nor the key of a default one.
pub fn is_setup_needed(settings: &Settings) -> bool {
    matches!(
        settings.resolve_endpoint(),
        Err(RuntimeError::ModelSelection(SelectionError::NoModel))
    )
}

/// Resolves the URL and the credential of `host`, without a request or a token command.
pub fn get_host_status(settings: &Settings, host: &ModelHost) -> HostStatus {
    match settings.resolve_selection(&host.to_selection("")) {
        Ok(endpoint) if endpoint.credential == Credential::None => HostStatus::Unauthenticated {
            base_url: endpoint.base_url,
        },
        Ok(endpoint) => HostStatus::Authenticated(endpoint.credential),
        Err(error) => HostStatus::Unavailable(error),
    }
}

/// Lists all providers, starting with those that have a credential.
pub fn list_providers(settings: &Settings) -> Vec<ProviderChoice> {
    let mut providers = Vec::new();
    for name in settings.providers.iter_names() {
        providers.push(ProviderChoice {
            name: name.to_owned(),
            status: get_host_status(settings, &ModelHost::Provider(name.to_owned())),
        });
    }
    providers.sort_by_key(|provider| {
        let has_credential = matches!(provider.status, HostStatus::Authenticated(_));
        let index = COMMON_PROVIDERS
            .iter()
            .position(|name| *name == provider.name);
        (!has_credential, index.unwrap_or(usize::MAX))
    });
    providers
}

/// Lists the models of `host` in the catalog, or if there are none, those that its server reports.
pub fn list_host_models(settings: &Settings, host: &ModelHost) -> Vec<ModelInfo> {
    if let ModelHost::Provider(name) = host {
        let models = settings.providers.list_served_models(name);
        if !models.is_empty() {
            return models;
        }
    }
    let mut settings = settings.clone();
    settings.model_selection = host.to_selection("");
    let Ok(mut client) = settings.create_client() else {
        return Vec::new();
    };
    let ids = run_with_timeout(MODEL_QUERY_TIMEOUT, |cancellation| {
        client.query_model_ids(cancellation)
    });
    ids.into_iter()
        .filter(|id| !id.is_empty() && id.len() <= MAX_VALUE_BYTES)
        .take(MAX_QUERIED_MODEL_COUNT)
        .map(|id| ModelInfo {
            id,
            ..ModelInfo::default()
        })
        .collect()
}

/// Checks that `value` can be saved as the name of a model.
pub fn check_value(app: &App, value: &str) -> Result<(), InvalidValue> {
    if value.len() > MAX_VALUE_BYTES || value.contains(char::is_control) {
        return Err(InvalidValue::Text);
    }
    if !app.get_masker().find_secrets(value.as_bytes()).is_empty() {
        return Err(InvalidValue::Credential);
    }
    Ok(())
}

/// Checks that `url` can be saved as the base URL of a server.
pub fn check_base_url(app: &App, url: &str) -> Result<(), InvalidValue> {
    check_value(app, url)?;
    let uri: Uri = url.parse().map_err(|_| InvalidValue::Url)?;
    let (Some("http" | "https"), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return Err(InvalidValue::Url);
    };
    if authority.as_str().contains('@') || uri.query().is_some() {
        return Err(InvalidValue::Credential);
    }
    Ok(())
}

/// Writes the model, URL and dialect of `selection` to the user's `config.toml`, and keeps the
/// file's other text. Returns its path.
pub fn save_selection(app: &App, selection: &ModelSelection) -> Result<PathBuf> {
    let path = find_user_config_file(&app.context).ok_or(Error::NoHomeDirectory)?;
    let mut file = SettingsFile::lock_file(&path, &app.context.resolve_real_path(&path))?;
    let assignments = [
        ("api", selection.api.map(|api| api.to_string())),
        ("base_url", selection.base_url.clone()),
        ("model", selection.model.clone()),
    ];
    for (key, value) in assignments {
        if let Some(value) = value {
            file.set_string(key, &value)?;
        }
    }
    file.save_file(/* is_private */ false)?;
    Ok(path)
}
