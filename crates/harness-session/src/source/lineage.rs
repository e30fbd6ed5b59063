//! Finds the sessions that share history: forks, copies and their origins.

use std::collections::HashSet;

use harness_core::{Event, SessionId};
use memchr::memmem::Finder;

use super::known_store::KnownStore;
use crate::error::Result;
use crate::handle::SessionHandle;
use crate::log::line::LogLine;

/// The event types that record where the turns of a session came from.
const ORIGIN_EVENT_TYPES: [&str; 4] = [
    "Imported",
    "SessionForked",
    "SessionResumed",
    "SessionStarted",
];
/// The `type` key is within this many bytes from the start of a line.
const MAX_ENVELOPE_BYTES: usize = 1024;

/// A session that shares history with another.
#[derive(Debug)]
pub struct RelatedSession<'a> {
    /// The store that contains the session.
    pub known_store: &'a KnownStore,
    /// Its id in that store.
    pub session_id: SessionId,
}

struct Candidate<'a> {
    session: RelatedSession<'a>,
    ancestor_ids: HashSet<String>,
}

pub fn find_related_sessions<'a>(
    known_stores: &'a [KnownStore],
    id: &SessionId,
) -> Vec<RelatedSession<'a>> {
    let mut candidates = Vec::new();
    for known_store in known_stores {
        let Ok(listing) = known_store.store.list_sessions() else {
            continue;
        };
        for summary in listing.sessions {
            candidates.push(Candidate {
                ancestor_ids: list_ancestor_ids(
                    &known_store.store.get_session(&summary.session_id),
                ),
                session: RelatedSession {
                    known_store,
                    session_id: summary.session_id,
                },
            });
        }
    }
    let mut related_ids = HashSet::from([id.to_string()]);
    let mut related_sessions = Vec::new();
    while let Some(index) = candidates
        .iter()
        .position(|candidate| !candidate.ancestor_ids.is_disjoint(&related_ids))
    {
        let candidate = candidates.remove(index);
        related_ids.extend(candidate.ancestor_ids);
        related_sessions.push(candidate.session);
    }
    related_sessions
}

/// Returns the id of `session`, and the id or selector of each session whose history it contains.
fn list_ancestor_ids(session: &SessionHandle) -> HashSet<String> {
    let mut ancestor_ids = HashSet::from([session.get_id().to_string()]);
    // Ignore errors: an unreadable log has no known ancestors.
    drop(visit_origin_events(session, |event| {
        let ancestor_id = match &event {
            Event::SessionStarted { session_id, .. } => session_id.as_str(),
            Event::SessionForked { forked_from, .. } => forked_from.as_str(),
            Event::Imported(import) => import.source_selector.trim_prefix("harness:"),
            _ => return,
        };
        ancestor_ids.insert(ancestor_id.to_owned());
    }));
    ancestor_ids
}

/// Visits the events of [`ORIGIN_EVENT_TYPES`], and parses no other line. The `usage_records` of
/// an import can be empty.
pub fn visit_origin_events(session: &SessionHandle, mut visit: impl FnMut(Event)) -> Result<()> {
    let Some(log) = session.open_log()? else {
        return Ok(());
    };
    let finders =
        ORIGIN_EVENT_TYPES.map(|name| Finder::new(&format!(r#""type":"{name}""#)).into_owned());
    log.visit_raw_lines(|bytes| {
        let envelope = &bytes[..bytes.len().min(MAX_ENVELOPE_BYTES)];
        if finders.iter().any(|finder| finder.find(envelope).is_some())
            && let Some(Ok(line)) = LogLine::parse_line_without_imported_usage(bytes)
        {
            visit(line.record.event);
        }
    })
}
