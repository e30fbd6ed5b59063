//! Limits a list to its first or last items, as `--limit` and `--tail` do.

use std::ops::Range;

/// Which items of a list to keep. Their order does not change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ListLimit {
    /// Every item.
    All,
    /// At most this many items from the start.
    First(usize),
    /// At most this many items from the end.
    Last(usize),
}

impl ListLimit {
    /// Collects the `items` within the limit, and does not evaluate the others.
    pub fn apply_limit<T>(
        self,
        items: impl IntoIterator<Item = T, IntoIter: DoubleEndedIterator>,
    ) -> Vec<T> {
        let items = items.into_iter();
        match self {
            Self::All => items.collect(),
            Self::First(count) => items.take(count).collect(),
            Self::Last(count) => {
                let mut last_items: Vec<T> = items.rev().take(count).collect();
                last_items.reverse();
                last_items
            }
        }
    }

    /// Returns the positions within the limit, in a list of `item_count` items.
    pub(crate) fn select_positions(self, item_count: usize) -> Range<usize> {
        match self {
            Self::All => 0..item_count,
            Self::First(count) => 0..count.min(item_count),
            Self::Last(count) => item_count.saturating_sub(count)..item_count,
        }
    }

    /// Returns the maximum number of items that are kept.
    pub fn get_max_count(self) -> usize {
        match self {
            Self::All => usize::MAX,
            Self::First(count) | Self::Last(count) => count,
        }
    }
}
