//! `replay`, `verify` and `correct` on native sessions.
//!
//! The attribution rules and the individual checks are tested in `harness-history`.

use std::process::Child;

use crate::support::*;

const THREE_USER_ATTRIBUTIONS: [&str; 3] = [
    "explicit 1.0 [priya]",
    "contested 0.3 [priya,sam]",
    "contested 0.3 [priya,sam,jo]",
];

/// Replays the latest session, and describes each action's method, confidence and candidate users.
fn list_attributions(env: &TestEnvironment, flags: &[&str]) -> Vec<String> {
    let replay = env.run_json(&[&["replay", "latest", "--json"], flags].concat());
    let mut descriptions = Vec::new();
    for event in replay["events"].as_array().unwrap() {
        if event["type"] == "agent.action" {
            let attribution = &event["attribution"];
            let users = get_column(&attribution["candidates"], "user_id");
            let description = format!(
                "{} {} {users}",
                attribution["method"], attribution["confidence"]
            );
            descriptions.push(description.replace('"', ""));
        }
    }
    descriptions
}

/// A turn by `priya` with three calls. The first two replies wait until `sam` and `jo` have spoken.
struct ThreeUserTurn {
    env: TestEnvironment,
    server: Server,
    gates: [Gate; 2],
    process: Option<Child>,
}

impl ThreeUserTurn {
    fn start_turn() -> Self {
        let gates = [Gate::default(), Gate::default()];
        let (env, server) = TestEnvironment::with_model([
            Step::call_read("one").block_until_gate_opens(&gates[0]),
            Step::call_read("two").block_until_gate_opens(&gates[1]),
            Step::call_read("three"),
        ]);
        let process = Some(env.spawn_harness(&["ask", "--as", "priya", "start"]));
        wait_until("the first request arrives", || {
            !server.get_requests().is_empty()
        });
        Self {
            env,
            server,
            gates,
            process,
        }
    }

    fn finish_turn(mut self) -> Self {
        for (step_index, user) in ["sam", "jo"].into_iter().enumerate() {
            wait_until("the step's request arrives", || {
                self.server.get_requests().len() > step_index
            });
            self.env
                .run_harness(&["say", "latest", &format!("message of {user}"), "--as", user])
                .assert_success();
            self.gates[step_index].open_gate();
        }
        CommandOutput::from_child(self.process.take().unwrap()).assert_success();
        self
    }
}

#[test]
fn calls_after_messages_from_several_users_are_contested() {
    let turn = ThreeUserTurn::start_turn().finish_turn();
    assert_eq!(list_attributions(&turn.env, &[]), THREE_USER_ATTRIBUTIONS);
}

#[test]
fn user_filter_retains_calls_that_the_user_may_have_caused() {
    let turn = ThreeUserTurn::start_turn().finish_turn();
    assert_eq!(
        list_attributions(&turn.env, &["--user", "jo"]),
        THREE_USER_ATTRIBUTIONS[2..]
    );
}

#[test]
fn messages_during_turn_are_appended_to_the_next_request() {
    let turn = ThreeUserTurn::start_turn().finish_turn();
    for [earlier, later] in turn.server.get_requests().array_windows() {
        assert!(later.get_history().starts_with(earlier.get_history()));
    }
    assert_last_request_contains!(turn.server, "[from jo] message of jo");
}

#[test]
fn verify_accepts_running_turn() {
    let turn = ThreeUserTurn::start_turn();
    let output = turn.env.run_harness(&["verify", "latest"]);
    turn.finish_turn();
    assert_contains!(output.assert_success().stdout, "still running");
}

#[test]
fn follow_prints_events_until_turn_ends() {
    let turn = ThreeUserTurn::start_turn();
    let follower = turn.env.spawn_harness(&["replay", "latest", "--follow"]);
    let _finished_turn = turn.finish_turn();
    let output = CommandOutput::from_child(follower).assert_success();
    assert_contains!(
        output.stdout,
        "could be priya or sam or jo",
        "no approval needed in mode ask"
    );
}

#[test]
fn follow_prints_each_event_of_parallel_subagents_once() {
    let gates = [Gate::default(), Gate::default()];
    let task = json!({"prompt": "go"});
    let (env, server) = TestEnvironment::with_model([
        Step::from_call("Task", task.clone()).with_call("Task", task),
        Step::call_read("a"),
        Step::call_read("b"),
        Step::call_read("c").block_until_gate_opens(&gates[0]),
        Step::call_read("d").block_until_gate_opens(&gates[1]),
    ]);
    let turn = env.spawn_harness(&["ask", "go"]);
    wait_until("both subagents are blocked", || {
        server.get_requests().len() == 5
    });
    let follow_script = "harness replay latest --follow --json > ../followed";
    let follower = env
        .create_command("sh")
        .args(["-c", follow_script])
        .spawn()
        .unwrap();
    wait_until("the follower has printed", || {
        env.run_shell("test -s ../followed").is_success()
    });
    for gate in gates {
        gate.open_gate();
    }
    CommandOutput::from_child(turn).assert_success();
    CommandOutput::from_child(follower).assert_success();
    let read_paths = env
        .run_shell("jq -r '.args.file_path // empty' ../followed | sort")
        .stdout;
    assert_eq!(read_paths, "a\nb\nc\nd\n");
}

