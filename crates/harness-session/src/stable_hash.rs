//! A non-cryptographic hash that may be stored.

use std::hash::{Hash, Hasher};

/// Hashes `value` with a fixed algorithm and key, so that every build computes the same result.
pub fn compute_stable_hash(value: impl Hash) -> u64 {
    let mut hasher = siphasher::sip::SipHasher13::new();
    value.hash(&mut hasher);
    hasher.finish()
}
