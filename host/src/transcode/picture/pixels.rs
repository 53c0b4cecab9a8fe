//! A decoded picture, and the changes that are made to its pixels.

use std::fmt::Display;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::{U8, U8x3, U8x4};
use fast_image_resize::{FilterType, PixelTrait, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use image::{DynamicImage, GrayImage, ImageBuffer, Pixel, RgbImage};

use crate::transcode::bounds::Bounds;
use crate::transcode::error::Error;
use crate::transcode::reservation::Reservation;

/// Up to this opacity, of 255, a pixel can hardly be seen.
const FAINT: u8 = 25;

pub struct Picture {
    /// Grey, RGB or RGBA, with 8 bits to a sample. It is turned upright last, when it is smallest.
    pixels: DynamicImage,
    pub(super) orientation: Orientation,
    /// A pixel's height over its width. A fax's pixels are not square.
    pub(super) stretch: f64,
    pub(super) colour_profile: Option<Vec<u8>>,
    reservation: Option<Reservation>,
}

/// An upright picture, whose memory still counts against `limits.decoded`.
pub struct Upright {
    pub image: DynamicImage,
    _reservation: Option<Reservation>,
}

impl Upright {
    /// It must have been made [grey](Picture::grey).
    pub fn grey(&self) -> &GrayImage {
        self.image.as_luma8().expect("it has been made grey")
    }
}

impl Picture {
    pub fn new(pixels: DynamicImage, reservation: Option<Reservation>) -> Self {
        let pixels = match pixels.color() {
            colour if colour.has_alpha() => pixels.into_rgba8().into(),
            colour if colour.has_color() => pixels.into_rgb8().into(),
            _ => pixels.into_luma8().into(),
        };
        let orientation = Orientation::NoTransforms;
        Self { pixels, orientation, stretch: 1.0, colour_profile: None, reservation }
    }

    /// The width and height in square pixels, before it is turned.
    pub fn size(&self) -> (f64, f64) {
        (self.pixels.width().into(), f64::from(self.pixels.height()) * self.stretch)
    }

    pub fn is_upright(&self) -> bool {
        self.orientation == Orientation::NoTransforms
    }

    /// Turned as it is shown, and with square pixels.
    pub fn upright(mut self) -> Result<Self, Error> {
        let colour_profile = self.colour_profile.take();
        let Upright { image, _reservation: reservation } = self.scaled(1.0)?;
        Ok(Self { colour_profile, ..Self::new(image, reservation) })
    }

    pub fn pixels_mut(&mut self) -> &mut DynamicImage {
        &mut self.pixels
    }

    /// Whether its transparent pixels have a pattern, which a reader that ignores transparency would see.
    pub fn has_hidden_pixels(&self) -> bool {
        let (pixels, most) = (self.pixels.as_rgba8().into_iter(), self.unseen_opacity());
        let mut unseen = pixels.flat_map(ImageBuffer::pixels).filter(|it| it[3] <= most);
        unseen.next().is_some_and(|first| unseen.any(|it| it.0[..3] != first.0[..3]))
    }

    pub fn without_hidden_pixels(mut self) -> Self {
        let most = self.unseen_opacity();
        let pixels = self.pixels.as_mut_rgba8().into_iter().flat_map(ImageBuffer::pixels_mut);
        let mut unseen = pixels.filter(|it| it[3] <= most);
        if let Some(first) = unseen.next() {
            unseen.for_each(|it| it.0[..3].copy_from_slice(&first.0[..3]));
        }
        self
    }

    /// The highest at which a pixel counts as transparent. A few faint pixels are only a shape's soft edge.
    fn unseen_opacity(&self) -> u8 {
        let pixels = self.pixels.as_rgba8().into_iter().flat_map(ImageBuffer::pixels);
        let faint = pixels.clone().filter(|it| (1..=FAINT).contains(&it[3])).count();
        if faint * 20 > pixels.count() { FAINT } else { 0 }
    }

    /// Puts white behind what is transparent.
    pub fn flattened(self) -> Self {
        self.on(255)
    }

    /// The same with white, grey or black, whichever hides the fewest pixels.
    pub fn flattened_with_contrast(self) -> Self {
        let mut counts = [0_usize; 3];
        for pixel in
            self.pixels.as_rgba8().into_iter().flat_map(ImageBuffer::pixels).filter(|it| it[3] > 0)
        {
            counts[2 - usize::from(pixel.to_luma()[0]) / 86] += 1;
        }
        let rarest = (0..3).min_by_key(|shade| counts[*shade]).unwrap_or_default();
        self.on([255, 128, 0][rarest])
    }

    fn on(self, background: u16) -> Self {
        let DynamicImage::ImageRgba8(image) = self.pixels else { return self };
        let flat: RgbImage = in_place(image, |[red, green, blue, alpha]| {
            let alpha = u16::from(alpha);
            [red, green, blue]
                .map(|it| (u16::from(it) * alpha + background * (255 - alpha)).div_ceil(255) as u8)
        });
        Self { pixels: flat.into(), ..self }
    }

    pub fn grey(self) -> Self {
        let flat = self.flattened();
        let DynamicImage::ImageRgb8(image) = flat.pixels else { return flat };
        let grey: GrayImage = in_place(image, |colour: [u8; 3]| {
            let [red, green, blue] = colour.map(u32::from);
            [((2126 * red + 7152 * green + 722 * blue) / 10_000) as u8]
        });
        Self { pixels: grey.into(), ..flat }
    }

    /// Upright, with its sides multiplied by `scale`.
    pub fn scaled(self, scale: f64) -> Result<Upright, Error> {
        let side = |length: f64| ((length * scale).round() as u32).max(1);
        let (width, height) = (side(self.size().0), side(self.size().1));
        let mut image = self.pixels;
        if (width, height) != (image.width(), image.height()) {
            image = resized(&image, width, height)?;
        }
        image.apply_orientation(self.orientation);
        Ok(Upright { image, _reservation: self.reservation })
    }

    /// Upright, and squeezed into a square.
    #[cfg(feature = "models")]
    pub fn square(&self, side: u32) -> Result<RgbImage, Error> {
        let mut image = resized(&self.pixels, side, side)?;
        image.apply_orientation(self.orientation);
        Ok(image.into_rgb8())
    }
}

/// Maps each pixel to one with fewer channels, without a second buffer.
fn in_place<A, B, const FROM: usize, const TO: usize>(
    image: ImageBuffer<A, Vec<u8>>,
    map: impl Fn([u8; FROM]) -> [u8; TO],
) -> ImageBuffer<B, Vec<u8>>
where
    A: Pixel<Subpixel = u8>,
    B: Pixel<Subpixel = u8>,
{
    let ((width, height), mut samples) = (image.dimensions(), image.into_raw());
    let pixels = samples.len() / FROM;
    for index in 0..pixels {
        let mapped = map(samples.as_chunks().0[index]);
        samples.as_chunks_mut().0[index] = mapped;
    }
    samples.truncate(pixels * TO);
    ImageBuffer::from_raw(width, height, samples).expect("it has a value for each pixel")
}

fn resized(image: &DynamicImage, width: u32, height: u32) -> Result<DynamicImage, Error> {
    fn resize<Fast: PixelTrait, P: Pixel<Subpixel = u8>>(
        from: &ImageBuffer<P, Vec<u8>>,
        width: u32,
        height: u32,
    ) -> anyhow::Result<ImageBuffer<P, Vec<u8>>> {
        let mut to = ImageBuffer::new(width, height);
        let filter =
            ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::CatmullRom));
        Resizer::new().resize_typed(
            &TypedImageRef::<Fast>::from_buffer(from.width(), from.height(), from)?,
            &mut TypedImage::<Fast>::from_buffer(width, height, &mut to)?,
            &filter,
        )?;
        Ok(to)
    }
    Ok(match image {
        DynamicImage::ImageLuma8(grey) => resize::<U8, _>(grey, width, height)?.into(),
        DynamicImage::ImageRgb8(colour) => resize::<U8x3, _>(colour, width, height)?.into(),
        DynamicImage::ImageRgba8(colour) => resize::<U8x4, _>(colour, width, height)?.into(),
        _ => unreachable!("a picture is made in one of these three forms"),
    })
}

pub fn check_pixels(width: u32, height: u32, bounds: &Bounds) -> Result<u64, Error> {
    let (pixels, most) = (u64::from(width) * u64::from(height), bounds.image_pixels);
    match pixels {
        0 => Err(corrupt("it has no pixels")),
        _ if pixels <= most => Ok(pixels),
        _ => Err(Error::OverLimit(format!(
            "the image is {width}×{height}, which passes the limit of {most} pixels (limits.image_pixels)"
        ))),
    }
}

pub(super) fn corrupt(cause: impl Display) -> Error {
    Error::Unreadable(format!("cannot decode the image: {cause}"))
}
