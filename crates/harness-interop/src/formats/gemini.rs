//! Reads Gemini CLI sessions.
//!
//! Gemini appends a recent message again whenever it changes, so the latest messages are buffered,
//! and only the final version of each is emitted.

use std::collections::{HashMap, HashSet, VecDeque};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use harness_core::input::CONFIG_FILE_LIMIT;
use harness_core::text::{LazyDocument, LazyValue};
use harness_core::{Usage, Variables};
use harness_session::{
    BoundedRead, DescriptorIterator, OmittedContent, Problem, SessionDescriptor,
    compute_stable_hash,
};

use super::content::{contains_nonzero_exit_status, extract_text, list_texts, starts_with_any};
use super::format::{SearchGranularity, SessionFormat};
use super::json::{get_count, get_nonblank_text, parse_timestamp_ms};
use crate::document_outline::DocumentOutline;
use crate::emitter::{
    ConversationPosition, LineStatus, RecordEmitter, RecordedChanges, UNKNOWN_COST,
};
use crate::files::{get_base_name, has_extension, iter_matching_paths, read_document};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_lines;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".gemini",
        &[HomeVariable::new("GEMINI_CLI_HOME").with_subpath(".gemini")],
    )],
    file_patterns: &[
        "tmp/*/chats/**/*.json*",
        "tmp/*/tool-outputs/*/*",
        "tmp/*/.project_root",
        "projects.json",
    ],
    append_only_names: &["*.jsonl"],
    session_directory_entries: &[],
    session_directories: &["tmp"],
    discover_sessions,
    read_session,
    prompt_markers: &["\"user\""],
    title_markers: &["\"summary\""],
    usage_markers: &["\"tokens\""],
    search_granularity: SearchGranularity::File,
    find_output_directory: Some(find_output_directory),
    incremental: None,
};

const CHATS_DIRECTORY_NAME: &str = "chats";
/// Both file formats have the session id within this many bytes of their start.
const SESSION_ID_WINDOW_BYTES: u64 = 512;
/// A message is final once this many bytes, and this many messages, follow it.
const MAX_BUFFERED_BYTES: usize = 8 << 20;
const MIN_BUFFERED_ENTRY_COUNT: usize = 4;
const CONTROL_LINE_KEYS: [&str; 4] = ["sessionId", "$set", "$patch", "$rewindTo"];
const INJECTED_TEXT_PREFIXES: [&str; 5] = [
    "<session_context>",
    "<hook_context>",
    "?",
    "I ran the following shell command:",
    "System: Please continue",
];
const REFERENCED_FILES_HEADING: &str = "--- Content from referenced files ---";

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let project_registry = read_document(&home.join("projects.json")).unwrap_or_default();
    // Resuming a `.json` session creates a `.jsonl` file with the same id, which replaces it here.
    let sessions_by_id: HashMap<_, _> = ["tmp/*/chats/**/*.json", "tmp/*/chats/**/*.jsonl"]
        .into_iter()
        .flat_map(|pattern| iter_matching_paths(home, pattern))
        .filter_map(|path| create_descriptor(path, &project_registry))
        .map(|descriptor| (descriptor.id.clone(), descriptor))
        .collect();
    Box::new(sessions_by_id.into_values().map(Ok))
}

fn create_descriptor(path: PathBuf, project_registry: &LazyValue<'_>) -> Option<SessionDescriptor> {
    let chats_directory = find_chats_directory(&path)?;
    let cwd = read_project_cwd(chats_directory.parent()?, project_registry);
    let is_subagent = path.parent()? != chats_directory;
    let parent_id = is_subagent.then_some(path.parent()?).map(get_base_name);
    let session_id = read_session_id(&path).unwrap_or_else(|| get_base_name(&path));
    let mut descriptor = SessionDescriptor::from_path(session_id, path);
    descriptor.metadata.cwd = cwd;
    descriptor.metadata.is_subagent = is_subagent;
    descriptor.metadata.parent_id = parent_id;
    Some(descriptor)
}

fn find_chats_directory(log_path: &Path) -> Option<&Path> {
    log_path
        .ancestors()
        .find(|directory| directory.ends_with(CHATS_DIRECTORY_NAME))
}

