//! Decides which files a call wrote, from its arguments and its result.

use std::path::{Path, PathBuf};

use harness_core::text::normalize_path;
use harness_core::{Event, WORKING_DIRECTORY_KEY, get_written_paths};
use itertools::Itertools;
use serde_json::Value;

use crate::origin::AgentKind;

/// The files that the arguments of a call name. Each path is absolute, or relative to the working
/// directory of the session.
#[derive(Clone, Debug, Default)]
pub struct RequestedWrites {
    /// The paths, which are also the best estimate for a call that has no result.
    pub paths: Vec<String>,
}

impl RequestedWrites {
    /// Parses the arguments of a call in a session whose working directory is `cwd`.
    pub fn from_call(tool_name: &str, args: &Value, cwd: &str) -> Self {
        let mut paths = get_written_paths(tool_name, args);
        if args.get(WORKING_DIRECTORY_KEY).is_some() {
            for path in &mut paths {
                if let Ok(relative_path) = Path::new(path).strip_prefix(cwd) {
                    *path = relative_path.display().to_string();
                }
            }
        }
        Self { paths }
    }

    /// Returns the files that the call wrote, given its `result`: none if it failed, and otherwise
    /// those that another agent's log records, or else the requested ones. A recorded path is
    /// spelled as in the arguments, if they have it.
    pub fn into_written_paths(
        self,
        result: &Event,
        agent_kind: AgentKind,
        cwd: &str,
    ) -> Vec<String> {
        let Event::ToolCompleted {
            is_success: true,
            changed_paths,
            ..
        } = result
        else {
            return Vec::new();
        };
        if agent_kind == AgentKind::Native || changed_paths.is_empty() {
            return self.paths;
        }
        let resolve = |path: &String| resolve_path(cwd, path);
        let recorded_paths: foldhash::HashSet<_> = changed_paths.iter().map(resolve).collect();
        let mut paths = self.paths;
        paths.retain(|path| recorded_paths.contains(&resolve(path)));
        paths.extend_from_slice(changed_paths);
        paths.into_iter().unique_by(resolve).collect()
    }
}

/// Retains the last of the `paths` that name the same file when resolved against `cwd`.
pub fn remove_duplicate_paths(paths: Vec<String>, cwd: &str) -> Vec<String> {
    let newest_first = paths.into_iter().rev();
    let mut paths: Vec<_> = newest_first
        .unique_by(|path| resolve_path(cwd, path))
        .collect();
    paths.reverse();
    paths
}

fn resolve_path(cwd: &str, path: &str) -> PathBuf {
    normalize_path(&Path::new(cwd).join(path))
}
