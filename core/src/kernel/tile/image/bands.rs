//! An image with its channels last, a band of output rows at a time.
//!
//! The input under a band is *staged*: copied as `f32` with its padding written out, so that inner
//! loops meet no borders. An input that already has that form is read where it is. Bytes are
//! staged unsigned instead, four channels to a 32-bit word.

use crate::DType;
use crate::descriptor::Windows;
use crate::kernel::Problem;
use crate::kernel::loops::{MAX_LANES, Offsets, Slide};
use crate::kernel::tile::space::Tile;
use crate::kernel::tile::unfold::{Axis, Unfold};
use crate::kernel::tile::walk::FurtherAxes;
use crate::tensor::Layout;
use bytemuck::{CheckedBitPattern, NoUninit};
use core::{ops::Range, slice};

/// The most elements that are staged, and the most taps. Larger problems go to the general kernels.
const MAX_STAGED: u128 = 1 << 24;
const MAX_TAPS: u64 = 1 << 12;

#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Bands {
    /// Along a row, and down the rows. A signal is one column.
    axes: [Axis; 2],
    channels: u64,
    pub(super) channel_stride: i64,
    /// The output rows of a band.
    rows: u32,
    /// As much is staged as if the output's sides were multiples of this.
    granule: u16,
    pub(super) dtype: DType,
    /// Whether the inner loops need the padding written out.
    pub(super) pads: bool,
}

impl Bands {
    /// One band for each row. A window covers `channels` of the input.
    pub fn new(
        problem: &Problem<'_>,
        windows: &Windows,
        channels: usize,
        pads: bool,
    ) -> Option<Self> {
        let (input, output) = (problem.layouts[0], problem.layouts.last()?);
        Self::of(
            input.dtype(),
            Unfold::new(windows, input, output.shape())?.plane()?,
            (channels, input.strides()[1]),
            pads,
        )
    }

    /// The rows of a matrix, as a signal under a window of one tap.
    pub fn of_rows(matrix: Layout<'_>) -> Option<Self> {
        let (&[rows, depth], &[pitch, stride]) = matrix
            .shape()
            .last_chunk()
            .zip(matrix.strides().last_chunk())?;
        let axis = Axis {
            pitch: pitch as i64,
            input: rows as u64,
            output: rows as u64,
            ..Axis::UNIT
        };
        Self::of(matrix.dtype(), [Axis::UNIT, axis], (depth, stride), true)
    }

    fn of(
        dtype: DType,
        axes: [Axis; 2],
        (channels, stride): (usize, isize),
        pads: bool,
    ) -> Option<Self> {
        let channel_stride = if channels > 1 { stride as i64 } else { 1 };
        let bands = Self {
            axes,
            channels: channels as u64,
            channel_stride,
            rows: 1,
            granule: 1,
            dtype,
            pads,
        };
        bands
            .is_sound(dtype, bands.positions(), pads)
            .then_some(bands)
    }

    /// Bands of about `positions`, in a number that threads can share, and whole granules.
    pub fn cut(self, positions: usize, granule: usize) -> Option<Self> {
        let [width, height] = self.output();
        let granules = height.div_ceil(granule);
        let count = granules.div_ceil((positions / width / granule).max(1));
        let rows = granules.div_ceil(if count > 1 {
            count.next_multiple_of(2)
        } else {
            1
        }) * granule;
        let bands = Self {
            rows: rows as u32,
            granule: granule as u16,
            ..self
        };
        bands
            .is_sound(self.dtype, self.positions(), self.pads)
            .then_some(bands)
    }

    pub fn is_sound(&self, dtype: DType, positions: usize, pads: bool) -> bool {
        let [columns, rows] = self.axes;
        (dtype, pads) == (self.dtype, self.pads)
            && (dtype.computed() == DType::F32 || self.has_bytes() && pads)
            && Unfold::of(self.axes).is_sound()
            && self.positions() == positions
            && columns.size * rows.size <= MAX_TAPS
            && self
                .axes
                .iter()
                .all(|axis| axis.spacing == 1 || dtype == DType::F32)
            && self.channels > 0
            && self.rows > 0
            && self.rows.checked_rem(self.granule.into()) == Some(0)
            && self
                .spans()
                .iter()
                .fold(u128::from(self.channels), |product, &span| {
                    product.saturating_mul(span.into())
                })
                <= MAX_STAGED
    }

    /// The windows along a row, and down the rows.
    #[inline]
    pub fn axes(&self) -> &[Axis; 2] {
        &self.axes
    }

