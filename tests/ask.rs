//! `harness ask`: non-interactive turns against a scripted model.

use std::io::Write;
use std::process::{Child, Stdio};

use crate::support::*;

#[test]
fn each_dialect_runs_tools_and_resumes_with_same_history() {
    for api in API_DIALECTS {
        let (mut env, server) = TestEnvironment::with_model([
            Step::from_text("Looking.")
                .with_thinking()
                .with_call("ReadFile", json!({"file_path": "a.txt"}))
                .with_call("Glob", json!({"pattern": "*.txt"})),
            Step::call_edit("a.txt", "helo", "hello").with_thinking(),
            Step::call_bash("grep -c hello a.txt"),
            Step::from_text("Fixed.").with_thinking(),
        ]);
        env.set_variable("HARNESS_API", api)
            .set_variable("HARNESS_API_KEY", "own-key")
            .write_file("a.txt", "helo\n");
        let output = env
            .run_harness(&["ask", "--mode", "full", "-n", "typo", "fix it"])
            .assert_exit(0, "Started session");
        assert_eq!(output.stdout, "Fixed.\n", "{api}");
        assert_eq!(env.read_file("a.txt"), "hello\n", "{api}");
        assert_contains!(
            output.stderr,
            "Looking.",
            "ReadFile a.txt",
            "+hello",
            "4 calls, 1 file,",
            "400 in 40 out"
        );
        env.run_harness(&["ask", "-r", "typo", "thanks"])
            .assert_exit(0, "9 messages restored");

        let requests = server.get_requests();
        let first_request_size = requests[0].body_size;
        assert!(
            first_request_size < 8000,
            "{api}: {first_request_size} bytes"
        );
        for [previous, next] in requests.array_windows() {
            assert!(
                next.get_history().starts_with(previous.get_history()),
                "{api}: a request changed the history of the previous request"
            );
        }
        let last_body = get_last_request(&server).body.to_string();
        let signature_count = last_body.matches("signed-").count();
        assert_eq!(signature_count, 3, "{api}");
        if api == "messages" {
            assert_eq!(requests[0].headers["x-api-key"], "own-key");
        } else {
            assert_eq!(requests[0].headers["authorization"], "Bearer own-key");
        }
    }
}

#[test]
fn missing_model_prints_setup_hint() {
    let env = TestEnvironment::new();
    let output = env
        .run_harness(&["ask", "hi"])
        .assert_exit(1, "no model is configured");
    assert_contains!(output.stderr, "ANTHROPIC_API_KEY", "--base-url");
    assert!(!env.has_path(".sessions"));
}

#[test]
fn unknown_config_key_is_reported_with_its_line() {
    let env = TestEnvironment::new();
    env.write_config("model = \"x\"\nmodle = 1\n");
    env.run_harness(&["ask", "hi"])
        .assert_exit(1, "config.toml: TOML parse error at line 2");
}

#[test]
fn missing_prompt_is_usage_error() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.run_harness(&["ask"])
        .assert_exit(2, "there is no prompt");
}

#[test]
fn tool_errors_are_returned_to_model() {
    for api in API_DIALECTS {
        let invalid_calls = Step::from_call("no.such tool", json!({}))
            .with_call("ReadFile", json!("{\"file_pa"))
            .with_call("Bash", json!({"timeout": 1}));
        let (env, _server) = TestEnvironment::with_model([invalid_calls]);
        env.run_harness(&["ask", "--api", api, "go"])
            .assert_success();
        assert_contains!(
            env.read_tool_outputs().join("\n"),
            "no tool named",
            "not a valid JSON object",
            "missing field `command`"
        );
    }
}

/// Asserts which of three calls run in `mode` without an approver: a write inside the project
/// (`inside`), a shell command (`shell`) and a write outside the project (`../outside`).
#[track_caller]
fn assert_mode_creates_paths(mode: &str, expected_exit_code: i32, expected_paths: &[&str]) {
    let (env, _server) = TestEnvironment::with_model([
        Step::call_write("inside", ""),
        Step::call_bash("touch shell"),
        Step::call_write("../outside", ""),
    ]);
    let report = env
        .run_harness(&["ask", "--mode", mode, "--output", "json", "go"])
        .assert_exit(expected_exit_code, "")
        .parse_json();
    let paths = ["inside", "shell", "../outside"];
    let created_paths: Vec<_> = paths
        .into_iter()
        .filter(|path| env.has_path(path))
        .collect();
    assert_eq!(created_paths, expected_paths);
    assert_eq!(
        get_array_length(&report["denials"]),
        paths.len() - expected_paths.len()
    );
}

#[test]
fn plan_mode_denies_writes_and_exits_successfully() {
    assert_mode_creates_paths("plan", 0, &[]);
}

#[test]
fn ask_mode_denies_writes_without_approver() {
    assert_mode_creates_paths("ask", 3, &[]);
}

