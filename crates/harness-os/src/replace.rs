//! Replaces the content of a user's file, and preserves everything else about it.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use tempfile::NamedTempFile;

use crate::attributes::{FileAttributes, has_separate_acl};
use crate::files::{create_private_open_options, get_link_count, write_at};

const STAGED_FILE_PREFIX: &str = ".harness-staged-";
const PRIVATE_MODE: u32 = 0o600;

/// Whether `name` is that of a temporary file from [`stage_file`].
pub fn is_staged_file_name(name: &OsStr) -> bool {
    name.as_encoded_bytes()
        .starts_with(STAGED_FILE_PREFIX.as_bytes())
}

/// Writes `content` to a temporary file beside `path`, to be renamed over it. Without
/// `attributes`, it has the default attributes of a new file.
pub fn stage_file(
    path: &Path,
    content: &[u8],
    attributes: Option<&FileAttributes>,
) -> io::Result<NamedTempFile> {
    let initial_mode = if attributes.is_some() {
        PRIVATE_MODE
    } else {
        0o666
    };
    let mut staged_file = create_staged_file(path, initial_mode)?;
    staged_file.write_all(content)?;
    if let Some(attributes) = attributes {
        attributes.apply_attributes(staged_file.as_file())?;
    }
    Ok(staged_file)
}

fn create_staged_file(path: &Path, mode: u32) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(STAGED_FILE_PREFIX)
        .permissions(Permissions::from_mode(mode))
        .tempfile_in(path.parent().ok_or(ErrorKind::IsADirectory)?)
}

/// Writes `content` into the existing inode at `path`, so that every hard link to it changes.
/// If the write fails, the previous content is written back.
pub fn overwrite_file(path: &Path, content: &[u8], attributes: &FileAttributes) -> io::Result<()> {
    let previous_content = fs::read(path)?;
    let file = create_private_open_options().open(path)?;
    if let Err(error) = set_content(&file, content) {
        drop(set_content(&file, &previous_content));
        return Err(error);
    }
    // A write clears the setuid bit and capabilities.
    if FileAttributes::read_attributes(path, &file.metadata()?) != *attributes {
        attributes.apply_attributes(&file)?;
    }
    file.sync_data()
}

fn set_content(file: &File, content: &[u8]) -> io::Result<()> {
    write_at(file, content, 0)?;
    file.set_len(content.len() as u64)
}

/// Creates or replaces the file at `path` and syncs it. The write is an atomic rename, unless
/// that would break a hard link or change an attribute.
pub fn write_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let metadata = match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return publish_file(stage_file(path, content, /* attributes */ None)?, path);
        }
        result => result?,
    };
    let attributes = FileAttributes::read_attributes(path, &metadata);
    if get_link_count(&metadata) == 1 && !has_separate_acl(path) {
        match replace_by_rename(path, content, &attributes) {
            // The directory is read-only, or the file is a mount point or has another owner.
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::ResourceBusy
                ) => {}
            result => return result,
        }
    }
    overwrite_file(path, content, &attributes)
}

/// Creates or replaces the file at `path` by an atomic rename, with mode 0600.
pub fn write_private_file(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut staged_file = create_staged_file(path, PRIVATE_MODE)?;
    staged_file.write_all(content)?;
    publish_file(staged_file, path)
}

fn replace_by_rename(path: &Path, content: &[u8], attributes: &FileAttributes) -> io::Result<()> {
    let staged_file = stage_file(path, content, Some(attributes))?;
    if FileAttributes::read_attributes(staged_file.path(), &staged_file.as_file().metadata()?)
        != *attributes
    {
        return Err(ErrorKind::PermissionDenied.into());
    }
    publish_file(staged_file, path)
}

/// Syncs `staged_file`, and renames it to `path`.
pub fn publish_file(staged_file: NamedTempFile, path: &Path) -> io::Result<()> {
    staged_file.as_file().sync_data()?;
    staged_file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::path::PathBuf;

    use tempfile::TempDir;

    use super::*;
    use crate::files::is_same_file;

    fn create_existing_file(temp_dir: &TempDir) -> PathBuf {
        let path = temp_dir.path().join("file");
        fs::write(&path, "previous content").unwrap();
        path
    }

    #[test]
    fn new_file_leaves_no_temporary_file() {
        let temp_dir = TempDir::new().unwrap();
        let path = temp_dir.path().join("file");
        write_file(&path, b"new").unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert_eq!(temp_dir.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn file_with_one_link_is_replaced_by_rename() {
        let temp_dir = TempDir::new().unwrap();
        let path = create_existing_file(&temp_dir);
        let previous_metadata = path.metadata().unwrap();
        write_file(&path, b"new").unwrap();
        assert!(!is_same_file(&previous_metadata, &path.metadata().unwrap()));
    }

    #[test]
    fn mode_is_preserved() {
        let temp_dir = TempDir::new().unwrap();
        let path = create_existing_file(&temp_dir);
        fs::set_permissions(&path, Permissions::from_mode(0o751)).unwrap();
        write_file(&path, b"new").unwrap();
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o751);
    }

    #[test]
    fn hard_link_receives_new_content() {
        let temp_dir = TempDir::new().unwrap();
        let path = create_existing_file(&temp_dir);
        let link = temp_dir.path().join("link");
        fs::hard_link(&path, &link).unwrap();
        write_file(&path, b"new").unwrap();
        assert_eq!(fs::read(&link).unwrap(), b"new");
    }
}
