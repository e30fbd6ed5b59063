//! The ids and events that a front end receives, and what a subagent inherits.

use std::assert_matches;
use std::collections::BTreeMap;
use std::sync::Arc;

use harness_commands::DefinitionLibrary;
use harness_core::{DecisionSource, Event};
use harness_runtime::{CommandOutput, Hooks, Runtime, TurnReport};
use harness_session::TurnTarget;
use harness_testkit::Step;
use serde_json::json;

use crate::settings::create_definition;
use crate::support::{RecordedEventKind, TestProject, create_prompt};

fn run_turn(project: &TestProject) -> TurnReport {
    let mut session = project.open_session(&Runtime::new(), TurnTarget::New);
    session.run_turn(create_prompt()).unwrap()
}

fn get_first_call_id(project: &TestProject) -> Option<String> {
    project
        .get_logged_events()
        .into_iter()
        .find_map(|event| match event {
            Event::ToolInvoked { call_id, .. } => Some(call_id),
            _ => None,
        })
}

fn create_task_call_step() -> Step {
    Step::from_call("Task", json!({"prompt": "subtask"}))
}

#[test]
fn session_id_is_known_before_the_first_prompt() {
    let project = TestProject::new([Step::from_text("answer")]);
    let mut session = project.open_session(&Runtime::new(), TurnTarget::New);
    let id = session.get_id().clone();
    assert!(!project.settings.store.contains_session(&id));
    assert_eq!(session.run_turn(create_prompt()).unwrap().session_id, id);
}

#[test]
fn fork_command_returns_a_target_without_switching() {
    let project = TestProject::new([Step::from_text("first"), Step::from_text("second")]);
    let mut session = project.open_session(&Runtime::new(), TurnTarget::New);
    let source_id = session.run_turn(create_prompt()).unwrap().session_id;
    let Ok(CommandOutput::SwitchSession(target)) = session.run_command("fork", "") else {
        panic!("expected a target");
    };
    assert_eq!(target.kind, TurnTarget::Fork(source_id.clone()));
    assert_eq!(session.get_id(), &source_id);

    session.switch_session(target);
    let fork_id = session.run_turn(create_prompt()).unwrap().session_id;
    assert_ne!(fork_id, source_id);
    assert_eq!(project.get_events().pop().unwrap().session_id, fork_id);
}

#[test]
fn turn_begins_and_ends_with_its_own_events() {
    let project = TestProject::new([Step::from_text("answer")]);
    run_turn(&project);
    let kinds: Vec<_> = project
        .get_events()
        .into_iter()
        .map(|event| event.kind)
        .collect();
    assert_matches!(
        kinds[..],
        [
            RecordedEventKind::TurnStarted,
            ..,
            RecordedEventKind::TurnFinished
        ]
    );
}

#[test]
fn tool_output_has_the_id_of_its_call() {
    let project = TestProject::new([Step::call_bash("echo line"), Step::from_text("answer")]);
    run_turn(&project);
    let output_call_id = project
        .get_events()
        .into_iter()
        .find_map(|event| match event.kind {
            RecordedEventKind::ToolOutput { call_id, text } if text.contains("line") => call_id,
            _ => None,
        });
    assert_eq!(
        output_call_id.unwrap(),
        get_first_call_id(&project).unwrap()
    );
}

#[test]
fn subagent_event_has_the_parent_session_and_call_ids() {
    let project = TestProject::new([
        create_task_call_step(),
        Step::from_text("result"),
        Step::from_text("answer"),
    ]);
    let report = run_turn(&project);
    let mut events = project.get_events().into_iter();
    let event = events.find(|event| event.parent_call_id.is_some()).unwrap();
    assert_eq!(event.session_id, report.session_id);
    assert_eq!(event.parent_call_id, get_first_call_id(&project));
}

#[test]
fn queued_message_is_sent_with_the_next_request() {
    let project = TestProject::new([Step::from_text("answer")]);
    let mut session = project.open_session(&Runtime::new(), TurnTarget::New);
    session
        .get_controller()
        .enqueue_message("queued message".into());
    session.run_turn(create_prompt()).unwrap();
    assert!(project.model_server.get_requests()[0].contains_text("queued message"));
}

#[test]
fn hooks_of_a_skill_apply_to_a_subagent_of_the_same_turn() {
    let mut project = TestProject::new([
        Step::from_call("Skill", json!({"name": "guarded"})),
        create_task_call_step(),
        Step::call_bash("true"),
        Step::from_text("result"),
        Step::from_text("answer"),
    ]);
    let skill = create_definition("guarded");
    let guard = json!({"PreToolUse": {"matcher": "Bash", "command": "exit 2"}});
    let hooks = Hooks::from_front_matter(&guard).hooks;
    project.settings.definition_hooks = Arc::new(BTreeMap::from([(skill.path.clone(), hooks)]));
    project.settings.library = Arc::new(DefinitionLibrary {
        skills: vec![skill],
        ..DefinitionLibrary::default()
    });

    let denials = run_turn(&project).denials;
    assert_eq!(denials.len(), 1);
    assert_eq!(
        denials[0].decision_source,
        DecisionSource::Hook("exit 2".into())
    );
}
