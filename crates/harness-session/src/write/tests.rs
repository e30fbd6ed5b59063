//! Tests of the writers, through the files that they leave.

use std::assert_matches;
use std::fs;
use std::time::Duration;

use harness_core::{CancellationToken, Event};

use super::appender::Appender;
use super::exclusive_writer::ExclusiveWriter;
use crate::error::Error;
use crate::layout::disk::is_same_file_as_path;
use crate::layout::lock::AppendLock;
use crate::layout::names::SessionFile;
use crate::operations::metadata::{rename_session, set_pinned};
use crate::test_support::*;

fn create_cancelled_token() -> CancellationToken {
    let token = CancellationToken::default();
    token.request_cancellation();
    token
}

#[test]
fn prompt_is_stored_before_turn_completes() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let writer = resume_session(&session, "two");
    assert_eq!(writer.get_turn_index(), Some(1));
    assert_eq!(read_prompts(&session), ["one", "two"]);
}

#[test]
fn writer_reports_records_of_other_appenders() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let mut writer = resume_session(&session, "two");
    writer.take_records();
    let mut appender = Appender::open_log(&session, /* cancellation_token */ None).unwrap();
    appender
        .append_events("bob", [create_message_event("external")])
        .unwrap();
    writer
        .append_events(AUTHOR, [create_message_event("native")])
        .unwrap();
    let authors: Vec<_> = writer
        .take_records()
        .into_iter()
        .map(|record| record.author)
        .collect();
    assert_eq!(authors, ["bob", AUTHOR]);
}

#[test]
fn torn_tail_is_quarantined_before_next_append() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    append_text(session.get_path(SessionFile::Log), "{\"seq");
    complete_turn(resume_session(&session, "two"));
    let contents: Vec<_> = session
        .list_auxiliary_files()
        .unwrap()
        .iter()
        .map(read_text)
        .collect();
    assert_eq!(contents, ["{\"seq"]);
    assert_intact(&session);
}

#[test]
fn store_removed_during_turn_is_recreated_from_open_log() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let mut writer = resume_session(&session, "two");
    fs::remove_dir_all(env.store.get_directory()).unwrap();
    writer
        .append_events(AUTHOR, [create_message_event("after removal")])
        .unwrap();
    assert_eq!(read_prompts(&session), ["one", "two"]);
    assert_intact(&session);
}

#[test]
fn lease_is_renewed_after_store_is_removed() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let mut writer = resume_session(&session, "two");
    fs::remove_dir_all(env.store.get_directory()).unwrap();
    writer.sync_json_files().unwrap();
    assert_eq!(env.store.list_active_turns().len(), 1);
}

#[test]
fn turn_is_saved_after_its_document_is_corrupted() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let writer = resume_session(&session, "two");
    fs::write(session.get_path(SessionFile::Document), "{").unwrap();
    complete_turn(writer);
    assert_eq!(read_prompts(&session), ["one", "two"]);
}

#[test]
fn end_of_turn_updates_time_of_transcript_without_replacing_it() {
    let env = TestStore::new().with_backup();
    let session = env.create_session("main", &["one"]);
    let writer = resume_session(&session, "two");
    let path = session.get_path(SessionFile::Transcript);
    let file = fs::File::open(&path).unwrap();
    let prompt_time_ms = session.read_transcript().unwrap().updated_at_ms;
    std::thread::sleep(Duration::from_millis(2));
    complete_turn(writer);
    assert!(is_same_file_as_path(&file, &path).unwrap());
    let end_time_ms = session.read_document().unwrap().updated_at_ms;
    assert!(end_time_ms > prompt_time_ms);
    assert_eq!(
        session.read_transcript().unwrap().updated_at_ms,
        end_time_ms
    );
    assert_intact(&session);
}

