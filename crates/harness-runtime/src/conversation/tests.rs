//! The messages that specific logs fold to.

use harness_core::{
    Compaction, DecisionSource, Event, Message, Record, StopReason, ToolCall, Usage,
};
use serde_json::json;

use super::state::Conversation;
use super::stored_text::INTERRUPTED_CALL_MESSAGE;
use crate::test_support::{create_prompt_event, create_records, create_reply};

fn fold_records(records: Vec<Record>) -> Conversation {
    let mut conversation = Conversation::from_records(records);
    conversation.dequeue_messages(u64::MAX);
    conversation
}

fn list_texts(records: Vec<Record>) -> Vec<String> {
    let get_text = |message: &Message| match message {
        Message::User { text, .. } | Message::ToolResult { output: text, .. } => text.clone(),
        Message::Assistant(reply) => reply.join_text(),
    };
    let conversation = fold_records(records);
    conversation.get_messages().iter().map(get_text).collect()
}

fn create_call_reply_event() -> Event {
    let call = ToolCall::new("call", "Bash", json!({}));
    Event::ModelReplied(Box::new(create_reply("reply", [call])))
}

#[test]
fn context_precedes_its_prompt() {
    let context = Event::ContextAdded {
        text: "context".into(),
    };
    let records = create_records([create_prompt_event("prompt"), context]);
    assert_eq!(list_texts(records), ["context", "prompt"]);
}

#[test]
fn message_during_a_call_follows_the_result() {
    let records = create_records([
        create_prompt_event("prompt"),
        create_call_reply_event(),
        Event::MessageReceived {
            text: "message".into(),
        },
        Event::from_tool_result("Bash", "call", "result".into(), true),
    ]);
    assert_eq!(
        list_texts(records),
        ["prompt", "reply", "result", "message"]
    );
}

#[test]
fn call_without_a_result_is_closed_as_interrupted() {
    let records = create_records([create_prompt_event("prompt"), create_call_reply_event()]);
    assert_eq!(
        list_texts(records),
        ["prompt", "reply", INTERRUPTED_CALL_MESSAGE]
    );
}

#[test]
fn prompt_of_a_second_author_is_labelled() {
    let mut records = create_records([create_prompt_event("first"), create_prompt_event("second")]);
    records[1].author = "bob".into();
    assert_eq!(list_texts(records), ["first", "[from bob] second"]);
}

#[test]
fn stop_notice_follows_the_interrupted_prompt() {
    let completion = Event::TurnCompleted {
        stop_reason: StopReason::Interrupted,
        estimated_usage: Usage::default(),
        error: None,
    };
    let texts = list_texts(create_records([create_prompt_event("prompt"), completion]));
    assert!(
        texts[1].starts_with("[The user stopped that turn."),
        "{texts:?}"
    );
}

#[test]
fn denial_reason_is_retained_as_an_instruction() {
    let denial = Event::PermissionDenied {
        tool_name: "Bash".into(),
        reason: "the user said no: use make".into(),
        call_id: "call".into(),
        decided_by: DecisionSource::User("ada".into()),
    };
    let records = create_records([
        create_prompt_event("prompt"),
        create_call_reply_event(),
        denial,
    ]);
    assert_eq!(
        fold_records(records).list_prompts(),
        ["prompt", "[Of a Bash call] the user said no: use make"]
    );
}

#[test]
fn compaction_keeps_the_prompts_queued_after_its_range() {
    let compaction = Compaction {
        through_seq: 1,
        ..Compaction::default()
    };
    let records = create_records([
        create_prompt_event("compacted"),
        create_prompt_event("queued"),
        Event::Compacted(Box::new(compaction)),
    ]);
    assert_eq!(list_texts(records)[1..], ["queued"]);
}
