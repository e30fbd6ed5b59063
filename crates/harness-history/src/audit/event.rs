//! The typed audit event.

use std::borrow::Cow;
use std::sync::Arc;

use harness_core::{Event, Usage};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Number, Value};

use super::field::{Field, TextField};
use super::schema::EventKind;

/// One event of a session, in hansard's schema.
#[derive(Clone, Debug, PartialEq)]
pub struct AuditEvent {
    /// The fields that every event has.
    pub envelope: Envelope,
    /// The fields of the event's type.
    pub payload: AuditPayload,
    /// The fields that harness does not interpret.
    pub extra_fields: Map<String, Value>,
    /// The corrections that were applied to `payload`, oldest first.
    pub corrections: Vec<AppliedCorrection>,
}

/// The fields that every audit event has.
#[derive(Clone, Debug, PartialEq)]
pub struct Envelope {
    /// The session that the event belongs to.
    pub session_id: Arc<str>,
    /// The process or agent that wrote the event.
    pub writer: Arc<str>,
    /// The writer's sequence number.
    pub seq: i64,
    /// The id that results, corrections and causes refer to.
    pub id: String,
    /// The wall-clock time, in Unix microseconds.
    pub timestamp_micros: i64,
    /// If false, the log has no time for the event, and `timestamp_micros` is a substitute.
    pub has_recorded_time: bool,
    /// The reading of the writer's monotonic clock.
    pub monotonic_time: Number,
    /// The stored `type`, which can be one that the schema does not define.
    pub type_name: Cow<'static, str>,
    /// The line in the log that a converted event came from, if that is known.
    pub source_line: Option<u64>,
}

impl Envelope {
    /// Returns the time of the event in Unix microseconds, if the log has one.
    pub fn get_recorded_micros(&self) -> Option<i64> {
        self.has_recorded_time.then_some(self.timestamp_micros)
    }
}

/// The fields of an audit event that depend on its type.
///
/// It serializes in a private binary form, and not as hansard's JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum AuditPayload {
    /// The header of a segment file.
    WriterStart {
        /// Metadata about the writer, such as its `host` and `pid`.
        #[serde(with = "crate::json_text")]
        metadata: Field<Map<String, Value>>,
    },
    /// A user joined the session.
    Join {
        /// The user that joined.
        user_id: TextField,
    },
    /// A user left the session.
    Leave {
        /// The user that left.
        user_id: TextField,
    },
    /// A user sent a message.
    Message(Message),
    /// The agent started a turn.
    TurnStart {
        /// The id that the turn's other events refer to.
        turn_id: TextField,
        /// The messages that the agent had received when the turn started.
        context_message_ids: Field<Vec<String>>,
    },
    /// The agent called a tool or a command.
    Action(Box<Action>),
    /// An action returned or was denied.
    ActionResult(Box<ActionResult>),
    /// The agent replied with text.
    Output(Box<Output>),
    /// The agent ended a turn.
    TurnEnd(TurnEnd),
    /// Free text about the session, such as a rewind.
    Note(Message),
    /// A replacement for one field of another event.
    Correction(Box<Correction>),
    /// The footer of a segment file.
    WriterEnd,
    /// The tokens that the preceding converted record used.
    Usage(#[serde(with = "crate::json_text")] Usage),
    /// A converted record that has no equivalent in the schema.
    Native {
        /// The `by` field of the record.
        author: String,
        /// The unmodified event.
        #[serde(with = "crate::json_text")]
        event: Box<Event>,
    },
    /// A type that the schema does not define. Its fields are in [`AuditEvent::extra_fields`].
    Unknown,
}

impl AuditPayload {
    /// Returns the event type.
    pub fn get_kind(&self) -> EventKind {
        match self {
            Self::WriterStart { .. } => EventKind::WriterStart,
            Self::Join { .. } => EventKind::Join,
            Self::Leave { .. } => EventKind::Leave,
            Self::Message(_) => EventKind::Message,
            Self::TurnStart { .. } => EventKind::TurnStart,
            Self::Action(_) => EventKind::Action,
            Self::ActionResult(_) => EventKind::ActionResult,
            Self::Output(_) => EventKind::Output,
            Self::TurnEnd(_) => EventKind::TurnEnd,
            Self::Note(_) => EventKind::Note,
            Self::Correction(_) => EventKind::Correction,
            Self::WriterEnd => EventKind::WriterEnd,
            Self::Usage(_) | Self::Native { .. } | Self::Unknown => EventKind::Other,
        }
    }

    /// Returns the `user_id` field, if this type has one.
    pub fn get_user_id(&self) -> Option<&TextField> {
        match self {
            Self::Join { user_id } | Self::Leave { user_id } => Some(user_id),
            Self::Message(message) | Self::Note(message) => Some(&message.user_id),
            Self::Correction(correction) => Some(&correction.user_id),
            _ => None,
        }
    }

