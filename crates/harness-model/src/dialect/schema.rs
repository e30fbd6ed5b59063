//! Rewrites a tool's JSON Schema into a form that providers accept. MCP allows more than they do,
//! and one rejected schema fails the whole request.
//!
//! A rewrite may accept more arguments than the original. The tool still validates them.

use itertools::Itertools;
use serde_json::{Value, json};

use super::json::{JsonObject, get_items, get_text_or_empty};

/// Schemas below this depth accept any value.
const MAX_DEPTH: usize = 32;
/// Bounds the size of a schema whose references multiply.
const MAX_EXPANSION_COUNT: usize = 200;

const TYPE_NAMES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];
/// The keywords whose value is one schema, an array of schemas, and an object of schemas.
const SCHEMA_KEYWORDS: [&str; 8] = [
    "items",
    "additionalProperties",
    "propertyNames",
    "contains",
    "not",
    "if",
    "then",
    "else",
];
const SCHEMA_ARRAY_KEYWORDS: [&str; 4] = ["allOf", "anyOf", "oneOf", "prefixItems"];
const SCHEMA_MAP_KEYWORDS: [&str; 4] = ["properties", "patternProperties", "$defs", "definitions"];
const BASIC_KEYWORDS: [&str; 13] = [
    "type",
    "description",
    "properties",
    "required",
    "items",
    "enum",
    "anyOf",
    "default",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "pattern",
];

/// Returns `schema` as a valid schema of a plain object. If `is_basic`, references are expanded
/// and only [`BASIC_KEYWORDS`] remain.
pub fn repair_schema(schema: &Value, is_basic: bool) -> Value {
    let mut repairer = SchemaRepairer {
        root: schema,
        is_basic,
        open_references: vec!["#".into()],
        expansion_count: 0,
    };
    let mut keywords = schema.as_object().cloned().unwrap_or_default();
    repairer.flatten_root(&mut keywords);
    repairer.repair_keywords(&mut keywords, 0);
    keywords.entry("properties").or_insert_with(|| json!({}));
    keywords.into()
}

struct SchemaRepairer<'a> {
    root: &'a Value,
    is_basic: bool,
    /// The references that enclose the current schema. Expanding one again would not terminate.
    open_references: Vec<String>,
    expansion_count: usize,
}

impl<'a> SchemaRepairer<'a> {
    fn resolve_reference(&self, reference: &Value) -> Option<&'a Value> {
        self.root.pointer(reference.as_str()?.strip_prefix('#')?)
    }

    /// Providers reject alternatives at the top level, so their properties are merged.
    fn flatten_root(&self, keywords: &mut JsonObject) {
        if let Some(reference) = keywords.shift_remove("$ref")
            && let Some(target) = self.resolve_reference(&reference)
        {
            merge_schema(keywords, target, true);
        }
        for keyword in ["allOf", "anyOf", "oneOf"] {
            let branches = keywords.shift_remove(keyword).unwrap_or_default();
            for branch in get_items(&branches) {
                let branch = self.resolve_reference(&branch["$ref"]).unwrap_or(branch);
                let members =
                    json!({"properties": branch["properties"], "required": branch["required"]});
                merge_schema(keywords, &members, keyword == "allOf");
            }
        }
        for keyword in ["$schema", "$ref", "enum", "const", "not"] {
            keywords.shift_remove(keyword);
        }
        keywords.insert("type".into(), "object".into());
    }

    fn repair_subschema(&mut self, schema: &mut Value, depth: usize) {
        match schema {
            Value::Object(keywords) if depth < MAX_DEPTH => self.repair_keywords(keywords, depth),
            Value::Bool(_) if !self.is_basic => {}
            _ => *schema = json!({}),
        }
    }

    fn repair_keywords(&mut self, keywords: &mut JsonObject, depth: usize) {
        let open_reference_count = self.open_references.len();
        repair_tuple(keywords);
        if self.is_basic {
            self.reduce_to_basic(keywords);
        }
        keywords.retain(|keyword, value| self.is_valid_keyword(keyword, value));
        repair_type(keywords, self.is_basic);
        repair_required(keywords, self.is_basic);
        for (keyword, value) in keywords.iter_mut() {
            let keyword = keyword.as_str();
            let subschemas: Vec<&mut Value> = match value {
                _ if SCHEMA_KEYWORDS.contains(&keyword) => vec![value],
                Value::Array(items) if SCHEMA_ARRAY_KEYWORDS.contains(&keyword) => {
                    items.iter_mut().collect()
                }
                Value::Object(members) if SCHEMA_MAP_KEYWORDS.contains(&keyword) => {
                    members.values_mut().collect()
                }
                _ => continue,
            };
            for subschema in subschemas {
                self.repair_subschema(subschema, depth + 1);
            }
        }
        self.open_references.truncate(open_reference_count);
    }

    /// Whether `value` has the type that the 2020-12 draft requires for `keyword`.
    fn is_valid_keyword(&self, keyword: &str, value: &Value) -> bool {
        match keyword {
            "$ref" => self.resolve_reference(value).is_some(),
            "description" | "title" | "format" | "pattern" => value.is_string(),
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => value.is_number(),
            "required" => value.is_array(),
            "enum" => !get_items(value).is_empty(),
            "const" | "default" => true,
            _ if SCHEMA_ARRAY_KEYWORDS.contains(&keyword) => !get_items(value).is_empty(),
            _ if SCHEMA_MAP_KEYWORDS.contains(&keyword) => value.is_object(),
            _ => !value.is_null(),
        }
    }

    fn reduce_to_basic(&mut self, keywords: &mut JsonObject) {
        // A merged schema can have a reference or an `allOf` of its own.
        while self.expansion_count < MAX_EXPANSION_COUNT {
            if let Some(reference) = keywords.shift_remove("$ref") {
                self.expand_reference(keywords, &reference);
            } else if let Some(branches) = keywords.shift_remove("allOf") {
                for branch in get_items(&branches) {
                    merge_schema(keywords, branch, true);
                }
            } else {
                break;
            }
        }
        repair_tuple(keywords);
        if let Some(value) = keywords.shift_remove("const") {
            keywords.insert("enum".into(), json!([value]));
        }
        if let Some(branches) = keywords.shift_remove("oneOf") {
            keywords.entry("anyOf").or_insert(branches);
        }
        keywords.retain(|keyword, value| match keyword.as_str() {
            "enum" => get_items(value).iter().all(Value::is_string),
            keyword => BASIC_KEYWORDS.contains(&keyword),
        });
    }

    fn expand_reference(&mut self, keywords: &mut JsonObject, reference: &Value) {
        let text = get_text_or_empty(reference).to_owned();
        if !self.open_references.contains(&text)
            && let Some(target) = self.resolve_reference(reference)
        {
            self.expansion_count += 1;
            self.open_references.push(text);
            merge_schema(keywords, target, true);
        }
    }
}

