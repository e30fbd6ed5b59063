//! The attribution rules, from recorded causes to timestamps.

use harness_history::audit::{NamedCount, inspect_session};
use serde_json::{Value, json};

use super::support::{
    TestSession, UNRECORDED_CAUSES, UNRECORDED_CONTEXT, create_action, create_failed_result,
    create_message, create_turn_end, create_turn_start, describe_attributions, write_segment,
};

fn attribute_events(events: &[Value]) -> Vec<String> {
    describe_attributions(&TestSession::new(events).create_replay())
}

/// Attributes one action in a turn that starts after messages from `ann` and `bob`.
fn attribute_action(context_message_ids: Value, caused_by: Value) -> String {
    let events = [
        create_message(1, "ann"),
        create_message(2, "bob"),
        create_turn_start(10, "t", context_message_ids),
        create_action(11, "t", caused_by),
    ];
    attribute_events(&events).concat()
}

#[test]
fn recorded_cause_overrides_turn_context_and_time() {
    assert_eq!(
        attribute_action(json!(["bob"]), json!(["ann"])),
        "explicit 1.00 [ann]"
    );
}

#[test]
fn empty_cause_list_overrides_turn_context() {
    assert_eq!(
        attribute_action(json!(["ann"]), json!([])),
        "recorded_no_cause 1.00 []"
    );
}

#[test]
fn missing_messages_lower_confidence_of_recorded_cause() {
    assert_eq!(
        attribute_action(UNRECORDED_CONTEXT, json!(["ann", "missing"])),
        "explicit 0.80 [ann] unresolved_reference"
    );
    assert_eq!(
        attribute_action(UNRECORDED_CONTEXT, json!(["missing"])),
        "explicit 0.50 [] unresolved_reference"
    );
}

#[test]
fn turn_context_overrides_time() {
    assert_eq!(
        attribute_action(json!(["ann"]), UNRECORDED_CAUSES),
        "turn_context 0.90 [ann]"
    );
}

#[test]
fn missing_message_lowers_confidence_of_turn_context() {
    assert_eq!(
        attribute_action(json!(["ann", "missing"]), UNRECORDED_CAUSES),
        "turn_context 0.70 [ann] unresolved_reference"
    );
}

#[test]
fn empty_turn_context_overrides_time() {
    assert_eq!(
        attribute_action(json!([]), UNRECORDED_CAUSES),
        "recorded_empty_context 0.90 []"
    );
}

#[test]
fn last_message_before_turn_is_the_fallback() {
    assert_eq!(
        attribute_action(UNRECORDED_CONTEXT, UNRECORDED_CAUSES),
        "temporal 0.60 [bob]"
    );
}

#[test]
fn action_before_any_message_is_unattributed() {
    let events = [
        create_turn_start(0, "t", UNRECORDED_CONTEXT),
        create_action(1, "t", UNRECORDED_CAUSES),
        create_message(2, "ann"),
    ];
    assert_eq!(attribute_events(&events), ["unattributed 0.00 []"]);
}

#[test]
fn messages_within_two_seconds_of_turn_are_contested() {
    let events = [
        create_message(7, "bob"),
        create_message(8, "cat"),
        create_message(9, "dan"),
        create_turn_start(10, "t", UNRECORDED_CONTEXT),
        create_action(11, "t", UNRECORDED_CAUSES),
    ];
    assert_eq!(attribute_events(&events), ["contested 0.30 [cat,dan]"]);
}

#[test]
fn message_cited_by_ended_turn_is_consumed() {
    let events = [
        create_message(1, "ann"),
        create_message(2, "bob"),
        create_turn_start(3, "first", json!(["bob"])),
        create_turn_end(4, "first"),
        create_turn_start(10, "second", UNRECORDED_CONTEXT),
        create_action(11, "second", UNRECORDED_CAUSES),
    ];
    assert_eq!(attribute_events(&events), ["temporal 0.60 [ann]"]);
}

#[test]
fn message_is_not_consumed_for_the_turn_that_cites_it() {
    let events = [
        create_message(1, "ann"),
        create_turn_start(10, "t", UNRECORDED_CONTEXT),
        create_action(11, "t", json!(["ann"])),
        create_action(12, "t", UNRECORDED_CAUSES),
        create_turn_end(13, "t"),
    ];
    assert_eq!(attribute_events(&events)[1], "temporal 0.60 [ann]");
}

