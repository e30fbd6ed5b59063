//! Reads usage and the user's lines from an offset, so that their summaries can be cached.

use std::io;
use std::ops::ControlFlow;

use harness_session::{IncrementalReader, SessionDescriptor, UsageCheckpoint, UsageIncrement};

use crate::emitter::RecordEmitter;
use crate::files::{ReadOutcome, visit_blocks};
use crate::formats::format::{LineContent, SessionFormat};
use crate::lines::take_selected_line;
use crate::window::{Window, create_marker_filter};

/// Only a format whose `incremental` is set returns cacheable results.
impl IncrementalReader for SessionFormat {
    fn read_usage_increment(
        &self,
        descriptor: &SessionDescriptor,
        checkpoint: Option<UsageCheckpoint<'_>>,
        saves_state: bool,
    ) -> UsageIncrement {
        let window = Window {
            start_offset: checkpoint.map_or(0, |checkpoint| checkpoint.offset),
            filter: Some(&create_marker_filter(self.usage_markers)),
            is_usage_only: true,
            ..Window::FULL_FILE
        };
        let mut sink = drop;
        let mut emitter = RecordEmitter::new(descriptor, window, &mut sink);
        // The state consists of the emitter's part, followed by the format's.
        let mut format_state: &[u8] = &[];
        if let Some(checkpoint) = checkpoint {
            let Ok((state, remaining_bytes)) = postcard::take_from_bytes(checkpoint.reader_state)
            else {
                return UsageIncrement::default();
            };
            emitter.restore_usage_state(state);
            format_state = remaining_bytes;
        }
        let new_format_state = match &self.incremental {
            Some(format) => (format.read_usage)(descriptor, &mut emitter, format_state),
            None => {
                (self.read_session)(descriptor, &mut emitter);
                None
            }
        };
        let is_cacheable = new_format_state.is_some();
        let reader_state = new_format_state
            .filter(|_| saves_state)
            .and_then(|format_state| {
                let mut bytes = postcard::to_vec(&emitter.save_usage_state()?).ok()?;
                bytes.extend(format_state);
                Some(bytes)
            });
        UsageIncrement {
            report: emitter.into_report(&descriptor.path),
            is_cacheable,
            reader_state,
        }
    }

    fn visit_user_lines(
        &self,
        descriptor: &SessionDescriptor,
        start_offset: u64,
        visit: &mut dyn FnMut(&[u8]),
    ) -> io::Result<()> {
        let format = self
            .incremental
            .as_ref()
            .ok_or(io::ErrorKind::Unsupported)?;
        let filter = create_marker_filter(format.user_text_markers);
        let window = Window {
            start_offset,
            ..Window::FULL_FILE
        };
        let read_outcome = visit_blocks(&descriptor.path, window, |mut block| {
            while let Some(line) = take_selected_line(&mut block, Some(&filter)) {
                match (format.classify_line)(line) {
                    LineContent::UserText => visit(line),
                    LineContent::ExternalHistory => return ControlFlow::Break(()),
                    LineContent::Other => {}
                }
            }
            ControlFlow::Continue(())
        })?;
        match read_outcome {
            ReadOutcome::EndOfFile => Ok(()),
            ReadOutcome::Stopped => Err(io::ErrorKind::Unsupported.into()),
        }
    }
}
