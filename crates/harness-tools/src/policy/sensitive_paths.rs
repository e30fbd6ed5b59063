//! Recognizes the files that contain secrets, and those that configure an agent or git.

use std::fs::File;
use std::path::Path;

use harness_core::input::CONFIG_FILE_LIMIT;

/// Writing under one of these names can make git or an agent run code or grant permissions.
pub const PROTECTED_NAMES: [&str; 17] = [
    ".git",
    ".harness",
    ".claude",
    ".cline",
    ".codex",
    ".cursor",
    ".gemini",
    ".grok",
    ".kimi",
    ".kimi-code",
    ".pi",
    ".qwen",
    ".opencode",
    "opencode.json",
    "opencode.jsonc",
    ".agents",
    ".mcp.json",
];

/// The [`PROTECTED_NAMES`] that are also loaded from subdirectories of the project.
pub const NESTED_SETTINGS_NAMES: [&str; 3] = [".claude", ".harness", ".mcp.json"];

/// The usual locations of credentials, relative to the home directory.
pub const CREDENTIAL_PATHS: [&str; 46] = [
    ".aws",
    ".azure",
    ".bash_history",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude",
    ".claude.json",
    ".cline",
    ".codex",
    ".config/cursor",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".config/goose",
    ".config/opencode",
    ".copilot",
    ".cursor",
    ".docker",
    ".gem/credentials",
    ".gemini",
    ".git-credentials",
    ".gnupg",
    ".gradle/gradle.properties",
    ".grok",
    ".kimi",
    ".kimi-code",
    ".kube",
    ".local/share/gem/credentials",
    ".local/share/goose",
    ".local/share/keyrings",
    ".local/share/opencode",
    ".m2/settings.xml",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pi",
    ".psql_history",
    ".pypirc",
    ".qwen",
    ".ssh",
    ".terraform.d",
    ".vault-token",
    ".zsh_history",
    "Library/Keychains",
];

const SECRET_FILE_SUFFIXES: [&str; 5] = [".env", ".pem", ".key", ".p12", ".pfx"];
const SECRET_FILE_NAMES: [&str; 6] = [
    ".dev.vars",
    ".envrc",
    ".git-credentials",
    ".netrc",
    ".pgpass",
    ".pypirc",
];
/// The masker cannot recognize the secrets in such exports of password managers, cloud consoles and
/// browsers, because no name precedes a value.
const SECRET_EXPORT_SUFFIXES: [&str; 4] = [
    "accesskeys.csv",
    "cookies.txt",
    "credentials.csv",
    "passwords.csv",
];
const ENV_TEMPLATE_SUFFIXES: [&str; 3] = [".example", ".sample", ".template"];
const SSH_KEY_PREFIXES: [&str; 4] = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"];

/// Whether `path` has the name of an environment file, a password file or a private key, and is not a directory.
pub fn is_secret_file(path: &Path) -> bool {
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase();
    let has_any_suffix = |suffixes: &[&str]| suffixes.iter().any(|suffix| name.ends_with(suffix));
    let has_secret_name = SECRET_FILE_NAMES.contains(&name.as_str());
    let is_env_file = name.starts_with(".env.") && !has_any_suffix(&ENV_TEMPLATE_SUFFIXES);
    let is_ssh_key = SSH_KEY_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
        && !name.ends_with(".pub");
    let has_secret_suffix =
        has_any_suffix(&SECRET_FILE_SUFFIXES) || has_any_suffix(&SECRET_EXPORT_SUFFIXES);
    (has_secret_name || is_env_file || is_ssh_key || has_secret_suffix) && !path.is_dir()
}

/// Whether `path` is a PEM file without a private key, such as a bundle of trusted certificates.
pub fn is_certificate_file(path: &Path) -> bool {
    let has_pem_extension = path
        .extension()
        .is_some_and(|extension| extension == "pem" || extension == "key");
    has_pem_extension
        && path.is_file()
        && File::open(path)
            .and_then(|file| CONFIG_FILE_LIMIT.read_text(file))
            .is_ok_and(|text| text.contains("-----BEGIN ") && !text.contains("PRIVATE KEY"))
}

/// Whether the last component of `path` is one of [`NESTED_SETTINGS_NAMES`].
pub fn is_nested_settings(path: &Path) -> bool {
    path.file_name().is_some_and(|name| {
        NESTED_SETTINGS_NAMES
            .iter()
            .any(|settings_name| name.eq_ignore_ascii_case(settings_name))
    })
}
