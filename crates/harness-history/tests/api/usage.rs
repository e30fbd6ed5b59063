//! Usage totals, deduplication and prices.

use harness_core::Usage;
use harness_history::{PriceList, UsageGrouping, UsageReport, compute_usage};
use harness_session::{Source, UsageRecord};
use serde_json::json;

use crate::support::{FakeSession, FakeSource, START_MS, format_json};

/// Creates a request of 10 input and 5 output tokens.
fn create_request(key: u64) -> UsageRecord {
    UsageRecord {
        request_key: key,
        is_copy: false,
        is_native: false,
        timestamp_ms: START_MS,
        model: "model-a".into(),
        usage: Usage::from([10, 5, 0, 0]),
        cost: None,
    }
}

fn create_session(id: &str, requests: impl IntoIterator<Item = UsageRecord>) -> FakeSession {
    FakeSession::new(id, []).with_usage(requests)
}

fn create_prices() -> PriceList {
    let prices = json!({"model-a": {"input_cost_per_token": 0.25, "output_cost_per_token": 0.5}});
    PriceList {
        overrides: prices,
        ..PriceList::default()
    }
}

fn compute_report(
    sessions: impl IntoIterator<Item = FakeSession>,
    grouping: UsageGrouping,
) -> UsageReport {
    compute_usage(
        &FakeSource::new(sessions).create_catalog(),
        grouping,
        None,
        &create_prices(),
    )
    .unwrap()
}

fn compute_cost(request: UsageRecord) -> Option<f64> {
    compute_report([create_session("a", [request])], UsageGrouping::Model)
        .totals
        .cost_usd
}

fn list_row_keys(report: &UsageReport) -> Vec<&str> {
    report.rows.iter().map(|row| row.key.as_str()).collect()
}

#[test]
fn rows_are_sorted_by_tokens_and_name_unpriced_models() {
    let large_request = UsageRecord {
        model: "model-b".into(),
        usage: Usage::from([100, 0, 3, 2]),
        ..create_request(2)
    };
    let report = compute_report(
        [create_session("a", [create_request(1), large_request])],
        UsageGrouping::Model,
    );
    insta::assert_snapshot!(format_json(&report));
}

#[test]
fn days_are_sorted_chronologically() {
    let later_request = UsageRecord {
        timestamp_ms: START_MS + 86_400_000,
        usage: Usage::from([100, 0, 0, 0]),
        ..create_request(2)
    };
    let report = compute_report(
        [create_session("a", [later_request, create_request(1)])],
        UsageGrouping::Day,
    );
    let input_counts: Vec<_> = report
        .rows
        .iter()
        .map(|row| row.totals.input_tokens)
        .collect();
    assert_eq!(input_counts, [10, 100]);
}

#[test]
fn request_stored_in_two_sessions_counts_once() {
    let sessions = (0..2500)
        .map(|number: u64| create_session(&number.to_string(), [create_request(number % 2000)]));
    assert_eq!(
        compute_report(sessions, UsageGrouping::Day)
            .totals
            .output_tokens,
        2000 * 5
    );
}

#[test]
fn shared_request_belongs_to_the_oldest_session() {
    let parent = create_session("z-parent", [create_request(1)]);
    let report = compute_report(
        [parent.clone().into_later_copy("a-fork"), parent],
        UsageGrouping::Session,
    );
    assert_eq!(list_row_keys(&report), ["other:z-parent"]);
}

#[test]
fn known_copy_never_overrides_its_original() {
    let copy = create_session(
        "a-copy",
        [UsageRecord {
            is_copy: true,
            ..create_request(1)
        }],
    );
    let original = create_session("", [create_request(1)]).into_later_copy("original");
    assert_eq!(
        list_row_keys(&compute_report([copy, original], UsageGrouping::Session)),
        ["other:original"]
    );
}

#[test]
fn copy_is_excluded_while_another_agent_has_the_original() {
    let mut copy = create_session(
        "copy",
        [UsageRecord {
            is_copy: true,
            ..create_request(1)
        }],
    );
    copy.report.has_imported_usage = true;
    let source = FakeSource::new([copy]).into_native();
    let other_source = FakeSource::new([create_session("original", [create_request(1)])]);
    let catalog = source
        .create_catalog()
        .with_import_origins([&other_source as &dyn Source]);
    let report =
        compute_usage(&catalog, UsageGrouping::Agent, None, &PriceList::default()).unwrap();
    assert!(report.rows.is_empty());
}

#[test]
fn since_excludes_earlier_requests() {
    let earlier_request = UsageRecord {
        timestamp_ms: START_MS - 1,
        ..create_request(2)
    };
    let source = FakeSource::new([create_session("a", [earlier_request, create_request(1)])]);
    let report = compute_usage(
        &source.create_catalog(),
        UsageGrouping::Day,
        Some(START_MS),
        &PriceList::default(),
    );
    assert_eq!(report.unwrap().totals.input_tokens, 10);
}

#[test]
fn stored_cost_overrides_price_list() {
    assert_eq!(
        compute_cost(UsageRecord {
            cost: Some(0.125),
            ..create_request(1)
        }),
        Some(0.125)
    );
}

#[test]
fn price_list_overrides_stored_zero_cost() {
    assert_eq!(
        compute_cost(UsageRecord {
            cost: Some(0.0),
            ..create_request(1)
        }),
        Some(5.0)
    );
}

#[test]
fn price_lookup_falls_back_to_name_without_provider() {
    assert_eq!(
        compute_cost(UsageRecord {
            model: "lab/model-a".into(),
            ..create_request(1)
        }),
        Some(5.0)
    );
}

#[test]
fn request_with_unpriced_token_kind_has_no_cost() {
    assert_eq!(
        compute_cost(UsageRecord {
            usage: Usage::from([1, 1, 1, 0]),
            ..create_request(1)
        }),
        None
    );
}

#[test]
fn stored_zero_cost_without_price_is_unknown() {
    let request = UsageRecord {
        model: "model-b".into(),
        cost: Some(0.0),
        ..create_request(1)
    };
    assert_eq!(compute_cost(request), None);
}

#[test]
fn catalog_prices_a_native_request_only_if_its_provider_is_hosted() {
    for (model, is_native, expected_cost) in [
        ("claude-opus-4-8", false, Some(25.0)),
        ("anthropic/claude-opus-4-8", true, Some(25.0)),
        ("claude-opus-4-8", true, None),
        ("ollama/claude-opus-4-8", true, None),
        ("ollama/claude-opus-4-8", false, None),
    ] {
        let request = UsageRecord {
            model: model.into(),
            is_native,
            usage: Usage::from([0, 1_000_000, 0, 0]),
            ..create_request(1)
        };
        assert_eq!(compute_cost(request), expected_cost, "{model}");
    }
}

#[test]
fn totals_saturate() {
    let requests = [1, 2].map(|key| UsageRecord {
        usage: Usage::from([u64::MAX; 4]),
        ..create_request(key)
    });
    assert_eq!(
        compute_report([create_session("a", requests)], UsageGrouping::Agent)
            .totals
            .input_tokens,
        u64::MAX
    );
}
