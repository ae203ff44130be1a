//! Which operations, dtypes and kernels a program uses, so that firmware links no others.

use super::ScalarOp;
use crate::{DType, ErrorKind, Result};

/// The descriptors that one kernel serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Family {
    /// Also copies, which a backend makes of operands whose strides a kernel cannot follow.
    Map,
    /// Also scans.
    Reduce,
    Normalize,
    Gemm,
    Conv,
    Pool,
    Attention,
    /// Gathers and scatters.
    Indexing,
    Sort,
    Quantized,
    Custom,
}

/// A set of scalar operations, a set of dtypes, and a set of families.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// A bit for each [`ScalarOp`].
    pub ops: u64,
    /// A bit for each [`DType`].
    pub dtypes: u32,
    /// A bit for each [`Family`].
    pub families: u16,
}

impl Usage {
    /// Nothing.
    pub const NONE: Self = Self {
        ops: 0,
        dtypes: 0,
        families: 0,
    };
    /// Everything.
    pub const ALL: Self = Self {
        ops: u64::MAX,
        dtypes: u32::MAX,
        families: u16::MAX,
    };

    /// This and an operation.
    pub const fn with_op(self, op: ScalarOp) -> Self {
        Self {
            ops: self.ops | 1 << op as u32,
            ..self
        }
    }

    /// This and a dtype, with the type that it is computed in.
    pub const fn with_dtype(self, dtype: DType) -> Self {
        Self {
            dtypes: self.dtypes | 1 << dtype as u32 | 1 << dtype.computed() as u32,
            ..self
        }
    }

    /// This and a family.
    pub const fn with_family(self, family: Family) -> Self {
        Self {
            families: self.families | 1 << family as u16,
            ..self
        }
    }

    /// This and all of `other`.
    pub const fn with(self, other: Self) -> Self {
        Self {
            ops: self.ops | other.ops,
            dtypes: self.dtypes | other.dtypes,
            families: self.families | other.families,
        }
    }

    /// Whether it has the operation.
    pub const fn has_op(self, op: ScalarOp) -> bool {
        self.ops >> op as u32 & 1 == 1
    }

    /// Whether it has the dtype.
    pub const fn has_dtype(self, dtype: DType) -> bool {
        self.dtypes >> dtype as u32 & 1 == 1
    }

    pub(crate) const fn has_width(self, bytes: usize) -> bool {
        let mut index = 0;
        while index < DType::ALL.len() {
            if DType::ALL[index].size() == bytes && self.has_dtype(DType::ALL[index]) {
                return true;
            }
            index += 1;
        }
        false
    }

    /// Fails unless a target with this usage can do all of `needed`.
    pub fn admit(self, needed: Self) -> Result<()> {
        ErrorKind::Unsupported("this target was built without that family of kernels")
            .unless(needed.families & !self.families == 0)?;
        match DType::ALL
            .into_iter()
            .find(|&dtype| needed.has_dtype(dtype) && !self.has_dtype(dtype))
        {
            Some(dtype) => Err(ErrorKind::UnsupportedDTypeForTarget { dtype }.into()),
            None => {
                ErrorKind::Unsupported("this target was built without one of the scalar operations")
                    .unless(needed.ops & !self.ops == 0)
            }
        }
    }
}
