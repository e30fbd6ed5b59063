//! Maps the status of a file to a packed blob that has exactly the file's content.
//!
//! git's index shows that a blob is the file's content after git's conversions. A conversion of
//! line endings changes the size, so the blob must have the size of the file. Files with any other
//! conversion are excluded by their attributes.

use std::cmp::Reverse;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};

use foldhash::HashMap;

use super::filter_query::FilterQuery;
use super::git_index::{IndexEntry, IndexReader, IndexedStatus};
use super::pack::{Pack, PackedObject, parse_id_length};
use crate::identity::Repository;
use crate::layout::disk;

/// Copying a smaller number of files takes about as long as starting git.
const MIN_FILE_COUNT: usize = 500;
/// If a project has less than one in this many of its repository's files, copying them takes less
/// time than querying the repository.
const MAX_REPOSITORY_SIZE_RATIO: usize = 20;
/// Each pack uses two file descriptors while the baseline is open.
const MAX_OPEN_PACK_COUNT: usize = 16;

#[derive(Default)]
pub struct PackedFileLocator {
    objects: HashMap<IndexedStatus, PackedObject>,
}

/// The index entries that one pack contains, each with the offset of its blob.
struct PackMatches {
    pack: Pack,
    entries: Vec<(u64, IndexEntry)>,
}

impl PackedFileLocator {
    pub fn is_empty(&self) -> bool {
        self.objects.is_empty()
    }

    pub fn find_object(&self, metadata: &Metadata) -> Option<PackedObject> {
        self.objects
            .get(&IndexedStatus::from_metadata(metadata)?)
            .copied()
    }

    /// Adds the files below the absolute `directory` that its repository tracks, and appends the
    /// packs that contain them to `packs`. After an error, those files are not found.
    pub fn add_directory(&mut self, directory: &Path, packs: &mut Vec<Pack>) -> io::Result<()> {
        let Some(repository) = Repository::find_repository(directory, /* home */ None) else {
            return Ok(());
        };
        let index = IndexReader::open_index(&repository.git_directory.join("index"))?;
        if index.entry_count < MIN_FILE_COUNT {
            return Ok(());
        }
        let pack_paths =
            list_largest_packs(&repository, MAX_OPEN_PACK_COUNT.saturating_sub(packs.len()));
        let Some(id_length) = pack_paths.first().and_then(|path| parse_id_length(path)) else {
            return Ok(());
        };
        let min_file_count = MIN_FILE_COUNT.max(index.entry_count / MAX_REPOSITORY_SIZE_RATIO);
        let relative_path = directory
            .strip_prefix(&repository.work_tree)
            .map_err(io::Error::other)?;
        // This appends a slash, unless the path is empty.
        let path_prefix = relative_path.join("");
        let mut entries =
            index.read_reliable_entries(path_prefix.as_os_str().as_encoded_bytes(), id_length)?;
        if entries.len() < min_file_count {
            return Ok(());
        }

        let query = FilterQuery::start_query(&repository.work_tree)?;
        self.objects.reserve(entries.len());
        entries.sort_unstable_by_key(|entry| entry.object_id);
        let mut all_matches = Vec::new();
        for path in pack_paths {
            all_matches.extend(extract_matches(path, &mut entries));
        }
        let converted_ids = query.read_object_ids()?;
        for matches in all_matches {
            if matches.entries.is_empty() {
                continue;
            }
            let pack_index = packs.len();
            packs.push(matches.pack);
            for (offset, entry) in matches.entries {
                if !converted_ids.contains(&entry.object_id) {
                    self.objects
                        .insert(entry.status, PackedObject { pack_index, offset });
                }
            }
        }
        Ok(())
    }
}

/// Lists at most `max_count` packs of `repository`, the largest first.
fn list_largest_packs(repository: &Repository, max_count: usize) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        disk::iter_readable_entries(&repository.common_directory.join("objects/pack"))
            .map(|entry| entry.path())
            .filter(|path| parse_id_length(path).is_some())
            .collect();
    paths.sort_by_cached_key(|path| Reverse(path.metadata().map_or(0, |metadata| metadata.len())));
    paths.truncate(max_count);
    paths
}

/// Removes the entries whose blob is in the pack at `path` from `sorted_entries`, and returns those
/// whose blob has the size of their file.
fn extract_matches(path: PathBuf, sorted_entries: &mut Vec<IndexEntry>) -> io::Result<PackMatches> {
    let pack = Pack::open_pack(path)?;
    let object_ids: Vec<_> = sorted_entries.iter().map(|entry| entry.object_id).collect();
    let offsets = pack.find_offsets(&object_ids)?;
    let mut entries = Vec::with_capacity(offsets.iter().flatten().count());
    for (entry, offset) in std::mem::take(sorted_entries).into_iter().zip(offsets) {
        match offset {
            Some(offset) => entries.push((offset, entry)),
            None => sorted_entries.push(entry),
        }
    }
    entries.sort_unstable_by_key(|&(offset, _)| offset);
    let offsets: Vec<_> = entries.iter().map(|&(offset, _)| offset).collect();
    let mut blob_sizes = pack.read_blob_sizes(&offsets)?.into_iter();
    entries.retain(|(_, entry)| blob_sizes.next().flatten() == Some(entry.status.size.into()));
    Ok(PackMatches { pack, entries })
}
