//! The `Grep` tool, which searches file contents.

use std::borrow::Cow;
use std::io;
use std::path::{Path, PathBuf};

use harness_core::text::format_count;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::search::file_filter::FileFilter;
use super::search::file_searcher::{FileSearcher, Pattern, PatternOptions, SelectedLine};
use super::search::page::{ResultLine, ResultPage};
use super::search::traversal::Traversal;
use crate::access::Access;
use crate::get_schema;
use crate::project::{Project, ResolvedPath};
use crate::tool::{MissingArguments, Tool, ToolContext, ToolError, ToolOutput, parse_args};

/// The number of files that are searched in parallel between checks of the result limit.
const FILE_BATCH_SIZE: usize = 256;
const MAX_CONTEXT_LINE_COUNT: usize = 1000;
/// Precedes each group of lines but the first, if there is context.
const GROUP_SEPARATOR: &str = "--";

pub struct GrepTool;

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["query", "regex"]))]
    pattern: &'a str,
    path: Option<&'a str>,
    /// e.g. *.rs
    #[schemars(extend("x-aliases" = ["include"]))]
    glob: Option<&'a str>,
    /// e.g. py
    #[serde(rename = "type")]
    type_name: Option<&'a str>,
    output_mode: Option<OutputMode>,
    #[serde(rename = "-i")]
    #[schemars(extend("x-aliases" = ["ignore_case", "ignoreCase", "case_insensitive"]))]
    ignores_case: Option<bool>,
    #[serde(rename = "-A")]
    after_line_count: Option<usize>,
    #[serde(rename = "-B")]
    before_line_count: Option<usize>,
    #[serde(rename = "-C")]
    #[schemars(extend("x-aliases" = ["context"]))]
    context_line_count: Option<usize>,
    multiline: Option<bool>,
    #[serde(rename = "-n")]
    #[schemars(extend("x-hidden" = true))]
    shows_line_numbers: Option<bool>,
    #[schemars(extend("x-hidden" = true, "x-aliases" = ["-F"]))]
    literal: Option<bool>,
    #[schemars(extend("x-hidden" = true, "x-aliases" = ["limit"]))]
    head_limit: Option<usize>,
    #[schemars(extend("x-hidden" = true))]
    offset: Option<usize>,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    #[default]
    Content,
    FilesWithMatches,
    Count,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "pattern: {0}\nEscape special characters with a backslash. As literal text, it has no match."
)]
struct InvalidPattern(#[source] grep_regex::Error);

impl Args<'_> {
    fn resolve_root(&self, project: &Project) -> ResolvedPath {
        project.resolve_path(self.path.unwrap_or("."))
    }

    /// Compiles the pattern. If it is not a valid regular expression, it is compiled as literal
    /// text, and the error is also returned.
    fn compile_pattern(&self) -> Result<(Pattern, Option<InvalidPattern>), ToolError> {
        let mut options = PatternOptions {
            ignores_case: self.ignores_case == Some(true),
            is_multiline: self.multiline == Some(true),
            is_literal: self.literal == Some(true),
        };
        let error = match Pattern::from_text(self.pattern, options) {
            Ok(pattern) => return Ok((pattern, None)),
            Err(error) => InvalidPattern(error),
        };
        options.is_literal = true;
        match Pattern::from_text(self.pattern, options) {
            Ok(pattern) => Ok((pattern, Some(error))),
            Err(_) => Err(ToolError::from_invalid_arguments(error)),
        }
    }

    fn resolve_context(&self, line_count: Option<usize>) -> usize {
        let line_count = line_count.or(self.context_line_count).unwrap_or(0);
        line_count.min(MAX_CONTEXT_LINE_COUNT)
    }
}

/// Converts the matches in each file to lines of results.
struct ResultFormatter<'a> {
    searcher: FileSearcher<'a>,
    mode: OutputMode,
    shows_line_numbers: bool,
    project: &'a Project,
}

