//! Keeps the git history of hidden files out of the sandbox.
//!
//! If a repository has ever contained a hidden file, the sandbox gets a copy of its object
//! directory in which each blob of that file has stub content. The copy is a cache that is updated
//! incrementally.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use harness_os::files::{bytes_to_path, create_private_directories};
use serde::{Deserialize, Serialize};

use super::mounts::HIDDEN_FILE_CONTENT;
use super::work_tree::{WorkTree, run_with_input};

const COPIES_DIRECTORY_NAME: &str = "git-objects";
const STATE_FILE_NAME: &str = "state.json";
const COPY_NAME_LENGTH: usize = 32;
/// A copy that has not been updated for this long is removed when another copy is created.
const MAX_UNUSED_AGE: Duration = Duration::from_hours(14 * 24);
const SUBMODULE_MODE: &str = "160000";
/// The stage of an index entry that has no merge conflict.
const MERGED_STAGE: &str = "0";

/// Removes all of the sandbox's copies of git objects from the user's `cache_directory`.
pub fn remove_git_caches(cache_directory: &Path) -> io::Result<()> {
    remove_directory_if_exists(&cache_directory.join(COPIES_DIRECTORY_NAME))
}

fn remove_directory_if_exists(path: &Path) -> io::Result<()> {
    if path.exists() {
        fs::remove_dir_all(path)?;
    }
    Ok(())
}

/// Removes the copies that are older than [`MAX_UNUSED_AGE`]. Errors are ignored, because an unused
/// copy only occupies disk space.
fn remove_unused_copies(copies_directory: &Path) {
    let Ok(entries) = fs::read_dir(copies_directory) else {
        return;
    };
    for path in entries.flatten().map(|entry| entry.path()) {
        if let Ok(metadata) = path.join(STATE_FILE_NAME).metadata()
            && let Ok(modified_time) = metadata.modified()
            && modified_time
                .elapsed()
                .is_ok_and(|age| age > MAX_UNUSED_AGE)
        {
            drop(remove_directory_if_exists(&path));
        }
    }
}

/// Returns the path of the loose object `id` within an object directory.
fn get_loose_object_path(id: &str) -> io::Result<PathBuf> {
    let (directory_name, file_name) = id.split_at_checked(2).ok_or(io::ErrorKind::InvalidData)?;
    Ok(Path::new(directory_name).join(file_name))
}

/// The content of [`STATE_FILE_NAME`].
#[derive(Default, Serialize, Deserialize)]
struct CacheState {
    /// The result of [`WorkTree::compute_fingerprint`] at the last update.
    fingerprint: String,
    /// Every object that is reachable from these has been examined.
    examined_ids: Vec<String>,
    /// The blobs that have been found at a hidden path.
    restricted_ids: BTreeSet<String>,
    /// The subset of `restricted_ids` that has stub content in the copy.
    hidden_ids: BTreeSet<String>,
}

/// The blobs in the git index. They are read separately, because `git rev-list` prints only one
/// path for each blob.
#[derive(Default)]
struct IndexEntries {
    restricted_ids: BTreeSet<String>,
    visible_ids: BTreeSet<String>,
    /// NUL-terminated paths.
    hidden_paths: Vec<u8>,
}

/// One line of the output of `git rev-list --objects`.
struct ObjectLine<'a> {
    id: &'a str,
    /// Empty for a commit or a root tree.
    path: &'a [u8],
}

impl<'a> ObjectLine<'a> {
    fn from_line(line: &'a [u8]) -> Self {
        let (id, path) = line.split_at(memchr::memchr(b' ', line).unwrap_or(line.len()));
        Self {
            id: str::from_utf8(id).unwrap_or_default(),
            path: path.trim_prefix(b" "),
        }
    }
}

/// The filtered copy of one repository's objects, for one set of rules.
pub struct FilteredObjects<'a> {
    work_tree: &'a WorkTree,
    copy_directory: PathBuf,
    /// Receives the absolute path that a blob would have in the work tree.
    is_hidden: &'a dyn Fn(&Path) -> bool,
}

