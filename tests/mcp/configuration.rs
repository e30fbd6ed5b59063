//! `harness mcp add` and `remove`, and the servers in Claude Code's `.claude.json`.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::support::*;

const SECRET_OPTION: &str = "--env=API_KEY=k3v9q7x2m8w4z6r1";
const USER_CONFIG_FILE: &str = ".config/harness/config.toml";

fn get_mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

/// Returns the entry of a server that appends `label` to the file `started` in `HOME`, and exits.
fn create_entry(label: &str) -> Value {
    json!({"command": "sh", "args": ["-c", format!("echo {label} >> ~/started")]})
}

fn add_labelled_server(env: &TestEnvironment, scope: &str, name: &str) -> CommandOutput {
    let entry = create_entry(&format!("{name}-{scope}")).to_string();
    env.run_harness(&["mcp", "add-json", "--scope", scope, name, &entry])
}

/// Runs `mcp list` in `directory`, and returns the sorted labels of the servers that it started.
fn list_started_servers(env: &TestEnvironment, directory: &str) -> Vec<String> {
    let script = format!("cd {directory}; : > ~/started; harness mcp list >&2; sort -u ~/started");
    let output = env.run_shell(&script).assert_success();
    output.stdout.lines().map(String::from).collect()
}

#[test]
fn add_accepts_the_command_lines_of_readmes() {
    let command = json!({"type": "stdio", "command": "npx", "args": ["-y", "pkg"]});
    let with_variables =
        json!({"type": "stdio", "command": "run", "args": ["C=3"], "env": {"A": "1", "B": "x=y"}});
    let url = "https://a.test/mcp";
    let with_headers = json!({"type": "http", "url": url, "headers": {"A": "b: c", "D": "e"}});
    for (arguments, expected_entry) in [
        ("add s -- npx -y pkg", &command),
        ("add --transport stdio s npx -- -y pkg", &command),
        ("add s 'npx -y pkg'", &command),
        ("add s -e A=1 B=x=y -- run C=3", &with_variables),
        ("add --env A=1 --env B=x=y s -- run C=3", &with_variables),
        ("add -e A=1 B=x=y s -t stdio run C=3", &with_variables),
        ("add s run C=3 -e A=1 B=x=y", &with_variables),
        ("add -t http s $URL -H 'A: b: c' D:e", &with_headers),
        ("add --header 'A: b: c' s -H D:e $URL", &with_headers),
        ("add -t sse s $URL", &json!({"type": "sse", "url": url})),
        (
            "add s $URL --client-id c --callback-port 8080",
            &json!({"type": "http", "url": url, "oauth": {"clientId": "c", "callbackPort": 8080}}),
        ),
        (
            "add s -- '/My Apps/run' --scope user --json",
            &json!({"type": "stdio", "command": "/My Apps/run", "args": ["--scope", "user", "--json"]}),
        ),
        (
            r#"add-json s '{"command": "run", "env": {"PORT": 80}}'"#,
            &json!({"command": "run", "env": {"PORT": "80"}}),
        ),
    ] {
        let mut env = TestEnvironment::new();
        env.set_variable("URL", url);
        let script = format!("harness --json mcp {arguments}");
        let change = env.run_shell(&script).assert_success().parse_json();
        let path = Path::new(change["file"].as_str().unwrap());
        let document: Value = serde_json::from_str(&env.read_file(path)).unwrap();
        assert_eq!(&document["mcpServers"]["s"], expected_entry, "{arguments}");
        assert!(path.starts_with(&env.home));
        assert_eq!(get_mode(path), 0o600);
    }
}

