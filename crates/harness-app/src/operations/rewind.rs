//! Reverts a session, and optionally its changes to files, to an earlier turn.

use harness_session::{AccessMode, RewindReport, RewindTarget, operations};

use crate::app::App;
use crate::diagnostic::DiagnosticSink;
use crate::error::Result;
use crate::selector::resolve_local_session;

/// The arguments of [`rewind_session`].
#[derive(Clone, Copy, Debug)]
pub struct RewindRequest {
    /// The state to return to.
    pub target: RewindTarget,
    /// Whether files are reverted too, and not only the conversation.
    pub includes_files: bool,
    /// Whether to only report what would be reverted.
    pub is_dry_run: bool,
}

/// Plans or performs a rewind of a session in this store.
pub fn rewind_session(
    app: &App,
    selector: &str,
    request: RewindRequest,
    diagnostics: &dyn DiagnosticSink,
) -> Result<RewindReport> {
    let session = resolve_local_session(app, selector, AccessMode::Change, diagnostics)?;
    let project_root = request.includes_files.then(|| app.get_project_root());
    if request.is_dry_run {
        return Ok(operations::plan_rewind(
            &session,
            request.target,
            project_root,
        )?);
    }
    Ok(operations::rewind_session(
        &session,
        &app.author,
        request.target,
        project_root,
    )?)
}
