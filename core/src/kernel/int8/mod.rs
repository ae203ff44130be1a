//! The portable kernels for quantised tensors, and the parts that every target's share:
//! the geometry of a sliding window, and the proofs behind fast requantising.

mod add;
mod binary;
mod conv_header;
mod curve;
mod direct_conv;
mod elements;
mod filters;
mod lookup;
mod pool;
mod rescale;
mod resize;
mod softmax;
mod sum;
mod sweep;
mod wide_conv;
mod wide_pool;
mod wide_softmax;

pub use add::{Add, Addition, ProvedAdd};
pub use binary::Binary;
pub use conv_header::{ConvHeader, Segments};
pub use curve::Curve;
pub use direct_conv::DirectConv;
pub use filters::{Filter, Filters};
pub use lookup::Lookup;
pub use pool::Pool;
pub use rescale::{Rescale, Tier};
pub use resize::Resize;
pub use softmax::Softmax;
pub use sum::Sum;
pub use sweep::{AxisSweep, Sweep, is_sound_product};
pub use wide_conv::WideConv;
pub use wide_pool::WidePool;
pub use wide_softmax::WideSoftmax;
