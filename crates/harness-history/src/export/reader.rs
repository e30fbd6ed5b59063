//! Reads one session as masked export events.

use std::io;
use std::path::Path;
use std::sync::Arc;

use harness_secrets::Masker;
use harness_session::{Scope, SessionDescriptor, SessionMetadata, SourceRecord, UsageRecord};

use super::ExportOptions;
use super::converter::EventConverter;
use super::event::{ExportEvent, Payload};
use super::requests::RequestQueue;
use super::subagents::SubagentList;
use crate::catalog::Catalog;
use crate::origin::AgentKind;
use crate::source_session::SourceSession;

/// Subagents that are nested more deeply are not exported.
const MAX_SUBAGENT_DEPTH: usize = 16;

pub struct SessionReader<'a> {
    catalog: &'a Catalog<'a>,
    pub session: SourceSession<'a>,
    pub options: ExportOptions<'a>,
    /// Has the working directory and the parent. It is not masked.
    pub metadata: SessionMetadata,
    pub has_imported_usage: bool,
    usage_records: Vec<UsageRecord>,
    subagents: SubagentList,
    /// Includes all subagents of the outermost session, at any depth.
    subagent_candidates: Arc<[SessionDescriptor]>,
    /// The ids of the exported sessions that contain this one, outermost first.
    ancestor_ids: Vec<String>,
}

impl<'a> SessionReader<'a> {
    /// Reads the usage records of `session`, and ignores its subagents.
    pub fn open_session(
        catalog: &'a Catalog<'a>,
        session: &SourceSession<'a>,
        options: ExportOptions<'a>,
    ) -> Self {
        let mut report = session.read_records(Scope::Usage, &mut drop);
        if report.metadata.cwd.is_none() {
            report.metadata.cwd = session.read_working_directory();
        }
        if session.get_agent_kind() == AgentKind::Native && report.metadata.is_subagent {
            // The log of a native subagent is in a directory that has its parent's id.
            let directory_name = session.descriptor.path.parent().and_then(Path::file_name);
            report.metadata.parent_id = directory_name.map(|name| name.display().to_string());
        }
        Self {
            catalog,
            session: session.clone(),
            options,
            metadata: report.metadata,
            has_imported_usage: report.has_imported_usage,
            usage_records: report.usage_records,
            subagents: SubagentList::default(),
            subagent_candidates: Arc::default(),
            ancestor_ids: Vec::new(),
        }
    }

    /// Like [`Self::open_session`], and also finds the subagents.
    pub fn open_root(
        catalog: &'a Catalog<'a>,
        session: &SourceSession<'a>,
        options: ExportOptions<'a>,
    ) -> Self {
        let candidates = session.source.list_subagents(&session.descriptor);
        Self::open_session(catalog, session, options).with_subagents(candidates.into())
    }

    fn with_subagents(self, candidates: Arc<[SessionDescriptor]>) -> Self {
        Self {
            subagents: SubagentList::from_parent(&self.session, &candidates, self.options.masker),
            subagent_candidates: candidates,
            ..self
        }
    }

    /// Opens each subagent when the iterator reaches it.
    pub fn into_subagents(mut self) -> impl Iterator<Item = Self> {
        self.ancestor_ids.push(self.session.descriptor.id.clone());
        let descriptors = std::mem::take(&mut self.subagents).into_descriptors();
        descriptors.filter_map(move |descriptor| {
            if self.ancestor_ids.len() > MAX_SUBAGENT_DEPTH
                || self.ancestor_ids.contains(&descriptor.id)
            {
                return None;
            }
            let session = SourceSession::new(self.session.source, descriptor);
            let mut reader = Self::open_session(self.catalog, &session, self.options);
            reader.ancestor_ids.clone_from(&self.ancestor_ids);
            Some(reader.with_subagents(Arc::clone(&self.subagent_candidates)))
        })
    }

    pub fn get_masked_directory(&self) -> Option<String> {
        Some(self.options.masker.to_masked(self.metadata.cwd.as_ref()?))
    }

    /// Returns the masked title or first prompt, truncated to one line.
    pub fn read_title(&self) -> Option<String> {
        let metadata = self.session.read_metadata().metadata;
        let title = self
            .session
            .create_header(metadata, self.options.masker)
            .title;
        (!title.is_empty()).then_some(title)
    }

    /// Passes each masked event to `visit`, until that fails. It must be called at most once.
    pub fn visit_events(
        &mut self,
        visit: &mut dyn FnMut(ExportEvent) -> io::Result<()>,
    ) -> io::Result<()> {
        self.read_events(Some(self.options.masker), visit)
    }

    /// Like [`Self::visit_events`], but masks the events only with a `masker`.
    pub fn read_events(
        &mut self,
        masker: Option<&Masker>,
        visit: &mut dyn FnMut(ExportEvent) -> io::Result<()>,
    ) -> io::Result<()> {
        let is_native = self.session.get_agent_kind() == AgentKind::Native;
        let usage_records = std::mem::take(&mut self.usage_records);
        let mut converter = EventConverter::new(
            is_native,
            self.metadata.cwd.as_deref(),
            RequestQueue::new(usage_records, is_native, self.options.prices)?,
            &mut self.subagents,
        );
        let mut flush_events = |converter: &mut EventConverter<'_>| {
            converter.events.drain(..).try_for_each(|mut event| {
                if let Some(masker) = masker {
                    mask_names(&mut event, masker);
                }
                visit(event)
            })
        };
        let mut convert_record = |mut source_record: SourceRecord| {
            if let Some(masker) = masker {
                masker.mask_event(&mut source_record.record.event);
            }
            converter.begin_record(&source_record);
            while converter.convert_imported_request() {
                flush_events(&mut converter)?;
            }
            converter.convert_record(source_record.record);
            flush_events(&mut converter)
        };
        let mut result = Ok(());
        let report = self
            .catalog
            .scan_session(&self.session, Scope::Full, &mut |source_record| {
                if result.is_ok() {
                    result = convert_record(source_record);
                }
            });
        self.catalog.lock_diagnostics().add_report(report);
        result?;
        converter.finish_session();
        flush_events(&mut converter)
    }
}

/// Masks the text in `event` that [`Masker::mask_event`] does not regard as content.
fn mask_names(event: &mut ExportEvent, masker: &Masker) {
    let mut names = Vec::new();
    match &mut event.payload {
        Payload::Reply { model, .. } => names.extend(model),
        Payload::Request(request) => names.extend(&mut request.model),
        Payload::Call(call) => {
            names.push(&mut call.tool_name);
            names.extend(&mut call.model);
        }
        Payload::Result(result) => {
            names.extend(&mut result.tool_name);
            names.extend(&mut result.written_paths);
        }
        Payload::Note(note) => names.push(&mut note.text),
        Payload::Input(_) | Payload::TurnEnd(_) => {}
    }
    for name in names {
        masker.mask_text(name);
    }
}
