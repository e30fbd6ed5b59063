//! `replay`, `verify` and import of hansard directories.

use crate::support::hansard::{create_message, write_hansard_session};
use crate::support::*;

fn create_correction(target_id: &str, field: &str, value: Value) -> Value {
    json!({
        "type": "correction",
        "target_id": target_id,
        "field": field,
        "value": value,
        "user_id": "lee",
    })
}

/// Replays a session whose one message contains markup and a terminal escape sequence.
fn replay_unsafe_text(flags: &[&str]) -> CommandOutput {
    let env = TestEnvironment::new();
    let events = [
        create_message("ann", "<b>hi</b>\u{1b}[2J"),
        json!({"type": "agent.action", "turn_id": "t", "kind": "tool", "name": "run"}),
    ];
    write_hansard_session(&env, "s", &events);
    env.run_harness(&[&["replay", "s"], flags].concat())
}

#[test]
fn html_replay_escapes_markup() {
    let page = replay_unsafe_text(&["--html"]).assert_success().stdout;
    assert_contains!(page, "&lt;b&gt;hi");
    assert_not_contains!(page, "<b>hi");
}

#[test]
fn ascii_replay_has_only_printable_ascii() {
    let text = replay_unsafe_text(&["--ascii"]).assert_success().stdout;
    assert!(text.is_ascii(), "{text}");
    assert_not_contains!(text, "\u{1b}");
}

#[test]
fn unknown_user_is_usage_error_that_lists_the_users() {
    replay_unsafe_text(&["--user", "nobody"]).assert_exit(2, "its users are: ann");
}

/// Writes the directory `renamed`, which has a time without an offset, an invalid line, a
/// duplicate id, a mistyped correction and a sequence gap.
fn create_corrupt_hansard_session() -> TestEnvironment {
    let env = TestEnvironment::new();
    let mut duplicate_message = create_message("bob", "hi");
    duplicate_message["id"] = "e2".into();
    let events = [
        create_message("ann", "hi"),
        create_message("bob", "hi"),
        duplicate_message,
        create_correction("e2", "text", json!(5)),
        json!({"type": "writer.end", "seq": 3_000_000}),
    ];
    write_hansard_session(&env, "s", &events);
    env.run_script(&[
        r#"sed -i -e '1s/Z"/"/' -e '1a\\xff junk' s/w.jsonl"#,
        "mv s renamed",
    ]);
    env
}

#[test]
fn replay_of_corrupt_directory_prints_valid_events_and_fails() {
    let output = create_corrupt_hansard_session()
        .run_shell("cd renamed; harness replay .")
        .assert_exit(1, "w.jsonl:2");
    assert_contains!(output.stdout, "ann", "text corrected by lee");
}

#[test]
fn verify_of_corrupt_directory_separates_findings_from_warnings() {
    let env = create_corrupt_hansard_session();
    let report = env
        .run_harness(&["verify", "renamed", "--json"])
        .assert_exit(1, "")
        .parse_json();
    assert_eq!(
        get_column(&report["findings"], "code"),
        json!(["corrupt_line", "seq_gap"])
    );
    assert_eq!(
        get_column(&report["warnings"], "code"),
        json!(["renamed_directory", "duplicate_id"])
    );
    assert_eq!(report["footers_ok"], 1);
    assert_contains!(get_text(&report["problems"][1]), "5 to 2999999");
}

#[test]
fn replay_transcript_and_import_agree_on_order_corrections_and_masking() {
    let env = TestEnvironment::new();
    let mut late_message = create_message("ada", "first in the file, last by time");
    late_message["ts"] = "2020-01-01T00:00:59.000000Z".into();
    let events = [
        late_message,
        create_message("sam", "a\nPASSWORD=swordfish"),
        create_message("sam", "PASSWORD=swordfish"),
        create_correction("e3", "text", json!("PASSWORD=swordfish2")),
        // This is rejected, because `type` is not a payload field.
        create_correction("e3", "type", json!("note")),
    ];
    write_hansard_session(&env, "s", &events);
    let replay = env.run_json(&["replay", "./s", "--json"]);
    assert_not_contains!(replay.to_string(), "swordfish");
    let replayed_texts = get_column(&replay["events"], "text");
    let transcript = env.run_json(&["transcript-show", "./s"]);
    assert_eq!(
        get_column(&transcript["entries"], "prompt"),
        json!(replayed_texts.as_array().unwrap()[..3])
    );
    env.run_harness(&["session-import", "./s"]).assert_success();
    assert_eq!(
        env.run_json(&["session-show", "latest"])["messages"][0],
        replayed_texts[0]
    );
}
