//! Permission rules, in Claude Code's syntax: `Tool` or `Tool(pattern)`.

use std::fmt;
use std::path::Path;
use std::str::FromStr;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::command_pattern::CommandPattern;
use super::decision::Effect;
use super::equivalent_tools::EQUIVALENT_TOOL_NAMES;
use super::path_pattern::{PathPattern, escape_brackets};
use crate::arguments::foreign_calls::find_native_name;
use crate::project::{Project, ResolvedPath};
use crate::tool_name::{get_alias, sanitize_tool_name};
use crate::wildcard::matches_wildcard;

/// The aliases of the native tools, followed by the tools that only Claude Code has.
const KNOWN_TOOL_NAMES: [&str; 35] = [
    "Agent",
    "Bash",
    "Edit",
    "Glob",
    "Grep",
    "Job",
    "McpCall",
    "Read",
    "Recall",
    "Skill",
    "TodoWrite",
    "ToolSearch",
    "WebFetch",
    "WebSearch",
    "Write",
    "AskUserQuestion",
    "BashOutput",
    "EnterPlanMode",
    "ExitPlanMode",
    "KillShell",
    "LS",
    "LSP",
    "Monitor",
    "MultiEdit",
    "NotebookEdit",
    "NotebookRead",
    "PowerShell",
    "ReadMcpResourceTool",
    "SlashCommand",
    "TaskCreate",
    "TaskGet",
    "TaskList",
    "TaskOutput",
    "TaskStop",
    "TaskUpdate",
];
/// The tools whose rules have a path pattern.
const FILE_TOOL_NAMES: [&str; 6] = ["Read", "Edit", "Write", "Grep", "Glob", "NotebookEdit"];
const MCP_TOOL_PREFIX: &str = "mcp__";

/// A tool name and an optional pattern, which together select calls.
///
/// A rule without a pattern is called bare, and matches every call of its tool.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Rule {
    text: String,
    /// Claude Code's name for the tool. It may contain `*`.
    tool: String,
    pattern: Option<String>,
    /// The parsed `pattern`, if `tool` is one of [`FILE_TOOL_NAMES`].
    path_pattern: Option<PathPattern>,
}

/// A text does not have the syntax of a [`Rule`].
#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not a rule: {source}")]
pub struct InvalidRule {
    text: String,
    source: RuleSyntaxError,
}

#[derive(Debug, thiserror::Error)]
enum RuleSyntaxError {
    #[error("it does not end in `)`")]
    UnclosedParenthesis,
    #[error("write Tool or Tool(pattern), such as Bash(cargo test *)")]
    InvalidToolName,
    #[error("the pattern is empty")]
    EmptyPattern,
    #[error(transparent)]
    InvalidGlob(#[from] globset::Error),
}

impl Rule {
    /// Converts a deny or ask rule that does not parse to a valid rule that matches at least the
    /// intended calls.
    pub fn from_invalid_restriction(text: &str) -> Option<Self> {
        let (tool, after_tool) = text.trim().split_once('(')?;
        let pattern = after_tool
            .rsplit_once(')')
            .map_or(after_tool, |(pattern, _)| pattern);
        let parse_with_pattern = |pattern: &str| format!("{}({pattern})", tool.trim()).parse().ok();
        parse_with_pattern(pattern).or_else(|| parse_with_pattern(&escape_brackets(pattern)))
    }

    /// Creates a `Read` rule for the Markdown files in `directory` and its subdirectories.
    pub fn from_markdown_directory(directory: &Path) -> Option<Self> {
        let escaped_directory = globset::escape(directory.canonicalize().ok()?.to_str()?);
        format!("Read(/{escaped_directory}/**/*.md)").parse().ok()
    }

    /// Anchors a path pattern that starts with a single `/` at `directory` instead of the root.
    pub fn with_base_directory(mut self, directory: &Path) -> Self {
        if let Some(path_pattern) = &mut self.path_pattern {
            path_pattern.base_directory = Some(directory.to_owned());
        }
        self
    }

