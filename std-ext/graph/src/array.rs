//! Plain data in host memory.

use crate::error::During;
use crate::ir::TensorType;
use crate::{AlignedBytes, Result};
use serde::{Deserialize, Serialize, Serializer};
use serde_bytes::{ByteBuf, Bytes};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, Weak};
use tensorplan_core::tensor::{MAX_RANK, Shape};
use tensorplan_core::{DType, Element, ErrorKind, Scalar};

/// Row-major elements with a dtype and a shape. Clones share their elements until
/// one of them is written.
///
/// ```
/// let array = tensorplan_graph::Array::new(&[1i8, 2, 3, 4], &[2, 2])?;
/// assert_eq!(array.as_slice::<i8>()?[2], 3);
/// # Ok::<(), tensorplan_graph::Error>(())
/// ```
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Serialized<ByteBuf>")]
pub struct Array {
    dtype: DType,
    shape: Vec<usize>,
    bytes: Arc<AlignedBytes>,
}

impl Array {
    /// A copy of `elements`.
    pub fn new<T: Element>(elements: &[T], shape: &[usize]) -> Result<Self> {
        ErrorKind::expect_size("elements", checked(shape)?, elements.len()).during("array")?;
        Self::from_bytes(T::DTYPE, shape, bytemuck::cast_slice(elements))
    }

    /// A copy of elements in this machine's byte order, at any alignment.
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: &[u8]) -> Result<Self> {
        ErrorKind::expect_size("bytes", checked(shape)? * dtype.size(), bytes.len())
            .during("array")?;
        Ok(Self {
            dtype,
            shape: shape.to_vec(),
            bytes: AlignedBytes::copy_of(bytes)?.into(),
        })
    }

    /// An array of zeros.
    pub fn zeros(dtype: DType, shape: &[usize]) -> Result<Self> {
        let bytes = AlignedBytes::zeroed(checked(shape)? * dtype.size())?;
        Ok(Self {
            dtype,
            shape: shape.to_vec(),
            bytes: bytes.into(),
        })
    }

    /// One element, cast to `dtype`, with no axes.
    pub fn scalar(value: impl Into<Scalar>, dtype: DType) -> Result<Self> {
        Self::from_bytes(dtype, &[], &value.into().to_bytes(dtype)[..dtype.size()])
    }

    /// The elements in row-major order, whatever their dtype.
    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        self.bytes
            .chunks_exact(self.dtype.size())
            .map(|element| Scalar::read(self.dtype, element))
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The dtype and the shape.
    pub fn tensor_type(&self) -> TensorType {
        TensorType {
            dtype: self.dtype,
            shape: self.shape.clone(),
        }
    }

    /// Whether it has this dtype and shape.
    pub fn has_type(&self, tensor_type: &TensorType) -> bool {
        self.dtype == tensor_type.dtype && self.shape == tensor_type.shape
    }

    /// The elements, which must be of type `T`.
    pub fn as_slice<T: Element>(&self) -> Result<&[T]> {
        ErrorKind::expect_dtype(T::DTYPE, self.dtype).during("reading an array")?;
        Ok(bytemuck::cast_slice(self.bytes()))
    }

    /// The elements, which must be of type `T`.
    pub fn as_mut_slice<T: Element>(&mut self) -> Result<&mut [T]> {
        ErrorKind::expect_dtype(T::DTYPE, self.dtype).during("writing an array")?;
        Ok(bytemuck::cast_slice_mut(self.bytes_mut()))
    }

    /// The bytes of the elements.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// A handle that does not keep the elements alive.
    pub fn downgrade(&self) -> WeakArray {
        WeakArray {
            tensor_type: self.tensor_type(),
            bytes: Arc::downgrade(&self.bytes),
        }
    }

    /// The bytes of the elements. They are copied first if a clone shares them.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        Arc::<AlignedBytes>::make_mut(&mut self.bytes)
    }
}

/// An [`Array`] that may be gone. Two are equal if they come from clones of one array.
#[derive(Clone, Debug)]
pub struct WeakArray {
    tensor_type: TensorType,
    bytes: Weak<AlignedBytes>,
}

impl WeakArray {
    /// The array, unless it has been dropped or written.
    pub fn upgrade(&self) -> Option<Array> {
        Some(Array {
            bytes: self.bytes.upgrade()?,
            dtype: self.tensor_type.dtype,
            shape: self.tensor_type.shape.clone(),
        })
    }
}

impl PartialEq for WeakArray {
    fn eq(&self, other: &Self) -> bool {
        self.bytes.ptr_eq(&other.bytes) && self.tensor_type == other.tensor_type
    }
}

impl Eq for WeakArray {}

impl Hash for WeakArray {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.bytes.as_ptr().hash(state);
    }
}

/// Equal dtypes, shapes and bits.
impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
            && (Arc::ptr_eq(&self.bytes, &other.bytes) || self.bytes() == other.bytes())
    }
}

impl Eq for Array {}

/// Only the first bytes count, so that hashing weights is quick.
impl Hash for Array {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (
            self.dtype,
            &self.shape,
            &self.bytes[..self.bytes.len().min(64)],
        )
            .hash(state);
    }
}

#[derive(Serialize, Deserialize)]
struct Serialized<B> {
    dtype: DType,
    shape: Vec<usize>,
    bytes: B,
}

impl Serialize for Array {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Serialized {
            dtype: self.dtype,
            shape: self.shape.clone(),
            bytes: Bytes::new(self.bytes()),
        }
        .serialize(serializer)
    }
}

impl TryFrom<Serialized<ByteBuf>> for Array {
    type Error = crate::Error;

    fn try_from(
        Serialized {
            dtype,
            shape,
            bytes,
        }: Serialized<ByteBuf>,
    ) -> Result<Self> {
        Self::from_bytes(dtype, &shape, &bytes)
    }
}

fn checked(shape: &[usize]) -> Result<usize> {
    Ok(Shape::<MAX_RANK>::new(shape).during("array")?.elements())
}
