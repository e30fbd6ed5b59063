//! The variables that a hook's environment file sets for later commands.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use harness_core::CancellationToken;

use crate::process::runner::{ProcessExit, run_process};
use crate::project::Project;

const SOURCE_TIMEOUT: Duration = Duration::from_secs(30);
/// The exports are passed in one variable, which Linux limits to 128 KiB.
const MAX_SCRIPT_BYTES: usize = 100_000;
const MAX_LISTING_BYTES: u64 = 8 << 20;
/// Prints the exported variables before and after sourcing `$1`, with an empty entry after each
/// list. `set -a` also exports plain assignments.
const LISTING_SCRIPT: &str = r#"
    list_exports() {
        local _name IFS=$'\n'
        for _name in $(compgen -e); do printf '%s=%s\0' "$_name" "${!_name-}"; done
        printf '\0'
    }
    list_exports
    set -a
    . "$1" >/dev/null 2>&1
    list_exports
"#;
/// Bash maintains the first ones. `CDPATH` would make `cd` differ from what the policy evaluated.
const IGNORED_NAMES: [&str; 5] = ["_", "PWD", "OLDPWD", "SHLVL", "CDPATH"];

/// The reason that an environment file was not applied.
#[derive(Debug, thiserror::Error)]
pub enum EnvironmentFileError {
    /// The script ended the shell, or did not finish.
    #[error("the environment file did not run to its end: {0}")]
    Incomplete(ProcessExit),
    /// The variables exceed the size limit.
    #[error("the environment file exports more than {MAX_SCRIPT_BYTES} bytes")]
    TooLarge,
    /// Bash cannot be run.
    #[error("the environment file cannot be run: {0}")]
    Io(#[from] io::Error),
}

/// The new value of each changed variable, or `None` if it is unset.
#[derive(Default)]
pub struct ExportedVariables(BTreeMap<String, Option<String>>);

impl ExportedVariables {
    pub fn from_file(
        path: &Path,
        project: &Project,
        cancellation: &CancellationToken,
    ) -> Result<Self, EnvironmentFileError> {
        let mut command = project.create_command("bash");
        command
            .args(["-c", LISTING_SCRIPT, "bash"])
            .arg(path)
            .stdin(Stdio::null());
        let mut listing_file = tempfile::tempfile()?;
        let exit_status = run_process(
            command,
            SOURCE_TIMEOUT,
            cancellation,
            &mut listing_file,
            Some(&mut io::sink()),
        )?;
        let mut listing = Vec::new();
        listing_file.rewind()?;
        listing_file
            .take(MAX_LISTING_BYTES)
            .read_to_end(&mut listing)?;
        let listing = String::from_utf8_lossy(&listing);
        let (old_list, new_list) = listing
            .strip_suffix("\0\0")
            .and_then(|lists| lists.split_once("\0\0"))
            .ok_or(EnvironmentFileError::Incomplete(exit_status))?;

        let old_values = parse_variables(old_list);
        let new_values = parse_variables(new_list);
        let mut exports = Self::default();
        for name in old_values.keys().chain(new_values.keys()) {
            let value = new_values.get(name).copied();
            if value != old_values.get(name).copied() && !IGNORED_NAMES.contains(name) {
                exports.0.insert((*name).into(), value.map(String::from));
            }
        }
        if exports.format_script(|_, _| true).len() > MAX_SCRIPT_BYTES {
            return Err(EnvironmentFileError::TooLarge);
        }
        Ok(exports)
    }

    /// Returns the bash commands that apply each change whose name and value are selected.
    pub fn format_script(&self, is_selected: impl Fn(&str, &str) -> bool) -> String {
        let mut script = String::new();
        for (name, value) in &self.0 {
            if !is_selected(name, value.as_deref().unwrap_or_default()) {
                continue;
            }
            let quoted_name = quote_word(name);
            script += &match value {
                Some(value) => format!("export {quoted_name}={}\n", quote_word(value)),
                None => format!("unset -v {quoted_name}\n"),
            };
        }
        script
    }
}

fn parse_variables(list: &str) -> BTreeMap<&str, &str> {
    list.split('\0')
        .filter_map(|entry| entry.split_once('='))
        .collect()
}

/// Quotes `text` as one shell word. No word can contain a NUL character, so such a text is empty.
pub fn quote_word(text: &str) -> String {
    shlex::try_quote(text).map_or_else(|_| "''".into(), String::from)
}

/// Like [`quote_word`], for a path in a command that is shown to the user.
pub fn quote_path_word(path: &Path) -> String {
    quote_word(&path.to_string_lossy())
}
