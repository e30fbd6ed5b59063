//! Builds the `bash` process for an authorized shell line.

use std::io::{self, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use harness_core::CancellationToken;
use harness_os::pseudo_terminal::{PseudoTerminal, list_session_leader_words};
use harness_secrets::Masker;

use super::fingerprint::compute_fingerprint;
use super::sandbox_notes::{SANDBOX_NOTE, SandboxDetails, mentions_tmp};
use super::session::ShellSession;
use super::spare::ShellKind;
use super::waiting::{WaitingShell, can_receive_script, format_receiver_script};
use crate::policy::Policy;
use crate::policy::decision::Confinement;
use crate::policy::mode::Mode;
use crate::process::job::JobOrigin;
use crate::process::runner::{RunningProcess, SpawnMode, connect_output_pipe};
use crate::project::Project;
use crate::sandbox::error::SandboxError;
use crate::sandbox::interface::{CommandRequest, is_withheld_variable};
use crate::tool::ToolContext;

/// Linux limits one argument to 128 KiB, so a longer script is passed in parts.
const MAX_ARGUMENT_BYTES: usize = 100_000;
/// Contains the commands that apply the hooks' exports. Other users could read an argument.
const EXPORTS_VARIABLE: &str = "HARNESS_EXPORTS";
/// These prevent programs from waiting for a pager, an editor or a password.
const NONINTERACTIVE_VARIABLES: [(&str, &str); 4] = [
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
];

/// What the standard input of a command is connected to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InputKind {
    Empty,
    Pipe,
    Terminal,
}

pub struct ShellRequest<'a> {
    pub script: &'a str,
    pub directory: PathBuf,
    /// The line that the policy evaluated: `script`, after a `cd` to `directory`.
    pub line: String,
    pub input_kind: InputKind,
    pub requests_unsandboxed: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("workdir: {} is not a directory; create it, or omit workdir", .0.display())]
    MissingDirectory(PathBuf),
    #[error("the sandbox cannot be set up: {0}\n{SANDBOX_NOTE}")]
    SandboxSetup(#[from] SandboxError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A started `bash`, with the confinement that the policy selected.
pub struct ShellProcess {
    pub origin: JobOrigin,
    pub process: RunningProcess,
    pub input: Option<PipeWriter>,
    pub sandbox: Option<SandboxDetails>,
    /// Must not be dropped until the process has exited.
    pub resources: Box<dyn Send>,
}

impl ShellProcess {
    pub fn spawn_shell(
        request: &ShellRequest<'_>,
        context: &ToolContext<'_>,
    ) -> Result<Self, StartError> {
        let is_sandboxed = should_use_sandbox(request, context);
        let is_private_directory = is_sandboxed && request.directory.starts_with("/tmp");
        if !is_private_directory && !request.directory.is_dir() {
            return Err(StartError::MissingDirectory(request.directory.clone()));
        }
        let kind = ShellKind::new(context.confinement, is_sandboxed);
        let mut bash =
            ShellEnvironment::from_context(context).create_bash_command(kind, request)?;
        let origin = JobOrigin {
            line: request.line.clone(),
            is_sandboxed,
            has_terminal: request.input_kind == InputKind::Terminal,
            is_foreground: request.input_kind == InputKind::Empty,
        };
        let sandbox = bash.sandbox.take();
        let mut input = None;
        let (process, resources) =
            if origin.is_foreground && can_receive_script(request.script, context.project) {
                let fingerprint = bash.compute_fingerprint();
                let shell = match context.shell.spare_shells.take_shell(kind, fingerprint) {
                    Some(shell) => shell,
                    None => bash.spawn_waiting_shell(fingerprint)?,
                };
                shell.send_script(request.script)
            } else {
                context.shell.stop_spare_sandbox();
                add_script_arguments(&mut bash.command, &(bash.prefix + request.script));
                let process;
                (process, input) =
                    spawn_with_streams(bash.command, request.input_kind, bash.spawn_mode)?;
                (process, bash.resources)
            };
        Ok(Self {
            origin,
            process,
            input,
            sandbox,
            resources,
        })
    }
}

/// What a shell's confinement and variables are computed from. See the same fields of [`ToolContext`].
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "`ToolContext` documents each field")]
pub struct ShellEnvironment<'a> {
    pub project: &'a Project,
    pub policy: &'a Policy,
    pub masker: &'a Masker,
    pub shell: &'a ShellSession,
    pub cancellation: &'a CancellationToken,
    pub hidden_variables: &'a [String],
    pub output_directory: Option<&'a Path>,
}

