//! Naive arithmetic in `i128` and `Complex<f64>`, which shares nothing with the kernels.

use fastrand::Rng;
use tensorplan::core::expression::ScalarOp;
use tensorplan::{Complex, DType, Reduction, Scalar};

type Wide = Complex<f64>;

/// Booleans are whole, and real numbers have no imaginary part.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(i128),
    Float(Wide),
}

use Number::{Float, Whole};

impl Number {
    pub fn real(value: f64) -> Self {
        Float(value.into())
    }

    /// Mostly small, with the dtype's awkward values if `is_wild`.
    pub fn random(dtype: DType, is_wild: bool, random: &mut Rng) -> Self {
        let is_awkward = is_wild && random.u8(..16) == 0;
        let mut part = || f64::from(random.i32(-300..300)) / 128.0;
        let value = match dtype {
            DType::Bool => Whole(random.bool().into()),
            _ if dtype.is_complex() => Float(Wide::new(part() + 0.001, part() + 0.001)),
            _ if dtype.is_float() && is_awkward => {
                Self::real([f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0][random.usize(..4)])
            }
            _ if dtype.is_float() => Self::real(part()),
            _ if is_awkward => {
                Whole([1 << (8 * dtype.size() - 1), -1, random.i64(..).into()][random.usize(..3)])
            }
            _ => Whole(random.i128(if dtype.is_unsigned() { 0 } else { -9 }..10)),
        };
        value.cast(dtype)
    }

    pub fn wide(self) -> Wide {
        match self {
            Whole(value) => (value as f64).into(),
            Float(value) => value,
        }
    }

    pub fn is_nan(self) -> bool {
        self.wide().is_nan()
    }

    pub fn is_below(self, other: Self) -> bool {
        match (self, other) {
            (Whole(left), Whole(right)) => left < right,
            _ => self.wide().re < other.wide().re,
        }
    }

    /// Narrow floats are rounded by the product, whose rounding is compared with PyTorch's elsewhere.
    pub fn cast(self, dtype: DType) -> Self {
        let (bits, wide) = (8 * dtype.size() as u32, self.wide());
        let least = if dtype.is_unsigned() {
            0
        } else {
            -1i128 << (bits.min(64) - 1)
        };
        match (self, dtype) {
            (_, DType::Bool) => Whole((wide != 0.0.into()).into()),
            (Whole(value), _) if dtype.is_integer() => {
                Whole(value.wrapping_sub(least).rem_euclid(1 << bits) + least)
            }
            _ if dtype.is_integer() => {
                Whole((wide.re as i128).clamp(least, least + (1 << bits) - 1))
            }
            (_, DType::Complex128) => Float(wide),
            (_, DType::Complex64) => {
                Float(Wide::new((wide.re as f32).into(), (wide.im as f32).into()))
            }
            (_, DType::F64) => Self::real(wide.re),
            (_, DType::F32) => Self::real((wide.re as f32).into()),
            _ => Scalar::Real(wide.re).cast(dtype).into(),
        }
    }

    /// Whether it is `expected`, to the dtype's precision on values of about `scale`.
    pub fn is_near(self, expected: Self, dtype: DType, scale: f64) -> bool {
        let [narrow, wide] = match dtype.real() {
            DType::F8E5M2 => [0.26, 1e-5],
            DType::F8E4M3 => [0.13, 2e-3],
            DType::BF16 => [8e-3, 4e-6],
            DType::F16 => [1e-3, 4e-6],
            DType::F32 => [4e-6; 2],
            DType::F64 => [1e-13; 2],
            _ => return self == expected,
        };
        let error = (self.wide() - expected.wide()).norm();
        self == expected
            || self.is_nan() && expected.is_nan()
            || error.is_finite() && error <= narrow * expected.wide().norm() + wide * scale
    }
}

impl From<Scalar> for Number {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Signed(value) => Whole(value.into()),
            Scalar::Unsigned(value) => Whole(value.into()),
            _ => Float(Wide::new(scalar.real(), scalar.imaginary())),
        }
    }
}

impl From<Number> for Scalar {
    fn from(number: Number) -> Self {
        match number {
            Whole(value) => Self::Signed(value as i64),
            Float(value) => value.into(),
        }
    }
}

