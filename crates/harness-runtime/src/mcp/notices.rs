//! The messages that tell the model about each server: its instructions and its deferred tools.
//!
//! A notice begins with the server's name and a digest of its state. The conversation is therefore
//! the only record of what the model knows, and a resume, a rewind or a compaction needs no other.

use std::collections::{HashMap, HashSet};

use harness_core::ToolSpec;
use harness_core::text::format_truncated_list;
use harness_secrets::Masker;
use harness_tools::mcp::{ServerSnapshot, ServerStatus};
use itertools::Itertools;
use serde_json::json;

use crate::conversation::state::Conversation;

/// The limit on the notices of all servers together, apart from their instructions.
const MAX_TOTAL_BYTES: usize = 4900;
/// The size of a notice without the tools' names, and without its two mentions of the server's.
const NOTICE_OVERHEAD_BYTES: usize = 96;
const SEPARATOR_BYTES: usize = ", ".len();
const DIGEST_HEX_LENGTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Availability {
    Starting,
    Ready,
    Failed,
}

/// A tool that is not in the request prefix, or whose definition there is outdated.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct DeferredTool {
    /// The name without the server's prefix.
    short_name: String,
    definition_hash: blake3::Hash,
}

/// What the model must know about one server.
#[derive(Clone, Debug)]
pub struct ServerSummary {
    name: String,
    tool_prefix: String,
    availability: Availability,
    instructions: Option<String>,
    deferred_tools: Vec<DeferredTool>,
    digest: String,
}

impl ServerSummary {
    /// `is_deferred` selects the tools that the notice names.
    pub fn new(snapshot: &ServerSnapshot, is_deferred: impl Fn(&ToolSpec) -> bool) -> Self {
        let availability = match snapshot.status {
            _ if !snapshot.tools.is_empty() => Availability::Ready,
            ServerStatus::Starting => Availability::Starting,
            ServerStatus::Connected | ServerStatus::Disconnected => Availability::Ready,
            ServerStatus::NeedsLogin | ServerStatus::Failed => Availability::Failed,
        };
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[availability as u8]);
        hasher.update(
            snapshot
                .instructions
                .as_deref()
                .unwrap_or_default()
                .as_bytes(),
        );
        let mut deferred_tools = Vec::new();
        for entry in &snapshot.tools {
            let spec = harness_tools::create_spec(&*entry.tool);
            if is_deferred(&spec) {
                let definition_hash = blake3::hash(json!(spec).to_string().as_bytes());
                hasher.update(definition_hash.as_bytes());
                let short_name = spec.name.strip_prefix(&snapshot.tool_prefix);
                deferred_tools.push(DeferredTool {
                    short_name: short_name.unwrap_or(&spec.name).into(),
                    definition_hash,
                });
            }
        }
        Self {
            name: snapshot.name.clone(),
            tool_prefix: snapshot.tool_prefix.clone(),
            availability,
            instructions: snapshot.instructions.clone(),
            deferred_tools,
            digest: hasher.finalize().to_hex()[..DIGEST_HEX_LENGTH].into(),
        }
    }

    fn format_heading_start(&self) -> String {
        format!("[MCP server {:?}, ", self.name)
    }

    fn format_heading(&self) -> String {
        format!("{}revision {}]", self.format_heading_start(), self.digest)
    }

    fn get_overhead_bytes(&self) -> usize {
        NOTICE_OVERHEAD_BYTES + self.name.len() + self.tool_prefix.len()
    }

    /// A server that is starting reserves as much as it can get.
    fn get_requested_bytes(&self) -> usize {
        if self.availability == Availability::Starting {
            return usize::MAX;
        }
        let tools = self.deferred_tools.iter();
        tools
            .map(|tool| tool.short_name.len() + SEPARATOR_BYTES)
            .sum()
    }

    /// Describes the whole server, or only its differences from `previous`.
    fn format_notice(&self, previous: Option<&Self>, max_name_bytes: usize) -> String {
        let mut lines = vec![self.format_heading()];
        let previous_tools = previous.map_or_default(|summary| summary.deferred_tools.as_slice());
        let known_tools: HashSet<_> = previous_tools.iter().collect();
        let new_tools = self
            .deferred_tools
            .iter()
            .filter(|tool| !known_tools.contains(tool));
        let new_names = new_tools.map(|tool| &*tool.short_name).collect_vec();
        if !new_names.is_empty() {
            let label = match previous_tools {
                [] => "Tools",
                _ => "New or changed tools",
            };
            let list = format_names(&new_names, max_name_bytes);
            let prefix = &self.tool_prefix;
            lines.push(format!(
                "{label} for ToolSearch, named {prefix}NAME: {list}"
            ));
        }
        let names: HashSet<_> = self
            .deferred_tools
            .iter()
            .map(|tool| &tool.short_name)
            .collect();
        let removed_tools = previous_tools
            .iter()
            .filter(|tool| !names.contains(&tool.short_name));
        let removed_names = removed_tools.map(|tool| &*tool.short_name).collect_vec();
        if !removed_names.is_empty() {
            let list = format_names(&removed_names, max_name_bytes);
            lines.push(format!("Removed tools: {list}"));
        }
        if let Some(instructions) = &self.instructions
            && previous.is_none_or(|summary| summary.instructions != self.instructions)
        {
            lines.push(format!("The server's instructions:\n{instructions}"));
        }
        match self.availability {
            Availability::Starting => lines.push("It is starting. ToolSearch waits for it.".into()),
            Availability::Failed => lines.push("It failed to start, so it has no tools.".into()),
            Availability::Ready if lines.len() == 1 => lines.push("It is ready.".into()),
            Availability::Ready => {}
        }
        lines.join("\n")
    }
}

