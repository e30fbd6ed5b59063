//! Finds the calls that wrote a file, or each of its lines.

pub mod collector;
mod copying_commands;
mod details;
pub mod file_write;
pub mod lines;
mod query;
mod recorded_text;
mod scan;

use std::collections::HashSet;
use std::path::PathBuf;

use harness_secrets::Masker;

use self::file_write::FileWrite;
use self::query::WriteQuery;
use self::scan::find_original_writes;
use crate::catalog::Catalog;

/// Returns the calls that wrote one file, newest first.
///
/// `paths` are the absolute, normalized paths of that file, such as a symbolic link and its target.
pub fn blame_file(catalog: &Catalog<'_>, paths: &[PathBuf], masker: &Masker) -> Vec<FileWrite> {
    let query = WriteQuery {
        paths,
        masker,
        includes_texts: false,
    };
    let mut writes = find_original_writes(catalog, query);
    let session_ids: HashSet<_> = writes
        .iter()
        .map(|write| write.session_id.clone())
        .collect();
    writes.retain(|write| {
        let subagent_id = write.details.subagent_id.as_ref();
        !write.details.is_outside_call && subagent_id.is_none_or(|id| !session_ids.contains(id))
    });
    writes
}
