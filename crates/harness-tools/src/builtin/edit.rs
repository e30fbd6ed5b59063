//! The `EditFile` tool, which replaces text in a file.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::file_change::{ChangeSet, EditInput, EditedContent};
use super::file_tool::FileTool;
use super::replacement::{Replacement, ReplacementError};
use crate::access::Access;
use crate::get_schema;
use crate::project::Project;
use crate::tool::{ToolError, parse_args};

const MAX_EDIT_COUNT: usize = 1000;

pub struct EditTool;

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["path", "target_file"]))]
    file_path: &'a str,
    #[schemars(extend("x-aliases" = ["oldText", "old_text", "old_str"]))]
    old_string: Option<&'a str>,
    #[schemars(extend("x-aliases" = ["newText", "new_text", "new_str"]))]
    new_string: Option<&'a str>,
    replace_all: Option<bool>,
    /// Several edits, applied in order, all or none
    #[serde(borrow)]
    edits: Option<Vec<Edit<'a>>>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
struct Edit<'a> {
    #[schemars(extend("x-aliases" = ["oldText", "old_text", "old_str"]))]
    old_string: &'a str,
    #[schemars(extend("x-aliases" = ["newText", "new_text", "new_str"]))]
    new_string: &'a str,
    replace_all: Option<bool>,
}

#[derive(Debug, thiserror::Error)]
enum EditError {
    #[error("give both old_string and new_string, or a non-empty list in edits")]
    MissingText,
    #[error("give either old_string and new_string, or edits; move that edit into edits")]
    BothForms,
    #[error("edits has more than {MAX_EDIT_COUNT} items; split the call")]
    TooManyEdits,
    #[error(
        "no edit was applied, because edits[{index}] failed{}: {source}",
        if *index > 0 { " on the result of the earlier ones" } else { "" }
    )]
    FailedItem {
        index: usize,
        source: ReplacementError,
    },
    #[error(transparent)]
    Failed(ReplacementError),
}

impl<'a> Args<'a> {
    /// Returns at least one edit. Some models send an empty value for each unused parameter.
    fn list_edits(&self) -> Result<Vec<Edit<'a>>, EditError> {
        let edits = self.edits.as_deref().unwrap_or_default();
        match (self.old_string, self.new_string, edits.len()) {
            (Some(old_string), Some(new_string), 0) => Ok(vec![Edit {
                old_string,
                new_string,
                replace_all: self.replace_all,
            }]),
            (_, _, 0) => Err(EditError::MissingText),
            (None | Some(""), None | Some(""), ..=MAX_EDIT_COUNT) => {
                let apply_default = |edit: &Edit<'a>| Edit {
                    replace_all: edit.replace_all.or(self.replace_all),
                    ..*edit
                };
                Ok(edits.iter().map(apply_default).collect())
            }
            (_, _, ..=MAX_EDIT_COUNT) => Err(EditError::BothForms),
            _ => Err(EditError::TooManyEdits),
        }
    }
}

impl FileTool for EditTool {
    const NAME: &str = "EditFile";
    const SUMMARY: &str = "Edit a file on disk";
    const DESCRIPTION: &str = "Replace exact text in a file. old_string must occur once, unless \
        replace_all is set, so include enough surrounding lines. Copy it with its indentation and \
        without line numbers.";

    fn get_schema() -> Cow<'static, Value> {
        get_schema!(Args)
    }

    fn compute_access(args: &Value, project: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        args.list_edits()
            .map_err(ToolError::from_invalid_arguments)?;
        Ok(Access::Write(project.resolve_path(args.file_path)))
    }

    fn plan_changes(args: &Value, change_set: &mut ChangeSet<'_>) -> Result<(), ToolError> {
        let args: Args = parse_args(args)?;
        let edits = args
            .list_edits()
            .map_err(ToolError::from_invalid_arguments)?;
        change_set.edit_file(args.file_path, |input| apply_edits(&edits, input))
    }
}

