//! The output of a finished command.

use std::fmt;
use std::process::{Child, Command, Output};

use serde_json::Value;

#[derive(Debug)]
pub struct CommandOutput {
    /// `None` if a signal terminated the process.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    /// Runs `command`, whose stdout and stderr must be piped, and collects its output.
    pub fn from_command(command: &mut Command) -> Self {
        Self::from_child(command.spawn().unwrap())
    }

    /// Waits for `child` to exit, and collects its output.
    pub fn from_child(child: Child) -> Self {
        Self::from_output(child.wait_with_output().unwrap())
    }

    pub fn from_output(output: Output) -> Self {
        Self {
            exit_code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    pub fn is_success(&self) -> bool {
        self.exit_code == Some(0)
    }

    #[track_caller]
    pub fn assert_success(self) -> Self {
        self.assert_exit(0, "")
    }

    /// Asserts that the exit code is `expected_code` and that stderr contains `expected_stderr`.
    #[track_caller]
    pub fn assert_exit(self, expected_code: i32, expected_stderr: &str) -> Self {
        assert_eq!(self.exit_code, Some(expected_code), "output:\n{self}");
        assert!(
            self.stderr.contains(expected_stderr),
            "expected {expected_stderr:?} in stderr:\n{self}"
        );
        self
    }

    /// Parses stdout as JSON.
    #[track_caller]
    pub fn parse_json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("stdout is not JSON: {error}\n{self}"),
        }
    }
}

/// The snapshot format: stdout, each line of stderr after `[stderr]`, then the exit code.
impl fmt::Display for CommandOutput {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.stdout)?;
        for line in self.stderr.lines() {
            writeln!(formatter, "[stderr] {line}")?;
        }
        match self.exit_code {
            Some(code) => write!(formatter, "[exit {code}]"),
            None => write!(formatter, "[terminated by a signal]"),
        }
    }
}
