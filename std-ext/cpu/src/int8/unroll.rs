//! A loop that is always unrolled.

/// Calls `body` with each index below `N`, and no loop. The compiler would leave a long
/// loop rolled, and the sums that it indexes in memory.
#[inline(always)]
pub fn unrolled<const N: usize>(mut body: impl FnMut(usize)) {
    const { assert!(N <= 8) };
    macro_rules! call {
        ($($index:literal)*) => { $(if const { $index < N } { body($index) })* };
    }
    call!(0 1 2 3 4 5 6 7);
}
