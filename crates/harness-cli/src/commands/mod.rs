//! The subcommands, one per file.

mod acp;
pub mod ask;
mod backup;
mod bisect;
mod blame;
mod bootstrap;
mod claude_protocol;
mod completions;
mod correct;
mod diff;
mod doctor;
mod export;
mod handoff;
mod inspect;
mod list_commands;
mod man;
mod mcp;
mod mcp_add;
mod mcp_login;
mod mcp_serve;
mod models;
mod offline;
mod prune;
mod redact;
mod repair;
mod replay;
mod rerun;
mod restore;
mod resume;
mod rewind;
mod route;
mod say;
mod search;
mod session_compare;
mod session_delete;
mod session_export;
mod session_find;
mod session_fork;
mod session_import;
mod session_labels;
mod session_list;
mod session_pin;
mod session_pins;
mod session_prune;
mod session_rename;
mod session_retag;
mod session_selector_check;
mod session_show;
mod session_unlabel;
mod session_unpin;
mod sessions;
mod skills;
mod summary;
mod tools;
mod transcript;
mod transcript_show;
mod trust;
mod usage;
mod verify;

use harness_app::App;

use self::transcript::entries::{EntryCommand, run_entry_command};
use self::transcript::indexes::{IndexCommand, run_index_command};
use crate::args::config::ConfigArgs;
use crate::args::selection::{
    AnyAgentSessionArg, LabelArgs, ListLimitArgs, LocalSessionArg, SessionListLimitArgs,
};
use crate::command_error::CommandResult;
use crate::ui::Ui;

// `defer` builds only the arguments of the subcommand that runs, which shortens start-up.
#[derive(Debug, clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Run one turn and exit, or with no PROMPT open the prompt
    Ask(Box<ask::AskArgs>),
    /// Search the text of every agent's sessions
    Search(search::SearchArgs),
    /// Total the tokens and cost of every agent's sessions
    Usage(usage::UsageArgs),
    /// List the limits and prices of models, or update them
    Models(models::ModelsArgs),
    /// Show which prompts wrote a file, or each of its lines
    Blame(blame::BlameArgs),
    /// Apply this project's hooks, allow rules and other settings
    Trust(trust::TrustArgs),
    /// Check the provider, key, sandbox, git, settings and stores
    Doctor(Box<ConfigArgs>),
    /// Show what a session changed in the project's files
    Diff(diff::DiffArgs),
    /// Revert a session, and its files, to an earlier turn
    Rewind(rewind::RewindArgs),
    /// Find the first tool call after which a command fails
    Bisect(bisect::BisectArgs),
    /// Repeat a session's tool calls as a regression test
    Rerun(rerun::RerunArgs),
    /// Show what happened in a session, and who caused each action
    Replay(replay::ReplayArgs),
    /// Check that a session's log is complete and unmodified
    Verify(verify::VerifyArgs),
    /// Delete the sessions that have been idle for some time
    Prune(prune::PruneArgs),
    /// Summarize a session on one screen
    Inspect(AnyAgentSessionArg),
    /// List every agent's sessions, or print a digest of one
    #[command(subcommand)]
    Restore(restore::RestoreCommand),
    /// Write a session that Claude Code, Codex or pi can resume
    Handoff(handoff::HandoffArgs),
    /// Keep other agents' sessions, so that they survive deletion
    Backup(backup::BackupArgs),
    /// Print a session as Markdown, ATIF or OTLP, or all events as rows
    Export(export::ExportArgs),
    /// Install skills that let other agents restore sessions with harness
    #[command(subcommand)]
    Skills(skills::SkillsCommand),
    /// Add a message to a session, also while a turn runs in it
    Say(say::SayArgs),
    /// Record that a field of an event was wrong
    Correct(correct::CorrectArgs),
    /// Remove the text on stdin from a session
    Redact(LocalSessionArg),
    /// Manage MCP servers, or serve the sessions as one
    #[command(subcommand)]
    Mcp(mcp::McpCommand),
    /// Run as the agent of an editor, over the Agent Client Protocol
    Acp(Box<acp::AcpArgs>),
    /// Print completions for a shell
    Completions(completions::CompletionsArgs),
    /// Print the manual page
    Man(man::ManArgs),
    /// Start a session without a model: keywords select what runs
    Bootstrap(bootstrap::BootstrapArgs),
    /// Add a turn without a model; `ask -r` continues with one
    Resume(resume::ResumeArgs),
    /// Copy a session, and add a prompt to the copy
    SessionFork(session_fork::SessionForkArgs),
    /// Show what `bootstrap` would run for a prompt
    Route(route::RouteArgs),
    /// Count the commands and tools
    Summary,
    /// List the tools
    Tools,
    /// List the commands
    Commands,
    /// List the sessions, newest first
    Sessions(sessions::SessionsArgs),
    /// List the sessions with a prompt that contains some text
    SessionFind(session_find::SessionFindArgs),
    /// List the labelled sessions
    SessionLabels(ListLimitArgs),
    /// List the pinned sessions
    SessionPins(ListLimitArgs),
    /// Print a session: its prompts and usage
    SessionShow(SessionListLimitArgs),
    /// Print the prompts with their turn indexes
    TranscriptShow(SessionListLimitArgs),
    /// Print a whole session as one bundle
    SessionExport(AnyAgentSessionArg),
    /// Show which session a selector resolves to
    SessionSelectorCheck(LocalSessionArg),
    /// Compare the times and lengths of two sessions
    SessionCompare(session_compare::SessionCompareArgs),
    /// Set or replace a session's label
    SessionRename(LabelArgs),
    /// Replace a label with a different one
    SessionRetag(LabelArgs),
    /// Remove a session's label
    SessionUnlabel(LocalSessionArg),
    /// Protect a session from pruning
    SessionPin(LocalSessionArg),
    /// Let a session be pruned again
    SessionUnpin(LocalSessionArg),
    /// Store a bundle, or copy in another agent's session
    SessionImport(session_import::SessionImportArgs),
    /// Delete a session, pinned or not, or a kept copy
    SessionDelete(session_delete::SessionDeleteArgs),
    /// Delete all but the newest and the pinned sessions
    SessionPrune(session_prune::SessionPruneArgs),
    /// Rebuild a corrupt session from its log
    Repair(LocalSessionArg),
    #[command(flatten)]
    TranscriptEntries(EntryCommand),
    #[command(flatten)]
    TranscriptIndexes(IndexCommand),
}

