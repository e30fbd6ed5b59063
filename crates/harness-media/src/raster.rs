//! Converts an image to an upright PNG or JPEG within given bounds. Every provider that accepts
//! images accepts those two formats.

use std::borrow::Cow;
use std::fmt;
use std::io::Cursor;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};
use harness_core::Attachment;
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{self, PngEncoder};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageFormat, ImageReader, Rgb, RgbImage};

use crate::error::{MediaError, catch_decoder_panic};
use crate::format::detect_image_format;
use crate::metadata::strip_metadata;
use crate::resampling::resample_pixels;

/// It is checked before decoding, and limits the decoded pixels to 512 MiB.
const MAX_PIXEL_COUNT: u64 = 64 << 20;
/// From this ratio on, pixels are averaged. That distorts text at ratios near 1, but needs no
/// memory for filter weights, which grows with the longest side.
const MAX_RESAMPLING_RATIO: u32 = 8;
const JPEG_QUALITY: u8 = 85;
/// Higher levels take much longer, and reduce a screenshot by only a few percent.
const PNG_COMPRESSION_LEVEL: u8 = 3;

/// The limits that a prepared image satisfies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ImageBounds {
    /// The maximum width and height, in pixels.
    pub max_side_pixels: u32,
    /// The maximum size in base64, in bytes.
    pub max_encoded_bytes: usize,
}

impl ImageBounds {
    /// The bounds of an image in a session log, which any model may continue. They are Anthropic's
    /// limits for a request with many images, so an image never changes when another one is added.
    pub const STORED: Self = Self {
        max_side_pixels: 2000,
        max_encoded_bytes: 5_000_000,
    };
}

/// The size of an image, in pixels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dimensions {
    /// The number of columns.
    pub width: u32,
    /// The number of rows.
    pub height: u32,
}

impl Dimensions {
    fn from_pixels(pixels: &DynamicImage) -> Self {
        Self {
            width: pixels.width(),
            height: pixels.height(),
        }
    }

    fn get_longest_side(self) -> u32 {
        self.width.max(self.height)
    }
}

impl fmt::Display for Dimensions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}x{}", self.width, self.height)
    }
}

/// The result of [`prepare_image`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreparedImage {
    /// The attachment.
    pub image: Attachment,
    /// The size of `image`.
    pub dimensions: Dimensions,
    /// The size of the input, after its rotation.
    pub original_dimensions: Dimensions,
}

impl PreparedImage {
    /// Whether the image is smaller than its input.
    pub fn is_scaled(&self) -> bool {
        self.dimensions != self.original_dimensions
    }
}

/// Writes the type and the size. It includes the original size of a scaled image, from which a
/// model can compute coordinates.
impl fmt::Display for PreparedImage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}, {}", self.image.media_type, self.dimensions)?;
        if self.is_scaled() {
            write!(formatter, ", scaled from {}", self.original_dimensions)?;
        }
        Ok(())
    }
}

/// Decodes the image file `bytes`, removes its metadata, and converts it unless it already
/// satisfies `bounds`. Only the first frame of an animation is retained.
pub fn prepare_image(bytes: &[u8], bounds: ImageBounds) -> Result<PreparedImage, MediaError> {
    catch_decoder_panic(|| {
        let source = SourceImage::from_bytes(bytes)?;
        let format = source.format;
        let is_acceptable = source.satisfies_bounds(bounds);
        // An acceptable image is decoded too, because a provider would reject a corrupt one.
        let pixels = source.decode_pixels()?;
        let Some(stripped_bytes) = strip_metadata(bytes, format).filter(|_| is_acceptable) else {
            return encode_within_bounds(&pixels, format, bounds);
        };
        let dimensions = Dimensions::from_pixels(&pixels);
        Ok(PreparedImage {
            image: create_attachment(&stripped_bytes, format),
            dimensions,
            original_dimensions: dimensions,
        })
    })
}

/// Like [`prepare_image`], for base64 `data` that may have line breaks and may lack padding.
pub fn prepare_encoded_image(data: &str, bounds: ImageBounds) -> Result<PreparedImage, MediaError> {
    let mut symbols = data.as_bytes().to_vec();
    symbols.retain(|symbol| !symbol.is_ascii_whitespace() && *symbol != b'=');
    prepare_image(&BASE64_STANDARD_NO_PAD.decode(symbols)?, bounds)
}

/// Returns the replacement for a stored `image`, or `None` if it satisfies `bounds`, has the
/// declared type and has no metadata.
pub fn refit_image(
    image: &Attachment,
    bounds: ImageBounds,
) -> Result<Option<Attachment>, MediaError> {
    let bytes = BASE64_STANDARD.decode(&image.data)?;
    let is_acceptable = catch_decoder_panic(|| {
        let source = SourceImage::from_bytes(&bytes)?;
        Ok(source.satisfies_bounds(bounds)
            && source.format.to_mime_type() == image.media_type
            && strip_metadata(&bytes, source.format)
                .is_some_and(|stripped_bytes| stripped_bytes == bytes))
    })?;
    if is_acceptable {
        return Ok(None);
    }
    Ok(Some(prepare_image(&bytes, bounds)?.image))
}

/// An image file whose header has been parsed.
struct SourceImage<'a> {
    decoder: Box<dyn ImageDecoder + 'a>,
    format: ImageFormat,
    dimensions: Dimensions,
    orientation: Orientation,
    byte_count: usize,
}

