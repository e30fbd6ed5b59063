//! Converts untrusted images and PDFs to a form that model providers accept.
//!
//! Invariant: each conversion is a pure function of its input, so a request that repeats an
//! attachment repeats its bytes.

mod error;
#[doc(hidden)]
pub mod fixtures;
mod format;
mod metadata;
mod pdf;
mod raster;
mod resampling;
mod tokens;

pub use error::MediaError;
pub use format::{MediaFormat, SIGNATURE_BYTES, detect_format};
pub use pdf::{Pdf, count_pdf_pages};
pub use raster::{
    Dimensions, ImageBounds, PreparedImage, prepare_encoded_image, prepare_image, refit_image,
};
pub use tokens::estimate_tokens;
