//! Home directories, and the detection of a session's format from its path.

use std::path::Path;

use harness_core::Variables;
use harness_interop::{
    ExternalAgent, ExternalSource, detect_session, get_default_home, is_session_directory,
};
use harness_session::Source;

use crate::support::{TestHome, get_fixture_path};

const USER_HOME: &str = "/home/ada";

#[test]
fn agent_names_round_trip() {
    for &agent in ExternalAgent::ALL {
        assert_eq!(ExternalAgent::from_name(agent.get_name()), Some(agent));
    }
}

#[test]
fn variable_overrides_default_home() {
    let variables = Variables::from_iter([("GEMINI_CLI_HOME", "/data")]);
    assert_eq!(
        get_default_home(ExternalAgent::Gemini, Path::new(USER_HOME), &variables),
        Path::new("/data/.gemini")
    );
}

#[test]
fn empty_variable_is_ignored() {
    let variables = Variables::from_iter([("CODEX_HOME", "")]);
    assert_eq!(
        get_default_home(ExternalAgent::Codex, Path::new(USER_HOME), &variables),
        Path::new("/home/ada/.codex")
    );
}

#[test]
fn kimi_has_a_home_for_each_generation() {
    let source = ExternalSource::from_default_homes(
        ExternalAgent::Kimi,
        Path::new(USER_HOME),
        &Variables::default(),
    );
    assert_eq!(
        source.get_homes(),
        ["/home/ada/.kimi-code", "/home/ada/.kimi"].map(Path::new)
    );
}

#[test]
fn log_outside_a_home_is_detected_by_content() {
    for agent in [
        ExternalAgent::Claude,
        ExternalAgent::Codex,
        ExternalAgent::Grok,
        ExternalAgent::Kimi,
        ExternalAgent::Gemini,
        ExternalAgent::Pi,
    ] {
        let source = ExternalSource::from_home(
            agent,
            &get_fixture_path(agent.get_name()),
            &Variables::default(),
        );
        let fixture = source.list_sessions().next().unwrap().unwrap();
        let home = TestHome::new(agent);
        let copy = home.write_file("copy.jsonl", std::fs::read(fixture.path).unwrap());
        let session = detect_session(&copy.path, &Variables::default()).unwrap();
        assert_eq!(session.source.get_agent(), agent.get_name());
    }
}

#[test]
fn session_directory_in_a_home_is_detected_with_its_metadata() {
    let path = get_fixture_path("kimi/sessions/app/kimi-1");
    assert!(is_session_directory(&path));
    let descriptor = detect_session(&path, &Variables::default())
        .unwrap()
        .descriptor;
    assert_eq!(descriptor.metadata.title.as_deref(), Some("Release notes"));
}

#[test]
fn file_without_records_is_not_detected() {
    let home = TestHome::new(ExternalAgent::Pi);
    let descriptor = home.write_file("a.jsonl", "{}\n");
    assert!(detect_session(&descriptor.path, &Variables::default()).is_none());
}
