//! Reads Codex sessions.
//!
//! Codex stores a conversation twice: as events for its user interface, and as response items for
//! the model. Prompts come from the events, because the items include injected text, and so do the
//! outcomes of calls. Everything else comes from the items.

mod calls;
mod file_changes;
mod fork;
mod incremental;

use std::cmp::Reverse;
use std::collections::HashMap;
use std::path::Path;

use harness_core::text::LazyValue;
use harness_core::{Usage, Variables};
use harness_session::{
    DescriptorIterator, OmittedContent, Problem, ProblemCode, SessionDescriptor,
};

use self::calls::CallParser;
use self::fork::{Ancestry, find_parent_file};
use self::incremental::{HISTORY_BASE_KEY, classify_line, read_usage};
use super::content::{extract_text, join_lazy_texts, list_texts, starts_with_any};
use super::format::{IncrementalFormat, SearchGranularity, SessionFormat};
use super::json::{UsageKeys, get_count, get_nonblank_text, parse_timestamp_ms};
use crate::emitter::{LineStatus, RecordEmitter, UNKNOWN_COST};
use crate::files::{get_base_name, has_extension, is_compressed, iter_matching_paths};
use crate::framing::visit_index_entries;
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_values;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".codex",
        &[HomeVariable::new("CODEX_HOME")],
    )],
    file_patterns: &[
        "sessions/**/rollout-*.jsonl*",
        "archived_sessions/**/rollout-*.jsonl*",
        "session_index.jsonl",
    ],
    append_only_names: &["rollout-*"],
    session_directory_entries: &[],
    session_directories: &SESSION_DIRECTORIES,
    discover_sessions,
    read_session,
    prompt_markers: &["\"user_message\"", "\"UserMessage\"", "\"user\""],
    title_markers: &["thread_name_updated"],
    usage_markers: &["\"token_count\"", "\"turn_context\"", "\"session_meta\""],
    search_granularity: SearchGranularity::File,
    find_output_directory: None,
    incremental: Some(IncrementalFormat {
        read_usage,
        user_text_markers: &[
            "\"user\"",
            "\"user_message\"",
            "\"UserMessage\"",
            HISTORY_BASE_KEY,
        ],
        classify_line,
    }),
};

const SESSION_DIRECTORIES: [&str; 2] = ["sessions", "archived_sessions"];
const FILE_NAME_PREFIX_LENGTH: usize = "rollout-YYYY-MM-DDThh-mm-ss-".len();
const MAX_PARENT_FILE_COUNT: usize = 64;
const INJECTED_TEXT_PREFIXES: [&str; 9] = [
    "# AGENTS.md instructions",
    "<user_instructions>",
    "<environment_context>",
    "<user_shell_command>",
    "<turn_aborted>",
    "<subagent_notification>",
    "<skill>",
    "<image",
    "</image",
];
/// A client puts one of these lines between the context that it adds and the text of the user.
const REQUEST_HEADINGS: [&str; 2] = ["\n## My request for Codex:", "\n## My request:"];
const USAGE_KEYS: UsageKeys = UsageKeys {
    input: "input_tokens",
    output: "output_tokens",
    cache_read: "cached_input_tokens",
    cache_write: "cache_write_input_tokens",
};

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let mut titles = read_titles(home);
    let mut paths: Vec<_> = SESSION_DIRECTORIES
        .iter()
        .flat_map(|name| iter_matching_paths(home, &format!("{name}/**/rollout-*.jsonl*")))
        .filter(|path| has_extension(path, "jsonl") || is_compressed(path))
        .collect();
    // The last file of a thread is used: the newest, and of those the uncompressed one.
    paths.sort_by_cached_key(|path| (get_base_name(path), Reverse(path.as_os_str().len())));
    let thread_paths: HashMap<_, _> = paths
        .into_iter()
        .map(|path| (parse_thread_id(&path), path))
        .collect();
    Box::new(thread_paths.into_iter().map(move |(thread_id, path)| {
        let mut descriptor = SessionDescriptor::from_path(thread_id, path);
        descriptor.metadata.title = titles.remove(&descriptor.id).flatten();
        Ok(descriptor)
    }))
}

/// Returns the latest title of each thread, keyed by thread id.
fn read_titles(home: &Path) -> HashMap<String, Option<String>> {
    let mut titles = HashMap::new();
    visit_index_entries(&home.join("session_index.jsonl"), |entry| {
        titles.insert(
            entry["id"].get_text().to_owned(),
            get_nonblank_text(&entry["thread_name"]),
        );
    });
    titles
}

fn parse_thread_id(path: &Path) -> String {
    let base_name = get_base_name(path);
    match base_name.get(FILE_NAME_PREFIX_LENGTH..) {
        Some(suffix) => suffix.split('_').next().unwrap_or(suffix).to_owned(),
        None => base_name,
    }
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let mut reader = CodexReader::default();
    reader.read_file(&descriptor.path, emitter);
    reader.emit_pending_prompts(emitter);
}

