//! Finds the number at the start of JSON text, for the fast parsers.

/// An integer with this many digits cannot overflow.
const MAX_INTEGER_DIGIT_COUNT: usize = 19;

/// Returns the value of the digits at the start of `json`, and their count. It stops before an overflow.
#[inline(always)]
pub fn parse_leading_digits(json: &[u8]) -> (u64, usize) {
    let mut integer = 0;
    let mut digit_count = 0;
    while digit_count < MAX_INTEGER_DIGIT_COUNT
        && let Some(digit @ b'0'..=b'9') = json.get(digit_count)
    {
        integer = integer * 10 + u64::from(digit - b'0');
        digit_count += 1;
    }
    (integer, digit_count)
}

/// Returns the number at the start of `json` and its length, if it is valid.
pub fn parse_leading_number(json: &[u8]) -> Option<(serde_json::Number, usize)> {
    let length = json
        .iter()
        .take_while(|byte| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E'))
        .count();
    Some((serde_json::from_slice(&json[..length]).ok()?, length))
}
