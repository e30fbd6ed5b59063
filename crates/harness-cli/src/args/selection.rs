//! Arguments that select sessions, agents, or part of a list.

use clap::builder::PossibleValuesParser;
use harness_app::list_agent_names;
use harness_app::operations::scan::SessionCriteria;
use harness_session::ListLimit;

use super::values::{parse_count, parse_timestamp};

// Selects a session of any agent.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct AnyAgentSessionArg {
    /// `latest`, a label, an id or six characters from either end of one, AGENT:ID, or a path
    pub selector: String,
}

// Selects a session in this store.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct LocalSessionArg {
    /// `latest`, a label, an id or six characters from either end of one
    pub selector: String,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct AgentArg {
    /// Only this agent's sessions
    #[arg(long, value_parser = PossibleValuesParser::new(list_agent_names()))]
    agent: Option<String>,
}

impl AgentArg {
    pub fn get_name(&self) -> Option<&str> {
        self.agent.as_deref()
    }
}

// Selects the sessions that a command reads with `--all`.
#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct SessionFilterArgs {
    #[command(flatten)]
    pub agent: AgentArg,
    /// Only this project's sessions
    #[arg(long)]
    here: bool,
    /// Only events since this time: an age such as 7d, or a date
    #[arg(long, value_name = "WHEN", value_parser = parse_timestamp)]
    since: Option<u64>,
}

impl SessionFilterArgs {
    pub fn to_criteria(&self) -> SessionCriteria {
        SessionCriteria {
            since_ms: self.since,
            is_project_only: self.here,
            includes_subagents: true,
            limit: None,
        }
    }
}

#[derive(Clone, Copy, Debug, clap::Args)]
#[group(multiple = false)]
pub struct ListLimitArgs {
    /// Keep the first N
    #[arg(long, value_name = "N", value_parser = parse_count)]
    limit: Option<usize>,
    /// Keep the last N
    #[arg(long, value_name = "N", value_parser = parse_count)]
    tail: Option<usize>,
}

impl From<ListLimitArgs> for ListLimit {
    fn from(args: ListLimitArgs) -> Self {
        match (args.limit, args.tail) {
            (Some(count), _) => Self::First(count),
            (None, Some(count)) => Self::Last(count),
            (None, None) => Self::All,
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct SessionListLimitArgs {
    #[command(flatten)]
    pub session: AnyAgentSessionArg,
    #[command(flatten)]
    pub list_limit: ListLimitArgs,
}

#[derive(Debug, clap::Args)]
pub struct LabelArgs {
    #[command(flatten)]
    pub session: LocalSessionArg,
    /// The new label
    pub label: String,
}

#[derive(Debug, clap::Args)]
pub struct SessionTurnArgs {
    #[command(flatten)]
    pub session: AnyAgentSessionArg,
    /// A turn index
    #[arg(long, value_name = "INDEX")]
    pub turn: u64,
}
