//! Which changes a rewind reverts, and how it reports the others.

use crate::support::*;

/// Rewinds the latest session and its files, asserts that the rewind fails, and returns its report.
#[track_caller]
fn run_failing_rewind(env: &TestEnvironment) -> String {
    env.rewind_files().assert_exit(1, "").stdout
}

#[test]
fn file_tools_are_reverted_in_ignored_nested_and_external_paths() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file(".gitignore", "data.csv\ntarget\n");
    env.run_script(&[
        "seq 50000 > data.csv",
        "mkdir target; touch target/CACHEDIR.TAG",
        "git init -q vendor",
        "echo one | tee vendor/lib target/file ~/notes",
    ]);
    let initial_tree = env.describe_tree();
    env.run_turn(
        &server,
        [
            Step::call_read("data.csv"),
            Step::call_write("data.csv", "lost"),
            Step::call_edit("vendor/lib", "one", "two"),
            Step::call_edit("target/file", "one", "two"),
            Step::call_edit("~/notes", "one", "two"),
            Step::call_write("~/new/deep/file", "new"),
        ],
    );
    assert_eq!(get_array_length(&env.list_changed_paths("latest")), 5);
    env.rewind_files().assert_success();
    assert_eq!(env.describe_tree(), initial_tree);
    assert_eq!(env.run_shell("ls ~").stdout, "notes\n");
    assert_eq!(env.read_file(env.home.join("notes")), "one\n");
}

#[test]
fn external_paths_named_in_command_are_reverted() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("echo one | tee ~/profile ~/report")
        .assert_success();
    env.run_turn(
        &server,
        [Step::call_bash(
            "echo two >> ~/profile; mv ~/report moved; sed -i s/one/two/ moved",
        )],
    );
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("ls").stdout, "");
    assert_eq!(env.read_file(env.home.join("profile")), "one\n");
    assert_eq!(env.read_file(env.home.join("report")), "one\n");
}

#[test]
fn external_paths_are_not_restored_with_different_signing_key() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("echo one > ~/notes").assert_success();
    env.run_turn(&server, [Step::call_edit("~/notes", "one", "two")]);
    env.run_shell("echo another > ~/.local/state/harness/key")
        .assert_success();
    assert_contains!(
        run_failing_rewind(&env),
        "notes: its change was not recorded with this user's key"
    );
    assert_eq!(env.read_file(env.home.join("notes")), "two\n");
}

#[test]
fn modes_of_files_and_directories_are_restored() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell(
        "mkdir -m 700 private empty; touch key shared private/x; chmod 600 key; chmod 2640 shared",
    )
    .assert_success();
    let initial_tree = env.describe_tree();
    env.run_turn(
        &server,
        [Step::call_bash("rm -r key private empty; chmod 666 shared")],
    );
    env.rewind_files().assert_success();
    assert_eq!(env.describe_tree(), initial_tree);
}

#[test]
fn unsaved_content_is_reported_and_its_possible_copy_is_kept() {
    let (env, server) = TestEnvironment::with_model([]);
    // `big` exceeds the size limit for saved content.
    env.run_shell("truncate -s 65M big; echo one > a")
        .assert_success();
    env.run_turn(
        &server,
        [
            Step::call_bash("head -c 9 big > part; rm big"),
            Step::call_bash("echo two > a; touch new"),
        ],
    );
    let preview = env
        .run_harness(&["rewind", "latest", "--to-start", "--files"])
        .assert_exit(1, "");
    assert_contains!(
        preview.stdout,
        "cannot restore big: its content was not saved",
        "cannot restore part: it may be the only copy"
    );
    env.run_harness(&["diff", "latest"])
        .assert_exit(0, "unsaved paths: big");
    env.rewind_files().assert_exit(1, "");
    assert_eq!(env.run_shell("ls").stdout, "a\npart\n");
    assert_eq!(env.read_file("a"), "one\n");
    env.run_harness(&["ask", "-c", "/rewind start --files --yes"])
        .assert_exit(1, "cannot restore big");
}

