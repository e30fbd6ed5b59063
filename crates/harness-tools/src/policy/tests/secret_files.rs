//! Secret files need approval even if a broad rule allows the call.

use super::fixture::PolicyFixture;
use crate::policy::decision::Effect;
use crate::policy::mode::Mode;

fn create_fixture() -> PolicyFixture {
    PolicyFixture::new(Mode::Edit).with_rules(Effect::Allow, &["Edit(/**)", "Bash"])
}

#[test]
fn writing_existing_secret_file_needs_approval() {
    let fixture = create_fixture();
    fixture.assert_approval_required("Write", &[".env"]);
    fixture.assert_approval_required("Bash", &["echo x >> .env"]);
}

#[test]
fn reading_secret_file_in_shell_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            r#"cat "$PWD/.env""#,
            "find . -name .env | xargs cat",
            "rg -uu -g .env KEY",
        ],
    );
}

#[test]
fn creating_secret_file_is_allowed() {
    create_fixture().assert_allowed("Write", &["src/.env"]);
}

#[test]
fn secret_file_name_in_text_argument_is_allowed() {
    create_fixture().assert_allowed(
        "Bash",
        &[r#"git commit -m "Ignore .env""#, "git grep process.env"],
    );
}
