//! Fits the stored images and PDFs of a conversation to the limits of an endpoint.
//!
//! Invariant: the form of an attachment does not depend on later messages, until the attachments
//! together exceed a limit on the request. Then enough of the oldest are omitted to free half of
//! each limit, so that many further requests again extend the previous one.

use std::borrow::Cow;
use std::collections::HashMap;

use harness_core::{Attachment, Message};
use harness_media::{ImageBounds, MediaError, count_pdf_pages, refit_image};

use crate::endpoint::Endpoint;

/// Anthropic's limit on the PDF pages in one request, which is the lowest of the presets.
const MAX_PAGE_COUNT: usize = 100;

/// What an endpoint accepts.
#[derive(Clone, Copy, Debug)]
pub struct MediaLimits {
    accepts_images: bool,
    accepts_pdfs: bool,
    bounds: ImageBounds,
    max_total: MediaSize,
}

impl MediaLimits {
    pub fn from_endpoint(endpoint: &Endpoint) -> Self {
        let profile = &endpoint.profile;
        let model_info = endpoint.model_info.as_ref();
        Self {
            accepts_images: model_info.is_none_or(|info| info.accepts_images),
            accepts_pdfs: endpoint.accepts_pdfs(),
            bounds: ImageBounds {
                max_side_pixels: profile.images.max_side_pixels,
                max_encoded_bytes: profile.images.max_base64_bytes,
            },
            max_total: MediaSize {
                attachment_count: profile.images.max_count,
                page_count: MAX_PAGE_COUNT,
                // The remainder is for the text.
                byte_count: profile.max_request_bytes / 5 * 4,
            },
        }
    }
}

impl Endpoint {
    /// Whether both the server and the model accept PDFs.
    pub fn accepts_pdfs(&self) -> bool {
        let model_info = self.model_info.as_ref();
        self.profile.accepts_pdfs && model_info.is_none_or(|info| info.accepts_pdfs)
    }
}

/// The quantities that a provider limits for each request.
#[derive(Clone, Copy, Debug, Default)]
struct MediaSize {
    attachment_count: usize,
    page_count: usize,
    byte_count: usize,
}

impl MediaSize {
    fn from_attachments(attachments: &[Adaptation]) -> Self {
        let mut total = Self::default();
        for attachment in attachments.iter().flatten() {
            total.attachment_count += 1;
            total.page_count += attachment.page_count;
            total.byte_count += attachment.byte_count;
        }
        total
    }

    /// Whether a quantity exceeds that of `limit` divided by `divisor`.
    fn exceeds_limit(self, limit: Self, divisor: usize) -> bool {
        self.attachment_count > limit.attachment_count / divisor
            || self.page_count > limit.page_count / divisor
            || self.byte_count > limit.byte_count / divisor
    }
}

/// An attachment that the endpoint accepts.
#[derive(Clone, Debug)]
struct AcceptedAttachment {
    /// `None` if the stored attachment is sent unchanged.
    replacement: Option<Attachment>,
    page_count: usize,
    byte_count: usize,
}

/// The error is the reason that the model receives in place of the attachment.
type Adaptation = Result<AcceptedAttachment, String>;

/// Scales, converts or omits attachments, and caches the results for the next request.
#[derive(Debug, Default)]
pub struct MediaAdapter {
    cache: HashMap<(blake3::Hash, ImageBounds), Adaptation>,
}

