//! The flags that extend what the model receives, may access and must return.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use clap::builder::{OsStringValueParser, TypedValueParser};
use harness_app::JsonArgument;
use harness_core::text::quote_path;
use harness_runtime::Settings;
use harness_tools::OutputSchema;

use crate::command_error::{CommandError, CommandResult};

/// The id of `--add-dir`.
pub const ADD_DIR_ID: &str = "add_dir";

#[derive(Debug, clap::Args)]
pub struct RequestArgs {
    /// Print only JSON that matches this JSON Schema, given as text or as a file
    #[arg(long, value_name = "SCHEMA")]
    json_schema: Option<String>,
    /// Add this to the end of the system prompt
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    append_system_prompt: Option<String>,
    /// Treat this directory as part of the project
    #[arg(long, value_name = "DIR", value_parser = create_path_parser())]
    add_dir: Vec<PathBuf>,
}

/// Creates a parser that, unlike clap's, accepts an empty path.
pub fn create_path_parser() -> impl TypedValueParser<Value = PathBuf> {
    OsStringValueParser::new().map(PathBuf::from)
}

impl RequestArgs {
    /// Returns the value of `--json-schema`, unless it is empty.
    pub fn get_schema(&self) -> Option<&str> {
        self.json_schema.as_deref().filter(|text| !text.is_empty())
    }

    pub fn apply_to_settings(&self, settings: &mut Settings) -> CommandResult<()> {
        if let Some(value) = self.get_schema() {
            let json = JsonArgument::read_value("--json-schema", value, Path::new(""))
                .and_then(|argument| argument.to_json())
                .map_err(CommandError::from_usage_error)?;
            let schema = OutputSchema::from_json(json).map_err(|error| {
                CommandError::from_usage_error(anyhow!("--json-schema: {error}"))
            })?;
            settings.output_schema = Some(schema);
        }
        settings.appended_prompt = self.append_system_prompt.clone();
        for path in self.add_dir.iter().filter(|path| !path.is_empty()) {
            settings.add_directory(path).map_err(|error| {
                CommandError::from_usage_error(anyhow!("--add-dir {}: {error}", quote_path(path)))
                    .with_hint("if that is the prompt, put `--` before it")
            })?;
        }
        Ok(())
    }
}
