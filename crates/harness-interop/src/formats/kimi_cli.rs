//! Reads sessions of kimi-cli, the predecessor of Kimi Code.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;
use std::path::{Path, PathBuf};

use harness_core::text::LazyValue;
use harness_session::{OmittedContent, SessionDescriptor};

use super::chat_messages::parse_chat_message;
use super::content::{extract_text, take_user_feedback};
use super::json::{UsageKeys, get_first_field, get_nonblank_text, parse_timestamp_ms};
use crate::emitter::{LineStatus, RecordEmitter, UNKNOWN_COST};
use crate::files::{
    get_base_name, has_extension, has_matching_line, iter_matching_paths, read_document,
};
use crate::window::create_marker_filter;

const REJECTION_PREFIX: &str = "The tool call is rejected by the user. User feedback: ";
const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "input_other",
    output: "output",
    cache_read: "input_cache_read",
    cache_write: "input_cache_creation",
};

pub fn discover_sessions(home: &Path) -> impl Iterator<Item = SessionDescriptor> {
    // A project's directory is named after the MD5 hash of its path.
    let settings = read_document(&home.join("kimi.json")).unwrap_or_default();
    let cwds_by_hash: HashMap<String, String> = settings["work_dirs"]
        .iter_items()
        .map(|work_directory| work_directory["path"].get_text())
        .map(|cwd| (format!("{:x}", md5::compute(cwd)), cwd.to_owned()))
        .collect();
    iter_matching_paths(home, "sessions/*/*").filter_map(move |path| {
        let mut descriptor = SessionDescriptor::from_path(get_base_name(&path), find_log(&path)?);
        let state = read_document(&path.join("state.json")).unwrap_or_default();
        descriptor.metadata.title = get_nonblank_text(&state["custom_title"]);
        descriptor.metadata.cwd = cwds_by_hash.get(&get_base_name(path.parent()?)).cloned();
        Some(descriptor)
    })
}

/// Returns the event log of a session, or its chat messages if it has no events.
fn find_log(session_path: &Path) -> Option<PathBuf> {
    let wire_path = session_path.join("wire.jsonl");
    if wire_path.is_file() && has_matching_line(&wire_path, &create_marker_filter(&["\"message\""]))
    {
        return Some(wire_path);
    }
    // The oldest sessions are single files.
    let context_path = if has_extension(session_path, "jsonl") {
        session_path.to_owned()
    } else {
        session_path.join("context.jsonl")
    };
    context_path.is_file().then_some(context_path)
}

struct PendingCall {
    call_id: String,
    tool_name: String,
    arguments_json: String,
}

/// Joins the consecutive parts of a reply, and of a call's arguments.
#[derive(Default)]
pub struct KimiCliReader {
    pending_reply: String,
    pending_call: Option<PendingCall>,
    /// The running subagents, whose events interleave. Keyed by the id of the call that started each.
    subagent_readers: BTreeMap<String, Self>,
}

impl KimiCliReader {
    /// Emits the pending parts of the agent and of its subagents. Call it after the last line.
    pub fn flush_all_parts(&mut self, emitter: &mut RecordEmitter<'_>) {
        self.flush_pending_parts(emitter);
        for mut reader in take(&mut self.subagent_readers).into_values() {
            emitter.with_subagent_author(|emitter| reader.flush_all_parts(emitter));
        }
    }

    fn flush_pending_parts(&mut self, emitter: &mut RecordEmitter<'_>) {
        emitter.emit_text_reply(take(&mut self.pending_reply));
        if let Some(call) = self.pending_call.take() {
            emitter.emit_call(&call.call_id, &call.tool_name, call.arguments_json);
        }
    }

    pub fn parse_line(
        &mut self,
        line: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) -> LineStatus {
        let Some(message) = line.get_member("message") else {
            return parse_chat_message(line, emitter);
        };
        self.parse_message(message, &line["timestamp"], emitter)
    }

