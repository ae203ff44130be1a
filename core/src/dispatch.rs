//! From a dtype's value to its Rust type. All dispatch on dtype goes through here.

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, which is any dtype.
///
/// ```
/// use tensorplan_core::{DType, with_element};
///
/// assert_eq!(with_element!(DType::F16, T => size_of::<T>()), 2);
/// ```
#[macro_export]
macro_rules! with_element {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(@among [] $dtype, $T => $body, unreachable!();
            Bool $crate::Bool, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64,
            F8E4M3 $crate::F8E4M3, F8E5M2 $crate::F8E5M2, F16 $crate::f16, BF16 $crate::bf16,
            F32 f32, F64 f64, Complex64 $crate::Complex<f32>, Complex128 $crate::Complex<f64>)
    };
    (@among $filter:tt $dtype:expr, $T:ident => $body:expr, $otherwise:expr; $($name:ident $type:ty),*) => {
        match $dtype {
            $($crate::DType::$name if $crate::with_element!(@admits $filter $name) => {
                type $T = $type;
                $body
            })*
            _ => $otherwise,
        }
    };
    (@admits [] $name:ident) => { true };
    (@admits [$L:ty] $name:ident) => { const { <$L>::USAGE.has_dtype($crate::DType::$name) } };
}

/// Runs `$body` with `$T` as the Rust type of `$dtype`, if that is in the named group
/// and the loops `$L` have it. No code is generated for the dtypes that they lack.
macro_rules! with_type {
    ($L:ty, integer $($rest:tt)*) => {
        with_type!(@ $L, [I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64] $($rest)*)
    };
    ($L:ty, real $($rest:tt)*) => { with_type!(@ $L, [F32 f32, F64 f64] $($rest)*) };
    ($L:ty, complex $($rest:tt)*) => {
        with_type!(@ $L, [Complex64 $crate::Complex<f32>, Complex128 $crate::Complex<f64>] $($rest)*)
    };
    ($L:ty, narrow $($rest:tt)*) => {
        with_type!(@ $L, [F8E4M3 $crate::F8E4M3, F8E5M2 $crate::F8E5M2, F16 $crate::f16, BF16 $crate::bf16] $($rest)*)
    };
    ($L:ty, boolean $($rest:tt)*) => { with_type!(@ $L, [Bool $crate::Bool] $($rest)*) };
    ($L:ty, ordered $($rest:tt)*) => { with_type!($L, [boolean integer real] $($rest)*) };
    ($L:ty, computed $($rest:tt)*) => { with_type!($L, [boolean integer real complex] $($rest)*) };
    ($L:ty, [$($group:ident)*] $dtype:expr, $T:ident => $body:expr) => {{
        $(with_type!($L, $group $dtype, $T => $body);)*
    }};
    (@ $L:ty, [$($list:tt)*] $dtype:expr, $T:ident => $body:expr) => {
        $crate::with_element!(@among [$L] $dtype, $T => $body, (); $($list)*)
    };
}

/// Runs `$body` with `$W` as a type of `$bytes` bytes, to move elements of any dtype.
macro_rules! with_width {
    ($L:ty, $bytes:expr, $W:ident => $body:expr) => {
        with_width!(@ $L, $bytes, $W => $body; 1 u8, 2 u16, 4 u32, 8 [u32; 2], 16 [u64; 2])
    };
    (@ $L:ty, $bytes:expr, $W:ident => $body:expr; $($size:literal $type:ty),*) => {
        match $bytes {
            $($size if const { <$L>::USAGE.has_width($size) } => {
                type $W = $type;
                $body
            })*
            _ => (),
        }
    };
}

pub(crate) use {with_type, with_width};