/// An operation on elements of `dtype`, before its result is wrapped or rounded.
pub fn apply(op: ScalarOp, dtype: DType, operands: &[Number]) -> Number {
    let (left, right) = (operands[0], operands[operands.len() - 1]);
    let truth = |is: bool| Whole(is.into());
    match (op, left, right) {
        (ScalarOp::Cast, ..) => left,
        (ScalarOp::Where, ..) => operands[if left == Whole(0) { 2 } else { 1 }],
        (ScalarOp::Eq, ..) => truth(left == right),
        (ScalarOp::Ne, ..) => truth(left != right),
        (ScalarOp::Lt, ..) => truth(left.is_below(right)),
        (ScalarOp::Le, ..) => truth(left.is_below(right) || left == right),
        (ScalarOp::Max | ScalarOp::Min, ..) => {
            if right.is_nan() || !left.is_nan() && left.is_below(right) == (op == ScalarOp::Max) {
                right
            } else {
                left
            }
        }
        (ScalarOp::Not, ..) if dtype == DType::Bool => truth(left == Whole(0)),
        (_, Whole(x), Whole(y)) => Whole(whole(op, x, y)),
        _ if dtype.is_complex() || op == ScalarOp::Complex => {
            Float(complex(op, left.wide(), right.wide()))
        }
        _ => Number::real(real(op, left.wide().re, right.wide().re)),
    }
}

fn whole(op: ScalarOp, x: i128, y: i128) -> i128 {
    let count = if (0..64).contains(&y) { y as u32 } else { 64 };
    match op {
        ScalarOp::Neg => -x,
        ScalarOp::Abs => x.abs(),
        ScalarOp::Sign => x.signum(),
        ScalarOp::Not => !x,
        ScalarOp::Add => x.wrapping_add(y),
        ScalarOp::Sub => x - y,
        ScalarOp::Mul => x.wrapping_mul(y),
        ScalarOp::Div => x / y,
        ScalarOp::Rem => x % y,
        ScalarOp::Pow if y < 0 => {
            if x.abs() == 1 {
                x.pow((y % 2).unsigned_abs() as u32)
            } else {
                0
            }
        }
        ScalarOp::Pow => x.wrapping_pow(y as u32).wrapping_mul(
            x.wrapping_pow(1 << 16)
                .wrapping_pow(1 << 16)
                .wrapping_pow((y >> 32) as u32),
        ),
        ScalarOp::And => x & y,
        ScalarOp::Or => x | y,
        ScalarOp::Xor => x ^ y,
        ScalarOp::Shl => x << count,
        ScalarOp::Shr => x >> count,
        _ => unreachable!("{op:?} of integers"),
    }
}

pub fn real(op: ScalarOp, x: f64, y: f64) -> f64 {
    match op {
        ScalarOp::Neg => -x,
        ScalarOp::Abs => x.abs(),
        ScalarOp::Sign => {
            if x == 0.0 {
                0.0
            } else {
                x.signum()
            }
        }
        ScalarOp::Floor => x.floor(),
        ScalarOp::Ceil => x.ceil(),
        ScalarOp::Round => x.round_ties_even(),
        ScalarOp::Trunc => x.trunc(),
        ScalarOp::Sqrt => x.sqrt(),
        ScalarOp::Exp => x.exp(),
        ScalarOp::Expm1 => x.exp_m1(),
        ScalarOp::Log => x.ln(),
        ScalarOp::Log1p => x.ln_1p(),
        ScalarOp::Sin => x.sin(),
        ScalarOp::Cos => x.cos(),
        ScalarOp::Tan => x.tan(),
        ScalarOp::Asin => x.asin(),
        ScalarOp::Acos => x.acos(),
        ScalarOp::Atan => x.atan(),
        ScalarOp::Sinh => x.sinh(),
        ScalarOp::Cosh => x.cosh(),
        ScalarOp::Tanh => x.tanh(),
        ScalarOp::Asinh => x.asinh(),
        ScalarOp::Acosh => x.acosh(),
        ScalarOp::Atanh => x.atanh(),
        ScalarOp::Erf => libm::erf(x),
        ScalarOp::Sigmoid => 1.0 / (1.0 + (-x).exp()),
        ScalarOp::Gelu => x / 2.0 * libm::erfc(-x / 2f64.sqrt()),
        ScalarOp::Silu => x / (1.0 + (-x).exp()),
        ScalarOp::Add => x + y,
        ScalarOp::Sub => x - y,
        ScalarOp::Mul => x * y,
        ScalarOp::Div => x / y,
        ScalarOp::Rem => x % y,
        ScalarOp::Pow => x.powf(y),
        ScalarOp::Atan2 => x.atan2(y),
        _ => unreachable!("{op:?} of floats"),
    }
}

