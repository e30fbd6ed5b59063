//! Reads opencode sessions: two generations of SQLite tables, and the JSON files that preceded
//! them.

mod database;
mod messages;
mod storage;

use std::collections::HashSet;
use std::path::Path;

use harness_core::Variables;
use harness_session::{DescriptorIterator, Problem, SessionDescriptor};

use super::format::{SearchGranularity, SessionFormat};
use super::sqlite::is_database;
use crate::emitter::RecordEmitter;
use crate::files::iter_matching_paths;
use crate::home::{HomeLocation, HomeVariable};

pub const FORMAT: SessionFormat = SessionFormat {
    homes: &[HomeLocation::new(
        ".local/share/opencode",
        &[HomeVariable::new("XDG_DATA_HOME").with_subpath("opencode")],
    )],
    file_patterns: &[
        "opencode*.db",
        "storage/session/*/*.json",
        "storage/message/*/*.json",
        "storage/part/*/*.json",
    ],
    append_only_names: &[],
    session_directory_entries: &[],
    session_directories: &["storage"],
    discover_sessions,
    read_session,
    prompt_markers: &[],
    title_markers: &[],
    usage_markers: &[],
    search_granularity: SearchGranularity::Unfiltered,
    find_output_directory: None,
    incremental: None,
};

/// Names a database, as an absolute path or relative to the home.
const DATABASE_VARIABLE: &str = "OPENCODE_DB";
/// The start of the title that a session has until one is generated.
const PLACEHOLDER_TITLE_PREFIX: &str = "New session - ";

fn discover_sessions<'a>(home: &'a Path, variables: &Variables) -> DescriptorIterator<'a> {
    let configured_database = variables
        .get_path(DATABASE_VARIABLE)
        .map(|path| home.join(path));
    let database_sessions = configured_database
        .filter(|path| path.is_file())
        .into_iter()
        .chain(iter_matching_paths(home, "opencode*.db"))
        .flat_map(|path| match database::list_sessions(&path) {
            Ok(sessions) => sessions.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(Problem::from_read_error(&path, error))],
        });
    // A migration retains the old copy of a session, so only the first occurrence of an id is used.
    let mut listed_ids = HashSet::new();
    let sessions = database_sessions
        .chain(storage::iter_sessions(home))
        .filter(move |result| match result {
            Ok(descriptor) => listed_ids.insert(descriptor.id.clone()),
            Err(_) => true,
        })
        .map(|result| result.map(remove_placeholder_title));
    Box::new(sessions)
}

fn remove_placeholder_title(mut descriptor: SessionDescriptor) -> SessionDescriptor {
    descriptor
        .metadata
        .title
        .take_if(|title| title.starts_with(PLACEHOLDER_TITLE_PREFIX));
    descriptor
}

fn read_session(descriptor: &SessionDescriptor, emitter: &mut RecordEmitter<'_>) {
    if !is_database(&descriptor.path) {
        return storage::read_session(descriptor, emitter);
    }
    if let Err(error) = database::read_session(descriptor, emitter) {
        emitter.add_problem(Problem::from_read_error(&descriptor.path, error));
    }
}
