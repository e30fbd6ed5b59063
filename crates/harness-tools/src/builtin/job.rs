//! The `Job` tool, which lists background commands, or waits for, writes to or stops one.

use std::borrow::Cow;
use std::io;
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::bash::validate_text;
use crate::access::{Access, JobInput};
use crate::get_schema;
use crate::process::job::{JobHandle, WaitTarget};
use crate::process::job_table::{JobTable, STOP_TIMEOUT};
use crate::project::Project;
use crate::shell::sandbox_notes::{SANDBOX_NOTE, has_sandbox_error};
use crate::shell::wait::{
    DEFAULT_TIMEOUT, INTERACTIVE_TIMEOUT, convert_timeout, parse_pattern, wait_for_update,
};
use crate::tool::{Tool, ToolContext, ToolError, ToolOutput, parse_args};

/// How long a call with only an `id` waits for output.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(2);

/// The `Job` tool of one session.
pub struct JobTool {
    jobs: JobTable,
}

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["job_id", "bash_id", "shell_id", "task_id", "session_id"]))]
    id: Option<usize>,
    /// ms to wait for its end
    #[schemars(extend("x-aliases" = ["timeout_ms", "yield_time_ms"]))]
    timeout: Option<u64>,
    wait_for: Option<&'a str>,
    /// For stdin; end lines with \n
    #[schemars(extend("x-aliases" = ["chars", "stdin"]))]
    input: Option<&'a str>,
    stop: Option<bool>,
}

impl Args<'_> {
    fn get_input(&self) -> Option<&str> {
        self.input.filter(|text| !text.is_empty())
    }

    /// Returns what the call waits for, and for how long.
    fn select_wait(&self) -> Result<(WaitTarget, Duration), ToolError> {
        if self.stop == Some(true) {
            return Ok((WaitTarget::Exit, STOP_TIMEOUT));
        }
        let timeout = convert_timeout(self.timeout);
        if let Some(pattern) = parse_pattern(self.wait_for)? {
            return Ok((
                WaitTarget::Pattern(pattern),
                timeout.unwrap_or(DEFAULT_TIMEOUT),
            ));
        }
        Ok(match (self.get_input(), timeout) {
            (Some(_), Some(timeout)) => (WaitTarget::Prompt, timeout),
            (Some(_), None) => (WaitTarget::Idle, INTERACTIVE_TIMEOUT),
            (None, Some(timeout)) => (WaitTarget::Exit, timeout),
            (None, None) => (WaitTarget::Output, OUTPUT_TIMEOUT),
        })
    }
}

#[derive(Debug, thiserror::Error)]
enum JobError {
    #[error("id: there is no job {0}; jobs end when harness does. Omit id to list the jobs")]
    UnknownId(usize),
    #[error("id is required with input, stop, timeout or wait_for. Omit all to list the jobs")]
    MissingId,
    #[error("input and stop cannot be combined; send the input in a call of its own")]
    InputWithStop,
}

impl JobTool {
    /// Creates the tool for the jobs in `jobs`.
    pub fn new(jobs: JobTable) -> Self {
        Self { jobs }
    }

    /// Returns `None` if the call lists the jobs.
    fn find_job(&self, args: &Args<'_>) -> Result<Option<JobHandle>, JobError> {
        let has_operation = args.get_input().is_some()
            || args.stop == Some(true)
            || convert_timeout(args.timeout).is_some()
            || args.wait_for.is_some_and(|pattern| !pattern.is_empty());
        match args.id {
            Some(id) => Ok(Some(self.jobs.get_job(id).ok_or(JobError::UnknownId(id))?)),
            None if has_operation => Err(JobError::MissingId),
            None => Ok(None),
        }
    }

    fn write_job_list(&self, output: &mut dyn io::Write) -> io::Result<()> {
        let jobs = self.jobs.list_jobs();
        if jobs.is_empty() {
            write!(output, "There are no jobs.")?;
        }
        for job in jobs {
            writeln!(
                output,
                "{} [{}] {}",
                job.record.id, job.status, job.record.command
            )?;
        }
        Ok(())
    }
}

impl Tool for JobTool {
    fn get_name(&self) -> &str {
        "Job"
    }

    fn get_summary(&self) -> &str {
        "Check or stop a background process"
    }

