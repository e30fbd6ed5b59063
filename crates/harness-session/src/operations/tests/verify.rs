use crate::layout::names::SessionFile;
use crate::operations::verify::check_integrity;
use crate::problem::ProblemCode;

use crate::test_support::*;

#[test]
fn edited_line_is_reported_with_its_number() {
    let env = TestStore::new();
    let session = env.create_session("main", &["first"]);
    edit_file(&session, SessionFile::Log, "first", "other");
    let problem = &check_integrity(&session, /* expected_head_hash */ None)
        .unwrap()
        .problems[0];
    assert_eq!(problem.code, ProblemCode::HashMismatch);
    assert_eq!(problem.line, Some(2));
}

#[test]
fn removed_line_is_a_seq_gap() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one", "two"]);
    edit_log_lines(&session, |lines| drop(lines.remove(2)));
    assert_eq!(
        list_problem_codes(&session),
        [ProblemCode::SeqGap, ProblemCode::HashMismatch]
    );
}

#[test]
fn removed_last_line_is_a_truncation() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    edit_log_lines(&session, |lines| lines.truncate(2));
    assert_eq!(list_problem_codes(&session), [ProblemCode::LogTruncated]);
}

#[test]
fn edited_transcript_disagrees_with_log() {
    let env = TestStore::new();
    let session = env.create_session("main", &["first"]);
    edit_file(&session, SessionFile::Transcript, "first", "other");
    assert_eq!(list_problem_codes(&session), [ProblemCode::FilesDisagree]);
}

#[test]
fn earlier_head_is_accepted_after_log_grows() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let head_hash = check_integrity(&session, /* expected_head_hash */ None)
        .unwrap()
        .head_hash;
    complete_turn(resume_session(&session, "two"));
    assert_eq!(
        check_integrity(&session, head_hash.as_deref())
            .unwrap()
            .problems,
        []
    );
}

#[test]
fn unknown_head_is_reported() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let problems = check_integrity(&session, Some("0123")).unwrap().problems;
    assert_eq!(problems[0].code, ProblemCode::HeadMismatch);
}
