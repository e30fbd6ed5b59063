//! Distinguishes the pipe of a shell pipeline from one that was merely inherited.

use std::os::unix::fs::FileTypeExt;
use std::{fs, io};

use crate::files::is_same_file;

/// These run one command with their own stdin, so they take its position in a pipeline.
const WRAPPER_PROGRAMS: [&str; 6] = ["doas", "sudo", "time", "timeout", "uv", "uvx"];
const MAX_WRAPPER_COUNT: usize = 8;

/// Whether stdin is known to be a pipe from an earlier command of a pipeline. A shell keeps neither
/// end of such a pipe, whereas a parent that supplies or passes on its stdin keeps one. The result
/// is `false` on a system without `/proc`.
pub fn is_stdin_in_pipeline() -> bool {
    let Ok(pipe) = fs::metadata("/proc/self/fd/0") else {
        return false;
    };
    let first_id = std::os::unix::process::parent_id();
    let parent_id = std::iter::successors(Some(first_id), |&id| find_wrapper_parent(id))
        .take(MAX_WRAPPER_COUNT + 1)
        .last()
        .unwrap_or(first_id);
    // Process 1 adopts the children of a parent that has exited.
    if !pipe.file_type().is_fifo() || parent_id <= 1 {
        return false;
    }
    let Ok(entries) = fs::read_dir(format!("/proc/{parent_id}/fd")) else {
        return false;
    };
    entries
        .flatten()
        .all(|entry| match fs::metadata(entry.path()) {
            Ok(metadata) => !is_same_file(&metadata, &pipe),
            // A descriptor that cannot be examined, as from another user namespace, may be the pipe.
            Err(error) => error.kind() == io::ErrorKind::NotFound,
        })
}

/// Returns the parent of the process `process_id`, if that process is one of [`WRAPPER_PROGRAMS`].
fn find_wrapper_parent(process_id: u32) -> Option<u32> {
    let status = fs::read_to_string(format!("/proc/{process_id}/status")).ok()?;
    let find_field = |key| status.lines().find_map(|line| line.strip_prefix(key));
    if !WRAPPER_PROGRAMS.contains(&find_field("Name:")?.trim()) {
        return None;
    }
    find_field("PPid:")?.trim().parse().ok()
}
