//! Reads the oldest layout, which has one JSON file for each session, message and part.

use std::ops::Deref;
use std::path::{Path, PathBuf};

use harness_core::text::LazyDocument;
use harness_session::{Problem, ProblemCode, SessionDescriptor, SessionMetadata};

use super::messages::{MessageParser, StoredMessage};
use crate::emitter::RecordEmitter;
use crate::files::{iter_matching_paths, read_document};
use crate::formats::json::{get_count, get_nonblank_text, parse_timestamp_ms};

pub fn iter_sessions(home: &Path) -> impl Iterator<Item = Result<SessionDescriptor, Problem>> {
    iter_matching_paths(home, "storage/session/*/*.json").map(create_descriptor)
}

fn create_descriptor(path: PathBuf) -> Result<SessionDescriptor, Problem> {
    let session = read_document(&path).map_err(|error| Problem::from_read_error(&path, error))?;
    let metadata = SessionMetadata {
        title: get_nonblank_text(&session["title"]),
        cwd: get_nonblank_text(&session["directory"]),
        updated_ms: parse_timestamp_ms(&session["time"]["updated"]),
        is_subagent: session["parentID"].is_string(),
        parent_id: get_nonblank_text(&session["parentID"]),
        ..SessionMetadata::default()
    };
    Ok(SessionDescriptor {
        metadata,
        ..SessionDescriptor::from_path(session["id"].get_text(), path)
    })
}

/// Emits the records of a session, if its path is `storage/session/PROJECT/ID.json`.
pub fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let storage_directory = descriptor.path.ancestors().nth(3);
    let Some(storage_directory) = storage_directory.filter(|path| path.ends_with("storage")) else {
        return;
    };
    let mut messages =
        read_child_documents(&storage_directory.join("message"), &descriptor.id, emitter);
    messages.sort_by_key(|message| get_count(&message["time"]["created"]));
    let session = read_document(&descriptor.path).unwrap_or_default();
    emitter.set_timestamp(parse_timestamp_ms(&session["time"]["created"]));
    let mut parser = MessageParser::from_revert(&session["revert"]);
    let parts_directory = storage_directory.join("part");
    for data in &messages {
        let id = data["id"].get_text();
        let parts = read_child_documents(&parts_directory, id, emitter);
        let role = data["role"].get_text();
        parser.parse_message(
            &StoredMessage {
                id,
                role,
                data,
                parts: parts.iter().map(Deref::deref).collect(),
            },
            emitter,
        );
    }
    parser.emit_revert(emitter);
}

/// Reads the documents in `directory/parent_id`, in name order.
fn read_child_documents(
    directory: &Path,
    parent_id: &str,
    emitter: &mut RecordEmitter<'_>,
) -> Vec<LazyDocument<'static>> {
    // The id comes from a file, and must not add path components or wildcards.
    let escaped_id = glob::Pattern::escape(&parent_id.replace('/', ""));
    let mut documents = Vec::new();
    for path in iter_matching_paths(directory, &format!("{escaped_id}/*.json")) {
        match read_document(&path) {
            Ok(document) => documents.push(document),
            Err(error) => emitter.add_problem(Problem::from_code(
                ProblemCode::CorruptLine,
                &path,
                None,
                error,
            )),
        }
    }
    documents
}