    /// Applies the rule to a copy of `original_project`. `relocate_text` converts a command pattern.
    pub(super) fn relocate_pattern(
        &mut self,
        original_project: &Arc<Project>,
        relocate_text: &dyn Fn(&str) -> String,
    ) {
        match (&mut self.path_pattern, &mut self.pattern) {
            (Some(path_pattern), _) => {
                path_pattern.original_project = Some(Arc::clone(original_project))
            }
            (None, Some(pattern)) => *pattern = relocate_text(pattern),
            (None, None) => {}
        }
    }

    /// Whether the rule can match any tool. It is false for a misspelling such as `Bsah(rm *)`.
    pub fn names_known_tool(&self) -> bool {
        self.tool.starts_with(MCP_TOOL_PREFIX)
            || KNOWN_TOOL_NAMES
                .into_iter()
                .any(|known_name| matches_wildcard(&self.tool, known_name))
    }

    /// Whether the rule names a tool of Claude Code that does a part of what a native tool does.
    pub fn names_equivalent_tool(&self) -> bool {
        EQUIVALENT_TOOL_NAMES.contains(&self.tool.as_str())
    }

    /// Replaces each run of U+FFFD with `*`. In a settings file that is not UTF-8, U+FFFD replaces
    /// a character that could not be decoded.
    pub(super) fn widen_undecoded_characters(self) -> Self {
        if !self.text.contains(char::REPLACEMENT_CHARACTER) {
            return self;
        }
        let widened_text = self
            .text
            .split(char::REPLACEMENT_CHARACTER)
            .filter(|part| !part.is_empty())
            .join("*");
        let Ok(widened_rule) = widened_text.parse::<Self>() else {
            return self;
        };
        match self.path_pattern.and_then(|pattern| pattern.base_directory) {
            Some(directory) => widened_rule.with_base_directory(&directory),
            None => widened_rule,
        }
    }

    /// If `later_rule` has the form `Tool(!pattern)` and the same tool, exempts its paths.
    pub(super) fn apply_exception(&mut self, later_rule: &Self) {
        if let Some(pattern) = later_rule
            .pattern
            .as_deref()
            .and_then(|pattern| pattern.strip_prefix('!'))
            && later_rule.tool == self.tool
            && let Some(path_pattern) = &mut self.path_pattern
            && let Ok(exception) = PathPattern::new(pattern)
        {
            path_pattern.add_exception(exception);
        }
    }

    /// Whether the rule applies to the tool `name`. `Edit` also applies to `Write`, `Read` to
    /// `Grep` and `Glob`, and `mcp__server` to all tools of that server.
    pub(super) fn applies_to_tool(&self, name: &str) -> bool {
        let alias = get_alias(name);
        let names_server = self.tool.starts_with(MCP_TOOL_PREFIX)
            && alias
                .strip_prefix(&self.tool)
                .is_some_and(|suffix| suffix.starts_with("__"));
        names_server
            || matches_wildcard(&self.tool, alias)
            || matches!(
                (self.tool.as_str(), alias),
                ("Edit", "Write") | ("Read", "Grep" | "Glob")
            )
    }

    pub(super) fn is_bare(&self) -> bool {
        self.pattern.is_none()
    }

    pub(super) fn has_path_pattern(&self) -> bool {
        self.path_pattern.is_some()
    }

    pub(super) fn get_path_pattern(&self) -> Option<&PathPattern> {
        self.path_pattern.as_ref()
    }

    pub(super) fn as_command_pattern(&self) -> CommandPattern<'_> {
        CommandPattern(self.pattern.as_deref().unwrap_or("*"))
    }

    /// An allow rule must match both a symlink and its target. Other rules match if either does.
    pub(super) fn matches_path(
        &self,
        path: &ResolvedPath,
        effect: Effect,
        project: &Project,
    ) -> bool {
        let Some(pattern) = &self.path_pattern else {
            return self.is_bare();
        };
        let is_match = |path| pattern.matches_path(path, effect, project);
        match effect {
            _ if path.lexical.as_os_str() == path.real.as_os_str() => is_match(&path.real),
            Effect::Allow => is_match(&path.lexical) && is_match(&path.real),
            Effect::Ask | Effect::Deny => is_match(&path.lexical) || is_match(&path.real),
        }
    }

