//! `/context`: what fills the model's context window.

use std::cmp::Reverse;

use harness_core::CancellationToken;
use harness_core::text::format_compact_number;
use harness_model::Client;
use itertools::Itertools;

use super::table::format_rows;
use crate::agent_state::AgentState;
use crate::conversation::state::Conversation;
use crate::status::ContextLimits;
use crate::tools::create_session_tools;
use crate::turn::context_usage::ContextUsage;

/// Lists the parts of the request that follows `conversation`, largest first.
pub fn describe_context(
    agent: &AgentState,
    client: &mut Client,
    mut conversation: Conversation,
    cancellation: &CancellationToken,
) -> String {
    conversation.dequeue_messages(u64::MAX);
    let endpoint = client.get_endpoint();
    let model_name = endpoint.format_qualified_model_name();
    let tools = create_session_tools(agent, Some(endpoint));
    let usage = ContextUsage::measure_request(agent, tools, endpoint, &conversation);
    let total_tokens = conversation.estimate_tokens(usage.prefix_tokens);
    if let Some(window_tokens) = conversation.repairs.find_context_window(&model_name) {
        client.restore_context_window(window_tokens);
    }
    let limits = ContextLimits {
        prefix_tokens: usage.prefix_tokens,
        window_tokens: client.get_context_window(total_tokens, cancellation),
    };
    let status = &agent.controller.status;
    status.record_context(&conversation, model_name, limits);

    // The total is mostly the provider's count, so the estimated parts are scaled to it.
    let estimated_tokens: u64 = usage.part_tokens.values().sum();
    let parts = usage.part_tokens.into_iter();
    let mut rows = Vec::new();
    for (description, tokens) in
        parts.sorted_by_key(|(name, tokens)| (Reverse(*tokens), name.clone()))
    {
        let share = tokens as f64 / estimated_tokens.max(1) as f64;
        let scaled_tokens = (share * total_tokens as f64).round() as u64;
        rows.push([
            description,
            format!("{:>6}", format_compact_number(scaled_tokens)),
            format!("{:>3.0}%", share * 100.0),
        ]);
    }
    format!(
        "Context: {} of {} tokens ({:.0}%)\n{}\nThe parts are estimates. `/compact` summarises the conversation.",
        format_compact_number(total_tokens),
        format_compact_number(limits.window_tokens),
        total_tokens as f64 * 100.0 / limits.window_tokens.max(1) as f64,
        format_rows("  ", &rows),
    )
}
