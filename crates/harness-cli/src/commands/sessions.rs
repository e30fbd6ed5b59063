//! `harness sessions`: lists the sessions in this store.

use harness_app::App;
use harness_app::operations::listing::SessionFilter;

use super::session_list::{JsonRowLayout, print_session_list};
use crate::args::selection::ListLimitArgs;
use crate::command_error::CommandResult;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct SessionsArgs {
    #[command(flatten)]
    list_limit: ListLimitArgs,
    /// Add each session's size, first prompt and fork origin
    #[arg(long)]
    long: bool,
}

pub fn run_sessions(ui: &Ui, app: &App, args: &SessionsArgs) -> CommandResult {
    let layout = if args.long {
        JsonRowLayout::LabelAndDetails
    } else {
        JsonRowLayout::LabelLast
    };
    print_session_list(ui, app, SessionFilter::All, args.list_limit.into(), layout)
}
