//! Starts, monitors and stops child processes.

pub mod job;
pub mod job_output;
pub mod job_table;
pub mod runner;
pub mod temp_directory;
pub mod terminal_filter;
pub mod watchdog;
