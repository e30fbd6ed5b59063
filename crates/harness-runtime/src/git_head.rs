//! Locates a project's git directory and reads its `HEAD`, without starting git.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use harness_core::GitHead;
use harness_core::input::CONFIG_FILE_LIMIT;
use harness_tools::{Project, find_work_tree};

const SHORT_COMMIT_LENGTH: usize = 7;
/// The lengths of a SHA-1 and of a SHA-256 object id.
const COMMIT_LENGTHS: [usize; 2] = [40, 64];
/// The branch that `HEAD` names in a repository that stores its references in a reftable.
const REFTABLE_PLACEHOLDER: &str = ".invalid";
/// The branch of a detached `HEAD`, as git reports it.
const DETACHED_BRANCH: &str = "HEAD";
/// Git searches a larger `packed-refs` faster than it can be read.
const MAX_PACKED_REFS_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, PartialEq)]
pub enum GitBranch {
    /// A branch, or the abbreviated commit of a detached `HEAD`.
    Known(String),
    /// Only git can read the branch.
    InReftable,
    /// There is no repository, or its `HEAD` is invalid.
    Unknown,
}

/// The content of the file `HEAD`.
#[derive(Debug, PartialEq)]
enum HeadTarget<'a> {
    Branch(&'a str),
    Commit(&'a str),
    Reftable,
    Invalid,
}

/// The files of the repository have a form that only git can read.
#[derive(Debug, PartialEq)]
struct UnsupportedFormat;

pub fn read_git_branch(project: &Project) -> GitBranch {
    let text = find_enclosing_work_tree(project)
        .and_then(find_git_directory)
        .and_then(|directory| read_small_file(&directory.join("HEAD")));
    match parse_head(&text.unwrap_or_default()) {
        HeadTarget::Branch(name) => GitBranch::Known(name.into()),
        HeadTarget::Commit(id) => GitBranch::Known(id[..SHORT_COMMIT_LENGTH].into()),
        HeadTarget::Reftable => GitBranch::InReftable,
        HeadTarget::Invalid => GitBranch::Unknown,
    }
}

/// Returns `None` outside a repository, and before its first commit. Git is started only for a
/// repository whose references are not in plain files.
pub fn read_git_head(project: &Project) -> Option<GitHead> {
    let work_tree = find_enclosing_work_tree(project)?;
    if !has_repository_variable(project)
        && let Some(git_directory) = find_git_directory(work_tree)
        && let Ok(head) = read_head_files(&git_directory)
    {
        return head;
    }
    run_rev_parse(project)
}

fn read_head_files(git_directory: &Path) -> Result<Option<GitHead>, UnsupportedFormat> {
    let text = read_small_file(&git_directory.join("HEAD")).ok_or(UnsupportedFormat)?;
    let (branch, commit) = match parse_head(&text) {
        HeadTarget::Branch(name) => (name, read_branch_commit(git_directory, name)?),
        HeadTarget::Commit(id) => (DETACHED_BRANCH, Some(id.into())),
        HeadTarget::Reftable | HeadTarget::Invalid => return Err(UnsupportedFormat),
    };
    Ok(commit.map(|commit| GitHead {
        branch: branch.into(),
        commit,
    }))
}

/// Returns `None` if `branch` has no commit yet.
fn read_branch_commit(
    git_directory: &Path,
    branch: &str,
) -> Result<Option<String>, UnsupportedFormat> {
    let common_directory = match read_small_file(&git_directory.join("commondir")) {
        Some(path) => git_directory.join(path.trim_end()),
        None => git_directory.to_owned(),
    };
    let reference = format!("refs/heads/{branch}");
    match read_small_file(&common_directory.join(&reference)) {
        Some(text) if is_commit_id(text.trim_end()) => Ok(Some(text.trim_end().into())),
        Some(_) => Err(UnsupportedFormat),
        None => find_packed_reference(&common_directory.join("packed-refs"), &reference),
    }
}

fn find_packed_reference(
    path: &Path,
    reference: &str,
) -> Result<Option<String>, UnsupportedFormat> {
    if !path.is_file() {
        return Ok(None);
    }
    let file = File::open(path).map_err(|_| UnsupportedFormat)?;
    let mut reader = BufReader::new(file.take(MAX_PACKED_REFS_BYTES));
    let mut line = String::new();
    while reader.read_line(&mut line).map_err(|_| UnsupportedFormat)? > 0 {
        if let Some((id, name)) = line.split_once(' ')
            && name.strip_suffix('\n') == Some(reference)
            && is_commit_id(id)
        {
            return Ok(Some(id.into()));
        }
        line.clear();
    }
    if reader.get_ref().limit() == 0 {
        return Err(UnsupportedFormat);
    }
    Ok(None)
}

fn parse_head(text: &str) -> HeadTarget<'_> {
    let text = text.trim_end();
    match text.strip_prefix("ref: refs/heads/") {
        Some(REFTABLE_PLACEHOLDER) => HeadTarget::Reftable,
        Some(name) if is_branch_name(name) => HeadTarget::Branch(name),
        None if is_commit_id(text) => HeadTarget::Commit(text),
        _ => HeadTarget::Invalid,
    }
}

