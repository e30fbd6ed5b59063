//! Checks that each MCP server starts.

use harness_core::CancellationToken;
use harness_core::text::format_count;
use harness_runtime::Settings;
use harness_tools::mcp::{ServerState, ServerStatus};
use harness_tools::quote_word;

use super::{Check, Subject};
use crate::app::App;

pub fn check_servers(app: &App, settings: &Settings) -> Vec<Check> {
    match app
        .runtime
        .start_mcp_servers(settings, &CancellationToken::default())
    {
        Ok(states) if states.is_empty() => vec![Check::from_success(Subject::Mcp, "no servers")],
        Ok(states) => states.iter().map(describe_server).collect(),
        Err(error) => vec![Check::from_error(
            Subject::Mcp,
            error,
            "run `harness mcp list`",
        )],
    }
}

fn describe_server(state: &ServerState) -> Check {
    let Some(error) = &state.error else {
        let tool_count = format_count(state.tools.len(), "tool");
        return Check::from_success(Subject::Mcp, format!("{} has {tool_count}", state.name));
    };
    let name = quote_word(&state.name);
    let fix = if state.status == ServerStatus::NeedsLogin {
        format!("run `harness mcp login {name}`")
    } else {
        format!("correct its command or URL, or run `harness mcp remove {name}`")
    };
    Check::from_error(Subject::Mcp, format!("{}: {error}", state.name), fix)
}
