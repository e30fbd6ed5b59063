//! Anthropic's Messages API.

pub mod decoder;
pub mod encoder;
