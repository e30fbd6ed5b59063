//! The [`Source`] of one external agent. It maps each scope to the smallest window that covers it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use harness_core::{Event, Variables};
use harness_os::files::{open_regular_file, read_small_file};
use harness_session::{
    DescriptorIterator, IncrementalReader, ReadReport, Scope, SessionDescriptor, Source,
    SourceRecord, TextSearch, UsageRecord,
};
use memchr::memmem::Finder;

use crate::agent::{ExternalAgent, list_default_homes};
use crate::emitter::RecordEmitter;
use crate::files::{has_matching_line, is_compressed};
use crate::formats::format::{SearchGranularity, SessionFormat};
use crate::formats::get_format;
use crate::imported_usage::ImportedUsageFiles;
use crate::kept::{KeptHome, merge_kept_sessions};
use crate::saved_outputs::{SavedOutputSearch, SavedOutputs};
use crate::subagents::list_subagents;
use crate::window::{LineFilter, LoadedFile, Window, create_marker_filter};

/// The number of bytes by which the search for the last prompt moves backwards at a time.
const SCAN_CHUNK_BYTES: u64 = 8 << 20;
/// A larger log would not stay in the processor's cache between its read and its search.
const MAX_LOADED_LOG_BYTES: u64 = 512 << 10;
/// A stored title is searched for in this many bytes at the end of a log.
const TITLE_WINDOW_BYTES: u64 = 32 << 20;

/// The sessions of one agent, in one or more home directories. It never writes to them.
pub struct ExternalSource {
    agent: ExternalAgent,
    homes: Vec<PathBuf>,
    kept_homes: Vec<KeptHome>,
    variables: Variables,
    imported_usage_files: Option<ImportedUsageFiles>,
}

impl ExternalSource {
    /// Reads the sessions in the homes that `agent` itself would use with these `variables`.
    pub fn from_default_homes(
        agent: ExternalAgent,
        user_home: &Path,
        variables: &Variables,
    ) -> Self {
        Self::from_homes(
            agent,
            list_default_homes(agent, user_home, variables),
            variables,
        )
    }

    /// Reads the sessions in `home` only.
    pub fn from_home(agent: ExternalAgent, home: &Path, variables: &Variables) -> Self {
        Self::from_homes(agent, vec![home.to_owned()], variables)
    }

    pub(crate) fn from_homes(
        agent: ExternalAgent,
        homes: Vec<PathBuf>,
        variables: &Variables,
    ) -> Self {
        Self {
            agent,
            homes,
            kept_homes: Vec::new(),
            variables: variables.clone(),
            imported_usage_files: None,
        }
    }

    /// Adds to the usage of each handed-off session the records saved in `state_directory`.
    pub fn with_state_directory(self, state_directory: Option<PathBuf>) -> Self {
        Self {
            imported_usage_files: state_directory.map(ImportedUsageFiles::new),
            ..self
        }
    }

    /// Also lists each session that its agent has deleted, if `kept_directory` has a copy.
    pub fn with_kept_copies(mut self, kept_directory: &Path, user_home: &Path) -> Self {
        self.kept_homes = self
            .homes
            .iter()
            .map(|home| KeptHome::new(kept_directory, self.agent, home, user_home))
            .collect();
        self
    }

    /// Returns the kept copies of each home. They need not exist.
    pub fn get_kept_homes(&self) -> &[KeptHome] {
        &self.kept_homes
    }

    /// Returns the directories that are searched for sessions. They need not exist.
    pub fn get_homes(&self) -> &[PathBuf] {
        &self.homes
    }

