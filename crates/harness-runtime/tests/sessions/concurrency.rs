//! Sessions in different projects that run in one process at the same time.

use std::thread;

use harness_core::StopReason;
use harness_runtime::{EndReason, Runtime};
use harness_session::TurnTarget;
use harness_testkit::{Gate, Step};
use serde_json::json;

use crate::support::{
    TestProject, create_mcp_call_step, create_prompt, is_process_running, wait_until,
};

/// The number of requests up to and including the one that waits for the gate.
const BLOCKED_REQUEST_COUNT: usize = 3;

/// Scripts a turn that starts a job and calls an MCP server, waits for `gate`, then checks both.
fn create_project(gate: &Gate) -> TestProject {
    let job_args =
        json!({"command": "echo $$ > job.pid; exec sleep 600", "run_in_background": true});
    let script = [
        Step::from_call("Bash", job_args),
        create_mcp_call_step(),
        create_mcp_call_step().block_until_gate_opens(gate),
        Step::from_call("Job", json!({"id": 1})),
        Step::from_text("finished"),
    ];
    TestProject::new(script).with_mcp_server()
}

fn read_job_pid(project: &TestProject) -> String {
    let path = project.settings.project.root.join("job.pid");
    let read_file = || std::fs::read_to_string(&path).unwrap_or_default();
    wait_until(|| read_file().ends_with('\n'));
    read_file().trim().to_owned()
}

#[test]
fn cancelling_one_session_does_not_stop_the_turn_job_or_mcp_server_of_another() {
    let runtime = Runtime::new();
    let gate = Gate::default();
    let cancelled_project = create_project(&gate);
    let other_project = create_project(&gate);
    let mut cancelled_session = cancelled_project.open_session(&runtime, TurnTarget::New);
    let mut other_session = other_project.open_session(&runtime, TurnTarget::New);
    let controller = cancelled_session.get_controller();

    thread::scope(|scope| {
        let other_turn = scope.spawn(|| other_session.run_turn(create_prompt()).unwrap());
        let cancelled_turn = scope.spawn(move || {
            let report = cancelled_session.run_turn(create_prompt()).unwrap();
            cancelled_session.close_session(EndReason::Other);
            report
        });
        cancelled_project.wait_for_requests(BLOCKED_REQUEST_COUNT);
        other_project.wait_for_requests(BLOCKED_REQUEST_COUNT);
        let cancelled_job_pid = read_job_pid(&cancelled_project);

        controller.cancel_turn();
        assert_eq!(
            cancelled_turn.join().unwrap().stop_reason,
            StopReason::Interrupted
        );
        wait_until(|| !is_process_running(&cancelled_job_pid));
        assert!(!other_turn.is_finished());

        gate.open_gate();
        let other_report = other_turn.join().unwrap();
        assert_eq!(other_report.stop_reason, StopReason::Completed);
        assert_eq!(other_report.answer, "finished");
    });

    assert_eq!(other_project.get_tool_results("Job"), ["[still running]"]);
    assert!(is_process_running(&read_job_pid(&other_project)));
    let server_pids = other_project.get_mcp_server_pids();
    assert!(is_process_running(&server_pids[0]));
    assert_eq!(server_pids[0], server_pids[1]);
    assert_ne!(server_pids[0], cancelled_project.get_mcp_server_pids()[0]);
}

#[test]
fn hooks_receive_the_variables_of_their_project() {
    let runtime = Runtime::new();
    for name in ["first", "second"] {
        let mut project = TestProject::new([Step::from_text("answer")]);
        let variables = &mut project.settings.project.variables;
        let added_variable = ("PROJECT_NAME".as_ref(), name.as_ref());
        *variables = variables.iter().chain([added_variable]).collect();
        let hook = json!({"command": "echo project $PROJECT_NAME"});
        project
            .settings
            .hooks
            .add_claude_group("SessionStart", &hook, None);
        let mut session = project.open_session(&runtime, TurnTarget::New);
        session.run_turn(create_prompt()).unwrap();
        let requests = project.model_server.get_requests();
        assert!(requests[0].contains_text(&format!("project {name}")));
    }
}
