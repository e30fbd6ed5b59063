//! The providers that the catalog covers, and the forms in which they name a model.

/// The providers that a name without a prefix can belong to, in order of preference.
pub const VENDORS: [&str; 8] = [
    "anthropic",
    "openai",
    "gemini",
    "deepseek",
    "moonshot",
    "xai",
    "mistral",
    "groq",
];
/// The providers that host the vendors' models.
pub const RESELLERS: [&str; 5] = ["azure", "bedrock", "foundry", "openrouter", "vertex"];

/// Prefixes with which agents name a model on the user's own server.
const LOCAL_PREFIXES: [&str; 8] = [
    "llama.cpp/",
    "llamacpp/",
    "lm_studio/",
    "lmstudio/",
    "local/",
    "ollama/",
    "ollama_chat/",
    "vllm/",
];
/// OpenRouter's variant of a model that does not have the vendor's prices.
pub const FREE_SUFFIX: &str = ":free";
/// Suffixes that select a route, a window or a revision. Other tags, such as Ollama's `:8b`, name
/// a different model.
const VARIANT_SUFFIXES: [&str; 11] = [
    "[1m]",
    FREE_SUFFIX,
    ":nitro",
    ":floor",
    ":online",
    ":exacto",
    ":thinking",
    "@default",
    "-v1:0",
    "-v2:0",
    "-v1",
];
/// Bedrock's ids have the form `[REGION.]VENDOR.ID`.
const BEDROCK_VENDOR_PREFIXES: [&str; 2] = ["anthropic.", "openai."];
/// The forms of a date suffix, in which `0` stands for any digit.
const DATE_PATTERNS: [&str; 2] = ["-00000000", "-0000-00-00"];

pub fn has_local_prefix(name: &str) -> bool {
    LOCAL_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns the last segment of `name`, if it has the form of a Bedrock id.
pub fn find_bedrock_id(name: &str) -> Option<&str> {
    let id = name.rsplit('/').next()?;
    let mut prefixes = BEDROCK_VENDOR_PREFIXES.iter();
    prefixes.any(|prefix| id.contains(prefix)).then_some(id)
}

/// Converts any provider's name for a model to the form that its vendor uses.
pub fn to_vendor_id(name: &str) -> String {
    let name = name.to_ascii_lowercase();
    let mut id = name.rsplit('/').next().unwrap_or_default();
    for prefix in BEDROCK_VENDOR_PREFIXES {
        id = id.rsplit(prefix).next().unwrap_or_default();
    }
    for suffix in VARIANT_SUFFIXES {
        id = id.strip_suffix(suffix).unwrap_or(id);
    }
    if id.starts_with("claude-") {
        // Vertex writes `@` before the date, and OpenRouter writes `4.5` for `4-5`.
        return id.replace(['@', '.'], "-");
    }
    id.to_owned()
}

/// Removes the suffix that selects one snapshot of a model.
pub fn strip_snapshot_suffix(id: &str) -> &str {
    for pattern in DATE_PATTERNS {
        if let Some((base_id, suffix)) = id.split_at_checked(id.len().saturating_sub(pattern.len()))
            && suffix.replace(|character: char| character.is_ascii_digit(), "0") == pattern
        {
            return base_id;
        }
    }
    if id.starts_with("claude-") {
        let base_id = id.strip_suffix("-latest").or(id.strip_suffix("-0"));
        return base_id.unwrap_or(id);
    }
    id
}

/// Returns the aliases that `name` can stand for: itself, or the latest model of a family.
pub fn list_alias_forms(name: &str) -> [String; 3] {
    [
        name.to_owned(),
        format!("claude-{name}-latest"),
        format!("gpt-{name}-latest"),
    ]
}
