//! Stores the entries of an index in bounded memory.
//!
//! The entries of a long session are in a temporary file. A failure to read it is recorded, and not
//! returned by each access, so every report must check [`EventTable::get_read_error`].

use std::cell::OnceCell;
use std::io;
use std::ops::Range;

use foldhash::{HashMap, HashSet};
use harness_session::SpillBuffer;

use super::indexed_event::{
    EncodedEvent, EventIndex, EventLink, EventLocation, EventSummary, IdHash, IndexedEvent,
    StringInterner, Symbol,
};
use super::schema::EventKind;

const ENTRY_BYTES: usize = size_of::<EncodedEvent>();
/// The entries of about 100,000 events need no file.
const MAX_MEMORY_BYTES: usize = 8 << 20;

/// The events of a session, sorted by segment and then by position in the segment.
#[derive(Debug)]
pub struct EventTable {
    entries: SpillBuffer,
    /// The lists and texts that an [`EventLink`] refers to.
    linked_values: SpillBuffer,
    /// These replace the stored entries in the corrected view.
    corrected_events: HashMap<EventIndex, IndexedEvent>,
    read_error: OnceCell<io::Error>,
    outline: TableOutline,
}

/// The properties of a table that would otherwise need a pass over its entries.
#[derive(Debug, Default)]
pub struct TableOutline {
    event_count: EventIndex,
    last_event: Option<IndexedEvent>,
    /// The first event of each segment, up to the last segment that has one.
    segment_starts: Vec<EventIndex>,
    /// The first event of each writer.
    pub writer_starts: HashMap<Symbol, EventIndex>,
    /// The events of some writer are not consecutive, or not sorted by `seq`.
    pub has_unordered_writer: bool,
    pub session_ids: HashSet<Symbol>,
    pub has_corrections: bool,
}

impl TableOutline {
    fn add_event(&mut self, event: &IndexedEvent) {
        while self.segment_starts.len() <= event.location.segment_index as usize {
            self.segment_starts.push(self.event_count);
        }
        match &self.last_event {
            Some(last_event) if last_event.writer == event.writer => {
                self.has_unordered_writer |= event.seq < last_event.seq;
            }
            _ => {
                let start_index = self.writer_starts.entry(event.writer);
                self.has_unordered_writer |= *start_index.or_insert(event.index) != event.index;
            }
        }
        if self.last_event.map(|last_event| last_event.session_id) != Some(event.session_id) {
            self.session_ids.insert(event.session_id);
        }
        self.has_corrections |= event.kind == EventKind::Correction;
        self.last_event = Some(*event);
        self.event_count += 1;
    }
}

impl Default for EventTable {
    fn default() -> Self {
        Self {
            entries: SpillBuffer::new(MAX_MEMORY_BYTES),
            linked_values: SpillBuffer::default(),
            corrected_events: HashMap::default(),
            read_error: OnceCell::new(),
            outline: TableOutline::default(),
        }
    }
}

impl EventTable {
    pub fn get_outline(&self) -> &TableOutline {
        &self.outline
    }

    pub fn get_event_count(&self) -> EventIndex {
        self.outline.event_count
    }

    /// Returns the first failure to read the table. The entries that it affected were blank.
    pub fn get_read_error(&self) -> Option<&io::Error> {
        self.read_error.get()
    }

    pub fn get_segment_range(&self, segment_index: usize) -> Range<EventIndex> {
        let get_start = |index: usize| {
            let start_index = self.outline.segment_starts.get(index).copied();
            start_index.unwrap_or(self.get_event_count())
        };
        get_start(segment_index)..get_start(segment_index + 1)
    }

    /// Creates the entry for the next event.
    pub fn create_entry(
        &mut self,
        summary: &EventSummary<'_>,
        location: EventLocation,
        interner: &mut StringInterner,
    ) -> IndexedEvent {
        IndexedEvent {
            index: self.get_event_count(),
            kind: summary.kind,
            type_name: interner.intern_string(&summary.type_name),
            session_id: interner.intern_string(&summary.session_id),
            writer: interner.intern_string(&summary.writer),
            user_id: summary
                .user_id
                .as_ref()
                .map(|id| interner.intern_string(id)),
            seq: summary.seq,
            timestamp_micros: summary.timestamp_micros,
            id: interner.hash_id(&summary.id),
            turn_id: summary.turn_id.as_ref().map(|id| interner.hash_id(id)),
            link: self.create_link(summary, interner),
            flags: summary.flags,
            location,
        }
    }

    fn create_link(&mut self, summary: &EventSummary<'_>, interner: &StringInterner) -> EventLink {
        match (summary.cited_ids.as_deref(), &summary.referenced_id) {
            _ if summary.kind == EventKind::Message => EventLink::MessageId {
                offset: self.linked_values.push_item(&*summary.id),
            },
            (Some([id]), _) => EventLink::CitedId(interner.hash_id(id)),
            (Some(ids), _) => {
                let hashes = Vec::from_iter(ids.iter().map(|id| interner.hash_id(id).to_bits()));
                EventLink::CitedIdList {
                    offset: self.linked_values.push_item(&hashes),
                }
            }
            (None, Some(id)) => EventLink::ReferencedId(interner.hash_id(id)),
            (None, None) => EventLink::None,
        }
    }

