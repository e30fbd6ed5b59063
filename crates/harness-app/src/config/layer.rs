//! The settings from one source: a file, or the front end's overrides.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use harness_core::{Api, Variables};
use harness_model::Provider;
use harness_runtime::Hooks;
use harness_tools::{Mode, Policy, Rule, ServerConfig, ServerSelector};
use itertools::Itertools;
use serde::Deserialize;

use super::error::{ConfigError, ConfigErrorKind, ConfigLocation, ConfigWarning};

/// The keys of `config.toml`. A key that is `None` or empty leaves earlier layers in effect.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ConfigLayer {
    /// `PROVIDER/NAME` or a name in the catalog, or with `base_url` the server's name for the model.
    pub model: Option<String>,
    /// The wire dialect of the server.
    pub api: Option<Api>,
    /// The address of the server.
    pub base_url: Option<String>,
    /// The reasoning effort, as the provider spells it.
    pub effort: Option<String>,
    /// Which tool calls run without approval.
    pub mode: Option<Mode>,
    /// The maximum number of model requests in one turn.
    pub max_steps: Option<u64>,
    /// The maximum number of retries of one model request.
    pub max_retries: Option<u32>,
    /// The cost in US dollars at which a turn stops.
    pub max_cost_usd: Option<f64>,
    /// The model's context size in tokens.
    pub context_window: Option<u64>,
    /// The maximum length of one reply in tokens.
    pub max_output_tokens: Option<u64>,
    /// Whether the store has a backup in the user's state directory.
    pub backup: Option<bool>,
    /// Additional model providers, by name.
    pub providers: BTreeMap<String, Provider>,
    /// Rules for tool calls.
    pub permissions: Permissions,
    /// Commands that run at points of a turn.
    pub hooks: Hooks,
    /// MCP servers, by name.
    pub mcp_servers: BTreeMap<String, ServerConfig>,
    /// Exceptions to what the sandbox hides.
    pub sandbox: SandboxConfig,
}

impl ConfigLayer {
    /// Whether `amount` is a valid value of [`Self::max_cost_usd`].
    pub fn is_valid_cost_limit(amount: f64) -> bool {
        amount.is_finite() && amount > 0.0
    }
}

/// Exceptions to what the sandbox hides.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxConfig {
    /// Paths in the home directory that stay readable.
    #[serde(rename = "expose")]
    pub exposed_paths: Vec<String>,
    /// Variables that are inherited although their names suggest secrets.
    #[serde(rename = "env")]
    pub inherited_variables: Vec<String>,
}

/// Permission rules, by effect.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Permissions {
    /// Matching calls run without approval.
    pub allow: Vec<Rule>,
    /// Matching calls need approval in every mode.
    pub ask: Vec<Rule>,
    /// Matching calls never run.
    pub deny: Vec<Rule>,
}

/// The settings that only Claude Code's files have.
#[derive(Clone, Debug, Default)]
pub(crate) struct ClaudeOptions {
    pub disables_hooks: Option<bool>,
    pub disabled_modes: Vec<Mode>,
    pub requires_sandbox: bool,
    pub forbids_unsandboxed_commands: bool,
    /// Applies only to servers from a `.mcp.json`.
    pub disabled_servers: Vec<String>,
    /// Applies to the servers from all of Claude Code's files.
    pub disabled_claude_servers: Vec<String>,
    pub denied_servers: Vec<ServerSelector>,
    pub allowed_servers: Option<Vec<ServerSelector>>,
    /// Applies only in managed settings.
    pub allows_only_managed_hooks: bool,
    /// Applies only in managed settings.
    pub allows_only_managed_rules: bool,
}

/// Where a layer is from. A variant's text is the file's name in messages and in the log.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ConfigSource {
    /// A `config.toml`.
    Toml(String),
    /// A settings file of Claude Code.
    ClaudeSettings(String),
    /// A `.mcp.json`.
    McpJson(String),
    /// The `.claude.json` in which Claude Code keeps the user's MCP servers.
    ClaudeState(String),
    /// The MCP servers that the user added for one project.
    LocalServers(String),
    /// The rules that the user approved with "always".
    SavedRules(String),
    /// The front end's flags and variables.
    Overrides,
}

