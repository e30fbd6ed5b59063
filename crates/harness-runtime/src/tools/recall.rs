//! `RecallTool`: lets the model search and reread the messages that a compaction has removed, and
//! the project's other sessions.

use std::borrow::Cow;
use std::sync::Arc;

use harness_core::text::{find_match_context, fold_case};
use harness_core::{Event, Record};
use harness_session::{SessionHandle, remove_rewound_records};
use harness_tools::{
    Access, Project, Tool, ToolContext, ToolError, ToolOutput, get_schema, parse_args,
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::agent_state::AgentState;
use crate::project_history::{HistoryRequest, ProjectHistory};

const TOOL_NAME: &str = "Recall";
const MAX_MATCH_COUNT: usize = 40;
/// The length of the excerpt on each side of a match.
const EXCERPT_CONTEXT_LENGTH: usize = 150;
/// The value of `session` that selects all of the project's other sessions.
const ALL_SESSIONS: &str = "all";
const MAX_PAGE_BYTES: usize = 16_000;
/// The part of the output limit that is reserved for the notes after a page.
const NOTE_BYTES: usize = 200;
const DESCRIPTION: &str = "Look back at this conversation, including what was compacted. query finds \
    literal text and gives numbered snippets; seq gives that item whole.";
const HISTORY_DESCRIPTION: &str =
    "session=all searches this project's other sessions, of any agent; session=SELECTOR reads one.";

pub struct RecallTool {
    session: SessionHandle,
    project_history: Option<Arc<dyn ProjectHistory>>,
    description: String,
}

#[derive(Deserialize, JsonSchema)]
struct Args {
    query: Option<String>,
    seq: Option<u64>,
    session: Option<String>,
}

impl Args {
    /// Some models send an empty string for each optional argument.
    fn get_session(&self) -> Option<&str> {
        self.session.as_deref().filter(|text| !text.is_empty())
    }
}

#[derive(Debug, thiserror::Error)]
#[error("give query or seq")]
struct MissingQuery;

#[derive(Debug, thiserror::Error)]
#[error("this agent cannot read other sessions; omit session")]
struct UnavailableHistory;

impl RecallTool {
    /// Creates a tool that reads only the session of `agent`. Every subagent gets it, regardless of
    /// the tools in its definition.
    pub fn new(agent: &AgentState) -> Self {
        Self {
            session: agent.settings.store.get_session(&agent.session_id),
            project_history: None,
            description: DESCRIPTION.to_owned(),
        }
    }

    /// Like [`Self::new`], but the tool also reads the project's other sessions.
    pub fn with_project_history(agent: &AgentState) -> Self {
        let mut tool = Self::new(agent);
        if let Some(history) = &agent.settings.project_history {
            tool.project_history = Some(Arc::clone(history));
            tool.description = format!("{DESCRIPTION} {HISTORY_DESCRIPTION}");
        }
        tool
    }

    fn query_history(
        &self,
        selector: &str,
        args: &Args,
        context: &mut ToolContext<'_>,
    ) -> Result<(), ToolError> {
        let Some(history) = &self.project_history else {
            return Err(ToolError::from_invalid_arguments(UnavailableHistory));
        };
        // Another agent's calls can quote a file that a rule keeps from this model.
        let omits_tool_text = context.policy.has_read_restrictions();
        let max_bytes = context.max_output_bytes.saturating_sub(NOTE_BYTES);
        let request = HistoryRequest {
            selector: (selector != ALL_SESSIONS).then_some(selector),
            query: args.query.as_deref().filter(|text| !text.is_empty()),
            offset: usize::try_from(args.seq.unwrap_or(0)).unwrap_or(usize::MAX),
            max_bytes: max_bytes.min(MAX_PAGE_BYTES),
            calling_session_id: self.session.get_id(),
            omits_tool_text,
            masker: context.masker,
            cancellation: context.cancellation,
        };
        let page = history.query_history(request).map_err(ToolError::Failed)?;
        let output = &mut context.output;
        write!(output, "{page}")?;
        if let Some(offset) = page.get("next_offset") {
            write!(output, "\n[there is more; repeat with seq {offset}]")?;
        }
        if omits_tool_text {
            write!(
                output,
                "\n[calls and results are omitted, because a rule restricts Read]"
            )?;
        }
        Ok(())
    }
}

impl Tool for RecallTool {
    fn get_name(&self) -> &str {
        TOOL_NAME
    }

    fn get_summary(&self) -> &str {
        "Look back through this conversation"
    }

    fn get_description(&self) -> &str {
        &self.description
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        let mut schema = get_schema!(Args);
        if self.project_history.is_none() {
            schema.to_mut()["properties"]["session"]["x-hidden"] = true.into();
        }
        schema
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        let args: Args = parse_args(args)?;
        if args.query.is_none() && args.seq.is_none() && args.get_session().is_none() {
            return Err(ToolError::from_invalid_arguments(MissingQuery));
        }
        Ok(Access::None)
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args = parse_args(args)?;
        if let Some(selector) = args.get_session() {
            self.query_history(selector, &args, context)?;
            return Ok(ToolOutput::default());
        }
        let mut records = Vec::new();
        self.session
            .visit_records(|record| records.push(record))
            .map_err(ToolError::from_failure)?;
        let matches = find_matches(&remove_rewound_records(records, u64::MAX), &args);
        let suffix = match matches.len() {
            0 => "Nothing found",
            1..=MAX_MATCH_COUNT => "",
            _ => "\n[there is more; narrow the query]",
        };
        write!(context.output, "{}{suffix}", matches.join("\n"))?;
        Ok(ToolOutput::default())
    }
}

/// Returns the full text of the record `args.seq`, and an excerpt of each record that contains
/// `args.query`, up to one more than [`MAX_MATCH_COUNT`].
fn find_matches(records: &[Record], args: &Args) -> Vec<String> {
    let folded_query = args.query.as_deref().map_or_default(fold_case);
    let mut matches = Vec::new();
    for Record { seq, event, .. } in records {
        // Earlier searches contain their own queries and results.
        if is_recall_event(event) {
            continue;
        }
        let Some((role, text)) = event.get_searchable_text() else {
            continue;
        };
        let displayed_text = if args.seq == Some(*seq) {
            Some(&*text)
        } else if !folded_query.is_empty() && matches.len() <= MAX_MATCH_COUNT {
            find_match_context(&text, &folded_query, EXCERPT_CONTEXT_LENGTH)
        } else {
            None
        };
        if let Some(displayed_text) = displayed_text {
            matches.push(format!(
                "[seq {seq}, {}] {displayed_text}",
                role.get_title()
            ));
        }
    }
    matches
}

fn is_recall_event(event: &Event) -> bool {
    match event {
        Event::ToolInvoked { name, .. } | Event::ToolCompleted { name, .. } => name == TOOL_NAME,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::test_support::{create_prompt_event, create_records};

    fn search_records(args: &Value) -> Vec<String> {
        let records = create_records([
            create_prompt_event("Use Tabs"),
            Event::from_tool_result(TOOL_NAME, "call", "tabs".into(), true),
            create_prompt_event("other"),
        ]);
        find_matches(&records, &parse_args(args).unwrap())
    }

    #[test]
    fn query_ignores_case_and_earlier_searches() {
        let matches = search_records(&json!({"query": "TABS"}));
        assert_eq!(matches, ["[seq 1, Person] Use Tabs"]);
    }

    #[test]
    fn seq_selects_one_record() {
        assert_eq!(
            search_records(&json!({"seq": 3})),
            ["[seq 3, Person] other"]
        );
    }
}
