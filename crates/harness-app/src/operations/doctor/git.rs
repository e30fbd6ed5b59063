//! Checks the `git` program, and that it accepts the project's repository.

use std::io;

use harness_core::text::truncate_to_line;
use harness_tools::{Project, quote_path_word};

use super::{Check, Subject};

/// Older versions ignore the variables with which harness disables a repository's hooks.
const MIN_VERSION: (u32, u32) = (2, 31);
const MAX_ERROR_LENGTH: usize = 200;
const INSTALL_FIX: &str = if cfg!(target_os = "macos") {
    "run `xcode-select --install` or `brew install git`"
} else {
    "run `sudo apt install git` or `sudo dnf install git`"
};

pub fn check_git(project: &Project) -> Check {
    let version = match run_git(project, &["--version"]) {
        Ok(text) => text,
        Err(error) => {
            let message = format!("git cannot be run: {error}");
            return Check::from_error(Subject::Git, message, INSTALL_FIX);
        }
    };
    if parse_version(&version) < Some(MIN_VERSION) {
        let (major, minor) = MIN_VERSION;
        let message = format!("{version} is older than {major}.{minor}");
        return Check::from_error(Subject::Git, message, INSTALL_FIX);
    }
    if !project.root.join(".git").exists() {
        return Check::from_success(Subject::Git, format!("{version}, with no repository"));
    }
    match run_git(project, &["rev-parse", "--git-dir"]) {
        Ok(_) => Check::from_success(Subject::Git, version),
        Err(error) if error.to_string().contains("dubious ownership") => {
            let root = quote_path_word(&project.root);
            let fix = format!(
                "if you trust its owner, run `git config --global --add safe.directory {root}`"
            );
            Check::from_error(Subject::Git, error, fix)
        }
        Err(error) => Check::from_error(Subject::Git, error, "run `git fsck`"),
    }
}

/// Returns the output of git, or its message as the error.
fn run_git(project: &Project, arguments: &[&str]) -> io::Result<String> {
    let mut git = project.create_git_command(&[]);
    let output = git.args(arguments).env("LC_ALL", "C").output()?;
    if !output.status.success() {
        let message = String::from_utf8_lossy(&output.stderr);
        return Err(io::Error::other(truncate_to_line(
            &message,
            MAX_ERROR_LENGTH,
        )));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Parses text such as `git version 2.39.5 (Apple Git-154)`.
fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.strip_prefix("git version ")?.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
