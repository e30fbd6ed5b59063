//! `SkillTool`: lists each skill's name and description, and returns a skill's instructions on request.

use std::borrow::Cow;
use std::sync::Arc;

use harness_commands::{Definition, DefinitionLibrary};
use harness_core::SessionId;
use harness_tools::{
    Access, Project, Tool, ToolContext, ToolError, ToolOutput, get_schema, parse_args,
};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::listing::format_listing;

pub struct SkillTool {
    library: Arc<DefinitionLibrary>,
    description: String,
    session_id: SessionId,
}

#[derive(Deserialize, JsonSchema)]
struct Args<'a> {
    #[schemars(extend("x-aliases" = ["skill", "command"]))]
    name: &'a str,
    #[serde(default)]
    args: &'a str,
}

#[derive(Debug, thiserror::Error)]
enum SkillError {
    #[error("there is no skill named {name}; set `name` to one of {known_names}")]
    Unknown { name: String, known_names: String },
    #[error("only the user can run the skill {0}; ask them to type /{0}")]
    UserOnly(String),
}

impl SkillTool {
    /// Returns `None` if a model may invoke none of the skills and commands in `library`.
    pub fn new(library: &Arc<DefinitionLibrary>, session_id: SessionId) -> Option<Self> {
        let skills: Vec<_> = iter_offered_skills(library).cloned().collect();
        if skills.is_empty() {
            return None;
        }
        let description = format!(
            "Load a skill's instructions, before a task that it fits.{}",
            format_listing(&skills)
        );
        Some(Self {
            library: Arc::clone(library),
            description,
            session_id,
        })
    }

    fn find_skill(&self, name: &str) -> Result<&Definition, ToolError> {
        let error = match self.library.find_skill(name.trim_start_matches('/')) {
            Some(skill) if skill.is_model_invocable => return Ok(skill),
            Some(skill) => SkillError::UserOnly(skill.name.clone()),
            None => SkillError::Unknown {
                name: name.into(),
                known_names: iter_offered_skills(&self.library)
                    .map(|skill| &skill.name)
                    .join(", "),
            },
        };
        Err(ToolError::from_invalid_arguments(error))
    }
}

fn iter_offered_skills(library: &DefinitionLibrary) -> impl Iterator<Item = &Definition> {
    library
        .iter_invocable_definitions()
        .unique_by(|definition| &definition.name)
        .filter(|definition| definition.is_model_invocable)
}

impl Tool for SkillTool {
    fn get_name(&self) -> &str {
        "Skill"
    }

    fn get_summary(&self) -> &str {
        "Load a skill"
    }

    fn get_description(&self) -> &str {
        &self.description
    }

    fn get_parameters(&self) -> Cow<'_, Value> {
        get_schema!(Args<'_>)
    }

    fn get_access(&self, args: &Value, _: &Project) -> Result<Access, ToolError> {
        let args: Args<'_> = parse_args(args)?;
        let skill = self.find_skill(args.name)?;
        Ok(Access::Skill {
            name: skill.name.clone(),
            alias: skill.alias.clone(),
            arguments: args.args.to_owned(),
        })
    }

    fn run_call(
        &self,
        args: &Value,
        context: &mut ToolContext<'_>,
    ) -> Result<ToolOutput, ToolError> {
        let args: Args<'_> = parse_args(args)?;
        let skill = self.find_skill(args.name)?;
        let text = if skill.is_forked {
            "The skill has started. The next message is from it.".to_owned()
        } else {
            skill
                .create_prompt_request(args.args, self.session_id.as_str())
                .attachment
        };
        context.output.write_all(text.as_bytes())?;
        Ok(ToolOutput::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The schema is part of the request prefix digest.
    #[test]
    fn schema_is_stable() {
        assert_eq!(
            get_schema!(Args<'_>).to_string(),
            r#"{"type":"object","properties":{"name":{"type":"string","x-aliases":["skill","command"]},"args":{"type":"string"}},"required":["name"]}"#
        );
    }
}
