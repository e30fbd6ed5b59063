//! Compares the trees of version 0.1.0 snapshots. The turns of a session share git processes.

use std::collections::{HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use blake3::Hash;
use harness_os::attributes::FileAttributes;
use harness_os::files::bytes_to_path;
use itertools::Itertools;

use super::file_state::{ContentsByHash, FileChange, FileState, SavedFile};
use super::git_objects::{ObjectDatabase, split_off_field};
use super::signature::needs_signature;

/// A tree entry with this suffix marks a path whose content was not saved.
const UNSAVED_SUFFIX: &[u8] = b".harness-not-kept";

const REGULAR_FILE_MODE: &str = "100644";
const EXECUTABLE_FILE_MODE: &str = "100755";
const SYMLINK_MODE: &str = "120000";

#[derive(Clone, Copy)]
pub struct TreePair<'a> {
    pub old_tree_id: &'a str,
    pub new_tree_id: &'a str,
}

struct BlobEntry {
    mode: String,
    blob_id: String,
}

/// A path that differs between two trees. A side is `None` unless it is a file or a link.
struct EntryChange {
    path: PathBuf,
    old_entry: Option<BlobEntry>,
    new_entry: Option<BlobEntry>,
}

impl EntryChange {
    fn get_unsaved_path(&self) -> Option<&Path> {
        let name = self.path.as_os_str().as_encoded_bytes();
        name.strip_suffix(UNSAVED_SUFFIX).map(bytes_to_path)
    }
}

pub struct TreeComparer<'a> {
    pub database: &'a ObjectDatabase,
    /// The current files below it supply the attributes that git does not store.
    pub root: &'a Path,
    /// Receives the contents that the changes refer to.
    pub contents: &'a mut ContentsByHash,
}

