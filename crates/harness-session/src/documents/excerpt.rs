//! Selects entries of a transcript by their turn indexes, and reads only those.

use std::ops::Range;
use std::sync::Arc;

use harness_core::TranscriptEntry;

use super::array_index::IndexedArray;
use super::item_list::ItemList;
use super::schema::Timestamps;
use super::turn_indexes::TurnIndexes;
use crate::error::{Error, MissingTurn, Result};
use crate::list_limit::ListLimit;

/// Which entries of a transcript to read. Positions are turn indexes, never array indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntrySelection {
    /// The entries with the highest indexes.
    Tail {
        /// The maximum number of entries.
        count: usize,
    },
    /// Consecutive entries.
    Range {
        /// The lowest index to include.
        start_turn_index: u64,
        /// The maximum number of entries.
        count: usize,
    },
    /// One entry, if present, and its neighbours. Empty if its index is outside the transcript's
    /// range of indexes.
    Around {
        /// The index of the central entry.
        turn_index: u64,
        /// The maximum number of entries with a lower index.
        before_count: usize,
        /// The maximum number of entries with a higher index.
        after_count: usize,
    },
    /// The entry with this index, which must exist.
    Turn(u64),
    /// The entry with the lowest index, which must exist.
    First,
    /// The entry with the highest index, which must exist.
    Last,
}

/// A valid transcript, whose entries are not in memory.
#[derive(Debug)]
pub struct IndexedTranscript {
    /// The times of the transcript.
    pub timestamps: Timestamps,
    /// The indexes of all entries.
    pub turn_indexes: TurnIndexes,
    entries: Arc<IndexedArray>,
}

impl IndexedTranscript {
    pub(crate) fn new(timestamps: Timestamps, entries: Arc<IndexedArray>) -> Self {
        Self {
            timestamps,
            turn_indexes: entries.to_turn_indexes(),
            entries,
        }
    }

    /// Returns the entries within `limit`, in ascending order.
    pub fn list_entries(&self, limit: ListLimit) -> ItemList<TranscriptEntry> {
        ItemList::from_limit(&self.entries, limit)
    }

    /// Returns the entries in `selection`, in ascending order. Fails with
    /// [`Error::TurnOutOfRange`] if the selection requires an entry that is missing.
    pub fn select_entries(&self, selection: EntrySelection) -> Result<ItemList<TranscriptEntry>> {
        let positions = select_positions(selection, &self.turn_indexes)?;
        Ok(ItemList::new(&self.entries, positions))
    }
}

/// Returns the positions of `selection` among the sorted entries that have `indexes`.
fn select_positions(selection: EntrySelection, indexes: &TurnIndexes) -> Result<Range<usize>> {
    let entry_count = indexes.count_entries();
    let take_positions = |start_position: usize, count: usize| {
        start_position..start_position.saturating_add(count).min(entry_count)
    };
    let create_error = |requested| Error::TurnOutOfRange {
        requested,
        length: entry_count,
    };
    Ok(match selection {
        EntrySelection::Tail { count } => ListLimit::Last(count).select_positions(entry_count),
        EntrySelection::Range {
            start_turn_index,
            count,
        } => take_positions(indexes.count_entries_below(start_turn_index), count),
        EntrySelection::Around {
            turn_index,
            before_count,
            after_count,
        } => {
            let position = indexes.count_entries_below(turn_index);
            let is_present = indexes.contains_index(turn_index);
            if !is_present && (position == 0 || position == entry_count) {
                return Ok(0..0);
            }
            let later_positions = take_positions(position + usize::from(is_present), after_count);
            position.saturating_sub(before_count)..later_positions.end
        }
        EntrySelection::Turn(turn_index) if indexes.contains_index(turn_index) => {
            take_positions(indexes.count_entries_below(turn_index), 1)
        }
        EntrySelection::Turn(turn_index) => {
            return Err(create_error(MissingTurn::Index(turn_index)));
        }
        EntrySelection::First if entry_count == 0 => return Err(create_error(MissingTurn::First)),
        EntrySelection::First => 0..1,
        EntrySelection::Last if entry_count == 0 => return Err(create_error(MissingTurn::Last)),
        EntrySelection::Last => entry_count - 1..entry_count,
    })
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    /// Selects from a transcript with the indexes 2, 3, 6 and 7.
    fn select_indexes(selection: EntrySelection) -> Result<Vec<u64>> {
        let indexes = [2, 3, 6, 7];
        let positions = select_positions(selection, &TurnIndexes::from_indexes(indexes.into()))?;
        Ok(indexes[positions].into())
    }

    fn select_neighbours(turn_index: u64) -> Vec<u64> {
        select_indexes(EntrySelection::Around {
            turn_index,
            before_count: 1,
            after_count: 1,
        })
        .unwrap()
    }

    #[test]
    fn tail_has_highest_indexes() {
        assert_eq!(
            select_indexes(EntrySelection::Tail { count: 3 }).unwrap(),
            [3, 6, 7]
        );
    }

    #[test]
    fn range_starts_at_next_present_index() {
        assert_eq!(
            select_indexes(EntrySelection::Range {
                start_turn_index: 4,
                count: 1
            })
            .unwrap(),
            [6]
        );
    }

    #[test]
    fn neighbours_are_selected_across_gap() {
        assert_eq!(select_neighbours(3), [2, 3, 6]);
        assert_eq!(select_neighbours(4), [3, 6]);
    }

    #[test]
    fn turn_outside_span_has_no_neighbours() {
        assert!(select_neighbours(1).is_empty());
        assert!(select_neighbours(8).is_empty());
    }

    #[test]
    fn missing_turn_is_out_of_range() {
        assert_matches!(
            select_indexes(EntrySelection::Turn(4)),
            Err(Error::TurnOutOfRange { length: 4, .. })
        );
    }
}
