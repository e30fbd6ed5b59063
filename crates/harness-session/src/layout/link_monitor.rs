//! Checks at each append that an open file is still in the store and in its backup, usually with one
//! system call.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;

use harness_os::files::{get_link_count, is_same_file};

use super::disk::{self, Durability};
use crate::storage::Storage;

/// The links of one open file.
#[derive(Debug, Default)]
pub struct LinkMonitor {
    /// As of the last check. `None` before the first, and after one that has failed.
    file_metadata: Option<Box<Metadata>>,
    /// The file's link count when its backup was last found to be one of its links.
    backed_up_link_count: Option<u64>,
}

impl LinkMonitor {
    /// Returns the size of `file`, if `path` still names it. The caller may replace `file` only
    /// after a result of `None`.
    pub fn read_linked_size(&mut self, file: &File, path: &Path) -> io::Result<Option<u64>> {
        let backed_up_link_count = self.backed_up_link_count.take();
        let mut metadata = match self.file_metadata.take() {
            Some(metadata) => metadata,
            None => Box::new(file.metadata()?),
        };
        match disk::ignore_not_found(path.symlink_metadata())? {
            Some(path_metadata) if is_same_file(&path_metadata, &metadata) => {
                *metadata = path_metadata;
                self.backed_up_link_count = backed_up_link_count;
                Ok(Some(self.file_metadata.insert(metadata).len()))
            }
            _ => Ok(None),
        }
    }

    /// Makes the next update check the path of the backup, which a rename can have changed.
    pub fn request_backup_check(&mut self) {
        self.backed_up_link_count = None;
    }

    /// Updates the backup of the file at `path`, unless that is a hard link to it. A removal of that
    /// link is detected by the link count.
    pub fn update_backup(&mut self, storage: &Storage, path: &Path, durability: Durability) {
        if let Some(metadata) = &self.file_metadata {
            let link_count = Some(get_link_count(metadata));
            if link_count == self.backed_up_link_count {
                return;
            }
            if let Some(backup_path) = storage.find_backup_path(path)
                && disk::is_path_of_file(&backup_path, metadata).unwrap_or(false)
            {
                // A count of 1 is from before the backup was linked.
                self.backed_up_link_count = link_count.filter(|&count| count > 1);
                return;
            }
        }
        self.backed_up_link_count = None;
        storage.back_up_file(path, durability);
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::layout::names::SessionFile;
    use crate::test_support::TestStore;

    #[test]
    fn removed_or_renamed_backup_is_linked_again_and_removed_file_is_detected() {
        let env = TestStore::new().with_backup();
        let session = env.create_session("main", &["one"]);
        let (storage, path) = (session.get_storage(), session.get_path(SessionFile::Log));
        let backup_path = storage.find_backup_path(&path).unwrap();
        let file = File::open(&path).unwrap();
        let mut monitor = LinkMonitor::default();
        for _ in 0..3 {
            assert!(monitor.read_linked_size(&file, &path).unwrap().is_some());
            monitor.update_backup(storage, &path, Durability::Buffered);
            fs::remove_file(&backup_path).unwrap();
        }
        for _ in 0..2 {
            monitor.read_linked_size(&file, &path).unwrap();
            monitor.update_backup(storage, &path, Durability::Buffered);
        }
        fs::rename(&backup_path, backup_path.with_extension("renamed")).unwrap();
        monitor.request_backup_check();
        monitor.update_backup(storage, &path, Durability::Buffered);
        assert!(backup_path.exists());

        fs::remove_file(&path).unwrap();
        fs::write(&path, "").unwrap();
        assert_eq!(monitor.read_linked_size(&file, &path).unwrap(), None);
    }
}
