//! Reports which directory entries have changed, so that the others need no scan.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::io;
use std::path::Path;

/// Identifies a watch. It follows its inode through a rename.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WatchId(i32);

/// The names of the entries that have changed for each watch. An empty name is the watched inode itself.
pub type ChangedNames = HashMap<WatchId, HashSet<OsString>>;

/// Watches the entries of directories, without recursion.
#[derive(Debug)]
pub struct DirectoryWatcher(#[cfg(target_os = "linux")] std::os::fd::OwnedFd);

#[cfg(target_os = "linux")]
impl DirectoryWatcher {
    /// Creates a watcher with no directories. Fails unless `root` is on a local file system: a
    /// change that another host makes to a network or FUSE mount produces no event.
    #[allow(
        clippy::unnecessary_cast,
        reason = "the type of `f_type` differs between platforms"
    )]
    pub fn new(root: &Path) -> io::Result<Self> {
        use rustix::fs::inotify::{CreateFlags, init};

        // ext4, XFS, Btrfs, F2FS, ZFS, tmpfs and overlayfs.
        const LOCAL_FILE_SYSTEMS: [u32; 7] = [
            0xEF53,
            0x5846_5342,
            0x9123_683E,
            0xF2F5_2010,
            0x2FC1_2FC1,
            0x0102_1994,
            0x794C_7630,
        ];
        if !LOCAL_FILE_SYSTEMS.contains(&(rustix::fs::statfs(root)?.f_type as u32)) {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(Self(init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?))
    }

    /// Starts watching `directory`. Fails at the user's limit on watches.
    pub fn add_directory(&self, directory: &Path) -> io::Result<WatchId> {
        use rustix::fs::inotify::{WatchFlags, add_watch};

        // A write through a memory map is reported only by `CLOSE_WRITE`.
        let events = WatchFlags::ATTRIB
            | WatchFlags::CLOSE_WRITE
            | WatchFlags::CREATE
            | WatchFlags::DELETE
            | WatchFlags::MODIFY
            | WatchFlags::MOVED_FROM
            | WatchFlags::MOVED_TO;
        let options = WatchFlags::DONT_FOLLOW | WatchFlags::EXCL_UNLINK | WatchFlags::ONLYDIR;
        Ok(WatchId(add_watch(&self.0, directory, events | options)?))
    }

    /// Starts watching the inode at `path` for a change of its attributes. Nothing else reports that
    /// a file has received a hard link, through which it can be written.
    pub fn add_inode(&self, path: &Path) -> io::Result<WatchId> {
        use rustix::fs::inotify::{WatchFlags, add_watch};

        let flags = WatchFlags::ATTRIB | WatchFlags::DONT_FOLLOW | WatchFlags::MASK_ADD;
        Ok(WatchId(add_watch(&self.0, path, flags)?))
    }

    /// Returns what has changed since the previous call, or `None` if events were lost.
    pub fn take_changed_names(&self) -> Option<ChangedNames> {
        use rustix::fs::inotify::{ReadFlags, Reader};

        let mut buffer = [std::mem::MaybeUninit::uninit(); 16 << 10];
        let mut reader = Reader::new(&self.0, &mut buffer);
        let mut changed_names = ChangedNames::new();
        loop {
            match reader.next() {
                Ok(event) if event.events().contains(ReadFlags::QUEUE_OVERFLOW) => return None,
                Ok(event) => {
                    let name = event.file_name().map_or_default(|name| name.to_bytes());
                    let names = changed_names.entry(WatchId(event.wd())).or_default();
                    names.insert(crate::files::bytes_to_path(name).into());
                }
                Err(rustix::io::Errno::AGAIN) => return Some(changed_names),
                Err(_) => return None,
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
impl DirectoryWatcher {
    /// Always fails: other platforms have no synchronous notification of changes.
    pub fn new(_root: &Path) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Always fails.
    pub fn add_directory(&self, _directory: &Path) -> io::Result<WatchId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Always fails.
    pub fn add_inode(&self, _path: &Path) -> io::Result<WatchId> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Always returns `None`.
    pub fn take_changed_names(&self) -> Option<ChangedNames> {
        None
    }
}
