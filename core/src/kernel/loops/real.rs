//! The functions of `f32` and `f64`.

use super::Loops;
use crate::Scalar;
use crate::expression::ScalarOp;
use crate::number::Number;
use core::ops::{Add, Div, Mul, Neg, Sub};
use libm::Libm;

pub trait Real:
    Number
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    fn unary<L: Loops>(op: ScalarOp, x: Self) -> Self;
    fn binary(op: ScalarOp, x: Self, y: Self) -> Self;

    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::from_scalar(Scalar::Real(value))
    }
}

macro_rules! reals {
    ($($type:ident $libm:ident $math:ident),*) => {$(
        #[inline(always)]
        pub fn $libm(op: ScalarOp, x: $type) -> $type {
            type M = Libm<$type>;
            let sigmoid = |x: $type| 1.0 / (1.0 + M::exp(-x));
            match op {
                ScalarOp::Neg => -x,
                ScalarOp::Abs => x.abs(),
                ScalarOp::Sign if x == 0.0 || x.is_nan() => x + 0.0,
                ScalarOp::Sign => (1.0 as $type).copysign(x),
                ScalarOp::Floor => M::floor(x),
                ScalarOp::Ceil => M::ceil(x),
                ScalarOp::Round => M::rint(x),
                ScalarOp::Trunc => M::trunc(x),
                ScalarOp::Sqrt => M::sqrt(x),
                ScalarOp::Exp => M::exp(x),
                ScalarOp::Expm1 => M::expm1(x),
                ScalarOp::Log => M::log(x),
                ScalarOp::Log1p => M::log1p(x),
                ScalarOp::Sin => M::sin(x),
                ScalarOp::Cos => M::cos(x),
                ScalarOp::Tan => M::tan(x),
                ScalarOp::Asin => M::asin(x),
                ScalarOp::Acos => M::acos(x),
                ScalarOp::Atan => M::atan(x),
                ScalarOp::Sinh => M::sinh(x),
                ScalarOp::Cosh => M::cosh(x),
                ScalarOp::Tanh => M::tanh(x),
                ScalarOp::Asinh => M::asinh(x),
                ScalarOp::Acosh => M::acosh(x),
                ScalarOp::Atanh => M::atanh(x),
                ScalarOp::Erf => M::erf(x),
                ScalarOp::Sigmoid => sigmoid(x),
                ScalarOp::Gelu => 0.5 * x * M::erfc(-x * core::$type::consts::FRAC_1_SQRT_2),
                ScalarOp::Silu => x * sigmoid(x),
                _ => x,
            }
        }

        impl Real for $type {
            #[inline(always)]
            fn unary<L: Loops>(op: ScalarOp, x: Self) -> Self {
                L::$math(op, x)
            }

            #[inline(always)]
            fn binary(op: ScalarOp, x: Self, y: Self) -> Self {
                match op {
                    ScalarOp::Sub => x - y,
                    ScalarOp::Div => x / y,
                    ScalarOp::Rem => Libm::<Self>::fmod(x, y),
                    ScalarOp::Pow => Libm::<Self>::pow(x, y),
                    _ => Libm::<Self>::atan2(x, y),
                }
            }
        }
    )*};
}

reals!(f32 libm_f32 math_f32, f64 libm_f64 math_f64);
