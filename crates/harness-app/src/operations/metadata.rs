//! Labels and pins a session.

use harness_core::SessionId;
use harness_session::{AccessMode, operations};
use serde::Serialize;

use crate::app::App;
use crate::diagnostic::DiagnosticSink;
use crate::error::Result;
use crate::selector::resolve_local_session;

/// A change to a session's label or pin.
#[derive(Clone, Copy, Debug)]
pub enum MetadataChange<'a> {
    /// Sets the label.
    Rename(&'a str),
    /// Replaces an existing label with a different one.
    Retag(&'a str),
    /// Removes an existing label.
    Unlabel,
    /// Protects the session from pruning.
    Pin,
    /// Removes that protection.
    Unpin,
}

/// The result of the corresponding [`MetadataChange`].
#[derive(Debug, Serialize)]
#[serde(untagged)]
#[expect(missing_docs, reason = "the fields are documented JSON keys")]
pub enum MetadataReport {
    Renamed {
        renamed_session_id: SessionId,
        applied_label: String,
    },
    Retagged {
        retagged_session_id: SessionId,
        previous_label: String,
        applied_label: String,
    },
    Unlabeled {
        unlabeled_session_id: SessionId,
        removed_label: String,
    },
    Pinned {
        pinned_session_id: SessionId,
        pinned: bool,
    },
    Unpinned {
        unpinned_session_id: SessionId,
        pinned: bool,
    },
}

/// Applies `change` to a session in this store. A change without effect is an error, except for
/// [`MetadataChange::Rename`].
pub fn change_metadata(
    app: &App,
    selector: &str,
    change: MetadataChange<'_>,
    diagnostics: &dyn DiagnosticSink,
) -> Result<MetadataReport> {
    let session = resolve_local_session(app, selector, AccessMode::Change, diagnostics)?;
    let id = session.get_id().clone();
    let author = &app.author;
    Ok(match change {
        MetadataChange::Rename(label) => MetadataReport::Renamed {
            renamed_session_id: id,
            applied_label: operations::rename_session(&session, author, label)?,
        },
        MetadataChange::Retag(label) => {
            let label_change = operations::retag_session(&session, author, label)?;
            MetadataReport::Retagged {
                retagged_session_id: id,
                previous_label: label_change.previous_label,
                applied_label: label_change.label,
            }
        }
        MetadataChange::Unlabel => MetadataReport::Unlabeled {
            unlabeled_session_id: id,
            removed_label: operations::remove_label(&session, author)?,
        },
        MetadataChange::Pin => {
            operations::set_pinned(&session, author, true)?;
            MetadataReport::Pinned {
                pinned_session_id: id,
                pinned: true,
            }
        }
        MetadataChange::Unpin => {
            operations::set_pinned(&session, author, false)?;
            MetadataReport::Unpinned {
                unpinned_session_id: id,
                pinned: false,
            }
        }
    })
}
