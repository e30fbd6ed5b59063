//! The orders in which the events of several segments or writers are merged.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::index::AuditIndex;
use super::indexed_event::EventIndex;

/// Runs of events that are merged by time. Each run keeps its own order, even where its clock moves
/// backwards.
pub struct EventOrder<'a> {
    index: &'a AuditIndex,
    /// The event at each position. If it is empty, a position is an event index.
    permutation: Vec<EventIndex>,
    /// Ranges of positions.
    runs: Vec<Range<u32>>,
}

/// The next event of one run. The field order is the sort order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct MergeCursor<'a> {
    timestamp_micros: i64,
    writer: &'a str,
    seq: i64,
    event_index: EventIndex,
    next_position: u32,
    end_position: u32,
}

impl<'a> EventOrder<'a> {
    /// Creates the order for display, in which each segment is a run.
    pub fn from_segments(index: &'a AuditIndex) -> Self {
        Self {
            index,
            permutation: Vec::new(),
            runs: index.iter_segment_ranges().collect(),
        }
    }

    /// Creates the order for attribution, in which a writer's `seq` overrides the file order.
    pub fn from_writers(index: &'a AuditIndex) -> Self {
        let outline = index.table.get_outline();
        let mut permutation = Vec::new();
        let mut boundaries = Vec::new();
        if outline.has_unordered_writer {
            let events = index.get_events().iter_events();
            let mut keys =
                Vec::from_iter(events.map(|event| (event.writer, event.seq, event.index)));
            keys.sort_unstable();
            for run in keys.chunk_by(|left, right| left.0 == right.0) {
                boundaries.push(permutation.len() as u32);
                permutation.extend(run.iter().map(|&(_, _, event_index)| event_index));
            }
        } else {
            boundaries.extend(outline.writer_starts.values());
            boundaries.sort_unstable();
        }
        boundaries.push(index.table.get_event_count());
        let runs = boundaries.array_windows().map(|&[start, end]| start..end);
        Self {
            index,
            permutation,
            runs: runs.collect(),
        }
    }

    /// Merges the runs lazily.
    pub fn iter_event_indexes(&self) -> impl Iterator<Item = EventIndex> {
        // A single run, as in any converted session, needs no merge.
        let (unmerged_positions, merged_runs) = match &self.runs[..] {
            [run] => (run.clone(), &[][..]),
            runs => (0..0, runs),
        };
        let mut cursors: BinaryHeap<_> = merged_runs
            .iter()
            .filter_map(|run| self.create_cursor(run.clone()))
            .map(Reverse)
            .collect();
        let merged_indexes = std::iter::from_fn(move || {
            let mut cursor = cursors.peek_mut()?;
            let event_index = cursor.0.event_index;
            match self.create_cursor(cursor.0.next_position..cursor.0.end_position) {
                Some(next_cursor) => cursor.0 = next_cursor,
                None => _ = PeekMut::pop(cursor),
            }
            Some(event_index)
        });
        unmerged_positions
            .map(|position| self.get_event_index(position))
            .chain(merged_indexes)
    }

    fn get_event_index(&self, position: u32) -> EventIndex {
        let event_index = self.permutation.get(position as usize);
        event_index.copied().unwrap_or(position)
    }

    fn create_cursor(&self, mut positions: Range<u32>) -> Option<MergeCursor<'a>> {
        let event_index = self.get_event_index(positions.next()?);
        // No correction can change these fields.
        let event = self.index.table.get_raw_view().get_event(event_index);
        Some(MergeCursor {
            timestamp_micros: event.timestamp_micros,
            writer: self.index.interner.get_string(event.writer),
            seq: event.seq,
            event_index,
            next_position: positions.start,
            end_position: positions.end,
        })
    }
}
