//! Parsing and repair of rules.

use super::fixture::PolicyFixture;
use crate::policy::decision::Effect;
use crate::policy::mode::Mode;
use crate::policy::rule::Rule;

fn parse_rule(text: &str) -> Rule {
    text.parse().unwrap()
}

#[test]
fn invalid_rule_reports_its_cause() {
    for (text, expected) in [
        ("Bash(ls", "does not end"),
        ("cargo test", "write Tool"),
        ("Read()", "empty"),
        ("Read([)", "glob"),
    ] {
        let message = text.parse::<Rule>().unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn misspelled_tool_name_is_detected() {
    assert!(parse_rule("bash(rm *)").names_known_tool());
    assert!(!parse_rule("Bsah(rm *)").names_known_tool());
}

#[test]
fn server_rule_applies_to_tools_of_that_server_only() {
    let rule = parse_rule("mcp__docs");
    assert!(rule.applies_to_tool("mcp__docs__search"));
    assert!(!rule.applies_to_tool("mcp__docs2__search"));
}

#[test]
fn unclosed_restriction_is_repaired() {
    assert_eq!(
        Rule::from_invalid_restriction("Read(app/[id")
            .unwrap()
            .to_string(),
        r"Read(app/\[id)"
    );
}

#[test]
fn escaped_asterisk_is_not_a_wildcard() {
    let fixture = PolicyFixture::new(Mode::Ask).with_rules(Effect::Allow, &[r"Bash(rm \*.o)"]);
    fixture.assert_allowed("Bash", &["rm *.o"]);
    fixture.assert_approval_required("Bash", &["rm a.o"]);
}

#[test]
fn undecoded_character_in_deny_rule_matches_any_text() {
    PolicyFixture::new(Mode::Full)
        .with_rules(Effect::Deny, &["Read(caf\u{FFFD}.txt)"])
        .assert_denied("Read", &["café.txt"]);
}
