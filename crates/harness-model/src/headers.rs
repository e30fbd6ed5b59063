//! The headers that a user adds to a provider's requests, and which of them are secret.
//!
//! Invariant: no error message and no `Debug` output contains a header's value.

use std::collections::BTreeMap;
use std::fmt;

use harness_core::text::expand_references;
use harness_secrets::is_secret_variable;
use serde::Deserialize;
use ureq::http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::preset::Preset;

/// Returns the value of an environment variable, or `None` if it is unset or blank.
pub(crate) type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Its value is a list, so a custom header extends the built-in one.
const BETA_HEADER: &str = "anthropic-beta";
/// The source of a header from a provider's configuration.
const TABLE_SOURCE: &str = "the provider's headers";

/// A custom header cannot be sent.
#[derive(Clone, Debug, thiserror::Error)]
pub enum HeaderError {
    /// The name has a character that HTTP does not allow. It may be part of a misplaced secret.
    #[error("a header name in {origin} is not valid; the format is `Name: value`, one per line")]
    InvalidName {
        /// The variable or table that contains the header.
        origin: &'static str,
    },
    /// The value has a control character.
    #[error("the value of header {name} in {origin} contains a control character")]
    InvalidValue {
        /// The name of the header.
        name: HeaderName,
        /// The variable or table that contains the header.
        origin: &'static str,
    },
    /// The header describes the framing of the request.
    #[error("header {name} in {origin} cannot be overridden")]
    Reserved {
        /// The name of the header.
        name: HeaderName,
        /// The variable or table that contains the header.
        origin: &'static str,
    },
    /// The value refers to a variable that is not set.
    #[error("header {name} in {TABLE_SOURCE} needs a variable; set {variable}")]
    UnsetVariable {
        /// The name of the header.
        name: String,
        /// The variable that it refers to.
        variable: String,
    },
}

/// The `headers` table of a provider. A value can contain `${NAME}` and `${NAME:-default}`.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(transparent)]
pub struct HeaderTable(BTreeMap<String, String>);

impl fmt::Debug for HeaderTable {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

impl<'a> FromIterator<(&'a str, &'a str)> for HeaderTable {
    fn from_iter<I: IntoIterator<Item = (&'a str, &'a str)>>(pairs: I) -> Self {
        let pairs = pairs.into_iter();
        Self(
            pairs
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
        )
    }
}

impl HeaderTable {
    /// Returns `Name: value` for each header. Of a secret value, only its variables are shown.
    pub fn describe_headers(&self) -> Vec<String> {
        let mut descriptions = Vec::new();
        for (name, template) in &self.0 {
            let variables = list_referenced_variables(template);
            descriptions.push(if !is_secret_header(name, template) {
                format!("{name}: {template}")
            } else if variables.is_empty() {
                format!("{name}: (secret)")
            } else {
                format!("{name}: (secret from {})", variables.join(", "))
            });
        }
        descriptions
    }

    /// Returns the variables that the secret headers refer to.
    pub(crate) fn list_secret_variables(&self) -> Vec<String> {
        let mut variables = Vec::new();
        for (name, template) in &self.0 {
            for variable in list_referenced_variables(template) {
                if is_secret_header(name, "") || is_secret_variable(&variable, "") {
                    variables.push(variable);
                }
            }
        }
        variables
    }

    pub(crate) fn list_secret_values(&self, get_variable: VariableLookup<'_>) -> Vec<String> {
        let mut values = Vec::new();
        for (name, template) in &self.0 {
            let expansion = expand_references(template, get_variable);
            if expansion.unset_variables.is_empty() {
                values.extend(list_value_secrets(name, expansion.text.trim()));
            }
        }
        values
    }
}

fn list_referenced_variables(template: &str) -> Vec<String> {
    let mut variables = Vec::new();
    expand_references(template, |name| {
        variables.push(name.to_owned());
        None
    });
    variables
}

fn is_secret_header(name: &str, value: &str) -> bool {
    let lowercase_name = name.to_ascii_lowercase();
    ["auth", "jwt", "signature"]
        .iter()
        .any(|word| lowercase_name.contains(word))
        || is_secret_variable(name, value)
}

/// Returns the value of a secret header, also without its scheme, such as `Bearer`.
fn list_value_secrets(name: &str, value: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    if is_secret_header(name, value) {
        secrets.push(value.to_owned());
        secrets.extend(value.rsplit_once(' ').map(|(_, token)| token.to_owned()));
    }
    secrets
}

/// Returns the secrets in `list`, which has one `Name: value` per line.
pub(crate) fn list_header_secrets(list: &str) -> Vec<String> {
    parse_header_list(list)
        .flat_map(|(name, value)| list_value_secrets(name, value))
        .collect()
}

/// Skips a line without a colon, as the official SDKs do.
fn parse_header_list(list: &str) -> impl Iterator<Item = (&str, &str)> {
    list.lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name.trim(), value.trim()))
}

#[derive(Clone, Debug)]
struct CustomHeader {
    name: HeaderName,
    /// It is marked as sensitive, so `Debug` omits it.
    value: HeaderValue,
    origin: &'static str,
}

/// The custom headers of an endpoint. `Display` prints their names and origins.
#[derive(Clone, Debug, Default)]
pub struct CustomHeaders(Vec<CustomHeader>);

