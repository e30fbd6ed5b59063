//! Replaces byte ranges of a file's content in place.

use std::ops::Range;
use std::rc::Rc;

use super::encoding::trim_line_ending;

/// A range of bytes and the text that replaces it.
#[derive(Debug)]
pub struct Splice {
    pub byte_range: Range<usize>,
    pub text: Rc<[u8]>,
}

/// The changes of one edit.
#[derive(Debug, Default)]
pub struct SpliceList {
    /// In ascending order, and not overlapping.
    pub splices: Vec<Splice>,
    /// Whether the line ending at the end of the result is removed.
    pub removes_final_ending: bool,
}

impl SpliceList {
    pub fn apply_splices(&self, content: &mut Vec<u8>) {
        // The content moves up by its largest growth, so that no write reaches an unread byte.
        let mut shift_bytes = 0;
        let mut inserted_bytes = 0;
        let mut removed_bytes = 0;
        for splice in &self.splices {
            inserted_bytes += splice.text.len();
            removed_bytes += splice.byte_range.len();
            shift_bytes = shift_bytes.max(inserted_bytes.saturating_sub(removed_bytes));
        }
        let old_size = content.len();
        content.reserve_exact(shift_bytes);
        content.resize(old_size + shift_bytes, 0);
        content.copy_within(..old_size, shift_bytes);

        let mut read_offset = shift_bytes;
        let mut write_offset = 0;
        for Splice { byte_range, text } in &self.splices {
            let retained_range = read_offset..shift_bytes + byte_range.start;
            content.copy_within(retained_range.clone(), write_offset);
            write_offset += retained_range.len();
            content[write_offset..][..text.len()].copy_from_slice(text);
            write_offset += text.len();
            read_offset = shift_bytes + byte_range.end;
        }
        content.drain(write_offset..read_offset);
        if self.removes_final_ending {
            content.truncate(trim_line_ending(content).len());
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            ..ProptestConfig::default()
        })]

        #[test]
        fn splices_that_grow_and_shrink_are_applied(
            parts in prop::collection::vec(("[a-f]{0,3}", "[0-9]{0,5}", "[A-Z]{0,5}"), 0..6),
        ) {
            let mut content = Vec::new();
            let mut expected = String::new();
            let mut list = SpliceList::default();
            for (retained_text, old_text, new_text) in parts {
                content.extend(retained_text.bytes());
                list.splices.push(Splice {
                    byte_range: content.len()..content.len() + old_text.len(),
                    text: new_text.as_bytes().into(),
                });
                content.extend(old_text.bytes());
                expected += &(retained_text + &new_text);
            }
            content.extend(b"end");
            list.apply_splices(&mut content);
            prop_assert_eq!(content, (expected + "end").into_bytes());
        }
    }
}
