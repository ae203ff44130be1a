//! Shapes, strided layouts, views and tensors in fixed buffers.
//!
//! The types with a `RANK` parameter own storage for up to that many axes. They
//! all lend the same unsized [`Layout`], so kernels exist once for every rank.

mod aligned;
mod fixed;
mod layout;
mod layout_buf;
mod operand;
mod shape;
mod view;

pub use aligned::Aligned;
pub use fixed::FixedTensor;
pub use layout::Layout;
pub(crate) use layout::never_collide;
pub use layout_buf::{LayoutBuf, Slice};
pub use operand::{Input, Output};
pub use shape::{MAX_RANK, Shape, element_count, resolve_axis};
pub use view::{View, ViewMut};
