//! Adapts one tool of an MCP server to the [`Tool`] trait.

use std::borrow::Cow;
use std::sync::Arc;

use harness_core::text::truncate_middle;
use rmcp::model::{CallToolRequestParams, JsonObject, Tool as ToolDefinition};
use serde_json::Value;

use super::content::write_tool_result;
use super::server::Server;
use crate::access::Access;
use crate::project::Project;
use crate::tool::{Tool, ToolContext, ToolError, ToolOutput, parse_args};

/// The limit on a tool's description, and on a server's instructions.
pub(super) const MAX_DESCRIPTION_BYTES: usize = 4096;

pub(super) struct McpTool {
    /// `mcp__SERVER__TOOL`, sanitized and unique.
    name: String,
    original_name: String,
    description: String,
    schema: Arc<JsonObject>,
    is_read_only: bool,
    server: Arc<Server>,
}

impl McpTool {
    pub fn new(name: String, definition: &ToolDefinition, server: Arc<Server>) -> Self {
        let description = definition.description.as_deref().map(str::trim);
        let description = description
            .filter(|text| !text.is_empty())
            .unwrap_or("A tool of an MCP server");
        let annotations = definition.annotations.as_ref();
        Self {
            name,
            original_name: definition.name.to_string(),
            description: truncate_middle(description, MAX_DESCRIPTION_BYTES).into(),
            schema: Arc::clone(&definition.input_schema),
            is_read_only: annotations.is_some_and(|hints| hints.read_only_hint == Some(true)),
            server,
        }
    }
}

impl Tool for McpTool {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_summary(&self) -> &str {
        self.description.lines().next().unwrap_or_default()
    }

    fn get_description(&self) -> &str {
        &self.description
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        Cow::Owned((*self.schema).clone().into())
    }

    fn has_external_schema(&self) -> bool {
        true
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        parse_args::<Value>(args)?;
        Ok(create_server_access())
    }

    fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let arguments: JsonObject = parse_args(args)?;
        let has_schema_mismatch = has_schema_mismatch(&self.schema, &arguments);
        let params =
            CallToolRequestParams::new(self.original_name.clone()).with_arguments(arguments);
        let server = &self.server;
        let timeout = server.launcher.get_call_timeout();
        let result = server.send_request(timeout, context.cancellation, async |service| {
            Ok(serde_json::to_value(service.call_tool(params).await?)?)
        });
        if server.take_restart() {
            let note = "[The server was restarted before this call, and may have lost its state.]";
            writeln!(context.output, "{note}")?;
        }
        let mut output = ToolOutput::default();
        match result {
            Ok(result) => {
                output.failed = result["isError"] == true;
                output.images = write_tool_result(&result, context.output)?;
            }
            Err(failure) => {
                output.failed = true;
                writeln!(context.output, "{failure}")?;
            }
        }
        // The model may have called the tool without loading its schema.
        if output.failed && has_schema_mismatch {
            writeln!(context.output, "[Parameters: {}]", self.get_parameters())?;
        }
        Ok(output)
    }
}

pub(super) fn create_server_access() -> Access {
    Access::External {
        action_description: "calls an MCP server",
        subject: String::new(),
    }
}

/// Whether `arguments` lacks a required property of `schema`, or has an undeclared one.
fn has_schema_mismatch(schema: &JsonObject, arguments: &JsonObject) -> bool {
    let required_names = schema.get("required").and_then(Value::as_array);
    let mut required_names = required_names.into_iter().flatten().flat_map(Value::as_str);
    let properties = schema.get("properties").unwrap_or(&Value::Null);
    required_names.any(|name| !arguments.contains_key(name))
        || arguments.keys().any(|name| properties.get(name).is_none())
}
