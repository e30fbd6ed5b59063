//! Stores the parts of a session that its conversation needs, in bounded memory.

use std::hash::BuildHasher;
use std::io;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use harness_core::{
    Block, Event, FileVersion, PATCH_TOOL_NAME, PatchHeader, Record, SUBAGENT_AUTHOR, Usage,
};
use harness_session::{RewindFilter, SpillBuffer};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Serialize, Deserialize)]
pub struct StoredRecord {
    seq: u64,
    pub timestamp_ms: u64,
    pub turn_index: Option<u64>,
    pub author: String,
    pub content: StoredContent,
}

#[derive(Serialize, Deserialize)]
pub enum StoredContent {
    Prompt(String),
    Message(String),
    /// A reply, or a fragment of one.
    Reply {
        model: String,
        #[serde(with = "crate::json_text")]
        usage: Usage,
        blocks: Vec<StoredBlock>,
    },
    Call(StoredCall),
    /// A result or a denial.
    Result(ResultLocation),
    Summary,
    /// Any other record of a subagent, which is only counted.
    Other,
}

#[derive(Serialize, Deserialize)]
pub enum StoredBlock {
    Text(String),
    Call(StoredCall),
}

#[derive(Serialize, Deserialize)]
pub struct StoredCall {
    pub id: String,
    pub name: String,
    #[serde(with = "crate::json_text")]
    pub args: Value,
}

/// The derived order is by call id, and then by position in the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResultLocation {
    pub call_id_hash: u64,
    offset: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct StoredResult {
    pub output: String,
    pub has_succeeded: bool,
    /// The file that a native call wrote, relative to the project root.
    pub written_path: Option<String>,
    /// The patch that a native call applied, with paths relative to the project root.
    pub applied_patch: Option<String>,
}

#[derive(Debug)]
struct Rewind {
    /// The offset of the next stored record.
    offset: u64,
    record: Record,
}

#[derive(Debug, Default)]
pub struct StoredRecords {
    records: SpillBuffer,
    /// Separate from `records`, so that a pass over those does not read the outputs.
    results: SpillBuffer,
    rewinds: Vec<Rewind>,
    /// The input of each `apply_patch` call that has no result yet, keyed by call id.
    invoked_patches: HashMap<String, String>,
    /// The seed is random, so input cannot force a collision.
    id_hasher: RandomState,
    /// Includes the prompts that were rewound.
    pub prompt_count: usize,
}

impl StoredRecords {
    pub fn push_record(&mut self, mut record: Record) {
        if let Event::Rewound {
            restored_entries, ..
        } = &mut record.event
        {
            *restored_entries = Vec::new();
            self.rewinds.push(Rewind {
                offset: self.records.get_size(),
                record: record.clone(),
            });
        }
        let content = match self.convert_event(record.event) {
            Some(content) => content,
            None if record.author == SUBAGENT_AUTHOR => StoredContent::Other,
            None => return,
        };
        self.records.push_item(&StoredRecord {
            seq: record.seq,
            timestamp_ms: record.timestamp_ms,
            turn_index: record.turn_index,
            author: record.author,
            content,
        });
    }

    fn convert_event(&mut self, event: Event) -> Option<StoredContent> {
        Some(match event {
            Event::PromptReceived { prompt } => {
                self.prompt_count += 1;
                StoredContent::Prompt(prompt)
            }
            Event::MessageReceived { text } => StoredContent::Message(text),
            Event::ModelReplied(reply) => StoredContent::Reply {
                model: reply.model,
                usage: reply.usage,
                blocks: reply.blocks.into_iter().filter_map(convert_block).collect(),
            },
            Event::ToolInvoked {
                name,
                call_id,
                args,
                ..
            } => {
                if name == PATCH_TOOL_NAME
                    && let Some(patch) = args["input"].as_str()
                {
                    self.invoked_patches
                        .insert(call_id.clone(), patch.to_owned());
                }
                StoredContent::Call(StoredCall {
                    id: call_id,
                    name,
                    args,
                })
            }
            Event::ToolCompleted {
                name,
                call_id,
                output,
                is_success,
                files,
                diff,
                ..
            } => {
                let patch = self.invoked_patches.remove(&call_id);
                let mut result = StoredResult {
                    output,
                    has_succeeded: is_success,
                    written_path: None,
                    applied_patch: patch.and_then(|patch| convert_to_root_paths(&patch, &files)),
                };
                if diff.is_some() && name != PATCH_TOOL_NAME {
                    result.written_path = files.into_iter().next().map(|file| file.path);
                }
                self.store_result(&call_id, &result)
            }
            Event::PermissionDenied {
                call_id, reason, ..
            } => {
                let result = StoredResult {
                    output: reason,
                    ..StoredResult::default()
                };
                self.store_result(&call_id, &result)
            }
            Event::Compacted(_) => StoredContent::Summary,
            _ => return None,
        })
    }

    fn store_result(&mut self, call_id: &str, result: &StoredResult) -> StoredContent {
        StoredContent::Result(ResultLocation {
            call_id_hash: self.hash_call_id(call_id),
            offset: self.results.push_item(result),
        })
    }

    pub fn hash_call_id(&self, call_id: &str) -> u64 {
        self.id_hasher.hash_one(call_id)
    }

    pub fn read_result(&self, location: ResultLocation) -> io::Result<StoredResult> {
        self.results.read_item(location.offset)
    }

    /// Reads the records that no rewind has removed. It ends after an error.
    pub fn iter_live_records(&self) -> impl Iterator<Item = io::Result<StoredRecord>> {
        // Each filter applies up to its offset. The last one is the first to be used.
        let mut filter = RewindFilter::new(u64::MAX);
        let mut filters = vec![(u64::MAX, filter)];
        for rewind in self.rewinds.iter().rev() {
            filter.apply_rewind(&rewind.record);
            filters.push((rewind.offset, filter));
        }
        let mut offset = 0;
        std::iter::from_fn(move || {
            while offset < self.records.get_size() {
                while filters
                    .pop_if(|(end_offset, _)| *end_offset <= offset)
                    .is_some()
                {}
                let (_, filter) = filters.last()?;
                match self.records.read_next_item::<StoredRecord>(&mut offset) {
                    Ok(record) if !filter.contains_position(record.seq, record.turn_index) => {}
                    Ok(record) => return Some(Ok(record)),
                    Err(error) => {
                        offset = u64::MAX;
                        return Some(Err(error));
                    }
                }
            }
            None
        })
    }
}

/// Drops reasoning and signatures, which only the original provider accepts.
fn convert_block(block: Block) -> Option<StoredBlock> {
    match block {
        Block::Text { text, .. } if !text.is_empty() => Some(StoredBlock::Text(text)),
        Block::Call(call) => Some(StoredBlock::Call(StoredCall {
            id: call.id,
            name: call.name,
            args: call.args,
        })),
        Block::Text { .. } | Block::Opaque(_) => None,
    }
}

/// Replaces the paths in `patch` with those of `files`, which are in the order of first use.
/// Returns `None` if they do not correspond, as after a failure.
fn convert_to_root_paths(patch: &str, files: &[FileVersion]) -> Option<String> {
    let headers = patch.lines().filter_map(PatchHeader::parse_line);
    let paths: Vec<_> = headers.map(|(_, path)| path).unique().collect();
    if files.is_empty() || paths.len() != files.len() {
        return None;
    }
    let files_by_path: HashMap<_, _> = std::iter::zip(paths, files).collect();
    Some(PatchHeader::replace_paths(patch, |path| {
        files_by_path[path].path.clone()
    }))
}
