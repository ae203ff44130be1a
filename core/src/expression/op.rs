//! The scalar operations: their names, operands and results.

use crate::{DType, ErrorKind, Result};
use bytemuck::{CheckedBitPattern, NoUninit};

/// The kinds of dtype, as bits of a set.
const BOOL: u8 = 1;
const INTEGER: u8 = 2;
const FLOAT: u8 = 4;
const COMPLEX: u8 = 8;
const ORDERED: u8 = BOOL | INTEGER | FLOAT;
const NUMBER: u8 = INTEGER | FLOAT | COMPLEX;
const ANY: u8 = BOOL | NUMBER;

macro_rules! scalar_ops {
    ($($(#[$doc:meta])* $op:ident $name:literal $arity:literal $kinds:expr;)*) => {
        /// An operation on one element of each operand. Integers wrap, and NaN follows NumPy.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, CheckedBitPattern, NoUninit)]
        #[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
        #[repr(u8)]
        #[allow(missing_docs)]
        pub enum ScalarOp {
            $($(#[$doc])* $op),*
        }

        impl ScalarOp {
            /// Every operation.
            pub const ALL: &[Self] = &[$(Self::$op),*];

            /// The name, the number of operands, and the kinds of dtype that they may have.
            const fn entry(self) -> (&'static str, usize, u8) {
                match self {
                    $(Self::$op => ($name, $arity, $kinds)),*
                }
            }
        }
    };
}

scalar_ops! {
    /// To any dtype. Floats become integers toward zero, saturating, with NaN as zero.
    Cast "cast" 1 ANY;
    Neg "neg" 1 NUMBER;
    Abs "abs" 1 NUMBER;
    Sign "sign" 1 INTEGER | FLOAT;
    Floor "floor" 1 FLOAT;
    Ceil "ceil" 1 FLOAT;
    /// Ties go to even.
    Round "round" 1 FLOAT;
    Trunc "trunc" 1 FLOAT;
    Sqrt "sqrt" 1 FLOAT | COMPLEX;
    Exp "exp" 1 FLOAT | COMPLEX;
    Expm1 "expm1" 1 FLOAT;
    Log "log" 1 FLOAT | COMPLEX;
    Log1p "log1p" 1 FLOAT;
    Sin "sin" 1 FLOAT | COMPLEX;
    Cos "cos" 1 FLOAT | COMPLEX;
    Tan "tan" 1 FLOAT;
    Asin "asin" 1 FLOAT;
    Acos "acos" 1 FLOAT;
    Atan "atan" 1 FLOAT;
    Sinh "sinh" 1 FLOAT;
    Cosh "cosh" 1 FLOAT;
    Tanh "tanh" 1 FLOAT;
    Asinh "asinh" 1 FLOAT;
    Acosh "acosh" 1 FLOAT;
    Atanh "atanh" 1 FLOAT;
    Erf "erf" 1 FLOAT;
    Sigmoid "sigmoid" 1 FLOAT;
    /// `x · Φ(x)`, the exact form.
    Gelu "gelu" 1 FLOAT;
    /// `x · sigmoid(x)`.
    Silu "silu" 1 FLOAT;
    /// Logical for booleans, and bitwise for integers. So are `And`, `Or` and `Xor`.
    Not "not" 1 BOOL | INTEGER;
    Conj "conj" 1 COMPLEX;
    Real "real" 1 COMPLEX;
    Imag "imag" 1 COMPLEX;
    /// On booleans this is `Or`, and `Mul` is `And`.
    Add "add" 2 ANY;
    Sub "sub" 2 NUMBER;
    Mul "mul" 2 ANY;
    /// Integers round toward zero, and a zero divisor is an error.
    Div "div" 2 NUMBER;
    /// The remainder of `Div`, with the sign of the dividend.
    Rem "rem" 2 INTEGER | FLOAT;
    /// A negative power of an integer rounds toward zero.
    Pow "pow" 2 NUMBER;
    Max "maximum" 2 ORDERED;
    Min "minimum" 2 ORDERED;
    Atan2 "atan2" 2 FLOAT;
    And "and" 2 BOOL | INTEGER;
    Or "or" 2 BOOL | INTEGER;
    Xor "xor" 2 BOOL | INTEGER;
    /// A count that is negative, or the width or more, shifts every bit out.
    Shl "shl" 2 INTEGER;
    /// Arithmetic for signed integers. Counts are as for `Shl`.
    Shr "shr" 2 INTEGER;
    Eq "equal" 2 ANY;
    Ne "not_equal" 2 ANY;
    Lt "less" 2 ORDERED;
    Le "less_equal" 2 ORDERED;
    /// From real and imaginary parts, of `f32` or `f64`.
    Complex "complex" 2 FLOAT;
    /// The second operand where the first, a boolean, is true; else the third.
    Where "where" 3 ANY;
}

impl ScalarOp {
    /// The name, for messages and reports.
    pub const fn name(self) -> &'static str {
        self.entry().0
    }

    /// The number of operands.
    pub const fn arity(self) -> usize {
        self.entry().1
    }

    /// The dtype of the result for operands of these dtypes. A cast gives `target`.
    pub fn result(self, operands: &[DType], target: DType) -> Result<DType> {
        ErrorKind::expect_size("number of operands", self.arity(), operands.len())?;
        let dtype = operands[operands.len() - 1];
        for (index, &operand) in operands.iter().enumerate() {
            let is_condition = self == Self::Where && index == 0;
            ErrorKind::expect_dtype(if is_condition { DType::Bool } else { dtype }, operand)?;
        }
        let kinds = [
            (dtype.is_integer(), INTEGER),
            (dtype.is_float(), FLOAT),
            (dtype.is_complex(), COMPLEX),
        ];
        let kind = kinds
            .into_iter()
            .find_map(|(is, kind)| is.then_some(kind))
            .unwrap_or(BOOL);
        let is_defined =
            self.entry().2 & kind != 0 && !(self == Self::Complex && dtype.is_narrow_float());
        ErrorKind::UnsupportedDType {
            dtype,
            operation: self.name(),
        }
        .unless(is_defined)?;
        Ok(match self {
            Self::Cast => target,
            Self::Abs | Self::Real | Self::Imag => dtype.real(),
            Self::Eq | Self::Ne | Self::Lt | Self::Le => DType::Bool,
            Self::Complex if dtype == DType::F32 => DType::Complex64,
            Self::Complex => DType::Complex128,
            _ => dtype,
        })
    }
}
