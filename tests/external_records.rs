//! What the history commands conclude from another agent's log: the files that were written, the
//! calls that failed, the tokens of a fork, and the times.

use crate::support::*;

const PARENT_TIME: &str = "2020-01-02T03:00:00Z";
const FORK_TIME: &str = "2020-01-02T04:00:00Z";
const PI_PATH: &str = ".pi/agent/sessions/project/2020_session.jsonl";

fn write_log(env: &TestEnvironment, path: &str, lines: &[Value]) {
    let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
    env.write_file(env.home.join(path), text);
}

fn get_rollout_path(thread_id: &str) -> String {
    format!(".codex/sessions/rollout-2020-01-02T03-00-00-{thread_id}.jsonl")
}

/// Writes a Codex session in which every line has the time `timestamp`.
fn write_rollout(env: &TestEnvironment, thread_id: &str, timestamp: &str, lines: &[Value]) {
    let mut lines = lines.to_vec();
    for line in &mut lines {
        line["timestamp"] = timestamp.into();
    }
    write_log(env, &get_rollout_path(thread_id), &lines);
}

fn create_line(line_type: &str, payload: Value) -> Value {
    json!({"type": line_type, "payload": payload})
}

fn create_header(env: &TestEnvironment, thread_id: &str) -> Value {
    create_line("session_meta", json!({"id": thread_id, "cwd": env.project}))
}

fn create_prompt(text: &str) -> Value {
    create_line(
        "event_msg",
        json!({"type": "user_message", "message": text}),
    )
}

/// Writes the session `codex:session`, in which `lines` follow the prompt `go`.
fn write_codex_turn(env: &TestEnvironment, lines: &[Value]) {
    let start_lines = [create_header(env, "session"), create_prompt("go")];
    write_rollout(env, "session", PARENT_TIME, &[&start_lines, lines].concat());
}

fn create_call(call_id: &str, name: &str, args: Value) -> Value {
    let call =
        json!({"type": "function_call", "call_id": call_id, "name": name, "arguments": args});
    create_line("response_item", call)
}

fn create_output(call_id: &str, output: &str) -> Value {
    let item = json!({"type": "function_call_output", "call_id": call_id, "output": output});
    create_line("response_item", item)
}

fn create_completed_item(item: Value) -> Value {
    create_line("event_msg", json!({"type": "item_completed", "item": item}))
}

fn create_file_change(id: &str, status: &str, changes: Value) -> Value {
    create_completed_item(
        json!({"type": "FileChange", "id": id, "status": status, "changes": changes}),
    )
}

fn format_patch(path: &str) -> String {
    format!("*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch")
}

fn get_absolute_path(env: &TestEnvironment, path: &str) -> String {
    env.project.join(path).display().to_string()
}

/// Returns the `key` of each row of `blame path`.
fn list_blame_values(env: &TestEnvironment, path: &str, key: &str) -> Value {
    get_column(&env.run_json(&["blame", path, "--json"]), key)
}

/// Returns the `paths` for which `blame` has a row.
fn list_blamed_paths<'a>(env: &TestEnvironment, paths: &[&'a str]) -> Vec<&'a str> {
    let has_row = |path: &&str| list_blame_values(env, path, "tool") != json!([]);
    paths.iter().copied().filter(has_row).collect()
}

fn load_digest(env: &TestEnvironment, selector: &str) -> Value {
    env.run_json(&["restore", "load", selector, "--json"])
}

fn write_code_mode_session(env: &TestEnvironment) {
    let path = |name| get_absolute_path(env, name);
    let script = format!("if (false) tools.apply_patch(`{}`)", format_patch("quoted"));
    let moved = json!({"type": "update", "unified_diff": "@@ -1 +1 @@\n-1\n+2\n", "move_path": path("new")});
    let changes = json!({path("old"): moved, path("deleted"): {"type": "delete"}});
    let legacy_event = json!({
        "type": "patch_apply_end",
        "call_id": "exec-3",
        "success": true,
        "changes": {path("added"): {"type": "add", "content": "x\n"}},
    });
    let command = json!({"type": "CommandExecution", "id": "exec-4", "command": ["sh", "-c", "make"], "exit_code": 2});
    write_codex_turn(
        env,
        &[
            create_call("c1", "exec", script.into()),
            create_file_change("exec-1", "completed", changes),
            create_file_change("exec-2", "failed", json!({path("failed"): {"type": "add"}})),
            create_line("event_msg", legacy_event),
            create_completed_item(command),
            create_output("c1", "Script failed\nOutput:\nError: thrown"),
        ],
    );
}

