//! Grants or revokes trust in a project's settings.

use serde::Serialize;

use crate::app::App;
use crate::config::trust::ProjectSettings;
use crate::error::Result;

/// The change that [`update_trust`] makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrustAction {
    /// Changes nothing.
    Inspect,
    /// Trusts the settings that apply in the working directory, until they change.
    Grant,
    /// Revokes the trust in the whole project.
    Revoke,
}

/// The state of trust after a [`TrustAction`].
#[derive(Debug, Serialize)]
pub struct TrustReport {
    /// Whether the current settings are trusted.
    #[serde(rename = "trusted")]
    pub is_trusted: bool,
    /// A masked description of each setting that needs trust.
    pub grants: Vec<String>,
}

/// Performs `action`, and lists the settings that need trust.
pub fn update_trust(app: &App, action: TrustAction) -> Result<TrustReport> {
    if action != TrustAction::Inspect {
        app.context.create_project_ids();
    }
    let mut settings = ProjectSettings::read_settings(&app.context)?;
    match action {
        TrustAction::Inspect => {}
        TrustAction::Grant => settings.grant_trust()?,
        TrustAction::Revoke => settings.revoke_trust()?,
    }
    let grants = settings.describe_settings_requiring_trust().into_iter();
    Ok(TrustReport {
        is_trusted: settings.is_trusted(),
        grants: grants
            .map(|grant| app.get_masker().to_masked(grant))
            .collect(),
    })
}
