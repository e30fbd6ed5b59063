//! Stores the content of indexed events, and reads it back on demand.

use std::collections::hash_map::Entry;
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use harness_core::get_written_paths;
use harness_core::input::trim_line;
use harness_core::text::parse_json;

use super::convert::converted_log::ConvertedLog;
use super::document::{Document, create_document, parse_event};
use super::event::{AuditEvent, AuditPayload};
use super::indexed_event::{EventLocation, IndexedEvent};
use super::raw_line::RawLine;
use super::schema::Key;

const READ_BUFFER_BYTES: usize = 64 << 10;
const MAX_OPEN_FILE_COUNT: usize = 200;

/// The content of a session's events.
#[derive(Debug)]
pub enum Segments {
    /// The files of a hansard directory, one for each writer.
    Files(Vec<PathBuf>),
    /// A single segment that was converted from a log.
    Converted(Box<ConvertedLog>),
}

impl Segments {
    pub fn get_segment_count(&self) -> usize {
        match self {
            Self::Files(paths) => paths.len(),
            Self::Converted(_) => 1,
        }
    }

    /// Returns the path that a problem report uses for a segment.
    pub fn get_display_path(&self, segment_index: usize) -> &Path {
        match self {
            Self::Files(paths) => get_file_name(&paths[segment_index]),
            Self::Converted(log) => &log.path,
        }
    }
}

pub fn get_file_name(path: &Path) -> &Path {
    path.file_name().map_or(path, Path::new)
}

pub fn open_segment_file(path: &Path) -> io::Result<BufReader<File>> {
    Ok(BufReader::with_capacity(
        READ_BUFFER_BYTES,
        File::open(path)?,
    ))
}

struct OpenFile {
    reader: BufReader<File>,
    offset: u64,
}

/// Reads the content of events. Reading a file's events in order reads the file only once.
pub struct EventReader<'a> {
    segments: &'a Segments,
    /// Keyed by segment index.
    open_files: HashMap<u32, OpenFile>,
    line_buffer: Vec<u8>,
}

impl<'a> EventReader<'a> {
    pub fn new(segments: &'a Segments) -> Self {
        Self {
            segments,
            open_files: HashMap::default(),
            line_buffer: Vec::new(),
        }
    }

    /// Returns the stored bytes of an event of a hansard file.
    pub fn read_line(&mut self, location: EventLocation) -> io::Result<&[u8]> {
        let Segments::Files(paths) = self.segments else {
            return Err(io::Error::other("a converted event has no stored line"));
        };
        if self.open_files.len() >= MAX_OPEN_FILE_COUNT {
            self.open_files.clear();
        }
        let file = match self.open_files.entry(location.segment_index) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(OpenFile {
                reader: open_segment_file(&paths[location.segment_index as usize])?,
                offset: 0,
            }),
        };
        let seek_distance_bytes = location.offset.wrapping_sub(file.offset).cast_signed();
        file.reader.seek_relative(seek_distance_bytes)?;
        self.line_buffer.clear();
        let line_length = file.reader.read_until(b'\n', &mut self.line_buffer)?;
        file.offset = location.offset + line_length as u64;
        Ok(trim_line(&self.line_buffer))
    }

    /// Returns the event as a JSON object that includes the default of each absent field.
    pub fn read_document(&mut self, event: &IndexedEvent) -> io::Result<Document> {
        if let Segments::Converted(log) = self.segments {
            return Ok(create_document(&log.read_event(event.location)?));
        }
        let mut document = parse_json(self.read_line(event.location)?)?;
        event.kind.insert_defaults(&mut document);
        Ok(document)
    }

    pub fn read_event(&mut self, event: &IndexedEvent) -> io::Result<AuditEvent> {
        match self.segments {
            Segments::Converted(log) => log.read_event(event.location),
            Segments::Files(_) => Ok(parse_event(self.read_document(event)?)),
        }
    }

    /// Returns the paths that an action writes. Parses only the name and the arguments of its line.
    pub fn read_written_paths(&mut self, action: &IndexedEvent) -> Option<Vec<String>> {
        if let Segments::Converted(log) = self.segments {
            let AuditPayload::Action(action) = log.read_event(action.location).ok()?.payload else {
                return None;
            };
            return Some(get_written_paths(action.name.as_str()?, &action.args));
        }
        let json = str::from_utf8(self.read_line(action.location).ok()?).ok()?;
        let line = RawLine::parse_line(json).ok()?;
        let args = line.get_json(Key::Args)?.parse().ok()?;
        Some(get_written_paths(&line.get_string(Key::Name)?, &args))
    }
}
