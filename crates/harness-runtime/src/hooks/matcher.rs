//! The `matcher` of a hook group, which selects the tool names or triggers that its hooks run for.

use fancy_regex::Regex;
use serde::Deserialize;
use serde_json::Value;

use super::warning::HookWarning;

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub enum Matcher {
    Any,
    /// A list of exact names, separated by `|` or `,`.
    Names(Vec<String>),
    /// A JavaScript regular expression, which may use lookaround.
    Pattern(Box<Regex>),
    /// Text that is not a valid regular expression. It matches each input that it contains.
    Invalid(String),
}

impl TryFrom<String> for Matcher {
    type Error = fancy_regex::Error;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim();
        let is_list_character =
            |character: char| character.is_ascii_alphanumeric() || "_-|, ".contains(character);
        if matches!(text, "" | "*") {
            Ok(Self::Any)
        } else if text.chars().all(is_list_character) {
            let names = text.split(['|', ',']).map(|name| name.trim().to_owned());
            Ok(Self::Names(names.collect()))
        } else {
            Ok(Self::Pattern(Regex::new(text)?.into()))
        }
    }
}

impl Matcher {
    /// Parses the `matcher` of a Claude Code file. A `value` of the wrong type may belong to a
    /// guard, so it matches every input, unless it is an array of plain names.
    pub fn from_claude_value(value: &Value, warnings: &mut Vec<HookWarning>) -> Self {
        match value {
            Value::Null => Self::Any,
            Value::String(text) => Self::try_from(text.clone()).unwrap_or_else(|_| {
                warnings.push(HookWarning::InvalidMatcher { text: text.clone() });
                Self::Invalid(text.clone())
            }),
            _ => {
                warnings.push(HookWarning::NonStringMatcher {
                    value: value.clone(),
                });
                let names = Vec::<String>::deserialize(value).unwrap_or_default();
                match Self::try_from(names.join("|")) {
                    Ok(matcher @ Self::Names(_)) => matcher,
                    _ => Self::Any,
                }
            }
        }
    }

    /// Returns whether any of `matcher_inputs` matches.
    /// An event that has none always matches.
    pub fn matches_any_input(&self, matcher_inputs: &[&str]) -> bool {
        matcher_inputs.is_empty() || matcher_inputs.iter().any(|input| self.matches_input(input))
    }

    fn matches_input(&self, input: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Names(names) => names.iter().any(|name| name == input),
            // If matching exceeds the backtracking limit, the hook runs: it may be a guard.
            Self::Pattern(pattern) => pattern.is_match(input).unwrap_or(true),
            Self::Invalid(text) => {
                text.contains(input) || text.split('|').any(|part| part.trim() == "*")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches_tool(matcher_text: &str, tool_name: &str) -> bool {
        let matcher = Matcher::try_from(matcher_text.to_owned()).unwrap();
        matcher.matches_any_input(&[tool_name])
    }

    #[test]
    fn name_list_matches_exactly() {
        assert!(matches_tool("Edit | Write", "Write"));
        assert!(!matches_tool("Edit | Write", "TodoWrite"));
    }

    #[test]
    fn pattern_supports_lookahead() {
        assert!(matches_tool("^(?!Read).*", "Bash"));
        assert!(!matches_tool("^(?!Read).*", "Read"));
    }

    #[test]
    fn invalid_pattern_matches_the_names_in_it() {
        let matcher = Matcher::Invalid("Bash(".into());
        assert!(matcher.matches_any_input(&["Bash"]));
        assert!(!matcher.matches_any_input(&["Read"]));
    }
}
