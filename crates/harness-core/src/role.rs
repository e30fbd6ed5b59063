//! The origin of searchable text.

use serde::Serialize;

/// Who produced the text of an event. It serializes and displays as `person`, `model` or `tool`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display)]
pub enum Role {
    /// A prompt or message from the user.
    #[serde(rename = "person")]
    #[strum(serialize = "person")]
    User,
    /// A reply from the model.
    #[serde(rename = "model")]
    #[strum(serialize = "model")]
    Model,
    /// The arguments or the result of a call.
    #[serde(rename = "tool")]
    #[strum(serialize = "tool")]
    Tool,
}

impl Role {
    /// Returns the capitalized name, which labels a match in the output of the `Recall` tool.
    pub fn get_title(self) -> &'static str {
        match self {
            Self::User => "Person",
            Self::Model => "Model",
            Self::Tool => "Tool",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn display_name_equals_json_name() {
        for role in [Role::User, Role::Model, Role::Tool] {
            assert_eq!(serde_json::json!(role), role.to_string());
        }
    }

    #[test]
    fn display_honors_width() {
        assert_eq!(format!("{:<6}|", Role::Tool), "tool  |");
    }
}
