//! The settings that run each agent against a scripted server, without approvals or telemetry.

use harness_testkit::Step;
use serde_json::json;

/// The invocation and configuration of one agent.
///
/// In `variables` and `config_file`, `ORIGIN` is replaced by the origin of the server.
pub struct AgentProfile {
    /// The name of the executable, and of the agent in `harness handoff --to`.
    pub name: &'static str,
    /// `NAME=value` pairs, separated by whitespace.
    pub variables: &'static str,
    pub config_file: Option<ConfigFile>,
    /// The command line that runs one turn, without the prompt.
    pub prompt_command: &'static str,
    /// The arguments that resume the long conversation. `ID` is replaced by its id after a handoff.
    pub resume_arguments: Option<&'static str>,
    /// Creates a call to the agent's shell tool, from a command.
    pub create_shell_step: fn(&str) -> Step,
    /// Creates a call that reads a file, from its path.
    pub create_read_step: fn(&str) -> Step,
}

pub struct ConfigFile {
    /// Relative to the home directory.
    pub path: &'static str,
    pub content: &'static str,
}

pub const HARNESS_PROFILE: AgentProfile = AgentProfile {
    name: "harness",
    variables: "HARNESS_CONTEXT_WINDOW=999999999",
    config_file: None,
    prompt_command: "harness ask --mode full",
    resume_arguments: Some("-r talk"),
    create_shell_step: Step::call_bash,
    create_read_step: Step::call_read,
};

pub const PEER_PROFILES: [AgentProfile; 6] = [
    AgentProfile {
        name: "zerostack",
        variables: "SCRIPTED_KEY=dummy",
        config_file: Some(ConfigFile {
            path: ".config/zerostack/config.toml",
            content: r#"provider = "scripted"
               model = "scripted"
               enable-exa-mcp = false
               auto-update-prompts = false
               auto-update-themes = false
               context_window = 200000
               custom_providers.scripted = { provider_type = "openai", base_url = "ORIGIN/v1", api_key_env = "SCRIPTED_KEY" }"#,
        }),
        prompt_command: "zerostack --yolo --max-agent-turns 200 -p",
        resume_arguments: None,
        create_shell_step: |command| Step::from_call("bash", json!({"command": command})),
        create_read_step: |path| Step::from_call("read", json!({"path": path})),
    },
    AgentProfile {
        name: "crush",
        variables: "CRUSH_DISABLE_METRICS=1 CRUSH_DISABLE_PROVIDER_AUTO_UPDATE=1",
        config_file: Some(ConfigFile {
            path: ".config/crush/crush.json",
            content: r#"{"options": {"disable_metrics": true, "disable_provider_auto_update": true, "disable_default_providers": true},
                "providers": {"scripted": {"type": "openai-compat", "base_url": "ORIGIN/v1", "api_key": "dummy",
                    "models": [{"id": "scripted", "name": "scripted", "context_window": 200000, "default_max_tokens": 4096}]}},
                "models": {"large": {"provider": "scripted", "model": "scripted"}, "small": {"provider": "scripted", "model": "scripted"}}}"#,
        }),
        prompt_command: "crush run -q",
        resume_arguments: None,
        create_shell_step: |command| {
            Step::from_call("bash", json!({"command": command, "description": "A step"}))
        },
        create_read_step: |path| Step::from_call("view", json!({"file_path": path})),
    },
    AgentProfile {
        name: "claude",
        variables: "ANTHROPIC_BASE_URL=ORIGIN ANTHROPIC_API_KEY=dummy DISABLE_AUTOUPDATER=1 DISABLE_TELEMETRY=1 \
              CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1 DISABLE_COMPACT=1 CLAUDE_CODE_MAX_CONTEXT_TOKENS=999999999",
        config_file: None,
        prompt_command: "claude --allowedTools Bash,Read --permission-mode acceptEdits -p",
        resume_arguments: Some("--resume ID"),
        create_shell_step: Step::call_bash,
        create_read_step: |path| Step::from_call("Read", json!({"file_path": path})),
    },
    AgentProfile {
        name: "codex",
        variables: "SCRIPTED_KEY=dummy",
        config_file: Some(ConfigFile {
            path: ".codex/config.toml",
            content: r#"model = "scripted"
               model_provider = "scripted"
               check_for_update_on_startup = false
               approval_policy = "never"
               sandbox_mode = "danger-full-access"
               analytics.enabled = false
               feedback.enabled = false
               features = { plugins = false, apps = false }
               model_providers.scripted = { name = "scripted", base_url = "ORIGIN/v1", env_key = "SCRIPTED_KEY", wire_api = "responses" }"#,
        }),
        prompt_command: "codex exec",
        resume_arguments: Some("resume ID"),
        create_shell_step: |command| Step::from_call("exec_command", json!({"cmd": command})),
        create_read_step: |path| {
            Step::from_call("exec_command", json!({"cmd": format!("cat {path}")}))
        },
    },
    AgentProfile {
        name: "pi",
        variables: "PI_OFFLINE=1 PI_SKIP_VERSION_CHECK=1 PI_TELEMETRY=0",
        config_file: Some(ConfigFile {
            path: ".pi/agent/models.json",
            content: r#"{"providers": {"scripted": {"baseUrl": "ORIGIN/v1", "api": "openai-completions", "apiKey": "dummy",
                "models": [{"id": "scripted", "contextWindow": 999999999}]}}}"#,
        }),
        prompt_command: "pi --provider scripted --model scripted -p",
        resume_arguments: Some("--session ID"),
        create_shell_step: |command| Step::from_call("bash", json!({"command": command})),
        create_read_step: |path| Step::from_call("read", json!({"path": path})),
    },
    AgentProfile {
        name: "grok",
        variables: "XAI_API_KEY=dummy GROK_DISABLE_AUTOUPDATER=1 GROK_TELEMETRY_ENABLED=0 GROK_FEEDBACK_ENABLED=0 \
              GROK_XAI_API_BASE_URL=ORIGIN/v1 GROK_CLI_CHAT_PROXY_BASE_URL=ORIGIN/v1",
        config_file: Some(ConfigFile {
            path: ".grok/config.toml",
            content: r#"cli.auto_update = false
               features = { telemetry = false, remote_fetch = false, managed_config = false }
               telemetry.trace_upload = false
               models = { default = "scripted", session_summary = "scripted" }
               model.scripted = { model = "scripted", base_url = "ORIGIN/v1", api_key = "dummy", api_backend = "chat_completions", context_window = 200000 }"#,
        }),
        prompt_command: "grok --always-approve -p",
        resume_arguments: None,
        create_shell_step: |command| {
            Step::from_call(
                "run_terminal_command",
                json!({"command": command, "description": "A step"}),
            )
        },
        create_read_step: |path| Step::from_call("read_file", json!({"target_file": path})),
    },
];
