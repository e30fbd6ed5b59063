//! Version 3 of hansard's event schema: the event types, their keys and their default values.

use serde_json::{Map, Value};

/// The value of the key `v` in every event.
pub const SCHEMA_VERSION: u8 = 3;

/// The type of an audit event.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumString, strum::FromRepr, strum::IntoStaticStr,
)]
pub enum EventKind {
    /// The header of a segment file.
    #[strum(serialize = "writer.start")]
    WriterStart,
    /// A user joined the session.
    #[strum(serialize = "participant.join")]
    Join,
    /// A user left the session.
    #[strum(serialize = "participant.leave")]
    Leave,
    /// A user sent a message.
    #[strum(serialize = "message")]
    Message,
    /// The agent started a turn.
    #[strum(serialize = "turn.start")]
    TurnStart,
    /// The agent called a tool.
    #[strum(serialize = "agent.action")]
    Action,
    /// A tool call returned.
    #[strum(serialize = "agent.action_result")]
    ActionResult,
    /// The agent replied with text.
    #[strum(serialize = "agent.output")]
    Output,
    /// The agent ended a turn.
    #[strum(serialize = "turn.end")]
    TurnEnd,
    /// Free text about the session.
    #[strum(serialize = "note")]
    Note,
    /// A replacement for one field of another event.
    #[strum(serialize = "correction")]
    Correction,
    /// The footer of a segment file.
    #[strum(serialize = "writer.end")]
    WriterEnd,
    /// A type that the schema does not define.
    #[strum(serialize = "other")]
    Other,
}

/// A JSON key of an event.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "snake_case")]
pub enum Key {
    #[strum(serialize = "v")]
    Version,
    #[strum(serialize = "sid")]
    SessionId,
    #[strum(serialize = "w")]
    Writer,
    Seq,
    Id,
    #[strum(serialize = "ts")]
    Timestamp,
    #[strum(serialize = "mono")]
    MonotonicTime,
    Type,
    WriterId,
    Meta,
    Redacted,
    UserId,
    DisplayName,
    Text,
    #[strum(serialize = "client_ts")]
    ClientTimestamp,
    TurnId,
    ContextMessageIds,
    Kind,
    Name,
    Args,
    CausedBy,
    ActionId,
    Status,
    Output,
    Error,
    DurationMs,
    TargetId,
    Field,
    Value,
    Reason,
    /// An extension by harness: the candidate causes, when the model had received several messages.
    CouldBeCausedBy,
}

/// A JSON key that harness adds to hansard's schema, and that the index does not read.
#[derive(Clone, Copy, Debug, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ExtensionKey {
    Line,
    ApprovedBy,
    DeniedBy,
    Diff,
    Usage,
    By,
    Fields,
    Corrections,
    Previous,
    NotApplied,
}

/// The value that an absent optional field has.
#[derive(Clone, Copy, Debug)]
pub enum DefaultValue {
    Null,
    EmptyArray,
    EmptyObject,
    Text(&'static str),
}

impl DefaultValue {
    fn to_json(self) -> Value {
        match self {
            Self::Null => Value::Null,
            Self::EmptyArray => Value::Array(Vec::new()),
            Self::EmptyObject => Value::Object(Map::new()),
            Self::Text(text) => text.into(),
        }
    }
}

/// The definition of one payload field.
#[derive(Clone, Copy, Debug)]
pub struct FieldSpec {
    pub key: Key,
    /// `None` if the field is required.
    pub default: Option<DefaultValue>,
}

impl FieldSpec {
    const fn new(key: Key) -> Self {
        Self { key, default: None }
    }

    const fn with_default(key: Key, default: DefaultValue) -> Self {
        Self {
            key,
            default: Some(default),
        }
    }

    pub fn get_name(&self) -> &'static str {
        self.key.into()
    }
}

