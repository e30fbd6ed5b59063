//! Reads the SQLite database. The current schema stores each message with its parts in
//! `session_message`, and the previous one has the tables `message` and `part`.

use std::ops::Deref;
use std::path::Path;

use harness_core::text::LazyDocument;
use harness_session::{Problem, ProblemCode, SessionDescriptor, SessionMetadata};
use rusqlite::{Connection, Row};
use serde_json::json;

use super::messages::{MessageParser, StoredMessage};
use crate::emitter::RecordEmitter;
use crate::formats::json::parse_timestamp_ms;
use crate::formats::sqlite::open_database;

/// Newest first.
const SESSION_TABLES: [&str; 2] = ["session_v2", "session"];

pub fn list_sessions(path: &Path) -> rusqlite::Result<Vec<SessionDescriptor>> {
    let connection = open_database(path)?;
    let mut sessions = Vec::new();
    for table in SESSION_TABLES {
        if connection.table_exists(None, table)? {
            let query =
                format!("SELECT id, title, directory, time_updated, parent_id FROM {table}");
            let mut statement = connection.prepare(&query)?;
            sessions.extend(
                statement
                    .query_map([], |row| create_descriptor(row, path))?
                    .flatten(),
            );
        }
    }
    Ok(sessions)
}

fn create_descriptor(row: &Row<'_>, path: &Path) -> rusqlite::Result<SessionDescriptor> {
    let session_id: String = row.get(0)?;
    let updated_ms: Option<i64> = row.get(3)?;
    let parent_id: Option<String> = row.get(4)?;
    Ok(SessionDescriptor {
        metadata: SessionMetadata {
            title: row.get(1)?,
            cwd: row.get(2)?,
            updated_ms: updated_ms.map(i64::unsigned_abs),
            is_subagent: parent_id.is_some(),
            parent_id,
            ..SessionMetadata::default()
        },
        // The size of the database is not the size of one session.
        size_bytes: 0,
        ..SessionDescriptor::from_path(session_id, path.to_owned())
    })
}

pub fn read_session(
    descriptor: &SessionDescriptor,
    emitter: &mut RecordEmitter<'_>,
) -> rusqlite::Result<()> {
    let reader = SessionReader {
        connection: open_database(&descriptor.path)?,
        descriptor,
    };
    emitter.set_timestamp(parse_timestamp_ms(
        &reader.read_session_column("time_created"),
    ));
    let mut parser = MessageParser::from_revert(&reader.read_session_column("revert"));
    let has_current_schema_messages = reader.read_current_schema_messages(&mut parser, emitter)?;
    if !has_current_schema_messages {
        reader.read_legacy_schema_messages(&mut parser, emitter)?;
    }
    parser.emit_revert(emitter);
    Ok(())
}

struct SessionReader<'a> {
    connection: Connection,
    descriptor: &'a SessionDescriptor,
}

impl SessionReader<'_> {
    /// Parses a column of the session's row as JSON. Returns null if no table has it.
    fn read_session_column(&self, column: &str) -> LazyDocument<'static> {
        let read_from_table = |table| {
            let query = format!("SELECT CAST({column} AS TEXT) FROM {table} WHERE id = ?");
            let json: String = self
                .connection
                .query_row(&query, [&self.descriptor.id], |row| row.get(0))
                .ok()?;
            LazyDocument::copy_from_json(json.as_bytes()).ok()
        };
        SESSION_TABLES
            .into_iter()
            .find_map(read_from_table)
            .unwrap_or_default()
    }

    /// Returns whether `session_message` has a user or assistant message of the session.
    fn read_current_schema_messages(
        &self,
        parser: &mut MessageParser,
        emitter: &mut RecordEmitter<'_>,
    ) -> rusqlite::Result<bool> {
        if !self.connection.table_exists(None, "session_message")? {
            return Ok(false);
        }
        let query = "SELECT id, type, data FROM session_message WHERE session_id = ? ORDER BY seq";
        let mut statement = self.connection.prepare(query)?;
        let mut rows = statement.query([&self.descriptor.id])?;
        let mut has_messages = false;
        while let Some(row) = rows.next()? {
            let id: String = row.get(0)?;
            let role: String = row.get(1)?;
            let data = self.parse_json_column(row, 2, emitter);
            has_messages |= matches!(role.as_str(), "user" | "assistant");
            let user_part: LazyDocument<'_>;
            let parts = if role == "user" {
                user_part = json!({"type": "text", "text": data["text"].get_text()}).into();
                vec![&*user_part]
            } else {
                data["content"].iter_items().collect()
            };
            parser.parse_message(
                &StoredMessage {
                    id: &id,
                    role: &role,
                    data: &data,
                    parts,
                },
                emitter,
            );
        }
        Ok(has_messages)
    }

    fn read_legacy_schema_messages(
        &self,
        parser: &mut MessageParser,
        emitter: &mut RecordEmitter<'_>,
    ) -> rusqlite::Result<()> {
        if !self.connection.table_exists(None, "message")? {
            return Ok(());
        }
        let message_query =
            "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id";
        let part_query = "SELECT data FROM part WHERE message_id = ? ORDER BY id";
        let mut message_statement = self.connection.prepare(message_query)?;
        let mut part_statement = self.connection.prepare(part_query)?;
        let mut rows = message_statement.query([&self.descriptor.id])?;
        while let Some(row) = rows.next()? {
            let id: String = row.get(0)?;
            let data = self.parse_json_column(row, 1, emitter);
            let mut parts = Vec::new();
            if !emitter.window.is_usage_only {
                let part_rows = part_statement
                    .query_map([&id], |row| Ok(self.parse_json_column(row, 0, emitter)))?;
                parts.extend(part_rows.flatten());
            }
            let role = data["role"].get_text();
            parser.parse_message(
                &StoredMessage {
                    id: &id,
                    role,
                    data: &data,
                    parts: parts.iter().map(Deref::deref).collect(),
                },
                emitter,
            );
        }
        Ok(())
    }

    /// Parses a cell as JSON. If it is invalid, reports a problem and returns null.
    fn parse_json_column(
        &self,
        row: &Row<'_>,
        column_index: usize,
        emitter: &mut RecordEmitter<'_>,
    ) -> LazyDocument<'static> {
        let cell = row.get_ref(column_index).ok();
        let bytes = cell
            .and_then(|cell| cell.as_bytes().ok())
            .unwrap_or_default();
        LazyDocument::copy_from_json(bytes).unwrap_or_else(|error| {
            emitter.add_problem(Problem::from_code(
                ProblemCode::CorruptLine,
                &self.descriptor.path,
                None,
                error,
            ));
            LazyDocument::default()
        })
    }
}
