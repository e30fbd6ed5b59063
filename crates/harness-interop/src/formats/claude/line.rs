//! The fields of one line, and the metadata and usage that they record.

use std::borrow::Cow;

use harness_core::Usage;
use harness_core::text::{SkippedStrings, parse_compact_json, validate_json_encoding};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::message_content;
use crate::emitter::{LineStatus, RecordEmitter};
use crate::formats::content::starts_with_any;
use crate::formats::json::parse_iso_ms;
use crate::window::Window;

const CONTENT_LINE_TYPES: [&str; 5] = [
    "user",
    "assistant",
    "attachment",
    "custom-title",
    "ai-title",
];
const METADATA_LINE_TYPE_PREFIXES: [&str; 20] = [
    "api-request",
    "atis-latch",
    "attribution-snapshot",
    "bridge-session",
    "call-started",
    "content-replacement",
    "cost-state",
    "file-history",
    "fork-context-ref",
    "last-prompt",
    "mode",
    "permission-mode",
    "pr-link",
    "progress",
    "queue-operation",
    "summary",
    "system",
    "tools-used",
    "agent-",
    "worktree-",
];

/// A string that is borrowed unless it contains an escape. Serde does not borrow an `Option<Cow>`.
#[derive(Default, Deserialize)]
#[serde(transparent)]
struct BorrowedText<'a>(#[serde(borrow)] Cow<'a, str>);

fn get_text_or_empty<'a>(text: &'a Option<BorrowedText<'_>>) -> &'a str {
    text.as_ref().map_or("", |text| &text.0)
}

/// Returns the value of a field that few lines have, or null.
pub fn get_value_or_null(detail: &Option<Box<Value>>) -> &Value {
    detail.as_deref().unwrap_or(&Value::Null)
}

/// Parses a line. A read that can be a verification also validates the unused strings.
#[inline]
pub fn parse_line<'de, T: Deserialize<'de>>(
    json: &'de [u8],
    window: Window<'_>,
) -> serde_json::Result<T> {
    let is_scan = window.filter.is_some() || window.is_usage_only;
    let skipped_strings = if is_scan {
        SkippedStrings::Unchecked
    } else {
        SkippedStrings::Validated
    };
    if let Some(value) = parse_compact_json(json, skipped_strings) {
        return Ok(value);
    }
    serde_json::from_str(validate_json_encoding(json)?)
}

/// A line without the fields that only its records need.
pub type MetadataLine<'a> = Line<'a, IgnoredAny, IgnoredAny>;
pub type CompleteLine<'a> = Line<'a, message_content::Content<'a>, Option<Box<Value>>>;

/// One line. `Content` is the type of the message content, and `Detail` that of its other fields.
#[derive(Deserialize)]
#[serde(
    rename_all = "camelCase",
    bound(
        deserialize = "'de: 'a, Content: Default + Deserialize<'de>, Detail: Default + Deserialize<'de>"
    )
)]
pub struct Line<'a, Content, Detail> {
    #[serde(rename = "type")]
    line_type: Option<BorrowedText<'a>>,
    uuid: Option<BorrowedText<'a>>,
    parent_uuid: Option<BorrowedText<'a>>,
    timestamp: Option<BorrowedText<'a>>,
    cwd: Option<BorrowedText<'a>>,
    session_id: Option<BorrowedText<'a>>,
    pub is_sidechain: Option<bool>,
    pub is_meta: Option<bool>,
    pub is_compact_summary: Option<bool>,
    pub is_api_error_message: Option<bool>,
    /// The result on this line quotes the user.
    #[serde(default, rename = "holdsPersonsWords")]
    pub has_user_text: Detail,
    #[serde(default)]
    pub permission_decision: Detail,
    #[serde(default)]
    pub origin: Detail,
    pub message: Option<Message<'a, Content>>,
    custom_title: Option<String>,
    ai_title: Option<String>,
    #[serde(rename = "costUSD")]
    cost_usd: Option<f64>,
}