#[test]
fn changes_of_other_writers_during_turn_are_retained() {
    let env = TestStore::new();
    let session = env.create_session("main", &["first"]);
    let writer = resume_session(&session, "two");
    set_pinned(&session, AUTHOR, true).unwrap();
    complete_turn(writer);
    assert!(session.read_document().unwrap().pinned);

    let writer = resume_session(&session, "three");
    edit_file(&session, SessionFile::Transcript, "first", "edited");
    complete_turn(writer);
    assert_eq!(
        session.read_transcript().unwrap().entries[0].prompt,
        "edited"
    );
    assert_intact(&session);
}

#[test]
fn removed_store_is_read_from_backup_and_restored_by_write() {
    let env = TestStore::new().with_backup();
    let session = env.create_session("main", &["one"]);
    fs::remove_dir_all(env.store.get_directory()).unwrap();
    assert_eq!(read_prompts(&session), ["one"]);
    assert!(!env.store.get_directory().exists());
    complete_turn(resume_session(&session, "two"));
    assert!(session.get_path(SessionFile::Log).is_file());
    assert_eq!(read_prompts(&session), ["one", "two"]);
}

#[test]
fn fork_copies_prompts_but_not_label_or_pin() {
    let env = TestStore::new();
    let source = env.create_session("source", &["one"]);
    rename_session(&source, AUTHOR, "original").unwrap();
    set_pinned(&source, AUTHOR, true).unwrap();
    let fork = fork_session(&source, "fork", "two");
    let document = fork.read_document().unwrap();
    assert_eq!(document.messages, ["one", "two"]);
    assert_eq!(document.forked_from.as_ref(), Some(source.get_id()));
    assert_eq!(document.label, None);
    assert!(!document.pinned);
    assert_intact(&fork);
}

#[test]
fn fork_leaves_running_source_unchanged() {
    let env = TestStore::new();
    let source = env.create_session("source", &["one"]);
    let _writer = resume_session(&source, "two");
    let source_log = read_text(source.get_path(SessionFile::Log));
    fork_session(&source, "fork", "three");
    assert_eq!(read_text(source.get_path(SessionFile::Log)), source_log);
}

#[test]
fn cancellation_ends_wait_for_lease() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let _writer = resume_session(&session, "two");
    let result = ExclusiveWriter::acquire_lease(&session, AUTHOR, Some(&create_cancelled_token()));
    assert_matches!(result, Err(Error::Cancelled));
}

#[test]
fn cancellation_ends_wait_for_append_lock() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let mut writer = resume_session(&session, "two");
    writer.set_cancellation_token(Some(&create_cancelled_token()));
    let _append_lock = AppendLock::acquire_lock(
        env.store.get_directory(),
        session.get_id(),
        /* cancellation_token */ None,
    )
    .unwrap();
    assert_matches!(
        writer.append_events(AUTHOR, [create_message_event("blocked")]),
        Err(Error::Cancelled)
    );
}

#[test]
fn cancelled_writer_appends_while_locks_are_free() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let mut writer =
        ExclusiveWriter::acquire_lease(&session, AUTHOR, Some(&create_cancelled_token())).unwrap();
    writer
        .append_events_synced(AUTHOR, [create_message_event("result")])
        .unwrap();
    assert_eq!(writer.take_records().len(), 1);
}

#[test]
fn end_of_cancelled_turn_waits_for_append_lock() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let mut writer = resume_session(&session, "two");
    writer.set_cancellation_token(Some(&create_cancelled_token()));
    let append_lock = AppendLock::acquire_lock(
        env.store.get_directory(),
        session.get_id(),
        /* cancellation_token */ None,
    )
    .unwrap();
    std::thread::scope(|threads| {
        threads.spawn(move || {
            // Longer than the delay after which other writes are cancelled.
            std::thread::sleep(Duration::from_millis(500));
            drop(append_lock);
        });
        writer.finish_turn(create_completion_event()).unwrap();
    });
    assert_matches!(
        writer.take_records().pop().unwrap().event,
        Event::TurnCompleted { .. }
    );
}
