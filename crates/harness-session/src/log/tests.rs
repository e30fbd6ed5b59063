//! Tests of the log reader and writer, and of the selection of live records.

use std::assert_matches;
use std::fs;
use std::path::PathBuf;

use harness_core::{Compaction, Event, Record};
use tempfile::TempDir;

use super::batch::LineBatch;
use super::context::ContextReader;
use super::file::Log;
use super::line::LogLine;
use super::rewound::remove_rewound_records;
use crate::error::Error;
use crate::layout::disk::Durability;
use crate::test_support::*;

struct TestLog {
    path: PathBuf,
    _temp_dir: TempDir,
}

impl TestLog {
    fn from_text(text: &str) -> Self {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = temp_dir.path().join("main.events.jsonl");
        fs::write(&path, text).unwrap();
        Self {
            path,
            _temp_dir: temp_dir,
        }
    }

    fn open_log(&self) -> Log {
        Log::open_writable(&parse_id("main"), self.path.clone())
            .unwrap()
            .unwrap()
    }
}

/// Creates the records 1 to `count`, each the prompt of the turn `seq - 1`.
fn create_prompt_records(count: u64) -> Vec<Record> {
    (1..=count)
        .map(|seq| create_prompt_record(seq, seq - 1, "prompt"))
        .collect()
}

fn create_rewind_record(seq: u64, to_seq: u64, to_turn: u64) -> Record {
    let event = Event::Rewound {
        to_seq,
        to_turn: Some(to_turn),
        removed_turn_indexes: Vec::new(),
        restored_entries: Vec::new(),
    };
    create_record(seq, /* turn_index */ None, event)
}

fn encode_lines(records: &[Record]) -> Vec<String> {
    let mut batch = LineBatch::default();
    for record in records {
        batch.push_record(record).unwrap();
    }
    let text = str::from_utf8(batch.as_bytes()).unwrap();
    text.lines().map(String::from).collect()
}

fn get_seqs(records: &[Record]) -> Vec<u64> {
    records.iter().map(|record| record.seq).collect()
}

/// Checks that appending the third line to `text` gives the log of three records.
fn assert_append_completes_log(text: &str) {
    let records = create_prompt_records(3);
    let test_log = TestLog::from_text(text);
    let mut log = test_log.open_log();
    let mut batch = LineBatch::from_head(log.get_head().clone());
    batch.push_record(&records[2]).unwrap();
    log.append_batch(&batch, Durability::Buffered).unwrap();
    assert_eq!(
        read_text(&test_log.path),
        encode_lines(&records).join("\n") + "\n"
    );
}

#[test]
fn hash_depends_on_previous_line() {
    let lines = encode_lines(&create_prompt_records(2));
    let first_line = LogLine::parse_line(lines[0].as_bytes()).unwrap().unwrap();
    let second_line = LogLine::parse_line(lines[1].as_bytes()).unwrap().unwrap();
    assert!(second_line.is_chained_to(&first_line.hash, lines[1].as_bytes()));
    assert!(!second_line.is_chained_to("", lines[1].as_bytes()));
}

#[test]
fn byte_order_mark_and_blank_lines_are_ignored() {
    let lines = encode_lines(&create_prompt_records(2));
    let log =
        TestLog::from_text(&format!("\u{feff}{}\r\n\r\n{}\r\n\n", lines[0], lines[1])).open_log();
    assert_eq!(log.visit_lines(drop).unwrap(), 0);
    assert_eq!(log.get_head().seq, 2);
    assert!(!log.has_torn_tail());
}

#[test]
fn unreadable_line_is_counted_and_skipped() {
    let lines = encode_lines(&create_prompt_records(2));
    let log = TestLog::from_text(&format!("{}\ncorrupt\n{}\n", lines[0], lines[1])).open_log();
    let mut records = Vec::new();
    assert_eq!(
        log.visit_lines(|line| records.push(line.record)).unwrap(),
        1
    );
    assert_eq!(get_seqs(&records), [1, 2]);
}

