//! The arithmetic of each type that kernels compute in.

use crate::{Bool, Complex, Element, F8E4M3, F8E5M2, Scalar, bf16, f16};

/// An element as it lies in memory.
pub trait Stored: Element {
    /// The type that its arithmetic is done in.
    type Computed: Number;
    fn widen(self) -> Self::Computed;
    fn narrow(value: Self::Computed) -> Self;
}

/// A type that arithmetic is done in. Integers wrap; booleans add as `or` and multiply
/// as `and`; complex numbers have no order, and nothing asks for one.
pub trait Number: Element + PartialEq {
    const ZERO: Self;
    const ONE: Self;
    const LEAST: Self;
    const GREATEST: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn is_below(self, other: Self) -> bool;
    fn to_scalar(self) -> Scalar;

    /// Floats become integers toward zero, saturating, with NaN as zero. Integers wrap.
    /// A complex number gives its real part, and anything but zero is true.
    fn from_scalar(value: Scalar) -> Self;

    /// A key whose unsigned order is the sorting order, with NaN last.
    fn sort_key(self) -> u64;

    #[inline(always)]
    #[allow(clippy::eq_op)]
    fn is_nan(self) -> bool {
        self != self
    }

    /// The greater, or NaN if either is.
    #[inline(always)]
    fn greater(self, other: Self) -> Self {
        if other.is_below(self) | self.is_nan() {
            self
        } else {
            other
        }
    }

    /// The lesser, or NaN if either is.
    #[inline(always)]
    fn lesser(self, other: Self) -> Self {
        if self.is_below(other) | self.is_nan() {
            self
        } else {
            other
        }
    }
}

impl<T: Number> Stored for T {
    type Computed = T;

    #[inline(always)]
    fn widen(self) -> T {
        self
    }

    #[inline(always)]
    fn narrow(value: T) -> T {
        value
    }
}

macro_rules! narrow_floats {
    ($($type:ty: $narrow:expr),*) => {$(
        impl Stored for $type {
            type Computed = f32;

            #[inline(always)]
            fn widen(self) -> f32 {
                self.to_f32()
            }

            #[inline(always)]
            fn narrow(value: f32) -> Self {
                $narrow(value)
            }
        }
    )*};
}

narrow_floats!(F8E4M3: F8E4M3::from_f32, F8E5M2: to_e5m2, f16: f16::from_f32, bf16: bf16::from_f32);

/// `float8` saturates, but this format has infinities, and overflows to them.
fn to_e5m2(value: f32) -> F8E5M2 {
    const LEAST_OVERFLOWING: f32 = 61_440.0;
    let saturated = F8E5M2::from_f32(value);
    F8E5M2::from_bits(saturated.to_bits() + u8::from(value.abs() >= LEAST_OVERFLOWING))
}

macro_rules! primitives {
    ($($type:ty),* => $least:ident $greatest:ident $plus:ident $times:ident $variant:ident $key:expr) => {$(
        impl Number for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LEAST: Self = Self::$least;
            const GREATEST: Self = Self::$greatest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self.$plus(other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self.$times(other)
            }

            #[inline(always)]
            fn is_below(self, other: Self) -> bool {
                self < other
            }

            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                Scalar::$variant(self.into())
            }

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                match value {
                    Scalar::Signed(value) => value as Self,
                    Scalar::Unsigned(value) => value as Self,
                    Scalar::Real(value) | Scalar::Complex(value, _) => value as Self,
                }
            }

            #[inline(always)]
            fn sort_key(self) -> u64 {
                $key(self.into())
            }
        }
    )*};
}

use core::ops::{Add, Mul};
primitives!(i8, i16, i32, i64 => MIN MAX wrapping_add wrapping_mul Signed |value: i64| (value ^ i64::MIN) as u64);
primitives!(u8, u16, u32, u64 => MIN MAX wrapping_add wrapping_mul Unsigned |value: u64| value);
primitives!(f32, f64 => NEG_INFINITY INFINITY add mul Real float_key);

#[inline(always)]
fn float_key(value: f64) -> u64 {
    // Adding zero makes the two zeros one.
    let bits = (value + 0.0).to_bits() as i64;
    if value.is_nan() {
        u64::MAX
    } else {
        (bits ^ (bits >> 63 | i64::MIN)) as u64
    }
}

impl Number for Bool {
    const ZERO: Self = Self(0);
    const ONE: Self = Self(1);
    const LEAST: Self = Self::ZERO;
    const GREATEST: Self = Self::ONE;

    #[inline(always)]
    fn plus(self, other: Self) -> Self {
        (bool::from(self) | bool::from(other)).into()
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        (bool::from(self) & bool::from(other)).into()
    }

    #[inline(always)]
    fn is_below(self, other: Self) -> bool {
        !bool::from(self) & bool::from(other)
    }

    #[inline(always)]
    fn to_scalar(self) -> Scalar {
        Scalar::Unsigned(bool::from(self).into())
    }

    #[inline(always)]
    fn from_scalar(value: Scalar) -> Self {
        (!value.is_zero()).into()
    }

    #[inline(always)]
    fn sort_key(self) -> u64 {
        bool::from(self).into()
    }
}

macro_rules! complexes {
    ($($part:ty),*) => {$(
        impl Number for Complex<$part> {
            const ZERO: Self = Self::new(0.0, 0.0);
            const ONE: Self = Self::new(1.0, 0.0);
            const LEAST: Self = <Self as Number>::ZERO;
            const GREATEST: Self = <Self as Number>::ZERO;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                self + other
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                self * other
            }

            #[inline(always)]
            fn is_below(self, _: Self) -> bool {
                false
            }

            #[inline(always)]
            fn to_scalar(self) -> Scalar {
                Scalar::Complex(self.re.into(), self.im.into())
            }

            #[inline(always)]
            fn from_scalar(value: Scalar) -> Self {
                Self::new(<$part>::from_scalar(value), value.imaginary() as $part)
            }

            fn sort_key(self) -> u64 {
                0
            }
        }
    )*};
}

complexes!(f32, f64);