impl ResultFormatter<'_> {
    /// Searches `files` until `page` is full, and returns the number of binary files among them.
    fn fill_page(&self, files: &[PathBuf], page: &mut ResultPage, context: &ToolContext) -> usize {
        let mut binary_count = 0;
        for batch in files.chunks(FILE_BATCH_SIZE) {
            let line_count = page.get_remaining_line_count();
            if line_count == 0 || context.cancellation.is_requested() {
                break;
            }
            let results: Vec<_> = batch
                .par_iter()
                .map(|path| self.search_file(path, line_count))
                .collect();
            for result in results {
                binary_count += usize::from(result.is_none());
                let mut lines = result.into_iter().flatten().peekable();
                lines.next_if(|line| !page.has_results() && line.text == GROUP_SEPARATOR);
                page.push_lines(lines);
            }
        }
        binary_count
    }

    /// Returns the results, or a line that describes an I/O error. `None` means a binary file.
    fn search_file(&self, path: &Path, max_line_count: usize) -> Option<Vec<ResultLine>> {
        let name = self.project.format_cwd_relative_path(path);
        self.format_results(path, &name, max_line_count)
            .unwrap_or_else(|error| {
                let text = format!("[{name} could not be searched: {error}]");
                Some(vec![ResultLine::from_text(text)])
            })
    }

    fn format_results(
        &self,
        path: &Path,
        name: &str,
        mut max_line_count: usize,
    ) -> io::Result<Option<Vec<ResultLine>>> {
        if self.mode != OutputMode::Content {
            max_line_count = 1;
        }
        let matches = self.searcher.find_matches(path, max_line_count)?;
        if matches.lines.is_empty() {
            return Ok((!matches.is_binary).then(Vec::new));
        }
        Ok(Some(match self.mode {
            OutputMode::Content => self.format_lines(path, name, &matches.lines)?,
            OutputMode::FilesWithMatches => vec![ResultLine::from_text(name.to_owned())],
            OutputMode::Count => vec![ResultLine {
                text: format!("{name}:{}", matches.match_count),
                match_count: matches.match_count,
            }],
        }))
    }

    fn format_lines(
        &self,
        path: &Path,
        name: &str,
        lines: &[SelectedLine],
    ) -> io::Result<Vec<ResultLine>> {
        let has_context = self.searcher.before_line_count + self.searcher.after_line_count > 0;
        let mut results = Vec::new();
        let mut adjacent_number = None;
        for (line, excerpt) in lines.iter().zip(self.searcher.read_excerpts(path, lines)?) {
            if has_context && adjacent_number != Some(line.number) {
                results.push(ResultLine::from_text(GROUP_SEPARATOR.to_owned()));
            }
            adjacent_number = Some(line.number + 1);
            let separator = if line.is_match { ':' } else { '-' };
            let text = if self.shows_line_numbers {
                format!("{name}{separator}{}{separator}{excerpt}", line.number)
            } else {
                format!("{name}{separator}{excerpt}")
            };
            results.push(ResultLine {
                text,
                match_count: usize::from(line.is_match),
            });
        }
        Ok(results)
    }
}

impl Tool for GrepTool {
    fn get_name(&self) -> &str {
        "Grep"
    }

    fn get_summary(&self) -> &str {
        "Search text by regular expression"
    }

    fn get_description(&self) -> &str {
        "Search file contents as ripgrep does, skipping ignored files. Gives path:line:text. Ask for context lines to save a read."
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args)
    }

    fn get_access(&self, args: &Value, project: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        Ok(Access::Read(args.resolve_root(project)))
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        let project = context.project;
        let (pattern, syntax_error) = args.compile_pattern()?;
        let root = args.resolve_root(project).real;
        let glob = args.glob.unwrap_or_default();
        let type_name = args.type_name.unwrap_or_default();
        let filter = FileFilter::new(glob, type_name, &root, &project.cwd)?;
        let traversal = Traversal {
            tool_name: self.get_name(),
            root: &root,
            is_selected: &|path| filter.is_selected(path),
            project,
            policy: context.policy,
            cancellation: context.cancellation,
        };
        let listing = traversal.list_entries()?;
        let mode = args.output_mode.unwrap_or_default();
        let formatter = ResultFormatter {
            searcher: FileSearcher {
                pattern: &pattern,
                before_line_count: args.resolve_context(args.before_line_count),
                after_line_count: args.resolve_context(args.after_line_count),
                counts_matches: mode == OutputMode::Count,
                masker: context.masker,
            },
            mode,
            shows_line_numbers: args.shows_line_numbers != Some(false),
            project,
        };
        let mut page = ResultPage::new(args.offset, args.head_limit, context.max_output_bytes);
        let binary_count = formatter.fill_page(&listing.files, &mut page, context);

        let mut notes = traversal.list_notes(&listing, page.has_results());
        notes.extend(traversal.describe_skipped_paths("symbolic links", &listing.unreadable_links));
        if let Some(error) = syntax_error {
            if !page.has_results() {
                return Err(ToolError::from_invalid_arguments(error));
            }
            notes.push("pattern is not a valid regular expression, so it was literal text".into());
        }
        if args.pattern.contains(r"\|") && args.literal != Some(true) && !page.has_results() {
            notes.push(r"in pattern, \| is a literal |; separate alternatives with | alone".into());
        }
        if binary_count > 0 && !page.has_results() {
            let files = format_count(binary_count, "binary file");
            notes.push(format!("skipped {files}"));
        }
        let searched_files = format_count(listing.files.len() - binary_count, "file");
        page.write_results(&format!("No matches in {searched_files}"), notes, context)
    }

    fn route_prompt(&self, prompt: &str, _project: &Project) -> Result<Value, MissingArguments> {
        let quoted_text = prompt.split(['"', '`']).nth(1);
        let word_after_grep = prompt
            .split_whitespace()
            .skip_while(|word| !word.eq_ignore_ascii_case("grep"))
            .nth(1);
        match quoted_text.or(word_after_grep) {
            None | Some("") => Err(MissingArguments {
                description: "a pattern in double quotes",
            }),
            Some(pattern) => Ok(json!({"pattern": pattern})),
        }
    }
}

#[cfg(test)]
mod tests;
