//! Tests of native sessions as a source.

use harness_core::Event;

use super::interface::{Scope, SourceRecord};
use super::records::read_session_records;
use super::store_source::StoreSource;
use crate::handle::SessionHandle;
use crate::layout::names::SessionFile;
use crate::problem::ProblemCode;
use crate::test_support::*;

fn read_prompts_in_scope(session: &SessionHandle, scope: Scope<'_>) -> Vec<String> {
    let mut prompts = Vec::new();
    read_session_records(session, scope, &mut |SourceRecord { record, .. }| {
        if let Event::PromptReceived { prompt } = record.event {
            prompts.push(prompt);
        }
    });
    prompts
}

#[test]
fn last_prompt_scope_reads_only_last_prompt() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one", "two"]);
    assert_eq!(read_prompts_in_scope(&session, Scope::LastPrompt), ["two"]);
}

#[test]
fn session_without_log_is_read_from_its_document() {
    let env = TestStore::new();
    let session = env.write_document_only_session("main", 1);
    assert_eq!(
        read_prompts_in_scope(&session, Scope::Full),
        ["written manually"]
    );
}

#[test]
fn baseline_does_not_repeat_logged_prompts() {
    let env = TestStore::new();
    let session = env.create_session("main", &["first"]);
    edit_file(&session, SessionFile::Document, "first", "edited");
    complete_turn(resume_session(&session, "second"));
    assert_eq!(
        read_prompts_in_scope(&session, Scope::Full),
        ["first", "second"]
    );
}

#[test]
fn unreadable_lines_are_reported_with_their_numbers() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    edit_log_lines(&session, |lines| lines[1] = "corrupt".to_owned());
    append_text(session.get_path(SessionFile::Log), "{\"seq");
    let report = read_session_records(&session, Scope::Full, &mut drop);
    let problems: Vec<_> = report
        .problems
        .iter()
        .map(|problem| (problem.code, problem.line))
        .collect();
    assert_eq!(
        problems,
        [
            (ProblemCode::CorruptLine, Some(2)),
            (ProblemCode::TornLine, Some(4))
        ]
    );
}

#[test]
fn partial_line_at_start_of_tail_is_not_a_problem() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let report = read_session_records(&session, Scope::Tail(10), &mut drop);
    assert!(report.is_partial);
    assert_eq!(report.problems, []);
}

#[test]
fn forks_of_one_session_are_related() {
    let env = TestStore::new();
    let origin = env.create_session("origin", &["one"]);
    let fork = fork_session(&origin, "fork", "two");
    fork_session(&origin, "sibling", "three");
    env.create_session("unrelated", &["one"]);
    let source = StoreSource::from_store(env.store.clone(), env.project_root.clone());
    let related_sessions = source.find_related_sessions(fork.get_id());
    let mut ids: Vec<_> = related_sessions
        .iter()
        .map(|session| session.session_id.as_str())
        .collect();
    ids.sort_unstable();
    assert_eq!(ids, ["fork", "origin", "sibling"]);
}