fn find_output_directory(descriptor: &SessionDescriptor) -> Option<PathBuf> {
    // The id comes from the log, so it must not select another directory.
    if descriptor.id.contains(std::path::is_separator) {
        return None;
    }
    let project_directory = find_chats_directory(&descriptor.path)?.parent()?;
    Some(project_directory.join(format!("tool-outputs/session-{}", descriptor.id)))
}

fn read_project_cwd(project_directory: &Path, project_registry: &LazyValue<'_>) -> Option<String> {
    if let Ok(cwd) = CONFIG_FILE_LIMIT.read_file_text(&project_directory.join(".project_root")) {
        return Some(cwd.trim().to_owned());
    }
    let mut projects = project_registry["projects"].iter_members();
    let (cwd, _) = projects.find(|(_, name)| project_directory.ends_with(name.get_text()))?;
    Some(cwd.to_owned())
}

fn read_session_id(path: &Path) -> Option<String> {
    // Opening a FIFO would block.
    if !path.is_file() {
        return None;
    }
    let mut bytes = Vec::new();
    File::open(path)
        .ok()?
        .take(SESSION_ID_WINDOW_BYTES)
        .read_to_end(&mut bytes)
        .ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let (_, after_key) = text.split_once("\"sessionId\"")?;
    after_key.split('"').nth(1).map(String::from)
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let path = &descriptor.path;
    let mut collector = EntryCollector::default();
    if has_extension(path, "json") {
        if let Err(error) = collector.add_document(path, emitter) {
            emitter.add_problem(Problem::from_read_error(path, error));
        }
    } else {
        visit_lines(path, emitter, |json, emitter| {
            let line = LazyDocument::from_strict_json(json)?;
            Ok(collector.add_line(&line, json.len(), emitter))
        });
    }
    while !collector.buffered_entries.is_empty() {
        collector.emit_oldest_entry(emitter);
    }
}

/// The final version of a message, or a rewind.
struct Entry {
    /// The line of its first version.
    line_number: Option<u64>,
    size_bytes: usize,
    value: LazyDocument<'static>,
}

#[derive(Default)]
struct EntryCollector {
    /// The entries that have not been emitted.
    buffered_entries: VecDeque<Entry>,
    buffered_bytes: usize,
    /// One for each entry that has been emitted.
    positions_before_entry: Vec<ConversationPosition>,
    /// One for each entry: the result of [`hash_prompt`].
    prompt_hashes: Vec<u64>,
    /// Indexes among all entries, keyed by the hash of the message id.
    entry_indexes: HashMap<u64, usize>,
    parser: MessageParser,
}

impl EntryCollector {
    fn add_document(&mut self, path: &Path, emitter: &mut RecordEmitter<'_>) -> io::Result<()> {
        let outline = DocumentOutline::read_file(path)?;
        let status = self.add_line(&outline.root.fields, /* size_bytes */ 0, emitter);
        emitter.count_line(status);
        outline.visit_items(&outline.root, "messages", &mut |message, size_bytes| {
            self.add_entry(message, size_bytes, /* line_number */ None);
            self.emit_final_entries(emitter);
        })
    }

    /// Adds one line of a `.jsonl` file, or the fields of a `.json` document.
    fn add_line(
        &mut self,
        line: &LazyValue<'_>,
        size_bytes: usize,
        emitter: &mut RecordEmitter<'_>,
    ) -> LineStatus {
        let header = line.get_member("$set").unwrap_or(line);
        emitter.set_title(header["summary"].get_text());
        emitter.set_timestamp(parse_timestamp_ms(&header["lastUpdated"]));
        emitter.report.metadata.is_subagent |= header["kind"] == "subagent";
        self.register_renamed_messages(&line["$set"]["messages"]);
        let is_control_line = line.get_member("type").is_none()
            && CONTROL_LINE_KEYS
                .iter()
                .any(|key| line.get_member(key).is_some());
        let status = LineStatus::from_known_flag(is_control_line || is_message(line));
        if line["messages"].is_array() {
            let messages = line["messages"].iter_items();
            let message_bytes = size_bytes / messages.clone().count().max(1);
            for message in messages {
                self.add_entry(message, message_bytes, emitter.line_number);
            }
        } else {
            self.add_entry(line, size_bytes, emitter.line_number);
        }
        self.emit_final_entries(emitter);
        status
    }

