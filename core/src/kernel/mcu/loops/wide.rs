//! The inner loop for 16-bit activations, in Rust.

/// The sums of `count` inputs times each of `N` rows of weights, which are `pitch` apart.
///
/// # Safety
///
/// The inputs and each row must have `count` elements.
#[inline(always)]
pub unsafe fn plain_wide_sums<const N: usize>(
    inputs: *const i16,
    weights: *const i8,
    pitch: usize,
    count: usize,
) -> [i32; N] {
    let mut sums = [0i32; N];
    for index in 0..count {
        for (row, sum) in sums.iter_mut().enumerate() {
            // SAFETY: the caller's promise.
            let (input, weight) =
                unsafe { (*inputs.add(index), *weights.add(row * pitch + index)) };
            *sum = sum.wrapping_add(i32::from(input) * i32::from(weight));
        }
    }
    sums
}
