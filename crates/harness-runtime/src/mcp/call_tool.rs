//! `McpCall`, through which a model calls a tool that is not in the request prefix. Many providers
//! let a model call only the tools in a request.

use std::borrow::Cow;

use harness_core::ToolCall;
use harness_tools::{Access, Project, Tool, ToolContext, ToolError, ToolOutput, parse_args};
use serde::Deserialize;
use serde_json::{Map, Value, json};

pub const CALL_TOOL_NAME: &str = "McpCall";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Args {
    #[serde(alias = "tool", alias = "tool_name")]
    name: String,
    #[serde(default, alias = "args", alias = "input", alias = "parameters")]
    arguments: Value,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error("`arguments` must be a JSON object: {0}")]
    InvalidArguments(#[source] serde_json::Error),
    #[error("no single MCP tool has the `name` {0:?}; ToolSearch returns the full names")]
    UnknownTool(String),
}

/// Converts a call of `McpCall` to the call that it contains.
pub fn unwrap_call(call: &ToolCall) -> Result<ToolCall, ToolError> {
    let args: Args = parse_args(&call.args)?;
    let arguments = match args.arguments {
        Value::Null => Ok(Map::new()),
        Value::String(text) if text.trim().is_empty() => Ok(Map::new()),
        Value::String(text) => serde_json::from_str(&text),
        value => serde_json::from_value(value),
    };
    let arguments = arguments
        .map_err(CallError::InvalidArguments)
        .map_err(ToolError::from_invalid_arguments)?;
    Ok(ToolCall::new(&call.id, &args.name, arguments.into()))
}

/// Defines `McpCall`. Only a call that could not be converted reaches it, so it reports the reason.
pub struct CallTool {
    /// Providers with basic schemas generate no properties that a schema does not declare.
    pub takes_json_text: bool,
}

impl CallTool {
    fn create_rejection(args: &Value) -> ToolError {
        match unwrap_call(&ToolCall::new("", CALL_TOOL_NAME, args.clone())) {
            Ok(call) => ToolError::from_invalid_arguments(CallError::UnknownTool(call.name)),
            Err(error) => error,
        }
    }
}

impl Tool for CallTool {
    fn get_name(&self) -> &str {
        CALL_TOOL_NAME
    }

    fn get_summary(&self) -> &str {
        "Call an MCP tool by name"
    }

    fn get_description(&self) -> &str {
        "Call an MCP tool whose schema ToolSearch has returned."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        let arguments = if self.takes_json_text {
            json!({"type": "string", "description": "A JSON object"})
        } else {
            json!({"type": "object", "additionalProperties": true})
        };
        Cow::Owned(json!({
            "type": "object",
            "properties": {"name": {"type": "string"}, "arguments": arguments},
            "required": ["name", "arguments"],
        }))
    }

    fn has_external_schema(&self) -> bool {
        true
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        Err(Self::create_rejection(args))
    }

    fn run_call(&self, args: &Value, _: &mut ToolContext<'_>) -> Result<ToolOutput, ToolError> {
        Err(Self::create_rejection(args))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn unwrap_arguments(args: Value) -> Result<Value, String> {
        let result = unwrap_call(&ToolCall::new("1", CALL_TOOL_NAME, args));
        result
            .map(|call| call.args)
            .map_err(|error| error.to_string())
    }

    #[test]
    fn arguments_are_an_object_or_json_text_or_absent() {
        for (args, expected) in [
            (json!({"name": "t", "args": {"a": 1}}), json!({"a": 1})),
            (
                json!({"name": "t", "arguments": "{\"a\":1}"}),
                json!({"a": 1}),
            ),
            (json!({"name": "t"}), json!({})),
        ] {
            assert_eq!(unwrap_arguments(args), Ok(expected));
        }
    }

    #[test]
    fn error_names_the_invalid_parameter() {
        for (args, parameter) in [
            (json!({"name": "t", "arguments": [1]}), "`arguments`"),
            (json!({"name": "t", "title": "x"}), "`title`"),
            (json!({}), "`name`"),
        ] {
            assert!(unwrap_arguments(args).unwrap_err().contains(parameter));
        }
    }
}