#[test]
fn file_moved_into_project_by_script_is_kept_after_rename() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("echo only > ~/report; echo 'mv ~/report .' > ~/script; sleep 0.05")
        .assert_success();
    env.run_turn(
        &server,
        [
            Step::call_bash("sh ~/script; sleep 0.05"),
            Step::call_bash("mv report final"),
        ],
    );
    assert_contains!(run_failing_rewind(&env), "cannot restore final");
    assert_eq!(env.read_file("final"), "only\n");
}

#[test]
fn renamed_ignored_file_is_kept_if_its_original_path_exists() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("echo local.yml > .gitignore; echo one > local.yml")
        .assert_success();
    env.run_turn(
        &server,
        [Step::call_bash(
            "mv local.yml settings.yml; sed -i s/one/two/ settings.yml",
        )],
    );
    env.write_file("local.yml", "another");
    assert_contains!(run_failing_rewind(&env), "cannot restore settings.yml");
    assert_eq!(env.read_file("settings.yml"), "two\n");
}

#[test]
fn build_output_is_omitted_from_diff_and_does_not_block_rewind() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("printf 'build/\n*.log\n' > .gitignore; mkdir build; touch build/old")
        .assert_success();
    let build_command =
        "touch source app.log build/{1..2000}; mkdir __pycache__; touch __pycache__/x";
    env.run_turn(&server, [Step::call_bash(build_command)]);
    let diff = env
        .run_harness(&["diff", "latest", "--json"])
        .assert_exit(0, "app.log");
    assert_eq!(get_column(&diff.parse_json(), "path"), json!(["source"]));
    env.write_file("app.log", "written later");
    let report = run_failing_rewind(&env);
    assert_contains!(
        report,
        "remove source",
        "cannot restore app.log: it has been changed since"
    );
    assert_not_contains!(report, "__pycache__");
    assert!(!env.has_path("source"));
}

#[test]
fn git_commit_is_reported_as_not_reverted() {
    let (env, server) = TestEnvironment::with_model([]);
    env.commit_all();
    env.run_turn(
        &server,
        [Step::call_bash(
            "touch a; git add a; git -c user.name=A -c user.email=a@example.com commit -m a",
        )],
    );
    assert_contains!(
        run_failing_rewind(&env),
        "cannot restore .git: commits",
        "remove a"
    );
}

#[test]
fn diff_includes_tracked_file_in_ignored_directory() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("lib/util", "old\n");
    env.commit_all();
    env.write_file(".gitignore", "lib/");
    env.run_turn(
        &server,
        [Step::call_bash("echo new | tee lib/util lib/other")],
    );
    assert_eq!(env.list_changed_paths("latest"), json!(["lib/util"]));
}

#[test]
fn rewind_in_home_directory_restores_only_named_files() {
    let (mut env, server) = TestEnvironment::with_model([]);
    env.project = env.home.clone();
    env.run_shell("echo one | tee a b").assert_success();
    let turn = env.run_turn(
        &server,
        [Step::call_bash("rm a"), Step::call_edit("b", "one", "two")],
    );
    assert_contains!(turn.stderr, "undo cannot record");
    assert_contains!(
        run_failing_rewind(&env),
        "cannot restore what the commands of turn 0 changed"
    );
    assert_eq!(env.read_file("a"), "one\n");
    assert_eq!(env.read_file("b"), "one\n");
}

#[test]
fn formatter_hook_and_concurrent_subagents_are_reverted() {
    let task = json!({"prompt": "work"});
    let (env, server) = TestEnvironment::with_model([]);
    env.write_config(
        "[[hooks.PostToolUse]]\nmatcher = 'Edit'\nhooks = [{ command = 'sed -i s/two/TWO/ a' }]",
    );
    env.write_file("a", "one\n");
    let initial_tree = env.describe_tree();
    env.run_turn(
        &server,
        [
            Step::from_call("Task", task.clone()).with_call("Task", task),
            Step::call_bash("touch b; sleep 0.3; touch c"),
            Step::call_edit("a", "one", "two"),
        ],
    );
    assert_eq!(env.run_shell("ls").stdout, "a\nb\nc\n");
    assert_eq!(env.read_file("a"), "TWO\n");
    env.rewind_files().assert_success();
    assert_eq!(env.describe_tree(), initial_tree);
}

