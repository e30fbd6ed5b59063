//! The twenty commands that query a transcript. Each maps its arguments to one query.

pub mod entries;
pub mod indexes;
