//! Determines a provider's base URL from its variables, its configuration and its preset.

use ureq::http::Uri;

use super::error::SelectionError;
use crate::endpoint::append_url_path;
use crate::headers::VariableLookup;
use crate::preset::DefaultUrl;
use crate::provider::ProviderDefinition;

const VERTEX_REGION_VARIABLE: &str = "CLOUD_ML_REGION";
const VERTEX_PROJECT_VARIABLE: &str = "ANTHROPIC_VERTEX_PROJECT_ID";

pub struct BaseUrl {
    pub url: String,
    /// Whether it is from the provider's URL variable, which can name a gateway that needs no key.
    pub is_from_variable: bool,
}

struct UrlResolver<'a> {
    provider: &'a ProviderDefinition,
    get_variable: VariableLookup<'a>,
}

pub fn resolve_base_url(
    provider: &ProviderDefinition,
    get_variable: VariableLookup<'_>,
) -> Result<BaseUrl, SelectionError> {
    let resolver = UrlResolver {
        provider,
        get_variable,
    };
    let url_variables = resolver.list_url_variables();
    let variable_url = url_variables.into_iter().find_map(get_variable);
    let mut url = match (&variable_url, &provider.config.base_url) {
        (Some(url), _) => complete_base_path(url.trim(), provider.preset.base_path),
        (None, Some(url)) => url.clone(),
        (None, None) => resolver.build_default_url()?,
    };
    if matches!(provider.preset.default_url, DefaultUrl::Vertex) && !url.contains("/projects/") {
        url = resolver.append_vertex_location(&url)?;
    }
    match url.parse::<Uri>() {
        Ok(uri) if matches!(uri.scheme_str(), Some("http" | "https")) => Ok(BaseUrl {
            url,
            is_from_variable: variable_url.is_some(),
        }),
        _ => Err(SelectionError::InvalidBaseUrl),
    }
}

impl UrlResolver<'_> {
    fn list_url_variables(&self) -> Vec<&str> {
        match &self.provider.config.base_url_env {
            Some(variable) => vec![variable],
            None => self.provider.preset.url_variables.to_vec(),
        }
    }

    fn build_default_url(&self) -> Result<String, SelectionError> {
        match self.provider.preset.default_url {
            DefaultUrl::None => {
                let url_variables = self.list_url_variables();
                let setting = url_variables.first().unwrap_or(&"its base_url");
                Err(self.create_missing_url_error(setting))
            }
            DefaultUrl::Fixed(url) => Ok(url.to_owned()),
            DefaultUrl::Template {
                template,
                variables,
            } => {
                for variable in variables {
                    if let Some(label) = self.read_url_part(variable, "-")? {
                        return Ok(template.replace("{}", &label));
                    }
                }
                let settings = [variables, &self.list_url_variables()].concat();
                Err(self.create_missing_url_error(&settings.join(" or ")))
            }
            DefaultUrl::Vertex => {
                let region = self.require_url_part(VERTEX_REGION_VARIABLE, "-")?;
                Ok(match region.as_str() {
                    "global" => "https://aiplatform.googleapis.com/v1".into(),
                    "us" | "eu" => format!("https://aiplatform.{region}.rep.googleapis.com/v1"),
                    _ => format!("https://{region}-aiplatform.googleapis.com/v1"),
                })
            }
        }
    }

    fn append_vertex_location(&self, url: &str) -> Result<String, SelectionError> {
        let region = self.require_url_part(VERTEX_REGION_VARIABLE, "-")?;
        // A project can be scoped by a domain, as in `example.com:name`.
        let project = self.require_url_part(VERTEX_PROJECT_VARIABLE, "-.:")?;
        let path = format!("/projects/{project}/locations/{region}");
        Ok(append_url_path(url, &path))
    }

    /// Returns the value of `variable`, which may contain letters, digits and `punctuation`.
    fn read_url_part(
        &self,
        variable: &'static str,
        punctuation: &str,
    ) -> Result<Option<String>, SelectionError> {
        let Some(value) = (self.get_variable)(variable) else {
            return Ok(None);
        };
        let value = value.trim();
        let is_allowed =
            |character: char| character.is_ascii_alphanumeric() || punctuation.contains(character);
        if !value.chars().all(is_allowed) {
            return Err(SelectionError::InvalidUrlPart { variable });
        }
        Ok(Some(value.to_owned()))
    }

    fn require_url_part(
        &self,
        variable: &'static str,
        punctuation: &str,
    ) -> Result<String, SelectionError> {
        self.read_url_part(variable, punctuation)?
            .ok_or_else(|| self.create_missing_url_error(variable))
    }

    fn create_missing_url_error(&self, setting: &str) -> SelectionError {
        SelectionError::NoBaseUrl {
            provider: self.provider.format_name(),
            setting: setting.to_owned(),
        }
    }
}

/// Appends the segments of `base_path` that `url` does not end in. A URL with a query is complete.
fn complete_base_path(url: &str, base_path: &str) -> String {
    let url = url.trim_end_matches('/');
    if url.contains('?') || url.ends_with(base_path) {
        return url.to_owned();
    }
    let missing_start = base_path
        .rmatch_indices('/')
        .map(|(index, _)| index)
        .find(|&index| url.ends_with(&base_path[..index]))
        .unwrap_or(0);
    [url, &base_path[missing_start..]].concat()
}
