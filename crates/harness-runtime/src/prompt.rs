//! The input of a model turn.

use harness_commands::{Definition, PromptRequest};
use harness_core::SessionId;

const FORKED_COMMAND_NOTICE: &str =
    "[A subagent runs the user's command. Report its result, and do not repeat its work.]";
/// The stored text of a prompt that has only attachments. Providers reject an empty message.
const ATTACHMENT_ONLY_PROMPT: &str = "[See the attachment.]";

/// A skill or a command file, with the arguments of one use.
#[derive(Clone, Debug)]
pub struct SkillInvocation {
    /// The parsed file.
    pub definition: Definition,
    /// The text after the name.
    pub arguments: String,
}

impl SkillInvocation {
    pub(crate) fn create_prompt_request(&self, session_id: &SessionId) -> PromptRequest {
        self.definition
            .create_prompt_request(&self.arguments, session_id.as_str())
    }

    /// Returns the prompt of the slash command. Only its subagent receives a forked skill's text.
    pub(crate) fn into_prompt(self, session_id: &SessionId) -> Prompt {
        let request = self.create_prompt_request(session_id);
        let mut prompt = if self.definition.is_forked {
            Prompt {
                text: request.prompt,
                attachment: FORKED_COMMAND_NOTICE.into(),
                ..Prompt::default()
            }
        } else {
            request.into()
        };
        prompt.skill = Some(Box::new(self));
        prompt
    }
}

/// Content that a protocol client sends with a prompt.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum InlineAttachment {
    /// An image or a PDF. Its type is detected from its data.
    Media {
        /// Its URI or title.
        name: Option<String>,
        /// The content of the file.
        base64_data: String,
    },
    /// A text, such as the selection in an editor.
    Text {
        /// Its URI or title.
        name: String,
        /// The content.
        text: String,
    },
}

impl InlineAttachment {
    pub(crate) fn get_name(&self) -> Option<&str> {
        match self {
            Self::Media { name, .. } => name.as_deref(),
            Self::Text { name, .. } => Some(name),
        }
    }
}

/// The user's prompt, and the context that is sent with it.
#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// The text that the user wrote. Each file that it mentions as `@path` is attached.
    pub text: String,
    /// Text that is appended to `text`, but is not searched for `@path` mentions.
    pub piped_input: Option<String>,
    /// Context for the model that is not stored as part of the prompt.
    pub attachment: String,
    /// Shell commands whose output is attached. Each is authorized like a model's call.
    pub shell_commands: Vec<String>,
    /// Further files to attach.
    pub file_paths: Vec<String>,
    /// Content to attach that is not in a file.
    pub inline_attachments: Vec<InlineAttachment>,
    /// The slash command that produced the prompt. Its rules, hooks and model apply to the turn.
    pub skill: Option<Box<SkillInvocation>>,
}

impl Prompt {
    /// Adds the piped input and the attachments of `command_prompt`, the slash command that has
    /// expanded to this prompt.
    pub fn with_inputs_of(mut self, command_prompt: Self) -> Self {
        let inputs = self
            .piped_input
            .into_iter()
            .chain(command_prompt.piped_input);
        self.piped_input = inputs.reduce(|first, second| first + "\n\n" + &second);
        self.file_paths.extend(command_prompt.file_paths);
        self.inline_attachments
            .extend(command_prompt.inline_attachments);
        self
    }

    /// Returns the prompt as it is stored: `text` and `piped_input`, separated by a blank line.
    /// It removes `piped_input`, which can be large, instead of copying it.
    pub(crate) fn take_full_text(&mut self) -> String {
        let mut full_text = self.piped_input.take().unwrap_or_default();
        let has_attachment = !self.inline_attachments.is_empty() || !self.file_paths.is_empty();
        if has_attachment && self.text.trim().is_empty() && full_text.is_empty() {
            return ATTACHMENT_ONLY_PROMPT.into();
        }
        if !self.text.is_empty() && !full_text.is_empty() {
            full_text.insert_str(0, "\n\n");
        }
        full_text.insert_str(0, &self.text);
        full_text
    }
}

impl From<PromptRequest> for Prompt {
    fn from(request: PromptRequest) -> Self {
        Self {
            text: request.prompt,
            piped_input: None,
            attachment: request.attachment,
            shell_commands: request.shell_commands,
            file_paths: request.file_paths,
            inline_attachments: Vec::new(),
            skill: None,
        }
    }
}
