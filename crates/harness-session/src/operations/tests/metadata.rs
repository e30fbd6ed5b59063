use std::assert_matches;

use crate::error::Error;
use crate::layout::names::SessionFile;
use crate::operations::metadata::*;
use crate::test_support::*;

#[test]
fn rename_trims_label_and_keeps_update_time() {
    let env = TestStore::new();
    let session = env.write_document_only_session("main", 5);
    assert_eq!(rename_session(&session, AUTHOR, "  name ").unwrap(), "name");
    assert_eq!(session.read_document().unwrap().updated_at_ms, 5);
}

#[test]
fn blank_label_is_rejected() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    assert_matches!(
        rename_session(&session, AUTHOR, " \t"),
        Err(Error::BlankLabel)
    );
}

#[test]
fn retag_returns_both_labels() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    rename_session(&session, AUTHOR, "old").unwrap();
    let change = retag_session(&session, AUTHOR, "new").unwrap();
    assert_eq!(change.previous_label, "old");
    assert_eq!(change.label, "new");
}

#[test]
fn retag_rejects_current_label() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    rename_session(&session, AUTHOR, "same").unwrap();
    assert_matches!(
        retag_session(&session, AUTHOR, "same"),
        Err(Error::AlreadyLabeled { .. })
    );
}

#[test]
fn rejected_change_writes_nothing() {
    let env = TestStore::new();
    let session = env.write_document_only_session("main", 5);
    assert_matches!(
        remove_label(&session, AUTHOR),
        Err(Error::AlreadyUnlabeled(_))
    );
    assert_matches!(
        set_pinned(&session, AUTHOR, false),
        Err(Error::AlreadyUnpinned(_))
    );
    assert!(!session.has_file(SessionFile::Log));
}

#[test]
fn pin_set_during_turn_persists_after_turn_ends() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let writer = resume_session(&session, "two");
    set_pinned(&session, "bob", true).unwrap();
    complete_turn(writer);
    assert!(session.read_document().unwrap().pinned);
}

#[test]
fn append_event_returns_seq_of_new_record() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let report = append_event(&session, AUTHOR, create_message_event("note")).unwrap();
    assert_eq!(report.seq, 4);
}
