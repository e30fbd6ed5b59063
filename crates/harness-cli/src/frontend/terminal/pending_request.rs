//! An approval request, a question or a confirmation that waits for the user's response.
//!
//! Invariant: no key that was typed before the request was displayed answers it, and neither does
//! a letter that another follows without a pause.

use std::time::{Duration, Instant};

use unicode_width::UnicodeWidthStr;

use super::editor::Editor;
use super::keys::Key;
use super::viewport::Frame;
use crate::render::style::{BOLD, DIM, apply_style};
use crate::render::text::truncate_to_width;

/// A shortcut that another character follows within this time starts a word.
const SHORTCUT_DELAY: Duration = Duration::from_millis(250);
/// The delay for the shortcuts that also approve later calls, so that a slow "avoid" saves no rule.
const PERSISTENT_APPROVAL_DELAY: Duration = Duration::from_millis(1500);
const PERSISTENT_APPROVAL_SHORTCUTS: [char; 2] = ['a', 's'];
/// With less space after the prompt, the response gets its own row.
const MIN_RESPONSE_WIDTH: usize = 12;

/// Sends a response to the waiting thread, and returns whether it is valid.
pub type Responder = Box<dyn Fn(&str) -> bool + Send>;

/// The result of submitting a response.
#[derive(Debug)]
pub enum Response {
    Accepted(String),
    Rejected,
}

pub struct PendingRequest {
    prompt: &'static str,
    /// The characters that are a complete response without Enter.
    shortcuts: String,
    responder: Responder,
    editor: Editor,
    /// When the editor's only character, which is a shortcut, is submitted.
    shortcut_deadline: Option<Instant>,
    /// False until all keys that were typed before the request have been read.
    pub accepts_input: bool,
    pub has_notified: bool,
}

impl PendingRequest {
    pub fn new(prompt: &'static str, shortcuts: String, responder: Responder) -> Self {
        Self {
            prompt,
            shortcuts,
            responder,
            editor: Editor::default(),
            shortcut_deadline: None,
            accepts_input: false,
            has_notified: false,
        }
    }

    pub fn handle_key(&mut self, key: &Key) -> Option<Response> {
        self.shortcut_deadline = None;
        match key {
            Key::Enter if self.editor.is_empty() => return None,
            Key::Enter => return Some(self.submit_response()),
            Key::Character(character)
                if self.editor.is_empty()
                    && self.shortcuts.contains(character.to_ascii_lowercase()) =>
            {
                self.shortcut_deadline = Some(Instant::now() + get_shortcut_delay(*character));
            }
            _ => {}
        }
        self.editor.handle_key(key);
        None
    }

    /// Submits a shortcut that no other key has followed.
    pub fn submit_expired_shortcut(&mut self) -> Option<Response> {
        self.shortcut_deadline
            .take_if(|deadline| *deadline <= Instant::now())?;
        Some(self.submit_response())
    }

    fn submit_response(&mut self) -> Response {
        let response = self.editor.take_text();
        if (self.responder)(&response) {
            Response::Accepted(response)
        } else {
            Response::Rejected
        }
    }

    pub fn render_rows(&self, is_user_typing: bool, width: usize, frame: &mut Frame) {
        if !self.accepts_input {
            let hint = if is_user_typing {
                "(pause typing to answer)"
            } else {
                ""
            };
            frame.push_last_line(&apply_style(DIM, truncate_to_width(hint, width)));
        } else if self.prompt.width() + MIN_RESPONSE_WIDTH <= width {
            self.editor
                .render_rows(&apply_style(BOLD, self.prompt), width, frame);
        } else {
            for line in textwrap::wrap(self.prompt, width) {
                frame.lines.push(apply_style(BOLD, line));
            }
            self.editor.render_rows("> ", width, frame);
        }
    }
}

fn get_shortcut_delay(shortcut: char) -> Duration {
    if PERSISTENT_APPROVAL_SHORTCUTS.contains(&shortcut.to_ascii_lowercase()) {
        PERSISTENT_APPROVAL_DELAY
    } else {
        SHORTCUT_DELAY
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    /// Types `text` without a pause, and then lets the delay of a shortcut pass.
    fn type_and_pause(text: &str) -> Option<Response> {
        let mut request = PendingRequest::new("", "ya".into(), Box::new(|_| true));
        for character in text.chars() {
            assert!(request.handle_key(&Key::Character(character)).is_none());
        }
        request.shortcut_deadline = request.shortcut_deadline.map(|time| time - SHORTCUT_DELAY);
        request.submit_expired_shortcut()
    }

    #[test]
    fn single_shortcut_answers() {
        assert_matches!(type_and_pause("Y"), Some(Response::Accepted(text)) if text == "Y");
    }

    #[test]
    fn letter_of_a_word_does_not_answer() {
        for text in ["actually", "a", "why", "x"] {
            assert_matches!(type_and_pause(text), None, "{text}");
        }
    }
}
