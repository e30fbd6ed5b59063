//! The consistency checks.

use harness_history::audit::{AuditIndex, Verification, read_hansard_directory, verify_session};
use harness_session::ProblemCode;
use serde_json::{Value, json};

use super::support::{
    TestSession, UNRECORDED_CAUSES, UNRECORDED_CONTEXT, convert_session, create_action,
    create_footer, create_message, create_running_writer_header, create_turn_end,
    create_turn_start, list_problem_codes, read_fixture,
};
use crate::support::{self, FakeSession, create_call, create_prompt, format_json};

fn verify_index(index: AuditIndex) -> Verification {
    let integrity_report = None;
    verify_session(index, integrity_report)
}

fn verify_events(events: &[Value]) -> Verification {
    verify_index(TestSession::new(events).read_index())
}

/// Verifies a segment whose events have the given sequence numbers.
fn verify_sequence(sequence_numbers: [i64; 3]) -> Vec<String> {
    let mut events = [
        create_message(1, "ann"),
        create_message(2, "bob"),
        create_footer(),
    ];
    for (event, seq) in events.iter_mut().zip(sequence_numbers) {
        event["seq"] = seq.into();
    }
    verify_events(&events).finding_messages
}

fn create_unfinished_session() -> FakeSession {
    FakeSession::new(
        "s",
        [create_prompt("go"), create_call("c", "Bash", json!({}))],
    )
}

#[test]
fn verifies_fixture() {
    insta::assert_snapshot!(format_json(&verify_index(read_fixture())));
}

#[test]
fn sequence_gap_is_reported_as_a_range() {
    assert_eq!(
        verify_sequence([1, 3, 3_000_000]),
        ["w.jsonl:2: missing seq: 2, 4 to 2999999 [seq_gap]"]
    );
}

#[test]
fn repeated_sequence_number_is_reported() {
    assert_eq!(
        verify_sequence([1, 1, 2]),
        ["w.jsonl:2: repeated seq: 1 [duplicate_seq]"]
    );
}

#[test]
fn descending_sequence_number_is_reported() {
    assert_eq!(
        verify_sequence([2, 1, 3]),
        ["w.jsonl:2: seq 1 follows 2 [seq_order]"]
    );
}

#[test]
fn segment_without_footer_is_invalid() {
    let verification = verify_events(&[create_message(1, "ann")]);
    assert_eq!(
        list_problem_codes(&verification.findings),
        [ProblemCode::WriterNeverEnded]
    );
    assert_eq!(verification.footer_count, 0);
    assert!(!verification.is_valid);
}

#[test]
fn running_writer_is_distinguished_from_crashed_writer() {
    assert_eq!(
        list_problem_codes(&verify_events(&[create_running_writer_header()]).findings),
        [ProblemCode::WriterRunning]
    );
}

#[test]
fn directory_without_segments_is_invalid() {
    let directory = tempfile::tempdir().unwrap();
    let verification = verify_index(read_hansard_directory(directory.path()).unwrap());
    assert_eq!(
        list_problem_codes(&verification.findings),
        [ProblemCode::NoSegments]
    );
}

#[test]
fn events_are_paired_in_any_order() {
    let verification = verify_events(&[
        create_turn_end(1, "t"),
        create_action(3, "t", UNRECORDED_CAUSES),
        create_turn_start(4, "t", json!(["ann"])),
        create_message(5, "ann"),
    ]);
    assert_eq!(
        list_problem_codes(&verification.warnings),
        [ProblemCode::CallWithoutResult]
    );
    assert_eq!(verification.unresolved_reference_count, 0);
}

#[test]
fn unended_hansard_turn_is_only_a_warning() {
    let verification = verify_events(&[
        create_turn_start(4, "t", UNRECORDED_CONTEXT),
        create_footer(),
    ]);
    assert_eq!(
        list_problem_codes(&verification.warnings),
        [ProblemCode::TurnNeverEnded]
    );
    assert!(verification.is_valid);
}

#[test]
fn missing_cited_message_is_a_finding() {
    let verification = verify_events(&[create_turn_start(4, "t", json!(["ann"])), create_footer()]);
    assert_eq!(verification.unresolved_reference_count, 1);
    assert_eq!(
        list_problem_codes(&verification.findings),
        [ProblemCode::UnresolvedReference]
    );
}

#[test]
fn duplicate_id_is_reported_at_its_second_occurrence() {
    let verification = verify_events(&[
        create_action(3, "t", UNRECORDED_CAUSES),
        create_action(3, "t", UNRECORDED_CAUSES),
    ]);
    assert_eq!(
        list_problem_codes(&verification.warnings),
        [ProblemCode::CallWithoutResult, ProblemCode::DuplicateId]
    );
    assert_eq!(verification.unresolved_reference_count, 0);
}

#[test]
fn event_of_another_writer_is_a_warning() {
    let mut message = create_message(2, "bob");
    message["w"] = "other".into();
    assert_eq!(
        list_problem_codes(&verify_events(&[create_message(1, "ann"), message]).warnings),
        [ProblemCode::WrongWriter]
    );
}

#[test]
fn unfinished_native_turn_is_invalid_and_points_to_log_lines() {
    assert_eq!(
        verify_index(convert_session("harness", &create_unfinished_session())).finding_messages,
        [
            "s.jsonl:1: this turn never ended [turn_never_ended]",
            "s.jsonl:2: this call has no result, and may have run [call_without_result]",
        ]
    );
}

#[test]
fn running_native_turn_is_valid() {
    let mut index = convert_session("harness", &create_unfinished_session());
    index.is_running = true;
    let verification = verify_index(index);
    assert_eq!(
        list_problem_codes(&verification.warnings),
        [ProblemCode::TurnRunning]
    );
    assert!(verification.is_valid);
}

#[test]
fn session_resumed_after_crash_is_valid() {
    let session = FakeSession::new(
        "s",
        [
            create_prompt("crashed"),
            create_prompt("resumed"),
            support::create_completed_turn_end(),
        ],
    );
    let verification = verify_index(convert_session("harness", &session));
    assert_eq!(
        list_problem_codes(&verification.warnings),
        [ProblemCode::TurnNeverEnded]
    );
    assert!(verification.is_valid);
}