impl<'a> FilteredObjects<'a> {
    /// `cache_key` identifies the work tree and the rules in the user's `cache_directory`.
    pub fn new(
        work_tree: &'a WorkTree,
        cache_directory: &Path,
        cache_key: &str,
        is_hidden: &'a dyn Fn(&Path) -> bool,
    ) -> Self {
        let key_hash = blake3::hash(cache_key.as_bytes()).to_hex();
        Self {
            work_tree,
            copy_directory: cache_directory
                .join(COPIES_DIRECTORY_NAME)
                .join(&key_hash[..COPY_NAME_LENGTH]),
            is_hidden,
        }
    }

    /// Returns the directory whose `objects` and `index` replace those of the repository, or `None`
    /// if the repository has never contained a hidden file.
    pub fn update_copy(&self) -> io::Result<Option<PathBuf>> {
        if !self.copy_directory.exists() {
            if let Some(copies_directory) = self.copy_directory.parent() {
                remove_unused_copies(copies_directory);
            }
            create_private_directories(&self.copy_directory)?;
        }
        let lock = File::open(&self.copy_directory)?;
        lock.lock()?;
        let state_path = self.copy_directory.join(STATE_FILE_NAME);
        let mut state: CacheState = fs::read(&state_path)
            .ok()
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or_default();
        let fingerprint = self.work_tree.compute_fingerprint()?;
        if state.fingerprint != fingerprint {
            // With the state cleared, an interrupted update causes a complete rebuild.
            fs::write(&state_path, "")?;
            state = self.examine_new_objects(&state, fingerprint)?;
            fs::write(&state_path, serde_json::to_vec(&state)?)?;
        }
        lock.unlock()?;
        if state.restricted_ids.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.copy_directory.clone()))
    }

    fn examine_new_objects(
        &self,
        previous_state: &CacheState,
        fingerprint: String,
    ) -> io::Result<CacheState> {
        let examined_ids = self.list_tip_ids()?;
        let index = self.read_index()?;
        let mut listing = self.list_objects(&previous_state.examined_ids)?;
        let mut restricted_ids = self.find_restricted_blobs(&listing)?;
        restricted_ids.extend(index.restricted_ids);
        restricted_ids.extend(previous_state.restricted_ids.iter().cloned());
        // Content that a readable file also has, such as that of `.env.example`, is not hidden.
        let hidden_ids = &restricted_ids - &index.visible_ids;
        if !restricted_ids.is_empty() {
            let needs_rebuild =
                previous_state.restricted_ids.is_empty() || hidden_ids != previous_state.hidden_ids;
            if needs_rebuild {
                remove_directory_if_exists(&self.get_objects_directory())?;
                if !previous_state.examined_ids.is_empty() {
                    listing = self.list_objects(&[])?;
                }
            }
            self.copy_visible_objects(&listing, &hidden_ids)?;
            self.write_stub_objects(&hidden_ids)?;
            self.copy_index(&index.hidden_paths)?;
        }
        Ok(CacheState {
            fingerprint,
            examined_ids,
            restricted_ids,
            hidden_ids,
        })
    }

    /// Lists the commits that references name, and the tree of `HEAD`, which covers most of the
    /// index.
    fn list_tip_ids(&self) -> io::Result<Vec<String>> {
        let mut output = self
            .work_tree
            .run_git(&["rev-list", "--no-walk", "--all", "--reflog"], b"")?;
        // This fails before the first commit.
        if let Ok(tree_id) = self
            .work_tree
            .run_git(&["rev-parse", "--verify", "HEAD^{tree}"], b"")
        {
            output.extend(tree_id);
        }
        Ok(String::from_utf8_lossy(&output)
            .lines()
            .map(String::from)
            .collect())
    }

    fn is_path_hidden(&self, relative_path: &[u8]) -> bool {
        !relative_path.is_empty()
            && (self.is_hidden)(&self.work_tree.path.join(bytes_to_path(relative_path)))
    }

    fn read_index(&self) -> io::Result<IndexEntries> {
        let mut index = IndexEntries::default();
        let listing = self
            .work_tree
            .run_git(&["ls-files", "--stage", "-z"], b"")?;
        for entry in listing.split(|&byte| byte == 0) {
            let Some(tab_index) = memchr::memchr(b'\t', entry) else {
                continue;
            };
            let path = &entry[tab_index + 1..];
            let header = String::from_utf8_lossy(&entry[..tab_index]);
            let [mode, id, stage] = header.split(' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            if mode == SUBMODULE_MODE || !self.is_path_hidden(path) {
                index.visible_ids.insert(id.to_owned());
                continue;
            }
            index.restricted_ids.insert(id.to_owned());
            if stage == MERGED_STAGE {
                index.hidden_paths.extend_from_slice(path);
                index.hidden_paths.push(0);
            }
        }
        Ok(index)
    }

    /// Returns an [`ObjectLine`] for each object that is not reachable from `examined_ids`.
    fn list_objects(&self, examined_ids: &[String]) -> io::Result<Vec<u8>> {
        let exclusions: String = examined_ids.iter().map(|id| format!("^{id}\n")).collect();
        let args = [
            "rev-list",
            "--objects",
            "--missing=allow-any",
            "--ignore-missing",
            "--all",
            "--reflog",
            "--indexed-objects",
            "--stdin",
        ];
        self.work_tree.run_git(&args, exclusions.as_bytes())
    }

    /// Returns the blobs at hidden paths in `listing`. The tree of a hidden directory is excluded,
    /// because it contains only names and git needs it.
    fn find_restricted_blobs(&self, listing: &[u8]) -> io::Result<BTreeSet<String>> {
        let id_lines: String = listing
            .split(|&byte| byte == b'\n')
            .map(ObjectLine::from_line)
            .filter(|object| self.is_path_hidden(object.path))
            .flat_map(|object| [object.id, "\n"])
            .collect();
        if id_lines.is_empty() {
            return Ok(BTreeSet::new());
        }
        let args = ["cat-file", "--batch-check=%(objecttype) %(objectname)"];
        let output = self.work_tree.run_git(&args, id_lines.as_bytes())?;
        Ok(String::from_utf8_lossy(&output)
            .lines()
            .filter_map(|line| line.strip_prefix("blob "))
            .map(String::from)
            .collect())
    }

    /// Copies the index with `hidden_paths` marked skip-worktree, so that git does not report them
    /// as modified or deleted.
    fn copy_index(&self, hidden_paths: &[u8]) -> io::Result<()> {
        let destination = self.copy_directory.join("index");
        // The previous copy is unlinked and not overwritten, because a sandbox may have it mounted.
        drop(fs::remove_file(&destination));
        if hidden_paths.is_empty() {
            return Ok(());
        }
        let source = self.work_tree.git_directory.join("index");
        fs::copy(&source, &destination)?;
        // Git compares this time with that of each entry, to decide whether the entry is reliable.
        File::open(&destination)?.set_modified(source.metadata()?.modified()?)?;
        let mut git = self.work_tree.create_git_command(&[
            "update-index",
            "--no-split-index",
            "--skip-worktree",
            "-z",
            "--stdin",
        ]);
        git.env("GIT_INDEX_FILE", &destination);
        run_with_input(git, hidden_paths)?;
        Ok(())
    }

    /// Adds the objects in `listing`, except `hidden_ids`, to the copy. A loose object is linked
    /// if possible, because packing it would compress it again.
    fn copy_visible_objects(
        &self,
        listing: &[u8],
        hidden_ids: &BTreeSet<String>,
    ) -> io::Result<()> {
        let pack_directory = self.get_objects_directory().join("pack");
        create_private_directories(&pack_directory)?;
        let mut visible_lines = Vec::with_capacity(listing.len());
        let mut loose_ids = self.list_loose_ids();
        for line in listing.split_inclusive(|&byte| byte == b'\n') {
            let id = ObjectLine::from_line(line).id.trim_end();
            if hidden_ids.contains(id) {
                continue;
            }
            if loose_ids.contains(id) {
                match self.link_loose_object(id) {
                    Ok(()) => continue,
                    Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
                        loose_ids.clear()
                    }
                    Err(_) => {}
                }
            }
            visible_lines.extend_from_slice(line);
        }
        if visible_lines.is_empty() {
            return Ok(());
        }
        // The variable is a colon-separated list, so the path is quoted.
        let source = self.work_tree.get_objects_directory();
        let escaped_source = source
            .to_string_lossy()
            .replace('\\', "\\\\")
            .replace('"', "\\\"");
        let mut git = self.create_copy_writing_command(&[
            "pack-objects",
            "--quiet",
            "--window=0",
            "--compression=1",
            "--delta-base-offset",
        ]);
        git.arg(pack_directory.join("pack")).env(
            "GIT_ALTERNATE_OBJECT_DIRECTORIES",
            format!("\"{escaped_source}\""),
        );
        run_with_input(git, &visible_lines)?;
        Ok(())
    }

    /// Lists the loose objects of the repository. A symbolic link is not one.
    fn list_loose_ids(&self) -> HashSet<String> {
        let objects_directory = self.work_tree.get_objects_directory();
        let mut ids = HashSet::new();
        for first_byte in 0..=u8::MAX {
            let directory_name = format!("{first_byte:02x}");
            let entries = fs::read_dir(objects_directory.join(&directory_name));
            for entry in entries.into_iter().flatten().flatten() {
                if entry.file_type().is_ok_and(|file_type| file_type.is_file()) {
                    ids.insert(format!("{directory_name}{}", entry.file_name().display()));
                }
            }
        }
        ids
    }

    /// Adds a hard link to the loose object `id` to the copy, unless it already has that object.
    fn link_loose_object(&self, id: &str) -> io::Result<()> {
        let relative_path = get_loose_object_path(id)?;
        let source = self.work_tree.get_objects_directory().join(&relative_path);
        match fs::hard_link(&source, self.get_objects_directory().join(&relative_path)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                fs::hard_link(&source, self.prepare_loose_object_path(id)?)
            }
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            result => result,
        }
    }

    /// Stores a loose object with [`HIDDEN_FILE_CONTENT`] under each of `hidden_ids`.
    fn write_stub_objects(&self, hidden_ids: &BTreeSet<String>) -> io::Result<()> {
        let git = self.create_copy_writing_command(&["hash-object", "-w", "--stdin"]);
        let stub_id =
            String::from_utf8_lossy_owned(run_with_input(git, HIDDEN_FILE_CONTENT.as_bytes())?);
        let stub_object = fs::read(self.prepare_loose_object_path(stub_id.trim())?)?;
        for id in hidden_ids {
            let path = self.prepare_loose_object_path(id)?;
            if !path.exists() {
                fs::write(path, &stub_object)?;
            }
        }
        Ok(())
    }

    /// Returns the path of the loose object `id` in the copy, and creates its directory.
    fn prepare_loose_object_path(&self, id: &str) -> io::Result<PathBuf> {
        let path = self
            .get_objects_directory()
            .join(get_loose_object_path(id)?);
        create_private_directories(path.parent().ok_or(io::ErrorKind::InvalidData)?)?;
        Ok(path)
    }

    /// Returns a git command that writes objects to the copy instead of the repository.
    fn create_copy_writing_command(&self, args: &[&str]) -> Command {
        let mut git = self.work_tree.create_git_command(args);
        git.env("GIT_OBJECT_DIRECTORY", self.get_objects_directory());
        git
    }

    fn get_objects_directory(&self) -> PathBuf {
        self.copy_directory.join("objects")
    }
}
