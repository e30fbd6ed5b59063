//! `bisect` finds the change after which a command fails, and `rewind --to-seq` returns before it.

use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// Fails if any text file contains `bad`.
const CHECK_SCRIPT: &str = "! grep -h bad *.txt";

fn create_project() -> (TestEnvironment, Server) {
    let (mut env, server) = TestEnvironment::with_model([]);
    let temp_directory = env.home.with_file_name("tmp");
    std::fs::create_dir(&temp_directory).unwrap();
    env.set_variable("TMPDIR", temp_directory.to_str().unwrap());
    for path in ["a.txt", "b.txt", "c.txt"] {
        env.write_file(path, "start\n");
    }
    env.write_file(".gitignore", "build/\n");
    (env, server)
}

/// Runs a turn that has one shell call for each of `commands`.
fn run_commands(env: &TestEnvironment, server: &Server, commands: &[&str]) {
    let calls = commands.iter().map(|command| Step::call_bash(command));
    env.run_turn(server, calls.chain([Step::from_text("Done.")]));
}

fn run_bisect(env: &TestEnvironment, script: &str) -> CommandOutput {
    env.run_harness(&["bisect", "latest", "--json", "--", "sh", "-c", script])
}

fn count_temp_entries(env: &TestEnvironment) -> usize {
    let entries = std::fs::read_dir(env.home.with_file_name("tmp")).unwrap();
    entries
        .flatten()
        .filter(|entry| {
            entry
                .file_name()
                .to_string_lossy()
                .starts_with("harness-copy-")
        })
        .count()
}

/// Runs `harness` with a `bwrap` that always fails.
fn run_without_bubblewrap(env: &TestEnvironment, args: &[&str]) -> CommandOutput {
    let path = env.home.join("bin/bwrap");
    env.write_file(&path, "#!/bin/sh\nexit 1\n");
    std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    let search_path = format!(
        "{}/bin:{}",
        env.home.display(),
        std::env::var("PATH").unwrap()
    );
    CommandOutput::from_command(
        env.create_command(HARNESS_BINARY)
            .env("PATH", search_path)
            .args(args),
    )
}

#[test]
fn failing_call_among_500_is_found_in_11_runs() {
    let (env, server) = create_project();
    let mut reply = Step::from_text("Writing.");
    for index in 0..500 {
        let content = if index == 337 { "bad\n" } else { "good\n" };
        reply = reply.with_call(
            "WriteFile",
            json!({"file_path": format!("{index}.txt"), "content": content}),
        );
    }
    env.run_turn(&server, [reply, Step::from_text("Done.")]);
    let script = format!("echo >> \"$HOME/runs\"; {CHECK_SCRIPT}");
    let report = run_bisect(&env, &script).assert_success().parse_json();
    assert_eq!(report["files"], json!(["337.txt"]));
    assert_eq!(report["turn_index"], 0);
    assert_eq!(report["seq"], env.read_events("ToolInvoked")[337]["seq"]);
    let run_count = env.read_file(env.home.join("runs")).len();
    assert!(run_count <= 11, "{run_count} runs");
    assert_eq!(report["run_count"], run_count);
}

#[test]
fn report_has_the_call_and_a_rewind_command_that_returns_before_it() {
    let (env, server) = create_project();
    run_commands(&env, &server, &["echo one > a.txt"]);
    run_commands(
        &env,
        &server,
        &["echo two > a.txt", "echo bad > b.txt", "echo three > a.txt"],
    );
    let output = env
        .run_harness(&["bisect", "latest", "--", "sh", "-c", CHECK_SCRIPT])
        .assert_success();
    assert_contains!(
        output.stdout,
        "in turn 1.\n  call:   Bash echo bad > b.txt\n  prompt: work\n  files:  b.txt\n"
    );
    assert_contains!(
        output.stdout,
        "-start\n+bad\n\nThe command's output ends with:\n  bad\n"
    );

    let (_, command) = output.stdout.trim_end().rsplit_once(": ").unwrap();
    assert_contains!(
        env.run_shell(command).assert_success().stdout,
        "  keep turn 1 only up to event"
    );
    assert_eq!(env.read_file("b.txt"), "bad\n");
    env.run_shell(&format!("{command} --yes")).assert_success();
    assert_eq!(
        env.read_file("a.txt") + &env.read_file("b.txt"),
        "two\nstart\n"
    );
    run_commands(&env, &server, &[]);
    assert_last_request_contains!(server, "echo two");
    assert_last_request_not_contains!(server, "echo three");
    assert_eq!(
        run_bisect(&env, CHECK_SCRIPT).parse_json()["outcome"],
        "passes_at_end"
    );
}

