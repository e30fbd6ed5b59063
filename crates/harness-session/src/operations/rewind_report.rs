//! The description of a planned or applied rewind.

use std::fmt;

use harness_core::text::truncate_to_line;
use harness_core::{Event, SessionId, TranscriptEntry};
use serde::{Serialize, Serializer};

use crate::undo::plan::{FileAction, FileStep};

/// The maximum number of turns whose prompts are displayed.
const MAX_LISTED_TURN_COUNT: usize = 10;
const MAX_PROMPT_WIDTH: usize = 56;

/// A turn of which a rewind keeps only the start.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct PartialTurn {
    /// The index of the turn.
    pub turn_index: u64,
    /// The last record that is kept.
    pub last_seq: u64,
}

/// The effects of an applied or previewed rewind. `Display` formats it for the user.
#[derive(Clone, Debug, Serialize)]
pub struct RewindReport {
    /// The session that is rewound.
    pub session_id: SessionId,
    /// False for a preview, and after a conflict.
    pub applied: bool,
    /// The turns that are removed from the conversation.
    #[serde(rename = "dropped_turns", serialize_with = "serialize_turn_indexes")]
    pub dropped_entries: Vec<TranscriptEntry>,
    /// The turns that an earlier rewind removed, and that are added again.
    #[serde(rename = "restored_turns", serialize_with = "serialize_turn_indexes")]
    pub restored_entries: Vec<TranscriptEntry>,
    /// `None` unless the target is inside a turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial_turn: Option<PartialTurn>,
    /// `None` if only the conversation is rewound.
    #[serde(rename = "files", skip_serializing_if = "Option::is_none")]
    pub file_steps: Option<Vec<FileStep>>,
    /// Describes each call or turn whose file changes are not known, and so are not reverted.
    #[serde(rename = "unrecorded", skip_serializing_if = "Vec::is_empty")]
    pub unrecorded_work: Vec<String>,
    /// The last line of the log that stays live.
    #[serde(skip)]
    pub(crate) to_seq: u64,
    /// The last turn that stays live.
    #[serde(skip)]
    pub(crate) to_turn: Option<u64>,
    /// The target was given as `to_seq`.
    #[serde(skip)]
    pub(crate) is_record_target: bool,
    /// The model's context changes, even if no turn is dropped or restored.
    #[serde(skip)]
    pub(crate) changes_context: bool,
}

impl RewindReport {
    /// Whether the session is already at the target, so that the rewind changes nothing.
    pub fn is_empty(&self) -> bool {
        self.dropped_entries.is_empty()
            && self.restored_entries.is_empty()
            && !self.changes_context
            && self
                .iter_steps()
                .all(|step| step.action == FileAction::Unrestorable)
    }

    /// Whether any file has a conflict, which prevents the complete rewind.
    pub fn has_conflict(&self) -> bool {
        self.has_action(FileAction::Conflict)
    }

    /// Whether every file change is, or would be, reverted.
    pub fn is_complete(&self) -> bool {
        !self.has_conflict()
            && !self.has_action(FileAction::Unrestorable)
            && self.unrecorded_work.is_empty()
    }

    /// Whether this is a preview of a rewind that can be applied and would change something.
    pub fn is_applicable_preview(&self) -> bool {
        !self.applied && !self.has_conflict() && !self.is_empty()
    }

    pub(crate) fn to_event(&self) -> Event {
        Event::Rewound {
            to_seq: self.to_seq,
            to_turn: self.to_turn,
            removed_turn_indexes: self
                .dropped_entries
                .iter()
                .map(|entry| entry.turn_index)
                .collect(),
            restored_entries: self.restored_entries.clone(),
        }
    }

    fn iter_steps(&self) -> impl Iterator<Item = &FileStep> {
        self.file_steps.iter().flatten()
    }

    fn has_action(&self, action: FileAction) -> bool {
        self.iter_steps().any(|step| step.action == action)
    }

    fn write_hint(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.has_conflict() {
            writeln!(
                formatter,
                "A conflict is a file in which the same lines were edited since, \
                 so nothing was changed."
            )?;
            formatter.write_str("Take that edit back, or leave out --files.")
        } else if !self.is_complete() {
            formatter.write_str("What cannot be restored stays as it is.")
        } else if self.is_empty() {
            formatter.write_str("There is nothing to take back.")
        } else if self.file_steps.is_some() {
            formatter.write_str("Changes made outside this session's tool calls stay as they are.")
        } else if self.applied {
            let target_flag = match self.to_turn {
                _ if self.is_record_target => format!("--to-seq {}", self.to_seq),
                Some(turn_index) => format!("--to-turn {turn_index}"),
                None => "--to-start".to_owned(),
            };
            write!(
                formatter,
                "Files stayed as they were; {target_flag} --files takes them there too."
            )
        } else {
            formatter.write_str("Files stay as they are; --files takes them back too.")
        }
    }
}

impl fmt::Display for RewindReport {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let heading = if self.applied {
            "Rewound"
        } else {
            "Preview of rewinding"
        };
        writeln!(formatter, "{heading} session {}", self.session_id)?;
        if let Some(PartialTurn {
            turn_index,
            last_seq,
        }) = self.partial_turn
        {
            writeln!(
                formatter,
                "  keep turn {turn_index} only up to event {last_seq}"
            )?;
        }
        write_turns(formatter, "drop", &self.dropped_entries)?;
        write_turns(formatter, "bring back", &self.restored_entries)?;
        for step in self.iter_steps() {
            writeln!(formatter, "  {step}")?;
        }
        for description in &self.unrecorded_work {
            writeln!(formatter, "  cannot restore {description}")?;
        }
        self.write_hint(formatter)
    }
}

fn write_turns(
    formatter: &mut fmt::Formatter<'_>,
    verb: &str,
    entries: &[TranscriptEntry],
) -> fmt::Result {
    for entry in entries.iter().take(MAX_LISTED_TURN_COUNT) {
        let prompt = truncate_to_line(&entry.prompt, MAX_PROMPT_WIDTH);
        writeln!(formatter, "  {verb} turn {}: {prompt}", entry.turn_index)?;
    }
    if entries.len() > MAX_LISTED_TURN_COUNT {
        writeln!(
            formatter,
            "  {verb} {} more",
            entries.len() - MAX_LISTED_TURN_COUNT
        )?;
    }
    Ok(())
}

fn serialize_turn_indexes<S: Serializer>(
    entries: &[TranscriptEntry],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(entries.iter().map(|entry| entry.turn_index))
}
