//! The `WebSearch` tool, against scripted server-side searches.

use crate::support::*;

pub const MESSAGES_MODEL: &str = "anthropic/claude-sonnet-4-5";
pub const RESPONSES_MODEL: &str = "openai/gpt-5";
const ALLOWED_SEARCH: [&str; 4] = ["ask", "--allow", "WebSearch", "go"];

pub fn call_search() -> Step {
    Step::from_call(
        "WebSearch",
        json!({"query": "latest release", "allowed_domains": ["a.test"]}),
    )
}

fn create_stream(events: &[Value]) -> Step {
    let mut stream = String::new();
    for event in events {
        stream += &format!("event: {}\ndata: {event}\n\n", get_text(&event["type"]));
    }
    Step::from_stream(stream)
}

/// Returns a Messages reply with 1,000 input tokens, 10 output tokens and one search for `url`.
pub fn create_messages_search(url: &str, stop_reason: &str) -> Step {
    let id = format!("srvtoolu_{stop_reason}");
    let result = json!({"type": "web_search_result", "url": url, "title": "Releases", "encrypted_content": "opaque"});
    let mut blocks = vec![
        json!({"type": "server_tool_use", "id": id, "name": "web_search", "input": {"query": "release"}}),
        json!({"type": "web_search_tool_result", "tool_use_id": id, "content": [result]}),
    ];
    if stop_reason == "end_turn" {
        blocks.push(json!({"type": "text", "text": "It is 2.0."}));
    }
    let mut events =
        vec![json!({"type": "message_start", "message": {"usage": {"input_tokens": 1000}}})];
    for (index, block) in blocks.iter().enumerate() {
        events.push(json!({"type": "content_block_start", "index": index, "content_block": block}));
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let usage = json!({"output_tokens": 10, "server_tool_use": {"web_search_requests": 1}});
    events.push(
        json!({"type": "message_delta", "delta": {"stop_reason": stop_reason}, "usage": usage}),
    );
    events.push(json!({"type": "message_stop"}));
    create_stream(&events)
}

pub fn create_responses_search() -> Step {
    let action = json!({"type": "search", "sources": [{"type": "url", "url": "https://a.test/1"}]});
    let output = json!([
        {"type": "web_search_call", "id": "ws_1", "status": "completed", "action": action},
        {"type": "message", "id": "msg_1", "content": [{"type": "output_text", "text": "It is 2.0."}]},
    ]);
    let response = json!({"status": "completed", "output": output, "usage": {"input_tokens": 1000, "output_tokens": 10}});
    create_stream(&[json!({"type": "response.completed", "response": response})])
}

fn get_search_usage(env: &TestEnvironment) -> Value {
    env.read_events("ToolCompleted")[0]["model_usage"].clone()
}

#[test]
fn messages_search_continues_a_pause_and_is_counted() {
    let (env, server) = TestEnvironment::with_provider_model(
        MESSAGES_MODEL,
        [
            call_search(),
            create_messages_search("https://a.test/1", "pause_turn"),
            create_messages_search("https://a.test/2", "end_turn"),
        ],
    );
    let report = env.run_json(&["ask", "--allow", "WebSearch", "--output", "json", "go"]);
    assert_eq!(
        env.read_tool_outputs(),
        ["It is 2.0.\n\nSources:\n- https://a.test/1 Releases\n- https://a.test/2 Releases\n"]
    );
    let requests = server.get_requests();
    assert_eq!(
        requests[1].body["tools"],
        json!([{"type": "web_search_20250305", "name": "web_search", "max_uses": 8, "allowed_domains": ["a.test"]}])
    );
    assert_eq!(
        get_column(&requests[2].body["messages"][1]["content"], "type"),
        json!(["server_tool_use", "web_search_tool_result"])
    );
    assert_eq!(get_array_length(&requests[2].body["messages"]), 2);
    assert_last_request_not_contains!(server, "server_tool_use", "encrypted_content");
    assert_eq!(
        get_search_usage(&env),
        json!({"model": MESSAGES_MODEL, "usage": {"input_tokens": 2000, "output_tokens": 20, "web_search_count": 2}})
    );
    assert_eq!(report["usage"]["input_tokens"], 2200);
    assert_eq!(report["usage"]["web_search_count"], 2);
    // $3 and $15 for a million input and output tokens, and $0.01 for a search.
    let expected_cost = 2200.0 * 3e-6 + 40.0 * 15e-6 + 2.0 * 0.01;
    assert!(
        (report["cost_usd"].as_f64().unwrap() - expected_cost).abs() < 1e-6,
        "{report}"
    );
    assert_contains!(
        env.run_harness(&["usage"]).assert_success().stdout,
        "$0.0272"
    );
}

#[test]
fn responses_search_returns_its_sources_and_is_counted() {
    let search = create_responses_search();
    let (env, server) =
        TestEnvironment::with_provider_model(RESPONSES_MODEL, [call_search(), search]);
    env.run_harness(&ALLOWED_SEARCH).assert_success();
    assert_eq!(
        env.read_tool_outputs(),
        ["It is 2.0.\n\nSources:\n- https://a.test/1\n"]
    );
    let body = &server.get_requests()[1].body;
    assert_eq!(
        body["tools"],
        json!([{"type": "web_search", "filters": {"allowed_domains": ["a.test"]}}])
    );
    assert_eq!(body["include"], json!(["web_search_call.action.sources"]));
    assert_last_request_not_contains!(server, "web_search_call");
    assert_eq!(get_search_usage(&env)["usage"]["web_search_count"], 1);
}

#[test]
fn search_needs_approval_below_full_mode() {
    let (env, server) = TestEnvironment::with_provider_model(MESSAGES_MODEL, [call_search()]);
    env.run_harness(&["ask", "--mode", "auto", "go"])
        .assert_exit(3, "WebSearch denied");
    assert!(
        !server
            .get_requests()
            .iter()
            .any(|request| request.contains_text("web_search"))
    );
}

#[test]
fn tool_is_absent_without_server_side_search_or_with_a_deny_rule() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_harness(&ALLOWED_SEARCH).assert_success();
    assert_last_request_not_contains!(server, "WebSearch");

    let (env, server) = TestEnvironment::with_provider_model(MESSAGES_MODEL, []);
    env.run_harness(&ALLOWED_SEARCH).assert_success();
    assert_last_request_contains!(server, "WebSearch");
    env.write_file(
        ".claude/settings.json",
        r#"{"permissions": {"deny": ["WebSearch"]}}"#,
    );
    env.run_harness(&ALLOWED_SEARCH).assert_success();
    assert_last_request_not_contains!(server, "WebSearch");
}

