//! The check that makes a plan safe to run, whoever wrote it.

use super::{Borrowed, MAX_LOOP_DEPTH, Opcode, Place, PlanParts, Region, Step};
use crate::descriptor::MAX_OPERANDS;
use crate::kernel::{KernelEntry, Room};
use crate::{ErrorKind, Result};

type Parts<'a> = PlanParts<Borrowed<'a>>;

/// The indices of the steps that opened the loops around the current one.
type OpenLoops = heapless::Vec<usize, MAX_LOOP_DEPTH>;

fn require(condition: bool, otherwise: &'static str) -> Result<()> {
    ErrorKind::InvalidPlan(otherwise).unless(condition)
}

pub(super) fn check(parts: &Parts<'_>, kernels: &[KernelEntry]) -> Result<()> {
    let externals = parts.regions.len().checked_sub(Region::external(0).index());
    require(
        externals >= Some(parts.external_inputs),
        "a region is missing",
    )?;
    let is_aligned = |room: &Room| room.alignment.is_power_of_two();
    require(
        parts.regions.iter().all(is_aligned),
        "an alignment is not a power of two",
    )?;
    let constants = parts.regions[Region::CONSTANTS.index()];
    require(
        constants.bytes == parts.constants.len(),
        "the constants are cut short or misaligned",
    )?;
    require(parts.workers > 0, "there are no workers")?;
    let describes = |(entry, &run): (&KernelEntry, _)| core::ptr::fn_addr_eq(entry.run_fn(), run);
    let same_kernels =
        kernels.len() == parts.kernels.len() && kernels.iter().zip(parts.kernels).all(describes);
    require(same_kernels, "the kernels are not those described")?;

    let mut open_loops = OpenLoops::new();
    for (index, step) in parts.steps.iter().enumerate() {
        let checked = places_of(parts, step).and_then(|places| match step.opcode {
            Opcode::KERNEL => check_kernel(parts, kernels, step, places),
            _ => check_control(parts, index, step, &mut open_loops),
        });
        checked.map_err(|error| error.at_step(index))?;
    }
    require(open_loops.is_empty(), "a loop is never closed")
}

/// A step's places, if they all lie within their regions.
fn places_of<'a>(parts: &Parts<'a>, step: &Step) -> Result<&'a [Place]> {
    let is_inside = |place: &Place| {
        place.region.0 < parts.regions.len() as u64
            && place.offset.saturating_add(place.bytes)
                <= parts.regions[place.region.index()].bytes as u64
    };
    let places = parts
        .places
        .get(step.places())
        .filter(|places| places.iter().all(is_inside));
    places.ok_or(ErrorKind::InvalidPlan("a place lies outside its region").into())
}

fn check_control(parts: &Parts<'_>, index: usize, step: &Step, open: &mut OpenLoops) -> Result<()> {
    let (target, depth) = (step.target as usize, usize::from(step.index));
    match step.opcode {
        Opcode::SKIP | Opcode::SKIP_UNLESS => {
            let has_condition = parts.places[step.places()]
                .iter()
                .all(|place| place.bytes > 0);
            require(has_condition, "a condition is empty")?;
            require(
                index < target && target <= parts.steps.len(),
                "a skip does not lead forward",
            )
        }
        Opcode::LOOP => require(
            depth == open.len() && open.push(index).is_ok(),
            "loops nest too deeply",
        ),
        Opcode::REPEAT => {
            let closes = open.pop().is_some_and(|start| start + 1 == target);
            require(
                closes && depth == open.len(),
                "a repeat does not close the innermost loop",
            )
        }
        _ => require(false, "an opcode is unknown"),
    }
}

fn check_kernel(
    parts: &Parts<'_>,
    kernels: &[KernelEntry],
    step: &Step,
    places: &[Place],
) -> Result<()> {
    let (image, scratch, operands) = (&places[0], &places[1], &places[2..]);
    require(
        operands.len() <= MAX_OPERANDS,
        "a step has too many operands",
    )?;
    require(
        image.region == Region::CONSTANTS,
        "an image is not constant",
    )?;
    let room = |place: &Place| Room {
        bytes: place.bytes as usize,
        alignment: 1
            << (parts.regions[place.region.index()].alignment | place.offset as usize)
                .trailing_zeros(),
    };
    let rooms: heapless::Vec<Room, MAX_OPERANDS> = operands.iter().map(room).collect();
    let (input_rooms, output_rooms) = rooms.split_at(step.inputs.into());
    let needs = kernels
        .get(usize::from(step.index))
        .and_then(|kernel| kernel.check(&parts.constants[image.range()], input_rooms, output_rooms))
        .ok_or(ErrorKind::InvalidPlan(
            "a kernel refuses its image or operands",
        ))?;
    require(
        needs.extent as u64 == step.extent && needs.extent > 0,
        "the extent is not the kernel's",
    )?;

    let share = room(scratch).bytes / parts.workers;
    let is_aligned =
        room(scratch).alignment >= 8 && (parts.workers == 1 || share.is_multiple_of(8));
    require(
        share >= needs.scratch_bytes && is_aligned,
        "the scratch is too small or misaligned",
    )?;

    let (inputs, outputs) = operands.split_at(step.inputs.into());
    let first_output = Region::external(parts.external_inputs);
    for (index, written) in outputs.iter().chain([scratch]).enumerate() {
        let is_writable = matches!(written.region, Region::ARENA | Region::STATE)
            || written.region.0 >= first_output.0;
        require(is_writable, "a step writes to read-only memory")?;
        let may_replace =
            |input, place| index == 0 && needs.in_place.contains(input) && place == written;
        let mut reads = inputs.iter().enumerate();
        let clobbers =
            reads.any(|(input, place)| place.overlaps(written) && !may_replace(input, place));
        let collides = outputs[..index]
            .iter()
            .any(|earlier| earlier.overlaps(written));
        require(
            !clobbers && !collides,
            "a step writes over one of its own operands",
        )?;
    }
    Ok(())
}
