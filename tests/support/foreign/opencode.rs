//! Writes the conversation in both formats of opencode.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{ConversationFixture, FixtureWriter, TIMESTAMP_MS, create_write_arguments};

const OPENCODE_HOME: &str = ".local/share/opencode";

struct OpencodeMessage {
    id: String,
    data: Value,
    parts: Vec<Value>,
}

impl FixtureWriter<'_> {
    fn create_opencode_messages(&self) -> [OpencodeMessage; 2] {
        let ConversationFixture {
            session_id,
            prompt,
            tool_output,
            reply,
            ..
        } = self.fixture;
        let prompt_id = format!("{session_id}-1");
        let reply_id = format!("{session_id}-2");
        let call_state = json!({
            "status": "completed",
            "input": create_write_arguments(),
            "output": tool_output,
        });
        [
            OpencodeMessage {
                data: json!({"id": prompt_id, "role": "user", "time": {"created": TIMESTAMP_MS}}),
                id: prompt_id,
                parts: vec![json!({"type": "text", "text": prompt})],
            },
            OpencodeMessage {
                data: json!({
                    "id": reply_id,
                    "role": "assistant",
                    "time": {"created": TIMESTAMP_MS + 1},
                    "tokens": {"input": 10, "output": 5, "cache": {"read": 3}},
                }),
                id: reply_id,
                parts: vec![
                    json!({"type": "tool", "tool": "write", "callID": "c", "state": call_state}),
                    json!({"type": "text", "text": reply}),
                ],
            },
        ]
    }

    pub(super) fn write_opencode_json(&self) -> PathBuf {
        let session_id = self.fixture.session_id;
        let storage = format!("{OPENCODE_HOME}/storage");
        for OpencodeMessage { id, data, parts } in self.create_opencode_messages() {
            self.write_lines(format!("{storage}/message/{session_id}/{id}.json"), &[data]);
            for (index, part) in parts.into_iter().enumerate() {
                self.write_lines(format!("{storage}/part/{id}/{index}.json"), &[part]);
            }
        }
        let session =
            json!({"id": session_id, "directory": self.cwd, "time": {"updated": TIMESTAMP_MS}});
        self.write_lines(format!("{storage}/session/p/{session_id}.json"), &[session])
    }

    pub(super) fn write_opencode_database(&self) -> PathBuf {
        let session_id = self.fixture.session_id;
        let home = self.env.home.join(OPENCODE_HOME);
        std::fs::create_dir_all(&home).unwrap();
        let path = home.join("opencode.db");
        let database = rusqlite::Connection::open(&path).unwrap();
        let schema = "PRAGMA journal_mode=WAL;
            CREATE TABLE IF NOT EXISTS session(id, title, directory, time_updated, parent_id);
            CREATE TABLE IF NOT EXISTS message(id, session_id, time_created, data);
            CREATE TABLE IF NOT EXISTS part(id, message_id, data);";
        database.execute_batch(schema).unwrap();
        let session_row = (session_id, self.cwd, TIMESTAMP_MS.cast_signed());
        database
            .execute(
                "INSERT INTO session VALUES (?, NULL, ?, ?, NULL)",
                session_row,
            )
            .unwrap();
        for (message, message_number) in self.create_opencode_messages().iter().zip(1..) {
            let message_row = (
                &message.id,
                session_id,
                message_number,
                message.data.to_string(),
            );
            database
                .execute("INSERT INTO message VALUES (?, ?, ?, ?)", message_row)
                .unwrap();
            for (part, part_number) in message.parts.iter().zip(1..) {
                let part_row = (part_number, &message.id, part.to_string());
                database
                    .execute("INSERT INTO part VALUES (?, ?, ?)", part_row)
                    .unwrap();
            }
        }
        path
    }
}
