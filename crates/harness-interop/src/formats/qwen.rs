//! Reads Qwen Code sessions. A log is a tree of records, each of which refers to its parent.
//!
//! Telemetry records repeat the usage of replies, and also cover the requests that have no reply in
//! the log, such as those of subagents. Recent versions store them in a separate file.

use std::collections::{HashMap, VecDeque};
use std::mem::take;
use std::path::{Path, PathBuf};

use harness_core::text::LazyValue;
use harness_core::{Usage, Variables};
use harness_session::{DescriptorIterator, OmittedContent, SessionDescriptor};
use itertools::Itertools;

use super::content::{
    contains_nonzero_exit_status, extract_text, join_texts, list_texts, record_omitted_parts,
    starts_with_any,
};
use super::format::{SearchGranularity, SessionFormat};
use super::json::{get_count, get_first_field, parse_timestamp_ms};
use crate::emitter::{ConversationPosition, LineStatus, RecordEmitter, UNKNOWN_COST};
use crate::files::{get_base_name, iter_matching_paths};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_values;
use crate::window::Window;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".qwen",
        &[
            HomeVariable::new("QWEN_RUNTIME_DIR"),
            HomeVariable::new("QWEN_HOME"),
        ],
    )],
    file_patterns: &[
        LOG_PATTERN,
        SUBAGENT_LOG_PATTERN,
        "projects/*/chats/*.telemetry.json",
    ],
    append_only_names: &["*.jsonl"],
    session_directory_entries: &[],
    session_directories: &["projects"],
    discover_sessions,
    read_session,
    prompt_markers: &["\"user\"", "\"slash_command\"", "\"assistant\""],
    title_markers: &["\"custom_title\""],
    usage_markers: &["\"usageMetadata\"", RESPONSE_EVENT_NAME],
    search_granularity: SearchGranularity::File,
    find_output_directory: None,
    incremental: None,
};

const LOG_PATTERN: &str = "projects/*/chats/*.jsonl";
const SUBAGENT_LOG_PATTERN: &str = "projects/*/subagents/*/*.jsonl";
const RESPONSE_EVENT_NAME: &str = "qwen-code.api_response";
const ERROR_EVENT_NAME: &str = "qwen-code.api_error";
/// Occurs in the `prompt_id` of the conversation's own requests, but not of side requests.
const MAIN_PROMPT_ID_SEPARATOR: &str = "########";
const REFERENCED_FILES_HEADING: &str = "--- Content from referenced files ---";

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let sessions = iter_matching_paths(home, LOG_PATTERN)
        .map(|path| SessionDescriptor::from_path(get_base_name(&path), path));
    let subagents = iter_matching_paths(home, SUBAGENT_LOG_PATTERN).map(create_subagent_descriptor);
    Box::new(sessions.chain(subagents).map(Ok))
}

fn create_subagent_descriptor(path: PathBuf) -> SessionDescriptor {
    let mut descriptor = SessionDescriptor::from_path(get_base_name(&path), path);
    descriptor.metadata.is_subagent = true;
    descriptor.metadata.parent_id = descriptor.path.parent().map(get_base_name);
    descriptor
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let mut telemetry = read_telemetry_file(&descriptor.path, emitter);
    let mut reader = LogReader::default();
    visit_values(&descriptor.path, emitter, |line, emitter| {
        let timestamp_ms = parse_timestamp_ms(&line["timestamp"]);
        while let Some(request) =
            telemetry.pop_front_if(|request| request.timestamp_ms <= timestamp_ms)
        {
            reader.record_request(request, emitter);
        }
        reader.parse_line(line, emitter)
    });
    for request in telemetry {
        reader.record_request(request, emitter);
    }
}

/// Returns the requests in the telemetry file of the log at `log_path`, oldest first.
fn read_telemetry_file(log_path: &Path, emitter: &mut RecordEmitter<'_>) -> VecDeque<Request> {
    let mut requests = VecDeque::new();
    let path = log_path.with_extension("telemetry.json");
    if needs_telemetry(emitter.window) && path.exists() {
        visit_values(&path, emitter, |line, _| {
            requests.extend(Request::from_telemetry(line));
            LineStatus::Known
        });
    }
    requests
}

