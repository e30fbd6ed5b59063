//! The versions of files in the commits that a session's log names.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use harness_core::{Event, GitHead, Record, Workspace};
use harness_os::attributes::FileAttributes;
use harness_os::files::bytes_to_path;
use itertools::Itertools;

use super::git_process::run_git;
use crate::undo::file_state::{FileState, MAX_FILE_BYTES, SavedFile};
use crate::undo::history::ContentSource;
use crate::undo::signature::needs_signature;

const MAX_COMMIT_COUNT: usize = 100;
/// Bounds the contents that are read from git, which stay in memory.
const MAX_TOTAL_BLOB_BYTES: u64 = 256 << 20;
const EXECUTABLE_FILE_MODE: &str = "100755";
const SYMLINK_MODE: &str = "120000";
const SUBMODULE_MODE: &str = "160000";

#[derive(Clone, Debug, PartialEq, Eq)]
struct GitEntry {
    mode: String,
    object_id: String,
}

/// The version of a path in the commit that was `HEAD` at the record `seq`.
struct CommittedVersion {
    seq: u64,
    /// `None` if the commit does not contain the path.
    entry: Option<GitEntry>,
}

/// Whether a path was as in the starting commit when the session started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StartStatus {
    /// This includes a path that was in neither the commit nor the work tree.
    Committed,
    /// The log's list of uncommitted files is incomplete.
    PossiblyCommitted,
    /// It was not, or git cannot supply its content.
    Unavailable,
}

pub struct GitHistory {
    pub start_head: GitHead,
    start_entries: HashMap<PathBuf, GitEntry>,
    later_versions: HashMap<PathBuf, Vec<CommittedVersion>>,
    /// The uncommitted files and directories, and the files whose blob is not their content.
    unavailable_paths: HashSet<PathBuf>,
    is_status_complete: bool,
    /// The paths in the current index.
    tracked_paths: HashSet<PathBuf>,
    /// By object id.
    blobs: HashMap<String, Vec<u8>>,
}

/// Iterates over the workspace observations in `records`, with the `seq` of each.
pub fn iter_observations(records: &[Record]) -> impl Iterator<Item = (u64, &Workspace)> {
    records.iter().filter_map(|record| match &record.event {
        Event::WorkspaceObserved(workspace) => Some((record.seq, &**workspace)),
        _ => None,
    })
}

impl GitHistory {
    /// Reads the trees of the commits in `records`. Returns `None` unless a commit was recorded
    /// before `first_change_seq`, and fails if the repository at `root` lacks that one.
    pub fn read_history(
        root: &Path,
        records: &[Record],
        first_change_seq: u64,
    ) -> io::Result<Option<Self>> {
        let mut observations =
            iter_observations(records).filter(|(_, workspace)| workspace.root.is_some());
        let Some((_, workspace)) = observations
            .next()
            .filter(|(seq, _)| *seq <= first_change_seq)
        else {
            return Ok(None);
        };
        let Some(start_head) = workspace.git.clone() else {
            return Ok(None);
        };
        let index_listing = run_git(root, &["ls-files", "-z"], b"")?;
        let mut history = Self {
            start_entries: list_commit_entries(root, &start_head.commit)?,
            later_versions: HashMap::new(),
            unavailable_paths: HashSet::new(),
            is_status_complete: false,
            tracked_paths: split_fields(&index_listing)
                .map(|name| bytes_to_path(name).to_owned())
                .collect(),
            blobs: HashMap::new(),
            start_head,
        };
        // The files are listed before the first call, which may be in a later turn.
        let listing = iter_observations(records)
            .filter(|(_, later)| later.root.is_some())
            .take_while(|(seq, later)| *seq <= first_change_seq && later.git == workspace.git)
            .find(|(_, later)| later.uncommitted_files.is_some());
        if let Some((_, listing)) = listing {
            history.add_uncommitted_paths(listing);
        }
        let later_commits = observations
            .filter_map(|(seq, workspace)| Some((seq, workspace.git.as_ref()?.commit.as_str())));
        history.add_later_commits(root, later_commits);
        Ok(Some(history))
    }

