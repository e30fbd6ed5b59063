//! The user name that is recorded as the author of events.

use harness_core::Variables;

/// Why a name cannot be recorded as an author.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAuthor {
    /// The name is empty or only whitespace.
    #[error("a name cannot be blank")]
    Blank,
    /// The name identifies the agent in logs.
    #[error("that name is reserved for the agent")]
    ReservedForAgent,
    /// The name identifies a missing author in logs.
    #[error("that name is reserved for prompts whose author was not recorded")]
    ReservedForUnknown,
}

/// Trims `name`, and rejects names that have a special meaning in logs.
pub fn parse_author(name: &str) -> Result<String, InvalidAuthor> {
    match name.trim() {
        "" => Err(InvalidAuthor::Blank),
        harness_core::AGENT_AUTHOR => Err(InvalidAuthor::ReservedForAgent),
        "unknown" => Err(InvalidAuthor::ReservedForUnknown),
        name => Ok(name.to_owned()),
    }
}

/// Returns the login name, or a name derived from the user id if there is no valid one.
pub(crate) fn get_default_author(variables: &Variables) -> String {
    ["USER", "LOGNAME"]
        .into_iter()
        .find_map(|name| parse_author(variables.get_text(name)?).ok())
        .unwrap_or_else(|| format!("user{}", harness_os::process::get_user_id()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_login_name_is_skipped() {
        let variables = Variables::from_iter([("USER", "agent"), ("LOGNAME", " ada ")]);
        assert_eq!(get_default_author(&variables), "ada");
    }
}
