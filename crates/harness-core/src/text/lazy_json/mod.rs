//! JSON that borrows from its text, and decodes a string or a decimal only if it is used.
//!
//! Most uses need a small part of a log's line or a reply's event. A [`serde_json::Value`] would allocate for every string
//! and object, and hash every key. A [`LazyDocument`] is one flat list of tokens.

mod document;
mod parser;
mod quote_finder;
mod token;
mod value;

pub use self::document::LazyDocument;
pub use self::value::LazyValue;

#[cfg(test)]
mod tests;
