//! Listings, their filters and their order.

use std::path::Path;

use harness_history::{SearchPattern, SessionFilter, SessionListing, search_sessions};
use harness_secrets::Masker;
use harness_session::Problem;

use crate::support::{
    FakeSession, FakeSource, PROJECT_PATH, START_MS, create_message, create_prompt, format_json,
};

fn create_session(id: &str) -> FakeSession {
    FakeSession::new(id, [create_prompt("go")])
}

fn list_sessions(source: &FakeSource, filter: &SessionFilter<'_>) -> SessionListing {
    source
        .create_catalog()
        .list_headers(filter, &Masker::default())
}

fn list_session_ids(source: &FakeSource, filter: &SessionFilter<'_>) -> Vec<String> {
    list_sessions(source, filter)
        .headers
        .into_iter()
        .map(|header| header.session_id)
        .collect()
}

fn read_title(session: FakeSession) -> String {
    list_sessions(&FakeSource::new([session]), &SessionFilter::default())
        .headers
        .remove(0)
        .title
}

/// Creates more sessions than are sorted at once, with many equal times. One in 50 has `rare`.
fn create_large_source() -> FakeSource {
    FakeSource::new((0..2500).map(|number: u64| {
        let prompt = if number.is_multiple_of(50) {
            "rare"
        } else {
            "common"
        };
        FakeSession::new(&number.to_string(), [create_prompt(prompt)])
            .with_updated_ms(number * 7919 % 2000)
    }))
}

#[test]
fn header_serializes_with_stable_keys() {
    let listing = list_sessions(
        &FakeSource::new([create_session("a")]),
        &SessionFilter::default(),
    );
    insta::assert_snapshot!(format_json(&listing.headers));
}

#[test]
fn newest_session_is_first_and_ties_sort_by_id() {
    let source = FakeSource::new([
        create_session("b"),
        create_session("a"),
        create_session("c").with_updated_ms(START_MS + 1),
    ]);
    assert_eq!(
        list_session_ids(&source, &SessionFilter::default()),
        ["c", "a", "b"]
    );
}

#[test]
fn old_sessions_are_excluded_and_counted() {
    let source = FakeSource::new([
        create_session("new"),
        create_session("old").with_updated_ms(START_MS - 1),
    ]);
    let filter = SessionFilter {
        since_ms: Some(START_MS),
        ..SessionFilter::default()
    };
    assert_eq!(list_session_ids(&source, &filter), ["new"]);
    assert_eq!(list_sessions(&source, &filter).too_old_count, 1);
}

#[test]
fn project_filter_compares_path_components() {
    let source = FakeSource::new([
        create_session("inside").with_cwd("/work/app/src"),
        create_session("outside").with_cwd("/work/apple"),
    ]);
    let filter = SessionFilter {
        project: Some(Path::new(PROJECT_PATH)),
        ..SessionFilter::default()
    };
    assert_eq!(list_session_ids(&source, &filter), ["inside"]);
}

#[test]
fn subagents_are_listed_only_on_request() {
    let source = FakeSource::new([create_session("child").into_subagent()]);
    assert!(list_session_ids(&source, &SessionFilter::default()).is_empty());
    let filter = SessionFilter {
        include_subagents: true,
        ..SessionFilter::default()
    };
    assert_eq!(list_session_ids(&source, &filter), ["child"]);
}

#[test]
fn unreadable_session_is_reported_instead_of_listed() {
    let problem = Problem::from_read_error("a.jsonl", "permission denied");
    let mut session = create_session("a");
    session.report.problems.push(problem.clone());
    let source = FakeSource::new([session]);
    let catalog = source.create_catalog();
    assert!(
        catalog
            .list_headers(&SessionFilter::default(), &Masker::default())
            .headers
            .is_empty()
    );
    assert_eq!(catalog.into_diagnostics().problems, [problem]);
}

#[test]
fn stored_title_overrides_first_prompt() {
    let mut session = create_session("a");
    session.descriptor.metadata.title = Some("stored".into());
    assert_eq!(read_title(session), "stored");
}

#[test]
fn title_without_prompt_is_first_command_with_arguments() {
    let events = ["/model", "/review a.rs", "/review b.rs"].map(create_message);
    assert_eq!(read_title(FakeSession::new("a", events)), "/review a.rs");
}

#[test]
fn title_is_masked() {
    let title = read_title(FakeSession::new("a", [create_prompt("PASSWORD=swordfish")]));
    assert!(title.starts_with("PASSWORD=[REDACTED:"), "{title}");
}

#[test]
fn limited_listing_is_prefix_of_full_listing() {
    let source = create_large_source();
    let filter = SessionFilter {
        limit: Some(40),
        ..SessionFilter::default()
    };
    assert_eq!(
        list_session_ids(&source, &filter),
        list_session_ids(&source, &SessionFilter::default())[..40]
    );
}

#[test]
fn limited_search_is_prefix_of_full_search() {
    let source = create_large_source();
    for query in ["rare", "common"] {
        let pattern = SearchPattern::from_literal(query).unwrap();
        let run_search = |limit| {
            let filter = SessionFilter {
                limit,
                ..SessionFilter::default()
            };
            let role = None;
            search_sessions(
                &source.create_catalog(),
                &pattern,
                role,
                &filter,
                &Masker::default(),
            )
        };
        assert_eq!(
            format_json(&run_search(Some(40))),
            format_json(&&run_search(None)[..40]),
            "{query}"
        );
    }
}