/// Runs `command`.
pub fn run_command(
    ui: &Ui,
    app: &App,
    command: Command,
    build_root_command: fn() -> clap::Command,
) -> CommandResult {
    match command {
        Command::Ask(args) => ask::run_ask(ui, app, *args),
        Command::Search(args) => search::run_search(ui, app, &args),
        Command::Usage(args) => usage::run_usage(ui, app, &args),
        Command::Models(args) => models::run_models(ui, app, &args),
        Command::Blame(args) => blame::run_blame(ui, app, &args),
        Command::Doctor(args) => doctor::run_doctor(ui, app, *args),
        Command::Trust(args) => trust::run_trust(ui, app, &args),
        Command::Diff(args) => diff::run_diff(ui, app, &args),
        Command::Rewind(args) => rewind::run_rewind(ui, app, &args),
        Command::Bisect(args) => bisect::run_bisect(ui, app, &args),
        Command::Rerun(args) => rerun::run_rerun(ui, app, args),
        Command::Replay(args) => replay::run_replay(ui, app, &args),
        Command::Verify(args) => verify::run_verify(ui, app, &args),
        Command::Prune(args) => prune::run_prune(ui, app, &args),
        Command::Inspect(args) => inspect::run_inspect(ui, app, &args),
        Command::Restore(command) => restore::run_restore(ui, app, &command),
        Command::Handoff(args) => handoff::run_handoff(ui, app, &args),
        Command::Backup(args) => backup::run_backup(ui, app, &args),
        Command::Export(args) => export::run_export(ui, app, &args),
        Command::Skills(command) => skills::run_skills(ui, app, &command),
        Command::Say(args) => say::run_say(ui, app, args),
        Command::Correct(args) => correct::run_correct(ui, app, args),
        Command::Redact(args) => redact::run_redact(ui, app, &args),
        Command::Mcp(command) => mcp::run_mcp(ui, app, &command),
        Command::Acp(args) => acp::run_acp(app, *args),
        Command::Completions(args) => completions::run_completions(ui, build_root_command(), &args),
        Command::Man(args) => man::run_man(ui, build_root_command(), &args),
        Command::Bootstrap(args) => bootstrap::run_bootstrap(ui, app, &args),
        Command::Resume(args) => resume::run_resume(ui, app, &args),
        Command::SessionFork(args) => session_fork::run_session_fork(ui, app, &args),
        Command::Route(args) => route::run_route(ui, app, &args),
        Command::Summary => summary::run_summary(ui, app),
        Command::Tools => tools::run_tools(ui, app),
        Command::Commands => list_commands::run_list_commands(ui, app),
        Command::Sessions(args) => sessions::run_sessions(ui, app, &args),
        Command::SessionFind(args) => session_find::run_session_find(ui, app, &args),
        Command::SessionLabels(args) => session_labels::run_session_labels(ui, app, &args),
        Command::SessionPins(args) => session_pins::run_session_pins(ui, app, &args),
        Command::SessionShow(args) => session_show::run_session_show(ui, app, &args),
        Command::TranscriptShow(args) => transcript_show::run_transcript_show(ui, app, &args),
        Command::SessionExport(args) => session_export::run_session_export(ui, app, &args),
        Command::SessionSelectorCheck(args) => {
            session_selector_check::run_session_selector_check(ui, app, &args)
        }
        Command::SessionCompare(args) => session_compare::run_session_compare(ui, app, &args),
        Command::SessionRename(args) => session_rename::run_session_rename(ui, app, &args),
        Command::SessionRetag(args) => session_retag::run_session_retag(ui, app, &args),
        Command::SessionUnlabel(args) => session_unlabel::run_session_unlabel(ui, app, &args),
        Command::SessionPin(args) => session_pin::run_session_pin(ui, app, &args),
        Command::SessionUnpin(args) => session_unpin::run_session_unpin(ui, app, &args),
        Command::SessionImport(args) => session_import::run_session_import(ui, app, &args),
        Command::SessionDelete(args) => session_delete::run_session_delete(ui, app, &args),
        Command::SessionPrune(args) => session_prune::run_session_prune(ui, app, &args),
        Command::Repair(args) => repair::run_repair(ui, app, &args),
        Command::TranscriptEntries(command) => run_entry_command(ui, app, command),
        Command::TranscriptIndexes(command) => run_index_command(ui, app, command),
    }
}
