//! An append-only buffer of any size, in bounded memory.
//!
//! Beyond a threshold, its bytes are in a temporary file that has no name. So no other user can
//! open it, and it disappears with the process. If that file cannot be written, they stay in memory.

use std::cell::RefCell;
use std::fs::File;
use std::{fmt, io};

use harness_os::files::{read_at, write_at};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The unit in which the file is read and cached.
const PAGE_BYTES: usize = 20 << 10;
/// Once there is a file, the bytes in memory are moved to it when they reach this size.
const FLUSH_BYTES: usize = 8 * PAGE_BYTES;
const MAX_CACHED_PAGE_COUNT: usize = 128;
const DEFAULT_MAX_MEMORY_BYTES: usize = 1 << 20;
/// An item starts with its length, in this many bytes.
const ITEM_HEADER_BYTES: usize = size_of::<usize>();

/// Stores bytes, or serialized items, and reads them at any offset.
pub struct SpillBuffer {
    file: Option<File>,
    /// The number of bytes in `file`, which is a multiple of the page size.
    file_size: u64,
    /// The bytes after those in `file`.
    tail: Vec<u8>,
    /// The length of `tail` at which it is moved to `file`.
    flush_threshold: usize,
    cache: RefCell<PageCache>,
}

/// The pages that were read last. The oldest is replaced first.
#[derive(Default)]
struct PageCache {
    /// The index in `pages` of each page of the file that is cached.
    slot_indexes: Vec<Option<u8>>,
    pages: Vec<CachedPage>,
    max_page_count: usize,
    load_count: usize,
}

struct CachedPage {
    page_index: usize,
    bytes: Vec<u8>,
}

impl PageCache {
    #[inline]
    fn read_page(&mut self, file: &File, page_index: usize) -> io::Result<&[u8]> {
        let slot_index = match self.slot_indexes.get(page_index) {
            Some(&Some(slot_index)) => slot_index.into(),
            _ => self.load_page(file, page_index)?,
        };
        Ok(&self.pages[slot_index].bytes)
    }

    /// Reads the page `page_index`, and returns its index in `pages`.
    fn load_page(&mut self, file: &File, page_index: usize) -> io::Result<usize> {
        if self.slot_indexes.len() <= page_index {
            self.slot_indexes.resize(page_index + 1, None);
        }
        let slot_index = self.load_count % self.max_page_count;
        if slot_index == self.pages.len() {
            let bytes = vec![0; PAGE_BYTES];
            self.pages.push(CachedPage { page_index, bytes });
        }
        let page = &mut self.pages[slot_index];
        self.slot_indexes[page.page_index] = None;
        page.page_index = page_index;
        read_at(file, &mut page.bytes, page_index as u64 * PAGE_BYTES as u64)?;
        self.slot_indexes[page_index] = Some(slot_index as u8);
        self.load_count += 1;
        Ok(slot_index)
    }
}

impl Default for SpillBuffer {
    fn default() -> Self {
        Self::new(DEFAULT_MAX_MEMORY_BYTES)
    }
}

impl fmt::Debug for SpillBuffer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "SpillBuffer({} bytes)", self.get_size())
    }
}

impl SpillBuffer {
    /// Creates a buffer that needs no file until its size reaches `max_memory_bytes`.
    pub fn new(max_memory_bytes: usize) -> Self {
        let cache = PageCache {
            max_page_count: (max_memory_bytes / 4 / PAGE_BYTES).clamp(1, MAX_CACHED_PAGE_COUNT),
            ..PageCache::default()
        };
        Self {
            file: None,
            file_size: 0,
            tail: Vec::new(),
            flush_threshold: max_memory_bytes,
            cache: cache.into(),
        }
    }

    /// Returns the number of bytes, which is the offset of the next one.
    pub fn get_size(&self) -> u64 {
        self.file_size + self.tail.len() as u64
    }

