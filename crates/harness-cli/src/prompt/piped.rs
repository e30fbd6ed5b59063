//! Builds the prompt of a single turn from arguments and stdin.

use std::io::{self, IsTerminal};
use std::time::Duration;

use anyhow::anyhow;
use harness_core::input::STDIN_LIMIT;
use harness_os::pipeline::is_stdin_in_pipeline;
use harness_os::process::wait_for_input;
use harness_runtime::Prompt;

use crate::command_error::{CommandError, CommandResult};
use crate::ui::Ui;

/// How long to wait for input on a pipe, which may only have been inherited.
const STDIN_TIMEOUT: Duration = Duration::from_secs(3);

/// Joins `words`, and adds any piped input. The word `-` waits for stdin without a timeout.
pub fn read_prompt(ui: &Ui, mut words: Vec<String>) -> CommandResult<Prompt> {
    let waits_for_stdin = words.extract_if(.., |word| word == "-").count() > 0;
    let is_piped = !io::stdin().is_terminal();
    let mut piped_input = None;
    if waits_for_stdin || (is_piped && wait_for_input(io::stdin(), STDIN_TIMEOUT)) {
        piped_input = read_stdin()?;
    } else if is_piped && is_stdin_in_pipeline() {
        ui.print_note("waiting for the command that is piped into this one");
        piped_input = read_stdin()?;
    } else if is_piped {
        ui.print_warning(format!(
            "no input arrived on stdin in {} s, so it is ignored; \
             add - to wait for it, or </dev/null to skip it",
            STDIN_TIMEOUT.as_secs()
        ));
    }
    let text = words.join(" ");
    if text.trim().is_empty() && piped_input.is_none() {
        let error = CommandError::from_usage_error(anyhow!("there is no prompt"));
        return Err(error.with_hint(r#"give one, as in `harness ask "explain this project"`"#));
    }
    Ok(Prompt {
        text,
        piped_input,
        ..Prompt::default()
    })
}

/// Returns `None` if stdin is blank.
fn read_stdin() -> CommandResult<Option<String>> {
    let mut text = STDIN_LIMIT.read_text(io::stdin()).map_err(|error| {
        CommandError::from_failure(anyhow!("stdin: {error}"))
            .with_hint("save it to a file, and name that in the prompt")
    })?;
    if text.contains('\0') {
        let error = CommandError::from_usage_error(anyhow!("stdin is not text"));
        return Err(
            error.with_hint("attach an image as @PATH, and name any other file in the prompt")
        );
    }
    text.truncate(text.trim_end().len());
    Ok((!text.is_empty()).then_some(text))
}
