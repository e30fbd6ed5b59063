//! Excludes a small session from a search with one read, and without parsing it.

use std::path::Path;

use harness_os::files::read_small_file;

use super::interface::SessionDescriptor;
use crate::layout::disk;
use crate::layout::names::SessionFile;
use crate::log::line::check_format_version;

/// A larger file is streamed. Opening it as a session is then a small part of the cost.
const MAX_FILE_BYTES: u64 = 1 << 20;

/// Whether the session has no text in which `find_match` finds a match. Returns false if its file
/// is unreadable, truncated or of a newer format, so that the caller reads it and reports that.
pub fn lacks_match(
    descriptor: &SessionDescriptor,
    find_match: &dyn Fn(&[u8]) -> Option<usize>,
) -> bool {
    if !descriptor.lacks_auxiliary_directory || descriptor.size_bytes > MAX_FILE_BYTES {
        return false;
    }
    if is_log_descriptor(descriptor) {
        return read_session_file(&descriptor.path).is_some_and(|log| {
            let first_line = &log[..memchr::memchr(b'\n', &log).unwrap_or(0)];
            log.ends_with(b"\"}\n")
                && find_match(&log).is_none()
                && check_format_version(&descriptor.get_session_id(), first_line).is_ok()
        });
    }
    // Without a log, the prompts are those of the transcript.
    let transcript_name = [&descriptor.id, SessionFile::Transcript.get_suffix()].concat();
    read_session_file(&descriptor.path.with_file_name(transcript_name)).is_some_and(|json| {
        json.starts_with(b"{")
            && json.trim_ascii_end().ends_with(b"}")
            && find_match(&json).is_none()
    })
}

/// Whether `descriptor` describes the session's log, and not its session file.
pub fn is_log_descriptor(descriptor: &SessionDescriptor) -> bool {
    let path_bytes = descriptor.path.as_os_str().as_encoded_bytes();
    path_bytes.ends_with(SessionFile::Log.get_suffix().as_bytes())
}

fn read_session_file(path: &Path) -> Option<Vec<u8>> {
    read_small_file(disk::open_read_only(path).ok()?, MAX_FILE_BYTES)
}
