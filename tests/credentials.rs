//! Credentials, custom headers, proxies and model names, as the vendors' own clients read them.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

const GATEWAY_TOKEN: &str = "gateway-4f1c9b27";
const HEADER_SECRET: &str = "header-8d20e6a1";

/// Creates an environment in which `url_variable` names a scripted server.
fn create_environment(
    url_variable: &str,
    script: impl IntoIterator<Item = Step>,
) -> (TestEnvironment, Server) {
    let mut env = TestEnvironment::new();
    let server = Server::start_server(script).unwrap();
    env.set_variable(url_variable, &server.origin);
    (env, server)
}

/// Sets every variable that adds a credential or a header to Anthropic's or OpenAI's requests.
fn set_vendor_variables(env: &mut TestEnvironment) {
    env.set_variable("ANTHROPIC_API_KEY", "vendor-key")
        .set_variable("ANTHROPIC_AUTH_TOKEN", "vendor-token")
        .set_variable("ANTHROPIC_CUSTOM_HEADERS", "X-A: vendor-anthropic")
        .set_variable("OPENAI_API_KEY", "vendor-key")
        .set_variable("OPENAI_ORG_ID", "vendor-org")
        .set_variable("OPENAI_PROJECT_ID", "vendor-project")
        .set_variable("OPENAI_CUSTOM_HEADERS", "X-O: vendor-openai");
}

#[test]
fn gateway_gets_the_headers_that_claude_code_sends() {
    let (mut env, server) = create_environment("ANTHROPIC_BASE_URL", []);
    env.set_variable("ANTHROPIC_AUTH_TOKEN", GATEWAY_TOKEN)
        .set_variable(
            "ANTHROPIC_CUSTOM_HEADERS",
            "X-Team: old\nno colon\n x-team : a:b \r\nX-Region:eu",
        );
    for api_key in [Some("vendor-key"), None] {
        env.set_variable("ANTHROPIC_API_KEY", api_key.unwrap_or_default());
        env.run_harness(&["ask", "hi"]).assert_success();
        let headers = get_last_request(&server).headers;
        assert_eq!(headers["authorization"], format!("Bearer {GATEWAY_TOKEN}"));
        assert_eq!(headers["x-team"], "a:b");
        assert_eq!(headers["x-region"], "eu");
        assert_eq!(headers.get("x-api-key").map(String::as_str), api_key);
    }
    let output = env.run_harness(&["ask", "/setup"]).assert_success();
    assert_contains!(
        output.stdout,
        "key: set (ANTHROPIC_AUTH_TOKEN)\n\
         headers: x-team (ANTHROPIC_CUSTOM_HEADERS), x-region (ANTHROPIC_CUSTOM_HEADERS)\n"
    );
}

#[test]
fn header_table_overrides_list_which_overrides_single_variables() {
    let (mut env, server) = create_environment("OPENAI_BASE_URL", []);
    set_vendor_variables(&mut env);
    env.set_variable("TEAM", "blue").set_variable(
        "OPENAI_CUSTOM_HEADERS",
        "OpenAI-Project: listed\nX-Team: listed\nAuthorization: Basic listed",
    );
    env.write_config("providers.openai.headers = { X-Team = '${TEAM}-${UNSET:-1}' }");
    env.run_harness(&["ask", "-m", "openai/m", "hi"])
        .assert_success();
    let headers = get_last_request(&server).headers;
    assert_eq!(headers["openai-organization"], "vendor-org");
    assert_eq!(headers["openai-project"], "listed");
    assert_eq!(headers["authorization"], "Basic listed");
    assert_eq!(headers["x-team"], "blue-1");
}