#[test]
fn ends_and_skipped_states_are_reported() {
    let (env, server) = create_project();
    run_commands(&env, &server, &[]);
    assert_eq!(
        run_bisect(&env, "false").parse_json()["outcome"],
        "no_changes"
    );
    run_commands(
        &env,
        &server,
        &[
            "touch skip",
            "rm skip",
            "touch skip2",
            "rm skip2; echo bad > a.txt",
        ],
    );
    let seqs = get_column(&json!(env.read_events("ToolInvoked")), "seq");
    for (script, expected_outcome) in [
        ("true", "passes_at_end"),
        ("false", "fails_at_start"),
        ("exit 125", "inconclusive"),
    ] {
        let report = run_bisect(&env, script).assert_exit(1, "").parse_json();
        assert_eq!(report["outcome"], expected_outcome);
        assert_eq!(report["seq"], Value::Null);
    }
    let report =
        run_bisect(&env, &format!("test -e skip && exit 125; {CHECK_SCRIPT}")).parse_json();
    assert_eq!(report["seq"], seqs[3]);
    let report =
        run_bisect(&env, &format!("test -e skip2 && exit 125; {CHECK_SCRIPT}")).parse_json();
    assert_eq!(report["candidate_seqs"], json!([seqs[2], seqs[3]]));
}

#[test]
fn user_edit_between_calls_is_not_attributed_to_a_call() {
    // The session changes `a.txt` before and after the edit, `b.txt` after it, and `c.txt` never.
    for (path, is_committed) in [
        ("a.txt", false),
        ("b.txt", false),
        ("c.txt", false),
        ("c.txt", true),
        ("new.txt", false),
    ] {
        let (env, server) = create_project();
        env.commit_all();
        run_commands(&env, &server, &["echo one >> a.txt"]);
        env.run_script(&[&format!("echo bad >> {path}")]);
        if is_committed {
            env.commit_all();
        }
        run_commands(
            &env,
            &server,
            &["touch other", "echo two | tee -a a.txt >> b.txt"],
        );
        if is_committed {
            env.write_file(path, "fixed since\n");
        }
        let report = run_bisect(&env, CHECK_SCRIPT).assert_success().parse_json();
        assert_eq!(report["outcome"], "external_edit", "{path}");
        assert_eq!(report["files"], json!([path]));
        assert_eq!(report["seq"], Value::Null);
        assert_eq!(
            report["before_seq"],
            env.read_events("ToolInvoked")[1]["seq"]
        );
        assert_contains!(get_text(&report["diff"]), "+bad");
    }
}

#[test]
fn later_edits_and_commits_are_excluded_but_a_new_test_is_kept() {
    let (env, server) = create_project();
    env.write_file("removed", "");
    env.commit_all();
    run_commands(&env, &server, &["echo one > a.txt", "echo bad > b.txt"]);
    env.run_script(&[
        "echo bad | tee a.txt c.txt new.txt",
        "echo good > b.txt",
        "rm removed",
    ]);
    env.write_file(
        "check.sh",
        format!("test -e removed && test -e untracked && {CHECK_SCRIPT}"),
    );
    env.commit_all();
    env.write_file("untracked", "");
    let report = run_bisect(&env, "sh check.sh")
        .assert_success()
        .parse_json();
    assert_eq!(report["argument"], "echo bad > b.txt");
    assert_eq!(
        get_array_length(&report["limitations"]),
        1 + usize::from(!is_sandbox_available())
    );
    assert_contains!(
        get_text(&report["limitations"][0]),
        "created after the session: untracked"
    );
}

#[test]
fn unknown_content_outside_git_is_reported() {
    let (env, server) = create_project();
    run_commands(&env, &server, &["echo one > a.txt"]);
    env.write_file("c.txt", "bad\n");
    let output =
        run_bisect(&env, CHECK_SCRIPT).assert_exit(1, "earlier content is not recorded: c.txt");
    assert_eq!(output.parse_json()["outcome"], "fails_at_start");
}

#[test]
fn missing_program_is_reported() {
    let (env, server) = create_project();
    run_commands(&env, &server, &["echo one > a.txt"]);
    let output = run_bisect(&env, "no-such-program").assert_exit(1, "a program is missing");
    assert_eq!(output.parse_json()["outcome"], "fails_at_start");
}