    fn emit_final_entries(&mut self, emitter: &mut RecordEmitter<'_>) {
        while self.buffered_bytes > MAX_BUFFERED_BYTES
            && self.buffered_entries.len() > MIN_BUFFERED_ENTRY_COUNT
        {
            self.emit_oldest_entry(emitter);
        }
    }

    fn add_entry(&mut self, value: &LazyValue<'_>, size_bytes: usize, line_number: Option<u64>) {
        if !is_message(value) && !value["$rewindTo"].is_string() {
            return;
        }
        if let Some(message_id) = get_nonblank_text(&value["id"]) {
            let entry_index = *self
                .entry_indexes
                .entry(compute_stable_hash(message_id.as_str()))
                .or_insert(self.prompt_hashes.len());
            if let Some(prompt_hash) = self.prompt_hashes.get_mut(entry_index) {
                *prompt_hash = hash_prompt(value);
                if let Some(buffer_index) =
                    entry_index.checked_sub(self.positions_before_entry.len())
                    && let Some(entry) = self.buffered_entries.get_mut(buffer_index)
                {
                    self.buffered_bytes = self.buffered_bytes - entry.size_bytes + size_bytes;
                    entry.size_bytes = size_bytes;
                    entry.value = value.to_document();
                }
                return;
            }
        }
        self.prompt_hashes.push(hash_prompt(value));
        self.buffered_bytes += size_bytes;
        self.buffered_entries.push_back(Entry {
            line_number,
            size_bytes,
            value: value.to_document(),
        });
    }

    /// Maps the new ids of `retained_messages` to their entries.
    ///
    /// A compression assigns new ids to the messages that it retains, and a later rewind uses
    /// those. Each is matched, from the end, to the last entry with the same prompt text.
    fn register_renamed_messages(&mut self, retained_messages: &LazyValue<'_>) {
        let renamed_messages: Vec<_> = retained_messages
            .iter_items()
            .filter(|message| !self.entry_indexes.contains_key(&hash_message_id(message)))
            .collect();
        if renamed_messages.is_empty() {
            return;
        }
        let mut indexes_by_prompt: HashMap<u64, Vec<usize>> = HashMap::new();
        for (entry_index, &prompt_hash) in self.prompt_hashes.iter().enumerate() {
            indexes_by_prompt
                .entry(prompt_hash)
                .or_default()
                .push(entry_index);
        }
        for message in renamed_messages.into_iter().rev() {
            if let Some(entry_index) = indexes_by_prompt
                .get_mut(&hash_prompt(message))
                .and_then(Vec::pop)
            {
                self.entry_indexes
                    .insert(hash_message_id(message), entry_index);
            }
        }
    }

    fn emit_oldest_entry(&mut self, emitter: &mut RecordEmitter<'_>) {
        let Some(entry) = self.buffered_entries.pop_front() else {
            return;
        };
        let value = &entry.value;
        self.buffered_bytes -= entry.size_bytes;
        emitter.line_number = entry.line_number;
        emitter.set_timestamp(parse_timestamp_ms(&value["timestamp"]));
        self.positions_before_entry.push(emitter.get_position());
        if let Some(message_id) = value["$rewindTo"].as_str() {
            let entry_index = self.entry_indexes.get(&compute_stable_hash(message_id));
            let position = entry_index.and_then(|&index| self.positions_before_entry.get(index));
            // A rewind to an unknown message clears the conversation.
            emitter.emit_rewind(position.copied().unwrap_or_default());
        } else if value["type"] == "user" {
            self.parser.parse_user_message(value, emitter);
        } else if value["type"] == "gemini" {
            self.parser.parse_model_message(value, emitter);
        }
    }
}

fn is_message(value: &LazyValue<'_>) -> bool {
    value["id"].is_string() && value["type"].is_string() && value.get_member("content").is_some()
}

fn hash_message_id(message: &LazyValue<'_>) -> u64 {
    compute_stable_hash(message["id"].get_text())
}

/// Hashes the text of a user message. All other messages have one hash.
fn hash_prompt(message: &LazyValue<'_>) -> u64 {
    compute_stable_hash(
        (message["type"] == "user").then(|| list_texts(&message["content"]).concat()),
    )
}

#[derive(Default)]
struct MessageParser {
    /// A result is stored both with its call and as a user message, and either can be missing.
    completed_call_hashes: HashSet<u64>,
}