    #[inline]
    pub fn channels(&self) -> usize {
        self.channels as usize
    }

    #[inline]
    pub fn has_bytes(&self) -> bool {
        matches!(self.dtype, DType::I8 | DType::U8)
    }

    /// The 32-bit elements of a pixel, as the inner loops see it.
    #[inline]
    pub fn words(&self) -> usize {
        if self.has_bytes() {
            self.channels().div_ceil(4)
        } else {
            self.channels()
        }
    }

    #[inline]
    pub fn granule(&self) -> usize {
        self.granule.into()
    }

    #[inline]
    pub fn taps(&self) -> usize {
        (self.axes[0].size * self.axes[1].size) as usize
    }

    /// The output's width and height.
    #[inline]
    pub fn output(&self) -> [usize; 2] {
        self.axes.map(|axis| axis.output as usize)
    }

    #[inline]
    pub fn positions(&self) -> usize {
        self.output().iter().product()
    }

    /// The most positions of a band.
    #[inline]
    pub fn band_positions(&self) -> usize {
        self.output()[0] * self.rows as usize
    }

    /// The number of bands of an image.
    #[inline]
    pub fn count(&self) -> usize {
        self.output()[1].div_ceil(self.rows as usize)
    }

    /// The tile of a band, counting over all images, in a space whose rows are positions.
    pub fn tile(&self, band: usize, columns: [usize; 2]) -> Tile {
        let first = band % self.count() * self.band_positions();
        Tile {
            outer: band / self.count(),
            corner: [columns[0], first],
            size: [
                columns[1],
                self.band_positions().min(self.positions() - first),
            ],
        }
    }

    pub fn input_axes(&self) -> FurtherAxes {
        let axes = self.axes.iter().map(|axis| [axis.input as i64, axis.pitch]);
        axes.chain([[self.channels as i64, self.channel_stride]])
            .collect()
    }

    /// The padded pixels under so many outputs along an axis.
    #[inline]
    pub(super) fn span(&self, axis: usize, outputs: u64) -> u64 {
        let Axis {
            size,
            stride,
            dilation,
            ..
        } = self.axes[axis];
        (outputs.next_multiple_of(self.granule.into()) - 1) * stride + (size - 1) * dilation + 1
    }

    /// The padded pixels under a band, along each axis.
    #[inline]
    pub(super) fn spans(&self) -> [u64; 2] {
        [
            self.span(0, self.axes[0].output),
            self.span(1, self.rows.into()),
        ]
    }

    pub(super) fn is_staged(&self) -> bool {
        let is_padded = |(index, axis): (usize, &Axis)| {
            axis.spacing > 1
                || self.pads && (axis.before > 0 || self.span(index, axis.output) > axis.input)
        };
        let is_native = self.dtype == DType::F32
            || self.dtype == DType::U8
                && [self.channels as i64, self.axes[0].pitch, self.axes[1].pitch]
                    .iter()
                    .all(|bytes| bytes % 4 == 0);
        !is_native || self.channel_stride != 1 || self.axes.iter().enumerate().any(is_padded)
    }

    /// The elements to the next pixel along each axis, in what [`Self::fetch`] gives.
    pub fn steps(&self) -> [isize; 2] {
        match self.is_staged() {
            true => [1, self.spans()[0] as isize].map(|pixels| pixels * self.words() as isize),
            false => self
                .axes
                .map(|axis| axis.pitch as isize / if self.has_bytes() { 4 } else { 1 }),
        }
    }

    /// The bytes of the staged pixels, and of a line that is being converted.
    pub(super) fn buffers(&self) -> [usize; 2] {
        let ([width, height], channels) = (
            self.spans(),
            if self.is_staged() {
                self.words() as u64
            } else {
                0
            },
        );
        let line = if self.dtype.is_narrow_float() {
            width.max(height)
        } else {
            0
        };
        [width * height, line]
            .map(|pixels| (4 * ((pixels * channels) as usize + MAX_LANES)).next_multiple_of(64))
    }

    pub fn scratch_bytes(&self) -> usize {
        self.buffers().iter().sum()
    }

    /// The phases along each axis. The windows of a transposed convolution meet its input only with
    /// every so many taps, and those of one phase do so with the same ones.
    pub fn phases(&self) -> [usize; 2] {
        self.axes.map(|axis| {
            if [axis.stride, axis.dilation] == [1, 1] {
                axis.spacing as usize
            } else {
                1
            }
        })
    }

