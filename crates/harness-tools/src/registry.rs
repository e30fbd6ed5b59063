//! The set of tools that an agent can call.

use std::sync::Arc;

use harness_core::{PATCH_TOOL_NAME, ToolCall, ToolSpec};

use crate::arguments::{foreign_calls, is_same_identifier};
use crate::builtin::bash::BashTool;
use crate::builtin::edit::EditTool;
use crate::builtin::glob::GlobTool;
use crate::builtin::grep::GrepTool;
use crate::builtin::patch::{PatchTool, translate_patch_call};
use crate::builtin::read::ReadTool;
use crate::builtin::todo::TodoTool;
use crate::builtin::web_fetch::WebFetchTool;
use crate::builtin::write::WriteTool;
use crate::schema::remove_private_keywords;
use crate::tool::Tool;
use crate::tool_name;

/// The tools that `apply_patch` is equivalent to.
const SINGLE_FILE_TOOL_NAMES: [&str; 2] = ["EditFile", "WriteFile"];

/// An ordered list of tools. The order is part of each model request, so it must be stable.
#[derive(Clone)]
pub struct Registry(Vec<Entry>);

#[derive(Clone)]
struct Entry {
    tool: Arc<dyn Tool>,
    /// Whether the tool's definition is sent to the model. It can be called in either case.
    is_listed: bool,
}

impl Registry {
    /// Creates a registry with the tools that depend only on a project.
    pub fn with_builtin_tools() -> Self {
        Self::from_read_tool(ReadTool::default())
    }

    /// Like [`Self::with_builtin_tools`], but `ReadFile` attaches a PDF instead of its text.
    pub fn with_pdf_attachments() -> Self {
        Self::from_read_tool(ReadTool {
            attaches_pdfs: true,
        })
    }

    fn from_read_tool(read_tool: ReadTool) -> Self {
        let tools: [Arc<dyn Tool>; _] = [
            Arc::new(read_tool),
            Arc::new(EditTool),
            Arc::new(BashTool),
            Arc::new(WriteTool),
            Arc::new(GrepTool),
            Arc::new(GlobTool),
            Arc::new(TodoTool),
            Arc::new(WebFetchTool),
        ];
        Self(Vec::new()).with_tools(tools)
    }

    /// Appends `tool`.
    pub fn with_tool(self, tool: impl Tool + 'static) -> Self {
        self.with_tools([Arc::new(tool) as Arc<dyn Tool>])
    }

    /// Appends `tool`, which can be called but is omitted from [`Self::list_specs`].
    pub fn with_unlisted_tool(mut self, tool: impl Tool + 'static) -> Self {
        self.0.push(Entry {
            tool: Arc::new(tool),
            is_listed: false,
        });
        self
    }

    /// Appends `apply_patch`, which is unlisted until [`Self::prefer_patch_tool`].
    pub fn with_patch_tool(self) -> Self {
        self.with_unlisted_tool(PatchTool)
    }

    /// Lists `apply_patch` instead of `EditFile` and `WriteFile`, if the registry has it.
    pub fn prefer_patch_tool(mut self) -> Self {
        let mut entries = self.0.iter_mut();
        let Some(entry) = entries.find(|entry| entry.tool.get_name() == PATCH_TOOL_NAME) else {
            return self;
        };
        entry.is_listed = true;
        self.unlist_tools(|name| SINGLE_FILE_TOOL_NAMES.contains(&name))
    }

    /// Omits the tools whose name satisfies `predicate` from [`Self::list_specs`].
    pub fn unlist_tools(mut self, predicate: impl Fn(&str) -> bool) -> Self {
        for entry in &mut self.0 {
            entry.is_listed &= !predicate(entry.tool.get_name());
        }
        self
    }

    /// Appends `tools`.
    pub fn with_tools(mut self, tools: impl IntoIterator<Item = Arc<dyn Tool>>) -> Self {
        self.0.extend(tools.into_iter().map(|tool| Entry {
            tool,
            is_listed: true,
        }));
        self
    }

    /// Keeps only the tools whose name satisfies `predicate`. `apply_patch` is kept only if both
    /// `EditFile` and `WriteFile` are.
    pub fn retain_tools(mut self, predicate: impl Fn(&str) -> bool) -> Self {
        self.0.retain(|entry| match entry.tool.get_name() {
            PATCH_TOOL_NAME => SINGLE_FILE_TOOL_NAMES.into_iter().all(&predicate),
            name => predicate(name),
        });
        self
    }

    /// Iterates over the tools in the order in which they were added.
    pub fn iter(&self) -> impl Iterator<Item = &dyn Tool> {
        self.0.iter().map(|entry| &*entry.tool)
    }

    /// Iterates over the tools whose definitions are sent to the model.
    pub fn iter_listed_tools(&self) -> impl Iterator<Item = &dyn Tool> {
        let listed_entries = self.0.iter().filter(|entry| entry.is_listed);
        listed_entries.map(|entry| &*entry.tool)
    }

    /// Converts `call` to a call of one of these tools, if it uses another spelling of the tool's
    /// name or another agent's equivalent tool.
    pub fn translate_call(&self, call: &ToolCall) -> ToolCall {
        let name = foreign_calls::find_native_name(&call.name).unwrap_or(&call.name);
        let tool = self.get_tool(name).or_else(|| {
            self.iter().find(|tool| {
                let spellings = [tool.get_name(), Self::get_alias(tool.get_name())];
                !tool.has_external_schema()
                    && spellings
                        .iter()
                        .any(|spelling| is_same_identifier(spelling, name))
            })
        });
        let Some(tool) = tool else {
            return call.clone();
        };
        let call = foreign_calls::translate_call(call, tool.get_name());
        translate_patch_call(&call)
            .or_else(|| foreign_calls::translate_file_creation(&call))
            .filter(|equivalent_call| self.get_tool(&equivalent_call.name).is_some())
            .unwrap_or(call)
    }

    /// Returns the tool whose name or alias is `name`.
    pub fn get_tool(&self, name: &str) -> Option<&dyn Tool> {
        self.iter()
            .find(|tool| tool.get_name() == name || Self::get_alias(tool.get_name()) == name)
    }

    /// Returns Claude Code's name for the tool `name`, which models, rules and hooks also use.
    pub fn get_alias(name: &str) -> &str {
        tool_name::get_alias(name)
    }

    /// Lists the tool definitions for a model request.
    pub fn list_specs(&self) -> Vec<ToolSpec> {
        self.iter_listed_tools().map(create_spec).collect()
    }
}

/// Returns the definition of `tool` that a model receives.
pub fn create_spec(tool: &dyn Tool) -> ToolSpec {
    let mut parameters = tool.get_parameters().into_owned();
    if !tool.has_external_schema() {
        remove_private_keywords(&mut parameters);
    }
    ToolSpec {
        name: tool.get_name().to_owned(),
        description: tool.get_description().to_owned(),
        parameters: parameters.into(),
        input_grammar: tool.get_input_grammar().map(String::from),
    }
}
