//! Finds `@path` mentions in a prompt.

/// Returns the paths that `text` mentions as `@path` or `@"a b.txt"`, outside Markdown code.
pub fn find_file_mentions(text: &str) -> impl Iterator<Item = &str> {
    // Code spans are the odd segments between backticks. So are fenced blocks, which have three.
    text.split('`').step_by(2).flat_map(|prose| {
        prose
            .match_indices('@')
            .filter_map(move |(index, _)| parse_mention(prose, index))
    })
}

/// Returns the path after the `@` at `index`, unless the `@` is inside a word.
fn parse_mention(prose: &str, index: usize) -> Option<&str> {
    if let Some(previous_character) = prose[..index].chars().next_back()
        && !previous_character.is_whitespace()
        && previous_character != '('
    {
        return None;
    }
    let remaining_text = &prose[index + 1..];
    if let Some(quoted_text) = remaining_text.strip_prefix('"') {
        return quoted_text.split('"').next();
    }
    let word = remaining_text.split(char::is_whitespace).next()?;
    Some(word.trim_end_matches(['.', ',', ';', ':', '!', '?', ')']))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_mentions(text: &str) -> Vec<&str> {
        find_file_mentions(text).collect()
    }

    #[test]
    fn trailing_punctuation_is_not_part_of_path() {
        assert_eq!(list_mentions("See @a.md, then @f/g."), ["a.md", "f/g"]);
    }

    #[test]
    fn quoted_path_may_contain_spaces() {
        assert_eq!(list_mentions("(@\"b c.md\")"), ["b c.md"]);
    }

    #[test]
    fn email_address_is_not_a_mention() {
        assert!(list_mentions("me@example.com").is_empty());
    }

    #[test]
    fn code_is_not_searched() {
        assert_eq!(list_mentions("not `@d`\n```\n@e\n```\n@f"), ["f"]);
    }
}
