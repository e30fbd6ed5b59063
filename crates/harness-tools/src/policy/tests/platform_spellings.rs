//! Rules cover the other names that macOS accepts for a file or a program, and BSD's options.

use std::fs;

use super::fixture::PolicyFixture;
use crate::policy::decision::Effect;
use crate::policy::mode::Mode;

#[test]
fn denied_program_is_denied_in_any_case() {
    PolicyFixture::new(Mode::Full)
        .with_rules(Effect::Deny, &["Bash(rm *)", "Bash(git push *)"])
        .assert_denied(
            "Bash",
            &["RM x", "/BIN/Rm x", "ENV Git -C . push", "SH -c 'RM x'"],
        );
}

#[test]
fn allow_rule_does_not_ignore_case_of_program() {
    PolicyFixture::new(Mode::Ask)
        .with_rules(Effect::Allow, &["Bash(make *)"])
        .assert_approval_required("Bash", &["MAKE test"]);
}

#[test]
fn allow_rule_can_name_program_with_capital_letter() {
    PolicyFixture::new(Mode::Ask)
        .with_rules(Effect::Allow, &["Bash(Rscript *)"])
        .assert_allowed("Bash", &["Rscript --version"]);
}

#[test]
fn denied_path_is_denied_in_any_case_and_normalization() {
    PolicyFixture::new(Mode::Full)
        .with_rules(
            Effect::Deny,
            &["Read(caf\u{E9}/**)", "Read(re\u{301}sume/**)"],
        )
        .assert_denied("Read", &["cafe\u{301}/a", "CAF\u{E9}/a", "r\u{E9}sume/a"]);
}

#[test]
fn rule_covers_both_names_of_top_level_link() {
    // This is `/tmp` on macOS, and `/bin` on most Linux systems.
    let Some(link) = ["/tmp", "/bin", "/lib"]
        .into_iter()
        .find(|path| fs::read_link(path).is_ok())
    else {
        eprintln!("skipped: / contains no symbolic link");
        return;
    };
    let target = fs::canonicalize(link).unwrap();
    let paths = [
        format!("{link}/data/a"),
        format!("{}/data/a", target.display()),
    ];
    let paths = paths.each_ref().map(String::as_str);
    for path in paths {
        let rule = format!("Read(/{path})");
        PolicyFixture::new(Mode::Full)
            .with_rules(Effect::Deny, &[&rule])
            .assert_denied("Read", &paths);
        PolicyFixture::new(Mode::Ask)
            .with_rules(Effect::Allow, &[&rule])
            .assert_allowed("Read", &paths);
    }
}

#[test]
fn bsd_options_that_follow_links_or_write_need_approval() {
    PolicyFixture::new(Mode::Ask).assert_approval_required(
        "Bash",
        &[
            "find -EL src",
            "grep -rS KEY src",
            "sed -I '' s/a/b/ src/a.rs",
        ],
    );
}
