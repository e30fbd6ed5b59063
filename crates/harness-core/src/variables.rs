//! Environment variables as a value, so that one process can serve several environments.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::sync::Arc;

/// An immutable set of environment variables. Cloning it is cheap.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Variables(Arc<BTreeMap<OsString, OsString>>);

impl Variables {
    /// Returns the value of `name`, or `None` if it is unset, blank or not UTF-8.
    pub fn get_text(&self, name: &str) -> Option<&str> {
        let value = self.get_value(name)?.to_str()?;
        (!value.trim().is_empty()).then_some(value)
    }

    /// Returns the value of `name` as a path, or `None` if it is unset or empty.
    pub fn get_path(&self, name: &str) -> Option<&Path> {
        let value = self.get_value(name)?;
        (!value.is_empty()).then(|| Path::new(value))
    }

    /// Returns the unmodified value of `name`.
    pub fn get_value(&self, name: &str) -> Option<&OsStr> {
        self.0.get(OsStr::new(name)).map(OsString::as_os_str)
    }

    /// Iterates over all names and values, in the order of the names.
    pub fn iter(&self) -> impl Iterator<Item = (&OsStr, &OsStr)> {
        self.0
            .iter()
            .map(|(name, value)| (name.as_os_str(), value.as_os_str()))
    }
}

impl<N: Into<OsString>, V: Into<OsString>> FromIterator<(N, V)> for Variables {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(pairs: I) -> Self {
        let pairs = pairs
            .into_iter()
            .map(|(name, value)| (name.into(), value.into()));
        Self(Arc::new(pairs.collect()))
    }
}

/// Prints only the names, because values can be secrets.
impl fmt::Debug for Variables {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.0.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blank_value_is_not_text() {
        let variables = Variables::from_iter([("BLANK", " "), ("NAME", "ada")]);
        assert_eq!(variables.get_text("BLANK"), None);
        assert_eq!(variables.get_text("NAME"), Some("ada"));
    }

    #[test]
    fn debug_output_omits_values() {
        let variables = Variables::from_iter([("API_KEY", "secret")]);
        assert_eq!(format!("{variables:?}"), r#"{"API_KEY"}"#);
    }
}
