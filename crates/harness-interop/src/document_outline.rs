//! Reads a session that is one JSON document in bounded memory, whatever the order of its keys.

use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use harness_core::input::DOCUMENT_LIMIT;
use harness_core::text::{LazyDocument, LazyValue, parse_json};
use harness_session::{SpillBuffer, StreamParser};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use crate::files::{open_document, read_document};

/// The long arrays of all formats, because detection tries each format on the files of the others.
const LONG_ARRAY_KEYS: [&str; 2] = ["messages", "steps"];
/// The array of nested documents in ATIF.
const CHILDREN_KEY: &str = "subagent_trajectories";
const MAX_CHILD_DEPTH: usize = 64;

type Parser<'a> = StreamParser<&'a mut dyn Read>;

/// A document whose long arrays are stored separately.
pub struct DocumentOutline {
    pub root: OutlineNode,
    /// The JSON text of the items of those arrays.
    items: SpillBuffer,
}

/// The document, or one that is nested in it.
#[derive(Default)]
pub struct OutlineNode {
    /// Its long arrays and its array of children are empty.
    pub fields: LazyDocument<'static>,
    pub children: Vec<Self>,
    /// For each of [`LONG_ARRAY_KEYS`], the offsets of the array's items.
    item_ranges: [Range<u64>; LONG_ARRAY_KEYS.len()],
}

impl DocumentOutline {
    pub fn read_file(path: &Path) -> io::Result<Self> {
        let mut source = open_document(path)?.take(DOCUMENT_LIMIT.max_bytes);
        Self::parse_document(&mut source).or_else(|_| {
            // This repairs invalid UTF-8, or else reports the position of the error.
            let json = serde_json::to_vec(&Value::from(&*read_document(path)?))?;
            Self::parse_document(&mut json.as_slice())
        })
    }

    fn parse_document(source: &mut dyn Read) -> io::Result<Self> {
        let mut parser = StreamParser::new(source);
        let mut items = SpillBuffer::default();
        let root = parse_node(&mut parser, &mut items, /* depth */ 0)?;
        parser.expect_end()?;
        Ok(Self { root, items })
    }

    /// Passes each item of the long array that `node` has under `key` to `visit`, with the size of
    /// its JSON.
    pub fn visit_items(
        &self,
        node: &OutlineNode,
        key: &str,
        visit: &mut dyn FnMut(&LazyValue<'_>, usize),
    ) -> io::Result<()> {
        let mut range = find_array_index(key).map_or(0..0, |index| node.item_ranges[index].clone());
        while !range.is_empty() {
            let json: String = self.items.read_next_item(&mut range.start)?;
            let item = LazyDocument::from_json(json.as_bytes())?;
            visit(&item, json.len());
        }
        Ok(())
    }
}

fn find_array_index(key: &str) -> Option<usize> {
    LONG_ARRAY_KEYS
        .iter()
        .position(|&array_key| array_key == key)
}

/// Unlike `Value`, this accepts the unpaired surrogates that JavaScript writes.
fn parse_small_value(parser: &mut Parser<'_>) -> io::Result<Value> {
    let json: Box<RawValue> = parser.parse_value()?;
    Ok(parse_json(json.get().as_bytes())?)
}

fn parse_node(
    parser: &mut Parser<'_>,
    items: &mut SpillBuffer,
    depth: usize,
) -> io::Result<OutlineNode> {
    let mut node = OutlineNode::default();
    if parser.peek_byte()? != Some(b'{') || depth > MAX_CHILD_DEPTH {
        node.fields = parse_small_value(parser)?.into();
        return Ok(node);
    }
    let mut fields = Map::new();
    parser.parse_object(|parser, key| {
        let is_array = parser.peek_byte()? == Some(b'[');
        let mut value = Value::Array(Vec::new());
        if is_array && let Some(array_index) = find_array_index(&key) {
            let start_offset = items.get_size();
            parser.parse_sequence(b'[', b']', |parser| {
                items.push_item(parser.parse_value::<Box<RawValue>>()?.get());
                Ok(())
            })?;
            node.item_ranges[array_index] = start_offset..items.get_size();
        } else if is_array && key == CHILDREN_KEY {
            parser.parse_sequence(b'[', b']', |parser| {
                node.children.push(parse_node(parser, items, depth + 1)?);
                Ok(())
            })?;
        } else {
            value = parse_small_value(parser)?;
        }
        fields.insert(key, value);
        Ok(())
    })?;
    node.fields = Value::Object(fields).into();
    Ok(node)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read_outline(json: &[u8]) -> io::Result<DocumentOutline> {
        let file = tempfile::NamedTempFile::new()?;
        std::fs::write(file.path(), json)?;
        DocumentOutline::read_file(file.path())
    }

    fn list_steps(outline: &DocumentOutline, node: &OutlineNode) -> Value {
        let mut steps = Vec::new();
        outline
            .visit_items(node, "steps", &mut |step, _| steps.push(Value::from(step)))
            .unwrap();
        steps.into()
    }

    #[test]
    fn each_node_has_its_own_items_and_its_later_fields() {
        let json = br#"{"subagent_trajectories": [{"steps": [3]}], "steps": [1, 2], "messages": [4], "id": 5}"#;
        let outline = read_outline(json).unwrap();
        assert_eq!(list_steps(&outline, &outline.root), json!([1, 2]));
        assert_eq!(list_steps(&outline, &outline.root.children[0]), json!([3]));
        assert_eq!(outline.root.fields["id"].as_u64(), Some(5));
    }

    #[test]
    fn invalid_unicode_is_replaced() {
        for json in [&br#"{"steps": ["\ud83d"]}"#[..], b"{\"steps\": [\"\xFF\"]}"] {
            let outline = read_outline(json).unwrap();
            assert_eq!(list_steps(&outline, &outline.root), json!(["\u{FFFD}"]));
        }
    }

    #[test]
    fn truncated_document_is_an_error() {
        assert!(read_outline(br#"{"steps": [1"#).is_err());
    }
}
