//! The hand-off writers.

use std::fs;
use std::path::Path;

use harness_core::{Api, Block, Event, ImportedUsage, Record, Reply, ToolCall, Usage};
use harness_interop::handoff::{Handoff, HandoffTarget, save_imported_usage, write_handoff};
use harness_session::{Scope, Source};
use serde_json::json;

use crate::support::TestHome;

const TIMESTAMP_MS: u64 = 1_577_934_245_000;

fn create_reply(blocks: Vec<Block>) -> Event {
    Event::ModelReplied(Box::new(Reply {
        blocks,
        ..Reply::new("model-a", Api::Chat)
    }))
}

fn write_conversation(target: HandoffTarget, home: &TestHome) -> Handoff {
    let call = ToolCall::new("c1", "Bash", json!({"command": "make"}));
    let is_success = false;
    let events = [
        Event::PromptReceived {
            prompt: "build it".into(),
        },
        Event::MessageReceived { text: " ".into() },
        create_reply(vec![Block::from_text("Building."), Block::Call(call)]),
        Event::from_tool_result("Bash", "c1", "Exit code: 2".into(), is_success),
        create_reply(Vec::new()),
        create_reply(vec![Block::from_text("It failed.")]),
    ];
    let records = events.map(|event| Record {
        seq: 0,
        timestamp_ms: TIMESTAMP_MS,
        turn_index: Some(0),
        author: "ada".into(),
        event,
    });
    write_handoff(
        target,
        home.get_path(),
        Path::new("/work/my é😀"),
        &mut records.into_iter().map(Ok),
    )
    .unwrap()
}

/// Compares the path, the resume command and the content, without random ids and the current time.
fn assert_handoff_snapshot(target: HandoffTarget) {
    let home = TestHome::new(target.get_agent());
    let handoff = write_conversation(target, &home);
    let text = format!(
        "{}\n{}=HOME {}\n{}",
        handoff
            .path
            .strip_prefix(home.get_path())
            .unwrap()
            .display(),
        handoff.home_variable,
        handoff.resume_command.join(" "),
        fs::read_to_string(&handoff.path).unwrap()
    );
    let text = text
        .replace(&handoff.session_id, "[SESSION]")
        .replace("2020-01-02T03:04:05.000Z", "[RECORD TIME]");
    let filters = vec![
        (r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}", "[UUID]"),
        (r"\d{4}-\d\d-\d\dT\d\d.\d\d.\d\d(.\d{3}Z)?", "[NOW]"),
        (r"\d{4}/\d\d/\d\d", "[TODAY]"),
    ];
    insta::with_settings!({filters => filters}, {
        insta::assert_snapshot!(target.get_name(), text);
    });
}

#[test]
fn writes_claude_session() {
    assert_handoff_snapshot(HandoffTarget::Claude);
}

/// The expected suffixes are those of the directories that Claude Code 2.1.361 created.
#[test]
fn claude_directory_name_over_200_characters_is_truncated_and_hashed() {
    let non_ascii_subpath = format!("{}/my é😀/{}", "a".repeat(150), "b".repeat(150));
    for (subpath, expected_suffix) in [
        ("a".repeat(189), ""),
        ("a".repeat(190), "-iohrx1"),
        ("c".repeat(250), "-fy825n"),
        (non_ascii_subpath, "-wcj925"),
    ] {
        let home = TestHome::new(HandoffTarget::Claude.get_agent());
        let cwd = format!("/tmp/repos/{subpath}");
        let handoff = write_handoff(
            HandoffTarget::Claude,
            home.get_path(),
            Path::new(&cwd),
            &mut std::iter::empty(),
        )
        .unwrap();
        let directory_name = handoff.path.parent().unwrap().file_name().unwrap();
        assert_eq!(
            &directory_name.to_str().unwrap()[200..],
            expected_suffix,
            "{cwd}"
        );
    }
}

#[test]
fn writes_codex_session() {
    assert_handoff_snapshot(HandoffTarget::Codex);
}

#[test]
fn writes_pi_session() {
    assert_handoff_snapshot(HandoffTarget::Pi);
}

#[test]
fn written_session_is_discovered_and_read_back() {
    for &target in HandoffTarget::ALL {
        let home = TestHome::new(target.get_agent());
        let handoff = write_conversation(target, &home);
        assert_eq!(home.list_sessions()[0].id, handoff.session_id);
        let expected_events = [
            "prompt: build it",
            "reply: Building.",
            r#"call c1: Bash {"command":"make"}"#,
            "failure c1: Exit code: 2",
            "reply: It failed.",
        ];
        assert_eq!(
            home.read_single_session().describe_retained_events(),
            expected_events,
            "{target:?}"
        );
    }
}

#[test]
fn second_handoff_creates_another_file() {
    for &target in HandoffTarget::ALL {
        let home = TestHome::new(target.get_agent());
        assert_ne!(
            write_conversation(target, &home).path,
            write_conversation(target, &home).path
        );
    }
}

#[test]
fn codex_session_contains_configured_provider() {
    let home = TestHome::new(HandoffTarget::Codex.get_agent());
    home.write_file("config.toml", "model_provider = 'lab'");
    let log = fs::read_to_string(write_conversation(HandoffTarget::Codex, &home).path).unwrap();
    assert!(log.contains(r#""model_provider":"lab""#), "{log}");
}

#[test]
fn write_error_contains_session_path() {
    let home = TestHome::new(HandoffTarget::Pi.get_agent());
    let conflicting_file_path = home.write_file("sessions", "a file, not a directory").path;
    let error = write_handoff(
        HandoffTarget::Pi,
        home.get_path(),
        Path::new("/"),
        &mut std::iter::empty(),
    )
    .unwrap_err();
    assert!(
        error
            .to_string()
            .starts_with(conflicting_file_path.to_str().unwrap()),
        "{error}"
    );
}

#[test]
fn saved_usage_is_reported_as_copied() {
    let agent = HandoffTarget::Pi.get_agent();
    let home = TestHome::new(agent);
    let session_id = write_conversation(HandoffTarget::Pi, &home)
        .session_id
        .parse()
        .unwrap();
    let state_directory = tempfile::tempdir().unwrap();
    let usage_record = ImportedUsage {
        request_key: 7,
        timestamp_ms: TIMESTAMP_MS,
        model: "model-a".into(),
        usage: Usage {
            input_tokens: 1,
            output_tokens: 2,
            ..Usage::default()
        },
        cost: None,
    };
    save_imported_usage(state_directory.path(), agent, &session_id, &[usage_record]).unwrap();

    let descriptor = home.list_sessions().remove(0);
    let source = home
        .source
        .with_state_directory(Some(state_directory.path().to_owned()));
    let report = source.read_session(&descriptor, Scope::Usage, &mut drop);
    assert!(report.has_imported_usage);
    let records: Vec<_> = report
        .usage_records
        .iter()
        .map(|record| (record.request_key, record.is_copy))
        .collect();
    assert_eq!(records, [(7, true)]);
}
