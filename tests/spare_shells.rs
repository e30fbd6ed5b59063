//! The shell that starts while the model's reply is awaited.

use std::process::Child;

use crate::support::*;

/// A turn that has run a command, and whose second reply is withheld.
struct PausedTurn {
    env: TestEnvironment,
    _server: Server,
    gate: Gate,
    child: Child,
}

impl PausedTurn {
    /// Returns when the spare shell waits for its script. `~/bash.pid` then has its process id.
    fn new(mode: &str, second_step: Step) -> Self {
        let gate = Gate::default();
        let (env, server) = TestEnvironment::with_model([
            Step::call_bash("touch ran"),
            second_step.block_until_gate_opens(&gate),
        ]);
        env.write_file(".env", "CANARY=1");
        let child = env.spawn_harness(&["ask", "--mode", mode, "go"]);
        wait_until("the request arrives", || server.get_requests().len() == 2);
        let script = r#"for pid in $(pgrep -x bash); do
            test $pid != $$ -a /proc/$pid/cwd -ef . && echo $pid > ~/bash.pid; done; test -e ~/bash.pid"#;
        wait_until("the spare shell starts", || {
            env.run_shell(script).is_success()
        });
        Self {
            env,
            _server: server,
            gate,
            child,
        }
    }

    fn finish_turn(self) -> TestEnvironment {
        self.gate.open_gate();
        CommandOutput::from_child(self.child).assert_success();
        assert!(self.env.has_process_exited("~/bash.pid"));
        self.env
    }
}

fn can_find_processes() -> bool {
    is_command_available("pgrep -V && test -d /proc/self", "a test of spare shells")
}

#[test]
fn spare_shell_runs_next_command() {
    if !can_find_processes() {
        return;
    }
    let env = PausedTurn::new("full", Step::call_bash("touch ran; echo $$")).finish_turn();
    let process_id = env.read_file(env.home.join("bash.pid"));
    assert_eq!(env.read_tool_outputs()[1], process_id);
}

#[test]
fn killed_spare_shell_is_replaced() {
    if !can_find_processes() {
        return;
    }
    let turn = PausedTurn::new("full", Step::call_bash("touch ran; echo ran"));
    turn.env
        .run_shell("kill -9 $(cat ~/bash.pid)")
        .assert_success();
    wait_until("the shell exits", || {
        turn.env.has_process_exited("~/bash.pid")
    });
    assert_eq!(turn.finish_turn().read_tool_outputs()[1], "ran\n");
}

#[test]
fn spare_shell_exits_when_harness_is_killed() {
    if !can_find_processes() {
        return;
    }
    let mut turn = PausedTurn::new("full", Step::from_text("done"));
    kill_process(&mut turn.child);
    wait_until("the shell exits", || {
        turn.env.has_process_exited("~/bash.pid")
    });
}

#[test]
fn spare_sandbox_runs_next_command_and_is_not_recorded_as_change() {
    if !can_find_processes() || !is_sandbox_available() {
        return;
    }
    let command = "touch new; readlink /proc/self/ns/pid";
    let turn = PausedTurn::new("auto", Step::call_bash(command));
    let namespace = turn
        .env
        .run_shell("readlink /proc/$(cat ~/bash.pid)/ns/pid");
    let env = turn.finish_turn();
    assert_eq!(env.read_tool_outputs()[1], namespace.stdout);
    assert_eq!(
        env.read_events("ToolCompleted")[1]["changed"],
        json!(["new"])
    );
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("ls -A").stdout, ".env\n.sessions\n");
}

#[test]
fn secret_file_that_appears_during_request_is_hidden() {
    if !can_find_processes() || !is_sandbox_available() {
        return;
    }
    for change in ["cp .env copy; mv copy .env", "mkdir app; cp .env app"] {
        let command = "touch ran; find . -type f | xargs cat; echo end";
        let turn = PausedTurn::new("auto", Step::call_bash(command));
        turn.env.run_script(&[change]);
        let output = turn.finish_turn().read_tool_outputs().remove(1);
        assert!(
            output.contains("end") && !output.contains("CANARY"),
            "{output}"
        );
    }
}

#[test]
fn file_tool_does_not_see_placeholders_of_spare_sandbox() {
    if !can_find_processes() || !is_sandbox_available() {
        return;
    }
    let env = PausedTurn::new("auto", Step::call_read(".claude")).finish_turn();
    assert_contains!(env.read_tool_outputs()[1], "no such file");
}
