//! The body of an HTTP request. A long conversation is encoded while it is sent, so that it is in
//! memory only once.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use harness_core::text::escape_json_text;

use crate::dialect::{JsonOutput, write_request};
use crate::endpoint::Endpoint;
use crate::request::Request;
use crate::request_size::{MeasuredRequest, measure_request};

/// A chunk is sent when it has at least this size.
const CHUNK_BYTES: usize = 120 << 10;
/// Long output is added to a chunk in parts of this size.
const PART_BYTES: usize = 4 << 10;
/// The number of chunks that the encoder can fill before it waits for the connection.
const CHUNK_COUNT: usize = 3;

pub enum RequestBody<'a> {
    Buffered(Vec<u8>),
    Streamed(StreamedBody<'a>),
}

impl<'a> RequestBody<'a> {
    pub fn from_request(endpoint: &'a Endpoint, request: Request<'a>) -> Self {
        match measure_request(endpoint, request) {
            MeasuredRequest::Short(bytes) => bytes.into(),
            MeasuredRequest::Long { byte_count } => Self::Streamed(StreamedBody {
                endpoint,
                request,
                byte_count,
            }),
        }
    }
}

impl From<Vec<u8>> for RequestBody<'_> {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Buffered(bytes)
    }
}

/// A request whose encoded size is known.
pub struct StreamedBody<'a> {
    endpoint: &'a Endpoint,
    request: Request<'a>,
    pub byte_count: usize,
}

impl StreamedBody<'_> {
    /// Calls `read_body` while another thread encodes the body. Fails if that thread cannot start.
    pub fn read_encoded_bytes<T>(
        &self,
        read_body: impl FnOnce(&mut dyn Read) -> T,
    ) -> io::Result<T> {
        let (chunk_sender, chunk_receiver) = channel();
        let (buffer_sender, buffer_receiver) = channel();
        // The encoder starts with the remaining buffer.
        for _ in 1..CHUNK_COUNT {
            drop(buffer_sender.send(Vec::new()));
        }
        let mut output = ChunkOutput {
            chunk: Some(Vec::new()),
            chunk_sender,
            buffer_receiver,
        };
        thread::scope(|scope| {
            thread::Builder::new().spawn_scoped(scope, move || {
                write_request(self.endpoint, self.request, &mut output);
                output.send_chunk();
            })?;
            Ok(read_body(&mut ChunkReader {
                chunk: io::Cursor::default(),
                chunk_receiver,
                buffer_sender,
            }))
        })
    }
}

/// The encoder's end of the two channels.
struct ChunkOutput {
    /// `None` after the reader has been dropped. The remaining output is then discarded.
    chunk: Option<Vec<u8>>,
    chunk_sender: Sender<Vec<u8>>,
    buffer_receiver: Receiver<Vec<u8>>,
}

impl ChunkOutput {
    fn send_chunk(&mut self) {
        if let Some(chunk) = self.chunk.take() {
            drop(self.chunk_sender.send(chunk));
        }
    }

    fn write_parts(&mut self, bytes: &[u8], write_part: impl Fn(&[u8], &mut Vec<u8>)) {
        for part in bytes.chunks(PART_BYTES) {
            let Some(chunk) = &mut self.chunk else {
                return;
            };
            write_part(part, chunk);
            if chunk.len() >= CHUNK_BYTES {
                self.send_chunk();
                self.chunk = self.buffer_receiver.recv().ok();
            }
        }
    }
}

impl JsonOutput for ChunkOutput {
    fn write_raw(&mut self, json: &[u8]) {
        self.write_parts(json, |part, chunk| chunk.extend_from_slice(part));
    }

    fn write_escaped(&mut self, text: &str) {
        self.write_parts(text.as_bytes(), escape_json_text);
    }
}

/// The connection's end of the two channels.
struct ChunkReader {
    chunk: io::Cursor<Vec<u8>>,
    chunk_receiver: Receiver<Vec<u8>>,
    buffer_sender: Sender<Vec<u8>>,
}

impl Read for ChunkReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let byte_count = self.chunk.read(buffer)?;
            if byte_count > 0 || buffer.is_empty() {
                return Ok(byte_count);
            }
            let Ok(chunk) = self.chunk_receiver.recv() else {
                return Ok(0);
            };
            let mut buffer =
                std::mem::replace(&mut self.chunk, io::Cursor::new(chunk)).into_inner();
            buffer.clear();
            drop(self.buffer_sender.send(buffer));
        }
    }
}
