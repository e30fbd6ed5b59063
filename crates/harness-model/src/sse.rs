//! Parses server-sent events. Only `data` is used: every API repeats the event name inside it.

/// An incremental parser, whose result does not depend on how the input is split into chunks.
#[derive(Default)]
pub struct SseParser {
    incomplete_line: Vec<u8>,
    /// The data of the current event, or `None` before its first `data` line.
    event_data: Option<Vec<u8>>,
    /// Whether the last line ended in a carriage return, which a line feed may still follow.
    is_after_carriage_return: bool,
}

impl SseParser {
    /// Returns the data of each event that `bytes` completes. Events with blank data are skipped.
    pub fn feed_bytes(&mut self, mut bytes: &[u8]) -> Vec<String> {
        let mut events = Vec::new();
        while !bytes.is_empty() {
            if std::mem::take(&mut self.is_after_carriage_return) {
                bytes = bytes.trim_prefix(b"\n");
            }
            let Some(line_end) = memchr::memchr2(b'\n', b'\r', bytes) else {
                self.incomplete_line.extend_from_slice(bytes);
                break;
            };
            self.incomplete_line.extend_from_slice(&bytes[..line_end]);
            self.is_after_carriage_return = bytes[line_end] == b'\r';
            bytes = &bytes[line_end + 1..];
            events.extend(self.finish_line());
        }
        events
    }

    /// Consumes the buffered line. An empty line ends the current event, whose data is returned.
    fn finish_line(&mut self) -> Option<String> {
        if self.incomplete_line.is_empty() {
            let data = self.event_data.take()?;
            if data.trim_ascii().is_empty() {
                return None;
            }
            return Some(String::from_utf8_lossy_owned(data));
        }
        if let Some(value) = self.incomplete_line.strip_prefix(b"data:") {
            if let Some(data) = &mut self.event_data {
                data.push(b'\n');
            }
            let data = self.event_data.get_or_insert_default();
            data.extend_from_slice(value.trim_prefix(b" "));
        }
        self.incomplete_line.clear();
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse_events(stream: &[u8]) -> Vec<String> {
        SseParser::default().feed_bytes(stream)
    }

    #[test]
    fn result_is_independent_of_chunk_size_and_line_ending() {
        let template = ": hello\n\nevent: x\ndata: é\ndata:😀\n\ndata: [DONE]\n\ndata: partial";
        for line_ending in ["\n", "\r\n", "\r"] {
            let stream = template.replace('\n', line_ending);
            for chunk_size in 1..=stream.len() {
                let mut parser = SseParser::default();
                let chunks = stream.as_bytes().chunks(chunk_size);
                let events: Vec<_> = chunks.flat_map(|chunk| parser.feed_bytes(chunk)).collect();
                assert_eq!(events, ["é\n😀", "[DONE]"], "{line_ending:?} {chunk_size}");
            }
        }
    }

    #[test]
    fn only_one_leading_space_is_removed() {
        assert_eq!(parse_events(b"data:  a\n\n"), [" a"]);
    }

    #[test]
    fn event_with_blank_data_is_skipped() {
        assert!(parse_events(b"data:\ndata: \n\nid: 1\n\n").is_empty());
    }

    #[test]
    fn event_is_not_returned_before_empty_line() {
        assert!(parse_events(b"data: a\n").is_empty());
    }

    #[test]
    fn invalid_utf8_is_replaced() {
        assert_eq!(parse_events(b"data: \xFF\n\n"), ["\u{FFFD}"]);
    }
}
