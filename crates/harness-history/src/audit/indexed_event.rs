//! The compact form of an event, which the index stores instead of its content.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::num::NonZeroU64;

use foldhash::HashMap;
use foldhash::quality::RandomState;

use super::schema::EventKind;

/// The position of an event in the index.
pub type EventIndex = u32;

/// The hash of an event id or a turn id. The seed is random, so input cannot force a collision.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct IdHash(NonZeroU64);

impl IdHash {
    /// Returns `None` for 0, which no id has.
    pub fn from_bits(bits: u64) -> Option<Self> {
        NonZeroU64::new(bits).map(Self)
    }

    pub fn to_bits(self) -> u64 {
        self.0.get()
    }
}

/// A string in a [`StringInterner`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Symbol(u32);

/// The storage location of an event's content.
#[derive(Clone, Copy, Debug)]
pub struct EventLocation {
    pub segment_index: u32,
    /// One-based, or 0 for a converted event whose line is unknown.
    pub line_number: u32,
    /// In the file, or in the buffer of converted events.
    pub offset: u64,
}

/// Properties of an event that the index needs without reading its content.
#[derive(Clone, Copy, Debug, Default)]
pub struct EventFlags {
    /// The cited messages are candidates, not the recorded cause.
    pub has_ambiguous_cause: bool,
    /// The event has a status other than `ok`.
    pub has_failed: bool,
    /// The event is a call to a tool whose name suggests that it writes files.
    pub may_write_files: bool,
    /// The stored line needs no default values, so it can be printed unmodified.
    pub has_all_fields: bool,
    /// The log has no time for the event, and its timestamp is a substitute.
    pub lacks_recorded_time: bool,
}

/// The input for an [`IndexedEvent`], borrowed from a stored line or a converted event.
#[derive(Debug)]
pub struct EventSummary<'a> {
    pub kind: EventKind,
    pub type_name: Cow<'a, str>,
    pub session_id: Cow<'a, str>,
    pub writer: Cow<'a, str>,
    pub user_id: Option<Cow<'a, str>>,
    pub seq: i64,
    pub timestamp_micros: i64,
    pub id: Cow<'a, str>,
    pub turn_id: Option<Cow<'a, str>>,
    pub referenced_id: Option<Cow<'a, str>>,
    pub cited_ids: Option<Vec<Cow<'a, str>>>,
    pub flags: EventFlags,
}

/// The ids in an event other than its own and that of its turn.
#[derive(Clone, Copy, Debug)]
pub enum EventLink {
    None,
    /// The action of a result, or the target of a correction.
    ReferencedId(IdHash),
    /// The only message that a turn start, an action or an output cites.
    CitedId(IdHash),
    /// Any other number of cited messages, which the table stores separately.
    CitedIdList {
        offset: u64,
    },
    /// The text of a message's id, which is also stored separately. No other id is printed.
    MessageId {
        offset: u64,
    },
}

/// One event, without its content.
#[derive(Clone, Copy, Debug)]
pub struct IndexedEvent {
    pub index: EventIndex,
    pub kind: EventKind,
    pub type_name: Symbol,
    pub session_id: Symbol,
    pub writer: Symbol,
    pub user_id: Option<Symbol>,
    pub seq: i64,
    pub timestamp_micros: i64,
    pub id: IdHash,
    pub turn_id: Option<IdHash>,
    pub link: EventLink,
    pub flags: EventFlags,
    pub location: EventLocation,
}

/// An [`IndexedEvent`] without its index, as ten 64-bit words.
pub type EncodedEvent = [[u8; 8]; 10];

impl IndexedEvent {
    /// Returns the action of a result, or the target of a correction.
    pub fn get_referenced_id(&self) -> Option<IdHash> {
        match self.link {
            EventLink::ReferencedId(id) => Some(id),
            _ => None,
        }
    }

    /// Whether the event records a list of cited messages, which can be empty.
    pub fn has_cited_ids(&self) -> bool {
        matches!(
            self.link,
            EventLink::CitedId(_) | EventLink::CitedIdList { .. }
        )
    }

    pub fn is_failed_result(&self) -> bool {
        self.kind == EventKind::ActionResult && self.flags.has_failed
    }

    /// Returns the time of the event in Unix microseconds, if the log has one.
    pub fn get_recorded_micros(&self) -> Option<i64> {
        (!self.flags.lacks_recorded_time).then_some(self.timestamp_micros)
    }

