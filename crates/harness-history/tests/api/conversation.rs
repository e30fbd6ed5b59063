//! The conversion of any session into a valid history.

use harness_core::{Block, Event, Message, Record, ToolCall, Usage};
use harness_history::Conversation;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::support::{
    FakeSession, FakeSource, create_call, create_prompt, create_reply, create_reply_with_usage,
    create_result, create_rewind,
};

fn read_conversation(events: impl IntoIterator<Item = Event>) -> Conversation {
    Conversation::from_session(
        &FakeSource::new([FakeSession::new("a", events)]).get_first_session(),
    )
}

fn list_records(conversation: &Conversation) -> Vec<Record> {
    conversation.iter_records().map(Result::unwrap).collect()
}

fn list_calls(conversation: &Conversation) -> Vec<ToolCall> {
    let mut calls = Vec::new();
    for record in &list_records(conversation) {
        if let Event::ModelReplied(reply) = &record.event {
            calls.extend(reply.iter_calls().cloned());
        }
    }
    calls
}

fn list_texts(records: &[Record]) -> Vec<String> {
    let texts = records
        .iter()
        .filter_map(|record| record.event.get_searchable_text());
    texts
        .map(|(_, text)| text.into_owned())
        .filter(|text| !text.is_empty())
        .collect()
}

#[test]
fn fragments_are_merged_and_each_call_is_followed_by_its_result() {
    let conversation = read_conversation([
        create_prompt("go"),
        create_reply("Looking."),
        create_call("a", "Read", json!({"path": "a"})),
        create_call("b", "Read", json!({"path": "b"})),
        create_result("b", "content of b"),
        create_reply_with_usage(
            Vec::new(),
            Usage {
                input_tokens: 10,
                output_tokens: 5,
                ..Usage::default()
            },
        ),
        create_reply("Done."),
    ]);
    let mut lines = list_records(&conversation)
        .into_iter()
        .map(|record| String::from_utf8(record.to_json().unwrap()).unwrap());
    insta::assert_snapshot!(lines.join("\n"));
}

#[test]
fn history_without_prompt_starts_with_placeholder() {
    let conversation = read_conversation([create_reply("Done.")]);
    assert_eq!(
        list_texts(&list_records(&conversation)),
        [Message::MISSING_HISTORY_PLACEHOLDER, "Done."]
    );
}

#[test]
fn rewound_prompt_is_omitted_and_counted() {
    let conversation = read_conversation([
        create_prompt("first"),
        create_prompt("abandoned"),
        create_rewind(1),
    ]);
    assert_eq!(list_texts(&list_records(&conversation)), ["first"]);
    assert_eq!(conversation.omissions, ["1 rewound prompt"]);
}

#[test]
fn call_in_reply_is_not_repeated_by_its_invocation() {
    let reply = create_reply_with_usage(
        vec![Block::Call(ToolCall::new("c", "Read", json!({})))],
        Usage::default(),
    );
    let conversation = read_conversation([
        create_prompt("go"),
        reply,
        create_call("c", "Read", json!({})),
    ]);
    assert_eq!(list_calls(&conversation).len(), 1);
}

#[test]
fn reused_call_id_gets_distinct_ids_and_results_in_order() {
    let call = create_call("c", "Read", json!({}));
    let conversation = read_conversation([
        create_prompt("go"),
        call.clone(),
        create_result("c", "one"),
        call,
        create_result("c", "two"),
    ]);
    let calls = list_calls(&conversation);
    assert_ne!(calls[0].id, calls[1].id);
    assert_eq!(
        list_texts(&list_records(&conversation)),
        ["go", "one", "two"]
    );
}

#[test]
fn tool_names_are_valid_for_every_provider() {
    let calls =
        ["mcp.web/fetch-é", "", &"x".repeat(99)].map(|name| create_call(name, name, json!({})));
    let conversation = read_conversation(calls);
    let names: Vec<_> = list_calls(&conversation)
        .into_iter()
        .map(|call| call.name)
        .collect();
    assert_eq!(names, ["mcp_web_fetch-_", "unknown_tool", &"x".repeat(64)]);
}

#[test]
fn arguments_are_always_an_object() {
    let conversation = read_conversation([create_call("c", "Read", Value::Null)]);
    assert_eq!(list_calls(&conversation)[0].args, json!({}));
}

#[test]
fn cursor_selects_only_records_appended_after_it() {
    let mut events = vec![
        create_prompt("first"),
        create_call("c", "Read", json!({})),
        create_result("c", "content"),
    ];
    let cursor = read_conversation(events.clone()).get_end_cursor();
    events.extend([create_reply("Done."), create_prompt("second")]);
    assert_eq!(
        list_texts(
            &read_conversation(events)
                .read_records_after(cursor)
                .unwrap()
        ),
        ["Done.", "second"]
    );
}
