//! What may stand on the right of an operation, and Rust's operators.
//!
//! An operator gives a `Result`, and takes one on its right: `(&a * &b)? + a.exp()`.

use super::Tensor;
use crate::error::During;
use crate::{Array, Result};
use std::ops;
use tensorplan_core::{Complex, DType, ErrorKind, Scalar};

/// A tensor, or a number that takes the dtype of the tensor beside it.
pub trait Operand {
    /// The operand as a tensor, for an operation with `other`.
    fn beside(self, other: &Tensor) -> Result<Tensor>;
}

impl Operand for Tensor {
    fn beside(self, _: &Tensor) -> Result<Tensor> {
        Ok(self)
    }
}

impl Operand for &Tensor {
    fn beside(self, _: &Tensor) -> Result<Tensor> {
        Ok(self.clone())
    }
}

impl Operand for Result<Tensor> {
    fn beside(self, _: &Tensor) -> Result<Tensor> {
        self
    }
}

/// A number is rounded to a float dtype, but must fit any other exactly. Beside data it is
/// data too, so a loop that changes it compiles nothing anew.
impl Operand for Scalar {
    fn beside(self, other: &Tensor) -> Result<Tensor> {
        let (dtype, cast) = (other.dtype(), self.cast(other.dtype()));
        let fits = dtype.is_complex()
            || self.imaginary() == 0.0 && (dtype.is_float() || cast.real() == self.real());
        let wide = [DType::I64, DType::U64, DType::F64, DType::Complex128];
        let got = wide[[
            matches!(self, Self::Signed(_)),
            matches!(self, Self::Unsigned(_)),
            self.imaginary() == 0.0,
        ]
        .iter()
        .position(|&is| is)
        .unwrap_or(3)];
        ErrorKind::DTypeMismatch {
            expected: dtype,
            got,
        }
        .unless(fits)
        .during("a number that the tensor's dtype cannot hold")?;
        match other.device().filter(|_| !other.record.is_symbolic) {
            Some(device) => Ok(Tensor::data(Array::scalar(cast, dtype)?, device.clone())),
            None => other.literal(cast),
        }
    }
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Operand for $type {
            fn beside(self, other: &Tensor) -> Result<Tensor> {
                Scalar::from(self).beside(other)
            }
        }
    )*};
}

numbers!(
    bool,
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

macro_rules! binary_operators {
    ($($trait:ident $function:ident $method:ident),*) => {$(
        binary_operators!(@on Tensor, $trait $function $method);
        binary_operators!(@on &Tensor, $trait $function $method);
    )*};
    (@on $tensor:ty, $trait:ident $function:ident $method:ident) => {
        impl<T: Operand> ops::$trait<T> for $tensor {
            type Output = Result<Tensor>;

            fn $function(self, other: T) -> Result<Tensor> {
                Tensor::$method(&self, other)
            }
        }

        impl ops::$trait<$tensor> for f64 {
            type Output = Result<Tensor>;

            fn $function(self, other: $tensor) -> Result<Tensor> {
                Tensor::$method(&self.beside(&other)?, other)
            }
        }
    };
}

binary_operators!(
    Add add add, Sub sub sub, Mul mul mul, Div div div, Rem rem rem,
    BitAnd bitand and, BitOr bitor or, BitXor bitxor xor, Shl shl shift_left, Shr shr shift_right
);

macro_rules! unary_operators {
    ($($trait:ident $function:ident $tensor:ty),*) => {$(
        impl ops::$trait for $tensor {
            type Output = Result<Tensor>;

            fn $function(self) -> Result<Tensor> {
                Tensor::$function(&self)
            }
        }
    )*};
}

unary_operators!(Neg neg Tensor, Neg neg &Tensor, Not not Tensor, Not not &Tensor);
