//! References to environment variables in configuration values.

/// The result of [`expand_references`].
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Expansion {
    /// The expanded text, in which a reference to one of `unset_variables` is unchanged.
    pub text: String,
    /// The referenced variables that have neither a value nor a default.
    pub unset_variables: Vec<String>,
}

/// Expands `${NAME}` and `${NAME:-default}` in `text` with the values from `get_variable`.
pub fn expand_references(
    text: &str,
    mut get_variable: impl FnMut(&str) -> Option<String>,
) -> Expansion {
    let mut segments = text.split("${");
    let mut expansion = Expansion::default();
    expansion.text.extend(segments.next());
    for segment in segments {
        if let Some((reference, suffix)) = segment.split_once('}') {
            let (name, default) = match reference.split_once(":-") {
                Some((name, default)) => (name, Some(default)),
                None => (reference, None),
            };
            if let Some(value) = get_variable(name).as_deref().or(default) {
                expansion.text.extend([value, suffix]);
                continue;
            }
            expansion.unset_variables.push(name.to_owned());
        }
        expansion.text.extend(["${", segment]);
    }
    expansion
}