    fn get_description(&self) -> &str {
        "Get a job's new output, or without id, list jobs. You are told when a job ends."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, _project: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        args.select_wait()?;
        let job = self.find_job(&args).map_err(ToolError::from_failure)?;
        let Some(job) = job else {
            return Ok(Access::None);
        };
        let Some(text) = args.get_input() else {
            // A server's files are not recorded, because the user often edits while it runs.
            if job.origin.is_foreground && job.is_running() {
                return Ok(Access::JobWait);
            }
            return Ok(Access::None);
        };
        if args.stop == Some(true) {
            return Err(ToolError::from_failure(JobError::InputWithStop));
        }
        validate_text("input", text)?;
        Ok(Access::JobInput(JobInput {
            text: text.to_owned(),
            job: job.record.clone(),
            job_line: job.origin.line.clone(),
            is_sandboxed: job.origin.is_sandboxed,
        }))
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        let Some(job) = self.find_job(&args).map_err(ToolError::from_failure)? else {
            self.write_job_list(context.output)?;
            return Ok(ToolOutput::default());
        };
        let (target, timeout) = args.select_wait()?;
        let start_time = Instant::now();
        if let Some(text) = args.get_input() {
            job.send_input(text).map_err(ToolError::from_failure)?;
        }
        if args.stop == Some(true) {
            job.request_stop();
        }
        let (update, clause) =
            wait_for_update(&job, &target, start_time, timeout, context.cancellation);
        write!(
            context.output,
            "{}\n[{}{clause}]",
            update.text, update.status
        )?;
        if job.origin.is_sandboxed && has_sandbox_error(update.text.as_bytes()) {
            write!(context.output, "\n{SANDBOX_NOTE}")?;
        }
        Ok(ToolOutput::default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::builtin::bash::BashTool;
    use crate::test_support::TestProject;

    /// Starts job 1, and returns when it has printed `up`.
    fn start_job(script: &str) -> (TestProject, JobTool) {
        let mut env = TestProject::new();
        env.run_tool(
            &BashTool,
            json!({"command": format!("echo up; {script}"), "wait_for": "up"}),
        );
        let tool = JobTool::new(env.shell.jobs.clone());
        (env, tool)
    }

    #[test]
    fn timeout_waits_for_exit_and_output_is_returned_once() {
        let (mut env, tool) = start_job("sleep 0.2; echo one; sleep 0.1; printf two");
        let args = json!({"id": 1, "timeout": 60_000});
        assert_eq!(
            env.run_tool(&tool, args.clone()),
            "one\ntwo\n[exit status 0]"
        );
        assert_eq!(env.run_tool(&tool, args), "\n[exit status 0]");
        assert!(env.shell.jobs.take_exits().is_empty());
    }

    #[test]
    fn stop_terminates_job_which_stays_listed() {
        let (mut env, tool) = start_job("sleep 60");
        assert_eq!(
            env.run_tool(&tool, json!({"id": 1, "stop": true})),
            "\n[stopped]"
        );
        assert_eq!(
            env.run_tool(&tool, json!({})),
            "1 [stopped] echo up; sleep 60\n"
        );
    }

    #[test]
    fn control_characters_close_or_interrupt_a_pipe() {
        let (mut env, tool) = start_job("sort");
        assert_eq!(
            env.run_tool(
                &tool,
                json!({"id": 1, "input": "b\na\n\u{4}", "timeout": 60_000})
            ),
            "a\nb\n\n[exit status 0]"
        );
        let message = env.run_failing_tool(&tool, json!({"id": 1, "input": "c"}));
        assert!(message.starts_with("input: the job has ended"), "{message}");

        let (mut env, tool) = start_job("sleep 60");
        assert_eq!(
            env.run_tool(&tool, json!({"id": 1, "input": "\u{3}"})),
            "\n[stopped]"
        );
    }

    #[test]
    fn input_does_not_block_if_job_does_not_read() {
        let (mut env, tool) = start_job("sleep 60");
        let args = json!({"id": 1, "input": "x".repeat(1 << 20), "timeout": 1});
        assert_eq!(env.run_tool(&tool, args), "\n[still running]");
        assert_eq!(env.shell.jobs.stop_jobs(), 1);
    }

    #[test]
    fn terminal_job_returns_at_each_prompt_and_receives_interrupt() {
        let mut env = TestProject::new();
        let tool = JobTool::new(env.shell.jobs.clone());
        let script = "trap 'exit 7' INT; while read -p 'name: ' x </dev/tty; do echo hi $x; done";
        assert_eq!(
            env.run_tool(&BashTool, json!({"command": script, "tty": true})),
            "name: \n[running as job 1]"
        );
        assert_eq!(
            env.run_tool(&tool, json!({"id": 1, "input": "ada\n"})),
            "hi ada\nname: \n[still running]"
        );
        assert_eq!(
            env.run_tool(&tool, json!({"id": 1, "input": "\u{3}"})),
            "\n[exit status 7]"
        );
    }

    #[test]
    fn exit_is_taken_once_and_long_output_stays_readable() {
        let (mut env, tool) = start_job("read; seq 2000");
        let job = env.shell.jobs.get_job(1).unwrap();
        job.send_input("\n").unwrap();
        assert!(job.wait_for_exit(Duration::from_secs(60)));
        let exits = env.shell.jobs.take_exits();
        assert!(exits[0].is_output_truncated);
        assert!(exits[0].last_output.ends_with("1999\n2000\n"));
        assert!(env.shell.jobs.take_exits().is_empty());
        assert!(env.run_tool(&tool, json!({"id": 1})).starts_with("1\n2\n"));
    }

    #[test]
    fn errors_name_the_parameter() {
        let (mut env, tool) = start_job("true");
        for (args, expected) in [
            (json!({"id": 0}), "id: there is no job 0"),
            (json!({"stop": true}), "id is required"),
            (json!({"id": 1, "wait_for": "("}), "wait_for is not a valid"),
            (
                json!({"id": 1, "input": "[REDACTED:token]"}),
                "input: [REDACTED",
            ),
        ] {
            let message = env.run_failing_tool(&tool, args);
            assert!(message.contains(expected), "{message}");
        }
    }
}
