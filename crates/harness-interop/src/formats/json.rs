//! Lenient accessors for JSON values. An absent or mistyped value yields an empty result.

use harness_core::Usage;
use harness_core::text::LazyValue;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

/// A numeric time below this is in seconds. As milliseconds it would be before 1974.
const MAX_TIMESTAMP_SECONDS: f64 = 1e11;

pub fn get_nonblank_text(value: &LazyValue<'_>) -> Option<String> {
    value
        .as_str()
        .filter(|text| !text.trim().is_empty())
        .map(String::from)
}

/// Some writers store a count as `42.0` or `"42"`.
pub fn get_count(value: &LazyValue<'_>) -> u64 {
    match value.as_number() {
        Some(number) => number.as_u64().or_else(|| Some(number.as_f64()? as u64)),
        None => value.get_text().trim().parse().ok(),
    }
    .unwrap_or_default()
}

/// Returns the value of the first of `keys` that `object` has, or null.
pub fn get_first_field<'a>(object: &'a LazyValue<'_>, keys: &[&str]) -> &'a LazyValue<'a> {
    keys.iter()
        .find_map(|key| object.get_member(key))
        .unwrap_or_default()
}

pub fn is_nonzero_exit_status(exit_status: &LazyValue<'_>) -> bool {
    exit_status.as_i64().is_some_and(|status| status != 0)
}

pub fn parse_iso_ms(text: &str) -> Option<u64> {
    let timestamp = parse_javascript_time(text).or_else(|| text.parse().ok())?;
    timestamp.as_millisecond().try_into().ok()
}

/// Parses the result of JavaScript's `toISOString`, several times faster than the general parser.
fn parse_javascript_time(text: &str) -> Option<Timestamp> {
    const LAYOUT: &[u8; 24] = b"0000-00-00T00:00:00.000Z";
    let bytes: &[u8; 24] = text.as_bytes().as_array()?;
    let mut digits = [0; 24];
    let mut has_layout = true;
    for index in 0..LAYOUT.len() {
        digits[index] = bytes[index].wrapping_sub(LAYOUT[index]);
        has_layout &= digits[index] <= if LAYOUT[index] == b'0' { 9 } else { 0 };
    }
    if !has_layout {
        return None;
    }
    let parse_pair = |index: usize| (digits[index] * 10 + digits[index + 1]).cast_signed();
    let year = i16::from(parse_pair(0)) * 100 + i16::from(parse_pair(2));
    let millisecond = i32::from(parse_pair(20)) * 10 + i32::from(digits[22]);
    let [month, day, hour, minute, second] = [5, 8, 11, 14, 17].map(parse_pair);
    let time = DateTime::new(
        year,
        month,
        day,
        hour,
        minute,
        second,
        millisecond * 1_000_000,
    );
    Offset::UTC.to_timestamp(time.ok()?).ok()
}

/// Parses ISO 8601, Unix seconds or Unix milliseconds. Some agents write 0 for an unknown time.
pub fn parse_timestamp_ms(value: &LazyValue<'_>) -> Option<u64> {
    let timestamp_ms = match value.as_f64() {
        Some(seconds) if seconds < MAX_TIMESTAMP_SECONDS => (seconds * 1e3) as u64,
        Some(milliseconds) => milliseconds as u64,
        None => parse_iso_ms(value.as_str()?)?,
    };
    (timestamp_ms > 0).then_some(timestamp_ms)
}

/// The keys under which a format stores the token counts of a request.
pub struct UsageKeys {
    pub input: &'static str,
    pub output: &'static str,
    pub cache_read: &'static str,
    pub cache_write: &'static str,
}

impl UsageKeys {
    /// The keys of Copilot CLI and Cline.
    pub const CAMEL_CASE: Self = Self {
        input: "inputTokens",
        output: "outputTokens",
        cache_read: "cacheReadTokens",
        cache_write: "cacheWriteTokens",
    };

    /// Parses counts that do not overlap.
    pub fn parse_usage(&self, counts: &LazyValue<'_>) -> Usage {
        Usage {
            input_tokens: get_count(&counts[self.input]),
            output_tokens: get_count(&counts[self.output]),
            cache_read_tokens: get_count(&counts[self.cache_read]),
            cache_write_tokens: get_count(&counts[self.cache_write]),
            ..Usage::default()
        }
    }

    /// Parses counts in which the input includes the cached tokens.
    pub fn parse_cache_inclusive_usage(&self, counts: &LazyValue<'_>) -> Usage {
        Usage::from_inclusive_counts(self.parse_usage(counts).get_counts())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn javascript_time_equals_the_general_parser_after_any_edit() {
        let original_text = "2024-02-29T23:59:58.987Z";
        assert!(parse_javascript_time(original_text).is_some());
        for index in 0..original_text.len() {
            for replacement in ["0", "1", "3", "6", "9", "/", ":", "T"] {
                let mut text = original_text.to_owned();
                text.replace_range(index..=index, replacement);
                if let Some(timestamp) = parse_javascript_time(&text) {
                    assert_eq!(Some(timestamp), text.parse().ok(), "{text}");
                }
            }
        }
    }
}
