//! Git work trees, and sessions that change them.

use anyhow::{Result, ensure};
use harness_testkit::Step;
use rayon::prelude::*;
use serde_json::json;

use super::project::commit_all_files;
use super::text::{TextGenerator, scale_count, write_lines};
use crate::environment::{BenchEnvironment, remove_directory};

fn format_file_path(file_index: u64) -> String {
    format!("d{}/{file_index}.txt", file_index / 100)
}

fn write_checkout(env: &BenchEnvironment, file_count: u64) -> Result<()> {
    (0..file_count).into_par_iter().try_for_each(|index| {
        let path = env.project_directory.join(format_file_path(index));
        write_lines(&path, [TextGenerator::new(index).generate_lines(20)])
    })?;
    commit_all_files(env)
}

pub fn write_large_checkout(env: &BenchEnvironment, scale: f64) -> Result<()> {
    write_checkout(env, scale_count(50_000, scale))
}

/// Reverts the work tree, and removes everything that `harness` has stored.
pub fn reset_checkout(env: &BenchEnvironment) -> Result<()> {
    remove_directory(&env.project_directory.join(".sessions"))?;
    remove_directory(&env.home_directory.join(".local"))?;
    env.remove_harness_cache()?;
    env.run_command("git checkout --quiet .")
}

/// Runs one session in which each turn changes another file, alternately by an edit and a command.
pub fn run_writing_turns(env: &BenchEnvironment, scale: f64) -> Result<()> {
    let turn_count = scale_count(500, scale);
    write_checkout(env, turn_count)?;
    for index in 0..turn_count {
        let path = format_file_path(index);
        let step = if index.is_multiple_of(2) {
            let first_line = TextGenerator::new(index).generate_line();
            Step::call_edit(&path, &first_line, &format!("edit-{index}"))
        } else {
            Step::call_bash(&format!("echo edit-{index} >> {path}"))
        };
        env.server.extend_script([step, Step::from_text("done")]);
    }
    let prompt = json!({"type": "user", "message": {"role": "user", "content": "edit"}});
    let prompts = (0..turn_count).map(|_| &prompt);
    write_lines(&env.directory.join("prompts.jsonl"), prompts)?;
    env.run_command(
        "harness -p --mode full --input-format stream-json --output-format stream-json --verbose \
         < ../prompts.jsonl",
    )?;
    let changed_file_count = count_changed_files(env)?;
    ensure!(
        changed_file_count == turn_count,
        "{turn_count} turns changed {changed_file_count} files"
    );
    Ok(())
}

/// Restores the session's changes, if a rewind has reverted them.
pub fn undo_rewind(env: &BenchEnvironment) -> Result<()> {
    if count_changed_files(env)? == 0 {
        env.run_command("harness rewind latest --undo --files --yes")?;
    }
    ensure!(count_changed_files(env)? > 0, "`--undo` changed no file");
    Ok(())
}

fn count_changed_files(env: &BenchEnvironment) -> Result<u64> {
    let output = env.read_output("git diff --name-only")?;
    Ok(String::from_utf8_lossy(&output).lines().count() as u64)
}
