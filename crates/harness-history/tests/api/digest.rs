//! Digests and their limits.

use harness_core::{Compaction, Event, Variables};
use harness_history::{
    Digest, DigestOptions, Quote, ReadDiagnostics, SourceSession, create_digest,
};
use harness_interop::{ExternalAgent, ExternalSource};
use harness_secrets::Masker;
use harness_session::SessionDescriptor;
use serde_json::json;

use crate::support::{
    FakeSession, FakeSource, create_call, create_failed_result, create_failed_turn_end,
    create_message, create_prompt, create_reply, create_result, create_rewind, format_json,
};

fn digest_session(session: &SourceSession<'_>, options: DigestOptions) -> Digest {
    create_digest(
        session,
        options,
        &Masker::default(),
        &mut ReadDiagnostics::default(),
    )
}

fn digest_events(events: impl IntoIterator<Item = Event>) -> Digest {
    let source = FakeSource::new([FakeSession::new("a", events)]);
    digest_session(&source.get_first_session(), DigestOptions::default())
}

fn list_texts(quotes: &[Quote]) -> Vec<&str> {
    quotes.iter().map(|quote| quote.text.as_str()).collect()
}

#[test]
fn digest_quotes_each_kind_of_record() {
    let digest = digest_events([
        create_prompt("Write the notes"),
        create_message("/status"),
        create_call("a", "Write", json!({"file_path": "notes.txt"})),
        create_result("a", "written"),
        create_call("b", "Bash", json!({"command": "make"})),
        create_failed_result("b", "no\nrule"),
        create_reply("Retrying."),
        create_call("c", "Todo", json!({"items": []})),
        create_failed_turn_end("limit hit"),
    ]);
    insta::assert_snapshot!(format_json(&digest));
}

#[test]
fn digest_omits_rewound_replies() {
    let digest = digest_events([
        create_prompt("first"),
        create_reply("Done."),
        create_prompt("second"),
        create_reply("undone"),
        create_rewind(2),
    ]);
    assert_eq!(list_texts(&digest.replies), ["Done."]);
}

#[test]
fn later_activity_clears_turn_error() {
    let later_events = [
        create_prompt("again"),
        create_reply("fine"),
        create_call("c", "Read", json!({})),
    ];
    for later_event in later_events {
        let events = [
            create_prompt("go"),
            create_failed_turn_end("limit hit"),
            create_message("/review"),
            later_event,
        ];
        assert_eq!(digest_events(events).error, None);
    }
}

#[test]
fn middle_prompts_are_dropped() {
    let digest = digest_events((1..=16).map(|number| create_prompt(&number.to_string())));
    assert_eq!(
        list_texts(&digest.prompts).join(" "),
        "1 2 3 5 6 7 8 9 10 11 12 13 14 15 16"
    );
    assert!(digest.is_truncated);
}

#[test]
fn unfinished_call_is_listed_although_older_than_recent_calls() {
    let mut events = vec![create_call("first", "Bash", json!({"command": "sleep"}))];
    for _ in 0..20 {
        events.extend([create_call("c", "Read", json!({})), create_result("c", "")]);
    }
    let digest = digest_events(events);
    assert_eq!(digest.tool_calls[0].name, "Read");
    assert_eq!(digest.unfinished_calls[0].argument, "sleep");
}

#[test]
fn summary_is_included_only_on_request() {
    let compaction = Compaction {
        summary: "The notes exist.".into(),
        ..Compaction::default()
    };
    let source = FakeSource::new([FakeSession::new(
        "a",
        [Event::Compacted(Box::new(compaction))],
    )]);
    let read_summary = |include_summary| {
        digest_session(
            &source.get_first_session(),
            DigestOptions { include_summary },
        )
        .compaction_summary
    };
    assert_eq!(read_summary(false), None);
    assert_eq!(read_summary(true).as_deref(), Some("The notes exist."));
}

#[test]
fn quotes_and_errors_are_masked() {
    let secret = "PASSWORD=swordfish";
    let digest = digest_events([
        create_prompt(secret),
        create_call("c", "Bash", json!({"command": secret})),
        create_failed_result("c", secret),
    ]);
    let json = format_json(&digest);
    assert!(!json.contains("swordfish"), "{json}");
}

#[test]
fn last_prompt_is_found_before_long_output() {
    let format_message = |role: &str, text: &str| {
        json!({"type": "message", "message": {"role": role, "content": text}}).to_string() + "\n"
    };
    let long_output = format_message("toolResult", &"x".repeat(1 << 20));
    let log = [
        format_message("user", "the first"),
        long_output.repeat(2),
        format_message("user", "the last"),
        long_output.repeat(10),
    ];
    let home = tempfile::tempdir().unwrap();
    let path = home.path().join("a.jsonl");
    std::fs::write(&path, log.concat()).unwrap();

    let source = ExternalSource::from_home(ExternalAgent::Pi, home.path(), &Variables::default());
    let session = SourceSession::new(&source, SessionDescriptor::from_path("a", path));
    let digest = digest_session(&session, DigestOptions::default());
    assert_eq!(list_texts(&digest.prompts), ["the first", "the last"]);
    assert!(digest.is_truncated);
}
