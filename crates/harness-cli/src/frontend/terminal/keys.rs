//! Reads keys from a terminal in raw mode, and maps them to actions.

use std::io::{self, Read};
use std::time::{Duration, Instant};

use harness_os::process::wait_for_input;
use harness_os::terminal::open_unbuffered_stream;
use ratatui_textarea::CursorMove;
use termina::event::{KeyCode, KeyEvent, Modifiers};
use termina::{Event, Parser};

/// An escape byte that no byte follows within this time is the Esc key.
const ESCAPE_TIMEOUT: Duration = Duration::from_millis(25);
/// An escape sequence that is incomplete for this long is dropped, so that it cannot consume keys.
const SEQUENCE_TIMEOUT: Duration = Duration::from_secs(2);
const READ_BUFFER_BYTES: usize = 4096;
/// Shift-Enter in xterm's encoding, which the parser lacks.
const XTERM_SHIFT_ENTER: &[u8] = b"\x1b[27;2;13~";

#[derive(Clone, Debug, PartialEq)]
pub enum Key {
    Character(char),
    /// Several characters that arrived together, as in a paste that the terminal does not mark.
    Text(String),
    Paste(String),
    Edit(EditCommand),
    Enter,
    Tab,
    Up,
    Down,
    Escape,
    /// Ctrl-C.
    Interrupt,
    /// Ctrl-D.
    EndOfFile,
    /// Shift-Tab.
    CycleMode,
    /// Ctrl-O.
    ExpandOutput,
    /// Ctrl-G.
    OpenExternalEditor,
    /// Ctrl-R.
    SearchHistory,
    /// Ctrl-L.
    ClearScreen,
    /// Ctrl-Z.
    Suspend,
    /// The terminal has been closed.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EditCommand {
    InsertNewline,
    DeletePreviousCharacter,
    DeleteNextCharacter,
    DeletePreviousWord,
    DeleteNextWord,
    DeleteToLineStart,
    DeleteToLineEnd,
    InsertDeletedText,
    Undo,
    MoveCursor(CursorMove),
}

#[derive(Default)]
pub struct KeyReader {
    parser: Parser,
    /// The key that ended the last [`Key::Text`] or [`Key::Character`].
    next_key: Option<Key>,
    last_read_time: Option<Instant>,
}

impl KeyReader {
    /// Reads the keys that were typed before raw mode, in which the terminal stored Enter as Ctrl-J.
    pub fn read_type_ahead(&mut self) {
        if let Ok(mut bytes) = read_available_bytes(Duration::ZERO) {
            for byte in bytes.iter_mut().filter(|byte| **byte == b'\n') {
                *byte = b'\r';
            }
            self.parse_bytes(&bytes);
        }
    }

    /// Returns the next key, or `None` if none arrives within `timeout`.
    pub fn read_key(&mut self, timeout: Duration) -> Option<Key> {
        loop {
            if let Some(key) = self.take_key() {
                return Some(key);
            }
            match read_available_bytes(timeout) {
                Ok(bytes) if bytes.is_empty() => return None,
                Ok(bytes) => self.parse_bytes(&bytes),
                Err(_) => return Some(Key::Closed),
            }
        }
    }

    /// Joins adjacent characters, because each insertion wraps the editor's whole text again.
    fn take_key(&mut self) -> Option<Key> {
        let key = self.take_single_key()?;
        let Key::Character(first_character) = key else {
            return Some(key);
        };
        let mut text = String::from(first_character);
        loop {
            match self.take_single_key() {
                Some(Key::Character(character)) => text.push(character),
                next_key => {
                    self.next_key = next_key;
                    break;
                }
            }
        }
        let is_single = text.len() == first_character.len_utf8();
        Some(if is_single { key } else { Key::Text(text) })
    }

    fn take_single_key(&mut self) -> Option<Key> {
        let mut events = std::iter::from_fn(|| self.parser.pop());
        self.next_key
            .take()
            .or_else(|| events.find_map(convert_event))
    }

    fn parse_bytes(&mut self, bytes: &[u8]) {
        let previous_time = self.last_read_time.replace(Instant::now());
        if previous_time.is_some_and(|time| time.elapsed() > SEQUENCE_TIMEOUT) {
            self.parser = Parser::default();
        }
        let bytes = if bytes == XTERM_SHIFT_ENTER {
            b"\n"
        } else {
            bytes
        };
        let is_escape_key =
            bytes.ends_with(b"\x1b") && !wait_for_input(io::stdin(), ESCAPE_TIMEOUT);
        self.parser.parse(bytes, !is_escape_key);
    }
}

/// Returns no bytes after `timeout`, and fails if the terminal has been closed.
fn read_available_bytes(timeout: Duration) -> io::Result<Vec<u8>> {
    if !wait_for_input(io::stdin(), timeout) {
        return Ok(Vec::new());
    }
    let mut buffer = [0; READ_BUFFER_BYTES];
    match open_unbuffered_stream(io::stdin())?.read(&mut buffer)? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        byte_count => Ok(buffer[..byte_count].to_vec()),
    }
}

