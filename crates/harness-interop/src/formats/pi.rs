//! Reads pi sessions. A log is a tree of entries, each of which refers to its parent.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use harness_core::text::LazyValue;
use harness_core::{UNRECORDED_RESULT_TEXT, Variables};
use harness_session::{DescriptorIterator, OmittedContent, SessionDescriptor};
use serde_json::{Deserializer, json};

use super::content::extract_lazy_text;
use super::format::{IncrementalFormat, LineContent, SearchGranularity, SessionFormat};
use super::json::{UsageKeys, parse_timestamp_ms};
use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::{get_base_name, iter_matching_paths};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_values;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".pi/agent",
        &[HomeVariable::new("PI_CODING_AGENT_DIR")],
    )],
    file_patterns: &["sessions/*/*.jsonl"],
    append_only_names: &["*.jsonl"],
    session_directory_entries: &[],
    session_directories: &["sessions"],
    discover_sessions,
    read_session,
    prompt_markers: &["\"user\""],
    title_markers: &["\"session_info\""],
    usage_markers: &["\"usage\"", "\"cwd\""],
    search_granularity: SearchGranularity::Line,
    find_output_directory: None,
    incremental: Some(IncrementalFormat {
        read_usage: |descriptor, emitter, _| {
            read_session(descriptor, emitter);
            Some(Vec::new())
        },
        user_text_markers: &["\"user\"", "\"bashExecution\""],
        classify_line: |_| LineContent::UserText,
    }),
};

const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "input",
    output: "output",
    cache_read: "cacheRead",
    cache_write: "cacheWrite",
};

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    Box::new(
        iter_matching_paths(home, "sessions/*/*.jsonl")
            .map(create_descriptor)
            .map(Ok),
    )
}

/// Creates the descriptor for `path`, whose file name is `TIME_ID.jsonl`.
fn create_descriptor(path: PathBuf) -> SessionDescriptor {
    let base_name = get_base_name(&path);
    let session_id = base_name
        .split_once('_')
        .map_or(base_name.as_str(), |(_, id)| id);
    SessionDescriptor::from_path(session_id, path)
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    visit_values(&descriptor.path, emitter, |entry, emitter| {
        parse_entry(entry, emitter)
    });
}

