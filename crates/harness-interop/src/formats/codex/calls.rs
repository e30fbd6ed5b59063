//! Parses tool calls, their outputs, and the events that record their outcomes.
//!
//! In code mode, the model calls only a script tool. The patches and commands of a script exist
//! only as events, so each is emitted as a call of its own.

use foldhash::{HashMap, HashSet};
use harness_core::text::{LazyDocument, LazyText, LazyValue, truncate_middle};
use harness_core::{PATCH_TOOL_NAME, WORKING_DIRECTORY_KEY};
use harness_session::compute_stable_hash;
use itertools::Itertools;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::file_changes::{format_patch, parse_changes};
use crate::emitter::{RecordEmitter, RecordedChanges};
use crate::formats::content::{extract_lazy_text, has_any_prefix};
use crate::formats::json::{get_first_field, get_nonblank_text, is_nonzero_exit_status};

const SCRIPT_TOOL_NAME: &str = "exec";
const SCRIPT_EVENT_ID_PREFIX: &str = "exec-";
const COMMAND_TOOL_NAME: &str = "exec_command";
const MAX_NESTED_ERROR_BYTES: usize = 2000;

const EXIT_STATUS_LABELS: [&str; 2] = ["Process exited with code", "Exit code:"];
/// After a line that starts with one of these, any exit status is part of the tool's output.
const SUCCESS_LINE_PREFIXES: [&str; 3] = [
    "Process running with session ID",
    "Script completed",
    "Script running",
];
/// An aborted command has this line in place of an exit status.
const ABORTED_LINE: &str = "aborted by user";
/// The outputs that Codex writes for a call that failed without an exit status.
const FAILURE_OUTPUT_PREFIXES: [&str; 16] = [
    ABORTED_LINE,
    "Script failed",
    "apply_patch verification failed",
    "apply_patch handler received",
    "exec_command failed",
    "write_stdin failed",
    "execution error",
    "failed in sandbox",
    "failed to parse function arguments",
    "exec command rejected",
    "patch rejected",
    "rejected by user",
    "tool call error",
    "unable to locate image",
    "unsupported call",
    "unsupported custom tool call",
];

/// What an event records about a call that has ended.
struct Outcome {
    has_failed: bool,
    changes: RecordedChanges,
}

impl Outcome {
    fn from_event(event: &LazyValue<'_>) -> Self {
        Self {
            has_failed: matches!(event["status"].get_text(), "failed" | "declined")
                || event["success"] == false
                || is_nonzero_exit_status(&event["exit_code"]),
            changes: parse_changes(&event["changes"]),
        }
    }
}

/// Pairs calls with their events. Ids are stored as hashes.
#[derive(Default)]
pub struct CallParser {
    /// The calls that have no output yet, each with its outcome once an event has recorded it.
    open_calls: HashMap<u64, Option<Outcome>>,
    /// A command can end after its output, and its event must not become another call.
    completed_call_ids: HashSet<u64>,
    has_script_call: bool,
}

impl CallParser {
    pub fn parse_call(&mut self, item: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let item_type = item["type"].get_text();
        let call_id = match get_call_id(item) {
            "" => emitter.create_call_id(item_type),
            call_id => call_id.to_owned(),
        };
        let tool_name = item["name"]
            .as_str()
            .unwrap_or(item_type.trim_suffix("_call"));
        self.has_script_call |= tool_name == SCRIPT_TOOL_NAME;
        let args = get_first_field(item, &["arguments", "input", "action"]);
        if emitter.is_excluded_from_search(args) {
            emitter.emit_call(&call_id, tool_name, Value::Null);
        } else {
            emitter.emit_call(&call_id, tool_name, args);
        }
        if item_type == "web_search_call" {
            emitter.emit_provider_result(&call_id);
        } else {
            self.open_calls.insert(hash_call_id(&call_id), None);
        }
    }

    /// Parses a completed item, or the event that ends a patch or a command in an older file.
    pub fn parse_outcome(&mut self, event: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let call_id = get_call_id(event);
        let id_hash = hash_call_id(call_id);
        let is_command = matches!(
            event["type"].get_text(),
            "CommandExecution" | "exec_command_end"
        );
        let is_patch = matches!(event["type"].get_text(), "FileChange" | "patch_apply_end");
        if let Some(outcome) = self.open_calls.get_mut(&id_hash) {
            if is_command || is_patch || event["status"] == "failed" {
                *outcome = Some(Outcome::from_event(event));
            }
            return;
        }
        let is_script_command = is_command
            && (self.has_script_call || call_id.starts_with(SCRIPT_EVENT_ID_PREFIX))
            && event["source"] != "user_shell";
        if (is_patch || is_script_command) && self.completed_call_ids.insert(id_hash) {
            if is_patch {
                let args = json!({"input": format_patch(&event["changes"])});
                emitter.emit_call(call_id, PATCH_TOOL_NAME, args);
            } else {
                emitter.emit_call(call_id, COMMAND_TOOL_NAME, create_command_arguments(event));
            }
            let outcome = Outcome::from_event(event);
            let output = format_nested_output(event, outcome.has_failed);
            emitter.emit_result_with_changes(call_id, output, outcome.has_failed, outcome.changes);
        }
    }

