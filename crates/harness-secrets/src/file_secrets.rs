//! Maps the placeholders in a model's edit back to the values that the file contains.
//!
//! Invariant: a placeholder never replaces a value, and never copies one to another file.

use std::collections::{HashMap, HashSet};

use crate::masker::Masker;
use crate::placeholder::{find_placeholders, parse_placeholder};
use crate::scanner::is_distinctive;

/// Why an edit is rejected. The messages are addressed to the model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PlaceholderError {
    /// The new text contains this placeholder, which has no value in the file.
    #[error(
        "{0} stands for a secret that you cannot see, and this file does not contain it; use only \
         the placeholders that reading this file shows"
    )]
    UnknownPlaceholder(String),
    /// The value of this placeholder would remain in the file, where no rule masks it.
    #[error(
        "the value of {0} would no longer be masked; keep it assigned to a name such as password"
    )]
    ExposedValue(String),
}

/// The secrets in one file, by the tags of their placeholders.
#[derive(Debug)]
pub struct FileSecrets<'a> {
    masker: &'a Masker,
    text: &'a str,
    values_by_tag: HashMap<String, &'a str>,
}

impl<'a> FileSecrets<'a> {
    /// Scans `text`, the current content of the file.
    pub fn new(masker: &'a Masker, text: &'a str) -> Self {
        let mut values_by_tag = HashMap::new();
        for secret in masker.find_secrets(text.as_bytes()) {
            let value = &text[secret.range];
            let placeholder = masker.create_placeholder(secret.kind, value.as_bytes());
            if let Some(placeholder) = parse_placeholder(&placeholder) {
                values_by_tag.insert(placeholder.tag.to_owned(), value);
            }
        }
        Self {
            masker,
            text,
            values_by_tag,
        }
    }

    /// Returns the masker that scanned the file.
    pub fn get_masker(&self) -> &'a Masker {
        self.masker
    }

    /// Replaces each placeholder in `masked_text` that has a value in this file with that value.
    pub fn restore_values(&self, masked_text: &str) -> String {
        let mut restored_text = String::with_capacity(masked_text.len());
        let mut remaining_text = masked_text;
        for placeholder in find_placeholders(masked_text) {
            let Some((before, after)) = remaining_text.split_once(placeholder) else {
                continue;
            };
            restored_text.push_str(before);
            restored_text.push_str(self.find_value(placeholder).unwrap_or(placeholder));
            remaining_text = after;
        }
        restored_text + remaining_text
    }

    fn find_value(&self, placeholder: &str) -> Option<&'a str> {
        self.values_by_tag
            .get(parse_placeholder(placeholder)?.tag)
            .copied()
    }

    /// Checks the new content of the file, after [`Self::restore_values`].
    pub fn check_new_text(&self, new_text: &str) -> Result<(), PlaceholderError> {
        let removed_secrets = self.list_removed_secrets(new_text);
        self.check_placeholders(new_text, &removed_secrets)?;
        self.check_exposure(new_text, &removed_secrets)
    }

    /// Returns the values that are secrets in the current text and not in `new_text`.
    fn list_removed_secrets(&self, new_text: &str) -> Vec<&'a str> {
        if self.values_by_tag.is_empty() {
            return Vec::new();
        }
        let new_secrets = FileSecrets::new(self.masker, new_text);
        self.values_by_tag
            .iter()
            .filter(|(tag, _)| !new_secrets.values_by_tag.contains_key(*tag))
            .map(|(_, value)| *value)
            .collect()
    }

    /// Rejects a placeholder on a changed line. One that the file already contains as ordinary
    /// text, as documentation does, is accepted unless it could have replaced a removed secret.
    fn check_placeholders(
        &self,
        new_text: &str,
        removed_secrets: &[&str],
    ) -> Result<(), PlaceholderError> {
        if find_placeholders(new_text).next().is_none() {
            return Ok(());
        }
        let has_placeholder = |line: &&str| find_placeholders(line).next().is_some();
        let old_lines: HashSet<_> = self.text.lines().filter(has_placeholder).collect();
        let old_placeholders: HashSet<_> = find_placeholders(self.text).collect();
        let changed_lines = new_text.lines().filter(|line| !old_lines.contains(line));
        for placeholder in changed_lines.flat_map(find_placeholders) {
            if !removed_secrets.is_empty() || !old_placeholders.contains(placeholder) {
                return Err(PlaceholderError::UnknownPlaceholder(placeholder.to_owned()));
            }
        }
        Ok(())
    }

    /// Rejects `new_text` if the value of one of `removed_secrets` is still in it, unmasked.
    fn check_exposure(
        &self,
        new_text: &str,
        removed_secrets: &[&str],
    ) -> Result<(), PlaceholderError> {
        // A short word may have been an identifier rather than a secret.
        let remaining_values: Vec<_> = removed_secrets
            .iter()
            .copied()
            .filter(|value| is_distinctive(value) && new_text.contains(value))
            .collect();
        if remaining_values.is_empty() {
            return Ok(());
        }
        // A value such as `postgres` may already be visible elsewhere in the file.
        let old_masked_text = self.masker.to_masked(self.text);
        let new_masked_text = self.masker.to_masked(new_text);
        for value in remaining_values {
            if new_masked_text.contains(value) && !old_masked_text.contains(value) {
                let placeholder = self.masker.create_placeholder("secret", value.as_bytes());
                return Err(PlaceholderError::ExposedValue(placeholder));
            }
        }
        Ok(())
    }
}