fn convert_event(event: Event) -> Option<Key> {
    match event {
        Event::Paste(text) => Some(Key::Paste(text.replace("\r\n", "\n").replace('\r', "\n"))),
        Event::Key(key) => match convert_to_edit_command(key) {
            Some(command) => Some(Key::Edit(command)),
            None => convert_to_action(key),
        },
        _ => None,
    }
}

/// The bindings are those of readline.
fn convert_to_edit_command(key: KeyEvent) -> Option<EditCommand> {
    let has_control = key.modifiers.contains(Modifiers::CONTROL);
    let has_alt = key.modifiers.contains(Modifiers::ALT);
    let has_shift = key.modifiers.contains(Modifiers::SHIFT);
    Some(match key.code {
        KeyCode::Enter if has_shift || has_alt => EditCommand::InsertNewline,
        KeyCode::Backspace if has_alt => EditCommand::DeletePreviousWord,
        KeyCode::Backspace => EditCommand::DeletePreviousCharacter,
        KeyCode::Delete => EditCommand::DeleteNextCharacter,
        KeyCode::Left if has_control || has_alt => EditCommand::MoveCursor(CursorMove::WordBack),
        KeyCode::Right if has_control || has_alt => {
            EditCommand::MoveCursor(CursorMove::WordForward)
        }
        KeyCode::Left => EditCommand::MoveCursor(CursorMove::Back),
        KeyCode::Right => EditCommand::MoveCursor(CursorMove::Forward),
        KeyCode::Home => EditCommand::MoveCursor(CursorMove::Head),
        KeyCode::End => EditCommand::MoveCursor(CursorMove::End),
        KeyCode::Char(letter) if has_control => match letter {
            'a' => EditCommand::MoveCursor(CursorMove::Head),
            'b' => EditCommand::MoveCursor(CursorMove::Back),
            'e' => EditCommand::MoveCursor(CursorMove::End),
            'f' => EditCommand::MoveCursor(CursorMove::Forward),
            'h' => EditCommand::DeletePreviousCharacter,
            'j' => EditCommand::InsertNewline,
            'k' => EditCommand::DeleteToLineEnd,
            'u' => EditCommand::DeleteToLineStart,
            'w' => EditCommand::DeletePreviousWord,
            'y' => EditCommand::InsertDeletedText,
            // A terminal without extended keys sends Ctrl-_ as Ctrl-7.
            '_' | '-' | '7' => EditCommand::Undo,
            _ => return None,
        },
        KeyCode::Char('b') if has_alt => EditCommand::MoveCursor(CursorMove::WordBack),
        KeyCode::Char('f') if has_alt => EditCommand::MoveCursor(CursorMove::WordForward),
        KeyCode::Char('d') if has_alt => EditCommand::DeleteNextWord,
        _ => return None,
    })
}

fn convert_to_action(key: KeyEvent) -> Option<Key> {
    Some(match key.code {
        KeyCode::Enter => Key::Enter,
        KeyCode::BackTab => Key::CycleMode,
        KeyCode::Tab => Key::Tab,
        KeyCode::Up => Key::Up,
        KeyCode::Down => Key::Down,
        KeyCode::Escape => Key::Escape,
        KeyCode::Char(letter) if key.modifiers.contains(Modifiers::CONTROL) => match letter {
            'c' => Key::Interrupt,
            'd' => Key::EndOfFile,
            'g' => Key::OpenExternalEditor,
            'l' => Key::ClearScreen,
            'n' => Key::Down,
            'o' => Key::ExpandOutput,
            'p' => Key::Up,
            'r' => Key::SearchHistory,
            'z' => Key::Suspend,
            _ => return None,
        },
        KeyCode::Char(character) if !key.modifiers.contains(Modifiers::ALT) => {
            Key::Character(character)
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adjacent_characters_are_one_key() {
        let mut reader = KeyReader::default();
        reader.parse_bytes("ab é\ré\t".as_bytes());
        let keys: Vec<_> = std::iter::from_fn(|| reader.take_key()).collect();
        let text = Key::Text("ab é".into());
        assert_eq!(keys, [text, Key::Enter, Key::Character('é'), Key::Tab]);
    }

    fn parse_keys(bytes: &[u8]) -> Vec<Key> {
        let mut reader = KeyReader::default();
        reader.parse_bytes(bytes);
        std::iter::from_fn(|| reader.parser.pop())
            .filter_map(convert_event)
            .collect()
    }

    #[test]
    fn each_encoding_of_a_line_break_inserts_one() {
        for bytes in ["\n", "\x1b\r", "\x1b[13;2u", "\x1b[27;2;13~", "\x1b[106;5u"] {
            let keys = parse_keys(bytes.as_bytes());
            assert_eq!(keys, [Key::Edit(EditCommand::InsertNewline)], "{bytes:?}");
        }
    }

    #[test]
    fn extended_encodings_give_the_same_keys() {
        assert_eq!(
            parse_keys(b"\x1b[27u\x1b[99;5u\x1b[9;2u\x1b[Z"),
            [Key::Escape, Key::Interrupt, Key::CycleMode, Key::CycleMode]
        );
    }

    #[test]
    fn paste_is_one_key_with_line_feeds() {
        assert_eq!(
            parse_keys(b"\x1b[200~a\rb\r\ny\x1b[201~"),
            [Key::Paste("a\nb\ny".into())]
        );
    }
}
