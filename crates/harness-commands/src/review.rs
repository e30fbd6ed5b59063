//! Lists the uncommitted changes in a git work tree, for `/review`.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Command;

use harness_core::text::format_count;

/// A git subprocess failed.
#[derive(Debug, thiserror::Error)]
pub enum GitError {
    /// The process could not be started.
    #[error("cannot run git: {0}")]
    Spawn(#[source] std::io::Error),
    /// The process exited with a nonzero status.
    #[error("git failed: {stderr}")]
    Failed {
        /// Its standard error, trimmed.
        stderr: String,
    },
}

const MAX_LISTED_FILE_COUNT: usize = 200;

/// The size of a change to a text file. Displays as `+added -removed`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LineCounts {
    /// Lines that only the work tree has.
    pub added_count: u64,
    /// Lines that only `HEAD` has.
    pub removed_count: u64,
}

impl fmt::Display for LineCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "+{} -{}", self.added_count, self.removed_count)
    }
}

/// A file that differs from `HEAD`.
#[derive(Clone, Debug)]
pub struct FileChange {
    /// Relative to the project root.
    pub path: String,
    /// `None` for a binary file.
    pub line_counts: Option<LineCounts>,
    /// Whether the file is absent from the index, and therefore from the patch.
    pub is_untracked: bool,
}

impl FileChange {
    /// Parses one record of `git diff --numstat -z`. A binary file has `-` for both counts.
    fn from_numstat(record: &str) -> Self {
        let mut fields = record.splitn(3, '\t');
        let added_count = fields.next().and_then(|field| field.parse().ok());
        let removed_count = fields.next().and_then(|field| field.parse().ok());
        Self {
            path: fields.collect(),
            line_counts: added_count
                .zip(removed_count)
                .map(|(added_count, removed_count)| LineCounts {
                    added_count,
                    removed_count,
                }),
            is_untracked: false,
        }
    }

    fn from_untracked_file(root: &Path, path: &str) -> Self {
        let line_count = count_lines(&root.join(path));
        Self {
            path: path.to_owned(),
            line_counts: line_count.map(|added_count| LineCounts {
                added_count,
                removed_count: 0,
            }),
            is_untracked: true,
        }
    }
}

impl fmt::Display for FileChange {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line_counts {
            Some(line_counts) => write!(formatter, "{} {line_counts}", self.path)?,
            None => write!(formatter, "{} binary", self.path)?,
        }
        if self.is_untracked {
            formatter.write_str(" (untracked)")?;
        }
        Ok(())
    }
}

/// The staged, unstaged and untracked changes in a work tree. Displays as a list of files.
pub struct WorkTreeChanges<'a> {
    create_git_command: &'a dyn Fn() -> Command,
    base_revision: String,
    /// Tracked files first, then untracked files.
    pub files: Vec<FileChange>,
}

impl<'a> WorkTreeChanges<'a> {
    /// Lists the changes below `root`, or returns `None` if it is not in a git repository.
    /// `create_git_command` must return a git command whose working directory is `root`.
    pub fn find_changes(
        root: &Path,
        create_git_command: &'a dyn Fn() -> Command,
    ) -> Result<Option<Self>, GitError> {
        if !root.ancestors().any(|path| path.join(".git").exists()) {
            return Ok(None);
        }
        let run_git = |args: &[&str]| read_stdout(create_git_command().args(args));
        // Before the first commit, the base is the empty tree.
        let base_revision = run_git(&["rev-parse", "--verify", "-q", "HEAD"])
            .or_else(|_| run_git(&["hash-object", "-t", "tree", "--stdin"]))?;
        let mut changes = Self {
            create_git_command,
            base_revision: base_revision.trim().to_owned(),
            files: Vec::new(),
        };

        let mut diff_command = changes.create_diff_command();
        let numstat = read_stdout(diff_command.args(["--numstat", "-z", "--", "."]))?;
        for record in numstat.split_terminator('\0') {
            changes.files.push(FileChange::from_numstat(record));
        }
        let untracked_paths = run_git(&["ls-files", "--others", "--exclude-standard", "-z"])?;
        for path in untracked_paths.split_terminator('\0') {
            let change = FileChange::from_untracked_file(root, path);
            changes.files.push(change);
        }
        Ok(Some(changes))
    }

