//! The notes that tell the model how the sandbox may have affected a command.

use std::path::{Path, PathBuf};

use harness_core::text::format_truncated_list;

use crate::process::runner::ProcessExit;
use crate::project::Project;
use crate::sandbox::interface::{Loopback, SandboxFeatures};

const MAX_LISTED_FILE_COUNT: usize = 5;
const COMMAND_NOT_FOUND: ProcessExit = ProcessExit::Exited(127);
/// A line that contains one of these may refer to a path that the sandbox hides.
const OUTSIDE_PATH_PATTERNS: [&str; 3] = ["~/", "../", "HOME"];
const LOOPBACK_NAMES: [&str; 3] = ["localhost", "127.0.0.1", "[::1]"];
/// Parts of the errors that programs print when the sandbox blocks them, in lower case.
const SANDBOX_ERROR_PATTERNS: [&str; 12] = [
    "device or resource busy",
    "read-only file system",
    "erofs",
    "could not write index",
    "operation not permitted",
    "network is unreachable",
    "connection refused",
    "could not resolve",
    "name resolution",
    "eai_again",
    "failed to connect",
    "econnrefused",
];

/// The last line of the output of a command that the sandbox may have blocked.
pub const SANDBOX_NOTE: &str = "[This ran in a sandbox: no network, no secrets, a hidden home directory, and no writing \
    outside the project or to .git. If that is what stopped it, call again with unsandboxed: true, \
    and the user will be asked.]";
const HIDDEN_FILES_PREFIX: &str = "[The sandbox hid";
const HOST_NOTE: &str =
    "[This ran outside the sandbox, so it cannot reach the /tmp or ports of sandboxed commands.]";
const LOOPBACK_NOTE: &str = "[The sandbox's localhost reaches only servers that run as sandboxed \
    jobs. A process started with & ends with its command; use run_in_background.]";
const UNSHARED_LOOPBACK_NOTE: &str = "[On this system each sandboxed command has its own localhost. \
    Start a server and its client in one command.]";
const BLOCKED_LOOPBACK_NOTE: &str = "[On this system the sandbox blocks localhost too.]";
const TMP_NOTE: &str = "[On this system the sandbox denies /tmp. Use $TMPDIR.]";
const UNIX_SOCKET_NOTE: &str = "[On this system the sandbox denies all Unix sockets.]";

/// The restrictions of one sandboxed command that its notes depend on.
pub struct SandboxDetails {
    pub hidden_files: Vec<PathBuf>,
    pub allows_unix_sockets: bool,
    pub features: SandboxFeatures,
}

impl SandboxDetails {
    /// Lists the notes for the sandboxed `line`. `has_error` is from [`has_sandbox_error`].
    pub fn list_notes(
        &self,
        line: &str,
        exit_status: ProcessExit,
        has_error: bool,
        project: &Project,
    ) -> Vec<String> {
        let has_failed = exit_status != ProcessExit::Exited(0);
        let mut notes = Vec::new();
        if has_failed && !self.hidden_files.is_empty() {
            let names = self
                .hidden_files
                .iter()
                .map(|path| project.format_cwd_relative_path(path));
            notes.push(format!(
                "{HIDDEN_FILES_PREFIX} {}. Only the user's Read rules can change that.]",
                format_truncated_list(names, MAX_LISTED_FILE_COUNT)
            ));
        }
        // A pipeline such as `curl localhost | head` succeeds although its connection fails.
        if (has_failed || has_error) && contains_any(line, &LOOPBACK_NAMES) {
            notes.push(match self.features.loopback {
                Loopback::Shared => LOOPBACK_NOTE.into(),
                Loopback::PerCommand => UNSHARED_LOOPBACK_NOTE.into(),
                Loopback::Blocked => BLOCKED_LOOPBACK_NOTE.into(),
            });
        }
        if has_error && !self.features.replaces_tmp && mentions_tmp(line, &project.root) {
            notes.push(TMP_NOTE.into());
        }
        if has_failed && has_error && !self.allows_unix_sockets {
            notes.push(UNIX_SOCKET_NOTE.into());
        }
        if has_error
            || (has_failed && contains_any(line, &OUTSIDE_PATH_PATTERNS))
            || exit_status == COMMAND_NOT_FOUND
        {
            notes.push(SANDBOX_NOTE.into());
        }
        notes
    }

    /// Returns the clause that follows the id of a new sandboxed job.
    pub fn describe_job_ports(&self) -> &'static str {
        match self.features.loopback {
            Loopback::Shared => " in the sandbox; only sandboxed commands can reach its ports",
            Loopback::PerCommand => " in the sandbox; no other command can reach its ports",
            Loopback::Blocked => " in the sandbox, where it cannot listen on a port",
        }
    }
}

/// Returns the note for the unsandboxed `line`, which has failed in a session that has a private `/tmp`.
pub fn find_host_note(line: &str, project: &Project) -> Option<&'static str> {
    (contains_any(line, &LOOPBACK_NAMES) || mentions_tmp(line, &project.root)).then_some(HOST_NOTE)
}

/// Whether `line` is one of the notes that follow the exit status of a command.
pub fn is_sandbox_note(line: &str) -> bool {
    line.starts_with(HIDDEN_FILES_PREFIX)
        || [
            SANDBOX_NOTE,
            HOST_NOTE,
            LOOPBACK_NOTE,
            UNSHARED_LOOPBACK_NOTE,
            BLOCKED_LOOPBACK_NOTE,
            TMP_NOTE,
            UNIX_SOCKET_NOTE,
        ]
        .contains(&line)
}

/// Whether `output` contains an error that the sandbox can cause.
pub fn has_sandbox_error(output: &[u8]) -> bool {
    let lowercase_output = output.to_ascii_lowercase();
    SANDBOX_ERROR_PATTERNS
        .iter()
        .any(|pattern| memchr::memmem::find(&lowercase_output, pattern.as_bytes()).is_some())
}

/// Whether `line` names `/tmp`, or a path in it outside the project at `root`.
pub fn mentions_tmp(line: &str, root: &Path) -> bool {
    line.split(|character: char| character.is_whitespace() || "'\"<>=;|&()".contains(character))
        .map(Path::new)
        .any(|path| path.starts_with("/tmp") && !path.starts_with(root))
}

fn contains_any(text: &str, patterns: &[&str]) -> bool {
    patterns.iter().any(|pattern| text.contains(pattern))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::TestProject;

    #[test]
    fn connection_error_in_successful_pipeline_gets_loopback_note() {
        let details = SandboxDetails {
            hidden_files: Vec::new(),
            allows_unix_sockets: true,
            features: SandboxFeatures {
                loopback: Loopback::Shared,
                replaces_tmp: true,
            },
        };
        let project = TestProject::new().project;
        let line = "curl localhost | head";
        let list_notes =
            |has_error| details.list_notes(line, ProcessExit::Exited(0), has_error, &project);
        assert_eq!(list_notes(true), [LOOPBACK_NOTE, SANDBOX_NOTE]);
        assert!(list_notes(false).is_empty());
    }
}
