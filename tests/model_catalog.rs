//! `harness models`, and where a model's context window comes from.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::*;

const SAVED_LIST_PATH: &str = ".local/state/harness/models.jsonl";
const LIST: &str = r#"{
    "claude-opus-9": {"litellm_provider": "anthropic", "max_input_tokens": 9000},
    "claude-opus-10": {"litellm_provider": "anthropic", "input_cost_per_token": -1}
}"#;

/// Answers one loopback request with `status` and `body`, and returns the host and port.
fn serve_response(status: u16, body: &'static str) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        BufReader::new(&socket)
            .lines()
            .find(|line| line.as_ref().unwrap().is_empty());
        let length = body.len();
        write!(
            socket,
            "HTTP/1.1 {status} X\r\ncontent-length: {length}\r\n\r\n{body}"
        )
        .unwrap();
    });
    address.to_string()
}

#[test]
fn update_from_url_adds_models_and_does_not_save_credentials() {
    let env = TestEnvironment::new();
    let address = serve_response(200, LIST);
    let url = format!("http://ada:hunter2@{address}/list.json?token=hunter2");
    let output = env
        .run_harness(&["models", "update", &url])
        .assert_exit(0, "skipped 1 model");
    assert_eq!(
        output.stdout,
        format!("saved 1 model from http://{address}/list.json\n")
    );
    assert_not_contains!(env.read_file(env.home.join(SAVED_LIST_PATH)), "hunter2");
    let listing = env.run_json(&["models", "opus-9", "--json"]);
    assert_eq!(listing["models"][0]["context_window"], 9000);
    assert_eq!(listing["models"][0].get("prices"), None);
}

#[test]
fn failed_update_leaves_the_saved_list_unchanged() {
    let env = TestEnvironment::new();
    env.write_file("list.json", LIST);
    env.run_harness(&["models", "update", "list.json"])
        .assert_success();
    let saved_list = env.read_file(env.home.join(SAVED_LIST_PATH));
    env.write_file("truncated.json", &LIST[..90]);
    env.write_file("other.json", r#"{"name": "package"}"#);
    let large_file = std::fs::File::create(env.project.join("large.json")).unwrap();
    large_file.set_len(65 << 20).unwrap();
    let missing_url = format!("http://{}/", serve_response(404, LIST));
    for (location, expected_error) in [
        ("truncated.json", "not a model list"),
        ("other.json", "no chat model"),
        ("large.json", "at most 64 MiB"),
        ("missing.json", "missing.json: No such file"),
        (&missing_url, "HTTP 404"),
    ] {
        env.run_harness(&["models", "update", location])
            .assert_exit(1, expected_error);
        assert_eq!(env.read_file(env.home.join(SAVED_LIST_PATH)), saved_list);
    }
}

#[test]
fn corrupt_saved_list_is_reported_and_ignored() {
    let env = TestEnvironment::new();
    env.write_file(env.home.join(SAVED_LIST_PATH), "text");
    let output = env
        .run_harness(&["models", "opus-5-6"])
        .assert_exit(0, "is ignored");
    assert_contains!(output.stdout, "anthropic/claude-opus-5-6");
}

#[test]
fn configured_window_overrides_the_servers_which_overrides_the_catalogs() {
    let steps = (0..3).map(|_| Step::from_text("a").with_input_tokens(100_000));
    let server = Server::start_server(steps).unwrap();
    let mut env = TestEnvironment::new();
    env.set_variable("ANTHROPIC_BASE_URL", &server.get_url());
    let prompt = "word ".repeat(3000);
    let args = ["ask", "--model", "anthropic/claude-opus-4-8", &prompt];
    env.run_harness(&args).assert_exit(0, " 10% context");
    server.report_context_window(500_000);
    env.run_harness(&args).assert_exit(0, " 20% context");
    env.write_config("context_window = 250000");
    env.run_harness(&args).assert_exit(0, " 40% context");
}
