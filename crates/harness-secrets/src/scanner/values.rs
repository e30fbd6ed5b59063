//! Distinguishes a secret from the other values that are assigned to a secret's name: types,
//! labels, references, paths and versions.

use super::words::{is_upper_case, is_word_in_list, split_words};
use crate::placeholder;

/// The condition under which a value is a secret, in order of increasing strictness.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ValueRule {
    /// Any literal that is not recognized as a type, label, reference, path or version.
    AnyLiteral,
    /// Not a word or an identifier.
    NonWord,
    /// Passes [`is_random`].
    Random,
}

/// The kind of line that contains an unquoted value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LineContext {
    /// A lowercase word can be a password.
    Configuration,
    /// A lowercase word is an identifier.
    Code,
}

/// A value that has one of these as a word describes a secret, as `X-Api-Key` does.
const LABEL_WORDS: &str = "api apikey auth credential credentials key keys pass passphrase passwd \
    password passwords pwd secret secrets token tokens";
/// Labels in the translations of a user interface.
const TRANSLATED_LABELS: [&str; 8] = [
    "Contraseña",
    "Geheimnis",
    "Hasło",
    "Kennwort",
    "Lösenord",
    "Passwort",
    "Senha",
    "Wachtwoord",
];
/// Types, keywords and states.
const KEYWORDS: &str = "always array auto basic bearer bigint bool boolean buffer bytes default \
    disabled empty enabled false float hidden include inherit integer invalid masked missing never \
    none null number object omit optional read redacted required self str string symbol text true \
    undefined unknown unset void write";
/// A value with spaces and one of these is a sentence.
const STOP_WORDS: &str =
    "a an and are at be by de for from here in is it no not of on or the this to with your";
/// The digits in the names of types and algorithms.
const TYPE_DIGITS: [&str; 12] = [
    "8", "16", "32", "64", "128", "256", "384", "448", "509", "512", "1305", "25519",
];

fn has_digit(value: &str) -> bool {
    value.contains(|character: char| character.is_ascii_digit())
}

/// Whether `value` changes between cases, letters and digits more often than words do.
pub fn is_random(value: &str) -> bool {
    let parts = value
        .split(|character: char| !character.is_ascii_alphanumeric())
        .filter(|part| !part.is_empty());
    let transition_count = split_words(value).count() - parts.count();
    let alphanumeric_count = value.bytes().filter(u8::is_ascii_alphanumeric).count();
    let is_long_word =
        |word: &&str| word.len() >= 5 && word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase());
    let long_word_byte_count: usize = split_words(value).filter(is_long_word).map(str::len).sum();
    if long_word_byte_count * 3 > alphanumeric_count * 2 {
        false
    } else if has_digit(value) {
        transition_count >= 3 && transition_count * 5 >= alphanumeric_count
    } else {
        alphanumeric_count >= 16 && transition_count * 4 >= alphanumeric_count
    }
}

/// Whether `value` comes from a generator that uses punctuation, as Django's does. Any marker of a
/// template or a path in it is then a coincidence.
pub fn is_generated_password(value: &str) -> bool {
    let symbol_count = "!@#$%^&*(-_=+)"
        .chars()
        .filter(|&symbol| value.contains(symbol))
        .count();
    value.len() >= 32
        && symbol_count >= 5
        && has_digit(value)
        && value
            .bytes()
            .all(|byte| byte.is_ascii_graphic() && !b"[]{}\\/.,:;\"'".contains(&byte))
}

/// Whether `value` is unlikely to occur in a text by chance.
pub fn is_distinctive(value: &str) -> bool {
    let is_word = value.bytes().all(|byte| byte.is_ascii_lowercase());
    let min_length = if is_word { 12 } else { 8 };
    value.len() >= min_length && !value.contains('\n')
}

