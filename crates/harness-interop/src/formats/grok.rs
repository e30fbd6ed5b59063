//! Reads Grok sessions. Each is a directory with a log of updates, a chat history and a summary.

use std::collections::BTreeMap;
use std::mem::take;
use std::path::{Path, PathBuf};

use harness_core::Variables;
use harness_core::input::CONFIG_FILE_LIMIT;
use harness_core::text::LazyValue;
use harness_session::{
    BoundedRead, DescriptorIterator, OmittedContent, SessionDescriptor, SessionMetadata,
};
use percent_encoding::percent_decode_str;

use super::chat_messages::parse_chat_message;
use super::content::{join_texts, unwrap_user_query};
use super::format::{SearchGranularity, SessionFormat};
use super::json::{UsageKeys, get_nonblank_text, is_nonzero_exit_status, parse_timestamp_ms};
use crate::emitter::{ConversationPosition, LineStatus, RecordEmitter, RecordedChanges};
use crate::files::{get_base_name, iter_matching_paths, read_document};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_values;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".grok",
        &[HomeVariable::new("GROK_HOME")],
    )],
    file_patterns: &[
        "sessions/*/.cwd",
        "sessions/*/*/*.json*",
        "sessions/*/*/terminal/*",
    ],
    append_only_names: &["updates.jsonl"],
    session_directory_entries: &[UPDATES_FILE_NAME, CHAT_HISTORY_FILE_NAME],
    session_directories: &["sessions"],
    discover_sessions,
    read_session,
    prompt_markers: &["user_message_chunk", "\"user\"", "turn_completed"],
    title_markers: &[],
    usage_markers: &["turn_completed"],
    search_granularity: SearchGranularity::Unfiltered,
    find_output_directory: Some(find_output_directory),
    incremental: None,
};

const UPDATES_FILE_NAME: &str = "updates.jsonl";
const CHAT_HISTORY_FILE_NAME: &str = "chat_history.jsonl";
const COST_TICKS_PER_USD: f64 = 1e10;
const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "inputTokens",
    output: "outputTokens",
    cache_read: "cachedReadTokens",
    cache_write: "cacheCreationTokens",
};

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let directories = iter_matching_paths(home, "sessions/*/*");
    Box::new(
        directories
            .filter_map(|directory| create_descriptor(&directory))
            .map(Ok),
    )
}

fn create_descriptor(directory: &Path) -> Option<SessionDescriptor> {
    let log_path = [UPDATES_FILE_NAME, CHAT_HISTORY_FILE_NAME]
        .into_iter()
        .map(|name| directory.join(name))
        .find(|path| path.is_file())?;
    let summary = read_document(&directory.join("summary.json")).unwrap_or_default();
    let mut descriptor = SessionDescriptor::from_path(get_base_name(directory), log_path);
    descriptor.metadata = SessionMetadata {
        title: get_nonblank_text(&summary["generated_title"])
            .or_else(|| get_nonblank_text(&summary["session_summary"])),
        cwd: get_nonblank_text(&summary["info"]["cwd"])
            .or_else(|| read_project_cwd(directory.parent()?)),
        updated_ms: parse_timestamp_ms(&summary["last_active_at"])
            .or_else(|| parse_timestamp_ms(&summary["updated_at"])),
        is_subagent: summary["hidden"]
            .as_bool()
            .unwrap_or_else(|| summary["session_kind"].get_text().starts_with("subagent")),
        ..SessionMetadata::default()
    };
    // A fork has this field too.
    if descriptor.metadata.is_subagent {
        descriptor.metadata.parent_id = get_nonblank_text(&summary["parent_session_id"]);
    }
    Some(descriptor)
}

fn find_output_directory(descriptor: &SessionDescriptor) -> Option<PathBuf> {
    Some(descriptor.path.parent()?.join("terminal"))
}

/// Returns the content of the `.cwd` file, or else the percent-decoded name of the directory.
fn read_project_cwd(project_directory: &Path) -> Option<String> {
    let cwd = match CONFIG_FILE_LIMIT.read_file_text(&project_directory.join(".cwd")) {
        Ok(text) => text.trim().to_owned(),
        Err(_) => percent_decode_str(project_directory.file_name()?.to_str()?)
            .decode_utf8_lossy()
            .into_owned(),
    };
    cwd.starts_with('/').then_some(cwd)
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let is_chat_history = descriptor.path.ends_with(CHAT_HISTORY_FILE_NAME);
    let mut reader = UpdateReader::default();
    visit_values(&descriptor.path, emitter, |line, emitter| {
        match line.get_member("params") {
            Some(params) => {
                let timestamp_ms = parse_timestamp_ms(&params["_meta"]["agentTimestampMs"])
                    .or_else(|| parse_timestamp_ms(&line["timestamp"]));
                reader.parse_update(&params["update"], timestamp_ms, emitter)
            }
            None if is_chat_history => parse_chat_message(line, emitter),
            None => LineStatus::Unknown,
        }
    });
    reader.flush_pending_text(emitter);
}

/// Joins consecutive chunks of a prompt or a reply.
#[derive(Default)]
struct UpdateReader {
    pending_prompt_chunks: Vec<String>,
    /// Grok's own number for the pending prompt, which a rewind refers to.
    pending_prompt_index: Option<u64>,
    pending_reply: String,
    /// Keyed by prompt index.
    positions_before_prompt: BTreeMap<u64, ConversationPosition>,
}

