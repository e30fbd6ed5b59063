//! Selects the encoder and the decoder for each of the three wire formats.
//!
//! Invariant: the encoding of a message does not depend on later messages, except for cache marks,
//! which servers ignore when they compare prefixes. So each request extends the previous one, which
//! prompt caches and reasoning signatures both require.

mod body_writer;
mod chat;
pub mod decoding;
mod encoding;
mod generation;
pub mod json;
mod messages;
mod node;
mod output;
mod responses;
mod schema;
#[cfg(test)]
mod tests;
mod tools;

use std::sync::Arc;

use harness_core::{Api, ToolSpec};

use self::decoding::Decoder;
pub use self::encoding::is_bound_to_reasoning;
pub use self::generation::limit_effort;
pub use self::output::JsonOutput;
pub use self::tools::{OmissionReason, OmittedTool};
use crate::endpoint::Endpoint;
use crate::request::Request;

/// Returns the JSON body of `request` in the wire format of `endpoint`.
pub fn encode_request(endpoint: &Endpoint, request: Request<'_>) -> Vec<u8> {
    let mut body = Vec::new();
    write_request(endpoint, request, &mut body);
    body
}

/// Writes the result of [`encode_request`] to `output`.
pub fn write_request(endpoint: &Endpoint, request: Request<'_>, output: &mut dyn JsonOutput) {
    match endpoint.api {
        Api::Chat => chat::encoder::write_request(endpoint, request, output),
        Api::Messages => messages::encoder::write_request(endpoint, request, output),
        Api::Responses => responses::encoder::write_request(endpoint, request, output),
    }
}

/// Encodes `tools` now, so that a request to `endpoint` with equal tools does not have to.
pub fn prepare_tool_encoding(endpoint: &Endpoint, tools: &[ToolSpec]) {
    encode_tools(tools, endpoint);
}

fn encode_tools(tools: &[ToolSpec], endpoint: &Endpoint) -> Arc<str> {
    let encode_tool = match endpoint.api {
        Api::Chat => chat::encoder::encode_tool,
        Api::Messages => messages::encoder::encode_tool,
        Api::Responses => responses::encoder::encode_tool,
    };
    tools::encode_accepted_tools(tools, endpoint, encode_tool)
}

pub fn create_decoder(api: Api) -> Box<dyn Decoder> {
    match api {
        Api::Chat => Box::<chat::decoder::ChatDecoder>::default(),
        Api::Messages => Box::<messages::decoder::MessagesDecoder>::default(),
        Api::Responses => Box::new(responses::decoder::ResponsesDecoder),
    }
}
