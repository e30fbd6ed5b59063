//! Adds context to the conversation: before the first request, and after calls that load more.

use harness_core::{AGENT_AUTHOR, Event};

use super::ModelLoop;
use crate::error::Result;
use crate::instructions::scoped::LoadContext;
use crate::prompt::Prompt;
use crate::turn::call_preparation::CallPreparation;
use crate::turn::context::{execute_attachment_calls, observe_workspace};
use crate::turn::inline_attachments::log_inline_attachments;
use crate::turn::skill_calls::{prepare_loaded_skill, run_forked_skill};

impl ModelLoop<'_> {
    /// Logs the context that precedes the first request, and drains `pending_events` into it.
    pub fn append_turn_context(
        &mut self,
        prompt: &Prompt,
        pending_events: &mut Vec<Event>,
    ) -> Result<()> {
        self.log.close_interrupted_calls()?;
        let conversation = self.log.get_conversation();
        self.requester.restore_context_window(conversation);
        let mut context_events = Vec::new();
        if conversation.prefix_digest.as_ref() != Some(&self.config.prefix.digest) {
            context_events.push(self.create_prefix_event());
            self.requester.report_omitted_tools(self.config.prefix);
        }
        let project = self.executor.runner.project;
        context_events.extend(observe_workspace(
            conversation,
            project,
            self.executor.get_policy(),
            self.config.events,
            self.config.cancellation,
        ));
        context_events.append(pending_events);
        if !prompt.attachment.is_empty() {
            let text = prompt.attachment.clone();
            context_events.push(Event::ContextAdded { text });
        }
        self.log.append_events(AGENT_AUTHOR, context_events)?;
        let is_subagent = self.config.subagent_type.is_some();
        self.preparation = CallPreparation::new(&self.executor, &self.log, is_subagent);
        if prompt.skill.is_some() || !prompt.shell_commands.is_empty() {
            self.preparation
                .log_uncommitted_files(&self.executor, &mut self.log)?;
        }
        let attaches_pdfs = self.requester.client.get_endpoint().accepts_pdfs();
        log_inline_attachments(prompt, attaches_pdfs, &self.executor, &mut self.log)?;
        if let Some(skill) = &prompt.skill
            && skill.definition.is_forked
        {
            run_forked_skill(skill, &mut self.executor, &mut self.log, &mut self.hooks)?;
        }
        // A mention needs no approval, so it must come from the user, never from a model.
        let user_text = match self.config.subagent_type {
            Some(_) => "",
            None => &prompt.text,
        };
        let resource_mentions = self.mcp.attach_resources(
            user_text,
            &mut self.executor,
            &mut self.log,
            &mut self.hooks,
        )?;
        self.attach_prompt_context(prompt, &resource_mentions)?;
        self.load_pending_context()
    }

    fn attach_prompt_context(&mut self, prompt: &Prompt, resource_mentions: &[&str]) -> Result<()> {
        execute_attachment_calls(
            prompt,
            resource_mentions,
            &mut self.executor,
            &mut self.log,
            &mut self.hooks,
        )
    }

    /// Logs the context of the skills that the last calls loaded and the paths that they accessed.
    pub(super) fn load_pending_context(&mut self) -> Result<()> {
        for skill in self.executor.pending_context.take_loaded_skills() {
            let prompt =
                prepare_loaded_skill(skill, &mut self.executor, &mut self.log, &mut self.hooks)?;
            self.attach_prompt_context(&prompt, &[])?;
        }
        if !self.executor.pending_context.has_accessed_paths() {
            return Ok(());
        }
        let context = LoadContext {
            project: self.executor.runner.project,
            policy: self.executor.authorizer.policy,
            masker: self.executor.runner.masker,
        };
        // A token is about four bytes, so this is a quarter of the window.
        let max_bytes = self.requester.get_context_window(0) as usize;
        let events = self.executor.pending_context.take_instruction_events(
            &self.config.prefix.scoped_instructions,
            context,
            self.log.get_conversation(),
            max_bytes,
            self.config.events,
        );
        if events.is_empty() {
            return Ok(());
        }
        self.log.append_events(AGENT_AUTHOR, events)
    }

    /// Returns the event that records the prefix digest and drops all earlier reasoning.
    fn create_prefix_event(&self) -> Event {
        Event::PreambleChanged {
            digest: self.config.prefix.digest.clone(),
        }
    }
}
