//! The application and the rejection of corrections.

use harness_history::audit::{
    AuditError, CorrectionError, Replay, ReplayOptions, ReplayView, check_correction,
};
use serde_json::Value::Null;
use serde_json::{Value, json};

use super::support::{
    TestSession, UNRECORDED_CONTEXT, create_action, create_correction, create_event,
    create_message, create_turn_start, describe_attributions, list_events,
};

fn create_session(corrections: &[Value]) -> TestSession {
    let events = [
        create_message(1, "ann"),
        create_message(2, "bob"),
        create_turn_start(10, "t", UNRECORDED_CONTEXT),
        create_action(11, "t", json!(["ann"])),
        create_event(12, "metric", "custom.metric", json!({})),
    ];
    TestSession::new(&[&events, corrections].concat())
}

fn find_rejection(target_id: &str, field: &str, value: &Value) -> Option<CorrectionError> {
    let session = create_session(&[create_correction("c", "ann", "text", json!("new"))]);
    match check_correction(&session.read_index(), target_id, field, value) {
        Ok(()) => None,
        Err(AuditError::InvalidCorrection(error)) => Some(error),
        Err(error) => panic!("unexpected error: {error}"),
    }
}

#[test]
fn last_correction_applies_and_previous_values_are_listed() {
    let session = create_session(&[
        create_correction("c1", "ann", "text", json!("second")),
        create_correction("c2", "ann", "text", json!(3)),
    ]);
    let message = &list_events(&session.create_replay())[0];
    assert_eq!(message["text"], 3);
    assert_eq!(message["corrections"][0]["previous"], "hi");
    assert_eq!(message["corrections"][1]["previous"], "second");
}

#[test]
fn corrected_author_changes_attribution() {
    let session = create_session(&[create_correction("c", "ann", "user_id", json!("cat"))]);
    assert_eq!(
        describe_attributions(&session.create_replay()),
        ["explicit 1.00 [cat] via_correction"]
    );
}

#[test]
fn removed_cause_falls_back_to_time() {
    let session = create_session(&[create_correction("c", "a11", "caused_by", Null)]);
    assert_eq!(
        describe_attributions(&session.create_replay()),
        ["temporal 0.60 [bob] via_correction"]
    );
}

#[test]
fn corrected_text_does_not_mark_attribution() {
    let session = create_session(&[create_correction("c", "ann", "text", json!("new"))]);
    assert_eq!(
        describe_attributions(&session.create_replay()),
        ["explicit 1.00 [ann]"]
    );
}

#[test]
fn raw_view_ignores_corrections() {
    let session = create_session(&[create_correction("c", "ann", "user_id", json!("cat"))]);
    let options = ReplayOptions {
        view: ReplayView::Raw,
        user: None,
    };
    let replay = Replay::from_index(session.read_index(), options).unwrap();
    assert_eq!(describe_attributions(&replay), ["explicit 1.00 [ann]"]);
}

#[test]
fn correction_of_payload_field_is_accepted() {
    assert_eq!(find_rejection("a11", "caused_by", &json!(["bob"])), None);
}

#[test]
fn unknown_target_is_rejected() {
    assert_eq!(
        find_rejection("missing", "text", &Null),
        Some(CorrectionError::UnknownTarget)
    );
}

#[test]
fn correction_of_correction_is_rejected() {
    assert_eq!(
        find_rejection("c", "reason", &Null),
        Some(CorrectionError::TargetIsCorrection)
    );
}

#[test]
fn correction_of_event_without_fields_is_rejected() {
    assert_eq!(
        find_rejection("metric", "text", &Null),
        Some(CorrectionError::TargetHasNoFields)
    );
}

#[test]
fn correction_of_envelope_field_is_rejected() {
    assert_eq!(
        find_rejection("ann", "ts", &json!(1)).unwrap().to_string(),
        "the event has no field `ts`; its fields are: user_id, text, client_ts, redacted"
    );
}

#[test]
fn cause_that_is_not_a_list_of_strings_is_rejected() {
    assert_eq!(
        find_rejection("a11", "caused_by", &json!([1])),
        Some(CorrectionError::InvalidIdList { field: "caused_by" })
    );
}
