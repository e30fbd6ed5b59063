//! The syntax with which a user names a session.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

/// The minimum length of a fragment that selects a session by the start or end of its id.
pub(crate) const MIN_ID_FRAGMENT_LENGTH: usize = 6;

const LATEST_KEYWORD: &str = "latest";
const LABEL_PREFIX: &str = "label:";

/// A parsed session selector. `Display` writes it in the syntax that it is parsed from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// `latest`: the most recently updated session.
    Latest,
    /// `label:NAME`: the session with this label, which is trimmed and not empty.
    Label(String),
    /// `AGENT:ID` or `AGENT:latest`: a session of a known agent.
    Agent {
        /// The name of the agent.
        agent: String,
        /// The id or a fragment of it. `None` selects the latest session.
        id: Option<String>,
    },
    /// Any other text. A store tries it as an id, then as a label, then as an id fragment.
    Text(String),
}

impl Selector {
    /// Parses `text`. It is a [`Self::Agent`] if `is_agent_name` accepts the part before its first
    /// colon.
    pub fn parse_with_agents(text: &str, is_agent_name: impl FnOnce(&str) -> bool) -> Result<Self> {
        if text == LATEST_KEYWORD {
            return Ok(Self::Latest);
        }
        if let Some(label) = text.strip_prefix(LABEL_PREFIX) {
            return match label.trim() {
                "" => Err(Error::EmptyLabelSelector),
                label => Ok(Self::Label(label.to_owned())),
            };
        }
        if let Some((agent, id)) = text.split_once(':')
            && is_agent_name(agent)
        {
            let id = (id != LATEST_KEYWORD).then(|| id.to_owned());
            return Ok(Self::Agent {
                agent: agent.to_owned(),
                id,
            });
        }
        Ok(Self::Text(text.to_owned()))
    }
}

/// Parses a selector without recognizing any agent.
impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::parse_with_agents(text, |_| false)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Latest => formatter.write_str(LATEST_KEYWORD),
            Self::Label(label) => write!(formatter, "{LABEL_PREFIX}{label}"),
            Self::Agent { agent, id } => write!(
                formatter,
                "{agent}:{}",
                id.as_deref().unwrap_or(LATEST_KEYWORD)
            ),
            Self::Text(text) => formatter.write_str(text),
        }
    }
}

/// Whether `id` starts with `fragment`, ignoring ASCII case. If `allows_suffix` is set, `id` may
/// also end with a fragment of at least six characters.
pub fn matches_id_fragment(id: &str, fragment: &str, allows_suffix: bool) -> bool {
    if fragment.is_empty() || fragment.len() > id.len() {
        return false;
    }
    let matches_at = |offset: usize| {
        id.as_bytes()[offset..][..fragment.len()].eq_ignore_ascii_case(fragment.as_bytes())
    };
    matches_at(0)
        || (allows_suffix
            && fragment.len() >= MIN_ID_FRAGMENT_LENGTH
            && matches_at(id.len() - fragment.len()))
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    fn parse_selector(text: &str) -> Selector {
        Selector::parse_with_agents(text, |name| name == "codex").unwrap()
    }

    #[test]
    fn label_is_trimmed() {
        assert_eq!(
            parse_selector("label: latest "),
            Selector::Label("latest".to_owned())
        );
    }

    #[test]
    fn empty_label_is_rejected() {
        assert_matches!(
            "label: ".parse::<Selector>(),
            Err(Error::EmptyLabelSelector)
        );
    }

    #[test]
    fn agent_prefix_is_parsed_only_for_known_agent() {
        assert_matches!(
            parse_selector("codex:latest"),
            Selector::Agent { id: None, .. }
        );
        assert_matches!(parse_selector("fix:login"), Selector::Text(_));
    }

    #[test]
    fn display_round_trips() {
        for text in [
            "latest",
            "label:a",
            "codex:latest",
            "codex:a:b",
            "a/b.jsonl",
        ] {
            assert_eq!(parse_selector(text).to_string(), text);
        }
    }

    #[test]
    fn prefix_matches_at_any_length_and_in_any_case() {
        assert!(matches_id_fragment(
            "ABCDEFGH", "ab", /* allows_suffix */ false
        ));
        assert!(!matches_id_fragment(
            "ABCDEFGH", "", /* allows_suffix */ false
        ));
        assert!(!matches_id_fragment(
            "AB", "abc", /* allows_suffix */ false
        ));
    }

    #[test]
    fn suffix_matches_only_if_allowed_and_long_enough() {
        assert!(matches_id_fragment(
            "ABCDEFGH", "cdefgh", /* allows_suffix */ true
        ));
        assert!(!matches_id_fragment(
            "ABCDEFGH", "defgh", /* allows_suffix */ true
        ));
        assert!(!matches_id_fragment(
            "ABCDEFGH", "cdefgh", /* allows_suffix */ false
        ));
    }
}
