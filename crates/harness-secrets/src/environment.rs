//! Decides which environment variables contain secrets.

use crate::scanner::{self, split_words};

/// A variable with one of these words in its name, or their plural, is treated as secret.
const SENSITIVE_WORDS: [&str; 8] = [
    "auth", "cookie", "cred", "dsn", "pat", "pw", "pwd", "webhook",
];
/// A variable with a word that ends in one of these, such as `SSHPASS`, is treated as secret.
const SENSITIVE_SUFFIXES: [&str; 8] = [
    "credential",
    "key",
    "pass",
    "passphrase",
    "passwd",
    "password",
    "secret",
    "token",
];

/// Whether the variable may contain a secret, and so must not enter the sandbox. The test prefers
/// false positives.
pub fn is_secret_variable(name: &str, value: &str) -> bool {
    // `GIT_CONFIG_KEY_0` names a setting, and git fails if it is missing.
    if name == "PWD" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let is_sensitive = |word: &str| {
        SENSITIVE_WORDS.contains(&word)
            || SENSITIVE_SUFFIXES
                .iter()
                .any(|suffix| word.ends_with(suffix))
    };
    let lowercase_name = name.to_ascii_lowercase();
    let has_url_password = value
        .split_once("://")
        .and_then(|(_, authority)| authority.split_once('@'))
        .is_some_and(|(credentials, _)| credentials.contains(':'));
    split_words(&lowercase_name)
        .any(|word| is_sensitive(word) || is_sensitive(word.trim_suffix('s')))
        || has_url_password
        || !scanner::scan_text(format!("{name}={value}").as_bytes()).is_empty()
}

/// Returns the secrets in the name-value pairs `variables`, for [`crate::Masker::with_values`].
pub fn list_secret_values(variables: impl IntoIterator<Item = (String, String)>) -> Vec<String> {
    let mut values = Vec::new();
    for (name, value) in variables {
        if scanner::classify_variable(&name, &value).is_some() {
            values.push(value);
        } else {
            for secret in scanner::scan_text(value.as_bytes()) {
                values.push(value[secret.range].to_owned());
            }
        }
    }
    values
}