impl ConfigSource {
    /// Whether the file is in one of Claude Code's formats.
    pub(crate) fn is_claude_format(&self) -> bool {
        matches!(
            self,
            Self::ClaudeSettings(_) | Self::McpJson(_) | Self::ClaudeState(_)
        )
    }
}

impl fmt::Display for ConfigSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Toml(name)
            | Self::ClaudeSettings(name)
            | Self::McpJson(name)
            | Self::ClaudeState(name)
            | Self::LocalServers(name)
            | Self::SavedRules(name) => name,
            Self::Overrides => Policy::FLAGS_SOURCE,
        })
    }
}

/// A layer with its source, and with what parsing its file produced besides the keys.
#[derive(Clone, Debug)]
pub(crate) struct LoadedLayer {
    pub source: ConfigSource,
    pub config: ConfigLayer,
    pub claude_options: ClaudeOptions,
    pub warnings: Vec<ConfigWarning>,
    /// The layer's MCP servers apply to every project, including untrusted ones.
    pub has_user_scoped_servers: bool,
}

impl LoadedLayer {
    /// Marks the layer's MCP servers as applying to every project.
    pub fn with_user_scoped_servers(mut self) -> Self {
        self.has_user_scoped_servers = true;
        self
    }

    pub fn new(source: ConfigSource, config: ConfigLayer) -> Self {
        Self {
            source,
            config,
            claude_options: ClaudeOptions::default(),
            warnings: Vec::new(),
            has_user_scoped_servers: false,
        }
    }

    /// Parses `text`, the content of the `config.toml` at `path`.
    pub fn from_toml(source: ConfigSource, path: &Path, text: &str) -> Result<Self, ConfigError> {
        let config: ConfigLayer = toml::from_str(text).map_err(|error| {
            ConfigError::from_file(path, ConfigErrorKind::from_toml_error(&error, text))
        })?;
        if config.max_steps == Some(0) || config.context_window == Some(0) {
            return Err(ConfigError::from_file(path, ConfigErrorKind::ZeroLimit));
        }
        if !config
            .max_cost_usd
            .is_none_or(ConfigLayer::is_valid_cost_limit)
        {
            return Err(ConfigError::from_file(
                path,
                ConfigErrorKind::InvalidCostLimit,
            ));
        }
        let mut layer = Self::new(source, config);
        for message in layer.config.hooks.iter_unsupported_hook_warnings() {
            layer.warnings.push(ConfigWarning {
                location: ConfigLocation::from_path(path),
                message: message.to_string(),
            });
        }
        Ok(layer)
    }

    /// Returns the shell command lines that this layer can cause to run.
    pub fn list_command_lines(&self, variables: &Variables) -> Vec<String> {
        let mut command_lines = Vec::new();
        for hook in self.config.hooks.iter_commands() {
            command_lines.push(hook.command_line);
        }
        for provider in self.config.providers.values() {
            command_lines.extend(provider.token_command.clone());
        }
        for server in self.config.mcp_servers.values() {
            command_lines.push(server.format_command_line(variables));
        }
        command_lines
    }

    /// Removes every setting that needs trust, which leaves only restrictions.
    pub fn into_restrictions(self) -> Self {
        let config = ConfigLayer {
            mode: self.config.mode.filter(|mode| *mode == Mode::Plan),
            permissions: Permissions {
                allow: Vec::new(),
                ..self.config.permissions
            },
            ..ConfigLayer::default()
        };
        // The user's hooks can be guards, so disabling them is not a restriction.
        let claude_options = ClaudeOptions {
            disables_hooks: None,
            ..self.claude_options
        };
        Self {
            config,
            claude_options,
            ..self
        }
    }

