//! Reads goose sessions: a SQLite database, and the JSON Lines files of versions before 1.10.

use std::collections::{HashSet, VecDeque};
use std::path::Path;

use harness_core::text::{LazyDocument, LazyValue, parse_json};
use harness_core::{Usage, Variables};
use harness_session::{
    DescriptorIterator, OmittedContent, Problem, ProblemCode, SessionDescriptor, SessionMetadata,
};
use itertools::Itertools;
use rusqlite::Connection;
use serde_json::{Value, json};

use super::content::{list_texts, record_omitted_parts};
use super::format::{SearchGranularity, SessionFormat};
use super::json::{UsageKeys, get_nonblank_text, parse_iso_ms, parse_timestamp_ms};
use super::sqlite::{convert_row, is_database, open_database};
use crate::emitter::{LineStatus, RecordEmitter, UNKNOWN_COST};
use crate::files::{get_base_name, iter_matching_paths};
use crate::home::{HomeLocation, HomeVariable};
use crate::lines::visit_values;

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".local/share/goose",
        &[
            HomeVariable::new("GOOSE_PATH_ROOT").with_subpath("data"),
            HomeVariable::new("XDG_DATA_HOME").with_subpath("goose"),
        ],
    )],
    file_patterns: &[DATABASE_PATH, LEGACY_LOG_PATTERN],
    append_only_names: &[],
    session_directory_entries: &[],
    session_directories: &["sessions"],
    discover_sessions,
    read_session,
    prompt_markers: &["\"user\""],
    title_markers: &[],
    usage_markers: &["\"working_dir\"", "\"created\""],
    search_granularity: SearchGranularity::Unfiltered,
    find_output_directory: None,
    incremental: None,
};

const DATABASE_PATH: &str = "sessions/sessions.db";
const LEGACY_LOG_PATTERN: &str = "sessions/*.jsonl";
/// The names that a session has until a title is generated.
const PLACEHOLDER_TITLES: [&str; 3] = ["CLI Session", "New Chat", "ACP Session"];
const REQUEST_USAGE_KEYS: UsageKeys = UsageKeys {
    input: "input_tokens",
    output: "output_tokens",
    cache_read: "cache_read_tokens",
    cache_write: "cache_write_tokens",
};
const TOTAL_USAGE_KEYS: UsageKeys = UsageKeys {
    input: "accumulated_input_tokens",
    output: "accumulated_output_tokens",
    cache_read: "accumulated_cache_read_tokens",
    cache_write: "accumulated_cache_write_tokens",
};

fn discover_sessions<'a>(home: &'a Path, _variables: &Variables) -> DescriptorIterator<'a> {
    let database_path = home.join(DATABASE_PATH);
    let mut sessions = Vec::new();
    let mut problem = None;
    if database_path.is_file() {
        match list_database_sessions(&database_path) {
            Ok(database_sessions) => sessions = database_sessions,
            Err(error) => problem = Some(Problem::from_read_error(&database_path, error)),
        }
    }
    // The migration to the database retains the files.
    let migrated_ids: HashSet<_> = sessions.iter().map(|session| session.id.clone()).collect();
    let legacy_sessions = iter_matching_paths(home, LEGACY_LOG_PATTERN)
        .map(|path| SessionDescriptor::from_path(get_base_name(&path), path))
        .filter(move |session| !migrated_ids.contains(&session.id));
    Box::new(
        sessions
            .into_iter()
            .chain(legacy_sessions)
            .map(Ok)
            .chain(problem.map(Err)),
    )
}

fn list_database_sessions(path: &Path) -> rusqlite::Result<Vec<SessionDescriptor>> {
    let connection = open_database(path)?;
    let mut statement = connection.prepare("SELECT * FROM sessions")?;
    let create_descriptor = |row: &LazyValue<'_>| SessionDescriptor {
        metadata: parse_metadata(row),
        // The size of the database is not the size of one session.
        size_bytes: 0,
        ..SessionDescriptor::from_path(row["id"].get_text(), path.to_owned())
    };
    let sessions = statement.query_map([], |row| Ok(create_descriptor(&convert_row(row)?)))?;
    sessions.collect()
}

fn parse_metadata(session: &LazyValue<'_>) -> SessionMetadata {
    SessionMetadata {
        title: [&session["name"], &session["description"]]
            .into_iter()
            .filter_map(get_nonblank_text)
            .find(|title| !PLACEHOLDER_TITLES.contains(&title.as_str())),
        cwd: get_nonblank_text(&session["working_dir"]),
        started_ms: parse_utc_ms(session["created_at"].get_text()),
        updated_ms: parse_utc_ms(session["updated_at"].get_text()),
        is_subagent: matches!(session["session_type"].get_text(), "sub_agent" | "hidden"),
        parent_id: get_nonblank_text(&session["parent_session_id"])
            .filter(|_| session["session_type"] == "sub_agent"),
        ..SessionMetadata::default()
    }
}

