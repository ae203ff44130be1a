//! Copies and converts factors into the form that the inner loops take.

use crate::DType;
use crate::expression::{Instruction, ScalarOp};
use crate::kernel::loops::{self, Block, Lane, Loops, Panel, WIDEN};
use crate::tensor::Layout;

/// A frozen input, with all the memory that it reaches.
pub struct Constant<'a> {
    pub layout: Layout<'a>,
    bytes: &'a [u8],
}

impl<'a> Constant<'a> {
    pub fn new(layout: Layout<'a>, bytes: &'a [u8]) -> Self {
        assert!(
            bytes.len() == layout.byte_reach().len()
                && (bytes.is_empty()
                    || bytes
                        .as_ptr()
                        .addr()
                        .is_multiple_of(layout.dtype().alignment()))
        );
        Self { layout, bytes }
    }

    /// A rectangle from the first element.
    pub fn block(&self, strides: [isize; 2]) -> Block {
        let offset = self.layout.offset_in_reach() * self.layout.dtype().size();
        Block {
            address: self.bytes.as_ptr().wrapping_add(offset).cast_mut(),
            strides,
        }
    }
}

/// Copies a rectangle of `dtype` into rows of `target_dtype`, `pitch` apart. A conversion goes
/// through `staging`, which holds a row, and writes up to a chunk past each row.
pub unsafe fn convert<L: Loops>(
    source: Block,
    [dtype, target_dtype]: [DType; 2],
    size: [usize; 2],
    target: *mut u8,
    pitch: usize,
    staging: *mut u8,
) {
    // SAFETY: the caller's promise.
    unsafe {
        if dtype == target_dtype {
            return loops::copy::<L>(dtype.size(), source, Block::rows(target, pitch), size);
        }
        for row in 0..size[1] {
            let (mut source, target) = (
                source.from([0, row], dtype.size()),
                target.add(row * pitch * target_dtype.size()),
            );
            if source.strides[0] != 1 || !size[0].is_multiple_of(L::LANES) {
                loops::copy::<L>(dtype.size(), source, Block::rows(staging, 0), [size[0], 1]);
                source.address = staging;
            }
            if dtype.is_narrow_float() {
                loops::change_width::<L, WIDEN>(dtype, source.address, target, size[0]);
            } else {
                let cast = Instruction::apply(0, ScalarOp::Cast, [0; 3], [target_dtype, dtype]);
                // A cast cannot fail.
                let _ = loops::apply::<L>(
                    &cast,
                    &[Lane::at(source.address); 3],
                    target,
                    size[0],
                    target,
                );
            }
        }
    }
}

/// Packs a rectangle of a right factor into panels, each `size[1]` rows of `pitch` elements.
/// Columns past the last are zero, up to a whole vector.
pub unsafe fn pack_panels<L: Loops>(
    source: Block,
    dtypes: [DType; 2],
    size: [usize; 2],
    target: *mut u8,
    pitch: usize,
    staging: *mut u8,
) {
    let (Panel { lanes, width }, bytes) = (L::panel(dtypes[1]), dtypes[1].size());
    for first in (0..size[0]).step_by(width) {
        let (columns, panel) = (
            width.min(size[0] - first),
            target.wrapping_add(first / width * size[1] * pitch * bytes),
        );
        // SAFETY: the caller has room for whole panels.
        unsafe {
            convert::<L>(
                source.from([first, 0], dtypes[0].size()),
                dtypes,
                [columns, size[1]],
                panel,
                pitch,
                staging,
            );
            // Stale values there could be subnormal, which is slow.
            let padding = columns.next_multiple_of(lanes) - columns;
            (0..if padding > 0 { size[1] } else { 0 }).for_each(|row| {
                panel
                    .add((row * pitch + columns) * bytes)
                    .write_bytes(0, padding * bytes)
            });
        }
    }
}
