//! Estimates which parts of the next request fill the context window.

use std::collections::HashMap;

use harness_core::Message;
use harness_model::Endpoint;
use harness_tools::Registry;
use harness_tools::mcp::NAME_PREFIX;
use serde_json::json;

use super::mcp_toolset::McpToolset;
use super::request_prefix::RequestPrefix;
use crate::agent_state::AgentState;
use crate::conversation::state::Conversation;
use crate::conversation::tokens::{estimate_message_tokens, estimate_text_tokens};
use crate::instructions::system_prompt::FILE_HEADING_PREFIX;

/// The size of a request.
pub struct ContextUsage {
    pub prefix_tokens: u64,
    /// The estimated tokens of each kind of content, keyed by its description.
    pub part_tokens: HashMap<String, u64>,
}

impl ContextUsage {
    /// Measures the request that `agent` would send with `tools` after `conversation`.
    pub fn measure_request(
        agent: &AgentState,
        tools: Registry,
        endpoint: &Endpoint,
        conversation: &Conversation,
    ) -> Self {
        // The copy keeps this from fixing the MCP tools that the session's first turn lists.
        let mcp = McpToolset::new(&mut agent.clone(), tools, endpoint);
        let prefix = RequestPrefix::new(&agent.settings, mcp.get_tools(), endpoint, &agent.events);
        let mut usage = Self {
            prefix_tokens: prefix.estimated_tokens,
            part_tokens: HashMap::new(),
        };
        usage.add_prefix(&prefix);
        usage.add_messages(conversation.get_messages());
        usage
    }

    fn add_prefix(&mut self, prefix: &RequestPrefix) {
        let mut sections = prefix.system_prompt.split(FILE_HEADING_PREFIX);
        let base_prompt = sections.next().unwrap_or_default();
        self.add_part("System prompt", estimate_text_tokens(base_prompt));
        for section in sections {
            let file_name = section.lines().next().unwrap_or_default();
            self.add_part(file_name, estimate_text_tokens(section));
        }
        for tool in &prefix.tools {
            let description = if tool.name.starts_with(NAME_PREFIX) {
                "MCP tool definitions"
            } else {
                "Tool definitions"
            };
            self.add_part(description, estimate_text_tokens(&json!(tool).to_string()));
        }
    }

    fn add_messages(&mut self, messages: &[Message]) {
        let mut tool_names = HashMap::new();
        for message in messages {
            let description = match message {
                Message::User { .. } => "Prompts and notes".into(),
                Message::Assistant(reply) => {
                    tool_names.extend(reply.iter_calls().map(|call| (&call.id, &call.name)));
                    "Replies and calls".into()
                }
                Message::ToolResult { call_id, .. } => {
                    let tool_name = tool_names.get(call_id).map_or("Tool", |name| name.as_str());
                    format!("{tool_name} results")
                }
            };
            self.add_part(&description, estimate_message_tokens(message));
        }
    }

    fn add_part(&mut self, description: &str, token_count: u64) {
        *self.part_tokens.entry(description.into()).or_default() += token_count;
    }
}
