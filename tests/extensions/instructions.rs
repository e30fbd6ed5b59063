//! Instruction files, and what the model is told about the workspace.

use crate::support::foreign::{ConversationFixture, Format};
use crate::support::*;

fn count_in_last_request(server: &Server, text: &str) -> usize {
    get_last_request(server)
        .body
        .to_string()
        .matches(text)
        .count()
}

fn get_system_prompt(server: &Server) -> String {
    get_text(&get_last_request(server).get_history()[0]["content"])
}

#[test]
fn user_and_project_files_are_read_with_includes_and_rules() {
    let (env, server) = TestEnvironment::with_model([]);
    for (path, content) in [
        (".claude/CLAUDE.md", "@~/a.md @b.md @~/.env"),
        ("a.md", "included from home"),
        (".env", "omitted"),
        (".claude/b.md", "included from beside"),
        (".claude/rules/team/c.md", "user rule"),
        ("private.md", "omitted"),
    ] {
        env.write_file(env.home.join(path), content);
    }
    env.write_file("AGENTS.md", "agents text");
    env.write_file("CLAUDE.md", "claude text @AGENTS.md @~/private.md");
    env.write_file(
        ".claude/CLAUDE.md",
        "<!-- omitted -->\nhidden directory text",
    );
    env.write_file(
        ".claude/rules/a/b.md",
        "---\ndescription: omitted\n---\nnested rule",
    );
    env.write_file(".claude/rules/c.md", "---\npaths: src/**\n---\nomitted");
    env.run_harness(&["ask", "go"])
        .assert_exit(0, "private.md was omitted");
    for text in [
        "included from home",
        "included from beside",
        "user rule",
        "agents text",
        "claude text",
        "hidden directory text",
        "nested rule",
    ] {
        assert_eq!(count_in_last_request(&server, text), 1, "{text}");
    }
    assert_not_contains!(get_system_prompt(&server), "omitted");
}

#[test]
fn each_kind_of_access_loads_nested_instructions_as_a_message() {
    let (env, server) = TestEnvironment::with_model([
        Step::call_read("read/deep/file"),
        Step::call_edit("edit/file", "text", "other"),
        Step::call_write("write/new", ""),
        Step::call_patch("*** Update File: patch/file\n*** Move to: move/new\n-text\n+other"),
        Step::call_bash("cat cat/file; echo > redirect/new; cd cd && true"),
        Step::call_bash("name=generated/new; touch \"$(echo $name)\"; cat generated/new"),
        Step::call_read("node_modules/package/file"),
    ]);
    let loaded_names = [
        "mention",
        "read",
        "read/deep",
        "edit",
        "write",
        "patch",
        "move",
        "cat",
        "redirect",
        "cd",
        "generated",
    ];
    for name in loaded_names
        .iter()
        .chain(&["unused", "node_modules/package"])
    {
        env.write_file(format!("{name}/AGENTS.md"), format!("rule of {name}."));
        env.write_file(format!("{name}/file"), "text");
    }
    env.run_harness(&["ask", "--mode", "full", "see @mention/file"])
        .assert_success();
    assert!(server.get_requests()[0].contains_text("rule of mention."));
    for name in loaded_names {
        assert_eq!(
            count_in_last_request(&server, &format!("rule of {name}.")),
            1,
            "{name}"
        );
    }
    assert_eq!(
        count_in_last_request(&server, "rule of"),
        loaded_names.len()
    );
    assert_not_contains!(get_system_prompt(&server), "rule of");
}

#[test]
fn nested_instructions_are_sent_again_only_after_a_change_or_a_compaction() {
    let (env, server) = TestEnvironment::with_model([]);
    env.write_file("sub/CLAUDE.md", "first rule");
    env.write_file("sub/file", "text");
    let read_file = || Step::call_read("sub/file");
    env.run_turn(&server, [read_file(), read_file()]);
    env.run_turn(&server, [read_file()]);
    assert_eq!(count_in_last_request(&server, "first rule"), 1);

    env.write_file("sub/CLAUDE.md", "second rule");
    env.run_turn(&server, [read_file()]);
    assert_last_request_contains!(server, "replace its earlier text]\nsecond rule");

    let overflow = Step::from_http_error(400, "prompt is too long");
    env.run_turn(&server, [overflow]);
    assert_last_request_not_contains!(server, "second rule");
    env.run_turn(&server, [read_file()]);
    assert_eq!(count_in_last_request(&server, "second rule"), 1);
}

#[test]
fn subagent_and_parent_each_receive_nested_instructions() {
    let (env, server) = TestEnvironment::with_model([
        Step::call_read("sub/file"),
        Step::from_call("Task", json!({"prompt": "work"})),
        Step::call_read("sub/file"),
    ]);
    env.write_file("sub/AGENTS.md", "nested rule");
    env.write_file("sub/file", "text");
    env.run_harness(&["ask", "go"]).assert_success();
    let has_rule: Vec<_> = server
        .get_requests()
        .iter()
        .map(|request| request.contains_text("nested rule"))
        .collect();
    assert_eq!(has_rule, [false, true, false, true, true]);
}

