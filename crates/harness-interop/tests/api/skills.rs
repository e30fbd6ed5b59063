//! The installation of restore skills.

use std::fs;
use std::path::{Path, PathBuf};

use harness_core::Variables;
use harness_interop::skills::SkillAction::{Created, Failed, Skipped, Unchanged, Updated};
use harness_interop::skills::{InstallMode, SkillAction, install_skills};
use tempfile::TempDir;

/// Creates a user's home in which only Claude Code has a home.
fn create_user_home() -> TempDir {
    let user_home = tempfile::tempdir().unwrap();
    fs::create_dir(user_home.path().join(".claude")).unwrap();
    user_home
}

fn get_skill_path(user_home: &Path) -> PathBuf {
    user_home.join(".claude/skills/restore-session/SKILL.md")
}

fn run_install(user_home: &Path, mode: InstallMode) -> Vec<SkillAction> {
    let installations = install_skills(user_home, &Variables::default(), mode);
    installations
        .iter()
        .map(|installation| installation.action)
        .collect()
}

#[test]
fn installs_only_into_existing_homes() {
    let user_home = create_user_home();
    assert_eq!(
        run_install(user_home.path(), InstallMode::Write),
        [Created; 4]
    );
    assert!(!user_home.path().join(".codex").exists());
}

#[test]
fn skill_has_front_matter_marker_and_steps() {
    let user_home = create_user_home();
    run_install(user_home.path(), InstallMode::Write);
    insta::assert_snapshot!(fs::read_to_string(get_skill_path(user_home.path())).unwrap());
}

#[test]
fn dry_run_writes_nothing() {
    let user_home = create_user_home();
    assert_eq!(
        run_install(user_home.path(), InstallMode::DryRun),
        [Created; 4]
    );
    assert!(!user_home.path().join(".claude/skills").exists());
}

#[test]
fn second_install_changes_nothing() {
    let user_home = create_user_home();
    run_install(user_home.path(), InstallMode::Write);
    assert_eq!(
        run_install(user_home.path(), InstallMode::Write),
        [Unchanged; 4]
    );
}

#[test]
fn outdated_skill_with_marker_is_updated() {
    let user_home = create_user_home();
    run_install(user_home.path(), InstallMode::Write);
    let path = get_skill_path(user_home.path());
    let content = fs::read_to_string(&path).unwrap();
    fs::write(&path, format!("{content}6. An outdated step.")).unwrap();
    assert_eq!(
        run_install(user_home.path(), InstallMode::Write)[0],
        Updated
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), content);
}

#[test]
fn skill_without_marker_is_not_overwritten() {
    let user_home = create_user_home();
    let path = get_skill_path(user_home.path());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, "the user's skill").unwrap();
    assert_eq!(
        run_install(user_home.path(), InstallMode::Write),
        [Skipped, Created, Created, Created]
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "the user's skill");
}

#[test]
fn write_error_is_reported_for_each_skill() {
    let user_home = create_user_home();
    fs::write(
        user_home.path().join(".claude/skills"),
        "a file, not a directory",
    )
    .unwrap();
    assert_eq!(
        run_install(user_home.path(), InstallMode::Write),
        [Failed; 4]
    );
}

#[test]
fn variable_overrides_agent_home() {
    let claude_home = tempfile::tempdir().unwrap();
    let variables = Variables::from_iter([("CLAUDE_HOME", claude_home.path())]);
    install_skills(Path::new("/nonexistent"), &variables, InstallMode::Write);
    assert!(
        claude_home
            .path()
            .join("skills/codex-restore-session/SKILL.md")
            .is_file()
    );
}
