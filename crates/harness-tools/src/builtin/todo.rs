//! The `Todo` tool, with which the model shows its plan to the user.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::access::Access;
use crate::get_schema;
use crate::project::Project;
use crate::tool::{Tool, ToolContext, ToolError, ToolOutput, parse_args};

/// One step of the model's plan.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
// An empty `description` keeps a doc comment out of the schema.
#[schemars(description = "")]
pub struct Todo {
    /// The text that is shown to the user.
    #[schemars(description = "", extend("x-aliases" = ["step"]))]
    pub content: String,
    /// The progress that the model reports for the step.
    #[schemars(description = "")]
    pub status: TodoStatus,
    /// The text in the progressive form, such as "Running the tests".
    #[serde(rename = "activeForm")]
    #[schemars(extend("x-hidden" = true))]
    pub active_form: Option<String>,
}

/// The progress of a [`Todo`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
pub enum TodoStatus {
    /// The model has not started the step.
    Pending,
    /// The model is working on the step.
    InProgress,
    /// The model has finished the step.
    Completed,
}

impl Todo {
    /// Parses the whole plan from the arguments of a `Todo` call.
    pub fn parse_todo_list(args: &Value) -> Result<Vec<Self>, ToolError> {
        Ok(parse_args::<Args>(args)?.todos)
    }
}

pub struct TodoTool;

#[derive(Deserialize, JsonSchema)]
struct Args {
    #[schemars(extend("x-aliases" = ["plan"]))]
    todos: Vec<Todo>,
}

impl Tool for TodoTool {
    fn get_name(&self) -> &str {
        "Todo"
    }

    fn get_summary(&self) -> &str {
        "Keep a checklist"
    }

    fn get_description(&self) -> &str {
        "Show the user your plan for a task of several steps. Send the whole list each time it changes."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, _project: &Project) -> Result<Access, ToolError> {
        Todo::parse_todo_list(args)?;
        Ok(Access::None)
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let todos = Todo::parse_todo_list(args)?;
        let completed_count = todos
            .iter()
            .filter(|todo| todo.status == TodoStatus::Completed)
            .count();
        write!(context.output, "{completed_count} of {} done", todos.len())?;
        Ok(ToolOutput::default())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::test_support::TestProject;

    #[test]
    fn result_counts_completed_steps() {
        let todos = ["completed", "in_progress", "pending"]
            .map(|status| json!({"content": "step", "status": status}));
        assert_eq!(
            TestProject::new().run_tool(&TodoTool, json!({"todos": todos})),
            "1 of 3 done"
        );
    }

    #[test]
    fn unknown_status_is_rejected() {
        let args = json!({"todos": [{"content": "step", "status": "done"}]});
        let error = TestProject::new().run_failing_tool(&TodoTool, args);
        assert!(
            error.starts_with("invalid arguments: todos[0].status: unknown variant `done`"),
            "{error}"
        );
    }

    #[test]
    fn non_object_arguments_are_rejected() {
        assert_eq!(
            TestProject::new().run_failing_tool(&TodoTool, json!([[]])),
            "invalid arguments: they are not a valid JSON object"
        );
    }
}
