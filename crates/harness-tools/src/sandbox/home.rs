//! Hides the user's home directory, except for the paths that toolchains need.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, io};

use harness_core::Variables;
use harness_core::input::CONFIG_FILE_LIMIT;
use harness_secrets::Masker;

use super::mounts::{MountList, Redirection, remove_descendants};

/// Compilers, interpreters, downloaded packages and skills, relative to the home directory.
const TOOLCHAIN_PATHS: [&str; 68] = [
    ".agents/skills",
    ".asdf",
    ".bun",
    ".cabal",
    ".cache/ms-playwright",
    ".cache/node",
    ".cache/pypoetry/virtualenvs",
    ".cargo",
    ".claude/skills",
    ".conda/envs",
    ".config/git/attributes",
    ".config/git/config",
    ".config/git/ignore",
    ".config/mise",
    ".deno",
    ".dotnet",
    ".fnm",
    ".gem",
    ".ghcup",
    ".gitconfig",
    ".gitignore",
    ".gitignore_global",
    ".gradle/caches",
    ".gradle/jdks",
    ".gradle/wrapper",
    ".harness/skills",
    ".julia",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/fnm",
    ".local/share/gem",
    ".local/share/mise",
    ".local/share/pipx",
    ".local/share/pnpm",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/virtualenvs",
    ".m2/repository",
    ".m2/wrapper",
    ".nix-profile",
    ".nodenv",
    ".nuget/packages",
    ".nvm",
    ".opam",
    ".pixi",
    ".pyenv",
    ".rbenv",
    ".rustup",
    ".rvm",
    ".sdkman",
    ".stack",
    ".tool-versions",
    ".virtualenvs",
    ".volta",
    "Library/Android/sdk",
    "Library/Caches/ms-playwright",
    "Library/Caches/pypoetry/virtualenvs",
    "Library/Java",
    "Library/Python",
    "Library/pnpm",
    "anaconda3",
    "go/bin",
    "go/pkg",
    "mambaforge",
    "micromamba",
    "miniconda3",
    "miniforge3",
];
/// Variables that contain the path of a toolchain.
const TOOLCHAIN_VARIABLES: [&str; 15] = [
    "ANDROID_HOME",
    "ASDF_DATA_DIR",
    "CARGO_HOME",
    "CONDA_PREFIX",
    "DOTNET_ROOT",
    "GEM_HOME",
    "GOMODCACHE",
    "GOROOT",
    "JAVA_HOME",
    "NVM_DIR",
    "PNPM_HOME",
    "PYENV_ROOT",
    "RUSTUP_HOME",
    "VIRTUAL_ENV",
    "VOLTA_HOME",
];
/// The siblings of a `bin` directory that its programs need.
const BIN_SIBLING_NAMES: [&str; 5] = ["include", "lib", "lib64", "libexec", "pyvenv.cfg"];
/// The exposed settings files that can contain a token.
const MASKED_FILES: [(&str, Redirection); 4] = [
    (".cargo/config", Redirection::Unsupported),
    (".cargo/config.toml", Redirection::Unsupported),
    (".config/git/config", GIT_CONFIG_REDIRECTION),
    (".gitconfig", GIT_CONFIG_REDIRECTION),
];
const GIT_CONFIG_REDIRECTION: Redirection = Redirection::Variable("GIT_CONFIG_GLOBAL");
/// Installers put all files of a program in one subdirectory of these.
const INSTALLATION_DIRECTORIES: [&str; 2] = [".local/share", ".local/opt"];

/// Lists the paths below `home` that toolchains need. They may not exist.
pub fn list_toolchain_paths(home: &Path, variables: &Variables) -> Vec<PathBuf> {
    let mut paths = TOOLCHAIN_PATHS.map(|name| home.join(name)).to_vec();
    for name in TOOLCHAIN_VARIABLES {
        paths.extend(variables.get_value(name).map(PathBuf::from));
    }
    for directory in env::split_paths(variables.get_value("PATH").unwrap_or_default()) {
        if directory.starts_with(home) {
            paths.extend(list_bin_siblings(&directory));
            paths.extend(list_symlink_dependencies(&directory, home));
            paths.push(directory);
        }
    }
    paths.retain(|path| path.starts_with(home) && path != home);
    paths
}

