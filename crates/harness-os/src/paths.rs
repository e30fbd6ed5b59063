//! The different spellings by which a system can name one file.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

/// On macOS, the user's files are also below this mount point, which `realpath` does not resolve.
const DATA_VOLUME_PATH: &str = "/System/Volumes/Data";

/// The real path of each symbolic link in `/`. Only the administrator can change them.
static TOP_LEVEL_LINKS: LazyLock<HashMap<OsString, PathBuf>> = LazyLock::new(|| {
    let entries = fs::read_dir("/").into_iter().flatten().flatten();
    entries
        .filter(|entry| {
            entry
                .file_type()
                .is_ok_and(|file_type| file_type.is_symlink())
        })
        .filter_map(|entry| Some((entry.file_name(), entry.path().canonicalize().ok()?)))
        .collect()
});

/// Resolves the first component of the absolute `path` if it is a symbolic link, as `/tmp`, `/var`
/// and `/etc` are on macOS, and `/bin` is on most Linux systems.
pub fn resolve_top_level_link(path: &Path) -> Cow<'_, Path> {
    let mut components = path.components();
    if components.next() == Some(Component::RootDir)
        && let Some(name) = components.next()
        && let Some(target) = TOP_LEVEL_LINKS.get(name.as_os_str())
    {
        return Cow::Owned(target.components().chain(components).collect());
    }
    Cow::Borrowed(path)
}

/// Returns `real_path` as the file system spells the part of it that exists. That differs only on
/// macOS, whose default file system ignores case and Unicode normalization.
pub fn to_stored_spelling(real_path: PathBuf) -> PathBuf {
    if !cfg!(target_os = "macos") {
        return real_path;
    }
    let stored_path = canonicalize_existing_prefix(&real_path).unwrap_or(real_path);
    resolve_firmlink(&stored_path).unwrap_or(stored_path)
}

/// Returns the usual name of a path in the data volume, if its top directory has one.
fn resolve_firmlink(path: &Path) -> Option<PathBuf> {
    let path_in_volume = path.strip_prefix(DATA_VOLUME_PATH).ok()?;
    let top_name = path_in_volume.iter().next()?;
    let top_metadata = Path::new("/").join(top_name).symlink_metadata().ok()?;
    top_metadata
        .is_dir()
        .then(|| Path::new("/").join(path_in_volume))
}

fn canonicalize_existing_prefix(path: &Path) -> Option<PathBuf> {
    path.ancestors().find_map(|ancestor| {
        let mut stored_path = ancestor.canonicalize().ok()?;
        stored_path.extend(path.strip_prefix(ancestor).ok()?);
        Some(stored_path)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn missing_components_follow_canonical_prefix() {
        let temp_dir = tempfile::tempdir().unwrap();
        let directory = temp_dir.path().canonicalize().unwrap();
        crate::files::create_symlink(&directory, &directory.join("link")).unwrap();
        assert_eq!(
            canonicalize_existing_prefix(&directory.join("link/missing/file")),
            Some(directory.join("missing/file"))
        );
    }

    #[cfg(target_os = "macos")]
    #[test]
    fn stored_spelling_has_case_of_directory_entry() {
        assert_eq!(
            to_stored_spelling("/uSeRs/Missing".into()),
            Path::new("/Users/Missing")
        );
    }
}
