//! Formats and joins paths without accessing them.

use std::borrow::Cow;
use std::ffi::OsStr;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};

/// Removes each `..` from `path` with the component before it, and each `.` but a leading one.
pub fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized_path = PathBuf::with_capacity(path.as_os_str().len());
    for component in path.components() {
        if component == Component::ParentDir {
            normalized_path.pop();
        } else {
            normalized_path.push(component);
        }
    }
    normalized_path
}

/// Formats `path` as one line. If it contains a control character or a byte that is not UTF-8, or
/// starts with a quote, it is quoted as git does, so that it cannot imitate other output.
pub fn quote_path(path: &(impl AsRef<OsStr> + ?Sized)) -> Cow<'_, str> {
    let path = path.as_ref();
    if let Some(text) = path.to_str()
        && !text.contains(needs_escape)
        && !text.starts_with('"')
    {
        return text.into();
    }
    let mut quoted = String::from('"');
    for chunk in path.as_encoded_bytes().utf8_chunks() {
        for character in chunk.valid().chars() {
            match character {
                '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(character.escape_default()),
                _ if needs_escape(character) => {
                    push_octal_escapes(&mut quoted, character.encode_utf8(&mut [0; 4]).as_bytes());
                }
                _ => quoted.push(character),
            }
        }
        push_octal_escapes(&mut quoted, chunk.invalid());
    }
    quoted.push('"');
    quoted.into()
}

fn needs_escape(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}' | '\u{2029}')
}

fn push_octal_escapes(output: &mut String, bytes: &[u8]) {
    for byte in bytes {
        _ = write!(output, "\\{byte:03o}");
    }
}

/// Whether `path`, from the log of an agent on any platform, depends on a working directory.
pub fn is_relative_recorded_path(path: &str) -> bool {
    let has_drive_letter = matches!(path.as_bytes(), [_, b':', b'/' | b'\\', ..]);
    !has_drive_letter && !path.starts_with(['/', '\\']) && !path.starts_with("~/")
}

/// Joins `path` to `directory`, unless it is absolute. Both come from a log.
pub fn join_recorded_path(directory: &str, path: &str) -> String {
    if matches!(directory, "" | ".") || !is_relative_recorded_path(path) {
        return path.to_owned();
    }
    format!("{}/{path}", directory.trim_end_matches('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_path_is_not_quoted() {
        assert_eq!(quote_path("src/é a\\b.rs"), "src/é a\\b.rs");
    }

    #[test]
    fn control_characters_are_escaped() {
        assert_eq!(
            quote_path("x\n  restore \"y\"\u{1b}"),
            r#""x\n  restore \"y\"\033""#
        );
    }

    #[test]
    fn path_that_looks_quoted_is_quoted_again() {
        assert_eq!(quote_path("\"a\\nb\""), r#""\"a\\nb\"""#);
    }
}
