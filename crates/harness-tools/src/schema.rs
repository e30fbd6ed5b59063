//! Generates the JSON Schema of a tool's arguments from the struct that they are parsed into.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value};

/// On a property: the other names that are accepted for it.
pub const ALIASES_KEYWORD: &str = "x-aliases";
/// On a property: it is accepted, but is not sent to the model.
const HIDDEN_KEYWORD: &str = "x-hidden";
/// On an object: the property that a string in place of the object sets.
pub const SHORTHAND_KEYWORD: &str = "x-shorthand";
/// The keywords of a generated schema, in this order. Others, such as `title` and `format`, cost
/// tokens in every request, and some providers reject them.
const RETAINED_KEYWORDS: [&str; 9] = [
    "type",
    "description",
    "enum",
    "items",
    "properties",
    "required",
    ALIASES_KEYWORD,
    HIDDEN_KEYWORD,
    SHORTHAND_KEYWORD,
];

/// Returns the schema of the arguments `Args`.
///
/// Subschemas are inlined, and an `Option` field is optional but not nullable. The doc comment of
/// a field is sent to the model as its description; that of `Args` itself is not. Enums with
/// fields are not supported.
///
/// `#[schemars(extend(...))]` adds the keywords `"x-aliases" = ["name"]` and `"x-hidden" = true`
/// to a field, and `"x-shorthand" = "field"` to a struct. They are not sent to the model.
pub fn generate_schema<Args: JsonSchema>() -> Value {
    let mut schema = SchemaSettings::default()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<Args>();
    schema.remove("description");
    let mut schema = schema.to_value();
    simplify_schema(&mut schema);
    schema
}

/// Like [`generate_schema`], but generates the schema only at its first use, because each call of
/// a tool needs it. Evaluates to a `Cow<'static, Value>`.
#[macro_export]
macro_rules! get_schema {
    ($args:ty) => {{
        static SCHEMA: std::sync::LazyLock<serde_json::Value> =
            std::sync::LazyLock::new($crate::generate_schema::<$args>);
        std::borrow::Cow::Borrowed(&*SCHEMA)
    }};
}

/// Converts a generated schema to the form that is sent to the model.
pub fn remove_private_keywords(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    keywords.shift_remove(ALIASES_KEYWORD);
    keywords.shift_remove(SHORTHAND_KEYWORD);
    if let Some(items) = keywords.get_mut("items") {
        remove_private_keywords(items);
    }
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        properties.retain(|_, property| property[HIDDEN_KEYWORD] != true);
        for property in properties.values_mut() {
            remove_private_keywords(property);
        }
    }
}

fn simplify_schema(schema: &mut Value) {
    let Value::Object(keywords) = schema else {
        return;
    };
    merge_string_variants(keywords);
    if let Some(Value::Array(types)) = keywords.get_mut("type") {
        types.retain(|name| name != "null");
        if let [only_type] = types.as_slice() {
            keywords["type"] = only_type.clone();
        }
    }
    if let Some(Value::Array(values)) = keywords.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(items) = keywords.get_mut("items") {
        simplify_schema(items);
    }
    if let Some(Value::Object(properties)) = keywords.get_mut("properties") {
        for property in properties.values_mut() {
            simplify_schema(property);
        }
    }
    *keywords = RETAINED_KEYWORDS
        .into_iter()
        .filter_map(|keyword| keywords.remove_entry(keyword))
        .collect();
}

/// Converts the `oneOf` that schemars generates for documented unit variants to an `enum`.
fn merge_string_variants(keywords: &mut Map<String, Value>) {
    let Some(Value::Array(variants)) = keywords.get("oneOf") else {
        return;
    };
    let names: Option<Vec<Value>> = variants
        .iter()
        .map(|variant| variant.get("const").cloned())
        .collect();
    if let Some(names) = names {
        keywords.insert("type".into(), "string".into());
        keywords.insert("enum".into(), names.into());
    }
}

#[cfg(test)]
#[expect(dead_code, reason = "only the schemas of these types are used")]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn optional_field_has_only_type_and_description() {
        /// Not sent.
        #[derive(JsonSchema)]
        struct Args {
            /// Sent
            title: Option<u64>,
        }
        assert_eq!(
            generate_schema::<Args>().to_string(),
            r#"{"type":"object","properties":{"title":{"type":"integer","description":"Sent"}}}"#
        );
    }

    #[test]
    fn documented_enum_is_inlined_as_string_values() {
        #[derive(JsonSchema)]
        enum Level {
            /// Not sent.
            Low,
            /// Not sent.
            High,
        }
        #[derive(JsonSchema)]
        struct Args {
            levels: Vec<Level>,
        }
        assert_eq!(
            generate_schema::<Args>()["properties"]["levels"],
            json!({"type": "array", "items": {"type": "string", "enum": ["Low", "High"]}})
        );
    }
}
