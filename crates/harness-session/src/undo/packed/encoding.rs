//! The encodings that git's index, packs and pack indexes share.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use harness_os::files::{open_regular_file, read_at};

/// The lengths of a SHA-1 id and of a SHA-256 id.
pub const ID_LENGTHS: [usize; 2] = [20, 32];

/// The id of a git object. A SHA-1 id is padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId(pub [u8; 32]);

impl ObjectId {
    /// Reads an id of `id_length` bytes, which is one of `ID_LENGTHS`.
    pub fn read_id(reader: &mut impl Read, id_length: usize) -> io::Result<Self> {
        let mut bytes = [0; 32];
        reader.read_exact(&mut bytes[..id_length])?;
        Ok(Self(bytes))
    }

    pub fn from_hex(text: &str) -> Option<Self> {
        let mut bytes = [0; 32];
        for (index, byte) in bytes.get_mut(..text.len() / 2)?.iter_mut().enumerate() {
            *byte = u8::from_str_radix(text.get(index * 2..index * 2 + 2)?, 16).ok()?;
        }
        Some(Self(bytes))
    }
}

/// An open regular file that is read at offsets.
#[derive(Debug)]
pub struct RandomAccessFile {
    file: File,
    pub size: u64,
}

impl RandomAccessFile {
    pub fn open_file(path: &Path) -> io::Result<Self> {
        let file = open_regular_file(path)?;
        let size = file.metadata()?.len();
        Ok(Self { file, size })
    }

    /// Reads exactly `length` bytes at `offset`.
    pub fn read_range(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        if offset.saturating_add(length) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut bytes = vec![0; usize::try_from(length).map_err(io::Error::other)?];
        read_at(&self.file, &mut bytes, offset)?;
        Ok(bytes)
    }

    /// Reads `max_length` bytes at `offset`, or all up to the end of the file.
    pub fn read_available(&self, offset: u64, max_length: u64) -> io::Result<Vec<u8>> {
        self.read_range(offset, max_length.min(self.size.saturating_sub(offset)))
    }
}

pub fn create_format_error() -> io::Error {
    io::ErrorKind::InvalidData.into()
}

pub fn read_array<const LENGTH: usize>(reader: &mut impl Read) -> io::Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

pub fn read_u32(reader: &mut impl Read) -> io::Result<u32> {
    read_array(reader).map(u32::from_be_bytes)
}

/// Reads a number in groups of 7 bits, the least significant first.
pub fn read_size_varint(reader: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for shift in (0..56).step_by(7) {
        let [byte] = read_array(reader)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return Ok(value);
        }
    }
    Err(create_format_error())
}

/// Reads a number in groups of 7 bits, the most significant first. Each continuation adds one.
pub fn read_offset_varint(reader: &mut impl Read) -> io::Result<u64> {
    let mut value = 0;
    for _ in 0..8 {
        let [byte] = read_array(reader)?;
        value = value << 7 | u64::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Ok(value);
        }
        value += 1;
    }
    Err(create_format_error())
}
