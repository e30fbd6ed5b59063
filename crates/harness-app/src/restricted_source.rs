//! Limits a source to the sessions and the text that a model may read.
//!
//! Invariant: an excluded session is never listed, so no selector resolves to it, and no error
//! message names it.

use std::path::Path;

use harness_core::text::normalize_path;
use harness_core::{CancellationToken, Event, SessionId};
use harness_history::{AgentKind, SourceSession};
use harness_secrets::Masker;
use harness_session::{
    DescriptorIterator, FileEdit, IncrementalReader, Problem, ReadReport, Scope, SessionDescriptor,
    Source, SourceRecord,
};
use harness_tools::Project;

/// What a [`RestrictedSource`] omits.
#[derive(Clone)]
pub(crate) struct SourceRestriction {
    /// If this is set, the sessions of other projects are omitted.
    pub project: Option<Project>,
    /// A native session that is omitted.
    pub excluded_session_id: Option<SessionId>,
    /// Whether calls and their results are omitted.
    pub omits_tool_text: bool,
    pub masker: Masker,
    /// After a cancellation, everything is omitted, so that a query ends early.
    pub cancellation: CancellationToken,
}

pub(crate) struct RestrictedSource {
    pub source: Box<dyn Source>,
    pub restriction: SourceRestriction,
}

impl RestrictedSource {
    fn includes_session(&self, descriptor: &SessionDescriptor) -> bool {
        let session = SourceSession::new(&*self.source, descriptor.clone());
        let is_native = session.get_agent_kind() == AgentKind::Native;
        if let Some(excluded_id) = &self.restriction.excluded_session_id
            && is_native
            && descriptor.id == excluded_id.as_str()
        {
            return false;
        }
        let Some(project) = &self.restriction.project else {
            return true;
        };
        if let Some(is_in_project) = descriptor.metadata.match_encoded_cwd(&project.root) {
            return is_in_project;
        }
        let is_in_project = |directory: Option<String>| {
            directory.is_some_and(|directory| {
                project.owns_directory(&normalize_path(Path::new(&directory)))
            })
        };
        // In a store that several projects share, only the log names a session's project.
        is_in_project(session.read_working_directory())
            && (!is_native || is_in_project(session.read_logged_directory()))
    }

    fn includes_problem_file(&self, file: &str) -> bool {
        let project = self.restriction.project.as_ref();
        project.is_none_or(|project| Path::new(file).starts_with(&project.root))
    }
}

impl Source for RestrictedSource {
    fn get_agent(&self) -> &'static str {
        self.source.get_agent()
    }

    fn copies_diverge(&self) -> bool {
        self.source.copies_diverge()
    }

    fn list_sessions(&self) -> DescriptorIterator<'_> {
        let results = self
            .source
            .list_sessions()
            .take_while(|_| !self.restriction.cancellation.is_requested())
            .filter(|result| match result {
                Ok(descriptor) => self.includes_session(descriptor),
                Err(problem) => self.includes_problem_file(&problem.file),
            });
        Box::new(results)
    }

    /// No text from this reader is output, so only the listing has to be restricted.
    fn find_incremental_reader(
        &self,
        descriptor: &SessionDescriptor,
    ) -> Option<&dyn IncrementalReader> {
        self.source.find_incremental_reader(descriptor)
    }

    fn read_file_edits(
        &self,
        descriptor: &SessionDescriptor,
        file_name: Option<&str>,
    ) -> Result<Vec<FileEdit>, Problem> {
        if self.restriction.omits_tool_text {
            return Ok(Vec::new());
        }
        self.source.read_file_edits(descriptor, file_name)
    }

    fn read_session(
        &self,
        descriptor: &SessionDescriptor,
        scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let restriction = &self.restriction;
        if restriction.cancellation.is_requested() {
            return ReadReport::default();
        }
        let mut forward_record = |mut source_record: SourceRecord| {
            let event = &mut source_record.record.event;
            let is_omitted = restriction.omits_tool_text && has_tool_text(event);
            if is_omitted || restriction.cancellation.is_requested() {
                return;
            }
            // If a search could match a secret, repeated queries would reveal it.
            if matches!(scope, Scope::Containing(_)) {
                restriction.masker.mask_event(event);
            }
            sink(source_record);
        };
        self.source
            .read_session(descriptor, scope, &mut forward_record)
    }
}

fn has_tool_text(event: &Event) -> bool {
    matches!(
        event,
        Event::ToolInvoked { .. } | Event::ToolCompleted { .. } | Event::CommandCompleted { .. }
    )
}
