//! Times `harness` as a complete process, and compares it with the other tools on `PATH`.

mod agent_comparison;
mod agent_profiles;
mod case;
mod environment;
mod function_order;
mod group_table;
mod groups;
mod inputs;
mod interface_comparison;
mod markdown;
mod measurement;
mod metric;
mod options;
mod prompt_latency;
mod prompt_process;
mod protocol_client;
mod sdk_comparison;
mod workloads;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::group_table::FAILURE_CELL;
use crate::groups::GROUPS;
use crate::options::Options;

fn main() -> Result<()> {
    let mut options = Options::parse();
    options.harness_binary = options.harness_binary.canonicalize()?;
    if let Some(baseline) = &mut options.baseline {
        *baseline = baseline.canonicalize()?;
    }
    validate_table_names(&options)?;
    if !environment::is_offline() {
        eprintln!("warning: other programs are skipped, because the network is reachable");
    }
    let temp_dir = tempfile::tempdir()?;
    let root_directory = std::path::absolute(
        options
            .input_directory
            .as_deref()
            .unwrap_or(temp_dir.path()),
    )?;
    if let Some(path) = &options.linker_script_path {
        let script =
            function_order::generate_linker_script(&options.harness_binary, &root_directory)?;
        return Ok(std::fs::write(path, script)?);
    }

    let mut is_complete = true;
    let mut print_table = |name: &str, measure_table: &dyn Fn() -> Result<Option<String>>| {
        let start_time = Instant::now();
        match measure_table() {
            Ok(None) => {}
            Ok(Some(table)) => {
                println!("{table}\n");
                eprintln!("{name} took {} s", start_time.elapsed().as_secs());
                is_complete &= !table.contains(FAILURE_CELL);
            }
            Err(error) => {
                eprintln!("error: {name}: {error:#}");
                is_complete = false;
            }
        }
    };
    // These run first, because the disk stays slow for some time after large inputs are deleted.
    print_table(agent_comparison::TABLE_NAME, &|| {
        agent_comparison::compare_agents(&options, &root_directory)
    });
    print_table(interface_comparison::TABLE_NAME, &|| {
        interface_comparison::compare_interfaces(&options, &root_directory)
    });
    print_table(prompt_latency::TABLE_NAME, &|| {
        prompt_latency::measure_prompt(&options, &root_directory)
    });
    for group in GROUPS {
        print_table(group.name, &|| {
            group_table::measure_group(group, &options, &root_directory)
        });
    }
    ensure!(is_complete, "some measurements failed");
    Ok(())
}

fn validate_table_names(options: &Options) -> Result<()> {
    let mut table_names = vec![
        agent_comparison::TABLE_NAME,
        interface_comparison::TABLE_NAME,
        prompt_latency::TABLE_NAME,
    ];
    table_names.extend(GROUPS.iter().map(|group| group.name));
    for filter in &options.filters {
        let name = filter.table_name.as_str();
        ensure!(
            name.is_empty() || table_names.contains(&name),
            "--only: no table is named `{name}`; expected one of {}",
            table_names.join(", ")
        );
    }
    Ok(())
}
