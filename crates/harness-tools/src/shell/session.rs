//! The state that the shell commands of one session share.

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use harness_core::CancellationToken;
use harness_secrets::Masker;

use super::exports::{EnvironmentFileError, ExportedVariables};
use super::spare::SpareShells;
use crate::policy::Policy;
use crate::process::job_table::JobTable;
use crate::project::Project;
use crate::sandbox::SandboxBackend;
use crate::sandbox::error::SandboxError;
use crate::sandbox::interface::{CommandRequest, Sandbox};

/// The jobs, sandbox and exported variables of an agent and its subagents. Clones share them.
#[derive(Clone, Default)]
pub struct ShellSession {
    /// The commands that run in the background.
    pub jobs: JobTable,
    pub(super) spare_shells: SpareShells,
    state: Arc<Mutex<ShellState>>,
}

#[derive(Default)]
struct ShellState {
    /// `None` until the first sandboxed command.
    sandbox: Option<Arc<dyn Sandbox>>,
    exports: Arc<ExportedVariables>,
}

/// The result of [`ShellSession::confine_program`].
pub struct ConfinedProgram {
    /// Arguments that are added to it go to the program. It must be awaited by the thread that starts it.
    pub command: Command,
    /// Must not be dropped until the command has exited.
    pub resources: Box<dyn Send>,
}

impl ShellSession {
    /// Returns a command that runs `program` in the session's sandbox, in the project of `policy`.
    pub fn confine_program(
        &self,
        program: &str,
        policy: &Policy,
        masker: &Masker,
        cancellation: &CancellationToken,
    ) -> io::Result<ConfinedProgram> {
        let project = policy.get_project();
        let sandbox = self
            .ensure_sandbox(project, policy)
            .map_err(io::Error::other)?;
        let request = CommandRequest {
            is_read_only: false,
            program,
            has_terminal: false,
            line: "",
            directory: &project.cwd,
            project,
            policy,
            masker,
            cancellation,
            output_directory: None,
        };
        let confined = sandbox
            .confine_command(&request)
            .map_err(io::Error::other)?;
        Ok(ConfinedProgram {
            command: confined.command,
            resources: Box::new((confined.resources, sandbox)),
        })
    }

    /// Sources the bash script at `path`. Later commands receive the variables that it sets or
    /// unsets, instead of those from an earlier call.
    pub fn load_environment_file(
        &self,
        path: &Path,
        project: &Project,
        cancellation: &CancellationToken,
    ) -> Result<(), EnvironmentFileError> {
        let exports = ExportedVariables::from_file(path, project, cancellation)?;
        self.lock_state().exports = Arc::new(exports);
        Ok(())
    }

    /// Whether [`crate::ShellEnvironment::start_spare_shells`] has anything to do.
    pub fn needs_spare_shell(&self) -> bool {
        self.spare_shells.has_used_kinds()
    }

    /// Stops the spare shell that is in a sandbox, if there is one. This must precede any other use
    /// of the project, in which that sandbox has created placeholders.
    pub fn stop_spare_sandbox(&self) {
        self.spare_shells.stop_shells(|kind| kind.is_sandboxed);
    }

    /// Stops all spare shells.
    pub fn stop_spare_shells(&self) {
        self.spare_shells.stop_shells(|_| true);
    }

    pub(crate) fn get_exports(&self) -> Arc<ExportedVariables> {
        Arc::clone(&self.lock_state().exports)
    }

    /// Whether a sandboxed command has run with a private `/tmp`.
    pub(crate) fn has_private_tmp(&self) -> bool {
        let state = self.lock_state();
        state
            .sandbox
            .as_ref()
            .is_some_and(|sandbox| sandbox.get_features().replaces_tmp)
    }

    pub(crate) fn ensure_sandbox(
        &self,
        project: &Project,
        policy: &Policy,
    ) -> Result<Arc<dyn Sandbox>, SandboxError> {
        let mut state = self.lock_state();
        let sandbox = match &state.sandbox {
            Some(sandbox) => sandbox,
            None => state
                .sandbox
                .insert(SandboxBackend::NATIVE.start_sandbox(project, policy)?),
        };
        Ok(Arc::clone(sandbox))
    }

    fn lock_state(&self) -> MutexGuard<'_, ShellState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
