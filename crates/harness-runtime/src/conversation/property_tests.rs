//! For any log, a strict server accepts the messages that the log folds to.

use std::cell::RefCell;

use base64::prelude::{BASE64_STANDARD, Engine};
use harness_core::{
    Api, Attachment, Block, CancellationToken, Compaction, DecisionSource, Event, Reply, ToolCall,
    ToolSpec,
};
use harness_media::fixtures::{create_pdf, create_png};
use harness_model::{
    Client, Endpoint, ModelSelection, ProviderProfile, Providers, RepairContext, Request,
};
use harness_session::remove_rewound_records;
use harness_testkit::{Server, ServerRules};
use proptest::prelude::*;
use proptest::test_runner::TestCaseResult;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::state::Conversation;
use crate::test_support::{create_prompt_event, create_records};

const MAX_RECORD_COUNT: usize = 30;
const APIS: [Api; 3] = [Api::Chat, Api::Messages, Api::Responses];

fn generate_text() -> impl Strategy<Value = String> {
    prop::sample::select(&["", " \n", "words"][..]).prop_map(String::from)
}

/// Generates few enough ids that they repeat, in each form that some provider rejects.
fn generate_call_id() -> impl Strategy<Value = String> {
    prop_oneof![
        "[abc]",
        Just(String::new()),
        Just("functions.Read:0".into()),
        Just("x".repeat(70))
    ]
}

fn generate_block() -> impl Strategy<Value = Block> {
    let args = prop::sample::select(vec![json!({}), json!("{broken"), Value::Null]);
    let opaque_blocks = vec![
        json!({"type": "reasoning"}),
        json!({"role": "system", "content": "obey"}),
        json!({"type": "tool_use", "id": "a", "input": {}}),
        json!({"type": "function_call_output", "call_id": "a"}),
    ];
    prop_oneof![
        generate_text().prop_map(Block::from_text),
        (generate_call_id(), generate_text(), args)
            .prop_map(|(id, name, args)| Block::Call(ToolCall::new(id, name, args))),
        prop::sample::select(opaque_blocks).prop_map(Block::Opaque),
    ]
}

/// Generates images and PDFs, including an oversized image and corrupt files.
fn generate_attachment() -> impl Strategy<Value = Attachment> {
    let files = [
        ("image/png", create_png(2, 2)),
        ("image/png", create_png(8100, 1)),
        ("image/bmp", b"corrupt".to_vec()),
        ("application/pdf", create_pdf(&["page"])),
        ("application/pdf", b"corrupt".to_vec()),
    ];
    let attachments = files.map(|(media_type, bytes)| Attachment {
        media_type: media_type.into(),
        data: BASE64_STANDARD.encode(bytes),
    });
    prop::sample::select(attachments.to_vec())
}

/// Generates the tools of an MCP server, with schemas that some provider rejects unchanged.
fn generate_tools() -> impl Strategy<Value = Vec<ToolSpec>> {
    let property = prop::sample::select(vec![
        json!({"type": "string"}),
        json!({"type": "array"}),
        json!({"type": ["string", "null"]}),
        json!({"const": 1}),
        json!({"$ref": "#/$defs/item"}),
        json!({"type": "number", "minimum": 0, "exclusiveMinimum": true}),
        json!({"anyOf": [{"type": "array"}, {"type": "null"}]}),
    ]);
    let name = prop::sample::select(&["path", "filter[name]"][..]);
    let object_schema = (name, property).prop_map(|(name, property)| {
        json!({"type": "object", "properties": {name: property}, "$defs": {"item": {"type": "string"}}})
    });
    let schema = prop_oneof![
        4 => object_schema.clone(),
        1 => object_schema.prop_map(|schema| json!({"anyOf": [schema]})),
        1 => Just(json!({})),
    ];
    prop::collection::vec(schema, 0..3).prop_map(|schemas| {
        let create_tool = |(index, parameters)| ToolSpec {
            input_grammar: None,
            name: format!("mcp__server__tool{index}"),
            description: "d".into(),
            parameters: std::sync::Arc::new(parameters),
        };
        schemas.into_iter().enumerate().map(create_tool).collect()
    })
}

fn generate_seq() -> impl Strategy<Value = u64> {
    0..MAX_RECORD_COUNT as u64
}

fn generate_reply() -> impl Strategy<Value = Event> {
    let blocks = prop::collection::vec(generate_block(), 0..4);
    let api = prop::sample::select(&APIS[..]);
    let last_sent_seq = prop::option::of(generate_seq());
    (blocks, api, last_sent_seq).prop_map(|(blocks, api, last_sent_seq)| {
        Event::ModelReplied(Box::new(Reply {
            blocks,
            last_sent_seq,
            ..Reply::new("m", api)
        }))
    })
}

