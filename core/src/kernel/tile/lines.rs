//! The space of a kernel that works along lines.

use super::frame::{Contents, Frame, widest};
use super::grid::tile_size;
use super::space::{Axis, AxisList, STILL, Space, Tile, merged};
use crate::DType;
use crate::descriptor::Axes;
use crate::expression::Expression;
use crate::kernel::Problem;
use crate::kernel::loops::Loops;
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// The name of the axis along which the parts of a line put their results.
pub const PARTS: usize = STILL as usize - 1;

/// How a kernel wants to meet its lines.
pub struct Wishes {
    pub axes: Axes,
    /// Whether a line must be met in row-major order.
    pub in_order: bool,
    /// Whether lines may run down a tile's columns, where memory lies that way.
    pub may_stand: bool,
    pub parts: usize,
    pub tile_bytes: usize,
    pub least_width: usize,
}

/// The space's first two axes are the innermost of the line and of the rest. The line's
/// other axes come next, and then the others. A unit of work is the lines of one tile, or
/// one part of them.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Lines {
    pub frame: Frame,
    pub extent: u64,
    pub elements: u64,
    parts: u32,
    /// The axes of the space that belong to the line, besides one of the first two.
    further_line_axes: u16,
    /// Which of the first two axes belongs to the line.
    along: u16,
}

/// One unit of work.
pub struct Unit<'a> {
    space: &'a Space<'a>,
    along: usize,
    most: usize,
    /// Its first tile, whatever the part.
    first: Tile,
    tiles: Range<usize>,
}

/// The dtype of the values on the lines.
pub fn line_dtype(problem: &Problem<'_>) -> DType {
    problem
        .descriptor
        .before()
        .and_then(Expression::first_output)
        .unwrap_or(problem.layouts[0].dtype())
}

impl Lines {
    pub fn plan<L: Loops>(
        problem: &Problem<'_>,
        wishes: &Wishes,
        stride: impl Fn(usize, usize) -> isize + Copy,
    ) -> Option<(Self, AxisList)> {
        let (shape, operands) = (problem.layouts[0].shape(), problem.layouts.len());
        // Follow the memory of the input that has the most of it.
        let read =
            (0..problem.descriptor.own_inputs()).filter(|&input| problem.descriptor.reads(input));
        let guide = read
            .rev()
            .max_by_key(|&input| problem.layouts[input].byte_reach().len())
            .unwrap_or(0);
        let distance = |axis: &Axis| {
            if axis.name == STILL {
                usize::MAX
            } else {
                stride(guide, axis.name.into())
                    .unsigned_abs()
                    .wrapping_sub(1)
            }
        };
        let [mut line, kept] = [true, false].map(|is_line| {
            let axes = (0..shape.len())
                .rev()
                .filter(|&axis| wishes.axes.contains(axis) == is_line);
            let mut axes: AxisList = axes.map(|axis| Axis::new(axis, shape[axis])).collect();
            if !(is_line && wishes.in_order) {
                axes.sort_unstable_by_key(|axis| (distance(axis), !axis.name));
            }
            merged(axes.into_iter(), operands, stride)
        });
        if line.iter().any(|axis| axis.size == 0) {
            line = [Axis {
                size: 0,
                ..Axis::UNIT
            }]
            .into_iter()
            .collect();
        }

        let is_long = |axis: &Axis| axis.size >= L::LANES.max(4);
        let stands = wishes.may_stand
            && match is_long(&line[0]) {
                true => is_long(&kept[0]) && distance(&kept[0]) < distance(&line[0]),
                false => is_long(&kept[0]) || kept[0].size > 2 * line[0].size.max(1),
            };
        let first = if stands {
            [kept[0], line[0]]
        } else {
            [line[0], kept[0]]
        };
        let parts = Some(Axis::new(PARTS, wishes.parts)).filter(|parts| parts.size > 1);
        let axes: AxisList = first
            .iter()
            .chain(&line[1..])
            .chain(&kept[1..])
            .copied()
            .chain(parts)
            .collect();

        let (sizes, elements) = (
            first.map(|axis| axis.size),
            wishes.tile_bytes / widest(problem).max(wishes.least_width),
        );
        let mut tile = tile_size::<L>(sizes, elements);
        if distance(&first[1]) < distance(&first[0]) && tile[1] < L::LANES {
            // Memory runs down the columns, so take enough rows to transpose.
            tile = tile_size::<L>([sizes[0].min(elements / L::LANES), sizes[1]], elements);
        }
        let frame = Frame::new::<L>(problem, axes.len(), tile, wishes.least_width);
        let lines = Self {
            frame,
            extent: 0,
            elements: problem.layouts[0].elements() as u64,
            parts: wishes.parts.try_into().ok()?,
            further_line_axes: line.len() as u16 - 1,
            along: stands.into(),
        };
        Some((
            Self {
                extent: lines.count_units(axes.iter().map(|axis| axis.size)),
                ..lines
            },
            axes,
        ))
    }

