//! A `bash` that has started, and waits for its script on its standard input.
//!
//! Invariant: it runs nothing until [`WaitingShell::send_script`]. It exits when its input is
//! closed, so it cannot outlive this process.

use std::io::{self, PipeWriter, Write};
use std::process::Command;
use std::time::Duration;

use harness_core::CancellationToken;

use crate::process::runner::{ProcessExit, RunningProcess, SpawnMode, connect_output_pipe};
use crate::project::Project;

/// Bash reads a pipe one byte at a time, so a longer script is faster as an argument. A write of
/// this size is also atomic, so a killed process never leaves half a script.
const MAX_SCRIPT_BYTES: usize = 2048;
/// With one of these, bash runs a file when it starts, or `read` behaves differently.
const STARTUP_VARIABLES: [&str; 4] = ["BASH_ENV", "BASHOPTS", "SHELLOPTS", "TMOUT"];
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether a waiting shell in `project` runs `script` as `bash -c` does.
pub fn can_receive_script(script: &str, project: &Project) -> bool {
    // Bash uses some control characters as internal markers.
    let is_control = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    script.len() <= MAX_SCRIPT_BYTES
        && !script.contains(is_control)
        && !STARTUP_VARIABLES
            .iter()
            .any(|name| project.variables.get_value(name).is_some())
}

/// Returns the script that receives another, and runs it after `prefix`. It is one line, so that
/// errors have the line numbers of the received script.
pub fn format_receiver_script(prefix: &str) -> String {
    format!(
        "IFS= read -r -d '' BASH_EXECUTION_STRING; exec </dev/null; SECONDS=0; \
         {prefix}eval -- \"$BASH_EXECUTION_STRING\""
    )
}

pub struct WaitingShell {
    /// That of the command that started it.
    fingerprint: blake3::Hash,
    process: RunningProcess,
    input: PipeWriter,
    resources: Box<dyn Send>,
}

impl WaitingShell {
    /// Starts `command`, which runs the script of [`format_receiver_script`].
    pub fn spawn_shell(
        mut command: Command,
        spawn_mode: SpawnMode,
        fingerprint: blake3::Hash,
        resources: Box<dyn Send>,
    ) -> io::Result<Self> {
        let (reader, input) = io::pipe()?;
        let output = connect_output_pipe(command.stdin(reader))?;
        Ok(Self {
            fingerprint,
            process: RunningProcess::spawn_process(command, vec![output], spawn_mode)?,
            input,
            resources,
        })
    }

    /// Whether it is equivalent to a new process of the command with `fingerprint`.
    pub fn is_current(&self, fingerprint: blake3::Hash) -> bool {
        self.fingerprint == fingerprint && !self.process.has_exited()
    }

    /// Starts `script`. Returns the process, and the resources that must outlive it.
    pub fn send_script(mut self, script: &str) -> (RunningProcess, Box<dyn Send>) {
        // This fails only if the process has exited, which its output and status then report.
        drop(self.input.write_all(format!("{script}\0").as_bytes()));
        (self.process, self.resources)
    }

    /// Lets the shell exit, and then releases its resources. A kill could interrupt the mounts of
    /// a sandbox that is still starting.
    pub fn stop_shell(mut self) {
        drop(self.input);
        let cancellation = CancellationToken::default();
        while let Ok(None) =
            self.process
                .copy_output(EXIT_TIMEOUT, &cancellation, &mut [&mut io::sink()])
        {
            self.process
                .kill_process(ProcessExit::TimedOut(EXIT_TIMEOUT));
        }
    }
}