impl MediaAdapter {
    /// Returns `messages` with only attachments that satisfy `limits`, and a note for each other.
    pub fn adapt_messages<'a>(
        &mut self,
        messages: &'a [Message],
        limits: &MediaLimits,
    ) -> Cow<'a, [Message]> {
        let adaptations = self.list_adaptations(messages, limits);
        let is_unchanged = |adaptation: &Adaptation| {
            adaptation
                .as_ref()
                .is_ok_and(|accepted| accepted.replacement.is_none())
        };
        if adaptations.iter().all(is_unchanged) {
            return Cow::Borrowed(messages);
        }
        let mut adaptations = adaptations.into_iter();
        let mut messages = messages.to_vec();
        for message in &mut messages {
            apply_adaptations(message, &mut adaptations);
        }
        Cow::Owned(messages)
    }

    /// Returns one adaptation for each attachment, in order.
    fn list_adaptations(&mut self, messages: &[Message], limits: &MediaLimits) -> Vec<Adaptation> {
        // Entries that this request does not use are dropped, such as those before a compaction.
        let mut previous_cache = std::mem::take(&mut self.cache);
        let mut adaptations = Vec::new();
        let mut first_sent_index = 0;
        let mut first_unseen_index = 0;
        for message in messages {
            let (Message::User { images, .. } | Message::ToolResult { images, .. }) = message
            else {
                first_unseen_index = adaptations.len();
                continue;
            };
            for image in images {
                adaptations.push(if image.is_pdf() && !limits.accepts_pdfs {
                    Err("the model does not accept PDFs".into())
                } else if !image.is_pdf() && !limits.accepts_images {
                    Err("the model does not accept images".into())
                } else {
                    let key = (hash_attachment(image), limits.bounds);
                    let entry = self.cache.entry(key).or_insert_with(|| {
                        previous_cache.remove(&key).unwrap_or_else(|| {
                            adapt_attachment(image, limits.bounds)
                                .map_err(|error| error.to_string())
                        })
                    });
                    entry.clone()
                });
                first_sent_index += omit_oldest(
                    &mut adaptations[first_sent_index..],
                    first_unseen_index.saturating_sub(first_sent_index),
                    limits.max_total,
                );
            }
        }
        adaptations
    }
}

fn hash_attachment(image: &Attachment) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new();
    hasher.update(image.media_type.as_bytes());
    hasher.update(image.data.as_bytes());
    hasher.finalize()
}

fn adapt_attachment(
    image: &Attachment,
    bounds: ImageBounds,
) -> Result<AcceptedAttachment, MediaError> {
    let mut replacement = None;
    let mut page_count = 0;
    if image.is_pdf() {
        page_count = count_pdf_pages(&image.data)? as usize;
    } else {
        replacement = refit_image(image, bounds)?;
    }
    Ok(AcceptedAttachment {
        byte_count: replacement.as_ref().unwrap_or(image).data.len(),
        replacement,
        page_count,
    })
}

/// If `adaptations` exceed `max_total`, omits a prefix of them and returns its length. The model
/// has seen the first `seen_count`, and any other is omitted only if that is unavoidable.
fn omit_oldest(adaptations: &mut [Adaptation], seen_count: usize, max_total: MediaSize) -> usize {
    if !MediaSize::from_attachments(adaptations).exceeds_limit(max_total, 1) {
        return 0;
    }
    for index in 0..adaptations.len() {
        let divisor = if index < seen_count { 2 } else { 1 };
        if !MediaSize::from_attachments(&adaptations[index..]).exceeds_limit(max_total, divisor) {
            return index;
        }
        if adaptations[index].is_ok() {
            adaptations[index] =
                Err("the request has too many attachments; read it again if needed".into());
        }
    }
    adaptations.len()
}

/// Consumes one item of `adaptations` for each attachment of `message`.
fn apply_adaptations(message: &mut Message, adaptations: &mut impl Iterator<Item = Adaptation>) {
    let (Message::User { text, images }
    | Message::ToolResult {
        output: text,
        images,
        ..
    }) = message
    else {
        return;
    };
    for (image, adaptation) in std::mem::take(images).into_iter().zip(adaptations) {
        match adaptation {
            Ok(accepted) => images.push(accepted.replacement.unwrap_or(image)),
            Err(reason) => *text += &format!("\n[An attachment was omitted: {reason}]"),
        }
    }
}

#[cfg(test)]
mod tests;