#[test]
fn edit_mode_allows_only_file_writes_inside_project() {
    assert_mode_creates_paths("edit", 3, &["inside"]);
}

#[test]
fn full_mode_allows_writes_and_shell_commands() {
    assert_mode_creates_paths("full", 0, &["inside", "shell", "../outside"]);
}

#[test]
fn full_mode_denies_writes_to_store_and_git_hooks() {
    let (env, _server) = TestEnvironment::with_model([
        Step::call_write("link/x", ""),
        Step::call_write(".git/hooks/x", ""),
    ]);
    env.run_shell("ln -s .sessions link").assert_success();
    env.run_harness(&["ask", "--mode", "full", "go"])
        .assert_exit(3, "never write to a session store");
    assert!(!env.has_path(".sessions/x"));
    assert!(!env.has_path(".git"));
}

#[test]
fn json_output_reports_turn_with_piped_input() {
    let (env, server) = TestEnvironment::with_model([Step::from_text("fine")]);
    let report = env
        .run_with_input(
            &["ask", "--output", "json", "review this"],
            b"\xEF\xBB\xBFa diff\n",
        )
        .assert_success()
        .parse_json();
    let expected_report = json!({
        "session_id": env.get_latest_session_id(),
        "turn_index": 0,
        "answer": "fine",
        "stop_reason": "completed",
        "usage": {"input_tokens": 100, "output_tokens": 10},
        "cost_usd": null,
        "denials": [],
    });
    // Comparing the serialized text also compares the key order.
    assert_eq!(report.to_string(), expected_report.to_string());
    assert_last_request_contains!(server, "review this\n\na diff");
}

#[test]
fn jsonl_output_matches_log_without_hashes() {
    let (env, _server) = TestEnvironment::with_model([Step::call_read("x"), Step::call_read("y")]);
    let output = env
        .run_harness(&["ask", "--output", "jsonl", "--max-steps", "2", "go"])
        .assert_exit(3, "--max-steps");
    let printed_events: Vec<Value> = output
        .stdout
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    let mut logged_events = env.read_log(&env.get_latest_session_id());
    for event in &mut logged_events {
        event.as_object_mut().unwrap().shift_remove("hash");
    }
    assert_eq!(printed_events, logged_events);
    assert_eq!(logged_events.last().unwrap()["stop_reason"], "max_steps");
}

fn spawn_with_piped_stdin(env: &TestEnvironment, args: &[&str]) -> Child {
    let mut command = env.create_command(HARNESS_BINARY);
    command.args(args).stdin(Stdio::piped()).spawn().unwrap()
}

#[cfg(target_os = "linux")]
fn assert_slow_pipeline_is_awaited(command_line: &str) {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell(&format!("(sleep 3.5; echo late words) | {command_line}"))
        .assert_exit(0, "waiting for the command");
    assert_last_request_contains!(server, "late words");
}

#[test]
fn slow_command_of_a_pipeline_is_awaited() {
    assert_slow_pipeline_is_awaited("harness ask review");
}

#[test]
fn slow_command_of_a_pipeline_is_awaited_behind_a_wrapper() {
    assert_slow_pipeline_is_awaited("timeout 60 harness ask review");
}

#[test]
fn stdin_read_times_out_without_dash_argument() {
    let (env, server) = TestEnvironment::with_model([]);
    let mut with_dash = spawn_with_piped_stdin(&env, &["ask", "-"]);
    let mut without_dash = spawn_with_piped_stdin(&env, &["ask", "hi"]);
    // Waiting for a child closes its stdin, unless the pipe has been taken.
    let mut delayed_stdin = with_dash.stdin.take().unwrap();
    let _idle_stdin = without_dash.stdin.take().unwrap();
    CommandOutput::from_child(without_dash).assert_exit(0, "no input arrived on stdin");

    delayed_stdin.write_all(b"late words").unwrap();
    drop(delayed_stdin);
    CommandOutput::from_child(with_dash).assert_success();
    assert_last_request_contains!(server, "late words");
}

#[test]
fn binary_stdin_is_rejected() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.run_with_input(&["ask", "what is this?"], b"\x89PNG\0")
        .assert_exit(2, "stdin is not text");
}

#[test]
fn secrets_are_masked_in_store_and_requests() {
    let token = format!("ghp_{}", "a1".repeat(18));
    let (mut env, server) = TestEnvironment::with_model([
        Step::call_read("settings"),
        Step::call_bash("env; cat settings; seq 20000"),
        Step::call_write("copy", "[REDACTED:github_token]"),
    ]);
    env.set_variable("OPENAI_API_KEY", "unrecognisable-value")
        .write_file("settings", format!("{token} unrecognisable-value"));
    env.run_harness(&["ask", "--mode", "full", &format!("use {token}")])
        .assert_exit(0, "masked what looks like a secret");
    let stored_text = env
        .run_shell("find .sessions -type f -exec cat {} + | tr -cd '[:print:]'")
        .stdout;
    let request_body = get_last_request(&server).body.to_string();
    for text in [stored_text, request_body] {
        assert_not_contains!(text, &token, "unrecognisable", "OPENAI_API_KEY");
    }
    assert!(!env.has_path("copy"));
}