#[test]
fn writes_of_codex_script_come_from_its_events() {
    let env = TestEnvironment::new();
    write_code_mode_session(&env);
    let paths = ["added", "deleted", "new", "old", "failed", "quoted"];
    assert_eq!(list_blamed_paths(&env, &paths), paths[..4]);
    let digest = load_digest(&env, "codex:session");
    assert_eq!(get_array_length(&digest["files_touched"]), 4);
    let statuses = get_column(&digest["tool_calls"], "status");
    assert_eq!(statuses, json!(["error", "ok", "error", "ok", "error"]));
    assert_eq!(digest["tool_calls"][4]["argument"], "make");
    let inspection = env.run_json(&["inspect", "codex:session", "--json"]);
    let expected_paths: Vec<_> = paths[..4]
        .iter()
        .map(|path| get_absolute_path(&env, path))
        .collect();
    assert_eq!(inspection["files_touched"], json!(expected_paths));
    env.run_harness(&["verify", "codex:session"])
        .assert_success();
}

#[test]
fn imported_copy_retains_the_writes_of_a_script() {
    let env = TestEnvironment::new();
    write_code_mode_session(&env);
    env.run_harness(&["session-import", "codex:session"])
        .assert_success();
    assert_eq!(list_blame_values(&env, "new", "agent"), json!(["codex"]));
    std::fs::remove_file(env.home.join(get_rollout_path("session"))).unwrap();
    assert_eq!(list_blame_values(&env, "new", "agent"), json!(["harness"]));
}

#[test]
fn recorded_path_overrides_the_arguments() {
    let env = TestEnvironment::new();
    let recorded_path = get_absolute_path(&env, "recorded");
    let changes = json!({&recorded_path: {"type": "add"}});
    write_codex_turn(
        &env,
        &[
            create_call("c1", "apply_patch", format_patch("requested").into()),
            create_file_change("c1", "completed", changes),
            create_output("c1", "Success."),
        ],
    );
    assert_eq!(
        list_blamed_paths(&env, &["recorded", "requested"]),
        ["recorded"]
    );
    let digest = load_digest(&env, "codex:session");
    assert_eq!(digest["files_touched"], json!([recorded_path]));
    assert_eq!(get_array_length(&digest["tool_calls"]), 1);
}

#[test]
fn failed_patch_is_not_a_write() {
    let env = TestEnvironment::new();
    // The id is reused, and its failures must not remove the first write.
    let failure = "apply_patch verification failed: Failed to find expected lines";
    let mut lines = Vec::new();
    for (path, output) in [("a", "Success."), ("a", failure), ("b", failure)] {
        lines.push(create_call("c1", "apply_patch", format_patch(path).into()));
        lines.push(create_output("c1", output));
    }
    write_codex_turn(&env, &lines);
    assert_eq!(list_blame_values(&env, "a", "prompt"), json!(["go"]));
    assert_eq!(list_blame_values(&env, "b", "prompt"), json!([]));
    let digest = load_digest(&env, "codex:session");
    assert_eq!(
        get_column(&digest["tool_calls"], "status"),
        json!(["ok", "error", "error"])
    );
    assert_eq!(digest["files_touched"], json!(["a"]));
}

