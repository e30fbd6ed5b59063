//! The `WriteFile` tool, which creates a file or replaces its whole content.

use std::borrow::Cow;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::file_change::ChangeSet;
use super::file_tool::FileTool;
use crate::access::Access;
use crate::get_schema;
use crate::project::Project;
use crate::tool::{ToolError, parse_args};

pub struct WriteTool;

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["path", "target_file"]))]
    file_path: &'a str,
    #[schemars(extend("x-aliases" = ["contents", "file_text"]))]
    content: &'a str,
    #[schemars(extend("x-hidden" = true))]
    create_only: Option<bool>,
}

impl FileTool for WriteTool {
    const NAME: &str = "WriteFile";
    const SUMMARY: &str = "Create or overwrite a file";
    const DESCRIPTION: &str = "Create a file, with its directories, or replace one whole. Prefer EditFile for an existing file.";

    fn get_schema() -> Cow<'static, Value> {
        get_schema!(Args)
    }

    fn compute_access(args: &Value, project: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        Ok(Access::Write(project.resolve_path(args.file_path)))
    }

    fn plan_changes(args: &Value, change_set: &mut ChangeSet<'_>) -> Result<(), ToolError> {
        let args: Args = parse_args(args)?;
        if args.create_only == Some(true) {
            change_set.require_no_content(args.file_path)?;
        }
        change_set.write_file(args.file_path, args.content)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::test_support::TestProject;

    fn create_args(content: &str) -> Value {
        json!({"file_path": "a.txt", "content": content})
    }

    fn create_project_with_read_file(content: &[u8]) -> TestProject {
        let mut env = TestProject::new();
        env.write_file("a.txt", content);
        env.record_read("a.txt");
        env
    }

    #[test]
    fn parent_directories_are_created() {
        let mut env = TestProject::new();
        let text = env.run_tool(
            &WriteTool,
            json!({"file_path": "a/b/c.txt", "content": "one\n"}),
        );
        assert_eq!(text, "Created a/b/c.txt (+1 -0)");
        assert_eq!(env.read_file("a/b/c.txt"), b"one\n");
    }

    #[test]
    fn unread_file_is_not_overwritten() {
        let mut env = TestProject::with_files(&[("a.txt", "one\n")]);
        assert_eq!(
            env.run_failing_tool(&WriteTool, create_args("two\n")),
            "a.txt: the file exists and you have not read it in this session; use ReadFile first, or edit it"
        );
        assert_eq!(env.read_file("a.txt"), b"one\n");
    }

    #[test]
    fn empty_file_is_overwritten_without_reading() {
        let mut env = TestProject::with_files(&[("a.txt", "")]);
        assert_eq!(
            env.run_tool(&WriteTool, create_args("one\n")),
            "Updated a.txt (+1 -0)"
        );
    }

    #[test]
    fn byte_order_mark_and_crlf_are_preserved() {
        let mut env = create_project_with_read_file(b"\xEF\xBB\xBFone\r\n");
        env.run_tool(&WriteTool, create_args("two\nthree\n"));
        assert_eq!(env.read_file("a.txt"), b"\xEF\xBB\xBFtwo\r\nthree\r\n");
    }

    #[test]
    fn non_ascii_text_is_rejected_for_unknown_encoding() {
        let mut env = create_project_with_read_file(b"caf\xE9\n");
        let error = env.run_failing_tool(&WriteTool, create_args("café\n"));
        assert!(
            error.starts_with("a.txt: the file is not UTF-8, so 'é' cannot"),
            "{error}"
        );
    }

    #[test]
    fn file_is_not_written_if_undo_cannot_record_it() {
        let mut env = TestProject::new();
        env.before_write = |_| Err(std::io::Error::other("disk full"));
        assert_eq!(
            env.run_failing_tool(&WriteTool, create_args("one\n")),
            "a.txt: not written, because undo cannot record it: disk full"
        );
        assert!(!env.project.root.join("a.txt").exists());
    }
}
