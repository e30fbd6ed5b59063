//! Recovers the intact records of a JSON Lines file in which line breaks are missing.

use std::path::Path;

use harness_core::input::LINE_LIMIT;
use harness_core::text::{LazyDocument, LazyValue};
use harness_session::BoundedRead;
use memchr::memmem;
use serde::de::IgnoredAny;
use serde_json::Deserializer;

const RECORD_START: &[u8] = b"{\"";

/// The result of [`split_records`].
pub struct SplitLine<'a> {
    pub records: Vec<&'a [u8]>,
    /// Part of the line is in none of `records`.
    pub has_fragment: bool,
}

/// Splits `line` into the JSON objects that it contains, before and after at most one fragment.
pub fn split_records(line: &[u8]) -> SplitLine<'_> {
    let mut records = Vec::new();
    let fragment = take_records(line, &mut records);
    if let Some(offset) = find_interrupting_record(fragment) {
        let mut later_records = Vec::new();
        // An object that is nested in the fragment does not extend to the end of the line.
        if take_records(&fragment[offset..], &mut later_records).is_empty() {
            records.extend(later_records);
        }
    }
    SplitLine {
        records,
        has_fragment: !fragment.is_empty(),
    }
}

/// Appends the complete objects at the start of `bytes` to `records`. Returns the remaining bytes.
fn take_records<'a>(bytes: &'a [u8], records: &mut Vec<&'a [u8]>) -> &'a [u8] {
    let mut remaining_bytes = bytes.trim_ascii();
    while remaining_bytes.starts_with(b"{") {
        let mut values = Deserializer::from_slice(remaining_bytes).into_iter::<IgnoredAny>();
        if !matches!(values.next(), Some(Ok(_))) {
            break;
        }
        let (record, later_bytes) = remaining_bytes.split_at(values.byte_offset());
        records.push(record);
        remaining_bytes = later_bytes.trim_ascii();
    }
    remaining_bytes
}

/// Returns the offset of a record that was appended to the incomplete one that starts `fragment`.
fn find_interrupting_record(fragment: &[u8]) -> Option<usize> {
    let error = serde_json::from_slice::<IgnoredAny>(fragment).err()?;
    if error.is_eof() {
        return None;
    }
    // Within a string, the parser fails on the byte that follows `RECORD_START`.
    let start_offset = error.column().saturating_sub(RECORD_START.len() + 1);
    let distance = memmem::find(fragment.get(start_offset..)?, RECORD_START)?;
    Some(start_offset + distance)
}

/// Calls `visit` for each intact record of the index file at `path`, which need not exist.
pub fn visit_index_entries(path: &Path, mut visit: impl FnMut(&LazyValue<'_>)) {
    let bytes = LINE_LIMIT.read_file(path).unwrap_or_default();
    for line in bytes.split(|&byte| byte == b'\n') {
        if let Ok(entry) = LazyDocument::from_json(line) {
            visit(&entry);
            continue;
        }
        for record in split_records(line).records {
            if let Ok(entry) = LazyDocument::from_json(record) {
                visit(&entry);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: &str = r#"{"type":"user","size":12,"message":{"content":[{"text":"a {\"b"}]}}"#;

    #[test]
    fn record_after_any_truncation_is_recovered_or_reported() {
        for length in 1..RECORD.len() {
            let fragment = &RECORD[..length];
            let line = format!("{fragment}{RECORD}");
            let split_line = split_records(line.as_bytes());
            assert!(split_line.has_fragment, "{line}");
            // Where a value is expected, the record cannot be distinguished from a nested object.
            let expected_records = if fragment.ends_with([':', '[']) {
                Vec::new()
            } else {
                vec![RECORD.as_bytes()]
            };
            assert_eq!(split_line.records, expected_records, "{line}");
        }
    }

    #[test]
    fn nested_object_of_truncated_record_is_not_a_record() {
        for length in 1..RECORD.len() {
            let split_line = split_records(&RECORD.as_bytes()[..length]);
            assert!(split_line.records.is_empty(), "length {length}");
        }
    }

    #[test]
    fn record_after_zero_bytes_is_recovered() {
        let line = format!("\0\0\0\0{RECORD}");
        assert_eq!(split_records(line.as_bytes()).records, [RECORD.as_bytes()]);
    }
}
