//! The `Glob` tool, which lists the files that match a pattern.

use std::borrow::Cow;
use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::search::page::{ResultLine, ResultPage};
use super::search::path_matcher::PathMatcher;
use super::search::traversal::{Listing, Traversal};
use crate::access::Access;
use crate::get_schema;
use crate::project::{Project, ResolvedPath};
use crate::tool::{MissingArguments, Tool, ToolContext, ToolError, ToolOutput, parse_args};

pub struct GlobTool;

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["glob"]))]
    pattern: &'a str,
    #[schemars(extend("x-aliases" = ["dir_path"]))]
    path: Option<&'a str>,
    #[schemars(extend("x-hidden" = true, "x-aliases" = ["head_limit"]))]
    limit: Option<usize>,
    #[schemars(extend("x-hidden" = true))]
    offset: Option<usize>,
}

/// The directory that a call traverses, and the pattern relative to it.
struct GlobScope {
    root: ResolvedPath,
    pattern: String,
}

impl GlobScope {
    /// Moves the literal directories at the start of the pattern into `root`, so that they can be
    /// outside `args.path`, or be ignored directories.
    fn from_args(args: &Args<'_>, project: &Project) -> Self {
        let base_path = Path::new(args.path.unwrap_or("."));
        let resolve_directory =
            |path: &str| project.resolve_path(&base_path.join(path).to_string_lossy());
        let literal_prefix = args
            .pattern
            .split(['*', '?', '[', '{', '\\'])
            .next()
            .unwrap_or_default();
        if literal_prefix == args.pattern {
            let root = resolve_directory(args.pattern);
            if root.real.is_dir() {
                return Self {
                    root,
                    pattern: "*".into(),
                };
            }
        }
        if let Some(slash_index) = literal_prefix.rfind('/') {
            let (directories, relative_pattern) = args.pattern.split_at(slash_index + 1);
            let root = resolve_directory(directories);
            if root.real.is_dir() {
                return Self {
                    root,
                    pattern: format!("./{relative_pattern}"),
                };
            }
        }
        Self {
            root: resolve_directory(""),
            pattern: args.pattern.into(),
        }
    }
}

/// Returns the matching paths in order, a directory with a trailing slash.
///
/// Directories are included if `pattern` lists the entries of a directory, or matches no file.
fn format_matches(listing: &Listing, traversal: &Traversal<'_>, pattern: &str) -> Vec<String> {
    let format_path = |path| traversal.project.format_cwd_relative_path(path);
    let mut matches = Vec::new();
    for path in listing.files.iter().chain(&listing.unreadable_links) {
        matches.push(format_path(path));
    }
    if matches.is_empty() || (pattern.ends_with("/*") && !pattern.contains("**")) {
        for path in listing.directories.iter().chain(&listing.directory_links) {
            if path != traversal.root
                && (traversal.is_selected)(path)
                && traversal.allows_searching(path)
            {
                matches.push(format_path(path) + "/");
            }
        }
    }
    matches.sort_by(|left, right| Path::new(left).cmp(Path::new(right)));
    matches
}

impl Tool for GlobTool {
    fn get_name(&self) -> &str {
        "Glob"
    }

    fn get_summary(&self) -> &str {
        "List paths matching a wildcard"
    }

    fn get_description(&self) -> &str {
        "List the files that match a glob such as src/**/*.ts, skipping ignored ones. A pattern with no slash matches at any depth."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, project: &Project) -> Result<Access, ToolError> {
        Ok(Access::Read(
            GlobScope::from_args(&parse_args(args)?, project).root,
        ))
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        let scope = GlobScope::from_args(&args, context.project);
        let root = &scope.root.real;
        let matcher = PathMatcher::from_globs([scope.pattern.as_str()], root)
            .map_err(|error| ToolError::from_invalid_arguments(format!("pattern: {error}")))?;
        let traversal = Traversal {
            tool_name: self.get_name(),
            root,
            is_selected: &|path| matcher.is_match(path, root),
            project: context.project,
            policy: context.policy,
            cancellation: context.cancellation,
        };
        let listing = traversal.list_entries()?;
        let mut page = ResultPage::new(args.offset, args.limit, context.max_output_bytes);
        for line in format_matches(&listing, &traversal, &scope.pattern) {
            page.push_lines([ResultLine::from_text(line)]);
        }
        let notes = traversal.list_notes(&listing, page.has_results());
        page.write_results("No files match", notes, context)
    }

    fn route_prompt(&self, prompt: &str, _project: &Project) -> Result<Value, MissingArguments> {
        let pattern = prompt
            .split([' ', '"', '\'', '`'])
            .find(|word| word.contains('*'))
            .ok_or(MissingArguments {
                description: "a pattern with `*` in it",
            })?;
        Ok(json!({"pattern": pattern}))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::test_support::TestProject;

    fn list_matches(pattern: &str) -> String {
        let files = [
            (".gitignore", "build\n"),
            ("a.rs", ""),
            ("build/b.rs", ""),
            ("src/c.rs", ""),
            ("src/nested/d.rs", ""),
        ];
        TestProject::with_files(&files).run_tool(&GlobTool, json!({"pattern": pattern}))
    }

    #[test]
    fn pattern_without_slash_matches_at_any_depth() {
        assert_eq!(list_matches("*.rs"), "a.rs\nsrc/c.rs\nsrc/nested/d.rs\n");
    }

    #[test]
    fn single_wildcard_does_not_match_separator() {
        assert_eq!(list_matches("src/*.rs"), "src/c.rs\n");
    }

    #[test]
    fn directory_name_lists_its_files_recursively() {
        assert_eq!(list_matches("src"), "src/c.rs\nsrc/nested/d.rs\n");
    }

    #[test]
    fn ignored_directory_is_listed_when_named() {
        assert_eq!(list_matches("build/*"), "build/b.rs\n");
    }

    #[test]
    fn empty_result_names_ignored_directories() {
        assert_eq!(
            list_matches("b.rs"),
            "No files match\n[skipped these ignored paths; to search one, pass it as path: build]\n"
        );
    }

    #[test]
    fn directories_are_listed_as_entries_or_if_no_file_matches() {
        assert_eq!(list_matches("src/*"), "src/c.rs\nsrc/nested/\n");
        assert_eq!(list_matches("**/nest*"), "src/nested/\n");
    }

    #[test]
    fn symbolic_links_and_bracketed_names_are_listed() {
        let mut env = TestProject::with_files(&[("app/[id]/page.tsx", "")]);
        for (target, link) in [("page.tsx", "b.tsx"), ("/missing", "c.tsx")] {
            let link_path = env.project.root.join("app/[id]").join(link);
            harness_os::files::create_symlink(Path::new(target), &link_path).unwrap();
        }
        assert_eq!(
            env.run_tool(&GlobTool, json!({"pattern": "app/[id]/*.tsx"})),
            "app/[id]/b.tsx\napp/[id]/c.tsx\napp/[id]/page.tsx\n"
        );
    }

    #[test]
    fn access_covers_directories_in_pattern() {
        let env = TestProject::new();
        let access = GlobTool.get_access(&json!({"pattern": "../*.txt"}), &env.project);
        assert_eq!(
            access.unwrap(),
            Access::Read(env.project.resolve_path(".."))
        );
    }
}
