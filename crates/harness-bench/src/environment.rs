//! Runs commands with a cleared environment, a temporary home and a scripted model server.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use harness_testkit::Server;

/// The directories, variables and model server that a benchmarked command runs with.
pub struct BenchEnvironment {
    /// Contains `project_directory` and `home_directory`.
    pub directory: PathBuf,
    pub project_directory: PathBuf,
    pub home_directory: PathBuf,
    pub server: Server,
    /// The variables of each command, in addition to `PATH` and `HOME`.
    pub variables: BTreeMap<String, String>,
    harness_binary: PathBuf,
}

impl BenchEnvironment {
    /// Like [`Self::new`], and first removes what an earlier run has left in `directory`.
    pub fn create_empty(harness_binary: &Path, directory: PathBuf) -> Result<Self> {
        let is_from_benchmark =
            directory.join("project").is_dir() && directory.join("home").is_dir();
        ensure!(
            is_from_benchmark || !directory.exists(),
            "{} exists, and was not created by the benchmark",
            directory.display()
        );
        remove_directory(&directory)?;
        Self::new(harness_binary, directory)
    }

    pub fn new(harness_binary: &Path, directory: PathBuf) -> Result<Self> {
        let project_directory = directory.join("project");
        let home_directory = directory.join("home");
        fs::create_dir_all(&project_directory)?;
        fs::create_dir_all(&home_directory)?;
        let server = Server::start_server([])?;
        server.stop_checking();
        let variables = BTreeMap::from([
            ("HARNESS_BASE_URL".into(), server.get_url()),
            ("HARNESS_MODEL".into(), "scripted".into()),
            ("SHELL".into(), "/bin/bash".into()),
        ]);
        Ok(Self {
            directory,
            project_directory,
            home_directory,
            server,
            variables,
            harness_binary: harness_binary.to_owned(),
        })
    }

    /// Runs `command_line`, which is shell words and an optional `< FILE`, and discards its
    /// output. A failure status is an error.
    pub fn run_command(&self, command_line: &str) -> Result<()> {
        self.run_with_stdout(command_line, Stdio::null())?;
        Ok(())
    }

    /// Like [`Self::run_command`], and returns the standard output.
    pub fn read_output(&self, command_line: &str) -> Result<Vec<u8>> {
        self.run_with_stdout(command_line, Stdio::piped())
    }