#[test]
fn hook_can_deny_a_search() {
    let (env, server) = TestEnvironment::with_provider_model(MESSAGES_MODEL, [call_search()]);
    let hook =
        json!({"type": "command", "command": "cat > input.json; echo not today >&2; exit 2"});
    let settings = json!({"hooks": {"PreToolUse": [{"matcher": "WebSearch", "hooks": [hook]}]}});
    env.write_file(env.home.join(".claude/settings.json"), settings.to_string());
    env.run_harness(&ALLOWED_SEARCH).assert_exit(0, "not today");
    assert_contains!(env.read_file("input.json"), r#""query":"latest release""#);
    assert_eq!(server.get_requests().len(), 2);
}

#[test]
fn secret_in_a_query_is_masked() {
    let call = Step::from_call(
        "WebSearch",
        json!({"query": "error with DB_PASSWORD=swordfish"}),
    );
    let search = create_messages_search("https://a.test", "end_turn");
    let (env, server) = TestEnvironment::with_provider_model(MESSAGES_MODEL, [call, search]);
    env.run_harness(&ALLOWED_SEARCH).assert_success();
    assert_contains!(
        server.get_requests()[1].body.to_string(),
        "DB_PASSWORD=[REDACTED:"
    );
}

#[test]
fn failed_continuation_fails_only_the_call_and_retains_its_usage() {
    let (env, _server) = TestEnvironment::with_provider_model(
        MESSAGES_MODEL,
        [
            call_search(),
            Step::from_http_error(529, "overloaded"),
            create_messages_search("https://a.test", "pause_turn"),
            Step::from_http_error(400, "web search is not enabled"),
        ],
    );
    env.run_harness(&ALLOWED_SEARCH)
        .assert_exit(0, "overloaded");
    assert_contains!(
        env.read_tool_outputs()[0],
        "[WebSearch failed:",
        "web search is not enabled"
    );
    assert_eq!(get_search_usage(&env)["usage"]["web_search_count"], 1);
}

#[test]
fn interrupt_cancels_a_running_search() {
    let gate = Gate::default();
    let search = Step::from_text("searching").block_until_gate_opens(&gate);
    let (env, server) =
        TestEnvironment::with_provider_model(MESSAGES_MODEL, [call_search(), search]);
    let child = env.spawn_harness(&ALLOWED_SEARCH);
    wait_until("the search starts", || server.get_requests().len() == 2);
    env.send_signal("INT", child.id());
    CommandOutput::from_child(child).assert_exit(130, "");
    assert_eq!(env.read_events("ToolCompleted")[0]["handled"], false);
    assert_eq!(server.get_requests().len(), 2);
}