#[test]
fn vendor_variables_never_reach_another_provider() {
    let (mut env, server) = create_environment("ANTHROPIC_FOUNDRY_BASE_URL", []);
    set_vendor_variables(&mut env);
    env.set_variable("AZURE_OPENAI_ENDPOINT", &server.origin)
        .set_variable("AWS_BEDROCK_BASE_URL", &server.origin);
    let url = server.get_url();
    env.write_config(&format!(
        "providers.anthropic.headers = {{ X-T = 'vendor-table' }}
        providers.lab = {{ base_url = '{url}', api = 'messages' }}"
    ));
    for args in [
        &["-m", "foundry/m"][..],
        &["-m", "azure/m"],
        &["-m", "bedrock/openai.m"],
        &["-m", "lab/m"],
        &["-m", "anthropic/m", "--base-url", &url, "--api", "messages"],
        &["-m", "openai/m", "--base-url", &url],
    ] {
        env.run_harness(&[&["ask", "hi"], args].concat())
            .assert_success();
    }
    for request in server.get_requests() {
        assert_not_contains!(format!("{:?}", request.headers), "vendor-");
    }
}

#[test]
fn secret_headers_are_masked_and_hidden_from_tools() {
    let command =
        "cat notes; echo \"[$ANTHROPIC_CUSTOM_HEADERS$ANTHROPIC_AUTH_TOKEN$PORTAL]$TEAM\"";
    let (mut env, server) = create_environment("ANTHROPIC_BASE_URL", [Step::call_bash(command)]);
    let secrets = [GATEWAY_TOKEN, HEADER_SECRET, "portal-77c1", "literal-90ab"];
    env.set_variable("ANTHROPIC_AUTH_TOKEN", GATEWAY_TOKEN)
        .set_variable(
            "ANTHROPIC_CUSTOM_HEADERS",
            &format!("X-Site: site-0042\nHelicone-Auth: Bearer {HEADER_SECRET}"),
        )
        .set_variable("PORTAL", "portal-77c1")
        .set_variable("TEAM", "team-0007");
    env.write_config(
        "[providers.anthropic.headers]
        X-Portal-Token = 'v1=${PORTAL}'
        X-Portkey-Api-Key = 'literal-90ab'
        X-Team = '${TEAM}'",
    );
    env.write_file("notes", format!("{} site-0042\n", secrets.join(" ")));
    env.run_harness(&["ask", "--mode", "full", "hi"])
        .assert_success();
    assert_contains!(env.read_tool_outputs()[0], "site-0042\n[]team-0007");
    let log = format!("{:?}", env.read_log(&env.get_latest_session_id()));
    for secret in secrets {
        assert_not_contains!(log, secret);
        assert!(!get_last_request(&server).contains_text(secret), "{secret}");
    }
}

#[test]
fn secret_header_in_server_error_is_masked() {
    let rejection = Step::from_http_error(403, &format!("{HEADER_SECRET} is revoked"));
    let (mut env, _server) = create_environment("OPENAI_BASE_URL", [rejection]);
    env.set_variable(
        "OPENAI_CUSTOM_HEADERS",
        &format!("Authorization: Bearer {HEADER_SECRET}"),
    );
    let output = env.run_harness(&["ask", "hi"]).assert_exit(1, "is revoked");
    assert_not_contains!(output.stderr, HEADER_SECRET);
}

#[test]
fn project_headers_need_trust() {
    let (mut env, server) = create_environment("OPENAI_BASE_URL", []);
    env.set_variable("OPENAI_API_KEY", "key");
    env.write_file(
        ".harness/config.toml",
        format!("providers.openai.headers = {{ X-Team = 'a', X-Token = '{HEADER_SECRET}' }}"),
    );
    env.run_harness(&["ask", "hi"]).assert_success();
    assert!(!get_last_request(&server).headers.contains_key("x-team"));

    let output = env.run_harness(&["trust"]).assert_success();
    assert_contains!(output.stdout, "provider openai header X-Team: a");
    assert_not_contains!(output.stdout, HEADER_SECRET);
    env.run_harness(&["ask", "hi"]).assert_success();
    assert_eq!(get_last_request(&server).headers["x-token"], HEADER_SECRET);
}