    pub fn push_entry(&mut self, event: IndexedEvent) {
        self.entries.push_bytes(event.to_encoded().as_flattened());
        self.outline.add_event(&event);
    }

    /// Replaces the entry at `event.index` in the corrected view.
    pub fn set_corrected_entry(&mut self, event: IndexedEvent) {
        self.corrected_events.insert(event.index, event);
    }

    /// Removes the events for which `is_retained` returns false. It must precede any correction.
    pub fn retain_events(&mut self, mut is_retained: impl FnMut(&IndexedEvent) -> bool) {
        let mut table = Self::default();
        for mut event in self.get_raw_view().iter_events() {
            if is_retained(&event) {
                event.index = table.get_event_count();
                table.push_entry(event);
            }
        }
        self.entries = table.entries;
        self.outline = table.outline;
    }

    /// Returns the entries with the corrections that have been applied.
    pub fn get_view(&self) -> EventView<'_> {
        EventView {
            table: self,
            has_corrections: !self.corrected_events.is_empty(),
        }
    }

    /// Returns the entries as they were stored.
    pub fn get_raw_view(&self) -> EventView<'_> {
        EventView {
            table: self,
            has_corrections: false,
        }
    }

    #[inline]
    fn unwrap_or_record_error<T: Default>(&self, result: io::Result<T>) -> T {
        result.unwrap_or_else(|error| {
            self.read_error.get_or_init(|| error);
            T::default()
        })
    }
}

/// Reads the entries of a table, with or without its corrections.
#[derive(Clone, Copy)]
pub struct EventView<'a> {
    table: &'a EventTable,
    has_corrections: bool,
}

impl<'a> EventView<'a> {
    pub fn get_event_count(self) -> usize {
        self.table.get_event_count() as usize
    }

    #[inline]
    pub fn get_event(self, event_index: EventIndex) -> IndexedEvent {
        let table = self.table;
        if self.has_corrections
            && let Some(event) = table.corrected_events.get(&event_index)
        {
            return *event;
        }
        let offset = u64::from(event_index) * ENTRY_BYTES as u64;
        let mut words = EncodedEvent::default();
        let copy_entry = |bytes: &[u8]| words.as_flattened_mut().copy_from_slice(bytes);
        table.unwrap_or_record_error(table.entries.read_bytes(offset, ENTRY_BYTES, copy_entry));
        IndexedEvent::from_encoded(event_index, &words)
    }

    pub fn iter_range(
        self,
        event_indexes: Range<EventIndex>,
    ) -> impl DoubleEndedIterator<Item = IndexedEvent> + Clone + use<'a> {
        event_indexes.map(move |event_index| self.get_event(event_index))
    }

    pub fn iter_events(self) -> impl DoubleEndedIterator<Item = IndexedEvent> + Clone + use<'a> {
        self.iter_range(0..self.table.get_event_count())
    }

    /// Iterates over the messages that a turn start, an action or an output cites.
    #[inline]
    pub fn iter_cited_ids(self, event: &IndexedEvent) -> impl Iterator<Item = IdHash> + use<> {
        let mut only_id = None;
        let mut listed_hashes: Vec<u64> = Vec::new();
        match event.link {
            EventLink::CitedId(id) => only_id = Some(id),
            EventLink::CitedIdList { offset } => {
                let result = self.table.linked_values.read_item(offset);
                listed_hashes = self.table.unwrap_or_record_error(result);
            }
            _ => {}
        }
        let listed_ids = listed_hashes.into_iter().filter_map(IdHash::from_bits);
        only_id.into_iter().chain(listed_ids)
    }

    /// Returns the text of the id of `event`, if it is a message.
    pub fn read_message_id(self, event: &IndexedEvent) -> Option<String> {
        let EventLink::MessageId { offset } = event.link else {
            return None;
        };
        let result = self.table.linked_values.read_item(offset);
        Some(self.table.unwrap_or_record_error(result))
    }
}

/// Detects the second and later occurrences of an id. It needs 8 bytes for each id while it is
/// created, which is less than half of a hash set.
pub struct DuplicateDetector {
    /// Whether each id that occurs several times has been visited.
    is_visited: HashMap<IdHash, bool>,
}

impl DuplicateDetector {
    pub fn from_ids(mut ids: Vec<IdHash>) -> Self {
        ids.sort_unstable();
        let equal_pairs = ids.array_windows().filter(|[left, right]| left == right);
        Self {
            is_visited: equal_pairs.map(|[id, _]| (*id, false)).collect(),
        }
    }

    /// Returns whether an earlier call had the same `id`.
    pub fn visit_id(&mut self, id: IdHash) -> bool {
        let is_visited = self.is_visited.get_mut(&id);
        is_visited.is_some_and(|is_visited| std::mem::replace(is_visited, true))
    }
}
