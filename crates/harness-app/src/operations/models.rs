//! Lists the model catalog, and updates it from a list in LiteLLM's format.

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::Duration;

use harness_catalog::{ListOrigin, ModelInfo, ModelList, parse_litellm_list};
use harness_core::input::MODEL_LIST_LIMIT;
use harness_os::files::create_private_directories;
use harness_os::http::{ProxySettings, create_client_config};
use harness_os::replace::write_file;
use jiff::Timestamp;
use serde::Serialize;
use ureq::http::Uri;

use crate::app::App;
use crate::environment::Environment;
use crate::error::{Error, ModelListError, Result};

/// LiteLLM's published list.
const DEFAULT_LIST_URL: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_REDIRECT_COUNT: u32 = 5;

/// The result of [`list_models`].
#[derive(Debug, Serialize)]
pub struct ModelListing {
    /// The date and the sources of the built-in figures.
    pub built_in: ListOrigin,
    /// The date and the source of the saved list, if there is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub updated: Option<ListOrigin>,
    /// Why the saved list is ignored.
    #[serde(skip)]
    pub saved_list_error: Option<String>,
    /// The models, sorted by provider and id.
    pub models: Vec<ModelInfo>,
}

/// The result of [`update_models`].
#[derive(Debug, Serialize)]
pub struct ModelUpdate {
    /// The current date, and the path or URL that was read.
    #[serde(flatten)]
    pub origin: ListOrigin,
    /// The file that was written.
    pub path: String,
    /// The number of saved models.
    pub model_count: usize,
    /// The number of entries that were skipped because of an invalid name or figure.
    pub invalid_entry_count: usize,
}

/// Lists the models whose `PROVIDER/ID` contains `filter`, and the one that `filter` names.
pub fn list_models(app: &App, filter: Option<&str>) -> ModelListing {
    let catalog = app.get_environment().open_model_catalog();
    let mut models = catalog.list_models();
    if let Some(filter) = filter {
        let filter = filter.to_lowercase();
        models.retain(|model| model.get_label().to_lowercase().contains(&filter));
        if models.is_empty() {
            models.extend(catalog.find_model(&filter));
        }
    }
    let saved_origin = catalog.get_saved_origin();
    ModelListing {
        built_in: catalog.get_built_in_origin().clone(),
        updated: saved_origin.unwrap_or_default().cloned(),
        saved_list_error: saved_origin.err().map(ToString::to_string),
        models,
    }
}

/// Replaces the saved list with the one at `location`: a path, a URL, or by default LiteLLM's URL.
/// On failure the saved list is unchanged.
pub fn update_models(app: &App, location: Option<&str>) -> Result<ModelUpdate> {
    let environment = app.get_environment();
    let path = environment
        .get_model_list_path()
        .ok_or(Error::NoHomeDirectory)?;
    let location = location.unwrap_or(DEFAULT_LIST_URL);
    let origin = ListOrigin {
        date: Timestamp::now().strftime("%F").to_string(),
        source: describe_location(location),
    };
    let parsed_list = read_list_text(environment, location)
        .and_then(|text| Ok(parse_litellm_list(&text)?))
        .map_err(|source| Error::ModelList {
            location: origin.source.clone(),
            source,
        })?;
    ModelList::new(origin.clone(), &parsed_list.models, parsed_list.aliases)
        .map_err(io::Error::from)
        .and_then(|list| save_list(&path, &list))
        .map_err(|source| Error::File {
            path: path.clone(),
            source,
        })?;
    Ok(ModelUpdate {
        origin,
        path: path.to_string_lossy().into_owned(),
        model_count: parsed_list.models.len(),
        invalid_entry_count: parsed_list.invalid_entry_count,
    })
}

fn is_url(location: &str) -> bool {
    location.starts_with("http://") || location.starts_with("https://")
}

/// Omits the credentials and the query of a URL, because the result is printed and saved.
fn describe_location(location: &str) -> String {
    if !is_url(location) {
        return location.to_owned();
    }
    let Ok(uri) = location.parse::<Uri>() else {
        return "the URL".into();
    };
    let scheme = uri.scheme_str().unwrap_or_default();
    let host = uri.host().unwrap_or_default();
    let port = uri.port().map_or_default(|port| format!(":{port}"));
    format!("{scheme}://{host}{port}{}", uri.path())
}

fn read_list_text(environment: &Environment, location: &str) -> Result<String, ModelListError> {
    if !is_url(location) {
        let file = File::open(environment.resolve_path(location))?;
        return Ok(MODEL_LIST_LIMIT.read_text(file)?);
    }
    let variables = environment.get_variables();
    let proxy_settings =
        ProxySettings::from_variables(|name| variables.get_text(name).map(String::from));
    let agent = create_client_config(location, &proxy_settings)
        .timeout_global(Some(DOWNLOAD_TIMEOUT))
        .max_redirects(MAX_REDIRECT_COUNT)
        .https_only(location.starts_with("https://"))
        .build()
        .new_agent();
    let response = agent.get(location).call().map_err(Box::new)?;
    if !response.status().is_success() {
        return Err(ModelListError::Status(response.status()));
    }
    Ok(MODEL_LIST_LIMIT.read_text(response.into_body().into_reader())?)
}

fn save_list(path: &Path, list: &ModelList) -> io::Result<()> {
    MODEL_LIST_LIMIT.check_size(list.as_str().len() as u64)?;
    if let Some(directory) = path.parent() {
        create_private_directories(directory)?;
    }
    write_file(path, list.as_str().as_bytes())
}
