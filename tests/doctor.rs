//! `harness doctor` names each problem, and the command that it suggests fixes it.

use serde_json::Value;

use crate::support::*;

/// Returns the first check of `subject`, and whether the report has no error.
fn run_check(env: &TestEnvironment, subject: &str) -> (Value, bool) {
    let output = env.run_harness(&["doctor", "--json"]);
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap();
    let check = checks.iter().find(|check| check["subject"] == subject);
    (check.unwrap().clone(), report["ok"] == true)
}

/// Returns the first command in the fix of `subject`, which must have `status`.
#[track_caller]
fn get_fix_command(env: &TestEnvironment, subject: &str, status: &str) -> String {
    let (check, _) = run_check(env, subject);
    assert_eq!(check["status"], status, "{check}");
    let fix = check["fix"].as_str().unwrap();
    fix.split('`').nth(1).unwrap().to_owned()
}

#[test]
fn working_installation_passes_and_creates_no_store() {
    let (env, _server) = TestEnvironment::with_model([]);
    let output = env.run_harness(&["doctor"]).assert_success();
    for subject in ["settings", "provider", "key", "git", "mcp", "store"] {
        assert_contains!(output.stdout, &format!("ok      {subject} "));
    }
    assert!(!env.has_path(".sessions"));
}

#[test]
fn missing_model_fails() {
    let env = TestEnvironment::new();
    assert_eq!(
        env.run_shell("harness doctor >/dev/null; echo $?").stdout,
        "1\n"
    );
    assert_eq!(
        get_fix_command(&env, "provider", "error"),
        "export ANTHROPIC_API_KEY=..."
    );
}

#[test]
fn missing_key_names_its_variable() {
    let mut env = TestEnvironment::new();
    env.set_variable("HARNESS_MODEL", "openai/gpt-5");
    assert_eq!(
        get_fix_command(&env, "key", "error"),
        "export OPENAI_API_KEY=..."
    );
}

#[test]
fn rejected_key_is_reported_and_not_printed() {
    let key = "rejected-key-0123456789";
    let (mut env, server) = TestEnvironment::with_model([]);
    server
        .reject_requests(move |_| Some(Step::from_http_error(401, &format!("invalid key {key}"))));
    env.set_variable("HARNESS_API_KEY", key);
    assert_eq!(
        get_fix_command(&env, "key", "error"),
        "export HARNESS_API_KEY=..."
    );
    let stdout = env.run_harness(&["doctor"]).stdout;
    assert_contains!(stdout, "invalid key");
    assert!(!stdout.contains(key), "{stdout}");
}

#[test]
fn unknown_model_is_an_error_of_the_provider() {
    let (env, server) = TestEnvironment::with_model([]);
    server.reject_requests(|_| Some(Step::from_http_error(404, "no such model")));
    let (check, is_healthy) = run_check(&env, "provider");
    assert_contains!(check["message"].as_str().unwrap(), "no such model");
    assert!(!is_healthy);
}

#[test]
fn invalid_settings_file_does_not_prevent_other_checks() {
    let env = TestEnvironment::new();
    env.write_config("mode = \"ask\"\nmodle = \"opus\"\n");
    let command = get_fix_command(&env, "settings", "error");
    assert!(command.starts_with("${EDITOR:-vi} +2 /"), "{command}");
    assert_eq!(run_check(&env, "provider").0["status"], "skipped");
    assert_eq!(run_check(&env, "git").0["status"], "ok");
}

#[test]
fn suggested_commands_fix_trust_server_and_store() {
    let env = TestEnvironment::new();
    let id = env.bootstrap_session("summary");
    env.write_file(format!(".sessions/{id}.json"), "{\"session_id\": 5}");
    env.run_harness(&["mcp", "add", "broken", "--", "false"])
        .assert_success();
    env.write_file(".harness/config.toml", "mode = \"auto\"\n");
    for (subject, status) in [
        ("settings", "warning"),
        ("mcp", "error"),
        ("store", "error"),
    ] {
        env.run_shell(&get_fix_command(&env, subject, status))
            .assert_success();
        assert_eq!(run_check(&env, subject).0["status"], "ok", "{subject}");
    }
}

#[test]
fn missing_programs_are_named() {
    let output =
        TestEnvironment::new().run_shell("PATH=$(dirname $(which harness)) harness doctor");
    assert_contains!(output.stdout, "git cannot be run", "install git");
    if cfg!(target_os = "linux") {
        assert_contains!(
            output.stdout,
            "bubblewrap is not installed",
            "install bubblewrap"
        );
    }
}

#[test]
fn store_that_cannot_be_created_is_an_error() {
    let mut env = TestEnvironment::new();
    env.write_file("file", "");
    env.set_variable("HARNESS_HOME", "file/stores");
    let (check, _) = run_check(&env, "store");
    assert_contains!(check["message"].as_str().unwrap(), "turns cannot be saved");
}
