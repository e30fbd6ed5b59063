use std::assert_matches;
use std::fs;

use crate::error::{Error, RedactionError};
use crate::layout::names::SessionFile;
use crate::operations::redaction::redact_session;
use crate::problem::ProblemCode;
use crate::store::Store;
use crate::test_support::*;
use crate::write::auxiliary_files::write_auxiliary_file;
use crate::write::turn::TurnTarget;

const TEXT: &str = "swordfish";
const PLACEHOLDER: &str = "[REDACTED:by_hand]";

#[test]
fn text_is_removed_from_log_documents_and_backup() {
    let env = TestStore::new().with_backup();
    let session = env.create_session("main", &[TEXT, "two"]);
    assert_eq!(
        redact_session(&session, AUTHOR, TEXT).unwrap().event_count,
        1
    );
    for file in SessionFile::REGULAR_FILES {
        let path = session.get_path(file);
        let backup_path = session.get_storage().find_backup_path(&path).unwrap();
        assert!(!read_text(path).contains(TEXT), "{file:?}");
        assert!(!read_text(backup_path).contains(TEXT), "{file:?}");
    }
    assert_intact(&session);
}

#[test]
fn text_is_removed_from_output_file() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let path = write_auxiliary_file(&session, "output-2.txt", TEXT.as_bytes()).unwrap();
    assert_eq!(
        redact_session(&session, AUTHOR, TEXT)
            .unwrap()
            .auxiliary_file_count,
        1
    );
    assert_eq!(read_text(path), PLACEHOLDER);
}

#[test]
fn subagent_stays_valid_after_redaction() {
    let env = TestStore::new();
    let parent = env.create_session("main", &["one"]);
    let child_store = Store::from_session(&parent).open_child_store(parent.get_id());
    let child_id = parent.get_id().create_child_id(2);
    complete_turn(open_turn(&child_store, &TurnTarget::New, &child_id, TEXT));
    redact_session(&parent, AUTHOR, TEXT).unwrap();
    let child = child_store.get_session(&child_id);
    assert_eq!(read_prompts(&child), [PLACEHOLDER]);
    assert_intact(&child);
}

#[test]
fn absent_text_leaves_log_unchanged() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let log = read_text(session.get_path(SessionFile::Log));
    assert!(redact_session(&session, AUTHOR, TEXT).unwrap().is_empty());
    assert_eq!(read_text(session.get_path(SessionFile::Log)), log);
}

#[test]
fn stale_documents_do_not_restore_redacted_text() {
    let env = TestStore::new();
    let session = env.create_session("main", &[TEXT]);
    let paths = [SessionFile::Document, SessionFile::Transcript].map(|file| session.get_path(file));
    let old_contents = paths.each_ref().map(read_text);
    redact_session(&session, AUTHOR, TEXT).unwrap();
    for (path, content) in paths.iter().zip(old_contents) {
        fs::write(path, content).unwrap();
    }
    complete_turn(resume_session(&session, "two"));
    assert_eq!(read_prompts(&session), [PLACEHOLDER, "two"]);
}

#[test]
fn redaction_does_not_hide_altered_line() {
    let env = TestStore::new();
    let session = env.create_session("main", &[TEXT, "second"]);
    edit_file(&session, SessionFile::Log, "second", "altered");
    redact_session(&session, AUTHOR, TEXT).unwrap();
    assert_eq!(list_problem_codes(&session), [ProblemCode::HashMismatch]);
}

#[test]
fn log_with_unreadable_line_is_rejected() {
    let env = TestStore::new();
    let session = env.create_session("main", &[TEXT]);
    edit_log_lines(&session, |lines| lines.insert(1, "corrupt".to_owned()));
    assert_matches!(
        redact_session(&session, AUTHOR, TEXT),
        Err(Error::CannotRedact(RedactionError::CorruptLog))
    );
}

#[test]
fn short_text_is_rejected() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    assert_matches!(
        redact_session(&session, AUTHOR, "one"),
        Err(Error::CannotRedact(RedactionError::TextTooShort {
            char_count: 3,
            ..
        }))
    );
}
