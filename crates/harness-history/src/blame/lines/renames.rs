//! Finds the writes of a file under all the paths that it has had.
//!
//! A former path comes from a recorded call that moved or copied the file, from git, or from a file that a
//! session wrote, that no longer exists, and that was similar.

use std::collections::{BTreeMap, VecDeque};
use std::path::{Path, PathBuf};

use foldhash::HashSet;
use harness_session::{FileEdit, RecordedContent, SavedContent};
use itertools::Itertools;
use rayon::prelude::*;

use super::git_file::GitHistory;
use super::line_table::compute_weight;
use crate::blame::file_write::FileWrite;
use crate::blame::query::WriteQuery;
use crate::blame::scan::find_original_writes;
use crate::catalog::Catalog;

/// Each path needs a scan of all sessions.
const MAX_PATH_COUNT: usize = 32;
/// The number of removed files whose content is read to find a similar one.
const MAX_COMPARED_FILE_COUNT: usize = 256;

struct FormerPath {
    path: PathBuf,
    /// Later writes to `path` are those of another file.
    until_ms: u64,
}

/// A file that was removed, with its absolute path and its last content.
#[derive(Clone)]
struct RemovedFile {
    path: PathBuf,
    content: SavedContent,
}

/// The writes that have been found so far, and the paths that remain to be scanned.
struct PathWalker<'a> {
    catalog: Catalog<'a>,
    query: WriteQuery<'a>,
    writes: Vec<FileWrite>,
    scanned_paths: HashSet<PathBuf>,
    pending_paths: VecDeque<FormerPath>,
}

/// Returns the writes of the file that has `content` now. The old content of an edit that renamed
/// the file is that of its source.
pub fn find_writes_across_renames<'a>(
    catalog: &Catalog<'_>,
    query: WriteQuery<'_>,
    content: &str,
    get_git_history: impl Fn() -> Option<&'a GitHistory>,
) -> Vec<FileWrite> {
    let mut walker = PathWalker {
        catalog: catalog.clone_without_reporting(),
        query,
        writes: Vec::new(),
        scanned_paths: query.paths.iter().cloned().collect(),
        pending_paths: VecDeque::new(),
    };
    walker.add_writes(find_original_writes(catalog, query), u64::MAX);
    walker.scan_pending_paths();
    if walker.read_oldest_content(content).is_none() {
        return walker.writes;
    }
    for change in get_git_history()
        .iter()
        .flat_map(|history| &history.changes)
    {
        if let Some(path) = change.former_path.clone() {
            let until_ms = change.timestamp_ms;
            walker
                .pending_paths
                .push_back(FormerPath { path, until_ms });
        }
    }
    walker.scan_pending_paths();

    let mut missing_files = list_missing_files(&walker.catalog, query.paths);
    loop {
        missing_files.retain(|file| !walker.scanned_paths.contains(&file.path));
        let oldest_content = walker.read_oldest_content(content);
        let Some(file) = oldest_content.and_then(|text| find_similar_file(&text, &missing_files))
        else {
            return walker.writes;
        };
        let oldest_write = walker.find_oldest_recorded_write();
        walker.pending_paths.push_back(FormerPath {
            path: file.path.clone(),
            until_ms: oldest_write.map_or(u64::MAX, |write| write.timestamp_ms),
        });
        walker.scan_pending_paths();
    }
}

impl PathWalker<'_> {
    fn scan_pending_paths(&mut self) {
        while let Some(FormerPath { path, until_ms }) = self.pending_paths.pop_front() {
            if self.scanned_paths.insert(path.clone()) && self.scanned_paths.len() <= MAX_PATH_COUNT
            {
                let query = WriteQuery {
                    paths: &[path],
                    ..self.query
                };
                let writes = find_original_writes(&self.catalog, query);
                self.add_writes(writes, until_ms);
            }
        }
    }

    fn add_writes(&mut self, writes: Vec<FileWrite>, until_ms: u64) {
        for mut write in writes {
            if write.timestamp_ms > until_ms {
                continue;
            }
            for edit in &mut write.details.edits {
                if let Some(source) = find_rename_source(edit, &write.details.removals) {
                    edit.before = RecordedContent::Saved(source.content);
                    edit.is_moved = false;
                    self.pending_paths.push_back(FormerPath {
                        path: source.path,
                        until_ms: write.timestamp_ms,
                    });
                } else if write.details.copies_file && edit.before == RecordedContent::Absent {
                    // The lines are those of the source, and have no author if that is unknown.
                    edit.before = edit.after.clone();
                    if let Some(path) = write.details.copy_source.clone() {
                        let until_ms = write.timestamp_ms;
                        self.pending_paths.push_back(FormerPath { path, until_ms });
                    }
                }
            }
            self.writes.push(write);
        }
    }

    fn find_oldest_recorded_write(&self) -> Option<&FileWrite> {
        let writes = self.writes.iter();
        let recorded_writes = writes.filter(|write| !write.details.edits.is_empty());
        recorded_writes.min_by_key(|write| write.timestamp_ms)
    }

    /// Returns the content before the oldest recorded edit, or `None` if that created the file.
    fn read_oldest_content(&self, current_content: &str) -> Option<String> {
        match self.find_oldest_recorded_write() {
            Some(write) => read_saved_text(write.details.edits.first()?.before.as_saved()?),
            None => Some(current_content.to_owned()),
        }
    }
}

