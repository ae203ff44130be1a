//! What AVX2 and AVX-512 do alike.

use std::arch::x86_64::*;
use tensorplan_core::f16;

/// Both levels include F16C.
#[inline(always)]
pub unsafe fn widen_f16(source: *const f16, target: *mut f32) {
    // SAFETY: the caller has a token, and eight elements on both sides.
    unsafe { _mm256_storeu_ps(target, _mm256_cvtph_ps(_mm_loadu_si128(source.cast()))) }
}

#[inline(always)]
pub unsafe fn narrow_f16(source: *const f32, target: *mut f16) {
    // SAFETY: as for `widen_f16`.
    unsafe {
        _mm_storeu_si128(
            target.cast(),
            _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(_mm256_loadu_ps(source)),
        )
    }
}
