//! The sandbox on macOS. Each command runs under `sandbox-exec`, with a profile that reflects the
//! current rules and files. Seatbelt can only deny access, so it has no private `/tmp` or loopback.

mod profile;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::{env, io};

use harness_os::pseudo_terminal::list_session_leader_words;

use self::profile::{SessionAccess, format_profile, iter_redirections};
use super::error::SandboxError;
use super::interface::{CommandRequest, ConfinedCommand, Loopback, Sandbox, SandboxFeatures};
use super::layout::compute_layout;
use super::mounts::{MountList, Redirection, TMP_PATH};
use super::session_directory::SessionDirectory;
use crate::policy::Policy;
use crate::policy::restrictions::iter_sandbox_directories;
use crate::process::runner::SpawnMode;
use crate::project::{Project, resolve_real_path};

/// The path is absolute, so that no program on `PATH` can replace it.
const SANDBOX_EXEC_PATH: &str = "/usr/bin/sandbox-exec";

pub struct SeatbeltSandbox {
    directory: SessionDirectory,
}

impl SeatbeltSandbox {
    pub fn new(project: &Project, policy: &Policy) -> Result<Self, SandboxError> {
        Ok(Self {
            directory: SessionDirectory::new(project, policy)?,
        })
    }

    /// Lists the `NAME=value` words that direct programs to the paths that they can use.
    fn list_assignments(&self, request: &CommandRequest<'_>, mounts: &MountList) -> Vec<OsString> {
        let tmp_path = &self.directory.tmp_path;
        let mut variables: BTreeMap<_, _> = request.iter_sandbox_variables().cloned().collect();
        variables.extend([
            ("TMPDIR".into(), tmp_path.into()),
            ("XDG_CACHE_HOME".into(), tmp_path.join(".cache").into()),
            // The cache of the launchers in `/usr/bin`, such as `git` and `cc`.
            ("xcrun_db".into(), tmp_path.join("xcrun_db").into()),
        ]);
        for (redirection, source) in iter_redirections(mounts.as_slice()) {
            match redirection {
                Redirection::Variable(name) => _ = variables.insert(name.into(), source.into()),
                Redirection::SearchPath(name) => {
                    let paths = variables.entry(name.into()).or_default();
                    if !paths.is_empty() {
                        paths.push(":");
                    }
                    paths.push(source);
                }
                Redirection::Unnecessary | Redirection::Unsupported => {}
            }
        }
        variables
            .into_iter()
            .map(|(name, value)| [name, value].join(OsStr::new("=")))
            .collect()
    }
}

impl Sandbox for SeatbeltSandbox {
    fn confine_command(
        &self,
        request: &CommandRequest<'_>,
    ) -> Result<ConfinedCommand, SandboxError> {
        let mut mounts = MountList::new(&self.directory.path)?;
        for directory in [Path::new(TMP_PATH), &env::temp_dir()].map(resolve_real_path) {
            // The project's later mount would expose it again, with the restricted files in it.
            if !iter_sandbox_directories(request.project).any(|top| directory.starts_with(top)) {
                mounts.clear_directory(&directory);
            }
        }
        let mut layout = compute_layout(request, mounts)?;
        layout.mounts.bind_writable(&self.directory.tmp_path);
        let mounts = layout.mounts;

        let session = SessionAccess {
            socket_directory: &self.directory.tmp_path,
            has_terminal: request.has_terminal,
        };
        let mut command = create_seatbelt_command(request.project, &mounts, Some(session))?;
        request.remove_withheld_variables(&mut command);
        command
            .current_dir(request.directory)
            .arg("/usr/bin/env")
            .args(self.list_assignments(request, &mounts))
            .arg(request.program);
        Ok(ConfinedCommand {
            command,
            spawn_mode: if request.has_terminal {
                SpawnMode::Session
            } else {
                SpawnMode::ProcessGroup
            },
            hidden_files: layout.hidden_files,
            allows_unix_sockets: true,
            temporary_paths: Vec::new(),
            resources: Box::new((mounts, layout.placeholder_guards)),
        })
    }

    fn get_features(&self) -> SandboxFeatures {
        SandboxFeatures {
            loopback: Loopback::Blocked,
            replaces_tmp: false,
        }
    }
}

/// Returns a command that runs its further arguments under the profile for `mounts`.
pub fn create_seatbelt_command(
    project: &Project,
    mounts: &MountList,
    session: Option<SessionAccess<'_>>,
) -> io::Result<Command> {
    let mut words = Vec::new();
    // The session leader is this executable, which the sandbox may hide.
    if session.is_some_and(|session| session.has_terminal) {
        words = list_session_leader_words()?;
    }
    let profile = format_profile(mounts.as_slice(), session)?;
    words.extend([SANDBOX_EXEC_PATH.into(), "-p".into(), profile.into()]);
    let mut command = project.create_command(&words[0]);
    command.args(&words[1..]);
    Ok(command)
}
