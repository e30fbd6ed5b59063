//! Turns without a model: the keyword router, and the commands and tools that it runs.

use crate::support::*;

#[test]
fn router_matches_complete_words() {
    let env = TestEnvironment::new();
    for (prompt, expected_names) in [
        ("review, bash!", json!(["review", "Bash"])),
        ("review summary", json!(["review"])),
        ("fix the bug in main.rs and setup.py", json!([])),
        ("exit new fork", json!([])),
    ] {
        let matches = env.run_json(&["route", prompt]);
        assert_eq!(get_column(&matches, "name"), expected_names, "{prompt}");
    }
    assert!(!env.has_path(".sessions"));
}

#[test]
fn bootstrap_reports_events_in_order() {
    let env = TestEnvironment::new();
    let report = env.run_json(&["bootstrap", "review bash"]);
    let events = report["events"].as_array().unwrap();
    let event_types: Vec<_> = events
        .iter()
        .flat_map(|event| event.as_object().unwrap().keys())
        .collect();
    assert_eq!(
        event_types,
        [
            "SessionStarted",
            "PromptReceived",
            "RouteComputed",
            "CommandMatched",
            "ToolMatched",
            "PermissionDenied",
            "CommandInvoked",
            "CommandCompleted",
            "TurnCompleted",
            "SessionPersisted",
            "TranscriptPersisted",
        ]
    );
    assert_eq!(
        report["denials"],
        json!([{"subject": "Bash", "reason": "tool blocked by permission policy"}])
    );
    assert_contains!(
        get_text(&report["command_results"][0]["message"]),
        "not a git repository"
    );
}

#[test]
fn resume_accumulates_usage_and_increments_turn_index() {
    let env = TestEnvironment::new();
    env.bootstrap_session("review bash");
    let report = env.run_json(&["resume", "latest", "review summary"]);
    assert_eq!(
        report["session"]["usage"],
        json!({"input_tokens": 4, "output_tokens": 4})
    );
    assert_eq!(report["events"][0]["SessionResumed"]["turn_index"], 1);
}

/// Returns the message of the first command that `prompt` is routed to.
fn run_routed_command(env: &TestEnvironment, prompt: &str) -> String {
    get_text(&env.run_json(&["bootstrap", prompt])["command_results"][0]["message"])
}

#[test]
fn review_command_reports_uncommitted_changes() {
    let env = TestEnvironment::new();
    env.write_file("a.txt", "one\ntwo\n");
    env.commit_all();
    env.write_file("a.txt", "one\n2\n3\n");
    env.write_file("new file.txt", "x");
    assert_eq!(
        run_routed_command(&env, "review"),
        "2 files changed, +3 -1\na.txt +2 -1\nnew file.txt +1 -0 (untracked)"
    );
}

#[test]
fn setup_command_reports_configuration() {
    let mut env = TestEnvironment::new();
    env.commit_all();
    env.set_variable("OPENAI_API_KEY", "not-a-real-key");
    assert_contains!(
        run_routed_command(&env, "setup"),
        "model: openai/",
        "key: set (OPENAI_API_KEY)",
        "store: .sessions",
        "mode ask"
    );
}

#[test]
fn agents_command_lists_only_running_turns() {
    let env = TestEnvironment::new();
    env.bootstrap_session("finished");
    assert_contains!(
        run_routed_command(&env, "agents"),
        "1 turn running",
        "(ada)"
    );
}

#[test]
fn routed_tool_runs_only_with_required_arguments() {
    let mut env = TestEnvironment::new();
    env.set_variable("HARNESS_MODE", "full")
        .write_file("README.md", "hello\n");
    let run_tools = |prompt| env.run_json(&["bootstrap", prompt])["tool_results"].take();
    assert_eq!(
        run_tools("read README.md"),
        json!([{"name": "ReadFile", "handled": true, "message": "     1\thello\n"}])
    );
    assert_contains!(
        get_text(&run_tools("read nothing.md")[0]["message"]),
        "the path of an existing file"
    );
    assert_eq!(run_tools("edit README.md")[0]["handled"], false);
    assert_eq!(run_tools("grep hel+o")[0]["message"], "README.md:1:hello\n");
}

#[test]
fn store_is_private_ignored_and_at_project_root() {
    let env = TestEnvironment::new();
    env.write_file("src/deep/a", "");
    env.commit_all();
    let report = env
        .run_shell("cd src/deep && harness bootstrap hi")
        .assert_success()
        .parse_json();
    let session_path = get_text(&report["persisted_path"]);
    assert!(
        session_path.starts_with("../../.sessions/"),
        "{session_path}"
    );
    for script in ["git status --porcelain", "find .sessions -perm /077"] {
        assert_eq!(
            env.run_shell(script).assert_success().stdout,
            "",
            "{script}"
        );
    }
}

#[test]
fn harness_home_relocates_store_and_store_flag_overrides_it() {
    let mut env = TestEnvironment::new();
    env.commit_all();
    let project_session_id = env.bootstrap_session("hi");
    let harness_home = env.home.join("elsewhere");
    env.set_variable("HARNESS_HOME", harness_home.to_str().unwrap());
    assert_eq!(env.run_json(&["sessions"]), json!([]));

    let session_path = get_text(&env.run_json(&["bootstrap", "hi"])["persisted_path"]);
    let projects_directory = harness_home.join("projects");
    assert!(
        session_path.starts_with(projects_directory.to_str().unwrap()),
        "{session_path}"
    );

    let project_sessions = env.run_json(&["sessions", "--store", ".sessions"]);
    assert_eq!(project_sessions[0]["session_id"], project_session_id);
}

#[test]
fn missing_repo_directory_is_reported() {
    TestEnvironment::new()
        .run_harness(&["sessions", "--repo", "nowhere"])
        .assert_exit(1, "nowhere");
}
