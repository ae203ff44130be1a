//! One scalar operation over a run of elements.
//!
//! Every function here rounds its count up to whole chunks, so buffers need that slack.

use super::integer::Integer;
use super::{Loops, MAX_LANES, Real};
use crate::dispatch::{with_type, with_width};
use crate::expression::{Instruction, ScalarOp};
use crate::number::{Number, Stored};
use crate::{Bool, Complex, DType, ErrorKind, Result, Scalar};
use core::mem::MaybeUninit;

/// A run of elements, in the type that they are computed in.
#[derive(Clone, Copy, Debug)]
pub struct Lane {
    pub address: *const u8,
    /// If so, all elements are equal, and only one chunk of them is stored.
    pub is_uniform: bool,
}

impl Lane {
    pub fn at(address: *const u8) -> Self {
        Self {
            address,
            is_uniform: false,
        }
    }
}

/// The memory of one operation.
#[derive(Clone, Copy)]
struct Run<'a> {
    sources: &'a [Lane; 3],
    target: *mut u8,
    count: usize,
    ahead: *const u8,
}

impl Run<'_> {
    /// Operands that an operation lacks are `()`. A chunk is read whole before it is
    /// written, so the target may be a source of the same width.
    #[inline(always)]
    unsafe fn each<L: Loops, A: Copy, B: Copy, C: Copy, R: Copy>(
        self,
        function: impl Fn(A, B, C) -> R,
    ) {
        let steps = [0, 1, 2].map(|source| {
            if self.sources[source].is_uniform {
                0
            } else {
                L::LANES
            }
        });
        let [a, b, c] = self.sources;
        let (mut a, mut b, mut c) = (
            a.address.cast::<A>(),
            b.address.cast::<B>(),
            c.address.cast::<C>(),
        );
        let (mut target, chunks) = (self.target.cast::<R>(), self.count.div_ceil(L::LANES));
        // SAFETY: the caller's buffers hold whole chunks of these types.
        unsafe {
            L::vectorize(
                #[inline(always)]
                move || {
                    for chunk in 0..chunks {
                        L::between_chunks(
                            self.ahead.wrapping_add(
                                chunk * L::LANES * size_of::<A>().max(size_of::<R>()),
                            ),
                        );
                        let mut results = [MaybeUninit::<R>::uninit(); MAX_LANES];
                        for (lane, result) in results[..L::LANES].iter_mut().enumerate() {
                            result.write(function(
                                a.add(lane).read(),
                                b.add(lane).read(),
                                c.add(lane).read(),
                            ));
                        }
                        for (lane, result) in results[..L::LANES].iter().enumerate() {
                            target.add(lane).write(result.assume_init());
                        }
                        (a, b, c, target) = (
                            a.add(steps[0]),
                            b.add(steps[1]),
                            c.add(steps[2]),
                            target.add(L::LANES),
                        );
                    }
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn unary<L: Loops, A: Copy, R: Copy>(self, function: impl Fn(A) -> R) {
        // SAFETY: as for `each`.
        unsafe {
            self.each::<L, A, (), (), R>(
                #[inline(always)]
                move |a, (), ()| function(a),
            )
        }
    }

    #[inline(always)]
    unsafe fn binary<L: Loops, A: Copy, R: Copy>(self, function: impl Fn(A, A) -> R) {
        // SAFETY: as for `each`.
        unsafe {
            self.each::<L, A, A, (), R>(
                #[inline(always)]
                move |a, b, ()| function(a, b),
            )
        }
    }
}

/// Runs the arm for `$op`, in which `OP` is that operation as a constant. No code is
/// generated for the operations that the loops `$L` lack.
macro_rules! with_op {
    ($L:ty, $op:expr, $OP:ident; $($($name:ident)|+ => $body:expr),* $(,)?) => {
        match $op {
            $($(ScalarOp::$name if const { <$L>::USAGE.has_op(ScalarOp::$name) } => {
                #[allow(dead_code)]
                const $OP: ScalarOp = ScalarOp::$name;
                $body
            })+)*
            _ => (),
        }
    };
}

/// Applies a checked instruction to `count` elements. A narrow float is left unrounded.
/// As many elements at `ahead` are prefetched.
pub unsafe fn apply<L: Loops>(
    instruction: &Instruction,
    sources: &[Lane; 3],
    target: *mut u8,
    count: usize,
    ahead: *const u8,
) -> Result<()> {
    let (op, dtype, run) = (
        instruction.op,
        instruction.operand_dtype.computed(),
        Run {
            sources,
            target,
            count,
            ahead,
        },
    );
    // SAFETY: the instruction's check has matched the types to the operation.
    unsafe {
        match op {
            ScalarOp::Cast if const { L::USAGE.has_op(ScalarOp::Cast) } => {
                with_type!(L, computed dtype, T => cast::<L, T>(instruction.dtype.computed(), run));
            }
            ScalarOp::Where if const { L::USAGE.has_op(ScalarOp::Where) } => {
                with_width!(L, dtype.size(), W => {
                    run.each::<L, Bool, W, W, W>(|condition, a, b| if condition.into() { a } else { b });
                })
            }
            _ if dtype.is_float() => with_type!(L, real dtype, T => real::<L, T>(op, run)),
            _ if dtype.is_integer() => {
                with_type!(L, integer dtype, T => return integer::<L, T>(op, run))
            }
            _ if dtype.is_complex() => with_type!(L, complex dtype, T => T::apply::<L>(op, run)),
            _ => with_type!(L, boolean dtype, T => with_op!(L, op, OP;
                Not => run.unary::<L, T, T>(|a| (!bool::from(a)).into()),
                Add | Or | Max => run.binary::<L, T, T>(T::plus),
                Mul | And | Min => run.binary::<L, T, T>(T::times),
                Xor => run.binary::<L, T, T>(|a, b| (a != b).into()),
                Eq | Ne | Lt | Le => compare::<L, T>(OP, run),
            )),
        }
    }
    Ok(())
}

unsafe fn cast<L: Loops, A: Number>(dtype: DType, run: Run<'_>) {
    // SAFETY: as in `apply`.
    with_type!(L, computed dtype, R => unsafe { run.unary::<L, A, R>(#[inline(always)] |a| convert::<L, A, R>(a)) });
}

/// LLVM does not vectorise a saturating cast, so quantising clamps first and needs none.
#[inline(always)]
fn convert<L: Loops, A: Number, R: Number>(value: A) -> R {
    let is_short = const {
        L::LANES > 1
            && matches!(
                R::DTYPE,
                DType::I8 | DType::U8 | DType::I16 | DType::U16 | DType::I32
            )
    };
    let (Ok(float), DType::F32, true) = (bytemuck::try_cast::<A, f32>(value), A::DTYPE, is_short)
    else {
        return R::from_scalar(value.to_scalar());
    };
    let [least, greatest] =
        [R::LEAST, R::GREATEST].map(|bound| f32::from_scalar(bound.to_scalar()));
    // The greatest `f32` below 2³¹ is 127 short of `i32::MAX`. Masks keep branches out.
    let number = f32::from_bits(float.to_bits() & u32::from(!float.is_nan()).wrapping_neg());
    // SAFETY: the float is no NaN, and within the range of `i32`.
    let whole = unsafe {
        number
            .max(least)
            .min(greatest.min(2_147_483_520.0))
            .to_int_unchecked::<i32>()
    };
    let rest = 127 * i32::from(R::DTYPE == DType::I32 && number >= greatest);
    R::from_scalar(Scalar::Signed((whole + rest).into()))
}

#[inline(always)]
unsafe fn compare<L: Loops, T: Number>(op: ScalarOp, run: Run<'_>) {
    // SAFETY: as in `apply`.
    unsafe {
        with_op!(L, op, OP;
            Eq => run.binary::<L, T, Bool>(|a, b| (a == b).into()),
            Ne => run.binary::<L, T, Bool>(|a, b| (a != b).into()),
            Lt => run.binary::<L, T, Bool>(|a, b| a.is_below(b).into()),
            Le => run.binary::<L, T, Bool>(|a, b| (a.is_below(b) | (a == b)).into()),
        );
    }
}

/// What integers and floats do alike.
#[inline(always)]
unsafe fn ordered<L: Loops, T: Number>(op: ScalarOp, run: Run<'_>) {
    // SAFETY: as in `apply`.
    unsafe {
        with_op!(L, op, OP;
            Add => run.binary::<L, T, T>(T::plus),
            Mul => run.binary::<L, T, T>(T::times),
            Max => run.binary::<L, T, T>(T::greater),
            Min => run.binary::<L, T, T>(T::lesser),
        );
        compare::<L, T>(op, run);
    }
}

unsafe fn real<L: Loops, T: Real>(op: ScalarOp, run: Run<'_>) {
    // SAFETY: as in `apply`.
    unsafe {
        with_op!(L, op, OP;
            Neg | Abs | Sign | Floor | Ceil | Round | Trunc | Sqrt | Exp | Expm1 | Log | Log1p | Sin | Cos | Tan
                | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh | Erf | Sigmoid | Gelu | Silu
                => run.unary::<L, T, T>(#[inline(always)] |a| T::unary::<L>(OP, a)),
            Sub | Div | Rem | Pow | Atan2 => run.binary::<L, T, T>(#[inline(always)] |a, b| T::binary(OP, a, b)),
            Complex => run.binary::<L, T, [T; 2]>(|real, imaginary| [real, imaginary]),
        );
        ordered::<L, T>(op, run);
    }
}

unsafe fn integer<L: Loops, T: Integer>(op: ScalarOp, run: Run<'_>) -> Result<()> {
    // SAFETY: as in `apply`. Only real elements count as divisors, not the slack after them.
    unsafe {
        if matches!(op, ScalarOp::Div | ScalarOp::Rem) {
            let Lane {
                address,
                is_uniform,
            } = run.sources[1];
            let divisors = core::slice::from_raw_parts(
                address.cast::<T>(),
                if is_uniform { 1 } else { run.count },
            );
            ErrorKind::DivisionByZero.unless(!divisors.contains(&T::ZERO))?;
        }
        with_op!(L, op, OP;
            Neg | Abs | Sign | Not => run.unary::<L, T, T>(#[inline(always)] |a| T::unary(OP, a)),
            Sub | Div | Rem | Pow | And | Or | Xor | Shl | Shr => run.binary::<L, T, T>(#[inline(always)] |a, b| T::binary(OP, a, b)),
        );
        ordered::<L, T>(op, run);
    }
    Ok(())
}

/// The two complex types, whose methods share no trait.
trait ComplexOps {
    unsafe fn apply<L: Loops>(op: ScalarOp, run: Run<'_>);
}

macro_rules! complex_ops {
    ($($part:ty),*) => {$(
        impl ComplexOps for Complex<$part> {
            unsafe fn apply<L: Loops>(op: ScalarOp, run: Run<'_>) {
                // SAFETY: as in `apply`.
                unsafe {
                    with_op!(L, op, OP;
                        Neg => run.unary::<L, Self, _>(|a| -a),
                        Conj => run.unary::<L, Self, _>(|a| a.conj()),
                        Real => run.unary::<L, Self, _>(|a| a.re),
                        Imag => run.unary::<L, Self, _>(|a| a.im),
                        Abs => run.unary::<L, Self, _>(Self::norm),
                        Sqrt => run.unary::<L, Self, _>(Self::sqrt),
                        Exp => run.unary::<L, Self, _>(Self::exp),
                        Log => run.unary::<L, Self, _>(Self::ln),
                        Sin => run.unary::<L, Self, _>(Self::sin),
                        Cos => run.unary::<L, Self, _>(Self::cos),
                        Add => run.binary::<L, Self, _>(Self::plus),
                        Sub => run.binary::<L, Self, _>(|a, b| a - b),
                        Mul => run.binary::<L, Self, _>(Self::times),
                        Div => run.binary::<L, Self, _>(Self::fdiv),
                        Pow => run.binary::<L, Self, _>(Self::powc),
                        Eq | Ne => compare::<L, Self>(OP, run),
                    );
                }
            }
        }
    )*};
}

complex_ops!(f32, f64);

/// `alpha · values + beta · old`, for a float or complex dtype. `None` stands for a zero `beta`.
pub unsafe fn blend<L: Loops>(
    dtype: DType,
    [alpha, beta]: [Scalar; 2],
    values: Lane,
    old: Option<Lane>,
    target: *mut u8,
    count: usize,
) {
    let run = Run {
        sources: &[values, old.unwrap_or(values), values],
        target,
        count,
        ahead: target,
    };
    with_type!(L, [real complex] dtype.computed(), T => {
        let (alpha, beta, has_old) = (T::from_scalar(alpha), T::from_scalar(beta), old.is_some());
        let combine = move |value: T, old: T| if has_old { alpha * value + beta * old } else { alpha * value };
        // SAFETY: the caller's buffers hold whole chunks of this type.
        unsafe { run.binary::<L, T, T>(combine) }
    });
}

/// Between a narrow float and `f32`: to `f32` if it `WIDENS`, and else from it.
pub unsafe fn change_width<L: Loops, const WIDENS: bool>(
    dtype: DType,
    source: *const u8,
    target: *mut u8,
    count: usize,
) {
    let run = Run {
        sources: &[Lane::at(source); 3],
        target,
        count,
        ahead: target,
    };
    // SAFETY: the caller's buffers hold whole chunks of these types.
    unsafe {
        if const { L::USAGE.has_dtype(DType::F16) } && dtype == DType::F16 {
            return L::vectorize(
                #[inline(always)]
                || {
                    for at in (0..count).step_by(L::LANES) {
                        if WIDENS {
                            L::widen_f16(source.add(2 * at).cast(), target.add(4 * at).cast());
                        } else {
                            L::narrow_f16(source.add(4 * at).cast(), target.add(2 * at).cast());
                        }
                    }
                },
            );
        }
        with_type!(L, narrow dtype, T => match WIDENS {
            true => run.unary::<L, T, f32>(T::widen),
            false => run.unary::<L, f32, T>(T::narrow),
        });
    }
}

/// The two directions of [`change_width`].
pub const WIDEN: bool = true;
pub const NARROW: bool = false;