    /// The column and row of each tap, grouped by phase.
    pub fn taps_by_phase(&self) -> impl Iterator<Item = [usize; 2]> {
        let ([across, down], [columns, rows]) =
            (self.phases(), self.axes.map(|axis| axis.size as usize));
        let phases = (0..down.min(rows))
            .flat_map(move |top| (0..across.min(columns)).map(move |left| [left, top]));
        phases.flat_map(move |[left, top]| {
            (top..rows).step_by(down).flat_map(move |row| {
                (left..columns)
                    .step_by(across)
                    .map(move |column| [column, row])
            })
        })
    }

    /// Those of [`Self::taps_by_phase`] with which the window at a position meets the input.
    pub fn taps_at(&self, position: [usize; 2]) -> Range<usize> {
        let [(columns, left, width), (_, top, height)] = [0, 1].map(|index| {
            let (axis, phases) = (&self.axes[index], self.phases()[index]);
            let (taps, phase) = (
                axis.size as usize,
                (axis.before as usize + phases - position[index] % phases) % phases,
            );
            (
                taps,
                taps / phases * phase + phase.min(taps % phases),
                taps.saturating_sub(phase).div_ceil(phases),
            )
        });
        let first = top * columns + left * height;
        first..first + width * height
    }

    /// The entries of the tables of [`Self::offsets`].
    pub fn table_entries(&self) -> usize {
        self.band_positions() + self.taps()
    }

    /// Writes the tables for what [`Self::fetch`] gives, and returns them with the elements of a run.
    /// Taps whose pixels are adjacent make one run. With phases, the windows are those of one phase.
    pub unsafe fn offsets<'a>(&self, tables: *mut isize) -> (Offsets<'a>, usize) {
        let (steps, mut run, mut taps) = (
            self.steps(),
            self.words(),
            self.axes.map(|axis| axis.size as usize),
        );
        let distances = |factor: fn(&Axis) -> u64| {
            [0, 1].map(|axis| steps[axis].wrapping_mul(factor(&self.axes[axis]) as isize))
        };
        let tap_steps = distances(|axis| axis.dilation);
        let phases = self.phases();
        for (count, step) in taps.iter_mut().zip(tap_steps) {
            if phases != [1, 1] || *count > 1 && step != run as isize {
                break;
            }
            run *= core::mem::replace(count, 1);
        }
        let [across, down] = distances(|axis| axis.stride);
        let at = |[column, row]: [usize; 2], [across, down]: [isize; 2]| {
            across
                .wrapping_mul(column as isize)
                .wrapping_add(down.wrapping_mul(row as isize))
        };
        // SAFETY: the caller has room for both tables.
        let (windows, runs) = unsafe { slice::from_raw_parts_mut(tables, self.table_entries()) }
            .split_at_mut(self.band_positions());
        let (runs, steps) = (
            &mut runs[..taps[0] * taps[1]],
            [
                across.wrapping_mul(phases[0] as isize),
                down.wrapping_mul(phases[1] as isize),
            ],
        );
        for (row, offsets) in windows.chunks_exact_mut(self.output()[0]).enumerate() {
            offsets
                .iter_mut()
                .enumerate()
                .for_each(|(column, offset)| *offset = at([column, row], steps));
        }
        if phases == [1, 1] {
            runs.iter_mut().enumerate().for_each(|(index, offset)| {
                *offset = at([index % taps[0], index / taps[0]], tap_steps)
            });
        } else {
            runs.iter_mut()
                .zip(self.taps_by_phase())
                .for_each(|(offset, tap)| *offset = at(tap, tap_steps));
        }
        (Offsets { windows, runs }, run)
    }

    /// How a band's windows move over what [`Self::fetch`] gives.
    pub fn slides(&self, band: &Tile) -> [Slide; 2] {
        let (width, steps, is_staged) = (self.output()[0], self.steps(), self.is_staged());
        let slide = |index: usize, first: usize, outputs: usize| {
            let Axis {
                input,
                size,
                stride,
                dilation,
                before,
                ..
            } = self.axes[index];
            let (pixels, first) = if is_staged {
                (self.span(index, outputs as u64), 0)
            } else {
                (input, (first as u64 * stride) as isize - before as isize)
            };
            Slide {
                size: pixels as usize,
                step: steps[index],
                first,
                outputs,
                taps: size as usize,
                stride: stride as usize,
                dilation: dilation as usize,
            }
        };
        let [across, down] = [
            slide(0, 0, width),
            slide(1, band.corner[1] / width, band.size[1] / width),
        ];
        if [across.outputs, across.taps] == [1, 1] {
            [down, across]
        } else {
            [across, down]
        }
    }
}
