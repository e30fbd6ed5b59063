//! `rewind` and `diff`.

use crate::support::*;

/// Runs a turn whose prompt and only shell call are `command`, in the latest session if there is
/// one. Asserts that undo recorded the turn.
#[track_caller]
fn run_shell_turn(env: &TestEnvironment, server: &Server, command: &str) {
    server.extend_script([Step::call_bash(command)]);
    let mut args = vec!["ask", "--mode", "full", command];
    if env.has_path(".sessions") {
        args.push("-c");
    }
    let output = env.run_harness(&args).assert_success();
    assert_not_contains!(output.stderr, "undo cannot record");
}

#[track_caller]
fn undo_rewind(env: &TestEnvironment) {
    env.run_harness(&["rewind", "latest", "--undo", "--files", "--yes"])
        .assert_success();
}

#[test]
fn shell_changes_are_undone_and_redone_exactly() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_script(&[
        r"printf 'a\r\nb\xe9' > crlf; chmod 600 crlf; echo '* text=auto' > .gitattributes",
        "mkdir d; echo x > d/f",
        "echo y > run; chmod +x run; ln -s run link",
        "echo secret > .gitignore; echo s > secret",
        // Lets the timestamps of these files become older than the first turn.
        "sleep 0.05",
    ]);
    env.commit_all();
    run_shell_turn(&env, &server, "ls");
    assert!(!env.has_path(".sessions/snapshots"));
    let initial_tree = env.describe_tree();
    let command = "sed -i s/a/z/ crlf; rm -r run link d; echo file > d; \
        mkdir -p new/deep; echo n > new/deep/é";
    run_shell_turn(&env, &server, command);
    run_shell_turn(&env, &server, "sed -i s/b/y/ crlf; : > .gitignore");
    let changed_tree = env.describe_tree();

    let preview = env
        .run_harness(&["rewind", "latest", "--to-turn", "0", "--files"])
        .assert_success();
    assert_contains!(
        preview.stdout,
        "drop turn 2: sed -i s/b/y/",
        "restore crlf",
        "remove new/deep/é",
        "--yes"
    );
    assert_eq!(env.describe_tree(), changed_tree);

    env.run_harness(&["rewind", "latest", "--to-turn", "0", "--files", "--yes"])
        .assert_success();
    assert_eq!(env.describe_tree(), initial_tree);
    assert!(!env.has_path("new"));

    undo_rewind(&env);
    assert_eq!(env.describe_tree(), changed_tree);
    env.run_harness(&["ask", "-c", "back again"])
        .assert_success();
    assert_last_request_contains!(server, "s/b/y/");
}

#[test]
fn rewound_turns_are_omitted_from_requests_and_become_gaps() {
    let (env, server) = TestEnvironment::with_model([
        Step::from_text("first answer"),
        // This usage triggers compaction in the next turn.
        Step::from_text("wrong turn").with_input_tokens(60_000),
    ]);
    env.write_session_files("work", 1, &[(0, "adopted"), (1, "adopted too")]);
    for prompt in ["keep", "drop", "compacted"] {
        env.run_harness(&["ask", "-c", prompt]).assert_success();
    }
    env.run_json(&["rewind", "work", "--to-turn", "2", "--yes", "--json"]);
    env.run_harness(&["ask", "-c", "retry"]).assert_success();
    assert_last_request_contains!(server, "first answer");
    assert_last_request_not_contains!(server, "wrong turn", Server::SUMMARY);
    let report = env.run_json(&["transcript-turn-indexes", "work"]);
    assert_eq!(report["turn_indexes"], json!([0, 1, 2, 5]));

    // Turns that predate the log can be rewound too.
    env.run_json(&["rewind", "work", "--to-turn", "0", "--yes", "--json"]);
    env.run_harness(&["ask", "-c", "from the top"])
        .assert_success();
    assert_last_request_contains!(server, "adopted");
    assert_last_request_not_contains!(server, "adopted too");

    env.run_harness(&["rewind", "work", "--to-turn", "9"])
        .assert_exit(1, "out of range");
}

/// Runs a turn that creates `a` and `b`, creates `user-file`, then runs a turn that appends to `a`.
fn create_session_with_interleaved_user_file() -> TestEnvironment {
    let (env, server) = TestEnvironment::with_model([]);
    run_shell_turn(&env, &server, "echo 1 | tee a b");
    env.write_file("user-file", "not the agent's");
    run_shell_turn(&env, &server, "echo 2 >> a");
    env
}

