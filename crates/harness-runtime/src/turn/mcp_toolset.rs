//! The MCP tools of one turn.

use std::collections::HashSet;
use std::sync::Arc;

use harness_core::text::{count_json_bytes, find_file_mentions};
use harness_core::{CancellationToken, Event, ToolCall, ToolSpec};
use harness_model::Endpoint;
use harness_tools::mcp::{NAME_PREFIX, ServerSnapshot, ServerStatus};
use harness_tools::{Policy, Registry, Tool, create_spec};
use itertools::Itertools;
use serde_json::json;

use super::executor::ToolExecutor;
use super::log::TurnLog;
use super::recorded_hooks::RecordedHooks;
use crate::agent_state::AgentState;
use crate::conversation::stored_text::ATTACHMENT_CALL_ID_PREFIX;
use crate::error::Result;
use crate::mcp::{
    CALL_TOOL_NAME, CallTool, FIRST_REFRESH_TIMEOUT, McpScope, NoticeWriter, REFRESH_TIMEOUT,
    SEARCH_TOOL_NAME, SearchTool, ServerSummary, find_tool, unwrap_call,
};

/// If the tools exceed either limit, all of them are deferred.
const MAX_LISTED_TOOL_COUNT: usize = 32;
const MAX_LISTED_BYTES: usize = 16_000;

pub struct McpToolset {
    scope: McpScope,
    /// The tools of the request prefix, including those that are not from a server.
    tools: Registry,
    /// The definitions of the servers' tools in `tools`.
    listed_specs: Vec<ToolSpec>,
    /// `false` if the policy denies `ToolSearch` or `McpCall`.
    can_defer_tools: bool,
    summaries: Vec<ServerSummary>,
    /// The revision of the servers that `summaries` describes.
    summarized_revision: Option<u64>,
    notice_writer: NoticeWriter,
}

impl McpToolset {
    /// Selects the MCP tools that follow `other_tools` in the request prefix.
    pub fn new(agent: &mut AgentState, other_tools: Registry, endpoint: &Endpoint) -> Self {
        let scope = &mut agent.mcp;
        let policy = &agent.settings.policy;
        let profile = &endpoint.profile;
        let mut tools = other_tools;
        let mut listed_specs = Vec::new();
        let snapshots = scope.view.list_visible_servers(policy);
        let can_defer_tools = !snapshots.is_empty()
            && [SEARCH_TOOL_NAME, CALL_TOOL_NAME]
                .iter()
                .all(|name| policy.find_tool_denial(name).is_none());
        let entries = snapshots.into_iter().flat_map(|snapshot| snapshot.tools);
        let mut server_tools = entries.map(|entry| entry.tool).collect_vec();
        if can_defer_tools {
            let view = scope.view.clone();
            tools = tools.with_tool(SearchTool { view }).with_tool(CallTool {
                takes_json_text: profile.requires_basic_schemas,
            });
            let listed_names = scope
                .listed_names
                .get_or_insert_with(|| select_listed_names(&server_tools));
            server_tools.retain(|tool| listed_names.contains(tool.get_name()));
            // A tool that the provider would reject can still be called through `McpCall`.
            let specs = tools.clone().with_tools(server_tools.clone()).list_specs();
            for omitted_tool in profile.list_omitted_tools(&specs) {
                server_tools.retain(|tool| tool.get_name() != omitted_tool.name);
            }
            listed_specs.extend(server_tools.iter().map(|tool| create_spec(&**tool)));
        }
        Self {
            scope: scope.clone(),
            tools: tools.with_tools(server_tools),
            listed_specs,
            can_defer_tools,
            summaries: Vec::new(),
            summarized_revision: None,
            notice_writer: NoticeWriter::default(),
        }
    }

    /// Returns all tools of the request prefix.
    pub fn get_tools(&self) -> &Registry {
        &self.tools
    }

    /// Logs what the model does not yet know about the servers. Call this before each request.
    pub fn append_notices(&mut self, executor: &ToolExecutor<'_>, log: &mut TurnLog) -> Result<()> {
        let runner = &executor.runner;
        let servers = self.scope.get_servers();
        let timeout = match self.summarized_revision {
            None => FIRST_REFRESH_TIMEOUT,
            Some(_) => REFRESH_TIMEOUT,
        };
        servers.refresh_tools(timeout, runner.cancellation);
        let revision = Some(servers.get_revision());
        if self.summarized_revision != revision {
            let snapshots = self.scope.view.list_visible_servers(executor.get_policy());
            self.scope.report_problems(&snapshots, runner.events);
            let is_deferred =
                |spec: &ToolSpec| self.can_defer_tools && !self.listed_specs.contains(spec);
            self.summaries = snapshots
                .iter()
                .filter(|snapshot| self.can_defer_tools || snapshot.instructions.is_some())
                .map(|snapshot| ServerSummary::new(snapshot, is_deferred))
                .collect();
            self.summarized_revision = revision;
        }
        let conversation = log.get_conversation();
        let writer = &mut self.notice_writer;
        for text in writer.create_notices(&self.summaries, conversation, runner.masker) {
            log.append_event(Event::ContextAdded { text })?;
        }
        Ok(())
    }

