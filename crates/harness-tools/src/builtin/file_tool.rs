//! Implements [`Tool`] for each tool that changes files: `EditFile`, `WriteFile` and `apply_patch`.

use std::borrow::Cow;

use serde_json::Value;

use super::file_change::ChangeSet;
use super::{change_report, change_writer};
use crate::access::Access;
use crate::project::Project;
use crate::tool::{FileContext, Tool, ToolContext, ToolError, ToolOutput};

/// A tool whose calls are a [`ChangeSet`].
pub trait FileTool: Send + Sync {
    const NAME: &str;
    const SUMMARY: &str;
    const DESCRIPTION: &str;
    const INPUT_GRAMMAR: Option<&str> = None;

    fn get_schema() -> Cow<'static, Value>;

    /// Returns an access that covers each path that [`Self::plan_changes`] opens.
    fn compute_access(args: &Value, project: &Project) -> Result<Access, ToolError>;

    fn plan_changes(args: &Value, change_set: &mut ChangeSet<'_>) -> Result<(), ToolError>;
}

impl<T: FileTool> Tool for T {
    fn get_name(&self) -> &str {
        T::NAME
    }

    fn get_summary(&self) -> &str {
        T::SUMMARY
    }

    fn get_description(&self) -> &str {
        T::DESCRIPTION
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        T::get_schema()
    }

    fn get_input_grammar(&self) -> Option<&str> {
        T::INPUT_GRAMMAR
    }

    fn get_access(&self, args: &Value, project: &Project) -> Result<Access, ToolError> {
        T::compute_access(args, project)
    }

    fn create_preview(
        &self,
        args: &Value,
        context: FileContext<'_>,
    ) -> Result<Option<String>, ToolError> {
        let mut change_set = ChangeSet::new(context);
        T::plan_changes(args, &mut change_set)?;
        Ok(Some(change_report::compute_diff(&change_set)))
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let mut change_set = ChangeSet::new(FileContext {
            project: context.project,
            policy: context.policy,
            file_versions: context.file_versions,
            masker: context.masker,
            client_files: context.client_files,
        });
        T::plan_changes(args, &mut change_set)?;
        change_writer::write_changes(&change_set, context)?;
        Ok(change_report::write_report(&change_set, context.output)?)
    }
}
