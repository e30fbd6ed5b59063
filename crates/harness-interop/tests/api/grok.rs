//! The Grok reader.

use harness_interop::ExternalAgent::Grok;
use serde_json::json;

use crate::support::{TestHome, describe_fixture};

#[test]
fn reads_fixture() {
    insta::assert_snapshot!(describe_fixture(Grok, "grok"));
}

#[test]
fn session_without_updates_is_read_from_chat_history() {
    let home = TestHome::new(Grok);
    let call = json!({"id": "c", "function": {"name": "bash", "arguments": "ls"}});
    let lines = [
        json!({"type": "system", "content": "You are Grok."}),
        json!({"type": "user", "content": "<user_info>linux</user_info>"}),
        json!({"type": "user", "content": "continue", "synthetic_reason": "retry"}),
        json!({"type": "user", "content": "<user_query>go</user_query>"}),
        json!({"type": "assistant", "content": "Listing.", "tool_calls": [call]}),
        json!({"type": "tool_result", "tool_call_id": "c", "content": "a.txt"}),
        json!({"type": "backend_tool_call", "kind": {"tool_type": "search"}}),
    ];
    home.write_lines("sessions/p/a/chat_history.jsonl", &lines);
    assert_eq!(
        home.read_single_session().describe_retained_events(),
        [
            "prompt: go",
            "reply: Listing.",
            r#"call c: bash {"input":"ls"}"#,
            "result c: a.txt",
            "call backend-7: search {}",
            "result backend-7: (run by the provider)",
        ]
    );
}

#[test]
fn cwd_file_overrides_project_directory_name() {
    let home = TestHome::new(Grok);
    home.write_file("sessions/%2Fshort/.cwd", "/long/path\n");
    home.write_file("sessions/%2Fshort/a/updates.jsonl", "");
    assert_eq!(
        home.list_sessions()[0].metadata.cwd.as_deref(),
        Some("/long/path")
    );
}