#[test]
fn diff_shows_only_agent_changes_of_turn_or_session() {
    let env = create_session_with_interleaved_user_file();
    insta::assert_snapshot!(env.run_harness(&["diff", "latest", "--turn", "1"]), @r"
    --- a/a
    +++ b/a
    @@ -1 +1,2 @@
     1
    +2
    [exit 0]
    ");
    assert_eq!(env.list_changed_paths("latest"), json!(["a", "b"]));
}

#[test]
fn conflicting_user_edit_blocks_rewind_until_reverted() {
    let env = create_session_with_interleaved_user_file();
    env.write_file("b", "edited");
    assert_contains!(env.rewind_files().assert_exit(1, "").stdout, "conflict b");
    assert!(env.has_path("a"));
    assert!(env.read_events("Rewound").is_empty());

    env.write_file("b", "1\n");
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("ls").stdout, "user-file\n");
}

#[test]
fn killed_turn_can_be_rewound() {
    let (env, _server) = TestEnvironment::with_model([Step::call_bash(
        "mv original renamed; touch created; sleep 60",
    )]);
    env.write_file("original", "content");
    env.run_shell("touch untouched; sleep 0.05")
        .assert_success();
    let mut child = env.spawn_harness(&["ask", "--mode", "full", "go"]);
    wait_until("the command creates its file", || env.has_path("created"));
    env.wait_until_change_is_recorded("created");
    kill_process(&mut child);
    assert_eq!(
        env.list_changed_paths("latest"),
        json!(["created", "original", "renamed"])
    );
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("ls").stdout, "original\nuntouched\n");
    assert_eq!(env.read_file("original"), "content");
}

#[test]
fn undo_data_is_private_copied_by_fork_and_deleted_with_its_session() {
    let (env, server) = TestEnvironment::with_model([]);
    let count_undo_files = || {
        env.run_shell("find .sessions ~/.local -path '*/snapshots/*'")
            .stdout
            .lines()
            .count()
    };
    run_shell_turn(&env, &server, "echo shared > a");
    let source_id = env.get_latest_session_id();
    let fork_id = get_text(&env.run_json(&["session-fork", "latest", "copy"])["forked_session_id"]);
    // A journal and a blob file for each session, in the store and in its backup.
    assert_eq!(count_undo_files(), 8);
    let shared_files = env.run_shell("find .sessions ~/.local/state/harness -perm /077");
    assert_eq!(shared_files.stdout, "");

    env.run_json(&["session-delete", &source_id]);
    assert_eq!(count_undo_files(), 4);
    let fork_diff = env.run_harness(&["diff", &fork_id]).assert_success();
    assert_contains!(fork_diff.stdout, "+shared");

    env.run_json(&["session-prune", "--keep", "0"]);
    let remaining_files =
        env.run_shell("find .sessions ~/.local -name snapshots -o -name .baseline");
    assert_eq!(remaining_files.stdout, "");
}

#[test]
fn archived_journal_is_verified_redone_and_rewound() {
    let env = TestEnvironment::new();
    // The work tree as the archived session left it.
    env.write_file("greet.sh", "echo Hello, world\n");
    env.write_file("new.txt", "old\n");
    env.copy_archived_store("format-1-journal");
    env.run_script(&[
        "harness verify journal",
        "harness rewind journal --undo --files --yes",
    ]);
    assert_eq!(env.read_file("greet.sh"), "echo Hello, world\nmore\n");
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("ls").stdout, "greet.sh\nold.txt\n");
    assert_eq!(env.read_file("greet.sh"), "echo Helo, world\n");
}

#[test]
fn git_snapshots_of_format_1_are_diffed_rewound_and_deleted() {
    let (env, server) = TestEnvironment::with_model([]);
    // The work tree as the archived session left it.
    env.run_script(&[
        "mkdir docs; echo new > docs/new.txt",
        "echo 'echo Hello, world' > greet.sh; chmod 750 greet.sh; ln -s greet.sh link",
    ]);
    env.commit_all();
    env.copy_archived_store("format-1-undo");
    assert_eq!(
        env.list_changed_paths("undo"),
        json!(["docs/new.txt", "greet.sh", "link", "old.txt"])
    );

    env.run_turn(&server, [Step::call_bash("echo more >> greet.sh")]);
    let fork_id = get_text(&env.run_json(&["session-fork", "undo", "copy"])["forked_session_id"]);
    env.run_script(&["harness session-delete undo", "git clean -qfdx"]);
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("ls").stdout, "greet.sh\nold.txt\n");
    assert_eq!(env.run_shell("stat -c %a greet.sh").stdout, "640\n");
    assert_eq!(env.read_file("greet.sh"), "echo Helo, world\n");
    assert_eq!(env.read_file("old.txt"), "old\n");

    env.run_json(&["session-delete", &fork_id]);
    assert_eq!(
        env.run_shell("find .sessions ~/.local -name snapshots")
            .stdout,
        ""
    );
}

