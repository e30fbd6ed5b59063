//! Asks git which files it converts in a way that can preserve their size. It runs no filter.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use foldhash::HashSet;
use harness_os::git::{GIT_LOCATION_VARIABLES, create_git_command};

use super::encoding::{ObjectId, create_format_error};

/// Matches each path for which one of these attributes is specified.
const CONVERTED_FILES_PATHSPEC: &str = ":(exclude,attr:!filter !ident !working-tree-encoding)";
/// These variables would change the meaning of the pathspec.
const PATHSPEC_VARIABLES: [&str; 2] = ["GIT_LITERAL_PATHSPECS", "GIT_ATTR_SOURCE"];
/// git never returns if an attributes file is a named pipe.
const QUERY_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(1);

/// A running query. It is killed on drop.
pub struct FilterQuery {
    child: Child,
    output_file: File,
}

impl FilterQuery {
    pub fn start_query(work_tree: &Path) -> io::Result<Self> {
        let output_file = tempfile::tempfile()?;
        let mut command = create_git_command(work_tree, /* cleared_keys */ &[]);
        for name in GIT_LOCATION_VARIABLES.iter().chain(&PATHSPEC_VARIABLES) {
            command.env_remove(name);
        }
        let child = command
            .args([
                "--work-tree=.",
                "ls-files",
                "-z",
                "--stage",
                "--",
                CONVERTED_FILES_PATHSPEC,
            ])
            .stdout(output_file.try_clone()?)
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { child, output_file })
    }

    /// Waits for git, and returns the ids of the blobs of the converted files.
    pub fn read_object_ids(mut self) -> io::Result<HashSet<ObjectId>> {
        let deadline = Instant::now() + QUERY_TIMEOUT;
        loop {
            match self.child.try_wait()? {
                Some(status) if status.success() => break,
                Some(status) => return Err(io::Error::other(format!("git ls-files: {status}"))),
                None if Instant::now() > deadline => return Err(io::ErrorKind::TimedOut.into()),
                None => std::thread::sleep(POLL_INTERVAL),
            }
        }
        self.output_file.rewind()?;
        let mut object_ids = HashSet::default();
        for line in BufReader::new(&self.output_file).split(0) {
            // A line starts with the mode and the id.
            let line = String::from_utf8_lossy_owned(line?);
            let object_id = line.split(' ').nth(1).and_then(ObjectId::from_hex);
            object_ids.insert(object_id.ok_or_else(create_format_error)?);
        }
        Ok(object_ids)
    }
}

impl Drop for FilterQuery {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
