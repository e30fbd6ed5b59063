//! A copy of a session's log in Claude Code's transcript format, which hooks read.

use std::collections::HashSet;
use std::error::Error;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use harness_core::{Block, Event, Record, Reply, SessionId, ToolCall};
use harness_session::SessionHandle;
use harness_tools::{Project, Registry};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::claude_reply::{convert_usage, get_stop_reason};

/// A transcript on disk. It is converted from stored records, so its secrets are masked.
pub struct TranscriptFile {
    path: PathBuf,
    /// `None` if the file must be written from the start of the log.
    converter: Option<RecordConverter>,
}

impl TranscriptFile {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            converter: None,
        }
    }

    pub fn get_path(&self) -> &Path {
        &self.path
    }

    /// Appends the new records of `session`. After a redaction or an error, it rewrites the file.
    pub fn update_file(
        &mut self,
        session: &SessionHandle,
        project: &Project,
    ) -> Result<(), Box<dyn Error>> {
        if let Some(mut converter) = self.converter.take()
            && let Some(last_seq) = converter.last_seq
            && let Ok(file) = File::options().append(true).open(&self.path)
        {
            let records = session.read_records_after(last_seq)?;
            let is_redaction = |record: &Record| matches!(record.event, Event::Redacted { .. });
            if !records.iter().any(is_redaction) {
                let mut writer = BufWriter::new(file);
                for record in &records {
                    converter.write_record(record, &mut writer)?;
                }
                writer.flush()?;
                self.converter = Some(converter);
                return Ok(());
            }
        }
        let mut converter = RecordConverter::new(session.get_id().clone(), project.cwd.clone());
        let mut writer = BufWriter::new(File::create(&self.path)?);
        let mut write_result = Ok(());
        session.visit_records(|record| {
            if write_result.is_ok() {
                write_result = converter.write_record(&record, &mut writer);
            }
        })?;
        write_result?;
        writer.flush()?;
        self.converter = Some(converter);
        Ok(())
    }
}

/// Converts records to a chain of lines, each of which refers to its parent.
struct RecordConverter {
    session_id: SessionId,
    cwd: PathBuf,
    last_seq: Option<u64>,
    parent_uuid: Option<String>,
    /// The model's calls that have no result yet. The results of other calls are omitted.
    open_call_ids: HashSet<String>,
}

impl RecordConverter {
    fn new(session_id: SessionId, cwd: PathBuf) -> Self {
        Self {
            session_id,
            cwd,
            last_seq: None,
            parent_uuid: None,
            open_call_ids: HashSet::new(),
        }
    }

    fn write_record(&mut self, record: &Record, writer: &mut dyn Write) -> std::io::Result<()> {
        self.last_seq = Some(record.seq);
        let timestamp_ms = i64::try_from(record.timestamp_ms).unwrap_or_default();
        let timestamp = jiff::Timestamp::from_millisecond(timestamp_ms).unwrap_or_default();
        for (index, mut line) in self.convert_record(record).into_iter().enumerate() {
            let uuid = self.derive_uuid(record.seq, index).to_string();
            line["parentUuid"] = self.parent_uuid.replace(uuid.clone()).into();
            line["uuid"] = uuid.into();
            line["timestamp"] = format!("{timestamp:.3}").into();
            line["sessionId"] = self.session_id.as_str().into();
            line["cwd"] = self.cwd.to_string_lossy().into();
            line["isSidechain"] = self.session_id.get_parent_call_seq().is_some().into();
            line["userType"] = "external".into();
            writeln!(writer, "{line}")?;
        }
        Ok(())
    }

    /// Returns the same id for a line in each run, because scripts use it to skip known lines.
    fn derive_uuid(&self, seq: u64, line_index: usize) -> Uuid {
        let mut bytes = [0; 16];
        blake3::Hasher::new()
            .update(format!("{} {seq} {line_index}", self.session_id).as_bytes())
            .finalize_xof()
            .fill(&mut bytes);
        uuid::Builder::from_random_bytes(bytes).into_uuid()
    }

    fn convert_record(&mut self, record: &Record) -> Vec<Value> {
        match &record.event {
            Event::PromptReceived { prompt: text } | Event::MessageReceived { text } => {
                vec![create_user_line(text.as_str().into())]
            }
            Event::ModelReplied(reply) => self.convert_reply(reply, record.seq),
            Event::ToolCompleted {
                call_id,
                output,
                is_success,
                ..
            } => self.convert_result(call_id, output, !is_success),
            Event::PermissionDenied {
                call_id, reason, ..
            } => self.convert_result(call_id, reason, true),
            Event::Compacted(compaction) => {
                let mut summary = create_user_line(compaction.summary.as_str().into());
                summary["isCompactSummary"] = true.into();
                vec![
                    json!({"type": "system", "subtype": "compact_boundary"}),
                    summary,
                ]
            }
            _ => Vec::new(),
        }
    }

    /// Returns one line for each block. All have the same message id and usage.
    fn convert_reply(&mut self, reply: &Reply, seq: u64) -> Vec<Value> {
        let message_id = format!("msg_{}", self.derive_uuid(seq, 0).simple());
        let stop_reason = get_stop_reason(reply);
        let model = reply.model.split_once('/');
        let model = model.map_or(reply.model.as_str(), |(_provider, name)| name);
        let mut lines = Vec::new();
        for block in &reply.blocks {
            let content = match block {
                Block::Text { text, .. } => json!({"type": "text", "text": text}),
                Block::Call(call) => self.convert_call(call),
                Block::Opaque(_) => continue,
            };
            lines.push(json!({"type": "assistant", "message": {
                "id": message_id,
                "type": "message",
                "role": "assistant",
                "model": model,
                "content": [content],
                "stop_reason": stop_reason,
                "usage": convert_usage(reply.usage),
            }}));
        }
        lines
    }

    fn convert_call(&mut self, call: &ToolCall) -> Value {
        self.open_call_ids.insert(call.id.clone());
        let mut input = call.args.clone();
        if let Some(Value::String(path)) = input.get_mut("file_path") {
            *path = self.cwd.join(&path).to_string_lossy().into_owned();
        }
        let name = Registry::get_alias(&call.name);
        json!({"type": "tool_use", "id": call.id, "name": name, "input": input})
    }

    fn convert_result(&mut self, call_id: &str, text: &str, is_error: bool) -> Vec<Value> {
        if !self.open_call_ids.remove(call_id) {
            return Vec::new();
        }
        vec![create_user_line(json!([{
            "type": "tool_result",
            "tool_use_id": call_id,
            "content": text,
            "is_error": is_error,
        }]))]
    }
}

fn create_user_line(content: Value) -> Value {
    let mut line = json!({"type": "user", "message": {"role": "user"}});
    line["message"]["content"] = content;
    line
}
