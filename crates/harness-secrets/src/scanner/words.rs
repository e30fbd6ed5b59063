//! Splits names and values into words.

/// Splits `text` at each character that is not alphanumeric, before an uppercase letter that
/// follows a lowercase letter, and between letters and digits.
pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let is_same_word = |left: &u8, right: &u8| {
        left.is_ascii_digit() == right.is_ascii_digit()
            && !(left.is_ascii_lowercase() && right.is_ascii_uppercase())
    };
    text.split(|character: char| !character.is_ascii_alphanumeric())
        .flat_map(move |part| part.as_bytes().chunk_by(is_same_word))
        .filter_map(|word| str::from_utf8(word).ok())
}

/// Whether `name` has no lowercase letter, like the name of an environment variable.
pub fn is_upper_case(name: &str) -> bool {
    !name.contains(|character: char| character.is_ascii_lowercase())
}

/// Whether the space-separated `list` contains `word`, ignoring case.
pub fn is_word_in_list(list: &str, word: &str) -> bool {
    list.split(' ')
        .any(|entry| entry.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_end_at_separators_case_changes_and_digits() {
        let words: Vec<_> = split_words("dbAPIKey_v2.é-x").collect();
        assert_eq!(words, ["db", "APIKey", "v", "2", "x"]);
    }
}