/// Changes the author of the first prompt, which is event 2, to `lee`.
fn correct_prompt_author(env: &TestEnvironment) {
    env.run_script(&[
        r#"harness correct latest 2 --field user_id --value '"lee"' --reason 'shared terminal'"#,
    ]);
}

#[test]
fn corrected_author_is_the_cause_in_replay() {
    let env = ThreeUserTurn::start_turn().finish_turn().env;
    correct_prompt_author(&env);
    let output = env.run_harness(&["replay", "latest"]).assert_success();
    assert_contains!(
        output.stdout,
        "caused by lee",
        "user_id corrected by ada; it was \"priya\""
    );
}

#[test]
fn raw_replay_ignores_corrections() {
    let env = ThreeUserTurn::start_turn().finish_turn().env;
    correct_prompt_author(&env);
    assert_eq!(list_attributions(&env, &["--raw"]), THREE_USER_ATTRIBUTIONS);
}

#[test]
fn session_resumes_after_idle_message_and_correction() {
    let ThreeUserTurn { env, server, .. } = ThreeUserTurn::start_turn().finish_turn();
    env.run_harness(&["say", "latest", "while idle", "--as", "sam"])
        .assert_success();
    correct_prompt_author(&env);
    env.run_harness(&["ask", "-c", "next"]).assert_success();
    assert_last_request_contains!(server, "while idle");
    env.run_harness(&["verify", "--all"]).assert_success();
}

#[test]
fn envelope_field_cannot_be_corrected() {
    let env = TestEnvironment::new();
    env.bootstrap_session("go");
    env.run_harness(&["correct", "latest", "2", "--field", "ts", "--value", "1"])
        .assert_exit(1, "no field `ts`");
}

#[test]
fn event_without_fields_cannot_be_corrected() {
    let (env, _server) = TestEnvironment::with_model([]);
    env.run_harness(&["ask", "-n", "one", "go"])
        .assert_success();
    env.run_harness(&["correct", "one", "2", "--field", "text", "--value", "1"])
        .assert_exit(1, "nothing to correct");
}

#[test]
fn verify_detects_change_to_any_line() {
    let env = TestEnvironment::new();
    let session_id = env.bootstrap_session("review");
    let log_path = format!(".sessions/{session_id}.events.jsonl");
    let lines: Vec<String> = env
        .read_file(&log_path)
        .split_inclusive('\n')
        .map(String::from)
        .collect();
    for index in 0..lines.len() {
        let mut edited_lines = lines.clone();
        edited_lines[index] = lines[index].replace("\"by\":\"a", "\"by\":\"A");
        let mut incomplete_lines = lines.clone();
        incomplete_lines.remove(index);
        let mut swapped_lines = lines.clone();
        swapped_lines.swap(index, (index + 1) % lines.len());
        let truncated_lines = lines[..index].to_vec();
        for changed_lines in [
            edited_lines,
            incomplete_lines,
            swapped_lines,
            truncated_lines,
        ] {
            env.write_file(&log_path, changed_lines.concat());
            let report = env
                .run_harness(&["verify", &session_id, "--json"])
                .assert_exit(1, "")
                .parse_json();
            let finding = &report["findings"][0];
            assert_eq!(finding["file"], log_path);
            assert!(finding["line"].as_u64() > Some(0), "{finding}");
        }
    }
}

#[test]
fn earlier_head_verifies_after_line_ending_conversion_and_resume() {
    let env = TestEnvironment::new();
    let session_id = env.bootstrap_session("review");
    let head_hash = get_text(&env.run_json(&["verify", &session_id, "--json"])["head"]);
    let log_path = format!(".sessions/{session_id}.events.jsonl");
    env.write_file(&log_path, env.read_file(&log_path).replace('\n', "\r\n"));
    env.run_json(&["resume", &session_id, "more"]);
    env.run_harness(&["verify", &session_id, "--head", &head_hash])
        .assert_success();
}

#[test]
fn verify_rejects_unknown_head() {
    let env = TestEnvironment::new();
    env.bootstrap_session("review");
    let output = env
        .run_harness(&["verify", "latest", "--head", "00"])
        .assert_exit(1, "");
    assert_contains!(output.stdout, "head_mismatch");
}

#[test]
fn verify_detects_edited_transcript() {
    let env = TestEnvironment::new();
    env.bootstrap_session("review");
    env.run_json(&["resume", "latest", "more"]);
    env.run_script(&["sed -i s/more/less/ .sessions/*.transcript.json"]);
    let output = env.run_harness(&["verify", "latest"]).assert_exit(1, "");
    assert_contains!(output.stdout, "files_disagree");
}

#[test]
fn verify_of_missing_path_is_usage_error() {
    TestEnvironment::new()
        .run_harness(&["verify", "./missing"])
        .assert_exit(2, "");
}