#[test]
fn reverted_calls_are_omitted_also_in_a_fork() {
    let (env, server) = create_project();
    run_commands(&env, &server, &["echo one > a.txt"]);
    run_commands(
        &env,
        &server,
        &["echo bad > b.txt", "touch 1", "touch 2", "touch 3"],
    );
    env.run_harness(&["rewind", "latest", "--to-turn", "0", "--files", "--yes"])
        .assert_success();
    run_commands(&env, &server, &["echo bad > c.txt"]);
    env.run_harness(&["session-fork", "latest", "continue"])
        .assert_success();
    let report = run_bisect(&env, CHECK_SCRIPT).assert_success().parse_json();
    assert_eq!(report["turn_index"], 2);
    assert_eq!(report["files"], json!(["c.txt"]));
    assert_eq!(report["run_count"], 3);
}

#[test]
fn command_cannot_change_the_project_its_build_output_or_its_repository() {
    let (env, server) = create_project();
    env.commit_all();
    env.write_file("build/paths.pth", env.project.to_str().unwrap());
    env.write_file("build/cache", "original");
    run_commands(
        &env,
        &server,
        &["echo one > a.txt", "echo bad > b.txt", "touch last"],
    );
    let describe_project = || {
        env.describe_tree()
            + &env
                .run_script(&["find .git -type f -exec cksum {} + | sort"])
                .stdout
    };
    let expected_description = describe_project();
    let script = format!(
        r#"set -e
        test -e build/cache -a ! -e leftover -a ! -e .sessions
        cd "$(cat build/paths.pth)"; touch leftover; echo changed > build/cache; cd "$OLDPWD"
        grep -q start c.txt; echo changed > c.txt
        git log -1 --format=%s main | grep -q work
        git add -A; git -c user.name=a -c user.email=a@b commit -qm work --allow-empty; git gc -q
        rm -r build
        {CHECK_SCRIPT}"#
    );
    let args = ["bisect", "latest", "--json", "--", "sh", "-c", &script];
    for output in [env.run_harness(&args), run_without_bubblewrap(&env, &args)] {
        let report = output.assert_success().parse_json();
        assert_eq!(report["files"], json!(["b.txt"]));
        assert_eq!(describe_project(), expected_description);
        assert_eq!(count_temp_entries(&env), 0);
    }
}

#[test]
fn interruption_removes_the_copy() {
    let (env, server) = create_project();
    run_commands(&env, &server, &["echo one > a.txt"]);
    let child = env.spawn_harness(&[
        "bisect",
        "latest",
        "--",
        "sh",
        "-c",
        "touch ~/started; sleep 60",
    ]);
    wait_until("the command has started", || {
        env.has_path(env.home.join("started"))
    });
    assert_eq!(count_temp_entries(&env), 1);
    env.send_signal("INT", child.id());
    CommandOutput::from_child(child).assert_exit(130, "interrupted");
    assert_eq!(count_temp_entries(&env), 0);
}

#[test]
fn session_continues_after_a_rewind_to_any_event() {
    let (env, server) = create_project();
    let calls = Step::call_bash("echo one > a.txt")
        .with_call("Bash", json!({"command": "echo two > b.txt"}));
    env.run_turn(&server, [calls, Step::from_text("Done.")]);
    let last_seq = env.read_log(&env.get_latest_session_id()).len();
    let rewind_to = |seq: usize| {
        env.run_harness(&[
            "rewind",
            "latest",
            "--to-seq",
            &seq.to_string(),
            "--files",
            "--yes",
        ])
    };
    for seq in 1..=last_seq {
        rewind_to(seq).assert_success();
        run_commands(&env, &server, &[]);
    }
    assert_eq!(server.take_validation_errors(), Vec::<String>::new());
    assert_eq!(
        env.read_file("a.txt") + &env.read_file("b.txt"),
        "one\ntwo\n"
    );
    env.run_harness(&["verify", "latest"]).assert_success();
    rewind_to(0).assert_exit(1, "event 0 is not in the session");
    rewind_to(1_000_000).assert_exit(1, "event 1000000 is not in the session");
}

#[test]
fn rest_of_a_turn_can_be_restored_after_a_rewind_into_it() {
    let (env, server) = create_project();
    run_commands(&env, &server, &["echo one", "echo two"]);
    let seq = env.read_events("ToolCompleted")[0]["seq"].to_string();
    let output = env
        .run_harness(&["rewind", "latest", "--to-seq", &seq, "--yes"])
        .assert_success();
    assert_contains!(output.stdout, &format!("--to-seq {seq} --files"));
    env.run_harness(&["rewind", "latest", "--to-turn", "0", "--yes"])
        .assert_success();
    run_commands(&env, &server, &[]);
    assert_last_request_contains!(server, "echo two");
}
