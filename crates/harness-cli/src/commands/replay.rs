//! `harness replay`: prints the events of a session, with the cause of each action.

use std::time::{Duration, Instant};

use harness_app::App;
use harness_app::operations::audit::{load_replay, report_corruption};
use harness_history::audit::{Replay, ReplayOptions, ReplayView, write_replay_json};

use crate::args::selection::AnyAgentSessionArg;
use crate::command_error::CommandResult;
use crate::exit_status::ExitStatus;
use crate::render::replay::follow::{FollowFormat, ReplayFollower};
use crate::render::replay::html::write_replay_page;
use crate::render::replay::text::write_replay_text;
use crate::ui::Ui;

const FOLLOW_POLL_INTERVAL: Duration = Duration::from_millis(200);
/// The pause between reloads is at least this multiple of the last reload's duration, so that
/// following a long session leaves the processor mostly idle.
const MIN_PAUSE_TO_RELOAD_RATIO: u32 = 4;

#[derive(Debug, clap::Args)]
pub struct ReplayArgs {
    #[command(flatten)]
    session: AnyAgentSessionArg,
    /// Only this user's messages, and the actions that they may have caused
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Do not apply corrections
    #[arg(long)]
    raw: bool,
    /// Keep printing while a turn is running
    #[arg(long)]
    follow: bool,
    /// Print one self-contained web page
    #[arg(long, conflicts_with = "follow")]
    html: bool,
}

impl ReplayArgs {
    fn to_options(&self) -> ReplayOptions {
        ReplayOptions {
            view: if self.raw {
                ReplayView::Raw
            } else {
                ReplayView::Corrected
            },
            user: self.user.clone(),
        }
    }
}

pub fn run_replay(ui: &Ui, app: &App, args: &ReplayArgs) -> CommandResult {
    let mut replay = load_replay(app, &args.session.selector, args.to_options(), ui)?;
    let masker = app.get_masker();
    if args.follow {
        replay = follow_replay(ui, app, args, replay)?;
    } else if args.html {
        ui.write_stdout(|stdout| write_replay_page(&replay, masker, stdout))?;
    } else if ui.is_json() {
        ui.write_json(|stdout| write_replay_json(&replay, masker, stdout))?;
    } else {
        ui.write_styled(|writer| {
            write_replay_text(&replay, masker, ui.get_stdout_width(), &mut |text| {
                writer.write_text(text)
            })
        })?;
    }
    report_corruption(&replay, ui);
    Ok(ExitStatus::from_success_flag(!replay.index.is_corrupt()))
}

/// Prints each new event until the session ends or stdout is closed. Returns the last replay.
fn follow_replay(
    ui: &Ui,
    app: &App,
    args: &ReplayArgs,
    mut replay: Replay,
) -> CommandResult<Replay> {
    // The user's selector, such as `latest`, could later resolve to another session.
    let location = replay.index.display_path.clone();
    let format = if ui.is_json() {
        FollowFormat::JsonLines
    } else {
        FollowFormat::Text
    };
    let mut follower = ReplayFollower::new(format, ui.get_stdout_width());
    let mut reload_duration = Duration::ZERO;
    loop {
        let is_session_open = replay.index.has_running_writer();
        let mut is_stdout_open = false;
        ui.write_styled(|writer| {
            follower.write_new_events(&replay, app.get_masker(), &mut |text| {
                writer.write_text(text)
            })?;
            writer.flush_output()?;
            is_stdout_open = true;
            Ok(())
        })?;
        if !is_session_open || !is_stdout_open {
            return Ok(replay);
        }
        std::thread::sleep(FOLLOW_POLL_INTERVAL.max(reload_duration * MIN_PAUSE_TO_RELOAD_RATIO));
        let reload_start = Instant::now();
        replay = load_replay(app, &location, args.to_options(), ui)?;
        reload_duration = reload_start.elapsed();
    }
}