const USER_ID: FieldSpec = FieldSpec::new(Key::UserId);
const TURN_ID: FieldSpec = FieldSpec::new(Key::TurnId);
const TEXT: FieldSpec = FieldSpec::new(Key::Text);
const CAUSED_BY: FieldSpec = FieldSpec::with_default(Key::CausedBy, DefaultValue::Null);
const REDACTED: FieldSpec = FieldSpec::with_default(Key::Redacted, DefaultValue::EmptyArray);

const WRITER_START_FIELDS: &[FieldSpec] = &[
    FieldSpec::new(Key::WriterId),
    FieldSpec::with_default(Key::Meta, DefaultValue::EmptyObject),
    REDACTED,
];
const JOIN_FIELDS: &[FieldSpec] = &[
    USER_ID,
    FieldSpec::with_default(Key::DisplayName, DefaultValue::Null),
];
const MESSAGE_FIELDS: &[FieldSpec] = &[
    USER_ID,
    TEXT,
    FieldSpec::with_default(Key::ClientTimestamp, DefaultValue::Null),
    REDACTED,
];
const TURN_START_FIELDS: &[FieldSpec] = &[
    TURN_ID,
    FieldSpec::with_default(Key::ContextMessageIds, DefaultValue::Null),
];
const ACTION_FIELDS: &[FieldSpec] = &[
    TURN_ID,
    FieldSpec::new(Key::Kind),
    FieldSpec::new(Key::Name),
    FieldSpec::with_default(Key::Args, DefaultValue::EmptyObject),
    CAUSED_BY,
    REDACTED,
];
const ACTION_RESULT_FIELDS: &[FieldSpec] = &[
    FieldSpec::new(Key::ActionId),
    FieldSpec::with_default(Key::TurnId, DefaultValue::Text("")),
    FieldSpec::new(Key::Status),
    FieldSpec::with_default(Key::Output, DefaultValue::Null),
    FieldSpec::with_default(Key::Error, DefaultValue::Null),
    FieldSpec::with_default(Key::DurationMs, DefaultValue::Null),
    REDACTED,
];
const TURN_END_FIELDS: &[FieldSpec] = &[
    TURN_ID,
    FieldSpec::with_default(Key::Status, DefaultValue::Text("ok")),
];
const CORRECTION_FIELDS: &[FieldSpec] = &[
    FieldSpec::new(Key::TargetId),
    FieldSpec::new(Key::Field),
    FieldSpec::new(Key::Value),
    USER_ID,
    FieldSpec::with_default(Key::Reason, DefaultValue::Text("")),
    REDACTED,
];
const WRITER_END_FIELDS: &[FieldSpec] = &[FieldSpec::with_default(
    Key::Reason,
    DefaultValue::Text("complete"),
)];

impl EventKind {
    pub(super) fn from_type_name(type_name: &str) -> Self {
        type_name.parse().unwrap_or(Self::Other)
    }

    /// Whether events of this type have an attribution.
    pub(super) fn is_attributable(self) -> bool {
        matches!(self, Self::Action | Self::Output)
    }

    pub(super) fn get_field_specs(self) -> &'static [FieldSpec] {
        match self {
            Self::WriterStart => WRITER_START_FIELDS,
            Self::Join => JOIN_FIELDS,
            Self::Leave => &[USER_ID],
            Self::Message => MESSAGE_FIELDS,
            Self::TurnStart => TURN_START_FIELDS,
            Self::Action => ACTION_FIELDS,
            Self::ActionResult => ACTION_RESULT_FIELDS,
            Self::Output => &[TURN_ID, TEXT, CAUSED_BY, REDACTED],
            Self::TurnEnd => TURN_END_FIELDS,
            Self::Note => &[TEXT, REDACTED],
            Self::Correction => CORRECTION_FIELDS,
            Self::WriterEnd => WRITER_END_FIELDS,
            Self::Other => &[],
        }
    }

    /// Appends to `document` each optional field of this type that it does not have.
    pub(super) fn insert_defaults(self, document: &mut Map<String, Value>) {
        for spec in self.get_field_specs() {
            if let Some(default) = spec.default {
                document
                    .entry(spec.get_name())
                    .or_insert_with(|| default.to_json());
            }
        }
    }
}
