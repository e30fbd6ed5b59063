//! Reads the changed files of one refresh, in parallel and within size limits.

use std::collections::VecDeque;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::blobs::{Blob, BlobFile};
use super::file_state::{FileState, MAX_FILE_BYTES};
use super::ignore_rules::{EntryKind, IgnoreRules};

/// How much one refresh saves of the files that git does not ignore.
const SOURCE_BUDGET: SaveBudget = SaveBudget {
    file_count: 200_000,
    byte_count: 2 << 30,
};
/// How much one refresh saves of the files that git ignores.
const IGNORED_BUDGET: SaveBudget = SaveBudget {
    file_count: 1000,
    byte_count: 32 << 20,
};
/// Bounds the memory for contents that have been read but not yet written.
const MAX_BATCH_BYTES: u64 = 4 << 20;
const MAX_BATCH_FILE_COUNT: usize = 1024;
/// A parallel task for fewer paths costs more than it saves.
pub const MIN_PATHS_PER_TASK: usize = 8;

/// The content that may still be saved.
struct SaveBudget {
    file_count: usize,
    byte_count: u64,
}

impl SaveBudget {
    /// Deducts one file of `size` bytes. Returns false, and deducts nothing, if it does not fit.
    fn try_reserve(&mut self, size: u64) -> bool {
        let is_within_budget = self.file_count > 0 && size <= self.byte_count.min(MAX_FILE_BYTES);
        if is_within_budget {
            self.file_count -= 1;
            self.byte_count -= size;
        }
        is_within_budget
    }
}

/// A file or link that is new or may have changed.
pub struct PendingFile {
    /// Relative to the project's root.
    pub path: PathBuf,
    pub metadata: Metadata,
}

/// A pending file and the state that it was read in.
pub struct LoadedFile {
    pub file: PendingFile,
    pub state: FileState,
}

struct BatchItem {
    file: PendingFile,
    is_within_budget: bool,
}

/// Reads pending files in their order, so the first ones are saved if a budget runs out.
pub struct ContentReader {
    pending_files: VecDeque<PendingFile>,
    source_budget: SaveBudget,
    ignored_budget: SaveBudget,
}

impl ContentReader {
    pub fn new(pending_files: Vec<PendingFile>) -> Self {
        Self {
            pending_files: pending_files.into(),
            source_budget: SOURCE_BUDGET,
            ignored_budget: IGNORED_BUDGET,
        }
    }

    /// Creates a reader that saves all of `pending_files`, whether or not git ignores them.
    pub fn without_ignored_budget(pending_files: Vec<PendingFile>) -> Self {
        Self {
            ignored_budget: SOURCE_BUDGET,
            ..Self::new(pending_files)
        }
    }

    pub fn has_pending_files(&self) -> bool {
        !self.pending_files.is_empty()
    }

    /// Reads the next files below `root`, and adds their contents to `blobs`.
    pub fn read_batch(
        &mut self,
        root: &Path,
        ignore_rules: &mut IgnoreRules,
        blobs: &mut BlobFile,
    ) -> io::Result<Vec<LoadedFile>> {
        let (loaded_files, new_blobs): (Vec<_>, Vec<_>) = self
            .take_batch(ignore_rules)
            .into_par_iter()
            .with_min_len(MIN_PATHS_PER_TASK)
            .map(|item| {
                let path = root.join(&item.file.path);
                let mut blob = None;
                let state = if item.is_within_budget {
                    FileState::read_with_content(&path, &item.file.metadata, |hash, content| {
                        if blobs.find_location(&hash).is_none() {
                            blob = Some(Blob::encode_content(hash, &content));
                        }
                    })
                } else {
                    FileState::read_without_content(&path, &item.file.metadata)
                };
                Ok((
                    LoadedFile {
                        file: item.file,
                        state,
                    },
                    blob.transpose()?,
                ))
            })
            .collect::<io::Result<_>>()?;
        blobs.insert_blobs(new_blobs.into_iter().flatten())?;
        Ok(loaded_files)
    }

    fn take_batch(&mut self, ignore_rules: &mut IgnoreRules) -> Vec<BatchItem> {
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        while batch_bytes < MAX_BATCH_BYTES
            && batch.len() < MAX_BATCH_FILE_COUNT
            && let Some(file) = self.pending_files.pop_front()
        {
            let budget = match ignore_rules.find_ignored_ancestor(&file.path, EntryKind::File) {
                Some(_) => &mut self.ignored_budget,
                None => &mut self.source_budget,
            };
            let is_within_budget = budget.try_reserve(file.metadata.len());
            if is_within_budget {
                batch_bytes += file.metadata.len();
            }
            batch.push(BatchItem {
                file,
                is_within_budget,
            });
        }
        batch
    }
}
