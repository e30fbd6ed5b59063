//! Secrets that are identified by their context: URLs, HTTP headers and command lines.

use super::cursor::{Cursor, is_word_byte};
use super::literals::is_unquoted_value_byte;
use super::prefixed_tokens::find_prefixed_token;
use super::values::{self, ValueRule};
use crate::placeholder;
use crate::secret::Secret;

/// Each rule of this module starts at one of these.
pub const TRIGGERS: &[&str] = &[
    "://",
    "@tcp(",
    "bearer",
    "basic",
    "curl",
    "mysql",
    "identified",
];

/// The distance from a program name within which its password option is found.
const MAX_COMMAND_BYTES: usize = 300;

/// Returns the secret that starts at `index`, or whose context starts there.
pub fn find_secret_by_context(text: &[u8], index: usize) -> Option<Secret> {
    let mut cursor = Cursor::new(text, index);
    if cursor.skip_prefix("://") {
        return find_url_password(cursor).or_else(|| find_unescaped_url_password(cursor));
    }
    if cursor.get_remaining_bytes().starts_with(b"@tcp(") {
        return find_data_source_password(cursor);
    }
    if !cursor.is_word_start() {
        return None;
    }
    if cursor.skip_prefix("bearer ") {
        find_header_credentials(cursor, "bearer_token")
    } else if cursor.skip_prefix("basic ") {
        if !cursor.has_preceding_word("auth") {
            return None;
        }
        find_header_credentials(cursor, "password")
    } else if cursor.skip_prefix("curl ") {
        find_curl_password(cursor)
    } else if cursor.skip_any_prefix(&["mysql ", "mysqldump "]).is_some() {
        find_password_argument(skip_to_option(cursor, &[" -p"])?)
    } else if cursor.skip_prefix("identified by ") {
        let is_sql = text[index] == b'I' || cursor.has_preceding_word("user ");
        if !is_sql || cursor.peek_byte() != Some(b'\'') {
            return None;
        }
        find_password_argument(cursor)
    } else {
        find_prefixed_token(cursor)
    }
}

/// Finds the password of `curl -u user:password`.
fn find_curl_password(cursor: Cursor<'_>) -> Option<Secret> {
    let mut cursor = skip_to_option(cursor, &[" -u ", " --user "])?;
    cursor.take_while_bounded(200, |byte| byte.is_ascii_graphic() && byte != b':');
    if !cursor.skip_prefix(":") {
        return None;
    }
    find_password_argument(cursor)
}

/// Finds the credentials of an `Authorization` header. `cursor` is after the scheme.
fn find_header_credentials(mut cursor: Cursor<'_>, kind: &'static str) -> Option<Secret> {
    let start = cursor.offset;
    let value = cursor.take_while(|byte| is_word_byte(byte) || b"-.~+/=".contains(&byte));
    let value = str::from_utf8(value).ok()?.trim_end_matches('.');
    values::is_secret_literal(value, ValueRule::NonWord)
        .then(|| Secret::new(start, value.len(), kind))
}

/// Returns the position after the first of `options` that occurs in the current command.
fn skip_to_option<'a>(cursor: Cursor<'a>, options: &[&str]) -> Option<Cursor<'a>> {
    let start = cursor.offset - 1;
    let remaining_bytes = &cursor.text[start..cursor.text.len().min(start + MAX_COMMAND_BYTES)];
    let is_command_end = |pair: &[u8]| match pair {
        [b'\\', b'\n'] => false,
        [_, b'\n' | b'|' | b';'] | b"&&" => true,
        _ => false,
    };
    let length = remaining_bytes.windows(2).position(is_command_end);
    let line = &remaining_bytes[..length.map_or(remaining_bytes.len(), |index| index + 1)];
    let end = options.iter().find_map(|option| {
        Some(start + memchr::memmem::find(line, option.as_bytes())? + option.len())
    })?;
    Some(Cursor::new(cursor.text, end))
}

fn find_password_argument(mut cursor: Cursor<'_>) -> Option<Secret> {
    let quote = cursor.skip_any_prefix(&["'", "\""]);
    let start = cursor.offset;
    let value = cursor.take_while_bounded(200, |byte| match quote {
        Some(quote) => byte != b'\n' && !quote.as_bytes().contains(&byte),
        None => is_unquoted_value_byte(byte),
    });
    if quote.is_some_and(|quote| !cursor.skip_prefix(quote)) {
        return None;
    }
    // `docker run mysql -p3306:3306` publishes a port.
    let is_port_mapping =
        value.contains(&b':') && value.iter().all(|byte| b"0123456789:.".contains(byte));
    let password = str::from_utf8(value).ok()?;
    // A passphrase as a whole would be rejected as prose, so its first word decides.
    let first_word = password.split(' ').next()?;
    let is_secret =
        !is_port_mapping && values::is_secret_literal(first_word, ValueRule::AnyLiteral);
    is_secret.then(|| Secret::new(start, value.len(), "password"))
}

/// Finds the password of `scheme://user:password@host`, or the token of `scheme://token@host`.
fn find_url_password(mut cursor: Cursor<'_>) -> Option<Secret> {
    let start = cursor.offset;
    let authority = cursor.take_while_bounded(512, |byte| {
        byte.is_ascii_graphic() && !b"/\"'`,?".contains(&byte)
    });
    let (credentials, _) = str::from_utf8(authority).ok()?.rsplit_once('@')?;
    let Some((user, password)) = credentials.split_once(':') else {
        let is_token = credentials.len() >= 20 && values::is_random(credentials);
        return is_token.then(|| Secret::new(start, credentials.len(), "token"));
    };
    // `postgres:postgres` is a test fixture, and the user name would reveal the password.
    let is_secret = password != user
        && !credentials.contains(placeholder::PREFIX)
        && values::is_secret_literal(password, ValueRule::AnyLiteral);
    is_secret.then(|| Secret::new(start + user.len() + 1, password.len(), "password"))
}

/// Finds a random password that contains `/` or `?` because it was not percent-encoded.
fn find_unescaped_url_password(mut cursor: Cursor<'_>) -> Option<Secret> {
    cursor.take_while_bounded(64, |byte| is_word_byte(byte) || b"-.".contains(&byte));
    if !cursor.skip_prefix(":") {
        return None;
    }
    let start = cursor.offset;
    let password = cursor.take_while_bounded(128, |byte| {
        byte.is_ascii_graphic() && !b"@\"'`".contains(&byte)
    });
    let password = str::from_utf8(password).ok()?;
    let is_port = password
        .split(['/', '?', ','])
        .next()?
        .parse::<u16>()
        .is_ok();
    let is_secret = cursor.skip_prefix("@")
        && !is_port
        && values::is_secret_literal(password, ValueRule::Random);
    is_secret.then(|| Secret::new(start, password.len(), "password"))
}

/// Finds the password of `user:password@tcp(host)`, the data source syntax of Go's MySQL driver.
fn find_data_source_password(cursor: Cursor<'_>) -> Option<Secret> {
    let word = cursor
        .get_line_prefix(200)
        .rsplit(|byte| b" \"'`".contains(byte))
        .next()?;
    let (user, password) = str::from_utf8(word).ok()?.split_once(':')?;
    let is_secret =
        !user.ends_with(password) && values::is_secret_literal(password, ValueRule::AnyLiteral);
    is_secret.then(|| Secret::new(cursor.offset - password.len(), password.len(), "password"))
}
