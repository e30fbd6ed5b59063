//! Measures the cases of one group at each scale, and formats them as a table.

use std::fs;
use std::path::Path;

use anyhow::Result;

use crate::case::{Case, CaseGroup, Reference};
use crate::environment::{BenchEnvironment, get_program, is_peer_available, remove_directory};
use crate::markdown::{format_goal, format_ratio, format_row};
use crate::measurement::Measurements;
use crate::options::Options;

/// Replaces the results of a case whose command has failed.
pub const FAILURE_CELL: &str = "**failed**";
/// This file exists once the input in its directory is complete.
const COMPLETION_MARKER: &str = "generated";
const BYTES_PER_MIB: f64 = 1024.0 * 1024.0;

struct CaseRow {
    case: &'static Case,
    /// By scale.
    results: Vec<Measurements>,
    comparison: Option<Comparison>,
    has_failed: bool,
}

struct Comparison {
    /// Names the reference, and gives its value.
    description: String,
    ratio: f64,
    max_ratio: Option<f64>,
}

/// Returns the table of the selected cases of `group`, if there are any.
pub fn measure_group(
    group: &CaseGroup,
    options: &Options,
    root_directory: &Path,
) -> Result<Option<String>> {
    let mut rows = Vec::new();
    for case in group.cases {
        let is_included = options.includes_similar_cases || !case.is_similar;
        if is_included && options.is_row_selected(group.name, &case.format_title()) {
            rows.push(CaseRow {
                case,
                results: Vec::new(),
                comparison: None,
                has_failed: false,
            });
        }
    }
    if rows.is_empty() {
        return Ok(None);
    }
    for (scale_index, &scale) in options.scales.iter().enumerate() {
        let env = prepare_input(group, scale, &options.harness_binary, root_directory)?;
        for row in rows.iter_mut().filter(|row| !row.has_failed) {
            let result = if scale_index + 1 < options.scales.len() {
                row.measure_alone(&env)
            } else if let Some(baseline) = &options.baseline {
                row.compare_with_baseline(&env, baseline)
            } else {
                row.compare_with_reference(&env)
            };
            if let Err(error) = result {
                eprintln!("error: {} at scale {scale}: {error:#}", group.name);
                row.has_failed = true;
                env.server.clear_script();
            }
        }
        if options.input_directory.is_none() {
            remove_directory(&env.directory)?;
        }
    }
    Ok(Some(format_table(group, &options.scales, &rows)))
}

/// Generates the input of `group`, unless an earlier run has left a reusable one.
fn prepare_input(
    group: &CaseGroup,
    scale: f64,
    harness_binary: &Path,
    root_directory: &Path,
) -> Result<BenchEnvironment> {
    let directory = root_directory.join(format!("{}-{scale}", group.name));
    let marker_path = directory.join(COMPLETION_MARKER);
    if group.is_input_reusable && marker_path.exists() {
        let env = BenchEnvironment::new(harness_binary, directory)?;
        env.remove_harness_cache()?;
        // Every listing would include the copies that `backup` has kept.
        remove_directory(
            &env.home_directory
                .join(".local/state/harness/kept-sessions"),
        )?;
        return Ok(env);
    }
    let env = BenchEnvironment::create_empty(harness_binary, directory)?;
    (group.generate_input)(&env, scale)?;
    fs::write(marker_path, "")?;
    env.sync_filesystem()?;
    Ok(env)
}

impl CaseRow {
    fn measure_alone(&mut self, env: &BenchEnvironment) -> Result<()> {
        let peer_command = None;
        let result = self.case.measure_case(env, peer_command)?;
        self.results.push(result.harness);
        Ok(())
    }

    fn compare_with_baseline(&mut self, env: &BenchEnvironment, baseline: &Path) -> Result<()> {
        let baseline_path = baseline.to_string_lossy();
        let program = shlex::try_quote(&baseline_path)?;
        let result = self.case.compare_with_baseline(env, &program)?;
        self.results.push(result.harness);
        self.comparison = result.peer.map(|baseline_result| Comparison {
            description: format!("baseline: {baseline_result}"),
            ratio: result.harness.compute_time_ratio(&baseline_result),
            max_ratio: None,
        });
        Ok(())
    }

    fn compare_with_reference(&mut self, env: &BenchEnvironment) -> Result<()> {
        let peer_command = match self.case.reference {
            Some(Reference::Peer(command)) if is_peer_available(get_program(command)) => {
                Some(command)
            }
            _ => None,
        };
        let result = self.case.measure_case(env, peer_command)?;
        let harness_result = result.harness;
        let create_comparison = |description, ratio| Comparison {
            description,
            ratio,
            max_ratio: self.case.max_ratio,
        };
        self.comparison = match self.case.reference {
            None => None,
            Some(Reference::Peer(command)) => result.peer.map(|peer_result| {
                let description = format!("`{}`: {peer_result}", get_peer_name(command));
                create_comparison(description, harness_result.compute_time_ratio(&peer_result))
            }),
            Some(Reference::FirstScale) => self.results.first().map(|first_result| {
                let ratio = harness_result.compute_time_ratio(first_result);
                create_comparison("Its time on the smaller input".to_owned(), ratio)
            }),
            Some(Reference::MemoryLimit(limit_mib)) => {
                let ratio = harness_result.peak_mib / limit_mib;
                Some(create_comparison(format!("{limit_mib} MiB"), ratio))
            }
            Some(Reference::FileSize(name)) => {
                let byte_count = fs::metadata(env.project_directory.join(name))?.len();
                let size_mib = byte_count as f64 / BYTES_PER_MIB;
                let description = format!("`{name}`: {size_mib:.0} MiB");
                Some(create_comparison(
                    description,
                    harness_result.peak_mib / size_mib,
                ))
            }
        };
        self.results.push(harness_result);
        Ok(())
    }
}

/// Returns the program of `command_line`, with its first argument if that is a subcommand or flag.
fn get_peer_name(command_line: &str) -> String {
    let word_count = match get_program(command_line) {
        "git" | "rg" => 2,
        _ => 1,
    };
    let words: Vec<_> = command_line.split(' ').take(word_count).collect();
    words.join(" ")
}

fn format_table(group: &CaseGroup, scales: &[f64], rows: &[CaseRow]) -> String {
    let has_comparisons = rows.iter().any(|row| row.comparison.is_some());
    let mut headings: Vec<_> = scales.iter().map(|scale| format!("{scale}×")).collect();
    let mut separator = format!("|---|{}", "--:|".repeat(scales.len()));
    if has_comparisons {
        headings.extend(["Compared with", "Ratio", "Goal"].map(str::to_owned));
        separator += "--:|--:|---|";
    }
    let mut lines = vec![
        format!("### `{}`: {}\n", group.name, group.input_description),
        format_row("Wall ms / CPU ms / MiB", &headings),
        separator,
    ];
    for row in rows {
        let mut cells: Vec<_> = row.results.iter().map(ToString::to_string).collect();
        if row.has_failed {
            cells.push(FAILURE_CELL.to_owned());
        }
        if let Some(comparison) = &row.comparison {
            cells.extend([
                comparison.description.clone(),
                format_ratio(comparison.ratio),
                format_goal(comparison.ratio, comparison.max_ratio),
            ]);
        }
        cells.resize(headings.len(), String::new());
        lines.push(format_row(&row.case.format_title(), cells));
    }
    lines.join("\n")
}
