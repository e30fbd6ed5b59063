use std::assert_matches;
use std::fs;

use harness_core::SessionId;

use crate::documents::summary::SessionSummary;
use crate::error::Error;
use crate::layout::names::SessionFile;
use crate::operations::delete::delete_session;
use crate::operations::metadata::set_pinned;
use crate::operations::prune::{PruneMode, PrunedSessions, prune_sessions};
use crate::operations::retention::Retention;
use crate::test_support::*;

fn run_prune(env: &TestStore, retention: Retention) -> PrunedSessions {
    prune_sessions(&env.store, retention, AUTHOR, PruneMode::Delete).unwrap()
}

fn get_ids(summaries: &[SessionSummary]) -> Vec<&str> {
    summaries
        .iter()
        .map(|summary| summary.session_id.as_str())
        .collect()
}

#[test]
fn delete_removes_files_from_store_and_backup() {
    let env = TestStore::new().with_backup();
    let session = env.create_session("main", &["one"]);
    let json_paths =
        [SessionFile::Document, SessionFile::Transcript].map(|file| session.get_path(file));
    assert_eq!(delete_session(&session, AUTHOR).unwrap(), json_paths);
    for file in SessionFile::PUBLISHED_FILES {
        assert!(!session.has_file(file), "{file:?}");
    }
}

#[test]
fn delete_fails_while_turn_is_running() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let _writer = resume_session(&session, "two");
    assert_matches!(delete_session(&session, AUTHOR), Err(Error::Busy { .. }));
    assert!(session.is_stored());
}

#[test]
fn delete_of_missing_session_is_not_found() {
    let env = TestStore::new();
    let session = env.store.get_session(&parse_id("missing"));
    assert_matches!(delete_session(&session, AUTHOR), Err(Error::NotFound(_)));
}

#[test]
fn prune_by_count_does_not_count_pinned_sessions() {
    let env = TestStore::new();
    env.write_document_only_session("oldest", 1);
    env.write_document_only_session("newer", 2);
    set_pinned(&env.write_document_only_session("pinned", 3), AUTHOR, true).unwrap();
    assert_eq!(
        get_ids(&run_prune(&env, Retention::Newest(1)).removed),
        ["oldest"]
    );
    assert_eq!(env.list_ids(), ["pinned", "newer"]);
}

#[test]
fn prune_by_age_keeps_session_at_cutoff() {
    let env = TestStore::new();
    env.write_document_only_session("before", 99);
    env.write_document_only_session("at", 100);
    assert_eq!(
        get_ids(&run_prune(&env, Retention::Since(100)).removed),
        ["before"]
    );
}

#[test]
fn prune_by_age_skips_session_with_unreadable_line() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    append_text(session.get_path(SessionFile::Log), "{\"seq");
    assert_eq!(
        run_prune(&env, Retention::Since(u64::MAX))
            .corrupt_sessions
            .len(),
        1
    );
    assert!(session.is_stored());
}

#[test]
fn prune_skips_running_session() {
    let env = TestStore::new();
    let session = env.create_session("main", &["one"]);
    let _writer = resume_session(&session, "two");
    assert_eq!(
        get_ids(&run_prune(&env, Retention::Newest(0)).in_use),
        ["main"]
    );
}

#[test]
fn dry_run_deletes_nothing() {
    let env = TestStore::new();
    env.write_document_only_session("main", 1);
    let report =
        prune_sessions(&env.store, Retention::Newest(0), AUTHOR, PruneMode::DryRun).unwrap();
    assert_eq!(get_ids(&report.removed), ["main"]);
    assert_eq!(env.list_ids(), ["main"]);
}

#[test]
fn prune_finishes_interrupted_deletion() {
    let env = TestStore::new();
    let session = env.create_session(SessionId::generate_id().as_str(), &["one"]);
    fs::rename(
        session.get_path(SessionFile::Document),
        session.get_path(SessionFile::PendingMarker),
    )
    .unwrap();
    assert!(!session.is_stored());
    run_prune(&env, Retention::Newest(10));
    assert!(!session.has_file(SessionFile::Log));
    assert!(!session.has_file(SessionFile::PendingMarker));
}
