//! Where programs run and tensors live.

use crate::backend::Backend;
use crate::{Error, Result};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, ops};
use tensorplan_compiler::Extended;
use tensorplan_core::Element;
use tensorplan_core::kernel::{Custom, CustomKernel, KernelEntry, Portable, Target};
use tensorplan_core::transfer::{AllocationDomainId, Engine, EngineId, Residency, StorageClass};
use tensorplan_graph::{Evaluator, Tensor};

const PORTABLE: EngineId = EngineId(0);
#[cfg(feature = "cpu")]
const CPU: EngineId = EngineId(1);

/// Something that runs programs and evaluates tensors. Clones are the same device.
///
/// It dereferences to the [`Evaluator`] that [`Tensor::to`] takes.
#[derive(Clone)]
pub struct Device {
    pub(crate) backend: Arc<Backend>,
    evaluator: Arc<dyn Evaluator>,
}

impl Device {
    /// SIMD kernels on every core.
    #[cfg(feature = "cpu")]
    pub fn cpu() -> Result<Self> {
        Ok(tensorplan_cpu::Cpu::new().map_err(Error::Threads)?.into())
    }

    /// The core's plain loops, on the calling thread.
    pub fn portable() -> Self {
        Self::with_engine("portable", host_engine(PORTABLE), Portable)
    }

    /// The device that a configuration names: `cpu` or `portable`.
    pub fn named(name: &str) -> Result<Self> {
        match name {
            #[cfg(feature = "cpu")]
            "cpu" => Self::cpu(),
            "portable" => Ok(Self::portable()),
            _ => Err(Error::UnsupportedDevice {
                name: name.to_owned(),
            }),
        }
    }

    /// Any target whose kernels run on this machine, as a device of its own in host memory.
    pub fn new(name: &str, target: impl Target + Send + Sync + 'static) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1 << 16);
        Self::with_engine(
            name,
            host_engine(EngineId(NEXT.fetch_add(1, Ordering::Relaxed))),
            target,
        )
    }

    /// The same, as a particular engine. Unless that shares the host's residency, tensors
    /// reach it only through a transfer provider.
    pub fn with_engine(
        name: &str,
        engine: Engine,
        target: impl Target + Send + Sync + 'static,
    ) -> Self {
        let backend = Arc::new(Backend::new(name, engine, Arc::new(target)));
        Self {
            evaluator: backend.clone(),
            backend,
        }
    }

    /// A new device like this one, which also has a kernel for [`Tensor::call_kernel`].
    pub fn with_kernel<K: CustomKernel>(&self) -> Self {
        Self::new(
            &self.to_string(),
            Extended::new(
                self.backend.target.clone(),
                &[KernelEntry::of::<Custom<K>>()],
            ),
        )
    }

    /// A tensor on this device with a copy of `elements`, in row-major order.
    pub fn tensor<T: Element>(
        &self,
        elements: &[T],
        shape: &[usize],
    ) -> Result<Tensor, tensorplan_graph::Error> {
        Tensor::new(elements, shape)?.to(self)
    }

    /// How many plans it has compiled to evaluate tensors.
    pub fn compilations(&self) -> usize {
        self.backend.compilations()
    }
}

fn host_engine(id: EngineId) -> Engine {
    let residency = Residency {
        backend_family: Some("host"),
        allocation_domain: Some(AllocationDomainId(0)),
    };
    Engine {
        id,
        residency,
        storage_classes: &[StorageClass::Pageable],
    }
}

impl ops::Deref for Device {
    type Target = Arc<dyn Evaluator>;

    fn deref(&self) -> &Self::Target {
        &self.evaluator
    }
}

#[cfg(feature = "cpu")]
impl From<tensorplan_cpu::Cpu> for Device {
    fn from(cpu: tensorplan_cpu::Cpu) -> Self {
        Self::with_engine("cpu", host_engine(CPU), cpu)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.backend.fmt(formatter)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
