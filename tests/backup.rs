//! The backup of the store, which keeps sessions when their work tree is cleaned or deleted.

use std::path::Path;

use tempfile::TempDir;

use crate::support::*;

/// Commands that read the session of `create_project` and write nothing.
const READ_ONLY_QUERIES: [&str; 14] = [
    "harness sessions",
    "harness session-show work",
    "harness transcript-tail latest",
    "harness session-find work",
    "harness session-export work",
    "harness replay work",
    "harness inspect work",
    "harness verify --all",
    "harness diff work",
    "harness rewind work --to-start --files",
    "harness search 29999 --json",
    "harness usage --by session",
    "harness blame a --json",
    "harness restore list --json",
];

const STASH_ALL_FILES: &str = "git -c user.name=A -c user.email=a@example.com stash -a";

/// Creates a git project with the session `work`, which has a subagent, undo data and an output
/// file. The line `29999` is only in that file. `state_home` overrides the backup's location.
fn create_project(state_home: Option<&Path>) -> (TestEnvironment, Server) {
    let (mut env, server) = TestEnvironment::with_model([]);
    if let Some(directory) = state_home {
        env.set_variable("XDG_STATE_HOME", directory.to_str().unwrap());
    }
    env.write_file("a", "one\n");
    env.commit_all();
    env.run_turn(
        &server,
        [
            Step::call_bash("seq 60000"),
            Step::from_call("Task", json!({"prompt": "edit"})),
            Step::call_edit("a", "one", "two"),
        ],
    );
    env.run_json(&["session-rename", "latest", "work"]);
    env.commit_all();
    (env, server)
}

/// Creates a directory that the project's files cannot be hard-linked into.
fn create_directory_on_other_file_system() -> Option<TempDir> {
    let probe_script =
        r#"test -w /dev/shm && test "$(stat -c %d /dev/shm)" != "$(stat -c %d "${TMPDIR:-/tmp}")""#;
    if !is_command_available(probe_script, "a test with a second file system") {
        return None;
    }
    Some(tempfile::tempdir_in("/dev/shm").unwrap())
}

fn count_backups(env: &TestEnvironment) -> usize {
    env.run_shell("ls ~/.local/state/harness/backups")
        .stdout
        .lines()
        .count()
}

fn list_restorable_session_ids(env: &TestEnvironment) -> Value {
    get_column(&env.run_json(&["restore", "list", "--json"]), "session_id")
}

#[track_caller]
fn assert_log_is_hard_linked(env: &TestEnvironment) {
    env.run_shell(
        "test .sessions/*.events.jsonl -ef ~/.local/state/harness/backups/*/*.events.jsonl",
    )
    .assert_success();
}

/// Asserts that queries, `repair`, a turn and a rewind each work after `removal_command` has
/// removed the store.
fn assert_store_removal_loses_nothing(removal_command: &str, state_home: Option<&Path>) {
    let (env, server) = create_project(state_home);
    let remove_store = || env.run_shell(removal_command).assert_success();
    let list_store = || {
        env.run_shell("find .sessions/* -name .locks -prune -o -printf '%p %m\n' | sort")
            .stdout
    };
    let expected_output = env.run_script(&READ_ONLY_QUERIES).stdout;
    let expected_listing = list_store();

    remove_store();
    assert_eq!(env.run_script(&READ_ONLY_QUERIES).stdout, expected_output);
    assert!(!env.has_path(".sessions"), "a query wrote to the store");
    env.run_harness(&["repair", "work"]).assert_success();
    assert_eq!(list_store(), expected_listing);

    remove_store();
    env.run_turn(&server, []);
    assert_last_request_contains!(server, "60000");

    remove_store();
    env.rewind_files().assert_success();
    assert_eq!(env.run_shell("git status --short").stdout, " M a\n");
    assert_eq!(env.read_file("a"), "one\n");
}

#[test]
fn git_clean_loses_nothing() {
    assert_store_removal_loses_nothing("git clean -fdx", None);
}

#[test]
fn git_stash_loses_nothing() {
    assert_store_removal_loses_nothing(STASH_ALL_FILES, None);
}

#[test]
fn deleting_store_directory_loses_nothing() {
    assert_store_removal_loses_nothing("rm -rf .sessions", None);
}

#[test]
fn backup_on_another_file_system_is_complete() {
    if let Some(state_home) = create_directory_on_other_file_system() {
        assert_store_removal_loses_nothing("git clean -fdx", Some(state_home.path()));
    }
}

