//! `redact` on one session. Forks and snapshots are tested in `secrets`, and backups in `backup`.

use crate::support::*;

#[test]
fn redacted_session_has_no_trace_and_resumes() {
    let secret = "tiger \"lily\"";
    let (env, server) = TestEnvironment::with_model([
        Step::call_bash(&format!("echo '{secret}'; seq 20000")).with_thinking(),
        Step::from_text(secret).with_thinking(),
    ]);
    env.run_harness(&["ask", "--mode", "full", "-n", secret, secret])
        .assert_success();
    env.run_with_input(&["redact", "latest"], format!("{secret}\n").as_bytes())
        .assert_success();
    env.run_shell("grep -r tiger .sessions").assert_exit(1, "");
    env.run_script(&["harness verify latest", "harness ask -c more"]);
    assert_last_request_not_contains!(server, "tiger");
    assert_eq!(env.read_events("Redacted").len(), 1);
    env.run_with_input(&["redact", "latest"], secret.as_bytes())
        .assert_exit(1, "not in session");
}

#[test]
fn multiline_text_is_redacted_in_tool_output() {
    let secret = "tiger \"lily\" one\ntiger\ntiger lily three\n";
    let (env, server) = TestEnvironment::with_model([
        Step::call_write("secret.txt", secret),
        Step::call_read("secret.txt"),
        Step::call_bash("tail -1 secret.txt"),
        Step::call_bash("seq 20000; cat -n secret.txt; seq 20000"),
        Step::from_call("Task", json!({"prompt": "work"})),
        Step::call_read("secret.txt"),
    ]);
    env.run_harness(&["ask", "--mode", "full", "go"])
        .assert_success();
    env.run_with_input(
        &["redact", "latest"],
        secret.replace('\n', "\r\n").as_bytes(),
    )
    .assert_success();
    env.run_shell("grep -r --exclude-dir snapshots tiger .sessions")
        .assert_exit(1, "");
    env.run_script(&["harness verify latest", "harness ask -c more"]);
    assert_last_request_not_contains!(server, "tiger");
}
