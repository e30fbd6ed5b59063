//! Reads any items of a document's long array without parsing the others.
//!
//! One pass validates the document and divides the array into segments. The segments of a large
//! file are cached until its fingerprint changes. They contain only offsets and turn indexes.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use harness_core::TranscriptEntry;
use harness_core::input::{DOCUMENT_LIMIT, decode_to_utf8};
use harness_core::text::{SharedText, validate_json_encoding};
use harness_os::files::read_at;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tempfile::{SpooledData, SpooledTempFile};

use super::array_stream::stream_array_items;
use super::turn_indexes::{IndexRun, TurnIndexes};
use crate::layout::disk::{self, IO_BUFFER_BYTES};
use crate::layout::fingerprint::FileFingerprint;
use crate::time::get_now_ms;

/// A segment ends at the first item after this size.
const SEGMENT_BYTES: u64 = 32 << 10;
/// A smaller file is parsed in less time than its cache is written.
pub const MIN_CACHED_FILE_BYTES: u64 = 256 << 10;
const MAX_BOM_BYTES: u64 = 3;
/// Larger converted content is moved to an unnamed temporary file.
const MAX_SPOOL_MEMORY_BYTES: usize = 4 << 20;

/// An item of the long array of a document.
pub trait ArrayItem: DeserializeOwned + Serialize {
    /// The key of the array in the document.
    const ARRAY_KEY: &str;

    /// Returns the index by which items are ordered. `None` orders them by their position.
    fn get_turn_index(&self) -> Option<u64>;
}

impl ArrayItem for SharedText {
    const ARRAY_KEY: &str = "messages";

    fn get_turn_index(&self) -> Option<u64> {
        None
    }
}

impl ArrayItem for TranscriptEntry {
    const ARRAY_KEY: &str = "entries";

    fn get_turn_index(&self) -> Option<u64> {
        Some(self.turn_index)
    }
}

/// Adjacent items with consecutive turn indexes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Segment {
    pub run: IndexRun,
    /// From the start of the first item to the end of the last.
    byte_range: Range<u64>,
}

/// Divides items into segments, in the order of the file.
#[derive(Debug)]
struct SegmentBuilder {
    segments: Vec<Segment>,
    item_count: u64,
    segment_bytes: u64,
}

impl SegmentBuilder {
    fn new(segment_bytes: u64) -> Self {
        Self {
            segments: Vec::new(),
            item_count: 0,
            segment_bytes,
        }
    }

    fn push_item(&mut self, turn_index: Option<u64>, byte_range: Range<u64>) {
        let turn_index = turn_index.unwrap_or(self.item_count);
        self.item_count += 1;
        match self.segments.last_mut() {
            Some(segment)
                if segment.run.get_last_index().checked_add(1) == Some(turn_index)
                    && byte_range.start - segment.byte_range.start < self.segment_bytes =>
            {
                segment.run.count += 1;
                segment.byte_range.end = byte_range.end;
            }
            _ => self.segments.push(Segment {
                run: IndexRun {
                    first_index: turn_index,
                    count: 1,
                },
                byte_range,
            }),
        }
    }
}

/// The content of a cache file.
#[derive(Serialize, Deserialize)]
struct CachedIndex {
    fingerprint: FileFingerprint,
    segments: Vec<Segment>,
}

/// An array whose items have been validated and located.
#[derive(Debug)]
pub struct IndexedArray {
    /// In UTF-8.
    content: SpooledData,
    /// The path that an error names.
    pub path: PathBuf,
    /// Ordered by turn index, and those with equal indexes by their position in the file.
    pub segments: Vec<Segment>,
}

impl IndexedArray {
    /// Opens the document at `path`. Returns its array, and the document with that array empty.
    pub fn open_file<Item: ArrayItem>(
        path: &Path,
        cache_path: Option<&Path>,
    ) -> io::Result<(Self, Value)> {
        let start_ms = get_now_ms();
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        DOCUMENT_LIMIT.check_size(metadata.len())?;
        let fingerprint = FileFingerprint::from_metadata(&metadata);
        let content = decode_file(file, metadata.len())?;
        let cache_path = cache_path.filter(|_| content.is_cacheable);
        let mut array = Self {
            content: content.data,
            path: path.to_owned(),
            segments: Vec::new(),
        };
        if let Some(index) = cache_path.and_then(disk::read_cache_file::<CachedIndex>)
            && index.fingerprint == fingerprint
        {
            array.segments = index.segments;
            if let Ok(document) = array.parse_without_items(content.size) {
                return Ok((array, document));
            }
        }
        let document = array.build_segments::<Item>(content.size, SEGMENT_BYTES)?;
        let overlaps =
            |[lower, upper]: &[Segment; 2]| lower.run.get_last_index() >= upper.run.first_index;
        if array.segments.array_windows().any(overlaps) {
            // Only single items can be ordered if turn indexes repeat.
            array.build_segments::<Item>(content.size, /* segment_bytes */ 0)?;
        }
        if let Some(cache_path) = cache_path
            && fingerprint.get_stable_fingerprint(start_ms).is_some()
        {
            let index = CachedIndex {
                fingerprint,
                segments: std::mem::take(&mut array.segments),
            };
            // A missing cache only costs time.
            drop(disk::create_private_directories(
                cache_path.parent().unwrap_or(cache_path),
            ));
            drop(disk::write_cache_file(cache_path, &index));
            array.segments = index.segments;
        }
        Ok((array, document))
    }

    /// Creates an array of `items`, which must be in ascending order.
    pub fn from_items(items: &[impl ArrayItem]) -> io::Result<Self> {
        let mut writer = ArrayWriter::default();
        for item in items {
            writer.write_item(item)?;
        }
        writer.into_array()
    }

