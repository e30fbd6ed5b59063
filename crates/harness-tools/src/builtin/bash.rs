//! The `Bash` tool, which runs a shell line in the foreground or as a background job.

use std::borrow::Cow;
use std::io;
use std::time::{Duration, Instant};

use harness_secrets::find_placeholders;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::access::Access;
use crate::get_schema;
use crate::process::job::{JobHandle, JobProcess, JobStatus, WaitTarget};
use crate::process::job_output::JobOutput;
use crate::process::job_table::{MAX_RUNNING_JOB_COUNT, STOP_TIMEOUT};
use crate::process::runner::ProcessExit;
use crate::process::terminal_filter::TerminalFilter;
use crate::project::Project;
use crate::shell::command::{InputKind, ShellProcess, ShellRequest};
use crate::shell::exports::quote_word;
use crate::shell::foreground::ForegroundOutput;
use crate::shell::sandbox_notes::{SandboxDetails, find_host_note, has_sandbox_error};
use crate::shell::wait::{
    DEFAULT_TIMEOUT, INTERACTIVE_TIMEOUT, convert_timeout, parse_pattern, wait_for_update,
};
use crate::tool::{Tool, ToolContext, ToolError, ToolOutput, parse_args};

/// A job that fails to start exits within this time, so that the call can report the failure.
const JOB_STARTUP_TIMEOUT: Duration = Duration::from_millis(100);
/// The arguments of a process are usually limited to 2 MiB in total.
const MAX_TEXT_BYTES: usize = 1 << 20;

pub struct BashTool;

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["cmd"]))]
    command: &'a str,
    /// ms, default 120000; then it goes on as a job
    #[schemars(extend("x-aliases" = ["timeout_ms", "yield_time_ms"]))]
    timeout: Option<u64>,
    /// Only after the sandbox blocked this command
    #[schemars(extend("x-aliases" = ["dangerouslyDisableSandbox"]))]
    unsandboxed: Option<bool>,
    /// Start a Job; use instead of &
    run_in_background: Option<bool>,
    /// Regex; start a Job and return when its output matches
    wait_for: Option<&'a str>,
    /// Start an interactive Job
    tty: Option<bool>,
    #[schemars(extend("x-hidden" = true, "x-aliases" = ["cwd", "directory"]))]
    workdir: Option<&'a str>,
    #[serde(rename = "description")]
    #[schemars(extend("x-hidden" = true))]
    _description: Option<&'a str>,
}

