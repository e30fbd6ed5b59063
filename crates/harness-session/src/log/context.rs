//! Reads the records that make up the model's context: those that are neither rewound nor
//! summarized by a compaction.
//!
//! A backward scan parses only the rewinds and compactions, and divides the log into blocks. The
//! blocks are then parsed in parallel and visited in order, so only a few are in memory at a time.
//! A block is visited by the thread that parsed it, because freeing another thread's memory is slow.

use std::hint::black_box;
use std::ops::Range;
use std::panic::resume_unwind;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::{slice, thread};

use harness_core::input::LINE_LIMIT;
use harness_core::{Event, Record};
use memchr::memchr_iter;
use memchr::memmem::Finder;

use super::file::Log;
use super::line::parse_record;
use super::rewound::RewindFilter;
use crate::error::{IoResultExt, Result};

/// A block ends at the first line boundary after this size.
const BLOCK_BYTES: u64 = 96 << 10;
/// More records than this fit in no block, but more blank lines do.
const MAX_RESERVED_RECORD_COUNT: usize = 2048;
/// A thread is started only if it has at least this many blocks to parse.
const MIN_BLOCKS_PER_THREAD: usize = 4;
/// More threads would wait for their turn to visit their records.
const MAX_THREAD_COUNT: usize = 4;

type RecordVisitor<'a> = &'a mut (dyn FnMut(Record) + Send);

/// Consecutive lines to which the same rewinds apply.
#[derive(Debug)]
struct Block {
    byte_range: Range<u64>,
    filter: RewindFilter,
}

/// The blocks that no thread has taken yet.
struct BlockQueue<'a, 'v> {
    blocks: slice::Iter<'a, Block>,
    /// Receives the visitor when all blocks that have been taken have been visited.
    visitor_receiver: Receiver<RecordVisitor<'v>>,
}

struct ParsedBlock {
    live_records: Vec<Record>,
    unreadable_line_count: usize,
}

/// The location of a session's context in its log.
#[derive(Debug, Default)]
pub struct ContextReader {
    /// `None` if the session has only JSON files.
    log: Option<Log>,
    /// In the order of the log.
    blocks: Vec<Block>,
    /// The lines that exceed [`LINE_LIMIT`], which no block contains.
    oversized_line_count: usize,
    first_author: Option<String>,
}

impl ContextReader {
    /// Locates the context as of the record `last_seq`.
    pub(crate) fn from_log(log: Log, last_seq: u64) -> Result<Self> {
        let mut context = Self::default();
        context.scan_log(&log, last_seq).with_path(log.get_path())?;
        context.blocks.reverse();
        context.log = Some(log);
        Ok(context)
    }