/// Adds the keywords and properties of `other` that `keywords` lacks.
fn merge_schema(keywords: &mut JsonObject, other: &Value, includes_required: bool) {
    for (keyword, value) in other.as_object().into_iter().flatten() {
        match (keyword.as_str(), keywords.get_mut(keyword), value) {
            (_, _, Value::Null) => {}
            ("required", ..) if !includes_required => {}
            ("required", Some(Value::Array(names)), Value::Array(other_names)) => {
                names.extend_from_slice(other_names);
            }
            ("properties", Some(Value::Object(properties)), Value::Object(other_properties)) => {
                for (name, schema) in other_properties {
                    // Alternatives often differ in the value of one property, such as `action`.
                    match properties.get_mut(name) {
                        Some(current) if !includes_required && current != schema => {
                            add_alternative(current, schema);
                        }
                        Some(_) => {}
                        None => _ = properties.insert(name.clone(), schema.clone()),
                    }
                }
            }
            (_, Some(_), _) => {}
            (_, None, _) => _ = keywords.insert(keyword.clone(), value.clone()),
        }
    }
}

fn add_alternative(schema: &mut Value, alternative: &Value) {
    match schema.get_mut("anyOf") {
        Some(Value::Array(branches)) => branches.push(alternative.clone()),
        _ => *schema = json!({"anyOf": [schema, alternative]}),
    }
}

/// Earlier drafts describe a tuple with an array of schemas in `items`.
fn repair_tuple(keywords: &mut JsonObject) {
    if let Some(items @ Value::Array(_)) = keywords.get_mut("items") {
        *items = json!({"anyOf": items});
    }
}

/// Removes a `type` that is not valid, and gives an array the `items` that providers require.
fn repair_type(keywords: &mut JsonObject, is_basic: bool) {
    let Some(value) = keywords.get_mut("type") else {
        return;
    };
    if is_basic && let Value::Array(names) = value {
        names.retain(|name| name != "null");
        *value = match &names[..] {
            [name] => name.clone(),
            _ => Value::Null,
        };
    }
    let names = value
        .as_array()
        .map_or(std::slice::from_ref(&*value), Vec::as_slice);
    if names.is_empty()
        || !names
            .iter()
            .all(|name| TYPE_NAMES.contains(&get_text_or_empty(name)))
    {
        keywords.shift_remove("type");
    } else if names.iter().any(|name| name == "array") {
        keywords.entry("items").or_insert_with(|| json!({}));
    }
}

/// Keeps each name in `required` once. If `is_basic`, it must also be a declared property.
fn repair_required(keywords: &mut JsonObject, is_basic: bool) {
    let Some(required) = keywords.get("required") else {
        return;
    };
    let properties = keywords.get("properties").unwrap_or(&Value::Null);
    let names = get_items(required)
        .iter()
        .filter_map(Value::as_str)
        .filter(|name| !is_basic || properties.get(name).is_some());
    let names: Value = names.unique().collect();
    keywords.insert("required".into(), names);
}
