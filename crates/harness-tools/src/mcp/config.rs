//! The configuration of an MCP server, and the expansion of `${NAME}` references in it.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use harness_core::Variables;
use harness_core::text::expand_references;
use harness_secrets::list_secret_values;
use serde::Deserialize;

use super::in_process::{InProcessServer, ServerHandle};
use super::oauth::credential_file::CredentialFile;
use crate::wildcard::matches_wildcard;

/// One entry of `mcpServers` in `.mcp.json`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct ServerConfig {
    #[serde(rename = "type")]
    transport_name: Option<String>,
    pub(super) command: String,
    pub(super) args: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) url: String,
    pub(super) headers: BTreeMap<String, String>,
    /// The time limit of a call, in milliseconds.
    pub(super) timeout: Option<f64>,
    pub(super) oauth: OAuthConfig,
    enabled: Option<bool>,
    /// Where OAuth tokens are stored. With `None`, the server has no login.
    #[serde(skip)]
    pub credential_directory: Option<PathBuf>,
    /// The server's working directory: that of the file that defines it. `None` means the
    /// project root.
    #[serde(skip)]
    pub directory: Option<PathBuf>,
    /// Replaces `directory` if the server would load code from there. It is set for a server that
    /// also starts in untrusted projects.
    #[serde(skip)]
    pub neutral_directory: Option<PathBuf>,
    /// A protocol client has defined the server, so `${NAME}` is not a reference.
    #[serde(skip)]
    pub(super) is_literal: bool,
    #[serde(skip)]
    pub(super) in_process_server: Option<ServerHandle>,
}

/// Overrides for what a login otherwise discovers or registers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct OAuthConfig {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub callback_port: Option<u16>,
    /// Separated by spaces.
    pub scopes: Option<String>,
}

/// How the client communicates with a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Transport {
    Stdio,
    Http,
    Sse,
}

/// An entry of `allowedMcpServers` or `deniedMcpServers`.
#[derive(Clone, Debug, Deserialize)]
pub enum ServerSelector {
    /// Matches the server's name exactly.
    #[serde(rename = "serverName")]
    Name(String),
    /// Matches the unexpanded command and arguments exactly.
    #[serde(rename = "serverCommand")]
    Command(Vec<String>),
    /// Matches the expanded URL against a pattern with `*` wildcards.
    #[serde(rename = "serverUrl")]
    Url(String),
}

impl ServerSelector {
    /// Returns whether this selects the server `name`. `variables` are expanded in its URL.
    pub fn matches_server(&self, name: &str, config: &ServerConfig, variables: &Variables) -> bool {
        match self {
            Self::Name(selected_name) => selected_name == name,
            Self::Command(words) => words.split_first() == Some((&config.command, &config.args)),
            Self::Url(pattern) => {
                matches_wildcard(pattern, &config.expand_text(&config.url, variables))
            }
        }
    }
}

/// The `allowedMcpServers` and `deniedMcpServers` of one settings file.
#[derive(Clone, Debug)]
pub struct ServerFilter {
    /// With `None`, all servers are allowed.
    pub allowed_servers: Option<Vec<ServerSelector>>,
    /// These take precedence over `allowed_servers`.
    pub denied_servers: Vec<ServerSelector>,
}

impl ServerFilter {
    /// Whether the server `name` may be used.
    pub fn permits_server(&self, name: &str, config: &ServerConfig, variables: &Variables) -> bool {
        let matches_any = |selectors: &[ServerSelector]| {
            selectors
                .iter()
                .any(|selector| selector.matches_server(name, config, variables))
        };
        !matches_any(&self.denied_servers)
            && self.allowed_servers.as_deref().is_none_or(matches_any)
    }
}

impl ServerConfig {
    /// Configures a protocol client's server whose messages the front end relays.
    pub fn from_in_process_server(server: Arc<dyn InProcessServer>) -> Self {
        Self {
            in_process_server: Some(ServerHandle(server)),
            ..Self::default().into_literal()
        }
    }