#[test]
fn newline_in_file_name_is_escaped_in_output() {
    let file_name = "x\n  restore important.txt";
    let (env, server) = TestEnvironment::with_model([]);
    let turn = env.run_turn(
        &server,
        [
            Step::call_write(file_name, "new\n"),
            Step::from_call("Glob", json!({"pattern": "*"})),
        ],
    );
    env.write_file(file_name, "edited\n");
    let outputs = [
        turn.stderr,
        env.read_tool_outputs().join("\n"),
        env.run_turn(&server, []).stderr,
        env.run_harness(&["diff", "latest"]).assert_success().stdout,
        env.run_harness(&["restore", "load", "latest"])
            .assert_success()
            .stdout,
        env.run_harness(&["replay", "latest"])
            .assert_success()
            .stdout,
        run_failing_rewind(&env),
    ];
    for output in outputs {
        let has_forged_line = output
            .lines()
            .any(|line| line.trim_start().starts_with("restore important"));
        assert!(!has_forged_line, "{output}");
    }
    assert_contains!(
        env.rewind_files().stdout,
        r#"conflict "x\n  restore important.txt""#
    );
}

#[test]
fn corrupt_undo_data_is_reported() {
    for (corruption, expected_message) in [
        (": > .sessions/snapshots/*.blobs", "cannot restore a: "),
        (
            "sed -i s/span/x/ .sessions/snapshots/*.jsonl",
            "corrupt line",
        ),
    ] {
        let (env, server) = TestEnvironment::with_model([]);
        env.write_file("a", "one");
        env.run_turn(&server, [Step::call_edit("a", "one", "two")]);
        env.run_shell(corruption).assert_success();
        assert_contains!(run_failing_rewind(&env), expected_message);
        assert_eq!(env.read_file("a"), "two");
    }
}

#[test]
fn user_edit_discarded_by_command_is_restored() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("seq 20 > a").assert_success();
    env.commit_all();
    env.run_turn(&server, [Step::call_bash("sed -i 1s/.*/agent/ a")]);
    env.run_shell("sed -i '$s/.*/user/' a").assert_success();
    env.run_turn(&server, [Step::call_bash("git checkout a")]);
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("sed -n '1p;$p' a").stdout, "1\nuser\n");
}

#[test]
fn deletion_of_ignored_directory_after_its_growth_is_reported() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("echo data > .gitignore; mkdir data; touch data/user-file")
        .assert_success();
    env.run_turn(
        &server,
        [
            Step::call_bash("touch data/{1..3000}"),
            Step::call_bash("rm -r data"),
        ],
    );
    assert_contains!(run_failing_rewind(&env), "cannot restore data");
    assert!(!env.has_path("data/1"));
}

#[test]
fn copy_from_earlier_command_is_kept_if_its_source_is_unrecoverable() {
    for (copy_command, removal_command) in [
        ("tar cf copy data", "echo data | xargs rm -r"),
        ("tar cf copy data", "find data -type f | xargs rm"),
        ("cp ~/old/a copy", "rm -r ~/old"),
    ] {
        let (env, server) = TestEnvironment::with_model([]);
        env.run_shell(
            "echo data > .gitignore; mkdir data ~/old; touch ~/old/a; cd data; touch $(seq 1500)",
        )
        .assert_success();
        env.run_turn(
            &server,
            [
                Step::call_write("source", "new"),
                Step::call_bash(copy_command),
                Step::call_bash(removal_command),
            ],
        );
        assert_contains!(
            run_failing_rewind(&env),
            "cannot restore copy",
            "remove source"
        );
        assert!(env.has_path("copy"), "{removal_command}");
    }
}

