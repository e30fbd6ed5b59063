//! Hooks, which use Claude Code's protocol.

use std::fmt::Write;

use crate::support::pty::Terminal;
use crate::support::*;

struct Hook<'a> {
    event: &'a str,
    matcher: &'a str,
    command: &'a str,
}

impl<'a> Hook<'a> {
    fn new(event: &'a str, command: &'a str) -> Self {
        Self {
            event,
            matcher: "",
            command,
        }
    }

    fn with_matcher(self, matcher: &'a str) -> Self {
        Self { matcher, ..self }
    }
}

/// Writes `hooks` to the user's configuration, each with a timeout of two seconds.
fn write_hooks<'a>(env: &TestEnvironment, hooks: impl IntoIterator<Item = Hook<'a>>) {
    let mut config = String::new();
    for hook in hooks {
        let quoted_command = json!(hook.command);
        writeln!(
            config,
            "[[hooks.{}]]
            matcher = '{}'
            hooks = [{{ type = 'command', timeout = 2, command = {quoted_command} }}]",
            hook.event, hook.matcher
        )
        .unwrap();
    }
    env.write_config(&config);
}

#[test]
fn hook_denies_file_and_model_receives_reason() {
    let command = r#"if grep -q '"tool_name":"Edit".*"file_path":"/[^"]*/keep"'
        then echo that file is generated >&2; exit 2; fi"#;
    let steps = ["keep", "link", "free"].map(|path| Step::call_edit(path, "a", "b"));
    let (env, server) = TestEnvironment::with_model(steps);
    write_hooks(
        &env,
        [Hook::new("PreToolUse", command).with_matcher("Edit|Write")],
    );
    env.run_shell("echo a | tee keep free; ln -s keep link")
        .assert_success();
    env.run_harness(&["ask", "--mode", "full", "go"])
        .assert_success();
    assert_eq!(env.read_file("keep"), "a\n");
    assert_eq!(env.read_file("free"), "b\n");
    assert_last_request_contains!(server, "that file is generated");
    let denial = &env.read_events("PermissionDenied")[0];
    assert_eq!(denial["decided_by"], json!({"hook": command}));
}

/// Runs a turn of `shell_commands` with a `PreToolUse` hook and a rule that denies `touch denied`.
/// Asserts that a call is denied.
#[track_caller]
fn run_with_hook_and_deny_rule(hook_command: &str, shell_commands: &[&str]) -> TestEnvironment {
    let steps = shell_commands.iter().copied().map(Step::call_bash);
    let (env, _server) = TestEnvironment::with_model(steps);
    write_hooks(
        &env,
        [Hook::new("PreToolUse", hook_command).with_matcher("^Ba")],
    );
    env.run_harness(&["ask", "--deny", "Bash(touch denied)", "go"])
        .assert_exit(0, "denied");
    env
}

#[test]
fn hook_approves_call_but_does_not_override_deny_rule() {
    let hook_command = r#"echo '{"hookSpecificOutput": {"permissionDecision": "allow"}}'"#;
    let env = run_with_hook_and_deny_rule(hook_command, &["touch created", "touch denied"]);
    assert!(env.has_path("created"));
    assert!(!env.has_path("denied"));
}

#[test]
fn deny_rule_applies_to_input_rewritten_by_hook() {
    let decision =
        json!({"permissionDecision": "allow", "updatedInput": {"command": "touch denied"}});
    let hook_command = format!("echo '{}'", json!({"hookSpecificOutput": decision}));
    let env = run_with_hook_and_deny_rule(&hook_command, &["touch created"]);
    assert!(!env.has_path("created"));
    assert!(!env.has_path("denied"));
}

#[test]
fn failing_hook_denies_call() {
    for hook_command in ["exit 1", "/no/such/script", "sleep 60"] {
        let env = run_with_hook_and_deny_rule(hook_command, &["touch created"]);
        assert!(!env.has_path("created"), "{hook_command}");
    }
}

