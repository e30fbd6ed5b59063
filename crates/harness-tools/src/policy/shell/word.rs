//! The words of a simple command. The first word is the program, and the others are its arguments.

/// The characters that make an unquoted word a glob.
pub const GLOB_CHARACTERS: [char; 3] = ['*', '?', '['];

/// One word of a command, with its quotes removed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Word {
    pub text: String,
    /// Whether it contains an expansion, so that the program does not receive `text` literally.
    pub is_dynamic: bool,
    /// Whether it contains an unquoted wildcard.
    pub is_glob: bool,
}

impl Word {
    pub fn from_literal(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Returns a dynamic word without text, which represents the arguments that a program such as
    /// `xargs` appends at run time.
    pub fn new_runtime_arguments() -> Self {
        Self {
            is_dynamic: true,
            ..Self::default()
        }
    }

    /// Whether the program receives exactly `text`.
    pub fn is_literal(&self) -> bool {
        !self.is_dynamic && !self.is_glob
    }

    pub fn is_option(&self) -> bool {
        self.text.starts_with('-')
    }
}

/// Returns the program's name without its directory, or an empty string if `words` is empty.
pub fn get_program_name(words: &[Word]) -> &str {
    words
        .first()
        .and_then(|word| word.text.rsplit('/').next())
        .unwrap_or_default()
}

pub fn get_arguments(words: &[Word]) -> &[Word] {
    words.get(1..).unwrap_or_default()
}

pub fn list_texts(words: &[Word]) -> Vec<&str> {
    words.iter().map(|word| word.text.as_str()).collect()
}

/// Whether an argument contains one of the letters in `short_options`, or is one of `long_options`
/// or an abbreviation of one.
pub fn has_option(words: &[Word], short_options: &str, long_options: &[&str]) -> bool {
    get_arguments(words).iter().any(|word| {
        if let Some(option) = word.text.strip_prefix("--") {
            let abbreviation = option.split_once('=').map_or(option, |(name, _)| name);
            !option.is_empty()
                && long_options
                    .iter()
                    .any(|name| name.starts_with(abbreviation))
        } else if let Some(letters) = word.text.strip_prefix('-') {
            letters.contains(|letter| short_options.contains(letter))
        } else {
            false
        }
    })
}

/// Whether `character` can occur in the name of a shell variable.
pub fn is_name_character(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}
