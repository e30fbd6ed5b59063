//! Runs git on the object directory of version 0.1.0 snapshots.
//!
//! A store may come from a cloned repository, so git uses a temporary git directory and reads no
//! configuration from the store.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::io::{self, Seek, Write};
use std::path::{Path, PathBuf};

use harness_os::files::bytes_to_path;
use harness_os::git::create_git_command;

use crate::redaction_pattern::RedactionPattern;

/// The number of blobs that one git process prints.
const BLOB_BATCH_SIZE: usize = 256;

/// An object directory, with an empty git directory and work tree to run git in.
pub struct ObjectDatabase {
    objects_directory: PathBuf,
    temp_dir: tempfile::TempDir,
}

struct BlobHeader<'a> {
    object_id: &'a str,
    size: usize,
}

impl<'a> BlobHeader<'a> {
    /// Parses a header line of `git cat-file`. Returns `None` for other types of object.
    fn parse_line(line: &'a str) -> Option<Self> {
        let (object_id, size) = line.split_once(" blob ")?;
        Some(Self {
            object_id,
            size: size.parse().ok()?,
        })
    }
}

impl ObjectDatabase {
    pub fn open_directory(objects_directory: &Path) -> io::Result<Self> {
        let temp_dir = tempfile::Builder::new().prefix("harness-").tempdir()?;
        for name in ["git/refs", "work"] {
            fs::create_dir_all(temp_dir.path().join(name))?;
        }
        fs::write(temp_dir.path().join("git/HEAD"), "ref: refs/heads/none\n")?;
        Ok(Self {
            objects_directory: std::path::absolute(objects_directory)?,
            temp_dir,
        })
    }

    /// Runs git with `input` on stdin, and returns its stdout.
    pub fn run_git(&self, args: &[&str], input: &[u8]) -> io::Result<Vec<u8>> {
        let mut stdin = tempfile::tempfile_in(self.temp_dir.path())?;
        stdin.write_all(input)?;
        stdin.rewind()?;
        let work_tree = self.temp_dir.path().join("work");
        let output = create_git_command(&work_tree, /* cleared_keys */ &[])
            .args(args)
            .env("GIT_DIR", self.temp_dir.path().join("git"))
            .env("GIT_WORK_TREE", &work_tree)
            .env("GIT_OBJECT_DIRECTORY", &self.objects_directory)
            .env_remove("GIT_COMMON_DIR")
            .env_remove("GIT_INDEX_FILE")
            .stdin(stdin)
            .output()?;
        let has_no_match = output.status.code() == Some(1) && output.stderr.is_empty();
        if output.status.success() || has_no_match {
            return Ok(output.stdout);
        }
        Err(io::Error::other(String::from_utf8_lossy(
            output.stderr.trim_ascii(),
        )))
    }

    /// Removes every object that none of `tree_ids` refers to.
    pub fn prune_objects(&self, tree_ids: &[OsString]) -> io::Result<()> {
        for tree_id in tree_ids {
            fs::write(
                self.temp_dir.path().join("git/refs").join(tree_id),
                tree_id.as_encoded_bytes(),
            )?;
        }
        self.run_git(&["prune", "--expire=now"], b"")?;
        Ok(())
    }

    /// Returns the ids of the blobs that match `pattern`.
    pub fn find_blobs(&self, pattern: &RedactionPattern) -> io::Result<Vec<String>> {
        let listing = self.run_git(&["cat-file", "--batch-all-objects", "--batch-check"], b"")?;
        let listing = String::from_utf8_lossy_owned(listing);
        let headers = listing.lines().filter_map(BlobHeader::parse_line);
        let blob_ids: Vec<_> = headers.map(|header| header.object_id).collect();
        let mut matching_ids = Vec::new();
        self.visit_blobs(&blob_ids, &mut |blob_id, content| {
            if pattern.matches_file_content(content) {
                matching_ids.push(blob_id.to_owned());
            }
        })?;
        Ok(matching_ids)
    }

    /// Calls `visit` with each of `blob_ids` and its content. Fails if a blob is missing.
    pub fn visit_blobs(
        &self,
        blob_ids: &[&str],
        visit: &mut dyn FnMut(&str, &[u8]),
    ) -> io::Result<()> {
        for batch in blob_ids.chunks(BLOB_BATCH_SIZE) {
            let input = batch.join("\n") + "\n";
            let output = self.run_git(&["cat-file", "--batch"], input.as_bytes())?;
            let mut remaining_output = output.as_slice();
            for blob_id in batch {
                let line = split_off_field(&mut remaining_output, b'\n')?;
                let header = str::from_utf8(line).ok().and_then(BlobHeader::parse_line);
                let size = header.ok_or(io::ErrorKind::NotFound)?.size;
                // A line feed follows the content.
                let content = remaining_output.split_off(..size.saturating_add(1));
                visit(blob_id, &content.ok_or(io::ErrorKind::InvalidData)?[..size]);
            }
        }
        Ok(())
    }

    /// Returns those of `paths` that the ignore files in `tree_id` match.
    pub fn list_ignored_paths(
        &self,
        tree_id: &str,
        paths: &[&Path],
    ) -> io::Result<HashSet<PathBuf>> {
        let mut names = Vec::new();
        for path in paths {
            // The prefix stops git from parsing a leading colon as pathspec magic.
            names.extend([b"./", path.as_os_str().as_encoded_bytes(), b"\0"].concat());
        }
        if names.is_empty() {
            return Ok(HashSet::new());
        }
        let checkout = Self::open_directory(&self.objects_directory)?;
        checkout.run_git(&["read-tree", tree_id], b"")?;
        let ignore_files = checkout.run_git(&["ls-files", "-z", ":(glob)**/.gitignore"], b"")?;
        checkout.run_git(&["checkout-index", "-z", "--stdin"], &ignore_files)?;
        let output = checkout.run_git(&["check-ignore", "--no-index", "-z", "--stdin"], &names)?;
        let ignored_names = output
            .split(|&byte| byte == 0)
            .filter_map(|name| name.strip_prefix(b"./"));
        Ok(ignored_names
            .map(|name| bytes_to_path(name).to_owned())
            .collect())
    }
}

/// Removes a field and its `terminator` from the start of `output`, and returns the field.
pub fn split_off_field<'a>(output: &mut &'a [u8], terminator: u8) -> io::Result<&'a [u8]> {
    let length = memchr::memchr(terminator, output).ok_or(io::ErrorKind::InvalidData)?;
    let field = &output[..length];
    *output = &output[length + 1..];
    Ok(field)
}
