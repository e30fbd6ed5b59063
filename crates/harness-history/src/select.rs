//! Resolves the selector `AGENT:ID` to one session.

use std::path::Path;

use harness_session::{SessionDescriptor, Source, matches_id_fragment};
use itertools::Itertools;

use crate::catalog::Catalog;
use crate::source_session::SourceSession;

const MAX_LISTED_CANDIDATE_COUNT: usize = 10;
/// Kimi's session ids start with this, and a selector may omit it.
const OPTIONAL_ID_PREFIX: &str = "session_";

/// The part of a selector after `AGENT:`.
#[derive(Clone, Copy, Debug)]
pub enum SessionRequest<'a> {
    /// The newest session that ran in a project.
    Latest {
        /// The root directory of the project.
        project: &'a Path,
    },
    /// The session whose id equals, starts with or ends with this text.
    IdFragment(&'a str),
}

/// A selector that does not identify exactly one session.
#[derive(Debug, thiserror::Error)]
pub enum SelectError {
    /// No id matches.
    #[error("session not found: {selector}")]
    NotFound {
        /// The complete selector.
        selector: String,
    },
    /// The agent has no session in the project.
    #[error("session not found: {agent}:latest in this project")]
    NoSessionInProject {
        /// The name of the agent.
        agent: &'static str,
    },
    /// Several sessions match.
    #[error(
        "ambiguous session selector: {selector:?} matches {} sessions: {}",
        .candidates.len(),
        .candidates.iter().take(MAX_LISTED_CANDIDATE_COUNT).join(", ")
    )]
    Ambiguous {
        /// The complete selector.
        selector: String,
        /// The ids of the sessions, or their paths if the ids are equal.
        candidates: Vec<String>,
    },
}

/// Returns the one session of `source` that `request` identifies.
pub fn find_session<'a>(
    source: &'a dyn Source,
    request: SessionRequest<'_>,
) -> Result<SourceSession<'a>, SelectError> {
    match request {
        SessionRequest::Latest { project } => Catalog::new([source])
            .find_latest_session(project)
            .ok_or(SelectError::NoSessionInProject {
                agent: source.get_agent(),
            }),
        SessionRequest::IdFragment(id_fragment) => Ok(SourceSession::new(
            source,
            find_descriptor_by_id(source, id_fragment)?,
        )),
    }
}

fn find_descriptor_by_id(
    source: &dyn Source,
    id_fragment: &str,
) -> Result<SessionDescriptor, SelectError> {
    let selector = format!("{}:{id_fragment}", source.get_agent());
    let mut matches: Vec<_> = source
        .list_sessions()
        .flatten()
        .filter(|descriptor| matches_descriptor(descriptor, id_fragment))
        .collect();
    let has_exact_match = matches
        .iter()
        .any(|descriptor| descriptor.id == id_fragment);
    if has_exact_match {
        matches.retain(|descriptor| descriptor.id == id_fragment);
    }
    matches.sort_by_key(|descriptor| descriptor.size_bytes);
    if let [smallest_match, _, ..] = &matches[..] {
        if !has_exact_match {
            let candidates = matches
                .into_iter()
                .map(|descriptor| descriptor.id)
                .collect();
            return Err(SelectError::Ambiguous {
                selector,
                candidates,
            });
        }
        if source.copies_diverge() && !smallest_match.metadata.is_subagent {
            let candidates = matches
                .iter()
                .map(|descriptor| descriptor.path.display().to_string())
                .collect();
            return Err(SelectError::Ambiguous {
                selector,
                candidates,
            });
        }
    }
    // The remaining matches are copies of one session, and the largest is complete.
    matches.pop().ok_or(SelectError::NotFound { selector })
}

fn matches_descriptor(descriptor: &SessionDescriptor, id_fragment: &str) -> bool {
    // The id of a subagent ends with the id of its parent, so its suffix must not match.
    let allows_suffix = !descriptor.metadata.is_subagent;
    let unprefixed_id = descriptor.id.trim_prefix(OPTIONAL_ID_PREFIX);
    let allows_unprefixed_suffix = false;
    matches_id_fragment(&descriptor.id, id_fragment, allows_suffix)
        || matches_id_fragment(unprefixed_id, id_fragment, allows_unprefixed_suffix)
}
