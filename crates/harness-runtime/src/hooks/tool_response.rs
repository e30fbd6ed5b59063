//! Converts the result of a call to the `tool_response` of the same tool in Claude Code.

use std::path::Path;
use std::time::Duration;

use harness_core::{Attachment, ToolCall};
use harness_secrets::Masker;
use harness_tools::{Access, Registry, create_unified_diff, read_text_file};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::prior_state::PriorState;
use crate::claude_reply::convert_usage;
use crate::subagent::SubagentSummary;

/// The result of a call that has run.
pub struct ToolResult<'a> {
    /// The masked text that the model receives.
    pub text: &'a str,
    pub has_failed: bool,
    pub is_cancelled: bool,
    pub images: &'a [Attachment],
    pub duration: Duration,
    pub prior_state: &'a PriorState,
    pub subagent: Option<SubagentSummary>,
    pub masker: &'a Masker,
}

impl ToolResult<'_> {
    /// Returns the members that `PostToolUse` or `PostToolUseFailure` adds to those of the call.
    pub fn create_input(&self, call: &ToolCall, access: &Access) -> Value {
        let mut input = if self.has_failed {
            json!({"error": self.format_error(call), "is_interrupt": self.is_cancelled})
        } else {
            json!({"tool_response": self.create_response(call, access)})
        };
        input["duration_ms"] = json!(self.duration.as_millis());
        input
    }

    /// Claude Code's error for a shell command starts with the exit code.
    fn format_error(&self, call: &ToolCall) -> String {
        let parse_exit_code = |line: &str| -> Option<i32> {
            let code = line.strip_prefix("[exit status ")?.strip_suffix(']')?;
            code.parse().ok()
        };
        match self.text.lines().rev().find_map(parse_exit_code) {
            Some(code) if call.name == "Bash" => format!("Exit code {code}\n{}", self.text),
            _ => self.text.into(),
        }
    }

    pub fn create_response(&self, call: &ToolCall, access: &Access) -> Value {
        let args = &call.args;
        let text = self.text;
        let mut response = match (Registry::get_alias(&call.name), access) {
            ("Bash", _) => create_bash_response(text),
            ("Read", Access::Read(path)) => self.create_read_response(&path.real),
            ("Edit" | "Write", Access::Write(path)) => self.create_write_response(call, &path.real),
            ("Grep", _) => create_grep_response(args, text),
            ("Glob", _) => self.create_glob_response(),
            ("Agent", Access::Delegate { agent }) => self.create_agent_response(args, agent),
            ("Skill", Access::Skill { name, .. }) => json!({"commandName": name}),
            ("TodoWrite", _) => {
                let old_list = self.prior_state.todo_list.as_ref();
                let old_todos = old_list.map_or(json!([]), |list| list["todos"].clone());
                json!({"oldTodos": old_todos, "newTodos": args["todos"]})
            }
            ("WebFetch", _) => json!({
                "url": args["url"],
                "code": parse_number_after(text, "[HTTP ").unwrap_or(200),
                "bytes": text.len(),
                "result": text,
                "durationMs": self.duration.as_millis(),
            }),
            ("WebSearch", _) => json!({
                "query": args["query"],
                "results": [text],
                "durationSeconds": self.duration.as_secs_f64(),
            }),
            ("AskUserQuestion", _) => create_question_response(args, text),
            _ => json!({"content": self.create_content_blocks()}),
        };
        // Unlike in Claude Code, every tool has these members.
        response["stdout"] = text.into();
        response["stderr"] = "".into();
        response["interrupted"] = false.into();
        response["success"] = true.into();
        response
    }

    fn create_content_blocks(&self) -> Vec<Value> {
        let text = self.text.trim_suffix('\n');
        let mut blocks = vec![json!({"type": "text", "text": text})];
        for image in self.images {
            blocks.push(json!({"type": "image", "source": {
                "type": "base64",
                "media_type": image.media_type,
                "data": image.data,
            }}));
        }
        blocks
    }

    fn create_read_response(&self, path: &Path) -> Value {
        let path = path.to_string_lossy();
        if let [image] = self.images
            && !path.ends_with(".ipynb")
        {
            return json!({
                "type": if image.is_pdf() { "pdf" } else { "image" },
                "file": {"filePath": path, "base64": image.data, "type": image.media_type},
            });
        }
        let numbered_lines: Vec<_> = self.text.lines().filter_map(split_line_number).collect();
        let first_number = numbered_lines.first().map_or(1, |(number, _)| *number);
        let last_number = numbered_lines.last().map_or(0, |(number, _)| *number);
        let range_note = self.text.lines().find(|line| line.starts_with("[lines "));
        let mut content = numbered_lines.iter().map(|(_, line)| line).join("\n");
        if numbered_lines.is_empty() {
            content = self.text.into();
        } else if range_note.is_none() {
            content.push('\n');
        }
        let total_count =
            range_note.and_then(|note| parse_number_after(note.split_once(" of")?.1, " "));
        json!({"type": "text", "file": {
            "filePath": path,
            "content": content,
            "numLines": numbered_lines.len(),
            "startLine": first_number,
            "totalLines": total_count.unwrap_or(last_number),
        }})
    }

    fn create_write_response(&self, call: &ToolCall, path: &Path) -> Value {
        let old_text = self.prior_state.get_file_text(path);
        let mut hunks = Vec::new();
        if let Some(old_text) = old_text
            && let Some(new_text) = read_text_file(path)
        {
            hunks = parse_hunks(&create_unified_diff(old_text, &new_text, self.masker));
        }
        let mut response = json!({
            "filePath": path.to_string_lossy(),
            "originalFile": old_text.map(|text| self.masker.to_masked(text)),
            "structuredPatch": hunks,
            "userModified": false,
        });
        let args = &call.args;
        if let Some(content) = args.get("content") {
            let is_update = self.prior_state.has_file(path);
            response["type"] = if is_update { "update" } else { "create" }.into();
            response["content"] = content.clone();
        } else {
            response["oldString"] = args["old_string"].clone();
            response["newString"] = args["new_string"].clone();
            response["replaceAll"] = (args["replace_all"] == true).into();
        }
        response
    }

    fn create_glob_response(&self) -> Value {
        let paths = list_search_results(self.text);
        json!({
            "filenames": paths,
            "numFiles": paths.len(),
            "truncated": self.text.contains("\n[more follow"),
            "durationMs": self.duration.as_millis(),
        })
    }

    fn create_agent_response(&self, args: &Value, type_name: &str) -> Value {
        let mut response = json!({
            "status": "completed",
            "prompt": args["prompt"],
            "agentType": type_name,
            "content": self.create_content_blocks(),
            "totalDurationMs": self.duration.as_millis(),
        });
        if let Some(subagent) = &self.subagent {
            let usage = subagent.usage;
            let token_counts = [
                usage.input_tokens,
                usage.cache_read_tokens,
                usage.cache_write_tokens,
                usage.output_tokens,
            ];
            response["agentId"] = subagent.session_id.as_str().into();
            response["totalToolUseCount"] = subagent.call_count.into();
            response["totalTokens"] = token_counts.into_iter().fold(0, u64::saturating_add).into();
            response["usage"] = convert_usage(usage);
        }
        response
    }
}

