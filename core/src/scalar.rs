//! One number of any dtype.

use crate::number::{Number, Stored};
use crate::{Complex, DType, with_element};
use core::hash::{Hash, Hasher};

/// A number wide enough for an element of any dtype. Scalars are equal if their bits are.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(from = "Bits", into = "Bits"))]
#[allow(missing_docs)]
pub enum Scalar {
    Signed(i64),
    Unsigned(u64),
    Real(f64),
    Complex(f64, f64),
}

impl Scalar {
    /// Zero.
    pub const ZERO: Self = Self::Real(0.0);
    /// One.
    pub const ONE: Self = Self::Real(1.0);

    /// The element of `dtype` at the start of `bytes`, at any alignment.
    ///
    /// # Panics
    ///
    /// If `bytes` is shorter than an element.
    pub fn read(dtype: DType, bytes: &[u8]) -> Self {
        with_element!(dtype, T => bytemuck::pod_read_unaligned::<T>(&bytes[..dtype.size()]).widen().to_scalar())
    }

    /// The number cast to `dtype`, in the first bytes of the result.
    pub fn to_bytes(self, dtype: DType) -> [u8; 16] {
        let mut bytes = [0; 16];
        with_element!(dtype, T => {
            bytes[..dtype.size()].copy_from_slice(bytemuck::bytes_of(&T::narrow(Number::from_scalar(self))));
        });
        bytes
    }

    /// The number that casting to `dtype` leaves.
    pub fn cast(self, dtype: DType) -> Self {
        Self::read(dtype, &self.to_bytes(dtype))
    }

    /// The least value of an ordered dtype: −∞, or else the least that it has.
    pub fn least(dtype: DType) -> Self {
        with_element!(dtype, T => T::narrow(Number::LEAST).widen().to_scalar())
    }

    /// The real part.
    #[inline(always)]
    pub fn real(self) -> f64 {
        f64::from_scalar(self)
    }

    /// The imaginary part.
    #[inline(always)]
    pub fn imaginary(self) -> f64 {
        if let Self::Complex(_, imaginary) = self {
            imaginary
        } else {
            0.0
        }
    }

    /// Whether it is zero, of either sign.
    #[inline(always)]
    pub fn is_zero(self) -> bool {
        match self {
            Self::Signed(value) => value == 0,
            Self::Unsigned(value) => value == 0,
            _ => self.real() == 0.0 && self.imaginary() == 0.0,
        }
    }
}

/// A scalar's exact form, which survives formats that have no NaN or infinity.
#[derive(PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Bits {
    Signed(i64),
    Unsigned(u64),
    Real(u64),
    Complex(u64, u64),
}

impl From<Scalar> for Bits {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Signed(value) => Self::Signed(value),
            Scalar::Unsigned(value) => Self::Unsigned(value),
            Scalar::Real(value) => Self::Real(value.to_bits()),
            Scalar::Complex(real, imaginary) => Self::Complex(real.to_bits(), imaginary.to_bits()),
        }
    }
}

impl From<Bits> for Scalar {
    fn from(bits: Bits) -> Self {
        match bits {
            Bits::Signed(value) => Self::Signed(value),
            Bits::Unsigned(value) => Self::Unsigned(value),
            Bits::Real(value) => Self::Real(f64::from_bits(value)),
            Bits::Complex(real, imaginary) => {
                Self::Complex(f64::from_bits(real), f64::from_bits(imaginary))
            }
        }
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        Bits::from(*self) == Bits::from(*other)
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        Bits::from(*self).hash(state);
    }
}

macro_rules! scalars_from {
    ($($type:ty),*) => {$(
        impl From<$type> for Scalar {
            fn from(value: $type) -> Self {
                value.to_scalar()
            }
        }
    )*};
}

scalars_from!(
    i8,
    i16,
    i32,
    i64,
    u8,
    u16,
    u32,
    u64,
    f32,
    f64,
    Complex<f32>,
    Complex<f64>
);

impl From<bool> for Scalar {
    fn from(value: bool) -> Self {
        Self::Unsigned(value.into())
    }
}
