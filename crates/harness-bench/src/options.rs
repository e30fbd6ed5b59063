//! The command line.

use std::path::PathBuf;

use clap::Parser;

/// Time harness, and print the results as Markdown tables
#[derive(Parser)]
pub struct Options {
    /// The binary to time
    #[arg(value_name = "HARNESS")]
    pub harness_binary: PathBuf,
    /// The factors by which the input sizes are multiplied. Peers and goals apply to the last
    #[arg(long, value_delimiter = ',', default_value = "0.01,1")]
    pub scales: Vec<f64>,
    /// Measure only these tables, or their rows whose title contains TEXT. An empty TABLE is any table
    #[arg(long = "only", value_name = "TABLE[:TEXT]", value_delimiter = ',')]
    pub filters: Vec<RowFilter>,
    /// Also time the commands that do the same work as another row
    #[arg(long = "all")]
    pub includes_similar_cases: bool,
    /// Compare with this other build of harness, instead of with other programs
    #[arg(long, value_name = "BINARY")]
    pub baseline: Option<PathBuf>,
    /// Generate the inputs in this directory and keep them. A later run reuses the large ones
    #[arg(long = "keep", value_name = "DIR")]
    pub input_directory: Option<PathBuf>,
    /// Time nothing, and write the linker script that orders the binary's functions to FILE
    #[arg(long = "order-functions", value_name = "FILE")]
    pub linker_script_path: Option<PathBuf>,
}

/// One value of `--only`. An empty part matches everything.
#[derive(Clone)]
pub struct RowFilter {
    pub table_name: String,
    lowercase_text: String,
}

impl From<&str> for RowFilter {
    fn from(value: &str) -> Self {
        let (table_name, text) = value.split_once(':').unwrap_or((value, ""));
        Self {
            table_name: table_name.to_owned(),
            lowercase_text: text.to_lowercase(),
        }
    }
}

impl Options {
    pub fn is_row_selected(&self, table_name: &str, title: &str) -> bool {
        let lowercase_title = title.to_lowercase();
        let matches_row = |filter: &RowFilter| {
            (filter.table_name.is_empty() || filter.table_name == table_name)
                && lowercase_title.contains(&filter.lowercase_text)
        };
        self.filters.is_empty() || self.filters.iter().any(matches_row)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn filters_select_tables_and_rows() {
        let options = Options::parse_from(["bench", "h", "--only", "tree,agents:Step,:usage"]);
        assert!(options.is_row_selected("tree", "`diff`"));
        assert!(options.is_row_selected("agents", "A shell step"));
        assert!(options.is_row_selected("history", "`usage`"));
        assert!(!options.is_row_selected("agents", "One prompt"));
        assert!(!options.is_row_selected("turns", "A shell step"));
    }
}