/// Creates the notices of one turn.
#[derive(Default)]
pub struct NoticeWriter {
    /// The last summary of each server that the model is known to have received.
    known_summaries: HashMap<String, ServerSummary>,
}

impl NoticeWriter {
    /// Returns a notice for each of `summaries` that differs from what `conversation` says.
    pub fn create_notices(
        &mut self,
        summaries: &[ServerSummary],
        conversation: &Conversation,
        masker: &Masker,
    ) -> Vec<String> {
        let mut notices = Vec::new();
        for (summary, max_name_bytes) in summaries.iter().zip(allocate_name_bytes(summaries)) {
            // The conversation contains the masked text.
            let heading_start = masker.to_masked(summary.format_heading_start());
            let last_notice = conversation.find_last_user_text(&heading_start);
            let is_described = |summary: &ServerSummary| {
                let heading = masker.to_masked(summary.format_heading());
                last_notice.is_some_and(|text| text.starts_with(&heading))
            };
            let known_summary = self.known_summaries.get(&summary.name);
            let needs_notice = match summary.availability {
                // An earlier notice stays correct, because a call waits for the server.
                Availability::Starting if last_notice.is_some() => continue,
                Availability::Ready if last_notice.is_none() => {
                    summary.instructions.is_some() || !summary.deferred_tools.is_empty()
                }
                _ => !is_described(summary),
            };
            if needs_notice {
                let previous = known_summary.filter(|summary| is_described(summary));
                notices.push(summary.format_notice(previous, max_name_bytes));
            }
            if known_summary.is_none_or(|known_summary| known_summary.digest != summary.digest) {
                self.known_summaries
                    .insert(summary.name.clone(), summary.clone());
            }
        }
        notices
    }
}

/// Divides the limit evenly between the servers. What one does not need goes to the others.
fn allocate_name_bytes(summaries: &[ServerSummary]) -> Vec<usize> {
    let overhead_bytes = summaries
        .iter()
        .map(ServerSummary::get_overhead_bytes)
        .sum();
    let mut remaining_bytes = MAX_TOTAL_BYTES.saturating_sub(overhead_bytes);
    let mut allocations = summaries
        .iter()
        .map(ServerSummary::get_requested_bytes)
        .collect_vec();
    let indices = (0..summaries.len()).sorted_by_key(|&index| allocations[index]);
    for (served_count, index) in indices.enumerate() {
        let share_bytes = remaining_bytes / (summaries.len() - served_count);
        allocations[index] = allocations[index].min(share_bytes);
        remaining_bytes -= allocations[index];
    }
    allocations
}

/// Lists as many of `names` as fit in `max_bytes`, and counts the rest.
fn format_names(names: &[&str], max_bytes: usize) -> String {
    let mut total_bytes = 0;
    let fitting_names = names.iter().take_while(|name| {
        total_bytes += name.len() + SEPARATOR_BYTES;
        total_bytes <= max_bytes
    });
    format_truncated_list(names, fitting_names.count())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_summary(name: &str, tool_indices: std::ops::Range<usize>) -> ServerSummary {
        let create_tool = |index| DeferredTool {
            short_name: format!("tool_{index}"),
            definition_hash: blake3::hash(b""),
        };
        ServerSummary {
            name: name.into(),
            tool_prefix: format!("mcp__{name}__"),
            availability: Availability::Ready,
            instructions: None,
            deferred_tools: tool_indices.map(create_tool).collect(),
            digest: "0".repeat(DIGEST_HEX_LENGTH),
        }
    }

    #[test]
    fn small_server_is_listed_completely_beside_large_servers() {
        let summaries = [
            create_summary("large", 0..2000),
            create_summary("small", 0..2),
            create_summary("medium", 0..900),
        ];
        let notices = NoticeWriter::default().create_notices(
            &summaries,
            &Conversation::default(),
            &Masker::default(),
        );
        assert!(notices[1].ends_with("mcp__small__NAME: tool_0, tool_1"));
        let total_bytes = notices.concat().len();
        assert!((MAX_TOTAL_BYTES - 200..=MAX_TOTAL_BYTES).contains(&total_bytes));
    }

    #[test]
    fn later_notice_has_only_the_differences() {
        let notice = create_summary("s", 1..4).format_notice(Some(&create_summary("s", 0..3)), 99);
        let expected_suffix = "named mcp__s__NAME: tool_3\nRemoved tools: tool_0";
        assert!(notice.ends_with(expected_suffix), "{notice}");
    }
}
