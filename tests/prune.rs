//! `prune`, on a store and on a directory of hansard sessions.

use crate::support::hansard::{create_message, write_hansard_session};
use crate::support::*;

/// Writes three expired sessions into `logs`: `old`, `torn` with an incomplete line, and `open`,
/// whose writer is the test process.
fn create_expired_hansard_sessions() -> TestEnvironment {
    let env = TestEnvironment::new();
    let host = env.run_shell("uname -n").stdout;
    let metadata = json!({"host": host.trim(), "pid": std::process::id()});
    let header = json!({"type": "writer.start", "writer_id": "w", "meta": metadata});
    write_hansard_session(&env, "logs/open", &[header]);
    write_hansard_session(&env, "logs/old", &[create_message("ann", "hi")]);
    write_hansard_session(&env, "logs/torn", &[create_message("ann", "hi")]);
    env.run_script(&[
        "echo '{' >> logs/torn/w.jsonl",
        "echo keep > logs/old/notes.txt",
    ]);
    env
}

#[test]
fn prune_without_confirmation_only_reports() {
    let env = create_expired_hansard_sessions();
    let report = env
        .run_harness(&["prune", "logs", "--older-than", "30d", "--json"])
        .assert_exit(1, "")
        .parse_json();
    assert_eq!(get_column(&report["to_delete"], "sid"), json!(["old"]));
    assert_eq!(get_column(&report["kept"], "note"), json!(["running"]));
    assert_eq!(get_column(&report["unreadable"], "name"), json!(["torn"]));
    assert!(env.has_path("logs/old/w.jsonl"));
}

#[test]
fn prune_skips_protected_sessions() {
    let env = create_expired_hansard_sessions();
    env.run_harness(&["prune", "logs", "--older-than", " 30 D ", "--yes"])
        .assert_exit(1, "");
    assert!(!env.has_path("logs/old/w.jsonl"));
    assert!(env.has_path("logs/old/notes.txt"));
    assert!(env.has_path("logs/open/w.jsonl"));
}

#[test]
fn prune_uses_last_event_time() {
    let env = TestEnvironment::new();
    for session_id in ["stale", "labelled"] {
        env.write_session_files(session_id, 1, &[(0, "x")]);
    }
    env.run_json(&["session-rename", "labelled", "today"]);
    env.run_harness(&["prune", "--older-than", "1h", "--yes"])
        .assert_success();
    assert_eq!(
        get_column(&env.run_json(&["sessions"]), "session_id"),
        json!(["labelled"])
    );
}

#[test]
fn prune_rejects_invalid_age() {
    let env = TestEnvironment::new();
    for age in ["0d", "30", "30s", "1w", "1.5h", "99999999999999999999d"] {
        env.run_harness(&["prune", "--older-than", age])
            .assert_exit(2, "such as 30d");
    }
}
