//! The manual's examples, as doctests.

#[doc = include_str!("../../docs/tensors.md")]
#[doc = include_str!("../../docs/fusion.md")]
#[doc = include_str!("../../docs/descriptors.md")]
#[doc = include_str!("../../docs/extending.md")]
pub struct Manual;
