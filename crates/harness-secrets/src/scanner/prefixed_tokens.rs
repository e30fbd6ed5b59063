//! Tokens that start with a fixed prefix, such as `ghp_`.

use super::cursor::{Cursor, is_word_byte};
use crate::secret::Secret;

/// Only this much of a body is checked before the candidate is read in full.
const MAX_BODY_PREFIX_BYTES: usize = 64;
const MAX_JWT_HEADER_BYTES: usize = 2048;

/// One kind of token. Its body is the text after the prefix.
pub struct TokenFormat {
    pub prefix: &'static str,
    min_body_length: usize,
    kind: &'static str,
    syntax: BodySyntax,
}

#[derive(Clone, Copy, PartialEq)]
enum BodySyntax {
    Unstructured,
    /// Exactly 16 characters, none of them lowercase.
    AwsAccessKeyId,
    /// Parts separated by dots: three in a signed token, five in an encrypted token.
    Jwt,
}

impl TokenFormat {
    const fn new(prefix: &'static str, min_body_length: usize, kind: &'static str) -> Self {
        Self {
            prefix,
            min_body_length,
            kind,
            syntax: BodySyntax::Unstructured,
        }
    }

    const fn with_syntax(self, syntax: BodySyntax) -> Self {
        Self { syntax, ..self }
    }
}

/// Returns the token that `text` ends in, even if its body is shorter than its format requires.
/// The body must have `min_body_length` bytes and a digit, which excludes `npm_config_prefix`.
pub fn find_truncated_token(text: &[u8], min_body_length: usize) -> Option<Secret> {
    let is_token_byte = |byte: &u8| is_word_byte(*byte) || matches!(byte, b'-' | b'.');
    let word = text.rsplit(|byte| !is_token_byte(byte)).next()?;
    TOKEN_FORMATS.iter().find_map(|format| {
        let body = word.strip_prefix(format.prefix.as_bytes())?;
        (body.len() >= min_body_length && body.iter().any(u8::is_ascii_digit))
            .then(|| Secret::new(text.len() - word.len(), word.len(), format.kind))
    })
}

pub const TOKEN_FORMATS: &[TokenFormat] = &[
    TokenFormat::new("sk-", 20, "api_key"),
    TokenFormat::new("sk_live_", 16, "api_key"),
    TokenFormat::new("sk_test_", 16, "api_key"),
    TokenFormat::new("rk_live_", 16, "api_key"),
    TokenFormat::new("whsec_", 24, "secret"),
    TokenFormat::new("xai-", 40, "api_key"),
    TokenFormat::new("gsk_", 40, "api_key"),
    TokenFormat::new("pplx-", 40, "api_key"),
    TokenFormat::new("AIza", 35, "api_key"),
    TokenFormat::new("GOCSPX-", 24, "secret"),
    TokenFormat::new("ya29.", 30, "token"),
    TokenFormat::new("hf_", 30, "api_key"),
    TokenFormat::new("npm_", 36, "api_key"),
    TokenFormat::new("pypi-", 50, "api_key"),
    TokenFormat::new("glpat-", 20, "api_key"),
    TokenFormat::new("dckr_pat_", 24, "api_key"),
    TokenFormat::new("dop_v1_", 60, "api_key"),
    TokenFormat::new("shpat_", 32, "api_key"),
    TokenFormat::new("lin_api_", 32, "api_key"),
    TokenFormat::new("hvs.", 24, "token"),
    TokenFormat::new("SG.", 60, "api_key"),
    TokenFormat::new("AGE-SECRET-KEY-", 50, "private_key"),
    TokenFormat::new("ghp_", 36, "github_token"),
    TokenFormat::new("gho_", 36, "github_token"),
    TokenFormat::new("ghu_", 36, "github_token"),
    TokenFormat::new("ghs_", 36, "github_token"),
    TokenFormat::new("ghr_", 36, "github_token"),
    TokenFormat::new("github_pat_", 22, "github_token"),
    TokenFormat::new("xoxb-", 10, "slack_token"),
    TokenFormat::new("xoxp-", 10, "slack_token"),
    TokenFormat::new("xoxa-", 10, "slack_token"),
    TokenFormat::new("xoxr-", 10, "slack_token"),
    TokenFormat::new("xoxs-", 10, "slack_token"),
    TokenFormat::new("xapp-", 20, "slack_token"),
    TokenFormat::new("hooks.slack.com/services/", 30, "slack_token"),
    TokenFormat::new("discord.com/api/webhooks/", 40, "token"),
    TokenFormat::new("AKIA", 16, "aws_access_key_id").with_syntax(BodySyntax::AwsAccessKeyId),
    TokenFormat::new("ASIA", 16, "aws_access_key_id").with_syntax(BodySyntax::AwsAccessKeyId),
    TokenFormat::new("eyJ", 20, "jwt").with_syntax(BodySyntax::Jwt),
];

