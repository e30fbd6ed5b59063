//! Corrupt, manually edited and unrelated files in the store.

use crate::support::*;

/// Creates a session with the prompts `one` and `two`, and returns its id.
fn create_two_turn_session(env: &TestEnvironment) -> String {
    let id = env.bootstrap_session("one");
    env.run_json(&["resume", &id, "two"]);
    id
}

#[test]
fn corrupt_session_is_reported_and_makes_latest_unresolvable() {
    let env = TestEnvironment::new();
    let valid_id = env.bootstrap_session("old");
    let corrupt_id = env.bootstrap_session("new");
    env.write_file(format!(".sessions/{corrupt_id}.json"), "{\"session");
    // Unrelated files are skipped without a diagnostic.
    env.run_script(&[
        "cd .sessions",
        "echo hi > notes.txt; echo '[1]' > data.json; mkdir dir.json; mkfifo pipe.json",
    ]);
    for args in [&["sessions"][..], &["session-find", "old"]] {
        let listing = env
            .run_harness(args)
            .assert_exit(1, &format!("session {corrupt_id} is damaged"));
        assert_eq!(
            get_column(&listing.parse_json(), "session_id"),
            json!([valid_id])
        );
        assert_eq!(listing.stderr.lines().count(), 2, "{listing}");
    }

    env.run_harness(&["session-delete", "latest"])
        .assert_exit(1, "cannot tell which session is the latest");
    env.run_harness(&["resume", "latest", "x"])
        .assert_exit(1, "cannot tell");
    env.run_json(&["session-delete", &corrupt_id]);
    assert_eq!(env.get_latest_session_id(), valid_id);
}

/// Asserts that `repair` recovers every turn after the shell command `corruption` has run, in which
/// `$ID` is the common prefix of the session's paths.
fn assert_repair_recovers(corruption: &str, is_backup_enabled: bool) {
    println!("corruption: {corruption}, backup = {is_backup_enabled}");
    let env = TestEnvironment::new();
    env.write_config(&format!("backup = {is_backup_enabled}"));
    let id = create_two_turn_session(&env);
    let run_repair = || env.run_json(&["repair", &id, "--json"]);
    assert_eq!(run_repair()["repaired"], false);

    env.run_shell(&format!("ID=.sessions/{id}; {corruption}"))
        .assert_success();
    let report = run_repair();
    assert_eq!(report["repaired"], true);
    if corruption.contains("junk") {
        let quarantined_path = get_text(&report["set_aside"][0]);
        assert_contains!(env.read_file(quarantined_path), "junk");
    }
    let resumed = env.run_json(&["resume", &id, "three"]);
    assert_eq!(
        resumed["session"]["messages"],
        json!(["one", "two", "three"])
    );
    assert_eq!(run_repair()["repaired"], false);
}

#[test]
fn repair_rebuilds_session_from_remaining_files() {
    for corruption in [
        "rm $ID.json $ID.transcript.json",
        "echo junk > $ID.json",
        ": > $ID.transcript.json",
        "echo junk > $ID.json; rm $ID.events.jsonl",
        "sed -i '2s/.*/junk/' $ID.events.jsonl",
        "head -n 3 $ID.events.jsonl > cut; mv cut $ID.events.jsonl",
    ] {
        for is_backup_enabled in [true, false] {
            assert_repair_recovers(corruption, is_backup_enabled);
        }
    }
}

#[test]
fn torn_last_line_is_quarantined() {
    for torn_tail in [r#"{"seq":99,"ty"#, r"\0\0\0\0"] {
        let env = TestEnvironment::new();
        let id = create_two_turn_session(&env);
        env.run_shell(&format!(
            "printf '{torn_tail}' >> .sessions/{id}.events.jsonl"
        ))
        .assert_success();
        env.run_harness(&["resume", &id, "three"])
            .assert_exit(0, "a torn last line");
        let file_name = get_text(&env.read_events("DamageSetAside")[0]["kept_in"]);
        assert!(
            env.has_path(format!(".sessions/{id}/{file_name}")),
            "{torn_tail}"
        );
    }
}

