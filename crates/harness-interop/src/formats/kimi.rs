//! Reads Kimi Code sessions. Its predecessor kimi-cli has the same agent name and log file name, so
//! lines in that format are delegated to its reader.

use std::collections::HashMap;
use std::mem::take;
use std::path::{Path, PathBuf};

use harness_core::Variables;
use harness_core::text::LazyValue;
use harness_session::{DescriptorIterator, OmittedContent, SessionDescriptor, SessionMetadata};

use super::chat_messages::parse_chat_message;
use super::content::{extract_text, join_texts};
use super::format::{SearchGranularity, SessionFormat};
use super::json::{UsageKeys, get_count, get_nonblank_text, parse_timestamp_ms};
use super::kimi_cli::{self, KimiCliReader};
use crate::emitter::{LineStatus, RecordEmitter, UNKNOWN_COST};
use crate::files::{get_base_name, has_matching_line, iter_matching_paths, read_document};
use crate::framing::visit_index_entries;
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_values;
use crate::window::{Window, create_marker_filter};

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[
        HomeLocation::new(".kimi-code", &[HomeVariable::new("KIMI_CODE_HOME")]),
        HomeLocation::new(".kimi", &[HomeVariable::new("KIMI_SHARE_DIR")]),
    ],
    file_patterns: &[
        "sessions/**/*.json*",
        "sessions/*/*/agents/*/tool-results/*",
        "session_index.jsonl",
        "kimi.json",
    ],
    append_only_names: &["wire.jsonl"],
    session_directory_entries: &["wire.jsonl", "context.jsonl", "agents/main"],
    session_directories: &["sessions"],
    discover_sessions,
    read_session,
    prompt_markers: &["\"turn.", "TurnBegin", "SteerInput", "\"user\""],
    title_markers: &[],
    usage_markers: &["usage.record", "token_usage"],
    search_granularity: SearchGranularity::Unfiltered,
    find_output_directory: Some(find_output_directory),
    incremental: None,
};

const MAIN_AGENT_NAME: &str = "main";
/// A partial read of a larger log does not scan it to find out whether it was migrated.
const MAX_MIGRATION_SCAN_BYTES: u64 = 16 << 20;
const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "inputOther",
    output: "output",
    cache_read: "inputCacheRead",
    cache_write: "inputCacheCreation",
};

/// Working directories, keyed by session id.
type SessionIndex = HashMap<String, Option<String>>;

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let index = read_session_index(home);
    let sessions = iter_matching_paths(home, "sessions/*/*/agents/*/wire.jsonl")
        .filter_map(move |log_path| create_descriptor(log_path, &index));
    Box::new(sessions.chain(kimi_cli::discover_sessions(home)).map(Ok))
}

fn read_session_index(home: &Path) -> SessionIndex {
    let mut index = SessionIndex::new();
    visit_index_entries(&home.join("session_index.jsonl"), |entry| {
        index.insert(
            entry["sessionId"].get_text().to_owned(),
            get_nonblank_text(&entry["workDir"]),
        );
    });
    index
}

fn find_output_directory(descriptor: &SessionDescriptor) -> Option<PathBuf> {
    Some(descriptor.path.parent()?.join("tool-results"))
}

/// Creates the descriptor for `log_path`, which is `SESSION/agents/AGENT/wire.jsonl`.
fn create_descriptor(log_path: PathBuf, index: &SessionIndex) -> Option<SessionDescriptor> {
    let agent_name = get_base_name(log_path.parent()?);
    let session_directory = log_path.ancestors().nth(3)?;
    let mut session_id = get_base_name(session_directory);
    let state = read_document(&session_directory.join("state.json")).unwrap_or_default();
    let mut metadata = SessionMetadata {
        cwd: get_nonblank_text(&state["cwd"])
            .or_else(|| get_nonblank_text(&state["workDir"]))
            .or_else(|| index.get(&session_id)?.clone()),
        updated_ms: parse_timestamp_ms(&state["updatedAt"]),
        is_subagent: agent_name != MAIN_AGENT_NAME,
        ..SessionMetadata::default()
    };
    if metadata.is_subagent {
        metadata.parent_id = Some(session_id.clone());
        session_id = format!("{agent_name}-{session_id}");
    } else {
        metadata.title = get_nonblank_text(&state["title"]);
    }
    Some(SessionDescriptor {
        metadata,
        ..SessionDescriptor::from_path(session_id, log_path)
    })
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let mut reader = KimiReader {
        is_migrated: is_migrated_session(descriptor, emitter.window),
        pending_reply: String::new(),
    };
    let mut kimi_cli_reader = KimiCliReader::default();
    visit_values(&descriptor.path, emitter, |line, emitter| {
        match line.get_member("type") {
            Some(_) => reader.parse_line(line, emitter),
            None => kimi_cli_reader.parse_line(line, emitter),
        }
    });
    emitter.emit_text_reply(&reader.pending_reply);
    kimi_cli_reader.flush_all_parts(emitter);
}