    pub fn to_encoded(self) -> EncodedEvent {
        let (link_tag, link_bits) = match self.link {
            EventLink::None => (0, 0),
            EventLink::ReferencedId(id) => (1, id.to_bits()),
            EventLink::CitedId(id) => (2, id.to_bits()),
            EventLink::CitedIdList { offset } => (3, offset),
            EventLink::MessageId { offset } => (4, offset),
        };
        let join_halves = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let small_fields = [
            self.kind as u8,
            link_tag,
            self.user_id.is_some().into(),
            self.flags.has_ambiguous_cause.into(),
            self.flags.has_failed.into(),
            self.flags.may_write_files.into(),
            self.flags.has_all_fields.into(),
            self.flags.lacks_recorded_time.into(),
        ];
        [
            small_fields,
            self.id.to_bits().to_le_bytes(),
            self.turn_id.map_or(0, IdHash::to_bits).to_le_bytes(),
            link_bits.to_le_bytes(),
            self.seq.to_le_bytes(),
            self.timestamp_micros.to_le_bytes(),
            join_halves(self.type_name.0, self.session_id.0).to_le_bytes(),
            join_halves(self.writer.0, self.user_id.map_or(0, |id| id.0)).to_le_bytes(),
            join_halves(self.location.segment_index, self.location.line_number).to_le_bytes(),
            self.location.offset.to_le_bytes(),
        ]
    }

    #[inline]
    pub fn from_encoded(index: EventIndex, words: &EncodedEvent) -> Self {
        let [
            small_fields,
            id,
            turn_id,
            link_bits,
            seq,
            timestamp_micros,
            type_and_session,
            writer_and_user,
            segment_and_line,
            offset,
        ] = *words;
        let [
            kind,
            link_tag,
            has_user_id,
            has_ambiguous_cause,
            has_failed,
            may_write_files,
            has_all_fields,
            lacks_recorded_time,
        ] = small_fields;
        let get_low_half = |word| u64::from_le_bytes(word) as u32;
        let get_high_half = |word| (u64::from_le_bytes(word) >> 32) as u32;
        let link_bits = u64::from_le_bytes(link_bits);
        Self {
            index,
            kind: EventKind::from_repr(kind.into()).unwrap_or(EventKind::Other),
            type_name: Symbol(get_low_half(type_and_session)),
            session_id: Symbol(get_high_half(type_and_session)),
            writer: Symbol(get_low_half(writer_and_user)),
            user_id: (has_user_id != 0).then_some(Symbol(get_high_half(writer_and_user))),
            seq: i64::from_le_bytes(seq),
            timestamp_micros: i64::from_le_bytes(timestamp_micros),
            id: IdHash::from_bits(u64::from_le_bytes(id)).unwrap_or(IdHash(NonZeroU64::MIN)),
            turn_id: IdHash::from_bits(u64::from_le_bytes(turn_id)),
            link: match (link_tag, IdHash::from_bits(link_bits)) {
                (1, Some(id)) => EventLink::ReferencedId(id),
                (2, Some(id)) => EventLink::CitedId(id),
                (3, _) => EventLink::CitedIdList { offset: link_bits },
                (4, _) => EventLink::MessageId { offset: link_bits },
                _ => EventLink::None,
            },
            flags: EventFlags {
                has_ambiguous_cause: has_ambiguous_cause != 0,
                has_failed: has_failed != 0,
                may_write_files: may_write_files != 0,
                has_all_fields: has_all_fields != 0,
                lacks_recorded_time: lacks_recorded_time != 0,
            },
            location: EventLocation {
                segment_index: get_low_half(segment_and_line),
                line_number: get_high_half(segment_and_line),
                offset: u64::from_le_bytes(offset),
            },
        }
    }
}

/// Stores each distinct name once, and reduces ids to hashes.
#[derive(Debug, Default)]
pub struct StringInterner {
    strings: Vec<String>,
    symbols: HashMap<String, Symbol>,
    id_hasher: RandomState,
}

impl StringInterner {
    pub fn intern_string(&mut self, text: &str) -> Symbol {
        if let Some(symbol) = self.find_symbol(text) {
            return symbol;
        }
        let symbol = Symbol(self.strings.len() as u32);
        self.strings.push(text.to_owned());
        self.symbols.insert(text.to_owned(), symbol);
        symbol
    }

    pub fn hash_id(&self, id: &str) -> IdHash {
        IdHash(NonZeroU64::new(self.id_hasher.hash_one(id)).unwrap_or(NonZeroU64::MIN))
    }

    pub fn find_symbol(&self, text: &str) -> Option<Symbol> {
        self.symbols.get(text).copied()
    }

    pub fn get_string(&self, symbol: Symbol) -> &str {
        &self.strings[symbol.0 as usize]
    }

    /// Returns the strings of the distinct `symbols`, sorted.
    pub fn list_sorted_strings(&self, symbols: impl IntoIterator<Item = Symbol>) -> Vec<&str> {
        let mut strings = Vec::from_iter(symbols.into_iter().map(|symbol| self.get_string(symbol)));
        strings.sort_unstable();
        strings
    }
}
