//! Applies git's deltas: instructions that copy ranges of a base object and insert literal bytes.

use std::io;

use super::encoding::{create_format_error, read_array, read_size_varint};

/// Bounds the memory for one object. By default git computes no delta for a larger one.
pub const MAX_OBJECT_BYTES: u64 = 512 << 20;
/// The length of a copy whose instruction has the length 0.
const DEFAULT_COPY_LENGTH: usize = 0x10000;

/// The start of a delta.
pub struct DeltaHeader {
    base_size: u64,
    pub result_size: u64,
}

impl DeltaHeader {
    /// Removes the header from the start of `delta`. Fails if either object is too large.
    pub fn read_header(delta: &mut &[u8]) -> io::Result<Self> {
        let base_size = read_size_varint(delta)?;
        let result_size = read_size_varint(delta)?;
        if base_size.max(result_size) > MAX_OBJECT_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(Self {
            base_size,
            result_size,
        })
    }
}

pub fn apply_delta(base: &[u8], mut delta: &[u8]) -> io::Result<Vec<u8>> {
    let header = DeltaHeader::read_header(&mut delta)?;
    let mut result = Vec::new();
    while let Some(&opcode) = delta.split_off_first() {
        let bytes = if opcode & 0x80 == 0 {
            delta.split_off(..usize::from(opcode))
        } else {
            let offset = read_operand(&mut delta, opcode & 0x0f)?;
            let length = match read_operand(&mut delta, (opcode >> 4) & 0x07)? {
                0 => DEFAULT_COPY_LENGTH,
                length => length,
            };
            base.get(offset..offset.saturating_add(length))
        };
        result.extend_from_slice(bytes.ok_or_else(create_format_error)?);
        if result.len() as u64 > header.result_size {
            break;
        }
    }
    if base.len() as u64 != header.base_size || result.len() as u64 != header.result_size {
        return Err(create_format_error());
    }
    Ok(result)
}

/// Reads a little-endian number, of which `delta` contains only the bytes in `byte_mask`.
fn read_operand(delta: &mut &[u8], byte_mask: u8) -> io::Result<usize> {
    let mut value = 0;
    for index in 0..4 {
        if byte_mask & (1 << index) != 0 {
            let [byte] = read_array(delta)?;
            value |= usize::from(byte) << (index * 8);
        }
    }
    Ok(value)
}
