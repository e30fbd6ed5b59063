//! An append-only file of compressed file contents.
//!
//! The file has no structure of its own: its owner stores the locations. So a torn append is only
//! unused space, and several processes can append at once.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::path::Path;

use blake3::Hash;
use foldhash::{HashMap, HashMapExt};
use harness_os::files::{read_at, write_at};
use serde::{Deserialize, Serialize};
use zstd::bulk::Compressor;
use zstd::zstd_safe::{DCtx, ResetDirective};

use super::file_state::{MAX_FILE_BYTES, hash_encoding};
use crate::layout::disk::IO_BUFFER_BYTES;

/// Rejects the sizes in a corrupt journal, and leaves a margin for files that grow while read.
const MAX_BLOB_BYTES: u64 = MAX_FILE_BYTES * 2;
const COMPRESSION_LEVEL: i32 = 1;

/// The byte range of the content with `hash` in a blob file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct BlobLocation {
    #[serde(with = "hash_encoding")]
    pub hash: Hash,
    pub offset: u64,
    pub length: u32,
}

/// A file's content in its stored form: compressed, and then inverted.
pub struct Blob {
    hash: Hash,
    bytes: Vec<u8>,
}

thread_local! {
    // A new context queries the processor, which is slow in a virtual machine.
    static COMPRESSOR: RefCell<Option<Compressor<'static>>> = const { RefCell::new(None) };
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::default();
}

impl Blob {
    pub fn encode_content(hash: Hash, content: &[u8]) -> io::Result<Self> {
        let mut bytes = COMPRESSOR.with_borrow_mut(|compressor| match compressor {
            Some(compressor) => compressor.compress(content),
            None => compressor
                .insert(Compressor::new(COMPRESSION_LEVEL)?)
                .compress(content),
        })?;
        invert_bits(&mut bytes);
        Ok(Self { hash, bytes })
    }

    /// Compresses the file at `path` without loading it. Fails unless its content has `hash`.
    pub fn encode_file(hash: Hash, path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let size = file.metadata()?.len().min(MAX_BLOB_BYTES);
        let mut encoder = zstd::Encoder::new(Vec::new(), COMPRESSION_LEVEL)?;
        encoder.set_pledged_src_size(Some(size))?;
        let mut hasher = blake3::Hasher::new();
        let mut reader = BufReader::with_capacity(IO_BUFFER_BYTES, file.take(size));
        while let chunk @ [_, ..] = reader.fill_buf()? {
            hasher.update(chunk);
            encoder.write_all(chunk)?;
            let byte_count = chunk.len();
            reader.consume(byte_count);
        }
        if hasher.finalize() != hash {
            return Err(io::Error::other("the file changed while it was saved"));
        }
        let mut bytes = encoder.finish()?;
        invert_bits(&mut bytes);
        Ok(Self { hash, bytes })
    }

    /// Decompresses the content and verifies its hash. Fails with `NotFound` if the blob was
    /// erased.
    pub fn decode_content(mut self) -> io::Result<Vec<u8>> {
        if self.bytes.iter().all(|&byte| byte == 0) {
            return Err(io::Error::new(
                io::ErrorKind::NotFound,
                "its saved content was redacted",
            ));
        }
        invert_bits(&mut self.bytes);
        let mut content = Vec::new();
        DECOMPRESSOR.with_borrow_mut(|context| {
            // A corrupt blob leaves the context inside a frame.
            _ = context.reset(ResetDirective::SessionOnly);
            let decoder = zstd::Decoder::with_context(self.bytes.as_slice(), context);
            decoder.take(MAX_BLOB_BYTES).read_to_end(&mut content)
        })?;
        if blake3::hash(&content) != self.hash {
            return Err(io::Error::other(
                "the saved content does not match its hash",
            ));
        }
        Ok(content)
    }
}

/// Inverts each of `bytes`. zstd stores short files verbatim, and a text search of the project must
/// not match them.
fn invert_bits(bytes: &mut [u8]) {
    for byte in bytes {
        *byte = !*byte;
    }
}

/// An open blob file, and the locations that are known in it.
#[derive(Debug)]
pub struct BlobFile {
    pub file: File,
    locations: HashMap<Hash, BlobLocation>,
}

impl BlobFile {
    /// Wraps `file`, which has blobs at `locations`. To insert blobs, `file` must be open for
    /// appending.
    pub fn new(file: File, locations: impl IntoIterator<Item = BlobLocation>) -> Self {
        let locations = locations
            .into_iter()
            .map(|location| (location.hash, location))
            .collect();
        Self { file, locations }
    }

    pub fn find_location(&self, hash: &Hash) -> Option<BlobLocation> {
        self.locations.get(hash).copied()
    }

    /// Appends `blobs` in one write, except those that the file already contains.
    pub fn insert_blobs(&mut self, blobs: impl IntoIterator<Item = Blob>) -> io::Result<()> {
        let mut bytes = Vec::new();
        let mut new_locations = HashMap::new();
        for blob in blobs {
            if !self.locations.contains_key(&blob.hash) && !new_locations.contains_key(&blob.hash) {
                let length = blob.bytes.len().try_into().map_err(io::Error::other)?;
                let location = BlobLocation {
                    hash: blob.hash,
                    offset: bytes.len() as u64,
                    length,
                };
                new_locations.insert(blob.hash, location);
                if bytes.is_empty() {
                    bytes = blob.bytes;
                } else {
                    bytes.extend(blob.bytes);
                }
            }
        }
        if bytes.is_empty() {
            return Ok(());
        }
        self.file.write_all(&bytes)?;
        // The offset is known only after the write, because other processes may append too.
        let start_offset = self
            .file
            .stream_position()?
            .saturating_sub(bytes.len() as u64);
        for (hash, location) in new_locations {
            let offset = start_offset + location.offset;
            self.locations
                .insert(hash, BlobLocation { offset, ..location });
        }
        Ok(())
    }

    pub fn read_blob(&self, hash: &Hash) -> io::Result<Blob> {
        match self.find_location(hash) {
            Some(location) => self.read_blob_at(&location),
            None => Err(io::Error::other("the saved content is missing")),
        }
    }

    pub fn read_blob_at(&self, location: &BlobLocation) -> io::Result<Blob> {
        if u64::from(location.length) > MAX_BLOB_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = vec![0; location.length as usize];
        read_at(&self.file, &mut bytes, location.offset)?;
        Ok(Blob {
            hash: location.hash,
            bytes,
        })
    }

    /// Overwrites a blob with zeros. `file` must not be open for appending.
    pub fn erase_blob(&self, location: &BlobLocation) -> io::Result<()> {
        write_at(
            &self.file,
            &vec![0; location.length as usize],
            location.offset,
        )?;
        self.file.sync_data()
    }
}
