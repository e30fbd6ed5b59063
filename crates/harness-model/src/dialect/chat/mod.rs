//! The Chat Completions API, including the deviations of the servers that implement it.

mod calls;
pub mod decoder;
pub mod encoder;
mod parameters;