/// Whether the session was migrated from kimi-cli, and so has chat messages but no turn events.
fn is_migrated_session(descriptor: &SessionDescriptor, window: Window<'_>) -> bool {
    window.is_unfiltered_prefix()
        && (window.end_offset.is_none() || descriptor.size_bytes < MAX_MIGRATION_SCAN_BYTES)
        && !has_matching_line(
            &descriptor.path,
            &create_marker_filter(&["\"turn.prompt\""]),
        )
}

struct KimiReader {
    is_migrated: bool,
    /// The consecutive text parts of a reply.
    pending_reply: String,
}

impl KimiReader {
    fn parse_line(&mut self, line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> LineStatus {
        let line_type = line["type"].get_text();
        let event = &line["event"];
        let event_type = event["type"].get_text();
        if event_type != "content.part" {
            emitter.emit_text_reply(take(&mut self.pending_reply));
        }
        emitter.set_timestamp(parse_timestamp_ms(&line["time"]));
        match (line_type, event_type) {
            ("turn.prompt" | "turn.steer", _) => parse_user_input(line, emitter),
            ("context.append_message", _) if self.is_migrated => {
                return parse_chat_message(&line["message"], emitter);
            }
            (_, "content.part") if event["part"]["type"] == "text" => {
                self.pending_reply
                    .push_str(event["part"]["text"].get_text());
            }
            (_, "content.part") => emitter.record_omission(OmittedContent::Reasoning),
            (_, "tool.call") => emitter.emit_call(
                event["toolCallId"].get_text(),
                event["name"].get_text(),
                &event["args"],
            ),
            (_, "tool.result") => {
                let result = &event["result"];
                let output = extract_text(&result["output"], emitter);
                emitter.emit_result(
                    event["toolCallId"].get_text(),
                    output,
                    result["isError"] == true,
                );
            }
            ("usage.record", _) => {
                let usage = USAGE_KEYS.parse_usage(&line["usage"]);
                emitter.set_model(line["model"].get_text());
                emitter.record_usage(
                    (get_count(&line["time"]), usage.get_counts()),
                    usage,
                    UNKNOWN_COST,
                );
            }
            ("permission.record_approval_result", _) => {
                emitter.emit_user_message(line["result"]["feedback"].get_text());
            }
            ("config.update", _) => emitter.set_cwd(line["cwd"].get_text()),
            ("context.apply_compaction", _) => emitter.emit_summary(&join_texts(&line["summary"])),
            ("context.undo", _) => emitter.rewind_inputs(get_count(&line["count"])),
            ("metadata", _) => {}
            // hansard also has types with dots, and its lines have a `sid`.
            _ => {
                return LineStatus::from_known_flag(
                    line_type.contains('.') && line.get_member("sid").is_none(),
                );
            }
        }
        LineStatus::Known
    }
}

fn parse_user_input(line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let text = extract_text(&line["input"], emitter);
    let origin = &line["origin"];
    match origin["kind"].get_text() {
        "user" | "" => emitter.emit_prompt(&text),
        "shell_command" => emitter.emit_shell_escape(&text),
        // `text` is the expanded body of the skill, so the command is rebuilt from the origin.
        origin_kind if origin["trigger"] == "user-slash" => {
            let name = origin["skillName"]
                .as_str()
                .or(origin["commandName"].as_str());
            let arguments = origin["skillArgs"]
                .as_str()
                .or(origin["commandArgs"].as_str());
            emitter.emit_prompt(&format!(
                "/{} {}",
                name.unwrap_or(origin_kind),
                arguments.unwrap_or_default()
            ));
        }
        _ => emitter.record_omission(OmittedContent::InjectedMessage),
    }
}
