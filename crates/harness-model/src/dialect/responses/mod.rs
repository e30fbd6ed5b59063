//! OpenAI's Responses API, used without server-side state.

pub mod decoder;
pub mod encoder;
