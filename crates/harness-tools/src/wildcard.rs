//! Text patterns in which `*` is the only special character.

/// Whether all of `text` matches `pattern`, in which `*` matches any sequence of characters.
pub fn matches_wildcard(pattern: &str, text: &str) -> bool {
    let Some((prefix, after_prefix)) = pattern.split_once('*') else {
        return pattern == text;
    };
    let (middle, suffix) = after_prefix.rsplit_once('*').unwrap_or(("", after_prefix));
    let Some(mut remaining_text) = text.strip_circumfix(prefix, suffix) else {
        return false;
    };
    for literal in middle.split('*') {
        match remaining_text.split_once(literal) {
            Some((_, after_literal)) => remaining_text = after_literal,
            None => return false,
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pattern_without_wildcard_must_equal_text() {
        assert!(matches_wildcard("abc", "abc"));
        assert!(!matches_wildcard("abc", "abcd"));
    }

    #[test]
    fn literals_must_occur_in_order() {
        assert!(matches_wildcard("a*b*c*d", "a-b-c-d"));
        assert!(!matches_wildcard("a*b*c*d", "a-c-b-d"));
    }

    #[test]
    fn prefix_and_suffix_cannot_overlap() {
        assert!(matches_wildcard("ab*ba", "abba"));
        assert!(!matches_wildcard("ab*ba", "aba"));
    }
}
