//! Reverts one recorded change in a path that may have been changed again since.

use std::io;

use blake3::Hash;
use harness_core::diff::merge_lines;

use super::file_state::{FileChange, FileState, SavedFile};
use super::history::ContentSource;

/// Returns the state that `current` would be without `change`, or `None` on a conflict.
pub fn revert_change(
    change: &FileChange,
    current: FileState,
    contents: &mut ContentSource,
) -> io::Result<Option<FileState>> {
    use FileState::{Absent, Directory, File};

    if current == change.after {
        return Ok(Some(change.before.clone()));
    }
    Ok(match (&change.before, &change.after, &current) {
        (before, _, _) if *before == current => Some(current),
        (File(before), File(after), File(current)) => {
            revert_file(before, after, current, contents)?.map(File)
        }
        // Only the attributes have changed since, so the content is still that of `change`.
        (before, File(after), File(current)) if after.hash == current.hash => Some(before.clone()),
        // The directory has been created, removed or changed since, and is left as it is.
        (Absent | Directory(_), Absent | Directory(_), Absent | Directory(_)) => Some(current),
        _ => None,
    })
}

fn revert_file(
    before: &SavedFile,
    after: &SavedFile,
    current: &SavedFile,
    contents: &mut ContentSource,
) -> io::Result<Option<SavedFile>> {
    let hash = if current.hash == after.hash {
        Some(before.hash)
    } else if before.hash == after.hash || before.hash == current.hash {
        Some(current.hash)
    } else {
        merge_contents(&before.hash, &after.hash, &current.hash, contents)?
    };
    let attributes = if current.attributes == after.attributes {
        &before.attributes
    } else {
        &current.attributes
    };
    Ok(hash.map(|hash| SavedFile {
        hash,
        attributes: attributes.clone(),
        inode: before.inode,
    }))
}

/// Merges `before` and `current`, with `after` as their base, and adds the result to `contents`.
/// Returns `None` on a conflict, and for binary files.
fn merge_contents(
    before: &Hash,
    after: &Hash,
    current: &Hash,
    contents: &mut ContentSource,
) -> io::Result<Option<Hash>> {
    let base_content = contents.read_content(after)?;
    let current_content = contents.read_content(current)?;
    let reverted_content = contents.read_content(before)?;
    let is_binary = [&base_content, &current_content, &reverted_content]
        .iter()
        .any(|content| content.contains(&0));
    if is_binary {
        return Ok(None);
    }
    let Some(merged_content) = merge_lines(&base_content, &current_content, &reverted_content)
    else {
        return Ok(None);
    };
    let hash = blake3::hash(&merged_content);
    contents.contents_in_memory.insert(hash, merged_content);
    Ok(Some(hash))
}
