//! The `transcript-*` commands that examine turn indexes.

use harness_app::App;
use harness_app::operations::transcript::{IndexQuery, query_indexes};

use crate::args::selection::{AnyAgentSessionArg, SessionListLimitArgs, SessionTurnArgs};
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::ui::Ui;

#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum IndexCommand {
    /// Print whether a turn index is present
    #[command(name = "transcript-turn-exists")]
    TurnExists(SessionTurnArgs),
    /// Count the entries
    #[command(name = "transcript-entry-count")]
    EntryCount(AnyAgentSessionArg),
    /// Print whether there are any entries
    #[command(name = "transcript-has-entries")]
    HasEntries(AnyAgentSessionArg),
    /// List the indexes that are present
    #[command(name = "transcript-turn-indexes")]
    TurnIndexes(SessionListLimitArgs),
    /// Print the lowest and highest index
    #[command(name = "transcript-turn-index-range")]
    TurnIndexRange(AnyAgentSessionArg),
    /// Print whether any index is missing
    #[command(name = "transcript-has-turn-gaps")]
    HasTurnGaps(AnyAgentSessionArg),
    /// List the missing indexes
    #[command(name = "transcript-missing-turn-indexes")]
    MissingTurnIndexes(SessionListLimitArgs),
    /// Count the missing indexes
    #[command(name = "transcript-missing-turn-count")]
    MissingTurnCount(AnyAgentSessionArg),
    /// Print the fraction of indexes that are present
    #[command(name = "transcript-turn-density")]
    TurnDensity(AnyAgentSessionArg),
    /// List the gaps, which are runs of missing indexes
    #[command(name = "transcript-gap-ranges")]
    GapRanges(SessionListLimitArgs),
    /// Count the gaps
    #[command(name = "transcript-gap-count")]
    GapCount(AnyAgentSessionArg),
    /// Print the longest gap
    #[command(name = "transcript-largest-gap")]
    LargestGap(AnyAgentSessionArg),
    /// Print the shortest gap
    #[command(name = "transcript-smallest-gap")]
    SmallestGap(AnyAgentSessionArg),
}

pub fn run_index_command(ui: &Ui, app: &App, command: IndexCommand) -> CommandResult {
    let print_result = |session: AnyAgentSessionArg, query: IndexQuery| {
        ui.print_json(&query_indexes(app, &session.selector, query, ui)?)?;
        Ok(ExitStatus::Success)
    };
    match command {
        IndexCommand::TurnExists(args) => {
            print_result(args.session, IndexQuery::TurnExists(args.turn))
        }
        IndexCommand::EntryCount(session) => print_result(session, IndexQuery::EntryCount),
        IndexCommand::HasEntries(session) => print_result(session, IndexQuery::HasEntries),
        IndexCommand::TurnIndexes(args) => print_result(
            args.session,
            IndexQuery::PresentIndexes(args.list_limit.into()),
        ),
        IndexCommand::TurnIndexRange(session) => print_result(session, IndexQuery::IndexRange),
        IndexCommand::HasTurnGaps(session) => print_result(session, IndexQuery::HasGaps),
        IndexCommand::MissingTurnIndexes(args) => print_result(
            args.session,
            IndexQuery::MissingIndexes(args.list_limit.into()),
        ),
        IndexCommand::MissingTurnCount(session) => print_result(session, IndexQuery::MissingCount),
        IndexCommand::TurnDensity(session) => print_result(session, IndexQuery::Density),
        IndexCommand::GapRanges(args) => {
            print_result(args.session, IndexQuery::Gaps(args.list_limit.into()))
        }
        IndexCommand::GapCount(session) => print_result(session, IndexQuery::GapCount),
        IndexCommand::LargestGap(session) => print_result(session, IndexQuery::LargestGap),
        IndexCommand::SmallestGap(session) => print_result(session, IndexQuery::SmallestGap),
    }
}