/// Parses a time whose offset is omitted if SQLite wrote it.
fn parse_utc_ms(text: &str) -> Option<u64> {
    parse_iso_ms(text).or_else(|| parse_iso_ms(&format!("{text}Z")))
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    let mut reader = SessionReader {
        descriptor,
        pending_requests: VecDeque::new(),
        remaining_usage: Usage::default(),
        last_hidden_text: None,
    };
    if !is_database(&descriptor.path) {
        visit_values(&descriptor.path, emitter, |line, emitter| {
            reader.parse_legacy_line(line, emitter)
        });
    } else if let Err(error) = reader.read_database(emitter) {
        emitter.add_problem(Problem::from_read_error(&descriptor.path, error));
    }
    reader.record_remaining_usage(emitter);
}

struct SessionReader<'a> {
    descriptor: &'a SessionDescriptor,
    /// The rows of `usage_ledger` that have not been recorded, oldest first.
    pending_requests: VecDeque<LazyDocument<'static>>,
    /// The part of the session's total that no recorded request has. Older versions have no ledger.
    remaining_usage: Usage,
    /// The text of the previous message, if it has the user's role and only the model received it.
    last_hidden_text: Option<String>,
}

impl SessionReader<'_> {
    fn parse_legacy_line(
        &mut self,
        line: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) -> LineStatus {
        if line["created"].as_number().is_some() {
            return self.parse_message(line, emitter);
        }
        emitter.set_cwd(line["working_dir"].get_text());
        let is_header = line["working_dir"].is_string();
        if is_header {
            emitter.set_title(line["description"].get_text());
            self.remaining_usage = TOTAL_USAGE_KEYS.parse_cache_inclusive_usage(line);
        }
        LineStatus::from_known_flag(is_header)
    }

    fn read_database(&mut self, emitter: &mut RecordEmitter<'_>) -> rusqlite::Result<()> {
        let connection = open_database(&self.descriptor.path)?;
        let parameters = [&self.descriptor.id];
        let session_query = "SELECT * FROM sessions WHERE id = ?";
        let session = connection.query_row(session_query, parameters, convert_row)?;
        self.remaining_usage = TOTAL_USAGE_KEYS.parse_cache_inclusive_usage(&session);
        if connection.table_exists(None, "usage_ledger")? {
            let query = "SELECT * FROM usage_ledger WHERE session_id = ? ORDER BY id";
            self.pending_requests = connection
                .prepare(query)?
                .query_map(parameters, convert_row)?
                .collect::<rusqlite::Result<_>>()?;
        }
        if emitter.window.is_usage_only {
            return Ok(());
        }
        self.read_messages(&connection, emitter)
    }

    fn read_messages(
        &mut self,
        connection: &Connection,
        emitter: &mut RecordEmitter<'_>,
    ) -> rusqlite::Result<()> {
        let descriptor = self.descriptor;
        let query = "SELECT * FROM messages WHERE session_id = ? ORDER BY id";
        let mut statement = connection.prepare(query)?;
        let mut consumed_bytes = 0;
        for row in statement.query_map([&descriptor.id], convert_row)? {
            if emitter.window.is_past_head(consumed_bytes) {
                emitter.report.is_partial = true;
                break;
            }
            let row = row?;
            let content_json = row["content_json"].get_text();
            consumed_bytes += content_json.len() as u64;
            let content: Value = match parse_json(content_json.as_bytes()) {
                Ok(content) => content,
                Err(error) => {
                    let code = ProblemCode::CorruptLine;
                    emitter.add_problem(Problem::from_code(code, &descriptor.path, None, error));
                    continue;
                }
            };
            let metadata: Value =
                parse_json(row["metadata_json"].get_text().as_bytes()).unwrap_or_default();
            let mut message = json!({
                "role": Value::from(&row["role"]),
                "created": Value::from(&row["created_timestamp"]),
                "metadata": metadata,
            });
            message["content"] = content;
            let status = self.parse_message(&LazyDocument::from(message), emitter);
            emitter.count_line(status);
        }
        Ok(())
    }

    fn parse_message(
        &mut self,
        message: &LazyValue<'_>,
        emitter: &mut RecordEmitter<'_>,
    ) -> LineStatus {
        let is_reply = match message["role"].get_text() {
            "assistant" => true,
            "user" => false,
            _ => return LineStatus::Unknown,
        };
        let timestamp_ms = parse_timestamp_ms(&message["created"]);
        // Times are in seconds. Within one, a request follows its prompt and precedes its reply.
        let end_ms = timestamp_ms.unwrap_or(0).saturating_add(is_reply.into());
        self.record_requests_before(end_ms, emitter);
        emitter.set_timestamp(timestamp_ms);
        let parts = &message["content"];
        // A streamed reply has one part for each token.
        let separator = if is_reply { "" } else { "\n" };
        let text_parts = parts.iter_items().filter(|part| part["type"] == "text");
        let text = text_parts.flat_map(list_texts).join(separator);
        let last_hidden_text = self.last_hidden_text.take();
        if message["metadata"]["userVisible"] != false {
            parse_visible_message(parts, &text, is_reply, emitter);
        } else if is_reply && let Some(summary) = last_hidden_text {
            // A compaction appends its summary and then an instruction to continue.
            emitter.emit_summary(&summary);
        } else {
            emitter.record_omission(OmittedContent::InjectedMessage);
            self.last_hidden_text = (!is_reply).then_some(text);
        }
        LineStatus::Known
    }

    fn record_requests_before(&mut self, end_ms: u64, emitter: &mut RecordEmitter<'_>) {
        let get_time_ms =
            |request: &LazyValue<'_>| parse_timestamp_ms(&request["created_timestamp"]);
        while let Some(request) = self
            .pending_requests
            .pop_front_if(|request| get_time_ms(request) < Some(end_ms))
        {
            let timestamp_ms = get_time_ms(&request);
            let usage = REQUEST_USAGE_KEYS.parse_cache_inclusive_usage(&request);
            self.remaining_usage = self.remaining_usage.subtract_usage(&usage);
            emitter.set_timestamp(timestamp_ms);
            emitter.set_model(request["model"].get_text());
            let request_key = (
                self.descriptor.id.as_str(),
                request["id"].as_u64(),
                timestamp_ms,
            );
            emitter.record_usage(request_key, usage, request["cost"].as_f64());
        }
    }

    fn record_remaining_usage(&mut self, emitter: &mut RecordEmitter<'_>) {
        if emitter.report.is_partial {
            return;
        }
        self.record_requests_before(u64::MAX, emitter);
        emitter.set_model("");
        emitter.record_usage(
            self.descriptor.id.as_str(),
            self.remaining_usage,
            UNKNOWN_COST,
        );
    }
}

