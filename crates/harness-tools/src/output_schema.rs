//! The JSON Schema that the result of a turn must satisfy.
//!
//! Invariant: a `$ref` resolves only inside the schema, so no file or URL is ever read for it.

use std::fmt;
use std::sync::Arc;

use harness_core::input::CONFIG_FILE_LIMIT;
use harness_core::text::truncate_middle;
use itertools::Itertools;
use jsonschema::error::ValidationErrorKind;
use jsonschema::{ReferencingError, ValidationError, Validator};
use serde_json::{Value, json};

/// The name of the tool with which the model returns the result.
pub const OUTPUT_TOOL_NAME: &str = "StructuredOutput";
/// Contains a result that is not an object, because the arguments of a call must be one.
const WRAPPER_KEY: &str = "value";
const MAX_MESSAGE_BYTES: usize = 4000;
/// Compilation and validation are recursive.
const MAX_NESTING_DEPTH: usize = 64;

/// A compiled JSON Schema. Clones share it.
#[derive(Clone)]
pub struct OutputSchema {
    json: Arc<Value>,
    validator: Arc<Validator>,
}

/// A JSON value cannot be used as an [`OutputSchema`].
#[derive(Debug, thiserror::Error)]
pub enum InvalidSchema {
    /// The value is not an object.
    #[error("the schema must be a JSON object")]
    NotAnObject,
    /// The schema exceeds the size limit.
    #[error(transparent)]
    TooLarge(std::io::Error),
    /// A `$ref` or `$schema` names this other document.
    #[error("the schema refers to {0}, and external references are not loaded")]
    ExternalReference(String),
    /// The schema exceeds the nesting limit.
    #[error("the schema has more than {MAX_NESTING_DEPTH} levels of nesting")]
    TooDeep,
    /// The schema violates its draft.
    #[error("the schema is invalid: {}", format_violation(.0))]
    Rejected(#[source] Box<ValidationError<'static>>),
}

impl From<ValidationError<'static>> for InvalidSchema {
    fn from(error: ValidationError<'static>) -> Self {
        match error.kind() {
            ValidationErrorKind::Referencing(ReferencingError::Unretrievable { uri, .. }) => {
                Self::ExternalReference(uri.clone())
            }
            _ => Self::Rejected(Box::new(error)),
        }
    }
}

/// Returns the location and the reason, without the value, which can be large or secret.
fn format_violation(error: &ValidationError<'_>) -> String {
    let reason = error.masked_with("the value");
    match error.instance_path().as_str() {
        "" => reason.to_string(),
        path => format!("{path}: {reason}"),
    }
}

/// Whether `value` has more than `max_depth` levels of arrays and objects.
fn exceeds_depth(value: &Value, max_depth: usize) -> bool {
    let is_too_deep = |child| max_depth == 0 || exceeds_depth(child, max_depth - 1);
    match value {
        Value::Array(items) => items.iter().any(is_too_deep),
        Value::Object(members) => members.values().any(is_too_deep),
        _ => false,
    }
}

impl OutputSchema {
    /// Compiles `schema`, whose draft is 2020-12 unless its `$schema` names another.
    pub fn from_json(schema: Value) -> Result<Self, InvalidSchema> {
        if !schema.is_object() {
            return Err(InvalidSchema::NotAnObject);
        }
        if exceeds_depth(&schema, MAX_NESTING_DEPTH) {
            return Err(InvalidSchema::TooDeep);
        }
        CONFIG_FILE_LIMIT
            .read_bytes(schema.to_string().as_bytes())
            .map_err(InvalidSchema::TooLarge)?;
        let validator = jsonschema::options().offline().build(&schema)?;
        Ok(Self {
            json: Arc::new(schema),
            validator: Arc::new(validator),
        })
    }

    /// Whether the result can be something other than an object.
    fn needs_wrapper(&self) -> bool {
        let mut schema = &*self.json;
        if let Some(reference) = schema["$ref"].as_str()
            && let Some(target) = self.json.pointer(reference.trim_prefix('#'))
        {
            schema = target;
        }
        match schema.get("type") {
            Some(type_name) => type_name != "object",
            None => ["enum", "const", "items", "anyOf", "oneOf"]
                .iter()
                .any(|keyword| schema.get(keyword).is_some()),
        }
    }

