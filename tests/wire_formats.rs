//! What each provider receives, checked by a server that enforces that provider's rules.

use harness_testkit::{RecordedRequest, ServerRules};

use crate::support::*;

const PNG_BASE64: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";

/// An MCP server whose tools have schemas that providers reject, and fail with a screenshot.
const MCP_SERVER_SCRIPT: &str = r#"while read -r line; do
  id=$(printf %s "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
    *'"tools/list"'*) result='{"tools":[{"name":"click","inputSchema":{"type":"object","properties":{"ids":{"type":"array"}}}},{"name":"query","inputSchema":{"type":"object","properties":{"$top":{"type":"integer"}}}}]}';;
    *'"tools/call"'*) result='{"isError":true,"content":[{"type":"text","text":"no button"},{"type":"image","mimeType":"image/png","data":"'$PNG'"}]}';;
    *) [ -z "$id" ] || echo '{"jsonrpc":"2.0","id":'$id',"error":{"code":-32601,"message":"unknown"}}'; continue;;
  esac
  echo '{"jsonrpc":"2.0","id":'$id',"result":'"$result"'}'
done"#;

/// Starts a server that enforces the rules of the provider in `model`.
fn create_provider_environment(model: &str, api: &str) -> (TestEnvironment, Server) {
    let mut env = TestEnvironment::new();
    let server = Server::start_server([]).unwrap();
    let (provider, _) = model.split_once('/').unwrap();
    let base_url = server.get_url() + "/projects/p/locations/global";
    env.write_config(&format!(
        "[providers.{provider}]\nbase_url = {base_url:?}\nkey_env = \"TEST_KEY\""
    ));
    server.enforce_rules(ServerRules::from_provider(provider));
    env.set_variable("HARNESS_MODEL", model)
        .set_variable("HARNESS_API", api)
        .set_variable("TEST_KEY", "key");
    (env, server)
}

/// Runs a turn that ends on a failed result with an image, two more turns and a compaction.
pub fn run_sample_session(model: &str, api: &str) -> Vec<RecordedRequest> {
    let (env, server) = create_provider_environment(model, api);
    let mcp_server = json!({"command": "sh", "args": ["server.sh"], "env": {"PNG": PNG_BASE64}});
    env.write_file(
        ".mcp.json",
        json!({"mcpServers": {"s": mcp_server}}).to_string(),
    );
    env.write_file("server.sh", MCP_SERVER_SCRIPT);
    env.write_file("empty.txt", "");
    env.write_file("a.pdf", harness_media::fixtures::create_pdf(&["page"]));
    env.run_harness(&["trust"]).assert_success();
    let mut first_reply = Step::from_text("Looking.")
        .with_call("ReadFile", json!({"file_path": "empty.txt"}))
        .with_call("mcp__s__click", json!({"ids": []}));
    if api != "chat" {
        first_reply = first_reply.with_two_thinking_blocks("\n\n");
    }
    server.extend_script([first_reply, Step::call_read("a.pdf")]);
    for (args, exit_code) in [
        (&["--allow", "mcp__s", "--max-steps", "1", "go"][..], 3),
        (&["-c", "--effort", "xhigh", "go on"], 0),
        (&["-c", "thanks for @a.pdf"], 0),
        (&["-c", "/compact"], 0),
    ] {
        env.run_harness(&[&["ask"], args].concat())
            .assert_exit(exit_code, "");
    }
    server.get_requests()
}

#[test]
fn each_provider_accepts_every_request_of_session() {
    for (model, api) in [
        ("anthropic/claude-opus-5-6", "messages"),
        ("anthropic/claude-haiku-4-5", "messages"),
        ("bedrock/anthropic.claude-sonnet-4-6", "messages"),
        ("vertex/claude-opus-5-6", "messages"),
        ("openai/gpt-6.2-sol", "responses"),
        ("openrouter/~anthropic/claude-sonnet-latest", "chat"),
        ("gemini/gemini-3-pro", "chat"),
        ("deepseek/deepseek-v4-pro", "chat"),
        ("groq/moonshotai/kimi-k2", "chat"),
        ("mistral/mistral-large-latest", "chat"),
        ("moonshot/kimi-k2", "chat"),
    ] {
        let requests = run_sample_session(model, api);
        assert_eq!(requests.len(), 5, "{model}");
        for [previous, next] in requests[..4].array_windows() {
            let is_extension = next.get_history().starts_with(previous.get_history());
            assert!(is_extension, "{model}: a request changed the history");
        }
        assert!(requests[1].contains_text("no button"), "{model}");
        if matches!(api, "messages" | "responses") {
            assert!(requests[2].contains_text("application/pdf"), "{model}");
        }
        let is_tool_sent = requests[0].body["tools"].to_string().contains("$top");
        assert_eq!(is_tool_sent, !model.contains("claude"), "{model}");
    }
}

#[test]
fn failed_result_keeps_its_flag_and_its_image() {
    let requests = run_sample_session("anthropic/claude-opus-5-6", "messages");
    let mut contents = requests[1]
        .get_history()
        .iter()
        .map(|item| &item["content"]);
    let blocks = contents
        .find(|blocks| blocks[0]["type"] == "tool_result")
        .unwrap();
    assert_eq!(blocks[1]["is_error"], true);
    assert_eq!(blocks[3]["type"], "image");
}

#[test]
fn catalog_model_gets_thinking_and_its_output_limit() {
    let (env, server) = create_provider_environment("anthropic/claude-opus-5-6", "messages");
    env.run_harness(&["ask", "go"]).assert_success();
    let body = get_last_request(&server).body;
    assert_eq!(body["thinking"]["display"], "summarized");
    assert_eq!(body["max_tokens"], 128_000);
}

#[test]
fn model_family_rules_apply_behind_bare_base_url() {
    for (model, provider) in [("mistral-large-latest", "mistral"), ("kimi-k2", "moonshot")] {
        let (mut env, server) = TestEnvironment::with_model([Step::call_read("a.txt")]);
        server.enforce_rules(ServerRules {
            rejected_parameters: &[],
            ..ServerRules::from_provider(provider)
        });
        env.set_variable("HARNESS_MODEL", model);
        env.run_harness(&["ask", "--max-steps", "1", "go"])
            .assert_exit(3, "");
        let output = env.run_harness(&["ask", "-c", "go on"]).assert_success();
        assert_eq!(output.stdout, "done\n", "{model}");
    }
}

#[test]
fn abnormal_ending_is_retried_and_never_logged() {
    for api in API_DIALECTS {
        let abnormal_reply = Step::from_text("Half a").with_finish_reason("network_error");
        let (env, _server) = TestEnvironment::with_model([abnormal_reply]);
        env.run_harness(&["ask", "--api", api, "go"])
            .assert_exit(0, "network_error");
        let replies = Value::from(env.read_events("ModelReplied"));
        assert_eq!(get_array_length(&replies), 1, "{api}");
        assert_not_contains!(replies.to_string(), "Half a");
    }
}
