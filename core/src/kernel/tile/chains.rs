//! Runs an expression over one tile as a chain, where the backend and the strides allow it.

use super::evaluator::Evaluator;
use super::frame::Stage;
use super::linking::{MAX_LINKS, Place, PlannedLink};
use super::space::Tile;
use crate::descriptor::Reduction;
use crate::expression::ScalarOp;
use crate::kernel::loops::{Block, Chain, Finish, Link, Loops, Step};
use crate::{DType, Result};

type Links = heapless::Vec<Link, { MAX_LINKS + 1 }>;

/// What becomes of a chain's values.
#[derive(Clone, Copy)]
pub enum Sink {
    Store(Block),
    /// Each row's sum is added to its total.
    SumRows(*mut u8),
    /// Each row is combined into one row of totals.
    FoldColumns(Reduction, *mut u8),
}

/// How the sums of a product or a window reach the output.
#[derive(Clone, Copy)]
pub struct Ending {
    /// As much of the expression after as the inner loop does.
    pub finish: Finish,
    /// The output, if that is all of it. Otherwise [`Evaluator::end`] does the rest.
    pub output: Option<Block>,
    /// The links that `finish` stands for.
    absorbed: usize,
}

impl<L: Loops> Evaluator<'_, L> {
    /// Evaluates a stage into `sink`; or else does nothing, and gives `None`.
    /// The stage after has had `absorbed` links done to its `result` already.
    #[inline(always)]
    pub unsafe fn chain(
        &self,
        stage: Stage,
        tile: &Tile,
        result: Option<(Block, usize)>,
        sink: impl FnOnce() -> Sink,
    ) -> Option<()> {
        let (_, planned) = self
            .contents
            .links(stage)
            .split_last()
            .filter(|_| L::CHAINS)?;
        let (code, absorbed) = (
            self.contents.code(stage),
            result.map_or(0, |(_, absorbed)| absorbed),
        );
        // While a function runs, the processor's own prefetching loses track.
        let prefetches = self.frame.is_far()
            || self.frame.prefetches() && planned.iter().any(|link| link.step == Step::Function);
        let (mut links, mut is_dense, mut has_rows) = (Links::new(), true, true);
        let mut outside = |step, op, operand: Block| {
            let is_fixed = (0..2).all(|axis| tile.size[axis] == 1 || operand.strides[axis] == 0);
            is_dense &= is_fixed || operand.is_dense(tile.size);
            has_rows &= tile.size[0] == 1 || matches!(operand.strides[0], 0 | 1);
            let is_uniform = is_fixed || operand.strides[0] == 0 && tile.size[0] > 1;
            let operand = Block {
                strides: [(!is_uniform).into(), operand.strides[1]],
                ..operand
            };
            Link {
                step,
                op,
                is_uniform,
                is_spill: false,
                prefetches: prefetches
                    && !is_uniform
                    && (operand.strides[1] != 0 || tile.size[1] == 1),
                operand,
            }
        };
        for &PlannedLink {
            step,
            op,
            place,
            index,
        } in planned[..1].iter().chain(&planned[1 + absorbed..])
        {
            let inside = |address: *const u8, is_uniform: bool| Link {
                step,
                op,
                is_uniform,
                is_spill: !is_uniform,
                prefetches: false,
                operand: Block {
                    address: address.cast_mut(),
                    strides: [0; 2],
                },
            };
            let link = match (place, result) {
                (Place::Input, Some((result, _))) if index == 0 => Link {
                    prefetches: false,
                    ..outside(step, op, result)
                },
                (Place::Input, _) => {
                    outside(step, op, self.block(self.operand(stage, index), tile))
                }
                (Place::Constant, _) => inside(code[usize::from(index)].constant.as_ptr(), true),
                _ => inside(self.register(index), false),
            };
            links.push(link).ok()?;
        }
        let (mut totals, sink) = (None, sink());
        match sink {
            Sink::Store(output) => links
                .push(outside(Step::Store, ScalarOp::Cast, output))
                .ok()?,
            Sink::SumRows(sums) => totals = Some(sums),
            Sink::FoldColumns(reduction, sums) => {
                for step in [Step::of(reduction.op())?[1], Step::Store] {
                    links
                        .push(Link {
                            is_spill: true,
                            is_uniform: false,
                            prefetches: false,
                            ..outside(step, ScalarOp::Cast, Block::rows(sums, 0))
                        })
                        .ok()?;
                }
            }
        }
        let size = if is_dense && matches!(sink, Sink::Store(_)) {
            [tile.elements(), 1]
        } else {
            tile.size
        };
        // SAFETY: the operands were checked over the whole space, and a register holds a strip.
        has_rows.then(|| unsafe {
            L::chain(
                code[0].dtype,
                &Chain {
                    links: &links,
                    size,
                    totals,
                },
            )
        })
    }

    /// The ending for sums of `dtype`.
    #[inline(always)]
    pub fn ending(&self, tile: &Tile, dtype: DType) -> Ending {
        let has_rows = |block: &Block| block.strides[0] == 1 || self.space.size(0) == 1;
        let mut ending = Ending {
            finish: Finish::default(),
            output: self.plain_output(tile).filter(has_rows),
            absorbed: 0,
        };
        let is_result = |link: &PlannedLink| (link.place, link.index) == (Place::Input, 0);
        let [first, links @ .., _] = self.contents.links(Stage::After) else {
            return ending;
        };
        let is_chained = || {
            (self.frame.own_inputs()..self.frame.operands())
                .all(|operand| matches!(self.space.stride(operand, 0), 0 | 1))
        };
        if !L::finishes(dtype) || !is_result(first) || links.iter().any(is_result) || !is_chained()
        {
            return ending;
        }
        let mut links = links;
        for addend in &mut ending.finish.addends {
            if let [
                PlannedLink {
                    step: Step::Add,
                    place: Place::Input,
                    index,
                    ..
                },
                rest @ ..,
            ] = links
                && let operand = self.operand(Stage::After, *index)
                && (self.space.stride(operand, 0) == 1 || self.space.size(0) == 1)
            {
                (*addend, links) = (Some(self.block(operand, tile)), rest);
            }
        }
        let constant = |link: &PlannedLink, step| {
            let is_constant = (link.step, link.place) == (step, Place::Constant);
            is_constant.then(|| {
                self.contents.after[usize::from(link.index)]
                    .constant
                    .as_ptr()
            })
        };
        if let [spill, slope, offset, least, greatest, product] = links
            && (spill.step, product.step, product.place, product.index)
                == (Step::Store, Step::Mul, Place::Register, spill.index)
            && let (Some(gate), bounds @ [Some(_), Some(_)]) = (
                constant(slope, Step::Mul).zip(constant(offset, Step::Add)),
                [constant(least, Step::Max), constant(greatest, Step::Min)],
            )
        {
            (ending.finish.gate, ending.finish.bounds, links) = (Some(gate.into()), bounds, &[]);
        }
        for (bound, step) in ending.finish.bounds.iter_mut().zip([Step::Max, Step::Min]) {
            if let Some(address) = links.first().and_then(|link| constant(link, step)) {
                (*bound, links) = (Some(address), &links[1..]);
            }
        }
        ending.absorbed = self.contents.links(Stage::After).len() - 2 - links.len();
        ending.output = links
            .is_empty()
            .then(|| self.block(self.frame.inputs(), tile));
        ending
    }

    /// Takes sums that have had their finish, but did not go to the output, the rest of the way.
    pub unsafe fn end(
        &self,
        ending: &Ending,
        whole: &Tile,
        sums: Block,
        element_bytes: usize,
    ) -> Result<()> {
        let most = self.frame.tile()[1];
        for row in (0..if ending.output.is_none() {
            whole.size[1]
        } else {
            0
        })
            .step_by(most)
        {
            let (tile, sums) = (whole.rows(row, most), sums.from([0, row], element_bytes));
            // SAFETY: the caller's promise. If links were absorbed, the chain is certain to run.
            unsafe { self.after_links(&tile, Some((sums, ending.absorbed)))? };
        }
        Ok(())
    }
}