/// Whether `value` is a template, a reference to a variable, or an elided example.
fn is_template_or_reference(value: &str) -> bool {
    let is_variable = value
        .strip_prefix(['$', '%', '@', ':'])
        .is_some_and(|name| {
            let starts_like_name =
                name.starts_with(char::is_alphabetic) || name.starts_with(['_', '(']);
            let is_positional = name.bytes().all(|byte| byte.is_ascii_digit());
            (starts_like_name && !is_random(name)) || is_positional
        });
    let is_enclosed = [('{', '}'), ('<', '>'), ('[', ']'), ('(', ')')]
        .iter()
        .any(|&(open, close)| value.starts_with(open) && value.contains(close));
    let has_format_field = value
        .split_once('{')
        .and_then(|(_, remaining_text)| remaining_text.split_once('}'))
        .is_some_and(|(field, _)| {
            field
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || b"_.:?0".contains(&byte))
        });
    let has_substitution = ((value.contains("$(") || value.contains("%(")) && value.contains(')'))
        || value.ends_with("$(")
        || (value.contains("%s") && !is_random(value));
    let markers = [
        "${",
        "{{",
        "#{",
        "<%",
        "...",
        "…",
        "***",
        "xxxx",
        "XXXX",
        placeholder::PREFIX,
    ];
    is_variable
        || is_enclosed
        || has_format_field
        || has_substitution
        || markers.iter().any(|marker| value.contains(marker))
}

/// Whether `value` is a path, a URL or the name of a cloud resource.
fn is_path_or_url(value: &str) -> bool {
    let is_path = ["/", "./", "../", "~/", "\\\\"]
        .iter()
        .any(|prefix| value.starts_with(prefix))
        || value.get(1..3) == Some(":\\");
    let has_extension = [
        ".json", ".pem", ".key", ".txt", ".js", ".ts", ".html", ".yaml", ".yml",
    ]
    .iter()
    .any(|extension| value.ends_with(extension));
    // One base64 value in 64 starts with a slash.
    let is_base64 =
        is_random(value) && !value.contains(['.', '-', '_', '\\']) && !value.starts_with("/tmp/");
    let is_relative_path = value.matches('/').count() >= 2 && !is_random(value);
    (is_path && !is_base64)
        || is_relative_path
        || has_extension
        || value.contains("://")
        || ["arn:", "urn:", "projects/"]
            .iter()
            .any(|prefix| value.starts_with(prefix))
}

fn is_version_or_flag(value: &str) -> bool {
    let number = value.trim_start_matches(['^', '~', '>', '<', '=', '!', 'v', ' ']);
    let is_dotted = number
        .split_once('.')
        .is_some_and(|(major, remaining_text)| {
            major.parse::<u16>().is_ok()
                && remaining_text.starts_with(|character: char| {
                    character.is_ascii_digit() || character == 'x' || character == '*'
                })
        });
    let is_bit_flag = value.len() <= 10 && value.starts_with("0x");
    is_dotted
        || is_bit_flag
        || ["workspace:", "npm:", "file:", "catalog:"]
            .iter()
            .any(|prefix| value.starts_with(prefix))
}

/// Whether `value` names a secret, as `Enter your password` does and `password123` does not.
fn is_label(value: &str) -> bool {
    let has_label_word = split_words(value).any(|word| is_word_in_list(LABEL_WORDS, word))
        || TRANSLATED_LABELS.iter().any(|label| value.contains(label));
    let is_incidental_number =
        |word: &str| !has_digit(word) || word.len() == 1 || TYPE_DIGITS.contains(&word);
    let has_digit_for_letter = value
        .as_bytes()
        .array_windows()
        .any(|[before, digit, after]| {
            before.is_ascii_alphabetic() && b"01345".contains(digit) && after.is_ascii_lowercase()
        });
    let is_weak_password = value
        .strip_prefix("Password")
        .is_some_and(|remaining_text| remaining_text.parse::<u32>().is_ok());
    has_label_word
        && !is_weak_password
        && !has_digit_for_letter
        && split_words(value).all(is_incidental_number)
        && !is_random(value)
}

/// Whether `value` has whitespace, and is not a short passphrase of lowercase words.
fn is_prose(value: &str) -> bool {
    let is_phrase_word = |word: &str| {
        !word.is_empty()
            && (word
                .bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
                || is_random(word))
    };
    value.contains(char::is_whitespace)
        && (value.len() > 100 || !value.split(' ').all(is_phrase_word))
}

