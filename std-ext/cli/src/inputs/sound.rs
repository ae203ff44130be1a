//! WAV files.

use super::file::Target;
use super::options::Meaning;
use super::{shape, values};
use anyhow::{Context, Result, ensure};
use std::io::{Cursor, ErrorKind};
use symphonia::core::errors::Error;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::MediaSourceStream;
use symphonia::default::{formats::WavReader, get_codecs};
use tensorplan::{Array, Scalar};

struct Sound {
    rate: u32,
    /// Each channel's samples, with full scale at ±1.
    channels: Vec<Vec<f64>>,
}

pub fn read(bytes: &[u8], target: &Target) -> Result<Array> {
    let options = &target.options.sound;
    let Sound { rate, mut channels } = decode(bytes).context("the sound cannot be decoded")?;
    let &full_scale = target.option(&options.full_scale).context(
        "a model does not record how its samples are scaled; \
         pass what the loudest becomes, such as --full-scale 1 or 32768",
    )?;
    match options.sample_rate {
        Some(wanted) => ensure!(
            rate == wanted,
            "it is sampled at {rate} Hz, not {wanted}; resample it first"
        ),
        None => target.note(format_args!("read at its own rate, {rate} Hz")),
    }
    let (count, own_length, wanted) = (channels.len(), channels[0].len(), target.shape());
    // Time is the longest axis, and an open one is longer than any.
    let sizes = wanted.iter().filter_map(|size| size.fixed());
    let is_open = wanted
        .iter()
        .skip(usize::from(wanted.len() > 1))
        .any(|size| size.fixed().is_none());
    let longest = sizes.max().filter(|_| options.pad_or_trim && !is_open);
    let length = longest.unwrap_or(own_length);

    let has_axis = wanted.iter().any(|size| *size == count);
    if target.options.mono || !has_axis && channels.iter().all(|channel| *channel == channels[0]) {
        let mix =
            |time: usize| channels.iter().map(|channel| channel[time]).sum::<f64>() / count as f64;
        channels = vec![(0..own_length).map(mix).collect()];
    }
    let count = channels.len();
    ensure!(
        count == 1 || has_axis,
        "{target}, but the sound has {count} channels; pass --mono to mix them"
    );
    let interleaved = shape::with_axes(&[length, count], wanted);
    let mut shapes = [
        interleaved.clone(),
        shape::with_axes(&[count, length], wanted),
    ]
    .concat();
    // One sound is a batch of one, if it can be.
    if shapes.iter().any(|shape| shape.first() == Some(&1)) {
        shapes.retain(|shape| shape[0] == 1);
    }
    let shape = shape::only(shapes, target, || {
        let seconds = own_length as f64 / f64::from(rate);
        let hint = if options.pad_or_trim {
            ""
        } else {
            "; --pad-or-trim changes its length"
        };
        format!(
            "the sound has {count} channels of {own_length} samples ({seconds:.3} s at {rate} Hz){hint}"
        )
    })?;

    let is_interleaved = interleaved.contains(&shape);
    // The positive peak of two's complement is one step short of full scale.
    let is_stored = target.port.quantization.is_none() || target.meaning() == Some(Meaning::Stored);
    let peak = Scalar::Real(f64::INFINITY).cast(target.dtype()).real();
    let ceiling = if is_stored && full_scale == peak + 1.0 {
        peak
    } else {
        f64::INFINITY
    };
    let value = |index: usize| {
        let (time, channel) = match is_interleaved {
            true => (index / count, index % count),
            false => (index % length, index / length),
        };
        let value = channels[channel].get(time).unwrap_or(&0.0) * full_scale;
        if value > ceiling { ceiling } else { value }
    };
    values::from_signal((0..length * count).map(value), &shape, target)
}

fn decode(bytes: &[u8]) -> Result<Sound> {
    let stream = MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default());
    let mut reader = WavReader::try_new(stream, Default::default())?;
    let track = reader
        .default_track(TrackType::Audio)
        .context("it has no track")?
        .clone();
    let parameters = track
        .codec_params
        .as_ref()
        .and_then(|codec| codec.audio())
        .context("it has no format")?;
    let mut decoder = get_codecs().make_audio_decoder(parameters, &Default::default())?;
    let (mut channels, mut block) = (Vec::new(), Vec::<Vec<f64>>::new());
    loop {
        let packet = match reader.next_packet() {
            Ok(Some(packet)) => packet,
            Ok(None) => break,
            // A file that was written to a pipe does not state its length.
            Err(Error::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => break,
            Err(error) => return Err(error.into()),
        };
        decoder.decode(&packet)?.copy_to_vecs_planar(&mut block);
        channels.resize(block.len(), Vec::new());
        channels
            .iter_mut()
            .zip(&block)
            .for_each(|(channel, more)| channel.extend(more));
    }
    let length = channels.first().map_or(0, Vec::len) as u64;
    let stated = track.num_frames.unwrap_or(length);
    ensure!(
        length >= stated,
        "the file is truncated: it has {length} of {stated} samples"
    );
    ensure!(length > 0, "it has no samples");
    Ok(Sound {
        rate: parameters.sample_rate.context("it has no sample rate")?,
        channels,
    })
}
