//! Parses a shell line into the commands that it runs and the files that it redirects.
//!
//! Invariant: a construct that is not understood sets `has_unparsed_syntax`, and no wildcard rule
//! allows such a line.

use std::sync::{Mutex, PoisonError};

use tree_sitter::{Node, Parser, Tree};

use super::word::{Word, is_name_character};
use super::word_builder::WordBuilder;

/// A line that exceeds either limit is marked as unparsed.
const MAX_LINE_BYTES: usize = 200_000;
const MAX_SYNTAX_DEPTH: usize = 200;
/// Redirecting to these does not access a file.
const STANDARD_DEVICES: [&str; 3] = ["/dev/null", "/dev/stdout", "/dev/stderr"];

/// A program with its arguments.
#[derive(Clone, Debug, Default)]
pub struct SimpleCommand {
    /// The assignments before the program, as in `CI=1 make`.
    pub assignments: Vec<VariableAssignment>,
    pub words: Vec<Word>,
    /// Whether it is directly after `|`.
    pub follows_pipe: bool,
    /// The index of the first command after the innermost `( )` that contains this one.
    pub subshell_end_index: Option<usize>,
    /// Whether it is in a function, and so can run after later commands.
    pub is_in_function: bool,
}

/// One value that an assignment or a `for` loop gives to a variable.
#[derive(Clone, Debug)]
pub struct VariableAssignment {
    pub name: String,
    pub value: Word,
}

/// The parts of a shell line, and of the scripts that it passes to programs such as `sh -c`.
#[derive(Clone, Debug, Default)]
pub struct ParsedLine {
    pub commands: Vec<SimpleCommand>,
    pub input_redirects: Vec<Word>,
    pub output_redirects: Vec<Word>,
    /// Whether `follows_pipe` may not describe the standard input of a command, because of a
    /// redirect, or a pipe into a group or a script.
    pub has_indirect_input: bool,
    assignments: Vec<VariableAssignment>,
    /// Whether it has loops, functions or variables, so that its commands are known but their
    /// effect is not.
    pub is_script: bool,
    /// Whether it may run commands that are not in `commands`.
    pub has_unparsed_syntax: bool,
}

/// Retains the last parsed line, because one call is analyzed several times.
#[derive(Debug, Default)]
pub struct ParseCache(Mutex<Option<(String, ParsedLine)>>);

impl ParseCache {
    pub fn get_or_parse(&self, source: &str) -> ParsedLine {
        let mut entry = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        entry.take_if(|(cached_source, _)| cached_source != source);
        let (_, line) = entry.get_or_insert_with(|| (source.into(), ParsedLine::new(source)));
        line.clone()
    }
}

impl ParsedLine {
    pub fn new(source: &str) -> Self {
        let mut line = Self::default();
        line.append_source(source);
        line
    }

    pub fn list_variable_values(&self, name: &str) -> Vec<&str> {
        self.assignments
            .iter()
            .filter(|assignment| assignment.name == name)
            .map(|assignment| assignment.value.text.as_str())
            .collect()
    }

    /// Parses `source`, and appends its commands, redirects and assignments.
    pub fn append_source(&mut self, source: &str) {
        self.has_unparsed_syntax |= has_ambiguous_whitespace(source);
        // `source` may be the script of a command that reads a pipe.
        self.has_indirect_input |= self.commands.iter().any(|command| command.follows_pipe);
        let Some(tree) = parse_tree(source) else {
            self.has_unparsed_syntax = true;
            return;
        };
        self.has_unparsed_syntax |= tree.root_node().has_error();
        let mut visitor = SyntaxVisitor {
            source,
            line: self,
            depth: 0,
        };
        visitor.visit_node(tree.root_node());
    }
}

fn parse_tree(source: &str) -> Option<Tree> {
    if source.len() > MAX_LINE_BYTES {
        return None;
    }
    let mut parser = Parser::new();
    parser
        .set_language(&tree_sitter_bash::LANGUAGE.into())
        .ok()?;
    parser.parse(source, None)
}

/// Bash and the grammar split words differently at control characters, at Unicode whitespace, and
/// at a line continuation inside a word.
fn has_ambiguous_whitespace(source: &str) -> bool {
    let has_unusual_character = source.contains(|character: char| {
        (character.is_control() || character.is_whitespace())
            && !matches!(character, ' ' | '\t' | '\n')
    });
    has_unusual_character
        || source
            .match_indices("\\\n")
            .any(|(index, _)| !source[..index].ends_with([' ', '\t']))
}

/// Whether `text` contains the unescaped start of a command, parameter or arithmetic substitution.
fn has_substitution(text: &str) -> bool {
    let text = text
        .replace("\\\\", "")
        .replace("\\`", "")
        .replace("\\$", "");
    ["`", "$(", "${", "$["]
        .iter()
        .any(|opening| text.contains(opening))
}

fn list_children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

struct SyntaxVisitor<'a> {
    source: &'a str,
    line: &'a mut ParsedLine,
    depth: usize,
}