#[test]
fn unscanned_paths_named_in_command_are_reverted() {
    let (env, server) = TestEnvironment::with_model([]);
    env.run_shell("mkdir target ~/out ~/many; touch target/CACHEDIR.TAG; echo new | tee a b")
        .assert_success();
    env.run_shell("echo old | tee target/notes ~/out/a ~/out/b; cd ~/many; touch $(seq 100)")
        .assert_success();
    let command = "echo new > target/notes; cp a ~/out/; cp -t ~/out b; rm ~/many/*";
    env.run_turn(&server, [Step::call_bash(command)]);
    env.rewind_files().assert_success();
    assert_eq!(env.read_file("target/notes"), "old\n");
    assert_eq!(env.run_shell("cat ~/out/*").stdout, "old\nold\n");
    assert_eq!(env.run_shell("ls ~/many").stdout.lines().count(), 100);
}

#[test]
fn growing_file_is_not_stored_at_each_checkpoint() {
    let (env, server) = TestEnvironment::with_model([]);
    let command = "for i in $(seq 20); do head -c 100000 /dev/urandom >> log; sleep 0.05; done";
    env.run_turn(&server, [Step::call_bash(command)]);
    let stored_bytes: u64 = env
        .run_shell("cat .sessions/snapshots/*.blobs | wc -c")
        .stdout
        .trim()
        .parse()
        .unwrap();
    // The final file has 2 MB. Storing each of its 20 versions would take 21 MB.
    assert!(
        (2_000_000..3_500_000).contains(&stored_bytes),
        "{stored_bytes}"
    );
    env.rewind_files().assert_success();
    assert!(!env.has_path("log"));
}

#[test]
fn removed_ignored_data_is_restored_beyond_the_limits_of_a_scan() {
    for command in [
        "rm -rf data",
        "sh ../clean.sh",
        "rm local/db/x/dev.sqlite",
        "echo x > local/db/x/dev.sqlite",
        "rm -r local",
    ] {
        let (env, server) = TestEnvironment::with_model([]);
        env.write_file(".gitignore", "data\nlocal\nnode_modules\n");
        env.write_file("../clean.sh", "d=data; find $d -delete");
        env.write_file("local/db/x/dev.sqlite", "precious");
        for index in 0..150 {
            env.write_file(format!("data/{index}"), index.to_string());
        }
        // These are nearer the root, and exhaust the limit for ignored files.
        for index in 0..900 {
            env.write_file(format!("node_modules/a/{index}"), "");
        }
        env.run_turn(&server, [Step::call_bash(command)]);
        env.rewind_files().assert_success();
        assert_eq!(
            env.read_file("local/db/x/dev.sqlite"),
            "precious",
            "{command}"
        );
        assert_eq!(
            env.project.join("data").read_dir().unwrap().count(),
            150,
            "{command}"
        );
    }
}

#[test]
fn oversized_file_does_not_prevent_restoring_its_ignored_directory() {
    for command in [
        "rm -rf data",
        "echo more >> data/model.bin; rm -r data/deep",
    ] {
        let (env, server) = TestEnvironment::with_model([]);
        env.write_file(".gitignore", "data\nnode_modules\n");
        env.write_file("data/deep/er/notes.txt", "precious");
        let model_file = std::fs::File::create(env.project.join("data/model.bin")).unwrap();
        model_file.set_len(65 << 20).unwrap();
        // These exhaust the limit for ignored files, so that only the command's operand saves any.
        for index in 0..1000 {
            env.write_file(format!("node_modules/{index}"), "");
        }
        env.run_turn(&server, [Step::call_bash(command)]);
        let output = env.rewind_files();
        assert_eq!(env.read_file("data/deep/er/notes.txt"), "precious");
        assert!(
            output.stdout.contains("data/model.bin"),
            "{}",
            output.stdout
        );
    }
}
