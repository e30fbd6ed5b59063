//! One test for each page that has examples, with the model's replies for that page.

use harness_testkit::Step;

use super::example_runner::{ExampleProject, check_page, normalize_output, parse_examples};
use super::pages::{list_pages, read_code_blocks};
use crate::support::pty::Terminal;

/// Defines a test for each page, and `TESTED_PAGES`.
macro_rules! define_page_tests {
    ($($test_name:ident: $page:literal => $script:expr,)+) => {
        const TESTED_PAGES: &[&str] = &[$($page),+];
        $(
            #[test]
            fn $test_name() {
                check_page($page, $script);
            }
        )+
    };
}

fn create_typo_edit() -> Step {
    Step::call_edit("greet.sh", "Helo", "Hello")
}

define_page_tests! {
    readme: "README.md" => [
        Step::call_read("greet.sh"),
        create_typo_edit(),
        Step::from_text("Fixed the typo in greet.sh:1."),
        Step::call_read("greet.sh"),
        Step::from_text("Yes, but it now greets the moon."),
    ],
    getting_started: "docs/getting-started.md" => [
        Step::call_read("greet.sh"),
        create_typo_edit(),
        Step::from_text("Fixed the typo in greet.sh:1."),
        Step::from_text(r#"It prints "Hello, world"."#),
    ],
    audit_guide: "docs/guides/audit.md" => [create_typo_edit(), Step::from_text("Fixed.")],
    cost_guide: "docs/guides/cost.md" => [],
    editors_guide: "docs/guides/editors.md" => [],
    export_guide: "docs/guides/export.md" => [create_typo_edit(), Step::from_text("Fixed.")],
    fleet_guide: "docs/guides/fleet.md" => [
        create_typo_edit(),
        Step::call_bash("rm README.md"),
        Step::from_text("I fixed the typo. Deleting the file needs approval."),
    ],
    extensions_guide: "docs/guides/extensions.md" => [Step::from_text("It prints a greeting.")],
    hooks_guide: "docs/guides/hooks.md" => [
        create_typo_edit(),
        Step::from_text("A hook protects greet.sh, so I did not change it."),
    ],
    install_guide: "docs/guides/install.md" => [],
    investigate_guide: "docs/guides/investigate.md" => [
        create_typo_edit(),
        Step::from_text("Fixed."),
        Step::call_edit("README.md", "# greet", "# greet NAME"),
        Step::call_edit("greet.sh", "world", "world\necho \"Welcome, ${1:?give a name}\""),
        Step::from_text("Added."),
    ],
    jq_guide: "docs/guides/jq.md" => [
        Step::call_bash("sh greet.sh"),
        Step::from_text(r#"It prints "Helo, world"."#),
    ],
    kept_sessions_guide: "docs/guides/kept-sessions.md" => [],
    mcp_guide: "docs/guides/mcp.md" => [],
    mcp_server_guide: "docs/guides/mcp-server.md" => [],
    mcp_servers_guide: "docs/guides/mcp-servers.md" => [],
    models_guide: "docs/guides/models.md" => [],
    other_agents_guide: "docs/guides/other-agents.md" => [
        create_typo_edit(),
        Step::from_text("Fixed."),
        Step::from_text("Nothing: the typo is fixed."),
    ],
    permissions_guide: "docs/guides/permissions.md" => [
        Step::call_bash("rm greet.sh"),
        Step::from_text("A rule denies rm, so I did not delete it."),
    ],
    prompt_guide: "docs/guides/prompt.md" => [],
    scripting_guide: "docs/guides/scripting.md" => [
        Step::from_text(r#""Helo" should be "Hello"."#),
        Step::from_text("A script that prints a greeting."),
        Step::from_call("StructuredOutput", serde_json::json!({"typos": ["Helo"]})),
        Step::call_bash("sh greet.sh"),
        Step::from_text("I need approval to run it."),
        Step::call_bash("sh greet.sh"),
        Step::from_text(r#"It prints "Helo, world"."#),
    ],
    sdk_guide: "docs/guides/sdk.md" => [Step::from_text("A script that prints a greeting.")],
    secrets_guide: "docs/guides/secrets.md" => [],
    sessions_guide: "docs/guides/sessions.md" => [
        Step::call_read("greet.sh"),
        Step::from_text("It prints a greeting."),
    ],
    undo_guide: "docs/guides/undo.md" => [
        Step::call_bash("sed -i s/Helo/Hello/ greet.sh"),
        Step::from_text("Fixed."),
    ],
    exit_codes_reference: "docs/reference/exit-codes.md" => [],
    store_format_reference: "docs/reference/store-format.md" => [],
    transcripts_reference: "docs/reference/transcripts.md" => [],
}

#[test]
fn prompt_guide_shows_the_terminal_screen() {
    let project = ExampleProject::new([Step::call_read("greet.sh"), create_typo_edit()]);
    let mut terminal = Terminal::spawn_harness(&project.env, 100, &[]);
    let documented_screen = &read_code_blocks("docs/guides/prompt.md")[0].content;
    terminal
        .enter_line("fix the typo in the greeting")
        .wait_for_text(documented_screen.lines().last().unwrap());
    snapbox::assert_data_eq!(
        normalize_output(&terminal.get_screen()),
        format!("...\n{}", normalize_output(documented_screen))
    );
}

#[test]
fn every_page_with_examples_has_a_test() {
    for page in list_pages() {
        let blocks = read_code_blocks(&page);
        if blocks.iter().any(|block| !parse_examples(block).is_empty()) {
            assert!(TESTED_PAGES.contains(&page.as_str()), "{page} has no test");
        }
    }
}

#[test]
fn every_subcommand_has_an_example() {
    let mut commands = String::new();
    for block in TESTED_PAGES.iter().flat_map(|page| read_code_blocks(page)) {
        for example in parse_examples(&block) {
            commands += example.command;
            commands.push(' ');
        }
    }
    for subcommand in harness_cli::build_command().get_subcommands() {
        let invocation = format!("harness {} ", subcommand.get_name());
        assert!(
            commands.contains(&invocation),
            "no example runs `{invocation}`"
        );
    }
}