    /// Returns the user, rule or mode that allowed an action, if the log records it.
    pub fn get_approver(&self) -> Option<&str> {
        match self {
            Self::Action(action) => action.approved_by.as_str(),
            _ => None,
        }
    }

    /// Returns the `text` field, if this type has one.
    pub fn get_text(&self) -> Option<&TextField> {
        match self {
            Self::Message(message) | Self::Note(message) => Some(&message.text),
            Self::Output(output) => Some(&output.text),
            _ => None,
        }
    }
}

/// The payload of a message or a note.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// The author.
    pub user_id: TextField,
    /// The content.
    pub text: TextField,
}

/// The message ids that the agent recorded as the cause of an action or an output.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Causes {
    /// The messages that caused it. An empty list records that no message did.
    pub caused_by: Field<Vec<String>>,
    /// The messages that the model had received, when the cause is ambiguous.
    pub could_be_caused_by: Field<Vec<String>>,
}

/// The payload of a tool call.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Action {
    /// The recorded causes.
    pub causes: Causes,
    /// The turn that contains the call.
    pub turn_id: TextField,
    /// The category of the action, such as `tool`.
    pub kind: TextField,
    /// The name of the tool, or `/NAME` for a command.
    pub name: TextField,
    /// The arguments, usually an object.
    #[serde(with = "crate::json_text")]
    pub args: Value,
    /// The user, rule or mode that allowed the call. Only native sessions record it.
    pub approved_by: TextField,
}

/// The payload of a tool result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ActionResult {
    /// The event id of the [`Action`].
    pub action_id: TextField,
    /// The turn that contains the call.
    pub turn_id: TextField,
    /// The outcome of the call.
    pub status: Field<Status>,
    /// The output of the tool.
    pub output: TextField,
    /// The changes to files, as a unified diff.
    pub diff: TextField,
    /// The error message, or the reason for a denial.
    pub error: TextField,
    /// The user, rule or mode that denied the call.
    pub denied_by: TextField,
}

/// The payload of a text reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// The recorded causes.
    pub causes: Causes,
    /// The turn that contains the reply.
    pub turn_id: TextField,
    /// The reply, usually Markdown.
    pub text: TextField,
}

/// The payload of the last event of a turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnEnd {
    /// The turn that ended.
    pub turn_id: TextField,
    /// The outcome of the turn.
    pub status: Field<Status>,
    /// The error message of a failed turn.
    pub error: TextField,
}

/// The payload of a correction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Correction {
    /// The id of the event to correct.
    pub target_id: TextField,
    /// The name of the payload field to replace.
    pub field: TextField,
    /// The new value of that field.
    #[serde(with = "crate::json_text")]
    pub value: Value,
    /// The author of the correction.
    pub user_id: TextField,
    /// The author's explanation.
    pub reason: TextField,
    /// The reason that a replay did not apply the correction.
    pub rejection_reason: TextField,
}

/// One change that a [`Correction`] made to its target.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppliedCorrection {
    /// The event id of the correction.
    pub correction_id: TextField,
    /// The name of the replaced field.
    pub field: TextField,
    /// The value before the change.
    pub previous_value: Value,
    /// The author of the correction.
    pub user_id: TextField,
    /// The author's explanation.
    pub reason: TextField,
}

/// The outcome of an action or a turn.
#[derive(Clone, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    /// It succeeded.
    Ok,
    /// The tool failed.
    Error,
    /// The policy or the user denied the call.
    Denied,
    /// The agent that made the call does not record results.
    #[strum(disabled)]
    Unknown,
    /// Any other stored status, such as the stop reason of a turn. It counts as a failure.
    #[strum(default)]
    Other(String),
}

impl AsRef<str> for Status {
    fn as_ref(&self) -> &str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Denied => "denied",
            Self::Unknown => "unknown",
            Self::Other(name) => name,
        }
    }
}

impl Serialize for Status {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            return serializer.serialize_str(self.as_ref());
        }
        // A stored status that is named `unknown` is not `Self::Unknown`.
        let name: Option<&str> = (*self != Self::Unknown).then(|| self.as_ref());
        name.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Status {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let name = if deserializer.is_human_readable() {
            Some(String::deserialize(deserializer)?)
        } else {
            Option::deserialize(deserializer)?
        };
        match name {
            Some(name) => name.parse().map_err(serde::de::Error::custom),
            None => Ok(Self::Unknown),
        }
    }
}

impl ActionResult {
    /// Whether `status` is [`Status::Ok`].
    pub fn is_success(&self) -> bool {
        self.status == Field::Valid(Status::Ok)
    }

    /// Whether `status` is neither [`Status::Ok`] nor [`Status::Unknown`].
    pub fn has_failed(&self) -> bool {
        !matches!(self.status, Field::Valid(Status::Ok | Status::Unknown))
    }
}

impl TurnEnd {
    /// Whether `status` is [`Status::Ok`].
    pub fn is_success(&self) -> bool {
        self.status == Field::Valid(Status::Ok)
    }
}
