//! How attention is cut into blocks.

use crate::kernel::tile::evaluator::Evaluator;
use crate::kernel::tile::frame::{Contents, Frame, widest};
use crate::kernel::tile::grid::{Grid, tile_size};

use crate::descriptor::Descriptor;
use crate::dispatch::with_type;
use crate::kernel::tile::space::{Axis, AxisList, merged};
use crate::kernel::tile::walk::{FurtherAxes, Walk};

use crate::kernel::loops::Loops;
use crate::kernel::{Needs, Problem};
use crate::{DType, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use core::ops::Range;

pub const QUERIES: usize = 0;
pub const KEYS: usize = 1;
pub const VALUES: usize = 2;
pub const MASK: usize = 3;

/// The most elements of a head, which bounds the buffers.
const MAX_HEAD: u64 = 1 << 14;

/// The space is the output's. A unit of work is a block of queries, for which each block of
/// keys is packed once. Scores exist for a band of those queries at a time.
#[derive(Clone, Copy, Debug, CheckedBitPattern, NoUninit)]
#[repr(C)]
pub struct Attention {
    pub(super) frame: Frame,
    pub(super) grid: Grid,
    pub(super) scale: f64,
    pub(super) keys: u64,
    pub(super) depth: u64,
    pub(super) width: u64,
    /// Each input's strides along the depth and along the keys.
    pub(super) strides: [[i64; 2]; 4],
    pub(super) block_queries: u16,
    pub(super) block_keys: u16,
    pub(super) band: u8,
    pub(super) is_causal: bool,
    pub(super) blind_gives_nan: bool,
    pub(super) clears_nan: bool,
}

fn stride_of(problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
    let layout = problem.layouts[operand];
    let is_own = operand < problem.descriptor.own_inputs();
    match layout.rank().checked_sub(axis) {
        Some(1) if is_own && operand != VALUES => 0,
        Some(2) if matches!(operand, KEYS | VALUES) => 0,
        _ => layout.strides().get(axis).copied().unwrap_or(0),
    }
}

impl Attention {
    fn dtype(&self) -> DType {
        self.frame.dtype(QUERIES).computed()
    }

    fn unit(&self) -> [usize; 2] {
        [self.width as usize, self.block_queries.into()]
    }

    /// The pitch of the queries, the scores and the sums.
    pub(super) fn pitches<L: Loops>(&self) -> [usize; 3] {
        let lanes = L::panel(self.dtype()).lanes.max(L::LANES);
        [
            self.depth as usize,
            self.block_keys.into(),
            self.width as usize,
        ]
        .map(|size| size.next_multiple_of(lanes))
    }

    /// The elements of each buffer, in the order of [`Buffers`].
    pub(super) fn sizes<L: Loops>(&self) -> [usize; 10] {
        let ([depth, keys, width], panel) = (self.pitches::<L>(), L::panel(self.dtype()).width);
        let (queries, band) = (usize::from(self.block_queries), usize::from(self.band));
        let [packed_keys, packed_values] = [
            keys.next_multiple_of(panel) * depth,
            width.next_multiple_of(panel) * keys,
        ];
        let sizes = [
            queries * depth,
            packed_keys,
            packed_values,
            band * keys,
            keys,
            queries * width,
            queries,
            queries,
            2 * band,
            depth.max(keys).max(panel).max(width),
        ];
        sizes.map(|size| (size + L::LANES).next_multiple_of(L::LANES.max(2)))
    }
}

impl Walk for Attention {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Attention<Loops>";

    fn plan<L: Loops>(problem: &Problem<'_>) -> Option<(Self, AxisList)> {
        let Descriptor::Attention(attention) = problem.descriptor else {
            return None;
        };
        let (layouts, output) = (
            problem.layouts,
            problem.layouts[problem.layouts.len() - 1].shape(),
        );
        let (rank, axis) = (output.len(), |axis| Axis::new(axis, output[axis]));
        let batch = merged(
            (0..rank - 2).rev().map(axis),
            layouts.len(),
            |operand, axis| stride_of(problem, operand, axis),
        );
        let axes: AxisList = [axis(rank - 1), axis(rank - 2)]
            .into_iter()
            .chain(batch)
            .collect();
        let ([queries, width], [keys, depth]) =
            (*output.last_chunk()?, *layouts[KEYS].shape().last_chunk()?);
        let [outer, inner] =
            [2, 1].map(|back| move |operand: usize| layouts[operand].strides()[rank - back] as i64);
        let [most_queries, most_keys, band] = if L::LANES > 1 {
            [192, 256, 24]
        } else {
            [8, 16, 4]
        };
        let block_queries = queries
            .div_ceil(queries.div_ceil(most_queries))
            .next_multiple_of(6)
            .min(queries);
        (width.max(depth) as u64 <= MAX_HEAD).then_some(())?;
        let header = Self {
            frame: Frame::new::<L>(
                problem,
                axes.len(),
                tile_size::<L>(
                    [width, block_queries],
                    width.max(L::TILE_BYTES / widest(problem)),
                ),
                1,
            ),
            grid: Grid::new(axes.iter().map(|axis| axis.size), [width, block_queries]),
            scale: attention.scale,
            keys: keys as u64,
            depth: depth as u64,
            width: width as u64,
            strides: [
                [inner(QUERIES), 0],
                [inner(KEYS), outer(KEYS)],
                [0, outer(VALUES)],
                [0, if attention.has_mask { inner(MASK) } else { 0 }],
            ],
            block_queries: block_queries as u16,
            block_keys: keys.clamp(1, most_keys) as u16,
            band: block_queries.min(band) as u8,
            clears_nan: attention.clears_nan,
            is_causal: attention.is_causal,
            blind_gives_nan: attention.blind_gives_nan,
        };
        Some((header, axes))
    }

    fn stride(&self, problem: &Problem<'_>, operand: usize, axis: usize) -> isize {
        stride_of(problem, operand, axis)
    }

    fn frame(&self) -> &Frame {
        &self.frame
    }

    fn needs<L: Loops>(&self) -> Needs {
        let per_key =
            usize::from(self.block_queries) * ((self.depth + self.width) as usize / L::LANES + 2);
        Needs {
            scratch_bytes: self.sizes::<L>().iter().sum::<usize>() * self.dtype().size(),
            extent: self.grid.extent(),
            cost: self
                .grid
                .extent()
                .saturating_mul(per_key)
                .saturating_mul(self.keys as usize),
            ..Needs::default()
        }
    }

    fn is_sound<L: Loops>(&self, contents: &Contents<'_>) -> bool {
        let (frame, stored) = (&self.frame, self.frame.dtype(QUERIES));
        matches!(frame.own_inputs(), 3 | 4)
            && frame.gives(contents, frame.own_inputs(), self.dtype())
            && stored.is_float()
            && (0..frame.own_inputs()).all(|input| {
                frame.dtype(input) == stored
                    || input == MASK && [DType::Bool, self.dtype()].contains(&frame.dtype(input))
            })
            && [self.block_queries, self.block_keys, self.band.into()]
                .iter()
                .all(|size| (1..=256).contains(size))
            && (self.depth <= MAX_HEAD
                && (1..=MAX_HEAD).contains(&self.width)
                && self.keys <= isize::MAX as u64)
            && [contents.space.size(0), frame.tile()[0]] == [self.width as usize; 2]
            && self.grid.matches(&contents.space, self.unit())
    }

    fn further_axes(&self, operand: usize) -> Option<FurtherAxes> {
        let sizes = [
            if operand <= KEYS { self.depth } else { 1 },
            if operand == QUERIES { 1 } else { self.keys },
        ];
        let strides = self
            .strides
            .get(operand)
            .filter(|_| operand < self.frame.own_inputs());
        Some(
            strides
                .into_iter()
                .flatten()
                .zip(sizes)
                .map(|(&stride, size)| [size as i64, stride])
                .collect(),
        )
    }

    unsafe fn run<L: Loops>(
        &self,
        evaluator: &Evaluator<'_, L>,
        range: Range<usize>,
    ) -> Result<()> {
        with_type!(L, real self.dtype(), T => for unit in self.grid.tiles(&evaluator.space, self.unit(), range.clone()) {
            // SAFETY: the unit lies in the space.
            unsafe { self.run_unit::<L, T>(evaluator, &unit)? };
        });
        Ok(())
    }
}
