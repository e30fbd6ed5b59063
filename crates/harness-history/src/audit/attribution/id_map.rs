//! An immutable map from ids to events, in less than half the memory of a hash table.

use crate::audit::indexed_event::{EventIndex, IdHash};

/// The mean number of entries in a bucket.
const BUCKET_LENGTH: usize = 4;

/// An event. The derived order is the causal order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RankedEvent {
    pub causal_rank: u32,
    pub event_index: EventIndex,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct IdEntry {
    pub id: Option<IdHash>,
    pub event: RankedEvent,
}

/// Maps each id to the causally first event that has it.
pub struct IdMap {
    /// Sorted by id.
    entries: Vec<IdEntry>,
    /// The first entry of each bucket, and then the number of entries. Hashes are uniform, so each
    /// bucket has an equal range of them.
    bucket_starts: Vec<u32>,
}

fn compute_bucket_index(id: Option<IdHash>, bucket_count: usize) -> usize {
    ((u128::from(id.map_or(0, IdHash::to_bits)) * bucket_count as u128) >> u64::BITS) as usize
}

impl IdMap {
    pub fn from_entries(mut entries: Vec<IdEntry>) -> Self {
        entries.sort_unstable();
        entries.dedup_by_key(|entry| entry.id);
        entries.shrink_to_fit();
        let bucket_count = entries.len() / BUCKET_LENGTH + 1;
        let mut bucket_starts = Vec::with_capacity(bucket_count + 1);
        for (entry, position) in entries.iter().zip(0..) {
            bucket_starts.resize(compute_bucket_index(entry.id, bucket_count) + 1, position);
        }
        bucket_starts.resize(bucket_count + 1, entries.len() as u32);
        Self {
            entries,
            bucket_starts,
        }
    }

    pub fn get_entries(&self) -> &[IdEntry] {
        &self.entries
    }

    /// Returns the index of `id` in [`Self::get_entries`].
    pub fn find_position(&self, id: Option<IdHash>) -> Option<u32> {
        let bucket_index = compute_bucket_index(id, self.bucket_starts.len() - 1);
        let mut positions = self.bucket_starts[bucket_index]..self.bucket_starts[bucket_index + 1];
        positions.find(|&position| self.entries[position as usize].id == id)
    }

    pub fn find_event(&self, id: Option<IdHash>) -> Option<RankedEvent> {
        Some(self.entries[self.find_position(id)? as usize].event)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_id_maps_to_its_first_event() {
        let mut random = fastrand::Rng::with_seed(1);
        for id_count in [0, 1, 5, 300] {
            let mut ids = vec![None, IdHash::from_bits(u64::MAX)];
            ids.extend((0..id_count).map(|_| IdHash::from_bits(random.u64(2..u64::MAX))));
            let create_entry = |(&id, causal_rank)| IdEntry {
                id,
                event: RankedEvent {
                    causal_rank,
                    event_index: 0,
                },
            };
            let map =
                IdMap::from_entries(ids.iter().chain(&ids).zip(0..).map(create_entry).collect());
            for (&id, causal_rank) in ids.iter().zip(0..) {
                assert_eq!(map.find_event(id).unwrap().causal_rank, causal_rank);
            }
            assert_eq!(map.find_event(IdHash::from_bits(1)), None);
        }
        assert_eq!(IdMap::from_entries(Vec::new()).find_event(None), None);
    }
}