    fn get_format(&self) -> &'static SessionFormat {
        get_format(self.agent)
    }

    fn read_window(
        &self,
        descriptor: &SessionDescriptor,
        window: Window<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let loaded_file = descriptor.loaded_log.as_ref().map(|content| LoadedFile {
            path: &descriptor.path,
            content,
        });
        let window = Window {
            loaded_file,
            ..window
        };
        let mut emitter = RecordEmitter::new(descriptor, window, sink);
        (self.get_format().read_session)(descriptor, &mut emitter);
        emitter.into_report(&descriptor.path)
    }

    /// Scans backwards one chunk at a time, and parses only the lines that can be prompts.
    fn find_last_prompt(&self, descriptor: &SessionDescriptor) -> Option<SourceRecord> {
        let filter = create_marker_filter(self.get_format().prompt_markers);
        let mut end_offset = descriptor.size_bytes.max(1);
        loop {
            let window = Window {
                start_offset: end_offset.saturating_sub(SCAN_CHUNK_BYTES),
                end_offset: Some(end_offset),
                filter: Some(&filter),
                ..Window::FULL_FILE
            };
            let mut last_prompt = None;
            let report = self.read_window(descriptor, window, &mut |source_record| {
                if matches!(source_record.record.event, Event::PromptReceived { .. }) {
                    last_prompt = Some(source_record);
                }
            });
            if last_prompt.is_some() || !report.is_partial || window.start_offset == 0 {
                return last_prompt;
            }
            end_offset = window.start_offset;
        }
    }

    fn read_title(
        &self,
        descriptor: &SessionDescriptor,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let markers = self.get_format().title_markers;
        if markers.is_empty() {
            return ReadReport {
                metadata: descriptor.metadata.clone(),
                ..ReadReport::default()
            };
        }
        let window = Window {
            filter: Some(&create_marker_filter(markers)),
            ..create_tail_window(descriptor, TITLE_WINDOW_BYTES)
        };
        self.read_window(descriptor, window, sink)
    }

    fn read_usage(&self, descriptor: &SessionDescriptor) -> ReadReport {
        let format = self.get_format();
        let mut report = format
            .read_usage_increment(
                descriptor, /* checkpoint */ None, /* saves_state */ false,
            )
            .report;
        if let Some(files) = &self.imported_usage_files
            && let Some(usage_records) = files.load_records(self.agent, descriptor)
        {
            report.has_imported_usage = true;
            report
                .usage_records
                .extend(usage_records.into_iter().map(UsageRecord::from));
        }
        report
    }

    fn read_matching_records(
        &self,
        descriptor: &SessionDescriptor,
        filter: LineFilter<'_>,
        search: Option<&dyn TextSearch>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let format = self.get_format();
        if !descriptor.lacks_auxiliary_directory
            && let Some(find_output_directory) = format.find_output_directory
            && let Some(directory) = find_output_directory(descriptor)
            && let Some(saved_outputs) = SavedOutputs::from_directory(directory)
        {
            return self.read_with_saved_outputs(descriptor, saved_outputs, filter, search, sink);
        }
        match format.search_granularity {
            SearchGranularity::Line => self.read_matching_lines(descriptor, filter, search, sink),
            SearchGranularity::File if !has_matching_line(&descriptor.path, filter) => {
                ReadReport::default()
            }
            SearchGranularity::File | SearchGranularity::Unfiltered => {
                let window = Window {
                    search,
                    ..Window::FULL_FILE
                };
                self.read_window(descriptor, window, sink)
            }
        }
    }

    /// Parses the lines that `filter` selects. If one is in the first block, the caller is likely to
    /// need the title, so its lines are parsed too. That saves a second read of the log.
    fn read_matching_lines(
        &self,
        descriptor: &SessionDescriptor,
        filter: LineFilter<'_>,
        search: Option<&dyn TextSearch>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let title_markers = self.get_format().title_markers;
        let title_filter = OnceLock::new();
        let find_next_line = |bytes: &[u8]| {
            let match_offset = filter(bytes);
            let title_filter = title_filter.get_or_init(|| {
                let needs_title =
                    match_offset.is_some() && descriptor.size_bytes <= TITLE_WINDOW_BYTES;
                needs_title.then(|| create_marker_filter(title_markers))
            });
            let Some(find_title) = title_filter else {
                return match_offset;
            };
            find_title(&bytes[..match_offset.unwrap_or(bytes.len())]).or(match_offset)
        };
        let window = Window {
            filter: Some(&find_next_line),
            search,
            ..Window::FULL_FILE
        };
        let report = self.read_window(descriptor, window, sink);
        ReadReport {
            has_final_title: title_filter.get().is_some_and(Option::is_some),
            ..report
        }
    }

    /// Reads the records that `filter` selects, and the results that can name a saved output.
    fn read_with_saved_outputs(
        &self,
        descriptor: &SessionDescriptor,
        mut saved_outputs: SavedOutputs,
        filter: LineFilter<'_>,
        search: Option<&dyn TextSearch>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let reference_finder = Finder::new(saved_outputs.get_directory_name()).into_owned();
        let find_next_line = |bytes: &[u8]| {
            let match_offset = filter(bytes);
            let searched_bytes = &bytes[..match_offset.unwrap_or(bytes.len())];
            reference_finder.find(searched_bytes).or(match_offset)
        };
        let search = search.map(|search| SavedOutputSearch {
            search,
            reference_finder: &reference_finder,
        });
        let mut window = Window::FULL_FILE;
        if let SearchGranularity::Line = self.get_format().search_granularity {
            window.filter = Some(&find_next_line);
            window.search = search.as_ref().map(|search| search as &dyn TextSearch);
        }
        self.read_window(descriptor, window, &mut |mut source_record| {
            if let Event::ToolCompleted { output, .. } = &mut source_record.record.event {
                saved_outputs.restore_output(output, filter);
            }
            sink(source_record);
        })
    }
}

