//! Finds secrets in text, and replaces each with a placeholder.
//!
//! ```
//! let mut text = String::from("DB_PASSWORD=swordfish\n");
//! harness_secrets::Masker::default().mask_text(&mut text);
//! assert!(text.starts_with("DB_PASSWORD=[REDACTED:password:"));
//! ```

mod continuation;
mod environment;
mod file_secrets;
mod known_value_stream;
mod masked_lines;
mod masker;
mod placeholder;
mod scanner;
mod secret;
mod stream;

pub use self::continuation::ContinuationMasker;
pub use self::environment::{is_secret_variable, list_secret_values};
pub use self::file_secrets::{FileSecrets, PlaceholderError};
pub use self::known_value_stream::KnownValueStream;
pub use self::masked_lines::MaskedLines;
pub use self::masker::{Masker, SecretKinds, format_masking_notice, list_masked_kinds};
pub use self::placeholder::find_placeholders;
pub use self::secret::Secret;
pub use self::stream::{MaskingReader, StreamMasker};