#[test]
fn relative_path_is_resolved_against_the_directory_of_its_call() {
    let env = TestEnvironment::new();
    let command = format!("apply_patch <<E\n{}\nE", format_patch("a"));
    let workdir = get_absolute_path(&env, "sub");
    write_codex_turn(
        &env,
        &[
            create_call(
                "c1",
                "exec_command",
                json!({"cmd": command, "workdir": workdir}),
            ),
            create_line(
                "turn_context",
                json!({"cwd": get_absolute_path(&env, "next")}),
            ),
            create_call("c2", "apply_patch", format_patch("a").into()),
            create_call(
                "c3",
                "exec_command",
                json!({"cmd": command, "workdir": "sub"}),
            ),
        ],
    );
    let paths = ["sub/a", "next/a", "next/sub/a", "a"];
    assert_eq!(list_blamed_paths(&env, &paths), paths[..3]);
    assert_eq!(
        load_digest(&env, "codex:session")["files_touched"],
        json!(paths[..3])
    );
}

#[test]
fn relative_path_of_claude_code_is_resolved_against_its_line() {
    let env = TestEnvironment::new();
    let call =
        json!({"type": "tool_use", "id": "c1", "name": "Write", "input": {"file_path": "a"}});
    let lines = [
        json!({"type": "user", "cwd": env.project, "message": {"content": "go"}}),
        json!({"type": "assistant", "cwd": env.project.join("sub"), "message": {"content": [call]}}),
    ];
    write_log(&env, ".claude/projects/project/session.jsonl", &lines);
    assert_eq!(list_blamed_paths(&env, &["sub/a", "a"]), ["sub/a"]);
}

fn write_pi_session(env: &TestEnvironment, messages: &[Value]) {
    let mut lines = vec![json!({"type": "session", "id": "session", "cwd": env.project})];
    let prompt = json!({"role": "user", "content": "go"});
    for message in [&prompt].into_iter().chain(messages).chain([&prompt]) {
        lines.push(json!({"type": "message", "timestamp": PARENT_TIME, "message": message}));
    }
    write_log(env, PI_PATH, &lines);
}

fn create_pi_call(call_id: &str, name: &str, stop_reason: &str) -> Value {
    let call = json!({"type": "toolCall", "id": call_id, "name": name, "arguments": {"path": "a"}});
    json!({"role": "assistant", "content": [call], "stopReason": stop_reason})
}

#[test]
fn call_of_interrupted_pi_reply_did_not_run() {
    let env = TestEnvironment::new();
    let replies = ["aborted", "error"].map(|reason| create_pi_call(reason, "write", reason));
    write_pi_session(&env, &replies);
    assert_eq!(list_blame_values(&env, "a", "tool"), json!([]));
    assert_eq!(
        load_digest(&env, "pi:session")["unfinished_calls"],
        json!([])
    );
    env.run_harness(&["verify", "pi:session"]).assert_success();
}