#[test]
fn torn_tail_is_everything_after_last_readable_line() {
    let lines = encode_lines(&create_prompt_records(1));
    let log = TestLog::from_text(&format!("{}\ncorrupt\n\n{{\"seq", lines[0])).open_log();
    assert_eq!(log.get_head().seq, 1);
    assert_eq!(log.read_torn_tail().unwrap(), b"corrupt\n\n{\"seq");
}

#[test]
fn append_overwrites_torn_tail() {
    let text = encode_lines(&create_prompt_records(2)).join("\n");
    assert_append_completes_log(&format!("{text}\n{}", "x".repeat(1000)));
}

#[test]
fn append_adds_missing_line_feed() {
    assert_append_completes_log(&encode_lines(&create_prompt_records(2)).join("\n"));
}

#[test]
fn refresh_finds_lines_of_other_writers() {
    let lines = encode_lines(&create_prompt_records(2));
    let test_log = TestLog::from_text(&format!("{}\n", lines[0]));
    let mut log = test_log.open_log();
    append_text(&test_log.path, &format!("{}\n", lines[1]));
    log.refresh_head().unwrap();
    assert_eq!(log.get_head().seq, 2);
}

#[test]
fn newer_format_is_rejected() {
    let test_log = TestLog::from_text("{\"format\":999}\n");
    assert_matches!(
        Log::open_read_only(&parse_id("main"), test_log.path.clone()),
        Err(Error::NewerFormat { format: 999, .. })
    );
}

#[test]
fn rewind_removes_records_after_its_target() {
    let mut records = create_prompt_records(3);
    records.push(create_rewind_record(4, 1, 0));
    assert_eq!(get_seqs(&remove_rewound_records(records, u64::MAX)), [1, 4]);
}

#[test]
fn rewound_rewind_has_no_effect() {
    let mut records = create_prompt_records(3);
    records.extend([create_rewind_record(4, 1, 0), create_rewind_record(5, 3, 2)]);
    assert_eq!(
        get_seqs(&remove_rewound_records(records, u64::MAX)),
        [1, 2, 3, 5]
    );
}

#[test]
fn context_starts_after_compacted_records() {
    let mut records = create_prompt_records(3);
    let compaction = Compaction {
        through_seq: 2,
        ..Compaction::default()
    };
    records.push(create_record(
        4,
        Some(2),
        Event::Compacted(Box::new(compaction)),
    ));
    let (live_records, _) = read_context(&encode_lines(&records), 4);
    assert_eq!(get_seqs(&live_records), [3, 4]);
}

/// Returns the records of the context, and the number of unreadable lines.
fn read_context(lines: &[String], last_seq: u64) -> (Vec<Record>, usize) {
    let log = TestLog::from_text(&lines.join("\n")).open_log();
    let mut records = Vec::new();
    let unreadable_line_count = ContextReader::from_log(log, last_seq)
        .unwrap()
        .visit_records(&mut |record| records.push(record))
        .unwrap();
    (records, unreadable_line_count)
}

#[test]
fn context_of_many_blocks_equals_the_filtered_records() {
    let prompt = "x".repeat(5000);
    let create_test_record = |seq: u64| match seq {
        // The third rewind also reverts the second.
        50 | 150 | 160 => create_rewind_record(seq, seq - 20, seq - 20),
        _ => create_prompt_record(seq, seq, &prompt),
    };
    let records: Vec<_> = (1..=300).map(create_test_record).collect();
    let mut lines = encode_lines(&records);
    lines[49] = lines[49].replace(r#","type":"#, r#", "type": "#);
    lines.insert(200, "{corrupt".to_owned());
    lines.insert(100, String::new());
    for last_seq in [155, u64::MAX] {
        let (live_records, unreadable_line_count) = read_context(&lines, last_seq);
        let expected_records = remove_rewound_records(records.clone(), last_seq);
        assert_eq!(get_seqs(&live_records), get_seqs(&expected_records));
        assert_eq!(unreadable_line_count, 1);
    }
}
