//! Replaces secrets with placeholders. Masking is idempotent.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use harness_core::{Block, Event};
use itertools::Itertools;
use memchr::{memchr, memmem, memrchr};
use serde_json::Value;

use crate::placeholder::{find_placeholders, format_placeholder, parse_placeholder};
use crate::scanner;
use crate::secret::Secret;

/// The kinds of secret that were masked.
pub type SecretKinds = BTreeSet<String>;

type KeyLoader = Box<dyn FnOnce() -> [u8; 32] + Send>;

/// Masks the secrets that the scanner finds, and any values from [`Self::with_values`].
#[derive(Clone)]
pub struct Masker {
    known_values: Arc<[String]>,
    /// The values from [`Self::add_shared_value`].
    shared_values: Arc<RwLock<BTreeSet<String>>>,
    /// The key of the hash in placeholder tags.
    tag_key: Arc<LazyLock<[u8; 32], KeyLoader>>,
}

impl fmt::Debug for Masker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Masker").finish_non_exhaustive()
    }
}

impl Default for Masker {
    /// Creates a masker with a random key.
    fn default() -> Self {
        Self::new(|| None)
    }
}

impl Masker {
    /// Creates a masker that calls `load_key` when it finds its first secret. If that returns
    /// `None`, the key is random.
    pub fn new(load_key: impl FnOnce() -> Option<[u8; 32]> + Send + 'static) -> Self {
        let generate_key = || {
            let seed = format!("{}{}", ulid::Ulid::generate(), ulid::Ulid::generate());
            *blake3::hash(seed.as_bytes()).as_bytes()
        };
        let loader: KeyLoader = Box::new(move || load_key().unwrap_or_else(generate_key));
        Self {
            known_values: Arc::default(),
            shared_values: Arc::default(),
            tag_key: Arc::new(LazyLock::new(loader)),
        }
    }

    /// Returns a masker that also masks every occurrence of `values`. A value that is short enough
    /// to occur in ordinary text is ignored.
    pub fn with_values(&self, values: impl IntoIterator<Item = String>) -> Self {
        let values = values
            .into_iter()
            .filter(|value| scanner::is_distinctive(value));
        let known_values: BTreeSet<_> = self.known_values.iter().cloned().chain(values).collect();
        Self {
            known_values: known_values.into_iter().collect(),
            ..self.clone()
        }
    }

    /// Like [`Self::with_values`], for a secret that is obtained later, such as an access token.
    /// It applies to this masker and to all of its existing clones.
    pub fn add_shared_value(&self, value: &str) {
        if scanner::is_distinctive(value) {
            self.shared_values
                .write()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(value.to_owned());
        }
    }

    pub(crate) fn visit_known_values(&self, mut visit: impl FnMut(&str)) {
        let shared_values = self
            .shared_values
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        for value in self.known_values.iter().chain(shared_values.iter()) {
            visit(value);
        }
    }

    /// Returns the secrets in `text`, in order. They do not overlap or contain a line feed.
    pub fn find_secrets(&self, text: &[u8]) -> Vec<Secret> {
        let mut secrets = scanner::scan_text(text);
        secrets.extend(self.find_known_values(text));
        merge_secrets(secrets)
    }

    /// Like [`Self::find_secrets`], but scans only the lines around `range`, and returns only the
    /// secrets that overlap it.
    pub fn find_secrets_in_range(&self, text: &[u8], range: Range<usize>) -> Vec<Secret> {
        // The header or the footer of a key can be this far from a line of it.
        let min_offset = range.start.saturating_sub(scanner::MAX_KEY_BLOCK_BYTES);
        let max_offset = text.len().min(range.end + scanner::MAX_KEY_BLOCK_BYTES);
        let line_start = memrchr(b'\n', &text[..min_offset]).map_or(0, |offset| offset + 1);
        let start = scanner::find_context_start(&text[..line_start]);
        let end = memchr(b'\n', &text[max_offset..])
            .map_or(text.len(), |distance| max_offset + distance + 1);
        let mut secrets = self.find_secrets(&text[start..end]);
        for secret in &mut secrets {
            secret.range = start + secret.range.start..start + secret.range.end;
        }
        secrets.retain(|secret| secret.range.start < range.end && range.start < secret.range.end);
        secrets
    }

