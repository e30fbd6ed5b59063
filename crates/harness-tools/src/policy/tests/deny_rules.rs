//! A deny rule or an ask rule applies to every command and path that a shell line may use.

use super::fixture::PolicyFixture;
use crate::policy::decision::Effect;
use crate::policy::mode::Mode;

fn create_fixture() -> PolicyFixture {
    PolicyFixture::new(Mode::Full)
        .with_rules(
            Effect::Deny,
            &[
                "Bash(rm *)",
                "Bash(git push *)",
                "Read(vault/**)",
                "Edit(*.lock)",
            ],
        )
        .with_rules(Effect::Allow, &["Bash(rm x)"])
        .with_rules(Effect::Ask, &["Bash(npm publish *)"])
}

#[test]
fn restricted_name_in_text_argument_is_allowed() {
    create_fixture().assert_allowed(
        "Bash",
        &[
            r#"rmdir x; echo rm x; git commit -m "git push""#,
            "find . -size +1k; command -v rm; git ls-files | xargs grep -l rm",
            r#"git commit -m "$MESSAGE" -m "about vault/k""#,
            "grep -n vault/k src/a.rs",
        ],
    );
}

#[test]
fn edit_rule_does_not_restrict_reading() {
    create_fixture().assert_allowed("Bash", &["cat Cargo.lock .env", "cp Cargo.lock copy"]);
}

#[test]
fn expansion_to_unrestricted_files_is_allowed() {
    create_fixture().assert_allowed(
        "Bash",
        &[
            "for f in a b; do echo $f; done",
            "find . -name '*.rs' | xargs wc -l",
            r#"for f in src/*.rs; do cat "$f"; done"#,
        ],
    );
}

#[test]
fn read_rule_matches_statically_expanded_path() {
    create_fixture().assert_denied(
        "Bash",
        &[
            r#"cat "$PWD/deep/vault/k""#,
            "cat deep/{vault,other}/k",
            r#"for f in deep/*/*; do cat "${f}"; done"#,
            "d=deep; cat $d/vault/$NAME",
            r#"cd "$(pwd)/deep" && cat vault/k"#,
            "cd deep && cat vault/*",
        ],
    );
}

#[test]
fn read_rule_matches_operand_and_redirect() {
    create_fixture().assert_denied(
        "Bash",
        &[
            "cat deep/vault/k",
            "cat < deep/vault/k",
            "find . -path ./deep/vault/k -exec cat {} +",
        ],
    );
}

#[test]
fn edit_rule_matches_written_operand_and_redirect() {
    create_fixture().assert_denied(
        "Bash",
        &[
            "cp src/a.rs Cargo.lock",
            r"find src -exec cp {} Cargo.lock \;",
            "ls | xargs -I{} cp {} Cargo.lock",
            "install src/a.rs Cargo.lock -m 644",
            "ln Cargo.lock hard",
            "find Cargo.lock -delete",
            "find Cargo.lock -exec sed -i s/a/b/ {} +",
            "echo x > Cargo.lock",
            "sed -i s/a/b/ Cargo.lock",
            "echo | tee src/../Cargo.lock",
        ],
    );
}

#[test]
fn redirect_into_store_is_denied() {
    create_fixture().assert_denied("Bash", &["echo x > .sessions/x.json"]);
}

#[test]
fn command_rule_matches_inline_script() {
    create_fixture().assert_denied(
        "Bash",
        &[
            "sh -c 'rm x'",
            r#"bash -lc "env sh -c 'rm x'""#,
            "eval rm x",
            "trap 'rm x' EXIT",
        ],
    );
}

#[test]
fn command_rule_matches_through_wrappers() {
    create_fixture().assert_denied(
        "Bash",
        &[
            "timeout 5 env A.B=1 rm x",
            "xargs -n 1 -I X rm X",
            "xargs -tn1 rm",
            "env --unset A rm x",
            "flock file nice rm x",
            "A=1 B=2 rm x",
            "env -i A=1 rm x",
            "timeout -s KILL 5 rm x",
            "timeout inf rm x",
            "timeout +5 rm x",
            "watch -n 5 'rm x'",
            "su --command='rm x'",
            "script -qc'rm x'",
            "sudo -u root nohup rm x",
            "ls | xargs -n1 rm",
            r"find src -name a -exec rm {} \;",
        ],
    );
}

#[test]
fn command_rule_matches_in_substitution() {
    create_fixture().assert_denied(
        "Bash",
        &[
            "echo $(rm x)",
            r#"echo "`rm x`""#,
            "cat <(rm x)",
            "X=$(rm x)",
            "cat <<EOF\n$(rm x)\nEOF",
        ],
    );
}

