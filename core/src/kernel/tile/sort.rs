//! Sorting, and the first few of a sort.

use crate::descriptor::Descriptor;
use crate::dispatch::with_type;
use crate::kernel::loops::Loops;
use crate::kernel::{Call, Kernel, Needs, Problem, Room};
use crate::number::{Number, Stored};
use crate::{DType, Result};
use bytemuck::{Pod, Zeroable};
use core::{marker::PhantomData, ops::Range, slice};

/// The sort. A unit of work is a line.
///
/// Each element becomes a key followed by its index. Those are all distinct, so an
/// unstable sort, which needs no heap, gives the stable order.
#[derive(Clone, Copy, Debug)]
#[repr(transparent)]
pub struct Sort<L>(Header, PhantomData<L>);

// SAFETY: it is a `Header` and nothing else.
unsafe impl<L> Zeroable for Sort<L> {}
// SAFETY: as for `Zeroable`.
unsafe impl<L: Loops> Pod for Sort<L> {}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Header {
    lines: u64,
    length: u64,
    count: u64,
    dtype: u32,
    descending: u32,
}

impl Header {
    fn dtype(&self) -> DType {
        DType::ALL[self.dtype as usize % DType::ALL.len()]
    }

    /// Sorts the pairs of a key and an index, as far as they are asked for.
    #[inline(never)]
    fn order(&self, pairs: &mut [[u64; 2]]) {
        let (key, count) = (
            |pair: &[u64; 2]| u128::from(pair[0]) << 64 | u128::from(pair[1]),
            self.count as usize,
        );
        if count < pairs.len() {
            pairs.select_nth_unstable_by_key(count, key);
        }
        pairs[..count].sort_unstable_by_key(key);
    }

    unsafe fn sort<T: Stored>(&self, call: &Call<'_>, line: usize) {
        let (length, count, flip) = (
            self.length as usize,
            self.count as usize,
            if self.descending != 0 { u64::MAX } else { 0 },
        );
        // SAFETY: the line lies in all three operands, and scratch holds a pair for each element.
        unsafe {
            let elements = slice::from_raw_parts(call.operand::<T>(0).add(line * length), length);
            let pairs = slice::from_raw_parts_mut(call.scratch.cast::<[u64; 2]>(), length);
            for (index, (pair, element)) in pairs.iter_mut().zip(elements).enumerate() {
                *pair = [element.widen().sort_key() ^ flip, index as u64];
            }
            self.order(pairs);
            for (place, &[_, index]) in (line * count..).zip(&pairs[..count]) {
                *call.operand::<T>(1).add(place) = elements[index as usize];
                *call.operand::<i64>(2).add(place) = index as i64;
            }
        }
    }
}

// SAFETY: `accepts` bounds all three operands, and each line is written from its own range.
unsafe impl<L: Loops> Kernel for Sort<L> {
    const PATH: &'static str = "tensorplan_core::kernel::tile::Sort<Loops>";

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Sort(sort) = problem.descriptor else {
            return None;
        };
        let (input, count) = (
            problem.layouts[0],
            *problem.layouts[1].shape().last()? as u64,
        );
        let length = *input.shape().last()? as u64;
        let header = Header {
            lines: input.elements() as u64 / length,
            length,
            count,
            dtype: input.dtype() as u32,
            descending: sort.descending.into(),
        };
        Some(Self(header, PhantomData))
    }

    fn needs(&self) -> Needs {
        let Header { lines, length, .. } = self.0;
        let cost = (lines * length).saturating_mul(4 * u64::from(length.ilog2() + 1)) as usize;
        Needs {
            scratch_bytes: (length as usize).saturating_mul(16),
            extent: lines as usize,
            cost,
            ..Needs::default()
        }
    }

    fn accepts(&self, _: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let (
            [input],
            [values, indices],
            Header {
                lines,
                length,
                count,
                ..
            },
        ) = (inputs, outputs, self.0)
        else {
            return false;
        };
        let holds = |room: &Room, dtype: DType, each: u64| {
            room.alignment >= dtype.alignment()
                && (room.bytes / dtype.size()) as u64 >= lines.saturating_mul(each)
        };
        lines > 0
            && (1..=length).contains(&count)
            && holds(input, self.0.dtype(), length)
            && holds(values, self.0.dtype(), count)
            && holds(indices, DType::I64, count)
    }

    unsafe fn run(&self, call: &Call<'_>, range: Range<usize>) -> Result<()> {
        // SAFETY: the header was accepted for this call.
        with_type!(L, [boolean integer narrow real] self.0.dtype(), T => range.clone().for_each(|line| unsafe { self.0.sort::<T>(call, line) }));
        Ok(())
    }
}
