//! Decodes each stream fixture with `harness-model` and with an SDK, and compares the replies.

use harness_core::{Api, Block, Reply};
use harness_model::{Error, ReplyStream};
use harness_testkit::{Step, render_stream};
use serde_json::{Value, json};

use super::{PACKAGE_DIRECTORY, run_node_script};

struct Fixture {
    name: String,
    api: Api,
    body: String,
}

/// Returns each kind of stream that the scripted server sends, in each API.
fn render_fixtures() -> Vec<Fixture> {
    let text_step = || Step::from_text("héllo 😀");
    let error_event = json!({"type": "error", "error": {"type": "api_error", "message": "down"}});
    let steps = [
        ("text", text_step()),
        ("empty", Step::from_text("")),
        ("calls", Step::call_read("é").with_call("A", "".into())),
        ("reasoning", Step::call_bash("ls").with_reasoning("hm")),
        (
            "two thinking blocks",
            text_step().with_two_thinking_blocks(""),
        ),
        (
            "output limit",
            text_step()
                .with_call("A", r#"{"a": "b"#.into())
                .with_output_limit(),
        ),
        ("refusal", text_step().with_refusal("cyber", "no")),
        (
            "abnormal end",
            text_step().with_finish_reason("network_error"),
        ),
        ("error event", text_step().with_stream_error(error_event)),
    ];
    let mut fixtures = Vec::new();
    for api in [Api::Chat, Api::Messages, Api::Responses] {
        let mut body = render_stream(&format!("/{api}"), &Step::call_bash("ls"));
        body.truncate(body.len() / 2);
        let name = "truncated".to_owned();
        fixtures.push(Fixture { name, api, body });
        for (name, step) in &steps {
            let body = render_stream(&format!("/{api}"), step);
            fixtures.push(Fixture {
                name: (*name).to_owned(),
                api,
                body,
            });
        }
    }
    fixtures
}

/// Returns the files in `streams/`, whose names start with their API.
fn read_fixtures() -> Vec<Fixture> {
    let mut fixtures = Vec::new();
    for entry in std::fs::read_dir(format!("{PACKAGE_DIRECTORY}/streams")).unwrap() {
        let entry = entry.unwrap();
        let name = entry.file_name().into_string().unwrap();
        let api = name.split_once('-').unwrap().0.parse().unwrap();
        let body = std::fs::read_to_string(entry.path()).unwrap();
        fixtures.push(Fixture { name, api, body });
    }
    fixtures
}

fn decode_fixture(fixture: &Fixture) -> Result<Reply, Error> {
    let mut stream = ReplyStream::new("m".into(), fixture.api);
    match stream.feed_bytes(fixture.body.as_bytes(), &mut |_| {})? {
        Some(reply) => Ok(reply),
        None => stream.finish_stream(&mut |_| {}),
    }
}

/// Returns `reply` as a `DecodedReply` of `decode_streams.ts`.
fn convert_reply(reply: &Reply) -> Value {
    let mut text = String::new();
    let mut calls = Vec::new();
    let mut opaque_items = Vec::new();
    for block in &reply.blocks {
        match block {
            Block::Text { text: fragment, .. } => text += fragment,
            Block::Call(call) => calls.push(json!([call.id, call.name, call.args])),
            // Reasoning is not part of the official Chat Completions API.
            Block::Opaque(_) if reply.api == Api::Chat => {}
            Block::Opaque(item) => opaque_items.push(item),
        }
    }
    let usage = reply.usage;
    let input_tokens = usage.input_tokens + usage.cache_read_tokens + usage.cache_write_tokens;
    json!({
        "text": text,
        "calls": calls,
        "opaque": opaque_items,
        "end": reply.end,
        "usage": [input_tokens, usage.cache_read_tokens, usage.output_tokens],
    })
}

#[test]
#[ignore = "needs the npm packages: see tests/sdk/mod.rs"]
fn sdks_decode_each_stream_as_harness_does() {
    let mut fixtures = render_fixtures();
    fixtures.extend(read_fixtures());
    let input = fixtures
        .iter()
        .map(|fixture| json!({"api": fixture.api, "body": fixture.body}))
        .collect();
    let output = run_node_script("decode_streams.ts", &input).assert_success();
    let sdk_replies: Vec<Value> = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(sdk_replies.len(), fixtures.len());
    println!("{} streams", fixtures.len());

    let mut mismatches = Vec::new();
    for (fixture, expected) in fixtures.iter().zip(sdk_replies) {
        let actual = match decode_fixture(fixture) {
            Ok(reply) => convert_reply(&reply),
            Err(_) if expected["error"].is_string() => continue,
            Err(error) => json!({"error": error.to_string()}),
        };
        if actual != expected {
            let Fixture { name, api, .. } = fixture;
            mismatches.push(format!(
                "{api} {name}:\n  harness: {actual}\n  SDK: {expected}"
            ));
        }
    }
    assert!(mismatches.is_empty(), "{}", mismatches.join("\n"));
}