/// Whether `window` selects all records or all usage.
fn needs_telemetry(window: Window<'_>) -> bool {
    let is_complete = window.start_offset == 0 && window.end_offset.is_none();
    is_complete && window.is_usage_only == window.filter.is_some()
}

/// One model request, from a reply or from telemetry.
struct Request {
    record_id: String,
    timestamp_ms: Option<u64>,
    model: String,
    usage: Usage,
    is_telemetry: bool,
    /// The error of a failed request of the conversation.
    error: String,
}

impl Request {
    fn from_reply(line: &LazyValue<'_>) -> Self {
        let counts = &line["usageMetadata"];
        let keys = [
            "promptTokenCount",
            "candidatesTokenCount",
            "cachedContentTokenCount",
            "totalTokenCount",
        ];
        Self {
            record_id: get_first_field(line, &["uuid", "timestamp"])
                .get_text()
                .to_owned(),
            timestamp_ms: parse_timestamp_ms(&line["timestamp"]),
            model: line["model"].get_text().to_owned(),
            usage: parse_usage(counts, keys),
            is_telemetry: false,
            error: String::new(),
        }
    }

    fn from_telemetry(line: &LazyValue<'_>) -> Option<Self> {
        let event = &line["systemPayload"]["uiEvent"];
        let is_main_request = event["prompt_id"]
            .get_text()
            .contains(MAIN_PROMPT_ID_SEPARATOR);
        let error = match event["event.name"].get_text() {
            RESPONSE_EVENT_NAME => "",
            ERROR_EVENT_NAME if is_main_request => {
                get_first_field(event, &["error_message", "error"]).get_text()
            }
            _ => return None,
        };
        let keys = [
            "input_token_count",
            "output_token_count",
            "cached_content_token_count",
            "total_token_count",
        ];
        Some(Self {
            model: event["model"].get_text().to_owned(),
            usage: parse_usage(event, keys),
            is_telemetry: true,
            error: error.to_owned(),
            ..Self::from_reply(line)
        })
    }
}

/// Parses the input, output, cached and total tokens under `keys`. The input includes the cache.
/// Some providers exclude reasoning from the output, but not from the total.
fn parse_usage(counts: &LazyValue<'_>, keys: [&str; 4]) -> Usage {
    let [input, output, cached, total] = keys.map(|key| get_count(&counts[key]));
    Usage::from_inclusive_counts([input, output.max(total.saturating_sub(input)), cached, 0])
}

#[derive(Default)]
struct LogReader {
    /// The number of telemetry records minus the number of replies, keyed by their token counts.
    unpaired_request_counts: HashMap<[u64; 4], i64>,
    /// The next message of the user is the expansion of a slash command.
    expects_expanded_command: bool,
}

