//! Merges the values, rules, hooks and MCP servers of all layers.

use std::collections::BTreeMap;

use harness_model::{ModelSelection, Providers};
use harness_runtime::Hooks;
use harness_tools::{DisabledMode, Effect, Policy, Project, Rule, ServerConfig, ServerFilter};

use super::layer::{ClaudeOptions, ConfigLayer, ConfigSource, LoadedLayer};
use crate::diagnostic::{Diagnostic, DiagnosticSink};
use crate::environment::Environment;
use crate::error::{Error, Result};

/// All layers, in order of increasing precedence.
#[derive(Default)]
pub struct LayerStack {
    /// The user's and the project's layers, and the overrides.
    pub unmanaged_layers: Vec<LoadedLayer>,
    /// An administrator's layers, which no other layer overrides.
    pub managed_layers: Vec<LoadedLayer>,
}

impl LayerStack {
    pub fn iter_layers(&self) -> impl DoubleEndedIterator<Item = &LoadedLayer> {
        self.unmanaged_layers.iter().chain(&self.managed_layers)
    }

    fn iter_claude_options(&self) -> impl DoubleEndedIterator<Item = &ClaudeOptions> {
        self.iter_layers().map(|layer| &layer.claude_options)
    }

    fn is_managed_option_set(&self, is_set: impl Fn(&ClaudeOptions) -> bool) -> bool {
        self.managed_layers
            .iter()
            .any(|layer| is_set(&layer.claude_options))
    }

    /// Returns the value from the layer with the highest precedence that has one.
    pub fn find_value<T>(&self, get_value: impl Fn(&ConfigLayer) -> Option<T>) -> Option<T> {
        self.iter_layers()
            .rev()
            .find_map(|layer| get_value(&layer.config))
    }

    pub fn merge_providers(&self) -> Providers {
        let providers = self
            .unmanaged_layers
            .iter()
            .flat_map(|layer| layer.config.providers.clone());
        Providers::new(providers.collect())
    }

    pub fn merge_model_selection(&self, providers: &Providers) -> ModelSelection {
        // An empty variable, such as `HARNESS_MODEL=`, counts as unset.
        let get_text = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let mut selection = ModelSelection::default();
        for LoadedLayer { config, .. } in &self.unmanaged_layers {
            let base_url = get_text(&config.base_url);
            match get_text(&config.model) {
                // It is that server's name for the model, whatever its prefix.
                Some(model) if base_url.is_some() => selection.model = Some(model),
                Some(model) => selection.switch_model(&model, providers),
                None => {}
            }
            selection = ModelSelection {
                model: selection.model,
                api: config.api.or(selection.api),
                base_url: base_url.or(selection.base_url),
                effort: get_text(&config.effort).or(selection.effort),
                context_window: config.context_window.or(selection.context_window),
                max_output_tokens: config.max_output_tokens.or(selection.max_output_tokens),
                max_retries: config.max_retries.or(selection.max_retries),
            };
        }
        selection
    }

    /// Adds the rules, the sandbox settings and the mode of all layers to `policy`.
    pub fn configure_policy(&self, policy: &mut Policy, project: &Project) -> Result<()> {
        let ignores_allow_rules = self.allows_only_managed_rules();
        policy.allows_only_managed_rules = ignores_allow_rules;
        for layer in self.iter_layers() {
            check_restrictions(layer)?;
            let source = layer.source.to_string();
            let permissions = &layer.config.permissions;
            if !ignores_allow_rules {
                add_rules(policy, Effect::Allow, &permissions.allow, &source);
            }
            add_rules(policy, Effect::Ask, &permissions.ask, &source);
            add_rules(policy, Effect::Deny, &permissions.deny, &source);
            for &mode in &layer.claude_options.disabled_modes {
                policy.disabled_modes.push(DisabledMode {
                    mode,
                    file: source.clone(),
                });
            }
        }
        self.configure_sandbox(policy, project);
        let mode = self.find_value(|config| config.mode).unwrap_or_default();
        Ok(policy.set_mode(mode)?)
    }

    fn configure_sandbox(&self, policy: &mut Policy, project: &Project) {
        let sandbox = &mut policy.sandbox;
        sandbox.is_required = self
            .iter_claude_options()
            .any(|options| options.requires_sandbox);
        sandbox.forbids_opt_out = sandbox.is_required
            && self
                .iter_claude_options()
                .any(|options| options.forbids_unsandboxed_commands);
        for LoadedLayer { config, .. } in self.iter_layers() {
            for path in &config.sandbox.exposed_paths {
                let path = project.resolve_path_from(&project.root, path).lexical;
                sandbox.exposed_paths.push(path);
            }
            let variables = config.sandbox.inherited_variables.iter().cloned();
            sandbox.inherited_variables.extend(variables);
        }
    }

