//! Recognizes the names of variables, fields and parameters that contain secrets.

use super::values::ValueRule;
use super::words::{is_upper_case, is_word_in_list, split_words};

/// Every name of a secret contains one of these.
pub const TRIGGERS: &[&str] = &[
    "pass",
    "pwd",
    "secret",
    "token",
    "key",
    "auth",
    "credential",
    "sig",
    "_pat",
    "_pw",
];

/// The end of a secret's name, in lowercase and without separators.
struct NameSuffix {
    text: &'static str,
    secret_name: SecretName,
}

impl NameSuffix {
    const fn new(text: &'static str, kind: &'static str, value_rule: ValueRule) -> Self {
        let secret_name = SecretName { kind, value_rule };
        Self { text, secret_name }
    }
}

/// The first match applies.
const NAME_SUFFIXES: &[NameSuffix] = &[
    NameSuffix::new("sshpass", "password", ValueRule::AnyLiteral),
    NameSuffix::new("password", "password", ValueRule::AnyLiteral),
    NameSuffix::new("passwd", "password", ValueRule::AnyLiteral),
    NameSuffix::new("passphrase", "password", ValueRule::AnyLiteral),
    NameSuffix::new("requirepass", "password", ValueRule::AnyLiteral),
    NameSuffix::new("apikey", "api_key", ValueRule::AnyLiteral),
    NameSuffix::new("appkey", "api_key", ValueRule::NonWord),
    NameSuffix::new("authkey", "api_key", ValueRule::NonWord),
    NameSuffix::new("licensekey", "api_key", ValueRule::NonWord),
    NameSuffix::new("subscriptionkey", "api_key", ValueRule::NonWord),
    NameSuffix::new("secret", "secret", ValueRule::AnyLiteral),
    NameSuffix::new("secretkey", "secret", ValueRule::AnyLiteral),
    NameSuffix::new("secretkeybase", "secret", ValueRule::AnyLiteral),
    NameSuffix::new("accesskey", "secret", ValueRule::NonWord),
    NameSuffix::new("accountkey", "secret", ValueRule::NonWord),
    NameSuffix::new("encryptionkey", "secret", ValueRule::NonWord),
    NameSuffix::new("masterkey", "secret", ValueRule::NonWord),
    NameSuffix::new("presharedkey", "secret", ValueRule::NonWord),
    NameSuffix::new("signingkey", "secret", ValueRule::NonWord),
    NameSuffix::new("privatekey", "private_key", ValueRule::Random),
    NameSuffix::new("clientkeydata", "private_key", ValueRule::Random),
    NameSuffix::new("authorization", "token", ValueRule::Random),
    NameSuffix::new("token", "token", ValueRule::NonWord),
];

/// Words that are ignored at the end of a name, as in `API_KEY_PROD`.
const QUALIFIERS: [&str; 13] = [
    "b",
    "base",
    "dev",
    "hex",
    "live",
    "new",
    "old",
    "prod",
    "production",
    "staging",
    "test",
    "v",
    "value",
];

/// A name that ends in one of these refers to metadata of a secret, as `token_id` does.
const METADATA_WORDS: &str = "algorithm arn checksum class digest dir endpoint field file fingerprint \
    format hash header id ids index label length name param path pattern prefix ref regex sha type \
    uri url version";
/// A name that starts with one of these is usually a label or flag, like `forgot_password`.
const LABEL_PREFIX_WORDS: &str =
    "change enter existing forgot hide invalid missing reset show toggle wrong";

/// Pagination cursors, which the model must send back to get the next page. `page_token` is omitted
/// because it is also the name of a credential.
const CURSOR_SUFFIXES: [&str; 5] = [
    "nextpagetoken",
    "nexttoken",
    "nextsynctoken",
    "continuationtoken",
    "paginationtoken",
];

/// A short word such as `KEY` suggests a secret more strongly in an environment variable.
#[derive(Clone, Copy, PartialEq)]
enum NameStyle {
    EnvironmentVariable,
    Other,
}

/// A name that suggests a secret.
#[derive(Clone, Copy, Debug)]
pub struct SecretName {
    pub kind: &'static str,
    /// The condition under which its value is a secret.
    pub value_rule: ValueRule,
}

