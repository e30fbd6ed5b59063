//! `ExitPlanMode`: Claude Code's tool for submitting a plan, which models call without its
//! definition. It never changes the mode, because only the user may.

use std::borrow::Cow;

use harness_tools::{Access, Mode, Project, Tool, ToolContext, ToolError, ToolOutput, get_schema};
use schemars::JsonSchema;
use serde_json::Value;

const PLAN_MODE_RESULT: &str = "The user has not seen or approved the plan, and the mode is still \
    plan. Give the complete plan as your final answer, with no calls. The user can then accept it.";

pub struct ExitPlanModeTool;

/// Declared only so that the result does not report these arguments as unknown.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only the schema is used")]
struct Args {
    plan: Option<Value>,
    #[schemars(rename = "allowedPrompts")]
    allowed_prompts: Option<Value>,
}

impl Tool for ExitPlanModeTool {
    fn get_name(&self) -> &str {
        "ExitPlanMode"
    }

    fn get_summary(&self) -> &str {
        "Submit a plan"
    }

    fn get_description(&self) -> &str {
        "Submit a plan for the user's approval."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, _: &Value, _: &Project) -> Result<Access, ToolError> {
        Ok(Access::None)
    }

    fn run_call(&self, _: &Value, context: &mut ToolContext<'_>) -> Result<ToolOutput, ToolError> {
        match context.policy.mode {
            Mode::Plan => write!(context.output, "{PLAN_MODE_RESULT}")?,
            mode => write!(
                context.output,
                "The mode is {mode}, not plan, so there is no plan mode to exit."
            )?,
        }
        Ok(ToolOutput::default())
    }
}
