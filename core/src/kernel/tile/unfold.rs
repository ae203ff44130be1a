//! Reads what one tap of a window meets, at a run of output positions.

use super::walk::FurtherAxes;
use crate::descriptor::Windows;
use crate::dispatch::with_width;
use crate::kernel::loops::Loops;
use crate::tensor::Layout;
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The most that any field may be.
const LIMIT: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Axis {
    /// The input's stride in memory.
    pub pitch: i64,
    pub input: u64,
    pub output: u64,
    pub size: u64,
    pub stride: u64,
    pub dilation: u64,
    pub before: u64,
    pub spacing: u64,
}

impl Axis {
    pub const UNIT: Self = Self {
        pitch: 0,
        input: 1,
        output: 1,
        size: 1,
        stride: 1,
        dilation: 1,
        before: 0,
        spacing: 1,
    };

    /// The input index under a tap at a position, unless that is padding.
    #[inline(always)]
    fn source(&self, position: usize, tap: usize) -> Option<isize> {
        self.unpad(position as u64 * self.stride + tap as u64 * self.dilation)
    }

    /// The number of taps that are not on padding at a position.
    pub fn coverage(&self, position: usize) -> usize {
        (0..self.size as usize)
            .filter(|&tap| self.source(position, tap).is_some())
            .count()
    }

    /// The number of input elements that come before an index of the padded input.
    #[inline(always)]
    pub fn pixels_below(&self, padded: u64) -> u64 {
        let spread = padded.saturating_sub(self.before);
        if self.spacing == 1 {
            spread
        } else {
            spread.div_ceil(self.spacing)
        }
        .min(self.input)
    }

    /// The input index at an index of the padded input, unless that is padding.
    #[inline(always)]
    pub fn unpad(&self, padded: u64) -> Option<isize> {
        let spread = padded.checked_sub(self.before)?;
        let index = if self.spacing == 1 {
            spread
        } else {
            Some(spread / self.spacing).filter(|index| index * self.spacing == spread)?
        };
        (index < self.input).then_some(index as isize)
    }

    /// The positions at which a tap is not on the padding around an unspread input.
    #[inline(always)]
    fn inside(&self, tap: usize) -> Range<usize> {
        let below = |bound: u64| bound.saturating_sub(tap as u64 * self.dilation);
        let positions = |bound| {
            if self.stride == 1 {
                below(bound)
            } else {
                below(bound).div_ceil(self.stride)
            }
            .min(self.output) as usize
        };
        positions(self.before)..positions(self.before + self.input)
    }
}

/// Three spatial axes, innermost first. Taps and positions are counted in row-major order.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Unfold([Axis; 3]);

impl Unfold {
    pub fn new(windows: &Windows, input: Layout<'_>, output: &[usize]) -> Option<Self> {
        let mut axes = [Axis::UNIT; 3];
        for (slot, (axis, (window, spacing))) in
            axes.iter_mut().zip(windows.iter().enumerate().rev())
        {
            let fields = [
                input.shape()[2 + axis],
                output[2 + axis],
                window.size,
                window.stride,
                window.dilation,
                window.padding[0],
                spacing,
            ];
            let [input_size, output, size, stride, dilation, before, spacing] =
                fields.map(|field| field as u64);
            *slot = Axis {
                pitch: input.strides()[2 + axis] as i64,
                input: input_size,
                output,
                size,
                stride,
                dilation,
                before,
                spacing,
            };
        }
        Some(Self(axes)).filter(Self::is_sound)
    }

    pub fn of([columns, rows]: [Axis; 2]) -> Self {
        Self([columns, rows, Axis::UNIT])
    }

    /// The axes of an image, with a signal as one column; `None` if all three count.
    pub fn plane(&self) -> Option<[Axis; 2]> {
        let mut axes = self
            .0
            .into_iter()
            .filter(|axis| [axis.input, axis.output, axis.size, axis.before] != [1, 1, 1, 0]);
        let plane = match (axes.next(), axes.next()) {
            (Some(columns), Some(rows)) => [columns, rows],
            (rows, _) => [Axis::UNIT, rows.unwrap_or(Axis::UNIT)],
        };
        axes.next().is_none().then_some(plane)
    }

    pub fn is_sound(&self) -> bool {
        let fields = self.0.iter().flat_map(|axis| {
            [
                axis.output,
                axis.size,
                axis.stride,
                axis.dilation,
                axis.spacing,
                axis.input.max(1),
                axis.before.max(1),
            ]
        });
        let fits = |field: fn(&Axis) -> u64| {
            self.0
                .iter()
                .try_fold(1usize, |product, axis| {
                    product.checked_mul(field(axis) as usize)
                })
                .is_some()
        };
        fields.into_iter().all(|field| (1..=LIMIT).contains(&field))
            && fits(|axis| axis.output)
            && fits(|axis| axis.size)
    }

