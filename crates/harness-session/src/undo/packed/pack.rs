//! Reads blobs from a git pack through open files, so the pack may have been deleted.

use std::io;
use std::path::{Path, PathBuf};

use miniz_oxide::inflate::TINFLStatus;
use miniz_oxide::inflate::core::inflate_flags::{
    TINFL_FLAG_PARSE_ZLIB_HEADER, TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF,
};
use miniz_oxide::inflate::core::{DecompressorOxide, decompress};
use serde::{Deserialize, Serialize};

use super::delta::{DeltaHeader, MAX_OBJECT_BYTES, apply_delta};
use super::encoding::{
    ID_LENGTHS, ObjectId, RandomAccessFile, create_format_error, read_array, read_offset_varint,
    read_size_varint,
};
use super::pack_index::PackIndex;

const BLOB_TYPE: u8 = 3;
const OFFSET_DELTA_TYPE: u8 = 6;
const REFERENCE_DELTA_TYPE: u8 = 7;
/// The longest chain of deltas that git writes.
const MAX_DELTA_DEPTH: usize = 4095;
/// Enough for an object's header, the Huffman tables of its data, and a delta's header.
const OBJECT_PREFIX_BYTES: u64 = 512;
const MAX_DELTA_HEADER_BYTES: usize = 16;
/// The headers within one aligned block of this size are read with one system call.
const READ_BLOCK_BYTES: u64 = 32 << 10;
const INFLATE_FLAGS: u32 = TINFL_FLAG_PARSE_ZLIB_HEADER | TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;

/// A blob in one of the packs of a baseline.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct PackedObject {
    pub pack_index: usize,
    pub offset: u64,
}

enum ObjectKind {
    Blob,
    /// A delta whose base starts this many bytes earlier.
    OffsetDelta(u64),
    ReferenceDelta(ObjectId),
}

struct ObjectHeader {
    kind: ObjectKind,
    /// The size of the blob or delta after decompression.
    size: u64,
    /// The length of the header itself.
    length: usize,
}

#[derive(Debug)]
pub struct Pack {
    /// Absolute. The file's name contains the checksum of its content.
    pub path: PathBuf,
    file: RandomAccessFile,
    index: PackIndex,
}

impl Pack {
    pub fn open_pack(path: PathBuf) -> io::Result<Self> {
        let id_length = parse_id_length(&path).ok_or_else(create_format_error)?;
        Ok(Self {
            file: RandomAccessFile::open_file(&path)?,
            index: PackIndex::open_index(&path.with_extension("idx"), id_length)?,
            path,
        })
    }

    pub fn get_size(&self) -> u64 {
        self.file.size
    }

    pub fn find_offsets(&self, sorted_ids: &[ObjectId]) -> io::Result<Vec<Option<u64>>> {
        self.index.find_offsets(sorted_ids)
    }

    /// Returns the size of the blob at each of `sorted_offsets`, or `None` if it is invalid.
    pub fn read_blob_sizes(&self, sorted_offsets: &[u64]) -> io::Result<Vec<Option<u64>>> {
        let mut decompressor = Box::<DecompressorOxide>::default();
        let mut sizes = Vec::with_capacity(sorted_offsets.len());
        let is_same_block =
            |left: &u64, right: &u64| left / READ_BLOCK_BYTES == right / READ_BLOCK_BYTES;
        for offsets in sorted_offsets.chunk_by(is_same_block) {
            let start_offset = offsets[0];
            let length = offsets[offsets.len() - 1] - start_offset + OBJECT_PREFIX_BYTES;
            let block = self.file.read_available(start_offset, length)?;
            for offset in offsets {
                let bytes = block
                    .get((offset - start_offset) as usize..)
                    .unwrap_or_default();
                sizes.push(self.parse_blob_size(bytes, &mut decompressor).ok());
            }
        }
        Ok(sizes)
    }