/// Returns the server in the name of an MCP tool.
pub fn get_mcp_server_name(tool_name: &str) -> Option<&str> {
    Some(tool_name.strip_prefix("mcp__")?.split_once("__")?.0)
}

fn create_bash_response(text: &str) -> Value {
    let mut response = json!({"isImage": false});
    let parse_job_id = |line| {
        parse_number_after(line, "Started as job ").or(parse_number_after(line, "[running as job "))
    };
    if let Some(job_id) = text.lines().rev().find_map(parse_job_id) {
        response["backgroundTaskId"] = job_id.to_string().into();
    }
    response
}

fn create_grep_response(args: &Value, text: &str) -> Value {
    let lines = list_search_results(text);
    let mode = args["output_mode"].as_str().unwrap_or("content");
    let mut response = json!({"mode": mode, "filenames": [], "numFiles": lines.len()});
    match mode {
        "files_with_matches" => response["filenames"] = lines.into(),
        "count" => {
            let parse_count = |line: &&str| line.rsplit(':').next()?.parse::<u64>().ok();
            let counts = lines.iter().filter_map(parse_count);
            response["numMatches"] = counts.fold(0, u64::saturating_add).into();
            response["content"] = lines.join("\n").into();
        }
        _ => {
            response["numFiles"] = 0.into();
            response["numLines"] = lines.len().into();
            response["content"] = lines.join("\n").into();
        }
    }
    response
}

fn create_question_response(args: &Value, text: &str) -> Value {
    let questions = args["questions"].as_array().into_iter().flatten();
    let answer_texts = text
        .lines()
        .filter_map(|line| line.strip_prefix("The user answered: "));
    let mut answers = Map::new();
    for (question, answer) in questions.zip(answer_texts) {
        let question_text = question["question"].as_str().unwrap_or_default();
        answers.insert(question_text.into(), answer.into());
    }
    json!({"questions": args["questions"], "answers": answers})
}

/// Returns the lines of a `Grep` or `Glob` result, without the notes in brackets that end it.
fn list_search_results(text: &str) -> Vec<&str> {
    if text.starts_with("No files match\n") || text.starts_with("No matches in ") {
        return Vec::new();
    }
    let mut lines: Vec<_> = text.lines().collect();
    let is_note_or_empty =
        |line: &mut &str| line.is_empty() || (line.starts_with('[') && line.ends_with(']'));
    while lines.pop_if(is_note_or_empty).is_some() {}
    lines
}

/// Parses a line of a `ReadFile` result.
fn split_line_number(line: &str) -> Option<(u64, &str)> {
    let (number, content) = line.split_once('\t')?;
    Some((number.trim_start().parse().ok()?, content))
}

