//! The resolution of `AGENT:ID`.

use std::assert_matches;
use std::path::Path;

use harness_history::{SelectError, SessionRequest, find_session};
use harness_session::SessionDescriptor;

use crate::support::{FakeSession, FakeSource, PROJECT_PATH, START_MS};

fn create_source(ids: &[&str]) -> FakeSource {
    FakeSource::new(ids.iter().map(|id| FakeSession::new(id, [])))
}

fn find_descriptor_by_id(
    source: &FakeSource,
    id_fragment: &str,
) -> Result<SessionDescriptor, SelectError> {
    Ok(find_session(source, SessionRequest::IdFragment(id_fragment))?.descriptor)
}

#[test]
fn prefix_matches_without_regard_to_case() {
    assert_eq!(
        find_descriptor_by_id(&create_source(&["abc-1", "xyz-1"]), "AB")
            .unwrap()
            .id,
        "abc-1"
    );
}

#[test]
fn id_fragment_may_omit_kimi_session_prefix() {
    assert_eq!(
        find_descriptor_by_id(&create_source(&["session_abc"]), "ab")
            .unwrap()
            .id,
        "session_abc"
    );
}

#[test]
fn exact_id_overrides_longer_matches() {
    assert_eq!(
        find_descriptor_by_id(&create_source(&["abc-1", "abc"]), "abc")
            .unwrap()
            .id,
        "abc"
    );
}

#[test]
fn suffix_selects_parent_instead_of_subagent() {
    let source = FakeSource::new([
        FakeSession::new("id-123456", []),
        FakeSession::new("task-id-123456", []).into_subagent(),
    ]);
    assert_eq!(
        find_descriptor_by_id(&source, "123456").unwrap().id,
        "id-123456"
    );
}

#[test]
fn ambiguous_fragment_lists_candidates() {
    assert_eq!(
        find_descriptor_by_id(&create_source(&["abc-1", "abc-2"]), "abc")
            .unwrap_err()
            .to_string(),
        r#"ambiguous session selector: "other:abc" matches 2 sessions: abc-1, abc-2"#
    );
}

#[test]
fn unknown_fragment_is_not_found() {
    assert_eq!(
        find_descriptor_by_id(&create_source(&["abc"]), "x")
            .unwrap_err()
            .to_string(),
        "session not found: other:x"
    );
}

#[test]
fn largest_copy_of_external_session_is_selected() {
    let mut source = create_source(&["abc", "abc"]);
    source.sessions[0].descriptor.size_bytes = 9;
    assert_eq!(find_descriptor_by_id(&source, "abc").unwrap().size_bytes, 9);
}

#[test]
fn copies_of_native_session_are_ambiguous() {
    let source = create_source(&["abc", "abc"]).into_native();
    assert_matches!(
        find_descriptor_by_id(&source, "abc"),
        Err(SelectError::Ambiguous { .. })
    );
}

#[test]
fn latest_selector_ignores_other_projects() {
    let newer_session = FakeSession::new("newer", [])
        .with_cwd("/other")
        .with_updated_ms(START_MS + 1);
    let source = FakeSource::new([newer_session, FakeSession::new("local", [])]);
    let session = find_session(
        &source,
        SessionRequest::Latest {
            project: Path::new(PROJECT_PATH),
        },
    );
    assert_eq!(session.unwrap().descriptor.id, "local");
}