fn complex(op: ScalarOp, x: Wide, y: Wide) -> Wide {
    let log = Wide::new(x.re.hypot(x.im).ln(), x.im.atan2(x.re));
    let exp = |z: Wide| Wide::new(z.im.cos(), z.im.sin()) * z.re.exp();
    match op {
        ScalarOp::Complex => Wide::new(x.re, y.re),
        ScalarOp::Neg => -x,
        ScalarOp::Abs => x.re.hypot(x.im).into(),
        ScalarOp::Conj => Wide::new(x.re, -x.im),
        ScalarOp::Real => x.re.into(),
        ScalarOp::Imag => x.im.into(),
        ScalarOp::Sqrt => exp(log / 2.0),
        ScalarOp::Exp => exp(x),
        ScalarOp::Log => log,
        ScalarOp::Sin => (exp(Wide::I * x) - exp(-Wide::I * x)) / (Wide::I * 2.0),
        ScalarOp::Cos => (exp(Wide::I * x) + exp(-Wide::I * x)) / 2.0,
        ScalarOp::Add => x + y,
        ScalarOp::Sub => x - y,
        ScalarOp::Mul => x * y,
        ScalarOp::Div => x / y,
        ScalarOp::Pow => exp(log * y),
        _ => unreachable!("{op:?} of complex numbers"),
    }
}

/// The reduction of a line.
pub fn reduce(
    reduction: Reduction,
    dtype: DType,
    line: impl IntoIterator<Item = Number>,
) -> Number {
    let line: Vec<Number> = line.into_iter().collect();
    let combined = line
        .iter()
        .copied()
        .reduce(|total, next| apply(reduction.op(), dtype, &[total, next]));
    let total = combined.unwrap_or(
        Whole(matches!(reduction, Reduction::Product | Reduction::Min).into()).cast(dtype),
    );
    match reduction.gives_index() {
        true => Whole(
            line.iter()
                .position(|&element| element == total || element.is_nan())
                .unwrap() as i128,
        ),
        false => total,
    }
}

/// `Σ left · right`.
pub fn dot(dtype: DType, pairs: impl IntoIterator<Item = [Number; 2]>) -> Number {
    reduce(
        Reduction::Sum,
        dtype,
        pairs
            .into_iter()
            .map(|pair| apply(ScalarOp::Mul, dtype, &pair)),
    )
}

/// Every index of a shape, in row-major order.
pub fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    let extend = |prefixes: Vec<Vec<usize>>, &size: &usize| {
        prefixes
            .iter()
            .flat_map(|prefix| (0..size).map(|index| [&prefix[..], &[index]].concat()))
            .collect()
    };
    shape.iter().fold(vec![vec![]], extend)
}

/// A dense tensor of numbers.
#[derive(Clone, Debug)]
pub struct Numbers {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub elements: Vec<Number>,
}

impl Numbers {
    /// The elements are not yet wrapped or rounded to `dtype`.
    pub fn from_fn(
        dtype: DType,
        shape: &[usize],
        mut element: impl FnMut(&[usize]) -> Number,
    ) -> Self {
        Self {
            dtype,
            shape: shape.to_vec(),
            elements: indices(shape).iter().map(|index| element(index)).collect(),
        }
    }

    pub fn random(dtype: DType, shape: &[usize], is_wild: bool, random: &mut Rng) -> Self {
        Self::from_fn(dtype, shape, |_| Number::random(dtype, is_wild, random))
    }

    pub fn position(&self, index: &[usize]) -> usize {
        index
            .iter()
            .zip(&self.shape)
            .fold(0, |position, (index, size)| position * size + index)
    }

    pub fn at(&self, index: &[usize]) -> Number {
        self.elements[self.position(index)]
    }

    /// The elements that differ from `index` only along `axes`.
    pub fn line(&self, index: &[usize], axes: &[usize]) -> Vec<Number> {
        let (sizes, mut index) = (
            Vec::from_iter(axes.iter().map(|&axis| self.shape[axis])),
            index.to_vec(),
        );
        let element = |steps: Vec<usize>| {
            axes.iter()
                .zip(steps)
                .for_each(|(&axis, step)| index[axis] = step);
            self.at(&index)
        };
        indices(&sizes).into_iter().map(element).collect()
    }
}
