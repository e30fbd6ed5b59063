//! Indexes a hansard session directory. An invalid line is skipped and reported.

use std::path::{Path, PathBuf};
use std::{fs, io};

use harness_core::input::trim_line;
use harness_core::input::{LINE_LIMIT, read_line};
use harness_session::{Problem, ProblemCode};

use crate::audit::error::AuditError;
use crate::audit::index::AuditIndex;
use crate::audit::indexed_event::EventLocation;
use crate::audit::raw_line::{RawLine, SchemaError};
use crate::audit::segment::{Segments, get_file_name, open_segment_file};

/// The reason that a line is not a JSON object.
#[derive(Debug, thiserror::Error)]
enum SyntaxError {
    #[error(transparent)]
    TooLong(#[from] io::Error),
    #[error(transparent)]
    InvalidUtf8(#[from] std::str::Utf8Error),
    #[error(transparent)]
    InvalidJson(#[from] serde_json::Error),
}

/// Returns the `*.jsonl` files directly in `directory`, sorted by name.
pub fn list_segment_files(directory: &Path) -> Result<Vec<PathBuf>, AuditError> {
    let entries =
        fs::read_dir(directory).map_err(|error| AuditError::from_io_error(directory, error))?;
    let mut paths: Vec<_> = entries
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| {
            path.extension()
                .is_some_and(|extension| extension == "jsonl")
                && path.is_file()
        })
        .collect();
    paths.sort();
    Ok(paths)
}

/// Indexes the segment files in `directory`. Fails only if the directory cannot be listed.
pub fn read_hansard_directory(directory: &Path) -> Result<AuditIndex, AuditError> {
    let canonical_path = directory
        .canonicalize()
        .map_err(|error| AuditError::from_io_error(directory, error))?;
    let directory_name = canonical_path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let mut index = AuditIndex::new(directory.display().to_string(), directory_name.into_owned());
    let paths = list_segment_files(directory)?;
    for (path, segment_index) in paths.iter().zip(0..) {
        if let Err(error) = index_segment_file(&mut index, path, segment_index) {
            index
                .read_problems
                .push(Problem::from_read_error(get_file_name(path), error));
        }
    }
    index.segments = Segments::Files(paths);
    remove_foreign_events(&mut index);
    Ok(index)
}

fn index_segment_file(index: &mut AuditIndex, path: &Path, segment_index: u32) -> io::Result<()> {
    let mut reader = open_segment_file(path)?;
    let file_name = get_file_name(path);
    let mut bytes = Vec::new();
    let mut location = EventLocation {
        segment_index,
        line_number: 1,
        offset: 0,
    };
    let mut is_last_line_malformed = false;
    while let consumed_bytes @ 1.. = read_line(&mut reader, &mut bytes)? {
        if !trim_line(&bytes).is_empty() {
            let parsed_line = parse_line(&bytes);
            is_last_line_malformed = parsed_line.is_err();
            match parsed_line {
                Ok(line) => index_line(index, &line, file_name, location),
                Err(error) => {
                    let problem =
                        create_problem(ProblemCode::CorruptLine, file_name, location, error);
                    index.read_problems.push(problem);
                }
            }
        }
        location.line_number = location.line_number.saturating_add(1);
        location.offset += consumed_bytes;
    }
    if is_last_line_malformed && let Some(problem) = index.read_problems.last_mut() {
        problem.code = ProblemCode::TornLine;
        problem.message = "the last line is incomplete".to_owned();
    }
    Ok(())
}

fn parse_line(bytes: &[u8]) -> Result<RawLine<'_>, SyntaxError> {
    LINE_LIMIT.check_size(bytes.len() as u64)?;
    Ok(RawLine::parse_line(str::from_utf8(trim_line(bytes))?)?)
}

fn index_line(
    index: &mut AuditIndex,
    line: &RawLine<'_>,
    file_name: &Path,
    location: EventLocation,
) {
    match line.to_summary() {
        Ok(summary) => {
            if let Some(spec) = line.find_mistyped_field(summary.kind) {
                let message = format!("`{}` is not a string", spec.get_name());
                index.warnings.push(create_problem(
                    ProblemCode::WrongType,
                    file_name,
                    location,
                    message,
                ));
            }
            index.push_event(&summary, location);
        }
        Err(error) => {
            let code = match error {
                SchemaError::InvalidField(_) => ProblemCode::CorruptLine,
                SchemaError::UnsupportedVersion { .. } => ProblemCode::UnsupportedVersion,
            };
            index
                .read_problems
                .push(create_problem(code, file_name, location, error));
        }
    }
}

fn create_problem(
    code: ProblemCode,
    file_name: &Path,
    location: EventLocation,
    message: impl std::fmt::Display,
) -> Problem {
    Problem::from_code(code, file_name, Some(location.line_number.into()), message)
}

/// Removes and reports the events of other sessions.
///
/// The session id is the directory name. If no event has that id, the directory was renamed or
/// copied, and the id of the first event applies.
fn remove_foreign_events(index: &mut AuditIndex) {
    let Some(first_event) = index.get_events().iter_events().next() else {
        return;
    };
    let session_ids = &index.table.get_outline().session_ids;
    let session_id = match index.interner.find_symbol(&index.session_id) {
        Some(id) if session_ids.contains(&id) => id,
        _ => {
            index.session_id = index.interner.get_string(first_event.session_id).to_owned();
            let message = format!("the session's id is {}", index.session_id);
            let warning =
                index.create_problem(ProblemCode::RenamedDirectory, &first_event, message);
            index.warnings.push(warning);
            first_event.session_id
        }
    };
    if session_ids.len() == 1 {
        return;
    }
    let mut table = std::mem::take(&mut index.table);
    table.retain_events(|event| {
        if event.session_id != session_id {
            let message = "the event belongs to another session";
            let problem = index.create_problem(ProblemCode::ForeignSid, event, message);
            index.read_problems.push(problem);
        }
        event.session_id == session_id
    });
    index.table = table;
}
