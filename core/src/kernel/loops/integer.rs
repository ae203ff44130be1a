//! The operations of integers, each with one result for every input.

use crate::expression::ScalarOp;
use crate::number::Number;

pub trait Integer: Number {
    fn unary(op: ScalarOp, x: Self) -> Self;
    /// The caller has ruled out a zero divisor.
    fn binary(op: ScalarOp, x: Self, y: Self) -> Self;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Integer for $type {
            #[inline(always)]
            fn unary(op: ScalarOp, x: Self) -> Self {
                match op {
                    ScalarOp::Abs if !x.is_below(0) => x,
                    ScalarOp::Neg | ScalarOp::Abs => x.wrapping_neg(),
                    ScalarOp::Sign => Self::from(x > 0).wrapping_sub(x.is_below(0).into()),
                    _ => !x,
                }
            }

            #[inline(always)]
            fn binary(op: ScalarOp, x: Self, y: Self) -> Self {
                let count = u32::try_from(y).unwrap_or(u32::MAX);
                match op {
                    ScalarOp::Sub => x.wrapping_sub(y),
                    ScalarOp::Div | ScalarOp::Rem if y == 0 => 0,
                    ScalarOp::Div => x.wrapping_div(y),
                    ScalarOp::Rem => x.wrapping_rem(y),
                    ScalarOp::Pow if y.is_below(0) && Self::unary(ScalarOp::Abs, x) != 1 => 0,
                    ScalarOp::Pow => power(x, y as u64),
                    ScalarOp::And => x & y,
                    ScalarOp::Or => x | y,
                    ScalarOp::Xor => x ^ y,
                    ScalarOp::Shl => x.unbounded_shl(count),
                    _ => x.unbounded_shr(count),
                }
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64);

#[inline(never)]
fn power<T: Number>(mut base: T, mut exponent: u64) -> T {
    let mut product = T::ONE;
    while exponent > 0 {
        if exponent % 2 == 1 {
            product = product.times(base);
        }
        (base, exponent) = (base.times(base), exponent / 2);
    }
    product
}
