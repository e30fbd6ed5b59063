//! The server's tools. The doc comment of an argument is its description in the schema.

use std::path::PathBuf;

use harness_app::operations::history::{HistoryError, HistoryFilter, HistoryReader, PageRequest};
use harness_app::parse_timestamp;
use harness_core::Role;
use harness_core::text::{count_json_bytes, truncate_middle};
use harness_history::UsageGrouping;
use harness_secrets::Masker;
use harness_tools::{ToolError, generate_schema, parse_args};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strum::VariantArray;

use crate::transport::json_rpc::RpcError;

/// About 8,000 tokens, which is below the size at which clients warn about a result or cut it.
const MAX_RESULT_BYTES: usize = 24_000;
const MAX_ERROR_BYTES: usize = 2000;
const MAX_ARGUMENT_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Deserialize, strum::IntoStaticStr, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
enum ToolName {
    SearchSessions,
    ListSessions,
    DigestSession,
    ReadSession,
    BlameFile,
    ReportUsage,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SearchArgs {
    /// Literal text; case is ignored
    query: String,
    /// Search only this part of each session
    part: Option<Part>,
    /// Only this agent, such as harness, claude or codex
    agent: Option<String>,
    /// An age such as 7d, or a date
    since: Option<String>,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Part {
    Prompts,
    Replies,
    Tools,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListArgs {
    /// Only this agent, such as harness, claude or codex
    agent: Option<String>,
    /// An age such as 7d, or a date
    since: Option<String>,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct DigestArgs {
    /// The selector of a result (AGENT:ID), or AGENT:latest
    session: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadArgs {
    /// The selector of a result (AGENT:ID), or AGENT:latest
    session: String,
    /// Only the items that contain this literal text
    query: Option<String>,
    /// The first item, from 0
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct BlameArgs {
    /// Absolute, or relative to the project's root. The file need not exist any more
    path: PathBuf,
    /// Only this agent, such as harness, claude or codex
    agent: Option<String>,
    /// An age such as 7d, or a date
    since: Option<String>,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UsageArgs {
    /// How to group the rows; day by default
    by: Option<Grouping>,
    /// Only this agent, such as harness, claude or codex
    agent: Option<String>,
    /// An age such as 7d, or a date
    since: Option<String>,
    offset: Option<usize>,
    limit: Option<usize>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Grouping {
    Day,
    Model,
    Project,
    Agent,
    Session,
}

#[derive(Debug, thiserror::Error)]
enum CallError {
    #[error(transparent)]
    Arguments(#[from] ToolError),
    #[error("invalid arguments: since: {0}")]
    InvalidTime(&'static str),
    #[error(transparent)]
    Query(#[from] HistoryError),
}

impl ToolName {
    fn get_description(self) -> &'static str {
        match self {
            Self::SearchSessions => {
                "Find the past agent sessions that contain a text, newest first, with excerpts. To \
                 read a hit, pass its selector and the same query to read_session."
            }
            Self::ListSessions => "List past agent sessions, newest first.",
            Self::DigestSession => {
                "Summarize a session for continuing its work: its first and last prompts, its last \
                 replies and calls, and the files that it wrote."
            }
            Self::ReadSession => {
                "Read a range of a session's prompts, replies, calls and results. Each item has an \
                 offset. Find an item with query, then read around its offset without query."
            }
            Self::BlameFile => {
                "List the agents' edits of a file, newest first, with the prompt that led to each."
            }
            Self::ReportUsage => "Total the tokens and the cost in US dollars of past sessions.",
        }
    }

    fn generate_input_schema(self) -> Value {
        match self {
            Self::SearchSessions => generate_schema::<SearchArgs>(),
            Self::ListSessions => generate_schema::<ListArgs>(),
            Self::DigestSession => generate_schema::<DigestArgs>(),
            Self::ReadSession => generate_schema::<ReadArgs>(),
            Self::BlameFile => generate_schema::<BlameArgs>(),
            Self::ReportUsage => generate_schema::<UsageArgs>(),
        }
    }
}

impl Part {
    fn to_role(self) -> Role {
        match self {
            Self::Prompts => Role::User,
            Self::Replies => Role::Model,
            Self::Tools => Role::Tool,
        }
    }
}

impl Grouping {
    fn to_usage_grouping(self) -> UsageGrouping {
        match self {
            Self::Day => UsageGrouping::Day,
            Self::Model => UsageGrouping::Model,
            Self::Project => UsageGrouping::Project,
            Self::Agent => UsageGrouping::Agent,
            Self::Session => UsageGrouping::Session,
        }
    }
}

/// Returns the `tools` of `tools/list`.
pub fn list_tools() -> Vec<Value> {
    let describe_tool = |&name: &ToolName| {
        json!({
            "name": <&str>::from(name),
            "description": name.get_description(),
            "inputSchema": name.generate_input_schema(),
            "annotations": {"readOnlyHint": true, "openWorldHint": false},
        })
    };
    ToolName::VARIANTS.iter().map(describe_tool).collect()
}

/// The parameters of `tools/call`.
#[derive(Deserialize)]
pub struct ToolCall {
    name: ToolName,
    arguments: Option<Value>,
}

impl ToolCall {
    /// Bounds the memory of a queued call.
    pub fn check_size(&self) -> Result<(), RpcError> {
        let arguments = self.arguments.as_ref();
        if arguments.is_some_and(|arguments| count_json_bytes(arguments) > MAX_ARGUMENT_BYTES) {
            let message = format!("`arguments` must be at most {MAX_ARGUMENT_BYTES} bytes");
            return Err(RpcError::new(RpcError::INVALID_PARAMS, message));
        }
        Ok(())
    }

    /// Returns the result. A failure is a result too, so that the model can correct its call.
    pub fn run_call(self, reader: &HistoryReader, masker: &Masker) -> Value {
        let arguments = self.arguments.unwrap_or_else(|| json!({}));
        let result = run_query(reader, self.name, &arguments);
        let text = match &result {
            Ok(value) => value.to_string(),
            Err(error) => {
                truncate_middle(&masker.to_masked(error.to_string()), MAX_ERROR_BYTES).into_owned()
            }
        };
        json!({"content": [{"type": "text", "text": text}], "isError": result.is_err()})
    }
}

fn run_query(
    reader: &HistoryReader,
    name: ToolName,
    arguments: &Value,
) -> Result<Value, CallError> {
    let result = match name {
        ToolName::SearchSessions => {
            let args: SearchArgs = parse_args(arguments)?;
            reader.search_sessions(
                &args.query,
                args.part.map(Part::to_role),
                parse_filter(args.agent.as_deref(), args.since.as_deref())?,
                create_page_request(args.offset, args.limit),
            )
        }
        ToolName::ListSessions => {
            let args: ListArgs = parse_args(arguments)?;
            reader.list_sessions(
                parse_filter(args.agent.as_deref(), args.since.as_deref())?,
                create_page_request(args.offset, args.limit),
            )
        }
        ToolName::DigestSession => {
            let args: DigestArgs = parse_args(arguments)?;
            reader.create_digest(&args.session, MAX_RESULT_BYTES)
        }
        ToolName::ReadSession => {
            let args: ReadArgs = parse_args(arguments)?;
            reader.read_session(
                &args.session,
                remove_empty_text(args.query.as_deref()),
                create_page_request(args.offset, args.limit),
            )
        }
        ToolName::BlameFile => {
            let args: BlameArgs = parse_args(arguments)?;
            reader.blame_file(
                &args.path,
                parse_filter(args.agent.as_deref(), args.since.as_deref())?,
                create_page_request(args.offset, args.limit),
            )
        }
        ToolName::ReportUsage => {
            let args: UsageArgs = parse_args(arguments)?;
            reader.compute_usage(
                args.by.unwrap_or(Grouping::Day).to_usage_grouping(),
                parse_filter(args.agent.as_deref(), args.since.as_deref())?,
                create_page_request(args.offset, args.limit),
            )
        }
    };
    Ok(result?)
}

/// Some models send an empty string for each optional argument.
fn remove_empty_text(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

fn parse_filter<'a>(
    agent: Option<&'a str>,
    since: Option<&str>,
) -> Result<HistoryFilter<'a>, CallError> {
    let since_ms = remove_empty_text(since).map(parse_timestamp).transpose();
    Ok(HistoryFilter {
        agent: remove_empty_text(agent),
        since_ms: since_ms.map_err(CallError::InvalidTime)?,
    })
}

fn create_page_request(offset: Option<usize>, limit: Option<usize>) -> PageRequest {
    PageRequest {
        offset: offset.unwrap_or(0),
        limit,
        max_bytes: MAX_RESULT_BYTES,
    }
}