fn apply_edits(edits: &[Edit<'_>], input: &EditInput<'_>) -> Result<EditedContent, EditError> {
    let mut content = Cow::Borrowed(input.content);
    let mut notes = Vec::new();
    let has_several_edits = edits.len() > 1;
    for (index, edit) in edits.iter().enumerate() {
        let replacement = Replacement {
            old_text: &input.secrets.restore_values(edit.old_string),
            new_text: &input.secrets.restore_values(edit.new_string),
            replaces_all: edit.replace_all == Some(true),
            input: EditInput {
                content: &content,
                ..*input
            },
        };
        let plan = match replacement.plan_replacement() {
            Ok(plan) => plan,
            Err(source) if has_several_edits => {
                return Err(EditError::FailedItem { index, source });
            }
            Err(error) => return Err(EditError::Failed(error)),
        };
        plan.splices.apply_splices(content.to_mut());
        if let Some(note) = plan.note {
            notes.push(if has_several_edits {
                format!("edits[{index}].{note}")
            } else {
                note
            });
        }
    }
    Ok(EditedContent {
        content: content.into_owned(),
        notes,
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::test_support::TestProject;

    fn create_args(old_string: &str, new_string: &str) -> Value {
        json!({"file_path": "a.txt", "old_string": old_string, "new_string": new_string})
    }

    #[test]
    fn edit_reports_changed_line_counts() {
        let mut env = TestProject::with_files(&[("a.txt", "one\ntwo\n")]);
        assert_eq!(
            env.run_tool(&EditTool, create_args("two", "2\n3")),
            "Updated a.txt (+2 -1)"
        );
        assert_eq!(env.read_file("a.txt"), b"one\n2\n3\n");
    }

    #[test]
    fn missing_file_error_names_similar_file() {
        let mut env = TestProject::with_files(&[("a.text", "")]);
        let error = env.run_failing_tool(&EditTool, create_args("a", "b"));
        assert_eq!(error, "a.txt: no such file; did you mean a.text?");
    }

    fn create_project_with_stale_file(content: &str) -> TestProject {
        let mut env = TestProject::with_files(&[("a.txt", "one\n")]);
        env.record_read("a.txt");
        env.write_file("a.txt", content);
        env
    }

    #[test]
    fn unique_match_in_changed_file_is_applied_with_note() {
        let mut env = create_project_with_stale_file("one\ntwo\n");
        assert_eq!(
            env.run_tool(&EditTool, create_args("one", "1")),
            "Updated a.txt (+1 -1)\n[the file had changed since you last read it; the edit was \
             applied to its current content]"
        );
        assert_eq!(env.read_file("a.txt"), b"1\ntwo\n");
        assert!(
            !env.file_versions.has_read("a.txt"),
            "WriteFile must not discard `two`"
        );
    }

    #[test]
    fn replace_all_in_changed_file_requires_unique_match() {
        let mut env = create_project_with_stale_file("one\none\n");
        let mut args = create_args("one", "1");
        args["replace_all"] = true.into();
        assert_eq!(
            env.run_failing_tool(&EditTool, args),
            "a.txt: the file has changed since you last read it; old_string occurs 2 times, at \
             lines 1, 2; read the file again before using replace_all"
        );
    }

    #[test]
    fn edits_are_applied_in_order() {
        let mut env = TestProject::with_files(&[("a.txt", "a\nb\nb\n")]);
        let edits = json!([
            {"old_string": "a", "new_string": "b"},
            {"old_string": "b", "new_string": "c", "replace_all": true},
        ]);
        env.run_tool(
            &EditTool,
            json!({"file_path": "a.txt", "old_string": "", "edits": edits}),
        );
        assert_eq!(env.read_file("a.txt"), b"c\nc\nc\n");
    }

    #[test]
    fn failed_edit_discards_earlier_edits() {
        let mut env = TestProject::with_files(&[("a.txt", "a\n")]);
        let edits = json!([
            {"old_string": "a", "new_string": "b"},
            {"old_string": "a", "new_string": "c"},
        ]);
        assert_eq!(
            env.run_failing_tool(&EditTool, json!({"file_path": "a.txt", "edits": edits})),
            "a.txt: no edit was applied, because edits[1] failed on the result of the earlier \
             ones: old_string was not found."
        );
        assert_eq!(env.read_file("a.txt"), b"a\n");
    }

    #[test]
    fn incomplete_or_mixed_forms_are_rejected() {
        let edits = json!([{"old_string": "a", "new_string": "b"}]);
        for args in [
            json!({"file_path": "a.txt", "old_string": "a"}),
            json!({"file_path": "a.txt", "edits": []}),
            json!({"file_path": "a.txt", "old_string": "a", "new_string": "b", "edits": edits}),
        ] {
            let error = TestProject::new().run_failing_tool(&EditTool, args);
            assert!(error.starts_with("invalid arguments: give"), "{error}");
        }
    }

    #[test]
    fn edit_does_not_count_as_reading_the_file() {
        let mut env = TestProject::with_files(&[("a.txt", "one\n")]);
        env.run_tool(&EditTool, create_args("one", "1"));
        assert!(!env.file_versions.has_read("a.txt"));
    }

    #[test]
    fn preview_returns_diff_without_writing() {
        let env = TestProject::with_files(&[("a.txt", "one\n")]);
        let preview = env.create_preview(&EditTool, create_args("one", "1"));
        assert_eq!(preview, "@@ -1 +1 @@\n-one\n+1\n");
        assert_eq!(env.read_file("a.txt"), b"one\n");
    }
}
