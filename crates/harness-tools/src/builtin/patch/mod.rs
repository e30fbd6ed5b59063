//! The `apply_patch` tool, with which OpenAI's models add, update, move and delete files.

mod parser;
mod shell_command;
#[cfg(test)]
mod tests;
mod update;

use std::borrow::Cow;

use harness_core::PATCH_TOOL_NAME;
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use self::parser::{FileSection, Operation, parse_patch};
pub use self::shell_command::translate_patch_call;
use super::edit::EditTool;
use super::file_change::ChangeSet;
use super::file_tool::FileTool;
use super::write::WriteTool;
use crate::access::{Access, PatchedFile};
use crate::get_schema;
use crate::project::Project;
use crate::tool::{ToolError, parse_args};

/// The format in Lark's syntax, for providers that constrain a model's output to a grammar.
const GRAMMAR: &str = r#"start: "*** Begin Patch\n" (add | delete | update)+ "*** End Patch" "\n"?
add: "*** Add File: " TEXT "\n" ("+" TEXT? "\n")*
delete: "*** Delete File: " TEXT "\n"
update: "*** Update File: " TEXT "\n" ("*** Move to: " TEXT "\n")? line* "*** End of File\n"?
line: ("@@" | " " | "+" | "-") TEXT? "\n"
TEXT: /.+/
"#;

/// Applies a patch to any number of files, atomically.
pub struct PatchTool;

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["patch", "patchText"]))]
    input: &'a str,
}

impl FileTool for PatchTool {
    const NAME: &str = PATCH_TOOL_NAME;
    const SUMMARY: &str = "Apply a patch to files";
    const DESCRIPTION: &str = "Add, update, move and delete files, all or none. The input is the \
        patch itself:\n*** Begin Patch\n*** Update File: PATH\n@@ optional enclosing line\n \
        context\n-old\n+new\n*** Add File: PATH\n+line\n*** Delete File: PATH\n*** End Patch";
    const INPUT_GRAMMAR: Option<&str> = Some(GRAMMAR);

    fn get_schema() -> Cow<'static, Value> {
        get_schema!(Args)
    }

    fn compute_access(args: &Value, project: &Project) -> Result<Access, ToolError> {
        let sections = parse_sections(args)?;
        let files = sections
            .iter()
            .flat_map(|section| list_patched_files(section, project));
        Ok(Access::Patch(files.collect()))
    }

    fn plan_changes(args: &Value, change_set: &mut ChangeSet<'_>) -> Result<(), ToolError> {
        change_set.has_diff_headers = true;
        for FileSection { path, operation } in parse_sections(args)? {
            match operation {
                Operation::Add { content } => change_set.write_file(path, &content)?,
                Operation::Delete => change_set.delete_file(path)?,
                Operation::Update { new_path, hunks } => {
                    if !hunks.is_empty() {
                        change_set.edit_file(path, |input| update::apply_hunks(&hunks, input))?;
                    }
                    if let Some(new_path) = new_path {
                        change_set.move_file(path, new_path)?;
                    }
                }
            }
        }
        Ok(())
    }
}

fn parse_sections(args: &Value) -> Result<Vec<FileSection<'_>>, ToolError> {
    let args: Args = parse_args(args)?;
    parse_patch(args.input).map_err(ToolError::from_invalid_arguments)
}

/// Describes `section` as calls of `EditFile` and `WriteFile`. To remove a file is to discard its
/// content, as `WriteFile` does.
fn list_patched_files(section: &FileSection<'_>, project: &Project) -> Vec<PatchedFile> {
    let create_write = |path: &str, content: &str| PatchedFile {
        path: project.resolve_path(path),
        tool_name: WriteTool::NAME,
        args: json!({"file_path": path, "content": content}),
        is_removed: false,
    };
    let create_removal = || PatchedFile {
        is_removed: true,
        ..create_write(section.path, "")
    };
    let (new_path, hunks) = match &section.operation {
        Operation::Add { content } => return vec![create_write(section.path, content)],
        Operation::Delete => return vec![create_removal()],
        Operation::Update { new_path, hunks } => (new_path, hunks),
    };
    let hunks = || hunks.iter().map(|patch_hunk| &patch_hunk.hunk);
    let old_text = hunks().flat_map(|hunk| hunk.list_old_lines()).join("\n");
    let new_text = hunks().flat_map(|hunk| hunk.list_new_lines()).join("\n");
    match new_path {
        Some(new_path) => vec![create_removal(), create_write(new_path, &new_text)],
        None => vec![PatchedFile {
            path: project.resolve_path(section.path),
            tool_name: EditTool::NAME,
            args: json!({"file_path": section.path, "old_string": old_text, "new_string": new_text}),
            is_removed: false,
        }],
    }
}
