//! A multi-line text field, in which a long paste is folded to a placeholder.

use harness_core::text::format_count;
use ratatui_core::buffer::{Buffer, CellWidth};
use ratatui_core::layout::Rect;
use ratatui_core::widgets::Widget;
use ratatui_textarea::{CursorMove, DataCursor, TextArea, WrapMode};
use unicode_width::UnicodeWidthStr;

use super::keys::{EditCommand, Key};
use super::viewport::Frame;
use crate::render::style::strip_styles;
use crate::render::text::escape_control_characters;

const MAX_ROW_COUNT: u16 = 10;
const MAX_UNFOLDED_LINE_COUNT: usize = 8;
const MAX_UNFOLDED_BYTES: usize = 1000;
const MIN_TEXT_WIDTH: usize = 4;

struct FoldedText {
    placeholder: String,
    text: String,
}

pub struct Editor {
    text_area: TextArea<'static>,
    folded_texts: Vec<FoldedText>,
}

impl Default for Editor {
    fn default() -> Self {
        let mut text_area = TextArea::default();
        text_area.set_wrap_mode(WrapMode::WordOrGlyph);
        Self {
            text_area,
            folded_texts: Vec::new(),
        }
    }
}

impl Editor {
    pub fn is_empty(&self) -> bool {
        self.text_area.is_empty()
    }

    /// Returns the text with its placeholders.
    pub fn get_displayed_text(&self) -> String {
        self.text_area.lines().join("\n")
    }

    /// Returns the text, with each placeholder replaced by its paste.
    pub fn get_text(&self) -> String {
        let mut text = self.get_displayed_text();
        // A later paste can quote an earlier placeholder, so it is expanded later.
        for folded in &self.folded_texts {
            text = text.replace(&folded.placeholder, &folded.text);
        }
        text
    }

    pub fn set_text(&mut self, text: &str) {
        *self = Self::default();
        self.text_area.insert_str(text);
    }

    pub fn take_text(&mut self) -> String {
        std::mem::take(self).get_text()
    }

    /// Returns the part of the cursor's line that precedes the cursor.
    pub fn get_text_before_cursor(&self) -> String {
        let DataCursor(row, column) = self.text_area.cursor();
        self.text_area.lines()[row].chars().take(column).collect()
    }

    pub fn is_cursor_in_first_line(&self) -> bool {
        self.text_area.cursor().0 == 0
    }

    /// Replaces `suffix`, which must immediately precede the cursor, with `replacement`.
    pub fn replace_before_cursor(&mut self, suffix: &str, replacement: &str) {
        for _ in suffix.chars() {
            self.text_area.delete_char();
        }
        self.text_area.insert_str(replacement);
    }

    /// Moves the cursor, and returns whether it has moved.
    pub fn move_cursor(&mut self, movement: CursorMove) -> bool {
        let previous_cursor = self.text_area.cursor();
        self.text_area.move_cursor(movement);
        self.text_area.cursor() != previous_cursor
    }

    /// Applies `key`, if it edits text.
    pub fn handle_key(&mut self, key: &Key) {
        match key {
            Key::Character(character) => self.text_area.insert_char(*character),
            Key::Text(text) => _ = self.text_area.insert_str(text),
            Key::Paste(text) => self.insert_paste(text),
            Key::Edit(command) => self.run_edit_command(*command),
            Key::EndOfFile => self.run_edit_command(EditCommand::DeleteNextCharacter),
            _ => {}
        }
    }

    fn insert_paste(&mut self, text: &str) {
        let line_count = text.lines().count();
        if line_count <= MAX_UNFOLDED_LINE_COUNT && text.len() <= MAX_UNFOLDED_BYTES {
            self.text_area.insert_str(text);
            return;
        }
        let number = self.folded_texts.len() + 1;
        let size = match line_count {
            1 => format_count(text.chars().count(), "character"),
            _ => format_count(line_count, "line"),
        };
        let placeholder = format!("[Pasted text #{number}, {size}]");
        self.text_area.insert_str(&placeholder);
        self.folded_texts.push(FoldedText {
            placeholder,
            text: text.to_owned(),
        });
    }

