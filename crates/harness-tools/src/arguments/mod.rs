//! Converts the arguments that a model sends to those that a tool declares.
//!
//! The policy, the hooks and the log receive only the converted form, so an alternative spelling
//! cannot bypass a rule.

mod conversion;
pub mod foreign_calls;

use itertools::Itertools;
use serde_json::{Map, Value};

use self::conversion::convert_type;
use crate::schema::{ALIASES_KEYWORD, remove_private_keywords};
use crate::tool::Tool;

/// Arguments in which models explain a call, and which do not change its meaning.
const ANNOTATION_NAMES: [&str; 5] = [
    "description",
    "explanation",
    "justification",
    "reason",
    "summary",
];

/// The arguments of a call that are not parameters of its tool.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "{tool_name} has no parameter {}; its parameters are {}",
    paths.iter().map(|path| format!("{path:?}")).join(" or "),
    parameter_names.join(", ")
)]
pub struct UnknownArguments {
    tool_name: String,
    /// The name of each argument, with those of its parents, as in `edits.mode`.
    paths: Vec<String>,
    parameter_names: Vec<String>,
}

impl UnknownArguments {
    /// Whether a call that omits these arguments may differ from what the model intended.
    pub fn may_change_meaning(&self) -> bool {
        self.paths.iter().any(|path| {
            let name = path.rsplit('.').next().unwrap_or(path);
            !ANNOTATION_NAMES.contains(&name)
        })
    }
}

/// Renames aliases, converts values to their declared types, and removes `null` values and unknown
/// arguments from `args`. Returns the unknown arguments, if there are any.
pub fn normalize_arguments(tool: &dyn Tool, args: &mut Value) -> Option<UnknownArguments> {
    if tool.has_external_schema() {
        return None;
    }
    let schema = tool.get_parameters();
    let mut unknown_paths = Vec::new();
    normalize_value(args, &schema, "", &mut unknown_paths);
    if unknown_paths.is_empty() {
        return None;
    }
    let mut schema = schema.into_owned();
    remove_private_keywords(&mut schema);
    let properties = schema["properties"].as_object();
    Some(UnknownArguments {
        tool_name: tool.get_name().to_owned(),
        paths: unknown_paths.into_iter().unique().collect(),
        parameter_names: properties
            .into_iter()
            .flat_map(Map::keys)
            .cloned()
            .collect(),
    })
}

/// `prefix` is the path of `value` and a dot, or empty at the top level.
fn normalize_value(
    value: &mut Value,
    schema: &Value,
    prefix: &str,
    unknown_paths: &mut Vec<String>,
) {
    if let Some(converted_value) = convert_type(value, schema) {
        *value = converted_value;
    }
    match (value, schema["properties"].as_object()) {
        (Value::Array(items), _) => {
            for item in items {
                normalize_value(item, &schema["items"], prefix, unknown_paths);
            }
        }
        (Value::Object(members), Some(properties)) => {
            normalize_members(members, properties, prefix, unknown_paths);
        }
        _ => {}
    }
}

fn normalize_members(
    members: &mut Map<String, Value>,
    properties: &Map<String, Value>,
    prefix: &str,
    unknown_paths: &mut Vec<String>,
) {
    for (key, mut value) in std::mem::take(members) {
        if value.is_null() {
            continue;
        }
        let Some((name, property)) = find_property(properties, &key) else {
            unknown_paths.push(format!("{prefix}{key}"));
            continue;
        };
        let path_prefix = format!("{prefix}{name}.");
        normalize_value(&mut value, property, &path_prefix, unknown_paths);
        if members.get(name).is_some_and(|other| *other != value) {
            // Two spellings disagree, so the alias is reported.
            unknown_paths.push(format!("{prefix}{key} beside {name}"));
        } else {
            members.insert(name.clone(), value);
        }
    }
}

