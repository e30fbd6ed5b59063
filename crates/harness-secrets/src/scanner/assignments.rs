//! Secrets that are identified by the name they are assigned to, in common languages and formats.

use super::cursor::{Cursor, is_word_byte};
use super::literals::{Literal, QUOTES};
use super::names::{SecretName, TRIGGERS};
use super::values::{self, LineContext, ValueRule};
use super::words::is_upper_case;
use crate::secret::Secret;

const MAX_NAME_BYTES: usize = 64;
const MAX_PREFIX_BYTES: usize = 40;
/// An operator is listed before any operator that is a prefix of it.
const OPERATORS: [&str; 15] = [
    "===", "==", "::", "||=", "??=", "?=", ":=", ":-", "=>", "<-", "||", "??", "or ", "=", ":",
];
/// After these, a space separates a name from its value.
const DIRECTIVES: [&str; 8] = [
    "#define ", "ENV ", "setenv ", "setx ", "-x ", "-gx ", "WITH ", "with ",
];

/// The class of the operator between a name and its value.
#[derive(Clone, Copy, PartialEq)]
enum Operator {
    /// `:`, as in YAML and JSON.
    Colon,
    /// `=` or `:-` with no space before it, as in a shell variable, a flag or a URL query.
    Shell,
    Other,
}

/// One occurrence of a secret's name, which a value may follow.
struct Assignment<'a> {
    name: &'a str,
    value_rule: ValueRule,
    /// The text before the name on its line.
    prefix: &'a [u8],
}

/// Returns the secret that is assigned to the name that contains `index`.
pub fn find_assignment(text: &[u8], index: usize) -> Option<Secret> {
    let mut cursor = Cursor::new(text, index);
    cursor.skip_any_prefix(TRIGGERS)?;
    cursor.take_while_bounded(MAX_NAME_BYTES, |byte| is_word_byte(byte) || byte == b'-');
    let is_name_byte = |byte: &&u8| is_word_byte(**byte) || b"-.".contains(byte);
    let leading_length = text[..index]
        .iter()
        .rev()
        .take(MAX_NAME_BYTES)
        .take_while(is_name_byte)
        .count();
    let mut start = index - leading_length;
    // The `n` of an escaped line feed is not part of the name.
    if start < index && text[..start].ends_with(b"\\") {
        start += 1;
    }
    let name = str::from_utf8(&text[start..cursor.offset]).ok()?;
    let prefix = Cursor::new(text, start).get_line_prefix(MAX_PREFIX_BYTES);
    let SecretName { kind, value_rule } =
        if ends_with_query_delimiter(prefix) && cursor.peek_byte() == Some(b'=') {
            SecretName::parse_query_parameter(name)
        } else {
            SecretName::parse_name(name)
        }?;
    cursor.skip_color_codes();
    let assignment = Assignment {
        name,
        value_rule,
        prefix,
    };
    let literal = assignment.find_value(cursor)?;
    Some(Secret {
        range: literal.into_full_range(),
        kind,
    })
}

/// Whether `prefix` ends in the `?` or `&` of a URL query, as opposed to an operator.
fn ends_with_query_delimiter(prefix: &[u8]) -> bool {
    matches!(prefix, [.., previous, b'?' | b'&'] if !b" (&".contains(previous))
}

/// Returns the position of the first line of a YAML block scalar, if one starts at `cursor`.
fn skip_yaml_block_header(mut cursor: Cursor<'_>) -> Option<Cursor<'_>> {
    cursor.skip_any_prefix(&["|-", "|", ">-", ">"])?;
    cursor.skip_to_next_line().then_some(cursor)
}

fn filter_secret_literal(
    literal: Option<Literal<'_>>,
    value_rule: ValueRule,
) -> Option<Literal<'_>> {
    literal.filter(|literal| values::is_secret_literal(&literal.text, value_rule))
}

impl<'a> Assignment<'a> {
    /// Returns the rule for a syntax that is often not an assignment, such as a call.
    fn get_strict_rule(&self) -> ValueRule {
        self.value_rule.max(ValueRule::NonWord)
    }

    /// Like [`Self::get_strict_rule`], except for the name of an environment variable.
    fn get_strict_rule_unless_variable(&self) -> ValueRule {
        if is_upper_case(self.name) {
            self.value_rule
        } else {
            self.get_strict_rule()
        }
    }