#[test]
fn writes_of_pi_script_come_from_its_nested_calls() {
    let env = TestEnvironment::new();
    let result = json!({
        "role": "toolResult",
        "toolCallId": "c",
        "isError": true,
        "details": {"calls": [{"id": "c/3", "args": r#"{"path":"large","content":"xx..."#}]},
        "nestedCalls": {"calls": [
            {"id": "c/1", "name": "write", "status": "ok", "arguments": {"path": "small"}},
            {"id": "c/2", "name": "edit", "status": "error", "arguments": {"path": "failed"}},
            {"id": "c/3", "name": "write", "status": "ok", "argumentsBytes": 9000},
        ]},
    });
    write_pi_session(&env, &[create_pi_call("c", "codemode", "toolUse"), result]);
    let paths = ["small", "large", "failed"];
    assert_eq!(list_blamed_paths(&env, &paths), paths[..2]);
    assert_eq!(
        load_digest(&env, "pi:session")["files_touched"],
        json!(paths[..2])
    );
}

fn create_total(input_tokens: u64) -> Value {
    let info = json!({"total_token_usage": {"input_tokens": input_tokens}});
    create_line("event_msg", json!({"type": "token_count", "info": info}))
}

/// Returns the lines of a parent that writes `a` and uses 3000 input tokens.
fn create_parent_lines(
    env: &TestEnvironment,
    thread_id: &str,
    turn_id: Option<&str>,
) -> Vec<Value> {
    vec![
        create_header(env, thread_id),
        create_line("turn_context", json!({"turn_id": turn_id})),
        create_prompt("go"),
        create_call("c1", "apply_patch", format_patch("a").into()),
        create_output("c1", "Success."),
        create_total(1000),
        create_total(3000),
    ]
}

/// Writes a fork that copies `parent_lines`, and then uses 500 input tokens.
fn write_fork(
    env: &TestEnvironment,
    thread_id: &str,
    turn_id: Option<&str>,
    parent_lines: &[Value],
) {
    let mut lines = vec![create_header(env, thread_id)];
    lines.extend_from_slice(parent_lines);
    lines.push(create_line("turn_context", json!({"turn_id": turn_id})));
    lines.extend([create_prompt("more"), create_total(3500)]);
    write_rollout(env, thread_id, FORK_TIME, &lines);
}

/// Returns the input tokens of each row of `usage --by grouping`.
fn list_input_tokens(env: &TestEnvironment, grouping: &str) -> Value {
    let report = env.run_json(&["usage", "--by", grouping, "--json"]);
    get_column(&report["rows"], "input_tokens")
}

#[track_caller]
fn assert_fork_is_counted_once(env: &TestEnvironment, parent_id: &str, fork_id: &str) {
    assert_eq!(list_input_tokens(env, "session"), json!([3000, 500]));
    let inspection = env.run_json(&["inspect", &format!("codex:{fork_id}"), "--json"]);
    assert_eq!(inspection["usage"]["input_tokens"], 500);
    assert_eq!(
        list_blame_values(env, "a", "session_id"),
        json!([parent_id])
    );
}

#[test]
fn fork_without_turn_ids_is_counted_once() {
    let env = TestEnvironment::new();
    let parent_lines = create_parent_lines(&env, "parent", None);
    write_rollout(&env, "parent", PARENT_TIME, &parent_lines);
    write_fork(&env, "fork", None, &parent_lines);
    assert_fork_is_counted_once(&env, "parent", "fork");
}

#[test]
fn forks_of_deleted_parent_share_its_turns() {
    let env = TestEnvironment::new();
    let parent_lines = create_parent_lines(&env, "parent", None);
    write_fork(&env, "fork", None, &parent_lines);
    let sibling_lines = [vec![create_header(&env, "sibling")], parent_lines].concat();
    write_rollout(&env, "sibling", "2020-01-02T05:00:00Z", &sibling_lines);
    assert_eq!(list_input_tokens(&env, "agent"), json!([3500]));
}

#[test]
fn fork_with_turn_ids_is_counted_once() {
    let env = TestEnvironment::new();
    let [parent_id, parent_turn_id, fork_id, fork_turn_id] =
        [1, 2, 3, 4].map(|time| format!("0000000{time}-0000-7000-8000-000000000000"));
    let parent_lines = create_parent_lines(&env, &parent_id, Some(&parent_turn_id));
    write_rollout(&env, &parent_id, PARENT_TIME, &parent_lines);
    write_fork(&env, &fork_id, Some(&fork_turn_id), &parent_lines);
    assert_fork_is_counted_once(&env, &parent_id, &fork_id);
}

#[test]
fn paginated_fork_is_counted_once() {
    let env = TestEnvironment::new();
    write_rollout(
        &env,
        "parent",
        PARENT_TIME,
        &create_parent_lines(&env, "parent", None),
    );
    let history_bytes = env
        .read_file(env.home.join(get_rollout_path("parent")))
        .len();
    let mut header = create_header(&env, "fork");
    header["payload"]["history_base"] =
        json!({"thread_id": "parent", "end_byte_offset": history_bytes});
    let mut total = create_total(3500);
    total["payload"]["info"]["last_token_usage"] = json!({"input_tokens": 500});
    write_rollout(
        &env,
        "fork",
        FORK_TIME,
        &[header, create_prompt("more"), total],
    );
    assert_fork_is_counted_once(&env, "parent", "fork");
}

#[test]
fn attachment_header_is_not_part_of_the_prompt() {
    let env = TestEnvironment::new();
    let prompt = "\n# Files mentioned by the user:\n\n## a.png: /w/a.png\n\n## My request for Codex:\nadd it";
    write_rollout(&env, "session", PARENT_TIME, &[create_prompt(prompt)]);
    let digest = load_digest(&env, "codex:session");
    assert_eq!(digest["title"], "add it");
    assert_eq!(digest["prompts"][0]["text"], "add it");
}

#[test]
fn time_that_is_not_recorded_is_unknown() {
    let env = TestEnvironment::new();
    let directory = ".grok/sessions/project/session";
    let summary = json!({"info": {"cwd": env.project}, "updated_at": PARENT_TIME});
    write_log(&env, &format!("{directory}/summary.json"), &[summary]);
    let call = json!({"id": "c1", "name": "write", "arguments": {"file_path": "a"}});
    let messages = [
        json!({"type": "user", "content": "go"}),
        json!({"type": "assistant", "tool_calls": [call]}),
    ];
    write_log(&env, &format!("{directory}/chat_history.jsonl"), &messages);
    let digest = load_digest(&env, "grok:session");
    assert_eq!(digest["prompts"], json!([{"text": "go", "at": null}]));
    assert_eq!(list_blame_values(&env, "a", "at"), json!([null]));
    assert_contains!(
        env.run_harness(&["inspect", "grok:session"]).stdout,
        "Duration   unknown"
    );
    assert_contains!(
        env.run_harness(&["replay", "grok:session"]).stdout,
        "--:--:--"
    );
}

/// Linux applies `ulimit -d` to every private writable mapping.
#[cfg(target_os = "linux")]
#[test]
fn prompts_and_counts_need_less_memory_than_the_outputs() {
    let env = TestEnvironment::new();
    let output = "x".repeat(1 << 20);
    let mut log = format!("{}\n", create_prompt("go"));
    let result = create_output("CALL", &output).to_string();
    for index in 0..64 {
        let call_id = index.to_string();
        let call = create_call(&call_id, "shell", json!({}));
        log += &format!("{call}\n{}\n", result.replacen("CALL", &call_id, 1));
    }
    env.write_file(env.home.join(get_rollout_path("session")), log);
    let output = env.run_script(&[
        "export RAYON_NUM_THREADS=1",
        "ulimit -d 50000",
        "harness transcript-last-turn codex:session --json",
        "harness inspect codex:session",
        "harness verify codex:session",
    ]);
    assert_contains!(output.stdout, "64, of which 0 failed");
}

#[test]
fn search_counts_each_codex_result_once_in_any_encoding() {
    let env = TestEnvironment::new();
    let outputs = [
        "okapi",
        "one\nokapi",
        "OKAPI",
        "zebra",
        "\"okapi\"",
        "\u{1b}[1mokapi",
        r#"{"output":"okapi","metadata":{"exit_code":0}}"#,
        r#"{"output":"zebra","metadata":{"okapi":0}}"#,
    ];
    let mut lines = Vec::new();
    for (index, output) in outputs.into_iter().enumerate() {
        let call_id = format!("call-{index}");
        let result = create_output(&call_id, output);
        lines.extend([
            create_call(&call_id, "shell", json!({})),
            result.clone(),
            result,
        ]);
    }
    let failure = json!({"type": "exec_command_end", "call_id": "failed", "exit_code": 1});
    let tool_search =
        json!({"type": "tool_search_output", "output": "", "tools": [{"name": "okapi"}]});
    lines.extend([
        create_call("failed", "shell", r#"{"command":"okapi"}"#.into()),
        create_line("event_msg", failure),
        create_output("failed", "Exit code: 1\nokapi"),
        create_output("failed", "Exit code: 1\nokapi"),
        create_line("response_item", tool_search),
    ]);
    write_codex_turn(&env, &lines);
    let hits = env.run_json(&["search", "okapi", "--json"]);
    assert_eq!(get_column(&hits, "matches"), json!([9]));
}
