//! Messages sorted by time, with prefix sums that answer each range query in constant time.
//!
//! A burst can put thousands of messages in the time window of each of thousands of turns, so
//! visiting them individually would make attribution quadratic.

use std::ops::{Add, Range, Sub};

use super::id_map::RankedEvent;
use crate::audit::corrections::Corrections;
use crate::audit::indexed_event::{EventIndex, IndexedEvent, Symbol};

/// Additive properties of a set of messages.
#[derive(Clone, Copy, Default)]
pub struct MessageSetSummary {
    /// The sum of the messages' hashes, for comparing two sets.
    pub fingerprint: u32,
    /// The number of messages with a correction that affects attribution.
    pub corrected_count: u32,
}

impl MessageSetSummary {
    pub fn from_message(event_index: EventIndex, corrections: &Corrections) -> Self {
        // The hash must not be linear, or sets with equal sums of indexes would collide.
        let seed = event_index + 1;
        Self {
            fingerprint: seed
                .wrapping_mul(seed)
                .wrapping_mul(0x9E37_79B9)
                .rotate_left(13),
            corrected_count: corrections.affects_attribution(event_index).into(),
        }
    }
}

impl Add for MessageSetSummary {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            fingerprint: self.fingerprint.wrapping_add(other.fingerprint),
            corrected_count: self.corrected_count + other.corrected_count,
        }
    }
}

impl Sub for MessageSetSummary {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            fingerprint: self.fingerprint.wrapping_sub(other.fingerprint),
            corrected_count: self.corrected_count - other.corrected_count,
        }
    }
}

#[derive(Clone, Copy)]
pub struct TimelineEntry {
    pub message: RankedEvent,
    timestamp_micros: i64,
    writer: Symbol,
    /// The first of the consecutive entries that have this writer.
    writer_run_start: u32,
}

impl TimelineEntry {
    pub fn new(message: RankedEvent, event: &IndexedEvent) -> Self {
        Self {
            message,
            timestamp_micros: event.timestamp_micros,
            writer: event.writer,
            writer_run_start: 0,
        }
    }
}

pub struct Timeline {
    entries: Vec<TimelineEntry>,
}

impl Timeline {
    pub fn from_entries(mut entries: Vec<TimelineEntry>) -> Self {
        entries.sort_unstable_by_key(|entry| (entry.timestamp_micros, entry.message));
        let mut run_start = 0;
        for run in entries.chunk_by_mut(|left, right| left.writer == right.writer) {
            for entry in &mut *run {
                entry.writer_run_start = run_start;
            }
            run_start += run.len() as u32;
        }
        Self { entries }
    }

    pub fn get_entries(&self) -> &[TimelineEntry] {
        &self.entries
    }

    /// Returns the entries that are strictly between the two times.
    pub fn find_range_between(&self, after_micros: i64, before_micros: i64) -> Range<usize> {
        let end = self
            .entries
            .partition_point(|entry| entry.timestamp_micros < before_micros);
        let start =
            self.entries[..end].partition_point(|entry| entry.timestamp_micros <= after_micros);
        start..end
    }

    pub fn has_other_writer(&self, range: &Range<usize>, writer: Symbol) -> bool {
        self.entries[range.clone()].last().is_some_and(|entry| {
            entry.writer != writer || entry.writer_run_start as usize > range.start
        })
    }
}

/// A timeline whose ranges are the candidates of causes.
pub struct CandidateTimeline {
    pub timeline: Timeline,
    /// One for each entry of `timeline`.
    prefixes: Vec<TimelinePrefix>,
}

/// The properties of an entry and all earlier ones.
#[derive(Clone, Copy)]
struct TimelinePrefix {
    /// The causally last message.
    latest_message: RankedEvent,
    summary: MessageSetSummary,
}

impl CandidateTimeline {
    pub fn new(timeline: Timeline, corrections: &Corrections) -> Self {
        let mut prefixes: Vec<TimelinePrefix> = Vec::with_capacity(timeline.entries.len());
        for &TimelineEntry { message, .. } in &timeline.entries {
            let mut prefix = TimelinePrefix {
                latest_message: message,
                summary: MessageSetSummary::from_message(message.event_index, corrections),
            };
            if let Some(previous_prefix) = prefixes.last() {
                prefix.latest_message = previous_prefix.latest_message.max(message);
                prefix.summary = previous_prefix.summary + prefix.summary;
            }
            prefixes.push(prefix);
        }
        Self { timeline, prefixes }
    }

    /// Returns the causally last message of the entries before `end`.
    pub fn find_latest_message_before(&self, end: usize) -> Option<RankedEvent> {
        self.prefixes[..end]
            .last()
            .map(|prefix| prefix.latest_message)
    }

    pub fn summarize_range(&self, range: &Range<usize>) -> MessageSetSummary {
        self.summarize_prefix(range.end) - self.summarize_prefix(range.start)
    }

    fn summarize_prefix(&self, end: usize) -> MessageSetSummary {
        self.prefixes[..end]
            .last()
            .map_or_default(|prefix| prefix.summary)
    }

    pub fn iter_event_indexes(&self, range: &Range<usize>) -> impl Iterator<Item = EventIndex> {
        let entries = self.timeline.entries[range.clone()].iter();
        entries.map(|entry| entry.message.event_index)
    }
}