/// Returns the name and the schema of the property that `key` denotes.
fn find_property<'a>(
    properties: &'a Map<String, Value>,
    key: &str,
) -> Option<(&'a String, &'a Value)> {
    properties.get_key_value(key).or_else(|| {
        properties.iter().find(|(name, property)| {
            let aliases = property[ALIASES_KEYWORD].as_array();
            aliases.into_iter().flatten().any(|alias| alias == key)
                // `-c` and `-C` are different options.
                || (!key.starts_with('-') && is_same_identifier(name, key))
        })
    })
}

/// Whether two names differ only in case and underscores, as `file_path` and `filePath` do.
pub(crate) fn is_same_identifier(left: &str, right: &str) -> bool {
    fn iter_letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes()
            .filter(|byte| *byte != b'_')
            .map(|byte| byte.to_ascii_lowercase())
    }
    iter_letters(left).eq(iter_letters(right))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::builtin::grep::GrepTool;
    use crate::builtin::read::ReadTool;
    use crate::builtin::todo::TodoTool;
    use crate::registry::Registry;

    #[track_caller]
    fn assert_normalized(tool: &dyn Tool, mut args: Value, expected: Value) {
        assert_eq!(normalize_arguments(tool, &mut args), None);
        assert_eq!(args, expected);
    }

    #[test]
    fn aliases_and_types_are_converted() {
        assert_normalized(
            &ReadTool::default(),
            json!({"path": 7, "Offset": " 3", "limit": null}),
            json!({"file_path": "7", "offset": 3}),
        );
    }

    #[test]
    fn nested_values_are_converted() {
        assert_normalized(
            &TodoTool,
            json!(r#"{"todos": "{\"step\": \"a\", \"status\": \"In Progress\"}"}"#),
            json!({"todos": [{"content": "a", "status": "in_progress"}]}),
        );
    }

    #[test]
    fn unknown_arguments_are_removed_and_reported() {
        let mut args = json!({"file_path": "a", "encoding": "latin1"});
        let unknown = normalize_arguments(&ReadTool::default(), &mut args).unwrap();
        assert_eq!(args, json!({"file_path": "a"}));
        assert_eq!(
            unknown.to_string(),
            r#"ReadFile has no parameter "encoding"; its parameters are file_path, offset, limit"#
        );
        assert!(unknown.may_change_meaning());
    }

    #[test]
    fn annotation_does_not_change_meaning() {
        let mut args = json!({"file_path": "a", "explanation": "to see it"});
        let unknown = normalize_arguments(&ReadTool::default(), &mut args).unwrap();
        assert!(!unknown.may_change_meaning());
    }

    #[test]
    fn conflicting_spellings_are_reported() {
        let mut args = json!({"file_path": "a", "path": "b"});
        let unknown = normalize_arguments(&ReadTool::default(), &mut args).unwrap();
        assert_eq!(unknown.paths, ["path beside file_path"]);
    }

    #[test]
    fn case_of_short_option_is_significant() {
        let unknown = normalize_arguments(&GrepTool, &mut json!({"pattern": "a", "-c": true}));
        assert_eq!(unknown.unwrap().paths, ["-c"]);
    }

    fn generate_json() -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i64>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            r#"(true|-?[0-9]{1,22}|\[1\]|\{\}|pending|.{0,3})"#.prop_map(Value::from),
        ];
        leaf.prop_recursive(3, 16, 4, |inner| {
            let key = "(file_path|path|offset|todos|status|content|command|edits|-C|x)";
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
                prop::collection::vec((key, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: proptest::test_runner::RngSeed::Fixed(21),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// A hook that returns its input unchanged must not change the call.
        #[test]
        fn normalization_is_idempotent(args in generate_json()) {
            for tool in Registry::with_builtin_tools().iter() {
                let mut normalized_args = args.clone();
                normalize_arguments(tool, &mut normalized_args);
                assert_normalized(tool, normalized_args.clone(), normalized_args);
            }
        }
    }
}
