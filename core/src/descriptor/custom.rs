//! An operation that a user's own kernel computes.

/// A call of the [`CustomKernel`](crate::kernel::CustomKernel) with this name, on dense operands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Custom<'a> {
    /// The kernel's name.
    pub name: &'a str,
    /// Bytes that mean something to it.
    pub parameters: &'a [u8],
    /// The number of inputs.
    pub inputs: usize,
    /// The number of outputs, which is at least one.
    pub outputs: usize,
}
