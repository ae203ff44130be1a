//! Copies between any two strided layouts.

use super::{Call, Kernel, Needs, Problem, Room};
use crate::Result;
use crate::descriptor::Descriptor;
use crate::tensor::MAX_RANK;
use bytemuck::{Pod, Zeroable};
use core::ops::Range;

/// A strided copy. A unit of work is an element. The packed bytes are the axes,
/// innermost first, with neighbours merged where both layouts allow it.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct StridedCopy {
    elements: u64,
    offsets: [i64; 2],
    width: u32,
    rank: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Axis {
    size: u64,
    strides: [i64; 2],
}

fn merged_axes(problem: &Problem<'_>) -> heapless::Vec<Axis, MAX_RANK> {
    let mut axes = heapless::Vec::<Axis, MAX_RANK>::new();
    let shape = problem.layouts[0].shape();
    for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] > 1) {
        let strides = [0, 1].map(|operand| problem.layouts[operand].strides()[axis] as i64);
        let size = shape[axis] as u64;
        match axes.last_mut() {
            Some(inner) if inner.strides.map(|stride| stride * inner.size as i64) == strides => {
                inner.size *= size;
            }
            _ => axes.extend([Axis { size, strides }]),
        }
    }
    if axes.is_empty() {
        axes.extend([Axis {
            size: 1,
            strides: [1, 1],
        }]);
    }
    axes
}

// SAFETY: `accepts` bounds the least and greatest position of both operands.
unsafe impl Kernel for StridedCopy {
    const PATH: &'static str = "tensorplan_core::kernel::StridedCopy";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        matches!(problem.descriptor, Descriptor::Copy).then(|| Self {
            elements: problem.layouts[0].elements() as u64,
            offsets: [0, 1].map(|operand| problem.layouts[operand].offset_in_reach() as i64),
            width: problem.layouts[0].dtype().size() as u32,
            rank: merged_axes(problem).len() as u32,
        })
    }

    fn needs(&self) -> Needs {
        Needs {
            packed_bytes: self.rank as usize * size_of::<Axis>(),
            extent: self.elements as usize,
            cost: self.elements as usize / 4,
            ..Needs::default()
        }
    }

    fn pack(&mut self, problem: &Problem<'_>, _: &[&[u8]], packed: &mut [u8]) {
        packed.copy_from_slice(bytemuck::cast_slice(&merged_axes(problem)));
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let (Ok(axes), [input], [output]) =
            (bytemuck::try_cast_slice::<_, Axis>(packed), inputs, outputs)
        else {
            return false;
        };
        let elements = axes
            .iter()
            .try_fold(1u64, |count, axis| count.checked_mul(axis.size));
        let fits = |operand: usize, room: &Room| {
            let spans = axes
                .iter()
                .map(|axis| (axis.size - 1) as i128 * axis.strides[operand] as i128);
            let start = i128::from(self.offsets[operand]);
            start + spans.clone().map(|span| span.min(0)).sum::<i128>() >= 0
                && start + spans.map(|span| span.max(0)).sum::<i128>()
                    < (room.bytes / self.width as usize) as i128
        };
        matches!(self.width, 1 | 2 | 4 | 8 | 16)
            && axes.len() == self.rank as usize
            && !axes.is_empty()
            && elements == Some(self.elements)
            && (1..=output.bytes as u64).contains(&self.elements)
            && fits(0, input)
            && fits(1, output)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the header was accepted, so elements have this width.
        unsafe {
            match self.width {
                1 => self.copy::<1>(call, range),
                2 => self.copy::<2>(call, range),
                4 => self.copy::<4>(call, range),
                8 => self.copy::<8>(call, range),
                _ => self.copy::<16>(call, range),
            }
        }
        Ok(())
    }
}

impl StridedCopy {
    unsafe fn copy<const WIDTH: usize>(&self, call: &Call<'_>, mut range: Range<usize>) {
        // SAFETY: every position that the axes can form was bounded by `accepts`.
        unsafe {
            let axes = core::slice::from_raw_parts(call.packed.cast::<Axis>(), self.rank as usize);
            let inner = axes.get_unchecked(0);
            let [source_step, target_step] = inner.strides.map(|stride| stride as isize);
            while !range.is_empty() {
                let mut rest = range.start;
                let mut positions = self.offsets.map(|offset| offset as isize);
                for axis in axes {
                    let index = (rest % axis.size as usize) as isize;
                    positions[0] += index * axis.strides[0] as isize;
                    positions[1] += index * axis.strides[1] as isize;
                    rest /= axis.size as usize;
                }
                let source = call.operand::<[u8; WIDTH]>(0).offset(positions[0]);
                let target = call.operand::<[u8; WIDTH]>(1).offset(positions[1]);
                let count = range
                    .len()
                    .min(inner.size as usize - range.start % inner.size as usize);
                if inner.strides == [1, 1] {
                    target.copy_from_nonoverlapping(source, count);
                } else {
                    for index in 0..count as isize {
                        *target.offset(index * target_step) = *source.offset(index * source_step);
                    }
                }
                range.start += count;
            }
        }
    }
}
