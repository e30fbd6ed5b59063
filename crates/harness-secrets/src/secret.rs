//! The result of a scan.

use std::ops::Range;

/// One occurrence of a secret in a text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secret {
    /// The byte range of the secret.
    pub range: Range<usize>,
    /// The category that its placeholder shows, such as `api_key` or `password`.
    pub kind: &'static str,
}

impl Secret {
    pub(crate) fn new(start: usize, length: usize, kind: &'static str) -> Self {
        Self {
            range: start..start + length,
            kind,
        }
    }
}
