//! Checks that a session's events are complete and consistent.
//!
//! For a hansard directory, a problem that hansard itself does not detect is only a warning, so
//! that both programs exit with the same status.

mod pairing;
pub mod sequence;

use harness_session::{IntegrityReport, Problem, ProblemCode};
use serde::Serialize;

use self::pairing::{check_pairing, find_unmatched_ids};
use self::sequence::{check_footer, check_sequence};
use super::attribution::report::AttributionMarker;
use super::attribution::resolver::AttributionResolver;
use super::corrections::{Corrections, apply_corrections};
use super::event_order::EventOrder;
use super::index::AuditIndex;
use super::indexed_event::EventIndex;
use super::schema::EventKind;

const REPORT_VERSION: u32 = 1;
const COMMON_CHECKS: [&str; 5] = [
    "readable lines",
    "turns",
    "references",
    "results of calls",
    "corrections",
];
const NATIVE_CHECKS: [&str; 3] = ["sequence numbers", "hash chain", "JSON files"];
const HANSARD_CHECKS: [&str; 2] = ["sequence numbers", "writers"];

/// The result of [`verify_session`]. It serializes as hansard's report, with additional keys.
#[derive(Debug, Serialize)]
pub struct Verification {
    #[serde(rename = "hansard_verify_version")]
    report_version: u32,
    /// The path of the directory or log.
    #[serde(rename = "session_dir")]
    pub display_path: String,
    /// Whether `findings` is empty.
    #[serde(rename = "ok")]
    pub is_valid: bool,
    /// The number of files, which is 1 for a converted session.
    pub segment_count: usize,
    /// The number of files that end with a `writer.end` event.
    #[serde(rename = "footers_ok")]
    pub footer_count: usize,
    /// The number of cited message ids that are in the session.
    #[serde(rename = "resolved_references")]
    pub resolved_reference_count: usize,
    /// The number of cited message ids that are not in the session.
    #[serde(rename = "unresolved_references")]
    pub unresolved_reference_count: usize,
    /// `findings` as text, which is the form that hansard reports.
    #[serde(rename = "problems")]
    pub finding_messages: Vec<String>,
    /// The problems that make the session invalid.
    pub findings: Vec<Problem>,
    /// The problems that do not.
    pub warnings: Vec<Problem>,
    /// The number of events that were indexed.
    pub event_count: usize,
    /// The names of the checks that ran.
    #[serde(rename = "checked")]
    pub check_names: Vec<&'static str>,
    /// The last hash of the chain, for a native log.
    #[serde(rename = "head", skip_serializing_if = "Option::is_none")]
    pub head_hash: Option<String>,
}

#[derive(Default)]
struct ReferenceCounts {
    resolved_count: usize,
    unresolved_count: usize,
    first_unresolved_index: Option<EventIndex>,
}

/// Runs every check on `index`. `integrity_report` is the store's result for a native session.
pub fn verify_session(
    mut index: AuditIndex,
    integrity_report: Option<IntegrityReport>,
) -> Verification {
    let integrity_report = integrity_report.unwrap_or_default();
    let mut findings = std::mem::take(&mut index.read_problems);
    findings.extend(integrity_report.problems);
    let mut warnings = std::mem::take(&mut index.warnings);
    let mut check_names = COMMON_CHECKS.to_vec();
    if integrity_report.head_hash.is_some() {
        check_names.extend(NATIVE_CHECKS);
    }

    let mut footer_count = 0;
    let pairing_report = check_pairing(&index);
    if index.is_hansard_directory() {
        check_names.extend(HANSARD_CHECKS);
        footer_count = check_segments(&index, &mut findings);
        warnings.extend(pairing_report.errors);
    } else {
        findings.extend(pairing_report.errors);
    }
    warnings.extend(pairing_report.warnings);

    let reference_counts = count_references(&index);
    let corrections = apply_corrections(&mut index);
    if let Some(event_index) = reference_counts.first_unresolved_index {
        findings.push(create_reference_problem(&index, &corrections, event_index));
    }
    warnings.extend(corrections.list_rejection_problems(&index));
    findings.extend(index.find_table_problem());

    Verification {
        report_version: REPORT_VERSION,
        is_valid: findings.is_empty(),
        segment_count: index.segments.get_segment_count(),
        footer_count,
        resolved_reference_count: reference_counts.resolved_count,
        unresolved_reference_count: reference_counts.unresolved_count,
        finding_messages: findings.iter().map(Problem::to_string).collect(),
        findings,
        warnings,
        event_count: index.get_events().get_event_count(),
        check_names,
        head_hash: integrity_report.head_hash,
        display_path: index.display_path,
    }
}

/// Appends the problems of each segment file to `findings`. Returns the number of footers.
fn check_segments(index: &AuditIndex, findings: &mut Vec<Problem>) -> usize {
    if index.segments.get_segment_count() == 0 {
        let message = "the directory has no *.jsonl files";
        findings.push(Problem::from_code(
            ProblemCode::NoSegments,
            &index.display_path,
            None,
            message,
        ));
    }
    let mut footer_count = 0;
    for (segment_index, segment_range) in index.iter_segment_ranges().enumerate() {
        findings.extend(check_sequence(index, segment_range.clone()));
        match check_footer(index, segment_index, segment_range) {
            Some(problem) => findings.push(problem),
            None => footer_count += 1,
        }
    }
    footer_count
}

fn count_references(index: &AuditIndex) -> ReferenceCounts {
    let events = index.get_events();
    let missing_ids = find_unmatched_ids(
        events.iter_events().rev(),
        |event| events.iter_cited_ids(event),
        |event| (event.kind == EventKind::Message).then_some(event.id),
    );
    let mut counts = ReferenceCounts::default();
    for event in events.iter_events() {
        for cited_id in events.iter_cited_ids(&event) {
            if missing_ids.contains(&cited_id) {
                counts.unresolved_count += 1;
                counts.first_unresolved_index.get_or_insert(event.index);
            } else {
                counts.resolved_count += 1;
            }
        }
    }
    counts
}

/// Reports, at `first_unresolved_index`, how many attributions depend on a missing message.
fn create_reference_problem(
    index: &AuditIndex,
    corrections: &Corrections,
    first_unresolved_index: EventIndex,
) -> Problem {
    let events = index.get_events();
    let resolver = AttributionResolver::new(events, &EventOrder::from_writers(index), corrections);
    let affected_count = events
        .iter_events()
        .filter(|event| event.kind.is_attributable())
        .map(|event| resolver.resolve_cause(&event))
        .filter(|cause| {
            cause
                .markers
                .contains(&AttributionMarker::UnresolvedReference)
        })
        .count();
    index.create_problem(
        ProblemCode::UnresolvedReference,
        &events.get_event(first_unresolved_index),
        format!("{affected_count} attributed actions cite a message that is not in this session"),
    )
}
