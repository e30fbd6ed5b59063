//! The context that completed calls cause to be loaded before the next request: the instructions
//! for the paths that they accessed, and the shell commands and files of the skills that they loaded.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use harness_core::Event;
use harness_tools::{Access, Policy, Project, ToolOutput};

use crate::conversation::state::Conversation;
use crate::event_sink::EventSink;
use crate::instructions::scoped::{LoadContext, ScopedInstructions};

/// A successful `Skill` call.
pub struct LoadedSkill {
    pub name: String,
    pub arguments: String,
}

#[derive(Default)]
pub struct PendingContext {
    accessed_paths: BTreeSet<PathBuf>,
    loaded_skills: Vec<LoadedSkill>,
    /// The text of each diagnostic of this turn, so that none is repeated at every step.
    emitted_diagnostics: HashSet<String>,
}

impl PendingContext {
    pub fn record_call(
        &mut self,
        access: &Access,
        output: &ToolOutput,
        policy: &Policy,
        project: &Project,
    ) {
        self.accessed_paths
            .extend(policy.list_accessed_paths(access));
        for file in &output.files {
            self.accessed_paths.insert(project.root.join(&file.path));
        }
        if let Access::Skill {
            name, arguments, ..
        } = access
            && !output.failed
        {
            self.loaded_skills.push(LoadedSkill {
                name: name.clone(),
                arguments: arguments.clone(),
            });
        }
    }

    pub fn take_loaded_skills(&mut self) -> Vec<LoadedSkill> {
        std::mem::take(&mut self.loaded_skills)
    }

    pub fn has_accessed_paths(&self) -> bool {
        !self.accessed_paths.is_empty()
    }

    /// Returns the instructions for the paths that calls have accessed since the last use.
    pub fn take_instruction_events(
        &mut self,
        instructions: &ScopedInstructions,
        context: LoadContext<'_>,
        conversation: &Conversation,
        max_bytes: usize,
        events: &EventSink,
    ) -> Vec<Event> {
        let paths = std::mem::take(&mut self.accessed_paths);
        let messages = instructions.load_for_paths(&paths, context, conversation, max_bytes);
        for diagnostic in &messages.diagnostics {
            if self.emitted_diagnostics.insert(diagnostic.to_string()) {
                events.emit_diagnostic(diagnostic);
            }
        }
        messages.events
    }
}
