//! Inputs in the project directory: skills, session stores and a small git repository.

use anyhow::Result;
use rayon::prelude::*;
use serde_json::{Value, json};

use super::text::{START_TIME_MS, TextGenerator, scale_count, write_lines};
use crate::environment::BenchEnvironment;

pub const SMALL_REPOSITORY_FILE_COUNT: u64 = 50;

pub fn write_skills(env: &BenchEnvironment, scale: f64) -> Result<()> {
    for index in 0..scale_count(200, scale) {
        let mut generator = TextGenerator::new(index);
        let description = generator.generate_line();
        let body = generator.generate_lines(50);
        let path = env
            .project_directory
            .join(format!(".claude/skills/s{index}/SKILL.md"));
        write_lines(
            &path,
            [format!("---\ndescription: {description}\n---\n{body}")],
        )?;
    }
    Ok(())
}

pub fn write_many_sessions(env: &BenchEnvironment, scale: f64) -> Result<()> {
    (0..scale_count(10_000, scale))
        .into_par_iter()
        .try_for_each(|index| write_session(env, &format!("{index:026}"), index, 20))
}

pub fn write_long_session(env: &BenchEnvironment, scale: f64) -> Result<()> {
    write_session(env, "long", 1, scale_count(100_000, scale))
}

/// Writes the two JSON files of a session, with no log. Session 0 has the label `x`.
fn write_session(
    env: &BenchEnvironment,
    id: &str,
    session_index: u64,
    turn_count: u64,
) -> Result<()> {
    let mut generator = TextGenerator::new(session_index);
    let prompts: Vec<_> = (0..turn_count)
        .map(|_| generator.generate_prompt(session_index))
        .collect();
    let entries = prompts
        .iter()
        .enumerate()
        .map(|(turn_index, prompt)| json!({"turn_index": turn_index, "prompt": prompt}))
        .collect();
    let timestamp_ms = START_TIME_MS + session_index;
    let write_document = |suffix: &str, key: &str, items: Value| {
        let mut document = json!({
            "session_id": id,
            "created_at_ms": timestamp_ms,
            "updated_at_ms": timestamp_ms,
            "label": (session_index == 0).then_some("x"),
        });
        document[key] = items;
        let path = env
            .project_directory
            .join(format!(".sessions/{id}{suffix}"));
        write_lines(&path, [format!("{document:#}")])
    };
    write_document(".json", "messages", prompts.into())?;
    write_document(".transcript.json", "entries", entries)
}

/// Writes the files `0.txt` to `49.txt`, and commits the project.
pub fn write_small_repository(env: &BenchEnvironment) -> Result<()> {
    for index in 0..SMALL_REPOSITORY_FILE_COUNT {
        let path = env.project_directory.join(format!("{index}.txt"));
        write_lines(&path, [TextGenerator::new(index).generate_lines(20)])?;
    }
    commit_all_files(env)
}

/// Creates a repository of the project's files. Their contents are packed, as in a clone.
pub fn commit_all_files(env: &BenchEnvironment) -> Result<()> {
    env.run_command("git init")?;
    env.run_command("git -c core.bigFileThreshold=1 add .")?;
    env.run_command("git -c user.name=a -c user.email=a@example.com -c gc.auto=0 commit -m all")
}
