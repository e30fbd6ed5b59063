//! Parses the patch format that OpenAI's models write.

use harness_core::PatchHeader;
use harness_core::text::truncate_to_line;

use crate::files::hunk::{ChangeTag, Hunk, HunkLine};

const END_MARKER: &str = "*** End Patch";
const END_OF_FILE_MARKER: &str = "*** End of File";
const MAX_FILE_COUNT: usize = 1000;
const MAX_HUNK_COUNT: usize = 1000;
const MAX_QUOTED_LINE_LENGTH: usize = 200;

/// A patch that cannot be parsed. The messages are addressed to the model.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatchSyntaxError {
    #[error("input must start with the line `*** Begin Patch`")]
    MissingBegin,
    #[error("input must end with the line `*** End Patch`; run any command in a separate call")]
    MissingEnd,
    #[error("input has no `*** Add File:`, `*** Update File:` or `*** Delete File:` section")]
    Empty,
    #[error(
        "input has more than {MAX_FILE_COUNT} files, or {MAX_HUNK_COUNT} hunks in a file; split it"
    )]
    TooLarge,
    #[error("line {line_number} of input is {text:?}; expected {expected}")]
    UnexpectedLine {
        line_number: usize,
        text: String,
        expected: &'static str,
    },
    #[error("`*** Update File: {0}` has no line that starts with `+` or `-`")]
    NoChanges(String),
}

/// The section of a patch for one file.
#[derive(Debug, PartialEq, Eq)]
pub struct FileSection<'a> {
    pub path: &'a str,
    pub operation: Operation<'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Operation<'a> {
    Add {
        content: String,
    },
    Delete,
    Update {
        new_path: Option<&'a str>,
        hunks: Vec<PatchHunk<'a>>,
    },
}

/// A hunk with the hints for its location.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct PatchHunk<'a> {
    /// The text after each `@@`: lines that precede the hunk, such as a class and then a method.
    pub anchors: Vec<&'a str>,
    pub hunk: Hunk,
    pub is_at_end_of_file: bool,
}

/// A line of the patch, with its number.
#[derive(Clone, Copy)]
struct InputLine<'a> {
    number: usize,
    text: &'a str,
}

impl InputLine<'_> {
    fn create_error(self, expected: &'static str) -> PatchSyntaxError {
        PatchSyntaxError::UnexpectedLine {
            line_number: self.number,
            text: truncate_to_line(self.text, MAX_QUOTED_LINE_LENGTH),
            expected,
        }
    }

    fn starts_section(self) -> bool {
        PatchHeader::parse_line(self.text).is_some_and(|(header, _)| header != PatchHeader::MoveTo)
    }

    /// Models sometimes wrap each section in its own markers.
    fn is_repeated_marker(self) -> bool {
        [PatchHeader::BEGIN_MARKER, END_MARKER].contains(&self.text.trim_end())
    }
}

/// Returns at least one section.
pub fn parse_patch(input: &str) -> Result<Vec<FileSection<'_>>, PatchSyntaxError> {
    let mut lines = std::iter::zip(1.., input.trim_end().lines())
        .map(|(number, text)| InputLine { number, text })
        .skip_while(|line| line.text.trim().is_empty());
    if lines.next().map(|line| line.text.trim()) != Some(PatchHeader::BEGIN_MARKER) {
        return Err(PatchSyntaxError::MissingBegin);
    }
    let mut lines: Vec<_> = lines.collect();
    if lines.pop().map(|line| line.text.trim()) != Some(END_MARKER) {
        return Err(PatchSyntaxError::MissingEnd);
    }
    lines.retain(|line| !line.is_repeated_marker());
    let mut sections = Vec::new();
    for section_lines in lines.chunk_by(|_, next_line| !next_line.starts_section()) {
        if let Some((&header_line, body)) = trim_empty_lines(section_lines).split_first() {
            sections.push(parse_section(header_line, trim_empty_lines(body))?);
        }
    }
    match sections.len() {
        0 => Err(PatchSyntaxError::Empty),
        1..=MAX_FILE_COUNT => Ok(sections),
        _ => Err(PatchSyntaxError::TooLarge),
    }
}

/// Removes the empty lines at both ends, which only separate sections or hunks.
fn trim_empty_lines<'s, 'a>(mut lines: &'s [InputLine<'a>]) -> &'s [InputLine<'a>] {
    while let [InputLine { text: "", .. }, remaining_lines @ ..]
    | [remaining_lines @ .., InputLine { text: "", .. }] = lines
    {
        lines = remaining_lines;
    }
    lines
}

