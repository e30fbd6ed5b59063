//! What the shell tools need from the sandbox of any platform.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;

use harness_core::CancellationToken;
use harness_secrets::{Masker, is_secret_variable};

use super::error::SandboxError;
use crate::policy::Policy;
use crate::process::runner::SpawnMode;
use crate::project::Project;

/// The state that the sandboxed commands of one session share. Dropping it removes that state.
pub trait Sandbox: Send + Sync {
    /// Returns a command that runs `request.program` in the sandbox, with the command's standard
    /// streams. Arguments that are added to it go to that program.
    fn confine_command(
        &self,
        request: &CommandRequest<'_>,
    ) -> Result<ConfinedCommand, SandboxError>;

    fn get_features(&self) -> SandboxFeatures;
}

/// The differences between systems that the model is told about.
#[derive(Clone, Copy, Debug)]
pub struct SandboxFeatures {
    pub loopback: Loopback,
    /// Whether the private temporary directory is at `/tmp`. Otherwise only `TMPDIR` names it.
    pub replaces_tmp: bool,
}

/// The loopback ports that a sandboxed command can connect to. The host's are never among them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loopback {
    /// Those of the session's sandboxed commands.
    Shared,
    /// Only its own.
    PerCommand,
    Blocked,
}

/// The inputs from which the restrictions of one command are computed.
pub struct CommandRequest<'a> {
    /// Whether the command only reads, and so needs no key file of an installed package.
    pub is_read_only: bool,
    pub program: &'a str,
    /// Whether its standard input must become its controlling terminal.
    pub has_terminal: bool,
    /// The shell line that the policy has authorized.
    pub line: &'a str,
    pub directory: &'a Path,
    pub project: &'a Project,
    pub policy: &'a Policy,
    pub masker: &'a Masker,
    pub cancellation: &'a CancellationToken,
    /// The directory with the session's saved outputs, which stays readable.
    pub output_directory: Option<&'a Path>,
}

impl CommandRequest<'_> {
    /// Removes the project's variables that contain secrets from `command`.
    pub fn remove_withheld_variables(&self, command: &mut Command) {
        for (name, value) in self.project.variables.iter() {
            if !is_withheld_variable(self.policy, name, value) {
                continue;
            }
            // Git fails if a value that `GIT_CONFIG_COUNT` announces is unset.
            if name.as_encoded_bytes().starts_with(b"GIT_CONFIG_VALUE_") {
                command.env(name, "");
            } else {
                command.env_remove(name);
            }
        }
    }

    /// Iterates over the variables that are set inside the sandbox.
    pub fn iter_sandbox_variables(&self) -> impl Iterator<Item = &(OsString, OsString)> {
        let variables = &self.policy.sandbox.variables;
        variables
            .iter()
            .filter(|(name, value)| !is_withheld_variable(self.policy, name, value))
    }
}

pub struct ConfinedCommand {
    pub command: Command,
    pub spawn_mode: SpawnMode,
    /// The files that rules or guards hide from the command.
    pub hidden_files: Vec<PathBuf>,
    pub allows_unix_sockets: bool,
    /// The files and directories in the arguments that were created for this command alone.
    pub temporary_paths: Vec<PathBuf>,
    /// Must not be dropped until the command has exited.
    pub resources: Box<dyn Send>,
}

/// Whether a sandboxed command must not receive the variable `name` with `value`.
pub fn is_withheld_variable(policy: &Policy, name: &OsStr, value: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let is_inherited = policy
        .sandbox
        .inherited_variables
        .iter()
        .any(|inherited_name| *inherited_name == name);
    // The "key" in these is the name of a git setting.
    !is_inherited
        && !name.starts_with("GIT_CONFIG_KEY_")
        && is_secret_variable(&name, &value.to_string_lossy())
}