impl<'a> ShellEnvironment<'a> {
    fn from_context(context: &ToolContext<'a>) -> Self {
        Self {
            project: context.project,
            policy: context.policy,
            masker: context.masker,
            shell: context.shell,
            cancellation: context.cancellation,
            hidden_variables: context.hidden_variables,
            output_directory: context.output_directory,
        }
    }

    /// Starts a shell of each kind that has been used and has no spare, for the next commands.
    pub fn start_spare_shells(&self) {
        let request = ShellRequest {
            script: "",
            directory: self.project.cwd.clone(),
            line: String::new(),
            input_kind: InputKind::Empty,
            requests_unsandboxed: false,
        };
        for kind in self.shell.spare_shells.take_used_kinds() {
            // After a failure, the next command starts its own shell and reports the error.
            if let Ok(bash) = self.create_bash_command(kind, &request)
                && let fingerprint = bash.compute_fingerprint()
                && let Ok(shell) = bash.spawn_waiting_shell(fingerprint)
            {
                self.shell.spare_shells.add_shell(kind, shell);
            }
        }
    }

    fn create_bash_command(
        &self,
        kind: ShellKind,
        request: &ShellRequest<'_>,
    ) -> Result<BashCommand, SandboxError> {
        let has_terminal = request.input_kind == InputKind::Terminal;
        let mut bash;
        if kind.is_sandboxed {
            let sandbox = self.shell.ensure_sandbox(self.project, self.policy)?;
            let confined = sandbox.confine_command(&CommandRequest {
                is_read_only: kind.confinement == Confinement::ReadOnlySandbox,
                program: "bash",
                has_terminal,
                line: &request.line,
                directory: &request.directory,
                project: self.project,
                policy: self.policy,
                masker: self.masker,
                cancellation: self.cancellation,
                output_directory: self.output_directory,
            })?;
            bash = BashCommand::new(confined.command, confined.spawn_mode);
            bash.sandbox = Some(SandboxDetails {
                hidden_files: confined.hidden_files,
                allows_unix_sockets: confined.allows_unix_sockets,
                features: sandbox.get_features(),
            });
            bash.temporary_paths = confined.temporary_paths;
            bash.resources = Box::new((confined.resources, sandbox));
        } else {
            let mut words = Vec::new();
            let mut spawn_mode = SpawnMode::ProcessGroup;
            if has_terminal {
                words = list_session_leader_words()?;
                spawn_mode = SpawnMode::Session;
            }
            words.push("bash".into());
            bash = BashCommand::new(self.project.create_command(&words[0]), spawn_mode);
            bash.command
                .args(&words[1..])
                .current_dir(&request.directory);
        }
        bash.prefix = configure_variables(&mut bash.command, kind, self);
        Ok(bash)
    }
}

/// A `bash` command that lacks only its script.
struct BashCommand {
    command: Command,
    spawn_mode: SpawnMode,
    /// The text that must precede the script.
    prefix: String,
    sandbox: Option<SandboxDetails>,
    temporary_paths: Vec<PathBuf>,
    resources: Box<dyn Send>,
}

impl BashCommand {
    fn new(command: Command, spawn_mode: SpawnMode) -> Self {
        Self {
            command,
            spawn_mode,
            prefix: String::new(),
            sandbox: None,
            temporary_paths: Vec::new(),
            resources: Box::new(()),
        }
    }

    /// The variables determine `prefix`, so the result covers it.
    fn compute_fingerprint(&self) -> blake3::Hash {
        compute_fingerprint(&self.command, &self.temporary_paths)
    }

