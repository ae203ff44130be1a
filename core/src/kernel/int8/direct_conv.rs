//! The int8 convolution as its definition reads.

use super::ConvHeader;
use crate::Result;
use crate::descriptor::OperandSet;
use crate::fixed_point::Multiplier;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use bytemuck::{Pod, Zeroable};
use core::{ops::Range, slice};

/// The portable convolution. It packs nothing, so it also serves weights that are
/// computed at run time or have a zero point. A unit of work is an output row.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(transparent)]
pub struct DirectConv(ConvHeader);

impl DirectConv {
    fn filter_length(&self) -> usize {
        self.0.sweep.taps() * self.0.group_channels()
    }

    fn multiplier_count(&self) -> usize {
        if self.0.shares_multiplier() {
            1
        } else {
            self.0.filters()
        }
    }

    /// The sum of products of one filter with its group's channels of one window.
    fn correlate(&self, image: &[i8], filter: &[i8], [y, x]: [usize; 2], group: usize) -> i32 {
        let (sweep, depth) = (&self.0.sweep, self.0.group_channels());
        let input_zero = i32::from(self.0.input_zero_point());
        let weight_zero = i32::from(self.0.weight_zero_point());
        let mut sum = 0i32;
        for (row_tap, filter_row) in filter
            .chunks_exact(sweep.columns.size() * depth)
            .enumerate()
        {
            let Some(row) = sweep.rows.source(y, row_tap) else {
                continue;
            };
            for (column_tap, weights) in filter_row.chunks_exact(depth).enumerate() {
                let Some(column) = sweep.columns.source(x, column_tap) else {
                    continue;
                };
                let start = row * sweep.row_elements() + column * sweep.channels() + group * depth;
                for (&input, &weight) in image[start..].iter().zip(weights) {
                    let product =
                        (i32::from(input) - input_zero) * (i32::from(weight) - weight_zero);
                    sum = sum.wrapping_add(product);
                }
            }
        }
        sum
    }
}

// SAFETY: `accepts` bounds every operand, and each output row is written from its own range.
unsafe impl Kernel for DirectConv {
    const PATH: &'static str = "tensorplan_core::kernel::int8::DirectConv";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        ConvHeader::new(problem).map(Self)
    }

    fn needs(&self) -> Needs {
        Needs {
            extent: self.0.sweep.output_rows(),
            cost: self.0.macs(),
            in_place: OperandSet::NONE.with(ConvHeader::RESIDUAL),
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let [_, weights, bias, multipliers, ..] = inputs else {
            return false;
        };
        self.0.fits(inputs, outputs)
            && weights.holds::<i8>(self.0.filters() * self.filter_length())
            && bias.holds::<i32>(self.0.filters())
            && multipliers.holds::<Multiplier>(self.multiplier_count())
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        let (header, sweep) = (&self.0, &self.0.sweep);
        let (filters, width) = (header.filters(), sweep.columns.output());
        // SAFETY: these four inputs have the accepted sizes, and no output overlaps them.
        let (images, weights, bias, multipliers) = unsafe {
            (
                slice::from_raw_parts(call.operand::<i8>(0), sweep.input_elements()),
                slice::from_raw_parts(call.operand::<i8>(1), filters * self.filter_length()),
                slice::from_raw_parts(call.operand::<i32>(2), filters),
                slice::from_raw_parts(call.operand::<Multiplier>(3), self.multiplier_count()),
            )
        };
        for pixel in range.start * width..range.end * width {
            let (row, x) = (pixel / width, pixel % width);
            let (image, y) = (row / sweep.rows.output(), row % sweep.rows.output());
            let image = &images[image * sweep.rows.input() * sweep.row_elements()..];
            for (channel, filter) in weights.chunks_exact(self.filter_length()).enumerate() {
                let sum = self.correlate(image, filter, [y, x], channel / header.group_filters());
                let multiplier = multipliers[channel.min(multipliers.len() - 1)];
                let mut value = header
                    .output
                    .finish(multiplier.apply(sum.wrapping_add(bias[channel])));
                let index = pixel * filters + channel;
                // SAFETY: the residual and the output both have an element at `index`.
                unsafe {
                    if let Some(residual) = header.residual() {
                        value = residual
                            .definition()
                            .apply(value, *call.operand::<i8>(ConvHeader::RESIDUAL).add(index));
                    }
                    *call.operand::<i8>(call.operands.len() - 1).add(index) = value;
                }
            }
        }
        Ok(())
    }
}
