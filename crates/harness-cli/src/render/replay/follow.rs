//! Renders each event of a growing session once.

use std::collections::HashSet;
use std::io;

use harness_history::audit::{EventIdentity, Replay, write_event_json};
use harness_secrets::Masker;

use super::text::{EventRenderer, render_heading};
use crate::render::text::escape_json_control_characters;

/// The output format of `replay --follow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FollowFormat {
    /// Styled text that starts with the heading.
    Text,
    /// One JSON object for each event.
    JsonLines,
}

/// Remembers which events of a session have been rendered.
#[derive(Debug)]
pub struct ReplayFollower {
    format: FollowFormat,
    rendered_events: HashSet<EventIdentity>,
    renderer: EventRenderer,
}

impl ReplayFollower {
    pub fn new(format: FollowFormat, terminal_width: Option<usize>) -> Self {
        Self {
            format,
            rendered_events: HashSet::new(),
            renderer: EventRenderer::new(terminal_width),
        }
    }

    /// Passes to `write_styled` the text of each event in `replay` that no earlier call has rendered.
    pub fn write_new_events(
        &mut self,
        replay: &Replay,
        masker: &Masker,
        write_styled: &mut dyn FnMut(&str) -> io::Result<()>,
    ) -> io::Result<()> {
        if self.format == FollowFormat::Text && self.rendered_events.is_empty() {
            write_styled(&render_heading(replay))?;
        }
        replay.visit_events(masker, |mut event| {
            if !self.rendered_events.insert(event.read_identity()?) {
                return Ok(());
            }
            match self.format {
                FollowFormat::Text => write_styled(&self.renderer.render_event(&mut event)?),
                FollowFormat::JsonLines => {
                    let mut line = Vec::new();
                    write_event_json(&mut event, &mut line)?;
                    line.push(b'\n');
                    write_styled(&escape_json_control_characters(&String::from_utf8_lossy(
                        &line,
                    )))
                }
            }
        })
    }
}
