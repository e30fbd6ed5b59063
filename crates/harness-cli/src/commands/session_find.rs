//! `harness session-find`: lists the sessions with a prompt that contains some text.

use harness_app::App;
use harness_app::operations::listing::SessionFilter;

use super::session_list::{JsonRowLayout, print_session_list};
use crate::args::selection::ListLimitArgs;
use crate::command_error::CommandResult;
use crate::ui::Ui;

#[derive(Debug, clap::Args)]
pub struct SessionFindArgs {
    /// Literal text; case is ignored
    query: String,
    #[command(flatten)]
    list_limit: ListLimitArgs,
}

pub fn run_session_find(ui: &Ui, app: &App, args: &SessionFindArgs) -> CommandResult {
    let filter = SessionFilter::PromptContains(&args.query);
    print_session_list(
        ui,
        app,
        filter,
        args.list_limit.into(),
        JsonRowLayout::NoLabel,
    )
}