#[test]
fn stale_json_files_are_updated_from_log() {
    let env = TestEnvironment::new();
    let id = create_two_turn_session(&env);
    env.run_shell("mkdir old; cp .sessions/*.json old")
        .assert_success();
    env.run_json(&["resume", &id, "three"]);
    env.run_shell("cp old/* .sessions").assert_success();
    let resumed = env.run_json(&["resume", &id, "four"]);
    assert_eq!(
        resumed["session"]["messages"],
        json!(["one", "two", "three", "four"])
    );
    assert!(env.read_events("Baseline").is_empty());
}

#[test]
fn manually_edited_json_files_become_new_baseline() {
    let env = TestEnvironment::new();
    let id = create_two_turn_session(&env);
    env.run_shell("sed -i s/two/TWO/ .sessions/*.json")
        .assert_success();
    let resumed = env.run_json(&["resume", &id, "three"]);
    assert_eq!(resumed["transcript"]["entries"][1]["prompt"], "TWO");
    assert_eq!(env.read_events("Baseline").len(), 1);
}

#[test]
fn newer_format_is_rejected_and_left_unchanged() {
    let env = TestEnvironment::new();
    let id = create_two_turn_session(&env);
    env.run_shell(r#"sed -i '1s/"format":1/"format":99/' .sessions/*.jsonl"#)
        .assert_success();
    let read_store = || env.run_shell("cat .sessions/*").stdout;
    let initial_content = read_store();
    for args in [
        &["resume", &id, "x"][..],
        &["repair", &id],
        &["session-pin", &id],
    ] {
        env.run_harness(args).assert_exit(1, "store format 99");
    }
    assert_eq!(read_store(), initial_content);
}

#[test]
fn read_commands_do_not_modify_store() {
    let env = TestEnvironment::new();
    create_two_turn_session(&env);
    let list_change_times = || env.run_shell("find .sessions -printf '%p %C@\\n'").stdout;
    env.run_shell("chmod -R a-w .sessions").assert_success();
    let initial_change_times = list_change_times();
    for command in [
        "session-show",
        "session-export",
        "transcript-tail",
        "session-find",
    ] {
        env.run_json(&[command, "latest"]);
    }
    assert_eq!(list_change_times(), initial_change_times);
    // Lets the temporary directory be deleted.
    env.run_shell("chmod -R u+w .sessions").assert_success();
}

#[test]
fn resume_and_repair_preserve_evidence_of_log_tampering() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.write_config("backup = false");
    env.run_script(&[
        "harness ask -n truncated one",
        "harness ask -c two",
        "sed -i '7,$d' .sessions/*.jsonl",
    ]);
    env.run_harness(&["ask", "-c", "three"])
        .assert_exit(0, "the log was cut or changed");
    let replay = env.run_harness(&["replay", "truncated"]).assert_success();
    assert_contains!(replay.stdout, "which the log no longer holds");

    env.run_script(&[
        "sed -i '2s/^/x/; $s/completed/refused/' .sessions/*.jsonl",
        "harness repair truncated",
    ]);
    let verification = env.run_harness(&["verify", "truncated"]).assert_exit(1, "");
    assert_contains!(verification.stdout, "already broken when this repair");
}

#[test]
fn label_of_corrupt_session_resolves_for_repair() {
    let env = TestEnvironment::new();
    let id = env.bootstrap_session("hello");
    env.run_json(&["session-rename", &id, "work"]);
    env.run_shell(&format!("truncate -s 40 .sessions/{id}.json"))
        .assert_success();
    for selector in ["work", "other"] {
        env.run_harness(&["session-show", selector])
            .assert_exit(1, &format!("harness repair {id}"));
    }
    env.run_harness(&["repair", "work"]).assert_success();
    let session = env.run_json(&["session-show", "label:work"]);
    assert_eq!(session["messages"], json!(["hello"]));
}
