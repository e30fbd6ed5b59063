//! Expands variables and braces in a word without running the line.

use std::path::Path;

use itertools::Itertools;

use super::syntax::ParsedLine;
use super::word::is_name_character;

/// The maximum number of values for one variable or one pair of braces.
const MAX_VALUE_COUNT: usize = 64;
const MAX_STEP_COUNT: usize = 2 * MAX_VALUE_COUNT;
const MAX_TEXT_BYTES: usize = 1024;

/// A variable or a pair of braces in a text, and the values that can replace it.
struct Substitution<'a> {
    prefix: &'a str,
    values: Vec<&'a str>,
    suffix: &'a str,
}

/// Returns every text that results from substituting known values in the dynamic word `text`, or
/// `None` if a limit is exceeded. Expansions without a known value remain in the results.
pub fn expand_static_values(
    text: &str,
    line: &ParsedLine,
    project_root: &Path,
) -> Option<Vec<String>> {
    let root = project_root.to_string_lossy();
    let list_values = |name: &str| match name {
        "PWD" => vec!["."],
        "HOME" => vec!["~"],
        "CLAUDE_PROJECT_DIR" => vec![&*root],
        _ => line.list_variable_values(name),
    };
    let mut expanded_texts = Vec::new();
    let mut pending_texts = vec![text.to_owned()];
    for _ in 0..MAX_STEP_COUNT {
        let Some(text) = pending_texts.pop() else {
            return Some(expanded_texts);
        };
        let text = text
            .replace(['"', '\''], "")
            .replace("$(pwd)", ".")
            .replace("$(git rev-parse --show-toplevel)", &root);
        let Some(Substitution {
            prefix,
            values,
            suffix,
        }) = find_variable(&text, list_values).or_else(|| find_braces(&text))
        else {
            expanded_texts.push(text);
            continue;
        };
        if values.len() > MAX_VALUE_COUNT || text.len() > MAX_TEXT_BYTES {
            return None;
        }
        pending_texts.extend(values.iter().map(|value| [prefix, value, suffix].concat()));
    }
    None
}

/// Finds the first `$name` or `${name}` for which `list_values` returns any value.
fn find_variable<'a, 'v: 'a>(
    text: &'a str,
    list_values: impl Fn(&str) -> Vec<&'v str>,
) -> Option<Substitution<'a>> {
    text.match_indices('$').find_map(|(index, _)| {
        let reference = &text[index + 1..];
        let (name, suffix) = match reference.strip_prefix('{') {
            Some(after_brace) => after_brace.split_once('}')?,
            None => {
                let name_length = reference.find(|character| !is_name_character(character));
                reference.split_at(name_length.unwrap_or(reference.len()))
            }
        };
        let values = list_values(name);
        if values.is_empty() {
            return None;
        }
        Some(Substitution {
            prefix: &text[..index],
            values,
            suffix,
        })
    })
}

/// Finds the first `{a,b}` that contains no other braces.
fn find_braces(text: &str) -> Option<Substitution<'_>> {
    text.match_indices('{').find_map(|(index, _)| {
        let (alternatives, suffix) = text[index + 1..].split_once('}')?;
        if !alternatives.contains(',') || alternatives.contains('{') {
            return None;
        }
        Some(Substitution {
            prefix: &text[..index],
            values: alternatives.split(',').collect(),
            suffix,
        })
    })
}

/// Whether a result of [`expand_static_values`] still contains an expansion.
pub fn has_remaining_expansion(text: &str) -> bool {
    let names_other_home = text.starts_with('~') && text != "~" && !text.starts_with("~/");
    names_other_home || text.contains(['$', '`', '{'])
}

/// Converts a partly expanded `path` to a glob: an unknown first component becomes `.`, and any
/// other becomes `*`. Returns `None` if no component is known.
pub fn approximate_path(path: &str) -> Option<String> {
    let has_known_component = path
        .split('/')
        .any(|component| !component.is_empty() && !has_remaining_expansion(component));
    if !has_known_component {
        return None;
    }
    let mut components = path.split('/').enumerate().map(|(index, component)| {
        if !has_remaining_expansion(component) {
            component
        } else if index == 0 {
            "."
        } else {
            "*"
        }
    });
    Some(components.join("/"))
}
