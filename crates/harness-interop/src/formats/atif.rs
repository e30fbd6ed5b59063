//! Reads files in version 1 of the Agent Trajectory Interchange Format.
//!
//! A file is one JSON document, which can embed the trajectories of subagents. No agent has a home
//! for such files, so they are read only by path.

use std::ops::ControlFlow;
use std::path::Path;
use std::{io, iter};

use harness_core::Usage;
use harness_core::text::LazyValue;
use harness_session::{OmittedContent, Problem, SessionDescriptor};
use memchr::memmem;

use super::content::extract_text;
use super::format::{SearchGranularity, SessionFormat};
use super::json::{get_count, get_first_field, parse_iso_ms};
use crate::document_outline::{DocumentOutline, OutlineNode};
use crate::emitter::{LineStatus, RecordEmitter};
use crate::files::visit_blocks;
use crate::window::Window;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[],
    file_patterns: &[],
    append_only_names: &[],
    session_directory_entries: &[],
    session_directories: &[],
    discover_sessions: |_, _| Box::new(iter::empty()),
    read_session,
    prompt_markers: &[],
    title_markers: &[],
    usage_markers: &[],
    search_granularity: SearchGranularity::Unfiltered,
    find_output_directory: None,
    incremental: None,
};

const SCHEMA_VERSION_PREFIX: &str = "ATIF-v1.";
/// With both quotes, this cannot be part of a string.
const SCHEMA_VERSION_KEY: &str = "\"schema_version\"";
/// The version must be on a line that starts within this many bytes.
const VERSION_WINDOW_BYTES: u64 = 1 << 20;

/// Whether the file can be a trajectory. Detection tries every format on every path, and parsing a
/// large log as one document would load all of it.
fn has_version_field(path: &Path) -> bool {
    let mut has_version = false;
    let mut read_bytes = 0;
    drop(visit_blocks(path, Window::FULL_FILE, |block| {
        has_version = memmem::find(block, SCHEMA_VERSION_KEY.as_bytes()).is_some()
            && memmem::find(block, SCHEMA_VERSION_PREFIX.as_bytes()).is_some();
        read_bytes += block.len() as u64;
        if has_version || read_bytes > VERSION_WINDOW_BYTES {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    }));
    has_version
}

/// Returns the embedded trajectory with `trajectory_id`, at any depth.
fn find_subagent<'a>(parent: &'a OutlineNode, trajectory_id: &str) -> Option<&'a OutlineNode> {
    parent.children.iter().find_map(|subagent| {
        if subagent.fields["trajectory_id"] == trajectory_id {
            return Some(subagent);
        }
        find_subagent(subagent, trajectory_id)
    })
}

fn find_trajectory<'a>(
    root: &'a OutlineNode,
    descriptor: &SessionDescriptor,
) -> Option<&'a OutlineNode> {
    if !root.fields["schema_version"]
        .get_text()
        .starts_with(SCHEMA_VERSION_PREFIX)
    {
        None
    } else if descriptor.metadata.is_subagent {
        find_subagent(root, &descriptor.id)
    } else {
        Some(root)
    }
}

/// Lists the trajectories that are embedded in the file of `root`, at any depth.
pub fn list_subagents(root: &SessionDescriptor) -> Vec<SessionDescriptor> {
    let root_node = DocumentOutline::read_file(&root.path).map_or_default(|outline| outline.root);
    let mut descriptors = Vec::new();
    let mut parents = vec![(root.id.as_str(), &root_node)];
    while let Some((parent_id, parent)) = parents.pop() {
        for subagent in &parent.children {
            let trajectory_id = subagent.fields["trajectory_id"].get_text();
            let mut descriptor = SessionDescriptor::from_path(trajectory_id, root.path.clone());
            descriptor.metadata.is_subagent = true;
            descriptor.metadata.parent_id = Some(parent_id.to_owned());
            descriptors.push(descriptor);
            parents.push((trajectory_id, subagent));
        }
    }
    descriptors
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    if has_version_field(&descriptor.path)
        && let Err(error) = read_trajectory(descriptor, emitter)
    {
        emitter.add_problem(Problem::from_read_error(&descriptor.path, error));
    }
}

fn read_trajectory(
    descriptor: &SessionDescriptor,
    emitter: &mut RecordEmitter<'_>,
) -> io::Result<()> {
    let outline = DocumentOutline::read_file(&descriptor.path)?;
    let Some(node) = find_trajectory(&outline.root, descriptor) else {
        return Ok(());
    };
    let trajectory = &node.fields;
    emitter.set_title(trajectory["extra"]["title"].get_text());
    emitter.set_cwd(trajectory["extra"]["cwd"].get_text());
    outline.visit_items(node, "steps", &mut |step, _| {
        let status = parse_step(step, trajectory, emitter);
        emitter.count_line(status);
    })
}

