//! Text operations that several crates need.

mod case;
mod compact_json;
mod cost;
mod json;
mod json_number;
mod json_string;
mod lazy_json;
mod lazy_text;
mod mentions;
mod numbers;
mod path;
mod references;
mod shared;
mod truncate;

pub use self::case::{find_match_context, fold_case};
pub use self::compact_json::{SkippedStrings, parse_compact_json};
pub use self::cost::format_cost;
pub use self::json::{
    count_json_bytes, parse_json, parse_nested_json, repair_invalid_unicode, validate_json_encoding,
};
pub use self::json_string::{count_escaped_bytes, decode_json_text, escape_json_text};
pub use self::lazy_json::{LazyDocument, LazyValue};
pub use self::lazy_text::LazyText;
pub use self::mentions::find_file_mentions;
pub use self::numbers::{format_byte_size, format_compact_number, format_count};
pub use self::path::{is_relative_recorded_path, join_recorded_path, normalize_path, quote_path};
pub use self::references::{Expansion, expand_references};
pub use self::shared::SharedText;
pub use self::truncate::{TruncatedText, truncate_middle, truncate_to_line};
/// Joins the first `max_count` of `items` with commas, and counts the rest, as in `a, b, and 3 more`.
pub fn format_truncated_list(items: impl IntoIterator<Item: ToString>, max_count: usize) -> String {
    let mut items = items.into_iter();
    let listed_items = items.by_ref().take(max_count);
    let mut parts: Vec<_> = listed_items.map(|item| item.to_string()).collect();
    let omitted_count = items.count();
    if omitted_count > 0 {
        parts.push(format!("and {omitted_count} more"));
    }
    parts.join(", ")
}
