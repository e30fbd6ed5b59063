//! The reasons that an image or a PDF cannot be sent to a model.

use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::raster::Dimensions;

/// An image or a PDF cannot be converted. The `Display` text includes that of the source.
#[derive(Debug, thiserror::Error)]
pub enum MediaError {
    /// The bytes do not start with the signature of a supported image format.
    #[error("the data is not a PNG, JPEG, GIF, WebP or BMP image")]
    UnknownImageFormat,
    /// The header declares more pixels than are decoded.
    #[error("the image has {dimensions} pixels, over the limit of {max_pixel_count} in total")]
    TooManyPixels {
        /// The dimensions in the header.
        dimensions: Dimensions,
        /// The limit on the width multiplied by the height.
        max_pixel_count: u64,
    },
    /// The image is truncated or corrupt.
    #[error("the image cannot be decoded: {0}")]
    InvalidImage(#[from] image::ImageError),
    /// The text of an attachment is not base64.
    #[error("the data is not base64: {0}")]
    InvalidBase64(#[from] base64::DecodeError),
    /// The smallest possible encoding exceeds the limit.
    #[error("the attachment has {encoded_bytes} bytes in base64, over the limit of {max_bytes}")]
    TooLarge {
        /// The size of the smallest encoding.
        encoded_bytes: usize,
        /// The limit.
        max_bytes: usize,
    },
    /// The PDF is truncated or corrupt.
    #[error("the PDF cannot be parsed: {0}")]
    InvalidPdf(#[from] lopdf::Error),
    /// The PDF cannot be decrypted with the empty password.
    #[error("the PDF is protected by a password")]
    EncryptedPdf,
    /// The PDF has an empty or unreadable page tree.
    #[error("the PDF has no pages")]
    EmptyPdf,
    /// A decoder panicked.
    #[error("the decoder failed on the data")]
    DecoderPanicked,
}

/// Runs `decode`, and converts a panic to an error, so that a malformed file cannot end a turn.
pub fn catch_decoder_panic<T>(
    decode: impl FnOnce() -> Result<T, MediaError>,
) -> Result<T, MediaError> {
    catch_unwind(AssertUnwindSafe(decode)).unwrap_or(Err(MediaError::DecoderPanicked))
}