impl<'a> SyntaxVisitor<'a> {
    fn get_text(&self, node: Node<'_>) -> &'a str {
        self.source.get(node.byte_range()).unwrap_or_default()
    }

    fn mark_unparsed_if(&mut self, condition: bool) {
        self.line.has_unparsed_syntax |= condition;
    }

    /// Calls `visit` one level deeper, unless that exceeds [`MAX_SYNTAX_DEPTH`].
    fn visit_nested(&mut self, visit: impl FnOnce(&mut Self)) {
        if self.depth >= MAX_SYNTAX_DEPTH {
            self.line.has_unparsed_syntax = true;
            return;
        }
        self.depth += 1;
        visit(self);
        self.depth -= 1;
    }

    fn visit_children(&mut self, node: Node<'_>) {
        self.visit_nested(|visitor| {
            for child in list_children(node) {
                visitor.visit_node(child);
            }
        });
    }

    fn visit_node(&mut self, node: Node<'_>) {
        match node.kind() {
            "command" => self.visit_command(node, /* follows_pipe */ false),
            "pipeline" => self.visit_pipeline(node),
            "subshell" => self.visit_subshell(node),
            "function_definition" => {
                for command in self.visit_group(node) {
                    command.is_in_function = true;
                }
            }
            "file_redirect" => self.visit_redirect(node),
            "heredoc_redirect" => self.visit_heredoc(node),
            "variable_assignment" | "for_statement" => self.visit_assignment(node),
            _ => {
                self.classify_node(node);
                self.visit_children(node);
            }
        }
    }

    /// Sets `has_unparsed_syntax` or `is_script` if `node` itself requires it.
    fn classify_node(&mut self, node: Node<'_>) {
        let text = self.get_text(node);
        match node.kind() {
            "comment" => {
                // In bash, `#` starts a comment only at the start of a word.
                let previous_character = self.source[..node.start_byte()].chars().next_back();
                self.mark_unparsed_if(
                    previous_character.is_some_and(|character| !character.is_whitespace()),
                );
            }
            // Bash removes one level of backslashes in backquotes, and the grammar does not.
            "command_substitution" => {
                self.mark_unparsed_if(text.starts_with('`') && text.contains('\\'))
            }
            "expansion" => {
                // `${x@P}`, `${!x}` and `${x[y]}` can run the value of a variable as code.
                let expression = text.get("${".len()..).unwrap_or_default();
                self.mark_unparsed_if(expression.contains(['@', '!', '[', '`', '(']));
                self.line.is_script |= !expression
                    .trim_end_matches('}')
                    .chars()
                    .all(is_name_character);
            }
            "word" | "string_content" | "regex" | "extglob_pattern" => {
                self.mark_unparsed_if(has_substitution(text))
            }
            "program"
            | "list"
            | "pipeline"
            | "subshell"
            | "compound_statement"
            | "negated_command"
            | "redirected_statement" => {
                // `((` starts an arithmetic command, which can assign variables.
                self.line.is_script |= text.starts_with("((");
            }
            "herestring_redirect" | "process_substitution" => self.line.has_indirect_input = true,
            "string"
            | "raw_string"
            | "concatenation"
            | "number"
            | "simple_expansion"
            | "variable_name"
            | "special_variable_name"
            | "file_descriptor"
            | "ansi_c_string" => {}
            "ERROR" => self.line.has_unparsed_syntax = true,
            _ => self.line.is_script = true,
        }
    }

    /// Visits `node`, and returns its commands.
    fn visit_group(&mut self, node: Node<'_>) -> &mut [SimpleCommand] {
        let start_index = self.line.commands.len();
        self.classify_node(node);
        self.visit_children(node);
        &mut self.line.commands[start_index..]
    }

    fn visit_subshell(&mut self, node: Node<'_>) {
        let start_index = self.line.commands.len();
        let commands = self.visit_group(node);
        let end_index = start_index + commands.len();
        for command in commands {
            command.subshell_end_index.get_or_insert(end_index);
        }
    }

    fn visit_pipeline(&mut self, node: Node<'_>) {
        self.classify_node(node);
        self.visit_nested(|visitor| {
            for (index, child) in list_children(node).into_iter().enumerate() {
                let follows_pipe = index > 0;
                if child.kind() == "command" {
                    visitor.visit_command(child, follows_pipe);
                } else {
                    visitor.line.has_indirect_input |= follows_pipe;
                    visitor.visit_node(child);
                }
            }
        });
    }

    fn visit_command(&mut self, node: Node<'_>, follows_pipe: bool) {
        let mut command = SimpleCommand {
            follows_pipe,
            ..SimpleCommand::default()
        };
        let mut previous_word_end = None;
        for child in list_children(node) {
            match child.kind() {
                "variable_assignment" => {
                    let text = self.get_text(child);
                    let name = text.split_once('=').map_or(text, |(name, _)| name);
                    let values = self.parse_assigned_values(child);
                    command.assignments.push(VariableAssignment {
                        name: name.to_owned(),
                        value: values.into_iter().next().unwrap_or_default(),
                    });
                }
                "file_redirect" | "herestring_redirect" => self.visit_node(child),
                _ => {
                    // Adjacent nodes are one word in bash, which the grammar has split.
                    self.mark_unparsed_if(previous_word_end == Some(child.start_byte()));
                    previous_word_end = Some(child.end_byte());
                    command.words.push(self.parse_word(child));
                }
            }
        }
        self.line.commands.push(command);
    }

    fn visit_assignment(&mut self, node: Node<'_>) {
        self.line.is_script = true;
        let name = node
            .named_child(0)
            .map_or_default(|name| self.get_text(name));
        for value in self.parse_assigned_values(node) {
            self.line.assignments.push(VariableAssignment {
                name: name.to_owned(),
                value,
            });
        }
    }

    /// Visits the children of an assignment or a `for` loop, and returns its values.
    fn parse_assigned_values(&mut self, node: Node<'_>) -> Vec<Word> {
        let value_nodes: Vec<_> = node
            .children_by_field_name("value", &mut node.walk())
            .collect();
        let mut values = Vec::new();
        self.visit_nested(|visitor| {
            for child in list_children(node) {
                if value_nodes.contains(&child) {
                    values.push(visitor.parse_word(child));
                } else {
                    visitor.visit_node(child);
                }
            }
        });
        values
    }

    fn visit_redirect(&mut self, node: Node<'_>) {
        self.line.has_indirect_input |= self.get_text(node).starts_with(['<', '0']);
        let targets: Vec<Word> = node
            .children_by_field_name("destination", &mut node.walk())
            .map(|target| self.parse_word(target))
            .collect();
        // The grammar parses the arguments after a redirect as additional targets.
        self.mark_unparsed_if(targets.len() > 1);
        let Some(target) = targets.into_iter().next() else {
            return;
        };
        let redirect = self
            .get_text(node)
            .trim_start_matches(|character: char| character.is_ascii_digit());
        // `>&-` has no target, so the parsed one is really an argument.
        self.mark_unparsed_if(redirect.get(1..3) == Some("&-"));
        let is_descriptor = redirect.get(1..2) == Some("&")
            && target
                .text
                .chars()
                .all(|character| character.is_ascii_digit() || character == '-');
        let is_standard_device =
            !target.is_dynamic && STANDARD_DEVICES.contains(&target.text.as_str());
        if is_descriptor || is_standard_device {
            return;
        }
        if redirect.starts_with('<') && !redirect.starts_with("<>") {
            self.line.input_redirects.push(target);
        } else {
            self.line.output_redirects.push(target);
        }
    }

    /// Marks the line as unparsed if bash could end the here-document at a different line than the
    /// grammar does, or if its body can run a command.
    fn visit_heredoc(&mut self, node: Node<'_>) {
        self.line.has_indirect_input = true;
        let mut delimiter = String::new();
        let mut is_quoted = false;
        for child in list_children(node) {
            let text = self.get_text(child);
            match child.kind() {
                "heredoc_start" => {
                    delimiter = text.replace(['\'', '"', '\\'], "");
                    is_quoted = delimiter != text;
                }
                "heredoc_body" => {
                    self.mark_unparsed_if(text.lines().any(|line| line.trim() == delimiter));
                    self.mark_unparsed_if(!is_quoted && has_substitution(text));
                    self.visit_children(child);
                }
                "heredoc_end" => {
                    let text_before = &self.source[..child.start_byte()];
                    let text_after = &self.source[child.end_byte()..];
                    let starts_line = text_before.trim_end_matches('\t').ends_with('\n');
                    let ends_line = text_after.is_empty() || text_after.starts_with('\n');
                    self.mark_unparsed_if(text != delimiter || !starts_line || !ends_line);
                }
                "pipeline"
                | "command"
                | "list"
                | "file_redirect"
                | "redirected_statement"
                | "file_descriptor" => self.visit_node(child),
                _ => self.line.has_unparsed_syntax = true,
            }
        }
    }

    fn parse_word(&mut self, node: Node<'_>) -> Word {
        let mut builder = WordBuilder::default();
        self.append_word_part(node, &mut builder);
        builder.into_word()
    }

    fn append_word_part(&mut self, node: Node<'_>, builder: &mut WordBuilder) {
        let text = self.get_text(node);
        let text_in_quotes = text
            .get(1..text.len().saturating_sub(1))
            .unwrap_or_default();
        match node.kind() {
            "command_name" | "concatenation" => {
                for part in node.children(&mut node.walk()) {
                    self.append_word_part(part, builder);
                }
                return;
            }
            "raw_string" => builder.text.push_str(text_in_quotes),
            "word" | "number" if node.named_child_count() == 0 => builder.append_unquoted(text),
            "string"
                if list_children(node)
                    .iter()
                    .all(|part| part.kind() == "string_content") =>
            {
                self.mark_unparsed_if(has_substitution(text_in_quotes));
                builder.append_double_quoted(text_in_quotes);
            }
            _ => {
                builder.text.push_str(text);
                builder.has_expansion = true;
            }
        }
        self.visit_node(node);
    }
}
