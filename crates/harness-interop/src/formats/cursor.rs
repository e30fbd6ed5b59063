//! Reads Cursor's agent transcripts. They have no call ids, results, models or usage, and only
//! recent versions have the time of a prompt.

use std::path::{Path, PathBuf};

use harness_core::Variables;
use harness_core::text::{LazyDocument, LazyValue};
use harness_session::{DescriptorIterator, OmittedContent, SessionDescriptor, compute_stable_hash};
use jiff::civil::DateTime;
use jiff::tz::Offset;

use super::content::{extract_element, extract_text, unwrap_user_query};
use super::format::{SearchGranularity, SessionFormat};
use super::json::get_nonblank_text;
use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::{get_base_name, iter_matching_paths, read_document};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_lines;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".cursor",
        &[
            HomeVariable::new("CURSOR_DATA_DIR"),
            HomeVariable::new("CURSOR_CONFIG_DIR"),
        ],
    )],
    file_patterns: &[
        "projects/*/agent-transcripts/**/*.jsonl",
        "projects/*/.workspace-trusted",
    ],
    append_only_names: &[],
    session_directory_entries: &["{id}.jsonl"],
    session_directories: &["projects"],
    discover_sessions,
    read_session,
    prompt_markers: &["\"user\""],
    title_markers: &[],
    usage_markers: &[],
    search_granularity: SearchGranularity::Line,
    find_output_directory: None,
    incremental: None,
};

/// Replaces the reasoning at the end of a reply.
const REASONING_PLACEHOLDER: &str = "[REDACTED]";

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let project_directories = iter_matching_paths(home, "projects/*");
    Box::new(project_directories.flat_map(iter_project_sessions).map(Ok))
}

fn iter_project_sessions(project_directory: PathBuf) -> impl Iterator<Item = SessionDescriptor> {
    // Only the CLI writes this file. The directory's name cannot be decoded unambiguously.
    let trust = read_document(&project_directory.join(".workspace-trusted")).unwrap_or_default();
    let cwd = get_nonblank_text(&trust["workspacePath"]);
    let encoded_cwd = project_directory
        .file_name()
        .map(|name| name.to_string_lossy().into_owned());
    iter_matching_paths(&project_directory, "agent-transcripts/**/*.jsonl")
        .filter_map(create_descriptor)
        .map(move |mut descriptor| {
            descriptor.metadata.cwd.clone_from(&cwd);
            descriptor.metadata.encoded_cwd.clone_from(&encoded_cwd);
            descriptor
        })
}

/// Returns `None` for `ID.jsonl` if a newer version has continued it as `ID/ID.jsonl`.
fn create_descriptor(path: PathBuf) -> Option<SessionDescriptor> {
    let session_id = get_base_name(&path);
    let directory = path.parent()?;
    if directory.join(&session_id).join(path.file_name()?).exists() {
        return None;
    }
    let mut parent_id = None;
    if directory.ends_with("subagents") {
        parent_id = directory.parent().map(get_base_name);
    }
    let mut descriptor = SessionDescriptor::from_path(session_id, path);
    descriptor.metadata.is_subagent = parent_id.is_some();
    descriptor.metadata.parent_id = parent_id;
    Some(descriptor)
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let mut reader = TranscriptReader {
        session_hash: compute_stable_hash(descriptor.id.as_str()),
        call_count: 0,
    };
    visit_lines(&descriptor.path, emitter, |json, emitter| {
        if emitter.window.is_usage_only && memchr::memmem::find(json, b"<timestamp>").is_none() {
            return Ok(LineStatus::Known);
        }
        let line = LazyDocument::from_strict_json(json)?;
        Ok(reader.parse_line(&line, emitter))
    });
}

struct TranscriptReader {
    /// Makes call ids differ between sessions, because `blame` treats equal ids as copies.
    session_hash: u64,
    call_count: u64,
}

impl TranscriptReader {
    fn parse_line(&mut self, line: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> LineStatus {
        emitter.set_timestamp(None);
        let content = &line["message"]["content"];
        match line["role"].get_text() {
            "user" if !content.is_null() => parse_prompt(content, emitter),
            "assistant" if !content.is_null() => self.parse_reply(content, emitter),
            "" if line["type"] == "turn_ended" => {
                if line["status"] == "error" {
                    emitter.record_request_error(line["error"].get_text());
                }
            }
            _ => return LineStatus::Unknown,
        }
        LineStatus::Known
    }

    fn parse_reply(&mut self, content: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
        let text = extract_text(content, emitter);
        match text.trim_end().strip_suffix(REASONING_PLACEHOLDER) {
            Some(visible_text) => {
                emitter.record_omission(OmittedContent::Reasoning);
                emitter.emit_text_reply(visible_text.trim_end());
            }
            None => emitter.emit_text_reply(&*text),
        }
        for block in content.iter_items() {
            if block["type"] == "tool_use" {
                self.call_count += 1;
                let call_id = format!("call-{:x}-{}", self.session_hash, self.call_count);
                emitter.emit_call(&call_id, block["name"].get_text(), &block["input"]);
                emitter.emit_unrecorded_result(&call_id);
            }
        }
    }
}

fn parse_prompt(content: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let text = extract_text(content, emitter);
    if let Some((injected_text, _)) = text.split_once("<user_query>") {
        let time_text = extract_element(injected_text, "timestamp");
        emitter.set_timestamp(time_text.and_then(parse_prompt_time_ms));
    }
    emitter.emit_prompt(unwrap_user_query(&text));
}

/// Parses a time such as `Tuesday, Jul 21, 2026, 1:11 PM (UTC+5:30)`.
fn parse_prompt_time_ms(text: &str) -> Option<u64> {
    let (local_text, offset_text) = text.strip_suffix(')')?.split_once(" (UTC")?;
    let local_time = DateTime::strptime("%A, %b %d, %Y, %I:%M %p", local_text).ok()?;
    let timestamp = parse_offset(offset_text)?.to_timestamp(local_time).ok()?;
    timestamp.as_millisecond().try_into().ok()
}

/// Parses `+5:30`, `-7`, or the empty string for UTC.
fn parse_offset(text: &str) -> Option<Offset> {
    if text.is_empty() {
        return Some(Offset::UTC);
    }
    let (hour_text, minute_text) = text.split_once(':').unwrap_or((text, "0"));
    let hours = i32::from(hour_text.parse::<i8>().ok()?);
    let minutes = i32::from(minute_text.parse::<u8>().ok()?);
    Offset::from_seconds((hours * 60 + hours.signum() * minutes) * 60).ok()
}
