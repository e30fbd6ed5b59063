//! Case-insensitive matching.

use std::cell::RefCell;

/// `İ` lowercases to `i` and this character, which a query does not contain.
const COMBINING_DOT_ABOVE: char = '\u{307}';
const CACHE_SLOT_COUNT: usize = 256;

/// A character whose case fold is a single character.
#[derive(Clone, Copy)]
struct CachedFold {
    original: char,
    folded: char,
}

thread_local! {
    /// A direct-mapped cache, because each fold costs three searches of the Unicode tables.
    static FOLD_CACHE: RefCell<[CachedFold; CACHE_SLOT_COUNT]> = const {
        RefCell::new([CachedFold { original: '\0', folded: '\0' }; CACHE_SLOT_COUNT])
    };
}

/// Folds case for all of Unicode, so that `STRASSE` equals `Straße` and `Σ` equals `ς`.
pub fn fold_case(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    FOLD_CACHE.with_borrow_mut(|cache| {
        let mut folded_text = String::with_capacity(text.len());
        let mut remaining_text = text;
        while let Some(index) = remaining_text.bytes().position(|byte| !byte.is_ascii()) {
            folded_text.push_str(&remaining_text[..index]);
            let mut characters = remaining_text[index..].chars();
            if let Some(character) = characters.next() {
                let slot = &mut cache[character as usize % CACHE_SLOT_COUNT];
                push_folded_character(&mut folded_text, character, slot);
            }
            remaining_text = characters.as_str();
        }
        folded_text.push_str(remaining_text);
        folded_text.make_ascii_lowercase();
        folded_text
    })
}

#[inline]
fn push_folded_character(output: &mut String, original: char, slot: &mut CachedFold) {
    if slot.original == original {
        output.push(slot.folded);
        return;
    }
    let start = output.len();
    // Lowercasing first maps `ẞ` to `ß`. Uppercasing then merges variants such as `σ` and `ς`.
    let folded_characters = original
        .to_lowercase()
        .flat_map(char::to_uppercase)
        .flat_map(char::to_lowercase);
    output.extend(folded_characters.filter(|&character| character != COMBINING_DOT_ABOVE));
    if let Ok(folded) = output[start..].parse() {
        *slot = CachedFold { original, folded };
    }
}

/// Returns the first match of `folded_query` in `text`, with up to `margin_bytes` on each side.
pub fn find_match_context<'a>(
    text: &'a str,
    folded_query: &str,
    margin_bytes: usize,
) -> Option<&'a str> {
    let folded_start = fold_case(text).find(folded_query)?;
    let folded_end = folded_start + folded_query.len();
    // Folding changes lengths, so the offsets are mapped back one character at a time.
    let mut folded_offset = 0;
    let mut match_start = None;
    for (index, character) in text.char_indices() {
        folded_offset += measure_folded_length(character);
        if folded_offset <= folded_start {
            continue;
        }
        let match_start = *match_start.get_or_insert(index);
        if folded_offset >= folded_end {
            let match_end = index + character.len_utf8();
            let start = text.ceil_char_boundary(match_start.saturating_sub(margin_bytes));
            let end = text.floor_char_boundary(match_end.saturating_add(margin_bytes));
            return Some(&text[start..end]);
        }
    }
    None
}

fn measure_folded_length(character: char) -> usize {
    if character.is_ascii() {
        return 1;
    }
    fold_case(character.encode_utf8(&mut [0; 4])).len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_folds_across_scripts() {
        let pairs = [
            ("ÉCOLE", "école"),
            ("STRASSE", "Straße"),
            ("ẞ", "ss"),
            ("ΟΔΟΣ", "οδος"),
            ("İstanbul", "istanbul"),
            ("ПРИВЕТ x", "привет X"),
        ];
        for (left, right) in pairs {
            assert_eq!(fold_case(left), fold_case(right));
        }
    }

    #[test]
    fn accents_are_preserved() {
        assert_ne!(fold_case("é"), fold_case("e"));
    }

    #[test]
    fn characters_may_share_a_cache_slot() {
        assert_eq!(fold_case("\u{110}\u{410}\u{110}"), "\u{111}\u{430}\u{111}");
    }

    #[test]
    fn context_is_taken_from_original_text() {
        let context = find_match_context("İİ die Straße hier", "strasse", 4);
        assert_eq!(context, Some("die Straße hie"));
    }

    #[test]
    fn margin_does_not_split_a_character() {
        assert_eq!(find_match_context("ééXéé", "x", 3), Some("éXé"));
    }

    #[test]
    fn absent_query_has_no_context() {
        assert_eq!(find_match_context("abc", "x", 4), None);
    }
}