impl SecretName {
    /// Classifies `name` by its words. Returns `None` if `name` does not suggest a secret.
    pub fn parse_name(name: &str) -> Option<Self> {
        let mut words: Vec<_> = split_words(name).collect();
        let is_qualifier = |word: &mut &str| {
            word.starts_with(|character: char| character.is_ascii_digit())
                || QUALIFIERS
                    .iter()
                    .any(|qualifier| word.eq_ignore_ascii_case(qualifier))
        };
        while words.pop_if(is_qualifier).is_some() {}
        let style = if is_upper_case(name) && words.len() > 1 {
            NameStyle::EnvironmentVariable
        } else {
            NameStyle::Other
        };
        let (&last_word, earlier_words) = words.split_last()?;
        if let Some(secret_name) = Self::parse_words(&words, style) {
            let is_label = is_word_in_list(LABEL_PREFIX_WORDS, words[0]);
            return Some(if is_label {
                secret_name.with_min_rule(ValueRule::NonWord)
            } else {
                secret_name
            });
        }
        // As in `API_KEYS` and `DB_PASSWORD_PRIMARY`.
        let singular_words = last_word
            .strip_suffix(['s', 'S'])
            .map(|word| [earlier_words, &[word]].concat());
        let secret_name = singular_words
            .and_then(|words| Self::parse_words(&words, style))
            .or_else(|| Self::parse_words(earlier_words, style))?;
        let is_metadata = is_word_in_list(METADATA_WORDS, last_word);
        (!is_metadata).then(|| secret_name.with_min_rule(ValueRule::Random))
    }

    fn with_min_rule(self, value_rule: ValueRule) -> Self {
        Self {
            value_rule: self.value_rule.max(value_rule),
            ..self
        }
    }

    fn parse_words(words: &[&str], style: NameStyle) -> Option<Self> {
        let mut joined_name = words.concat();
        joined_name.make_ascii_lowercase();
        if CURSOR_SUFFIXES
            .iter()
            .any(|suffix| joined_name.ends_with(suffix))
        {
            return None;
        }
        if let Some(suffix) = NAME_SUFFIXES
            .iter()
            .find(|suffix| joined_name.ends_with(suffix.text))
        {
            return Some(suffix.secret_name);
        }
        let is_variable = style == NameStyle::EnvironmentVariable;
        let last_word = &joined_name[joined_name.len() - words.last()?.len()..];
        let (kind, value_rule) = match last_word {
            "pass" | "pwd" | "pw" if is_variable => ("password", ValueRule::AnyLiteral),
            "pass" | "pwd" => ("password", ValueRule::NonWord),
            "key" if is_variable && !joined_name.contains("pub") => ("api_key", ValueRule::Random),
            "pat" if is_variable => ("token", ValueRule::Random),
            "auth" | "credential" | "credentials" => ("secret", ValueRule::Random),
            _ => return None,
        };
        Some(Self { kind, value_rule })
    }

    /// Like [`Self::parse_name`], and also accepts the short names that are common in URL queries.
    pub fn parse_query_parameter(name: &str) -> Option<Self> {
        let is_key_parameter = ["key", "sig", "signature", "x-amz-signature"]
            .iter()
            .any(|parameter| name.eq_ignore_ascii_case(parameter));
        if is_key_parameter {
            Some(Self {
                kind: "api_key",
                value_rule: ValueRule::NonWord,
            })
        } else {
            Self::parse_name(name)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn get_value_rule(name: &str) -> Option<ValueRule> {
        Some(SecretName::parse_name(name)?.value_rule)
    }

    #[test]
    fn trailing_qualifiers_are_ignored() {
        assert_eq!(
            get_value_rule("API_KEY_PROD_2"),
            Some(ValueRule::AnyLiteral)
        );
    }

    #[test]
    fn metadata_name_is_not_secret() {
        assert_eq!(get_value_rule("token_id"), None);
    }

    #[test]
    fn pagination_cursor_is_not_secret() {
        assert_eq!(get_value_rule("nextPageToken"), None);
    }

    #[test]
    fn label_prefix_raises_value_rule() {
        assert_eq!(get_value_rule("forgot_password"), Some(ValueRule::NonWord));
    }

    #[test]
    fn key_suffix_requires_variable_style() {
        assert_eq!(get_value_rule("STRIPE_KEY"), Some(ValueRule::Random));
        assert_eq!(get_value_rule("sort_key"), None);
    }
}
