//! The tool that lists and reads the resources of one server. It is named like the server's own
//! tools, so that the same rules and hooks apply to it.

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use harness_core::text::truncate_to_line;
use rmcp::model::ReadResourceRequestParams;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::connection::Service;
use super::content::write_blocks;
use super::error::ServerError;
use super::server::Server;
use super::tool::create_server_access;
use crate::access::Access;
use crate::get_schema;
use crate::project::Project;
use crate::tool::{Tool, ToolContext, ToolError, ToolOutput, parse_args};

const MAX_DESCRIPTION_CHARACTERS: usize = 200;

#[derive(Deserialize, JsonSchema)]
struct Args {
    #[serde(default)]
    uri: String,
}

#[derive(Clone)]
pub(super) struct ResourceTool {
    name: String,
    server: Arc<Server>,
    is_approved: bool,
}

impl ResourceTool {
    /// The name that follows `mcp__SERVER__`.
    pub const NAME: &str = "read_resource";
    pub const CLAUDE_NAME: &str = "ReadMcpResourceTool";

    pub fn new(name: String, server: Arc<Server>) -> Self {
        Self {
            name,
            server,
            is_approved: false,
        }
    }

    /// Returns the tool for a URI that the user has written. Deny and ask rules still apply.
    pub fn into_approved(mut self) -> Self {
        self.is_approved = true;
        self
    }
}

impl Tool for ResourceTool {
    fn get_name(&self) -> &str {
        &self.name
    }

    fn get_summary(&self) -> &str {
        "List or read the resources of an MCP server"
    }

    fn get_description(&self) -> &str {
        "Read one of this server's resources. Without uri, list its resources and URI templates."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        // A URI can name any file or web page that the server can reach.
        if self.is_approved || args.uri.is_empty() {
            Ok(Access::None)
        } else {
            Ok(create_server_access())
        }
    }

    fn is_read_only(&self) -> bool {
        true
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let Args { uri } = parse_args(args)?;
        let server = &self.server;
        let timeout = server.launcher.get_call_timeout();
        if uri.is_empty() {
            let entries = server
                .send_request(timeout, context.cancellation, fetch_listing)
                .map_err(ToolError::from_failure)?;
            write_listing(&entries, context)?;
            return Ok(ToolOutput::default());
        }
        let result = server
            .send_request(timeout, context.cancellation, async |service| {
                let params = ReadResourceRequestParams::new(uri);
                Ok(service.read_resource(params).await?)
            })
            .map_err(ToolError::from_failure)?;
        let blocks: Vec<Value> = result
            .contents
            .iter()
            .map(|resource| json!({"type": "resource", "resource": resource}))
            .collect();
        Ok(ToolOutput {
            images: write_blocks(&blocks, context.output)?,
            ..ToolOutput::default()
        })
    }
}

/// Returns the resources and then the templates. A server need only implement one of the lists.
async fn fetch_listing(service: &Service) -> Result<Vec<Value>, ServerError> {
    let (resources, templates) = match tokio::join!(
        service.list_all_resources(),
        service.list_all_resource_templates()
    ) {
        (Err(error), templates) if templates.as_ref().map_or(true, Vec::is_empty) => {
            return Err(error.into());
        }
        (resources, templates) => (resources.unwrap_or_default(), templates.unwrap_or_default()),
    };
    let resources = resources.iter().map(|resource| json!(resource));
    let templates = templates.iter().map(|template| json!(template));
    Ok(resources.chain(templates).collect())
}

fn write_listing(entries: &[Value], context: &mut ToolContext<'_>) -> io::Result<()> {
    if entries.is_empty() {
        return writeln!(context.output, "The server lists no resources.");
    }
    for entry in entries {
        let uri = entry["uri"].as_str().or(entry["uriTemplate"].as_str());
        let details = ["name", "description"].map(|key| entry[key].as_str().unwrap_or_default());
        let masked_details = context.masker.to_masked(details.join(" "));
        writeln!(
            context.output,
            "{}  {}",
            uri.unwrap_or_default(),
            truncate_to_line(&masked_details, MAX_DESCRIPTION_CHARACTERS)
        )?;
    }
    Ok(())
}