fn parse_section<'a>(
    header_line: InputLine<'a>,
    body: &[InputLine<'a>],
) -> Result<FileSection<'a>, PatchSyntaxError> {
    const EXPECTED_HEADER: &str =
        "`*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`";
    let Some((header, path)) = PatchHeader::parse_line(header_line.text) else {
        return Err(header_line.create_error(EXPECTED_HEADER));
    };
    let operation = match (header, body.first()) {
        (PatchHeader::AddFile, _) => parse_addition(body)?,
        (PatchHeader::UpdateFile, _) => parse_update(path, body)?,
        (PatchHeader::DeleteFile, None) => Operation::Delete,
        (PatchHeader::DeleteFile, Some(line)) => return Err(line.create_error(EXPECTED_HEADER)),
        (PatchHeader::MoveTo, _) => return Err(header_line.create_error(EXPECTED_HEADER)),
    };
    Ok(FileSection { path, operation })
}

fn parse_addition(body: &[InputLine<'_>]) -> Result<Operation<'static>, PatchSyntaxError> {
    let mut content = String::new();
    for line in body {
        if !line.text.is_empty() && !line.text.starts_with('+') {
            return Err(line.create_error("`+` before each line of a new file"));
        }
        content.extend([line.text.trim_prefix('+'), "\n"]);
    }
    Ok(Operation::Add { content })
}

fn parse_update<'a>(
    path: &str,
    mut body: &[InputLine<'a>],
) -> Result<Operation<'a>, PatchSyntaxError> {
    let mut new_path = None;
    if let Some((line, remaining_lines)) = body.split_first()
        && let Some((PatchHeader::MoveTo, path)) = PatchHeader::parse_line(line.text)
    {
        new_path = Some(path);
        body = remaining_lines;
    }
    let mut hunks = Vec::new();
    let mut anchors = Vec::new();
    for hunk_lines in body.chunk_by(|_, next_line| !next_line.text.starts_with("@@")) {
        let mut hunk = parse_hunk(hunk_lines)?;
        anchors.append(&mut hunk.anchors);
        // Consecutive `@@` lines belong to one hunk.
        if !hunk.hunk.lines.is_empty() {
            hunk.anchors = std::mem::take(&mut anchors);
            hunks.push(hunk);
        }
    }
    if hunks.len() > MAX_HUNK_COUNT {
        return Err(PatchSyntaxError::TooLarge);
    }
    let mut lines = hunks.iter().flat_map(|hunk| &hunk.hunk.lines);
    if new_path.is_none() && lines.all(|line| line.tag == ChangeTag::Equal) {
        return Err(PatchSyntaxError::NoChanges(path.to_owned()));
    }
    Ok(Operation::Update { new_path, hunks })
}

fn parse_hunk<'a>(mut lines: &[InputLine<'a>]) -> Result<PatchHunk<'a>, PatchSyntaxError> {
    let mut hunk = PatchHunk::default();
    if let Some((line, remaining_lines)) = lines.split_first()
        && let Some(text) = line.text.strip_prefix("@@")
    {
        hunk.anchors.extend(parse_anchor(text));
        lines = remaining_lines;
    }
    lines = trim_empty_lines(lines);
    if let Some((line, remaining_lines)) = lines.split_last()
        && line.text.trim_end() == END_OF_FILE_MARKER
    {
        hunk.is_at_end_of_file = true;
        lines = remaining_lines;
    }
    for line in lines {
        let tag = match line.text.chars().next() {
            // Models often omit the space before an empty context line.
            None | Some(' ') => ChangeTag::Equal,
            Some('+') => ChangeTag::Insert,
            Some('-') => ChangeTag::Delete,
            _ if line.text == "\\ No newline at end of file" => continue,
            _ => return Err(line.create_error("`@@`, or a space, `+` or `-` before the line")),
        };
        let text = line.text.get(1..).unwrap_or_default().to_owned();
        hunk.hunk.lines.push(HunkLine { tag, text });
    }
    Ok(hunk)
}

/// Parses the `text` after `@@`. The line ranges of a unified diff are ignored.
fn parse_anchor(text: &str) -> Option<&str> {
    let is_range_character =
        |character: char| character.is_ascii_digit() || "-+, ".contains(character);
    let anchor = match text.split_once("@@") {
        Some((ranges, anchor)) if ranges.chars().all(is_range_character) => anchor,
        _ => text,
    };
    let anchor = anchor.trim_prefix(' ').trim_end();
    (!anchor.is_empty()).then_some(anchor)
}
