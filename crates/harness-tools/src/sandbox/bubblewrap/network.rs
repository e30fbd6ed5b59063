//! A network namespace with only a loopback interface, which several sandboxes join.
//!
//! Open descriptors keep the namespace alive, so it needs no process, and ends with this one.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::process::{Child, Stdio};

use harness_os::files::{get_descriptor_path, is_same_file};

use super::arguments::ISOLATION_ARGUMENTS;
use crate::project::Project;

pub struct SharedNetwork {
    /// The command line of an isolated `bwrap` in this network, to which arguments can be added.
    pub bwrap_words: Vec<OsString>,
    _namespaces: Namespaces,
}

struct Namespaces {
    /// The owner of `network`. `None` if that is this process's user namespace.
    user: Option<File>,
    network: File,
}

impl SharedNetwork {
    /// Creates the namespace, and checks that a sandbox can join it. That requires `nsenter`.
    pub fn new(project: &Project) -> io::Result<Self> {
        let namespaces = create_namespaces(project)?;
        let format_option = |name: &str, namespace: &File| {
            get_descriptor_path(namespace).map(|path| format!("--{name}={}", path.display()).into())
        };
        let mut words: Vec<OsString> = vec!["nsenter".into()];
        if let Some(user) = &namespaces.user {
            words.extend([
                format_option("user", user)?,
                "--preserve-credentials".into(),
            ]);
        }
        words.extend([format_option("net", &namespaces.network)?, "bwrap".into()]);
        words.extend(ISOLATION_ARGUMENTS.map(OsString::from));
        words.push("--share-net".into());

        let mut probe = project.create_command(&words[0]);
        if !probe
            .args(&words[1..])
            .arg("true")
            .output()?
            .status
            .success()
        {
            return Err(io::Error::other("bwrap cannot join the network namespace"));
        }
        Ok(Self {
            bwrap_words: words,
            _namespaces: namespaces,
        })
    }
}

/// Bubblewrap creates the namespaces and enables the loopback interface. Its shell prints its
/// process id, and exits when its standard input is closed.
fn create_namespaces(project: &Project) -> io::Result<Namespaces> {
    let mut child = project
        .create_command("bwrap")
        .args(["--unshare-user-try", "--unshare-net", "--ro-bind", "/", "/"])
        .args(["/bin/sh", "-c", "echo $$; read line"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let result = open_namespaces(&mut child);
    child.wait()?;
    result
}

fn open_namespaces(child: &mut Child) -> io::Result<Namespaces> {
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    let mut line = String::new();
    BufReader::new(stdout).read_line(&mut line)?;
    let process_id: u32 = line.trim().parse().map_err(io::Error::other)?;
    let open_new_namespace = |name: &str| -> io::Result<Option<File>> {
        let file = File::open(format!("/proc/{process_id}/ns/{name}"))?;
        let current_metadata = fs::metadata(format!("/proc/self/ns/{name}"))?;
        Ok((!is_same_file(&file.metadata()?, &current_metadata)).then_some(file))
    };
    Ok(Namespaces {
        user: open_new_namespace("user")?,
        network: open_new_namespace("net")?.ok_or(io::ErrorKind::NotFound)?,
    })
}
