//! Compares the wire formats with the official `@anthropic-ai/sdk` and `openai` packages.
//!
//! ```sh
//! npm install --no-package-lock --prefix tests/sdk
//! cargo test -p harness-cli -- --ignored sdk::
//! ```

mod requests;
mod streams;
mod web_search;

use serde_json::Value;

use crate::support::*;

const PACKAGE_DIRECTORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/sdk");

/// Runs the TypeScript file `script_name` on a file that contains `input`.
fn run_node_script(script_name: &str, input: &Value) -> CommandOutput {
    let mut env = TestEnvironment::new();
    env.set_variable("SEARCH_PATH", &std::env::var("PATH").unwrap())
        .set_variable("SCRIPT", &format!("{PACKAGE_DIRECTORY}/{script_name}"))
        .write_file("input.json", input.to_string());
    env.run_shell(r#"PATH=$SEARCH_PATH node "$SCRIPT" input.json"#)
}