#[test]
fn log_is_hard_linked_to_its_backup() {
    let (env, _server) = create_project(None);
    assert_log_is_hard_linked(&env);
}

#[test]
fn store_restored_by_stash_pop_becomes_private_and_hard_linked() {
    let (env, server) = create_project(None);
    env.run_script(&[STASH_ALL_FILES, "git stash pop"]);
    env.run_turn(&server, []);
    assert_eq!(env.run_shell("find .sessions -perm /077").stdout, "");
    assert_log_is_hard_linked(&env);
}

#[test]
fn restoring_older_copy_of_store_loses_no_turn() {
    let (env, _server) = create_project(None);
    env.run_script(&[
        "cp -a .sessions ~/old",
        "harness ask -c newer",
        "rm -r .sessions",
        "mv ~/old .sessions",
    ]);
    let resumed = env.run_json(&["resume", "work", "last"]);
    assert_eq!(
        resumed["session"]["messages"],
        json!(["work", "newer", "last"])
    );
}

#[test]
fn turn_that_removes_store_keeps_its_undo_data() {
    for is_backup_enabled in [true, false] {
        let (env, server) = TestEnvironment::with_model([]);
        env.write_config(&format!("backup = {is_backup_enabled}"));
        env.write_file("a", "one\n");
        env.commit_all();
        env.write_file("untracked", "content");
        let initial_tree = env.describe_tree();
        // The subcommand is reversed because the policy guards the store against `git clean`.
        let clean_call = Step::call_bash("git $(echo naelc | rev) -fdx; touch b");
        env.run_turn(&server, [Step::call_edit("a", "one", "two"), clean_call]);
        env.rewind_files().assert_success();
        assert_eq!(
            env.describe_tree(),
            initial_tree,
            "backup = {is_backup_enabled}"
        );
    }
}

/// Asserts that `command` removes the line `29999` from both the store and its backup, whether or
/// not they are on one file system.
fn assert_removed_from_both_copies(command: &str, expected_session_count: usize) {
    let other_file_system = create_directory_on_other_file_system();
    for state_home in [None, other_file_system.as_ref().map(TempDir::path)] {
        let (env, _server) = create_project(state_home);
        let search = r#"grep -rlx 29999 .sessions "${XDG_STATE_HOME:-$HOME/.local}""#;
        let count_matching_files = || env.run_shell(search).stdout.lines().count();
        assert_eq!(count_matching_files(), 2, "{command}");
        env.run_shell(command).assert_success();
        assert_eq!(count_matching_files(), 0, "{command}");
        env.run_shell("git clean -fdx").assert_success();
        let session_count = get_array_length(&env.run_json(&["sessions"]));
        assert_eq!(session_count, expected_session_count, "{command}");
    }
}

#[test]
fn deletion_applies_to_store_and_backup() {
    for command in [
        "harness session-delete work",
        "harness session-prune --keep 0",
        "rm -r .sessions; harness session-delete work",
        "cd; harness --store \"$OLDPWD/.sessions\" session-delete work",
    ] {
        assert_removed_from_both_copies(command, 0);
    }
}

#[test]
fn prune_by_age_applies_to_store_and_backup() {
    if is_faketime_available() {
        assert_removed_from_both_copies("faketime -f +1h harness prune --older-than 5m --yes", 0);
    }
}

#[test]
fn redaction_applies_to_store_and_backup() {
    assert_removed_from_both_copies("echo 29999 | harness redact work", 1);
}

#[test]
fn session_of_removed_work_tree_is_found_and_resumed() {
    let (env, server) = TestEnvironment::with_model([Step::call_write("b", "new\n")]);
    env.commit_all();
    let turn = env.run_script(&[
        "git worktree add -q ~/tree",
        "cd ~/tree",
        "harness ask --mode edit --json okapi",
    ]);
    let id = get_text(&turn.parse_json()["session_id"]);
    let get_input_tokens = || env.run_json(&["usage", "--json"])["totals"]["input_tokens"].take();
    assert_eq!(get_input_tokens(), 200);
    env.run_shell("git worktree remove --force ~/tree")
        .assert_success();

    assert_eq!(list_restorable_session_ids(&env), json!([id]));
    let search = env.run_harness(&["search", "okapi"]).assert_success();
    assert_contains!(search.stdout, "okapi");
    assert_eq!(get_input_tokens(), 200);
    env.run_harness(&["session-show", &id])
        .assert_exit(1, &format!("`harness:{id}`"));

    env.run_harness(&["ask", "-r", &id, "go on"])
        .assert_exit(0, "The project moved from");
    assert_last_request_contains!(server, "okapi");
    assert_eq!(env.get_latest_session_id(), id);
    let diff = env.run_harness(&["diff", &id]).assert_success();
    assert_contains!(diff.stdout, "+new");
    assert_eq!(get_input_tokens(), 300);
    assert_eq!(count_backups(&env), 1);
}

