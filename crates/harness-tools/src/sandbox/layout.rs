//! What one sandboxed command can read and write, on any system.

use std::path::PathBuf;

use super::error::SandboxError;
use super::interface::CommandRequest;
use super::layout_builder::LayoutBuilder;
use super::mounts::MountList;
use super::placeholders::{PlaceholderGuard, create_settings_placeholders};
use super::work_tree::open_work_trees;

pub struct Layout {
    pub mounts: MountList,
    /// The files that rules or guards hide.
    pub hidden_files: Vec<PathBuf>,
    /// Must not be dropped until the command has exited.
    pub placeholder_guards: Vec<PlaceholderGuard>,
}

/// Appends the mounts for `request` to `mounts`, which must hide the host's `/tmp` unless the
/// backend replaces it.
pub fn compute_layout(
    request: &CommandRequest<'_>,
    mounts: MountList,
) -> Result<Layout, SandboxError> {
    let CommandRequest {
        project, policy, ..
    } = *request;
    let mut restrictions = policy.compute_path_restrictions(request.line);
    restrictions.covers_generated_directories = request.is_read_only;
    let scanned_paths = policy
        .path_scanner
        .scan_directories(&restrictions, request.cancellation)?;
    let work_trees = open_work_trees(project, &scanned_paths.work_trees);
    let placeholder_guards = create_settings_placeholders(project)?;

    // The order matters, because a later mount covers an earlier one.
    let mut builder = LayoutBuilder::new(project, policy, &restrictions, mounts);
    builder.hide_home(&work_trees);
    builder.hide_directories();
    builder.expose_project(&scanned_paths.restricted_paths);
    builder.protect_settings(&placeholder_guards);
    builder.mask_home_settings(request.masker)?;
    let hidden_files = builder.restrict_paths(scanned_paths.restricted_paths)?;
    for work_tree in &work_trees {
        builder.filter_git_history(work_tree);
    }
    builder.hide_credentials();
    builder.hide_stores(request.output_directory);
    builder.expose_paths();
    Ok(Layout {
        mounts: builder.into_mounts(),
        hidden_files,
        placeholder_guards,
    })
}
