//! The `initialize` request, which configures the session before it is opened.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use harness_app::{DiagnosticSink, add_subagents};
use harness_runtime::{AgentSession, HookCallback, Settings};
use harness_tools::OutputSchema;
use harness_tools::mcp::ServerConfig;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::channel::ControlChannel;
use super::error::{MessageError, parse_fields};
use super::frontend::NoticeSink;
use super::mcp_servers::create_in_process_config;
use super::slash_commands::list_available_commands;
use super::wire::{CLAUDE_CODE_VERSION, OUTPUT_STYLE, is_unset, shorten_model_name};

/// These can restrict the session, so ignoring one would be unsafe.
const REJECTED_FIELDS: [&str; 8] = [
    "settings",
    "managedSettings",
    "disallowedTools",
    "additionalDirectories",
    "plugins",
    "toolAliases",
    "workspaceTrust",
    "codeRunningMcpTools",
];
/// These only describe the client or permit an optimization. Any other unknown field is reported.
const INFORMATIONAL_FIELDS: [&str; 8] = [
    "subtype",
    "agentSdkVersion",
    "hostPromptFollows",
    "sdkMcpServerManifests",
    "sdkMcpServerManifestsOrigin",
    "systemPromptSnapshot",
    "excludeDynamicSections",
    "supportedDialogKinds",
];
/// An element of `systemPrompt` that marks the end of its cacheable part.
const CACHE_BOUNDARY_MARKER: &str = "__SYSTEM_PROMPT_DYNAMIC_BOUNDARY__";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct HookMatcher {
    matcher: Option<String>,
    hook_callback_ids: Vec<String>,
    #[serde(rename = "timeout")]
    timeout_seconds: Option<f64>,
    on_failure: Option<String>,
}