    /// Matches `Skill(name)`, for any `arguments`, and `Skill(name *)`. The name may have a leading
    /// `/`.
    pub(super) fn matches_skill(&self, name: &str, arguments: &str) -> bool {
        let pattern = self.as_command_pattern();
        [name, &format!("/{name}")].iter().any(|name| {
            pattern.matches_command(name) || pattern.matches_command(&format!("{name} {arguments}"))
        })
    }

    /// Matches `WebFetch(domain:host)` and `Agent(name)`, ignoring case.
    pub(super) fn matches_subject(&self, subject: &str) -> bool {
        self.pattern.as_ref().is_none_or(|pattern| {
            matches_wildcard(&pattern.to_lowercase(), &subject.to_lowercase())
        })
    }

    /// Matches `Tool(parameter:value)` against the arguments of a call.
    pub(super) fn matches_parameter(&self, args: &Value) -> bool {
        let Some(pattern) = &self.pattern else {
            return false;
        };
        // `Bash(command:*)` is a prefix rule for the program `command`.
        if self.tool == "Bash" && pattern.ends_with(":*") {
            return false;
        }
        let Some((parameter, value_pattern)) = pattern.split_once(':') else {
            return false;
        };
        match args.get(parameter) {
            Some(Value::String(text)) => matches_wildcard(value_pattern.trim(), text),
            Some(value) => matches_wildcard(value_pattern.trim(), &value.to_string()),
            None => false,
        }
    }
}

fn parse_rule(text: &str) -> Result<Rule, RuleSyntaxError> {
    let (tool, pattern) = match text.split_once('(') {
        Some((tool, after_tool)) => {
            let pattern = after_tool
                .strip_suffix(')')
                .ok_or(RuleSyntaxError::UnclosedParenthesis)?;
            (tool, Some(pattern.trim()))
        }
        None => (text, None),
    };
    let mut rule = Rule {
        text: text.into(),
        tool: normalize_tool_name(tool)?,
        pattern: pattern.map(String::from),
        path_pattern: None,
    };
    if pattern.is_some_and(|pattern| pattern != "*")
        && let Some(native_name) = find_native_name(&rule.tool)
        && FILE_TOOL_NAMES.contains(&get_alias(native_name))
    {
        // `MultiEdit` runs as `Edit`, so `MultiEdit(path)` would otherwise match no call.
        rule.tool = get_alias(native_name).to_owned();
    }
    match pattern {
        Some("") => return Err(RuleSyntaxError::EmptyPattern),
        Some(pattern) if FILE_TOOL_NAMES.contains(&rule.tool.as_str()) => {
            rule.path_pattern = Some(PathPattern::new(pattern)?);
        }
        Some("*") => rule.pattern = None,
        _ => {}
    }
    Ok(rule)
}

/// Converts `name` to the spelling that [`Rule::applies_to_tool`] compares.
fn normalize_tool_name(name: &str) -> Result<String, RuleSyntaxError> {
    let is_valid =
        |character: char| character.is_ascii_alphanumeric() || "_-*.".contains(character);
    if name.is_empty() || !name.chars().all(is_valid) {
        return Err(RuleSyntaxError::InvalidToolName);
    }
    let alias = get_alias(name);
    let known_name = KNOWN_TOOL_NAMES
        .into_iter()
        .find(|known_name| known_name.eq_ignore_ascii_case(alias));
    Ok(match known_name {
        Some(known_name) => known_name.to_owned(),
        None if name.starts_with(MCP_TOOL_PREFIX) && !name.contains('*') => {
            sanitize_tool_name(name)
        }
        None => name.to_owned(),
    })
}

impl FromStr for Rule {
    type Err = InvalidRule;

    fn from_str(text: &str) -> Result<Self, InvalidRule> {
        let text = text.trim();
        parse_rule(text).map_err(|source| InvalidRule {
            text: text.into(),
            source,
        })
    }
}

impl TryFrom<String> for Rule {
    type Error = InvalidRule;

    fn try_from(text: String) -> Result<Self, InvalidRule> {
        text.parse()
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