impl<Content, Detail> Line<'_, Content, Detail> {
    pub fn get_type(&self) -> &str {
        get_text_or_empty(&self.line_type)
    }

    pub fn get_uuid(&self) -> &str {
        get_text_or_empty(&self.uuid)
    }

    pub fn get_parent_uuid(&self) -> &str {
        get_text_or_empty(&self.parent_uuid)
    }

    pub fn get_status(&self) -> LineStatus {
        // Each release adds types of metadata, but only a line in the tree can have content.
        let is_session_metadata = self.line_type.is_some()
            && self.session_id.is_some()
            && self.uuid.is_none()
            && self.message.is_none();
        LineStatus::from_known_flag(
            is_session_metadata
                || CONTENT_LINE_TYPES.contains(&self.get_type())
                || starts_with_any(self.get_type(), &METADATA_LINE_TYPE_PREFIXES),
        )
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, Content: Default + Deserialize<'de>"))]
pub struct Message<'a, Content> {
    id: Option<BorrowedText<'a>>,
    model: Option<BorrowedText<'a>>,
    #[serde(default)]
    pub content: Content,
    usage: Option<TokenCounts>,
}

#[derive(Deserialize)]
struct TokenCounts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
    cache_creation: Option<CacheWriteCounts>,
    server_tool_use: Option<ServerToolCounts>,
}

#[derive(Clone, Copy, Deserialize)]
struct CacheWriteCounts {
    ephemeral_1h_input_tokens: Option<u64>,
}

#[derive(Clone, Copy, Deserialize)]
struct ServerToolCounts {
    web_search_requests: Option<u64>,
}

/// Parses everything in a line except the message content.
#[derive(Default)]
pub struct MetadataParser {
    /// A title that the user set overrides all generated titles.
    has_custom_title: bool,
}

impl MetadataParser {
    pub fn parse_line<Content, Detail>(
        &mut self,
        line: &Line<'_, Content, Detail>,
        emitter: &mut RecordEmitter<'_>,
    ) {
        emitter.set_timestamp(parse_iso_ms(get_text_or_empty(&line.timestamp)));
        emitter.set_cwd(get_text_or_empty(&line.cwd));
        // In older versions, the path of a subagent's log does not name its parent.
        let metadata = &mut emitter.report.metadata;
        if metadata.is_subagent && metadata.parent_id.is_none() {
            metadata.parent_id = line.session_id.as_ref().map(|id| id.0.to_string());
        }
        if let Some(title) = &line.custom_title {
            self.has_custom_title = true;
            emitter.set_title(title);
        } else if !self.has_custom_title
            && let Some(title) = &line.ai_title
        {
            emitter.set_title(title);
        }
        if line.get_type() == "assistant"
            && let Some(message) = &line.message
        {
            emitter.set_model(get_text_or_empty(&message.model));
            record_usage(line, message, emitter);
        }
    }
}

/// Each block of one reply has its own line, and they share the message id.
fn record_usage<Content, Detail>(
    line: &Line<'_, Content, Detail>,
    message: &Message<'_, Content>,
    emitter: &mut RecordEmitter<'_>,
) {
    let Some(counts) = &message.usage else {
        return;
    };
    let usage = Usage {
        input_tokens: counts.input_tokens.unwrap_or_default(),
        output_tokens: counts.output_tokens.unwrap_or_default(),
        cache_read_tokens: counts.cache_read_input_tokens.unwrap_or_default(),
        cache_write_tokens: counts.cache_creation_input_tokens.unwrap_or_default(),
        long_cache_write_tokens: counts
            .cache_creation
            .and_then(|writes| writes.ephemeral_1h_input_tokens)
            .unwrap_or_default(),
        web_search_count: counts
            .server_tool_use
            .and_then(|calls| calls.web_search_requests)
            .unwrap_or_default(),
        ..Usage::default()
    };
    let request_key = [&message.id, &line.uuid, &line.timestamp]
        .into_iter()
        .map(get_text_or_empty)
        .find(|key| !key.is_empty());
    emitter.record_usage(request_key, usage, line.cost_usd);
}
