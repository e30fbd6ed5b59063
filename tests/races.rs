//! Concurrent processes on one store.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::*;

#[test]
fn concurrent_resumes_are_each_stored_once() {
    let env = TestEnvironment::new();
    let id = env.bootstrap_session("0");
    let next_turn_index = AtomicUsize::new(1);
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while let turn_index @ ..=200 = next_turn_index.fetch_add(1, Ordering::Relaxed) {
                    env.run_json(&["resume", &id, &turn_index.to_string()]);
                }
            });
        }
        while next_turn_index.load(Ordering::Relaxed) <= 200 {
            for args in [
                &["session-rename", &id, "busy"][..],
                &["session-pin", &id],
                &["session-unpin", &id],
                &["sessions"],
            ] {
                env.run_json(args);
            }
            let bundle = env.run_json(&["session-export", &id]);
            assert_eq!(
                bundle["session"]["messages"],
                get_column(&bundle["transcript"]["entries"], "prompt")
            );
            let fork = env.run_json(&["session-fork", &id, "aside"]);
            env.run_json(&["session-delete", &get_text(&fork["forked_session_id"])]);
        }
    });
    let entries = &env.run_json(&["transcript-show", &id])["entries"];
    assert_eq!(get_column(entries, "turn_index"), Value::from_iter(0..=200));
    let prompts = get_column(entries, "prompt");
    let unique_prompts: BTreeSet<_> = prompts.as_array().unwrap().iter().map(get_text).collect();
    assert_eq!(unique_prompts.len(), 201);
    assert!(env.read_events("Baseline").is_empty());
    // Only the log and the two JSON files remain: no temporary file, and no file of a fork.
    for directory in [".sessions", "~/.local/state/harness/backups/*"] {
        let file_count = env.run_shell(&format!(
            "find {directory} -type f ! -name .id ! -name .gitignore ! -name '.or*' | wc -l"
        ));
        assert_eq!(file_count.stdout.trim(), "3", "{directory}");
    }
}

#[test]
fn delete_is_atomic_among_concurrent_resumes() {
    let env = TestEnvironment::new();
    let id = env.bootstrap_session("0");
    let delete_index = 5;
    let children: Vec<_> = (0..12)
        .map(|index| {
            if index == delete_index {
                env.spawn_harness(&["session-delete", &id])
            } else {
                env.spawn_harness(&["resume", &id, "x"])
            }
        })
        .collect();
    let outputs: Vec<_> = children
        .into_iter()
        .map(CommandOutput::from_child)
        .collect();
    for output in &outputs {
        let is_expected_failure =
            output.stderr.contains("not found") || output.stderr.contains("busy");
        assert!(output.is_success() || is_expected_failure, "{output}");
    }
    let file_count = env.run_shell("ls .sessions").stdout.lines().count();
    let expected_file_count = if outputs[delete_index].is_success() {
        0
    } else {
        3
    };
    assert_eq!(file_count, expected_file_count);
}

#[test]
fn running_turn_blocks_deletion_and_resume_but_not_rename_or_fork() {
    let gate = Gate::default();
    let (env, server) =
        TestEnvironment::with_model([Step::from_text("slow").block_until_gate_opens(&gate)]);
    let running_turn = env.spawn_harness(&["ask", "think"]);
    wait_until("the request arrives", || !server.get_requests().is_empty());
    let concurrent_resume = env.spawn_harness(&["resume", "latest", "me too"]);

    env.run_harness(&["session-delete", "latest"])
        .assert_exit(1, "is busy");
    assert_eq!(
        env.run_json(&["session-prune", "--keep", "0"])["pruned_count"],
        0
    );
    env.run_json(&["session-rename", "latest", "during"]);
    env.run_harness(&["ask", "-r", "during", "--fork", "in a copy"])
        .assert_success();
    assert_contains!(
        CommandOutput::from_child(concurrent_resume)
            .assert_exit(1, "--fork")
            .stderr,
        &format!("process {} (ada)", running_turn.id())
    );

    gate.open_gate();
    assert_eq!(
        CommandOutput::from_child(running_turn)
            .assert_success()
            .stdout,
        "slow\n"
    );
    assert_eq!(
        env.run_json(&["session-show", "during"])["usage"]["output_tokens"],
        10
    );
}

#[test]
fn signal_during_lease_wait_exits_as_interrupted() {
    let gate = Gate::default();
    let (env, server) =
        TestEnvironment::with_model([Step::from_text("slow").block_until_gate_opens(&gate)]);
    let running_turn = env.spawn_harness(&["ask", "think"]);
    wait_until("the request arrives", || !server.get_requests().is_empty());
    let waiting_turn = env.spawn_harness(&["ask", "-c", "me too"]);
    // The signal handlers are installed before the thread that forwards signals starts.
    let threads_directory = format!("/proc/{}/task", waiting_turn.id());
    wait_until("signals are handled", || {
        std::fs::read_dir(&threads_directory).unwrap().count() > 1
    });

    env.send_signal("INT", waiting_turn.id());
    CommandOutput::from_child(waiting_turn).assert_exit(130, "cancelled");
    gate.open_gate();
    CommandOutput::from_child(running_turn).assert_success();
}
