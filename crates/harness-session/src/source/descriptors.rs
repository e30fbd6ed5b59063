//! Lists the sessions of a store, and their subagents, as descriptors.

use std::collections::HashSet;
use std::iter;

use super::interface::{DescriptorIterator, SessionDescriptor, SessionMetadata};
use super::known_store::KnownStore;
use crate::documents::summary::SessionSummary;
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::names::SessionFile;
use crate::problem::Problem;
use crate::store::Store;

/// Describes `session` by its `file`. The path is in the store, even if only the backup has the
/// file.
pub fn describe_session_file(session: &SessionHandle, file: SessionFile) -> SessionDescriptor {
    let id = session.get_id().as_str();
    let descriptor = SessionDescriptor::from_path(id, session.get_path(file));
    if descriptor.fingerprint.is_some() {
        return descriptor;
    }
    SessionDescriptor {
        path: descriptor.path,
        ..SessionDescriptor::from_path(id, session.find_path(file))
    }
}

/// The ids of the logs and directories in a store and its backup. Listing them once is faster than
/// testing for the files of each session.
#[derive(Default)]
struct StoreEntries {
    log_ids: HashSet<String>,
    directory_ids: HashSet<String>,
}

impl StoreEntries {
    fn from_store(store: &Store) -> Self {
        let mut entries = Self::default();
        for directory in store.get_storage().list_directories() {
            for entry in disk::iter_readable_entries(&directory) {
                let Ok(name) = entry.file_name().into_string() else {
                    continue;
                };
                if let Some(id) = name.strip_suffix(SessionFile::Log.get_suffix()) {
                    entries.log_ids.insert(id.to_owned());
                }
                if entry.file_type().is_ok_and(|file_type| file_type.is_dir()) {
                    entries.directory_ids.insert(name);
                }
            }
        }
        entries
    }
}

pub fn iter_descriptors(known_store: &KnownStore) -> DescriptorIterator<'_> {
    let store = &known_store.store;
    let listing = match store.list_sessions() {
        Ok(listing) => listing,
        Err(error) => {
            return Box::new(iter::once(Err(Problem::from_read_error(
                store.get_directory(),
                error,
            ))));
        }
    };
    let problems = listing.corrupt_sessions.into_iter().map(|corrupt_session| {
        Problem::from_read_error(corrupt_session.path, corrupt_session.reason)
    });
    let entries = StoreEntries::from_store(store);
    let cwd = known_store.project_root.display().to_string();
    let descriptors = listing.sessions.into_iter().flat_map(move |summary| {
        let session = store.get_session(&summary.session_id);
        let descriptor = describe_listed_session(&session, summary, &entries, &cwd);
        let mut subagents = Vec::new();
        if !descriptor.lacks_auxiliary_directory {
            subagents = describe_subagents(&session, Some(&cwd));
        }
        iter::once(descriptor).chain(subagents)
    });
    Box::new(problems.map(Err).chain(descriptors.map(Ok)))
}

fn describe_listed_session(
    session: &SessionHandle,
    summary: SessionSummary,
    entries: &StoreEntries,
    cwd: &str,
) -> SessionDescriptor {
    let id = session.get_id().as_str();
    let file = if entries.log_ids.contains(id) {
        SessionFile::Log
    } else {
        SessionFile::Document
    };
    SessionDescriptor {
        metadata: SessionMetadata {
            title: summary.label,
            cwd: Some(cwd.to_owned()),
            updated_ms: Some(summary.timestamps.updated_at_ms),
            sort_key_ms: summary.sort_key_ms,
            ..SessionMetadata::default()
        },
        lacks_auxiliary_directory: !entries.directory_ids.contains(id),
        ..describe_session_file(session, file)
    }
}

/// Describes the subagents of `session`, which ran in `cwd`.
pub fn describe_subagents(session: &SessionHandle, cwd: Option<&str>) -> Vec<SessionDescriptor> {
    let mut descriptors = Vec::new();
    for path in session.list_auxiliary_files().unwrap_or_default() {
        if let Some(child_id) = SessionFile::Log.parse_session_id_from_path(&path) {
            let mut descriptor = SessionDescriptor::from_path(child_id.as_str(), path);
            descriptor.metadata.cwd = cwd.map(String::from);
            descriptor.metadata.is_subagent = true;
            descriptors.push(descriptor);
        }
    }
    descriptors
}

/// Removes repeated subagents from `discovery`. A fork or an import contains copies of its parent's
/// subagents under the same ids. Those are moved to the end, so that the original is the one kept.
pub fn deduplicate_subagents(discovery: DescriptorIterator<'_>) -> DescriptorIterator<'_> {
    let mut discovery = discovery.fuse();
    let mut copies = Vec::new();
    let originals_first = iter::from_fn(move || {
        for result in discovery.by_ref() {
            match result {
                Ok(descriptor) if is_copied_subagent(&descriptor) => copies.push(descriptor),
                result => return Some(result),
            }
        }
        copies.pop().map(Ok)
    });
    let mut seen_subagents = HashSet::new();
    Box::new(originals_first.filter(move |result| match result {
        Ok(descriptor) if descriptor.metadata.is_subagent => {
            seen_subagents.insert((descriptor.id.clone(), descriptor.size_bytes))
        }
        _ => true,
    }))
}

/// Whether `descriptor` is a subagent in the directory of a session that did not start it.
fn is_copied_subagent(descriptor: &SessionDescriptor) -> bool {
    if !descriptor.metadata.is_subagent {
        return false;
    }
    let id = descriptor.get_session_id();
    let containing_id = descriptor
        .path
        .parent()
        .and_then(|directory| SessionFile::Directory.parse_session_id_from_path(directory));
    match (containing_id, id.get_parent_call_seq()) {
        (Some(containing_id), Some(call_seq)) => containing_id.create_child_id(call_seq) != id,
        _ => false,
    }
}