    /// Configures a protocol client's stdio server. See [`Self::into_literal`].
    pub fn from_command(command: String, args: Vec<String>, env: BTreeMap<String, String>) -> Self {
        Self {
            command,
            args,
            env,
            ..Self::default().into_literal()
        }
    }

    /// Configures a protocol client's Streamable HTTP server. See [`Self::into_literal`].
    pub fn from_http_url(url: String, headers: BTreeMap<String, String>) -> Self {
        Self {
            transport_name: Some("http".into()),
            url,
            headers,
            ..Self::default().into_literal()
        }
    }

    /// Configures a protocol client's HTTP+SSE server. See [`Self::into_literal`].
    pub fn from_sse_url(url: String, headers: BTreeMap<String, String>) -> Self {
        Self {
            transport_name: Some("sse".into()),
            ..Self::from_http_url(url, headers)
        }
    }

    /// Marks the server as a protocol client's: `${NAME}` is not expanded in its values, and it
    /// stops when the last session that uses it is dropped.
    pub fn into_literal(mut self) -> Self {
        self.is_literal = true;
        self
    }

    /// Sets the time limit of a call. With `None`, the default applies.
    pub fn with_call_timeout(mut self, timeout_ms: Option<u64>) -> Self {
        self.timeout = timeout_ms.map(|timeout_ms| timeout_ms as f64);
        self
    }

    /// Expands the references in `text`, which is one of the values of this configuration.
    pub(super) fn expand_text(&self, text: &str, variables: &Variables) -> String {
        if self.is_literal {
            text.into()
        } else {
            expand_variables(text, variables)
        }
    }

    /// Returns the shell-quoted command line that starts the server, with `variables` expanded.
    pub fn format_command_line(&self, variables: &Variables) -> String {
        let words: Vec<String> = std::iter::once(&self.command)
            .chain(&self.args)
            .map(|word| self.expand_text(word, variables))
            .collect();
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    /// Returns `None` if the `type` is unsupported, or if a stdio server has no `command`.
    pub(super) fn get_transport(&self) -> Option<Transport> {
        match self.transport_name.as_deref() {
            Some("http" | "streamable-http") => Some(Transport::Http),
            Some("sse") => Some(Transport::Sse),
            None | Some("stdio") if !self.command.is_empty() => Some(Transport::Stdio),
            _ => None,
        }
    }

    /// Whether the entry has the `command` or the `url` that its `type` needs.
    pub fn is_complete(&self) -> bool {
        match self.get_transport() {
            Some(Transport::Stdio) => true,
            Some(Transport::Http | Transport::Sse) => {
                // A reference can be anywhere in the URL, and need not be set yet.
                self.url.contains("${")
                    || url::Url::parse(&self.url)
                        .is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
            }
            None => false,
        }
    }

    /// Whether the entry lacks `enabled = false`.
    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    pub(super) fn is_remote(&self) -> bool {
        matches!(self.get_transport(), Some(Transport::Http | Transport::Sse))
    }

    /// Returns the file for the login of this server, which need not exist.
    pub(super) fn find_credential_file(
        &self,
        server_name: &str,
        variables: &Variables,
    ) -> Option<CredentialFile> {
        let directory = self.credential_directory.as_ref()?;
        let url = self.expand_text(&self.url, variables);
        Some(CredentialFile::new(directory, server_name, &url))
    }

    /// Lists the values to mask: those of variables that the URL and the headers reference, of
    /// the URL's query parameters, and of `env` and `headers` entries that look like secrets.
    pub(super) fn list_credentials(&self, variables: &Variables) -> Vec<String> {
        let mut credentials = Vec::new();
        for text in std::iter::once(&self.url).chain(self.headers.values()) {
            for reference in text.split("${").skip(1) {
                let name = reference.split(['}', ':']).next().unwrap_or_default();
                if let Some(value) = get_variable(name, variables)
                    && !value.contains("://")
                {
                    credentials.push(value.to_owned());
                }
            }
        }
        if let Ok(url) = url::Url::parse(&self.expand_text(&self.url, variables)) {
            for parameter in url.query().unwrap_or_default().split('&') {
                if let Some((_, value)) = parameter.split_once('=') {
                    credentials.push(value.to_owned());
                }
            }
        }
        let entries = self.env.iter().chain(&self.headers);
        credentials.extend(list_secret_values(
            entries.map(|(name, value)| (name.clone(), self.expand_text(value, variables))),
        ));
        let client_secret = self.oauth.client_secret.as_ref();
        credentials.extend(client_secret.map(|secret| self.expand_text(secret, variables)));
        credentials
    }

    /// Returns the name of the first referenced variable that is unset and has no default.
    pub(super) fn find_unset_variable(&self, variables: &Variables) -> Option<String> {
        if self.is_literal {
            return None;
        }
        let expanded_text = expand_variables(&self.to_string(), variables);
        let (_, reference) = expanded_text.split_once("${")?;
        let (name, _) = reference.split_once('}')?;
        Some(name.to_owned())
    }
}

/// Writes the unexpanded command or URL, arguments, variables and headers on one line.
impl fmt::Display for ServerConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut words = vec![self.command.clone(), self.url.clone()];
        words.extend(self.args.iter().cloned());
        for (name, value) in self.env.iter().chain(&self.headers) {
            words.push(format!("{name}={value}"));
        }
        for (key, value) in [
            ("clientId", &self.oauth.client_id),
            ("clientSecret", &self.oauth.client_secret),
        ] {
            words.extend(value.as_ref().map(|value| format!("{key}={value}")));
        }
        words.retain(|word| !word.is_empty());
        formatter.write_str(&words.join(" "))
    }
}

