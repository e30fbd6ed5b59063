//! Truncates text at character boundaries.

use std::borrow::Cow;

/// Keeps up to `max_bytes` of `text`, half from each end, around a note with the omitted size.
pub fn truncate_middle(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format_ends(text, max_bytes, /* removed_bytes */ 0).into()
}

/// `removed_bytes` were removed from the middle of `text` earlier.
fn format_ends(text: &str, max_bytes: usize, removed_bytes: usize) -> String {
    let head = &text[..text.floor_char_boundary(max_bytes / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..];
    let omitted_bytes = removed_bytes + text.len() - head.len() - tail.len();
    format!("{head}\n[... {omitted_bytes} bytes left out ...]\n{tail}")
}

/// Computes [`truncate_middle`] of a text that arrives in parts, in bounded memory.
#[derive(Debug)]
pub struct TruncatedText {
    max_bytes: usize,
    text: String,
    /// The size of the text that was removed from the middle of `text`.
    removed_bytes: usize,
}

impl TruncatedText {
    /// Creates an empty text that is truncated to `max_bytes`.
    pub fn new(max_bytes: usize) -> Self {
        Self {
            max_bytes,
            text: String::new(),
            removed_bytes: 0,
        }
    }

    /// Appends `text`.
    pub fn push_text(&mut self, mut text: &str) {
        let retained_bytes = self.max_bytes.max(1);
        while !text.is_empty() {
            let (head, remaining_text) = text.split_at(text.ceil_char_boundary(retained_bytes));
            self.text.push_str(head);
            text = remaining_text;
            if self.text.len() / 4 > retained_bytes {
                let start_offset = self.text.ceil_char_boundary(retained_bytes);
                let end_offset = self
                    .text
                    .floor_char_boundary(self.text.len() - retained_bytes);
                self.text.drain(start_offset..end_offset);
                self.removed_bytes += end_offset - start_offset;
            }
        }
    }

    /// Returns the truncated text.
    pub fn into_text(self) -> String {
        if self.text.len() <= self.max_bytes {
            return self.text;
        }
        format_ends(&self.text, self.max_bytes, self.removed_bytes)
    }
}

/// Collapses the whitespace in `text`, and truncates it to `max_length` characters including `…`.
pub fn truncate_to_line(text: &str, max_length: usize) -> String {
    let mut characters = text
        .split_whitespace()
        .flat_map(|word| std::iter::once(' ').chain(word.chars()))
        .skip(1);
    let mut line = String::with_capacity(text.len().min(max_length));
    line.extend(characters.by_ref().take(max_length));
    if characters.next().is_some() {
        line.pop();
        line.push('…');
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_at_byte_limit_is_unchanged() {
        assert_eq!(truncate_middle("ééé", 6), "ééé");
    }

    #[test]
    fn middle_is_removed_at_character_boundaries() {
        assert_eq!(
            truncate_middle("ééééé", 6),
            "é\n[... 6 bytes left out ...]\né"
        );
    }

    #[test]
    fn text_in_parts_is_truncated_like_the_whole_text() {
        for part_count in 0..40 {
            let parts: Vec<_> = (0..part_count).map(|index| format!("{index}é😀")).collect();
            for max_bytes in [0, 1, 5, 16] {
                let mut text = TruncatedText::new(max_bytes);
                for part in &parts {
                    text.push_text(part);
                }
                assert_eq!(
                    text.into_text(),
                    truncate_middle(&parts.concat(), max_bytes)
                );
            }
        }
    }

    #[test]
    fn ellipsis_counts_toward_line_length() {
        assert_eq!(truncate_to_line(" one\n two  three", 9), "one two …");
    }

    #[test]
    fn line_at_limit_has_no_ellipsis() {
        assert_eq!(truncate_to_line("one\ntwo", 7), "one two");
    }
}
