//! `ToolSearch`: returns the schemas of MCP tools, by name or by keywords.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use harness_core::text::format_truncated_list;
use harness_tools::mcp::{NAME_PREFIX, ServerSnapshot, ServerStatus};
use harness_tools::{
    Access, Project, Tool, ToolContext, ToolError, ToolOutput, get_schema, parse_args,
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::ranking::{Document, rank_documents};
use super::view::{REFRESH_TIMEOUT, ServerView, find_tool};

pub const SEARCH_TOOL_NAME: &str = "ToolSearch";
const DEFAULT_RESULT_COUNT: usize = 5;
/// The number of further matches whose names are returned.
const MAX_FURTHER_NAME_COUNT: usize = 40;
/// The part of the output limit that is reserved for those names.
const FURTHER_NAME_BYTES: usize = 2800;

#[derive(Deserialize, JsonSchema)]
struct Args {
    /// Keywords, or tool names separated by commas
    query: String,
    #[schemars(extend("x-hidden" = true, "x-aliases" = ["limit"]))]
    max_results: Option<usize>,
}

#[derive(Default)]
struct Matches {
    /// The best match is first.
    tools: Vec<Arc<dyn Tool>>,
    /// The query consists of the names of `tools`.
    is_exact: bool,
}

pub struct SearchTool {
    pub view: ServerView,
}

impl Tool for SearchTool {
    fn get_name(&self) -> &str {
        SEARCH_TOOL_NAME
    }

    fn get_summary(&self) -> &str {
        "Load the schemas of MCP tools"
    }

    fn get_description(&self) -> &str {
        "Get the schemas of MCP tools that are not among your tools. Then call them with McpCall."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        parse_args::<Args>(args)?;
        Ok(Access::None)
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        // Claude Code's syntax for a list of names.
        let query = args.query.trim().trim_start_matches("select:");
        let servers = &self.view.servers;
        servers.refresh_tools(REFRESH_TIMEOUT, context.cancellation);
        let mut snapshots = self.view.list_visible_servers(context.policy);
        let mut matches = find_matches(&snapshots, query);
        let lowercase_query = query.to_lowercase();
        let mut awaited_prefixes = Vec::new();
        for snapshot in &snapshots {
            let is_named = lowercase_query.contains(&snapshot.name.to_lowercase());
            if snapshot.status == ServerStatus::Starting && (is_named || matches.tools.is_empty()) {
                awaited_prefixes.push(snapshot.tool_prefix.clone());
            }
        }
        for prefix in awaited_prefixes {
            servers.wait_for_owner(&prefix, context.cancellation);
            snapshots = self.view.list_visible_servers(context.policy);
            matches = find_matches(&snapshots, query);
        }
        let max_count = match args.max_results {
            _ if matches.is_exact => usize::MAX,
            Some(count) => count.max(1),
            None => DEFAULT_RESULT_COUNT,
        };
        let max_bytes = context.max_output_bytes.saturating_sub(FURTHER_NAME_BYTES);
        write_matches(&matches.tools, max_count, max_bytes, context.output)?;
        for snapshot in &snapshots {
            if snapshot.status == ServerStatus::Starting {
                let name = &snapshot.name;
                let note = "is still starting; put its name in `query` to wait for it";
                writeln!(context.output, "[The server {name} {note}]")?;
            }
        }
        Ok(ToolOutput::default())
    }
}

fn find_matches(snapshots: &[ServerSnapshot], query: &str) -> Matches {
    let entries = snapshots.iter().flat_map(|snapshot| &snapshot.tools);
    let tools = entries.map(|entry| Arc::clone(&entry.tool)).collect_vec();
    let words = query.split([',', ' ']).filter(|word| !word.is_empty());
    let named_tools: Option<Vec<_>> = words
        .unique()
        .map(|name| find_tool(&tools, name).cloned())
        .collect();
    match named_tools {
        Some(named_tools) if named_tools.is_empty() => Matches {
            tools,
            is_exact: false,
        },
        // One word without an underscore, such as `search`, is also a keyword.
        Some(tools) if query.contains([',', '_', '-']) => Matches {
            tools,
            is_exact: true,
        },
        _ => {
            let documents = tools.iter().map(|tool| Document {
                name: tool.get_name().trim_start_matches(NAME_PREFIX),
                description: tool.get_description(),
            });
            let indices = rank_documents(&documents.collect_vec(), query).into_iter();
            Matches {
                tools: indices.map(|index| Arc::clone(&tools[index])).collect(),
                is_exact: false,
            }
        }
    }
}

/// Writes the definitions of the first `tools`, and the names of the next. The first definition is
/// written even if it exceeds `max_bytes`.
fn write_matches(
    tools: &[Arc<dyn Tool>],
    max_count: usize,
    max_bytes: usize,
    output: &mut dyn Write,
) -> io::Result<()> {
    if tools.is_empty() {
        let message = "No MCP tool matches `query`. Try other keywords, or a server's name.";
        return writeln!(output, "{message}");
    }
    let mut written_count = 0;
    let mut written_bytes = 0;
    for tool in tools.iter().take(max_count) {
        let definition = format!(
            "## {}\n{}\nArguments: {}\n\n",
            tool.get_name(),
            tool.get_description(),
            tool.get_parameters()
        );
        written_bytes += definition.len();
        if written_count > 0 && written_bytes > max_bytes {
            break;
        }
        output.write_all(definition.as_bytes())?;
        written_count += 1;
    }
    if written_count < tools.len() {
        let names = tools[written_count..].iter().map(|tool| tool.get_name());
        let list = format_truncated_list(names, MAX_FURTHER_NAME_COUNT);
        writeln!(output, "Other matches: {list}")?;
    }
    Ok(())
}