    fn add_uncommitted_paths(&mut self, workspace: &Workspace) {
        let Some(files) = &workspace.uncommitted_files else {
            return;
        };
        self.is_status_complete = files.omitted_count == 0;
        let logged_root = Path::new(workspace.root.as_deref().unwrap_or_default());
        let directory = logged_root.join(workspace.cwd.as_deref().unwrap_or_default());
        for entry in &files.entries {
            let (_status, name) = entry.split_once(": ").unwrap_or_default();
            let is_exact = !name.ends_with('…') && !name.contains("[REDACTED:");
            match directory.join(name).strip_prefix(logged_root) {
                Ok(path) if is_exact => {
                    self.unavailable_paths.insert(path.to_owned());
                }
                _ => self.is_status_complete = false,
            }
        }
    }

    fn add_later_commits<'a>(
        &mut self,
        root: &Path,
        commits: impl Iterator<Item = (u64, &'a str)>,
    ) {
        let mut previous_entries = self.start_entries.clone();
        let new_commits = commits
            .skip_while(|(_, commit)| *commit == self.start_head.commit)
            .dedup_by(|left, right| left.1 == right.1);
        for (seq, commit) in new_commits.take(MAX_COMMIT_COUNT) {
            // The commit may have been amended and pruned since.
            let Ok(entries) = list_commit_entries(root, commit) else {
                continue;
            };
            for path in entries.keys().chain(previous_entries.keys()).unique() {
                let entry = entries.get(path);
                if entry != previous_entries.get(path) {
                    let versions = self.later_versions.entry(path.clone()).or_default();
                    versions.push(CommittedVersion {
                        seq,
                        entry: entry.cloned(),
                    });
                }
            }
            previous_entries = entries;
        }
    }

    /// Iterates over the paths of all commits. A path can occur twice.
    pub fn iter_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.start_entries.keys().chain(self.later_versions.keys())
    }

    pub fn is_tracked_now(&self, path: &Path) -> bool {
        self.tracked_paths.contains(path)
    }

    pub fn get_start_status(&self, path: &Path) -> StartStatus {
        let is_unavailable = path.ancestors().any(|ancestor| {
            let entry = self.start_entries.get(ancestor);
            self.unavailable_paths.contains(ancestor)
                || entry.is_some_and(|entry| entry.mode == SUBMODULE_MODE)
        });
        if is_unavailable {
            StartStatus::Unavailable
        } else if self.is_status_complete {
            StartStatus::Committed
        } else {
            StartStatus::PossiblyCommitted
        }
    }

    /// Reads all committed contents of `paths`, within the size limits.
    pub fn load_contents(&mut self, root: &Path, paths: &BTreeSet<PathBuf>) -> io::Result<()> {
        self.unavailable_paths
            .extend(list_converted_paths(root, paths)?);
        let mut object_ids = BTreeSet::new();
        for path in paths {
            let versions = self.later_versions.get(path).into_iter().flatten();
            let entries = versions
                .flat_map(|version| &version.entry)
                .chain(self.start_entries.get(path));
            object_ids.extend(entries.map(|entry| &entry.object_id));
        }
        let input = object_ids.iter().join("\n");
        let listing = String::from_utf8_lossy_owned(run_git(
            root,
            &["cat-file", "--batch-check"],
            input.as_bytes(),
        )?);
        let mut remaining_bytes = MAX_TOTAL_BLOB_BYTES;
        let mut selected_blobs = Vec::new();
        for (object_id, size) in listing.lines().filter_map(|line| line.split_once(" blob ")) {
            let size: u64 = size.parse().map_err(io::Error::other)?;
            if size <= remaining_bytes.min(MAX_FILE_BYTES) {
                remaining_bytes -= size;
                selected_blobs.push((object_id, size as usize));
            }
        }
        let input = selected_blobs
            .iter()
            .map(|(object_id, _)| object_id)
            .join("\n");
        let output = run_git(root, &["cat-file", "--batch="], input.as_bytes())?;
        let mut remaining_output = output.as_slice();
        for (object_id, size) in selected_blobs {
            // With an empty format, git prints a line feed before and after each content.
            let content = remaining_output
                .split_off(..size + 2)
                .ok_or(io::ErrorKind::InvalidData)?;
            self.blobs
                .insert(object_id.to_owned(), content[1..=size].to_vec());
        }
        Ok(())
    }

    /// Returns the state of `path` in the starting commit, or `None` if its content is not loaded.
    /// `reference` is a later state, which supplies the mode and the line endings.
    pub fn read_start_state(
        &self,
        path: &Path,
        reference: &FileState,
        contents: &mut ContentSource,
    ) -> Option<FileState> {
        self.convert_entry(self.start_entries.get(path), reference, contents)
    }

    /// Like [`Self::read_start_state`], for each later commit that changes `path`. Each state is
    /// paired with the `seq` of the record that names the commit.
    pub fn read_later_states(
        &self,
        path: &Path,
        reference: &FileState,
        contents: &mut ContentSource,
    ) -> Vec<(u64, FileState)> {
        let mut states = Vec::new();
        for version in self.later_versions.get(path).into_iter().flatten() {
            if let Some(state) = self.convert_entry(version.entry.as_ref(), reference, contents) {
                states.push((version.seq, state));
            }
        }
        states
    }

    fn convert_entry(
        &self,
        entry: Option<&GitEntry>,
        reference: &FileState,
        contents: &mut ContentSource,
    ) -> Option<FileState> {
        let Some(entry) = entry else {
            return Some(FileState::Absent);
        };
        let mut content = self.blobs.get(&entry.object_id)?.clone();
        if entry.mode == SYMLINK_MODE {
            let target = bytes_to_path(&content).to_owned();
            return Some(FileState::Symlink { target });
        }
        let mut attributes = FileAttributes::from_mode(0o644);
        if let Some(file) = reference.as_file() {
            attributes = file.attributes.clone();
            // With `core.autocrlf` or the attribute `eol`, git stores other line endings.
            let reference_content = contents.read_content(&file.hash).unwrap_or_default();
            if has_crlf_text(&reference_content) && !content.contains(&b'\r') {
                content = content
                    .split(|&byte| byte == b'\n')
                    .collect_vec()
                    .join(b"\r\n".as_slice());
            }
        }
        if entry.mode != EXECUTABLE_FILE_MODE {
            attributes.mode &= !0o111;
        } else if attributes.mode & 0o100 == 0 {
            attributes.mode |= 0o111;
        }
        let hash = blake3::hash(&content);
        contents.contents_in_memory.insert(hash, content);
        Some(FileState::File(SavedFile {
            hash,
            attributes,
            inode: 0,
        }))
    }
}

