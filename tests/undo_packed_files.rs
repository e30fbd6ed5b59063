//! Undo in a repository that is large enough for the baseline to refer to git's packs.

use crate::support::*;

/// Creates a packed repository with 520 files in `src`, and files that differ from their blobs.
fn create_packed_project() -> (TestEnvironment, Server) {
    let (env, server) = TestEnvironment::with_model([]);
    for index in 0..520 {
        env.write_file(format!("src/{index}"), format!("content of file {index}\n"));
    }
    env.run_script(&[
        "git init -q; git config filter.upper.clean 'tr a-z A-Z'",
        r"printf 'filtered filter=upper\ncrlf text\n' > .gitattributes",
        r"echo lower > filtered; printf 'a\r\n' > crlf; chmod 640 src/1",
        // Lets the index become newer than these files.
        "sleep 0.02",
    ]);
    env.commit_all();
    env.run_script(&["git repack -adq", "echo uncommitted > src/2"]);
    (env, server)
}

fn get_baseline_blob_bytes(env: &TestEnvironment) -> usize {
    let output = env.run_script(&["cat .sessions/.baseline/*/*.blobs | wc -c"]);
    output.stdout.trim().parse().unwrap()
}

#[test]
fn packed_files_are_not_copied_and_are_restored_after_git_directory_is_deleted() {
    let (env, server) = create_packed_project();
    let initial_tree = env.describe_tree();
    env.run_turn(&server, [Step::call_bash("touch src/0; echo new >> src/3")]);
    assert!(get_baseline_blob_bytes(&env) < 1000);
    assert_eq!(env.list_changed_paths("latest"), json!(["src/3"]));

    // This process loads the baseline that the first one saved.
    env.run_turn(&server, [Step::call_bash("rm -rf .git src filtered crlf")]);
    let rewind = env.rewind_files().assert_exit(1, "");
    assert_contains!(rewind.stdout, "cannot restore .git");
    assert_eq!(env.describe_tree(), initial_tree);
}

#[test]
fn files_are_restored_after_their_objects_are_pruned_between_turns() {
    let (env, server) = create_packed_project();
    let initial_tree = env.describe_tree();
    env.run_turn(&server, [Step::call_bash("echo new >> src/3")]);
    env.run_script(&["rm -rf .git/objects/pack/*"]);
    env.run_turn(&server, [Step::call_bash("echo new | tee src/1 src/4")]);
    env.rewind_files().assert_success();
    assert_eq!(env.describe_tree(), initial_tree);
}

#[test]
fn packs_of_nested_repository_are_used() {
    let (env, server) = create_packed_project();
    env.run_script(&["mkdir nested; mv .git .gitattributes src nested"]);
    let initial_tree = env.describe_tree();
    env.run_turn(&server, [Step::call_bash("mv nested/src/1 nested/src/4")]);
    assert!(get_baseline_blob_bytes(&env) < 1000);
    env.rewind_files().assert_success();
    assert_eq!(env.describe_tree(), initial_tree);
}