    fn count_units(&self, sizes: impl Iterator<Item = usize>) -> u64 {
        let kept = sizes
            .enumerate()
            .filter(|&(axis, _)| !self.is_line_axis(axis));
        kept.map(|(axis, size)| size.div_ceil(*self.frame.tile().get(axis).unwrap_or(&1)) as u64)
            .product()
    }

    pub fn is_line_axis(&self, axis: usize) -> bool {
        axis == self.along.into() || (2..2 + usize::from(self.further_line_axes)).contains(&axis)
    }

    /// Whether lines run down a tile's columns.
    #[inline]
    pub fn stands(&self) -> bool {
        self.along == 1
    }

    pub fn is_whole(&self) -> bool {
        self.parts == 1
    }

    /// Whether the header fits the space, and the expressions give `dtype` and take `result`.
    pub fn is_sound(&self, contents: &Contents<'_>, dtype: DType, result: DType) -> bool {
        let space = &contents.space;
        self.along < 2
            && 2 + usize::from(self.further_line_axes) + usize::from(self.parts > 1) <= space.rank
            && (self.parts == 1
                || self.parts as usize == space.size(space.rank - 1) && self.parts > 1)
            && self.extent == self.count_units((0..space.rank).map(|axis| space.size(axis)))
            && self.frame.has_result()
            && Expression(contents.before).first_output() == Some(dtype)
            && Expression(contents.after)
                .first_input()
                .map(DType::computed)
                == Some(result.computed())
    }

    #[inline(always)]
    pub fn unit<'a>(&self, space: &'a Space<'a>, index: usize) -> Unit<'a> {
        let (along, most) = (usize::from(self.along), self.frame.tile());
        let across = 1 - along;
        let (tiles_across, line_outers) = (
            space.size(across).div_ceil(most[across]),
            space.count(2..2 + usize::from(self.further_line_axes)),
        );
        let mut first = Tile {
            outer: index / tiles_across * line_outers,
            corner: [0; 2],
            size: [1; 2],
        };
        first.corner[across] = index % tiles_across * most[across];
        first.size[across] = most[across].min(space.size(across) - first.corner[across]);

        let (tiles, parts) = (
            space.size(along).div_ceil(most[along]) * line_outers,
            self.parts as usize,
        );
        let bound = |part: usize| tiles / parts * part + part.min(tiles % parts);
        let part = if parts == 1 {
            0
        } else {
            index / (self.extent as usize / parts)
        };
        Unit {
            space,
            along,
            most: most[along],
            first,
            tiles: if parts == 1 {
                0..tiles
            } else {
                bound(part)..bound(part + 1)
            },
        }
    }
}

impl Unit<'_> {
    /// The number of lines.
    #[inline]
    pub fn count(&self) -> usize {
        self.first.size[1 - self.along]
    }

    /// The tile that has one element of each line.
    #[inline]
    pub fn results(&self) -> Tile {
        self.first
    }

    /// The tiles that make up the lines, each with the index on the line that it starts at.
    #[inline(always)]
    pub fn tiles(&self) -> impl ExactSizeIterator<Item = (usize, Tile)> + '_ {
        let length = self.space.size(self.along);
        let per_run = length.div_ceil(self.most);
        self.tiles.clone().map(move |index| {
            let (run, start) = if index < per_run {
                (0, index * self.most)
            } else {
                (index / per_run, index % per_run * self.most)
            };
            let mut tile = Tile {
                outer: self.first.outer + run,
                ..self.first
            };
            (tile.corner[self.along], tile.size[self.along]) =
                (start, self.most.min(length - start));
            (run * length + start, tile)
        })
    }
}
