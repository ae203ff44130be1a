//! The executor: a cursor that follows a plan's control flow and yields its jobs.

use super::{Borrowed, Job, MAX_LOOP_DEPTH, Opcode, Place, Plan, PlanParts, Step, Storage};
use crate::descriptor::MAX_OPERANDS;
use crate::tensor::Input;
use crate::{Error, ErrorKind, Result};
use core::marker::PhantomData;

/// A slot for the address of one region. Callers provide these, so that starting
/// a run allocates nothing.
#[derive(Clone, Copy, Debug, Default)]
pub struct Base(*mut u8);

// SAFETY: the address is used only by a `Run`, which borrows the memory itself.
unsafe impl Send for Base {}
// SAFETY: a shared `Base` gives no access to anything.
unsafe impl Sync for Base {}

/// The memory of an input that lies outside the arena: bytes, or what a strided view reaches.
#[derive(Clone, Copy, Debug)]
pub struct Source<'a> {
    address: *const u8,
    bytes: usize,
    memory: PhantomData<&'a [u8]>,
}

impl<'a> From<&'a [u8]> for Source<'a> {
    fn from(bytes: &'a [u8]) -> Self {
        Self {
            address: bytes.as_ptr(),
            bytes: bytes.len(),
            memory: PhantomData,
        }
    }
}

impl<'a> TryFrom<Input<'a>> for Source<'a> {
    type Error = Error;

    fn try_from(input: Input<'a>) -> Result<Self> {
        input.check().map(|()| Self {
            address: input.address(),
            bytes: input.layout().byte_reach().len(),
            memory: PhantomData,
        })
    }
}

/// A run in progress. Dropping it part-way is safe, and leaves the outputs undefined.
pub struct Run<'a> {
    parts: PlanParts<Borrowed<'a>>,
    bases: &'a [Base],
    next_step: usize,
    iterations: [u32; MAX_LOOP_DEPTH],
    /// The operands of the current job.
    operands: [*mut u8; MAX_OPERANDS],
}

impl<S: Storage> Plan<S> {
    /// Starts a run. `bases` needs one slot for each of the plan's regions, and
    /// `inputs` and `outputs` are the buffers that the plan keeps outside its arena.
    pub fn start<'a>(
        &'a self,
        bases: &'a mut [Base],
        [arena, state]: [&'a mut [u8]; 2],
        inputs: impl IntoIterator<Item = Source<'a>>,
        outputs: impl IntoIterator<Item = &'a mut [u8]>,
    ) -> Result<Run<'a>> {
        let parts = self.parts().borrow();
        ErrorKind::expect_size("slots for regions", parts.regions.len(), bases.len())?;
        let mut bound = 0;
        let mut bind = |address: *mut u8, got: usize| {
            if let Some((base, room)) = bases.get_mut(bound).zip(parts.regions.get(bound)) {
                ErrorKind::BufferTooSmall {
                    needed: room.bytes,
                    got,
                }
                .unless(got >= room.bytes)?;
                let is_aligned = room.bytes == 0 || address.addr() & (room.alignment - 1) == 0;
                ErrorKind::MisalignedOperand {
                    needed: room.alignment,
                }
                .unless(is_aligned)?;
                *base = Base(address);
            }
            bound += 1;
            Ok::<_, Error>(bound)
        };
        bind(parts.constants.as_ptr().cast_mut(), parts.constants.len())?;
        bind(arena.as_mut_ptr(), arena.len())?;
        let named = bind(state.as_mut_ptr(), state.len())?;
        let read = inputs.into_iter().try_fold(named, |_, input| {
            bind(input.address.cast_mut(), input.bytes)
        })?;
        ErrorKind::expect_size("number of inputs", parts.external_inputs, read - named)?;
        let all = outputs
            .into_iter()
            .try_fold(read, |_, output| bind(output.as_mut_ptr(), output.len()))?;
        ErrorKind::expect_size("number of outputs", parts.regions.len() - read, all - read)?;
        Ok(Run {
            parts,
            bases,
            next_step: 0,
            iterations: [0; MAX_LOOP_DEPTH],
            operands: [core::ptr::null_mut(); MAX_OPERANDS],
        })
    }
}

