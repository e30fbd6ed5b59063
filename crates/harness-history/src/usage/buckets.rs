//! Partitions any number of items by hash, in a few megabytes of memory.
//!
//! Full blocks are moved to a spill file. It has no name, so it disappears with the process.

use std::fs::File;
use std::io;
use std::marker::PhantomData;

use harness_os::files::{read_at, write_at};
use serde::Serialize;
use serde::de::DeserializeOwned;

const BUCKET_COUNT: usize = 256;
const PART_COUNT: usize = 8;
const BLOCK_BYTES: usize = 16 << 10;
const MAX_SMALL_ITEM_BYTES: usize = 128;

pub struct HashBuckets<T> {
    buckets: Vec<Bucket>,
    /// If this is `None` or cannot be written, all items stay in memory.
    spill_file: Option<File>,
    spilled_block_count: u32,
    item_type: PhantomData<T>,
}

/// Serialized items: the content of `block_indexes` in the spill file, followed by `buffer`.
#[derive(Clone, Default)]
struct Bucket {
    block_indexes: Vec<u32>,
    buffer: Vec<u8>,
}

fn get_block_offset(block_index: u32) -> u64 {
    u64::from(block_index) * BLOCK_BYTES as u64
}

impl<T: Serialize + DeserializeOwned> HashBuckets<T> {
    pub fn new(spill_file: Option<File>) -> Self {
        Self {
            buckets: vec![Bucket::default(); BUCKET_COUNT],
            spill_file,
            spilled_block_count: 0,
            item_type: PhantomData,
        }
    }

    pub fn push_item(&mut self, hash: u64, item: &T) -> io::Result<()> {
        let bucket = &mut self.buckets[hash as usize % BUCKET_COUNT];
        // Serializing to a slice is several times faster than extending a vector.
        match postcard::to_slice(item, &mut [0; MAX_SMALL_ITEM_BYTES]) {
            Ok(bytes) => bucket.buffer.extend_from_slice(bytes),
            Err(_) => postcard::to_extend(item, &mut bucket.buffer).map_err(io::Error::other)?,
        }
        if let Some(file) = &self.spill_file
            && let Some(block) = bucket.buffer.get(..BLOCK_BYTES)
            && write_at(file, block, get_block_offset(self.spilled_block_count)).is_ok()
        {
            bucket.block_indexes.push(self.spilled_block_count);
            self.spilled_block_count += 1;
            bucket.buffer.drain(..BLOCK_BYTES);
        }
        Ok(())
    }

    /// Splits the buckets into a fixed number of parts, which can be read in parallel. A part yields
    /// the items of each of its buckets in insertion order. Items with equal hashes share a bucket.
    pub fn list_parts(&self) -> Vec<impl Iterator<Item = io::Result<Vec<T>>>> {
        self.buckets
            .chunks(BUCKET_COUNT / PART_COUNT)
            .map(|buckets| buckets.iter().map(|bucket| self.read_bucket(bucket)))
            .collect()
    }

    fn read_bucket(&self, bucket: &Bucket) -> io::Result<Vec<T>> {
        let mut bytes = vec![0; bucket.block_indexes.len() * BLOCK_BYTES];
        if let Some(file) = &self.spill_file {
            for (block, &block_index) in bytes.chunks_mut(BLOCK_BYTES).zip(&bucket.block_indexes) {
                read_at(file, block, get_block_offset(block_index))?;
            }
        }
        bytes.extend(&bucket.buffer);
        let mut items = Vec::new();
        let mut unread_bytes = &bytes[..];
        while !unread_bytes.is_empty() {
            let (item, remaining_bytes) =
                postcard::take_from_bytes(unread_bytes).map_err(io::Error::other)?;
            items.push(item);
            unread_bytes = remaining_bytes;
        }
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Fills three buckets beyond one block, and asserts that every item is read back in order.
    fn fill_and_verify_buckets(spill_file: Option<File>) -> HashBuckets<(u64, u64)> {
        let mut buckets = HashBuckets::new(spill_file);
        let mut items: Vec<_> = (0..20_000)
            .map(|number: u64| (number % 3, number))
            .collect();
        for item in &items {
            buckets.push_item(item.0, item).unwrap();
        }
        items.sort_unstable();
        let read_items: Vec<_> = buckets
            .list_parts()
            .into_iter()
            .flatten()
            .flat_map(Result::unwrap)
            .collect();
        assert_eq!(read_items, items);
        buckets
    }

    fn get_max_buffer_bytes<T>(buckets: &HashBuckets<T>) -> usize {
        buckets
            .buckets
            .iter()
            .map(|bucket| bucket.buffer.len())
            .max()
            .unwrap()
    }

    #[test]
    fn full_blocks_move_to_spill_file() {
        let buckets = fill_and_verify_buckets(Some(tempfile::tempfile().unwrap()));
        assert!(get_max_buffer_bytes(&buckets) < BLOCK_BYTES);
    }

    #[test]
    fn items_stay_in_memory_when_spill_file_is_read_only() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let buckets = fill_and_verify_buckets(Some(File::open(file.path()).unwrap()));
        assert!(get_max_buffer_bytes(&buckets) >= BLOCK_BYTES);
    }

    #[test]
    fn items_stay_in_memory_without_spill_file() {
        let buckets = fill_and_verify_buckets(None);
        assert!(get_max_buffer_bytes(&buckets) >= BLOCK_BYTES);
    }
}
