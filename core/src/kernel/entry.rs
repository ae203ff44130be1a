//! Kernels with their types erased, so that targets and plans can list them.

use super::{Call, Kernel, Needs, Problem, Room};
use crate::Result;
use core::{fmt, ops::Range};

/// A kernel's [`run`]. It is all that generated firmware links of a kernel.
pub type RunFn = unsafe fn(*const u8, &[*mut u8], *mut u8, Range<usize>) -> Result<()>;

type CheckFn = fn(&[u8], &[Room], &[Room]) -> Option<Needs>;

/// Runs `K` from its image.
///
/// # Safety
///
/// `image` must be an aligned image of `K`, and the rest as [`Kernel::run`] requires.
pub unsafe fn run<K: Kernel>(
    image: *const u8,
    operands: &[*mut u8],
    scratch: *mut u8,
    range: Range<usize>,
) -> Result<()> {
    // SAFETY: an image is a `K` followed by its packed bytes.
    unsafe {
        let call = Call {
            packed: image.add(header_bytes::<K>()),
            operands,
            scratch,
        };
        (*image.cast::<K>()).run(&call, range)
    }
}

/// A [`Kernel`] as a value.
#[derive(Clone, Copy)]
pub struct KernelEntry {
    path: &'static str,
    header_bytes: usize,
    select: fn(&Problem<'_>) -> Option<Needs>,
    write_image: fn(&Problem<'_>, &[&[u8]], &mut [u8]),
    repack: fn(&Problem<'_>, &[u8], &mut [u8]),
    check: CheckFn,
    run: RunFn,
}

impl KernelEntry {
    /// The entry for `K`.
    pub const fn of<K: Kernel>() -> Self {
        Self {
            path: K::PATH,
            header_bytes: header_bytes::<K>(),
            select: |problem| Some(K::select(problem)?.needs()),
            write_image: write_image::<K>,
            repack: repack::<K>,
            check: check::<K>,
            run: run::<K>,
        }
    }

    /// See [`Kernel::PATH`].
    pub fn path(&self) -> &'static str {
        self.path
    }

    /// The last segment of the path.
    pub fn name(&self) -> &'static str {
        self.path
            .trim_end_matches("<Loops>")
            .rsplit("::")
            .next()
            .unwrap_or_default()
    }

    pub(crate) fn select(&self, problem: &Problem<'_>) -> Option<Needs> {
        (self.select)(problem)
    }

    pub(crate) fn image_bytes(&self, needs: &Needs) -> usize {
        self.header_bytes + needs.packed_bytes
    }

    pub(crate) fn write_image(&self, problem: &Problem<'_>, values: &[&[u8]], image: &mut [u8]) {
        (self.write_image)(problem, values, image);
    }

    /// See [`Kernel::repack`].
    ///
    /// # Panics
    ///
    /// If the kernel does not select the problem, or a slice is misaligned or of the wrong length.
    pub fn repack(&self, problem: &Problem<'_>, value: &[u8], packed: &mut [u8]) {
        (self.repack)(problem, value, packed);
    }

    /// The needs of `image`, if the kernel can safely run it on these operands.
    pub(crate) fn check(&self, image: &[u8], inputs: &[Room], outputs: &[Room]) -> Option<Needs> {
        (self.check)(image, inputs, outputs)
    }

    /// The function that runs it.
    pub fn run_fn(&self) -> RunFn {
        self.run
    }
}

impl fmt::Debug for KernelEntry {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.path)
    }
}

const fn header_bytes<K: Kernel>() -> usize {
    size_of::<K>().next_multiple_of(K::PACKED_ALIGNMENT)
}

fn write_image<K: Kernel>(problem: &Problem<'_>, values: &[&[u8]], image: &mut [u8]) {
    let mut kernel = K::select(problem).expect("an image is written for a selected problem");
    image.fill(0);
    let (header, packed) = image.split_at_mut(header_bytes::<K>());
    kernel.pack(problem, values, packed);
    header[..size_of::<K>()].copy_from_slice(bytemuck::bytes_of(&kernel));
}

fn repack<K: Kernel>(problem: &Problem<'_>, value: &[u8], packed: &mut [u8]) {
    K::select(problem)
        .expect("weights are packed for a selected problem")
        .repack(problem, value, packed);
}

fn check<K: Kernel>(image: &[u8], inputs: &[Room], outputs: &[Room]) -> Option<Needs> {
    let (header, packed) = image.split_at_checked(header_bytes::<K>())?;
    let kernel: &K = bytemuck::checked::try_from_bytes(&header[..size_of::<K>()]).ok()?;
    let accepted =
        image.as_ptr().addr().is_multiple_of(8) && kernel.accepts(packed, inputs, outputs);
    accepted
        .then(|| kernel.needs())
        .filter(|needs| needs.packed_bytes == packed.len())
}