    pub fn taps(&self) -> usize {
        self.0.iter().map(|axis| axis.size as usize).product()
    }

    pub fn positions(&self) -> usize {
        self.0.iter().map(|axis| axis.output as usize).product()
    }

    pub fn input_axes(&self) -> FurtherAxes {
        self.0
            .iter()
            .map(|axis| [axis.input as i64, axis.pitch])
            .collect()
    }

    /// The indices along each axis of a tap or a position.
    #[inline(always)]
    fn split(&self, index: usize, size: fn(&Axis) -> u64) -> [usize; 3] {
        let [inner, middle] = [0, 1].map(|axis| size(&self.0[axis]) as usize);
        [
            index % inner,
            index / inner % middle,
            index / inner / middle,
        ]
    }

    /// The number of taps that are not on padding at a position.
    pub fn coverage(&self, position: usize) -> usize {
        let axes = self.0.iter().zip(self.split(position, |axis| axis.output));
        axes.map(|(axis, position)| axis.coverage(position))
            .product()
    }

    /// Writes the element under `tap`, or else the one at `padding`, for each of `positions`.
    /// `channel` is the input's element whose spatial indices are zero.
    pub unsafe fn read<L: Loops>(
        &self,
        element_bytes: usize,
        channel: *const u8,
        tap: usize,
        positions: Range<usize>,
        padding: *const u8,
        target: *mut u8,
    ) {
        // SAFETY: the caller's input has these axes, and its target room for the positions.
        with_width!(L, element_bytes, W => unsafe {
            let padding = padding.cast::<W>().read_unaligned();
            L::vectorize(#[inline(always)] || self.read_as::<W>(channel.cast(), tap, positions, padding, target.cast()));
        });
    }

    #[inline(always)]
    unsafe fn read_as<T: Copy>(
        &self,
        channel: *const T,
        tap: usize,
        positions: Range<usize>,
        padding: T,
        mut target: *mut T,
    ) {
        let ([columns, rows, planes], taps) = (&self.0, self.split(tap, |axis| axis.size));
        let ([mut x, mut y, mut z], mut left) = (
            self.split(positions.start, |axis| axis.output),
            positions.len(),
        );
        let inside = columns.inside(taps[0]);
        while left > 0 {
            let run = x..(columns.output as usize).min(x + left);
            let row = rows.source(y, taps[1]).zip(planes.source(z, taps[2]));
            let row = row.map(|(y, z)| {
                channel.wrapping_offset(
                    y.wrapping_mul(rows.pitch as isize)
                        .wrapping_add(z.wrapping_mul(planes.pitch as isize)),
                )
            });
            // SAFETY: only indices that `source` or `inside` approves are read.
            unsafe {
                let slots = core::slice::from_raw_parts_mut(target, run.len());
                match row {
                    None => slots.fill(padding),
                    Some(row) if columns.spacing > 1 => {
                        let element = |x| {
                            columns
                                .source(x, taps[0])
                                .map_or(padding, |x| *row.offset(x * columns.pitch as isize))
                        };
                        slots
                            .iter_mut()
                            .zip(run.clone())
                            .for_each(|(slot, x)| *slot = element(x));
                    }
                    Some(row) => {
                        let [start, end] =
                            [inside.start, inside.end].map(|x| x.clamp(run.start, run.end));
                        let (before, rest) = slots.split_at_mut(start - run.start);
                        let (middle, after) = rest.split_at_mut(end - start);
                        before
                            .iter_mut()
                            .chain(after)
                            .for_each(|slot| *slot = padding);
                        let first = row.wrapping_offset(
                            columns.source(start, taps[0]).unwrap_or(0) * columns.pitch as isize,
                        );
                        match (columns.stride as isize).wrapping_mul(columns.pitch as isize) {
                            1 => middle
                                .as_mut_ptr()
                                .copy_from_nonoverlapping(first, middle.len()),
                            step => middle.iter_mut().enumerate().for_each(|(index, slot)| {
                                *slot = *first.offset(index as isize * step)
                            }),
                        }
                    }
                }
            }
            (target, left) = (target.wrapping_add(run.len()), left - run.len());
            (x, y, z) = if y + 1 < rows.output as usize {
                (0, y + 1, z)
            } else {
                (0, 0, z + 1)
            };
        }
    }
}

/// The stride of an operand whose spatial axes are one run.
pub fn position_stride(layout: Layout<'_>) -> isize {
    (2..layout.rank())
        .rfind(|&axis| layout.shape()[axis] > 1)
        .map_or(1, |axis| layout.strides()[axis])
}