    fn spawn_waiting_shell(mut self, fingerprint: blake3::Hash) -> io::Result<WaitingShell> {
        add_script_arguments(&mut self.command, &format_receiver_script(&self.prefix));
        WaitingShell::spawn_shell(self.command, self.spawn_mode, fingerprint, self.resources)
    }
}

/// A line such as `cat /tmp/log` needs no sandbox, but means the file that a sandboxed command wrote.
fn should_use_sandbox(request: &ShellRequest<'_>, context: &ToolContext<'_>) -> bool {
    match context.confinement {
        Confinement::Sandbox | Confinement::ReadOnlySandbox => true,
        Confinement::None => false,
        Confinement::ReadOnly | Confinement::RedirectedOutput => {
            context.policy.mode == Mode::Auto
                && !request.requests_unsandboxed
                && context.shell.has_private_tmp()
                && mentions_tmp(&request.line, &context.project.root)
        }
    }
}

/// Sets the variables of `command`, and returns the text that must precede its script.
fn configure_variables(
    command: &mut Command,
    kind: ShellKind,
    environment: &ShellEnvironment<'_>,
) -> String {
    let is_read_only = matches!(
        kind.confinement,
        Confinement::ReadOnly | Confinement::ReadOnlySandbox
    );
    if is_read_only {
        harness_os::git::apply_safe_config(command, &[]);
    }
    // `CDPATH` would make `cd` enter a directory other than the one that the policy evaluated.
    command.env_remove("CDPATH").envs(NONINTERACTIVE_VARIABLES);
    for name in environment.hidden_variables {
        command.env_remove(name);
    }
    let exports = environment
        .shell
        .get_exports()
        .format_script(|name, value| {
            let is_withheld = environment
                .hidden_variables
                .iter()
                .any(|hidden| hidden == name)
                || (is_read_only && name.starts_with("GIT_"))
                || (kind.is_sandboxed
                    && is_withheld_variable(environment.policy, name.as_ref(), value.as_ref()));
            !is_withheld
        });
    if exports.is_empty() {
        return String::new();
    }
    // Bash applies them, so that they cannot affect the programs that start the sandbox.
    command.env(EXPORTS_VARIABLE, exports);
    format!(r#"eval "${EXPORTS_VARIABLE}"; unset {EXPORTS_VARIABLE}; "#)
}

fn add_script_arguments(command: &mut Command, script: &str) {
    command.args(["-c", "--"]);
    if script.len() <= MAX_ARGUMENT_BYTES {
        command.arg(script);
        return;
    }
    command.args([r#"eval "set --; $(printf %s "$@")""#, "bash"]);
    let mut remaining_text = script;
    while !remaining_text.is_empty() {
        let (part, suffix) =
            remaining_text.split_at(remaining_text.floor_char_boundary(MAX_ARGUMENT_BYTES));
        command.arg(part);
        remaining_text = suffix;
    }
}

/// Starts `command`. Returns the process, and the writer of its standard input if it has one.
fn spawn_with_streams(
    mut command: Command,
    input_kind: InputKind,
    spawn_mode: SpawnMode,
) -> io::Result<(RunningProcess, Option<PipeWriter>)> {
    let mut input = None;
    let output = match input_kind {
        InputKind::Empty => connect_output_pipe(command.stdin(Stdio::null()))?,
        InputKind::Pipe => {
            let (reader, writer) = io::pipe()?;
            input = Some(writer);
            // Python buffers its output to a pipe, so `wait_for` would not see a server's first line.
            command.env("PYTHONUNBUFFERED", "1");
            connect_output_pipe(command.stdin(reader))?
        }
        InputKind::Terminal => {
            let terminal = PseudoTerminal::open_terminal()?;
            input = Some(terminal.input);
            // The output is read as lines, so programs must not redraw the screen.
            command
                .env("TERM", "dumb")
                .stdin(terminal.device.try_clone()?)
                .stdout(terminal.device.try_clone()?)
                .stderr(terminal.device);
            terminal.output
        }
    };
    let process = RunningProcess::spawn_process(command, vec![output], spawn_mode)?;
    Ok((process, input))
}
