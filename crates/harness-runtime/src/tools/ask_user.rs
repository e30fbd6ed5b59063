//! `AskUser`: asks the user questions through the front end, and returns the answers.

use std::borrow::Cow;

use harness_tools::{
    Access, Project, Tool, ToolContext, ToolError, ToolOutput, get_schema, parse_args,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::event_sink::EventSink;
use crate::frontend::Question;

const MAX_QUESTION_COUNT: usize = 4;
/// Each option is selected with one digit.
const MAX_OPTION_COUNT: usize = 9;

pub struct AskUserTool {
    pub events: EventSink,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    questions: Vec<Question>,
}

#[derive(Debug, thiserror::Error)]
enum InvalidQuestions {
    #[error("questions: give 1 to {MAX_QUESTION_COUNT}, not {0}")]
    QuestionCount(usize),
    #[error("options: give at most {MAX_OPTION_COUNT}, not {0}")]
    OptionCount(usize),
}

impl Args {
    fn check_counts(&self) -> Result<(), InvalidQuestions> {
        if !(1..=MAX_QUESTION_COUNT).contains(&self.questions.len()) {
            return Err(InvalidQuestions::QuestionCount(self.questions.len()));
        }
        for question in &self.questions {
            if question.options.len() > MAX_OPTION_COUNT {
                return Err(InvalidQuestions::OptionCount(question.options.len()));
            }
        }
        Ok(())
    }
}

impl Tool for AskUserTool {
    fn get_name(&self) -> &str {
        "AskUser"
    }

    fn get_summary(&self) -> &str {
        "Ask the user to choose"
    }

    fn get_description(&self) -> &str {
        "Ask the user to choose, when a wrong guess would be costly. They can also answer freely."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        args.check_counts()
            .map_err(ToolError::from_invalid_arguments)?;
        Ok(Access::None)
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        // A front end displays only masked text.
        let mut args = args.clone();
        context.masker.mask_value(&mut args);
        for question in parse_args::<Args>(&args)?.questions {
            writeln!(context.output, "{}", question.text)?;
            let Some(answer) = self.events.ask_question(&question, context.cancellation) else {
                write!(context.output, "[The user did not answer.]")?;
                return Ok(ToolOutput {
                    failed: true,
                    ..ToolOutput::default()
                });
            };
            writeln!(context.output, "The user answered: {answer}")?;
        }
        Ok(ToolOutput::default())
    }
}
