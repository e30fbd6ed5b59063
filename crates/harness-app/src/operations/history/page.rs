//! Masks a result, and limits its size.

use harness_core::text::{count_json_bytes, truncate_middle};
use harness_core::visit_strings;
use harness_secrets::Masker;
use serde::Serialize;
use serde_json::{Value, json};

const DEFAULT_ITEM_COUNT: usize = 20;
const MAX_ITEM_COUNT: usize = 200;
/// The part of [`PageRequest::max_bytes`] that is reserved for the keys beside `items`.
const ENVELOPE_BYTES: usize = 512;
/// Strings are not truncated below this size, so that a selector stays usable.
const MIN_STRING_BYTES: usize = 128;

/// Selects a part of a result.
#[derive(Clone, Copy, Debug)]
pub struct PageRequest {
    /// The position of the first item, such as the `next_offset` of the previous page.
    pub offset: usize,
    /// The maximum number of items: 20 by default, and between 1 and 200.
    pub limit: Option<usize>,
    /// The maximum size of the page as JSON.
    pub max_bytes: usize,
}

impl PageRequest {
    pub(super) fn get_limit(self) -> usize {
        self.limit
            .unwrap_or(DEFAULT_ITEM_COUNT)
            .clamp(1, MAX_ITEM_COUNT)
    }

    pub(super) fn get_end_offset(self) -> usize {
        self.offset.saturating_add(self.get_limit())
    }
}

/// Returns `{items, next_offset}` for the part of `items`, which are pairs of an offset and a
/// value, that `request` selects. The last page has no `next_offset`.
pub fn create_page(
    items: impl Iterator<Item = (usize, impl Serialize)>,
    request: PageRequest,
    masker: &Masker,
) -> Value {
    let max_bytes = request.max_bytes.saturating_sub(ENVELOPE_BYTES);
    let mut values = Vec::new();
    let mut total_bytes = 0;
    for (offset, item) in items.skip_while(|(offset, _)| *offset < request.offset) {
        let value = fit_value(json!(item), max_bytes, masker);
        total_bytes += count_json_bytes(&value) + ",".len();
        // The first item is always included, so that paging makes progress.
        if values.len() == request.get_limit() || (total_bytes > max_bytes && !values.is_empty()) {
            return json!({"items": values, "next_offset": offset});
        }
        values.push(value);
    }
    json!({"items": values})
}

/// Masks the strings in `value`, an object, and truncates the longest until it fits in `max_bytes`.
pub fn fit_value(mut value: Value, max_bytes: usize, masker: &Masker) -> Value {
    visit_strings(None, &mut value, &mut |_, text| {
        masker.mask_text(text);
    });
    let mut fitted_value = value.clone();
    let mut max_string_bytes = max_bytes;
    while count_json_bytes(&fitted_value) > max_bytes && max_string_bytes > MIN_STRING_BYTES {
        max_string_bytes = (max_string_bytes / 2).max(MIN_STRING_BYTES);
        fitted_value.clone_from(&value);
        visit_strings(None, &mut fitted_value, &mut |_, text| {
            *text = truncate_middle(text, max_string_bytes).into_owned();
        });
        fitted_value["truncated"] = true.into();
    }
    fitted_value
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_are_bounded_and_contain_each_item_once() {
        let masker = Masker::new(|| None);
        let items: Vec<_> = (0..40)
            .map(|index| json!({"index": index, "text": "\u{1}é".repeat(index * index)}))
            .collect();
        for limit in [None, Some(0), Some(3), Some(usize::MAX)] {
            let mut indexes = Vec::new();
            let mut next_offset = Some(0);
            while let Some(offset) = next_offset {
                let request = PageRequest {
                    offset: offset as usize,
                    limit,
                    max_bytes: 4000,
                };
                let page = create_page(items.iter().enumerate(), request, &masker);
                assert!(page.to_string().len() <= request.max_bytes);
                for item in page["items"].as_array().unwrap() {
                    indexes.push(item["index"].as_u64().unwrap());
                }
                next_offset = page["next_offset"].as_u64();
            }
            assert_eq!(indexes, Vec::from_iter(0..40));
        }
    }
}
