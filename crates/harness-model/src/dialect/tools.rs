//! Selects the tools that a server accepts, with repaired schemas.

use std::collections::HashSet;
use std::sync::Arc;

use harness_core::ToolSpec;
use serde_json::Value;

use super::encoding::is_valid_identifier;
use super::schema::repair_schema;
use crate::endpoint::Endpoint;
use crate::profile::ProviderProfile;

/// A tool that is not sent, because the server would reject the whole request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OmittedTool {
    /// The tool's name.
    pub name: String,
    /// Why the server would reject it.
    pub reason: OmissionReason,
}

/// Why a server would reject a tool.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum OmissionReason {
    /// The name does not match `[A-Za-z0-9_-]{1,64}`, or an earlier tool has it.
    #[error("its name is invalid or repeated")]
    InvalidName,
    /// The tool has this parameter, whose name the server rejects.
    #[error("the provider does not accept the parameter name {0:?}")]
    InvalidParameterName(String),
    /// The request already has this many tools, which is the server's limit.
    #[error("the provider accepts at most {0} tools")]
    TooManyTools(usize),
}

impl ProviderProfile {
    /// Returns the members of `tools` that a request in this profile omits.
    pub fn list_omitted_tools(&self, tools: &[ToolSpec]) -> Vec<OmittedTool> {
        select_tools(tools, self).filter_map(Result::err).collect()
    }
}

/// Returns the JSON array of those `tools` that `endpoint` accepts. `encode_tool` must be that of
/// the endpoint's wire format.
pub fn encode_accepted_tools(
    tools: &[ToolSpec],
    endpoint: &Endpoint,
    encode_tool: fn(ToolSpec) -> Value,
) -> Arc<str> {
    endpoint
        .tool_cache
        .get_or_encode(endpoint.api, endpoint.profile, tools, || {
            let items: Value = select_tools(tools, &endpoint.profile)
                .flatten()
                .map(|tool| encode_tool(repair_tool(tool, &endpoint.profile)))
                .collect();
            items.to_string()
        })
}

fn select_tools<'a>(
    tools: &'a [ToolSpec],
    profile: &ProviderProfile,
) -> impl Iterator<Item = Result<&'a ToolSpec, OmittedTool>> {
    let mut sent_names = HashSet::new();
    tools.iter().map(move |tool| {
        let reason = if !is_valid_identifier(&tool.name) || sent_names.contains(&tool.name) {
            OmissionReason::InvalidName
        } else if profile.restricts_parameter_names
            && let Some(parameter) = find_invalid_parameter(tool, profile)
        {
            OmissionReason::InvalidParameterName(parameter)
        } else if profile.max_tool_count == Some(sent_names.len()) {
            OmissionReason::TooManyTools(sent_names.len())
        } else {
            sent_names.insert(&tool.name);
            return Ok(tool);
        };
        let name = tool.name.clone();
        Err(OmittedTool { name, reason })
    })
}

fn find_invalid_parameter(tool: &ToolSpec, profile: &ProviderProfile) -> Option<String> {
    let parameters = repair_schema(&tool.parameters, profile.requires_basic_schemas);
    let mut names = parameters["properties"].as_object()?.keys();
    names
        .find(|name| !is_valid_identifier(&name.replace('.', "_")))
        .cloned()
}

fn repair_tool(tool: &ToolSpec, profile: &ProviderProfile) -> ToolSpec {
    let input_grammar = if profile.accepts_custom_tools {
        tool.input_grammar.clone()
    } else {
        None
    };
    ToolSpec {
        name: tool.name.clone(),
        description: tool.description.clone(),
        parameters: repair_schema(&tool.parameters, profile.requires_basic_schemas).into(),
        input_grammar,
    }
}