#[test]
fn sessions_of_deleted_project_can_be_redacted_deleted_and_pruned() {
    let env = TestEnvironment::new();
    let [okapi_id, zebra_id] = ["okapi", "zebra"].map(|prompt| {
        let turn = env.run_shell(&format!(
            "mkdir -p ~/gone; cd ~/gone; harness bootstrap {prompt}"
        ));
        get_text(&turn.parse_json()["session"]["session_id"])
    });
    env.run_shell("rm -r ~/gone").assert_success();

    env.run_with_input(&["redact", &okapi_id], b"okapi")
        .assert_success();
    env.run_shell("! grep -r okapi ~/.local").assert_success();
    env.run_json(&["session-delete", &okapi_id]);
    assert_eq!(list_restorable_session_ids(&env), json!([zebra_id]));
    if is_faketime_available() {
        env.run_shell("faketime -f +1h harness prune --older-than 5m --yes")
            .assert_exit(0, "1 session of");
        assert_eq!(count_backups(&env), 0);
    }
}

#[test]
fn existing_store_is_backed_up_by_its_next_write() {
    let env = TestEnvironment::new();
    env.commit_all();
    env.copy_archived_store("format-1");
    env.run_json(&["sessions"]);
    assert!(!env.home.join(".local").exists());
    env.run_script(&["harness session-rename offline renamed", "git clean -fdx"]);
    let labels = get_column(&env.run_json(&["sessions"]), "label");
    assert_eq!(labels, json!([null, "greeting", "renamed"]));
}

#[test]
fn disabling_backup_restores_from_it_and_removes_it() {
    let (env, server) = create_project(None);
    env.write_config("backup = false");
    env.run_shell("git clean -fdx").assert_success();
    env.run_turn(&server, []);
    let session = env.run_json(&["session-show", "work"]);
    assert_eq!(session["messages"], json!(["work", "work"]));
    assert_eq!(count_backups(&env), 0);
}

#[test]
fn turn_and_rewind_work_without_writable_home() {
    let (mut env, server) = TestEnvironment::with_model([]);
    env.set_variable("HOME", "/dev/null");
    let turn = env.run_turn(&server, [Step::call_bash("touch created")]);
    assert_eq!(turn.stderr.matches("not backed up").count(), 1, "{turn}");
    env.rewind_files().assert_success();
    assert!(!env.has_path("created"));
}

#[test]
fn file_tools_cannot_write_to_backup() {
    let (env, server) = TestEnvironment::with_model([]);
    let write_call = Step::call_write("~/.local/state/harness/backups/a/b.json", "{}");
    let turn = env.run_turn(&server, [write_call]);
    assert_contains!(turn.stderr, "never write to a session store");
}

#[test]
fn backup_survives_new_repository_in_same_work_tree() {
    let (env, server) = create_project(None);
    env.run_script(&["rm -rf .git", "git init -q"]);
    env.run_turn(&server, []);
    env.run_shell("git clean -fdxq").assert_success();
    env.run_harness(&["session-show", "work"]).assert_success();
}

#[test]
fn redact_rewrites_auxiliary_file_that_is_only_in_backup() {
    let (env, _server) = create_project(None);
    env.run_script(&[
        "rm .sessions/*/output-*",
        "echo 29999 | harness redact work",
    ]);
    assert_eq!(
        env.run_shell("grep -rlx 29999 .sessions ~/.local").stdout,
        ""
    );
}

#[test]
fn redacting_backup_of_moved_project_reports_remaining_copy() {
    let (env, _server) = create_project(None);
    let id = env.get_latest_session_id();
    let script =
        format!("mv \"$PWD\" ~/moved; mkdir ~/other; cd ~/other; echo 29999 | harness redact {id}");
    env.run_shell(&script)
        .assert_exit(0, "has been moved and still has session");
}
