//! What a user can say about how files are to be read.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use std::fmt::Display;
use std::str::FromStr;
use tensorplan::DType;

#[derive(Debug, Default, Args)]
pub struct ReadingOptions {
    /// What the numbers for a quantised input are [default: by the file's dtype]
    #[arg(long, value_name = "[NAME=]real|stored")]
    pub values: Vec<ForInput<Meaning>>,
    /// The dtype in .bin and .raw files [default: the input's]
    #[arg(long, value_name = "DTYPE", value_parser = parse_dtype)]
    pub raw_dtype: Option<DType>,
    /// Mix colours to grey, or a sound's channels to one
    #[arg(long)]
    pub mono: bool,
    #[command(flatten)]
    pub table: TableOptions,
    #[command(flatten)]
    pub image: ImageOptions,
    #[command(flatten)]
    pub sound: SoundOptions,
}

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "CSV inputs")]
pub struct TableOptions {
    /// The columns to read: names, numbers from 1, or ranges such as 2-5 and 2-
    #[arg(long, value_name = "[NAME=]A,B,...")]
    pub columns: Vec<ForInput<List<String>>>,
    /// The number of rows above the data [default: those without numbers]
    #[arg(long, value_name = "N")]
    pub header_rows: Option<usize>,
    /// The decimal mark [default: the one that the numbers show]
    #[arg(long)]
    pub decimal: Option<DecimalMark>,
}

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "PNG and JPEG inputs")]
pub struct ImageOptions {
    /// What black and white become, such as 0..1, -1..1 or 0..255 [required]
    #[arg(long, value_name = "[NAME=]BLACK..WHITE", allow_hyphen_values = true)]
    pub pixel_range: Vec<ForInput<PixelRange>>,
    /// Then subtract this, or one number for each channel
    #[arg(long, value_name = "[NAME=]M,...", allow_hyphen_values = true)]
    pub mean: Vec<ForInput<List<f64>>>,
    /// Then divide by this, or by one number for each channel
    #[arg(long, value_name = "[NAME=]S,...")]
    pub std: Vec<ForInput<List<f64>>>,
    /// The model takes blue first, as OpenCV has it
    #[arg(long)]
    pub bgr: bool,
    /// Where the channels are [default: as the input's shape shows]
    #[arg(long)]
    pub layout: Option<Layout>,
    /// What lies behind transparent pixels
    #[arg(long)]
    pub background: Option<Background>,
    /// Scale an image of another size, bilinearly
    #[arg(long)]
    pub resize: Option<Resize>,
}

#[derive(Debug, Default, PartialEq, Args)]
#[command(next_help_heading = "WAV inputs")]
pub struct SoundOptions {
    /// What the loudest sample becomes, such as 1 or 32768 [required]
    #[arg(long, value_name = "[NAME=]PEAK")]
    pub full_scale: Vec<ForInput<f64>>,
    /// Refuse a file of any other rate
    #[arg(long, value_name = "HZ")]
    pub sample_rate: Option<u32>,
    /// Cut the end off a long sound, and add silence to a short one
    #[arg(long)]
    pub pad_or_trim: bool,
}

/// What the numbers for a quantised input are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// What the integers stand for, still to be quantised.
    Real,
    /// The integers themselves.
    Stored,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum DecimalMark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Layout {
    Nhwc,
    Nchw,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Background {
    Black,
    White,
    /// Keep each pixel's colour, however transparent
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Resize {
    /// Keep the whole image, and change its proportions
    Stretch,
    /// Keep the proportions, and cut two edges off
    Crop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PixelRange {
    pub black: f64,
    pub white: f64,
}

/// Items with commas between them.
#[derive(Clone, Debug, PartialEq)]
pub struct List<T>(pub Vec<T>);

/// An option's value for the input with a name, or else for all of them.
#[derive(Clone, Debug, PartialEq)]
pub struct ForInput<T> {
    name: Option<String>,
    value: T,
}

impl<T> ForInput<T> {
    /// The last value given for this input, or else the last one given for all.
    pub fn choose<'a>(given: &'a [Self], name: &str) -> Option<&'a T> {
        let last = |name| given.iter().rfind(|each| each.name.as_deref() == name);
        last(Some(name)).or(last(None)).map(|each| &each.value)
    }

    fn names(given: &[Self]) -> impl Iterator<Item = &str> {
        given.iter().filter_map(|each| each.name.as_deref())
    }
}

impl ReadingOptions {
    /// Refuses an option for an input that does not exist.
    pub fn check_names(&self, known: &[&str]) -> Result<()> {
        let names = ForInput::names(&self.values)
            .chain(ForInput::names(&self.table.columns))
            .chain(ForInput::names(&self.image.pixel_range))
            .chain(ForInput::names(&self.image.mean))
            .chain(ForInput::names(&self.image.std))
            .chain(ForInput::names(&self.sound.full_scale));
        for name in names {
            ensure!(
                known.contains(&name),
                "there is no input {name:?}; the inputs are {known:?}"
            );
        }
        Ok(())
    }
}

fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.trim()
        .parse()
        .map_err(|error| format!("{text:?}: {error}"))
}

impl<T: FromStr<Err: Display>> FromStr for ForInput<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, value) = text.rsplit_once('=').unzip();
        Ok(Self {
            name: name.map(str::to_owned),
            value: parse(value.unwrap_or(text))?,
        })
    }
}

impl<T: FromStr<Err: Display>> FromStr for List<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split(',')
            .map(parse)
            .collect::<Result<_, _>>()
            .map(Self)
    }
}

impl FromStr for PixelRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (black, white) = text
            .split_once("..")
            .ok_or("expected BLACK..WHITE, such as 0..1")?;
        Ok(Self {
            black: parse(black)?,
            white: parse(white)?,
        })
    }
}

impl FromStr for Meaning {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "real" => Ok(Self::Real),
            "stored" => Ok(Self::Stored),
            _ => Err("expected real or stored"),
        }
    }
}

fn parse_dtype(name: &str) -> Result<DType, String> {
    let dtype = DType::ALL.into_iter().find(|dtype| dtype.name() == name);
    dtype.ok_or_else(|| format!("the dtypes are {}", DType::ALL.map(DType::name).join(", ")))
}