    fn run_edit_command(&mut self, command: EditCommand) {
        let is_backward_deletion = matches!(
            command,
            EditCommand::DeletePreviousCharacter | EditCommand::DeletePreviousWord
        );
        if is_backward_deletion && let Some(placeholder) = self.find_preceding_placeholder() {
            return self.replace_before_cursor(&placeholder, "");
        }
        let text_area = &mut self.text_area;
        match command {
            EditCommand::InsertNewline => text_area.insert_newline(),
            EditCommand::MoveCursor(movement) => text_area.move_cursor(movement),
            EditCommand::DeletePreviousCharacter => _ = text_area.delete_char(),
            EditCommand::DeleteNextCharacter => _ = text_area.delete_next_char(),
            EditCommand::DeletePreviousWord => _ = text_area.delete_word(),
            EditCommand::DeleteNextWord => _ = text_area.delete_next_word(),
            EditCommand::DeleteToLineStart => _ = text_area.delete_line_by_head(),
            EditCommand::DeleteToLineEnd => _ = text_area.delete_line_by_end(),
            EditCommand::InsertDeletedText => _ = text_area.paste(),
            EditCommand::Undo => _ = text_area.undo(),
        }
    }

    fn find_preceding_placeholder(&self) -> Option<String> {
        let text = self.get_text_before_cursor();
        let mut placeholders = self.folded_texts.iter().map(|folded| &folded.placeholder);
        placeholders
            .find(|placeholder| text.ends_with(*placeholder))
            .cloned()
    }

    /// Appends the visible rows to `frame`, after the styled `prompt`, and places the cursor.
    pub fn render_rows(&self, prompt: &str, width: usize, frame: &mut Frame) {
        let indentation = " ".repeat(strip_styles(prompt).width());
        let text_width = width.saturating_sub(indentation.len()).max(MIN_TEXT_WIDTH);
        let area = Rect::new(0, 0, text_width as u16, MAX_ROW_COUNT);
        let mut buffer = Buffer::empty(area);
        self.text_area.render(area, &mut buffer);

        let cursor = self.text_area.screen_cursor();
        let first_row = usize::from(self.text_area.scroll_offset().0);
        let cursor_row = cursor.row.saturating_sub(first_row);
        let read_row = |row: usize| read_cells(&buffer, row as u16, area.width);
        let last_row = (cursor_row..area.height.into())
            .rfind(|row| !read_row(*row).trim().is_empty())
            .unwrap_or(cursor_row);
        for row in 0..=last_row {
            let prefix = if row == 0 { prompt } else { &indentation };
            let line = format!("{prefix}{}", read_row(row).trim_end());
            if row == cursor_row {
                let end_column = cursor.col.min(text_width) as u16;
                let text_before_cursor = read_cells(&buffer, row as u16, end_column);
                frame.push_cursor_line(line, &format!("{prefix}{text_before_cursor}"));
            } else {
                frame.lines.push(line);
            }
        }
    }
}

/// Returns the escaped text of `row` up to `end_column`.
fn read_cells(buffer: &Buffer, row: u16, end_column: u16) -> String {
    let mut text = String::new();
    let mut column = 0;
    while column < end_column
        && let Some(cell) = buffer.cell((column, row))
    {
        text += cell.symbol();
        column += cell.symbol().cell_width().max(1);
    }
    escape_control_characters(&text).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_editor(keys: impl IntoIterator<Item = Key>) -> Editor {
        let mut editor = Editor::default();
        for key in keys {
            editor.handle_key(&key);
        }
        editor
    }

    #[test]
    fn long_paste_is_folded_and_sent_whole() {
        let paste = "line\n".repeat(80);
        let editor = create_editor([Key::Character('a'), Key::Paste(paste.clone())]);
        assert_eq!(editor.get_displayed_text(), "a[Pasted text #1, 80 lines]");
        assert_eq!(editor.get_text(), format!("a{paste}"));
    }

    #[test]
    fn backspace_removes_a_whole_placeholder() {
        let editor = create_editor([
            Key::Character('a'),
            Key::Paste("x".repeat(2000)),
            Key::Edit(EditCommand::DeletePreviousCharacter),
        ]);
        assert_eq!(editor.get_text(), "a");
    }

    #[test]
    fn rows_wrap_between_words_and_wide_characters() {
        let editor = create_editor([Key::Paste("one two three\n日本語の文章\x1b[2J".into())]);
        let mut frame = Frame::default();
        editor.render_rows("> ", 11, &mut frame);
        assert_eq!(frame.lines[..3], ["> one two", "  three", "  日本語の"]);
        assert!(!frame.lines.concat().contains('\x1b'));
    }
}
