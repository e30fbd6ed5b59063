//! Interprets the numbers in an error message by comparing them with the request.

use itertools::Itertools;

/// A smaller number is not a token limit.
const MIN_TOKEN_COUNT: u64 = 256;
/// With less room for the reply, the conversation is compacted instead.
const MIN_OUTPUT_TOKENS: u64 = 1024;
/// No model has a smaller context window.
const MIN_CONTEXT_WINDOW: u64 = 2048;
/// The range of bytes of JSON per token.
const MIN_BYTES_PER_TOKEN: u64 = 2;
const MAX_BYTES_PER_TOKEN: u64 = 8;

/// Returns the distinct integers in `message`, in ascending order. Parts of words are skipped.
fn list_numbers(message: &str) -> Vec<u64> {
    message
        .split(|character: char| !character.is_ascii_alphanumeric() && !",-_".contains(character))
        .filter_map(|word| word.replace(',', "").parse().ok())
        .sorted()
        .dedup()
        .collect()
}

fn list_token_counts(message: &str, min_count: u64) -> Vec<u64> {
    let mut numbers = list_numbers(message);
    numbers.retain(|&number| number >= min_count);
    numbers
}

/// Whether `message` states about the size of a request of `body_bytes`, and a lower limit.
pub fn states_excess_size(message: &str, body_bytes: usize) -> bool {
    let body_bytes = body_bytes as u64;
    let plausible_sizes = body_bytes / MAX_BYTES_PER_TOKEN..=body_bytes / MIN_BYTES_PER_TOKEN;
    let counts = list_token_counts(message, MIN_CONTEXT_WINDOW);
    matches!(counts[..], [_, size] if plausible_sizes.contains(&size))
}

/// Returns the context window that the `message` of an overflow states, if that is unambiguous.
pub fn find_context_window(message: &str, output_limit: Option<u64>) -> Option<u64> {
    let numbers = list_numbers(message);
    let mut counts = list_token_counts(message, MIN_CONTEXT_WINDOW);
    // A total and its two terms describe the request.
    for [&left, &right] in numbers.iter().array_combinations() {
        let total = left.saturating_add(right);
        if numbers.contains(&total) {
            counts.retain(|count| ![left, right, total].contains(count));
        }
    }
    match counts[..] {
        // A message with the output limit may state the maximum of that limit instead.
        _ if output_limit.is_some_and(|limit| counts.contains(&limit)) => None,
        [window] | [window, _] => Some(window),
        _ => None,
    }
}

/// Returns an output limit below `sent_limit` that satisfies the constraint in `message`.
pub fn find_output_limit(message: &str, sent_limit: u64) -> Option<u64> {
    let numbers = list_numbers(message);
    let names_limit = ["max_tokens", "max_output_tokens", "max_completion_tokens"]
        .iter()
        .any(|name| message.contains(name));
    if !names_limit && !numbers.contains(&sent_limit) {
        return None;
    }
    let is_total = |count: u64| count > sent_limit && numbers.contains(&(count - sent_limit));
    let mut counts = list_token_counts(message, MIN_TOKEN_COUNT);
    counts.retain(|&count| count != sent_limit && !is_total(count));
    let limit = match counts[..] {
        [maximum] => maximum,
        // A quarter of the room remains for the input of the next steps.
        [input_tokens, window] => (window - input_tokens).min(sent_limit) / 4 * 3,
        _ => return None,
    };
    (MIN_OUTPUT_TOKENS..sent_limit)
        .contains(&limit)
        .then_some(limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn output_limit_is_computed_from_the_stated_numbers() {
        for (message, expected) in [
            (
                "input and `max_tokens` exceed the limit: 180000 + 32000 > 200000",
                Some(15_000),
            ),
            (
                "max_tokens: 32000 > 8192, the maximum for claude-3-20241022",
                Some(8192),
            ),
            ("the valid range of max_tokens is [1, 8192]", Some(8192)),
            (
                "length is 9,000. You requested 33000 (1000 in messages, 32000 in output)",
                Some(6000),
            ),
            ("199900 + 32000 > 200000", None),
            ("9000 tokens is over the context limit of 4000", None),
        ] {
            assert_eq!(find_output_limit(message, 32_000), expected, "{message}");
        }
    }

    #[test]
    fn context_window_is_found_only_if_unambiguous() {
        for (message, expected) in [
            (
                "prompt is too long: 210,000 tokens > 200,000 maximum",
                Some(200_000),
            ),
            (
                "length is 8192. You requested 9000 (6000 in messages, 3000 in output)",
                Some(8192),
            ),
            ("max_tokens: 32000 > 8192", None),
            ("9 tokens > 8 maximum", None),
        ] {
            assert_eq!(
                find_context_window(message, Some(32_000)),
                expected,
                "{message}"
            );
        }
    }

    #[test]
    fn excess_size_must_match_the_request() {
        assert!(states_excess_size("Eingabe zu lang: 9000 von 8000", 36_000));
        assert!(!states_excess_size(
            "Eingabe zu lang: 9000 von 8000",
            900_000
        ));
    }
}
