//! Detects the format of a file from its first bytes.

use image::ImageFormat;

/// The number of leading bytes that [`detect_format`] examines.
pub const SIGNATURE_BYTES: u64 = 12;

/// A kind of file that is attached to a message instead of being read as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MediaFormat {
    /// An image that [`prepare_image`](crate::prepare_image) can decode.
    Image,
    /// A PDF document.
    Pdf,
}

/// Returns the format of the file that starts with `bytes`.
pub fn detect_format(bytes: &[u8]) -> Option<MediaFormat> {
    if bytes.starts_with(b"%PDF-") {
        return Some(MediaFormat::Pdf);
    }
    detect_image_format(bytes).map(|_| MediaFormat::Image)
}

/// Unlike `image::guess_format`, this does not match a text that starts with `BM`.
pub fn detect_image_format(bytes: &[u8]) -> Option<ImageFormat> {
    match bytes {
        [0x89, b'P', b'N', b'G', ..] => Some(ImageFormat::Png),
        [0xFF, 0xD8, 0xFF, ..] => Some(ImageFormat::Jpeg),
        [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Some(ImageFormat::Gif),
        [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => Some(ImageFormat::Bmp),
        _ if bytes.starts_with(b"RIFF") && bytes.get(8..12) == Some(b"WEBP") => {
            Some(ImageFormat::WebP)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_audio_have_no_media_format() {
        for bytes in ["", "BMW service notes", "RIFF1234WAVE", "%PDF notes"] {
            assert_eq!(detect_format(bytes.as_bytes()), None, "{bytes}");
        }
    }
}
