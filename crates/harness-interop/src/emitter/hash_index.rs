//! A map that stays compact when a log has an entry for each of its lines.
//!
//! A hash table is up to half empty, and is copied when it grows. So only the newest entries are in
//! one, and older entries are in sorted arrays.

use foldhash::HashMap;

/// Avoids the first five resizes.
const INITIAL_CAPACITY: usize = 100;
/// The largest number of entries that a hash table of 32,768 slots contains.
const MIN_RUN_LENGTH: usize = 28 << 10;
/// A run has at least this fraction of the earlier entries, which bounds the number of runs.
const RUN_LENGTH_DIVISOR: usize = 8;

/// Maps hashes to values.
#[derive(Default)]
pub struct HashIndex<V> {
    recent_entries: HashMap<u64, V>,
    /// Each is sorted by hash. No hash occurs twice in the index.
    runs: Vec<Vec<(u64, V)>>,
    run_entry_count: usize,
}

impl<V: Default> HashIndex<V> {
    pub fn is_empty(&self) -> bool {
        self.recent_entries.is_empty() && self.runs.is_empty()
    }

    /// Iterates over the entries in no particular order.
    pub fn iter_entries(&self) -> impl Iterator<Item = (u64, &V)> {
        let run_entries = self
            .runs
            .iter()
            .flatten()
            .map(|(hash, value)| (hash, value));
        let entries = run_entries.chain(&self.recent_entries);
        entries.map(|(&hash, value)| (hash, value))
    }

    /// Returns the index of the run that contains `hash`, and the index of the entry in that run.
    fn find_run_entry(&self, hash: u64) -> Option<(usize, usize)> {
        self.runs.iter().enumerate().find_map(|(run_index, run)| {
            let entry_index = run.binary_search_by_key(&hash, |entry| entry.0).ok()?;
            Some((run_index, entry_index))
        })
    }

    pub fn find_value(&self, hash: u64) -> Option<&V> {
        self.recent_entries.get(&hash).or_else(|| {
            let (run_index, entry_index) = self.find_run_entry(hash)?;
            Some(&self.runs[run_index][entry_index].1)
        })
    }

    /// Returns the value of `hash`, which is first set to the default if there is none.
    pub fn get_or_insert_value(&mut self, hash: u64) -> &mut V {
        if self.recent_entries.is_empty() {
            self.recent_entries.reserve(INITIAL_CAPACITY);
        }
        let max_recent_count = MIN_RUN_LENGTH.max(self.run_entry_count / RUN_LENGTH_DIVISOR);
        if self.recent_entries.len() >= max_recent_count {
            let mut run: Vec<_> = self.recent_entries.drain().collect();
            run.sort_unstable_by_key(|entry| entry.0);
            self.run_entry_count += run.len();
            self.runs.push(run);
        }
        match self.find_run_entry(hash) {
            Some((run_index, entry_index)) => &mut self.runs[run_index][entry_index].1,
            None => self.recent_entries.entry(hash).or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_found_and_updated_after_they_move_to_a_run() {
        let mut index = HashIndex::<u64>::default();
        let hashes = (1..=MIN_RUN_LENGTH as u64 * 5 / 2).map(u64::reverse_bits);
        for hash in hashes.clone().chain(hashes.clone()) {
            *index.get_or_insert_value(hash) += 1;
        }
        assert_eq!(index.runs.len(), 2);
        for hash in hashes {
            assert_eq!(index.find_value(hash), Some(&2));
        }
        assert_eq!(index.find_value(0), None);
    }
}
