//! Renders the model catalog as a table.

use harness_app::operations::models::ModelListing;
use harness_catalog::{ModelInfo, ThinkingMode};
use harness_core::text::format_compact_number;

use super::style::{DIM, apply_style};
use super::table::{is_wide_terminal, render_table};
use super::text::escape_control_characters;

const HEADER: [&str; 8] = [
    "MODEL", "CONTEXT", "MAX OUT", "$ IN", "$ OUT", "$ CACHED", "THINKING", "EFFORT",
];
const UNKNOWN_CELL: &str = "?";

pub fn render_model_listing(listing: &ModelListing, terminal_width: Option<usize>) -> String {
    let rows = listing
        .models
        .iter()
        .map(|model| format_cells(model, is_wide_terminal(terminal_width)));
    let table = render_table(HEADER, rows, terminal_width);
    let mut notes = vec![
        format!("Prices are US dollars per million tokens. {UNKNOWN_CELL} is unknown."),
        format!(
            "Built in: {}, from {}",
            listing.built_in.date, listing.built_in.source
        ),
    ];
    if let Some(origin) = &listing.updated {
        let note = format!("Updated: {}, from {}", origin.date, origin.source);
        notes.push(escape_control_characters(&note).to_string());
    }
    format!("{table}\n{}", apply_style(DIM, notes.join("\n")))
}

fn format_cells(model: &ModelInfo, is_wide: bool) -> [String; 8] {
    let format_limit =
        |limit: Option<u64>| limit.map_or(UNKNOWN_CELL.into(), format_compact_number);
    let format_price =
        |price: Option<f64>| price.map_or(UNKNOWN_CELL.into(), |price| price.to_string());
    let prices = model.prices.unwrap_or_default().per_million_tokens;
    let thinking = match model.thinking {
        ThinkingMode::None => "none",
        ThinkingMode::Budget => "budget",
        ThinkingMode::Adaptive => "adaptive",
        ThinkingMode::Effort => "effort",
    };
    [
        model.get_label(),
        format_limit(model.context_window),
        format_limit(model.max_output_tokens),
        format_price(prices.input),
        format_price(prices.output),
        if is_wide {
            format_price(prices.cache_read)
        } else {
            String::new()
        },
        if is_wide {
            thinking.into()
        } else {
            String::new()
        },
        model.effort_levels.join(" "),
    ]
}
