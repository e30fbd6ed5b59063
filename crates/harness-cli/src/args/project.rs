//! The global flags that select a project, a store and an author.

use std::path::PathBuf;

use harness_app::{AppOptions, parse_author};

#[derive(Debug, clap::Args)]
#[command(next_display_order = 100)]
#[group(skip)]
pub struct ProjectArgs {
    /// The project [default: the git work tree that contains the working directory]
    #[arg(long, global = true, value_name = "PATH")]
    repo: Option<PathBuf>,
    /// The session store [default: .sessions in the project]
    #[arg(long, global = true, value_name = "DIR")]
    store: Option<PathBuf>,
    /// Record this name as the author [default: your user name]
    #[arg(long = "as", global = true, value_name = "NAME", value_parser = parse_author)]
    author: Option<String>,
    /// The home directory of the other agent that is named [default: that agent's default]
    #[arg(long, global = true, value_name = "DIR")]
    home: Option<PathBuf>,
}

impl From<ProjectArgs> for AppOptions {
    fn from(args: ProjectArgs) -> Self {
        Self {
            project_root: args.repo,
            store_directory: args.store,
            author: args.author,
            agent_home: args.home,
            ..Self::default()
        }
    }
}
