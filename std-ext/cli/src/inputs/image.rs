//! PNG and JPEG images.

use super::file::{Kind, Target};
use super::options::{Background, Layout, List, PixelRange, Resize};
use super::{shape, values};
use anyhow::{Context, Result, bail, ensure};
use image::imageops::{self, FilterType};
use image::metadata::Orientation;
use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageFormat, ImageReader, RgbImage, Rgba};
use std::io::Cursor;
use tensorplan::{Array, Dim};
use zune_jpeg::JpegDecoder;
use zune_jpeg::zune_core::options::DecoderOptions;

/// Holds every image exactly: 8-bit levels are multiplied by 257.
type Pixels = ImageBuffer<Rgba<u16>, Vec<u16>>;

const FULL: f64 = u16::MAX as f64;
const MOST_PIXELS: u64 = 1 << 27;
/// The share of red, green and blue in grey, by ITU-R BT.601.
const LUMA: [f64; 3] = [0.299, 0.587, 0.114];

/// How an image lies in a port.
#[derive(Clone, Copy, PartialEq)]
struct Frame {
    layout: Layout,
    channels: usize,
    size: (u32, u32),
}

pub fn read(bytes: &[u8], kind: Kind, target: &Target) -> Result<Array> {
    let options = &target.options.image;
    let image =
        decode(bytes, kind, target).context("the image is truncated, damaged or too large")?;
    let &PixelRange { black, white } = target.option(&options.pixel_range).context(
        "a model does not record how its pixels are scaled; \
         pass what black and white become, such as --pixel-range 0..1, -1..1 or 0..255",
    )?;
    let has_color = image.color().has_color() && !target.options.mono;
    let mut pixels = image.into_rgba16();
    let frame = Frame::of(target, pixels.dimensions(), if has_color { 3 } else { 1 })?;
    let Frame {
        layout,
        channels,
        size: (width, height),
    } = frame;
    let is_grey = |&Rgba([red, green, blue, _]): &Rgba<u16>| red == green && green == blue;
    ensure!(
        channels >= 3 || target.options.mono || pixels.pixels().all(is_grey),
        "{target}, but the image is in colour; pass --mono to mix it to grey"
    );
    if channels % 2 == 1 {
        flatten(&mut pixels, options.background)?;
    }
    let pixels = resize(pixels, frame.size, target)?;

    let per_channel = |name, given, default| match target.option(given) {
        None => Ok(vec![default; channels]),
        Some(List(numbers)) if numbers.len() == 1 => Ok(numbers.repeat(channels)),
        Some(List(numbers)) if numbers.len() == channels => Ok(numbers.clone()),
        Some(List(numbers)) => bail!(
            "{name} has {} numbers, for {channels} channels",
            numbers.len()
        ),
    };
    let mean = per_channel("--mean", &options.mean, 0.0)?;
    let deviation = per_channel("--std", &options.std, 1.0)?;
    ensure!(
        deviation.iter().all(|&each| each > 0.0),
        "--std must be above zero"
    );

    let (width, height) = (width as usize, height as usize);
    let (levels, area) = (pixels.as_raw().as_chunks().0, width * height);
    let value = |index: usize| {
        let (pixel, channel) = match layout {
            Layout::Nhwc => (index / channels, index % channels),
            Layout::Nchw => (index % area, index / area),
        };
        let [red, green, blue, alpha] = levels[pixel].map(f64::from);
        let level = match (channels, channel) {
            (2, 1) | (4, 3) => alpha,
            _ if target.options.mono => (LUMA[0] * red + LUMA[1] * green + LUMA[2] * blue).round(),
            _ if options.bgr => [blue, green, red][channel],
            _ => [red, green, blue][channel],
        };
        (black + (white - black) * level / FULL - mean[channel]) / deviation[channel]
    };
    values::from_signal(
        (0..area * channels).map(value),
        &frame.shape(target)?,
        target,
    )
}

/// The image as a viewer shows it, turned as its EXIF data says.
fn decode(bytes: &[u8], kind: Kind, target: &Target) -> Result<DynamicImage> {
    let check = |(width, height): (u32, u32)| {
        let is_small = u64::from(width) * u64::from(height) <= MOST_PIXELS;
        ensure!(
            is_small,
            "it has {width}×{height} pixels, and the limit is {MOST_PIXELS}"
        );
        Ok((width, height))
    };
    let (mut image, exif) = if kind == Kind::Png {
        let mut decoder =
            ImageReader::with_format(Cursor::new(bytes), ImageFormat::Png).into_decoder()?;
        check(decoder.dimensions())?;
        let exif = decoder.exif_metadata()?;
        (DynamicImage::from_decoder(decoder)?, exif)
    } else {
        // The `image` crate's JPEG decoder would fill a truncated file up with grey.
        // Stray bytes between headers, which cameras write, do no harm.
        let lenient = DecoderOptions::default().set_strict_mode(false);
        let mut decoder = JpegDecoder::new_with_options(Cursor::new(bytes), lenient);
        decoder.decode_headers()?;
        decoder.set_options(decoder.options().set_strict_mode(true));
        let info = decoder.info().context("it has no header")?;
        let (width, height) = check((info.width.into(), info.height.into()))?;
        let colors = RgbImage::from_raw(width, height, decoder.decode()?);
        let image = DynamicImage::from(colors.context("its colour space is unknown")?);
        let image = if info.components == 1 {
            image.into_luma8().into()
        } else {
            image
        };
        (image, decoder.exif().cloned())
    };
    let orientation = exif.and_then(|exif| Orientation::from_exif_chunk(&exif));
    if let Some(orientation) = orientation.filter(|&turn| turn != Orientation::NoTransforms) {
        target.note("turned upright, as its EXIF orientation says");
        image.apply_orientation(orientation);
    }
    Ok(image)
}

