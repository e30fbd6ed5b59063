//! Checks the configuration reference, and each `toml` block, against the binary.

use std::collections::BTreeSet;

use super::pages::{list_pages, read_code_blocks, read_page};
use crate::support::{CommandOutput, TestEnvironment};

const PAGE: &str = "docs/reference/configuration.md";

/// Returns the cells, without backticks, of each row of the table under `heading`.
fn read_table_rows(heading: &str) -> Vec<Vec<String>> {
    let page = read_page(PAGE);
    let (_, text) = page.split_once(&format!("# {heading}\n")).unwrap();
    let (section, _) = text.split_once("\n#").unwrap();
    let mut rows = Vec::new();
    for line in section.lines().filter(|line| line.starts_with("| `")) {
        let cells = line.split('|').skip(1);
        rows.push(cells.map(|cell| cell.trim().replace('`', "")).collect());
    }
    assert!(!rows.is_empty(), "{heading} has no table");
    rows
}

fn read_documented_keys(heading: &str) -> BTreeSet<String> {
    let rows = read_table_rows(heading);
    rows.iter().map(|row| row[0].clone()).collect()
}

/// Runs a command that loads the configuration, but starts no model request, hook or server.
fn load_configuration(toml: &str) -> CommandOutput {
    let env = TestEnvironment::new();
    env.write_config(toml);
    env.run_harness(&["summary"])
}

/// Returns the keys that the binary lists when it rejects an unknown key under `table_header`.
fn query_accepted_keys(table_header: &str) -> BTreeSet<String> {
    let output = load_configuration(&format!("{table_header}\nunknown_key = 1"))
        .assert_exit(1, "unknown field `unknown_key`, expected ");
    let (_, key_list) = output.stderr.split_once(", expected ").unwrap();
    let quoted_keys = key_list.lines().next().unwrap().split('`');
    quoted_keys.skip(1).step_by(2).map(String::from).collect()
}

#[test]
fn documented_keys_equal_accepted_keys() {
    for (heading, table_header) in [
        ("Keys", ""),
        ("Permissions", "[permissions]"),
        ("Sandbox", "[sandbox]"),
        ("Providers", "[providers.example]"),
    ] {
        assert_eq!(
            read_documented_keys(heading),
            query_accepted_keys(table_header)
        );
    }
}

/// These tables ignore unknown keys, so only a type error shows that the binary reads a key.
#[test]
fn documented_hook_and_server_keys_are_read() {
    for (heading, table_header) in [
        ("Hooks", "[[hooks.Stop]]\n[[hooks.Stop.hooks]]"),
        ("MCP servers", "[mcp_servers.example]"),
    ] {
        for key in read_documented_keys(heading) {
            load_configuration(&format!("{table_header}\n{key} = [[]]"))
                .assert_exit(1, "invalid type");
        }
    }
}

#[test]
fn documented_options_and_variables_match_ask() {
    const OPTION_COLUMN: usize = 3;
    const VARIABLE_COLUMN: usize = 4;
    let mut root = harness_cli::build_command();
    root.build();
    let ask = root.find_subcommand("ask").unwrap();
    for row in read_table_rows("Keys") {
        let long_name = row[0].replace('_', "-");
        let argument = ask
            .get_arguments()
            .find(|argument| argument.get_long() == Some(&long_name));
        let option = argument.map_or_default(|_| format!("--{long_name}"));
        let variable = argument.and_then(clap::Arg::get_env).unwrap_or_default();
        assert_eq!(row[OPTION_COLUMN], option);
        assert_eq!(row[VARIABLE_COLUMN], variable.to_string_lossy());
    }
}

#[test]
fn toml_blocks_are_valid_configurations() {
    for block in list_pages().iter().flat_map(|page| read_code_blocks(page)) {
        if block.get_language() == "toml" {
            let output = load_configuration(&block.content).assert_success();
            assert_eq!(output.stderr, "", "configuration:\n{}", block.content);
        }
    }
}