/// Unlike `Variables::get_text`, this treats an empty value as set.
fn get_variable<'a>(name: &str, variables: &'a Variables) -> Option<&'a str> {
    variables.get_value(name)?.to_str()
}

/// Expands `${NAME}` and `${NAME:-default}` in `text`. A reference to an unset variable without a
/// default is left unchanged.
pub(super) fn expand_variables(text: &str, variables: &Variables) -> String {
    expand_references(text, |name| get_variable(name, variables).map(String::from)).text
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn create_variables() -> Variables {
        Variables::from_iter([("HOST", "example.test"), ("TOKEN", "abc123"), ("EMPTY", "")])
    }

    fn parse_config(value: Value) -> ServerConfig {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn references_are_expanded() {
        for (text, expected) in [
            ("a${HOST}b", "aexample.testb"),
            ("${UNSET:-default}", "default"),
            ("${HOST:-default}", "example.test"),
            ("${EMPTY:-default}", ""),
            ("${UNSET}/${TOKEN}", "${UNSET}/abc123"),
            ("${HOST", "${HOST"),
        ] {
            assert_eq!(expand_variables(text, &create_variables()), expected);
        }
    }

    #[test]
    fn references_of_a_client_are_not_expanded() {
        let config = ServerConfig::from_command("run".into(), vec!["${TOKEN}".into()], [].into());
        let variables = create_variables();
        assert_eq!(config.format_command_line(&variables), "run '${TOKEN}'");
        assert_eq!(config.find_unset_variable(&Variables::default()), None);
    }

    #[test]
    fn unset_variable_is_found() {
        let config = parse_config(json!({"command": "${HOST}", "args": ["${UNSET}"]}));
        let name = config.find_unset_variable(&create_variables());
        assert_eq!(name.as_deref(), Some("UNSET"));
    }

    #[test]
    fn credentials_include_header_variables_and_query_values() {
        let config = parse_config(
            json!({"url": "https://a.test/?k=query-value", "headers": {"X-Id": "${TOKEN}"}}),
        );
        let credentials = config.list_credentials(&create_variables());
        assert_eq!(credentials[..2], ["abc123", "query-value"]);
    }

    #[test]
    fn url_selector_matches_the_expanded_url() {
        let config = parse_config(json!({"type": "http", "url": "https://${HOST}/mcp"}));
        let selector = ServerSelector::Url("https://example.test/*".into());
        assert!(selector.matches_server("server", &config, &create_variables()));
    }

    #[test]
    fn stdio_server_without_a_command_has_no_transport() {
        assert_eq!(parse_config(json!({"type": "stdio"})).get_transport(), None);
    }
}
