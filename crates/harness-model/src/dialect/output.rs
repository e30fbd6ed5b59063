//! The destination of an encoded request.

use harness_core::text::escape_json_text;

/// Receives JSON text in order.
pub trait JsonOutput {
    fn write_raw(&mut self, json: &[u8]);

    /// Writes `text` as the content of a string, without the quotes.
    fn write_escaped(&mut self, text: &str);
}

impl JsonOutput for Vec<u8> {
    fn write_raw(&mut self, json: &[u8]) {
        self.extend_from_slice(json);
    }

    fn write_escaped(&mut self, text: &str) {
        escape_json_text(text.as_bytes(), self);
    }
}

/// Combines the many short writes of a conversation into few writes to another output.
pub struct BufferedOutput<'a> {
    output: &'a mut dyn JsonOutput,
    buffer: Vec<u8>,
}

impl<'a> BufferedOutput<'a> {
    /// A longer text is passed on, because the output may only have to measure it.
    const MAX_BUFFERED_TEXT_BYTES: usize = 256;
    const FLUSH_BYTES: usize = 4 << 10;

    pub fn new(output: &'a mut dyn JsonOutput) -> Self {
        Self {
            output,
            buffer: Vec::with_capacity(2 * Self::FLUSH_BYTES),
        }
    }

    pub fn flush_buffer(&mut self) {
        self.output.write_raw(&self.buffer);
        self.buffer.clear();
    }
}

impl JsonOutput for BufferedOutput<'_> {
    #[inline]
    fn write_raw(&mut self, json: &[u8]) {
        self.buffer.extend_from_slice(json);
    }

    #[inline]
    fn write_escaped(&mut self, text: &str) {
        if text.len() <= Self::MAX_BUFFERED_TEXT_BYTES && self.buffer.len() < Self::FLUSH_BYTES {
            return self.buffer.write_escaped(text);
        }
        self.flush_buffer();
        self.output.write_escaped(text);
    }
}