#[derive(Default)]
struct CodexReader {
    /// `None` before the first header, which is that of the thread itself.
    ancestry: Option<Ancestry>,
    call_parser: CallParser,
    has_prompt_events: bool,
    /// Prompts from response items. They are emitted only if no event with the prompt follows.
    pending_prompts: Vec<String>,
    turn_id: Option<String>,
    cumulative_usage: Option<Usage>,
    /// The number of parent files that are being read.
    fork_depth: usize,
    /// The number of parent files that have been opened.
    parent_file_count: usize,
}

impl CodexReader {
    fn read_file(&mut self, path: &Path, emitter: &mut RecordEmitter<'_>) {
        visit_values(path, emitter, |line, emitter| {
            self.parse_line(line, path, emitter)
        });
    }

    fn parse_line(
        &mut self,
        line: &LazyValue<'_>,
        path: &Path,
        emitter: &mut RecordEmitter<'_>,
    ) -> LineStatus {
        emitter.set_timestamp(parse_timestamp_ms(&line["timestamp"]));
        let payload = &line["payload"];
        match line["type"].get_text() {
            "session_meta" => self.parse_header(line, path, emitter),
            "turn_context" => {
                emitter.set_model(payload["model"].get_text());
                emitter.set_cwd(payload["cwd"].get_text());
                self.turn_id = get_nonblank_text(&payload["turn_id"]);
                self.start_turn(payload, emitter);
            }
            "event_msg" => self.parse_event(payload, &line["timestamp"], emitter),
            "response_item" => return self.parse_item(payload, emitter),
            "compacted" => emitter.emit_summary(payload["message"].get_text()),
            "token_usage_record" | "world_state" => {}
            // The oldest format has untyped metadata lines, and items without an envelope.
            "" => {
                let is_metadata = line.get_member("instructions").is_some()
                    || line.get_member("record_type").is_some();
                return LineStatus::from_known_flag(is_metadata);
            }
            _ => return self.parse_item(line, emitter),
        }
        LineStatus::Known
    }

    fn parse_header(&mut self, line: &LazyValue<'_>, path: &Path, emitter: &mut RecordEmitter<'_>) {
        let header = &line["payload"];
        emitter.set_cwd(header["cwd"].get_text());
        match &mut self.ancestry {
            // The header of a file that `history_base` refers to does not start a copy.
            Some(_) if self.fork_depth > 0 => {}
            Some(ancestry) => ancestry.add_copied_header(header),
            None => {
                self.ancestry = Some(Ancestry::from_header(line, path));
                let subagent = &header["source"]["subagent"];
                emitter.report.metadata.is_subagent = !subagent.is_null();
                emitter.report.metadata.parent_id =
                    get_nonblank_text(&subagent["thread_spawn"]["parent_thread_id"]);
            }
        }
        let history_base = &header["history_base"];
        if history_base.is_object()
            && emitter.window.filter.is_none()
            && self.parent_file_count < MAX_PARENT_FILE_COUNT
        {
            self.read_parent_history(history_base, path, emitter);
        }
    }

    /// Reads the history that a fork shares with its parent.
    /// A paginated fork does not copy its history: it refers to a prefix of its parent's file.
    fn read_parent_history(
        &mut self,
        history_base: &LazyValue<'_>,
        path: &Path,
        emitter: &mut RecordEmitter<'_>,
    ) {
        let Some(parent_path) = find_parent_file(path, history_base["thread_id"].get_text()) else {
            let message = "the file that contains its earlier history does not exist";
            return emitter.add_problem(Problem::from_code(
                ProblemCode::MissingParent,
                path,
                Some(1),
                message,
            ));
        };
        let window = emitter.window;
        let was_partial = emitter.report.is_partial;
        let history_bytes = get_count(&history_base["end_byte_offset"]);
        emitter.window.end_offset = Some(
            window
                .end_offset
                .map_or(history_bytes, |end| end.min(history_bytes)),
        );
        self.fork_depth += 1;
        self.parent_file_count += 1;
        emitter.is_inherited = true;
        self.read_file(&parent_path, emitter);
        self.emit_pending_prompts(emitter);
        self.fork_depth -= 1;
        // A usage scope does not read the parent, so no scope continues from its state.
        self.cumulative_usage = None;
        self.turn_id = None;
        emitter.is_inherited = self.fork_depth > 0;
        emitter.window = window;
        emitter.report.is_partial = was_partial;
    }

    fn emit_pending_prompts(&mut self, emitter: &mut RecordEmitter<'_>) {
        for prompt in self.pending_prompts.drain(..) {
            emitter.emit_prompt(extract_user_text(&prompt));
        }
    }