impl MessageParser {
    fn parse_user_message(&mut self, message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let content = &message["content"];
        if iter_function_responses(content).next().is_some() {
            // Gemini does not record whether the user or a tool wrote the text beside a result.
            if !list_texts(content).is_empty() {
                emitter.record_omission(OmittedContent::InjectedMessage);
            }
            return self.parse_function_responses(
                content,
                /* call */ Default::default(),
                emitter,
            );
        }
        let display_content = &message["displayContent"];
        let typed_content = if display_content.is_null() {
            content
        } else {
            display_content
        };
        let text = extract_text(typed_content, emitter);
        if starts_with_any(&text, &INJECTED_TEXT_PREFIXES) {
            emitter.record_omission(OmittedContent::InjectedMessage);
        } else if text.starts_with('/') {
            emitter.emit_slash_command(&text);
        } else {
            emitter.emit_prompt(
                text.split(REFERENCED_FILES_HEADING)
                    .next()
                    .unwrap_or_default(),
            );
        }
    }

    fn parse_model_message(&mut self, message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        emitter.set_model(message["model"].get_text());
        let text = extract_text(&message["content"], emitter);
        emitter.emit_text_reply(text);
        for _ in message["thoughts"].iter_items() {
            emitter.record_omission(OmittedContent::Reasoning);
        }
        emitter.record_usage(
            message["id"].get_text(),
            parse_usage(&message["tokens"]),
            UNKNOWN_COST,
        );
        for call in message["toolCalls"].iter_items() {
            emitter.emit_call(
                call["id"].get_text(),
                call["name"].get_text(),
                &call["args"],
            );
            self.parse_function_responses(&call["result"], call, emitter);
            // A call that was cancelled before it ran can lack a result.
            if is_failed_call(call) && !call["result"].has_items() {
                let call_id = call["id"].get_text();
                self.completed_call_hashes
                    .insert(compute_stable_hash(call_id));
                let output = call["resultDisplay"]
                    .as_str()
                    .unwrap_or(call["status"].get_text());
                let has_failed = true;
                emitter.emit_result(call_id, output.to_owned(), has_failed);
            }
        }
    }

    /// `call` is the call that contains `parts`, or null if they are in a user message.
    fn parse_function_responses(
        &mut self,
        parts: &LazyValue<'_>,
        call: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) {
        for response in iter_function_responses(parts) {
            let call_id = response["id"].get_text();
            if !self
                .completed_call_hashes
                .insert(compute_stable_hash(call_id))
            {
                continue;
            }
            let body = &response["response"];
            let output = get_nonblank_text(&body["output"])
                .or_else(|| get_nonblank_text(&body["error"]))
                .unwrap_or_default();
            let has_failed = is_failed_call(call)
                || !body["error"].is_null()
                || contains_nonzero_exit_status(&output, "Exit Code:");
            let changes = parse_changes(&call["resultDisplay"]);
            emitter.emit_result_with_changes(call_id, output, has_failed, changes);
        }
    }
}

fn is_failed_call(call: &LazyValue<'_>) -> bool {
    matches!(call["status"].get_text(), "error" | "cancelled")
}

/// Parses the `resultDisplay` of a call, which has a diff if the call wrote a file.
fn parse_changes(display: &LazyValue<'_>) -> RecordedChanges {
    let diff = get_nonblank_text(&display["fileDiff"]);
    let mut paths = Vec::new();
    if diff.is_some() {
        paths.extend(get_nonblank_text(&display["filePath"]));
    }
    RecordedChanges { paths, diff }
}

fn iter_function_responses<'a>(
    parts: &'a LazyValue<'_>,
) -> impl Iterator<Item = &'a LazyValue<'a>> {
    parts
        .iter_items()
        .filter_map(|part| part.get_member("functionResponse"))
}

/// Parses the token counts of a message.
/// The stored input includes the cached tokens, and the stored output excludes reasoning.
fn parse_usage(counts: &LazyValue<'_>) -> Usage {
    let cache_read_tokens = get_count(&counts["cached"]);
    Usage {
        input_tokens: get_count(&counts["input"]).saturating_sub(cache_read_tokens),
        output_tokens: get_count(&counts["output"]).saturating_add(get_count(&counts["thoughts"])),
        cache_read_tokens,
        ..Usage::default()
    }
}
