//! Converts mounts to the arguments of `bwrap`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use crate::sandbox::mounts::{HIDDEN_FILE_CONTENT, Mount, MountKind, MountList, TMP_PATH};

/// The arguments for no network, no capabilities and a read-only file system.
pub const ISOLATION_ARGUMENTS: [&str; 12] = [
    "--unshare-all",
    "--die-with-parent",
    "--new-session",
    "--cap-drop",
    "ALL",
    "--ro-bind",
    "/",
    "/",
    "--dev",
    "/dev",
    "--proc",
    "/proc",
];

/// Returns the arguments for `mounts`, and creates the files that they mount over hidden paths.
pub fn prepare_mount_arguments(mounts: &MountList) -> io::Result<Vec<OsString>> {
    let empty_directory = mounts.get_temp_directory().join("empty");
    let stub_file = mounts.get_temp_directory().join("hidden");
    fs::create_dir(&empty_directory)?;
    fs::write(&stub_file, HIDDEN_FILE_CONTENT)?;

    let mut arguments = Vec::new();
    // These come last, because later mounts create their mount points in cleared directories.
    let mut remount_arguments = Vec::new();
    for Mount { path, kind } in mounts.as_slice() {
        let (option, source) = match kind {
            MountKind::Writable => ("--bind", path),
            MountKind::ReadOnly => ("--ro-bind", path),
            MountKind::Hidden if path.is_dir() => ("--ro-bind", &empty_directory),
            MountKind::Hidden => ("--ro-bind", &stub_file),
            MountKind::Replaced { source, .. } => ("--ro-bind", source),
            MountKind::Symlink { target } => ("--symlink", target),
            MountKind::Cleared => {
                arguments.extend(["--tmpfs".into(), path.into()]);
                remount_arguments.extend(["--remount-ro".into(), path.into()]);
                continue;
            }
        };
        arguments.extend([option.into(), source.into(), path.into()]);
    }
    arguments.extend(remount_arguments);
    Ok(arguments)
}

/// Returns the arguments that mount `private_tmp` at `/tmp`, which precede those of `mounts`.
///
/// Earlier commands could write `private_tmp`, so no mount may follow a link in it. A link at the
/// top of a destination is removed, and the directories below it are in a new tmpfs.
pub fn prepare_tmp_arguments(mounts: &MountList, private_tmp: &Path) -> io::Result<Vec<OsString>> {
    let mut arguments = vec!["--bind".into(), private_tmp.into(), TMP_PATH.into()];
    let mut parent_names = BTreeSet::new();
    for path in iter_paths_in_tmp(mounts) {
        let mut names = path.iter();
        let Some(first_name) = names.next() else {
            continue;
        };
        let host_path = private_tmp.join(first_name);
        if host_path.is_symlink() {
            fs::remove_file(host_path)?;
        }
        if names.next().is_some() && parent_names.insert(first_name) {
            arguments.extend([
                "--tmpfs".into(),
                Path::new(TMP_PATH).join(first_name).into(),
            ]);
        }
    }
    Ok(arguments)
}

/// Iterates over the destinations at or below `/tmp`, relative to it.
pub fn iter_paths_in_tmp(mounts: &MountList) -> impl Iterator<Item = &Path> {
    mounts
        .as_slice()
        .iter()
        .filter_map(|mount| mount.path.strip_prefix(TMP_PATH).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_below_tmp_does_not_follow_link_from_earlier_command() {
        let private_tmp = tempfile::tempdir().unwrap();
        let link = private_tmp.path().join("a");
        harness_os::files::create_symlink(Path::new("b"), &link).unwrap();
        let mut mounts = MountList::new(private_tmp.path()).unwrap();
        mounts.bind_writable(Path::new("/tmp/a/project"));
        let arguments = prepare_tmp_arguments(&mounts, private_tmp.path()).unwrap();
        assert_eq!(arguments[3..], ["--tmpfs", "/tmp/a"]);
        assert!(!link.is_symlink());
    }
}
