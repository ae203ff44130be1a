//! The end of every tiled kernel: clamping, and the way from staging to the output.

use crate::fixed_point::OutputRange;
use crate::kernel::Call;
use crate::kernel::int8::{Addition, ConvHeader};

/// Narrows `count` saturated results to `range`.
#[inline(always)]
pub(in crate::kernel) unsafe fn clamp(range: OutputRange, results: *mut i8, count: usize) {
    #[inline(never)]
    fn narrow(range: OutputRange, results: &mut [i8]) {
        results
            .iter_mut()
            .for_each(|result| *result = range.clamp((*result).into()));
    }
    if !range.is_full() {
        // SAFETY: the caller has just written these results.
        narrow(range, unsafe {
            core::slice::from_raw_parts_mut(results, count)
        });
    }
}

/// Where a convolution's results go.
pub(super) struct Destination<'a> {
    output: *mut i8,
    residual: Option<(&'a Addition, *const i8)>,
}

impl<'a> Destination<'a> {
    /// `call` must fit `header`.
    pub unsafe fn new(header: &'a ConvHeader, call: &Call<'_>) -> Self {
        // SAFETY: the residual, if there is one, comes between the image and the output.
        unsafe {
            let residual = header
                .residual()
                .map(|add| (add, call.operand::<i8>(ConvHeader::RESIDUAL).cast_const()));
            Self {
                output: call.operand(call.operands.len() - 1),
                residual,
            }
        }
    }

    /// The output's element `index`, if results may be written straight to it.
    /// With a residual they may not, since the output may be the residual.
    pub fn direct(&self, index: usize) -> Option<*mut i8> {
        self.residual
            .is_none()
            .then(|| self.output.wrapping_add(index))
    }

    /// Takes `count` staged results to the output, from element `index` on.
    #[inline(never)]
    pub unsafe fn deliver(&self, staged: *const i8, index: usize, count: usize) {
        // SAFETY: the caller passes elements of its own range.
        unsafe {
            let output = self.output.add(index);
            match self.residual {
                Some((add, residual)) => add.run(staged, residual.add(index), output, count),
                None => output.copy_from_nonoverlapping(staged, count),
            }
        }
    }
}
