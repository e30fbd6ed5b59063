//! Validates session labels.

use crate::error::{Error, Result};

/// Returns `label` as it is stored: trimmed. Fails with [`Error::BlankLabel`] if that is empty.
pub fn parse_label(label: &str) -> Result<String> {
    let label = label.trim();
    if label.is_empty() {
        return Err(Error::BlankLabel);
    }
    Ok(label.to_owned())
}