/// Returns the file that `edit` moved to its path, from among the `removals` of its call.
fn find_rename_source(edit: &FileEdit, removals: &[FileEdit]) -> Option<RemovedFile> {
    let mut files = Vec::new();
    for removal in removals {
        if removal.span_id == edit.span_id
            && let Some(content) = removal.before.as_saved()
        {
            files.push(RemovedFile {
                path: removal.path.clone(),
                content: content.clone(),
            });
        }
    }
    if files.is_empty() {
        return None;
    }
    let new_text = read_saved_text(edit.after.as_saved()?)?;
    // As in `sed ... a > tmp` and then `mv tmp a`, a similar file is a new version of the old one.
    if let Some(old_text) = edit.before.as_saved().and_then(read_saved_text)
        && measure_similarity(&old_text, &new_text).is_some()
    {
        return None;
    }
    find_similar_file(&new_text, &files).cloned()
}

/// Lists the files that sessions wrote in a project that contains one of `paths`, and that no
/// longer exist, each with its last content in each session.
fn list_missing_files(catalog: &Catalog<'_>, paths: &[PathBuf]) -> Vec<RemovedFile> {
    let catalog = catalog.create_native_catalog();
    let mut files: Vec<_> = catalog
        .iter_sessions()
        .par_bridge()
        .flat_map_iter(|session| {
            let root = Path::new(
                session
                    .descriptor
                    .metadata
                    .cwd
                    .as_deref()
                    .unwrap_or_default(),
            );
            let mut last_contents = BTreeMap::new();
            if paths.iter().any(|path| path.starts_with(root)) {
                let result = session.source.read_file_edits(&session.descriptor, None);
                for edit in result.unwrap_or_default() {
                    last_contents.insert(root.join(edit.path), edit.after);
                }
            }
            last_contents
                .into_iter()
                .filter_map(|(path, content)| match content {
                    RecordedContent::Saved(content) if !path.exists() => {
                        Some(RemovedFile { path, content })
                    }
                    _ => None,
                })
        })
        .collect();
    // A file that kept its name, or else its extension, is compared first.
    let target_path = paths.first().map_or(Path::new(""), PathBuf::as_path);
    files.sort_by_cached_key(|file| {
        (
            file.path.file_name() != target_path.file_name(),
            file.path.extension() != target_path.extension(),
            file.path.clone(),
        )
    });
    files
}

fn find_similar_file<'a>(text: &str, files: &'a [RemovedFile]) -> Option<&'a RemovedFile> {
    if !text.contains(char::is_alphanumeric) {
        return None;
    }
    let hash = blake3::hash(text.as_bytes());
    if let Some(file) = files.iter().find(|file| file.content.get_hash() == hash) {
        return Some(file);
    }
    let mut similar_file = None;
    let mut max_similarity = None;
    for file in files.iter().take(MAX_COMPARED_FILE_COUNT) {
        let old_text = read_saved_text(&file.content);
        let similarity = old_text.and_then(|old_text| measure_similarity(&old_text, text));
        if similarity > max_similarity {
            similar_file = Some(file);
            max_similarity = similarity;
        }
    }
    similar_file
}

/// Returns the weight of the common lines, if it is at least half of each text's, as in git.
fn measure_similarity(old_text: &str, new_text: &str) -> Option<usize> {
    let mut old_line_counts = old_text.lines().counts();
    let mut common_weight = 0;
    for line in new_text.lines() {
        if let Some(count) = old_line_counts.get_mut(line)
            && *count > 0
        {
            *count -= 1;
            common_weight += compute_weight(line);
        }
    }
    let max_weight = compute_weight(old_text).max(compute_weight(new_text));
    (common_weight > 0 && common_weight * 2 >= max_weight).then_some(common_weight)
}

/// Reads `content` as UTF-8 with replacement characters. `None` if it is corrupt or redacted.
pub fn read_saved_text(content: &SavedContent) -> Option<String> {
    // Validation is faster than the lossy conversion.
    Some(match String::from_utf8(content.read_content().ok()?) {
        Ok(text) => text,
        Err(error) => String::from_utf8_lossy_owned(error.into_bytes()),
    })
}
