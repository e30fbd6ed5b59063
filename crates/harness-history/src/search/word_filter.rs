//! A Bloom filter of the sequences of four ASCII letters in a text, ignoring case.
//!
//! Invariant: the filter accepts every word that the decoded JSON contains.

use memchr::memchr3_iter;

const SEQUENCE_LENGTH: u32 = 4;
const LETTER_BITS: u32 = 5;
const INDEX_BITS: u32 = 16;
const MAX_FILTER_BYTES: usize = 1 << (INDEX_BITS - 3);
const MIN_FILTER_BYTES: usize = 64;
/// A filter is shrunk while at most one of this many bits is set.
const BITS_PER_SET_BIT: usize = 8;
/// A filter is too full if more than one of this many bits is set.
const MIN_BITS_PER_SET_BIT: usize = 4;
/// Characters outside ASCII that match `k` and `s`, as they are written in JSON.
const LETTER_VARIANTS: [&str; 4] = ["\u{212A}", "\u{17F}", r"\u212a", r"\u017f"];

/// Its length is a power of two, and a bit's index is a hash modulo that length.
pub struct WordFilter(Vec<u8>);

/// Passes the hash of each sequence of letters in `text` to `visit`, with `true`. Other positions
/// have `false`, so that the caller needs no branch.
fn visit_hashes(text: &[u8], mut visit: impl FnMut(usize, bool)) {
    let mut sequence: u32 = 0;
    let mut letter_flags: u32 = 0;
    let complete_flags = (1 << SEQUENCE_LENGTH) - 1;
    for &byte in text {
        // Both cases of a letter have the same low bits.
        sequence = sequence << LETTER_BITS | u32::from(byte) & ((1 << LETTER_BITS) - 1);
        letter_flags = letter_flags << 1 | u32::from(byte.is_ascii_alphabetic());
        let letters = sequence & ((1 << (SEQUENCE_LENGTH * LETTER_BITS)) - 1);
        let hash = letters.wrapping_mul(0x9E37_79B1) >> (u32::BITS - INDEX_BITS);
        visit(
            hash as usize,
            letter_flags & complete_flags == complete_flags,
        );
    }
}

/// Returns the hashes that a filter has if its text contains `word`.
pub fn compute_word_hashes(word: &str) -> Vec<usize> {
    let mut hashes = Vec::new();
    visit_hashes(word.as_bytes(), |hash, is_sequence| {
        if is_sequence {
            hashes.push(hash);
        }
    });
    hashes
}

/// Whether `json` has a character that matches an ASCII letter, but is not stored as one.
fn has_encoded_letter(json: &[u8]) -> bool {
    let [kelvin_sign, long_s, ..] = LETTER_VARIANTS.map(str::as_bytes);
    memchr3_iter(b'\\', kelvin_sign[0], long_s[0], json).any(|offset| match &json[offset..] {
        [b'\\', b'u', b'0', b'0', b'4'..=b'7', ..] => true,
        bytes => LETTER_VARIANTS.iter().any(|variant| {
            let prefix = bytes.get(..variant.len());
            prefix.is_some_and(|prefix| prefix.eq_ignore_ascii_case(variant.as_bytes()))
        }),
    })
}

impl WordFilter {
    pub fn new() -> Self {
        Self(vec![0; MAX_FILTER_BYTES])
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Option<Self> {
        bytes.len().is_power_of_two().then_some(Self(bytes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Adds the words in the unparsed `json`.
    pub fn add_json(&mut self, json: &[u8]) {
        let bytes = self.0.as_mut_slice();
        if has_encoded_letter(json) {
            return bytes.fill(u8::MAX);
        }
        let offset_mask = bytes.len() - 1;
        visit_hashes(json, |hash, is_sequence| {
            bytes[(hash / 8) & offset_mask] |= u8::from(is_sequence) << (hash % 8);
        });
    }

    pub fn has_hashes(&self, hashes: &[usize]) -> bool {
        hashes
            .iter()
            .all(|hash| self.0[hash / 8 % self.0.len()] & 1 << (hash % 8) != 0)
    }

    fn count_set_bits(&self) -> usize {
        let (words, _) = self.0.as_chunks();
        let counts = words
            .iter()
            .map(|&word| u64::from_ne_bytes(word).count_ones());
        counts.sum::<u32>() as usize
    }

    /// Whether a new filter of the same text would be larger, and much more selective.
    pub fn is_too_full(&self) -> bool {
        self.0.len() < MAX_FILTER_BYTES
            && self.count_set_bits() * MIN_BITS_PER_SET_BIT > self.0.len() * 8
    }

    /// Reduces the filter to the size that its content needs.
    pub fn shrink_filter(&mut self) {
        let needed_bytes = self.count_set_bits() * BITS_PER_SET_BIT / 8;
        let final_length = needed_bytes.next_power_of_two().max(MIN_FILTER_BYTES);
        while self.0.len() > final_length {
            let half_length = self.0.len() / 2;
            let (lower_half, upper_half) = self.0.split_at_mut(half_length);
            for (lower_byte, upper_byte) in lower_half.iter_mut().zip(upper_half) {
                *lower_byte |= *upper_byte;
            }
            self.0.truncate(half_length);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn accepts_word(json: &str, word: &str) -> bool {
        let mut filter = WordFilter::new();
        filter.add_json(json.as_bytes());
        filter.shrink_filter();
        filter.has_hashes(&compute_word_hashes(word))
    }

    #[test]
    fn absent_word_is_rejected() {
        assert!(!accepts_word(r#""fix the login\n""#, "zebra"));
    }

    #[test]
    fn part_of_a_word_is_accepted_in_any_case() {
        assert!(accepts_word(r#""a\nZebras é""#, "zEBRA"));
    }

    #[test]
    fn escaped_letters_and_case_variants_are_accepted() {
        for json in [r"\u0073kunk", r"s\u212Aunk", "s\u{212A}unk", "\u{17F}kunk"] {
            assert!(accepts_word(json, "skunk"), "{json}");
        }
    }
}
