//! The `transcript-*` commands that print entries.

use harness_app::App;
use harness_app::operations::transcript::{EntryQuery, query_entries};

use crate::args::selection::{AnyAgentSessionArg, ListLimitArgs, SessionTurnArgs};
use crate::args::values::parse_count;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum EntryCommand {
    /// Print the last entries
    #[command(name = "transcript-tail")]
    Tail {
        #[command(flatten)]
        session: AnyAgentSessionArg,
        /// The maximum number of entries
        #[arg(long, value_name = "N", default_value = "10", value_parser = parse_count)]
        count: usize,
    },
    /// Print the entries that contain some text
    #[command(name = "transcript-find")]
    Find {
        #[command(flatten)]
        session: AnyAgentSessionArg,
        /// Literal text; case is ignored
        query: String,
        #[command(flatten)]
        list_limit: ListLimitArgs,
    },
    /// Print the entries from a turn index on
    #[command(name = "transcript-range")]
    Range {
        #[command(flatten)]
        session: AnyAgentSessionArg,
        /// Begin at the first index at or after this one
        #[arg(long, value_name = "INDEX")]
        start: u64,
        /// The maximum number of entries
        #[arg(long, value_name = "N", default_value = "10", value_parser = parse_count)]
        count: usize,
    },
    /// Print an entry with its neighbours
    #[command(name = "transcript-context")]
    Context {
        #[command(flatten)]
        center: SessionTurnArgs,
        /// The number of entries before it
        #[arg(long, value_name = "N", default_value = "2", value_parser = parse_count)]
        before: usize,
        /// The number of entries after it
        #[arg(long, value_name = "N", default_value = "2", value_parser = parse_count)]
        after: usize,
    },
    /// Print one entry
    #[command(name = "transcript-turn-show")]
    TurnShow(SessionTurnArgs),
    /// Print the first entry
    #[command(name = "transcript-first-turn")]
    FirstTurn(AnyAgentSessionArg),
    /// Print the last entry
    #[command(name = "transcript-last-turn")]
    LastTurn(AnyAgentSessionArg),
}

pub fn run_entry_command(ui: &Ui, app: &App, command: EntryCommand) -> CommandResult {
    let print_entries = |session: AnyAgentSessionArg, query: EntryQuery| {
        ui.print_json(&query_entries(app, &session.selector, &query, ui)?)?;
        Ok(ExitStatus::Success)
    };
    match command {
        EntryCommand::Tail { session, count } => print_entries(session, EntryQuery::Tail { count }),
        EntryCommand::Find {
            session,
            query: text,
            list_limit,
        } => {
            let window = list_limit.into();
            print_entries(session, EntryQuery::Find { text, window })
        }
        EntryCommand::Range {
            session,
            start: start_index,
            count,
        } => print_entries(session, EntryQuery::Range { start_index, count }),
        EntryCommand::Context {
            center,
            before,
            after,
        } => {
            let query = EntryQuery::Context {
                turn_index: center.turn,
                before_count: before,
                after_count: after,
            };
            print_entries(center.session, query)
        }
        EntryCommand::TurnShow(args) => print_entries(args.session, EntryQuery::Turn(args.turn)),
        EntryCommand::FirstTurn(session) => print_entries(session, EntryQuery::First),
        EntryCommand::LastTurn(session) => print_entries(session, EntryQuery::Last),
    }
}