    /// Reads the blob at `offset`. The checksums of zlib detect corrupt data.
    pub fn read_blob(&self, mut offset: u64) -> io::Result<Vec<u8>> {
        let mut deltas = Vec::new();
        while deltas.len() <= MAX_DELTA_DEPTH {
            let header =
                self.parse_header(&self.file.read_available(offset, OBJECT_PREFIX_BYTES)?)?;
            let base_offset = match header.kind {
                ObjectKind::Blob => {
                    let mut content = self.read_data(offset, &header)?;
                    for (delta_offset, delta_header) in deltas.iter().rev() {
                        content =
                            apply_delta(&content, &self.read_data(*delta_offset, delta_header)?)?;
                    }
                    return Ok(content);
                }
                ObjectKind::OffsetDelta(distance) => offset.checked_sub(distance),
                ObjectKind::ReferenceDelta(id) => self.find_offsets(&[id])?.pop().flatten(),
            };
            deltas.push((offset, header));
            offset = base_offset.ok_or_else(create_format_error)?;
        }
        Err(create_format_error())
    }

    fn parse_header(&self, bytes: &[u8]) -> io::Result<ObjectHeader> {
        let mut reader = bytes;
        let [first_byte] = read_array(&mut reader)?;
        let mut size = u64::from(first_byte & 0x0f);
        if first_byte & 0x80 != 0 {
            size |= read_size_varint(&mut reader)? << 4;
        }
        if size > MAX_OBJECT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let kind = match (first_byte >> 4) & 0x07 {
            BLOB_TYPE => ObjectKind::Blob,
            OFFSET_DELTA_TYPE => ObjectKind::OffsetDelta(read_offset_varint(&mut reader)?),
            REFERENCE_DELTA_TYPE => {
                ObjectKind::ReferenceDelta(ObjectId::read_id(&mut reader, self.index.id_length)?)
            }
            _ => return Err(create_format_error()),
        };
        Ok(ObjectHeader {
            kind,
            size,
            length: bytes.len() - reader.len(),
        })
    }

    /// Returns the size of the blob that the object at the start of `bytes` results in.
    fn parse_blob_size(
        &self,
        bytes: &[u8],
        decompressor: &mut DecompressorOxide,
    ) -> io::Result<u64> {
        let header = self.parse_header(bytes)?;
        if matches!(header.kind, ObjectKind::Blob) {
            return Ok(header.size);
        }
        let mut output = [0; MAX_DELTA_HEADER_BYTES];
        decompressor.init();
        let (_, _, length) = decompress(
            decompressor,
            &bytes[header.length..],
            &mut output,
            0,
            INFLATE_FLAGS,
        );
        Ok(DeltaHeader::read_header(&mut &output[..length])?.result_size)
    }

    /// Decompresses the data of the object at `offset`, which has `header`.
    fn read_data(&self, offset: u64, header: &ObjectHeader) -> io::Result<Vec<u8>> {
        // The pack does not store the compressed size. This exceeds zlib's worst case.
        let max_length = header.size + header.size / 4 + OBJECT_PREFIX_BYTES;
        let input = self
            .file
            .read_available(offset + header.length as u64, max_length)?;
        let mut output = vec![0; header.size as usize + 1];
        let mut decompressor = Box::<DecompressorOxide>::default();
        let (status, _, length) =
            decompress(&mut decompressor, &input, &mut output, 0, INFLATE_FLAGS);
        if status != TINFLStatus::Done || length as u64 != header.size {
            return Err(create_format_error());
        }
        output.truncate(length);
        Ok(output)
    }
}

/// Returns the length of the repository's object ids, which is that of the checksum in the name of
/// the pack at `path`.
pub fn parse_id_length(path: &Path) -> Option<usize> {
    let name = path.file_name()?.to_str()?.strip_suffix(".pack")?;
    let (_, checksum) = name.rsplit_once('-')?;
    ID_LENGTHS
        .into_iter()
        .find(|length| length * 2 == checksum.len())
}
