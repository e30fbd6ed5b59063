//! Reads a complete file of untrusted size.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use harness_core::input::SizeLimit;

/// Reads files within a [`SizeLimit`].
pub trait BoundedRead {
    /// Reads the regular file at `path`. A file above the limit is rejected before it is read.
    fn read_file(self, path: &Path) -> io::Result<Vec<u8>>;

    /// Reads the file or pipe at `path`, and decodes it as [`SizeLimit::read_text`] does.
    fn read_file_text(self, path: &Path) -> io::Result<String>;
}

impl BoundedRead for SizeLimit {
    fn read_file(self, path: &Path) -> io::Result<Vec<u8>> {
        let file = File::open(path)?;
        let size = file.metadata()?.len();
        self.check_size(size)?;
        // Return an allocation failure as an error, instead of aborting.
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(size as usize)?;
        // Stop at `size`, because a link in a cloned store may point to an endless device.
        file.take(size).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    fn read_file_text(self, path: &Path) -> io::Result<String> {
        let file = File::open(path)?;
        self.check_size(file.metadata()?.len())?;
        self.read_text(file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn device_is_read_only_up_to_its_size() {
        assert_eq!(
            harness_core::input::DOCUMENT_LIMIT
                .read_file(Path::new("/dev/zero"))
                .unwrap(),
            b""
        );
    }
}
