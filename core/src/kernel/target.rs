//! Targets: which kernels a machine has, and which it prefers.

use super::{KernelEntry, Needs, Problem, StridedCopy, int8, mcu};
use crate::plan::{Job, Run};
use crate::{ErrorKind, Result};

/// A kind of machine, as the compiler and the checked protocol see it.
pub trait Target {
    /// The kernels, most preferred first.
    fn kernels(&self) -> &[KernelEntry];

    /// The kernels to try when none of those applies.
    fn fallbacks(&self) -> &[KernelEntry] {
        Portable::KERNELS
    }

    /// The alignment of buffers and images that runs fastest. At least 8.
    fn alignment(&self) -> usize {
        8
    }

    /// How many threads may work on one step, each with its own scratch.
    fn workers(&self) -> usize {
        1
    }

    /// Carries out one step.
    fn drive(&self, job: &mut Job<'_>) -> Result<()> {
        job.run()
    }

    /// Carries out the remaining steps of a run.
    fn finish(&self, run: &mut Run<'_>) -> Result<()> {
        run.finish()
    }

    /// The first kernel that can do `problem`.
    fn select(&self, problem: &Problem<'_>) -> Result<Selection> {
        let mut kernels = self.kernels().iter().chain(self.fallbacks());
        let selection = kernels.find_map(|&kernel| {
            Some(Selection {
                kernel,
                needs: kernel.select(problem)?,
            })
        });
        selection.ok_or(ErrorKind::Unsupported("no kernel takes operands of this size").into())
    }
}

/// A kernel that has been chosen for a problem.
#[derive(Clone, Copy, Debug)]
pub struct Selection {
    /// The kernel.
    pub kernel: KernelEntry,
    /// What it takes to run.
    pub needs: Needs,
}

impl Selection {
    /// The length of the kernel's image.
    pub fn image_bytes(&self) -> usize {
        self.kernel.image_bytes(&self.needs)
    }

    /// Writes the image for the problem that was selected. `values[i]` has the
    /// bytes of input `i` if the kernel absorbs it.
    ///
    /// # Panics
    ///
    /// If the problem is another, or a slice is misaligned or of the wrong length.
    pub fn write_image(&self, problem: &Problem<'_>, values: &[&[u8]], image: &mut [u8]) {
        self.kernel.write_image(problem, values, image);
    }
}

/// Plain loops that run anywhere. The other targets fall back on them.
#[derive(Clone, Copy, Debug, Default)]
pub struct Portable;

impl Portable {
    /// One kernel for every descriptor.
    pub const KERNELS: &[KernelEntry] = &[
        KernelEntry::of::<StridedCopy>(),
        KernelEntry::of::<int8::DirectConv>(),
        KernelEntry::of::<int8::Add>(),
        KernelEntry::of::<int8::Pool>(),
        KernelEntry::of::<int8::Softmax>(),
    ];
}

impl Target for Portable {
    fn kernels(&self) -> &[KernelEntry] {
        &[]
    }
}

/// Register-tiled kernels for microcontrollers. Their inner loops are assembly on
/// cores with Arm's DSP extension, and plain Rust everywhere else.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mcu;

impl Mcu {
    /// The most stack that a run takes, in an optimised build.
    pub const STACK_BYTES: usize = 1280;

    /// The most flash that the executor and the int8 kernels take on a
    /// Cortex-M4, in an optimised build.
    pub const CODE_BYTES: usize = 24 * 1024;
}

impl Target for Mcu {
    fn kernels(&self) -> &[KernelEntry] {
        const {
            &[
                KernelEntry::of::<mcu::Dense>(),
                KernelEntry::of::<mcu::Depthwise>(),
                KernelEntry::of::<mcu::Conv>(),
            ]
        }
    }
}