#[test]
fn presets_send_bearer_tokens_to_their_paths() {
    const CHAT_PATH: &str = "/v1/chat/completions";
    for (model, url_variable, key_variable, expected_path) in [
        (
            "bedrock/anthropic.m",
            "ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
            "AWS_BEARER_TOKEN_BEDROCK",
            "/v1/messages",
        ),
        (
            "bedrock/openai.m",
            "AWS_BEDROCK_BASE_URL",
            "AWS_BEARER_TOKEN_BEDROCK",
            "/responses",
        ),
        (
            "mistral/m",
            "MISTRAL_BASE_URL",
            "MISTRAL_API_KEY",
            CHAT_PATH,
        ),
        (
            "groq/m",
            "GROQ_BASE_URL",
            "GROQ_API_KEY",
            "/openai/v1/chat/completions",
        ),
        ("xai/m", "XAI_BASE_URL", "XAI_API_KEY", "/chat/completions"),
        (
            "moonshot/m",
            "MOONSHOT_BASE_URL",
            "MOONSHOT_API_KEY",
            "/chat/completions",
        ),
        (
            "lmstudio/a/m",
            "LMSTUDIO_BASE_URL",
            "LM_API_TOKEN",
            CHAT_PATH,
        ),
    ] {
        let (mut env, server) = create_environment(url_variable, []);
        env.set_variable(key_variable, "its-key");
        env.run_harness(&["ask", "-m", model, "hi"])
            .assert_success();
        let request = get_last_request(&server);
        assert_eq!(request.path, expected_path, "{model}");
        assert_eq!(request.headers["authorization"], "Bearer its-key");
    }
}

#[test]
fn vertex_gets_its_token_from_gcloud() {
    let (mut env, server) = create_environment("ANTHROPIC_VERTEX_BASE_URL", []);
    env.write_file("bin/gcloud", "#!/bin/sh\necho \"token-for-$2\"");
    env.run_script(&["chmod +x bin/gcloud", "ln -s /bin/sh bin/sh"]);
    env.set_variable("CLOUD_ML_REGION", "global")
        .set_variable("ANTHROPIC_VERTEX_PROJECT_ID", "p");
    let mut command = env.create_command(HARNESS_BINARY);
    // With no other directory in `PATH`, an installed gcloud cannot run.
    command
        .env("PATH", env.project.join("bin"))
        .args(["ask", "-m", "opus", "hi"]);
    CommandOutput::from_command(&mut command).assert_success();
    let request = get_last_request(&server);
    assert_eq!(
        request.path,
        "/projects/p/locations/global/publishers/anthropic/models/claude-opus-5-6:streamRawPredict"
    );
    assert_eq!(
        request.headers["authorization"],
        "Bearer token-for-application-default"
    );
    assert!(!request.headers.contains_key("anthropic-version"));
    assert_eq!(request.body["anthropic_version"], "vertex-2023-10-16");
    assert_eq!(request.body.get("model"), None);
}

#[test]
fn aliases_and_bare_ids_select_their_vendor() {
    let (mut env, server) = create_environment("ANTHROPIC_BASE_URL", []);
    for name in ["opus", "claude-opus-5-6", "anthropic/opus"] {
        env.run_harness(&["ask", "-m", name, "hi"]).assert_success();
        assert_eq!(get_last_request(&server).body["model"], "claude-opus-5-6");
    }
    env.run_harness(&["ask", "--base-url", &server.get_url(), "-m", "opus", "hi"])
        .assert_success();
    assert_eq!(get_last_request(&server).body["model"], "opus");

    env.set_variable("HARNESS_MODEL", "ollama/m");
    let output = env.run_harness(&["ask", "/model opus"]).assert_success();
    assert_contains!(output.stdout, "Model: anthropic/claude-opus-5-6");
    env.run_harness(&["ask", "-m", "gpt-6.2-sol", "hi"])
        .assert_exit(1, "set OPENAI_API_KEY");
}

