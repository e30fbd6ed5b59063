//! Determines where a provider's requests go, and how they are authenticated.

use harness_core::Api;

use super::base_url::resolve_base_url;
use super::error::SelectionError;
use crate::credential::{API_KEY_VARIABLE, AUTHORIZATION_HEADER, Credential};
use crate::headers::{CustomHeaders, VariableLookup};
use crate::provider::ProviderDefinition;

/// The part of an endpoint that does not depend on its model.
pub struct Connection {
    pub base_url: String,
    pub credential: Credential,
    pub headers: CustomHeaders,
}

/// A variable that may contain a key, and the header for that key.
struct KeySource<'a> {
    variable: &'a str,
    header: &'a str,
}

pub fn resolve_connection(
    provider: &ProviderDefinition,
    api: Api,
    get_variable: VariableLookup<'_>,
) -> Result<Connection, SelectionError> {
    let base_url = resolve_base_url(provider, get_variable)?;
    let mut headers =
        CustomHeaders::resolve_headers(provider.preset, &provider.config.headers, get_variable)?;
    let key_header = get_key_header(provider, api);
    let key_sources = list_key_sources(provider, &key_header);
    let credential = find_credential(provider, &key_sources, get_variable);

    // Given a key and a token, Claude Code sends both, which a gateway may need. The vendor's own
    // API takes one credential, and its SDK sends the key.
    let is_gateway = base_url.is_from_variable || provider.config.base_url.is_some();
    if is_gateway
        && provider.config.key_env.is_none()
        && credential.get_header_name() != Some(AUTHORIZATION_HEADER)
        && headers.find_origin(AUTHORIZATION_HEADER).is_none()
        && let Some(variable) = provider.preset.token_variable
        && let Some(token) = get_variable(variable)
    {
        let value = format!("Bearer {}", token.trim());
        headers.insert_header(AUTHORIZATION_HEADER, &value, variable)?;
    }

    // A custom header replaces the credential that uses the same header, as in the official SDKs.
    let credential_headers = match credential.get_header_name() {
        Some(name) => vec![name],
        None => vec![key_header.as_str(), AUTHORIZATION_HEADER],
    };
    let header_credential = credential_headers.into_iter().find_map(|name| {
        Some(Credential::CustomHeader {
            origin: headers.find_origin(name)?,
            name: name.to_owned(),
        })
    });
    let credential = header_credential.unwrap_or(credential);

    let is_key_optional = base_url.is_from_variable
        || (provider.config.key_env.is_none()
            && provider.preset.key_variables.contains(&API_KEY_VARIABLE));
    if credential == Credential::None && !is_key_optional {
        let variables: Vec<_> = key_sources.iter().map(|key| key.variable).collect();
        return Err(SelectionError::NoKey {
            provider: provider.format_name(),
            variable: variables.join(" or "),
        });
    }
    Ok(Connection {
        base_url: base_url.url,
        credential,
        headers,
    })
}

/// Returns the lowercase name of the header that carries an API key.
fn get_key_header(provider: &ProviderDefinition, api: Api) -> String {
    let configured_header = provider.config.key_header.as_deref();
    configured_header
        .or(provider.preset.key_header)
        .unwrap_or(match api {
            Api::Messages => "x-api-key",
            Api::Chat | Api::Responses => AUTHORIZATION_HEADER,
        })
        .to_ascii_lowercase()
}

/// Returns the sources in order of precedence. `key_env` replaces all of the preset's.
fn list_key_sources<'a>(provider: &'a ProviderDefinition, header: &'a str) -> Vec<KeySource<'a>> {
    if let Some(variable) = &provider.config.key_env {
        return vec![KeySource { variable, header }];
    }
    let mut sources = Vec::new();
    for variable in provider.preset.key_variables {
        sources.push(KeySource { variable, header });
    }
    if let Some(variable) = provider.preset.token_variable {
        sources.push(KeySource {
            variable,
            header: AUTHORIZATION_HEADER,
        });
    }
    sources
}

fn find_credential(
    provider: &ProviderDefinition,
    key_sources: &[KeySource<'_>],
    get_variable: VariableLookup<'_>,
) -> Credential {
    if let Some(command) = &provider.config.token_command {
        return Credential::TokenCommand(command.clone());
    }
    for source in key_sources {
        if let Some(value) = get_variable(source.variable) {
            return Credential::Key {
                variable: source.variable.to_owned(),
                header: source.header.to_owned(),
                value: value.trim().to_owned(),
            };
        }
    }
    match provider.preset.token_command {
        Some(command) if key_sources.is_empty() => Credential::TokenCommand(command.to_owned()),
        _ => Credential::None,
    }
}
