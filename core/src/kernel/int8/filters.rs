//! A convolution's constants, as packers read them.

use super::{ConvHeader, Rescale, Tier};
use crate::fixed_point::{Multiplier, OutputRange};

/// The weights, bias and multipliers of a convolution.
#[derive(Clone, Copy, Debug)]
pub struct Filters<'a> {
    weights: &'a [i8],
    bias: &'a [i32],
    multipliers: &'a [Multiplier],
    input_zero_point: i32,
    output: OutputRange,
}

/// One output channel, for a kernel that multiplies the raw input elements.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filter<'a> {
    /// The weights in row-major order. Missing ones are zero.
    pub weights: &'a [i8],
    /// The bias, with the input's zero point folded in.
    pub bias: i32,
    /// From the sum to the output.
    pub rescale: Rescale,
}

impl Filter<'_> {
    /// Weight `index` of a segment of `length` weights; zero past its end.
    pub fn weight(&self, segment: usize, length: usize, index: usize) -> i8 {
        let weight = self
            .weights
            .get(segment * length + index)
            .filter(|_| index < length);
        weight.copied().unwrap_or(0)
    }

    /// The bias for input elements that have had `offset` added.
    pub fn bias_for(&self, offset: i32) -> i32 {
        let weights = self.weights.iter();
        weights.fold(self.bias, |bias, &weight| {
            bias.wrapping_sub(offset * i32::from(weight))
        })
    }
}

impl<'a> Filters<'a> {
    /// `values` are the bytes of the convolution's inputs.
    pub fn new(header: &ConvHeader, values: &[&'a [u8]]) -> Self {
        Self {
            weights: bytemuck::cast_slice(values[1]),
            bias: bytemuck::cast_slice(values[2]),
            multipliers: bytemuck::cast_slice(values[3]),
            input_zero_point: header.input_zero_point().into(),
            output: header.output,
        }
    }

    /// The weights of each output channel.
    pub fn weights(&self) -> impl Iterator<Item = &'a [i8]> + use<'a> {
        self.weights
            .chunks_exact(self.weights.len() / self.bias.len())
    }

    /// The best tier that holds for every channel.
    pub fn tier(&self) -> Tier {
        let proved = (0..self.bias.len()).all(|channel| self.proved(channel).is_some());
        if proved {
            Tier::proved(self.output)
        } else {
            Tier::GENERAL
        }
    }

    /// An output channel in the form of a tier that holds; all zeros past the last.
    pub fn get(&self, channel: usize, tier: Tier) -> Filter<'a> {
        if channel >= self.bias.len() {
            Filter::default()
        } else if tier == Tier::GENERAL {
            self.plain(channel, Rescale::general(self.multiplier(channel)))
        } else {
            self.proved(channel)
                .expect("the tier was proved for every channel")
        }
    }

    fn multiplier(&self, channel: usize) -> Multiplier {
        self.multipliers[channel % self.multipliers.len()]
    }

    fn plain(&self, channel: usize, rescale: Rescale) -> Filter<'a> {
        let length = self.weights.len() / self.bias.len();
        let weights = &self.weights[channel * length..][..length];
        let unfolded = Filter {
            weights,
            bias: self.bias[channel],
            rescale,
        };
        Filter {
            bias: unfolded.bias_for(self.input_zero_point),
            ..unfolded
        }
    }

    fn proved(&self, channel: usize) -> Option<Filter<'a>> {
        let filter = self.plain(channel, Rescale::default());
        let (mut positive, mut negative) = (0, 0);
        for &weight in filter.weights {
            positive += i64::from(weight.max(0));
            negative += i64::from(weight.min(0));
        }
        let [least, greatest] = [-128, 127].map(|input| i64::from(input - self.input_zero_point));
        let bias = i64::from(self.bias[channel]);
        let lowest = i32::try_from(bias + positive * least + negative * greatest).ok()?;
        let highest = i32::try_from(bias + positive * greatest + negative * least).ok()?;

        let multiplier = self.multiplier(channel);
        if let Some(rescale) = Rescale::prove(multiplier, self.output.zero_point, lowest..=highest)
        {
            return Some(Filter { rescale, ..filter });
        }
        // Training leaves dead channels with tiny multipliers, whose output never varies.
        let [first, last] = [lowest, highest].map(|sum| self.output.finish(multiplier.apply(sum)));
        let has_own_rescale = self.multipliers.len() == self.bias.len();
        (has_own_rescale && multiplier.exponent <= 0 && first == last).then(|| Filter {
            rescale: Rescale::halving(first),
            ..Filter::default()
        })
    }
}