    /// Parses all `size` bytes of the content, and returns the document without its items.
    fn build_segments<Item: ArrayItem>(
        &mut self,
        size: u64,
        segment_bytes: u64,
    ) -> io::Result<Value> {
        let source: &mut dyn Read = match &mut self.content {
            SpooledData::InMemory(cursor) => {
                cursor.rewind()?;
                cursor
            }
            SpooledData::OnDisk(file) => {
                file.rewind()?;
                file
            }
        };
        let mut builder = SegmentBuilder::new(segment_bytes);
        let document = stream_array_items(
            source.take(size),
            Item::ARRAY_KEY,
            |item: Item, byte_range| {
                builder.push_item(item.get_turn_index(), byte_range);
            },
        )?;
        self.segments = builder.segments;
        self.segments.sort_by_key(|segment| segment.run.first_index);
        Ok(document)
    }

    /// Parses the bytes before the first item and after the last, of `size` bytes in all.
    fn parse_without_items(&self, size: u64) -> io::Result<Value> {
        let byte_ranges = || self.segments.iter().map(|segment| &segment.byte_range);
        let start_offset = byte_ranges().map(|range| range.start).min();
        let end_offset = byte_ranges().map(|range| range.end).max();
        let mut json = Vec::new();
        self.append_bytes(0..start_offset.unwrap_or(size), &mut json)?;
        self.append_bytes(end_offset.unwrap_or(size)..size, &mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub fn to_turn_indexes(&self) -> TurnIndexes {
        TurnIndexes::from_runs(self.segments.iter().map(|segment| segment.run))
    }

    pub fn count_items(&self) -> usize {
        self.segments.iter().map(|segment| segment.run.count).sum()
    }

    pub fn read_segment<Item: ArrayItem>(&self, segment: &Segment) -> io::Result<Vec<Item>> {
        let mut json = b"[".to_vec();
        self.append_bytes(segment.byte_range.clone(), &mut json)?;
        json.push(b']');
        let items: Vec<Item> = serde_json::from_str(validate_json_encoding(&json)?)?;
        if items.len() != segment.run.count {
            return Err(io::Error::other("the file changed while it was read"));
        }
        Ok(items)
    }

    fn append_bytes(&self, byte_range: Range<u64>, buffer: &mut Vec<u8>) -> io::Result<()> {
        let byte_count = byte_range.end.saturating_sub(byte_range.start);
        DOCUMENT_LIMIT.check_size(byte_count)?;
        let old_size = buffer.len();
        buffer.try_reserve(byte_count as usize + 1)?;
        buffer.resize(old_size + byte_count as usize, 0);
        let destination = &mut buffer[old_size..];
        match &self.content {
            SpooledData::OnDisk(file) => read_at(file, destination, byte_range.start),
            SpooledData::InMemory(cursor) => {
                let source = cursor.get_ref().get(byte_range.start as usize..);
                source.unwrap_or_default().read_exact(destination)
            }
        }
    }
}

/// The content of a file in UTF-8, without a byte order mark.
struct DecodedFile {
    data: SpooledData,
    size: u64,
    /// Whether `data` is the file itself, and at least [`MIN_CACHED_FILE_BYTES`] long.
    is_cacheable: bool,
}

fn decode_file(mut file: File, size: u64) -> io::Result<DecodedFile> {
    let is_small = size < MIN_CACHED_FILE_BYTES;
    let prefix_size = if is_small { size } else { MAX_BOM_BYTES };
    let mut prefix = Vec::with_capacity(prefix_size as usize);
    (&file).take(prefix_size).read_to_end(&mut prefix)?;
    if encoding_rs::Encoding::for_bom(&prefix).is_none() {
        let data = if is_small {
            SpooledData::InMemory(io::Cursor::new(prefix))
        } else {
            SpooledData::OnDisk(file)
        };
        return Ok(DecodedFile {
            data,
            size,
            is_cacheable: !is_small,
        });
    }
    file.rewind()?;
    let mut spool = SpooledTempFile::new(MAX_SPOOL_MEMORY_BYTES);
    Ok(DecodedFile {
        size: io::copy(&mut decode_to_utf8(file.take(size)), &mut spool)?,
        data: spool.into_inner(),
        is_cacheable: false,
    })
}

/// Creates an array that is in no document. Its items must be in ascending order.
#[derive(Debug)]
pub struct ArrayWriter {
    spool: BufWriter<SpooledTempFile>,
    size: u64,
    builder: SegmentBuilder,
}

impl Default for ArrayWriter {
    fn default() -> Self {
        let spool = SpooledTempFile::new(MAX_SPOOL_MEMORY_BYTES);
        Self {
            spool: BufWriter::with_capacity(IO_BUFFER_BYTES, spool),
            size: 0,
            builder: SegmentBuilder::new(SEGMENT_BYTES),
        }
    }
}

impl ArrayWriter {
    pub fn write_item(&mut self, item: &impl ArrayItem) -> io::Result<()> {
        let json = serde_json::to_vec(item)?;
        self.spool.write_all(&json)?;
        self.spool.write_all(b",")?;
        let end_offset = self.size + json.len() as u64;
        self.builder
            .push_item(item.get_turn_index(), self.size..end_offset);
        self.size = end_offset + 1;
        Ok(())
    }

    pub fn into_array(self) -> io::Result<IndexedArray> {
        Ok(IndexedArray {
            content: self.spool.into_inner()?.into_inner(),
            path: std::env::temp_dir(),
            segments: self.builder.segments,
        })
    }
}