impl Args<'_> {
    fn to_request(&self, project: &Project) -> ShellRequest<'_> {
        let directory = match self.workdir {
            Some(workdir) => project.resolve_path(workdir).lexical,
            None => project.cwd.clone(),
        };
        let mut line = self.command.to_owned();
        if directory != project.cwd {
            line = format!("cd {} && {line}", quote_word(&directory.to_string_lossy()));
        }
        let has_pattern = self.wait_for.is_some_and(|pattern| !pattern.is_empty());
        let input_kind = if self.tty == Some(true) {
            InputKind::Terminal
        } else if self.run_in_background == Some(true) || has_pattern {
            InputKind::Pipe
        } else {
            InputKind::Empty
        };
        ShellRequest {
            script: self.command,
            directory,
            line,
            input_kind,
            requests_unsandboxed: self.unsandboxed == Some(true),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum BashError {
    #[error("{parameter}: {placeholder} stands for a secret that you cannot see; leave it out")]
    ContainsPlaceholder {
        parameter: &'static str,
        placeholder: String,
    },
    #[error("{parameter} exceeds 1 MiB; write the content to a file, and pass its path")]
    TooLong { parameter: &'static str },
    #[error("{MAX_RUNNING_JOB_COUNT} jobs are running, which is the limit; stop one with Job")]
    TooManyJobs,
}

/// Rejects a command or a job's input that is too long, or that contains a secret's placeholder.
pub fn validate_text(parameter: &'static str, text: &str) -> Result<(), ToolError> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(ToolError::from_failure(BashError::TooLong { parameter }));
    }
    match find_placeholders(text).next() {
        Some(placeholder) => Err(ToolError::from_failure(BashError::ContainsPlaceholder {
            parameter,
            placeholder: placeholder.to_owned(),
        })),
        None => Ok(()),
    }
}

impl Tool for BashTool {
    fn get_name(&self) -> &str {
        "Bash"
    }

    fn get_summary(&self) -> &str {
        "Execute shell commands"
    }

    fn get_description(&self) -> &str {
        "Run a bash command in the working directory. Each call is a new shell, so cd does not last. \
         Long output is cut in the middle and saved to a file."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, project: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        validate_text("command", args.command)?;
        parse_pattern(args.wait_for)?;
        let request = args.to_request(project);
        Ok(Access::Shell {
            line: request.line,
            requests_unsandboxed: request.requests_unsandboxed,
        })
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        let request = args.to_request(context.project);
        let is_job = request.input_kind != InputKind::Empty;
        if is_job && context.shell.jobs.is_full() {
            return Err(ToolError::from_failure(BashError::TooManyJobs));
        }
        let start_time = Instant::now();
        let shell =
            ShellProcess::spawn_shell(&request, context).map_err(ToolError::from_failure)?;
        let has_failed = if is_job {
            start_job(shell, &args, start_time, context)?
        } else {
            let timeout = convert_timeout(args.timeout).unwrap_or(DEFAULT_TIMEOUT);
            run_in_foreground(shell, timeout, context)?
        };
        Ok(ToolOutput {
            failed: has_failed,
            ..ToolOutput::default()
        })
    }
}

/// Copies the output of `shell` until it exits, or becomes a job after `timeout`. Returns whether it
/// has failed.
fn run_in_foreground(
    mut shell: ShellProcess,
    timeout: Duration,
    context: &mut ToolContext<'_>,
) -> io::Result<bool> {
    let mut output = ForegroundOutput::new(context.output, shell.origin.is_sandboxed);
    let exit_status = loop {
        let sinks: &mut [&mut dyn io::Write] = &mut [&mut output];
        match shell
            .process
            .copy_output(timeout, context.cancellation, sinks)?
        {
            Some(exit_status) => break exit_status,
            None if context.shell.jobs.is_full() => {
                shell.process.kill_process(ProcessExit::TimedOut(timeout));
            }
            None => {
                let job_output = output.into_job_output(context.masker);
                let job = add_job(shell, job_output, context);
                let update = job.take_update();
                write!(context.output, "{}\n[", update.text)?;
                if update.status == JobStatus::Running {
                    write!(
                        context.output,
                        "timed out after {timeout:?}, and goes on as job {}; wait for it or stop \
                         it with Job]",
                        job.record.id
                    )?;
                } else {
                    write!(context.output, "{}]", update.status)?;
                }
                return Ok(is_failure(&update.status));
            }
        }
    };
    let has_error = output.finish_output()?;
    let line = &shell.origin.line;
    write_exit(
        line,
        shell.sandbox.as_ref(),
        exit_status,
        has_error,
        context,
    )?;
    Ok(exit_status != ProcessExit::Exited(0))
}

/// Adds `shell` as a job, and waits as `args` request. Returns whether it has failed.
fn start_job(
    mut shell: ShellProcess,
    args: &Args<'_>,
    start_time: Instant,
    context: &mut ToolContext<'_>,
) -> Result<bool, ToolError> {
    let sandbox = shell.sandbox.take();
    let filter = TerminalFilter::new(shell.origin.has_terminal);
    let job = add_job(shell, JobOutput::new(filter, b"", context.masker), context);
    let id = job.record.id;
    let ports_clause = sandbox
        .as_ref()
        .map_or_default(SandboxDetails::describe_job_ports);
    let (target, default_timeout) = match parse_pattern(args.wait_for)? {
        Some(pattern) => (WaitTarget::Pattern(pattern), DEFAULT_TIMEOUT),
        None if args.run_in_background != Some(true) => (WaitTarget::Prompt, INTERACTIVE_TIMEOUT),
        None if job.wait_for_exit(JOB_STARTUP_TIMEOUT) => (WaitTarget::Exit, Duration::ZERO),
        None => {
            write!(context.output, "Started as job {id}{ports_clause}")?;
            return Ok(false);
        }
    };
    let timeout = convert_timeout(args.timeout).unwrap_or(default_timeout);
    let (update, clause) =
        wait_for_update(&job, &target, start_time, timeout, context.cancellation);
    context.output.write_all(update.text.as_bytes())?;
    match update.status {
        JobStatus::Running if context.cancellation.is_requested() => {
            job.request_stop();
            job.wait_for_exit(STOP_TIMEOUT);
            write!(
                context.output,
                "{}\n[{}]",
                job.take_update().text,
                ProcessExit::Cancelled
            )?;
            return Ok(true);
        }
        JobStatus::Running => {
            write!(
                context.output,
                "\n[running as job {id}{ports_clause}{clause}]"
            )?;
        }
        JobStatus::Exited(exit_status) if is_failure(&update.status) => {
            let has_error = has_sandbox_error(update.text.as_bytes());
            write_exit(
                &job.origin.line,
                sandbox.as_ref(),
                exit_status,
                has_error,
                context,
            )?;
        }
        _ => write!(context.output, "\n[{}]", update.status)?,
    }
    Ok(is_failure(&update.status))
}

fn add_job(shell: ShellProcess, output: JobOutput, context: &ToolContext<'_>) -> JobHandle {
    let process = JobProcess {
        origin: shell.origin,
        process: shell.process,
        input: shell.input,
        output,
        resources: shell.resources,
    };
    context.shell.jobs.add_job(process, context.masker)
}

fn is_failure(status: &JobStatus) -> bool {
    !matches!(
        status,
        JobStatus::Running | JobStatus::Exited(ProcessExit::Exited(0))
    )
}

/// Writes `exit_status` unless it is zero, and then the notes about the sandbox.
fn write_exit(
    line: &str,
    sandbox: Option<&SandboxDetails>,
    exit_status: ProcessExit,
    has_sandbox_error: bool,
    context: &mut ToolContext<'_>,
) -> io::Result<()> {
    let has_failed = exit_status != ProcessExit::Exited(0);
    if has_failed {
        write!(context.output, "\n[{exit_status}]")?;
    }
    if let Some(sandbox) = sandbox {
        for note in sandbox.list_notes(line, exit_status, has_sandbox_error, context.project) {
            write!(context.output, "\n{note}")?;
        }
    } else if has_failed
        && context.shell.has_private_tmp()
        && let Some(note) = find_host_note(line, context.project)
    {
        write!(context.output, "\n{note}")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
