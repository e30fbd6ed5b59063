//! Reads Claude Code sessions.
//!
//! Its homes are the largest, so lines are parsed into borrowing structs, and message content is
//! skipped when only usage is needed.

mod line;
mod line_queue;
mod message_content;
mod messages;
mod user_lines;

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::path::{Path, PathBuf};

use harness_core::Variables;
use harness_session::{DescriptorIterator, SessionDescriptor};
use rayon::prelude::*;

use self::line::{CompleteLine, MetadataLine, MetadataParser, parse_line};
use self::line_queue::{LineQueue, QueuedLine};
use self::messages::{MessageParser, QUEUED_COMMAND_TYPE};
use self::user_lines::classify_line;
use super::format::{IncrementalFormat, SearchGranularity, SessionFormat};
use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::{get_base_name, has_extension, iter_matching_paths};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_lines;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".claude",
        &[HomeVariable::new("CLAUDE_CONFIG_DIR")],
    )],
    file_patterns: &[
        "projects/*/*.jsonl",
        "projects/*/*/subagents/**/*",
        "projects/*/*/tool-results/*",
        "archive/**/*.jsonl",
    ],
    append_only_names: &["*.jsonl", "*.txt"],
    session_directory_entries: &[],
    session_directories: &["projects", "archive"],
    discover_sessions,
    read_session,
    prompt_markers: &PROMPT_MARKERS,
    title_markers: &["-title\""],
    usage_markers: &["\"usage\""],
    search_granularity: SearchGranularity::Line,
    find_output_directory: Some(find_output_directory),
    incremental: Some(IncrementalFormat {
        read_usage: |descriptor, emitter, _| {
            read_session(descriptor, emitter);
            Some(Vec::new())
        },
        user_text_markers: &PROMPT_MARKERS,
        classify_line,
    }),
};

const PROMPT_MARKERS: [&str; 2] = ["\"user\"", QUEUED_COMMAND_TYPE];
/// Fewer files are read faster than a thread is woken.
const MIN_FILES_PER_TASK: usize = 16;

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    // A project can have thousands of sessions, and a glob would stat each several times.
    let project_logs = iter_matching_paths(home, "projects/*").flat_map(describe_project_logs);
    let archived_logs = iter_matching_paths(home, "archive/**/*.jsonl").map(describe_log);
    Box::new(project_logs.chain(archived_logs).map(add_parent).map(Ok))
}

/// Iterates over the logs in the directory `project`, and over those of their subagents.
fn describe_project_logs(project: PathBuf) -> impl Iterator<Item = SessionDescriptor> {
    let entries = fs::read_dir(project).into_iter().flatten().flatten();
    let (directories, files): (Vec<_>, Vec<_>) =
        entries.partition(|entry| entry.file_type().is_ok_and(|file_type| file_type.is_dir()));
    let directory_names: HashSet<_> = directories.iter().map(DirEntry::file_name).collect();
    let describe_entry = |entry: DirEntry| {
        let file_name = PathBuf::from(entry.file_name());
        let stem = file_name.file_stem()?;
        has_extension(&file_name, "jsonl").then(|| SessionDescriptor {
            lacks_auxiliary_directory: !directory_names.contains(stem),
            ..SessionDescriptor::from_entry(get_base_name(&file_name), &entry)
        })
    };
    // In the pool, the caller can hold the lock of a `par_bridge`. A stolen task could wait for it.
    let min_task_length = match rayon::current_thread_index() {
        Some(_) => usize::MAX,
        None => MIN_FILES_PER_TASK,
    };
    let logs: Vec<_> = files
        .into_par_iter()
        .with_min_len(min_task_length)
        .filter_map(describe_entry)
        .collect();
    let subagent_paths = directories
        .into_iter()
        .flat_map(|entry| iter_matching_paths(&entry.path(), "subagents/**/agent-*.jsonl"));
    logs.into_iter().chain(subagent_paths.map(describe_log))
}

fn describe_log(path: PathBuf) -> SessionDescriptor {
    SessionDescriptor::from_path(get_base_name(&path), path)
}

fn add_parent(mut descriptor: SessionDescriptor) -> SessionDescriptor {
    descriptor.metadata.is_subagent = descriptor.id.starts_with("agent-");
    descriptor.metadata.parent_id = find_parent_directory(&descriptor).map(get_base_name);
    descriptor
}

/// Returns `SESSION` for the log of a subagent below `SESSION/subagents`.
fn find_parent_directory(descriptor: &SessionDescriptor) -> Option<&Path> {
    if !descriptor.metadata.is_subagent {
        return None;
    }
    // The search ends at the home, whose own path can have any component.
    let mut directories = descriptor.path.ancestors().take_while(|directory| {
        let mut names = FORMAT.session_directories.iter();
        !names.any(|name| directory.ends_with(name))
    });
    directories
        .find(|directory| directory.ends_with("subagents"))?
        .parent()
}

/// A session and its subagents share one directory.
fn find_output_directory(descriptor: &SessionDescriptor) -> Option<PathBuf> {
    let session_directory = match find_parent_directory(descriptor) {
        Some(directory) => directory.to_owned(),
        None => descriptor.path.with_extension(""),
    };
    Some(session_directory.join("tool-results"))
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let mut reader = ClaudeReader::default();
    visit_lines(&descriptor.path, emitter, |json, emitter| {
        reader.read_line(json, emitter)
    });
    reader.queue.close_queue();
    reader.parse_queued_lines(emitter);
}

#[derive(Default)]
struct ClaudeReader {
    metadata_parser: MetadataParser,
    message_parser: MessageParser,
    queue: LineQueue,
}

impl ClaudeReader {
    fn read_line(
        &mut self,
        json: &[u8],
        emitter: &mut RecordEmitter<'_>,
    ) -> serde_json::Result<LineStatus> {
        if emitter.window.is_usage_only {
            let line: MetadataLine<'_> = parse_line(json, emitter.window)?;
            self.metadata_parser.parse_line(&line, emitter);
            return Ok(line.get_status());
        }
        let mut line: CompleteLine<'_> = parse_line(json, emitter.window)?;
        // The parent of the first line is in another file, or before the window.
        let is_early = emitter.has_nodes() && emitter.is_node_missing(line.get_parent_uuid());
        if is_early || !self.queue.is_empty() {
            self.queue.push_line(QueuedLine {
                json: json.to_owned(),
                line_number: emitter.line_number,
                uuid: line.get_uuid().to_owned(),
                parent_uuid: line.get_parent_uuid().to_owned(),
            });
            self.parse_queued_lines(emitter);
        } else {
            self.emit_line(&mut line, json, emitter);
        }
        Ok(line.get_status())
    }

    fn parse_queued_lines(&mut self, emitter: &mut RecordEmitter<'_>) {
        while let Some(queued_line) = self.queue.pop_line(|uuid| emitter.is_node_missing(uuid)) {
            emitter.line_number = queued_line.line_number;
            // It was parsed successfully before it was queued.
            if let Ok(mut line) = parse_line(&queued_line.json, emitter.window) {
                self.emit_line(&mut line, &queued_line.json, emitter);
            }
        }
    }

    fn emit_line(
        &mut self,
        line: &mut CompleteLine<'_>,
        json: &[u8],
        emitter: &mut RecordEmitter<'_>,
    ) {
        let is_new = emitter.accept_node(line.get_uuid(), line.get_parent_uuid());
        self.metadata_parser.parse_line(line, emitter);
        if is_new {
            self.message_parser.parse_line(line, json, emitter);
        }
    }
}