    fn parse_event(
        &mut self,
        event: &LazyValue<'_>,
        timestamp: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) {
        match event["type"].get_text() {
            "user_message" => self.parse_prompt_event(event["message"].get_text(), emitter),
            "item_completed" if event["item"]["type"] == "UserMessage" => {
                let text = extract_text(&event["item"]["content"], emitter);
                self.parse_prompt_event(&text, emitter);
            }
            "item_completed" => self.call_parser.parse_outcome(&event["item"], emitter),
            "patch_apply_end" | "exec_command_end" => {
                self.call_parser.parse_outcome(event, emitter)
            }
            "task_started" => self.start_turn(event, emitter),
            "thread_name_updated" => emitter.set_title(event["thread_name"].get_text()),
            "task_complete" => emitter.record_request_error(event["error"]["message"].get_text()),
            "thread_rolled_back" => emitter.rewind_inputs(get_count(&event["num_turns"])),
            "token_count" if event["info"].is_object() => {
                self.record_usage(&event["info"], timestamp, emitter)
            }
            _ => {}
        }
    }

    fn parse_prompt_event(&mut self, text: &str, emitter: &mut RecordEmitter<'_>) {
        self.pending_prompts.clear();
        self.has_prompt_events = true;
        match extract_user_text(text).trim() {
            // An input that has only an image still counts for a rollback.
            "" => emitter.mark_input_start(),
            prompt => emitter.emit_prompt(prompt),
        }
    }

    /// Records the tokens that were used since the previous `token_count` event.
    /// The stored totals are cumulative and often repeated, and a fork inherits them.
    fn record_usage(
        &mut self,
        token_info: &LazyValue<'_>,
        timestamp: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) {
        let total_usage = USAGE_KEYS.parse_cache_inclusive_usage(&token_info["total_token_usage"]);
        let last_usage = USAGE_KEYS.parse_cache_inclusive_usage(&token_info["last_token_usage"]);
        let usage_delta = match self.cumulative_usage.replace(total_usage) {
            Some(previous_usage)
                if previous_usage.get_total_tokens() <= total_usage.get_total_tokens() =>
            {
                total_usage.subtract_usage(&previous_usage)
            }
            _ if last_usage.get_total_tokens() > 0 => last_usage,
            _ => total_usage,
        };
        // The ancestor was billed for these tokens, and the copy has the time of the fork.
        if self.fork_depth > 0 {
            return;
        }
        let turn_id = self.turn_id.as_deref();
        let mut turn_key = turn_id;
        if let Some(ancestry) = &mut self.ancestry {
            let is_inherited = ancestry.consume_total(turn_id, total_usage, emitter.window);
            emitter.is_inherited = ancestry.is_turn_inherited(turn_id, emitter.window);
            if is_inherited {
                return;
            }
            turn_key = turn_key.or(ancestry.get_missing_root_id());
        }
        let request_key = (
            turn_key.unwrap_or_else(|| timestamp.get_text()),
            total_usage.get_prompt_tokens(),
            total_usage.output_tokens,
        );
        emitter.record_usage(request_key, usage_delta, UNKNOWN_COST);
    }

    /// Marks the following records as inherited if the turn that `payload` starts is a copy.
    fn start_turn(&mut self, payload: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        if self.fork_depth == 0
            && let Some(ancestry) = &mut self.ancestry
        {
            let turn_id = payload["turn_id"].as_str();
            emitter.is_inherited = ancestry.is_turn_inherited(turn_id, emitter.window);
        }
    }

    fn parse_item(&mut self, item: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> LineStatus {
        let item_type = item["type"].get_text();
        if item_type == "message" && item["role"] != "assistant" {
            self.parse_input_item(item, emitter);
            return LineStatus::Known;
        }
        self.emit_pending_prompts(emitter);
        match item_type {
            "message" => emitter.emit_text_reply(join_lazy_texts(&item["content"])),
            "reasoning" => emitter.record_omission(OmittedContent::Reasoning),
            "ghost_snapshot" | "compaction" | "additional_tools" => {}
            _ if item_type.ends_with("_call") => self.call_parser.parse_call(item, emitter),
            _ if item_type.ends_with("_output") => self.call_parser.parse_output(item, emitter),
            _ => return LineStatus::Unknown,
        }
        LineStatus::Known
    }

    fn parse_input_item(&mut self, item: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let mut typed_parts = Vec::new();
        if item["role"] == "user" {
            typed_parts = list_texts(&item["content"]);
        }
        typed_parts.retain(|part| !starts_with_any(part, &INJECTED_TEXT_PREFIXES));
        if typed_parts.is_empty() {
            emitter.record_omission(OmittedContent::InjectedMessage);
        } else if !self.has_prompt_events {
            self.pending_prompts.push(typed_parts.join("\n"));
        }
    }
}

/// Removes the context that a client puts before the user's text, such as the open tabs or the
/// attached files. The context starts with a heading or a tag.
fn extract_user_text(prompt: &str) -> &str {
    if starts_with_any(prompt, &["#", "<"])
        && let Some((_, request)) = REQUEST_HEADINGS
            .iter()
            .filter_map(|heading| prompt.split_once(heading))
            .min_by_key(|(context, _)| context.len())
        && !request.trim().is_empty()
    {
        return request;
    }
    prompt
}
