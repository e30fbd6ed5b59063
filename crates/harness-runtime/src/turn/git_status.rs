//! Lists the uncommitted files of a project. Git runs while the model's first reply is awaited.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use harness_core::UncommittedFiles;
use harness_core::text::truncate_to_line;
use harness_os::process::wait_for_input;
use harness_tools::{Policy, Project};

use crate::git_head::{
    find_enclosing_work_tree, find_git_directory, has_repository_variable, read_small_file,
};

/// `git status` examines every file in the index, which has about 20,000 files at this size.
const MAX_INDEX_BYTES: u64 = 2 << 20;
/// Bounds the delay that the index size does not predict, as on a network file system.
const STATUS_TIMEOUT: Duration = Duration::from_millis(500);
const MAX_STATUS_BYTES: usize = 4 << 20;
const READ_BUFFER_BYTES: usize = 16 << 10;
const MAX_LISTED_FILE_COUNT: usize = 20;
const MAX_ENTRY_LENGTH: usize = 120;

/// One run of `git status`. The default has no result.
#[derive(Default)]
pub struct GitStatusQuery(QueryState);

#[derive(Default)]
enum QueryState {
    NotStarted,
    Running(StatusProcess),
    #[default]
    Finished,
}

impl GitStatusQuery {
    /// Creates a query that has not started. Outside a repository it has no result.
    pub fn from_project(project: &Project) -> Self {
        find_enclosing_work_tree(project).map_or_default(|_| Self(QueryState::NotStarted))
    }

    pub fn needs_start(&self) -> bool {
        matches!(self.0, QueryState::NotStarted)
    }

    /// Starts git, unless it was started before.
    pub fn start_query(&mut self, project: &Project) {
        if self.needs_start() {
            self.0 = spawn_status(project).map_or_default(QueryState::Running);
        }
    }

    /// Waits for git, and returns the files that `policy` allows reading. Returns `None` from the
    /// second call on, and if the list would take too long.
    pub fn take_files(&mut self, project: &Project, policy: &Policy) -> Option<UncommittedFiles> {
        self.start_query(project);
        let QueryState::Running(mut process) = std::mem::take(&mut self.0) else {
            return None;
        };
        let output = process.read_output()?;
        Some(parse_status(&output, |path| {
            let path = project.resolve_path(&process.work_tree.join(path).to_string_lossy());
            policy
                .allows_reading(&path)
                .then(|| project.format_cwd_relative_path(&path.lexical))
        }))
    }
}

/// Git is killed when this is dropped.
struct StatusProcess {
    child: Child,
    work_tree: PathBuf,
    start_time: Instant,
}

impl StatusProcess {
    /// Returns `None` if git fails, exceeds `MAX_STATUS_BYTES`, or has printed nothing after
    /// `STATUS_TIMEOUT`.
    fn read_output(&mut self) -> Option<String> {
        let mut stdout = self.child.stdout.take()?;
        let remaining_time = STATUS_TIMEOUT.saturating_sub(self.start_time.elapsed());
        if !wait_for_input(&stdout, remaining_time) {
            return None;
        }
        let mut bytes = Vec::new();
        let mut buffer = [0; READ_BUFFER_BYTES];
        while bytes.len() < MAX_STATUS_BYTES && wait_for_input(&stdout, STATUS_TIMEOUT) {
            let byte_count = stdout.read(&mut buffer).ok()?;
            if byte_count == 0 {
                let is_success = self.child.wait().ok()?.success();
                return is_success.then(|| String::from_utf8_lossy_owned(bytes));
            }
            bytes.extend_from_slice(&buffer[..byte_count]);
        }
        None
    }
}

impl Drop for StatusProcess {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}

fn spawn_status(project: &Project) -> Option<StatusProcess> {
    let work_tree = find_enclosing_work_tree(project)?;
    let git_directory = find_git_directory(work_tree)?;
    if fs::metadata(git_directory.join("index")).is_ok_and(|index| index.len() > MAX_INDEX_BYTES) {
        return None;
    }
    let mut cleared_config_keys = Vec::new();
    if may_use_other_repository(project, work_tree) || may_define_filters(&git_directory) {
        cleared_config_keys = project
            .with_root(&project.root)
            .list_executable_git_config_keys();
    }
    let mut command = project.create_git_command(&cleared_config_keys);
    // This overrides `core.worktree`, which could name any directory.
    command.arg("--work-tree").arg(work_tree);
    command.args([
        "status",
        "--porcelain=v2",
        "-z",
        "--no-renames",
        "--untracked-files=normal",
        "--ignore-submodules=dirty",
        "--",
        ".",
    ]);
    command.stdout(Stdio::piped()).stderr(Stdio::null());
    Some(StatusProcess {
        child: command.spawn().ok()?,
        work_tree: work_tree.to_owned(),
        start_time: Instant::now(),
    })
}

/// Whether git could read the configuration of a repository other than `work_tree/.git`, as it
/// does if that one is invalid.
fn may_use_other_repository(project: &Project, work_tree: &Path) -> bool {
    let mut outer_directories = work_tree.ancestors().skip(1);
    outer_directories.any(|directory| directory.join(".git").exists())
        || has_repository_variable(project)
}

/// Whether the repository's configuration can name a filter, which `git status` would run. This
/// check saves starting `git config` in nearly every repository.
fn may_define_filters(git_directory: &Path) -> bool {
    let Some(config) = read_small_file(&git_directory.join("config")) else {
        return true;
    };
    let config = config.to_lowercase();
    git_directory.join("commondir").exists()
        || ["[filter", "[include", "worktreeconfig"]
            .iter()
            .any(|keyword| config.contains(keyword))
}

/// Parses `git status --porcelain=v2 -z`. A path for which `format_path` returns `None` is counted
/// but not listed.
fn parse_status(output: &str, format_path: impl Fn(&str) -> Option<String>) -> UncommittedFiles {
    let mut files = UncommittedFiles::default();
    for record in output.split_terminator('\0') {
        let (record_type, fields) = record.split_once(' ').unwrap_or_default();
        let (status, path) = match (record_type, fields.split_once(' ')) {
            ("?", _) => ("untracked", Some(fields)),
            ("u", _) => ("conflict", fields.splitn(10, ' ').last()),
            ("1", Some((code, _))) => (describe_status_code(code), fields.splitn(8, ' ').last()),
            _ => continue,
        };
        if files.entries.len() < MAX_LISTED_FILE_COUNT
            && let Some(path) = path
            && let Some(name) = format_path(path)
        {
            let suffix = if path.ends_with('/') { "/" } else { "" };
            let entry = format!("{status}: {name}{suffix}");
            files
                .entries
                .push(truncate_to_line(&entry, MAX_ENTRY_LENGTH));
        } else {
            files.omitted_count += 1;
        }
    }
    files
}

/// Describes the two characters that are the status in the index and in the work tree.
fn describe_status_code(code: &str) -> &'static str {
    if code.contains('D') {
        "deleted"
    } else if code.contains('A') {
        "added"
    } else {
        "modified"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conflict_is_parsed() {
        let output = "u UU N... 100644 100644 100644 100644 a b c my file\0";
        let files = parse_status(output, |path| Some(path.into()));
        assert_eq!(files.entries, ["conflict: my file"]);
    }

    #[test]
    fn files_beyond_limit_are_counted() {
        let output = "? a\0".repeat(MAX_LISTED_FILE_COUNT + 3);
        let files = parse_status(&output, |path| Some(path.into()));
        assert_eq!(files.omitted_count, 3);
    }
}
