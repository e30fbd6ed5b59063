//! Reads git's index, in which an entry pairs the status of a file with the id of its content.

use std::fs::Metadata;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::UNIX_EPOCH;

use harness_os::files::{get_change_time_ns, get_inode, open_regular_file};

use super::encoding::{ObjectId, create_format_error, read_array, read_offset_varint, read_u32};
use crate::layout::disk::IO_BUFFER_BYTES;
use crate::undo::file_state::MAX_FILE_BYTES;

const MAX_INDEX_BYTES: u64 = 256 << 20;
/// The version that stores each path as a change to the previous one, and has no padding.
const PREFIX_COMPRESSED_VERSION: u32 = 4;
const STATUS_BYTES: usize = 40;
const FILE_TYPE_MASK: u32 = 0o170_000;
const REGULAR_FILE_TYPE: u32 = 0o100_000;
/// Two more bytes follow, which mark `skip-worktree` and `intent-to-add`.
const EXTENDED_FLAG: u16 = 0x4000;
/// `assume-unchanged`, `EXTENDED_FLAG`, and the stage of a conflict.
const SPECIAL_FLAGS: u16 = 0xf000;

/// The fields of a file's status that the index stores and the baseline compares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct IndexedStatus {
    /// The low 32 bits.
    inode: u32,
    pub size: u32,
    change_time_ns: i64,
}

impl IndexedStatus {
    /// Returns `None` unless `metadata` is that of a regular file whose content undo saves.
    pub fn from_metadata(metadata: &Metadata) -> Option<Self> {
        (metadata.is_file() && metadata.len() <= MAX_FILE_BYTES).then(|| Self {
            inode: get_inode(metadata) as u32,
            size: metadata.len() as u32,
            change_time_ns: get_change_time_ns(metadata),
        })
    }
}

pub struct IndexEntry {
    pub object_id: ObjectId,
    pub status: IndexedStatus,
}

/// An open index, after its header.
pub struct IndexReader {
    reader: BufReader<io::Take<std::fs::File>>,
    version: u32,
    pub entry_count: usize,
    /// When git wrote the index.
    write_time_ns: u128,
    /// The path of the last entry.
    path: Vec<u8>,
}

impl IndexReader {
    pub fn open_index(path: &Path) -> io::Result<Self> {
        let file = open_regular_file(path)?;
        let write_time = file.metadata()?.modified()?.duration_since(UNIX_EPOCH);
        let mut reader = BufReader::with_capacity(IO_BUFFER_BYTES, file.take(MAX_INDEX_BYTES));
        let signature = read_array(&mut reader)?;
        let version = read_u32(&mut reader)?;
        if signature != *b"DIRC" || !(2..=PREFIX_COMPRESSED_VERSION).contains(&version) {
            return Err(create_format_error());
        }
        Ok(Self {
            entry_count: read_u32(&mut reader)? as usize,
            reader,
            version,
            write_time_ns: write_time.map_err(io::Error::other)?.as_nanos(),
            path: Vec::new(),
        })
    }

    /// Returns the entries whose path starts with `path_prefix`, and whose status identifies the
    /// content that git read or wrote. Extensions, such as a shared index, are not read.
    pub fn read_reliable_entries(
        mut self,
        path_prefix: &[u8],
        id_length: usize,
    ) -> io::Result<Vec<IndexEntry>> {
        let mut entries = Vec::new();
        for _ in 0..self.entry_count {
            if let Some(entry) = self.read_entry(id_length)?
                && self.path.starts_with(path_prefix)
            {
                entries.push(entry);
            }
        }
        Ok(entries)
    }

    /// Reads the next entry. Returns `None` if it is not reliable.
    fn read_entry(&mut self, id_length: usize) -> io::Result<Option<IndexEntry>> {
        let status_bytes: [u8; STATUS_BYTES] = read_array(&mut self.reader)?;
        let fields = status_bytes.as_chunks::<4>().0;
        let [change_seconds, change_nanoseconds, inode, mode, size] =
            [0, 1, 5, 6, 9].map(|index| u32::from_be_bytes(fields[index]));
        let object_id = ObjectId::read_id(&mut self.reader, id_length)?;
        let flags = u16::from_be_bytes(read_array(&mut self.reader)?);
        let mut header_length = STATUS_BYTES + id_length + 2;
        if flags & EXTENDED_FLAG != 0 {
            header_length += read_array::<2>(&mut self.reader)?.len();
        }
        self.read_path(header_length)?;

        let change_time_ns =
            i64::from(change_seconds) * 1_000_000_000 + i64::from(change_nanoseconds);
        // A file can change again within the clock tick of its status. That is likely if the clock
        // has whole seconds, and git cannot detect it in the tick in which it writes the index.
        let is_racy = change_nanoseconds == 0 || change_time_ns as u128 >= self.write_time_ns;
        let is_reliable =
            mode & FILE_TYPE_MASK == REGULAR_FILE_TYPE && flags & SPECIAL_FLAGS == 0 && !is_racy;
        Ok(is_reliable.then_some(IndexEntry {
            object_id,
            status: IndexedStatus {
                inode,
                size,
                change_time_ns,
            },
        }))
    }

    /// Reads the path that follows the first `header_length` bytes of an entry, and its padding.
    fn read_path(&mut self, header_length: usize) -> io::Result<()> {
        let is_prefix_compressed = self.version == PREFIX_COMPRESSED_VERSION;
        if is_prefix_compressed {
            let removed_length = read_offset_varint(&mut self.reader)? as usize;
            self.path
                .truncate(self.path.len().saturating_sub(removed_length));
        } else {
            self.path.clear();
        }
        let entry_length = header_length + self.reader.read_until(0, &mut self.path)?;
        if self.path.pop() != Some(0) {
            return Err(create_format_error());
        }
        if !is_prefix_compressed {
            let padding_length = entry_length.next_multiple_of(8) - entry_length;
            self.reader.read_exact(&mut [0; 8][..padding_length])?;
        }
        Ok(())
    }
}