impl LogReader {
    fn parse_line(&mut self, line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> LineStatus {
        let line_type = line["type"].get_text();
        let is_message = matches!(line_type, "user" | "assistant" | "tool_result")
            && line["message"]["parts"].is_array();
        if !is_message && !(line_type == "system" && line["subtype"].is_string()) {
            return LineStatus::Unknown;
        }
        let record_id = line["uuid"].get_text();
        let parent_id = line["parentUuid"].get_text();
        if !emitter.accept_node(record_id, parent_id) {
            return LineStatus::Known;
        }
        emitter.set_timestamp(parse_timestamp_ms(&line["timestamp"]));
        emitter.set_cwd(line["cwd"].get_text());
        let mut other_branch_position = emitter.find_other_branch_position(parent_id);
        if line["subtype"] == "rewind" && parent_id.is_empty() {
            other_branch_position = Some(ConversationPosition::default());
        }
        if (line_type == "user" || line["subtype"] == "rewind")
            && let Some(position) = other_branch_position.take()
        {
            emitter.emit_rewind(position);
        }
        match line_type {
            "user" => self.parse_user_message(line, emitter),
            "assistant" => self.parse_reply(line, emitter),
            "tool_result" => parse_results(line, emitter),
            _ => self.parse_system_record(line, emitter),
        }
        emitter.register_node(record_id, other_branch_position);
        LineStatus::Known
    }

    fn parse_user_message(&mut self, line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let is_typed = matches!(line["provenance"].get_text(), "" | "real_user")
            && matches!(line["subtype"].get_text(), "" | "mid_turn_user_message");
        if take(&mut self.expects_expanded_command) || !is_typed {
            return emitter.record_omission(OmittedContent::InjectedMessage);
        }
        let parts = &line["message"]["parts"];
        record_omitted_parts(parts, emitter);
        let sent_text = list_texts(parts)
            .into_iter()
            .filter(|text| !starts_with_any(text, &["<system-reminder>"]))
            .join("\n");
        let text = line["systemPayload"]["displayText"]
            .as_str()
            .unwrap_or(&sent_text);
        emitter.emit_prompt(
            text.split(REFERENCED_FILES_HEADING)
                .next()
                .unwrap_or_default(),
        );
    }

    fn parse_reply(&mut self, line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        self.expects_expanded_command = false;
        emitter.set_model(line["model"].get_text());
        let parts = &line["message"]["parts"];
        let text = extract_text(parts, emitter);
        emitter.emit_text_reply(text);
        // The parent's telemetry has the requests of a subagent, with the model that its log lacks.
        if line["isSidechain"] != true {
            self.record_request(Request::from_reply(line), emitter);
        }
        for part in parts.iter_items() {
            if let Some(call) = part.get_member("functionCall") {
                emitter.emit_call(
                    call["id"].get_text(),
                    call["name"].get_text(),
                    &call["args"],
                );
            } else if part["thought"] == true {
                emitter.record_omission(OmittedContent::Reasoning);
            }
        }
    }

    fn parse_system_record(&mut self, line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let payload = &line["systemPayload"];
        match line["subtype"].get_text() {
            "custom_title" => emitter.set_title(payload["customTitle"].get_text()),
            "chat_compression" => {
                emitter.emit_summary(&join_texts(&payload["compressedHistory"][0]["parts"]));
            }
            "slash_command" if payload["phase"] != "result" => {
                let command = payload["rawCommand"].get_text();
                self.expects_expanded_command = payload["sentToModel"] == true;
                if self.expects_expanded_command {
                    emitter.emit_prompt(command);
                } else {
                    emitter.emit_command(command);
                }
            }
            _ => {
                if let Some(request) = Request::from_telemetry(line) {
                    self.record_request(request, emitter);
                }
            }
        }
    }

    /// Records `request`, unless its counterpart in the other kind of record has been recorded.
    fn record_request(&mut self, request: Request, emitter: &mut RecordEmitter<'_>) {
        emitter.record_request_error(&request.error);
        let increment = if request.is_telemetry { 1 } else { -1 };
        let unpaired_count = self
            .unpaired_request_counts
            .entry(request.usage.get_counts())
            .or_default();
        let has_counterpart = unpaired_count.signum() == -increment;
        *unpaired_count += increment;
        if !has_counterpart {
            emitter.set_timestamp(request.timestamp_ms);
            emitter.set_model(&request.model);
            // A fork copies records with their ids.
            emitter.record_usage(request.record_id, request.usage, UNKNOWN_COST);
        }
    }
}

fn parse_results(line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let parts = &line["message"]["parts"];
    record_omitted_parts(parts, emitter);
    let status = line["toolCallResult"]["status"].get_text();
    for response in parts
        .iter_items()
        .filter_map(|part| part.get_member("functionResponse"))
    {
        let body = &response["response"];
        let output = join_texts(get_first_field(body, &["output", "error"]));
        let has_failed = matches!(status, "error" | "cancelled")
            || !body["error"].is_null()
            || (response["name"] == "run_shell_command"
                && contains_nonzero_exit_status(&output, "Exit Code:"));
        emitter.emit_result(response["id"].get_text(), output, has_failed);
    }
}