    /// Describes each setting that [`Self::into_restrictions`] removes, in one line.
    pub fn describe_settings_requiring_trust(&self) -> Vec<String> {
        let config = &self.config;
        let mut grants = self.describe_scalar_settings();
        for (name, provider) in &config.providers {
            let details = [
                &provider.base_url,
                &provider.base_url_env,
                &provider.key_env,
                &provider.token_command,
            ];
            let details = details.into_iter().flatten().join(" ");
            grants.push(format!("provider {name} {details}"));
            for header in provider.headers.describe_headers() {
                grants.push(format!("provider {name} header {header}"));
            }
        }
        for rule in &config.permissions.allow {
            grants.push(format!("allow {rule}"));
        }
        for path in &config.sandbox.exposed_paths {
            grants.push(format!("sandbox.expose {path}"));
        }
        for name in &config.sandbox.inherited_variables {
            grants.push(format!("sandbox.env {name}"));
        }
        for hook in config.hooks.iter_commands() {
            grants.push(format!("hook {} {}", hook.event_name, hook.command_line));
        }
        for (name, server) in &config.mcp_servers {
            grants.push(format!("mcp {name} {server}"));
        }
        grants
    }

    fn describe_scalar_settings(&self) -> Vec<String> {
        fn format_grant(key: &str, value: Option<impl fmt::Display>) -> Option<String> {
            Some(format!("{key} {}", value?))
        }
        let config = &self.config;
        let any_limit = config
            .max_steps
            .or(config.context_window)
            .or(config.max_output_tokens);
        let grants = [
            format_grant("mode", config.mode.filter(|mode| *mode != Mode::Plan)),
            format_grant("model", config.model.as_ref()),
            format_grant("api", config.api),
            format_grant("base_url", config.base_url.as_ref()),
            format_grant("effort", config.effort.as_ref()),
            format_grant("disableAllHooks", self.claude_options.disables_hooks),
            format_grant("backup", config.backup),
            format_grant("max_retries", config.max_retries),
            format_grant("max_cost_usd", config.max_cost_usd),
            format_grant("limits", any_limit.and(Some("on steps or tokens"))),
        ];
        grants.into_iter().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn parse_toml(text: &str) -> Result<LoadedLayer, ConfigError> {
        let source = ConfigSource::Toml("config.toml".into());
        LoadedLayer::from_toml(source, Path::new("config.toml"), text)
    }

    #[test]
    fn restrictions_have_no_grants() {
        let text = r#"
            mode = "full"
            model = "ollama/test"
            permissions = { allow = ["Bash"], deny = ["Read(.env)"] }
        "#;
        let layer = parse_toml(text).unwrap();
        assert_eq!(
            layer.describe_settings_requiring_trust(),
            ["mode full", "model ollama/test", "allow Bash"]
        );
        let restrictions = layer.into_restrictions();
        assert_eq!(restrictions.describe_settings_requiring_trust(), [""; 0]);
        assert_eq!(restrictions.config.permissions.deny.len(), 1);
    }

    #[test]
    fn plan_mode_is_a_restriction() {
        let layer = parse_toml(r#"mode = "plan""#).unwrap().into_restrictions();
        assert_eq!(layer.config.mode, Some(Mode::Plan));
    }

    #[test]
    fn limits_and_headers_need_trust() {
        let text = r#"
            max_retries = 0
            max_cost_usd = 5
            providers.openai = { key_env = "KEY", headers = { X-Team = "a" } }
        "#;
        let layer = parse_toml(text).unwrap();
        assert_eq!(
            layer.describe_settings_requiring_trust(),
            [
                "max_retries 0",
                "max_cost_usd 5",
                "provider openai KEY",
                "provider openai header X-Team: a"
            ]
        );
        assert_eq!(
            layer
                .into_restrictions()
                .describe_settings_requiring_trust(),
            [""; 0]
        );
    }

    #[test]
    fn cost_limit_must_be_positive_and_finite() {
        for amount in ["0", "-1.5", "nan", "inf"] {
            let error = parse_toml(&format!("max_cost_usd = {amount}")).unwrap_err();
            assert_matches!(error.kind, ConfigErrorKind::InvalidCostLimit);
        }
    }

    #[test]
    fn zero_limit_is_rejected() {
        let error = parse_toml("max_steps = 0").unwrap_err();
        assert_matches!(error.kind, ConfigErrorKind::ZeroLimit);
    }
}