    /// Appends `bytes`.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        for chunk in bytes.chunks(FLUSH_BYTES) {
            self.tail.extend_from_slice(chunk);
            self.flush_if_full();
        }
    }

    /// Appends `item` in postcard's encoding, and returns its offset.
    pub fn push_item(&mut self, item: &(impl Serialize + ?Sized)) -> u64 {
        let offset = self.get_size();
        let header_index = self.tail.len();
        let body_index = header_index + ITEM_HEADER_BYTES;
        self.tail.resize(body_index, 0);
        // An item that cannot be serialized is truncated, so reading it reports the error.
        postcard::to_extend(item, &mut self.tail).ok();
        let body_length = self.tail.len() - body_index;
        self.tail[header_index..body_index].copy_from_slice(&body_length.to_ne_bytes());
        self.flush_if_full();
        offset
    }

    fn flush_if_full(&mut self) {
        if self.tail.len() >= self.flush_threshold {
            self.flush_threshold = match self.flush_pages() {
                Ok(()) => FLUSH_BYTES,
                Err(_) => usize::MAX,
            };
        }
    }

    /// Moves the complete pages of `tail` to the file.
    fn flush_pages(&mut self) -> io::Result<()> {
        let file = match &self.file {
            Some(file) => file,
            None => self.file.insert(tempfile::tempfile()?),
        };
        let byte_count = self.tail.len() / PAGE_BYTES * PAGE_BYTES;
        write_at(file, &self.tail[..byte_count], self.file_size)?;
        self.file_size += byte_count as u64;
        self.tail.drain(..byte_count);
        self.tail.shrink_to(2 * FLUSH_BYTES);
        Ok(())
    }

    /// Passes the `length` bytes at `offset` to `parse`, which must not read this buffer.
    #[inline]
    pub fn read_bytes<T>(
        &self,
        offset: u64,
        length: usize,
        parse: impl FnOnce(&[u8]) -> T,
    ) -> io::Result<T> {
        let start_index = (offset % PAGE_BYTES as u64) as usize;
        let mut cache = self.cache.borrow_mut();
        let copied_bytes;
        let bytes = match &self.file {
            _ if offset >= self.file_size => self.get_tail_bytes(offset, length)?,
            Some(file) if length <= PAGE_BYTES - start_index => {
                let page = cache.read_page(file, (offset / PAGE_BYTES as u64) as usize)?;
                &page[start_index..][..length]
            }
            _ => {
                copied_bytes = self.copy_bytes(offset, length)?;
                &copied_bytes[..]
            }
        };
        Ok(parse(bytes))
    }

    #[inline]
    fn get_tail_bytes(&self, offset: u64, length: usize) -> io::Result<&[u8]> {
        self.tail
            .get((offset - self.file_size) as usize..)
            .and_then(|bytes| bytes.get(..length))
            .ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// Reads a range that starts in the file, and bypasses the cache.
    fn copy_bytes(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let file_length = (self.file_size - offset).min(length as u64) as usize;
        let tail_bytes = self.get_tail_bytes(self.file_size, length - file_length)?;
        let mut bytes = vec![0; length];
        if let Some(file) = &self.file {
            read_at(file, &mut bytes[..file_length], offset)?;
        }
        bytes[file_length..].copy_from_slice(tail_bytes);
        Ok(bytes)
    }

    /// Reads the item that [`Self::push_item`] stored at `offset`.
    pub fn read_item<T: DeserializeOwned>(&self, mut offset: u64) -> io::Result<T> {
        self.read_next_item(&mut offset)
    }

    /// Reads the item at `offset`, and advances `offset` to the next one.
    pub fn read_next_item<T: DeserializeOwned>(&self, offset: &mut u64) -> io::Result<T> {
        let body_offset = *offset + ITEM_HEADER_BYTES as u64;
        let body_length = self.read_item_length(*offset)?;
        *offset = body_offset + body_length as u64;
        self.read_bytes(body_offset, body_length, |bytes| {
            postcard::from_bytes(bytes)
        })?
        .map_err(io::Error::other)
    }

    fn read_item_length(&self, offset: u64) -> io::Result<usize> {
        let mut header = [0; ITEM_HEADER_BYTES];
        self.read_bytes(offset, header.len(), |bytes| header.copy_from_slice(bytes))?;
        Ok(usize::from_ne_bytes(header))
    }

    /// Creates a reader of all bytes.
    pub fn create_reader(&self) -> impl io::BufRead {
        let reader = SpillReader {
            buffer: self,
            offset: 0,
        };
        io::BufReader::with_capacity(FLUSH_BYTES, reader)
    }
}

struct SpillReader<'a> {
    buffer: &'a SpillBuffer,
    offset: u64,
}

impl io::Read for SpillReader<'_> {
    fn read(&mut self, output: &mut [u8]) -> io::Result<usize> {
        let buffer = self.buffer;
        let read_bytes = match &buffer.file {
            Some(file) if self.offset < buffer.file_size => {
                let length = (buffer.file_size - self.offset).min(output.len() as u64) as usize;
                read_at(file, &mut output[..length], self.offset)?;
                length
            }
            _ => (&buffer.tail[(self.offset - buffer.file_size) as usize..]).read(output)?,
        };
        self.offset += read_bytes as u64;
        Ok(read_bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 24,
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn items_are_read_back_in_any_order(
            max_memory_bytes in 0..10 * PAGE_BYTES,
            lengths in prop::collection::vec(prop_oneof![0..50_usize, 0..3 * PAGE_BYTES], 1..40),
        ) {
            let mut buffer = SpillBuffer::new(max_memory_bytes);
            let mut items = Vec::new();
            for (index, length) in lengths.into_iter().enumerate() {
                let text = index.to_string().repeat(length);
                items.push((buffer.push_item(&text), text));
                prop_assert!(buffer.tail.len() <= max_memory_bytes.max(FLUSH_BYTES));
            }
            for (offset, text) in items.iter().rev().chain(&items) {
                prop_assert_eq!(&buffer.read_item::<String>(*offset).unwrap(), text);
            }
        }
    }

    #[test]
    fn reader_returns_the_file_and_then_the_tail() {
        let expected_bytes: Vec<u8> = (0..=250).cycle().take(3 * FLUSH_BYTES + 7).collect();
        let mut buffer = SpillBuffer::new(PAGE_BYTES);
        buffer.push_bytes(&expected_bytes);
        assert!(buffer.file_size > 0);
        let mut bytes = Vec::new();
        buffer.create_reader().read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes, expected_bytes);
    }

    #[test]
    fn bytes_stay_in_memory_if_the_file_is_not_writable() {
        let mut buffer = SpillBuffer::new(0);
        let read_only_file = tempfile::NamedTempFile::new().unwrap();
        buffer.file = Some(File::open(read_only_file.path()).unwrap());
        let text = "x".repeat(2 * FLUSH_BYTES);
        let offset = buffer.push_item(&text);
        assert_eq!(buffer.read_item::<String>(offset).unwrap(), text);
    }

    #[test]
    fn read_past_the_end_is_an_error() {
        let mut buffer = SpillBuffer::new(0);
        buffer.push_bytes(&[0; PAGE_BYTES + 1]);
        assert!(buffer.read_bytes(0, PAGE_BYTES + 2, |_| ()).is_err());
        assert!(buffer.read_item::<u8>(buffer.get_size() + 1).is_err());
    }
}
