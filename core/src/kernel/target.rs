//! Targets: which kernels a machine has, and which it prefers.

use super::loops::Plain;
use super::{KernelEntry, Needs, Problem, int8, mcu, tile};
use crate::expression::{Family, Usage};
use crate::plan::{Job, Run};
use crate::{DType, ErrorKind, Result};

/// A kind of machine, as the compiler and the checked protocol see it.
pub trait Target {
    /// The kernels, most preferred first.
    fn kernels(&self) -> &[KernelEntry];

    /// The kernels to try when none of those applies.
    fn fallbacks(&self) -> &[KernelEntry] {
        &PORTABLE
    }

    /// The scalar operations and dtypes that its kernels have.
    fn usage(&self) -> Usage {
        Usage::ALL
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
        self.usage()
            .admit(problem.descriptor.usage(problem.layouts))?;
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

static PORTABLE: [KernelEntry; 21] = {
    let [a, b, c, d, e, f, g, h, i] = tile::kernels::<Plain>();
    let (conv, add) = (
        KernelEntry::of::<int8::DirectConv>(),
        KernelEntry::of::<int8::Add>(),
    );
    [
        a,
        b,
        c,
        d,
        e,
        f,
        g,
        h,
        i,
        conv,
        add,
        KernelEntry::of::<int8::Pool>(),
        KernelEntry::of::<int8::Softmax>(),
        KernelEntry::of::<int8::WideConv>(),
        KernelEntry::of::<int8::WidePool>(),
        KernelEntry::of::<int8::WideSoftmax>(),
        KernelEntry::of::<int8::Lookup>(),
        KernelEntry::of::<int8::Binary>(),
        KernelEntry::of::<int8::Sum>(),
        KernelEntry::of::<int8::Resize>(),
        KernelEntry::of::<int8::Curve>(),
    ]
};

/// The portable tile kernels for only some operations, dtypes and families. Hand-written
/// firmware uses this so as not to link the rest.
///
/// ```
/// use tensorplan_core::expression::{Family, ScalarOp, Usage};
/// use tensorplan_core::{DType, kernel::Trimmed};
///
/// const USAGE: Usage = Usage::NONE
///     .with_family(Family::Map)
///     .with_dtype(DType::F32)
///     .with_op(ScalarOp::Add);
/// let target = Trimmed::<{ USAGE.ops }, { USAGE.dtypes }, { USAGE.families }>;
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Trimmed<const OPS: u64, const DTYPES: u32, const FAMILIES: u16>;

impl<const OPS: u64, const DTYPES: u32, const FAMILIES: u16> Target
    for Trimmed<OPS, DTYPES, FAMILIES>
{
    fn kernels(&self) -> &[KernelEntry] {
        const { &only(FAMILIES, tile::kernels::<Plain<OPS, DTYPES>>()) }
    }

    fn fallbacks(&self) -> &[KernelEntry] {
        &[]
    }

    fn usage(&self) -> Usage {
        Usage {
            ops: OPS,
            dtypes: DTYPES,
            families: FAMILIES & !(1 << Family::Quantized as u16),
        }
    }
}

/// Each kernel that is not among `families` gives its place to one that is.
const fn only<const N: usize>(families: u16, mut kernels: [KernelEntry; N]) -> [KernelEntry; N] {
    let mut family = 0;
    while family < N {
        if families >> family & 1 == 0 {
            kernels[family] = kernels[families.trailing_zeros() as usize];
        }
        family += 1;
    }
    kernels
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
    /// The most stack that a run takes in an optimised build.
    pub const fn stack_bytes(usage: Usage) -> usize {
        if Self::is_int8(usage) { 1280 } else { 2560 }
    }

    /// For an integer model, the most flash that the executor and all its kernels take on a
    /// Cortex-M4, in an optimised build.
    pub const fn code_bytes(usage: Usage) -> Option<usize> {
        match (Self::is_int8(usage), usage.dtypes) {
            (false, _) => None,
            (true, 0) => Some(48 * 1024),
            (true, _) => Some(60 * 1024),
        }
    }

    /// Whether there are only quantised kernels, and copies of their operands.
    const fn is_int8(usage: Usage) -> bool {
        let allowed = Usage::NONE
            .with_family(Family::Quantized)
            .with_family(Family::Map)
            .with_dtype(DType::I8)
            .with_dtype(DType::Bool);
        usage.ops == 0
            && usage.dtypes & !allowed.dtypes == 0
            && usage.families & !allowed.families == 0
    }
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
