//! Tests of listing, searching and selector resolution.

use std::assert_matches;
use std::fs;

use harness_core::SessionId;

use super::cache::load_cache;
use super::resolve::AccessMode;
use super::search::PromptQuery;
use crate::error::{Error, Result};
use crate::layout::names::SessionFile;
use crate::operations::delete::delete_session;
use crate::operations::metadata::rename_session;
use crate::test_support::*;

fn resolve_id(env: &TestStore, selector: &str, access_mode: AccessMode) -> Result<SessionId> {
    Ok(env
        .store
        .resolve_session(&selector.parse()?, access_mode)?
        .id)
}

fn assert_resolves(env: &TestStore, selector: &str, expected_id: &str) {
    assert_eq!(
        resolve_id(env, selector, AccessMode::Read)
            .unwrap()
            .as_str(),
        expected_id
    );
}

fn create_corrupt_session(env: &TestStore, id: &str, label: &str) {
    let session = env.create_session(id, &["one"]);
    rename_session(&session, AUTHOR, label).unwrap();
    fs::write(session.get_path(SessionFile::Document), "{").unwrap();
}

/// Creates a store that is large enough to be cached, with the ids `session-0` and so on.
fn create_cached_store() -> TestStore {
    let mut env = TestStore::new();
    env.store = env
        .store
        .with_cache(Some(env.temp_dir.path().join("cache")));
    for index in 0..70 {
        env.write_document_only_session(&format!("session-{index}"), index);
    }
    assert_eq!(env.list_ids().len(), 70);
    env
}

#[test]
fn missing_directory_is_listed_as_empty_and_not_created() {
    let env = TestStore::new();
    assert!(env.list_ids().is_empty());
    assert!(!env.store.get_directory().exists());
}

#[test]
fn sessions_are_sorted_by_update_time_and_then_id() {
    let env = TestStore::new();
    env.write_document_only_session("c", 10);
    env.write_document_only_session("b", 20);
    env.write_document_only_session("a", 10);
    assert_eq!(env.list_ids(), ["b", "a", "c"]);
}

#[test]
fn corrupt_session_is_reported_and_unrelated_file_is_not() {
    let env = TestStore::new();
    create_corrupt_session(&env, "corrupt", "label");
    fs::write(env.store.get_directory().join("package.json"), "{}").unwrap();
    let corrupt_sessions = env.store.list_sessions().unwrap().corrupt_sessions;
    let ids: Vec<_> = corrupt_sessions
        .iter()
        .map(|session| session.id.as_str())
        .collect();
    assert_eq!(ids, ["corrupt"]);
}

#[test]
fn session_written_after_clock_is_set_back_is_listed_first() {
    let env = TestStore::new();
    let future_ms = 1 << 50;
    env.write_document_only_session("earlier", future_ms);
    let order = format!(r#"{{"latest_ms":{future_ms},"corrections":{{}}}}"#);
    fs::write(env.store.get_directory().join(".order"), order).unwrap();
    env.create_session("later", &["one"]);
    assert_eq!(env.list_ids(), ["later", "earlier"]);
}

#[test]
fn cached_listing_reflects_changed_file() {
    let env = create_cached_store();
    env.write_document_only_session("session-0", 1000);
    assert_eq!(env.list_ids()[0], "session-0");
}

#[test]
fn deleted_session_is_evicted_from_cache() {
    let env = create_cached_store();
    delete_session(&env.store.get_session(&parse_id("session-0")), AUTHOR).unwrap();
    assert_eq!(load_cache(env.store.get_storage()).entries.len(), 69);
}

#[test]
fn search_ignores_case_and_matches_escaped_characters() {
    let env = TestStore::new();
    env.create_session("match", &["other", "Fix \"Login\" now"]);
    env.create_session("no-match", &["fix login now"]);
    let hits = env
        .store
        .find_sessions_by_prompt(&PromptQuery::new("FIX \"login\""))
        .unwrap()
        .sessions;
    let matches: Vec<_> = hits.into_iter().flat_map(|hit| hit.matches).collect();
    assert_eq!(matches, [create_entry(1, "Fix \"Login\" now")]);
}

#[test]
fn id_takes_precedence_over_label() {
    let env = TestStore::new();
    env.create_session("main", &["one"]);
    rename_session(&env.create_session("labeled", &["one"]), AUTHOR, "main").unwrap();
    assert_resolves(&env, "main", "main");
    assert_resolves(&env, "label:main", "labeled");
}

#[test]
fn label_takes_precedence_over_id_fragment() {
    let env = TestStore::new();
    env.create_session("abcdef-1", &["one"]);
    rename_session(&env.create_session("labeled", &["one"]), AUTHOR, "abcdef").unwrap();
    assert_resolves(&env, "abcdef", "labeled");
}

#[test]
fn short_id_fragment_is_not_found() {
    let env = TestStore::new();
    env.write_document_only_session("abcdef-1", 1);
    assert_resolves(&env, "ABCDEF", "abcdef-1");
    assert_matches!(
        resolve_id(&env, "abcde", AccessMode::Read),
        Err(Error::NotFound(_))
    );
}

#[test]
fn shared_id_fragment_is_ambiguous() {
    let env = TestStore::new();
    env.write_document_only_session("abcdef-1", 1);
    env.write_document_only_session("abcdef-2", 2);
    assert_matches!(
        resolve_id(&env, "abcdef", AccessMode::Read),
        Err(Error::AmbiguousId { .. })
    );
}

#[test]
fn shared_label_is_ambiguous() {
    let env = TestStore::new();
    for id in ["a", "b"] {
        rename_session(&env.write_document_only_session(id, 1), AUTHOR, "shared").unwrap();
    }
    assert_matches!(
        resolve_id(&env, "shared", AccessMode::Read),
        Err(Error::AmbiguousLabel { .. })
    );
}

#[test]
fn label_of_corrupt_session_is_read_from_log() {
    let env = TestStore::new();
    create_corrupt_session(&env, "corrupt", "important");
    assert_resolves(&env, "important", "corrupt");
}

#[test]
fn newer_corrupt_session_blocks_latest_only_for_changes() {
    let env = TestStore::new();
    env.write_document_only_session("older", 1);
    create_corrupt_session(&env, "corrupt", "label");
    assert_resolves(&env, "latest", "older");
    assert_matches!(
        resolve_id(&env, "latest", AccessMode::Change),
        Err(Error::LatestUnknown(_))
    );
}
