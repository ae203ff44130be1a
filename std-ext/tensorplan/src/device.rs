//! Where programs run.

use std::fmt;
use std::sync::Arc;
use tensorplan_core::kernel::{Portable, Target};

/// Something that runs programs. Clones are the same device.
#[derive(Clone)]
pub struct Device {
    name: Arc<str>,
    target: Arc<dyn Target + Send + Sync>,
}

impl Device {
    /// SIMD kernels on every core.
    #[cfg(feature = "cpu")]
    pub fn cpu() -> crate::Result<Self> {
        Ok(tensorplan_cpu::Cpu::new()
            .map_err(crate::Error::Threads)?
            .into())
    }

    /// The core's plain loops, on the calling thread.
    pub fn portable() -> Self {
        Self::new("portable", Portable)
    }

    /// Any target whose kernels run on this machine.
    pub fn new(name: &str, target: impl Target + Send + Sync + 'static) -> Self {
        Self {
            name: name.into(),
            target: Arc::new(target),
        }
    }

    pub(crate) fn target(&self) -> &dyn Target {
        &*self.target
    }
}

#[cfg(feature = "cpu")]
impl From<tensorplan_cpu::Cpu> for Device {
    fn from(cpu: tensorplan_cpu::Cpu) -> Self {
        Self::new("cpu", cpu)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&self.name)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}