impl Frame {
    /// Open sizes are the image's own.
    fn of(target: &Target, size: (u32, u32), own_channels: usize) -> Result<Self> {
        let wanted = target.shape();
        let from_end = |back| {
            wanted
                .len()
                .checked_sub(back)
                .map_or(1.into(), |axis| wanted[axis].clone())
        };
        let [first, middle, last]: [Dim; 3] = [3, 2, 1].map(from_end);
        if first == 1 && last == size.0 as usize * size.1 as usize {
            return Ok(Self {
                layout: Layout::Nchw,
                channels: 1,
                size,
            });
        }
        let candidates = [
            (Layout::Nhwc, &last, &middle, &first),
            (Layout::Nchw, &first, &last, &middle),
        ];
        let chosen = target.options.image.layout;
        let rate = |(layout, channels, width, height): (Layout, &Dim, &Dim, &Dim)| {
            let is_named = channels
                .name()
                .is_some_and(|name| name.to_lowercase().contains("chan"));
            // The first of three axes is the batch unless something says otherwise.
            let is_batch = layout == Layout::Nchw && wanted.len() == 3 && !is_named;
            let count = channels
                .fixed()
                .unwrap_or(if is_batch { 1 } else { own_channels });
            let side = |wanted: &Dim, own| {
                wanted
                    .fixed()
                    .map_or(Some(own), |side| side.try_into().ok())
            };
            let frame = Self {
                layout,
                channels: count,
                size: (side(width, size.0)?, side(height, size.1)?),
            };
            let evidence = (channels.fixed().is_some() || is_named, frame.size == size);
            ((1..=4).contains(&count) && chosen.is_none_or(|chosen| chosen == layout))
                .then_some((evidence, frame))
        };
        match candidates.map(rate) {
            [Some((last, _)), Some((first, _))] if first == last => {
                bail!(
                    "{target}, so its channels could be last or first; pass --layout nhwc or nchw"
                )
            }
            rated => (rated
                .into_iter()
                .flatten()
                .max_by_key(|&(evidence, _)| evidence))
            .map(|(_, frame)| frame)
            .with_context(|| format!("{target}, which has no axis for an image's channels")),
        }
    }

    fn shape(self, target: &Target) -> Result<shape::Shape> {
        let (width, height) = (self.size.0 as usize, self.size.1 as usize);
        let sizes = match self.layout {
            Layout::Nhwc => [height, width, self.channels],
            Layout::Nchw if target.shape().last() == Some(&(height * width).into()) => {
                [self.channels, 1, height * width]
            }
            Layout::Nchw => [self.channels, height, width],
        };
        shape::fit_array(&sizes, target)
    }
}

/// Lays transparent pixels over the background.
fn flatten(pixels: &mut Pixels, background: Option<Background>) -> Result<()> {
    for Rgba([colors @ .., alpha]) in pixels.pixels_mut().filter(|pixel| pixel[3] < u16::MAX) {
        let behind = match background {
            Some(Background::Black) => 0.0,
            Some(Background::White) => FULL,
            Some(Background::None) => break,
            None => bail!(
                "the image has transparent pixels, and the model takes no alpha channel; \
                 pass --background white, black or none"
            ),
        };
        let opacity = f64::from(*alpha) / FULL;
        *colors =
            colors.map(|level| (behind + (f64::from(level) - behind) * opacity).round() as u16);
    }
    Ok(())
}

fn resize(pixels: Pixels, (width, height): (u32, u32), target: &Target) -> Result<Pixels> {
    let (own_width, own_height) = pixels.dimensions();
    ensure!(
        u64::from(width) * u64::from(height) <= MOST_PIXELS,
        "{target}, which is too large for an image"
    );
    let kept = match target.options.image.resize {
        _ if (own_width, own_height) == (width, height) => return Ok(pixels),
        Some(Resize::Stretch) => pixels,
        Some(Resize::Crop) => {
            let scale = (f64::from(own_width) / f64::from(width))
                .min(f64::from(own_height) / f64::from(height));
            let [kept_width, kept_height] =
                [width, height].map(|side| (f64::from(side) * scale).round().max(1.0) as u32);
            let (left, top) = ((own_width - kept_width) / 2, (own_height - kept_height) / 2);
            imageops::crop_imm(&pixels, left, top, kept_width, kept_height).to_image()
        }
        None => bail!(
            "{target}, an image {width} wide and {height} high, but this is {own_width} wide and \
             {own_height} high; pass --resize stretch or crop"
        ),
    };
    Ok(imageops::resize(&kept, width, height, FilterType::Triangle))
}
