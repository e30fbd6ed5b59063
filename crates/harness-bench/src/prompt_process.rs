//! Runs the interactive prompt on a pseudo-terminal.

use std::io::{PipeReader, PipeWriter, Read, Write};
use std::process::Child;
use std::time::Duration;

use anyhow::{Result, ensure};
use harness_os::process::wait_for_input;
use harness_os::pseudo_terminal::PseudoTerminal;

use crate::environment::BenchEnvironment;

const OUTPUT_TIMEOUT: Duration = Duration::from_secs(10);

/// A running prompt. It is killed on drop.
pub struct PromptProcess {
    output: PipeReader,
    input: PipeWriter,
    child: Child,
}

impl PromptProcess {
    /// Starts `harness` with `arguments`, and waits until it accepts keys.
    pub fn start_prompt(env: &BenchEnvironment, arguments: &str) -> Result<Self> {
        let PseudoTerminal {
            device,
            output,
            input,
        } = PseudoTerminal::open_terminal()?;
        let child = env
            .create_command(&format!("setsid --ctty harness {arguments}"))?
            .env("TERM", "xterm-256color")
            .stdin(device.try_clone()?)
            .stdout(device.try_clone()?)
            .stderr(device)
            .spawn()?;
        let mut process = Self {
            output,
            input,
            child,
        };
        process.wait_for_output("You>")?;
        Ok(process)
    }

    pub fn write_input(&mut self, text: &str) -> Result<()> {
        Ok(self.input.write_all(text.as_bytes())?)
    }

    pub fn wait_for_output(&mut self, text: &str) -> Result<()> {
        let mut output = Vec::new();
        while !String::from_utf8_lossy(&output).contains(text) {
            // Only the end of the earlier output can be the start of `text`.
            output.drain(..output.len().saturating_sub(text.len()));
            let has_output = wait_for_input(&self.output, OUTPUT_TIMEOUT);
            ensure!(has_output, "the prompt did not display {text:?}");
            let mut buffer = [0; 4096];
            let byte_count = self.output.read(&mut buffer)?;
            output.extend(&buffer[..byte_count]);
        }
        Ok(())
    }
}

impl Drop for PromptProcess {
    fn drop(&mut self) {
        drop(self.child.kill().and_then(|()| self.child.wait()));
    }
}