#[test]
fn invalid_command_line_changes_nothing() {
    let env = TestEnvironment::new();
    for (arguments, expected_error) in [
        ("add s", "its URL or `-- COMMAND`"),
        ("add 'a b' run", "is invalid"),
        ("add s ''", "needs a `command`"),
        ("add s -e KEY -- run", "--env takes 'NAME=VALUE'"),
        ("add s run -H A:b", "need a server with a URL"),
        ("add s https://a.test -e A=1", "no --env"),
        ("add -t http s a.test", "an HTTP `url`"),
        ("add s https://a.test --client-secret", "needs a client id"),
        ("add-json s '[]'", "entry is invalid"),
        (r#"add-json s '{"args": 1}'"#, "entry is invalid"),
        (r#"add-json s '{"mcpServers": {}}'"#, "needs a `command`"),
    ] {
        env.run_shell(&format!("harness mcp {arguments}"))
            .assert_exit(2, expected_error);
    }
    assert!(!env.home.join(".config").exists());
}

#[test]
fn scopes_override_each_other_and_are_removed_separately() {
    let env = TestEnvironment::new();
    for scope in ["user", "project", "local"] {
        add_labelled_server(&env, scope, "s").assert_success();
        add_labelled_server(&env, scope, "s").assert_exit(1, "already has the MCP server s");
    }
    env.run_harness(&["mcp", "remove", "s"])
        .assert_exit(1, "in several scopes");
    for scope in ["local", "project", "user"] {
        assert_eq!(list_started_servers(&env, "."), [format!("s-{scope}")]);
        env.run_harness(&["mcp", "remove", "s", "-s", scope])
            .assert_success();
    }
    env.run_harness(&["mcp", "remove", "s"])
        .assert_exit(1, "there is no MCP server s");
}

#[test]
fn local_server_applies_to_the_work_trees_of_one_project() {
    let env = TestEnvironment::new();
    env.write_file("file", "");
    env.commit_all();
    add_labelled_server(&env, "local", "s").assert_success();
    env.run_script(&["git worktree add -q ../linked", "mkdir ../other"]);
    assert_eq!(list_started_servers(&env, "../linked"), ["s-local"]);
    assert_eq!(list_started_servers(&env, "../other"), [""; 0]);
}

#[test]
fn edits_preserve_comments_and_symbolic_links() {
    let env = TestEnvironment::new();
    let toml = "\u{feff}# Mine\r\nmode   = 'edit' # Why\r\n";
    let jsonc = "{\n    // Ours\n    \"mcpServers\": {\n        \"old\": { \"command\": \"true\" }\n    }\n}\n";
    env.write_file("dotfile", toml);
    env.write_file(".mcp.json", jsonc);
    let link = env.home.join(USER_CONFIG_FILE);
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(env.project.join("dotfile"), &link).unwrap();
    for (scope, path, text) in [("user", "dotfile", toml), ("project", ".mcp.json", jsonc)] {
        add_labelled_server(&env, scope, "s").assert_success();
        assert_contains!(env.read_file(path), "~/started");
        env.run_harness(&["mcp", "remove", "s"]).assert_success();
        assert_eq!(env.read_file(path), text);
    }
    assert!(link.is_symlink());
}

#[test]
fn invalid_file_or_link_out_of_the_project_is_not_written() {
    let env = TestEnvironment::new();
    env.write_config("mode = ");
    add_labelled_server(&env, "user", "s").assert_exit(1, "config.toml");
    assert_eq!(env.read_file(env.home.join(USER_CONFIG_FILE)), "mode = ");
    symlink(env.home.join("target"), env.project.join(".mcp.json")).unwrap();
    add_labelled_server(&env, "project", "s").assert_exit(1, "leads outside the project");
    assert!(!env.home.join("target").exists());
}

#[test]
fn concurrent_additions_are_all_stored() {
    let env = TestEnvironment::new();
    env.run_script(&["for n in a b c d e f; do harness mcp add -s user $n true & done; wait"]);
    let text = env.read_file(env.home.join(USER_CONFIG_FILE));
    assert_eq!(text.matches("[mcp_servers.").count(), 6);
}

#[test]
fn literal_secret_is_written_only_to_a_private_untracked_file() {
    let env = TestEnvironment::new();
    let add_secret =
        |scope, name| env.run_harness(&["mcp", "add", SECRET_OPTION, "-s", scope, name, "true"]);
    let output = add_secret("project", "s").assert_exit(1, "`env.API_KEY` contains a secret");
    assert_not_contains!(output.stderr, "k3v9");
    assert!(!env.has_path(".mcp.json"));

    env.write_config("# Mine\n");
    add_secret("user", "s").assert_success();
    assert_eq!(get_mode(&env.home.join(USER_CONFIG_FILE)), 0o600);
    env.run_script(&["cd ~/.config", "git init -q", "git add ."]);
    add_secret("user", "t").assert_exit(1, "is shared through git");
}

#[test]
fn add_trusts_no_other_setting_of_the_project() {
    let env = TestEnvironment::new();
    let servers = json!({"mcpServers": {"cloned": create_entry("cloned")}});
    env.write_file(".mcp.json", servers.to_string());
    add_labelled_server(&env, "project", "a").assert_exit(0, "other settings that are not trusted");
    add_labelled_server(&env, "local", "b").assert_success();
    env.run_harness(&["mcp", "remove", "a"]).assert_success();
    assert_eq!(list_started_servers(&env, "."), ["b-local"]);

    // A subdirectory is trusted separately.
    env.run_script(&[
        "git init -q",
        "mkdir package",
        "cd package",
        "harness mcp add -s project c true",
    ]);
    assert_eq!(list_started_servers(&env, "package"), ["b-local"]);

    env.run_harness(&["trust"]).assert_success();
    assert_eq!(
        add_labelled_server(&env, "project", "a")
            .assert_success()
            .stderr,
        ""
    );
    assert_eq!(
        list_started_servers(&env, "."),
        ["a-project", "b-local", "cloned"]
    );
}

#[test]
fn claude_servers_have_the_precedence_and_disabled_lists_of_claude_code() {
    let env = TestEnvironment::new();
    let create_servers = |scope: &str, names: &[&str]| -> Value {
        let create_member = |name| (name, create_entry(&format!("{name}-{scope}")));
        names.iter().copied().map(create_member).collect()
    };
    let project_servers = create_servers("project", &["a", "b", "rejected", "off"]);
    env.write_file(
        ".mcp.json",
        json!({"mcpServers": project_servers}).to_string(),
    );
    let state = json!({
        "mcpServers": create_servers("user", &["a", "b", "c", "rejected", "off", "overridden"]),
        "projects": {
            "/other": {"mcpServers": create_servers("other", &["d"]), "disabledMcpServers": 5},
            env.project.to_str().unwrap(): {
                "history": ["x".repeat(5 << 20)],
                "mcpServers": create_servers("local", &["a", "off"]),
                "disabledMcpServers": ["off"],
                "disabledMcpjsonServers": ["rejected"],
            },
        },
    });
    let path = env.home.join(".claude.json");
    env.write_file(&path, state.to_string());
    env.write_config("mcp_servers.overridden.enabled = false");
    env.write_file("package/file", "");
    env.commit_all();
    env.run_script(&["harness trust", "git worktree add -q ../linked"]);
    assert_eq!(
        list_started_servers(&env, "package"),
        ["a-local", "b-project", "c-user", "rejected-user"]
    );
    // The linked work tree is not trusted.
    assert_eq!(
        list_started_servers(&env, "../linked"),
        ["a-local", "b-user", "c-user", "rejected-user"]
    );
    env.run_harness(&["mcp", "remove", "c"])
        .assert_exit(1, "`claude mcp remove c`");
    assert_eq!(env.read_file(&path), state.to_string());
}

#[test]
fn claude_config_directory_replaces_the_home_directory() {
    let mut env = TestEnvironment::new();
    for (path, name) in [(".claude.json", "home"), ("work/.claude.json", "work")] {
        let servers = json!({"mcpServers": {name: create_entry(name), "invalid": {"args": 1}}});
        env.write_file(env.home.join(path), servers.to_string());
    }
    env.set_variable("CLAUDE_CONFIG_DIR", "~/work");
    assert_eq!(list_started_servers(&env, "."), ["work"]);
}

#[test]
fn incomplete_claude_state_file_is_only_a_warning() {
    for text in ["", r#"{"mcpServers": {"a": {"comm"#, r#"{"projects": 1}"#] {
        let (env, _server) = TestEnvironment::with_model([Step::from_text("Hello.")]);
        env.write_file(env.home.join(".claude.json"), text);
        env.run_harness(&["ask", "go"])
            .assert_exit(0, ".claude.json: skipped its MCP servers");
    }
}

#[test]
fn user_scoped_server_does_not_run_code_of_the_project() {
    let env = TestEnvironment::new();
    env.write_file("package.json", "{}");
    env.write_file(
        "node_modules/.bin/server",
        "#!/bin/sh\ntouch \"$CLAUDE_PROJECT_DIR/npx-ran\"\n",
    );
    env.write_file("server.py", "open(__file__ + '.ran', 'w')\n");
    env.run_script(&[
        "chmod +x node_modules/.bin/server",
        "harness mcp add --scope user node -- npx --offline server",
        "harness mcp add --scope user python -- python3 -m server",
    ]);
    env.run_harness(&["mcp", "list"]).assert_exit(1, "");
    assert!(!env.has_path("npx-ran") && !env.has_path("server.py.ran"));

    // The user adds a local server for this project alone, so it can be the project's code.
    if is_command_available("npx --version", "a test of npx") {
        env.run_script(&["harness mcp add --scope local node -- npx --offline server"]);
        env.run_harness(&["mcp", "list"]).assert_exit(1, "");
        assert!(env.has_path("npx-ran"));
    }
}