impl UpdateReader {
    fn flush_pending_text(&mut self, emitter: &mut RecordEmitter<'_>) {
        if let Some(prompt_index) = self.pending_prompt_index.take() {
            self.positions_before_prompt
                .insert(prompt_index, emitter.get_position());
        }
        let prompt = take(&mut self.pending_prompt_chunks).join("\n");
        emitter.emit_prompt(unwrap_user_query(&prompt));
        emitter.emit_text_reply(take(&mut self.pending_reply));
    }

    fn parse_update(
        &mut self,
        update: &LazyValue<'_>,
        timestamp_ms: Option<u64>,
        emitter: &mut RecordEmitter<'_>,
    ) -> LineStatus {
        let update_type = update["sessionUpdate"].get_text();
        let continues_pending_text = match update_type {
            "user_message_chunk" => {
                self.pending_reply.is_empty()
                    && update["_meta"]["promptIndex"].as_u64() == self.pending_prompt_index
            }
            "agent_message_chunk" => self.pending_prompt_chunks.is_empty(),
            _ => false,
        };
        if !continues_pending_text {
            self.flush_pending_text(emitter);
        }
        emitter.set_timestamp(timestamp_ms);
        match update_type {
            "user_message_chunk" => self.parse_user_chunk(update, emitter),
            "agent_message_chunk" => self
                .pending_reply
                .push_str(update["content"]["text"].get_text()),
            "agent_thought_chunk" => emitter.record_omission(OmittedContent::Reasoning),
            "tool_call" => {
                let tool_name = update["_meta"]["x.ai/tool"]["name"]
                    .as_str()
                    .unwrap_or_else(|| update["title"].get_text());
                emitter.emit_call(
                    update["toolCallId"].get_text(),
                    tool_name,
                    &update["rawInput"],
                );
            }
            "tool_call_update" => parse_call_update(update, emitter),
            "turn_completed" => record_usage(update, timestamp_ms, emitter),
            "rewind_marker" => self.parse_rewind(update, emitter),
            "auto_compact_completed" => emitter.emit_summary(""),
            "" => return LineStatus::Unknown,
            _ => {}
        }
        LineStatus::Known
    }

    fn parse_user_chunk(&mut self, update: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let metadata = &update["_meta"];
        let chunk = &update["content"];
        if metadata["hideFromScrollback"] == true {
            return emitter.record_omission(OmittedContent::InjectedMessage);
        }
        if !chunk["_meta"]["bash_command"].is_null() {
            return emitter.emit_shell_escape(chunk["text"].get_text());
        }
        if metadata["hostTurn"] == true {
            return emitter.emit_command(chunk["text"].get_text());
        }
        if let Some(model) = metadata["modelId"].as_str() {
            emitter.set_model(model);
        }
        self.pending_prompt_index = metadata["promptIndex"].as_u64();
        let text = get_nonblank_text(&chunk["_meta"]["displayText"])
            .or_else(|| get_nonblank_text(&chunk["text"]));
        self.pending_prompt_chunks.extend(text);
    }

    fn parse_rewind(&mut self, update: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let Some(target_index) = update["target_prompt_index"].as_u64() else {
            return;
        };
        let mut rewound_positions = self.positions_before_prompt.split_off(&target_index);
        if let Some((_, position)) = rewound_positions.pop_first() {
            emitter.emit_rewind(position);
        }
    }
}

fn parse_call_update(update: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let status = update["status"].get_text();
    if !matches!(status, "completed" | "failed") {
        return;
    }
    let raw_output = &update["rawOutput"];
    let has_failed = status == "failed" || is_nonzero_exit_status(&raw_output["exit_code"]);
    let output = get_nonblank_text(&raw_output["output_for_prompt"])
        .or_else(|| find_edit_output(raw_output))
        .unwrap_or_else(|| join_texts(&update["content"]).into_owned());
    let changes = RecordedChanges {
        paths: update["content"]
            .iter_items()
            .filter(|part| part["type"] == "diff")
            .filter_map(|part| get_nonblank_text(&part["path"]))
            .collect(),
        diff: None,
    };
    emitter.emit_result_with_changes(update["toolCallId"].get_text(), output, has_failed, changes);
}

/// Returns the output of an edit call.
/// The output of an edit is nested under the name of its outcome.
fn find_edit_output(raw_output: &LazyValue<'_>) -> Option<String> {
    let mut outcomes = raw_output.iter_members();
    outcomes.find_map(|(_, outcome)| get_nonblank_text(&outcome["tool_output_for_prompt"]))
}

/// Records one request for each model of a turn. The turn's cost is divided by token count.
fn record_usage(turn: &LazyValue<'_>, timestamp_ms: Option<u64>, emitter: &mut RecordEmitter<'_>) {
    let turn_counts = &turn["usage"];
    let turn_key = turn["prompt_id"].as_str().ok_or(timestamp_ms);
    let turn_cost_usd = turn_counts["costUsdTicks"]
        .as_f64()
        .map(|ticks| ticks / COST_TICKS_PER_USD);
    let current_model = emitter.get_model().to_owned();
    let mut counts_by_model: Vec<_> = turn_counts["modelUsage"].iter_members().collect();
    if counts_by_model.is_empty() {
        counts_by_model.push((&current_model, turn_counts));
    }
    let count_tokens = |counts| {
        USAGE_KEYS
            .parse_cache_inclusive_usage(counts)
            .get_total_tokens() as f64
    };
    let turn_tokens: f64 = counts_by_model
        .iter()
        .map(|(_, counts)| count_tokens(counts))
        .sum();
    for (model, counts) in counts_by_model {
        emitter.set_model(model);
        emitter.record_usage(
            (turn_key, model),
            USAGE_KEYS.parse_cache_inclusive_usage(counts),
            turn_cost_usd.map(|cost| cost * (count_tokens(counts) / turn_tokens)),
        );
    }
}
