//! Parses messages and their parts, which have the same structure in every storage generation.

use harness_core::Usage;
use harness_core::text::LazyValue;
use harness_session::OmittedContent;
use itertools::Itertools;

use crate::emitter::{ConversationPosition, LineStatus, RecordEmitter, RecordedChanges};
use crate::formats::content::{list_texts, take_user_feedback};
use crate::formats::json::{
    get_count, get_first_field, get_nonblank_text, is_nonzero_exit_status, parse_timestamp_ms,
};

const REJECTION_PREFIX: &str =
    "The user rejected permission to use this specific tool call with the following feedback: ";

pub struct StoredMessage<'a> {
    pub id: &'a str,
    pub role: &'a str,
    pub data: &'a LazyValue<'a>,
    pub parts: Vec<&'a LazyValue<'a>>,
}

impl StoredMessage<'_> {
    fn join_visible_text(&self) -> String {
        let text_parts = self.parts.iter().filter(|part| is_visible_text(part));
        text_parts.map(|part| part["text"].get_text()).join("\n")
    }
}

pub struct MessageParser {
    /// The first message that the user reverted. It and all later ones are still stored.
    reverted_message_id: Option<String>,
    position_before_revert: Option<ConversationPosition>,
}

impl MessageParser {
    /// `revert` is the session's field of that name.
    pub fn from_revert(revert: &LazyValue<'_>) -> Self {
        Self {
            reverted_message_id: get_nonblank_text(&revert["messageID"]),
            position_before_revert: None,
        }
    }

    pub fn parse_message(&mut self, message: &StoredMessage<'_>, emitter: &mut RecordEmitter<'_>) {
        if self.reverted_message_id.as_deref() == Some(message.id) {
            self.position_before_revert = Some(emitter.get_position());
        }
        emitter.set_timestamp(parse_timestamp_ms(&message.data["time"]["created"]));
        emitter.count_line(LineStatus::from_known_flag(!message.role.is_empty()));
        match message.role {
            "user" => emitter.emit_prompt(&message.join_visible_text()),
            "assistant" => parse_assistant_message(message, emitter),
            "compaction" => emitter.emit_summary(message.data["summary"].get_text()),
            _ => emitter.record_omission(OmittedContent::InjectedMessage),
        }
    }

    /// Rewinds the reverted messages. Call it after the last message.
    pub fn emit_revert(self, emitter: &mut RecordEmitter<'_>) {
        if let Some(position) = self.position_before_revert {
            emitter.emit_rewind(position);
        }
    }
}

fn is_visible_text(part: &LazyValue<'_>) -> bool {
    part["type"] == "text" && part["synthetic"] != true && part["ignored"] != true
}

fn parse_assistant_message(message: &StoredMessage<'_>, emitter: &mut RecordEmitter<'_>) {
    let data = message.data;
    let model_fields = [
        &data["modelID"],
        &data["model"]["id"],
        &data["model"]["modelID"],
    ];
    emitter.set_model(
        &model_fields
            .into_iter()
            .find_map(get_nonblank_text)
            .unwrap_or_default(),
    );
    emitter.set_cwd(data["path"]["cwd"].get_text());
    record_usage(data, emitter);
    if data["summary"] == true {
        return emitter.emit_summary(&message.join_visible_text());
    }
    for part in &message.parts {
        match part["type"].get_text() {
            "text" if is_visible_text(part) => emitter.emit_text_reply(part["text"].get_text()),
            "reasoning" => emitter.record_omission(OmittedContent::Reasoning),
            "tool" => parse_tool_part(part, data, emitter),
            _ => {}
        }
    }
}

fn record_usage(message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let counts = &message["tokens"];
    let usage = Usage {
        input_tokens: get_count(&counts["input"]),
        output_tokens: get_count(&counts["output"]).saturating_add(get_count(&counts["reasoning"])),
        cache_read_tokens: get_count(&counts["cache"]["read"]),
        cache_write_tokens: get_count(&counts["cache"]["write"]),
        ..Usage::default()
    };
    // A fork copies messages with new ids, but retains their times.
    let request_key = (get_count(&message["time"]["created"]), usage.get_counts());
    emitter.record_usage(request_key, usage, message["cost"].as_f64());
}

/// Emits the call and the result that `part` of `message` contains.
fn parse_tool_part(part: &LazyValue<'_>, message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let call_id = get_first_field(part, &["callID", "id"]).get_text();
    let tool_name = get_first_field(part, &["tool", "name"]).get_text();
    let state = &part["state"];
    emitter.emit_call(call_id, tool_name, &state["input"]);
    let status = state["status"].get_text();
    // A call is pending until the model has sent all of its arguments.
    if status == "pending" && !message["error"].is_null() {
        return emitter.emit_skipped_result(call_id);
    }
    if !matches!(status, "completed" | "error") {
        return;
    }
    let output_fields = [
        &state["output"],
        &state["content"],
        &state["error"],
        &state["error"]["message"],
    ];
    let mut output = output_fields.into_iter().flat_map(list_texts).join("\n");
    let has_failed = status == "error" || is_nonzero_exit_status(&state["metadata"]["exit"]);
    let mut feedback = String::new();
    if status == "error" {
        feedback = take_user_feedback(&mut output, REJECTION_PREFIX);
    }
    let changes = parse_changes(&state["metadata"]);
    emitter.emit_result_with_changes(call_id, output, has_failed, changes);
    emitter.emit_user_message(&feedback);
}

/// Parses the `metadata` of a write, an edit or a patch.
fn parse_changes(metadata: &LazyValue<'_>) -> RecordedChanges {
    let mut path_fields = vec![&metadata["filepath"], &metadata["filediff"]["file"]];
    for file in metadata["files"].iter_items() {
        path_fields.extend([&file["filePath"], &file["movePath"]]);
    }
    RecordedChanges {
        paths: path_fields
            .into_iter()
            .filter_map(get_nonblank_text)
            .collect(),
        diff: get_nonblank_text(&metadata["diff"]),
    }
}
