//! Distinguishes the user's text from tool results, which have the same role, without parsing.

use std::sync::LazyLock;

use aho_corasick::packed::Searcher;

use super::messages::QUEUED_COMMAND_TYPE;
use crate::formats::format::LineContent;

/// A line has this role as its type and in its message. More occurrences mean that lines are joined.
const MAX_ROLE_COUNT: usize = 2;

#[derive(Clone, Copy)]
enum Marker {
    UserRole,
    ToolResult,
    /// The agent's own copy of a result, which is never read.
    ResultDetails,
    Success,
    /// A text block or a failed result, either of which can contain a comment of the user.
    PossibleComment,
    QueuedCommand,
}

/// Of two strings that start at the same offset, the first is reported.
const MARKERS: [(&str, Marker); 7] = [
    (r#""user""#, Marker::UserRole),
    (r#""type":"tool_result""#, Marker::ToolResult),
    (r#""toolUseResult":"#, Marker::ResultDetails),
    (r#""is_error":false"#, Marker::Success),
    (r#""is_error""#, Marker::PossibleComment),
    (r#""text""#, Marker::PossibleComment),
    (QUEUED_COMMAND_TYPE, Marker::QueuedCommand),
];

/// `None` on a processor without SIMD. The default automaton would stop at every quote.
static MARKER_FINDER: LazyLock<Option<Searcher>> =
    LazyLock::new(|| Searcher::new(MARKERS.map(|(text, _)| text)));

/// Returns [`LineContent::Other`] only if `line` consists of successful results.
pub fn classify_line(line: &[u8]) -> LineContent {
    let Some(finder) = &*MARKER_FINDER else {
        return LineContent::UserText;
    };
    let mut role_count = 0;
    let mut has_result = false;
    let mut is_after_message = false;
    for marker_match in finder.find_iter(line) {
        match MARKERS[marker_match.pattern().as_usize()].1 {
            Marker::UserRole => role_count += 1,
            Marker::ToolResult => has_result = true,
            Marker::ResultDetails => is_after_message = has_result,
            Marker::Success => {}
            Marker::PossibleComment if is_after_message => {}
            Marker::PossibleComment | Marker::QueuedCommand => return LineContent::UserText,
        }
    }
    if has_result && role_count <= MAX_ROLE_COUNT {
        LineContent::Other
    } else {
        LineContent::UserText
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RESULT: &str = r#"{"type":"tool_result","content":"a","is_error":false}"#;

    fn create_line(blocks: &str) -> String {
        let details = r#""toolUseResult":{"type":"text"}"#;
        format!(r#"{{"type":"user","message":{{"role":"user","content":[{blocks}]}},{details}}}"#)
    }

    #[test]
    fn successful_result_has_no_user_text() {
        let line = create_line(RESULT);
        assert_eq!(classify_line(line.as_bytes()), LineContent::Other);
    }

    #[test]
    fn prompts_comments_and_joined_lines_have_user_text() {
        let prompt = r#"{"type":"user","message":{"content":"tool_result"}}"#;
        for line in [
            prompt.to_owned(),
            create_line(&RESULT.replace("false", "true")),
            create_line(&format!(r#"{RESULT},{{"type":"text","text":"b"}}"#)),
            create_line(RESULT) + prompt,
        ] {
            let content = classify_line(line.as_bytes());
            assert_eq!(content, LineContent::UserText, "{line}");
        }
    }
}