impl<'a> Run<'a> {
    /// The next kernel call, which the caller must run; `None` at the end.
    // Out of line, so that its frame is not on the stack under every kernel.
    #[inline(never)]
    pub fn next_job(&mut self) -> Result<Option<Job<'_>>> {
        while let Some(step) = self.parts.steps.get(self.next_step) {
            let index = self.next_step;
            self.next_step += 1;
            let counter = usize::from(step.index) % MAX_LOOP_DEPTH;
            let goes_to_target = match step.opcode {
                Opcode::KERNEL => return Ok(Some(self.job(index, step))),
                Opcode::SKIP_UNLESS => self.bytes(&self.places(step)[0]).first() == Some(&0),
                Opcode::LOOP => {
                    self.iterations[counter] = 0;
                    false
                }
                Opcode::REPEAT if self.iterations[counter] == step.extent as u32 => {
                    self.next_step = self.parts.steps.len();
                    return Err(Error::from(ErrorKind::LoopBoundExceeded {
                        bound: step.extent as u32,
                    })
                    .at_step(index));
                }
                Opcode::REPEAT => {
                    self.iterations[counter] += 1;
                    true
                }
                _ => true,
            };
            if goes_to_target {
                self.next_step = step.target as usize;
            }
        }
        Ok(None)
    }

    /// Runs all the remaining steps on this thread.
    pub fn finish(&mut self) -> Result<()> {
        while let Some(mut job) = self.next_job()? {
            job.run()?;
        }
        Ok(())
    }

    /// All the steps of the plan.
    pub fn steps(&self) -> &[Step] {
        self.parts.steps
    }

    /// The bytes now at the outputs of a step: its results, if it has just run.
    pub fn outputs_of(&self, step: usize) -> impl Iterator<Item = &[u8]> {
        let step = self.parts.steps.get(step).into_iter();
        let places =
            step.flat_map(|step| self.places(step).iter().skip(2 + usize::from(step.inputs)));
        places.map(|place| self.bytes(place))
    }

    fn places(&self, step: &Step) -> &'a [Place] {
        // SAFETY: the plan is valid, and `step` is one of its steps.
        unsafe { self.parts.places.get_unchecked(step.places()) }
    }

    fn address(&self, place: &Place) -> *mut u8 {
        // SAFETY: `place` belongs to a step of a valid plan, so it lies within a bound region.
        unsafe {
            self.bases
                .get_unchecked(place.region.index())
                .0
                .add(place.offset as usize)
        }
    }

    fn bytes(&self, place: &Place) -> &[u8] {
        // SAFETY: as for `address`; and no job can exist while `self` is borrowed.
        unsafe { core::slice::from_raw_parts(self.address(place), place.bytes as usize) }
    }

    #[inline]
    fn job(&mut self, index: usize, step: &Step) -> Job<'_> {
        // SAFETY: a valid kernel step names a kernel, and has an image and a scratch.
        let (run, (own, operands)) = unsafe {
            let run = *self.parts.kernels.get_unchecked(usize::from(step.index));
            (
                run,
                self.places(step).split_first_chunk().unwrap_unchecked(),
            )
        };
        let [image, scratch] = own;
        let mut count = 0;
        while let Some(place) = operands.get(count).filter(|_| count < MAX_OPERANDS) {
            self.operands[count] = self.address(place);
            count += 1;
        }
        Job {
            step: Some(index as u32),
            run,
            image: self.address(image),
            operands: &self.operands[..count],
            scratch: self.address(scratch),
            scratch_share: scratch.bytes as usize / self.parts.workers.max(1),
            workers: self.parts.workers,
            extent: step.extent as usize,
            cost: step.cost as usize,
            memory: PhantomData,
        }
    }
}
