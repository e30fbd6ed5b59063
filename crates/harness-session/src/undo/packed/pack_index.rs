//! Looks up object ids in a pack's `.idx` file, of version 2.

use std::io;
use std::path::Path;

use super::encoding::{ObjectId, RandomAccessFile, create_format_error, read_array, read_u32};

const SIGNATURE: [u8; 8] = *b"\xfftOc\0\0\0\x02";
/// The signature, and a cumulative object count for each first byte of an id.
const HEADER_BYTES: u64 = 8 + 256 * 4;
/// Marks an offset that is an index into the table of 64-bit offsets.
const LARGE_OFFSET_FLAG: u32 = 1 << 31;
/// Bounds the memory for the ids with one first byte. It allows a pack of 250 million objects.
const MAX_BUCKET_OBJECT_COUNT: u64 = 1 << 20;

#[derive(Debug)]
pub struct PackIndex {
    file: RandomAccessFile,
    pub id_length: usize,
    /// The position of the first id with each first byte, and then the object count.
    bucket_starts: Vec<u64>,
}

impl PackIndex {
    pub fn open_index(path: &Path, id_length: usize) -> io::Result<Self> {
        let file = RandomAccessFile::open_file(path)?;
        let header = file.read_range(0, HEADER_BYTES)?;
        let mut reader = header.as_slice();
        let signature = read_array(&mut reader)?;
        let mut bucket_starts = vec![0];
        while !reader.is_empty() {
            bucket_starts.push(u64::from(read_u32(&mut reader)?));
        }
        if signature != SIGNATURE || !bucket_starts.is_sorted() {
            return Err(create_format_error());
        }
        Ok(Self {
            file,
            id_length,
            bucket_starts,
        })
    }

    /// Returns the offset in the pack of each of `sorted_ids`, or `None` if it is not there.
    pub fn find_offsets(&self, sorted_ids: &[ObjectId]) -> io::Result<Vec<Option<u64>>> {
        let id_length = self.id_length as u64;
        let mut offsets = Vec::with_capacity(sorted_ids.len());
        for ids in sorted_ids.chunk_by(|left, right| left.0[0] == right.0[0]) {
            let bucket_index = usize::from(ids[0].0[0]);
            let start = self.bucket_starts[bucket_index];
            let count = self.bucket_starts[bucket_index + 1] - start;
            if count > MAX_BUCKET_OBJECT_COUNT {
                return Err(io::ErrorKind::FileTooLarge.into());
            }
            let id_bytes = self
                .file
                .read_range(HEADER_BYTES + start * id_length, count * id_length)?;
            let offset_bytes = self
                .file
                .read_range(self.get_offset_table_start() + start * 4, count * 4)?;
            let mut stored_objects = id_bytes
                .chunks_exact(self.id_length)
                .zip(offset_bytes.as_chunks::<4>().0)
                .peekable();
            for id in ids {
                let id = &id.0[..self.id_length];
                while stored_objects
                    .next_if(|&(stored_id, _)| stored_id < id)
                    .is_some()
                {}
                offsets.push(match stored_objects.peek() {
                    Some(&(stored_id, &offset)) if stored_id == id => {
                        Some(self.resolve_offset(u32::from_be_bytes(offset))?)
                    }
                    _ => None,
                });
            }
        }
        Ok(offsets)
    }

    fn get_object_count(&self) -> u64 {
        self.bucket_starts[256]
    }

    /// The offsets follow the ids, and a checksum of 4 bytes for each object.
    fn get_offset_table_start(&self) -> u64 {
        HEADER_BYTES + self.get_object_count() * (self.id_length as u64 + 4)
    }

    fn resolve_offset(&self, stored_offset: u32) -> io::Result<u64> {
        if stored_offset & LARGE_OFFSET_FLAG == 0 {
            return Ok(stored_offset.into());
        }
        let table_start = self.get_offset_table_start() + self.get_object_count() * 4;
        let index = u64::from(stored_offset & !LARGE_OFFSET_FLAG);
        let bytes = self.file.read_range(table_start + index * 8, 8)?;
        read_array(&mut bytes.as_slice()).map(u64::from_be_bytes)
    }
}
