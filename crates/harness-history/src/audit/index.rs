//! The index of a session's events.

use std::fmt::Display;
use std::ops::Range;

use foldhash::HashSet;
use harness_session::{Problem, ProblemCode};
use serde::Deserialize;

use super::event::AuditPayload;
use super::event_table::{EventTable, EventView};
use super::indexed_event::{EventIndex, EventLocation, EventSummary, IndexedEvent, StringInterner};
use super::schema::EventKind;
use super::segment::{EventReader, Segments};

/// A session that is ready to be replayed or verified.
///
/// It has a small entry for each event, and reads the content again only to display it.
#[derive(Debug)]
pub struct AuditIndex {
    /// The path of the directory or log, as the caller gave it.
    pub display_path: String,
    /// The id that the events declare.
    pub session_id: String,
    /// The lines and files that were skipped.
    pub read_problems: Vec<Problem>,
    /// Whether a turn is running in a native session. The caller sets it.
    pub is_running: bool,
    /// Irregularities in events that were indexed nevertheless.
    pub(super) warnings: Vec<Problem>,
    pub(super) segments: Segments,
    pub(super) table: EventTable,
    pub(super) interner: StringInterner,
}

/// The process that writes a segment, from the `meta` object of its header.
#[derive(Deserialize)]
struct WriterProcess {
    host: String,
    pid: u64,
}

impl AuditIndex {
    /// Creates an index without segments or events.
    pub(super) fn new(location: String, session_id: String) -> Self {
        Self {
            display_path: location,
            session_id,
            read_problems: Vec::new(),
            is_running: false,
            warnings: Vec::new(),
            segments: Segments::Files(Vec::new()),
            table: EventTable::default(),
            interner: StringInterner::default(),
        }
    }

    /// Whether the session is a hansard directory, as opposed to converted records.
    pub fn is_hansard_directory(&self) -> bool {
        matches!(self.segments, Segments::Files(_))
    }

    /// Whether anything other than an incomplete last line was skipped.
    pub fn is_corrupt(&self) -> bool {
        let mut problems = self.read_problems.iter();
        problems.any(|problem| problem.code != ProblemCode::TornLine)
            || self.find_table_problem().is_some()
    }

    /// Returns a problem if the index's temporary file could not be read, which invalidates every
    /// report that was computed from it.
    pub fn find_table_problem(&self) -> Option<Problem> {
        let message = format!(
            "cannot read a temporary file: {}",
            self.table.get_read_error()?
        );
        Some(Problem::from_read_error(&self.display_path, message))
    }

    /// Whether a running process can still append events.
    pub fn has_running_writer(&self) -> bool {
        self.is_running
            || self.is_hansard_directory()
                && self
                    .iter_segment_ranges()
                    .any(|range| self.find_running_writer(range).is_some())
    }

    /// Returns the id of the local process that is still writing the events in `segment_range`.
    pub(super) fn find_running_writer(&self, segment_range: Range<EventIndex>) -> Option<u64> {
        let mut segment_events = self.get_events().iter_range(segment_range);
        if segment_events.clone().next_back()?.kind == EventKind::WriterEnd {
            return None;
        }
        let header = self
            .create_reader()
            .read_event(&segment_events.next()?)
            .ok()?;
        let AuditPayload::WriterStart { metadata } = &header.payload else {
            return None;
        };
        let process = WriterProcess::deserialize(metadata.as_valid()?).ok()?;
        harness_os::process::is_process_running(&process.host, process.pid).then_some(process.pid)
    }

    pub(super) fn push_event(&mut self, summary: &EventSummary<'_>, location: EventLocation) {
        let event = self
            .table
            .create_entry(summary, location, &mut self.interner);
        self.table.push_entry(event);
    }

    /// Returns the events, with the corrections that have been applied.
    pub(super) fn get_events(&self) -> EventView<'_> {
        self.table.get_view()
    }

    /// Iterates over the events of each segment, including segments that have none.
    pub(super) fn iter_segment_ranges(&self) -> impl Iterator<Item = Range<EventIndex>> {
        (0..self.segments.get_segment_count()).map(|index| self.table.get_segment_range(index))
    }

    pub(super) fn create_reader(&self) -> EventReader<'_> {
        EventReader::new(&self.segments)
    }

    /// Creates a problem that points to the file and line of `event`.
    pub(super) fn create_problem(
        &self,
        code: ProblemCode,
        event: &IndexedEvent,
        message: impl Display,
    ) -> Problem {
        let location = event.location;
        let line_number = (location.line_number > 0).then_some(location.line_number.into());
        let path = self
            .segments
            .get_display_path(location.segment_index as usize);
        Problem::from_code(code, path, line_number, message)
    }

    /// Returns the sorted, distinct user ids in events of the given `kinds`.
    pub(super) fn list_user_ids(&self, kinds: [EventKind; 2]) -> Vec<&str> {
        let mut user_ids = HashSet::default();
        for event in self.get_events().iter_events() {
            if kinds.contains(&event.kind) {
                user_ids.extend(event.user_id);
            }
        }
        self.interner.list_sorted_strings(user_ids)
    }
}
