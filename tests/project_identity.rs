//! A git project is identified by its repository, and not by its path.

use crate::support::*;

#[derive(Clone, Copy, PartialEq)]
enum StoreLocation {
    Project,
    HarnessHome,
}

/// Creates a trusted project with one session and two allow rules: `touch trusted` in the project's
/// configuration, and `touch granted` in a file keyed by the project's path, as version 0.1.0 saved
/// it.
fn create_project(store_location: StoreLocation) -> (TestEnvironment, Server) {
    let (mut env, server) = TestEnvironment::with_model([]);
    if store_location == StoreLocation::HarnessHome {
        let directory = env.home.join("stores");
        env.set_variable("HARNESS_HOME", directory.to_str().unwrap());
    }
    env.write_file(
        ".harness/config.toml",
        "[permissions]\nallow = ['Bash(touch trusted)']",
    );
    env.commit_all();
    let path_hash = blake3::hash(env.project.as_os_str().as_encoded_bytes()).to_hex();
    let rules_path = format!(
        ".config/harness/projects/my projét-{}/allowed",
        &path_hash[..16]
    );
    env.write_file(env.home.join(rules_path), "Bash(touch granted)\n");
    env.run_shell("harness trust && harness ask okapi")
        .assert_success();
    (env, server)
}

/// Runs the command of each allow rule in `directory`, and lists the files that were created.
fn list_allowed_commands(env: &TestEnvironment, server: &Server, directory: &str) -> String {
    server.extend_script([
        Step::call_bash("touch granted"),
        Step::call_bash("touch trusted"),
    ]);
    env.run_shell(&format!(
        "cd {directory}; harness ask go >&2; ls granted trusted"
    ))
    .stdout
}

fn list_sessions(env: &TestEnvironment, directory: &str) -> Value {
    env.run_shell(&format!("cd {directory} && harness sessions"))
        .assert_success()
        .parse_json()
}

#[test]
fn moved_project_keeps_sessions_rules_and_trust() {
    for store_location in [StoreLocation::Project, StoreLocation::HarnessHome] {
        let (mut env, server) = create_project(store_location);
        let id = env.get_latest_session_id();
        let new_root = env.home.join("moved");
        std::fs::rename(&env.project, &new_root).unwrap();
        env.project = new_root;
        let matches = env
            .run_shell("cd; harness search okapi --json")
            .assert_success()
            .parse_json();
        assert_eq!(get_column(&matches, "session_id"), json!([id]));

        env.run_shell("git clean -fdx").assert_success();
        env.run_harness(&["ask", "-r", &id, "go on"])
            .assert_exit(0, "The project moved from");
        assert_last_request_contains!(server, "The project moved from");
        assert_eq!(env.get_latest_session_id(), id);
        assert_eq!(
            list_allowed_commands(&env, &server, "."),
            "granted\ntrusted\n"
        );
    }
}

#[test]
fn work_trees_share_rules_but_not_sessions() {
    let (env, server) = create_project(StoreLocation::Project);
    env.run_shell("git worktree add -q ~/tree").assert_success();
    assert_eq!(list_sessions(&env, "~/tree"), json!([]));
    assert_eq!(list_allowed_commands(&env, &server, "~/tree"), "granted\n");
}

#[test]
fn fresh_clone_at_an_old_path_starts_empty() {
    let (env, server) = create_project(StoreLocation::Project);
    let replace_with_clone = r#"git clone -q --bare . ~/origin && root=$PWD && cd &&
        rm -rf "$root" && git clone -q origin "$root""#;
    env.run_shell(replace_with_clone).assert_success();
    assert_eq!(env.run_json(&["sessions"]), json!([]));
    assert_eq!(list_allowed_commands(&env, &server, "."), "");
    assert_eq!(get_array_length(&env.run_json(&["sessions"])), 1);
}

#[test]
fn copy_of_a_project_does_not_share_its_sessions() {
    for store_location in [StoreLocation::Project, StoreLocation::HarnessHome] {
        let (env, _server) = create_project(store_location);
        env.run_shell(
            "cp -a . ~/copy && cd ~/copy && \
             harness ask -n other zebra && harness session-prune --keep 1",
        )
        .assert_success();
        env.run_shell("git clean -fdx").assert_success();
        assert_eq!(
            env.run_json(&["session-show", "latest"])["messages"],
            json!(["okapi"])
        );
        let copy_sessions = env
            .run_shell("cd ~/copy && git clean -qfdx && harness sessions")
            .assert_success()
            .parse_json();
        assert_eq!(get_column(&copy_sessions, "label"), json!(["other"]));
    }
}

#[test]
fn gitdir_file_does_not_grant_identity_of_another_project() {
    let (env, server) = create_project(StoreLocation::Project);
    env.run_shell(r#"mkdir ~/archive && echo "gitdir: $PWD/.git" > ~/archive/.git"#)
        .assert_success();
    assert_eq!(list_sessions(&env, "~/archive"), json!([]));
    assert_eq!(list_allowed_commands(&env, &server, "~/archive"), "");
}
