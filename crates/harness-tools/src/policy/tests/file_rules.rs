//! Path rules and guards for the file tools.

use super::fixture::PolicyFixture;
use crate::policy::decision::Effect;
use crate::policy::mode::Mode;

fn create_fixture() -> PolicyFixture {
    PolicyFixture::new(Mode::Ask)
        .with_rules(
            Effect::Allow,
            &[
                "Edit(src/**)",
                "Edit(.git/**)",
                "Read(~/notes/**)",
                "Read(server.key)",
            ],
        )
        .with_rules(Effect::Deny, &["Read(vault/**)", "Write(/src/gen.rs)"])
        .with_rules(Effect::Ask, &["Read(*.md)"])
}

#[test]
fn reading_project_file_is_allowed() {
    create_fixture().assert_allowed("Read", &["src/a.rs", ".env.example"]);
}

#[test]
fn allow_rule_covers_matching_path() {
    let fixture = create_fixture();
    fixture.assert_allowed("Read", &["~/notes/a", "server.key"]);
    fixture.assert_allowed("Write", &["src/new/b.rs"]);
}

#[test]
fn reading_outside_project_needs_approval() {
    create_fixture().assert_approval_required(
        "Read",
        &[
            "../.ssh/config",
            "src/out/.ssh/config",
            "~/notes/../.ssh/config",
        ],
    );
}

#[test]
fn ask_rule_applies_to_project_file() {
    create_fixture().assert_approval_required("Read", &["docs/a.md"]);
}

#[test]
fn reading_secret_file_needs_approval() {
    create_fixture().assert_approval_required(
        "Read",
        &[
            ".env",
            "src/.env.local",
            "innocent",
            "id_ed25519",
            "Chrome Passwords.csv",
        ],
    );
}

#[test]
fn writing_settings_needs_approval_despite_allow_rule() {
    create_fixture().assert_approval_required(
        "Write",
        &[".git/hooks/pre-commit", "src/.claude/settings.json"],
    );
}

#[test]
fn allow_rule_must_match_written_and_real_path() {
    create_fixture().assert_approval_required(
        "Write",
        &[
            "deep/src/b.rs",
            "src/../b.rs",
            "src/to-docs/b",
            "src/dangling",
        ],
    );
}

#[test]
fn read_deny_rule_applies_to_every_tool() {
    let fixture = create_fixture();
    fixture.assert_denied("Read", &["deep/vault/k", "src/../deep/./vault/k"]);
    fixture.assert_denied("Grep", &["deep/vault"]);
    fixture.assert_denied("Write", &["src/vault/k"]);
    fixture.assert_denied("Bash", &["git diff HEAD:vault"]);
}

#[test]
fn writing_into_store_is_denied() {
    create_fixture().assert_denied("Write", &[".sessions/x.json"]);
}

#[test]
fn write_deny_rule_overrides_allow_rule() {
    create_fixture().assert_denied("Write", &["src/gen.rs"]);
}

#[test]
fn rule_can_start_above_working_directory() {
    let fixture = PolicyFixture::new(Mode::Full).with_rules(Effect::Deny, &["Edit(../other/**)"]);
    fixture.assert_denied("Write", &["../other/x"]);
    fixture.assert_allowed("Write", &["other/x"]);
}

#[test]
fn deny_rule_ignores_case_and_matches_literal_brackets() {
    PolicyFixture::new(Mode::Full)
        .with_rules(Effect::Deny, &["Read(app/[id]/**)"])
        .assert_denied("Read", &["APP/[id]/page"]);
}

#[test]
fn writing_user_settings_needs_approval_in_full_mode() {
    PolicyFixture::new(Mode::Full).assert_approval_required("Write", &["~/config/config.toml"]);
}

#[test]
fn exception_exempts_path_from_earlier_rule_but_not_from_guard() {
    let rules = ["Read(*.md)", "Read(!a.md)", "Read(.env*)", "Read(!.env)"];
    let fixture = PolicyFixture::new(Mode::Ask).with_rules(Effect::Deny, &rules);
    fixture.assert_allowed("Read", &["docs/a.md"]);
    fixture.assert_allowed("Bash", &["cat docs/a.md"]);
    fixture.assert_denied("Read", &["docs/b.md", "docs/A.md", "b.md/a.md", "../a.md"]);
    fixture.assert_approval_required("Read", &[".env"]);
}

#[test]
fn notebook_rule_restricts_only_the_notebooks_in_its_path() {
    let fixture = PolicyFixture::new(Mode::Full)
        .with_rules(Effect::Deny, &["NotebookEdit(docs/**)"])
        .with_rules(Effect::Ask, &["NotebookEdit"]);
    fixture.assert_denied("Write", &["docs/a.ipynb", "src/to-docs/a.IPYNB"]);
    fixture.assert_approval_required("Write", &["src/a.ipynb"]);
    fixture.assert_allowed("Write", &["docs/a.md"]);
}
