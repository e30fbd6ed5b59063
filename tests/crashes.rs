//! Turns that are killed or interrupted, or whose store is deleted.

use crate::support::pty::Terminal;
use crate::support::*;

/// Counts its runs in `ran`, prints partial output, writes its process id to `pid`, and blocks.
const BLOCKING_COMMAND: &str = "echo once >> ran; printf 'so far'; echo $$ > pid; sleep 60";

#[test]
fn kill_during_tool_call_keeps_output_and_repeats_no_call() {
    let calls =
        Step::call_bash(BLOCKING_COMMAND).with_call("Bash", json!({"command": "touch second"}));
    let (env, server) = TestEnvironment::with_model([calls]);
    let mut child = env.spawn_harness(&["ask", "--mode", "full", "go"]);
    wait_until("the output is on disk", || {
        env.run_shell("grep -q 'so far' .sessions/*/output-* && test -s pid")
            .is_success()
    });
    kill_process(&mut child);
    wait_until("the shell command exits", || env.has_process_exited("pid"));

    env.run_harness(&["ask", "-c", "--mode", "full", "what happened?"])
        .assert_exit(0, "may have run");
    let outputs = env.read_tool_outputs();
    assert_contains!(outputs[0], "interrupted and may have run", "so far");
    assert_contains!(outputs[1], "It did not run");
    assert_last_request_contains!(server, "so far");
    assert!(!env.has_path("second"));
    assert_eq!(env.read_file("ran"), "once\n");
}

#[test]
fn signal_ends_turn_and_keeps_partial_output_and_reply() {
    let gate = Gate::default();
    let partial_reply = "half an answer";
    let (env, server) = TestEnvironment::with_model([
        Step::call_bash(BLOCKING_COMMAND),
        Step::from_text(partial_reply).block_until_gate_opens(&gate),
    ]);
    let child = env.spawn_harness(&["ask", "--mode", "full", "go"]);
    wait_until("the shell command starts", || env.has_path("pid"));
    env.send_signal("INT", child.id());
    CommandOutput::from_child(child).assert_exit(130, "interrupted");
    assert_contains!(
        env.read_tool_outputs()[0],
        "so far",
        "interrupted by the user"
    );

    let mut terminal = Terminal::spawn_harness(&env, 100, &["ask", "-c", "again"]);
    terminal.wait_for_text(partial_reply);
    env.send_signal("TERM", terminal.get_process_id());
    assert_eq!(terminal.wait_for_exit(), Some(130));
    env.run_harness(&["ask", "-c", "once more"])
        .assert_success();
    assert_last_request_contains!(server, partial_reply);
}

#[test]
fn store_removed_during_turn_is_recreated() {
    // The name is reversed because the policy denies a command that names the store.
    let (env, server) =
        TestEnvironment::with_model([Step::call_bash("rm -r $(echo snoisses. | rev)")]);
    env.run_harness(&["ask", "--mode", "full", "clean up"])
        .assert_exit(0, "written again");
    env.run_harness(&["ask", "-c", "still there?"])
        .assert_success();
    assert_last_request_contains!(server, "clean up");
    assert!(env.has_path(".sessions/.gitignore"));
}

#[test]
fn repeated_sighup_leaves_valid_log() {
    let (env, _server) = TestEnvironment::with_model([Step::call_bash("touch started; sleep 60")]);
    let child = env.spawn_harness(&["ask", "--mode", "full", "go"]);
    wait_until("the shell command starts", || env.has_path("started"));
    let process_id = child.id();
    env.run_shell(&format!(
        "kill -HUP {process_id}; sleep 0.002; kill -HUP {process_id}"
    ));
    CommandOutput::from_child(child).assert_exit(130, "interrupted");
    env.run_harness(&["verify", "latest"]).assert_success();
}