    /// Returns the diff of the tracked files, except `excluded_paths`.
    pub fn read_patch(&self, excluded_paths: &[&str]) -> Result<String, GitError> {
        let mut command = self.create_diff_command();
        command.args(["--", "."]);
        for path in excluded_paths {
            command.arg(format!(":(exclude,literal){path}"));
        }
        read_stdout(&mut command)
    }

    fn create_diff_command(&self) -> Command {
        let mut command = (self.create_git_command)();
        command.args([
            "diff",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            "--no-renames",
            "--relative",
            "--ignore-submodules=dirty",
            &self.base_revision,
        ]);
        command
    }
}

impl fmt::Display for WorkTreeChanges<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.files.is_empty() {
            return formatter.write_str("no changes in the working tree");
        }
        let mut total_counts = LineCounts::default();
        for line_counts in self.files.iter().filter_map(|file| file.line_counts) {
            total_counts.added_count += line_counts.added_count;
            total_counts.removed_count += line_counts.removed_count;
        }
        let file_count = format_count(self.files.len(), "file");
        write!(formatter, "{file_count} changed, {total_counts}")?;
        for file in self.files.iter().take(MAX_LISTED_FILE_COUNT) {
            write!(formatter, "\n{file}")?;
        }
        let omitted_count = self.files.len().saturating_sub(MAX_LISTED_FILE_COUNT);
        if omitted_count > 0 {
            write!(formatter, "\nand {omitted_count} more")?;
        }
        Ok(())
    }
}

fn read_stdout(git_command: &mut Command) -> Result<String, GitError> {
    let output = git_command.output().map_err(GitError::Spawn)?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr).trim().to_owned();
        return Err(GitError::Failed { stderr });
    }
    Ok(String::from_utf8_lossy_owned(output.stdout))
}

/// Counts the lines of the file at `path`. Returns `None` if it is unreadable, is not a regular
/// file, or has a NUL byte near its start.
fn count_lines(path: &Path) -> Option<u64> {
    if !path.symlink_metadata().ok()?.is_file() {
        return None;
    }
    let mut reader = BufReader::new(File::open(path).ok()?);
    if reader.fill_buf().ok()?.contains(&0) {
        return None;
    }
    let mut line_count = 0;
    while let Ok(1..) = reader.skip_until(b'\n') {
        line_count += 1;
    }
    Some(line_count)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format_changes(files: Vec<FileChange>) -> String {
        let changes = WorkTreeChanges {
            create_git_command: &|| Command::new("false"),
            base_revision: String::new(),
            files,
        };
        changes.to_string()
    }

    #[test]
    fn summary_totals_text_files_and_marks_binary_files() {
        let files = ["2\t1\ta\tb.rs", "-\t-\tlogo.png"].map(FileChange::from_numstat);
        assert_eq!(
            format_changes(files.into()),
            "2 files changed, +2 -1\na\tb.rs +2 -1\nlogo.png binary"
        );
    }

    #[test]
    fn summary_counts_files_beyond_limit() {
        let files = vec![FileChange::from_numstat("1\t0\ta"); MAX_LISTED_FILE_COUNT + 3];
        assert!(format_changes(files).ends_with("a +1 -0\nand 3 more"));
    }

    #[test]
    fn untracked_file_counts_unterminated_last_line() {
        let temp_dir = tempfile::tempdir().unwrap();
        std::fs::write(temp_dir.path().join("a"), "one\ntwo").unwrap();
        let change = FileChange::from_untracked_file(temp_dir.path(), "a");
        assert_eq!(change.to_string(), "a +2 -0 (untracked)");
    }

    #[test]
    fn untracked_file_with_nul_byte_is_binary() {
        let temp_dir = tempfile::tempdir().unwrap();
        std::fs::write(temp_dir.path().join("a"), "\0\n").unwrap();
        assert_eq!(count_lines(&temp_dir.path().join("a")), None);
    }
}
