//! Stores the usage of the turns that a hand-off copied, for which the target format has no field.
//!
//! Each written session has one file in the user's state directory.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::{ImportedUsage, SessionId};
use harness_os::files::{create_private_directories, create_private_open_options};
use harness_session::{BoundedRead, SessionDescriptor};

use crate::agent::ExternalAgent;

const DIRECTORY_NAME: &str = "handoffs";

fn get_usage_path(state_directory: &Path, agent: ExternalAgent, session_id: &SessionId) -> PathBuf {
    let file_name = format!("{}-{session_id}.json", agent.get_name());
    state_directory.join(DIRECTORY_NAME).join(file_name)
}

/// Stores the `usage_records` of a session that was written for `agent`. Fails if they are already
/// stored.
pub fn save_imported_usage(
    state_directory: &Path,
    agent: ExternalAgent,
    session_id: &SessionId,
    usage_records: &[ImportedUsage],
) -> io::Result<()> {
    create_private_directories(&state_directory.join(DIRECTORY_NAME))?;
    let path = get_usage_path(state_directory, agent, session_id);
    let mut file = create_private_open_options().create_new(true).open(path)?;
    file.write_all(&serde_json::to_vec(usage_records)?)
}

/// The usage records that are stored in one state directory.
pub struct ImportedUsageFiles {
    state_directory: PathBuf,
    /// Listed at first use, because almost no session has a file.
    paths: OnceLock<HashSet<PathBuf>>,
}

impl ImportedUsageFiles {
    pub fn new(state_directory: PathBuf) -> Self {
        Self {
            state_directory,
            paths: OnceLock::new(),
        }
    }

    /// Returns the file of a session, or `None` if no hand-off wrote the session.
    pub fn find_path(&self, agent: ExternalAgent, session: &SessionDescriptor) -> Option<&PathBuf> {
        let paths = self.paths.get_or_init(|| {
            let entries = fs::read_dir(self.state_directory.join(DIRECTORY_NAME));
            let readable_entries = entries.into_iter().flatten().flatten();
            readable_entries.map(|entry| entry.path()).collect()
        });
        if paths.is_empty() {
            return None;
        }
        let session_id = session.get_session_id();
        paths.get(&get_usage_path(&self.state_directory, agent, &session_id))
    }

    /// Returns the stored usage records of a session, or `None` if no hand-off wrote it.
    pub fn load_records(
        &self,
        agent: ExternalAgent,
        session: &SessionDescriptor,
    ) -> Option<Vec<ImportedUsage>> {
        let path = self.find_path(agent, session)?;
        serde_json::from_slice(&DOCUMENT_LIMIT.read_file(path).ok()?).ok()
    }
}