/// Parses ISO 8601. Some producers omit the offset, which is then taken to be UTC.
fn parse_step_time(text: &str) -> Option<u64> {
    parse_iso_ms(text).or_else(|| parse_iso_ms(&format!("{text}Z")))
}

fn parse_step(
    step: &LazyValue<'_>,
    trajectory: &LazyValue<'_>,
    emitter: &mut RecordEmitter<'_>,
) -> LineStatus {
    emitter.set_timestamp(parse_step_time(step["timestamp"].get_text()));
    let text = extract_text(&step["message"], emitter);
    // `export` writes this field.
    let step_type = step["extra"]["type"].get_text();
    match (step["source"].get_text(), step_type) {
        ("user", "message") => emitter.emit_user_message(&text),
        ("user", _) => emitter.emit_prompt(&text),
        ("agent", _) if step["extra"]["is_subagent"] == true => {
            emitter.with_subagent_author(|emitter| parse_reply(step, &text, trajectory, emitter));
        }
        ("agent", _) => parse_reply(step, &text, trajectory, emitter),
        ("system", "compaction") => emitter.emit_summary(&text),
        ("system", "turn_end") => emitter.record_request_error(&text),
        ("system", "tool_result") => {
            for result in step["observation"]["results"].iter_items() {
                parse_result(result, step["extra"]["tool_call_id"].get_text(), emitter);
            }
        }
        ("system", _) => emitter.record_omission(OmittedContent::InjectedMessage),
        _ => return LineStatus::Unknown,
    }
    LineStatus::Known
}

fn parse_reply(
    step: &LazyValue<'_>,
    text: &str,
    trajectory: &LazyValue<'_>,
    emitter: &mut RecordEmitter<'_>,
) {
    let default_model = trajectory["agent"]["model_name"].get_text();
    emitter.set_model(step["model_name"].as_str().unwrap_or(default_model));
    // A copied step was billed in the trajectory that it came from.
    if step["is_copied_context"] != true {
        record_usage(step, trajectory, emitter);
    }
    if !step["reasoning_content"].get_text().is_empty() {
        emitter.record_omission(OmittedContent::Reasoning);
    }
    emitter.emit_text_reply(text);
    let calls = step["tool_calls"].iter_items();
    for call in calls.clone() {
        let tool_name = call["function_name"].get_text();
        emitter.emit_call(
            call["tool_call_id"].get_text(),
            tool_name,
            &call["arguments"],
        );
    }
    let mut pending_call_ids: Vec<_> = calls.map(|call| call["tool_call_id"].get_text()).collect();
    let mut has_shared_result = false;
    for result in step["observation"]["results"].iter_items() {
        // A result without an id is the output of the whole step, so it follows the last call.
        let source_call_id = result["source_call_id"].as_str();
        has_shared_result |= source_call_id.is_none();
        match source_call_id.or(pending_call_ids.last().copied()) {
            Some(call_id) => {
                pending_call_ids.retain(|&pending_id| pending_id != call_id);
                parse_result(result, call_id, emitter);
            }
            None => emitter.record_omission(OmittedContent::InjectedMessage),
        }
    }
    if has_shared_result {
        for call_id in pending_call_ids {
            emitter.emit_unrecorded_result(call_id);
        }
    }
}

fn parse_result(result: &LazyValue<'_>, call_id: &str, emitter: &mut RecordEmitter<'_>) {
    let extra = &result["extra"];
    let status = extra["status"].get_text();
    if status == "unknown" {
        return emitter.emit_unrecorded_result(call_id);
    }
    let has_failed = matches!(status, "error" | "denied")
        || *get_first_field(extra, &["is_error", "tool_result_is_error"]) == true;
    let output = extract_text(&result["content"], emitter);
    emitter.emit_result(call_id, output, has_failed);
}

fn record_usage(step: &LazyValue<'_>, trajectory: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let metrics = &step["metrics"];
    let usage = Usage::from_inclusive_counts([
        get_count(&metrics["prompt_tokens"]),
        get_count(&metrics["completion_tokens"]),
        get_count(&metrics["cached_tokens"]),
        get_count(&metrics["extra"]["cache_creation_input_tokens"]),
    ]);
    let request_key = (
        trajectory["session_id"].get_text(),
        trajectory["trajectory_id"].get_text(),
        get_count(&step["step_id"]),
        step["timestamp"].get_text(),
    );
    emitter.record_usage(request_key, usage, metrics["cost_usd"].as_f64());
}
