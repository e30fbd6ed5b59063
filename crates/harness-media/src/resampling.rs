//! Scales images down with a Catmull-Rom filter.
//!
//! `image::imageops::resize` is several times slower, and allocates 16 bytes for each pixel of an
//! intermediate image. This code keeps one intermediate row, in loops that the compiler vectorizes.

use image::{DynamicImage, ImageBuffer};

use crate::raster::Dimensions;

/// The distance beyond which the filter is zero, in output pixels.
const FILTER_RADIUS: f32 = 2.0;

/// The input rows or columns that contribute to one of the output.
struct Kernel {
    start_index: usize,
    /// They sum to 1.
    weights: Vec<f32>,
}

/// Returns `pixels` scaled down to `size`, with 8 bits for each channel. Returns `None` only if
/// the number of samples does not match `size`.
pub fn resample_pixels(pixels: &DynamicImage, size: Dimensions) -> Option<DynamicImage> {
    let Dimensions { width, height } = size;
    let image = match pixels {
        DynamicImage::ImageLuma8(_) => {
            let samples = resample_channels::<1>(pixels, size);
            DynamicImage::ImageLuma8(ImageBuffer::from_raw(width, height, samples)?)
        }
        DynamicImage::ImageRgb8(_) => {
            let samples = resample_channels::<3>(pixels, size);
            DynamicImage::ImageRgb8(ImageBuffer::from_raw(width, height, samples)?)
        }
        DynamicImage::ImageRgba8(_) => {
            let samples = resample_channels::<4>(pixels, size);
            DynamicImage::ImageRgba8(ImageBuffer::from_raw(width, height, samples)?)
        }
        _ => return resample_pixels(&pixels.to_rgba8().into(), size),
    };
    Some(image)
}

/// Returns the samples of the scaled image. `pixels` has `CHANNEL_COUNT` bytes for each pixel.
fn resample_channels<const CHANNEL_COUNT: usize>(
    pixels: &DynamicImage,
    size: Dimensions,
) -> Vec<u8> {
    let row_length = pixels.width() as usize * CHANNEL_COUNT;
    let column_kernels = compute_kernels(pixels.width(), size.width);
    let mut row = vec![0.0; row_length];
    let mut samples =
        Vec::with_capacity(size.width as usize * size.height as usize * CHANNEL_COUNT);
    for row_kernel in compute_kernels(pixels.height(), size.height) {
        row.fill(0.0);
        let input_rows =
            pixels.as_bytes()[row_kernel.start_index * row_length..].chunks(row_length);
        for (input_row, weight) in input_rows.zip(row_kernel.weights) {
            for (sum, &sample) in row.iter_mut().zip(input_row) {
                *sum += weight * f32::from(sample);
            }
        }
        let (row_pixels, _) = row.as_chunks::<CHANNEL_COUNT>();
        for kernel in &column_kernels {
            // The initial value makes the conversion round to the nearest integer.
            let mut sums = [0.5; CHANNEL_COUNT];
            for (pixel, weight) in row_pixels[kernel.start_index..].iter().zip(&kernel.weights) {
                for (sum, sample) in sums.iter_mut().zip(pixel) {
                    *sum += weight * sample;
                }
            }
            samples.extend(sums.map(|sum| sum as u8));
        }
    }
    samples
}

/// Returns a kernel for each output index.
fn compute_kernels(input_length: u32, output_length: u32) -> Vec<Kernel> {
    let ratio = input_length as f32 / output_length as f32;
    let compute_kernel = |output_index: u32| {
        let center = (output_index as f32 + 0.5) * ratio;
        let start_index = (center - FILTER_RADIUS * ratio).round() as usize;
        let end_index = (center + FILTER_RADIUS * ratio).round() as usize;
        let mut weights: Vec<_> = (start_index..end_index.min(input_length as usize))
            .map(|index| evaluate_filter((index as f32 + 0.5 - center) / ratio))
            .collect();
        let weight_sum: f32 = weights.iter().sum();
        for weight in &mut weights {
            *weight /= weight_sum;
        }
        Kernel {
            start_index,
            weights,
        }
    };
    (0..output_length).map(compute_kernel).collect()
}

fn evaluate_filter(offset: f32) -> f32 {
    let distance = offset.abs();
    if distance < 1.0 {
        (1.5 * distance - 2.5) * distance * distance + 1.0
    } else if distance < FILTER_RADIUS {
        ((2.5 - 0.5 * distance) * distance - 4.0) * distance + 2.0
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use image::imageops::FilterType;
    use image::{Rgba, RgbaImage};

    use super::*;

    #[test]
    fn result_matches_the_image_crate() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20 {
            let noise = RgbaImage::from_fn(rng.u32(1..40), rng.u32(1..40), |_, _| {
                Rgba([(); 4].map(|()| rng.u8(..)))
            });
            let width = rng.u32(1..=noise.width());
            let height = rng.u32(1..=noise.height());
            let noise = DynamicImage::from(noise);
            for pixels in [
                noise.to_luma8().into(),
                noise.to_luma_alpha8().into(),
                noise.to_rgb8().into(),
                noise.to_rgb16().into(),
                noise,
            ] {
                let expected = pixels.resize_exact(width, height, FilterType::CatmullRom);
                let actual = resample_pixels(&pixels, Dimensions { width, height }).unwrap();
                assert_eq!((actual.width(), actual.height()), (width, height));
                for (left, right) in actual.into_rgba8().iter().zip(&*expected.into_rgba8()) {
                    assert!(left.abs_diff(*right) <= 1, "{:?}", pixels.color());
                }
            }
        }
    }
}