    /// Replaces each `McpCall` in `calls` with the call that it contains, and gives `executor` the
    /// deferred tools that the calls name.
    pub fn resolve_calls(&self, calls: &mut [ToolCall], executor: &mut ToolExecutor<'_>) {
        if self.scope.get_servers().is_empty() {
            return;
        }
        let mut tools = self.tools.clone();
        for call in calls {
            let is_wrapper = self.can_defer_tools && call.name == CALL_TOOL_NAME;
            let inner_call = if is_wrapper {
                unwrap_call(call).ok()
            } else {
                let is_server_call = call.name.starts_with(NAME_PREFIX);
                (is_server_call && tools.get_tool(&call.name).is_none()).then(|| call.clone())
            };
            let cancellation = executor.runner.cancellation;
            if let Some(inner_call) = inner_call
                && let Some(tool) =
                    self.find_or_await_tool(&inner_call.name, executor.get_policy(), cancellation)
            {
                *call = ToolCall::new(&call.id, tool.get_name(), inner_call.args);
                if tools.get_tool(&call.name).is_none() {
                    tools = tools.with_tools([tool]);
                }
            }
        }
        executor.tools = tools;
    }

    /// Reads each resource that `text` mentions as `@server:uri`, and returns those mentions.
    pub fn attach_resources<'t>(
        &self,
        text: &'t str,
        executor: &mut ToolExecutor<'_>,
        log: &mut TurnLog,
        hooks: &mut RecordedHooks<'_>,
    ) -> Result<Vec<&'t str>> {
        let mut attached_mentions = Vec::new();
        for mention in find_file_mentions(text).unique() {
            if let Some((server_name, uri)) = mention.split_once(':')
                && uri.contains(':')
                && let Some(tool) = self.find_mention_tool(server_name, executor)
            {
                let id = format!("{ATTACHMENT_CALL_ID_PREFIX}{}", log.get_last_seq());
                let call = ToolCall::new(id, tool.get_name(), json!({"uri": uri}));
                let other_tools = self.tools.clone().retain_tools(|name| name != call.name);
                executor.tools = other_tools.with_tools([tool]);
                executor.execute_calls(&[call], log, hooks)?;
                executor.tools = self.tools.clone();
                attached_mentions.push(mention);
            }
        }
        Ok(attached_mentions)
    }

    fn find_or_await_tool(
        &self,
        name: &str,
        policy: &Policy,
        cancellation: &CancellationToken,
    ) -> Option<Arc<dyn Tool>> {
        let view = &self.scope.view;
        let find_current_tool = || find_tool(&view.list_callable_tools(policy), name).cloned();
        find_current_tool().or_else(|| {
            view.servers.wait_for_owner(name, cancellation);
            find_current_tool()
        })
    }

    fn find_mention_tool(
        &self,
        server_name: &str,
        executor: &ToolExecutor<'_>,
    ) -> Option<Arc<dyn Tool>> {
        let servers = self.scope.get_servers();
        let find_snapshot = || -> Option<ServerSnapshot> {
            let mut snapshots = servers.create_snapshots().into_iter();
            snapshots.find(|snapshot| snapshot.name == server_name)
        };
        let mut snapshot = find_snapshot()?;
        if snapshot.status == ServerStatus::Starting {
            servers.wait_for_owner(&snapshot.tool_prefix, executor.runner.cancellation);
            snapshot = find_snapshot()?;
        }
        let tool = snapshot.mention_tool?;
        let callable_tools = self.scope.view.list_callable_tools(executor.get_policy());
        find_tool(&callable_tools, tool.get_name()).and(Some(tool))
    }
}

/// Returns the names of all `tools` if they are within the limits, and otherwise none.
fn select_listed_names(tools: &[Arc<dyn Tool>]) -> HashSet<String> {
    let sizes = tools
        .iter()
        .map(|tool| count_json_bytes(&json!(create_spec(&**tool))));
    if tools.len() > MAX_LISTED_TOOL_COUNT || sizes.sum::<usize>() > MAX_LISTED_BYTES {
        return HashSet::new();
    }
    tools.iter().map(|tool| tool.get_name().into()).collect()
}
