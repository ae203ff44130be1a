//! Kernels that users write, in safe Rust.

use super::{Call, Kernel, Needs, Problem, Room};
use crate::descriptor::{Descriptor, MAX_OPERANDS, OperandSet};
use crate::{DType, Element, ErrorKind, Result};
use bytemuck::{Pod, Zeroable};
use core::marker::PhantomData;
use core::{ops::Range, slice};

/// An operation that tensorplan lacks. [`Custom`] makes a [`Kernel`] of it.
///
/// ```
/// use tensorplan_core::kernel::{CustomKernel, Operands};
///
/// struct Reverse;
///
/// impl CustomKernel for Reverse {
///     const NAME: &'static str = "reverse";
///
///     fn run(operands: &mut Operands<'_>) -> tensorplan_core::Result<()> {
///         let (input, output) = (operands.input::<f32>(0)?, operands.output(0)?);
///         output.iter_mut().zip(input.iter().rev()).for_each(|(to, from)| *to = *from);
///         Ok(())
///     }
/// }
/// ```
pub trait CustomKernel: 'static {
    /// The name by which programs call it.
    const NAME: &'static str;
    /// For firmware, the path of a public alias of `Custom<Self>`, from its crate's name on.
    const PATH: &'static str = Self::NAME;

    /// Writes every element of every output.
    fn run(operands: &mut Operands<'_>) -> Result<()>;
}

/// The dense operands of one call of a [`CustomKernel`].
pub struct Operands<'a> {
    header: &'a Header,
    call: &'a Call<'a>,
    taken: OperandSet,
}

/// The packed bytes are the operands' shapes, end to end, and then the parameters.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
struct Header {
    dtypes: [u8; MAX_OPERANDS],
    ranks: [u8; MAX_OPERANDS],
    inputs: u16,
    operands: u16,
    parameter_bytes: u32,
}

impl Header {
    fn dtype(&self, operand: usize) -> DType {
        DType::ALL[usize::from(self.dtypes[operand]) % DType::ALL.len()]
    }

    /// The number of sizes that come before an operand's.
    fn sizes_before(&self, operand: usize) -> usize {
        self.ranks[..operand]
            .iter()
            .map(|&rank| usize::from(rank))
            .sum()
    }

    fn shape<'a>(&self, sizes: &'a [u64], operand: usize) -> &'a [u64] {
        &sizes[self.sizes_before(operand)..self.sizes_before(operand + 1)]
    }
}

fn elements(shape: &[u64]) -> u64 {
    shape
        .iter()
        .fold(1, |product, &size| product.saturating_mul(size))
}

impl<'a> Operands<'a> {
    /// The elements of an input, in row-major order.
    pub fn input<T: Element>(&self, index: usize) -> Result<&'a [T]> {
        let (start, length) = self.typed(self.among(index, 0..self.header.inputs)?)?;
        // SAFETY: the input holds that many, and nothing writes it during the call.
        Ok(unsafe { slice::from_raw_parts(start, length) })
    }

    /// The elements of an output, with any contents. Each output can be had once.
    pub fn output<T: Element>(&mut self, index: usize) -> Result<&'a mut [T]> {
        let operand = self.among(index, self.header.inputs..self.header.operands)?;
        let (start, length) = self.typed(operand)?;
        ErrorKind::InvalidProblem("a kernel takes an output twice")
            .unless(!self.taken.contains(operand))?;
        self.taken = self.taken.with(operand);
        // SAFETY: the output holds that many, overlaps nothing, and has not been lent before.
        Ok(unsafe { slice::from_raw_parts_mut(start, length) })
    }

    /// The shape of an operand, counting inputs and then outputs.
    pub fn shape(&self, operand: usize) -> Result<&'a [u64]> {
        Ok(self
            .header
            .shape(self.sizes(), self.among(operand, 0..self.header.operands)?))
    }

    /// The bytes that the program gave with the call, as a `T`.
    pub fn parameters<T: Pod>(&self) -> Result<T> {
        ErrorKind::expect_size(
            "bytes of the parameters",
            size_of::<T>(),
            self.header.parameter_bytes as usize,
        )?;
        // SAFETY: that many bytes follow the sizes.
        Ok(unsafe { self.sizes().as_ptr_range().end.cast::<T>().read_unaligned() })
    }

    fn sizes(&self) -> &'a [u64] {
        // SAFETY: the header has accepted its packed bytes.
        unsafe {
            slice::from_raw_parts(
                self.call.packed.cast(),
                self.header.sizes_before(MAX_OPERANDS),
            )
        }
    }

    fn among(&self, index: usize, operands: Range<u16>) -> Result<usize> {
        ErrorKind::IndexOutOfBounds {
            index: index as i64,
            size: operands.len(),
        }
        .unless(index < operands.len())?;
        Ok(usize::from(operands.start) + index)
    }

    fn typed<T: Element>(&self, operand: usize) -> Result<(*mut T, usize)> {
        ErrorKind::expect_dtype(T::DTYPE, self.header.dtype(operand))?;
        Ok(match elements(self.shape(operand)?) as usize {
            0 => (core::ptr::dangling_mut(), 0),
            length => (self.call.operands[operand].cast(), length),
        })
    }
}

