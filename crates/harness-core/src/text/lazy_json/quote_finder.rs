//! Finds the quotes that delimit strings, and checks their escapes, in one SIMD pass.

use wide::u8x16;

const BLOCK_BYTES: usize = u64::BITS as usize;
const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;

/// Each mask has one bit per byte of a block.
#[derive(Default)]
pub struct QuoteFinder {
    /// The offset that follows the last scanned block.
    scanned_bytes: usize,
    /// The unescaped quotes of that block that have not been taken.
    quote_mask: u64,
    /// 1 if that block ends with a backslash that starts an escape.
    escape_carry: u64,
    /// The end of the last block that has a backslash or a control character.
    decoding_end_offset: usize,
    /// The same for a control character, or an escape that a [`harness_core::text::LazyText`] cannot contain.
    validation_end_offset: usize,
}

impl QuoteFinder {
    /// Returns the offset of the next unescaped quote. `json` must be the same in every call.
    #[inline(always)]
    pub fn take_quote(&mut self, json: &[u8]) -> Option<usize> {
        if self.quote_mask == 0 {
            self.scan_to_quote(json)?;
        }
        let index = self.quote_mask.trailing_zeros() as usize;
        self.quote_mask &= self.quote_mask - 1;
        Some(self.scanned_bytes - BLOCK_BYTES + index)
    }

    /// If false, no backslash or control character is between `offset` and the last quote.
    #[inline(always)]
    pub fn can_need_decoding_after(&self, offset: usize) -> bool {
        self.decoding_end_offset > offset
    }

    /// If false, all that is between `offset` and the last quote is valid in a [`harness_core::text::LazyText`].
    #[inline(always)]
    pub fn can_need_validation_after(&self, offset: usize) -> bool {
        self.validation_end_offset > offset
    }

    #[inline(never)]
    fn scan_to_quote(&mut self, json: &[u8]) -> Option<()> {
        let (blocks, last_bytes) = json.get(self.scanned_bytes..)?.as_chunks();
        for block in blocks {
            self.scan_block(block);
            if self.quote_mask != 0 {
                return Some(());
            }
        }
        let mut last_block = [b' '; BLOCK_BYTES];
        last_block[..last_bytes.len()].copy_from_slice(last_bytes);
        self.scan_block(&last_block);
        (self.quote_mask != 0).then_some(())
    }

    #[inline(always)]
    fn scan_block(&mut self, block: &[u8; BLOCK_BYTES]) {
        self.scanned_bytes += BLOCK_BYTES;
        let quotes = compute_mask(block, |bytes| match_byte(bytes, b'"'));
        let backslashes = compute_mask(block, |bytes| match_byte(bytes, b'\\'));
        let controls = compute_mask(block, |bytes| {
            bytes.simd_eq(bytes.min(u8x16::splat(b' ' - 1)))
        });
        if backslashes | controls | self.escape_carry == 0 {
            self.quote_mask = quotes;
            return;
        }
        let escaped_bytes = self.find_escaped_bytes(backslashes);
        let letters = compute_mask(block, |bytes| {
            match_byte(bytes, b'n') | match_byte(bytes, b'r') | match_byte(bytes, b't')
        });
        self.quote_mask = quotes & !escaped_bytes;
        self.decoding_end_offset = self.scanned_bytes;
        if controls | (escaped_bytes & !(letters | quotes | backslashes)) != 0 {
            self.validation_end_offset = self.scanned_bytes;
        }
    }

    /// Returns the mask of the bytes that follow an odd number of backslashes.
    #[inline(always)]
    fn find_escaped_bytes(&mut self, backslashes: u64) -> u64 {
        let candidates = backslashes & !self.escape_carry;
        // The subtraction sets every second bit of each run, counted from the start of that run.
        let alternating_bits = ((candidates << 1) | ODD_BITS).wrapping_sub(candidates) ^ ODD_BITS;
        let escaped_bytes = alternating_bits ^ (backslashes | self.escape_carry);
        self.escape_carry = (alternating_bits & backslashes) >> (BLOCK_BYTES - 1);
        escaped_bytes
    }
}

#[inline(always)]
fn match_byte(bytes: u8x16, byte: u8) -> u8x16 {
    bytes.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn compute_mask(block: &[u8; BLOCK_BYTES], match_bytes: impl Fn(u8x16) -> u8x16) -> u64 {
    let mut mask = 0;
    for (index, bytes) in block.as_chunks().0.iter().enumerate() {
        let matches = match_bytes(u8x16::from_array(*bytes));
        mask |= u64::from(matches.to_bitmask()) << (index * bytes.len());
    }
    mask
}
