//! `TaskTool`: runs a subagent, which has an empty context and its own log in the parent's directory.
//!
//! Invariant: a subagent has its parent's policy and hooks, and a subset of its parent's tools.

use std::borrow::Cow;
use std::io::{self, Write};
use std::time::Instant;

use harness_commands::{Definition, list_builtin_subagents};
use harness_core::text::quote_path;
use harness_core::{CancellationToken, StopReason};
use harness_session::{TurnRequest, TurnTarget};
use harness_tools::{
    Access, Effect, Policy, Project, Registry, Rule, Tool, ToolContext, ToolError, ToolOutput,
    get_schema, parse_args,
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::listing::format_listing;
use super::recall::RecallTool;
use super::subagent_setup::{SubagentRequest, configure_subagent, create_subagent_prompt};
use crate::agent_state::AgentState;
use crate::lifecycle::run_subagent_start_hooks;
use crate::prompt::Prompt;
use crate::report::TurnReport;
use crate::subagent::SubagentIdentity;
use crate::subagent_calls::SubagentCalls;
use crate::tool_filter::ToolFilter;
use crate::turn::model_turn::{ModelTurnInput, run_model_turn};

pub const DEFAULT_SUBAGENT_TYPE: &str = "general-purpose";

pub struct TaskTool {
    parent: AgentState,
    inheritable_tools: Registry,
    /// Those of the library, then the built-in ones with other names.
    definitions: Vec<Definition>,
    description: String,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// A few words
    // Only front ends display it, so a value of any type is accepted.
    #[serde(rename = "description", default)]
    #[schemars(with = "String")]
    _description: Value,
    prompt: String,
    /// One that is listed, if any
    subagent_type: Option<String>,
    #[schemars(extend("x-hidden" = true))]
    model: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum TaskError {
    #[error("there is no subagent named {name}; set `subagent_type` to one of {}", known_names.join(", "))]
    UnknownSubagent {
        name: String,
        known_names: Vec<String>,
    },
    #[error("a subagent can only be started by a turn")]
    UnregisteredCall,
}

impl TaskTool {
    /// Creates the tool for `parent`, whose subagents choose from `inheritable_tools`.
    pub fn new(parent: AgentState, inheritable_tools: Registry) -> Self {
        let definitions: Vec<_> = parent
            .settings
            .library
            .subagents
            .iter()
            .cloned()
            .chain(list_builtin_subagents())
            .unique_by(|definition| definition.name.clone())
            .collect();
        let description = format!(
            "Hand a self-contained job, such as a wide search, to a subagent. It sees only your \
             prompt, and you get only its answer. Several in one reply run at once.{}",
            format_listing(&definitions)
        );
        Self {
            parent,
            inheritable_tools,
            definitions,
            description,
        }
    }

    /// Returns `None` for the default subagent, which has no definition.
    fn find_definition(&self, args: &Args) -> Result<Option<&Definition>, ToolError> {
        let name = args
            .subagent_type
            .as_deref()
            .unwrap_or(DEFAULT_SUBAGENT_TYPE);
        let definitions = &self.definitions;
        let definition = definitions
            .iter()
            .filter(|definition| definition.name.eq_ignore_ascii_case(name))
            .min_by_key(|definition| definition.name != name);
        if definition.is_some() || name.is_empty() || name == DEFAULT_SUBAGENT_TYPE {
            return Ok(definition);
        }
        let defined_names = definitions.iter().map(|definition| definition.name.clone());
        Err(ToolError::from_invalid_arguments(
            TaskError::UnknownSubagent {
                name: name.into(),
                known_names: defined_names
                    .chain([DEFAULT_SUBAGENT_TYPE.into()])
                    .collect(),
            },
        ))
    }

    fn create_subagent(
        &self,
        definition: Option<&Definition>,
        context: &ToolContext<'_>,
    ) -> Result<AgentState, TaskError> {
        let parent = &self.parent;
        let parent_call = parent
            .subagent_calls
            .take_call(context.call_seq)
            .ok_or(TaskError::UnregisteredCall)?;
        let mut subagent = parent.clone();
        subagent.session_id = parent.session_id.create_child_id(context.call_seq);
        subagent.events = parent.events.with_parent_call_id(parent_call.call_id);
        subagent.subagent_calls = SubagentCalls::default();
        let tool_owner = definition.cloned();
        subagent.mcp = parent.mcp.create_subagent_scope(move |name| {
            tool_owner
                .as_ref()
                .is_none_or(|definition| allows_tool(definition, name))
        });
        subagent.subagent = Some(SubagentIdentity {
            type_name: get_type_name(definition).into(),
            parent_call_seq: context.call_seq,
            parent_session: parent.settings.store.get_session(&parent.session_id),
        });
        let settings = &mut subagent.settings;
        settings.store = parent.settings.store.open_child_store(&parent.session_id);
        settings.policy = context.policy.clone();
        settings.hooks = parent_call.hooks;
        if let Some(definition) = definition
            && let Some(hooks) = settings.definition_hooks.get(&definition.path)
        {
            settings
                .hooks
                .extend_hooks(hooks.clone().into_subagent_hooks());
        }
        Ok(subagent)
    }
}

impl Tool for TaskTool {
    fn get_name(&self) -> &str {
        "Task"
    }

    fn get_summary(&self) -> &str {
        "Delegate to a subagent"
    }

    fn get_description(&self) -> &str {
        &self.description
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        let definition = self.find_definition(&parse_args(args)?)?;
        Ok(Access::Delegate {
            agent: get_type_name(definition).into(),
        })
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        let definition = self.find_definition(&args)?;
        let mut subagent = self
            .create_subagent(definition, context)
            .map_err(ToolError::from_failure)?;
        let request = SubagentRequest {
            definition,
            forked_skill: self.parent.subagent_calls.get_forked_skill(),
            model: args.model,
            prompt: args.prompt,
        };
        configure_subagent(&mut subagent, &request);
        if let Some(definition) = definition {
            deny_equivalent_calls(definition, &mut subagent.settings.policy);
        }
        let prompt = create_subagent_prompt(request, &subagent.settings, &self.parent.session_id);
        let tools = self
            .inheritable_tools
            .clone()
            .retain_tools(|name| definition.is_none_or(|definition| allows_tool(definition, name)))
            .with_tool(RecallTool::new(&subagent));
        let report = run_subagent(subagent, tools, prompt, context.cancellation)
            .map_err(ToolError::from_failure)?;
        write_result(&report, context.output)?;
        let output = ToolOutput {
            failed: report.stop_reason != StopReason::Completed,
            changed_paths: report.changed_files.iter().cloned().collect(),
            ..ToolOutput::default()
        };
        self.parent.subagent_calls.add_report(report);
        Ok(output)
    }
}

fn get_type_name(definition: Option<&Definition>) -> &str {
    definition.map_or(DEFAULT_SUBAGENT_TYPE, |definition| &definition.name)
}

fn run_subagent(
    mut subagent: AgentState,
    tools: Registry,
    mut prompt: Prompt,
    cancellation: &CancellationToken,
) -> crate::error::Result<TurnReport> {
    let mut client = subagent.settings.create_client()?;
    let start_time = Instant::now();
    subagent.hook_state.set_model(client.get_endpoint());
    let mut start_events = run_subagent_start_hooks(&mut subagent, cancellation);
    let settings = &subagent.settings;
    let writer = settings.store.open_turn(TurnRequest {
        target: &TurnTarget::New,
        new_id: &subagent.session_id,
        label: None,
        author: &settings.user,
        prompt: prompt.take_full_text(),
        cancellation_token: Some(cancellation),
    })?;
    let input = ModelTurnInput {
        writer,
        preloaded: None,
        target: TurnTarget::New,
        prompt,
        pending_events: &mut start_events,
        tools,
        start_time,
    };
    run_model_turn(&mut subagent, input, &mut client, cancellation)
}

/// Writes the result that the parent's model receives.
fn write_result(report: &TurnReport, output: &mut dyn Write) -> io::Result<()> {
    write!(output, "{}", report.answer)?;
    if !report.changed_files.is_empty() {
        let paths = report.changed_files.iter().map(quote_path).join(", ");
        write!(output, "\n[It edited {paths}]")?;
    }
    if report.stop_reason != StopReason::Completed {
        let reason = match &report.error {
            Some(error) => error.to_string(),
            None => report.stop_reason.to_string(),
        };
        write!(output, "\n[The subagent ended short: {reason}]")?;
    }
    Ok(())
}

/// Applies each denied tool such as `NotebookEdit`, which names no tool that could be removed.
fn deny_equivalent_calls(definition: &Definition, policy: &mut Policy) {
    for entry in &definition.denied_tools {
        let tool_name = entry.split('(').next().unwrap_or_default();
        if let Ok(rule) = tool_name.parse::<Rule>()
            && rule.names_equivalent_tool()
        {
            policy.add_rule(Effect::Deny, rule, "the subagent's definition");
        }
    }
}

/// Returns whether the subagent of `definition` receives the tool `tool_name`.
fn allows_tool(definition: &Definition, tool_name: &str) -> bool {
    let filter = ToolFilter {
        allowed_tools: definition.allowed_tools.as_deref(),
        denied_tools: &definition.denied_tools,
    };
    filter.allows_tool(tool_name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::create_definition;

    #[test]
    fn denied_tool_overrides_listed_tool() {
        let definition = Definition {
            allowed_tools: Some(vec!["Bash".into()]),
            denied_tools: vec!["Bash".into()],
            ..create_definition("reviewer")
        };
        assert!(!allows_tool(&definition, "Bash"));
        assert!(!allows_tool(&definition, "Job"));
    }
}