    /// Like [`Self::run_command`], with `stdout` as the standard output.
    pub fn run_with_stdout(&self, command_line: &str, stdout: Stdio) -> Result<Vec<u8>> {
        let output = self.create_command(command_line)?.stdout(stdout).output()?;
        let is_rg_without_match =
            output.status.code() == Some(1) && command_line.contains("rg -il");
        ensure!(
            output.status.success() || is_rg_without_match,
            "`{command_line}` failed: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        Ok(output.stdout)
    }

    pub fn create_command(&self, command_line: &str) -> Result<Command> {
        let (words, stdin) = match command_line.split_once(" < ") {
            Some((words, path)) => (words, File::open(self.project_directory.join(path))?.into()),
            None => (command_line, Stdio::null()),
        };
        let words = shlex::split(words).with_context(|| format!("cannot parse `{words}`"))?;
        // `harness` is an argument when it runs under `time`.
        let mut words = words.into_iter().map(|word| match word.as_str() {
            "harness" => self.harness_binary.clone(),
            _ => PathBuf::from(word),
        });
        let program = words.next().context("the command line is empty")?;
        // For a program name with no directory, std forks this large process instead of using
        // `posix_spawn`, and the fork would be counted in the program's time.
        let mut command = Command::new(find_program(&program).unwrap_or(program));
        command
            .args(words)
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", &self.home_directory)
            .envs(&self.variables)
            .current_dir(&self.project_directory)
            .stdin(stdin);
        Ok(command)
    }

    /// Measures through GNU time, because a direct child would inherit this process's peak memory.
    pub fn measure_peak_mib(&self, command_line: &str) -> Result<f64> {
        self.run_command(&format!("time -q -f %M -o ../peak {command_line}"))?;
        let peak_kib: f64 = fs::read_to_string(self.directory.join("peak"))?
            .trim()
            .parse()?;
        Ok(peak_kib / 1024.0)
    }

    /// Flushes pending writes, which would otherwise slow a timed run.
    pub fn sync_filesystem(&self) -> Result<()> {
        cfg_select! {
            target_os = "linux" => rustix::fs::syncfs(File::open(&self.directory)?)?,
            _ => rustix::fs::sync(),
        }
        Ok(())
    }

    /// Removes the caches of `harness`, so that its next run is a first run.
    pub fn remove_harness_cache(&self) -> Result<()> {
        remove_directory(&self.home_directory.join(".cache/harness"))
    }

    /// Removes the caches of `harness`, and evicts every file in `directory` from the page cache.
    pub fn evict_page_cache(&self) -> Result<()> {
        self.remove_harness_cache()?;
        self.sync_filesystem()?;
        let entries = ignore::WalkBuilder::new(&self.directory)
            .standard_filters(false)
            .build()
            .flatten();
        for entry in entries.filter(|entry| entry.path().is_file()) {
            evict_file(&File::open(entry.path())?)?;
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn evict_file(file: &File) -> Result<()> {
    Ok(rustix::fs::fadvise(
        file,
        0,
        None,
        rustix::fs::Advice::DontNeed,
    )?)
}

#[cfg(not(target_os = "linux"))]
fn evict_file(_file: &File) -> Result<()> {
    anyhow::bail!("only Linux can evict a file from the page cache")
}

/// Returns the first word of `command_line`.
pub fn get_program(command_line: &str) -> &str {
    command_line.split(' ').next().unwrap_or_default()
}

/// Removes `directory` and its content, if it exists.
pub fn remove_directory(directory: &Path) -> Result<()> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.with_context(|| format!("cannot remove {}", directory.display())),
    }
}

/// Whether the routing table has at most its header line, so that only loopback is reachable.
pub fn is_offline() -> bool {
    fs::read_to_string("/proc/net/route").is_ok_and(|routes| routes.lines().count() <= 1)
}

/// Other programs run only offline, because some contact their vendor by default.
pub fn is_peer_available(program: &str) -> bool {
    is_offline() && is_installed(program)
}

pub fn is_installed(program: &str) -> bool {
    find_program(Path::new(program)).is_some()
}

pub fn find_program(program: &Path) -> Option<PathBuf> {
    if program.is_absolute() {
        return Some(program.to_owned());
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|directory| directory.join(program))
        .find(|path| path.is_file())
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;

    /// Creates an environment in which `harness` runs `program`.
    fn create_environment(temp_dir: &TempDir, program: &str) -> BenchEnvironment {
        let binary = find_program(Path::new(program)).unwrap();
        BenchEnvironment::new(&binary, temp_dir.path().to_owned()).unwrap()
    }

    #[test]
    fn redirection_reads_file_in_project() {
        let temp_dir = TempDir::new().unwrap();
        let env = create_environment(&temp_dir, "cat");
        fs::write(env.project_directory.join("input"), "text").unwrap();
        assert_eq!(env.read_output("harness - < input").unwrap(), b"text");
    }

    #[test]
    fn harness_is_replaced_in_arguments() {
        let temp_dir = TempDir::new().unwrap();
        let env = create_environment(&temp_dir, "echo");
        assert_eq!(env.read_output("env harness 'a  b'").unwrap(), b"a  b\n");
    }

    #[test]
    fn failure_status_is_an_error() {
        let temp_dir = TempDir::new().unwrap();
        assert!(
            create_environment(&temp_dir, "false")
                .run_command("harness")
                .is_err()
        );
    }
}
