//! Encodes a complete log as a stream, with a new hash chain.

use harness_core::input::{LINE_LIMIT, trim_line};
use harness_core::{Event, ImportedUsage, Record};
use memchr::memmem;

use super::batch::LineBatch;
use super::line::{HASH_KEY, LogHead, USAGE_FIELD_START, create_line_hasher};
use crate::error::{Error, Result};

/// Receives the bytes of a log in order.
pub type ByteSink<'a> = dyn FnMut(&[u8]) -> Result<()> + 'a;

/// Continues the hash chain with each record. The default encoder starts a new log.
#[derive(Debug, Default)]
pub struct LogEncoder {
    head: LogHead,
}

impl LogEncoder {
    pub fn get_head(&self) -> &LogHead {
        &self.head
    }

    /// Passes the line of `record` to `sink`. After an error, the log must be discarded.
    pub fn encode_record(&mut self, mut record: Record, sink: &mut ByteSink<'_>) -> Result<()> {
        if let Event::Imported(import) = &mut record.event
            && !import.usage_records.is_empty()
        {
            let usage_records = std::mem::take(&mut import.usage_records);
            return self.encode_import(&record, &usage_records, sink);
        }
        let mut batch = LineBatch::from_head(std::mem::take(&mut self.head));
        batch.push_record(&record)?;
        self.head.clone_from(batch.get_head());
        sink(batch.as_bytes())
    }

    /// Encodes the line of an import in parts, because it lists every request of its origin.
    fn encode_import(
        &mut self,
        record: &Record,
        usage_records: &[ImportedUsage],
        sink: &mut ByteSink<'_>,
    ) -> Result<()> {
        let mut hasher = create_line_hasher(&self.head.hash);
        let mut line_size = 0;
        let mut part = Vec::new();
        record.write_without_hash(&mut part)?;
        part.extend(USAGE_FIELD_START);
        for (usage_record, count) in usage_records.iter().zip(1..) {
            serde_json::to_writer(&mut part, usage_record)?;
            part.push(if count == usage_records.len() {
                b']'
            } else {
                b','
            });
            hasher.update(&part);
            sink(&part)?;
            line_size += part.len();
            part.clear();
        }
        self.end_line(record.seq, &hasher, line_size, sink)
    }

    /// Passes to `sink` the valid `line`, whose sequence number is `seq`, with a new hash.
    pub fn copy_line(&mut self, seq: u64, line: &[u8], sink: &mut ByteSink<'_>) -> Result<()> {
        let line = trim_line(line).trim_suffix(b"}");
        let fields = &line[..memmem::rfind(line, HASH_KEY).unwrap_or(line.len())];
        let mut hasher = create_line_hasher(&self.head.hash);
        hasher.update(fields);
        sink(fields)?;
        self.end_line(seq, &hasher, fields.len(), sink)
    }

    /// Appends the hash to a line whose first `line_size` bytes `hasher` has received.
    fn end_line(
        &mut self,
        seq: u64,
        hasher: &blake3::Hasher,
        line_size: usize,
        sink: &mut ByteSink<'_>,
    ) -> Result<()> {
        self.head = LogHead {
            seq,
            hash: hasher.finalize().to_hex().to_string(),
        };
        let line_end = [HASH_KEY, self.head.hash.as_bytes(), b"\"}\n"].concat();
        LINE_LIMIT
            .check_size((line_size + line_end.len()) as u64)
            .map_err(Error::TooLarge)?;
        sink(&line_end)
    }
}

#[cfg(test)]
mod tests {
    use harness_core::{Import, ImportCursor, Usage};

    use super::*;
    use crate::log::line::LogLine;

    fn create_import_record(request_count: u64) -> Record {
        let create_usage_record = |request_key| ImportedUsage {
            request_key,
            timestamp_ms: 5,
            model: "model".into(),
            usage: Usage::from([1, 2, 3, 4]),
            cost: Some(0.1),
        };
        let import = Import {
            source_selector: "claude:a".into(),
            path: Some("a.jsonl".into()),
            cwd: Some("/p".into()),
            cursor: Some(ImportCursor::default()),
            usage_records: (0..request_count).map(create_usage_record).collect(),
        };
        Record {
            seq: 1,
            timestamp_ms: 5,
            turn_index: None,
            author: "ada".into(),
            event: Event::Imported(Box::new(import)),
        }
    }

    fn encode_line(encoder: &mut LogEncoder, record: Record) -> String {
        let mut bytes = Vec::<u8>::new();
        let mut sink = |part: &[u8]| {
            bytes.extend(part);
            Ok(())
        };
        encoder.encode_record(record, &mut sink).unwrap();
        String::from_utf8(bytes).unwrap()
    }

    #[test]
    fn import_is_encoded_as_in_a_batch() {
        let mut encoder = LogEncoder::default();
        let mut batch = LineBatch::default();
        let mut log = String::new();
        for record in [0, 1, 2].map(create_import_record) {
            batch.push_record(&record).unwrap();
            log += &encode_line(&mut encoder, record);
        }
        assert_eq!(log, str::from_utf8(batch.as_bytes()).unwrap());
    }

    #[test]
    fn copied_line_equals_the_encoded_record() {
        let mut encoder = LogEncoder::default();
        let lines = [1, 1].map(|count| encode_line(&mut encoder, create_import_record(count)));
        let mut bytes = Vec::<u8>::new();
        let mut sink = |part: &[u8]| {
            bytes.extend(part);
            Ok(())
        };
        LogEncoder::default()
            .copy_line(1, lines[1].as_bytes(), &mut sink)
            .unwrap();
        assert_ne!(lines[0], lines[1]);
        assert_eq!(bytes, lines[0].as_bytes());
    }

    #[test]
    fn usage_of_a_long_import_is_validated_and_discarded() {
        let mut encoder = LogEncoder::default();
        let json = encode_line(&mut encoder, create_import_record(3000));
        let parse_line = |json: &str| LogLine::parse_line_without_imported_usage(json.as_bytes());
        let line = parse_line(&json).unwrap().unwrap();
        assert_eq!(line.record, create_import_record(0));
        assert_eq!(line.hash, encoder.get_head().hash);
        let invalid_json = json.replace("\"key\":7,", "\"key\":null,");
        assert!(parse_line(&invalid_json).unwrap().is_err());
    }
}
