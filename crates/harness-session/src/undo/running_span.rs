//! The recorded state of one tool call while it runs.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use harness_os::attributes::FileAttributes;

use super::blobs::{Blob, BlobFile};
use super::file_state::{
    ContentsByHash, FileChange, FileState, MAX_FILE_BYTES, MAX_NAMED_BYTES, SavedFile,
};
use super::journal::{Journal, Span, SpanStatus};
use super::placeholders::remove_placeholders;

use crate::error::{IoResultExt, Result};

#[derive(Debug)]
pub struct RunningSpan {
    pub span: Span,
    /// As last written to the journal.
    pub status: SpanStatus,
    /// When the call started, on the file system's clock. `None` unless it covers the project.
    pub start_ns: Option<i64>,
    /// The paths that are compared one by one, each in its last recorded state.
    pub observed_states: BTreeMap<PathBuf, FileState>,
    pub contents: ContentsByHash,
    /// The ignored paths that the call has created.
    pub created_paths: HashSet<PathBuf>,
    /// The message of the error because of which some changes are not recorded.
    pub error_message: Option<String>,
    /// The files that the call has changed, without those that git ignores.
    net_changes: BTreeMap<PathBuf, NetChange>,
}

#[derive(Debug)]
struct NetChange {
    first_state: FileState,
    last_state: FileState,
}

impl RunningSpan {
    pub fn new(span: Span) -> Self {
        Self {
            span,
            status: SpanStatus::Complete,
            start_ns: None,
            observed_states: BTreeMap::new(),
            contents: ContentsByHash::new(),
            created_paths: HashSet::new(),
            error_message: None,
            net_changes: BTreeMap::new(),
        }
    }

    /// Saves the current state of each path, for [`Self::compare_observed_paths`].
    pub fn observe_paths(&mut self, paths: impl IntoIterator<Item = PathBuf>) {
        let mut remaining_bytes = MAX_NAMED_BYTES;
        for path in paths {
            let state = match path.symlink_metadata() {
                Ok(metadata) if metadata.len() > remaining_bytes.min(MAX_FILE_BYTES) => {
                    FileState::from_unsaved(&metadata)
                }
                metadata => {
                    remaining_bytes -= metadata.map_or(0, |metadata| metadata.len());
                    FileState::read_state(&path, &mut self.contents)
                }
            };
            self.observed_states.insert(path, state);
        }
    }

    /// Whether the project is scanned for the changes of this call.
    pub fn covers_project(&self) -> bool {
        self.start_ns.is_some()
    }

    /// Appends an entry with `status` and no changes to `journal`.
    pub fn append_status(
        &mut self,
        journal: Option<&mut Journal>,
        status: SpanStatus,
    ) -> Result<()> {
        self.append_changes(journal, status, Vec::new(), /* baseline_blobs */ None)
    }

    /// Appends `changes` to `journal`, if there is one. Contents that the span lacks are read from
    /// `baseline_blobs`.
    pub fn append_changes(
        &mut self,
        journal: Option<&mut Journal>,
        status: SpanStatus,
        mut changes: Vec<FileChange>,
        baseline_blobs: Option<&BlobFile>,
    ) -> Result<()> {
        let Some(journal) = journal else {
            return Ok(());
        };
        self.status = status;
        remove_placeholders(&mut changes);
        for change in &changes {
            if change.involves_content() && !change.is_ignored_or_external {
                let net_change = self
                    .net_changes
                    .entry(change.path.clone())
                    .or_insert_with(|| NetChange {
                        first_state: change.before.clone(),
                        last_state: FileState::Absent,
                    });
                net_change.last_state = change.after.clone();
            }
        }
        journal.append_entry(self.span, status, changes, |hash| {
            match (self.contents.get(hash), baseline_blobs) {
                (Some(content), _) => Blob::encode_content(*hash, content),
                (None, Some(blobs)) => blobs.read_blob(hash),
                (None, None) => Err(io::ErrorKind::NotFound.into()),
            }
        })
    }

    /// Records in memory that `content` is about to replace the file at the absolute `path`, and
    /// returns that change. `None` is a deletion. `unsaved_content` takes the place of the file's
    /// content. Both contents are saved in `journal`, so that the span keeps no copy of them.
    pub fn observe_write(
        &mut self,
        journal: Option<&mut Journal>,
        root: &Path,
        path: &Path,
        content: Option<&[u8]>,
        unsaved_content: Option<&[u8]>,
    ) -> Result<FileChange> {
        let mut before = FileState::read_hashed_state(path);
        if !before.is_restorable() {
            return Err(io::Error::other("its current content cannot be read")).with_path(path);
        }
        let after = content.map_or(FileState::Absent, |content| {
            replace_content(&before, content)
        });
        if let Some(unsaved_content) = unsaved_content {
            before = replace_content(&before, unsaved_content);
        }
        if let Some(journal) = journal {
            for (state, content) in [(&before, unsaved_content), (&after, content)] {
                let Some(file) = state.as_file() else {
                    continue;
                };
                journal.save_blob(&file.hash, &|&hash| match content {
                    Some(content) => Blob::encode_content(hash, content),
                    None => Blob::encode_file(hash, path),
                })?;
            }
        }
        for directory in path
            .ancestors()
            .skip(1)
            .take_while(|directory| !directory.exists())
        {
            self.observed_states
                .insert(directory.to_owned(), FileState::Absent);
        }
        self.observed_states.insert(path.to_owned(), after.clone());
        Ok(FileChange::new(to_journal_path(path, root), before, after))
    }

    /// Ends the observation of all paths, and returns their changes since they were last recorded.
    pub fn compare_observed_paths(&mut self, root: &Path) -> Vec<FileChange> {
        let mut changes = Vec::new();
        for (path, mut before) in std::mem::take(&mut self.observed_states) {
            let is_unchanged_and_unsaved = path
                .symlink_metadata()
                .is_ok_and(|metadata| before == FileState::from_unsaved(&metadata));
            if is_unchanged_and_unsaved {
                continue;
            }
            let after = FileState::read_state(&path, &mut self.contents);
            if before == after {
                continue;
            }
            if before.is_directory() && !after.is_directory() {
                // The content of a named directory is not saved.
                before = FileState::Unsaved {
                    size: 0,
                    fingerprint: 0,
                };
            }
            let is_ignored_or_external = self.covers_project() && !path.starts_with(root);
            changes.push(FileChange {
                is_ignored_or_external,
                ..FileChange::new(to_journal_path(&path, root), before, after)
            });
        }
        changes
    }

    /// Lists the files that differ from when the call started, without those that git ignores.
    pub fn list_changed_files(&self) -> Vec<String> {
        self.net_changes
            .iter()
            .filter(|(_, change)| change.first_state != change.last_state)
            .map(|(path, _)| path.to_string_lossy().into_owned())
            .collect()
    }
}

/// Returns the state of a file that has `content` and the attributes of `state`.
fn replace_content(state: &FileState, content: &[u8]) -> FileState {
    let hash = blake3::hash(content);
    FileState::File(match state.as_file() {
        Some(file) => SavedFile {
            hash,
            ..file.clone()
        },
        // The attributes of a new file are corrected when the call ends.
        None => SavedFile {
            hash,
            attributes: FileAttributes::from_mode(0o644),
            inode: 0,
        },
    })
}

/// Makes `path` relative to `root` if it is inside it.
fn to_journal_path(path: &Path, root: &Path) -> PathBuf {
    path.strip_prefix(root).unwrap_or(path).to_owned()
}
