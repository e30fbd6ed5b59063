//! The metadata of a file that a write must preserve: mode, owner and extended attributes.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use serde::{Deserialize, Serialize};
use xattr::FileExt;

use crate::files::bytes_to_path;

const PERMISSION_BITS: u32 = 0o7777;
/// macOS sets these itself, and lets no process copy or remove them.
const SYSTEM_ATTRIBUTE_NAMES: [&str; 2] = ["com.apple.macl", "com.apple.provenance"];

/// The mode, owner and extended attributes of a file or directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileAttributes {
    /// The permission bits, including setuid, setgid and sticky.
    pub mode: u32,
    /// The owner.
    pub user_id: u32,
    /// The owning group.
    pub group_id: u32,
    /// Sorted by name. They include POSIX ACLs.
    #[serde(rename = "extended")]
    pub extended_attributes: Vec<ExtendedAttribute>,
}

/// One extended attribute. It serializes as the pair `[name, value]`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "(Vec<u8>, Vec<u8>)", into = "(Vec<u8>, Vec<u8>)")]
pub struct ExtendedAttribute {
    name: Vec<u8>,
    value: Vec<u8>,
}

impl From<(Vec<u8>, Vec<u8>)> for ExtendedAttribute {
    fn from((name, value): (Vec<u8>, Vec<u8>)) -> Self {
        Self { name, value }
    }
}

impl From<ExtendedAttribute> for (Vec<u8>, Vec<u8>) {
    fn from(attribute: ExtendedAttribute) -> Self {
        (attribute.name, attribute.value)
    }
}

impl FileAttributes {
    /// Reads the attributes of `path`, whose status is `metadata`.
    pub fn read_attributes(path: &Path, metadata: &Metadata) -> Self {
        let mut extended_attributes = Vec::new();
        // Listing fails on a file system that has no extended attributes.
        for name in xattr::list(path).into_iter().flatten() {
            if !SYSTEM_ATTRIBUTE_NAMES
                .iter()
                .any(|system_name| name == *system_name)
                && let Ok(Some(value)) = xattr::get(path, &name)
            {
                let name = name.into_vec();
                extended_attributes.push(ExtendedAttribute { name, value });
            }
        }
        extended_attributes.sort();
        Self {
            mode: metadata.mode() & PERMISSION_BITS,
            user_id: metadata.uid(),
            group_id: metadata.gid(),
            extended_attributes,
        }
    }

    /// Returns the attributes of a new file with `mode` that the current user owns.
    pub fn from_mode(mode: u32) -> Self {
        Self {
            mode,
            user_id: rustix::process::geteuid().as_raw(),
            group_id: rustix::process::getegid().as_raw(),
            extended_attributes: Vec::new(),
        }
    }

    /// Sets the mode of `file`, and its owner and extended attributes where permitted.
    pub fn apply_attributes(&self, file: &File) -> io::Result<()> {
        // `chown` clears the setuid bit and capabilities, so it comes first.
        drop(fchown(file, Some(self.user_id), Some(self.group_id)));
        // A new file inherits the default ACL of its directory.
        for name in file.list_xattr().into_iter().flatten() {
            let is_expected = self
                .extended_attributes
                .iter()
                .any(|attribute| attribute.name == name.as_encoded_bytes());
            if !is_expected {
                drop(file.remove_xattr(name));
            }
        }
        for ExtendedAttribute { name, value } in &self.extended_attributes {
            drop(file.set_xattr(bytes_to_path(name), value));
        }
        file.set_permissions(Permissions::from_mode(self.mode))
    }
}

/// Sets the permission bits of `path` to `compute_mode(current bits)`, unless it is a symbolic
/// link.
pub fn update_mode(path: &Path, compute_mode: impl FnOnce(u32) -> u32) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    let current_mode = metadata.mode() & PERMISSION_BITS;
    let new_mode = compute_mode(current_mode);
    if new_mode == current_mode || metadata.is_symlink() {
        return Ok(());
    }
    std::fs::set_permissions(path, Permissions::from_mode(new_mode))
}

/// Whether `path` has an access control list that [`FileAttributes`] does not contain.
#[cfg(target_os = "macos")]
pub fn has_separate_acl(path: &Path) -> bool {
    exacl::getfacl(path, None).is_ok_and(|entries| !entries.is_empty())
}

/// Always `false`: an access control list is one of the extended attributes.
#[cfg(not(target_os = "macos"))]
pub fn has_separate_acl(_path: &Path) -> bool {
    false
}

/// Whether the group or other users have any permission on the file.
pub fn has_non_owner_permissions(metadata: &Metadata) -> bool {
    metadata.mode() & 0o077 != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extended_attribute_serializes_as_pair() {
        let attribute: ExtendedAttribute = serde_json::from_str("[[1],[2]]").unwrap();
        assert_eq!(attribute.name, [1]);
        assert_eq!(serde_json::to_string(&attribute).unwrap(), "[[1],[2]]");
    }

    #[test]
    fn mode_update_does_not_follow_symlink() {
        let temp_dir = tempfile::tempdir().unwrap();
        let target = temp_dir.path().join("target");
        let link = temp_dir.path().join("link");
        File::create(&target).unwrap();
        crate::files::create_symlink(&target, &link).unwrap();
        update_mode(&target, |_| 0o600).unwrap();
        update_mode(&link, |_| 0o644).unwrap();
        assert!(!has_non_owner_permissions(&target.metadata().unwrap()));
    }
}