    fn scan_log(&mut self, log: &Log, last_seq: u64) -> std::io::Result<()> {
        let type_finder = Finder::new(br#","type":""#);
        let mut filter = RewindFilter::new(last_seq);
        let mut first_needed_seq = None;
        let mut is_block_open = false;
        let mut reader = log.create_reverse_reader();
        while let Some(raw_line) = reader.read_previous_line()? {
            if LINE_LIMIT.check_size(raw_line.bytes.len() as u64).is_err() {
                self.oversized_line_count += 1;
                is_block_open = false;
                continue;
            }
            let end_offset = raw_line.end_offset;
            let byte_range = end_offset - raw_line.bytes.len() as u64..end_offset;
            match self.blocks.last_mut() {
                Some(block)
                    if is_block_open
                        && block.filter == filter
                        && block.byte_range.end - end_offset < BLOCK_BYTES =>
                {
                    block.byte_range.start = byte_range.start;
                }
                _ => self.blocks.push(Block { byte_range, filter }),
            }
            is_block_open = true;
            if first_needed_seq.is_none() && !may_remove_records(raw_line.bytes, &type_finder) {
                continue;
            }
            let Some(Ok(record)) = parse_record(raw_line.bytes) else {
                continue;
            };
            if let Event::Compacted(compaction) = &record.event
                && filter.is_live(&record)
            {
                let next_seq = compaction.through_seq.saturating_add(1);
                first_needed_seq = first_needed_seq.max(Some(next_seq));
                self.first_author = compaction.owner.clone().or(self.first_author.take());
            }
            if Some(record.seq) <= first_needed_seq {
                break;
            }
            filter.apply_rewind(&record);
        }
        Ok(())
    }

    pub(crate) fn get_log(&self) -> Option<&Log> {
        self.log.as_ref()
    }

    /// Returns the author of the session's first prompt, if a compaction has summarized it.
    pub fn get_first_author(&self) -> Option<&str> {
        self.first_author.as_deref()
    }

    /// Visits the records in order. Returns the number of unreadable lines among them.
    pub fn visit_records(&self, visit: RecordVisitor<'_>) -> Result<usize> {
        let Some(log) = &self.log else {
            return Ok(0);
        };
        let (sender, visitor_receiver) = sync_channel(1);
        drop(sender.send(visit));
        let queue = Mutex::new(BlockQueue {
            blocks: self.blocks.iter(),
            visitor_receiver,
        });
        thread::scope(|scope| {
            let process_blocks = || process_blocks(log, &queue);
            // If a thread cannot start, the others take its blocks.
            let threads: Vec<_> = (1..self.select_thread_count())
                .flat_map(|_| thread::Builder::new().spawn_scoped(scope, process_blocks))
                .collect();
            let mut unreadable_line_count = self.oversized_line_count + process_blocks()?;
            for thread in threads {
                unreadable_line_count +=
                    thread.join().unwrap_or_else(|panic| resume_unwind(panic))?;
            }
            Ok(unreadable_line_count)
        })
    }

    fn select_thread_count(&self) -> usize {
        let useful_count = (self.blocks.len() / MIN_BLOCKS_PER_THREAD).min(MAX_THREAD_COUNT);
        if useful_count <= 1 {
            // The number of cores takes several system calls to determine.
            return 1;
        }
        thread::available_parallelism().map_or(1, |core_count| useful_count.min(core_count.get()))
    }
}

/// Whether `line` can be a rewind or a compaction. Any line that was reformatted can.
fn may_remove_records(line: &[u8], type_finder: &Finder<'_>) -> bool {
    type_finder.find(line).is_none_or(|offset| {
        let type_name = &line[offset + type_finder.needle().len()..];
        type_name.starts_with(b"Rewound") || type_name.starts_with(b"Compacted")
    })
}

/// Parses and visits blocks until none remains. Returns the number of their unreadable lines.
fn process_blocks(log: &Log, queue: &Mutex<BlockQueue<'_, '_>>) -> Result<usize> {
    let mut unreadable_line_count = 0;
    let mut buffer = Vec::new();
    loop {
        let mut locked_queue = queue.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(block) = locked_queue.blocks.next() else {
            return Ok(unreadable_line_count);
        };
        let (sender, next_receiver) = sync_channel(1);
        let receiver = std::mem::replace(&mut locked_queue.visitor_receiver, next_receiver);
        drop(locked_queue);
        let parsed_block = parse_block(log, block, &mut buffer)?;
        let Ok(visit) = receiver.recv() else {
            // An earlier block has failed, and its thread returns the error.
            return Ok(unreadable_line_count);
        };
        unreadable_line_count += parsed_block.unreadable_line_count;
        for record in parsed_block.live_records {
            visit(record);
        }
        drop(sender.send(visit));
    }
}

fn parse_block(log: &Log, block: &Block, buffer: &mut Vec<u8>) -> Result<ParsedBlock> {
    log.read_range(block.byte_range.clone(), buffer)?;
    // glibc would otherwise extend the heap of a thread one page at a time, while it holds a lock.
    drop(black_box(Vec::<u8>::with_capacity(BLOCK_BYTES as usize)));
    let mut parsed_block = ParsedBlock {
        live_records: Vec::with_capacity(
            memchr_iter(b'\n', buffer)
                .count()
                .min(MAX_RESERVED_RECORD_COUNT),
        ),
        unreadable_line_count: 0,
    };
    let mut line_start = 0;
    for line_end in memchr_iter(b'\n', buffer).chain([buffer.len()]) {
        match parse_record(&buffer[line_start..line_end]) {
            Some(Ok(mut record)) => {
                if let Event::ModelReplied(reply) = &mut record.event {
                    // The parser reserves space for four blocks, and most replies have fewer.
                    reply.blocks.shrink_to_fit();
                }
                if block.filter.retain_record(&mut record) {
                    parsed_block.live_records.push(record);
                }
            }
            Some(Err(_)) => parsed_block.unreadable_line_count += 1,
            None => {}
        }
        line_start = line_end + 1;
    }
    Ok(parsed_block)
}
