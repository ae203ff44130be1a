//! Moves a rectangle of elements between any two pairs of strides.

use super::Loops;
use crate::dispatch::with_width;

/// The corner of a rectangle, and the distances in elements to the next column and row.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// The element at the corner.
    pub address: *mut u8,
    /// To the next column, and to the next row.
    pub strides: [isize; 2],
}

impl Block {
    /// Adjacent columns, in rows that are `pitch` apart.
    #[inline]
    pub fn rows(address: *const u8, pitch: usize) -> Self {
        Self {
            address: address.cast_mut(),
            strides: [1, pitch as isize],
        }
    }

    /// The same rectangle from another corner.
    #[inline]
    pub fn from(self, [column, row]: [usize; 2], element_bytes: usize) -> Self {
        let offset = column as isize * self.strides[0] + row as isize * self.strides[1];
        Self {
            address: self
                .address
                .wrapping_offset(offset * element_bytes as isize),
            ..self
        }
    }

    #[inline]
    fn transposed(self) -> Self {
        Self {
            strides: [self.strides[1], self.strides[0]],
            ..self
        }
    }

    /// Whether a rectangle of this size is one run of elements.
    #[inline]
    pub fn is_dense(&self, [columns, rows]: [usize; 2]) -> bool {
        (columns == 1 || self.strides[0] == 1) && (rows == 1 || self.strides[1] == columns as isize)
    }
}

/// Copies exactly `[columns, rows]` elements. The rectangles may be the same, but must
/// not overlap otherwise.
pub unsafe fn copy<L: Loops>(
    element_bytes: usize,
    mut source: Block,
    mut target: Block,
    mut size: [usize; 2],
) {
    if source.is_dense(size) && target.is_dense(size) {
        // SAFETY: the caller's promise.
        return unsafe {
            target
                .address
                .copy_from(source.address, size[0] * size[1] * element_bytes)
        };
    }
    // Make the inner loop long, and have it write adjacent elements.
    if size[0] == 1 || size[1] > 1 && (target.strides[1] == 1 || size[0] < 4 && size[1] > size[0]) {
        (source, target, size) = (source.transposed(), target.transposed(), [size[1], size[0]]);
    }
    // SAFETY: the caller's promise.
    with_width!(L, element_bytes, W => unsafe { L::vectorize(#[inline(always)] || copy_as::<L, W>(source, target, size)) });
}

#[inline(always)]
unsafe fn copy_as<L: Loops, T: Copy>(source: Block, target: Block, [columns, rows]: [usize; 2]) {
    let at = |block: Block, column, row| {
        block
            .from([column, row], size_of::<T>())
            .address
            .cast::<T>()
    };
    let (side, lanes) = (L::square_side(size_of::<T>()), L::LANES);
    // SAFETY: every address is that of an element of the rectangle. A last chunk or square
    // overlaps the one before it, rather than run past the edge.
    unsafe {
        match (source.strides, target.strides[0]) {
            ([1, _], 1) if lanes > 1 => {
                (0..rows).for_each(
                    #[inline(always)]
                    |row| {
                        copy_run(
                            at(source, 0, row).cast(),
                            at(target, 0, row).cast(),
                            columns * size_of::<T>(),
                        )
                    },
                );
            }
            ([0, _], 1) if columns >= lanes && lanes > 1 => {
                for row in 0..rows {
                    let (element, to) = (at(source, 0, row).read_unaligned(), at(target, 0, row));
                    for first in (0..columns.div_ceil(lanes))
                        .map(|chunk| (chunk * lanes).min(columns - lanes))
                    {
                        (first..first + lanes)
                            .for_each(|column| to.add(column).write_unaligned(element));
                    }
                }
            }
            ([pitch, 1], 1) if side > 1 && columns >= side && rows >= side => {
                for row in (0..rows).step_by(side).map(|row| row.min(rows - side)) {
                    for column in (0..columns)
                        .step_by(side)
                        .map(|column| column.min(columns - side))
                    {
                        L::transpose(
                            at(source, column, row),
                            at(target, column, row),
                            [pitch, target.strides[1]],
                        );
                    }
                }
            }
            _ => {
                for row in 0..rows {
                    let (mut from, mut to) = (at(source, 0, row), at(target, 0, row));
                    for _ in 0..columns {
                        to.write_unaligned(from.read_unaligned());
                        (from, to) = (
                            from.wrapping_offset(source.strides[0]),
                            to.wrapping_offset(target.strides[0]),
                        );
                    }
                }
            }
        }
    }
}

/// Copies bytes in pieces of one size, without the call that would outlast a short run.
#[inline(always)]
pub unsafe fn copy_run(source: *const u8, target: *mut u8, bytes: usize) {
    macro_rules! in_pieces {
        ($($size:literal)*) => {$(
            if bytes >= $size {
                let mut at = 0;
                // SAFETY: the last piece overlaps the one before it, rather than run past the end.
                return unsafe {
                    while at + $size < bytes {
                        target.add(at).copy_from(source.add(at), $size);
                        at += $size;
                    }
                    target.add(bytes - $size).copy_from(source.add(bytes - $size), $size)
                };
            }
        )*};
    }
    in_pieces!(64 32 16 8 4 1);
}