/// Parses the digits after `prefix`, if `text` starts with it.
fn parse_number_after(text: &str, prefix: &str) -> Option<u64> {
    let mut parts = text
        .strip_prefix(prefix)?
        .split(|character: char| !character.is_ascii_digit());
    parts.next()?.parse().ok()
}

/// Converts the hunks of a unified `diff` to a `structuredPatch`.
fn parse_hunks(diff: &str) -> Vec<Value> {
    let mut hunks = Vec::new();
    let mut lines = diff.lines().peekable();
    while let Some(header) = lines.next() {
        let hunk_lines = lines.peeking_take_while(|line| !line.starts_with("@@"));
        let mut hunk = json!({"lines": hunk_lines.collect::<Vec<_>>()});
        for (side, range) in ["old", "new"].into_iter().zip(header.split(' ').skip(1)) {
            let range = range.trim_start_matches(['-', '+']);
            let (start, line_count) = range.split_once(',').unwrap_or((range, "1"));
            hunk[format!("{side}Start")] = start.parse::<u64>().ok().into();
            hunk[format!("{side}Lines")] = line_count.parse::<u64>().ok().into();
        }
        hunks.push(hunk);
    }
    hunks
}

/// Returns the result text in a hook's `updatedToolOutput`, which replaces `original_response`.
///
/// A hook may return the whole response with one of its texts changed, so the first text that
/// differs from the original is used.
pub fn read_updated_output(output: &Value, original_response: &Value) -> String {
    if !output.is_object() {
        return join_texts(output).unwrap_or_else(|| output.to_string());
    }
    let mut has_text = false;
    for (text, original_text) in list_texts(output)
        .into_iter()
        .zip(list_texts(original_response))
    {
        has_text |= text.is_some();
        if let Some(text) = text
            && original_text.as_ref() != Some(&text)
        {
            return text;
        }
    }
    match original_response["stdout"].as_str() {
        Some(original_text) if has_text => original_text.into(),
        _ => output.to_string(),
    }
}

/// Returns each member of `response` that can contain the result, in order of preference.
fn list_texts(response: &Value) -> [Option<String>; 6] {
    let streams = [response["stdout"].as_str(), response["stderr"].as_str()];
    let stream_texts = streams.into_iter().flatten().map(String::from);
    // The `content` of a write is its argument, not its result.
    let is_write = response.get("structuredPatch").is_some();
    [
        join_texts(&response["file"]["content"]),
        join_texts(&response["content"]).filter(|_| !is_write),
        join_texts(&response["result"]),
        join_texts(&response["results"]),
        join_texts(&response["filenames"]),
        stream_texts.reduce(|stdout, stderr| stdout + &stderr),
    ]
}

/// Returns a string, or the lines in an array of strings or of content blocks.
fn join_texts(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(elements) => {
            let mut texts = elements
                .iter()
                .filter_map(|element| element.as_str().or(element["text"].as_str()));
            Some(texts.join("\n"))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn changed_member_of_a_returned_response_is_used() {
        let original = json!({"stdout": "1\ta", "file": {"content": "a"}, "filenames": ["a", "b"]});
        for (name, value, expected) in [
            ("stdout", json!("changed"), "changed"),
            ("stderr", json!(" warning"), "1\ta warning"),
            ("file", json!({"content": "changed"}), "changed"),
            ("filenames", json!(["b"]), "b"),
            ("filenames", json!([]), ""),
            ("unknown", json!(1), "1\ta"),
        ] {
            let mut output = original.clone();
            output[name] = value;
            assert_eq!(read_updated_output(&output, &original), expected);
        }
    }

    #[test]
    fn content_blocks_are_joined() {
        let output = json!({"content": [{"text": "a"}, {"type": "image"}, {"text": "b"}]});
        assert_eq!(read_updated_output(&output, &json!({})), "a\nb");
    }

    #[test]
    fn unknown_object_is_serialized() {
        let original = json!({"stdout": "original"});
        assert_eq!(
            read_updated_output(&json!({"a": 1}), &original),
            r#"{"a":1}"#
        );
    }

    #[test]
    fn hunk_range_without_a_count_has_one_line() {
        let hunks = parse_hunks("@@ -1 +1,2 @@\n a\n+@@\n@@ -9,0 +11 @@\n+b\n");
        assert_eq!(
            hunks,
            [
                json!({"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 2, "lines": [" a", "+@@"]}),
                json!({"oldStart": 9, "oldLines": 0, "newStart": 11, "newLines": 1, "lines": ["+b"]}),
            ]
        );
    }

    #[test]
    fn notes_are_not_search_results() {
        let text = "[id]/a.ts\nb.ts\n[more follow; narrow the search]\n";
        assert_eq!(list_search_results(text), ["[id]/a.ts", "b.ts"]);
        assert!(list_search_results("No files match\n[skipped 1 file]\n").is_empty());
    }
}
