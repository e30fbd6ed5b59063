use std::fs;

use harness_core::CancellationToken;

use super::*;
use crate::policy::decision::Effect;
use crate::policy::mode::Mode;
use crate::test_support::TestProject;

/// Returns the arguments of a sandboxed `bash`, one per line, without this machine's paths.
fn format_command(env: &TestProject) -> String {
    let sandbox = SeatbeltSandbox::new(&env.project, &env.policy).unwrap();
    let confined = sandbox
        .confine_command(&CommandRequest {
            is_read_only: false,
            program: "bash",
            has_terminal: false,
            line: "",
            directory: &env.project.cwd,
            project: &env.project,
            policy: &env.policy,
            masker: &env.masker,
            cancellation: &CancellationToken::default(),
            output_directory: None,
        })
        .unwrap();
    assert_eq!(confined.command.get_program(), SANDBOX_EXEC_PATH);
    let arguments: Vec<_> = confined.command.get_args().collect();
    let mut text = arguments.join(OsStr::new("\n")).into_string().unwrap();
    for (path, name) in [
        (sandbox.directory.path.clone(), "$SESSION"),
        (env.project.user_home.clone().unwrap(), "$HOME"),
        (resolve_real_path(&env::temp_dir()), "/tmp"),
        (resolve_real_path(Path::new(TMP_PATH)), "/tmp"),
    ] {
        text = text.replace(path.to_str().unwrap(), name);
    }
    // Which system directories with credentials exist depends on the machine.
    text.lines()
        .filter(|line| !line.contains("\"/run/") && !line.contains("\"/Library/"))
        .map(|line| format!("{line}\n"))
        .collect()
}

fn create_project(files: &[(&str, &str)]) -> TestProject {
    let mut env = TestProject::with_files(files);
    env.policy.mode = Mode::Auto;
    env
}

fn write_git_token(env: &TestProject) {
    let settings = format!("[github]\ntoken = ghp_{}\n", "aB3dE5fG7".repeat(4));
    let home = env.project.user_home.as_ref().unwrap();
    fs::write(home.join(".gitconfig"), settings).unwrap();
}

#[test]
fn profile_enforces_policy() {
    let mut env = create_project(&[
        (".sessions/.gitignore", "*"),
        ("config/production/.env", "KEY=1"),
        ("private/notes.txt", ""),
        ("vendor/library.c", ""),
    ]);
    env.add_rules(Effect::Deny, &["Read(private/**)", "Edit(vendor/**)"]);
    let home = env.project.user_home.clone().unwrap();
    fs::create_dir(home.join(".cargo")).unwrap();
    fs::write(home.join(".cargo/credentials.toml"), "").unwrap();
    insta::assert_snapshot!(format_command(&env));
}

#[test]
fn file_name_cannot_add_rule() {
    let env = create_project(&[("a\\\"))\n(allow default);.env", "KEY=1")]);
    let text = format_command(&env);
    assert!(text.contains(r#"(subpath "$HOME/project/a\\\"))\n(allow default);.env"))"#));
    assert!(!text.contains("\n(allow default)"));
}

#[test]
fn masked_git_settings_are_named_by_variable() {
    let env = create_project(&[]);
    write_git_token(&env);
    let text = format_command(&env);
    let copy_path = text
        .lines()
        .find_map(|line| line.strip_prefix("GIT_CONFIG_GLOBAL="))
        .unwrap();
    let find_last_rule = |path: &str| {
        let filter = format!("(subpath \"{path}\")");
        text.lines().rfind(|line| line.contains(&filter)).unwrap()
    };
    assert!(find_last_rule("$HOME/.gitconfig").starts_with("(deny file-read-data"));
    assert!(find_last_rule(copy_path).starts_with("(allow file-read-data"));
}

#[test]
fn masked_copy_of_denied_file_is_not_exposed() {
    let mut env = create_project(&[]);
    env.add_rules(Effect::Deny, &["Read(~/.gitconfig)"]);
    write_git_token(&env);
    assert!(!format_command(&env).contains("GIT_CONFIG_GLOBAL"));
}