fn list_bin_siblings(directory: &Path) -> Vec<PathBuf> {
    if !directory.ends_with("bin") {
        return Vec::new();
    }
    BIN_SIBLING_NAMES
        .map(|name| directory.with_file_name(name))
        .into()
}

/// Lists the target of each symlink in the `PATH` entry `directory`, and the files installed with
/// it.
fn list_symlink_dependencies(directory: &Path, home: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(directory) else {
        return Vec::new();
    };
    let targets = entries
        .flatten()
        .filter(|entry| {
            entry
                .file_type()
                .is_ok_and(|file_type| file_type.is_symlink())
        })
        .filter_map(|entry| entry.path().canonicalize().ok())
        .filter(|target| target.is_file());
    let is_installation = |path: &&Path| {
        INSTALLATION_DIRECTORIES
            .iter()
            .any(|name| path.parent() == Some(&home.join(name)))
    };
    let mut paths = Vec::new();
    for target in targets {
        paths.extend(target.ancestors().find(is_installation).map(Path::to_owned));
        paths.extend(target.parent().map_or_default(list_bin_siblings));
        paths.push(target);
    }
    paths
}

/// Replaces `home` with a directory that contains only `exposed_paths`, read-only. Returns the real
/// paths that it mounts.
pub fn mount_filtered_home(
    mounts: &mut MountList,
    home: &Path,
    mut exposed_paths: Vec<PathBuf>,
) -> Vec<PathBuf> {
    exposed_paths.sort();
    exposed_paths.dedup();
    let mut real_paths = BTreeSet::new();
    let mut symlinks = Vec::new();
    for path in exposed_paths {
        let Ok(real_path) = path.canonicalize() else {
            continue;
        };
        if real_path != path && path.starts_with(home) {
            symlinks.push((path, real_path.clone()));
        }
        if real_path.starts_with(home) {
            real_paths.insert(real_path);
        }
    }

    mounts.clear_directory(home);
    let mounted_paths = remove_descendants(real_paths);
    for path in &mounted_paths {
        mounts.bind_read_only(path);
    }
    let mut visible_paths = mounted_paths.clone();
    for (path, target) in symlinks {
        if !visible_paths
            .iter()
            .any(|visible_path| path.starts_with(visible_path))
        {
            mounts.create_symlink(&path, &target);
            visible_paths.push(path);
        }
    }
    mounted_paths
}

/// Mounts a masked copy over each of [`MASKED_FILES`] that contains a secret.
pub fn mask_settings(mounts: &mut MountList, home: &Path, masker: &Masker) -> io::Result<()> {
    for (name, redirection) in MASKED_FILES {
        if let Ok(path) = home.join(name).canonicalize()
            && let Ok(mut text) =
                File::open(&path).and_then(|file| CONFIG_FILE_LIMIT.read_text(file))
            && !masker.mask_text(&mut text).is_empty()
        {
            mounts.replace_content(&path, &text, redirection)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_paths_with_variable(name: &str, value: &str) -> Vec<PathBuf> {
        list_toolchain_paths(
            Path::new("/missing/home"),
            &Variables::from_iter([(name, value)]),
        )
    }

    #[test]
    fn path_entry_in_home_is_exposed_with_its_libraries() {
        let paths = list_paths_with_variable("PATH", "/missing/home/sdk/bin");
        assert!(paths.contains(&"/missing/home/sdk/bin".into()));
        assert!(paths.contains(&"/missing/home/sdk/lib".into()));
    }

    #[test]
    fn toolchain_variable_cannot_expose_whole_home() {
        let paths = list_paths_with_variable("JAVA_HOME", "/missing/home");
        assert!(!paths.contains(&"/missing/home".into()));
    }
}
