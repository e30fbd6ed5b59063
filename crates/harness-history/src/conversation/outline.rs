//! Reads the prompts, the times and the usage of any agent's session in bounded memory. They equal
//! those of an import.

use harness_core::{Event, Record, SUBAGENT_AUTHOR, TranscriptEntry, Usage};
use harness_secrets::Masker;
use harness_session::{ReadReport, Result, SessionView, SessionViewBuilder, Timestamps};

use crate::retained_records::fold_retained_records;
use crate::source_session::SourceSession;

/// A session without its replies and calls.
#[derive(Debug)]
pub struct SessionOutline {
    /// Its prompts are masked.
    pub view: SessionView,
    /// The session's metadata and the problems of reading it.
    pub read_report: ReadReport,
}

/// Reads `session` once, or twice if it has a rewind.
pub fn read_outline(session: &SourceSession<'_>, masker: &Masker) -> Result<SessionOutline> {
    let (fold, read_report) =
        fold_retained_records(session, &|fold: &mut OutlineFold, source_record| {
            fold.add_record(source_record.record, masker);
        });
    let view = fold.into_view(session)?;
    Ok(SessionOutline { view, read_report })
}

#[derive(Default)]
struct OutlineFold {
    builder: SessionViewBuilder,
    timestamps: Option<Timestamps>,
    has_prompt: bool,
    usage: Usage,
    first_error: Option<harness_session::Error>,
}

impl OutlineFold {
    fn add_record(&mut self, record: Record, masker: &Masker) {
        if record.author == SUBAGENT_AUTHOR || self.first_error.is_some() {
            return;
        }
        match record.event {
            Event::PromptReceived { prompt } => {
                let entry = TranscriptEntry {
                    turn_index: record.turn_index.unwrap_or_default(),
                    prompt: masker.to_masked(prompt).into(),
                };
                self.first_error = self.builder.add_prompt(&entry).err();
                self.has_prompt = true;
            }
            Event::ModelReplied(reply) => self.usage += reply.usage,
            Event::MessageReceived { .. } | Event::ToolInvoked { .. } => {}
            _ => return,
        }
        let timestamps = self.timestamps.get_or_insert(Timestamps {
            created_at_ms: record.timestamp_ms,
            updated_at_ms: record.timestamp_ms,
        });
        // Only a turn updates a session.
        if self.has_prompt {
            timestamps.updated_at_ms = record.timestamp_ms;
        }
    }

    fn into_view(self, session: &SourceSession<'_>) -> Result<SessionView> {
        if let Some(error) = self.first_error {
            return Err(error);
        }
        let descriptor = &session.descriptor;
        let timestamps = self.timestamps.unwrap_or(Timestamps {
            created_at_ms: descriptor.modified_ms,
            updated_at_ms: descriptor.modified_ms,
        });
        self.builder
            .into_view(&descriptor.get_session_id(), timestamps, self.usage)
    }
}
