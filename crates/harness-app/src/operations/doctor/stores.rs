//! Checks that turns can be saved, and that the sessions of each known project can be listed.

use std::path::Path;

use harness_core::text::format_count;
use harness_os::files::find_unwritable_directory;
use harness_tools::quote_path_word;

use super::{Check, Subject};
use crate::app::App;

pub fn check_stores(app: &App) -> Vec<Check> {
    let environment = app.get_environment();
    let mut checks = Vec::new();
    let store_directory = environment.to_absolute_path(app.store.get_directory());
    if let Some(directory) = find_unwritable_directory(&store_directory) {
        let message = format!(
            "turns cannot be saved, because {} is not writable",
            directory.display()
        );
        let fix = format!(
            "{}, or `export HARNESS_HOME=~/harness`",
            format_mode_fix(directory)
        );
        checks.push(Check::from_error(Subject::Store, message, fix));
    }
    if let Some(state_directory) = environment.get_state_directory()
        && let Some(directory) = find_unwritable_directory(&state_directory)
    {
        let message = format!(
            "the store has no backup, because {} is not writable",
            directory.display()
        );
        checks.push(Check::from_warning(
            Subject::Store,
            message,
            format_mode_fix(directory),
        ));
    }

    let source = app.find_all_stores();
    let mut session_count = 0;
    for known_store in source.iter_stores() {
        let directory = quote_path_word(known_store.store.get_directory());
        let listing = match known_store.store.list_sessions() {
            Ok(listing) => listing,
            Err(error) => {
                let fix = format!("run `chmod -R u+rwX {directory}`");
                checks.push(Check::from_error(Subject::Store, error, fix));
                continue;
            }
        };
        session_count += listing.sessions.len();
        for session in listing.corrupt_sessions {
            let fix = format!("run `harness repair {} --store {directory}`", session.id);
            checks.push(Check::from_error(Subject::Store, session, fix));
        }
    }
    if checks.is_empty() {
        let sessions = format_count(session_count, "session");
        let message = format!("writable; {sessions} in all projects");
        checks.push(Check::from_success(Subject::Store, message));
    }
    checks
}

fn format_mode_fix(directory: &Path) -> String {
    format!("run `chmod u+rwx {}`", quote_path_word(directory))
}