#[test]
fn repeated_rewind_and_its_undo_keep_merged_user_edits() {
    let (env, server) = TestEnvironment::with_model([]);
    let read_first_and_last_line = || env.run_shell("sed -n '1p;$p' a").stdout;
    env.run_shell("seq 9 > a").assert_success();
    run_shell_turn(&env, &server, "sed -i s/1/agent/ a");
    env.run_shell("sed -i s/9/user/ a").assert_success();
    env.rewind_files().assert_success();
    assert_eq!(
        env.run_harness(&["diff", "latest"]).assert_success().stdout,
        ""
    );

    undo_rewind(&env);
    assert_eq!(read_first_and_last_line(), "agent\nuser\n");

    env.rewind_files().assert_success();
    env.run_shell("sed -i s/1/later/ a").assert_success();
    env.rewind_files().assert_success();
    assert_eq!(read_first_and_last_line(), "later\nuser\n");
}

#[test]
fn undo_skips_rewind_that_changed_nothing() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_harness(&["ask", "hello"]).assert_success();
    env.run_harness(&["say", "latest", "unintended message"])
        .assert_success();
    env.run_script(&[
        "harness rewind latest --to-turn 0 --yes",
        "harness rewind latest --to-start --yes",
        "harness rewind latest --to-start --yes",
        "harness rewind latest --undo --yes",
    ]);
    env.run_harness(&["ask", "-c", "more"]).assert_success();
    assert_last_request_contains!(server, "hello");
    assert_last_request_not_contains!(server, "unintended message");
}

#[test]
fn recall_omits_rewound_turns() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_harness(&["ask", "a zebra"]).assert_success();
    env.run_harness(&["rewind", "latest", "--to-start", "--yes"])
        .assert_success();
    server.extend_script([Step::from_call("Recall", json!({"query": "ZEBRA"}))]);
    env.run_harness(&["ask", "-c", "look back"])
        .assert_success();
    assert_eq!(env.read_tool_outputs(), ["Nothing found"]);
}

/// Shell commands on the files of `create_mixed_project`.
const FILE_OPERATIONS: [&str; 23] = [
    "echo more >> a",
    "sed -i.bak s/a/b/ d/b",
    "sed -i.bak s/absent/b/ a",
    "mv d e",
    "mv a z",
    "rm -r d",
    "rm -r d; mkdir d; touch d/c",
    "rm a; mkdir -p a/deep; touch a/deep/x",
    "rm -r d; ln -s out d",
    "echo new > n",
    "mkdir empty",
    "chmod -R u+x,g-r a d",
    ": > .gitignore",
    "echo '!hidden*' >> .gitignore",
    "echo a >> .gitignore",
    "git add -f hidden* out",
    "ln a link; echo more >> link",
    "ln -f hidden a",
    "echo more >> hidden",
    "sed -i s/a/b/ hidden2 nested/x",
    "mv hidden shown; sed -i s/a/b/ shown",
    "mv out in",
    "echo more | tee -a out/x nested/x",
];

/// Creates a project with tracked files, ignored files and a nested repository.
fn create_mixed_project() -> (TestEnvironment, Server) {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_script(&[
        "mkdir d out; echo a | tee a d/b",
        r"printf 'hidden*\nout/\n' > .gitignore",
    ]);
    env.commit_all();
    env.run_script(&[
        "git init -q nested",
        "echo a | tee hidden hidden2 out/x nested/x",
    ]);
    (env, server)
}

/// Joins three random `FILE_OPERATIONS` into one shell command.
fn generate_command(random: &mut fastrand::Rng) -> String {
    let operations: [_; 3] =
        std::array::from_fn(|_| FILE_OPERATIONS[random.usize(..FILE_OPERATIONS.len())]);
    operations.join("; ")
}

#[test]
fn random_shell_commands_are_reverted_exactly() {
    let mut random = fastrand::Rng::with_seed(1);
    let iteration_count = if is_soak_enabled() { 200 } else { 8 };
    for iteration in 0..iteration_count {
        let (env, server) = create_mixed_project();
        if iteration % 2 == 1 {
            // With this many files, undo watches the work tree instead of rescanning it.
            env.run_shell("mkdir many; cd many; touch $(seq 1100)")
                .assert_success();
        }
        let commands: [_; 3] = std::array::from_fn(|_| generate_command(&mut random));
        let initial_tree = env.describe_tree();
        env.run_turn(
            &server,
            commands.iter().map(|command| Step::call_bash(command)),
        );
        let changed_tree = env.describe_tree();
        let rewind = env.rewind_files();
        assert!(rewind.is_success(), "{commands:?}\n{rewind}");
        assert_eq!(env.describe_tree(), initial_tree, "{commands:?}");
        undo_rewind(&env);
        assert_eq!(env.describe_tree(), changed_tree, "{commands:?}");
    }
}