    /// Returns the occurrences of known values in `text`. Their ranges can overlap.
    pub(crate) fn find_known_values(&self, text: &[u8]) -> Vec<Secret> {
        let mut secrets = Vec::new();
        self.visit_known_values(|value| {
            let start_offsets = memmem::find_iter(text, value);
            secrets.extend(start_offsets.map(|start| Secret::new(start, value.len(), "secret")));
        });
        secrets
    }

    pub(crate) fn create_placeholder(&self, kind: &str, value: &[u8]) -> String {
        format_placeholder(&self.tag_key, kind, value)
    }

    /// Masks `text` in place, and returns the kinds of secret that it contained.
    pub fn mask_text(&self, text: &mut String) -> SecretKinds {
        let secrets = self.find_secrets(text.as_bytes());
        if !secrets.is_empty() {
            *text = self.replace_secrets(text.as_bytes(), /* start */ 0, &secrets);
        }
        secrets
            .iter()
            .map(|secret| secret.kind.to_owned())
            .collect()
    }

    /// Returns a masked copy of `text`.
    pub fn to_masked(&self, text: impl Into<String>) -> String {
        let mut text = text.into();
        self.mask_text(&mut text);
        text
    }

    /// Returns `text[start..]` with a placeholder for each of `secrets` that ends after `start`.
    pub(crate) fn replace_secrets(&self, text: &[u8], start: usize, secrets: &[Secret]) -> String {
        let decode = |bytes| encoding_rs::UTF_8.decode_without_bom_handling(bytes).0;
        let mut masked_text = String::with_capacity(text.len() - start);
        let mut offset = start;
        for Secret { range, kind } in secrets.iter().filter(|secret| secret.range.end > start) {
            masked_text += &decode(&text[offset..range.start.max(offset)]);
            masked_text += &self.create_placeholder(kind, &text[range.clone()]);
            offset = range.end;
        }
        masked_text + &decode(&text[offset..])
    }

    /// Masks the content of `event`, except reasoning, which must be sent back unchanged.
    pub fn mask_event(&self, event: &mut Event) -> SecretKinds {
        let mut kinds = SecretKinds::new();
        event.visit_content(&mut |key, text| kinds.extend(self.mask_json_member(key, text)));
        kinds
    }

    /// Drops the reasoning blocks that contain a secret, and returns whether there were any. They
    /// are signed, so a masked one would be rejected.
    pub fn drop_secret_reasoning(&self, event: &mut Event) -> bool {
        let Event::ModelReplied(reply) = event else {
            return false;
        };
        let block_count = reply.blocks.len();
        reply.blocks.retain(|block| match block {
            Block::Opaque(value) => self.mask_value(&mut value.clone()).is_empty(),
            _ => true,
        });
        reply.blocks.len() < block_count
    }

    /// Masks every string in `value`.
    pub fn mask_value(&self, value: &mut Value) -> SecretKinds {
        let mut kinds = SecretKinds::new();
        harness_core::visit_strings(/* key */ None, value, &mut |key, text| {
            kinds.extend(self.mask_json_member(key, text));
        });
        kinds
    }

    /// Masks a JSON string. If `key` is the name of a secret, the entire string is replaced.
    fn mask_json_member(&self, key: Option<&str>, text: &mut String) -> SecretKinds {
        let Some(kind) = key.and_then(|key| scanner::classify_json_member(key, text)) else {
            return self.mask_text(text);
        };
        *text = self.create_placeholder(kind, text.as_bytes());
        SecretKinds::from([kind.to_owned()])
    }
}

/// Sorts `secrets`, and joins those that overlap.
pub(crate) fn merge_secrets(mut secrets: Vec<Secret>) -> Vec<Secret> {
    secrets.sort_by_key(|secret| secret.range.start);
    secrets.dedup_by(|later_secret, earlier_secret| {
        let overlaps = later_secret.range.start < earlier_secret.range.end;
        if overlaps {
            earlier_secret.range.end = earlier_secret.range.end.max(later_secret.range.end);
        }
        overlaps
    });
    secrets
}

/// Returns the kinds of the tagged placeholders in `text`.
pub fn list_masked_kinds(text: &str) -> SecretKinds {
    find_placeholders(text)
        .filter_map(parse_placeholder)
        .map(|placeholder| placeholder.kind.to_owned())
        .collect()
}

/// Returns a notice that lists `kinds` for the user, or `None` if `kinds` is empty.
pub fn format_masking_notice(kinds: &SecretKinds) -> Option<String> {
    if kinds.is_empty() {
        return None;
    }
    let kinds = kinds.iter().join(", ");
    Some(format!("masked what looks like a secret ({kinds})"))
}
