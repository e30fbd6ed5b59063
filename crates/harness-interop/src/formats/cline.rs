//! Reads the sessions of Cline's CLI and SDK. Each is a directory with a manifest, and one
//! document of messages for the session and for each of its subagents.

use std::path::{Path, PathBuf};

use harness_core::Variables;
use harness_core::text::{LazyDocument, LazyValue};
use harness_session::{DescriptorIterator, OmittedContent, SessionDescriptor};
use itertools::Itertools;

use super::content::{extract_text, join_texts, list_texts, record_omitted_parts};
use super::format::{SearchGranularity, SessionFormat};
use super::json::{UsageKeys, get_nonblank_text, parse_timestamp_ms};
use crate::array_items::visit_array_items;
use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::{has_extension, iter_matching_paths, read_document};
use crate::home::{HomeLocation, HomeVariable};

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".cline",
        &[
            HomeVariable::new("CLINE_SESSION_DATA_DIR"),
            HomeVariable::new("CLINE_DATA_DIR"),
            HomeVariable::new("CLINE_DIR"),
        ],
    )],
    // A session id starts with a number, which excludes `settings/providers.json`.
    file_patterns: &[
        "data/sessions/*/*.json",
        "sessions/*/*.json",
        "[0-9]*/*.json",
    ],
    append_only_names: &[],
    session_directory_entries: &["{id}.messages.json"],
    session_directories: &["sessions"],
    discover_sessions,
    read_session,
    prompt_markers: &[],
    title_markers: &[],
    usage_markers: &[],
    search_granularity: SearchGranularity::File,
    find_output_directory: None,
    incremental: None,
};

const MESSAGES_FILE_SUFFIX: &str = ".messages.json";
/// Each variable names another level of `~/.cline/data/sessions`, so a home can be any of them.
const SESSION_DIRECTORY_PATTERNS: [&str; 3] = ["data/sessions/*", "sessions/*", "*"];
const BLOCK_TYPES: [&str; 7] = [
    "file",
    "image",
    "redacted_thinking",
    "text",
    "thinking",
    "tool_result",
    "tool_use",
];

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let paths = SESSION_DIRECTORY_PATTERNS
        .into_iter()
        .flat_map(move |pattern| {
            iter_matching_paths(home, &format!("{pattern}/*{MESSAGES_FILE_SUFFIX}"))
        });
    Box::new(paths.filter_map(create_descriptor).map(Ok))
}

fn create_descriptor(path: PathBuf) -> Option<SessionDescriptor> {
    let session_id = path.parent()?.file_name()?.to_str()?;
    let base_name = path
        .file_name()?
        .to_str()?
        .strip_suffix(MESSAGES_FILE_SUFFIX)?;
    let manifest =
        read_document(&path.with_file_name(format!("{session_id}.json"))).unwrap_or_default();
    let mut descriptor = SessionDescriptor::from_path(session_id, path.clone());
    let metadata = &mut descriptor.metadata;
    metadata.cwd = get_nonblank_text(&manifest["cwd"]);
    if base_name == session_id {
        metadata.title = get_nonblank_text(&manifest["metadata"]["title"]);
        // The messages of a fork have the times of its parent, so only this orders the two.
        metadata.started_ms = parse_timestamp_ms(&manifest["started_at"]);
        if manifest["status"] == "completed" {
            metadata.updated_ms = parse_timestamp_ms(&manifest["ended_at"]);
        }
    } else {
        metadata.is_subagent = true;
        metadata.parent_id = Some(session_id.to_owned());
        descriptor.id = format!("{base_name}-{session_id}");
    }
    Some(descriptor)
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    // Format detection would otherwise parse the first line of every log, whatever its size.
    if has_extension(&descriptor.path, "jsonl") {
        return;
    }
    visit_array_items(&descriptor.path, "messages", emitter, parse_message);
}

