//! Helpers that run a dialect in both directions.

use harness_core::{Api, Attachment, Message, Reply, ToolSpec};
use serde_json::{Value, json};

use crate::dialect::decoding::StreamStatus;
use crate::dialect::{create_decoder, encode_request};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::profile::ProviderProfile;
use crate::provider::Providers;
use crate::request::Request;
use crate::selection::ModelSelection;

/// `model` is `PROVIDER/NAME`, and the provider determines the dialect.
pub fn create_endpoint(model: &str) -> Endpoint {
    let selection = ModelSelection {
        model: Some(model.into()),
        ..ModelSelection::default()
    };
    let get_variable = |name: &str| name.ends_with("_KEY").then(|| "key".into());
    selection
        .resolve_endpoint(&Providers::default(), get_variable)
        .unwrap()
}

/// Decodes `events`, followed by the normal ending of Chat Completions if they do not end the stream.
pub fn decode_events(model: &str, events: &[Value]) -> Result<Reply, Error> {
    let endpoint = create_endpoint(model);
    let mut reply = Reply::new(endpoint.format_qualified_model_name(), endpoint.api);
    let mut decoder = create_decoder(endpoint.api);
    let chat_ending = [r#"{"choices": [{"finish_reason": "stop"}]}"#, "[DONE]"].map(String::from);
    for data in events.iter().map(Value::to_string).chain(chat_ending) {
        if decoder.decode_event(&data, &mut reply, &mut |_| {})? == StreamStatus::Finished {
            break;
        }
    }
    Ok(reply)
}

pub fn encode_body(endpoint: &Endpoint, tools: &[ToolSpec], messages: &[Message]) -> Value {
    let request = Request {
        system_prompt: "system",
        tools,
        messages,
        cache_key: "key",
    };
    serde_json::from_slice(&encode_request(endpoint, request)).unwrap()
}

pub fn encode_messages(model: &str, messages: &[Message]) -> Value {
    encode_body(&create_endpoint(model), &[], messages)
}

pub fn create_tool(name: &str, parameters: Value) -> ToolSpec {
    ToolSpec {
        name: name.into(),
        description: "description".into(),
        parameters: parameters.into(),
        input_grammar: None,
    }
}

/// Returns an endpoint with the profile of `provider`, which needs no configuration.
pub fn create_profile_endpoint(provider: &str, api: Api, model: &str) -> Endpoint {
    let mut endpoint = create_endpoint("ollama/m");
    endpoint.provider = Some(provider.into());
    endpoint.model = model.into();
    endpoint.api = api;
    endpoint.profile = ProviderProfile::new(Some(provider), api, model);
    endpoint
}

pub fn encode_reply(model: &str, reply: &Reply) -> Value {
    encode_messages(model, &[Message::Assistant(reply.clone())])
}

/// Returns `[id, name, args]` for each call.
pub fn list_calls(reply: &Reply) -> Value {
    reply
        .iter_calls()
        .map(|call| json!([call.id, call.name, call.args]))
        .collect()
}

pub fn create_tool_result(call_id: &str, images: Vec<Attachment>) -> Message {
    Message::ToolResult {
        call_id: call_id.into(),
        output: "output".into(),
        is_error: false,
        images,
    }
}

pub fn create_image() -> Attachment {
    Attachment {
        media_type: "image/png".into(),
        data: "AA==".into(),
    }
}

pub fn create_pdf() -> Attachment {
    Attachment {
        media_type: Attachment::PDF_MEDIA_TYPE.into(),
        data: "AA==".into(),
    }
}