    fn parse_message(
        &mut self,
        message: &LazyValue<'_>,
        timestamp: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) -> LineStatus {
        let message_type = message["type"].get_text();
        let payload = &message["payload"];
        if self.should_flush_pending_parts(message_type, payload) {
            self.flush_pending_parts(emitter);
        }
        emitter.set_timestamp(parse_timestamp_ms(timestamp));
        match message_type {
            "TurnBegin" | "SteerInput" => {
                let prompt = extract_text(&payload["user_input"], emitter);
                emitter.emit_prompt(&prompt);
            }
            "ContentPart" if payload["type"] == "text" => {
                self.pending_reply.push_str(payload["text"].get_text())
            }
            "ContentPart" => emitter.record_omission(OmittedContent::Reasoning),
            "ToolCall" => {
                self.pending_call = Some(PendingCall {
                    call_id: payload["id"].get_text().to_owned(),
                    tool_name: payload["function"]["name"].get_text().to_owned(),
                    arguments_json: payload["function"]["arguments"].get_text().to_owned(),
                });
            }
            "ToolCallPart" => {
                if let Some(call) = &mut self.pending_call {
                    call.arguments_json
                        .push_str(payload["arguments_part"].get_text());
                }
            }
            "ToolResult" => {
                let call_id = payload["tool_call_id"].get_text();
                if let Some(mut reader) = self.subagent_readers.remove(call_id) {
                    emitter.with_subagent_author(|emitter| reader.flush_all_parts(emitter));
                }
                parse_result(payload, emitter);
            }
            "StatusUpdate" => record_usage(payload, timestamp, emitter),
            "SubagentEvent" => self.parse_subagent_event(payload, timestamp, emitter),
            "" => return LineStatus::Unknown,
            _ => {}
        }
        LineStatus::Known
    }

    fn parse_subagent_event(
        &mut self,
        payload: &LazyValue<'_>,
        timestamp: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) {
        let event = &payload["event"];
        record_usage(&event["payload"], timestamp, emitter);
        // A subagent's prompt is an argument of the call that started it.
        if !matches!(
            event["type"].get_text(),
            "ContentPart" | "ToolCall" | "ToolCallPart" | "ToolResult"
        ) {
            return;
        }
        let call_id =
            get_first_field(payload, &["parent_tool_call_id", "task_tool_call_id"]).get_text();
        if self
            .pending_call
            .as_ref()
            .is_some_and(|call| call.call_id == call_id)
        {
            self.flush_pending_parts(emitter);
        }
        let reader = self.subagent_readers.entry(call_id.to_owned()).or_default();
        emitter.with_subagent_author(|emitter| {
            reader.parse_message(event, timestamp, emitter);
        });
    }

    fn should_flush_pending_parts(&self, message_type: &str, payload: &LazyValue<'_>) -> bool {
        match (message_type, &self.pending_call) {
            ("ContentPart" | "ToolCallPart" | "SubagentEvent", _) => false,
            // The result of an earlier call can arrive between the parts of a later call.
            ("ToolResult", Some(call)) => payload["tool_call_id"] == call.call_id.as_str(),
            _ => true,
        }
    }
}

fn parse_result(payload: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let result = &payload["return_value"];
    let mut output = extract_text(&result["output"], emitter).into_owned();
    let mut feedback = String::new();
    if output.is_empty() {
        output = result["message"].get_text().to_owned();
        feedback = take_user_feedback(&mut output, REJECTION_PREFIX);
    }
    emitter.emit_result(
        payload["tool_call_id"].get_text(),
        output,
        result["is_error"] == true,
    );
    emitter.emit_user_message(&feedback);
}

fn record_usage(
    status: &LazyValue<'_>,
    timestamp: &LazyValue<'_>,
    emitter: &mut RecordEmitter<'_>,
) {
    let request_key = status["message_id"]
        .as_str()
        .ok_or_else(|| serde_json::Value::from(timestamp).to_string());
    emitter.record_usage(
        request_key,
        USAGE_KEYS.parse_usage(&status["token_usage"]),
        UNKNOWN_COST,
    );
}
