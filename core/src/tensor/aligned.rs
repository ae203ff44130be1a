//! Storage that suits every dtype.

/// A value aligned to 8 bytes, as arenas, workspaces and constants must be.
///
/// ```
/// let mut workspace = tensorplan_core::tensor::Aligned([0u8; 256]);
/// assert_eq!(workspace.0.as_mut_ptr().addr() % 8, 0);
/// ```
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
pub struct Aligned<T: ?Sized>(pub T);