#[test]
fn rule_with_paths_is_sent_when_a_matching_file_is_accessed() {
    let (env, server) =
        TestEnvironment::with_model([Step::call_read("src/a.py"), Step::call_read("src/app/b.ts")]);
    env.write_file(
        env.home.join(".claude/rules/a.md"),
        "---\npaths: *.py\n---\nPython rule",
    );
    env.write_file(
        ".claude/rules/b.md",
        "---\npaths:\n  - \"src/**/*.{ts,tsx}\"\n---\nroot rule",
    );
    env.write_file(
        "src/.claude/rules/c.md",
        "---\npaths: app/*.ts\n---\nnested rule",
    );
    env.write_file("src/a.py", "text");
    env.write_file("src/app/b.ts", "text");
    env.run_harness(&["ask", "go"]).assert_success();
    let requests = server.get_requests();
    for (text, expected_index) in [("Python rule", 1), ("root rule", 2), ("nested rule", 2)] {
        let index = requests
            .iter()
            .position(|request| request.contains_text(text));
        assert_eq!(index, Some(expected_index), "{text}");
    }
}

#[test]
fn nested_instructions_are_not_read_from_denied_or_outside_paths() {
    let (env, server) = TestEnvironment::with_model([
        Step::call_read("sub/file"),
        Step::call_read("sub/file"),
        Step::call_read("../outside/file"),
    ]);
    for path in ["sub/file", "../outside/file"] {
        env.write_file(path, "text");
    }
    for path in ["sub/CLAUDE.local.md", "../outside/AGENTS.md"] {
        env.write_file(path, "private text");
    }
    env.write_file("sub/AGENTS.md", "public rule @../../outside/AGENTS.md");
    env.run_script(&["ln -s ../../outside/AGENTS.md sub/CLAUDE.md"]);
    let output = env
        .run_harness(&["ask", "--mode", "full", "--deny", "Read(*.local.md)", "go"])
        .assert_success();
    assert_eq!(
        output.stderr.matches("CLAUDE.local.md was omitted").count(),
        1
    );
    assert_last_request_contains!(server, "public rule");
    assert_last_request_not_contains!(server, "private text");
}

#[test]
fn uncommitted_files_are_listed_once_without_running_a_filter() {
    let (env, server) = TestEnvironment::with_model([]);
    for path in ["edited", "removed", "touched"] {
        env.write_file(path, "text");
    }
    env.commit_all();
    env.run_script(&[
        "git config filter.a.clean 'touch executed; cat'",
        "git config core.fsmonitor 'touch executed'",
        "echo '* filter=a' > .git/info/attributes",
        "echo more >> edited; rm removed; touch -d 2001-01-01 touched",
        "mkdir 'new directory'; touch 'new directory/a' .env",
    ]);
    env.run_script(&["harness ask first"]);
    assert_last_request_contains!(server, "Git is on branch main");
    server.extend_script([Step::call_write("created", "text")]);
    env.run_script(&["harness ask -c --mode edit second"]);
    env.run_turn(&server, [Step::call_read("edited")]);
    assert_last_request_contains!(
        server,
        "turn:\n- modified: edited\n- deleted: removed\n- untracked: new directory/\n- 1 not listed\n"
    );
    assert_eq!(count_in_last_request(&server, "Uncommitted files"), 1);
    assert!(!env.has_path("executed"));
}

#[test]
fn filter_does_not_run_from_an_unusual_configuration() {
    for setup in [
        r#"git config "filter.$(printf '\377').clean" "$FILTER"; printf '* filter=\377' > .gitattributes"#,
        r#"git config include.path other; git config -f .git/other filter.a.clean "$FILTER""#,
        r#"git config filter.a.clean "$FILTER"; mv .git ..; mkdir .git; touch .git/config"#,
    ] {
        let (mut env, _server) = TestEnvironment::with_model([Step::call_read("touched")]);
        env.set_variable("FILTER", "touch ~/executed; cat");
        env.write_file("touched", "text");
        env.write_file(".gitattributes", "* filter=a");
        env.commit_all();
        env.run_script(&[setup, "touch -d 2001-01-01 touched", "harness ask go"]);
        assert!(!env.home.join("executed").exists(), "{setup}");
    }
}

#[test]
fn import_from_another_directory_is_reported_to_the_model() {
    for (directory, expected_count) in [(".", 0), ("../other", 1)] {
        let (env, server) = TestEnvironment::with_model([]);
        ConversationFixture::default().write_conversation(&env, Format::Claude);
        env.run_script(&[
            &format!("mkdir -p {directory}; cd {directory}"),
            "harness ask -r claude:abcdef-1 go",
        ]);
        let count = count_in_last_request(&server, "paths may not be this project's");
        assert_eq!(count, expected_count, "{directory}");
    }
}