impl HookMatcher {
    fn blocks_on_failure(&self) -> bool {
        let on_failure = self.on_failure.as_deref();
        on_failure.is_some_and(|action| action != "continue")
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct InitializeRequest {
    system_prompt: Option<Vec<String>>,
    append_system_prompt: Option<String>,
    json_schema: Option<Value>,
    agents: Option<Value>,
    skills: Option<Vec<String>>,
    hooks: BTreeMap<String, Vec<HookMatcher>>,
    mcp_servers: BTreeMap<String, Value>,
    sdk_mcp_servers: Vec<String>,
    sdk_mcp_server_configs: BTreeMap<String, Value>,
    pub forward_subagent_text: bool,
    #[serde(flatten)]
    other_fields: Map<String, Value>,
}

impl InitializeRequest {
    pub fn parse_request(mut request: Value, notices: &NoticeSink) -> Result<Self, MessageError> {
        if let Some(members) = request.as_object_mut() {
            members.retain(|_, value| !value.is_null());
        }
        let request: Self = parse_fields(request)?;
        for (name, value) in &request.other_fields {
            if is_unset(value) || INFORMATIONAL_FIELDS.contains(&name.as_str()) {
                continue;
            }
            if REJECTED_FIELDS.contains(&name.as_str()) {
                let description = format!("the `initialize` field `{name}`");
                return Err(MessageError::UnsupportedField(description));
            }
            notices(&format!("the `initialize` field {name:?} has no effect"));
        }
        Ok(request)
    }

    /// Applies everything but the hooks and the MCP servers.
    pub fn configure_settings(
        &mut self,
        settings: &mut Settings,
        diagnostics: &dyn DiagnosticSink,
    ) -> Result<(), MessageError> {
        if let Some(mut parts) = self.system_prompt.take() {
            parts.retain(|part| part != CACHE_BOUNDARY_MARKER);
            settings.role_prompt = Some(parts.join("\n\n"));
        }
        if let Some(text) = self.append_system_prompt.take() {
            settings.appended_prompt = Some(text);
        }
        if let Some(schema) = self.json_schema.take() {
            settings.output_schema = Some(OutputSchema::from_json(schema)?);
        }
        if let Some(agents) = &self.agents {
            add_subagents(settings, agents, diagnostics)?;
        }
        if let Some(names) = &self.skills {
            let library = Arc::make_mut(&mut settings.library);
            for definition in library.skills.iter_mut().chain(&mut library.commands) {
                definition.is_model_invocable &= names.contains(&definition.name);
            }
        }
        Ok(())
    }

    /// Adds the servers of the request, and the in-process servers `flag_server_names`.
    pub fn add_servers(
        &mut self,
        settings: &mut Settings,
        flag_server_names: &[String],
        channel: &Arc<ControlChannel>,
    ) -> Result<(), MessageError> {
        for (name, entry) in self.mcp_servers.iter().chain(&self.sdk_mcp_server_configs) {
            if !is_unset(&entry["tools"]) {
                let description = format!("the `tools` policy of the MCP server {name:?}");
                return Err(MessageError::UnsupportedField(description));
            }
        }
        for (name, entry) in std::mem::take(&mut self.mcp_servers) {
            let config = parse_fields::<ServerConfig>(entry)?.into_literal();
            if !config.is_complete() {
                return Err(MessageError::IncompleteServer(name));
            }
            settings.mcp_servers.insert(name, config);
        }
        for name in flag_server_names.iter().chain(&self.sdk_mcp_servers) {
            let entry = self.sdk_mcp_server_configs.get(name);
            let timeout_ms = entry.and_then(|entry| entry["timeout"].as_u64());
            let config = create_in_process_config(name, channel).with_call_timeout(timeout_ms);
            settings.mcp_servers.insert(name.clone(), config);
        }
        Ok(())
    }

    pub fn list_blocking_callback_ids(&self) -> HashSet<String> {
        let mut callback_ids = HashSet::new();
        for (event_name, matchers) in &self.hooks {
            // Blocking one of these would send another request to the model, and protect nothing.
            let is_stop_event = matches!(event_name.as_str(), "Stop" | "SubagentStop");
            for matcher in matchers {
                if matcher.blocks_on_failure() && !is_stop_event {
                    callback_ids.extend(matcher.hook_callback_ids.iter().cloned());
                }
            }
        }
        callback_ids
    }

    pub fn register_hooks(
        &self,
        session: &mut AgentSession,
        notices: &NoticeSink,
    ) -> Result<(), MessageError> {
        for (event_name, matchers) in &self.hooks {
            for matcher in matchers {
                let timeout = matcher
                    .timeout_seconds
                    .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                for callback_id in &matcher.hook_callback_ids {
                    for warning in session.add_hook_callback(HookCallback {
                        event_name: event_name.clone(),
                        matcher: matcher.matcher.clone(),
                        callback_id: callback_id.clone(),
                        timeout,
                    }) {
                        if matcher.blocks_on_failure() {
                            return Err(MessageError::UnenforceableHook(warning));
                        }
                        notices(&warning.to_string());
                    }
                }
            }
        }
        Ok(())
    }
}

/// Returns the name of the selected model, or an empty string if none can be used.
pub fn get_model_name(settings: &Settings) -> String {
    settings.resolve_endpoint().map_or_default(|endpoint| {
        shorten_model_name(&endpoint.format_qualified_model_name()).into()
    })
}

pub fn create_initialize_response(session: &AgentSession) -> Value {
    let settings = session.get_settings();
    let mut commands = Vec::new();
    for entry in list_available_commands(session) {
        commands.push(
            json!({"name": entry.name, "description": entry.description, "argumentHint": ""}),
        );
    }
    let mut agents = Vec::new();
    for definition in &settings.library.subagents {
        agents.push(json!({"name": definition.name, "description": definition.description}));
    }
    let mut models = Vec::new();
    let model_name = get_model_name(settings);
    if !model_name.is_empty() {
        models.push(json!({"value": model_name, "displayName": model_name, "description": ""}));
    }
    let mut response = json!({
        "commands": commands,
        "agents": agents,
        "models": models,
        "account": {},
        "output_style": OUTPUT_STYLE,
        "available_output_styles": [OUTPUT_STYLE],
        "claude_code_version": CLAUDE_CODE_VERSION,
        "hooks_applied": true,
        "hook_on_failure_supported": true,
        "mcp_servers_applied": true,
    });
    settings.store.get_masker().mask_value(&mut response);
    response
}
