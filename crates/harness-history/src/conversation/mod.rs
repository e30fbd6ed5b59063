//! Converts any session into a valid history that another model can continue.

mod builder;
mod outline;
mod stored_records;

use std::io;

use harness_core::{Event, ImportCursor, Record, SUBAGENT_AUTHOR};
use harness_session::{OmittedContent, Problem, ReadReport, Scope};

use self::builder::{HistoryBuilder, Outputs};
pub use self::outline::{SessionOutline, read_outline};
use self::stored_records::{ResultLocation, StoredContent, StoredRecords};
use crate::source_session::SourceSession;

/// The part of a session that was not rewound, in bounded memory. It is not masked.
#[derive(Debug)]
pub struct Conversation {
    /// The session's metadata and the problems of reading it.
    pub read_report: ReadReport,
    /// Descriptions of the content that the records omit, such as `3 reasoning blocks`.
    pub omissions: Vec<String>,
    stored_records: StoredRecords,
    /// The results that were not rewound, sorted.
    result_locations: Vec<ResultLocation>,
    end_cursor: ImportCursor,
}

impl Conversation {
    /// Reads all of `session`, once.
    pub fn from_session(session: &SourceSession<'_>) -> Self {
        let mut stored_records = StoredRecords::default();
        let read_report = session.read_records(Scope::Full, &mut |source_record| {
            stored_records.push_record(source_record.record);
        });
        let mut conversation = Self {
            read_report,
            omissions: Vec::new(),
            stored_records,
            result_locations: Vec::new(),
            end_cursor: ImportCursor::default(),
        };
        if let Err(error) = conversation
            .index_results()
            .and_then(|()| conversation.find_end_cursor())
        {
            let problem = Problem::from_read_error(std::env::temp_dir(), error);
            conversation.read_report.problems.push(problem);
        }
        for (content, &count) in &conversation.read_report.omitted_content {
            if count > 0 {
                conversation.omissions.push(content.format_count(count));
            }
        }
        conversation
    }

    /// Locates the results, and counts the records that no history can contain.
    fn index_results(&mut self) -> io::Result<()> {
        let mut rewound_prompt_count = self.stored_records.prompt_count;
        let mut summary_count = 0;
        let mut subagent_record_count = 0;
        for record in self.stored_records.iter_live_records() {
            let record = record?;
            let is_from_subagent = record.author == SUBAGENT_AUTHOR;
            subagent_record_count += usize::from(is_from_subagent);
            match record.content {
                StoredContent::Prompt(_) => rewound_prompt_count -= 1,
                StoredContent::Summary => summary_count += 1,
                StoredContent::Result(location) if !is_from_subagent => {
                    self.result_locations.push(location)
                }
                _ => {}
            }
        }
        self.result_locations.sort_unstable();
        self.read_report.omitted_content.extend([
            (OmittedContent::RewoundPrompt, rewound_prompt_count),
            (OmittedContent::Summary, summary_count),
            (OmittedContent::SubagentRecord, subagent_record_count),
        ]);
        Ok(())
    }

    /// Builds the history without its outputs, and counts the results that have no call.
    fn find_end_cursor(&mut self) -> io::Result<()> {
        let mut builder =
            HistoryBuilder::new(&self.stored_records, &self.result_locations, Outputs::Empty);
        let mut live_records = self.stored_records.iter_live_records();
        while let Some(record) = builder.build_next_record(&mut live_records)? {
            advance_cursor(&mut self.end_cursor, &record);
        }
        let omitted_counts = &mut self.read_report.omitted_content;
        omitted_counts.insert(
            OmittedContent::UnmatchedResult,
            builder.count_unpaired_results(),
        );
        Ok(())
    }

    /// Iterates over the prompts, replies and results. Each call is directly followed by its one
    /// result, and has an id and a name that every provider accepts. An error is a failure to read
    /// a temporary file.
    pub fn iter_records(&self) -> impl Iterator<Item = io::Result<Record>> {
        let mut builder = HistoryBuilder::new(
            &self.stored_records,
            &self.result_locations,
            Outputs::Included,
        );
        let mut live_records = self.stored_records.iter_live_records();
        std::iter::from_fn(move || builder.build_next_record(&mut live_records).transpose())
    }

    /// Returns the position after the last record.
    pub fn get_end_cursor(&self) -> ImportCursor {
        self.end_cursor
    }

    /// Reads the records that follow `cursor` into memory.
    pub fn read_records_after(&self, cursor: ImportCursor) -> io::Result<Vec<Record>> {
        let mut position = ImportCursor::default();
        let mut records = Vec::new();
        for record in self.iter_records() {
            let record = record?;
            advance_cursor(&mut position, &record);
            if position > cursor || !records.is_empty() {
                records.push(record);
            }
        }
        Ok(records)
    }
}

/// Moves `cursor` to the position after `record`.
fn advance_cursor(cursor: &mut ImportCursor, record: &Record) {
    if record.turn_index != cursor.turn_index {
        *cursor = ImportCursor {
            turn_index: record.turn_index,
            message_count: 0,
        };
    }
    if is_message(&record.event) {
        cursor.message_count = cursor.message_count.saturating_add(1);
    }
}

fn is_message(event: &Event) -> bool {
    match event {
        Event::ModelReplied(reply) => !reply.blocks.is_empty(),
        Event::PromptReceived { .. } | Event::MessageReceived { .. } => true,
        _ => false,
    }
}