fn create_tail_window<'a>(descriptor: &SessionDescriptor, tail_bytes: u64) -> Window<'a> {
    Window {
        start_offset: descriptor.size_bytes.saturating_sub(tail_bytes),
        ..Window::FULL_FILE
    }
}

impl Source for ExternalSource {
    fn get_agent(&self) -> &'static str {
        self.agent.get_name()
    }

    fn list_sessions(&self) -> DescriptorIterator<'_> {
        let discover_sessions = self.get_format().discover_sessions;
        let originals = self
            .homes
            .iter()
            .flat_map(move |home| discover_sessions(home, &self.variables));
        merge_kept_sessions(Box::new(originals), &self.kept_homes)
    }

    fn list_subagents(&self, ancestor: &SessionDescriptor) -> Vec<SessionDescriptor> {
        let has_homes = !self.homes.is_empty();
        list_subagents(self, has_homes, self.agent, ancestor, &self.variables)
    }

    fn load_small_log(&self, descriptor: &SessionDescriptor) -> Option<Vec<u8>> {
        let granularity = &self.get_format().search_granularity;
        if !matches!(granularity, SearchGranularity::Line)
            || descriptor.size_bytes > MAX_LOADED_LOG_BYTES
            || is_compressed(&descriptor.path)
        {
            return None;
        }
        read_small_file(
            open_regular_file(&descriptor.path).ok()?,
            MAX_LOADED_LOG_BYTES,
        )
    }

    fn search_session(
        &self,
        descriptor: &SessionDescriptor,
        search: &dyn TextSearch,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let filter = |json: &[u8]| search.find_candidate_offset(json);
        self.read_matching_records(descriptor, &filter, Some(search), sink)
    }

    fn find_incremental_reader(
        &self,
        descriptor: &SessionDescriptor,
    ) -> Option<&dyn IncrementalReader> {
        let format = self.get_format();
        // Part of the usage of a hand-off is in a second file.
        let is_handoff = self
            .imported_usage_files
            .as_ref()
            .is_some_and(|files| files.find_path(self.agent, descriptor).is_some());
        (format.incremental.is_some() && !is_handoff).then_some(format)
    }

    fn read_session(
        &self,
        descriptor: &SessionDescriptor,
        scope: Scope<'_>,
        sink: &mut dyn FnMut(SourceRecord),
    ) -> ReadReport {
        let window = match scope {
            Scope::Full => Window::FULL_FILE,
            Scope::Head(head_bytes) => Window {
                end_offset: Some(head_bytes),
                ..Window::FULL_FILE
            },
            Scope::Tail(tail_bytes) => create_tail_window(descriptor, tail_bytes),
            Scope::LastTimestamp(tail_bytes) => Window {
                is_usage_only: true,
                ..create_tail_window(descriptor, tail_bytes)
            },
            Scope::LastPrompt => {
                if let Some(prompt) = self.find_last_prompt(descriptor) {
                    sink(prompt);
                }
                return ReadReport::default();
            }
            Scope::Title => return self.read_title(descriptor, sink),
            Scope::Usage => return self.read_usage(descriptor),
            Scope::Containing(filter) => {
                return self.read_matching_records(descriptor, filter, None, sink);
            }
        };
        self.read_window(descriptor, window, sink)
    }
}