#[test]
fn message_from_another_writer_lowers_temporal_confidence() {
    let session = TestSession::new(&[
        create_turn_start(10, "t", UNRECORDED_CONTEXT),
        create_action(11, "t", UNRECORDED_CAUSES),
    ]);
    write_segment(&session.directory, "chat", &[create_message(1, "ann")]);
    assert_eq!(
        describe_attributions(&session.create_replay()),
        ["temporal 0.40 [ann] cross_segment"]
    );
}

#[test]
fn message_during_turn_is_a_possible_conflict() {
    let events = [
        create_message(1, "ann"),
        create_turn_start(10, "t", json!(["ann"])),
        create_message(11, "bob"),
        create_action(12, "t", UNRECORDED_CAUSES),
    ];
    assert_eq!(
        attribute_events(&events),
        ["turn_context 0.90 [ann] arrived_mid_turn possible_conflict"]
    );
}

fn create_turn_with_failed_action() -> Vec<Value> {
    vec![
        create_message(1, "ann"),
        create_turn_start(10, "t", UNRECORDED_CONTEXT),
        create_action(11, "t", json!(["ann"])),
        create_failed_result(11, "t"),
    ]
}

#[test]
fn retry_inherits_cause_with_capped_confidence() {
    let mut events = create_turn_with_failed_action();
    events.push(create_action(13, "t", UNRECORDED_CAUSES));
    assert_eq!(
        attribute_events(&events)[1],
        "cascade 0.85 [ann] after_failed_action"
    );
}

#[test]
fn message_after_failure_prevents_inheritance() {
    let mut events = create_turn_with_failed_action();
    events.extend([
        create_message(12, "bob"),
        create_action(13, "t", UNRECORDED_CAUSES),
    ]);
    assert_eq!(
        attribute_events(&events)[1],
        "temporal 0.60 [ann] arrived_mid_turn possible_conflict"
    );
}

#[test]
fn long_retry_chain_inherits_contested_cause() {
    let mut events = vec![
        create_message(38, "cat"),
        create_message(39, "dan"),
        create_turn_start(40, "t", UNRECORDED_CONTEXT),
    ];
    for timestamp_seconds in 41..1041 {
        events.extend([
            create_action(timestamp_seconds, "t", UNRECORDED_CAUSES),
            create_failed_result(timestamp_seconds, "t"),
        ]);
    }
    let session = TestSession::new(&events);
    let replay = session.create_replay();
    let attributions = describe_attributions(&replay);
    assert_eq!(attributions[0], "contested 0.30 [cat,dan]");
    assert_eq!(
        attributions[1..],
        ["cascade 0.30 [cat,dan] after_failed_action inherited_contested"; 999]
    );
    assert_eq!(
        inspect_session(&replay).method_counts[1],
        NamedCount {
            name: "cascade",
            count: 999
        }
    );
}

#[test]
fn action_that_retries_itself_is_unattributed() {
    let events = [
        create_message(1, "ann"),
        create_turn_start(10, "t", UNRECORDED_CONTEXT),
        create_failed_result(11, "t"),
        create_action(11, "t", UNRECORDED_CAUSES),
    ];
    assert_eq!(
        attribute_events(&events),
        ["unattributed 0.00 [] cyclic_retry_chain"]
    );
}

#[test]
fn retry_of_cyclic_action_has_the_same_cause_in_every_replay() {
    let mut second_failure = create_failed_result(11, "t");
    second_failure["id"] = "second-failure".into();
    let session = TestSession::new(&[
        create_message(1, "ann"),
        create_turn_start(10, "t", UNRECORDED_CONTEXT),
        create_failed_result(11, "t"),
        create_action(11, "t", UNRECORDED_CAUSES),
        second_failure,
        create_action(12, "t", UNRECORDED_CAUSES),
    ]);
    // Each replay has new hash seeds.
    for _ in 0..20 {
        assert_eq!(
            describe_attributions(&session.create_replay())[1],
            "temporal 0.60 [ann]"
        );
    }
}
