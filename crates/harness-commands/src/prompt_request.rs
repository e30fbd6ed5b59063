//! The prompt that a command expands to.

/// A prompt, with the context that is sent to the model along with it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PromptRequest {
    /// The text that the transcript records.
    pub prompt: String,
    /// Text that the model receives and the transcript omits, such as a diff.
    pub attachment: String,
    /// Shell commands to run before the first request.
    pub shell_commands: Vec<String>,
    /// Paths to read before the first request.
    pub file_paths: Vec<String>,
}
