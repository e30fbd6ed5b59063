//! `StructuredOutput`: receives the result of a turn that has an output schema.

use std::borrow::Cow;

use harness_tools::{
    Access, OUTPUT_TOOL_NAME, OutputSchema, Project, Tool, ToolContext, ToolError, ToolOutput,
};
use serde_json::Value;

/// It only validates its arguments. The turn's report takes the result from the call's record.
pub struct StructuredOutputTool {
    pub schema: OutputSchema,
}

impl Tool for StructuredOutputTool {
    fn get_name(&self) -> &str {
        OUTPUT_TOOL_NAME
    }

    fn get_summary(&self) -> &str {
        "Return the final answer as JSON"
    }

    fn get_description(&self) -> &str {
        "Return your final answer. A program reads only these arguments, not your text, so you \
         must call this. It ends the turn: call it alone, when the work is complete."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        Cow::Owned(self.schema.to_parameters())
    }

    fn has_external_schema(&self) -> bool {
        true
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        self.schema
            .validate_arguments(args)
            .map_err(ToolError::from_invalid_arguments)?;
        Ok(Access::None)
    }

    fn run_call(&self, _: &Value, context: &mut ToolContext<'_>) -> Result<ToolOutput, ToolError> {
        write!(context.output, "The answer was accepted.")?;
        Ok(ToolOutput::default())
    }
}