impl<'a> SourceImage<'a> {
    fn from_bytes(bytes: &'a [u8]) -> Result<Self, MediaError> {
        let format = detect_image_format(bytes).ok_or(MediaError::UnknownImageFormat)?;
        let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder()?;
        let (width, height) = decoder.dimensions();
        let dimensions = Dimensions { width, height };
        if u64::from(width) * u64::from(height) > MAX_PIXEL_COUNT {
            return Err(MediaError::TooManyPixels {
                dimensions,
                max_pixel_count: MAX_PIXEL_COUNT,
            });
        }
        Ok(Self {
            orientation: decoder.orientation().unwrap_or(Orientation::NoTransforms),
            decoder: Box::new(decoder),
            format,
            dimensions,
            byte_count: bytes.len(),
        })
    }

    fn satisfies_bounds(&self, bounds: ImageBounds) -> bool {
        matches!(self.format, ImageFormat::Png | ImageFormat::Jpeg)
            && self.orientation == Orientation::NoTransforms
            && self.dimensions.get_longest_side() <= bounds.max_side_pixels
            && get_base64_length(self.byte_count) <= bounds.max_encoded_bytes
    }

    fn decode_pixels(self) -> Result<DynamicImage, MediaError> {
        let mut pixels = DynamicImage::from_decoder(self.decoder)?;
        pixels.apply_orientation(self.orientation);
        Ok(pixels)
    }
}

pub fn get_base64_length(byte_count: usize) -> usize {
    byte_count.div_ceil(3) * 4
}

fn create_attachment(bytes: &[u8], format: ImageFormat) -> Attachment {
    Attachment {
        media_type: format.to_mime_type().into(),
        data: BASE64_STANDARD.encode(bytes),
    }
}

/// Prefers PNG, which keeps text sharp, then JPEG, and then a smaller size.
fn encode_within_bounds(
    pixels: &DynamicImage,
    source_format: ImageFormat,
    bounds: ImageBounds,
) -> Result<PreparedImage, MediaError> {
    let original_dimensions = Dimensions::from_pixels(pixels);
    let mut side_pixels = original_dimensions
        .get_longest_side()
        .min(bounds.max_side_pixels);
    let mut scaled_pixels = scale_pixels(pixels, side_pixels);
    let mut format = match source_format {
        ImageFormat::Jpeg => ImageFormat::Jpeg,
        _ => ImageFormat::Png,
    };
    loop {
        let bytes = encode_pixels(&scaled_pixels, format)?;
        let encoded_bytes = get_base64_length(bytes.len());
        if encoded_bytes <= bounds.max_encoded_bytes {
            return Ok(PreparedImage {
                image: create_attachment(&bytes, format),
                dimensions: Dimensions::from_pixels(&scaled_pixels),
                original_dimensions,
            });
        }
        if format == ImageFormat::Png {
            format = ImageFormat::Jpeg;
        } else if side_pixels > 1 {
            side_pixels = side_pixels * 3 / 4;
            scaled_pixels = scale_pixels(pixels, side_pixels);
        } else {
            return Err(MediaError::TooLarge {
                encoded_bytes,
                max_bytes: bounds.max_encoded_bytes,
            });
        }
    }
}

/// Scales `pixels` to a longest side of `side_pixels`. The other side has at least one pixel.
fn scale_pixels(pixels: &DynamicImage, side_pixels: u32) -> Cow<'_, DynamicImage> {
    let longest_side = Dimensions::from_pixels(pixels).get_longest_side();
    if longest_side == side_pixels {
        return Cow::Borrowed(pixels);
    }
    let ratio = f64::from(side_pixels) / f64::from(longest_side);
    let scale_side = |side: u32| ((f64::from(side) * ratio).round() as u32).max(1);
    let size = Dimensions {
        width: scale_side(pixels.width()),
        height: scale_side(pixels.height()),
    };
    if longest_side / MAX_RESAMPLING_RATIO < side_pixels
        && let Some(scaled_pixels) = resample_pixels(pixels, size)
    {
        return Cow::Owned(scaled_pixels);
    }
    Cow::Owned(pixels.thumbnail_exact(size.width, size.height))
}

fn encode_pixels(pixels: &DynamicImage, format: ImageFormat) -> Result<Vec<u8>, MediaError> {
    let mut bytes = Vec::new();
    if format == ImageFormat::Png {
        pixels.write_with_encoder(PngEncoder::new_with_quality(
            &mut bytes,
            png::CompressionType::Level(PNG_COMPRESSION_LEVEL),
            png::FilterType::Adaptive,
        ))?;
    } else {
        let encoder = JpegEncoder::new_with_quality(&mut bytes, JPEG_QUALITY);
        match pixels.as_rgb8() {
            Some(opaque_pixels) => opaque_pixels.write_with_encoder(encoder)?,
            None => flatten_transparency(pixels).write_with_encoder(encoder)?,
        }
    }
    Ok(bytes)
}

/// Composites `pixels` over white, because JPEG has no alpha channel.
fn flatten_transparency(pixels: &DynamicImage) -> RgbImage {
    let rgba_pixels = pixels.to_rgba8();
    RgbImage::from_fn(pixels.width(), pixels.height(), |column, row| {
        let [red, green, blue, alpha] = rgba_pixels.get_pixel(column, row).0;
        Rgb([red, green, blue]
            .map(|channel| 255 - (u16::from(255 - channel) * u16::from(alpha) / 255) as u8))
    })
}

#[cfg(test)]
mod tests;