    /// Returns the value if it is a secret. `cursor` is at the end of the name.
    fn find_value(&self, mut cursor: Cursor<'a>) -> Option<Literal<'a>> {
        if self.prefix.ends_with(b"<") && cursor.skip_prefix(">") {
            return filter_secret_literal(Literal::read_until(cursor, "</"), self.value_rule);
        }
        if cursor.skip_prefix("(") {
            let is_setter = self.name.contains('.')
                || self.name.starts_with("set")
                || self.name.starts_with("with");
            if !is_setter {
                return None;
            }
            return filter_secret_literal(Literal::read_quoted(cursor), self.get_strict_rule());
        }
        let has_open_quote = self
            .prefix
            .last()
            .is_some_and(|byte| b"\"'`:/".contains(byte));
        let is_name_quoted = has_open_quote && cursor.skip_any_prefix(&QUOTES).is_some();
        if let Some(value_cursor) = self.skip_to_value_attribute(cursor) {
            return self.read_assigned_value(value_cursor, Operator::Colon);
        }
        if is_name_quoted && cursor.skip_prefix(",") {
            // In `getenv("DB_PASSWORD", "x")` a value follows, but in a list another name does.
            let is_argument = matches!(self.prefix, [.., b'(', _]);
            let value_rule = if is_argument {
                self.get_strict_rule_unless_variable()
            } else if self.name.starts_with("--") {
                self.get_strict_rule()
            } else {
                return None;
            };
            return filter_secret_literal(Literal::read_quoted(cursor), value_rule);
        }
        self.read_operator_and_value(cursor, is_name_quoted)
    }

    fn read_operator_and_value(
        &self,
        mut cursor: Cursor<'a>,
        is_name_quoted: bool,
    ) -> Option<Literal<'a>> {
        let is_call = cursor.skip_any_prefix(&["[]", "]", ")"]) == Some(")");
        let has_space = cursor.skip_spaces();
        let is_match_arm = !is_name_quoted
            && self
                .name
                .starts_with(|character: char| character.is_ascii_uppercase());
        let is_conditional = has_space && self.prefix.contains(&b'?');
        match cursor.skip_any_prefix(&OPERATORS) {
            Some("::") => None,
            Some("=>") if is_call || is_match_arm => None,
            Some(":") if is_call || is_conditional => None,
            Some("===" | "==" | "or " | "||" | "??") => filter_secret_literal(
                Literal::read_quoted(cursor),
                self.get_strict_rule_unless_variable(),
            ),
            Some(":") => self
                .read_typed_value(cursor)
                .or_else(|| self.read_assigned_value(cursor, Operator::Colon)),
            Some("=" | ":-") if !has_space => self.read_assigned_value(cursor, Operator::Shell),
            Some(_) => self.read_assigned_value(cursor, Operator::Other),
            None if has_space && !is_name_quoted => self
                .read_typed_value(cursor)
                .or_else(|| self.read_argument(cursor)),
            None => None,
        }
    }