/// The kernel that calls `K`, on one thread.
#[repr(transparent)]
pub struct Custom<K>(Header, PhantomData<K>);

impl<K> Clone for Custom<K> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<K> Copy for Custom<K> {}
// SAFETY: it is a `Header` and nothing else.
unsafe impl<K> Zeroable for Custom<K> {}
// SAFETY: as for `Zeroable`.
unsafe impl<K: 'static> Pod for Custom<K> {}

// SAFETY: `accepts` bounds every operand by the shape that `Operands` lends it with.
unsafe impl<K: CustomKernel> Kernel for Custom<K> {
    const PATH: &'static str = K::PATH;

    fn select(problem: &Problem<'_>) -> Option<Self> {
        let Descriptor::Custom(custom) = problem.descriptor else {
            return None;
        };
        let mut header = Header {
            inputs: custom.inputs as u16,
            operands: problem.layouts.len() as u16,
            parameter_bytes: custom.parameters.len().try_into().ok()?,
            ..Header::zeroed()
        };
        for (operand, layout) in problem.layouts.iter().enumerate() {
            (header.dtypes[operand], header.ranks[operand]) =
                (layout.dtype() as u8, layout.rank() as u8);
        }
        (custom.name == K::NAME).then_some(Self(header, PhantomData))
    }

    fn needs(&self) -> Needs {
        let packed_bytes =
            (8 * self.0.sizes_before(MAX_OPERANDS)).saturating_add(self.0.parameter_bytes as usize);
        Needs {
            packed_bytes,
            extent: 1,
            ..Needs::default()
        }
    }

    fn pack(&mut self, problem: &Problem<'_>, _: &[&[u8]], packed: &mut [u8]) {
        let Descriptor::Custom(custom) = problem.descriptor else {
            return;
        };
        let sizes = problem
            .layouts
            .iter()
            .flat_map(|layout| layout.shape())
            .flat_map(|&size| (size as u64).to_ne_bytes());
        packed
            .iter_mut()
            .zip(sizes.chain(custom.parameters.iter().copied()))
            .for_each(|(slot, byte)| *slot = byte);
    }

    fn accepts(&self, packed: &[u8], inputs: &[Room], outputs: &[Room]) -> bool {
        let header = &self.0;
        let sizes = packed
            .get(..8 * header.sizes_before(MAX_OPERANDS))
            .and_then(|bytes| bytemuck::try_cast_slice(bytes).ok());
        let holds = |(operand, room): (usize, &Room)| {
            let (dtype, count) = (
                header.dtype(operand),
                sizes.map_or(u64::MAX, |sizes| elements(header.shape(sizes, operand))),
            );
            count == 0
                || room.alignment >= dtype.alignment()
                    && (room.bytes / dtype.size()) as u64 >= count
        };
        [header.inputs, header.operands].map(usize::from)
            == [inputs.len(), inputs.len() + outputs.len()]
            && usize::from(header.operands) <= MAX_OPERANDS
            && inputs.iter().chain(outputs).enumerate().all(holds)
    }

    unsafe fn run(&self, call: &Call<'_>, _: Range<usize>) -> Result<()> {
        K::run(&mut Operands {
            header: &self.0,
            call,
            taken: OperandSet::NONE,
        })
    }
}
