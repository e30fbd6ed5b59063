//! The turn indexes of a transcript, and the gaps between them.
//!
//! All results are derived from [`TurnIndexes::iter_gaps`], so their cost depends on the number of
//! gaps and not on the size of the indexes.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::list_limit::ListLimit;

/// The maximum length of a list of missing indexes.
const MAX_LISTED_INDEXES: usize = 1_000_000;

/// A maximal range of missing turn indexes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct TurnIndexGap {
    /// The lowest missing index.
    pub start_turn_index: u64,
    /// The highest missing index.
    pub end_turn_index: u64,
    /// The number of indexes in the range.
    pub missing_count: u64,
}

/// Consecutive turn indexes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct IndexRun {
    pub first_index: u64,
    /// At least 1.
    pub count: usize,
}

impl IndexRun {
    pub fn get_last_index(self) -> u64 {
        self.first_index
            .saturating_add(self.count.saturating_sub(1) as u64)
    }
}

/// The turn indexes that a transcript contains.
#[derive(Clone, Debug, Default)]
pub struct TurnIndexes(Vec<IndexRun>);

impl TurnIndexes {
    /// Joins `runs`, each of which must start at or after the last index of the previous one.
    pub(crate) fn from_runs(runs: impl Iterator<Item = IndexRun>) -> Self {
        let mut joined_runs: Vec<IndexRun> = Vec::new();
        for run in runs {
            match joined_runs.last_mut() {
                Some(last_run)
                    if last_run.get_last_index().checked_add(1) == Some(run.first_index) =>
                {
                    last_run.count += run.count;
                }
                _ => joined_runs.push(run),
            }
        }
        Self(joined_runs)
    }

    #[cfg(test)]
    pub(crate) fn from_indexes(mut indexes: Vec<u64>) -> Self {
        indexes.sort_unstable();
        Self::from_runs(indexes.into_iter().map(|first_index| IndexRun {
            first_index,
            count: 1,
        }))
    }

    /// Iterates over the index of each entry, in ascending order. An index may be repeated.
    pub fn iter_present_indexes(&self) -> impl DoubleEndedIterator<Item = u64> {
        self.0
            .iter()
            .flat_map(|run| run.first_index..=run.get_last_index())
    }

    /// Returns the number of entries.
    pub fn count_entries(&self) -> usize {
        self.0.iter().map(|run| run.count).sum()
    }

    /// Returns the number of entries whose index is less than `turn_index`.
    pub(crate) fn count_entries_below(&self, turn_index: u64) -> usize {
        let count_lower_entries = |run: &IndexRun| {
            turn_index
                .saturating_sub(run.first_index)
                .min(run.count as u64) as usize
        };
        self.0.iter().map(count_lower_entries).sum()
    }

    /// Whether an entry has `turn_index`.
    pub fn contains_index(&self, turn_index: u64) -> bool {
        self.0
            .iter()
            .any(|run| (run.first_index..=run.get_last_index()).contains(&turn_index))
    }

    /// Returns the lowest index, unless the transcript is empty.
    pub fn get_first_index(&self) -> Option<u64> {
        Some(self.0.first()?.first_index)
    }

    /// Returns the highest index, unless the transcript is empty.
    pub fn get_last_index(&self) -> Option<u64> {
        Some(self.0.last()?.get_last_index())
    }

    /// Iterates over the gaps in ascending order.
    pub fn iter_gaps(&self) -> impl DoubleEndedIterator<Item = TurnIndexGap> {
        self.0
            .array_windows()
            .map(|[lower_run, upper_run]| [lower_run.get_last_index(), upper_run.first_index])
            .filter(|&[lower_index, upper_index]| upper_index.saturating_sub(lower_index) > 1)
            .map(|[lower_index, upper_index]| TurnIndexGap {
                start_turn_index: lower_index + 1,
                end_turn_index: upper_index - 1,
                missing_count: upper_index - lower_index - 1,
            })
    }

    /// Returns the total size of all gaps.
    pub fn get_missing_count(&self) -> u64 {
        self.iter_gaps().map(|gap| gap.missing_count).sum()
    }

    /// Lists the missing indexes within `list_limit`. Fails if there would be more than a million.
    pub fn list_missing_indexes(&self, list_limit: ListLimit) -> Result<Vec<u64>> {
        let count = self.get_missing_count();
        if count.min(list_limit.get_max_count() as u64) > MAX_LISTED_INDEXES as u64 {
            return Err(Error::TooManyIndexes {
                count,
                limit: MAX_LISTED_INDEXES,
            });
        }
        let missing_indexes = self
            .iter_gaps()
            .flat_map(|gap| gap.start_turn_index..=gap.end_turn_index);
        Ok(list_limit.apply_limit(missing_indexes))
    }

    /// Returns the number of indexes from the lowest to the highest, present or not.
    pub fn get_span(&self) -> u64 {
        match (self.get_first_index(), self.get_last_index()) {
            (Some(first_index), Some(last_index)) => (last_index - first_index).saturating_add(1),
            _ => 0,
        }
    }

    /// Returns the fraction of the span that is present, or 1 for an empty transcript.
    pub fn compute_density(&self) -> f64 {
        match self.get_span() {
            0 => 1.0,
            span => (span - self.get_missing_count()) as f64 / span as f64,
        }
    }

    /// Returns the largest gap, or the first of several with that size.
    pub fn find_largest_gap(&self) -> Option<TurnIndexGap> {
        self.iter_gaps()
            .min_by_key(|gap| Reverse(gap.missing_count))
    }

    /// Returns the smallest gap, or the first of several with that size.
    pub fn find_smallest_gap(&self) -> Option<TurnIndexGap> {
        self.iter_gaps().min_by_key(|gap| gap.missing_count)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn gaps_match_naive_computation(
            present_indexes in prop::collection::vec(0..40u64, 1..12),
            tail_count in 0..9usize,
        ) {
            let lower_index = *present_indexes.iter().min().unwrap();
            let upper_index = *present_indexes.iter().max().unwrap();
            let absent_indexes: Vec<u64> = (lower_index..=upper_index)
                .filter(|index| !present_indexes.contains(index))
                .collect();
            let indexes = TurnIndexes::from_indexes(present_indexes);
            prop_assert_eq!(indexes.get_missing_count(), absent_indexes.len() as u64);
            prop_assert_eq!(&indexes.list_missing_indexes(ListLimit::All).unwrap(), &absent_indexes);
            let last_absent_indexes =
                &absent_indexes[absent_indexes.len().saturating_sub(tail_count)..];
            prop_assert_eq!(
                indexes.list_missing_indexes(ListLimit::Last(tail_count)).unwrap(),
                last_absent_indexes
            );
        }
    }
}
