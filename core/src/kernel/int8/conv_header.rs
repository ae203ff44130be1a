//! The header that every int8 convolution kernel starts from.

use super::sweep::is_sound_product;
use super::{Addition, Sweep, Tier};
use crate::descriptor::{Descriptor, OperandSet, Quantized, QuantizedConv};
use crate::fixed_point::OutputRange;
use crate::kernel::{Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};

/// The shapes and scalar constants of a [`QuantizedConv`].
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C, align(8))]
pub struct ConvHeader {
    /// The window's movement.
    pub sweep: Sweep,
    /// The range of the convolution's result.
    pub output: OutputRange,
    /// The form of the packed rescales. A packer sets it.
    pub tier: Tier,
    filters: u32,
    groups: u32,
    residual: Addition,
    input_zero_point: i8,
    weight_zero_point: i8,
    has_residual: u8,
    shares_multiplier: u8,
    padding: u32,
}

/// How one window divides into runs of adjacent input elements.
#[derive(Clone, Copy, Debug)]
pub struct Segments {
    /// The runs in each row of the window.
    pub per_row: usize,
    /// The elements of a run.
    pub length: usize,
}

impl ConvHeader {
    /// The index of the residual among the operands.
    pub const RESIDUAL: usize = 4;

    /// The header for any quantized convolution of a size that kernels can take.
    pub fn new(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Quantized(Quantized::Conv(conv)) = problem.descriptor else {
            return None;
        };
        let [image, weights, _, multipliers] = [0, 1, 2, 3].map(|at| problem.layouts[at].shape());
        Some(Self {
            sweep: Sweep::new(&conv.window, image)?,
            output: conv.output,
            tier: Tier::GENERAL,
            filters: weights[0].try_into().ok()?,
            groups: (image[3] / weights[3]) as u32,
            residual: conv.residual.map_or(Addition::zeroed(), Addition::new),
            input_zero_point: conv.input_zero_point,
            weight_zero_point: conv.weight_zero_point,
            has_residual: conv.residual.is_some().into(),
            shares_multiplier: (multipliers[0] == 1).into(),
            padding: 0,
        })
        .filter(Self::is_sound)
    }

    /// The same, if the weights are frozen and symmetric, as packing requires.
    pub fn packable(problem: &Problem<'_>) -> Option<Self> {
        let frozen = problem.frozen.includes(QuantizedConv::PARAMETERS);
        Self::new(problem).filter(|header| frozen && header.weight_zero_point == 0)
    }

    /// The output channels.
    pub fn filters(&self) -> usize {
        self.filters as usize
    }

    /// The number of groups.
    pub fn groups(&self) -> usize {
        self.groups as usize
    }

    /// The input channels of a group.
    pub fn group_channels(&self) -> usize {
        self.sweep.channels() / self.groups()
    }

    /// The output channels of a group.
    pub fn group_filters(&self) -> usize {
        self.filters() / self.groups()
    }

    /// Whether there are several groups, each of one input channel.
    pub fn is_depthwise(&self) -> bool {
        self.groups > 1 && self.groups() == self.sweep.channels()
    }

    /// The input's zero point, and the value of its padding.
    pub fn input_zero_point(&self) -> i8 {
        self.input_zero_point
    }

    /// The weights' zero point.
    pub fn weight_zero_point(&self) -> i8 {
        self.weight_zero_point
    }

    /// Whether one multiplier serves all channels.
    pub fn shares_multiplier(&self) -> bool {
        self.shares_multiplier != 0
    }

    /// The residual add, if there is one.
    pub fn residual(&self) -> Option<&Addition> {
        (self.has_residual != 0).then_some(&self.residual)
    }

    /// The longest runs that a group's window divides into.
    pub fn segments(&self) -> Segments {
        let columns = &self.sweep.columns;
        if self.groups == 1 && columns.dilation() == 1 {
            Segments {
                per_row: 1,
                length: columns.size() * self.sweep.channels(),
            }
        } else {
            Segments {
                per_row: columns.size(),
                length: self.group_channels(),
            }
        }
    }

    /// The elements of the output.
    pub fn output_elements(&self) -> usize {
        self.sweep.output_pixels() * self.filters()
    }

    /// The multiply-accumulates of the whole convolution.
    pub fn macs(&self) -> usize {
        self.output_elements()
            .saturating_mul(self.sweep.taps() * self.group_channels())
    }

    /// The needs of a packing kernel whose unit of work is an output row.
    pub fn packed_needs(&self, packed_bytes: usize, scratch_bytes: usize) -> Needs {
        Needs {
            packed_bytes,
            scratch_bytes,
            extent: self.sweep.output_rows(),
            cost: self.macs(),
            absorbed: QuantizedConv::PARAMETERS,
            repacked: None,
            in_place: OperandSet::NONE.with(Self::RESIDUAL),
        }
    }

    /// Whether the header is sound, and the image, the residual and the output fit it.
    pub fn fits(&self, inputs: &[Room], outputs: &[Room]) -> bool {
        let ([image, _, _, _, residual @ ..], [output]) = (inputs, outputs) else {
            return false;
        };
        self.is_sound()
            && image.holds::<i8>(self.sweep.input_elements())
            && residual.len() == usize::from(self.residual().is_some())
            && residual
                .iter()
                .chain([output])
                .all(|room| room.holds::<i8>(self.output_elements()))
    }

    fn is_sound(&self) -> bool {
        self.sweep.is_sound(self.filters())
            && self.sweep.channels().is_multiple_of(self.groups())
            && self.filters.is_multiple_of(self.groups)
            && is_sound_product([self.filters(), self.sweep.taps(), self.group_channels()])
            && self.tier.is_known()
    }
}
