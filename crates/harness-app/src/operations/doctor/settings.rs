//! Checks that the configuration files and definitions can be applied.

use harness_runtime::Settings;
use harness_tools::quote_path_word;

use super::{Check, Subject};
use crate::app::App;
use crate::config::error::{ConfigError, ConfigErrorKind, ConfigLocation};
use crate::config::layer::ConfigLayer;
use crate::diagnostic::{Diagnostic, DiagnosticList};
use crate::error::Error;

const EDIT_SETTING_FIX: &str = "correct or remove that setting";

/// Also returns the settings, if they are valid.
pub fn check_settings(app: &App, overrides: ConfigLayer) -> (Option<Settings>, Vec<Check>) {
    let diagnostics = DiagnosticList::default();
    let result = app.load_settings(overrides, &diagnostics);
    let mut checks: Vec<_> = diagnostics
        .into_vec()
        .iter()
        .map(|diagnostic| {
            Check::from_warning(Subject::Settings, diagnostic, get_warning_fix(diagnostic))
        })
        .collect();
    match &result {
        Err(error) => checks.push(Check::from_error(
            Subject::Settings,
            error,
            get_error_fix(error),
        )),
        Ok(_) if checks.is_empty() => {
            checks.push(Check::from_success(
                Subject::Settings,
                "all files are valid",
            ));
        }
        Ok(_) => {}
    }
    (result.ok(), checks)
}

fn get_warning_fix(diagnostic: &Diagnostic) -> String {
    match diagnostic {
        Diagnostic::Config(warning) => format_editor_fix(&warning.location),
        Diagnostic::UntrustedSettings { .. } => "review them, and run `harness trust`".into(),
        Diagnostic::Definition(_) => "correct or remove that file".into(),
        _ => EDIT_SETTING_FIX.into(),
    }
}

fn get_error_fix(error: &Error) -> String {
    let Error::Config(ConfigError { location, kind }) = error else {
        return EDIT_SETTING_FIX.into();
    };
    match kind {
        ConfigErrorKind::Io(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
            format!("run `chmod u+r {}`", quote_path_word(&location.path))
        }
        ConfigErrorKind::Toml { line_number, .. } => {
            format_editor_fix(&ConfigLocation::from_line(&location.path, *line_number))
        }
        _ => format_editor_fix(location),
    }
}

fn format_editor_fix(location: &ConfigLocation) -> String {
    let line_option = location
        .line_number
        .map_or_default(|line_number| format!("+{line_number} "));
    let path = quote_path_word(&location.path);
    format!("run `${{EDITOR:-vi}} {line_option}{path}`")
}