impl fmt::Display for CustomHeaders {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, CustomHeader { name, origin, .. }) in self.0.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(formatter, "{separator}{name} ({origin})")?;
        }
        Ok(())
    }
}

impl CustomHeaders {
    /// Collects the headers in the variables of `preset` and in `table`. As in the official SDKs,
    /// the table overrides the list variable, which overrides a variable for one header.
    pub(crate) fn resolve_headers(
        preset: &Preset,
        table: &HeaderTable,
        get_variable: VariableLookup<'_>,
    ) -> Result<Self, HeaderError> {
        let mut headers = Self::default();
        for entry in preset.header_variables {
            if let Some(value) = get_variable(entry.variable) {
                headers.insert_header(entry.header, &value, entry.variable)?;
            }
        }
        if let Some(variable) = preset.header_list_variable
            && let Some(list) = get_variable(variable)
        {
            for (name, value) in parse_header_list(&list) {
                headers.insert_header(name, value, variable)?;
            }
        }
        for (name, template) in &table.0 {
            let expansion = expand_references(template, get_variable);
            if let Some(variable) = expansion.unset_variables.into_iter().next() {
                let name = name.clone();
                return Err(HeaderError::UnsetVariable { name, variable });
            }
            headers.insert_header(name, &expansion.text, TABLE_SOURCE)?;
        }
        Ok(headers)
    }

    /// Adds a header, or replaces the one with the same name.
    pub(crate) fn insert_header(
        &mut self,
        name: &str,
        value: &str,
        origin: &'static str,
    ) -> Result<(), HeaderError> {
        let Ok(name) = HeaderName::try_from(name) else {
            return Err(HeaderError::InvalidName { origin });
        };
        if [CONTENT_LENGTH, TRANSFER_ENCODING].contains(&name) {
            return Err(HeaderError::Reserved { name, origin });
        }
        let Ok(mut value) = HeaderValue::try_from(value.trim()) else {
            return Err(HeaderError::InvalidValue { name, origin });
        };
        value.set_sensitive(true);
        self.0.retain(|header| header.name != name);
        self.0.push(CustomHeader {
            name,
            value,
            origin,
        });
        Ok(())
    }

    /// Whether there is no custom header.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns the variable or table that sets the header `name`.
    pub(crate) fn find_origin(&self, name: &str) -> Option<&'static str> {
        let header = self.0.iter().find(|header| header.name == name)?;
        Some(header.origin)
    }

    /// Replaces the headers of the same names in `request_headers`, and adds the others.
    pub(crate) fn apply_headers(&self, request_headers: &mut HeaderMap) {
        for CustomHeader { name, value, .. } in &self.0 {
            let mut value = value.clone();
            if name == BETA_HEADER {
                let built_in_values = request_headers.get_all(name).into_iter();
                let parts: Vec<_> = built_in_values
                    .chain([&value])
                    .map(HeaderValue::as_bytes)
                    .collect();
                value = HeaderValue::try_from(parts.join(&b',')).unwrap_or(value);
            }
            request_headers.insert(name, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::preset::CUSTOM_PRESET;

    fn resolve_table(pairs: &[(&str, &str)]) -> Result<CustomHeaders, HeaderError> {
        let table = pairs.iter().copied().collect();
        let get_variable = |name: &str| (name == "SET").then(|| "hidden".to_owned());
        CustomHeaders::resolve_headers(&CUSTOM_PRESET, &table, &get_variable)
    }

    #[test]
    fn beta_header_is_extended_and_others_are_replaced() {
        let custom_headers = resolve_table(&[("Anthropic-Beta", "b"), ("X-A", "${SET}")]).unwrap();
        let mut headers = HeaderMap::new();
        headers.insert(BETA_HEADER, HeaderValue::from_static("a"));
        headers.insert("x-a", HeaderValue::from_static("old"));
        custom_headers.apply_headers(&mut headers);
        assert_eq!(headers.len(), 2);
        assert_eq!(headers[BETA_HEADER], "a,b");
        assert_eq!(headers["x-a"], "hidden");
        assert!(!format!("{custom_headers:?} {custom_headers}").contains("hidden"));
    }

    #[test]
    fn invalid_headers_are_reported_without_their_values() {
        for (name, value, expected_text) in [
            ("Bearer hidden", "x", "name in the provider's headers"),
            ("X-A", "hidden\r\nX-B: b", "x-a in the provider's headers"),
            ("Content-Length", "hidden", "cannot be overridden"),
            ("X-A", "hidden ${UNSET}", "set UNSET"),
        ] {
            let message = resolve_table(&[(name, value)]).unwrap_err().to_string();
            assert!(message.contains(expected_text), "{message}");
            assert!(!message.contains("hidden"), "{message}");
        }
    }

    #[test]
    fn description_omits_secret_values() {
        let table = HeaderTable::from_iter([
            ("Authorization", "Bearer hidden"),
            ("X-Api-Key", "${A:-hidden}"),
            ("X-Team", "${TEAM}-eu"),
        ]);
        assert_eq!(
            table.describe_headers(),
            [
                "Authorization: (secret)",
                "X-Api-Key: (secret from A)",
                "X-Team: ${TEAM}-eu"
            ]
        );
    }
}
