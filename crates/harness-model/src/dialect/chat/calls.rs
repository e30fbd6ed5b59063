//! Assembles the calls of a Chat Completions stream from their fragments.

use harness_core::ToolCall;
use harness_core::text::LazyValue;
use serde_json::Value;

use crate::dialect::decoding::parse_arguments;
use crate::dialect::json::{JsonObject, extract_fields};

/// The field in which Gemini sends the thought signature of a call.
pub const CALL_SIGNATURE_KEY: &str = "extra_content";

#[derive(Default)]
pub struct CallAssembler {
    calls: Vec<PartialCall>,
}

impl CallAssembler {
    pub fn add_delta(&mut self, delta: &LazyValue<'_>) {
        for item in delta["tool_calls"].iter_items() {
            let fragment = CallFragment::from_json(item);
            let latest_index = self.calls.iter().rposition(|call| call.matches(&fragment));
            let call = match latest_index {
                Some(index) if !self.calls[index].is_ended_by(&fragment) => &mut self.calls[index],
                _ => self.calls.push_mut(PartialCall {
                    index: fragment.index,
                    ..PartialCall::default()
                }),
            };
            call.append_fragment(&fragment);
            call.provider_fields
                .extend(extract_fields(item, &[CALL_SIGNATURE_KEY]));
        }
        if let Some(last_call) = self.calls.last_mut() {
            last_call
                .provider_fields
                .extend(extract_fields(delta, &[CALL_SIGNATURE_KEY]));
        }
    }

    pub fn into_calls(self) -> impl Iterator<Item = ToolCall> {
        self.calls.into_iter().flat_map(PartialCall::into_calls)
    }
}

/// One item of `tool_calls` in a delta.
struct CallFragment<'a> {
    index: Option<u64>,
    id: Option<&'a str>,
    name: Option<&'a str>,
    /// A fragment of JSON text, or on some servers the complete object.
    arguments: &'a LazyValue<'a>,
}

impl<'a> CallFragment<'a> {
    fn from_json(item: &'a LazyValue<'a>) -> Self {
        let get_nonempty_text =
            |value: &'a LazyValue<'a>| value.as_str().filter(|text| !text.is_empty());
        Self {
            index: item["index"].as_u64(),
            id: get_nonempty_text(&item["id"]),
            name: get_nonempty_text(&item["function"]["name"]),
            arguments: &item["function"]["arguments"],
        }
    }
}

#[derive(Default)]
struct PartialCall {
    index: Option<u64>,
    id: Option<String>,
    name: Option<String>,
    arguments: String,
    provider_fields: JsonObject,
}

impl PartialCall {
    /// Gemini can omit the index, the id or both.
    fn matches(&self, fragment: &CallFragment<'_>) -> bool {
        if fragment.index.is_some() {
            self.index == fragment.index
        } else if fragment.id.is_some() {
            self.id.as_deref() == fragment.id
        } else {
            fragment.name.is_none()
        }
    }

    /// Whether `fragment` starts another call. Some servers give every call the same index or id.
    fn is_ended_by(&self, fragment: &CallFragment<'_>) -> bool {
        let Some(name) = fragment.name else {
            return false;
        };
        if self.name.as_ref().is_some_and(|current| current != name) {
            return true;
        }
        match fragment.id {
            Some(id) => self.id.as_ref().is_some_and(|current| current != id),
            None => self.has_complete_arguments(),
        }
    }

    /// An empty object does not count, because some servers send it before the arguments.
    fn has_complete_arguments(&self) -> bool {
        self.arguments.ends_with('}')
            && parse_arguments(&self.arguments)
                .as_object()
                .is_some_and(|members| !members.is_empty())
    }

    fn append_fragment(&mut self, fragment: &CallFragment<'_>) {
        if self.id.is_none() {
            self.id = fragment.id.map(String::from);
        }
        if self.name.is_none() {
            self.name = fragment.name.map(String::from);
        }
        if fragment.arguments.is_object() {
            self.arguments += &Value::from(fragment.arguments).to_string();
        } else {
            self.arguments += fragment.arguments.get_text();
        }
    }

    /// Returns one call for each argument object. Only the first has the id.
    fn into_calls(mut self) -> impl Iterator<Item = ToolCall> {
        let name = self.name.unwrap_or_default();
        split_arguments(&self.arguments)
            .into_iter()
            .map(move |args| ToolCall {
                id: self.id.take().unwrap_or_default(),
                name: name.clone(),
                args,
                opaque: std::mem::take(&mut self.provider_fields),
            })
    }
}

/// Parses `text`, which can be several concatenated objects. An object that extends the previous
/// one replaces it, and any other belongs to another call.
fn split_arguments(text: &str) -> Vec<Value> {
    let args = parse_arguments(text);
    if args.is_object() {
        return vec![args];
    }
    let mut objects: Vec<Value> = Vec::new();
    for result in serde_json::Deserializer::from_str(text).into_iter() {
        let Ok(object @ Value::Object(_)) = result else {
            return vec![args];
        };
        match objects.last_mut() {
            Some(previous) if is_prefix(previous, &object) => *previous = object,
            Some(_) if object.as_object().is_some_and(JsonObject::is_empty) => {}
            _ => objects.push(object),
        }
    }
    objects
}

/// Whether `partial` can be an earlier state of `complete` in a stream.
fn is_prefix(partial: &Value, complete: &Value) -> bool {
    match (partial, complete) {
        (Value::String(partial), Value::String(complete)) => complete.starts_with(partial),
        (Value::Object(members), Value::Object(_)) => members
            .iter()
            .all(|(key, value)| is_prefix(value, &complete[key])),
        (Value::Array(partial), Value::Array(complete)) => {
            partial.len() <= complete.len()
                && std::iter::zip(partial, complete).all(|(left, right)| is_prefix(left, right))
        }
        _ => partial == complete,
    }
}