/// Whether `value` is an identifier, such as `Uint8Array`, `self.value2` or `utf-8`.
fn is_identifier(value: &str) -> bool {
    let words: Vec<_> = split_words(value).collect();
    let has_separator = value.contains(['_', '.', ':', '-', '/']);
    value
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || b"_.:-/$?&*!".contains(&byte))
        && !(value.ends_with('!') && has_digit(value))
        && !is_random(value)
        && words.iter().all(|word| {
            if has_digit(word) {
                TYPE_DIGITS.contains(word)
                    || (word.len() == 1 && (has_separator || words.len() > 2))
            } else {
                word.len() < 20
            }
        })
}

fn satisfies_rule(value: &str, value_rule: ValueRule) -> bool {
    let is_ascii_without_spaces =
        !value.contains(' ') && !value.contains("%20") && value.is_ascii();
    match value_rule {
        ValueRule::AnyLiteral => {
            value.len() >= 4 && value.contains(|character: char| character.is_ascii_alphanumeric())
        }
        ValueRule::NonWord => {
            let has_letter = value.contains(|character: char| character.is_ascii_alphabetic());
            let is_long_or_mixes_letters_and_digits =
                (has_digit(value) && has_letter) || value.len() >= 20;
            is_ascii_without_spaces
                && value.len() >= 8
                && is_long_or_mixes_letters_and_digits
                && !is_identifier(value)
        }
        ValueRule::Random => is_ascii_without_spaces && value.len() >= 12 && is_random(value),
    }
}

/// Whether `value` is a secret in a position where code cannot occur, as after `NAME=` in `.env`.
pub fn is_secret_setting(value: &str, value_rule: ValueRule) -> bool {
    let is_constant_name = is_upper_case(value) && is_label(value);
    let is_long_word = value.len() >= 12 && value.bytes().all(|byte| byte.is_ascii_alphabetic());
    if is_generated_password(value) {
        return true;
    }
    (satisfies_rule(value, value_rule) || (value_rule == ValueRule::NonWord && is_long_word))
        && !value.contains('\n')
        && !is_word_in_list(KEYWORDS, value)
        && !is_word_in_list(LABEL_WORDS, value)
        && !is_constant_name
        && !value
            .split(' ')
            .any(|word| is_word_in_list(STOP_WORDS, word))
        && !is_template_or_reference(value)
        && !is_path_or_url(value)
        && !is_version_or_flag(value)
}

/// Whether the content of a string literal is a secret.
pub fn is_secret_literal(value: &str, value_rule: ValueRule) -> bool {
    if is_generated_password(value) {
        return true;
    }
    satisfies_rule(value, value_rule)
        && is_secret_setting(value, value_rule)
        && !is_label(value)
        && !is_prose(value)
}

/// Whether an unquoted value is a secret, although it could also be a type or a variable.
pub fn is_secret_unquoted_value(value: &str, value_rule: ValueRule, context: LineContext) -> bool {
    let is_word = value
        .bytes()
        .all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    let is_literal = if is_word {
        context == LineContext::Configuration && value.len() >= 8
    } else {
        (has_digit(value) && !is_identifier(value)) || is_random(value)
    };
    value.len() >= 6 && is_literal && is_secret_literal(value, value_rule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn camel_case_identifier_is_not_random() {
        assert!(!is_random("parseConfigurationValue2"));
        assert!(is_random("Zq7xKp00Lm9w"));
    }

    #[test]
    fn references_paths_and_versions_are_not_secrets() {
        for value in ["${DB_PASSWORD}", "<value>", "/run/secrets/db", "^1.2.3"] {
            assert!(!is_secret_literal(value, ValueRule::AnyLiteral), "{value}");
        }
    }

    #[test]
    fn bare_word_is_secret_only_in_configuration() {
        let is_secret =
            |context| is_secret_unquoted_value("swordfish", ValueRule::AnyLiteral, context);
        assert!(is_secret(LineContext::Configuration));
        assert!(!is_secret(LineContext::Code));
    }
}
