//! What a command syncs, and the states in which a power failure can leave the other writes.

use crate::support::*;

const SYNC_SYSCALLS: &str = "fsync,fdatasync,sync,syncfs,msync,sync_file_range";

/// Runs `harness` with `arguments`. Returns `sync SUFFIX` for each sync of a path with that suffix,
/// and `request` and `exec PROGRAM` for each request and each other program, in order.
fn trace_turn(env: &TestEnvironment, arguments: &str) -> Vec<String> {
    env.run_shell(&format!(
        "strace -f -y -o ~/trace -e trace={SYNC_SYSCALLS},execve,sendto harness {arguments}"
    ))
    .assert_success();
    let mut operations = Vec::new();
    for line in env.read_file(env.home.join("trace")).lines().skip(1) {
        let Some((prefix, arguments)) = line.split_once('(') else {
            continue;
        };
        if prefix.contains("sync") {
            let path = arguments.split('>').next().unwrap();
            operations.push(format!("sync {}", path.rsplit('.').next().unwrap()));
        } else if prefix.ends_with("execve") {
            let path = arguments.split('"').nth(1).unwrap();
            operations.push(format!("exec {}", path.rsplit('/').next().unwrap()));
        } else if arguments.contains("\"POST ") {
            operations.push("request".into());
        }
    }
    operations
}

#[test]
fn prompt_needs_three_syncs_and_no_process_before_its_request() {
    if !is_command_available("strace -o /dev/null true", "the test of syncs") {
        return;
    }
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("file", "text");
    env.commit_all();
    // The first write also creates the ids of the project.
    env.run_harness(&["ask", "first"]).assert_success();

    for (arguments, expected_syncs) in [
        ("ask second", &["sync jsonl", "sync sessions"][..]),
        ("ask -c third", &["sync jsonl"]),
    ] {
        // git starts on a timer, so on a loaded machine it can overtake the request.
        wait_until("a request is sent before git starts", || {
            let mut operations = trace_turn(&env, arguments);
            let is_request_first = operations[expected_syncs.len()] == "request";
            operations.retain(|operation| operation != "exec git");
            assert_eq!(
                operations,
                [expected_syncs, &["request", "sync jsonl"]].concat()
            );
            is_request_first
        });
    }

    server.extend_script([Step::call_bash("touch created")]);
    let operations = trace_turn(&env, "ask -c --mode full fourth");
    let mut operations = operations
        .iter()
        .skip_while(|operation| *operation != "request");
    let next_operation =
        operations.find(|operation| ["sync jsonl", "exec touch"].contains(&operation.as_str()));
    assert_eq!(next_operation.unwrap(), "sync jsonl");
}

/// The commands that read the JSON files.
const QUERIES: &str = "harness sessions && harness session-show latest && \
    harness session-find second && harness transcript-show latest && \
    harness transcript-last-turn latest && harness session-export latest";

#[test]
fn incomplete_json_files_are_read_from_log() {
    for failure in [
        ": > $ID.json; : > $ID.transcript.json",
        "truncate -s 1024 $ID.json",
        "dd if=/dev/zero of=$ID.transcript.json seek=1 count=1 conv=notrunc",
    ] {
        let env = TestEnvironment::new();
        let long_prompt = "first ".repeat(300);
        let id = env.bootstrap_session(&long_prompt);
        env.run_json(&["resume", &id, "second"]);
        let expected_output = env.run_shell(QUERIES).assert_success().stdout;

        env.run_shell(&format!("ID=.sessions/{id}; {failure}"))
            .assert_success();
        let output = env.run_shell(QUERIES).assert_success();
        assert_eq!(output.stdout, expected_output, "{failure}");
        let resumed = env.run_json(&["resume", "latest", "third"]);
        assert_eq!(
            resumed["session"]["messages"],
            json!([long_prompt, "second", "third"])
        );
        assert!(env.read_events("Baseline").is_empty(), "{failure}");
        env.run_harness(&["verify", "latest"]).assert_success();
    }
}

#[test]
fn incomplete_json_file_is_corrupt_without_complete_log() {
    for log_failure in [
        "sed -i '2s/.*/junk/' $ID.events.jsonl",
        ": > $ID.events.jsonl",
    ] {
        let env = TestEnvironment::new();
        let id = env.bootstrap_session("one");
        env.run_shell(&format!("ID=.sessions/{id}; : > $ID.json; {log_failure}"))
            .assert_success();
        env.run_harness(&["session-show", &id])
            .assert_exit(1, "is damaged");
    }
}

#[test]
fn transcript_with_time_of_last_prompt_is_valid() {
    let gate = Gate::default();
    let (env, server) =
        TestEnvironment::with_model([Step::from_text("done").block_until_gate_opens(&gate)]);
    let child = env.spawn_harness(&["ask", "go"]);
    wait_until("the request arrives", || !server.get_requests().is_empty());
    env.run_script(&["cp .sessions/*.transcript.json ~/transcript"]);
    gate.open_gate();
    CommandOutput::from_child(child).assert_success();
    env.run_script(&[
        "cp ~/transcript .sessions/*.transcript.json",
        "harness verify latest",
    ]);
}