/// Git allows none of these in a name. So a name is one word, and a path below `refs/heads`.
fn is_branch_name(name: &str) -> bool {
    !name.contains(char::is_control) && !name.contains(' ') && !name.contains("..")
}

fn is_commit_id(text: &str) -> bool {
    COMMIT_LENGTHS.contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn run_rev_parse(project: &Project) -> Option<GitHead> {
    let output = project
        .create_git_command(&[])
        .args(["rev-parse", "HEAD", "--abbrev-ref", "HEAD"])
        .output()
        .ok()?;
    if !output.status.success() {
        return None;
    }
    let stdout = String::from_utf8_lossy_owned(output.stdout);
    let (commit, branch) = stdout.trim().split_once('\n')?;
    Some(GitHead {
        branch: branch.into(),
        commit: commit.into(),
    })
}

/// Whether a variable makes git use another repository than that of its working directory.
pub fn has_repository_variable(project: &Project) -> bool {
    ["GIT_DIR", "GIT_COMMON_DIR"]
        .iter()
        .any(|name| project.variables.get_text(name).is_some())
}

/// Returns the work tree that git uses in the project's root. It can be the home directory.
pub fn find_enclosing_work_tree(project: &Project) -> Option<&Path> {
    find_work_tree(&project.root, /* home */ None)
}

pub fn find_git_directory(work_tree: &Path) -> Option<PathBuf> {
    let git_path = work_tree.join(".git");
    // In a linked work tree or a submodule, `.git` is a file with the path of the git directory.
    match read_small_file(&git_path) {
        Some(text) => Some(work_tree.join(text.strip_prefix("gitdir:")?.trim())),
        None => Some(git_path),
    }
}

pub fn read_small_file(path: &Path) -> Option<String> {
    if !path.is_file() {
        return None;
    }
    let bytes = CONFIG_FILE_LIMIT.read_bytes(File::open(path).ok()?).ok()?;
    Some(String::from_utf8_lossy_owned(bytes))
}

#[cfg(test)]
mod tests {
    use harness_core::Variables;

    use super::*;

    #[test]
    fn each_form_of_head_is_parsed() {
        let id = "0123456789".repeat(4);
        for (text, expected) in [
            ("ref: refs/heads/a/b\n", HeadTarget::Branch("a/b")),
            (&id, HeadTarget::Commit(&id)),
            ("0123", HeadTarget::Invalid),
            ("ref: refs/heads/.invalid", HeadTarget::Reftable),
            ("ref: refs/heads/\x1b[2J", HeadTarget::Invalid),
            ("ref: refs/heads/../../token", HeadTarget::Invalid),
            ("", HeadTarget::Invalid),
        ] {
            assert_eq!(parse_head(text), expected);
        }
    }

    #[test]
    fn files_give_same_head_as_git() {
        let temp_dir = tempfile::tempdir().unwrap();
        let open_project = |path: &str| {
            let variables = Variables::from_iter([("PATH", std::env::var("PATH").unwrap())]);
            let directory = temp_dir.path().join(path);
            Project::from_working_directory(&directory, None, None, variables).unwrap()
        };
        for (arguments, path) in [
            ("init -q -b a/b", "."),
            ("commit -q --allow-empty -m first", "."),
            ("pack-refs --all", "."),
            ("commit -q --allow-empty -m second", "."),
            ("worktree add -q linked", "linked"),
            ("pack-refs --all", "linked"),
            ("checkout -q --detach", "."),
            ("checkout -q --orphan b", "."),
        ] {
            let mut git = open_project(".").create_git_command(&[]);
            git.args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]);
            assert!(git.args(arguments.split(' ')).status().unwrap().success());
            let project = open_project(path);
            let git_directory = find_git_directory(&project.root).unwrap();
            let expected = Ok(run_rev_parse(&project));
            assert_eq!(read_head_files(&git_directory), expected, "{arguments}");
        }
    }
}
