//! Converts mounts to a Seatbelt profile.
//!
//! The last matching rule for an operation decides, but a rule for a specific operation precedes
//! any for a wildcard such as `file-read*`. So all rules for mounts name the same operations.
//! Rules match real paths.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use crate::project::resolve_real_path;
use crate::sandbox::mounts::{Mount, MountKind, Redirection};

const BASE_PROFILE: &str = include_str!("base.sb");
/// Metadata stays readable, because resolving a path reads that of each ancestor.
const READ_OPERATIONS: &str = "file-read-data file-read-xattr file-clone";
const WRITE_OPERATIONS: &str = "file-write* file-link";
/// For a command that has its own session, `/dev/tty` is its own pseudo-terminal.
const TERMINAL_RULE: &str =
    "(allow file-read-data file-write-data file-ioctl (literal \"/dev/tty\"))\n";

/// What a command of a session can use besides its mounts.
#[derive(Clone, Copy)]
pub struct SessionAccess<'a> {
    /// Unix sockets below this directory can be created and connected to.
    pub socket_directory: &'a Path,
    pub has_terminal: bool,
}

/// Fails if a path is not UTF-8, which a profile cannot contain.
pub fn format_profile(mounts: &[Mount], session: Option<SessionAccess<'_>>) -> io::Result<String> {
    let mut profile = format!("{BASE_PROFILE}\n");
    let mut real_mounts = Vec::new();
    for Mount { path, kind } in mounts {
        if !matches!(kind, MountKind::Symlink { .. }) {
            let path = resolve_real_path(path);
            profile += &format_mount_rules(&path, kind)?;
            real_mounts.push(Mount {
                path,
                kind: kind.clone(),
            });
        }
    }
    // These follow the rules that hide the directories of the replacements.
    for (_, source) in iter_redirections(mounts) {
        let source = format_path_literal(&resolve_real_path(source))?;
        profile += &format!("(allow {READ_OPERATIONS} (subpath {source}))\n");
    }
    for path in list_pinned_paths(&real_mounts) {
        profile += &format!(
            "(deny file-write-unlink (literal {}))\n",
            format_path_literal(path)?
        );
    }
    if let Some(session) = session {
        let directory = format_path_literal(session.socket_directory)?;
        profile += &format!(
            "(allow network-bind network-inbound (local unix-socket (subpath {directory})))\n\
             (allow network-outbound (remote unix-socket (subpath {directory})))\n"
        );
        if session.has_terminal {
            profile += TERMINAL_RULE;
        }
    }
    Ok(profile)
}

/// Iterates over the replacements that a variable names, and that no later mount hides.
pub fn iter_redirections(mounts: &[Mount]) -> impl Iterator<Item = (Redirection, &Path)> {
    let is_hidden_later = |index: usize| {
        mounts[index..].iter().any(|mount| {
            matches!(mount.kind, MountKind::Hidden | MountKind::Cleared)
                && mounts[index].path.starts_with(&mount.path)
        })
    };
    let indexed_mounts = mounts.iter().enumerate();
    indexed_mounts.filter_map(move |(index, mount)| match &mount.kind {
        MountKind::Replaced {
            source,
            redirection: redirection @ (Redirection::Variable(_) | Redirection::SearchPath(_)),
        } if !is_hidden_later(index) => Some((*redirection, source.as_path())),
        _ => None,
    })
}

fn format_mount_rules(real_path: &Path, kind: &MountKind) -> io::Result<String> {
    let path = format_path_literal(real_path)?;
    let hiding_rule = format!("(deny {READ_OPERATIONS} {WRITE_OPERATIONS} (subpath {path}))\n");
    Ok(match kind {
        MountKind::Writable => {
            format!("(allow {READ_OPERATIONS} {WRITE_OPERATIONS} (subpath {path}))\n")
        }
        MountKind::ReadOnly => format!(
            "(allow {READ_OPERATIONS} (subpath {path}))\n\
             (deny {WRITE_OPERATIONS} (subpath {path}))\n"
        ),
        // Many programs fail if they cannot list the home directory or a directory of the project.
        MountKind::Cleared => format!("{hiding_rule}(allow file-read-data (literal {path}))\n"),
        // Git reads the replacement after the original, and reports a directory that it cannot list.
        MountKind::Replaced {
            redirection: Redirection::SearchPath(_),
            ..
        } => format!(
            "{hiding_rule}\
             (allow file-read-data (require-all (subpath {path}) (vnode-type DIRECTORY)))\n"
        ),
        MountKind::Symlink { .. }
        | MountKind::Replaced {
            redirection: Redirection::Unnecessary,
            ..
        } => String::new(),
        MountKind::Hidden | MountKind::Replaced { .. } => hiding_rule,
    })
}

/// Lists the mounts in writable directories, and their ancestors there. Renaming one would move
/// files away from the rule that protects them.
fn list_pinned_paths(mounts: &[Mount]) -> BTreeSet<&Path> {
    let writable_paths: BTreeSet<&Path> = mounts
        .iter()
        .filter(|mount| matches!(mount.kind, MountKind::Writable))
        .map(|mount| mount.path.as_path())
        .collect();
    let is_writable = |path: &&Path| {
        path.ancestors()
            .any(|ancestor| writable_paths.contains(ancestor))
    };
    mounts
        .iter()
        .flat_map(|mount| mount.path.ancestors().take_while(is_writable))
        .collect()
}

/// Formats `path` as a string literal of the profile language.
fn format_path_literal(path: &Path) -> io::Result<String> {
    let text = path
        .to_str()
        .ok_or_else(|| io::Error::other(format!("the path {} is not UTF-8", path.display())))?;
    let escaped_text = text
        .replace('\\', r"\\")
        .replace('"', r#"\""#)
        .replace('\n', r"\n");
    Ok(format!("\"{escaped_text}\""))
}
