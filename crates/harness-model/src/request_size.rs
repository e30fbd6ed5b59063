//! Measures a request for its `Content-Length`, because some servers reject a chunked body.
//!
//! The texts of a long conversation are not in the processor's cache, so two threads count them.

use std::panic::resume_unwind;
use std::thread;

use harness_core::text::count_escaped_bytes;

use crate::dialect::{JsonOutput, write_request};
use crate::endpoint::Endpoint;
use crate::request::Request;

/// A larger body is not retained, and so is encoded again when it is sent.
const MAX_BUFFERED_BYTES: usize = 512 << 10;
const INITIAL_BUFFER_BYTES: usize = 64 << 10;
/// With fewer messages, a second thread would save little.
const MIN_PARALLEL_MESSAGE_COUNT: usize = 1000;
/// The threads alternate after this many texts. The sizes of adjacent texts follow a pattern.
const TEXTS_PER_RUN: usize = 31;

#[derive(Debug)]
pub enum MeasuredRequest {
    /// The complete body.
    Short(Vec<u8>),
    Long {
        byte_count: usize,
    },
}

pub fn measure_request(endpoint: &Endpoint, request: Request<'_>) -> MeasuredRequest {
    if request.messages.len() >= MIN_PARALLEL_MESSAGE_COUNT
        && let Some(byte_count) = count_in_parallel(endpoint, request)
        && byte_count > MAX_BUFFERED_BYTES
    {
        return MeasuredRequest::Long { byte_count };
    }
    let mut output = MeasuredOutput {
        bytes: Vec::with_capacity(INITIAL_BUFFER_BYTES),
        byte_count: 0,
    };
    write_request(endpoint, request, &mut output);
    match output.byte_count {
        ..=MAX_BUFFERED_BYTES => MeasuredRequest::Short(output.bytes),
        byte_count => MeasuredRequest::Long { byte_count },
    }
}

/// Returns `None` if no thread can start.
fn count_in_parallel(endpoint: &Endpoint, request: Request<'_>) -> Option<usize> {
    let count_partition = |partition_index| {
        let mut counter = PartitionCounter {
            partition_index,
            ..PartitionCounter::default()
        };
        write_request(endpoint, request, &mut counter);
        counter
    };
    thread::scope(|scope| {
        let thread = thread::Builder::new()
            .spawn_scoped(scope, || count_partition(1))
            .ok()?;
        let first_counts = count_partition(0);
        let second_counts = thread.join().unwrap_or_else(|panic| resume_unwind(panic));
        Some(first_counts.raw_bytes + first_counts.escaped_bytes + second_counts.escaped_bytes)
    })
}

/// Counts all bytes, and retains them until they exceed [`MAX_BUFFERED_BYTES`].
struct MeasuredOutput {
    bytes: Vec<u8>,
    byte_count: usize,
}

impl JsonOutput for MeasuredOutput {
    fn write_raw(&mut self, json: &[u8]) {
        self.byte_count += json.len();
        if self.byte_count <= MAX_BUFFERED_BYTES {
            self.bytes.extend_from_slice(json);
        }
    }

    fn write_escaped(&mut self, text: &str) {
        if self.byte_count + text.len() <= MAX_BUFFERED_BYTES {
            self.bytes.write_escaped(text);
            self.byte_count = self.bytes.len();
        } else {
            self.byte_count += count_escaped_bytes(text);
        }
    }
}

/// Counts all raw bytes, and one of the two partitions of the texts.
#[derive(Default)]
struct PartitionCounter {
    /// 0 or 1.
    partition_index: usize,
    text_count: usize,
    raw_bytes: usize,
    escaped_bytes: usize,
}

impl JsonOutput for PartitionCounter {
    fn write_raw(&mut self, json: &[u8]) {
        self.raw_bytes += json.len();
    }

    fn write_escaped(&mut self, text: &str) {
        if self.text_count / TEXTS_PER_RUN % 2 == self.partition_index {
            self.escaped_bytes += count_escaped_bytes(text);
        }
        self.text_count += 1;
    }
}