fn parse_message(message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> LineStatus {
    let role = message["role"].get_text();
    if !matches!(role, "user" | "assistant") || !message["id"].is_string() {
        return LineStatus::Unknown;
    }
    if !emitter.accept_node(message["id"].get_text(), "") {
        return LineStatus::Known;
    }
    emitter.set_timestamp(parse_timestamp_ms(&message["ts"]));
    let content = &message["content"];
    let metadata = &message["metadata"];
    match metadata["displayRole"].get_text() {
        _ if metadata["kind"] == "compaction_summary" => {
            emitter.emit_summary(metadata["summary"].get_text());
        }
        "error" => emitter.record_request_error(&join_texts(content)),
        "system" | "status" => emitter.record_omission(OmittedContent::InjectedMessage),
        _ if role == "user" => parse_user_message(content, emitter),
        _ => parse_reply(message, emitter),
    }
    let is_known_block = |block: &LazyValue<'_>| BLOCK_TYPES.contains(&block["type"].get_text());
    LineStatus::from_known_flag(content.iter_items().all(is_known_block))
}

/// Returns the text blocks of `content`, without attached files and results.
fn extract_message_text(content: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) -> String {
    record_omitted_parts(content, emitter);
    if let Some(text) = content.as_str() {
        return text.to_owned();
    }
    let text_blocks = content.iter_items().filter(|block| block["type"] == "text");
    text_blocks.flat_map(list_texts).join("\n")
}

fn parse_user_message(content: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let mut has_result = false;
    for block in content.iter_items() {
        if block["type"] == "tool_result" {
            has_result = true;
            parse_result(block, emitter);
        }
    }
    let text = extract_typed_text(&extract_message_text(content, emitter));
    if !has_result {
        emitter.emit_prompt(&text);
    } else if !text.is_empty() {
        emitter.emit_user_message(&text);
    }
}

/// Removes the elements in which Cline wraps a prompt or a slash command, and its mode notices.
fn extract_typed_text(text: &str) -> String {
    let mut text = text.trim();
    loop {
        if let Some(element) = parse_leading_element(text, "mode_notice") {
            text = element.following_text.trim_start();
        } else if let Some(element) = parse_leading_element(text, "user_input") {
            text = element.content.trim();
        } else if let Some(element) = parse_leading_element(text, "user_command") {
            let name = element.attributes.split('"').nth(1).unwrap_or_default();
            return format!("/{name} {}", element.content.trim());
        } else {
            return text.to_owned();
        }
    }
}

struct Element<'a> {
    attributes: &'a str,
    content: &'a str,
    following_text: &'a str,
}

fn parse_leading_element<'a>(text: &'a str, tag: &str) -> Option<Element<'a>> {
    let (attributes, after_start_tag) =
        text.strip_prefix('<')?.strip_prefix(tag)?.split_once('>')?;
    let (content, following_text) = after_start_tag.split_once(&format!("</{tag}>"))?;
    Some(Element {
        attributes,
        content,
        following_text,
    })
}

fn parse_reply(message: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let content = &message["content"];
    emitter.set_model(message["modelInfo"]["id"].get_text());
    let text = extract_message_text(content, emitter);
    emitter.emit_text_reply(&text);
    let metrics = &message["metrics"];
    // A fork copies messages with their ids.
    emitter.record_usage(
        message["id"].get_text(),
        UsageKeys::CAMEL_CASE.parse_cache_inclusive_usage(metrics),
        metrics["cost"].as_f64(),
    );
    for block in content.iter_items() {
        if block["type"] == "tool_use" {
            emitter.emit_call(
                block["id"].get_text(),
                block["name"].get_text(),
                &block["input"],
            );
        }
    }
}

/// A built-in tool returns an array of operations, or one operation as a JSON string. It reports a
/// failure only in the operation.
fn parse_result(block: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let content = &block["content"];
    let parsed_content = LazyDocument::from_json(content.get_text().as_bytes()).unwrap_or_default();
    let parts = if content.is_array() {
        content.iter_items().collect()
    } else if is_operation(&parsed_content) {
        vec![&*parsed_content]
    } else {
        vec![content]
    };
    record_omitted_parts(content, emitter);
    let mut has_failed = block["is_error"] == true;
    let mut texts = Vec::new();
    for part in parts {
        if is_operation(part) {
            has_failed |= part["success"] == false;
            texts.push(extract_text(&part["result"], emitter));
            texts.push(join_texts(&part["error"]));
        } else {
            texts.push(join_texts(part));
        }
    }
    texts.retain(|text| !text.is_empty());
    emitter.emit_result(
        block["tool_use_id"].get_text(),
        texts.join("\n"),
        has_failed,
    );
}

fn is_operation(value: &LazyValue<'_>) -> bool {
    value["success"].as_bool().is_some() && value["query"].is_string()
}
