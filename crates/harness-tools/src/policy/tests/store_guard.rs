//! A shell line that would modify the session store needs approval, even in full mode.

use super::fixture::PolicyFixture;
use crate::policy::decision::Effect;
use crate::policy::mode::Mode;
use crate::test_support::TestProject;

fn create_fixture() -> PolicyFixture {
    PolicyFixture::new(Mode::Full).with_rules(Effect::Allow, &["Bash"])
}

#[test]
fn git_command_that_removes_ignored_files_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            "git clean -fdx",
            "git -C . clean -f -X",
            "git stash --all",
            "git clean -fx -enode_modules",
        ],
    );
}

#[test]
fn inplace_edit_of_store_files_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            "grep -rl name . --exclude-dir=.git | xargs sed -i s/name/title/g",
            "sed -i s/a/b/ $(grep -rl a)",
            "find . -type f -exec perl -pi -e s/a/b/ {} +",
            "find . -type f -not -path '.sessions/*' -exec sed -i s/a/b/ {} +",
            "sed -i s/a/b/ .sessions/*.jsonl",
            "grep -rl --exclude-dir .git a | xargs sed -i s/a/b/",
            "grep -rl -e a -e b | xargs sed -i s/a/b/",
        ],
    );
}

#[test]
fn removing_listed_files_that_include_store_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            "find . -name '*.json' -delete",
            "ls -A | xargs rm -rf",
            "rm -rf $(ls -A)",
            "find . -type f -exec rm {} +",
            "find . -mindepth 1 -not -path './.sessions/*' -exec rm -rf {} +",
            r#"for f in $(ls -A); do rm -r "$f"; done"#,
            r#"ls -A | while read f; do rm -r "$f"; done"#,
        ],
    );
}

#[test]
fn removing_glob_that_matches_store_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            "sh -c 'rm -rf .s*'",
            r#"rm -rf "$PWD"/.[!.]*"#,
            "rm -rf ./{*,.[!.]*}",
            "shopt -s dotglob; rm -rf *",
        ],
    );
}

#[test]
fn removing_or_moving_store_or_its_parent_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            "rm -r .sessions",
            "cd src && sudo rm -rf ../.sessions/",
            r#"rm -rf "$PWD/.sessions""#,
            "rm -rf .",
            "mv .sessions /tmp",
        ],
    );
}

#[test]
fn git_clean_that_keeps_ignored_files_is_allowed() {
    create_fixture().assert_allowed(
        "Bash",
        &["git clean -xdn", "git clean -fd", "git clean -ndx"],
    );
}

#[test]
fn inplace_edit_that_excludes_store_is_allowed() {
    create_fixture().assert_allowed(
        "Bash",
        &[
            "grep -rl a . --exclude-dir=.sessions | xargs sed -i s/a/b/",
            "grep -rl a --exclude-dir .sessions . | xargs sed -i s/a/b/",
            "git ls-files | xargs sed -i s/a/b/ && grep -rn b .",
            "find . -type f -not -path '*/.*' -exec sed -i s/a/b/ {} +",
            "sed -i /.sessions/d .gitignore",
            "grep -rl a src | xargs sed -i s/a/b/",
            "grep -rl --include='*.rs' a . | xargs sed -i s/a/b/",
            "find . -type f -not -path './.sessions/*' -exec sed -i s/a/b/ {} +",
            "sed -i s/a/b/ README.md && grep -rn b .",
        ],
    );
}

#[test]
fn removing_or_moving_other_files_is_allowed() {
    create_fixture().assert_allowed(
        "Bash",
        &[
            "find . -name __pycache__ -type d -exec rm -rf {} +",
            "find src -type f | xargs rm -f",
            r#"ls -la; echo ""; t=$(mktemp -p .); rm "$t""#,
            r#"rm -rf ./* "$BUILD""#,
            "mv src/*.rs .",
            "rm -rf target *",
            "mv src/a.rs .",
            "find . -name '*.pyc' -delete",
        ],
    );
}

#[test]
fn guard_uses_configured_store_name() {
    let policy = TestProject::with_store_name(".history").policy;
    let warning = policy
        .detect_store_modification("rm -r other/.history")
        .unwrap();
    assert!(warning.contains(", .history, "), "{warning}");
    assert_eq!(policy.detect_store_modification("rm -r .sessions"), None);
}

#[test]
fn file_tools_cannot_write_other_stores_or_backups() {
    create_fixture().assert_denied("Write", &["nested/.SESSIONS/x.json", "~/state/backup"]);
}
