//! Selects commands and tools for a prompt by keyword, deterministically and without a model.

use serde::Serialize;

/// Words that are ignored in prompts and descriptions.
const STOP_WORDS: [&str; 20] = [
    "a", "an", "and", "as", "at", "by", "for", "from", "in", "is", "it", "of", "on", "or", "that",
    "the", "this", "through", "to", "with",
];

/// A command or a tool, as it is listed and routed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RegistryEntry {
    /// The name of the tool, or of the command without its `/`.
    pub name: String,
    /// A description on one line.
    pub description: String,
}

/// The type of a registry entry. Commands sort before tools.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RouteKind {
    /// A command that produces a report.
    Command,
    /// A tool.
    Tool,
}

/// A registry entry that shares words with a prompt.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RouteMatch {
    /// Whether `name` is a command or a tool.
    pub kind: RouteKind,
    /// The name of the entry.
    pub name: String,
    /// The number of the prompt's words that occur in the entry's name or description.
    pub score: usize,
}

/// Returns the `commands` and `tools` that match `prompt`, sorted by descending score, then by
/// kind and name.
pub fn route_prompt(
    prompt: &str,
    commands: Vec<RegistryEntry>,
    tools: Vec<RegistryEntry>,
) -> Vec<RouteMatch> {
    let prompt_words = split_words(prompt);
    let mut matches = Vec::new();
    for (kind, entries) in [(RouteKind::Command, commands), (RouteKind::Tool, tools)] {
        for RegistryEntry { name, description } in entries {
            let entry_words = split_words(&format!("{name} {description}"));
            let score = prompt_words
                .iter()
                .filter(|word| entry_words.contains(word))
                .count();
            if score > 0 {
                matches.push(RouteMatch { kind, name, score });
            }
        }
    }
    matches.sort_by(|left, right| {
        (right.score, left.kind, &left.name).cmp(&(left.score, right.kind, &right.name))
    });
    matches
}

/// Splits `text` into lowercase words. A file name such as `setup.py` is one word, so that it
/// does not match `setup`.
fn split_words(text: &str) -> Vec<String> {
    let is_separator =
        |character: char| !character.is_alphanumeric() && !matches!(character, '.' | '_' | '\'');
    text.split(is_separator)
        .map(|word| word.trim_matches(['.', '\'']).to_lowercase())
        .filter(|word| !word.is_empty() && !STOP_WORDS.contains(&word.as_str()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn route_to_names(prompt: &str) -> Vec<String> {
        let create_entry = |name: &str, description: &str| RegistryEntry {
            name: name.into(),
            description: description.into(),
        };
        let commands = vec![create_entry("setup", "Show the state")];
        let tools = vec![create_entry("Grep", "Search the state of files")];
        let matches = route_prompt(prompt, commands, tools);
        matches.into_iter().map(|entry| entry.name).collect()
    }

    #[test]
    fn higher_score_sorts_first() {
        assert_eq!(route_to_names("search state"), ["Grep", "setup"]);
    }

    #[test]
    fn command_sorts_before_tool_with_equal_score() {
        assert_eq!(route_to_names("State."), ["setup", "Grep"]);
    }

    #[test]
    fn stop_words_and_file_names_do_not_match() {
        assert!(route_to_names("the setup.py").is_empty());
    }
}