    /// Returns the schema of the tool's arguments.
    pub fn to_parameters(&self) -> Value {
        let mut schema = Value::clone(&self.json);
        if !self.needs_wrapper() {
            return schema;
        }
        let mut parameters = json!({"type": "object", "required": [WRAPPER_KEY]});
        // References to these start at the root.
        for keyword in ["$defs", "definitions", "$schema"] {
            if let Some(keywords) = schema.as_object_mut()
                && let Some(value) = keywords.shift_remove(keyword)
            {
                parameters[keyword] = value;
            }
        }
        parameters["properties"] = json!({WRAPPER_KEY: schema});
        parameters
    }

    /// Returns the result in the arguments of a call.
    pub fn extract_output<'a>(&self, args: &'a Value) -> Option<&'a Value> {
        if self.needs_wrapper() {
            args.get(WRAPPER_KEY)
        } else {
            Some(args).filter(|args| args.is_object())
        }
    }

    /// Returns a message for the model if `args` do not contain a valid result.
    pub fn validate_arguments(&self, args: &Value) -> Result<(), String> {
        let Some(output) = self.extract_output(args) else {
            return Err("they must be a JSON object with the tool's parameters".into());
        };
        if self.validator.is_valid(output) {
            return Ok(());
        }
        let errors = self.validator.iter_errors(output);
        let message = errors.map(|error| format_violation(&error)).join("\n");
        Err(truncate_middle(&message, MAX_MESSAGE_BYTES).into_owned())
    }
}

impl fmt::Debug for OutputSchema {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_tuple("OutputSchema")
            .field(&self.json)
            .finish()
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    #[test]
    fn external_reference_is_rejected() {
        let temp_dir = tempfile::tempdir().unwrap();
        let path = temp_dir.path().join("other.json");
        std::fs::write(&path, "{}").unwrap();
        let file_url = format!("file://{}", path.display());
        for url in [&file_url, "other.json", "https://schemas.invalid/a.json"] {
            let result = OutputSchema::from_json(json!({"$ref": url}));
            assert_matches!(result, Err(InvalidSchema::ExternalReference(_)));
        }
    }

    #[test]
    fn draft_7_schema_needs_no_download() {
        let schema =
            json!({"$schema": "http://json-schema.org/draft-07/schema#", "required": ["a"]});
        let schema = OutputSchema::from_json(schema).unwrap();
        assert_eq!(schema.validate_arguments(&json!({"a": 1})), Ok(()));
        assert!(schema.validate_arguments(&json!({})).is_err());
    }

    #[test]
    fn reference_cycle_terminates() {
        let schema = OutputSchema::from_json(json!({"$ref": "#", "required": ["a"]})).unwrap();
        assert!(schema.validate_arguments(&json!({})).is_err());
    }

    #[test]
    fn deep_nesting_is_rejected() {
        let schema = (0..100).fold(json!({}), |schema, _| json!({"items": schema}));
        assert_matches!(OutputSchema::from_json(schema), Err(InvalidSchema::TooDeep));
    }

    #[test]
    fn lookahead_and_decimal_multiple_are_supported() {
        let properties = json!({"name": {"pattern": "^(?!-).+"}, "price": {"multipleOf": 0.1}});
        let schema = OutputSchema::from_json(json!({"properties": properties})).unwrap();
        assert_eq!(
            schema.validate_arguments(&json!({"name": "a", "price": 0.3})),
            Ok(())
        );
        assert!(schema.validate_arguments(&json!({"name": "-a"})).is_err());
    }

    #[test]
    fn array_schema_is_wrapped_with_its_definitions() {
        let schema = json!({
            "type": "array",
            "items": {"$ref": "#/$defs/count"},
            "$defs": {"count": {"type": "integer"}},
        });
        let schema = OutputSchema::from_json(schema).unwrap();
        let parameters = OutputSchema::from_json(schema.to_parameters()).unwrap();
        for (args, is_valid) in [
            (json!({"value": [1]}), true),
            (json!({"value": ["1"]}), false),
            (json!({}), false),
        ] {
            assert_eq!(schema.validate_arguments(&args).is_ok(), is_valid);
            assert_eq!(parameters.validate_arguments(&args).is_ok(), is_valid);
        }
    }
}
