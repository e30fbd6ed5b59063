//! Finds the session that a selector matches.

use std::sync::Arc;

use harness_core::SessionId;

use super::scan::{Listing, list_sessions};
use crate::documents::state::SessionState;
use crate::error::{CorruptSession, Error, Result};
use crate::handle::SessionHandle;
use crate::selector::{MIN_ID_FRAGMENT_LENGTH, Selector, matches_id_fragment};
use crate::storage::Storage;

/// Whether the caller will read or modify a resolved session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    /// `latest` skips corrupt sessions.
    Read,
    /// `latest` fails if a corrupt session may be newer.
    Change,
}

/// The result of resolving a selector.
#[derive(Clone, Debug)]
pub struct SelectorResolution {
    /// The matching session.
    pub id: SessionId,
    /// The other sessions that were unreadable, and so might also have matched.
    pub corrupt_sessions: Vec<CorruptSession>,
}

pub fn resolve_selector(
    storage: &Arc<Storage>,
    selector: &Selector,
    access_mode: AccessMode,
) -> Result<SelectorResolution> {
    if let Selector::Text(text) = selector
        && let Ok(id) = text.parse()
    {
        let session = SessionHandle::new(storage, &id);
        if session.is_stored() && !session.is_unrelated_file() {
            return Ok(SelectorResolution {
                id,
                corrupt_sessions: Vec::new(),
            });
        }
    }
    let resolver = Resolver {
        storage,
        listing: list_sessions(storage)?,
    };
    let matching_id = match selector {
        Selector::Latest => resolver.find_latest(access_mode)?,
        Selector::Label(label) => resolver.find_by_label(label)?,
        Selector::Text(text) => resolver.find_by_text(text)?,
        // A label may contain a colon.
        Selector::Agent { .. } => resolver.find_by_text(&selector.to_string())?,
    };
    let id = matching_id.ok_or_else(|| Error::NotFound(selector.to_string()))?;
    let mut corrupt_sessions = resolver.listing.corrupt_sessions;
    corrupt_sessions.retain(|corrupt_session| corrupt_session.id != id);
    Ok(SelectorResolution {
        id,
        corrupt_sessions,
    })
}

struct Resolver<'a> {
    storage: &'a Arc<Storage>,
    listing: Listing,
}

impl Resolver<'_> {
    fn find_latest(&self, access_mode: AccessMode) -> Result<Option<SessionId>> {
        let newest_summary = self.listing.sessions.first();
        for corrupt_session in &self.listing.corrupt_sessions {
            let blocks_resolution = match newest_summary {
                Some(newest_summary) => {
                    access_mode == AccessMode::Change
                        && SessionHandle::new(self.storage, &corrupt_session.id)
                            .read_last_event_ms()
                            .is_none_or(|last_event_ms| {
                                last_event_ms >= newest_summary.timestamps.updated_at_ms
                            })
                }
                None => true,
            };
            if blocks_resolution {
                return Err(Error::LatestUnknown(corrupt_session.clone()));
            }
        }
        Ok(newest_summary.map(|summary| summary.session_id.clone()))
    }

    fn find_by_text(&self, text: &str) -> Result<Option<SessionId>> {
        match self.find_by_label(text.trim())? {
            Some(id) => Ok(Some(id)),
            None => self.find_by_id_fragment(text),
        }
    }

    /// Finds the one session with `label`. If no readable session has `label`, the logs of the
    /// corrupt ones are searched.
    fn find_by_label(&self, label: &str) -> Result<Option<SessionId>> {
        let mut candidates: Vec<_> = self
            .listing
            .sessions
            .iter()
            .filter(|summary| summary.label.as_deref() == Some(label))
            .map(|summary| summary.session_id.clone())
            .collect();
        if candidates.is_empty() {
            let has_label = |id: &&SessionId| self.read_logged_label(id).as_deref() == Some(label);
            candidates.extend(self.iter_corrupt_ids().filter(has_label).cloned());
        }
        if candidates.len() > 1 {
            return Err(Error::AmbiguousLabel {
                label: label.to_owned(),
                candidates,
            });
        }
        Ok(candidates.pop())
    }

    fn find_by_id_fragment(&self, fragment: &str) -> Result<Option<SessionId>> {
        if fragment.len() < MIN_ID_FRAGMENT_LENGTH {
            return Ok(None);
        }
        let readable_ids = self
            .listing
            .sessions
            .iter()
            .map(|summary| &summary.session_id);
        let mut candidates: Vec<_> = readable_ids
            .chain(self.iter_corrupt_ids())
            .filter(|id| matches_id_fragment(id.as_str(), fragment, /* allows_suffix */ true))
            .cloned()
            .collect();
        if candidates.len() > 1 {
            return Err(Error::AmbiguousId {
                selector: fragment.to_owned(),
                candidates,
            });
        }
        Ok(candidates.pop())
    }

    fn iter_corrupt_ids(&self) -> impl Iterator<Item = &SessionId> {
        self.listing
            .corrupt_sessions
            .iter()
            .map(|corrupt_session| &corrupt_session.id)
    }

    fn read_logged_label(&self, id: &SessionId) -> Option<String> {
        let log = SessionHandle::new(self.storage, id).open_log().ok()??;
        SessionState::from_log(id, &log).ok()?.document.label
    }
}