    /// Handles `name: DB_PASSWORD` followed by `value: x`, and `key="Password" value="x"`.
    fn skip_to_value_attribute(&self, mut cursor: Cursor<'a>) -> Option<Cursor<'a>> {
        let attribute = str::from_utf8(self.prefix)
            .ok()?
            .trim_end_matches([' ', '"', '\'', ':', '=']);
        let is_name_attribute = ["name", "Name", "key", "Key"]
            .iter()
            .any(|name| attribute.ends_with(name));
        if !is_name_attribute {
            return None;
        }
        cursor.skip_prefix(",");
        cursor.skip_to_next_line();
        cursor.skip_any_prefix(&["\"value\"", "value"])?;
        cursor.skip_spaces();
        cursor.skip_any_prefix(&["=", ":"])?;
        Some(cursor)
    }

    /// Handles `password: str = "x"` and `var password string = "x"`.
    fn read_typed_value(&self, mut cursor: Cursor<'a>) -> Option<Literal<'a>> {
        let type_name = cursor.take_while_bounded(48, |byte| {
            is_word_byte(byte) || b" &'<>[]|.:;?*".contains(&byte)
        });
        let type_name = String::from_utf8_lossy(type_name).to_ascii_lowercase();
        let is_text_type = ["str", "u8", "byte", "char", "final", "text"]
            .iter()
            .any(|word| type_name.contains(word));
        if !is_text_type || !cursor.skip_prefix("=") {
            return None;
        }
        self.read_string(cursor)
    }

    fn read_string(&self, mut cursor: Cursor<'a>) -> Option<Literal<'a>> {
        cursor.skip_spaces();
        filter_secret_literal(Literal::read_quoted(cursor), self.value_rule).or_else(|| {
            filter_secret_literal(
                Literal::read_quoted_on_next_line(cursor),
                self.get_strict_rule(),
            )
        })
    }

    /// Handles a value after a space: `--password x`, `ENV API_KEY x`, `PASSWORD 'x'`.
    fn read_argument(&self, mut cursor: Cursor<'a>) -> Option<Literal<'a>> {
        let follows_directive = DIRECTIVES
            .iter()
            .any(|directive| self.prefix.ends_with(directive.as_bytes()));
        let is_directive =
            self.name == "requirepass" || (follows_directive && is_upper_case(self.name));
        let value_rule = if is_directive {
            self.value_rule
        } else {
            self.get_strict_rule()
        };
        cursor.skip_prefix("is ");
        // In prose, backticks enclose code.
        if cursor.peek_byte() == Some(b'`') {
            return None;
        }
        if let Some(literal) = filter_secret_literal(Literal::read_quoted(cursor), value_rule) {
            return Some(literal);
        }
        let literal = Literal::read_unquoted(cursor)?;
        let context = if is_directive {
            LineContext::Configuration
        } else {
            LineContext::Code
        };
        if !values::is_secret_unquoted_value(&literal.text, value_rule, context) {
            return None;
        }
        let is_argument_position =
            is_directive || self.name.starts_with("--") || cursor.has_preceding_word("login ");
        let is_long_and_random = literal.text.len() >= 12 && values::is_random(&literal.text);
        (is_argument_position || is_long_and_random).then_some(literal)
    }

    /// `cursor` is after `operator`.
    fn read_assigned_value(
        &self,
        mut cursor: Cursor<'a>,
        operator: Operator,
    ) -> Option<Literal<'a>> {
        let has_space = cursor.skip_spaces();
        if operator == Operator::Colon
            && let Some(block_cursor) = skip_yaml_block_header(cursor)
        {
            let literal = Literal::read_unquoted(block_cursor)?;
            let is_secret = literal.end_cursor.is_line_end()
                && values::is_secret_unquoted_value(
                    &literal.text,
                    self.value_rule,
                    LineContext::Code,
                );
            return is_secret.then_some(literal);
        }
        let is_shell_syntax = operator == Operator::Shell && !has_space;
        let is_setting =
            is_shell_syntax && (is_upper_case(self.name) || self.name.starts_with("--"));
        if is_setting
            && let Some(literal) = Literal::read_quoted(cursor)
            && !literal.precedes_code_punctuation()
        {
            return values::is_secret_setting(&literal.text, self.value_rule).then_some(literal);
        }
        if let Some(literal) = self.read_string(cursor) {
            return Some(literal);
        }
        cursor.skip_prefix("token ");
        if is_shell_syntax && let Some(separators) = self.find_parameter_separators() {
            let literal = Literal::read_until_separator(cursor, separators);
            return filter_secret_literal(Some(literal), self.value_rule);
        }
        let literal = Literal::read_unquoted(cursor)?;
        let is_secret = if is_setting && !literal.precedes_code_punctuation() {
            values::is_secret_setting(&literal.text, self.value_rule)
        } else {
            self.is_secret_unquoted_literal(&literal, operator)
        };
        is_secret.then_some(literal)
    }

    /// Returns the bytes that end the value, if the name is in a URL query or a connection string.
    fn find_parameter_separators(&self) -> Option<&'static [u8]> {
        let is_capitalized = self
            .name
            .starts_with(|character: char| character.is_ascii_uppercase())
            && !is_upper_case(self.name);
        if ends_with_query_delimiter(self.prefix) {
            Some(b"&#)>,")
        } else if self.prefix.ends_with(b";") || (is_capitalized && self.prefix.ends_with(b"; ")) {
            Some(b";")
        } else {
            None
        }
    }

    /// Classifies an unquoted value that could also be a type or a variable.
    fn is_secret_unquoted_literal(&self, literal: &Literal<'_>, operator: Operator) -> bool {
        let text = &*literal.text;
        let is_minified = text.contains(',') && text.contains(['=', ':', '(']);
        let is_configuration = literal.end_cursor.is_line_end()
            && !self.prefix.ends_with(b"param ")
            && (operator == Operator::Colon || self.prefix.is_empty());
        if is_configuration
            && operator == Operator::Colon
            && is_upper_case(self.name)
            && text.chars().all(char::is_alphanumeric)
        {
            return text.len() >= 8 && values::is_secret_literal(text, self.value_rule);
        }
        let context = if is_configuration {
            LineContext::Configuration
        } else {
            LineContext::Code
        };
        !is_minified
            && values::is_secret_unquoted_value(text, self.value_rule, context)
            && (!literal.precedes_code_punctuation() || values::is_random(text))
    }
}
