//! Reads GitHub Copilot CLI sessions. One log has the events of a session and of its subagents.

use std::collections::{HashMap, HashSet};
use std::mem::take;
use std::path::{Path, PathBuf};

use harness_core::text::LazyValue;
use harness_core::{Usage, Variables};
use harness_session::{DescriptorIterator, OmittedContent, SessionDescriptor};

use super::content::starts_with_any;
use super::format::{SearchGranularity, SessionFormat};
use super::json::{
    UsageKeys, get_first_field, get_nonblank_text, is_nonzero_exit_status, parse_timestamp_ms,
};
use crate::emitter::{LineStatus, RecordEmitter, RecordedChanges, UNKNOWN_COST};
use crate::files::{get_base_name, iter_matching_paths};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_values;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".copilot",
        &[HomeVariable::new("COPILOT_HOME")],
    )],
    file_patterns: &[LOG_PATTERN],
    append_only_names: &[],
    session_directory_entries: &["events.jsonl"],
    session_directories: &["session-state"],
    discover_sessions,
    read_session,
    prompt_markers: &["\"user.message\""],
    title_markers: &[],
    usage_markers: &["\"outputTokens\"", "\"session.start\""],
    search_granularity: SearchGranularity::File,
    find_output_directory: None,
    incremental: None,
};

const LOG_PATTERN: &str = "session-state/*/events.jsonl";
/// Each release adds types to these groups. Those that `parse_event` does not name are metadata.
const EVENT_TYPE_PREFIXES: [&str; 15] = [
    "abort",
    "assistant.",
    "external_tool.",
    "hook.",
    "human_response.",
    "mcp.",
    "model.",
    "permission.",
    "session.",
    "skill.",
    "subagent.",
    "system.",
    "tool.",
    "tool_search.",
    "user.",
];

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let log_paths = iter_matching_paths(home, LOG_PATTERN);
    Box::new(log_paths.filter_map(create_descriptor).map(Ok))
}

fn create_descriptor(log_path: PathBuf) -> Option<SessionDescriptor> {
    let session_id = get_base_name(log_path.parent()?);
    Some(SessionDescriptor::from_path(session_id, log_path))
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let mut reader = EventReader::default();
    visit_values(&descriptor.path, emitter, |event, emitter| {
        if !starts_with_any(event["type"].get_text(), &EVENT_TYPE_PREFIXES)
            || !event["data"].is_object()
        {
            return LineStatus::Unknown;
        }
        // `parentId` is not checked, because it can name an event that is never stored.
        if !emitter.accept_node(event["id"].get_text(), "") {
            return LineStatus::Known;
        }
        emitter.set_timestamp(parse_timestamp_ms(&event["timestamp"]));
        if is_subagent_event(event) {
            emitter.with_subagent_author(|emitter| reader.parse_event(event, emitter));
        } else {
            reader.parse_event(event, emitter);
        }
        LineStatus::Known
    });
}

fn is_subagent_event(event: &LazyValue<'_>) -> bool {
    event["agentId"].is_string() || event["data"]["parentToolCallId"].is_string()
}

#[derive(Default)]
struct EventReader {
    /// The calls that a reply requested, and that have not started.
    requested_call_ids: Vec<String>,
    /// The shell escapes, which have the same start and completion events as the model's calls.
    user_call_ids: HashSet<String>,
    usage: UsageReader,
}

impl EventReader {
    fn parse_event(&mut self, event: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let data = &event["data"];
        let call_id = data["toolCallId"].get_text();
        match event["type"].get_text() {
            "user.message" => self.parse_user_message(event, emitter),
            "assistant.message" => self.parse_reply(event, emitter),
            "tool.user_requested" => {
                self.user_call_ids.insert(call_id.to_owned());
                emitter.emit_shell_escape(data["arguments"]["command"].get_text());
            }
            "tool.execution_start" | "tool.execution_complete"
                if self.user_call_ids.contains(call_id) => {}
            "tool.execution_start" => self.parse_call_start(data, emitter),
            "tool.execution_complete" => {
                self.requested_call_ids.retain(|id| id != call_id);
                parse_result(data, emitter);
            }
            "permission.completed" => {
                if let Some(feedback) = data["result"]["feedback"].as_str() {
                    emitter.emit_user_message(feedback);
                }
            }
            "session.usage_record" => self.usage.parse_request(event, emitter),
            "session.shutdown" => {
                self.skip_requested_calls(emitter);
                self.usage.parse_totals(event, emitter);
            }
            _ if is_subagent_event(event) => {}
            "session.start" | "session.resume" => {
                emitter.set_cwd(data["context"]["cwd"].get_text())
            }
            "session.context_changed" => emitter.set_cwd(data["cwd"].get_text()),
            "session.error" => emitter.record_request_error(data["message"].get_text()),
            "session.compaction_complete" if data["success"] != false => {
                emitter.emit_summary(data["summaryContent"].get_text());
            }
            "system.notification" => emitter.record_omission(OmittedContent::InjectedMessage),
            _ => {}
        }
    }

