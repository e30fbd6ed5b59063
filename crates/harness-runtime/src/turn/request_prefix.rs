//! The system prompt and tool specifications, with which every request of a turn begins.

use harness_core::ToolSpec;
use harness_model::{Endpoint, prepare_tool_encoding};
use harness_tools::Registry;

use crate::conversation::tokens::estimate_text_tokens;
use crate::event_sink::EventSink;
use crate::instructions::scoped::ScopedInstructions;
use crate::instructions::system_prompt::{SystemPrompt, build_system_prompt};
use crate::settings::Settings;

const DIGEST_HEX_LENGTH: usize = 32;

pub struct RequestPrefix {
    pub system_prompt: String,
    pub scoped_instructions: ScopedInstructions,
    pub tools: Vec<ToolSpec>,
    /// Stored in `PreambleChanged`. A different digest invalidates the model's signed reasoning.
    pub digest: String,
    pub estimated_tokens: u64,
}

impl RequestPrefix {
    /// Reads the instruction files, and lists those of `tools` that the policy does not deny.
    pub fn new(
        settings: &Settings,
        tools: &Registry,
        endpoint: &Endpoint,
        events: &EventSink,
    ) -> Self {
        let SystemPrompt {
            text: system_prompt,
            scoped_instructions,
        } = build_system_prompt(settings, events);
        let tools = list_tool_specs(settings, tools, endpoint);
        let serialized_prefix =
            serde_json::to_string(&(&system_prompt, &tools)).unwrap_or_default();
        let hash = blake3::hash(serialized_prefix.as_bytes());
        Self {
            system_prompt,
            scoped_instructions,
            tools,
            digest: hash.to_hex()[..DIGEST_HEX_LENGTH].into(),
            estimated_tokens: estimate_text_tokens(&serialized_prefix),
        }
    }
}

/// Fills the caches of the schemas and of the JSON of `tools`, which the first request needs.
pub fn prepare_tools(settings: &Settings, tools: &Registry, endpoint: &Endpoint) {
    let tools = settings.retain_enabled_tools(tools.clone());
    prepare_tool_encoding(endpoint, &list_tool_specs(settings, &tools, endpoint));
}

fn list_tool_specs(settings: &Settings, tools: &Registry, endpoint: &Endpoint) -> Vec<ToolSpec> {
    let mut tools = tools
        .clone()
        .retain_tools(|name| settings.policy.find_tool_denial(name).is_none());
    if endpoint.profile.uses_patch_tool {
        tools = tools.prefer_patch_tool();
    }
    tools.list_specs()
}
