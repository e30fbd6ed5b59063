//! Prints the built-in list. `data/README.md` describes the arguments.

use std::error::Error;
use std::fs;

use harness_catalog::{ListOrigin, ModelInfo, ModelList, parse_litellm_list};
use serde_json::{Map, Value};

const CORRECTIONS: &str = include_str!("../data/corrections.json");
/// Parts of the ids of models that a coding agent cannot use.
const EXCLUDED_ID_PARTS: &str = "audio chat-latest computer-use deep-research ft: genie guard \
    healthcare image -law learnlm live lyria omni realtime robotics search tts vision voxtral";
/// The prefixes of the Bedrock ids whose prices differ from the vendor's.
const REGION_PREFIXES: [&str; 5] = ["apac.", "au.", "eu.", "jp.", "us."];

fn is_included(model: &ModelInfo) -> bool {
    let id = &model.id;
    let mut excluded_parts = EXCLUDED_ID_PARTS.split_whitespace();
    if excluded_parts.any(|part| id.contains(part)) {
        return false;
    }
    match model.provider.as_str() {
        "anthropic" => !id.ends_with("-latest"),
        "bedrock" => {
            id.contains(".anthropic.")
                && REGION_PREFIXES.iter().any(|prefix| id.starts_with(prefix))
        }
        "deepseek" | "gemini" | "groq" | "mistral" | "moonshot" | "openai" => true,
        "xai" => !id.contains("beta"),
        _ => false,
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let origin = ListOrigin {
        date: arguments.next().ok_or("DATE is missing")?,
        source: arguments.next().ok_or("SOURCE is missing")?,
    };
    let mut entries = Map::new();
    for path in arguments {
        let list: Map<String, Value> = serde_json::from_str(&fs::read_to_string(path)?)?;
        for (key, entry) in list {
            // Of two keys for one model the last is used, so a newer entry must move to the end.
            entries.shift_remove(&key);
            entries.insert(key, entry);
        }
    }
    let corrections: Map<String, Value> = serde_json::from_str(CORRECTIONS)?;
    for (key, correction) in corrections {
        let entry = entries.get_mut(&key).and_then(Value::as_object_mut);
        let fields: Map<String, Value> = serde_json::from_value(correction)?;
        entry.ok_or(format!("no list has {key}"))?.extend(fields);
    }
    let mut parsed_list = parse_litellm_list(&serde_json::to_string(&entries)?)?;
    parsed_list.models.retain(is_included);
    let list = ModelList::new(origin, &parsed_list.models, parsed_list.aliases)?;
    print!("{}", list.as_str());
    Ok(())
}