/// Returns the token that starts at `cursor`.
pub fn find_prefixed_token(mut cursor: Cursor<'_>) -> Option<Secret> {
    let start = cursor.offset;
    let bytes = cursor.get_remaining_bytes();
    // The first byte excludes most formats without a call of `memcmp`.
    let format = TOKEN_FORMATS.iter().find(|format| {
        let prefix = format.prefix.as_bytes();
        bytes.first() == prefix.first() && bytes.starts_with(prefix)
    })?;
    cursor.offset += format.prefix.len();
    let is_url = format.prefix.ends_with('/');
    let is_jwt = format.syntax == BodySyntax::Jwt;
    let allows_dots = is_jwt || format.prefix.ends_with('.');
    let is_token_byte = |byte| match byte {
        b'.' => allows_dots,
        b'/' => is_url,
        _ => is_word_byte(byte) || byte == b'-',
    };
    // Most candidates are rejected by a bounded read, which keeps the scan linear.
    let peek_body = |limit| cursor.clone().take_while_bounded(limit, is_token_byte);
    let body_prefix = peek_body(MAX_BODY_PREFIX_BYTES);
    let lacks_jwt_header = is_jwt && !peek_body(MAX_JWT_HEADER_BYTES).contains(&b'.');
    if body_prefix.len() < format.min_body_length
        || is_ordinary_text(body_prefix)
        || lacks_jwt_header
    {
        return None;
    }
    let body = cursor.take_while(is_token_byte).trim_suffix(b".");
    if !is_valid_body(body, format.syntax) {
        return None;
    }
    // The prefix of a webhook URL is public, and stays visible.
    let body_start = start + format.prefix.len();
    let secret_start = if is_url { body_start } else { start };
    Some(Secret {
        range: secret_start..body_start + body.len(),
        kind: format.kind,
    })
}

fn is_valid_body(body: &[u8], syntax: BodySyntax) -> bool {
    match syntax {
        BodySyntax::Unstructured => true,
        BodySyntax::AwsAccessKeyId => body.len() == 16 && !body.iter().any(u8::is_ascii_lowercase),
        BodySyntax::Jwt => {
            let parts = body.split(|&byte| byte == b'.');
            parts.filter(|part| part.len() >= 8).count() >= 3
        }
    }
}

/// Whether `body` consists of words, like the CSS class `sk-fading-circle-spinner`, or of one
/// repeated character, like a token in an example.
fn is_ordinary_text(body: &[u8]) -> bool {
    let is_word = |part: &[u8]| {
        let is_repetition = part.iter().all(|byte| Some(byte) == part.first());
        let is_one_case =
            part.iter().all(u8::is_ascii_lowercase) || part.iter().all(u8::is_ascii_uppercase);
        (is_repetition && !part.iter().any(u8::is_ascii_digit)) || (part.len() < 16 && is_one_case)
    };
    let is_ssh_algorithm = body.starts_with(b"ssh-") || body.starts_with(b"ecdsa-");
    is_ssh_algorithm || body.split(|byte| b"-_./".contains(byte)).all(is_word)
}
