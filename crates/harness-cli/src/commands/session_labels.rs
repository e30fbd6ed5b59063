//! `harness session-labels`: lists the sessions that have a label.

use harness_app::App;
use harness_app::operations::listing::SessionFilter;

use super::session_list::{JsonRowLayout, print_session_list};
use crate::args::selection::ListLimitArgs;
use crate::command_error::CommandResult;
use crate::ui::Ui;

pub fn run_session_labels(ui: &Ui, app: &App, args: &ListLimitArgs) -> CommandResult {
    let window = (*args).into();
    print_session_list(
        ui,
        app,
        SessionFilter::Labelled,
        window,
        JsonRowLayout::LabelFirst,
    )
}
