//! Serializes a request body one history item at a time.

use serde_json::Value;

use super::node::{Node, create_object};
use super::output::{BufferedOutput, JsonOutput};

/// The `type` of a `cache_control` member.
pub const CACHE_MARK_TYPE: &str = "ephemeral";

pub struct BodyWriter<'a> {
    output: BufferedOutput<'a>,
    /// The last item, which can change until the next one is written.
    last_item: Option<Node<'a>>,
}

impl<'a> BodyWriter<'a> {
    /// Writes the members of `parameters` and the array `tools_json`, and opens an array under
    /// `history_key`. Nulls and empty arrays are omitted, because servers reject them.
    pub fn new(
        output: &'a mut dyn JsonOutput,
        mut parameters: Value,
        tools_json: &str,
        history_key: &str,
    ) -> Self {
        if let Value::Object(members) = &mut parameters {
            members.retain(|_, value| match value {
                Value::Null => false,
                Value::Array(items) => !items.is_empty(),
                _ => true,
            });
        }
        let mut prefix = Vec::new();
        Node::from(&parameters).write_json(&mut prefix);
        // Reopen the object.
        prefix.pop();
        output.write_raw(&prefix);
        if tools_json != "[]" {
            output.write_raw(br#","tools":"#);
            output.write_raw(tools_json.as_bytes());
        }
        output.write_raw(format!(r#","{history_key}":["#).as_bytes());
        Self {
            output: BufferedOutput::new(output),
            last_item: None,
        }
    }

    pub fn write_item(&mut self, item: Node<'a>) {
        if let Some(previous_item) = self.last_item.replace(item) {
            previous_item.write_json(&mut self.output);
            self.output.write_raw(b",");
        }
    }

    pub fn write_message(&mut self, role: &'a str, content: Node<'a>) {
        self.write_item(create_object! {"role": role, "content": content});
    }

    /// Returns the `role` of the last item, or the empty string.
    pub fn get_last_role(&self) -> &str {
        let last_item = self.last_item.as_ref();
        last_item.map_or_default(|item| item.get_text_member("role"))
    }

    /// Returns the `content` of the last item, if it is an array of blocks.
    pub fn get_last_blocks(&mut self) -> Option<&mut Vec<Node<'a>>> {
        match self.last_item.as_mut()?.get_member_mut("content")? {
            Node::Array(blocks) => Some(blocks),
            _ => None,
        }
    }

    /// Asks the server to cache the request up to the last item, unless that is a reply.
    pub fn add_cache_mark(&mut self) {
        if self.get_last_role() == "assistant" {
            return;
        }
        // Chat Completions takes no mark on an attachment.
        let is_markable =
            |block: &Node<'_>| !matches!(block.get_text_member("type"), "image_url" | "file");
        if let Some(blocks) = self.get_last_blocks()
            && let Some(block) = blocks.iter_mut().rfind(|block| is_markable(block))
        {
            block.set_member("cache_control", create_object! {"type": CACHE_MARK_TYPE});
        }
    }

    pub fn finish_body(mut self) {
        if let Some(item) = self.last_item {
            item.write_json(&mut self.output);
        }
        self.output.write_raw(b"]}");
        self.output.flush_buffer();
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn body_omits_null_and_empty_parameters() {
        let mut body = Vec::new();
        let mut writer = BodyWriter::new(
            &mut body,
            json!({"a": 1, "b": null, "c": []}),
            "[]",
            "input",
        );
        writer.write_item(create_object! {});
        writer.write_item(Node::Array(Vec::new()));
        writer.finish_body();
        assert_eq!(body, br#"{"a":1,"input":[{},[]]}"#);
    }
}
