//! Declares the access of a tool that needs a model, a server or a user, so that rules can decide it.

use std::borrow::Cow;

use harness_tools::mcp::NAME_PREFIX;
use harness_tools::{Access, Project, Tool, ToolContext, ToolError, ToolOutput};
use serde_json::{Value, json};

use super::gate::UnrepeatableCall;
use crate::tools::task::DEFAULT_SUBAGENT_TYPE;

/// The native tools of this kind, other than those of MCP servers.
pub const RECORDED_TOOL_NAMES: [&str; 7] = [
    "Task",
    "WebSearch",
    "AskUser",
    "Recall",
    "ToolSearch",
    "ExitPlanMode",
    "StructuredOutput",
];

/// A tool whose calls can only take a recorded result.
pub struct RecordedTool {
    pub name: String,
}

impl Tool for RecordedTool {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_summary(&self) -> &str {
        "Return a recorded result"
    }

    fn get_description(&self) -> &str {
        self.get_summary()
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        Cow::Owned(json!({"type": "object"}))
    }

    fn has_external_schema(&self) -> bool {
        true
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        let create_external_access = |action_description| Access::External {
            action_description,
            subject: String::new(),
        };
        Ok(match self.name.as_str() {
            "Task" => Access::Delegate {
                agent: args["subagent_type"]
                    .as_str()
                    .unwrap_or(DEFAULT_SUBAGENT_TYPE)
                    .into(),
            },
            "WebSearch" => create_external_access("searches the web"),
            name if name.starts_with(NAME_PREFIX) => create_external_access("calls an MCP server"),
            _ => Access::None,
        })
    }

    fn run_call(&self, _: &Value, _: &mut ToolContext<'_>) -> Result<ToolOutput, ToolError> {
        Err(ToolError::from_failure(UnrepeatableCall))
    }
}
