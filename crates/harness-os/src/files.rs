//! Permissions, links, file identity, and paths as bytes.

use std::ffi::OsStr;
use std::fs::{DirBuilder, File, Metadata, OpenOptions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::UNIX_EPOCH;

use rustix::fs::{Access, AtFlags, FileType, OFlags};

const STICKY_BIT: u32 = 0o1000;

/// Returns read-write options that create a file with mode 0600 and do not follow a symbolic link.
pub fn create_private_open_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    options
        .read(true)
        .write(true)
        .mode(0o600)
        .custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
    options
}

/// Opens `path` for reading. Fails without blocking if it is not a regular file, such as a FIFO.
pub fn open_regular_file(path: &Path) -> io::Result<File> {
    let flags = OFlags::NOCTTY | OFlags::NONBLOCK;
    let file = OpenOptions::new()
        .read(true)
        .custom_flags(flags.bits().cast_signed())
        .open(path)?;
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    Ok(file)
}

/// Reads `file` up to its current size. Returns `None` if that exceeds `max_bytes`, or after an error.
pub fn read_small_file(file: File, max_bytes: u64) -> Option<Vec<u8>> {
    let size = file.metadata().ok()?.len();
    if size > max_bytes {
        return None;
    }
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(size).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

/// Creates `path` and its missing parents with mode 0700.
pub fn create_private_directories(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Creates a directory in `parent` that only its owner can access, and that is removed on drop.
pub fn create_private_temp_directory(parent: &Path, prefix: &str) -> io::Result<tempfile::TempDir> {
    tempfile::Builder::new()
        .prefix(prefix)
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir_in(parent)
}

/// Fills `bytes` from `offset`, without moving the file's cursor.
pub fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<()> {
    file.read_exact_at(bytes, offset)
}

/// Writes all of `bytes` at `offset`, without moving the file's cursor.
pub fn write_at(file: &File, bytes: &[u8], offset: u64) -> io::Result<()> {
    file.write_all_at(bytes, offset)
}

/// Whether `path` exists and no component of it is a symbolic link. False if the system cannot
/// determine this in one call.
#[cfg(target_os = "linux")]
pub fn is_free_of_symlinks(path: &Path) -> bool {
    use rustix::fs::{CWD, Mode, ResolveFlags, openat2};

    let flags = OFlags::PATH | OFlags::CLOEXEC;
    openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS).is_ok()
}

/// Always false: only Linux determines this in one call.
#[cfg(not(target_os = "linux"))]
pub fn is_free_of_symlinks(_path: &Path) -> bool {
    false
}

/// Whether both describe the same inode.
pub fn is_same_file(left: &Metadata, right: &Metadata) -> bool {
    is_same_device(left, right) && left.ino() == right.ino()
}

/// Whether both files are on the same file system.
pub fn is_same_device(left: &Metadata, right: &Metadata) -> bool {
    left.dev() == right.dev()
}

/// Returns the `ctime` of the file, in nanoseconds on its file system's clock.
pub fn get_change_time_ns(metadata: &Metadata) -> i64 {
    metadata
        .ctime()
        .saturating_mul(1_000_000_000)
        .saturating_add(metadata.ctime_nsec())
}

/// Returns the creation time of the inode in nanoseconds, if its file system records one.
pub fn get_birth_time_ns(metadata: &Metadata) -> Option<i64> {
    let time_since_epoch = metadata.created().ok()?.duration_since(UNIX_EPOCH).ok()?;
    i64::try_from(time_since_epoch.as_nanos())
        .ok()
        .filter(|&time_ns| time_ns > 0)
}

/// Returns the id of the file system that contains the file.
pub fn get_device(metadata: &Metadata) -> u64 {
    metadata.dev()
}

/// Returns the inode number, which is unique only within a file system.
pub fn get_inode(metadata: &Metadata) -> u64 {
    metadata.ino()
}

/// Returns the number of hard links to the file.
pub fn get_link_count(metadata: &Metadata) -> u64 {
    metadata.nlink()
}

/// The fields of `stat` that detect a modified or replaced file.
pub struct FileStatus {
    /// The inode number.
    pub inode: u64,
    /// The size in bytes.
    pub size: u64,
    /// The `ctime`, in nanoseconds.
    pub change_time_ns: u64,
    /// Whether it is a regular file.
    pub is_file: bool,
}

impl FileStatus {
    /// Reads the status of `name` in the open `directory`, which avoids resolving a full path.
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between platforms"
    )]
    pub fn from_entry(directory: &File, name: &str) -> io::Result<Self> {
        let stat = rustix::fs::statat(directory, name, AtFlags::empty())?;
        let whole_seconds_ns = (stat.st_ctime as u64).wrapping_mul(1_000_000_000);
        Ok(Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            change_time_ns: whole_seconds_ns.wrapping_add(stat.st_ctime_nsec as u64),
            is_file: FileType::from_raw_mode(stat.st_mode).is_file(),
        })
    }
}

/// Creates a symbolic link at `link` that points to `target`.
pub fn create_symlink(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Interprets raw bytes, such as the output of `git -z`, as a path.
pub fn bytes_to_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// Creates a directory with the sticky bit, which distinguishes it from one that the user created.
pub fn create_sticky_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().mode(STICKY_BIT | 0o755).create(path)
}

/// Whether `path` is a directory that has the sticky bit.
pub fn is_sticky_directory(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir() && metadata.mode() & STICKY_BIT != 0)
}

/// Returns a path in `/proc` by which the user's other processes can open `file` while it is open.
pub fn get_descriptor_path(file: &File) -> io::Result<std::path::PathBuf> {
    use std::os::fd::AsRawFd;

    let process_directory = Path::new("/proc/self").canonicalize()?;
    Ok(process_directory.join(format!("fd/{}", file.as_raw_fd())))
}

/// Returns the nearest existing ancestor of `path`, or `path` itself, if this process cannot
/// create files in it.
pub fn find_unwritable_directory(path: &Path) -> Option<&Path> {
    let directory = path.ancestors().find(|ancestor| ancestor.exists())?;
    let is_writable = directory.is_dir()
        && rustix::fs::access(directory, Access::WRITE_OK | Access::EXEC_OK).is_ok();
    (!is_writable).then_some(directory)
}
