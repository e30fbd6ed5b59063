//! The built-in providers: their URLs, and the variables that their own SDKs read.

use harness_core::Api;

use crate::credential::API_KEY_VARIABLE;

/// A variable whose value is sent in a header.
pub struct HeaderVariable {
    pub variable: &'static str,
    pub header: &'static str,
}

/// A provider's URL if no variable or configuration overrides it.
pub enum DefaultUrl {
    None,
    Fixed(&'static str),
    /// `{}` in `template` stands for the first of `variables` that is set.
    Template {
        template: &'static str,
        variables: &'static [&'static str],
    },
    /// The host depends on the region, and the path contains the project and the region.
    Vertex,
}

/// A vendor whose models a provider serves.
pub struct ServedVendor {
    /// The `provider` of those models in the catalog.
    pub name: &'static str,
    /// Converts the vendor's id of a model to the provider's.
    pub format_id: fn(&str) -> String,
}

/// Another API of a provider, for the models whose id starts with `model_prefix`.
pub struct ModelRoute {
    pub model_prefix: &'static str,
    pub preset: &'static Preset,
}

/// The defaults of a provider.
pub struct Preset {
    pub name: &'static str,
    pub api: Api,
    pub default_url: DefaultUrl,
    /// The variables that override the URL, in order of precedence.
    pub url_variables: &'static [&'static str],
    /// The path that the provider's own SDK appends to the value of such a variable.
    pub base_path: &'static str,
    /// Variables with an API key, in order of precedence.
    pub key_variables: &'static [&'static str],
    /// A variable with a bearer token, which is used if there is no key.
    pub token_variable: Option<&'static str>,
    /// The header that carries the key, if not the default header of the API.
    pub key_header: Option<&'static str>,
    pub token_command: Option<&'static str>,
    pub header_variables: &'static [HeaderVariable],
    /// A variable with one `Name: value` header per line.
    pub header_list_variable: Option<&'static str>,
    /// The vendors other than the provider itself whose models it serves.
    pub served_vendors: &'static [ServedVendor],
    /// Whether a model's name is that of a deployment, which the user chooses.
    pub uses_deployment_names: bool,
    pub model_route: Option<ModelRoute>,
    /// A context window that all current models of a hosted provider have.
    pub min_context_window: Option<u64>,
}

/// The defaults of a provider that is not built in.
pub const CUSTOM_PRESET: Preset = Preset {
    name: "",
    api: Api::Chat,
    default_url: DefaultUrl::None,
    url_variables: &[],
    base_path: "",
    token_variable: None,
    key_variables: &[API_KEY_VARIABLE],
    key_header: None,
    token_command: None,
    header_variables: &[],
    header_list_variable: None,
    served_vendors: &[],
    uses_deployment_names: false,
    model_route: None,
    min_context_window: None,
};

const AWS_REGION_VARIABLES: &[&str] = &["AWS_REGION", "AWS_DEFAULT_REGION"];

const BEDROCK_OPENAI_PRESET: Preset = Preset {
    name: "bedrock",
    api: Api::Responses,
    default_url: DefaultUrl::Template {
        template: "https://bedrock-mantle.{}.api.aws/openai/v1",
        variables: AWS_REGION_VARIABLES,
    },
    url_variables: &["AWS_BEDROCK_BASE_URL"],
    key_variables: &["AWS_BEARER_TOKEN_BEDROCK"],
    min_context_window: Some(128_000),
    ..CUSTOM_PRESET
};