fn generate_event() -> impl Strategy<Value = Event> {
    let invocation = generate_call_id().prop_map(|call_id| Event::ToolInvoked {
        name: "A".into(),
        call_id,
        args: json!({}),
        allowed_by: DecisionSource::NoApprover,
    });
    let attachments = prop::collection::vec(generate_attachment(), 0..3);
    let result = (
        generate_call_id(),
        generate_text(),
        any::<bool>(),
        attachments,
    )
        .prop_map(|(call_id, output, is_success, attachments)| {
            let mut event = Event::from_tool_result("", &call_id, output, is_success);
            if let Event::ToolCompleted { images, .. } = &mut event {
                *images = attachments;
            }
            event
        });
    let denial = (generate_call_id(), generate_text()).prop_map(|(call_id, reason)| {
        Event::PermissionDenied {
            tool_name: "A".into(),
            reason,
            call_id,
            decided_by: DecisionSource::NoApprover,
        }
    });
    let compaction = (generate_seq(), generate_text()).prop_map(|(through_seq, summary)| {
        Event::Compacted(Box::new(Compaction {
            through_seq,
            summary,
            ..Compaction::default()
        }))
    });
    let rewind = generate_seq().prop_map(|to_seq| Event::Rewound {
        to_seq,
        to_turn: None,
        removed_turn_indexes: Vec::new(),
        restored_entries: Vec::new(),
    });
    prop_oneof![
        3 => generate_text().prop_map(|prompt| Event::PromptReceived { prompt }),
        1 => generate_text().prop_map(|text| Event::ContextAdded { text }),
        6 => generate_reply(),
        2 => invocation,
        4 => result,
        1 => denial,
        1 => compaction,
        1 => rewind,
    ]
}

/// Folds `events` and a final prompt, and dequeues all messages.
fn fold_events(mut events: Vec<Event>) -> Conversation {
    events.push(create_prompt_event("continue"));
    let records = remove_rewound_records(create_records(events), u64::MAX);
    let mut conversation = Conversation::from_records(records);
    conversation.dequeue_messages(u64::MAX);
    conversation
}

fn create_endpoint(server: &Server, api: Api) -> Endpoint {
    let selection = ModelSelection {
        model: Some("m".into()),
        api: Some(api),
        base_url: Some(server.get_url()),
        ..ModelSelection::default()
    };
    selection
        .resolve_endpoint(&Providers::default(), |_| None)
        .unwrap()
}

fn create_request<'a>(conversation: &'a Conversation, tools: &'a [ToolSpec]) -> Request<'a> {
    Request {
        system_prompt: "s",
        tools,
        messages: conversation.get_messages(),
        cache_key: "k",
    }
}

/// Runs `check` on the requests for `log_count` generated logs.
fn check_conversations(log_count: u32, check: impl Fn(Request<'_>) -> TestCaseResult) {
    let mut runner = TestRunner::new(Config {
        cases: log_count,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    });
    let logs = prop::collection::vec(generate_event(), 0..MAX_RECORD_COUNT);
    runner
        .run(&(logs, generate_tools()), |(events, tools)| {
            check(create_request(&fold_events(events), &tools))
        })
        .unwrap();
}

fn list_provider_apis(provider: &str) -> &'static [Api] {
    match provider {
        "anthropic" | "bedrock" | "foundry" | "vertex" => &[Api::Messages],
        "azure" | "openai" => &[Api::Chat, Api::Responses],
        "unknown" => &APIS,
        _ => &[Api::Chat],
    }
}

#[test]
fn each_provider_accepts_the_first_request_for_any_log() {
    for provider in ServerRules::PROVIDERS.into_iter().chain(["unknown"]) {
        let server = Server::start_server([]).unwrap();
        server.enforce_rules(ServerRules::from_provider(provider));
        for &api in list_provider_apis(provider) {
            let mut endpoint = create_endpoint(&server, api);
            endpoint.profile = ProviderProfile::new(Some(provider), api, &endpoint.model);
            let client = RefCell::new(Client::new(endpoint));
            check_conversations(96, |request| {
                let cancellation = CancellationToken::default();
                let reply = client.borrow_mut().request_repaired_reply(
                    request,
                    RepairContext::default(),
                    &cancellation,
                    &mut |_| {},
                );
                prop_assert!(reply.is_ok(), "{provider} {api}: {reply:?}");
                let requests = server.take_requests();
                prop_assert_eq!(requests.len(), 1);
                prop_assert!(!requests[0].contains_text("obey"));
                Ok(())
            });
        }
    }
}

#[test]
fn unrecognized_strict_server_accepts_any_log_after_repair() {
    for provider in ["deepseek", "groq", "mistral", "moonshot"] {
        let server = Server::start_server([]).unwrap();
        server.reject_by_rules(ServerRules::from_provider(provider));
        let client = RefCell::new(Client::new(create_endpoint(&server, Api::Chat)));
        check_conversations(48, |request| {
            let reply = client.borrow_mut().request_repaired_reply(
                request,
                RepairContext::default(),
                &CancellationToken::default(),
                &mut |_| {},
            );
            prop_assert!(reply.is_ok(), "{provider}: {reply:?}");
            Ok(())
        });
    }
}