#[test]
fn command_rule_matches_other_spellings() {
    create_fixture().assert_denied(
        "Bash",
        &[
            "/bin/rm x",
            r"\rm x",
            r#"'r'"m" x"#,
            "git   push",
            "git -C . -c a=b push origin",
        ],
    );
}

#[test]
fn deny_rule_overrides_allow_rule() {
    create_fixture().assert_denied("Bash", &["rm x"]);
}

#[test]
fn command_rule_matches_in_compound_command() {
    create_fixture().assert_denied(
        "Bash",
        &[
            "true && rm x",
            "echo | rm x",
            "(rm x)",
            "{ rm x; }",
            "if true; then rm x; fi",
            "f() { rm x; }",
            r#"while read f; do rm "$f"; done"#,
        ],
    );
}

#[test]
fn ask_rule_applies_in_full_mode() {
    create_fixture().assert_approval_required("Bash", &["npm publish"]);
}

#[test]
fn unknown_path_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            r#"cat "$F""#,
            "f=$(ls); cat $f",
            "cd $D && echo x > y",
            "echo x > $F",
        ],
    );
}

#[test]
fn unknown_script_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            "echo 'rm x' | sh",
            r#"sh -c "$X""#,
            r#"eval "$X""#,
            "env -S'rm x'",
            "source <(echo rm x)",
        ],
    );
}

#[test]
fn command_that_could_expand_to_denied_one_needs_approval() {
    create_fixture().assert_approval_required(
        "Bash",
        &[
            "timeout $T $X",
            "echo x | bash -o pipefail",
            "echo x | bash +O extglob",
            "$X x",
            "env $X x",
            "git $X",
            "echo push | xargs git",
            "git p{u,}sh",
            r"$'\x72m' x",
            "/bin/r? x",
            "r\\\nm x",
            "git >/dev/null push",
        ],
    );
}

#[test]
fn edit_rule_needs_approval_only_for_unknown_written_path() {
    let fixture = PolicyFixture::new(Mode::Full).with_rules(Effect::Deny, &["Edit(docs/**)"]);
    fixture.assert_allowed("Bash", &["cat $F"]);
    fixture.assert_approval_required("Bash", &["rm $F"]);
}

#[test]
fn bare_edit_rule_denies_shell_writes() {
    let fixture = PolicyFixture::new(Mode::Full).with_rules(Effect::Deny, &["Edit"]);
    fixture.assert_denied("Bash", &["echo x > a", "rm src/a.rs"]);
    fixture.assert_allowed("Bash", &["cat src/a.rs"]);
}

#[test]
fn bare_read_rule_denies_shell_reads() {
    let fixture = PolicyFixture::new(Mode::Full).with_rules(Effect::Deny, &["Read"]);
    fixture.assert_denied("Bash", &["cat src/a.rs"]);
    fixture.assert_allowed("Bash", &["ls src; echo x > a"]);
}

#[test]
fn prefix_rule_for_command_builtin_is_not_a_parameter_rule() {
    let fixture = PolicyFixture::new(Mode::Full).with_rules(Effect::Deny, &["Bash(command:*)"]);
    fixture.assert_allowed("Bash", &["ls"]);
    fixture.assert_denied("Bash", &["command ls"]);
}

/// Returns a fixture in which `large/` has 101 entries, of which the last is denied.
fn create_large_directory_fixture() -> PolicyFixture {
    let fixture = PolicyFixture::new(Mode::Full).with_rules(Effect::Deny, &["Read(z)"]);
    for index in 0..100 {
        fixture.env.write_file(&format!("large/{index}/file"), "");
    }
    fixture.env.write_file("large/z/file", "");
    fixture.env.write_file("small/a/file", "");
    fixture
}

#[test]
fn read_rule_matches_last_of_many_glob_matches() {
    create_large_directory_fixture().assert_denied("Bash", &["cat large/*"]);
}

#[test]
fn glob_over_match_limit_needs_approval() {
    // Each possible working directory lowers the limit.
    let prefix = "cd a; cd b; cd c; cd d; cd e";
    let fixture = create_large_directory_fixture();
    fixture.assert_allowed("Bash", &[&format!("{prefix}; cat small/*")]);
    fixture.assert_approval_required("Bash", &[&format!("{prefix}; cat large/*")]);
}

#[test]
fn too_many_working_directories_need_approval() {
    create_large_directory_fixture().assert_approval_required("Bash", &["cd large/[0-9]*; cat x"]);
}