    fn parse_user_message(&mut self, event: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let data = &event["data"];
        if is_subagent_event(event)
            || data["isAutopilotContinuation"] == true
            || !matches!(data["source"].get_text(), "" | "user")
        {
            return emitter.record_omission(OmittedContent::InjectedMessage);
        }
        if data["delivery"] != "steering" {
            self.skip_requested_calls(emitter);
        }
        for attachment in data["attachments"].iter_items() {
            if attachment["mimeType"].get_text().starts_with("image/") {
                emitter.record_omission(OmittedContent::Image);
            }
        }
        emitter.emit_prompt(data["content"].get_text());
    }

    fn parse_reply(&mut self, event: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let data = &event["data"];
        emitter.set_model(data["model"].get_text());
        if !get_first_field(data, &["reasoningOpaque", "reasoningText"]).is_null() {
            emitter.record_omission(OmittedContent::Reasoning);
        }
        emitter.emit_text_reply(data["content"].get_text());
        self.usage.parse_reply(event, emitter);
        for request in data["toolRequests"].iter_items() {
            let call_id = request["toolCallId"].get_text();
            self.requested_call_ids.push(call_id.to_owned());
            emitter.emit_call(call_id, request["name"].get_text(), &request["arguments"]);
        }
    }

    /// Emits the call only if no reply requested it.
    fn parse_call_start(&mut self, data: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let call_id = data["toolCallId"].get_text();
        if self.requested_call_ids.iter().any(|id| id == call_id) {
            self.requested_call_ids.retain(|id| id != call_id);
        } else {
            emitter.emit_call(call_id, data["toolName"].get_text(), &data["arguments"]);
        }
    }

    /// Completes the calls whose turn ended before they started.
    fn skip_requested_calls(&mut self, emitter: &mut RecordEmitter<'_>) {
        for call_id in take(&mut self.requested_call_ids) {
            emitter.emit_skipped_result(&call_id);
        }
    }
}

fn parse_result(data: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let output = data["result"]["content"]
        .as_str()
        .unwrap_or(data["error"]["message"].get_text());
    // `success` is true for a shell command with any exit code.
    let has_failed = data["success"] == false
        || is_nonzero_exit_status(&data["shellExecution"]["exitCode"])
        || parse_exit_code(output).is_some_and(|exit_code| exit_code != 0);
    let file_edits = data["fileEdits"].iter_items();
    let changes = RecordedChanges {
        paths: file_edits
            .filter_map(|edit| get_nonblank_text(&edit["path"]))
            .collect(),
        diff: None,
    };
    let call_id = data["toolCallId"].get_text();
    emitter.emit_result_with_changes(call_id, output.to_owned(), has_failed, changes);
}

/// Parses a last line such as `<shellId: 0 completed with exit code 1>`.
fn parse_exit_code(output: &str) -> Option<i64> {
    let last_line = output.trim_end().lines().next_back()?;
    let status = last_line.strip_prefix('<')?.strip_suffix('>')?;
    status.rsplit_once(" with exit code ")?.1.parse().ok()
}

/// Counts each token once, although a log can have it in a request, a reply and several totals.
#[derive(Default)]
struct UsageReader {
    /// The tokens that have been recorded, keyed by model.
    recorded_totals: HashMap<String, Usage>,
    /// Older versions have no `session.usage_record`, only the output tokens of each reply.
    has_request_records: bool,
}

impl UsageReader {
    fn parse_request(&mut self, event: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        self.has_request_records = true;
        self.record_counts(event, &event["data"]["usage"], emitter);
    }

    fn parse_reply(&mut self, event: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        if !self.has_request_records {
            self.record_counts(event, &event["data"], emitter);
        }
    }

    /// Ignores `counts` without a model, because they could not be subtracted from a total.
    fn record_counts(
        &mut self,
        event: &LazyValue<'_>,
        counts: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) {
        if let Some(model) = counts["model"].as_str() {
            let usage = UsageKeys::CAMEL_CASE.parse_cache_inclusive_usage(counts);
            self.record_usage(event, model, usage, emitter);
        }
    }

    /// Records the part of each model's total that no earlier event had. Totals include earlier runs.
    fn parse_totals(&mut self, event: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        for (model, metrics) in event["data"]["modelMetrics"].iter_members() {
            let total = UsageKeys::CAMEL_CASE.parse_cache_inclusive_usage(&metrics["usage"]);
            let recorded_total = self.recorded_totals.get(model).copied().unwrap_or_default();
            self.record_usage(event, model, total.subtract_usage(&recorded_total), emitter);
        }
    }

    fn record_usage(
        &mut self,
        event: &LazyValue<'_>,
        model: &str,
        usage: Usage,
        emitter: &mut RecordEmitter<'_>,
    ) {
        *self.recorded_totals.entry(model.to_owned()).or_default() += usage;
        emitter.set_model(model);
        let event_key = get_first_field(event, &["id", "timestamp"]).get_text();
        // The stored `cost` counts premium requests, not dollars.
        emitter.record_usage((event_key, model), usage, UNKNOWN_COST);
    }
}
