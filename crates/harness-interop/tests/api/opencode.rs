//! The opencode reader.

use std::fs;

use harness_core::Variables;
use harness_interop::ExternalAgent::Opencode;
use harness_interop::ExternalSource;
use harness_session::{ProblemCode, Source};
use rusqlite::Connection;
use serde_json::json;

use crate::support::{TestHome, describe_fixture, describe_home, get_fixture_path};

/// Creates a home with the fixture database, and runs `extra_sql` on it.
fn create_database_home(file_name: &str, extra_sql: &str) -> TestHome {
    let home = TestHome::new(Opencode);
    let fixture_sql = fs::read_to_string(get_fixture_path("opencode.sql")).unwrap();
    let connection = Connection::open(home.get_path().join(file_name)).unwrap();
    connection
        .execute_batch(&(fixture_sql + extra_sql))
        .unwrap();
    home
}

#[test]
fn reads_database_fixture() {
    let home = create_database_home("opencode.db", "");
    insta::assert_snapshot!(describe_home(Opencode, home.get_path()));
}

#[test]
fn reads_json_fixture() {
    insta::assert_snapshot!(describe_fixture(Opencode, "opencode_json"));
}

#[test]
fn newer_tables_take_precedence() {
    let state = json!({"status": "error", "error": {"message": "no"}});
    let reply = json!({
        "model": {"id": "m"},
        "content": [
            {"type": "tool", "id": "c", "name": "bash", "state": state},
            {"type": "text", "text": "Newer."},
        ],
    });
    let sql = format!(
        r#"CREATE TABLE session_v2 AS SELECT * FROM session;
           CREATE TABLE session_message(id, session_id, type, seq, data);
           INSERT INTO session_message VALUES
             ('b', 'opencode-1', 'assistant', 2, '{reply}'),
             ('a', 'opencode-1', 'user', 1, '{{"text": "Again"}}')"#
    );
    let output = create_database_home("opencode.db", &sql).read_single_session();
    assert_eq!(
        output.describe_retained_events(),
        [
            "prompt: Again",
            "call c: bash {}",
            "failure c: no",
            "reply: Newer."
        ]
    );
}

#[test]
fn invalid_part_is_skipped_and_reported() {
    let home = create_database_home("opencode.db", "UPDATE part SET data = '{' WHERE id = 3");
    let output = home.read_single_session();
    assert_eq!(output.list_problem_codes(), [ProblemCode::CorruptLine]);
    assert_eq!(
        output.describe_retained_events().last().unwrap(),
        "reply: Done."
    );
}

#[test]
fn read_does_not_create_write_ahead_log() {
    let home = create_database_home("opencode.db", "PRAGMA journal_mode=WAL");
    assert!(!home.read_single_session().records.is_empty());
    assert_eq!(fs::read_dir(home.get_path()).unwrap().count(), 1);
}

#[test]
fn database_variable_adds_a_database() {
    let home = create_database_home("custom.db", "");
    assert!(home.list_sessions().is_empty());
    let variables = Variables::from_iter([("OPENCODE_DB", "custom.db")]);
    let source = ExternalSource::from_home(Opencode, home.get_path(), &variables);
    assert_eq!(source.list_sessions().flatten().count(), 1);
}

#[test]
fn invalid_database_is_a_discovery_problem() {
    let home = TestHome::new(Opencode);
    home.write_file("opencode.db", "plain text");
    let problem = home.source.list_sessions().next().unwrap().unwrap_err();
    assert_eq!(problem.code, ProblemCode::UnreadableFile);
}