#[test]
fn instruction_files_are_loaded_from_outermost_to_innermost() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file(env.home.join(".config/harness/AGENTS.md"), "personal rule");
    env.write_file(
        "AGENTS.md",
        "\u{FEFF}root rule\r\n@docs/more.md @../outside.md `@docs/code.md`",
    );
    env.write_file("docs/more.md", "included rule");
    env.write_file("sub/CLAUDE.md", "inner rule");
    for path in ["docs/code.md", "../outside.md"] {
        env.write_file(path, "shadowed");
    }
    env.commit_all();
    env.run_shell("cd sub && harness ask hi")
        .assert_exit(0, "outside.md was omitted");
    let system_prompt = get_text(&get_last_request(&server).get_history()[0]["content"]);
    let rule_offsets = [
        "personal rule",
        "root rule\n",
        "included rule",
        "inner rule",
    ]
    .map(|rule| system_prompt.find(rule).unwrap());
    assert!(rule_offsets.is_sorted(), "{system_prompt}");
    assert_not_contains!(system_prompt, "shadowed");
}

#[test]
fn images_are_sent_in_each_dialect() {
    for api in API_DIALECTS {
        let calls = Step::call_read("b.png").with_call("Glob", json!({"pattern": "*"}));
        let (env, server) = TestEnvironment::with_model([calls]);
        env.write_file("a.png", create_png(1, 1));
        env.write_file("b.png", create_png(2, 2));
        env.run_harness(&["ask", "--api", api, "compare @a.png, please"])
            .assert_success();
        assert!(
            server.get_requests()[0].contains_text(&encode_base64(&create_png(1, 1))),
            "{api}"
        );
        assert_last_request_contains!(server, &encode_base64(&create_png(2, 2)));
    }
}

#[test]
fn model_continues_offline_and_manually_written_sessions() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_session_files("manual", 1, &[(0, "written by hand")]);
    env.write_file("notes.txt", "the content");
    env.run_json(&["resume", "manual", "read notes.txt"]);
    env.run_harness(&["ask", "-c", "--fork", "and?"])
        .assert_exit(0, "2 messages restored");
    assert_last_request_contains!(server, "written by hand", "the content");
    let source_session = env.run_json(&["session-show", "manual"]);
    assert_eq!(get_array_length(&source_session["messages"]), 2);
}

#[test]
fn resume_reports_model_mode_and_directory_changes() {
    let (env, server) = TestEnvironment::with_model([]);
    env.commit_all();
    env.run_shell("mkdir api web; cd api; harness ask --mode plan look")
        .assert_success();
    assert_last_request_contains!(server, "Mode: plan");
    env.run_shell("cd api; harness ask -c -p -m other go")
        .assert_exit(0, "last used scripted, and now uses other");
    env.run_shell("cd web; harness ask -c go")
        .assert_exit(0, "moved from api to web");
    assert_last_request_contains!(server, "The mode is now ask", "from api to web");
}

#[test]
fn result_printed_apart_from_its_call_names_the_call() {
    let parallel_calls = Step::from_call("Grep", json!({"pattern": "slug("}))
        .with_call("Grep", json!({"pattern": "x"}));
    let (env, _server) = TestEnvironment::with_model([parallel_calls, Step::call_bash("make all")]);
    let output = env
        .run_harness(&["ask", "--ascii", "go"])
        .assert_exit(3, "x Grep slug(: invalid arguments");
    assert_contains!(output.stderr, "approve it\n  make all\n");
    assert!(output.stderr.is_ascii(), "{output}");
}

#[test]
fn repeated_failing_call_stops_turn() {
    let paths = [["existing"; 12], ["missing"; 12]].concat();
    let (env, server) = TestEnvironment::with_model(paths.into_iter().map(Step::call_read));
    env.write_file("existing", "");
    env.run_harness(&["ask", "go"])
        .assert_exit(1, "same failing calls 10 times");
    // Repeated successful calls do not count towards the limit.
    assert_eq!(server.get_requests().len(), 12 + 10);
}

#[test]
fn file_mention_with_line_is_attached_and_denied_mention_is_reported() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("a.rs", "content\n");
    env.write_file(".env", "");
    env.run_harness(&["ask", "see @a.rs:12 and @.env"])
        .assert_exit(3, "");
    assert_last_request_contains!(server, "1\tcontent", "with the prompt was denied");
}