/// Whether `content` is text in which every line ends with CRLF.
fn has_crlf_text(content: &[u8]) -> bool {
    let crlf_count = memchr::memmem::find_iter(content, b"\r\n").count();
    crlf_count > 0
        && crlf_count == memchr::memchr_iter(b'\n', content).count()
        && !content.contains(&0)
}

fn split_fields(output: &[u8]) -> impl Iterator<Item = &[u8]> {
    output.split(|&byte| byte == 0)
}

/// Lists the entries of `commit` that are below `root`, by relative path.
fn list_commit_entries(root: &Path, commit: &str) -> io::Result<HashMap<PathBuf, GitEntry>> {
    // The id comes from a log, and must not be interpreted as an option.
    if commit.is_empty() || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut entries = HashMap::new();
    for line in split_fields(&run_git(root, &["ls-tree", "-r", "-z", commit], b"")?) {
        let Some(tab_index) = memchr::memchr(b'\t', line) else {
            continue;
        };
        let path = bytes_to_path(&line[tab_index + 1..]);
        let header = String::from_utf8_lossy(&line[..tab_index]);
        if let Some([mode, _type, object_id]) = header.split(' ').map(String::from).collect_array()
            && !needs_signature(path)
        {
            entries.insert(path.to_owned(), GitEntry { mode, object_id });
        }
    }
    Ok(entries)
}

/// Lists those of `paths` that git converts on checkout, as it does for Git LFS.
fn list_converted_paths(root: &Path, paths: &BTreeSet<PathBuf>) -> io::Result<Vec<PathBuf>> {
    let mut input = Vec::new();
    for path in paths {
        input.extend(path.as_os_str().as_encoded_bytes());
        input.push(0);
    }
    let args = [
        "check-attr",
        "-z",
        "--stdin",
        "filter",
        "ident",
        "working-tree-encoding",
    ];
    let output = run_git(root, &args, &input)?;
    let mut converted_paths = Vec::new();
    for (name, _attribute, value) in split_fields(&output).tuples() {
        if value != b"unspecified" && value != b"unset" {
            converted_paths.push(bytes_to_path(name).to_owned());
        }
    }
    Ok(converted_paths)
}