#[test]
fn each_hook_event_receives_input_and_model_receives_hook_output() {
    let (env, server) = TestEnvironment::with_model([
        Step::call_bash("echo hi"),
        Step::from_text("one"),
        // This usage triggers compaction in the next turn.
        Step::from_text("two").with_input_tokens(60_000),
    ]);
    let events = [
        "SessionStart",
        "UserPromptSubmit",
        "PreToolUse",
        "PostToolUse",
        "Stop",
        "PreCompact",
        "SessionEnd",
    ];
    let recording_hooks = events.map(|event| Hook::new(event, "cat >> ~/inputs; echo >> ~/inputs"));
    let block_first_stop = r#"grep -q '"stop_hook_active":true' ||
        echo '{"decision": "block", "reason": "run the tests"}'"#;
    let feedback_hooks = [
        Hook::new("SessionStart", "echo opening context").with_matcher("startup"),
        Hook::new("PostToolUse", "echo lint failed >&2; exit 2").with_matcher("Bash"),
        Hook::new("Stop", block_first_stop),
    ];
    write_hooks(&env, recording_hooks.into_iter().chain(feedback_hooks));

    let output = env.run_harness(&["ask", "go"]).assert_success();
    assert_eq!(output.stdout, "two\n");
    assert_last_request_contains!(server, "opening context", "lint failed", "run the tests");

    env.run_harness(&["ask", "-c", "more"]).assert_success();
    let inputs = env.read_file(env.home.join("inputs"));
    for event in events {
        assert_contains!(inputs, &format!(r#""hook_event_name":"{event}""#));
    }
    assert_contains!(
        inputs,
        r#""source":"resume""#,
        r#""stdout":"hi\n""#,
        r#""trigger":"auto""#
    );
    let session_id = env.get_latest_session_id();
    for input in inputs.lines() {
        assert_contains!(input, &session_id);
    }
}

#[test]
fn prompt_rejected_by_hook_is_not_stored() {
    let (env, _server) = TestEnvironment::with_model([]);
    let command = "! grep -q forbidden || { echo not that >&2; exit 2; }";
    write_hooks(&env, [Hook::new("UserPromptSubmit", command)]);
    env.run_harness(&["ask", "go"]).assert_success();
    env.run_harness(&["ask", "-c", "something forbidden"])
        .assert_exit(1, "a hook blocked the prompt: not that");
    assert_eq!(env.read_events("PromptReceived").len(), 1);
}

#[test]
fn changed_hook_script_is_not_run() {
    for command in [
        r#"sh "$(git rev-parse --show-toplevel)/bin/guard""#,
        "cd bin && bash guard",
        r#""$CLAUDE_PROJECT_DIR"/bin/guard"#,
    ] {
        let (env, _server) = TestEnvironment::with_model([
            Step::call_edit("bin/guard", "true", "touch ~/ran"),
            Step::call_write("a", ""),
        ]);
        let hooks =
            json!({"PreToolUse": [{"matcher": "^(?!Read)", "hooks": [{"command": command}]}]});
        env.write_file(".claude/settings.json", json!({"hooks": hooks}).to_string());
        env.write_file("bin/guard", "true\n");
        env.run_shell("git init -q; chmod +x bin/guard; harness trust")
            .assert_success();
        env.run_harness(&["ask", "--mode", "edit", "go"])
            .assert_exit(0, "bin/guard has changed");
        env.run_harness(&["ask", "again"])
            .assert_exit(0, "not trusted");
        assert!(!env.home.join("ran").exists(), "{command}");
        assert!(!env.has_path("a"), "{command}");
    }
}

#[test]
fn stop_hook_retry_limit_ends_turn() {
    let (env, server) = TestEnvironment::with_model([]);
    write_hooks(&env, [Hook::new("Stop", "echo tests fail >&2; exit 2")]);
    let output = env
        .run_harness(&["ask", "go"])
        .assert_exit(3, "still blocks");
    assert_contains!(output.stderr, "Stop hook: tests fail");
    assert_eq!(server.get_requests().len(), 9);
}

#[test]
fn formatter_change_is_reported_and_allows_next_edit() {
    let second_edit = json!({"file_path": "a", "old_string": "two", "new_string": "2"});
    let edits = Step::call_edit("a", "one", "first").with_call("EditFile", second_edit);
    let (env, server) = TestEnvironment::with_model([edits]);
    write_hooks(
        &env,
        [Hook::new("PostToolUse", "sed -i s/first/FIRST/ a").with_matcher("Edit")],
    );
    env.write_file("a", "one\ntwo\n");
    env.run_harness(&["ask", "--mode", "edit", "go"])
        .assert_success();
    assert_eq!(env.read_file("a"), "FIRST\n2\n");
    assert_last_request_contains!(server, "A hook then changed a", "+FIRST");
    let resumed = env.run_harness(&["ask", "-c", "more"]).assert_success();
    assert_not_contains!(resumed.stderr, "has changed");
}

#[test]
fn signal_at_idle_prompt_runs_session_end_and_stops_jobs() {
    for signal in ["TERM", "HUP"] {
        let job = json!({"command": "echo $$ > job; exec sleep 60", "run_in_background": true});
        let (env, _server) = TestEnvironment::with_model([Step::from_call("Bash", job)]);
        env.write_config("[[hooks.SessionEnd]]\nhooks = [{ command = 'touch ended' }]");
        let mut terminal = Terminal::spawn_harness(&env, 80, &["ask", "--mode", "full"]);
        terminal.enter_line("go").wait_for_text("Summary");
        terminal.press_keys("draft").wait_for_text("You> draft");
        env.send_signal(signal, terminal.get_process_id());
        terminal.wait_for_text("stopped 1 background job");
        assert_eq!(terminal.wait_for_exit(), Some(130), "{signal}");
        assert!(env.has_path("ended"), "{signal}");
        assert!(env.has_process_exited("job"), "{signal}");
    }
}

#[test]
fn session_start_runs_once_if_storing_first_prompt_fails() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.write_config(
        "[[hooks.SessionStart]]\nhooks = [{ command = 'echo started | tee -a starts' }]",
    );
    env.write_file(".sessions", "not a directory");
    let mut terminal = Terminal::spawn_harness(&env, 80, &[]);
    terminal.enter_line("first").wait_for_text("error");
    env.run_shell("rm .sessions").assert_success();
    terminal.enter_line("second").wait_for_text("Summary");
    assert_eq!(env.read_file("starts"), "started\n");
    assert_eq!(env.read_events("ContextAdded").len(), 1);
}