fn parse_visible_message(
    parts: &LazyValue<'_>,
    text: &str,
    is_reply: bool,
    emitter: &mut RecordEmitter<'_>,
) {
    let has_part = |part_type: &str| parts.iter_items().any(|part| part["type"] == part_type);
    if has_part("thinking") || has_part("redactedThinking") {
        emitter.record_omission(OmittedContent::Reasoning);
    }
    if is_reply {
        emitter.emit_text_reply(text);
    }
    for part in parts.iter_items() {
        let call_id = part["id"].get_text();
        match part["type"].get_text() {
            "toolRequest" | "frontendToolRequest" => {
                let call = &part["toolCall"]["value"];
                // A call that goose could not parse has an error instead of a name.
                let tool_name = call["name"].as_str().unwrap_or("unknown");
                emitter.emit_call(call_id, tool_name, &call["arguments"]);
            }
            "toolResponse" => parse_result(call_id, &part["toolResult"], emitter),
            "image" => emitter.record_omission(OmittedContent::Image),
            _ => {}
        }
    }
    if is_reply || text.trim().is_empty() {
        return;
    }
    if has_part("toolResponse") {
        emitter.emit_user_message(text);
    } else {
        emitter.emit_prompt(text);
    }
}

fn parse_result(call_id: &str, result: &LazyValue<'_>, emitter: &mut RecordEmitter<'_>) {
    let value = &result["value"];
    // Older versions store the parts directly.
    let content = value.get_member("content").unwrap_or(value);
    record_omitted_parts(content, emitter);
    let output = content
        .iter_items()
        .filter(|part| is_sent_to_model(part))
        .map(|part| part.get_member("resource").unwrap_or(part))
        .chain([&result["error"]])
        .flat_map(list_texts)
        .join("\n");
    let has_failed = result["status"] == "error" || value["isError"] == true;
    emitter.emit_result(call_id, output, has_failed);
}

/// A tool can return its output twice: once for the model, and once for the user.
fn is_sent_to_model(part: &LazyValue<'_>) -> bool {
    let audience = &part["annotations"]["audience"];
    !audience.has_items() || audience.iter_items().any(|role| *role == "assistant")
}
