//! Conversions between the system clock and the Unix milliseconds that a store records.

/// Returns the current time in Unix milliseconds.
pub fn get_now_ms() -> u64 {
    let elapsed = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Converts Unix milliseconds to a timestamp. A value out of range becomes the Unix epoch.
pub fn to_timestamp(timestamp_ms: u64) -> jiff::Timestamp {
    jiff::Timestamp::from_millisecond(timestamp_ms.cast_signed()).unwrap_or_default()
}
