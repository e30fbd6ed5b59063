//! Reads and releases the undo data of version 0.1.0: a git tree before and after each turn.
//!
//! `snapshots/objects/` contains the git objects, and `snapshots/held/<id>/` has one file for each
//! tree that a session needs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use harness_core::{Event, Record, SessionId, SnapshotPhase};

use super::file_state::{ContentsByHash, FileChange, FileState};
use super::git_objects::ObjectDatabase;
use super::git_tree_diff::{TreeComparer, TreePair};
use super::history::{ChangeHistory, IncompleteSpan, SpanChanges, SpanSelection};
use super::journal::{Span, SpanStatus};
use crate::backup::files::link_missing_files;
use crate::error::{IoResultExt, Result, UndoDataError};
use crate::handle::SessionHandle;
use crate::layout::disk;
use crate::layout::lock::StoreLock;
use crate::redaction_pattern::RedactionPattern;
use crate::storage::Storage;

/// The caches in `snapshots/`, which would keep the objects of the last tree in use.
const CACHE_FILE_NAMES: [&str; 2] = ["index", "looked-up"];

/// A `SnapshotTaken` record.
struct Snapshot<'a> {
    record: &'a Record,
    tree_id: &'a str,
    phase: SnapshotPhase,
}

impl<'a> Snapshot<'a> {
    fn from_record(record: &'a Record) -> Option<Self> {
        match &record.event {
            Event::SnapshotTaken { tree, phase } => Some(Self {
                record,
                tree_id: tree,
                phase: *phase,
            }),
            _ => None,
        }
    }
}

fn get_objects_directory(storage: &Storage) -> PathBuf {
    storage.get_snapshots_directory().join("objects")
}

fn get_references_directory(storage: &Storage) -> PathBuf {
    storage.get_snapshots_directory().join("held")
}

fn get_session_references_directory(session: &SessionHandle) -> PathBuf {
    get_references_directory(session.get_storage()).join(session.get_id().as_str())
}

/// Adds the changes between the selected pairs of snapshots in `records` to `history`.
pub fn read_git_snapshots(
    storage: &Storage,
    root: &Path,
    records: &[Record],
    selection: SpanSelection,
    history: &mut ChangeHistory,
) -> Result<()> {
    let mut snapshots = records.iter().filter_map(Snapshot::from_record).peekable();
    if snapshots.peek().is_none() {
        return Ok(());
    }
    let objects_directory = storage.find_stored_path(&get_objects_directory(storage));
    let database =
        ObjectDatabase::open_directory(&objects_directory).with_path(&objects_directory)?;
    let mut spans = Vec::new();
    let mut pairs = Vec::new();
    while let Some(before_snapshot) = snapshots.next() {
        if before_snapshot.phase == SnapshotPhase::After
            || !selection.contains_span(
                before_snapshot.record.seq,
                before_snapshot.record.turn_index,
            )
        {
            continue;
        }
        let span = Span::new(
            before_snapshot.record.seq,
            before_snapshot.record.turn_index,
        );
        let Some(after_snapshot) =
            snapshots.next_if(|snapshot| snapshot.phase == SnapshotPhase::After)
        else {
            history.incomplete_spans.insert(
                span.id,
                IncompleteSpan {
                    span,
                    status: SpanStatus::Running,
                },
            );
            continue;
        };
        spans.push(span);
        pairs.push(TreePair {
            old_tree_id: before_snapshot.tree_id,
            new_tree_id: after_snapshot.tree_id,
        });
    }
    let mut comparer = TreeComparer {
        database: &database,
        root,
        contents: &mut history.contents.contents_in_memory,
    };
    for (span, changes) in spans.into_iter().zip(comparer.compare_pairs(&pairs)) {
        match changes {
            Some(mut changes) => {
                add_created_directories(&mut changes, root);
                history.entries.push(SpanChanges { span, changes });
            }
            None => history.turns_without_undo_data.extend(span.turn_index),
        }
    }
    Ok(())
}

