//! The limits, capabilities and prices of hosted models.
//!
//! The figures are built in, and a list that the user has saved can replace them. A figure that no
//! source gives is `None`.

mod catalog;
mod list;
mod litellm;
mod model;
mod names;
mod prices;

pub use catalog::{ModelCatalog, NO_PROVIDER};
pub use list::{ListOrigin, ModelList};
pub use litellm::{InvalidList, ParsedList, parse_litellm_list, parse_litellm_prices};
pub use model::{ModelInfo, ThinkingMode};
pub use prices::{LongContextPrices, Prices, TokenPrices};