impl TreeComparer<'_> {
    /// Returns the changes of each of `pairs`, or `None` if an object that it needs is unreadable.
    pub fn compare_pairs(&mut self, pairs: &[TreePair<'_>]) -> Vec<Option<Vec<FileChange>>> {
        if pairs.is_empty() {
            return Vec::new();
        }
        if let Ok(changes) = self.compare_batch(pairs) {
            return changes.into_iter().map(Some).collect();
        }
        if pairs.len() == 1 {
            return vec![None];
        }
        let (first_half, second_half) = pairs.split_at(pairs.len() / 2);
        let mut results = self.compare_pairs(first_half);
        results.extend(self.compare_pairs(second_half));
        results
    }

    fn compare_batch(&mut self, pairs: &[TreePair<'_>]) -> io::Result<Vec<Vec<FileChange>>> {
        let diffs = self.diff_trees(pairs)?;
        let hashes = self.load_blobs(&diffs)?;
        let mut results = Vec::with_capacity(pairs.len());
        for group_length in self.group_by_ignore_files(pairs)? {
            let group_diffs = &diffs[results.len()..][..group_length];
            let new_paths: Vec<_> = group_diffs
                .iter()
                .flatten()
                .filter(|change| change.old_entry.is_none())
                .map(|change| change.path.as_path())
                .collect();
            let tree_id = pairs[results.len()].old_tree_id;
            let ignored_paths = self.database.list_ignored_paths(tree_id, &new_paths)?;
            for diff in group_diffs {
                results.push(self.convert_diff(diff, &ignored_paths, &hashes)?);
            }
        }
        Ok(results)
    }

    fn diff_trees(&self, pairs: &[TreePair<'_>]) -> io::Result<Vec<Vec<EntryChange>>> {
        let mut lines = Vec::new();
        for pair in pairs {
            // The ids come from a log. git repeats a line that it cannot parse, without an error.
            if !is_object_id(pair.old_tree_id) || !is_object_id(pair.new_tree_id) {
                return Err(io::ErrorKind::InvalidData.into());
            }
            lines.push(format!("{} {}\n", pair.old_tree_id, pair.new_tree_id));
        }
        if lines.is_empty() {
            return Ok(Vec::new());
        }
        let args = ["diff-tree", "--stdin", "-r", "-z", "--no-renames"];
        let output = self.database.run_git(&args, lines.concat().as_bytes())?;
        let mut remaining_output = output.as_slice();
        let mut diffs = Vec::new();
        for line in lines {
            // git repeats each line that names two trees.
            remaining_output = remaining_output
                .strip_prefix(line.as_bytes())
                .ok_or(io::ErrorKind::NotFound)?;
            let mut diff = Vec::new();
            while remaining_output.starts_with(b":") {
                diff.push(parse_entry_change(&mut remaining_output)?);
            }
            diffs.push(diff);
        }
        Ok(diffs)
    }

    /// Returns the length of each run of `pairs` whose old trees have the same ignore files.
    fn group_by_ignore_files(&self, pairs: &[TreePair<'_>]) -> io::Result<Vec<usize>> {
        let old_tree_pairs: Vec<_> = pairs
            .array_windows()
            .map(|[previous_pair, pair]| TreePair {
                old_tree_id: previous_pair.old_tree_id,
                new_tree_id: pair.old_tree_id,
            })
            .collect();
        let mut group_lengths = Vec::new();
        let mut group_length = 1;
        for diff in self.diff_trees(&old_tree_pairs)? {
            if diff
                .iter()
                .any(|change| change.path.ends_with(".gitignore"))
            {
                group_lengths.push(std::mem::take(&mut group_length));
            }
            group_length += 1;
        }
        group_lengths.push(group_length);
        Ok(group_lengths)
    }

    /// Adds the blobs of `diffs` to the contents, and returns the hash of each by its id.
    fn load_blobs(&mut self, diffs: &[Vec<EntryChange>]) -> io::Result<HashMap<String, Hash>> {
        let blob_ids: Vec<_> = diffs
            .iter()
            .flatten()
            .filter(|change| change.get_unsaved_path().is_none())
            .flat_map(|change| change.old_entry.iter().chain(&change.new_entry))
            .map(|entry| entry.blob_id.as_str())
            .unique()
            .collect();
        let mut hashes = HashMap::new();
        self.database
            .visit_blobs(&blob_ids, &mut |blob_id, content| {
                let hash = blake3::hash(content);
                hashes.insert(blob_id.to_owned(), hash);
                self.contents.insert(hash, content.to_owned());
            })?;
        Ok(hashes)
    }

    fn convert_diff(
        &self,
        diff: &[EntryChange],
        ignored_paths: &HashSet<PathBuf>,
        hashes: &HashMap<String, Hash>,
    ) -> io::Result<Vec<FileChange>> {
        let unsaved_paths: HashSet<_> = diff
            .iter()
            .filter_map(EntryChange::get_unsaved_path)
            .collect();
        let mut changes = Vec::new();
        for change in diff {
            let path = &change.path;
            // A file that was ignored before the turn may have existed without being in the old tree.
            let is_omitted = (change.old_entry.is_none() && ignored_paths.contains(path))
                || change.get_unsaved_path().is_some()
                || path
                    .ancestors()
                    .any(|ancestor| unsaved_paths.contains(ancestor))
                || needs_signature(path);
            if !is_omitted {
                let before = self.create_state(change.old_entry.as_ref(), path, hashes)?;
                let after = self.create_state(change.new_entry.as_ref(), path, hashes)?;
                changes.push(FileChange::new(path.clone(), before, after));
            }
        }
        for path in unsaved_paths {
            changes.push(FileChange::new(
                path.to_owned(),
                FileState::Absent,
                FileState::new_unknown(),
            ));
        }
        Ok(changes)
    }

    fn create_state(
        &self,
        entry: Option<&BlobEntry>,
        path: &Path,
        hashes: &HashMap<String, Hash>,
    ) -> io::Result<FileState> {
        let Some(entry) = entry else {
            return Ok(FileState::Absent);
        };
        let hash = *hashes.get(&entry.blob_id).ok_or(io::ErrorKind::NotFound)?;
        if entry.mode == SYMLINK_MODE {
            let content = self.contents.get(&hash).ok_or(io::ErrorKind::NotFound)?;
            return Ok(FileState::Symlink {
                target: bytes_to_path(content).to_owned(),
            });
        }
        let path = self.root.join(path);
        let mut attributes = match path.symlink_metadata() {
            Ok(metadata) if metadata.is_file() => FileAttributes::read_attributes(&path, &metadata),
            _ => FileAttributes::from_mode(0o644),
        };
        if entry.mode == REGULAR_FILE_MODE {
            attributes.mode &= !0o111;
        } else if attributes.mode & 0o100 == 0 {
            // Grant execute permission wherever there is read permission.
            attributes.mode |= (attributes.mode & 0o444) >> 2;
        }
        Ok(FileState::File(SavedFile {
            hash,
            attributes,
            inode: 0,
        }))
    }
}

/// Whether `text` is a complete SHA-1 id, which is the only kind that the object directory has.
fn is_object_id(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Removes one record of `git diff-tree -z` from the start of `output`.
fn parse_entry_change(output: &mut &[u8]) -> io::Result<EntryChange> {
    let header = String::from_utf8_lossy(split_off_field(output, 0)?.trim_prefix(b":"));
    let Some([old_mode, new_mode, old_id, new_id, _status]) = header.split(' ').collect_array()
    else {
        return Err(io::ErrorKind::InvalidData.into());
    };
    let create_entry = |mode: &str, blob_id: &str| {
        [REGULAR_FILE_MODE, EXECUTABLE_FILE_MODE, SYMLINK_MODE]
            .contains(&mode)
            .then(|| BlobEntry {
                mode: mode.to_owned(),
                blob_id: blob_id.to_owned(),
            })
    };
    Ok(EntryChange {
        path: bytes_to_path(split_off_field(output, 0)?).to_owned(),
        old_entry: create_entry(old_mode, old_id),
        new_entry: create_entry(new_mode, new_id),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes a tree with `files`, which are pairs of a name and a content. Returns its id.
    fn write_tree(database: &ObjectDatabase, files: &[(&str, &str)]) -> String {
        let write_object = |args: &[&str], input: &str| {
            let output = database.run_git(args, input.as_bytes()).unwrap();
            String::from_utf8_lossy(output.trim_ascii()).into_owned()
        };
        let mut listing = String::new();
        for (name, content) in files {
            let blob_id = write_object(&["hash-object", "-w", "--stdin"], content);
            listing += &format!("100644 blob {blob_id}\t{name}\n");
        }
        write_object(&["mktree"], &listing)
    }

    #[test]
    fn each_turn_has_its_own_ignore_rules_and_errors() {
        let temp_dir = tempfile::tempdir().unwrap();
        let database = ObjectDatabase::open_directory(temp_dir.path()).unwrap();
        let empty_tree = write_tree(&database, &[]);
        let ignoring_tree = write_tree(&database, &[(".gitignore", "a")]);
        let full_tree = write_tree(&database, &[("a", "1"), ("b", "2\n")]);
        let missing_tree = "1".repeat(40);
        let short_id = "12".to_owned();
        let pairs = [
            (&empty_tree, &full_tree),
            (&ignoring_tree, &full_tree),
            (&full_tree, &full_tree),
            (&empty_tree, &full_tree),
            (&missing_tree, &full_tree),
            (&full_tree, &missing_tree),
            (&short_id, &full_tree),
            (&full_tree, &empty_tree),
        ]
        .map(|(old_tree_id, new_tree_id)| TreePair {
            old_tree_id,
            new_tree_id,
        });
        let mut comparer = TreeComparer {
            database: &database,
            root: temp_dir.path(),
            contents: &mut ContentsByHash::new(),
        };
        let results = comparer.compare_pairs(&pairs).into_iter();
        let paths: Vec<_> = results
            .map(|changes| match changes {
                Some(changes) => changes.iter().map(|change| change.path.display()).join(" "),
                None => "error".into(),
            })
            .collect();
        assert_eq!(
            paths,
            [
                "a b",
                ".gitignore b",
                "",
                "a b",
                "error",
                "error",
                "error",
                "a b"
            ]
        );
        assert_eq!(comparer.contents[&blake3::hash(b"2\n")], b"2\n");
    }
}