    /// Whether the hooks of skills, of subagents and of unmanaged Claude Code settings run.
    pub fn are_claude_hooks_enabled(&self) -> bool {
        let disables_hooks = self
            .iter_claude_options()
            .rev()
            .find_map(|options| options.disables_hooks);
        disables_hooks != Some(true) && !self.allows_only_managed_hooks()
    }

    /// Whether an administrator has disabled all allow rules.
    pub fn allows_only_managed_rules(&self) -> bool {
        self.is_managed_option_set(|options| options.allows_only_managed_rules)
    }

    fn allows_only_managed_hooks(&self) -> bool {
        self.is_managed_option_set(|options| options.allows_only_managed_hooks)
    }

    pub fn merge_hooks(&self) -> Hooks {
        let mut hooks = Hooks::default();
        for layer in &self.unmanaged_layers {
            let is_enabled = if layer.source.is_claude_format() {
                self.are_claude_hooks_enabled()
            } else {
                !self.allows_only_managed_hooks()
            };
            if is_enabled {
                hooks.extend_hooks(layer.config.hooks.clone());
            }
        }
        if !self.is_managed_option_set(|options| options.disables_hooks == Some(true)) {
            for layer in &self.managed_layers {
                hooks.extend_hooks(layer.config.hooks.clone());
            }
        }
        hooks
    }

    /// Lists the filters that also apply to the servers that a protocol client adds.
    pub fn list_server_filters(&self) -> Vec<ServerFilter> {
        self.iter_claude_options()
            .map(create_server_filter)
            .collect()
    }

    /// Returns the MCP servers that no layer disables or denies.
    pub fn merge_servers(
        &self,
        environment: &Environment,
        diagnostics: &dyn DiagnosticSink,
    ) -> BTreeMap<String, ServerConfig> {
        let mut servers = BTreeMap::new();
        for layer in self.iter_layers() {
            for (name, server) in &layer.config.mcp_servers {
                let is_disabled = self
                    .iter_claude_options()
                    .any(|options| is_server_disabled(options, name, &layer.source));
                if !is_disabled {
                    let mut server = server.clone();
                    server.credential_directory = environment.get_credential_directory();
                    server.neutral_directory = layer
                        .has_user_scoped_servers
                        .then(|| environment.get_neutral_directory());
                    servers.insert(name.clone(), server);
                }
            }
        }
        servers.retain(|_, server| server.is_enabled());
        let variables = environment.get_variables();
        for layer in self.iter_layers() {
            let filter = create_server_filter(&layer.claude_options);
            let denied_servers = servers.extract_if(.., |name, server| {
                !filter.permits_server(name, server, variables)
            });
            for (server_name, _) in denied_servers {
                diagnostics.report_diagnostic(Diagnostic::ServerNotPermitted {
                    config_source: layer.source.clone(),
                    server_name,
                });
            }
        }
        servers
    }
}

fn add_rules(policy: &mut Policy, effect: Effect, rules: &[Rule], source: &str) {
    for rule in rules {
        policy.add_rule(effect, rule.clone(), source);
    }
}

/// Rejects an ask or deny rule that names no tool, because it could never match.
fn check_restrictions(layer: &LoadedLayer) -> Result<()> {
    // Claude Code's files can name tools that only Claude Code has.
    if layer.source.is_claude_format() {
        return Ok(());
    }
    let permissions = &layer.config.permissions;
    for rule in permissions.deny.iter().chain(&permissions.ask) {
        if !rule.names_known_tool() {
            return Err(Error::RuleWithoutTool {
                config_source: layer.source.clone(),
                rule: rule.to_string(),
            });
        }
    }
    Ok(())
}

fn is_server_disabled(options: &ClaudeOptions, name: &String, source: &ConfigSource) -> bool {
    (matches!(source, ConfigSource::McpJson(_)) && options.disabled_servers.contains(name))
        || (source.is_claude_format() && options.disabled_claude_servers.contains(name))
}

fn create_server_filter(options: &ClaudeOptions) -> ServerFilter {
    ServerFilter {
        allowed_servers: options.allowed_servers.clone(),
        denied_servers: options.denied_servers.clone(),
    }
}
