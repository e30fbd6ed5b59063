//! Estimates the share of the context window that an attachment takes.

use harness_core::Attachment;

use crate::pdf::count_pdf_pages;

const TOKENS_PER_IMAGE: usize = 1600;
/// A provider gives the model both the text of a page and an image of it.
const TOKENS_PER_PAGE: usize = 2500;

/// Returns the approximate number of tokens of an image or a PDF.
pub fn estimate_tokens(attachment: &Attachment) -> usize {
    if attachment.is_pdf() {
        count_pdf_pages(&attachment.data).unwrap_or(1) as usize * TOKENS_PER_PAGE
    } else {
        TOKENS_PER_IMAGE
    }
}