    pub fn parse_output(&mut self, item: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let call_id = get_call_id(item);
        let id_hash = hash_call_id(call_id);
        self.completed_call_ids.insert(id_hash);
        let (output, has_failed) = parse_output_text(item, emitter);
        let recorded_outcome = self.open_calls.remove(&id_hash).flatten();
        let outcome = recorded_outcome.unwrap_or_else(|| Outcome {
            has_failed,
            changes: RecordedChanges::default(),
        });
        emitter.emit_result_with_changes(call_id, output, outcome.has_failed, outcome.changes);
    }
}

/// Returns the text of the output `item`, and whether that text reports a failure.
fn parse_output_text<'a>(
    item: &'a LazyValue<'_>,
    emitter: &mut RecordEmitter<'_>,
) -> (LazyText<'a>, bool) {
    let output = extract_lazy_text(&item["output"], emitter);
    // A search needs neither the status nor the decoded text.
    if let LazyText::Encoded([first_byte, ..]) = output
        && *first_byte != b'{'
        && emitter.window.search.is_some()
    {
        return (output, false);
    }
    let text = output.into_text();
    if text.is_empty() {
        // The result of a tool search is a list of tool definitions.
        let tools = item["tools"].iter_items();
        let names = tools.map(|tool| tool["name"].get_text()).join("\n");
        return (names.into(), false);
    }
    // Older versions wrap the output of the shell tool in JSON.
    let mut wrapper = LazyDocument::default();
    if text.starts_with("{\"output\"") {
        wrapper = LazyDocument::from_json(text.as_bytes()).unwrap_or_default();
    }
    let has_failed =
        is_nonzero_exit_status(&wrapper["metadata"]["exit_code"]) || is_failure_output(&text);
    let wrapped_output = get_nonblank_text(&wrapper["output"]);
    drop(wrapper);
    (
        wrapped_output.map_or(text.into(), LazyText::from),
        has_failed,
    )
}

fn get_call_id<'a>(item: &'a LazyValue<'_>) -> &'a str {
    get_first_field(item, &["call_id", "id"]).get_text()
}

fn hash_call_id(call_id: &str) -> u64 {
    compute_stable_hash(call_id)
}

fn create_command_arguments(event: &LazyValue<'_>) -> Value {
    let cwd = event["cwd"].get_text();
    let directory = match cwd.strip_prefix("file://") {
        Some(encoded_path) => percent_decode_str(encoded_path).decode_utf8_lossy(),
        None => cwd.into(),
    };
    json!({"command": Value::from(&event["command"]), WORKING_DIRECTORY_KEY: directory})
}

/// Returns the result of a script's call. The output of a successful command is omitted, because
/// the result of the script contains the part of it that the model received.
fn format_nested_output(event: &LazyValue<'_>, has_failed: bool) -> String {
    let mut lines = Vec::new();
    if let Some(exit_code) = event["exit_code"].as_i64() {
        lines.push(format!("Exit code: {exit_code}"));
    }
    if has_failed || lines.is_empty() {
        let output = ["aggregated_output", "stderr", "stdout", "status"]
            .into_iter()
            .map(|key| event[key].get_text())
            .find(|text| !text.is_empty());
        lines.extend(output.map(|text| truncate_middle(text, MAX_NESTED_ERROR_BYTES).into_owned()));
    }
    lines.join("\n")
}

/// Whether the text `output` reports a failure. Only its first status line is Codex's own.
fn is_failure_output(output: &str) -> bool {
    if output == "aborted" || has_any_prefix(output, &FAILURE_OUTPUT_PREFIXES) {
        return true;
    }
    for line in output.lines() {
        if line == ABORTED_LINE {
            return true;
        }
        if has_any_prefix(line, &SUCCESS_LINE_PREFIXES) {
            return false;
        }
        let exit_status = EXIT_STATUS_LABELS
            .iter()
            .find_map(|label| line.strip_prefix(label)?.trim().parse::<i64>().ok());
        if let Some(exit_status) = exit_status {
            return exit_status != 0;
        }
    }
    false
}
