//! Native stores as a [`Source`].

use std::path::{Path, PathBuf};

use harness_core::{Event, SessionId};

use super::descriptors::{deduplicate_subagents, describe_subagents, iter_descriptors};
use super::incremental::{IncrementalReader, UsageCheckpoint, UsageIncrement};
use super::interface::{
    DescriptorIterator, ReadReport, Scope, SessionDescriptor, Source, SourceRecord,
};
use super::known_store::{KnownStore, list_known_stores};
use super::lineage::{RelatedSession, find_related_sessions};
use super::prefilter::{is_log_descriptor, lacks_match};
use super::records::read_session_records;
use super::usage::read_usage_increment;
use crate::handle::SessionHandle;
use crate::problem::Problem;
use crate::store::Store;
use crate::undo::file_edits::{FileEdit, read_file_edits};

/// The sessions of one or more native stores.
#[derive(Debug)]
pub struct StoreSource {
    known_stores: Vec<KnownStore>,
}

impl StoreSource {
    /// Creates a source of only `store`, which belongs to `project`.
    pub fn from_store(store: Store, project: PathBuf) -> Self {
        Self {
            known_stores: vec![KnownStore::new(store, project)],
        }
    }

    /// Creates a source of `store` and of all other stores that its state directory records.
    pub fn from_all_stores(store: Store, project: PathBuf) -> Self {
        Self {
            known_stores: list_known_stores(KnownStore::new(store, project)),
        }
    }

    /// Iterates over the stores. The one that the source was created with is first, if included.
    pub fn iter_stores(&self) -> impl Iterator<Item = &KnownStore> {
        self.known_stores.iter()
    }

    /// Returns the store that contains the file of `descriptor`.
    pub fn open_store(&self, descriptor: &SessionDescriptor) -> Store {
        let directory = descriptor.path.parent().unwrap_or(Path::new("."));
        if let Some(known_store) = self
            .iter_stores()
            .find(|known_store| known_store.store.get_directory() == directory)
        {
            return known_store.store.clone();
        }
        match self.known_stores.first() {
            Some(known_store) => known_store.store.clone_with_directory(directory),
            None => Store::new(directory),
        }
    }

    fn get_session(&self, descriptor: &SessionDescriptor) -> SessionHandle {
        self.open_store(descriptor)
            .get_session(&descriptor.get_session_id())
    }

    /// Finds the session `id` in every store, and its forks, copies and origins, transitively.
    pub fn find_related_sessions(&self, id: &SessionId) -> Vec<RelatedSession<'_>> {
        find_related_sessions(&self.known_stores, id)
    }
}

impl Source for StoreSource {
    fn get_agent(&self) -> &'static str {
        "harness"
    }

    fn copies_diverge(&self) -> bool {
        true
    }

    fn list_sessions(&self) -> DescriptorIterator<'_> {
        deduplicate_subagents(Box::new(
            self.known_stores.iter().flat_map(iter_descriptors),
        ))
    }

    fn read_file_edits(
        &self,
        descriptor: &SessionDescriptor,
        file_name: Option<&str>,
    ) -> Result<Vec<FileEdit>, Problem> {
        let session = self.get_session(descriptor);
        read_file_edits(&session, file_name)
            .map_err(|error| Problem::from_read_error(session.get_journal_paths().entries, error))
    }

    fn list_subagents(&self, ancestor: &SessionDescriptor) -> Vec<SessionDescriptor> {
        let session = self.get_session(ancestor);
        let mut subagents = describe_subagents(&session, ancestor.metadata.cwd.as_deref());
        for subagent in &mut subagents {
            subagent.metadata.parent_id = Some(ancestor.id.clone());
        }
        subagents
    }

    fn read_session(
        &self,
        descriptor: &SessionDescriptor,
        scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        if let Scope::Containing(find_match) = scope
            && lacks_match(descriptor, find_match)
        {
            return ReadReport::default();
        }
        let session = self.get_session(descriptor);
        let mut metadata = descriptor.metadata.clone();
        if let Scope::Usage = scope {
            let report = read_usage_increment(&session, /* checkpoint */ None).report;
            metadata.started_ms = report.metadata.started_ms.or(metadata.started_ms);
            metadata.cwd = report.metadata.cwd.or(metadata.cwd);
            return ReadReport { metadata, ..report };
        }
        let report = read_session_records(&session, scope, &mut |source_record| {
            if let Event::SessionStarted { project, .. } = &source_record.record.event {
                metadata.started_ms = Some(source_record.record.timestamp_ms);
                if project.is_some() {
                    metadata.cwd.clone_from(project);
                }
            }
            sink(source_record);
        });
        metadata.title = report.metadata.title.or(metadata.title);
        ReadReport { metadata, ..report }
    }

    fn find_incremental_reader(
        &self,
        descriptor: &SessionDescriptor,
    ) -> Option<&dyn IncrementalReader> {
        is_log_descriptor(descriptor).then_some(self)
    }
}

impl IncrementalReader for StoreSource {
    fn read_usage_increment(
        &self,
        descriptor: &SessionDescriptor,
        checkpoint: Option<UsageCheckpoint<'_>>,
        _saves_state: bool,
    ) -> UsageIncrement {
        read_usage_increment(&self.get_session(descriptor), checkpoint)
    }
}