fn parse_entry(entry: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> LineStatus {
    emitter.set_timestamp(parse_timestamp_ms(&entry["timestamp"]));
    if !emitter.accept_node(entry["id"].get_text(), entry["parentId"].get_text()) {
        return LineStatus::Known;
    }
    let entry_type = entry["type"].get_text();
    let mut other_branch_position =
        emitter.find_other_branch_position(entry["parentId"].get_text());
    // Only a message moves the conversation to another branch.
    if entry_type == "message"
        && let Some(position) = other_branch_position.take()
    {
        emitter.emit_rewind(position);
    }
    match entry_type {
        "session" => emitter.set_cwd(entry["cwd"].get_text()),
        "session_info" => emitter.set_title(entry["name"].get_text()),
        "message" if entry["message"].is_object() => parse_message(&entry["message"], emitter),
        "compaction" => emitter.emit_summary(entry["summary"].get_text()),
        "custom_message" | "branch_summary" => {
            emitter.record_omission(OmittedContent::InjectedMessage)
        }
        "model_change"
        | "thinking_level_change"
        | "label"
        | "custom"
        | "context_edit"
        | "usage" => {}
        _ => return LineStatus::Unknown,
    }
    record_usage(entry, emitter);
    emitter.register_node(entry["id"].get_text(), other_branch_position);
    LineStatus::Known
}

fn record_usage(entry: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let message = &entry["message"];
    let counts = message.get_member("usage").unwrap_or(&entry["usage"]);
    // An entry id is unique only within its session.
    let request_key = (
        entry["id"].get_text(),
        entry["timestamp"].get_text(),
        message["timestamp"].as_u64(),
    );
    emitter.record_usage(
        request_key,
        USAGE_KEYS.parse_usage(counts),
        counts["cost"]["total"].as_f64(),
    );
}

fn parse_message(message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let role = message["role"].get_text();
    if role == "assistant" {
        emitter.set_model(message["model"].get_text());
    }
    if emitter.window.is_usage_only {
        return;
    }
    let text = extract_lazy_text(&message["content"], emitter);
    match role {
        "user" => {
            let prompt = replace_attached_files_with_references(&text.into_text());
            emitter.emit_prompt(&replace_skill_body_with_command(&prompt));
        }
        "assistant" => {
            emitter.emit_text_reply(text);
            // pi runs no call of an interrupted reply, and writes no result for it.
            let is_interrupted = matches!(message["stopReason"].get_text(), "aborted" | "error");
            for part in message["content"].iter_items() {
                if part["type"] == "toolCall" {
                    let call_id = part["id"].get_text();
                    emitter.emit_call(call_id, part["name"].get_text(), &part["arguments"]);
                    if is_interrupted {
                        emitter.emit_skipped_result(call_id);
                    }
                }
            }
            if message["stopReason"] == "error" {
                emitter.record_request_error(message["errorMessage"].get_text());
            }
        }
        "toolResult" => {
            for call in message["nestedCalls"]["calls"].iter_items() {
                parse_nested_call(call, &message["details"], emitter);
            }
            let has_failed = message["isError"] == true;
            emitter.emit_result(message["toolCallId"].get_text(), text, has_failed);
        }
        "bashExecution" => emitter.emit_shell_escape(message["command"].get_text()),
        _ => emitter.record_omission(OmittedContent::InjectedMessage),
    }
}

/// Emits a call that a tool made, as a `codemode` script does. pi does not store its output.
fn parse_nested_call(
    call: &LazyValue<'_>,
    details: &LazyValue<'_>,
    emitter: &mut RecordEmitter<'_>,
) {
    let call_id = call["id"].get_text();
    let tool_name = call["name"].get_text();
    match call.get_member("arguments") {
        Some(args) => emitter.emit_call(call_id, tool_name, args),
        None => {
            let args = find_previewed_path(call_id, details).map(|path| json!({"path": path}));
            emitter.emit_call(call_id, tool_name, args);
        }
    }
    let status = call["status"].get_text();
    let output = match status {
        "ok" | "error" => call["error"].as_str().unwrap_or(status),
        // The script ended before the call did.
        _ => UNRECORDED_RESULT_TEXT,
    };
    emitter.emit_result(call_id, output.to_owned(), status == "error");
}

/// Returns the `path` argument of a nested call whose arguments were too large to store. `details`
/// has the start of their JSON.
fn find_previewed_path(call_id: &str, details: &LazyValue<'_>) -> Option<String> {
    let mut calls = details["calls"].iter_items();
    let call = calls.find(|call| call["id"] == call_id)?;
    let (_, after_key) = call["args"].get_text().split_once("\"path\":")?;
    Deserializer::from_str(after_key).into_iter().next()?.ok()
}

/// Replaces each file at the start of `prompt` with the `@PATH` argument that attached it.
fn replace_attached_files_with_references(prompt: &str) -> String {
    let mut references = String::new();
    let mut remaining_text = prompt;
    while let Some(after_name_start) = remaining_text.strip_prefix("<file name=\"")
        && let Some((path, after_start_tag)) = after_name_start.split_once("\">")
        && let Some((_, after_element)) = after_start_tag.split_once("</file>\n")
    {
        references.extend(["@", path, " "]);
        remaining_text = after_element;
    }
    references + remaining_text
}

/// Replaces the expanded body of a skill at the start of `prompt` with the command that invoked it.
fn replace_skill_body_with_command(prompt: &str) -> Cow<'_, str> {
    if let Some(after_name_start) = prompt.strip_prefix("<skill name=\"")
        && let Some(name) = after_name_start.split('"').next()
        && let Some((_, arguments)) = after_name_start.rsplit_once("</skill>")
    {
        return format!("/skill:{name} {}", arguments.trim()).into();
    }
    prompt.into()
}