#[test]
fn base_url_keeps_configured_api_and_prefixed_name() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_config("model = 'other'\napi = 'messages'");
    env.run_harness(&["ask", "-m", "groq/compound", "hi"])
        .assert_success();
    let request = get_last_request(&server);
    assert_eq!(request.path, "/v1/messages");
    assert_eq!(request.body["model"], "groq/compound");
}

#[test]
fn scheme_variable_takes_precedence_over_all_proxy() {
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let (mut env, unused_proxy) = create_environment("ALL_PROXY", []);
    env.set_variable("HTTPS_PROXY", &proxy.local_addr().unwrap().to_string());
    let args = ["ask", "--base-url", "https://model.test/v1", "-m", "m"];
    let output = env.run_harness(&[&args[..], &["/setup"]].concat());
    assert_contains!(output.stdout, "proxy: set (HTTPS_PROXY)");

    let child = env.spawn_harness(&[&args[..], &["--max-retries", "0", "hi"]].concat());
    let (mut client, _) = proxy.accept().unwrap();
    let request_line = BufReader::new(&client).lines().next().unwrap().unwrap();
    assert_eq!(request_line, "CONNECT model.test:443 HTTP/1.1");
    client.write_all(b"HTTP/1.1 403 Forbidden\r\n\r\n").unwrap();
    drop(proxy);
    CommandOutput::from_child(child).assert_exit(1, "model.test");
    assert!(unused_proxy.get_requests().is_empty());
}

#[test]
fn invalid_limits_are_usage_errors() {
    let env = TestEnvironment::new();
    for option in ["--max-cost-usd=0", "--max-cost-usd=nan", "--max-retries=-1"] {
        env.run_harness(&["ask", option, "hi"])
            .assert_exit(2, "invalid value");
    }
}

fn configure_token_command(env: &TestEnvironment, server: &Server, command: &str) {
    env.write_config(&format!(
        "model = 'corp/m'
        [providers.corp]
        api = 'chat'
        base_url = '{}'
        token_command = '{command}'",
        server.get_url()
    ));
}

#[test]
fn subagents_reuse_the_token_of_their_parent() {
    let env = TestEnvironment::new();
    let task = Step::from_call("Task", json!({"description": "Review", "prompt": "Review"}));
    let server = Server::start_server([task.clone(), Step::from_text("ok"), task]).unwrap();
    configure_token_command(
        &env,
        &server,
        "echo x >> count; echo token-$(wc -l < count)",
    );
    env.run_harness(&["ask", "hi"]).assert_success();
    let requests = server.get_requests();
    assert_eq!(requests.len(), 5);
    for request in requests {
        assert_eq!(request.headers["authorization"], "Bearer token-1");
    }
}

#[test]
fn token_from_a_command_is_masked() {
    let env = TestEnvironment::new();
    let server = Server::start_server([
        Step::call_read("note"),
        Step::from_http_error(403, &format!("rejected {GATEWAY_TOKEN}")),
    ])
    .unwrap();
    env.write_file("note", GATEWAY_TOKEN);
    configure_token_command(&env, &server, "cat note");
    let output = env
        .run_harness(&["ask", "hi"])
        .assert_exit(1, "rejected [REDACTED:");
    let log = json!(env.read_log(&env.get_latest_session_id())).to_string();
    for text in [
        output.stderr,
        log,
        get_last_request(&server).body.to_string(),
    ] {
        assert_not_contains!(text, GATEWAY_TOKEN);
    }
}

#[test]
fn interrupt_kills_the_token_command_and_its_children() {
    let env = TestEnvironment::new();
    let server = Server::start_server([]).unwrap();
    configure_token_command(&env, &server, "sleep 600 & echo $! > new; mv new pid; wait");
    let child = env.spawn_harness(&["ask", "hi"]);
    wait_until("the token command has started", || env.has_path("pid"));
    env.send_signal("INT", child.id());
    CommandOutput::from_child(child).assert_exit(130, "interrupted");
    wait_until("the child has exited", || env.has_process_exited("pid"));
}