/// Trees record no directories. This treats the parents of each created file as created too, so
/// that a rewind removes them if they become empty.
fn add_created_directories(changes: &mut Vec<FileChange>, root: &Path) {
    let parents: HashSet<_> = changes
        .iter()
        .filter(|change| change.before == FileState::Absent)
        .flat_map(|change| change.path.ancestors().skip(1))
        .filter(|parent| !parent.is_empty())
        .map(Path::to_owned)
        .collect();
    for parent in parents {
        let state = FileState::read_state(&root.join(&parent), &mut ContentsByHash::new());
        if state.is_directory() {
            changes.push(FileChange::new(parent, FileState::Absent, state));
        }
    }
}

/// Gives `destination` the trees that `source` refers to.
pub fn copy_git_snapshots(source: &SessionHandle, destination: &SessionHandle) -> Result<()> {
    let source_references = get_session_references_directory(source);
    if !disk::is_directory(&source_references) {
        return Ok(());
    }
    let storage = destination.get_storage();
    let _lock = StoreLock::lock_snapshots(&storage.directory)?;
    let objects_directory = get_objects_directory(storage);
    link_missing_files(
        &get_objects_directory(source.get_storage()),
        &objects_directory,
    )
    .with_path(&objects_directory)?;
    let destination_references = get_session_references_directory(destination);
    link_missing_files(&source_references, &destination_references)
        .with_path(&destination_references)?;
    storage.back_up_directory(&storage.get_snapshots_directory());
    Ok(())
}

/// If `session` has snapshots, removes the blobs that match `pattern` and returns their number.
pub fn erase_git_objects(session: &SessionHandle, pattern: &RedactionPattern) -> Result<usize> {
    if !disk::is_directory(&get_session_references_directory(session)) {
        return Ok(0);
    }
    let storage = session.get_storage();
    let _lock = StoreLock::lock_snapshots(&storage.directory)?;
    let directory = get_objects_directory(storage);
    let database = ObjectDatabase::open_directory(&directory).with_path(&directory)?;
    let object_ids = database.find_blobs(pattern).with_path(&directory)?;
    for object_id in &object_ids {
        let (directory_name, file_name) = object_id.split_at(2);
        let path = directory.join(directory_name).join(file_name);
        // Fail if the object is in a pack. Version 0.1.0 wrote none.
        path.symlink_metadata().with_path(&path)?;
        storage.remove_stored_path(&path)?;
    }
    Ok(object_ids.len())
}

/// Removes the objects that only the sessions `deleted_ids` needed.
pub fn release_git_snapshots(storage: &Storage, deleted_ids: &[&SessionId]) -> Result<()> {
    let snapshots_directory = storage.get_snapshots_directory();
    let references_directory = get_references_directory(storage);
    let objects_directory = get_objects_directory(storage);
    let mut released_paths: Vec<_> = deleted_ids
        .iter()
        .map(|id| references_directory.join(id.as_str()))
        .filter(|path| disk::is_directory(path))
        .collect();
    // Nothing is removed through a symbolic link.
    let directories = [
        &snapshots_directory,
        &references_directory,
        &objects_directory,
    ];
    if released_paths.is_empty() || !directories.iter().all(|path| disk::is_directory(path)) {
        return Ok(());
    }
    let _lock = StoreLock::lock_snapshots(&storage.directory)?;
    released_paths.extend(CACHE_FILE_NAMES.map(|name| snapshots_directory.join(name)));
    for path in &released_paths {
        storage.remove_stored_path(path)?;
    }
    let needed_tree_ids: Vec<_> = disk::iter_readable_entries(&references_directory)
        .flat_map(|session_entry| disk::iter_readable_entries(&session_entry.path()))
        .map(|tree_entry| tree_entry.file_name())
        .collect();
    if needed_tree_ids.is_empty() {
        storage.remove_stored_path(&references_directory)?;
        return storage.remove_stored_path(&objects_directory);
    }
    ObjectDatabase::open_directory(&objects_directory)
        .and_then(|database| database.prune_objects(&needed_tree_ids))
        .map_err(UndoDataError::PruneFailed)?;
    storage.remove_backup_path(&objects_directory)?;
    storage.back_up_directory(&objects_directory);
    Ok(())
}