/// A model name without a provider selects the first preset that serves it and has a credential.
pub const PRESETS: &[Preset] = &[
    Preset {
        name: "anthropic",
        api: Api::Messages,
        default_url: DefaultUrl::Fixed("https://api.anthropic.com/v1"),
        url_variables: &["ANTHROPIC_BASE_URL"],
        base_path: "/v1",
        token_variable: Some("ANTHROPIC_AUTH_TOKEN"),
        key_variables: &["ANTHROPIC_API_KEY"],
        header_list_variable: Some("ANTHROPIC_CUSTOM_HEADERS"),
        min_context_window: Some(200_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "openai",
        api: Api::Responses,
        default_url: DefaultUrl::Fixed("https://api.openai.com/v1"),
        url_variables: &["OPENAI_BASE_URL"],
        key_variables: &["OPENAI_API_KEY"],
        header_variables: &[
            HeaderVariable {
                variable: "OPENAI_ORG_ID",
                header: "openai-organization",
            },
            HeaderVariable {
                variable: "OPENAI_PROJECT_ID",
                header: "openai-project",
            },
        ],
        header_list_variable: Some("OPENAI_CUSTOM_HEADERS"),
        min_context_window: Some(128_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "gemini",
        default_url: DefaultUrl::Fixed("https://generativelanguage.googleapis.com/v1beta/openai"),
        url_variables: &["GEMINI_BASE_URL"],
        key_variables: &["GEMINI_API_KEY"],
        min_context_window: Some(128_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "deepseek",
        default_url: DefaultUrl::Fixed("https://api.deepseek.com"),
        url_variables: &["DEEPSEEK_BASE_URL"],
        key_variables: &["DEEPSEEK_API_KEY"],
        min_context_window: Some(128_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "mistral",
        default_url: DefaultUrl::Fixed("https://api.mistral.ai/v1"),
        url_variables: &["MISTRAL_BASE_URL"],
        base_path: "/v1",
        key_variables: &["MISTRAL_API_KEY"],
        min_context_window: Some(32_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "groq",
        default_url: DefaultUrl::Fixed("https://api.groq.com/openai/v1"),
        url_variables: &["GROQ_BASE_URL"],
        base_path: "/openai/v1",
        key_variables: &["GROQ_API_KEY"],
        min_context_window: Some(128_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "xai",
        default_url: DefaultUrl::Fixed("https://api.x.ai/v1"),
        url_variables: &["XAI_BASE_URL"],
        key_variables: &["XAI_API_KEY"],
        min_context_window: Some(128_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "moonshot",
        default_url: DefaultUrl::Fixed("https://api.moonshot.ai/v1"),
        url_variables: &["MOONSHOT_BASE_URL"],
        key_variables: &["MOONSHOT_API_KEY"],
        min_context_window: Some(128_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "foundry",
        api: Api::Messages,
        default_url: DefaultUrl::Template {
            template: "https://{}.services.ai.azure.com/anthropic/v1",
            variables: &["ANTHROPIC_FOUNDRY_RESOURCE"],
        },
        url_variables: &["ANTHROPIC_FOUNDRY_BASE_URL"],
        base_path: "/anthropic/v1",
        key_variables: &["ANTHROPIC_FOUNDRY_API_KEY"],
        served_vendors: &[ServedVendor {
            name: "anthropic",
            format_id: str::to_owned,
        }],
        uses_deployment_names: true,
        min_context_window: Some(200_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "azure",
        api: Api::Responses,
        url_variables: &["AZURE_OPENAI_ENDPOINT"],
        base_path: "/openai/v1",
        key_variables: &["AZURE_OPENAI_API_KEY"],
        key_header: Some("api-key"),
        served_vendors: &[ServedVendor {
            name: "openai",
            format_id: str::to_owned,
        }],
        uses_deployment_names: true,
        min_context_window: Some(128_000),
        ..CUSTOM_PRESET
    },
    Preset {
        api: Api::Messages,
        default_url: DefaultUrl::Template {
            template: "https://bedrock-mantle.{}.api.aws/anthropic/v1",
            variables: AWS_REGION_VARIABLES,
        },
        url_variables: &["ANTHROPIC_BEDROCK_MANTLE_BASE_URL"],
        base_path: "/v1",
        key_header: Some("authorization"),
        served_vendors: &[
            ServedVendor {
                name: "anthropic",
                format_id: |id| format!("anthropic.{id}"),
            },
            ServedVendor {
                name: "openai",
                format_id: |id| format!("openai.{id}"),
            },
        ],
        model_route: Some(ModelRoute {
            model_prefix: "openai.",
            preset: &BEDROCK_OPENAI_PRESET,
        }),
        min_context_window: Some(200_000),
        ..BEDROCK_OPENAI_PRESET
    },
    Preset {
        name: "vertex",
        api: Api::Messages,
        default_url: DefaultUrl::Vertex,
        url_variables: &["ANTHROPIC_VERTEX_BASE_URL"],
        key_variables: &[],
        key_header: Some("authorization"),
        token_command: Some("gcloud auth application-default print-access-token"),
        served_vendors: &[ServedVendor {
            name: "anthropic",
            format_id: format_vertex_id,
        }],
        min_context_window: Some(200_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "openrouter",
        default_url: DefaultUrl::Fixed("https://openrouter.ai/api/v1"),
        url_variables: &["OPENROUTER_BASE_URL"],
        key_variables: &["OPENROUTER_API_KEY"],
        served_vendors: &[
            ServedVendor {
                name: "anthropic",
                format_id: format_openrouter_claude_id,
            },
            ServedVendor {
                name: "openai",
                format_id: |id| format!("openai/{id}"),
            },
            ServedVendor {
                name: "gemini",
                format_id: |id| format!("google/{id}"),
            },
        ],
        min_context_window: Some(32_000),
        ..CUSTOM_PRESET
    },
    Preset {
        name: "ollama",
        default_url: DefaultUrl::Fixed("http://localhost:11434/v1"),
        url_variables: &["OLLAMA_BASE_URL"],
        base_path: "/v1",
        ..CUSTOM_PRESET
    },
    Preset {
        name: "llamacpp",
        default_url: DefaultUrl::Fixed("http://localhost:8080/v1"),
        url_variables: &["LLAMACPP_BASE_URL"],
        base_path: "/v1",
        ..CUSTOM_PRESET
    },
    Preset {
        name: "lmstudio",
        default_url: DefaultUrl::Fixed("http://localhost:1234/v1"),
        url_variables: &["LMSTUDIO_BASE_URL", "LM_STUDIO_API_BASE"],
        base_path: "/v1",
        key_variables: &["LM_API_TOKEN", API_KEY_VARIABLE],
        ..CUSTOM_PRESET
    },
];

impl Preset {
    /// Converts the `id` that `vendor` gives a model, or returns `None` if it is not served.
    pub fn format_model_id(&self, vendor: &str, id: &str) -> Option<String> {
        if self.name == vendor {
            return Some(id.to_owned());
        }
        let mut served_vendors = self.served_vendors.iter();
        let served_vendor = served_vendors.find(|served_vendor| served_vendor.name == vendor)?;
        Some((served_vendor.format_id)(id))
    }
}

/// Splits an id such as `claude-haiku-4-5-20251001` into its name and its date.
fn split_date_suffix(id: &str) -> Option<(&str, &str)> {
    let (name, date) = id.rsplit_once('-')?;
    (date.len() == 8 && is_number(date)).then_some((name, date))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn format_vertex_id(id: &str) -> String {
    match split_date_suffix(id) {
        Some((name, date)) => format!("{name}@{date}"),
        None => id.to_owned(),
    }
}

/// OpenRouter omits the date, and separates the parts of a version with a dot.
fn format_openrouter_claude_id(id: &str) -> String {
    let name = split_date_suffix(id).map_or(id, |(name, _)| name);
    let mut openrouter_id = String::from("anthropic/");
    for (index, word) in name.split('-').enumerate() {
        let follows_number = openrouter_id.ends_with(|last: char| last.is_ascii_digit());
        if follows_number && is_number(word) {
            openrouter_id.push('.');
        } else if index > 0 {
            openrouter_id.push('-');
        }
        openrouter_id.push_str(word);
    }
    openrouter_id
}
