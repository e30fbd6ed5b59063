use std::assert_matches;
use std::fs;

use crate::error::Error;
use crate::layout::names::SessionFile;
use crate::operations::repair::repair_session;
use crate::problem::ProblemCode;
use crate::test_support::*;

#[test]
fn valid_session_is_not_changed() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let log = read_text(session.get_path(SessionFile::Log));
    assert!(!repair_session(&session, AUTHOR).unwrap().repaired);
    assert_eq!(read_text(session.get_path(SessionFile::Log)), log);
}

#[test]
fn corrupt_document_is_quarantined_and_rebuilt_from_log() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one", "two"]);
    fs::write(session.get_path(SessionFile::Document), "corrupt").unwrap();
    let report = repair_session(&session, AUTHOR).unwrap();
    let contents: Vec<_> = report.quarantined_paths.iter().map(read_text).collect();
    assert_eq!(contents, ["corrupt"]);
    assert_eq!(read_prompts(&session), ["one", "two"]);
}

#[test]
fn prompt_on_unreadable_line_is_recovered_from_json_files() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one", "two"]);
    edit_log_lines(&session, |lines| lines[1] = "corrupt".to_owned());
    repair_session(&session, AUTHOR).unwrap();
    assert_eq!(read_prompts(&session), ["one", "two"]);
    assert_intact(&session);
}

#[test]
fn repair_does_not_hide_altered_line() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one", "second"]);
    edit_file(&session, SessionFile::Log, "second", "altered");
    edit_log_lines(&session, |lines| lines[1] = "corrupt".to_owned());
    repair_session(&session, AUTHOR).unwrap();
    assert_eq!(list_problem_codes(&session), [ProblemCode::HashMismatch]);
}

#[test]
fn session_without_readable_file_is_unrecoverable() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    for file in SessionFile::REGULAR_FILES {
        fs::write(session.get_path(file), "corrupt").unwrap();
    }
    assert_matches!(
        repair_session(&session, AUTHOR),
        Err(Error::Unrecoverable(_))
    );
}
