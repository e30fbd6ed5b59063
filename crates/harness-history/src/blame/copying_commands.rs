//! Recognizes shell commands that take a file's content from git or from another file, and so do
//! not author it.

use std::path::Path;

const RESTORING_SUBCOMMANDS: [&str; 13] = [
    "checkout",
    "cherry-pick",
    "clone",
    "merge",
    "pull",
    "rebase",
    "reset",
    "restore",
    "revert",
    "stash",
    "submodule",
    "switch",
    "worktree",
];

/// Whether `command_line` may take the content of the file at the absolute `path` from git.
pub fn restores_file_from_git(command_line: &str, path: &Path) -> bool {
    let shell_text = remove_here_document(command_line);
    iter_commands(shell_text).any(is_restoring_command) || writes_git_show_output(shell_text, path)
}

/// Whether `command_line` has a `cp` whose destination may be the absolute `path`.
pub fn copies_to_path(command_line: &str, path: &Path) -> bool {
    iter_commands(remove_here_document(command_line)).any(|command| is_copy_to_path(command, path))
}

/// Returns the part of `command_line` before any here-document.
fn remove_here_document(command_line: &str) -> &str {
    command_line.split("<<").next().unwrap_or_default()
}

fn iter_commands(shell_text: &str) -> impl Iterator<Item = &str> {
    shell_text.split(['&', '|', ';', '\n', '(', ')', '`'])
}

fn is_git_show(command: &str) -> bool {
    let mut words = command.split_whitespace().skip_while(|&word| word != "git");
    words.any(|word| word == "show")
}

/// Returns the last component of the path in the shell word `word`.
fn get_last_component(word: &str) -> &str {
    let path = word.trim_matches(['"', '\'']).trim_end_matches('/');
    path.rsplit('/').next().unwrap_or_default()
}

/// Whether the shell word `word` may name the file at `path`.
fn may_name_file(word: &str, path: &Path) -> bool {
    let name = get_last_component(word);
    name.contains(['$', '*', '?', '{']) || path.file_name() == Some(name.as_ref())
}

/// Whether `word` may name the file at `path`, or a directory that contains it.
fn may_name_ancestor(word: &str, path: &Path) -> bool {
    matches!(get_last_component(word), "." | "..")
        || path
            .ancestors()
            .any(|ancestor| may_name_file(word, ancestor))
}

fn is_copy_to_path(command: &str, path: &Path) -> bool {
    let mut words = command
        .split_whitespace()
        .skip_while(|word| ["do", "then", "else", "{"].contains(word));
    if words.next() != Some("cp") {
        return false;
    }
    let (options, operands): (Vec<_>, Vec<_>) = words
        .take_while(|word| !word.contains('>'))
        .partition(|word| word.starts_with('-'));
    let Some((destination, sources)) = operands.split_last() else {
        return false;
    };
    let is_recursive = options
        .iter()
        .any(|option| option.contains(['r', 'R', 'a']));
    let may_copy_file = is_recursive || sources.iter().any(|source| may_name_file(source, path));
    may_name_file(destination, path) || (may_copy_file && may_name_ancestor(destination, path))
}

/// Whether the output of a `git show` in `shell_text` may reach the file at `path`.
fn writes_git_show_output(shell_text: &str, path: &Path) -> bool {
    let mut substitutions = shell_text
        .split("$(")
        .skip(1)
        .chain(shell_text.split('`').skip(1));
    if substitutions.any(|text| iter_commands(text).next().is_some_and(is_git_show)) {
        return true;
    }
    let pipelines = shell_text.replace(">&", "").replace("||", ";");
    for pipeline in pipelines.split(['&', ';', '\n']) {
        if !iter_commands(pipeline).any(is_git_show) {
            continue;
        }
        let pipeline = pipeline.replace('>', " > ");
        let words: Vec<_> = pipeline.split_whitespace().collect();
        if words.contains(&"apply") || words.contains(&"patch") {
            return true;
        }
        for &[operator, output_path] in words.array_windows() {
            if matches!(operator, ">" | "tee" | "-a")
                && (may_name_file(output_path, path) || is_copied_again(shell_text, output_path))
            {
                return true;
            }
        }
    }
    false
}

/// Whether a command in `shell_text` may move or copy the content of `source_path` to another file.
fn is_copied_again(shell_text: &str, source_path: &str) -> bool {
    iter_commands(shell_text).any(|command| {
        let words: Vec<_> = command.split_whitespace().collect();
        let writes_file = command.contains('>')
            || words
                .iter()
                .any(|word| ["apply", "cp", "mv", "patch"].contains(word));
        writes_file && words.contains(&source_path) && !is_git_show(command)
    })
}

fn is_restoring_command(command: &str) -> bool {
    let mut words = command.split_whitespace().skip_while(|&word| word != "git");
    let is_subcommand = |word: &&str| RESTORING_SUBCOMMANDS.contains(word);
    let is_other_subcommand = |word: &&str| ["add", "commit", "log", "mv", "show"].contains(word);
    match words.find(|word| is_subcommand(word) || is_other_subcommand(word)) {
        // `git checkout -b NAME` changes no file, but `git checkout -b NAME START` does.
        Some("checkout" | "switch") => {
            let operands: Vec<_> = words.filter(|&word| word != "-q").collect();
            !matches!(operands[..], ["-b" | "-B" | "-c" | "-C", _])
        }
        Some("stash" | "submodule" | "worktree") => {
            !matches!(words.next(), Some("list" | "show" | "status"))
        }
        Some(subcommand) => is_subcommand(&subcommand),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PATH: &str = "/project/src/a";

    #[test]
    fn copy_is_recognized_only_for_its_destination() {
        for (command, expected) in [
            ("cp b a", true),
            ("mkdir src && cp -p 'old/a' src/ 2>/dev/null", true),
            ("cp -r old src", true),
            ("for f in *; do cp $f src/$f; done", true),
            ("cp a a.bak; echo x > a", false),
            ("cp ../b .; echo x > a", false),
            ("echo cp b a > a", false),
        ] {
            assert_eq!(
                copies_to_path(command, Path::new(PATH)),
                expected,
                "{command}"
            );
        }
    }

    #[test]
    fn commands_that_take_content_from_git_are_recognized() {
        for command in [
            "git stash pop",
            "make && git -C sub checkout -- a",
            "git switch -c topic origin/topic",
            "git show HEAD:a > a",
            "git show HEAD:a 2>&1 | tail -3 >>src/a",
            "git show HEAD:a > /tmp/old && mv /tmp/old a",
            "git show HEAD | git apply -R",
            "text=$(git show HEAD:a); echo \"$text\" > a",
        ] {
            assert!(
                restores_file_from_git(command, Path::new(PATH)),
                "{command}"
            );
        }
    }

    #[test]
    fn other_commands_author_their_changes() {
        for command in [
            "git checkout -b topic && echo a > a",
            "echo a > a; git commit -am 'fix the merge step'",
            "cat > README <<E\ngit clone URL\nE",
            "echo reset > a",
            "git show HEAD:a 2>/dev/null | head; echo a >> a",
            "git show HEAD:a > /tmp/old; sed -i s/a/b/ a; diff /tmp/old a",
            "git stash list; git worktree list; echo a >> a",
        ] {
            assert!(
                !restores_file_from_git(command, Path::new(PATH)),
                "{command}"
            );
        }
    }
}
