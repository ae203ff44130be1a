//! Einstein summation, as matrix products from left to right.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[one("Einsum", einsum).noting("Contracts from left to right.")];

/// A letter's code; or for an axis under an ellipsis, its negative index among those.
type Label = i32;

struct Term {
    tensor: Tensor,
    labels: Vec<Label>,
}

/// The labels of a term, with `hidden` of the number of its letters for an ellipsis.
fn labels(text: &str, hidden: impl FnOnce(usize) -> usize) -> Result<Vec<Label>> {
    let (before, after, has_ellipsis) = text
        .split_once("...")
        .map_or((text, "", false), |(before, after)| (before, after, true));
    if !before
        .bytes()
        .chain(after.bytes())
        .all(|letter| letter.is_ascii_alphabetic())
    {
        return refuse(format!(
            "the term {text:?} is not letters and at most one ellipsis"
        ));
    }
    let hidden = if has_ellipsis {
        hidden(before.len() + after.len()) as Label
    } else {
        0
    };
    Ok(before
        .bytes()
        .map(Label::from)
        .chain(-hidden..0)
        .chain(after.bytes().map(Label::from))
        .collect())
}

fn einsum(node: &Node) -> Result<Tensor> {
    let equation = node
        .text("equation")
        .ok_or_else(|| missing_attribute("equation"))?
        .replace(' ', "");
    let (left, right) = equation
        .split_once("->")
        .map_or((equation.as_str(), None), |(left, right)| {
            (left, Some(right))
        });
    let inputs = node.inputs()?;
    require(
        left.split(',').count() == inputs.len(),
        "the equation needs one term for each input",
    )?;
    let term = |(text, tensor): (&str, Tensor)| {
        let labels = labels(text, |letters| tensor.rank().saturating_sub(letters))?;
        require(
            labels.len() == tensor.rank(),
            "a term needs one letter for each axis",
        )?;
        Ok(Term { tensor, labels })
    };
    let terms = left
        .split(',')
        .zip(inputs)
        .map(term)
        .collect::<Result<Vec<_>>>()?;

    let mut used = Vec::from_iter(terms.iter().flat_map(|term| term.labels.clone()));
    used.sort_unstable();
    let result = match right {
        Some(text) => labels(text, |_| {
            used.first()
                .map_or(0, |least| least.min(&0).unsigned_abs() as usize)
        })?,
        None => used
            .chunk_by(Label::eq)
            .filter(|same| same[0] < 0 || same.len() == 1)
            .map(|same| same[0])
            .collect(),
    };
    require(
        result.iter().all(|label| used.contains(label)),
        "the result has a letter that no input has",
    )?;

    let mut rest = terms
        .into_iter()
        .map(Term::without_repeats)
        .collect::<Result<Vec<_>>>()?;
    let mut so_far = rest.remove(0);
    while !rest.is_empty() {
        let next = rest.remove(0);
        so_far = so_far.times(next, &|label| {
            result.contains(label) || rest.iter().any(|term| term.labels.contains(label))
        })?;
    }
    so_far
        .keeping(&|label| result.contains(label))?
        .arranged(&result)
}

impl Term {
    fn axis(&self, label: &Label) -> isize {
        self.labels
            .iter()
            .position(|own| own == label)
            .map_or(isize::MAX, |axis| axis as isize)
    }

    fn arranged(&self, order: &[Label]) -> Result<Tensor> {
        self.tensor
            .permute(order.iter().map(|label| self.axis(label)))
    }

    /// Takes the diagonal wherever two axes have one label.
    fn without_repeats(mut self) -> Result<Self> {
        while let Some(second) =
            (0..self.labels.len()).find(|&axis| self.axis(&self.labels[axis]) < axis as isize)
        {
            let label = self.labels.remove(second);
            let first = self.axis(&label);
            let paired = self
                .tensor
                .move_axis(second as isize, -1)?
                .move_axis(first, -2)?;
            if paired.size(-1)? != paired.size(-2)? {
                return Err(self.tensor.incompatible("diagonal", paired.shape()));
            }
            self.tensor = paired.diagonal(0)?.move_axis(-1, first)?;
        }
        Ok(self)
    }

    /// Sums over the labels that are not needed.
    fn keeping(self, is_needed: &dyn Fn(&Label) -> bool) -> Result<Self> {
        let (labels, summed): (Vec<_>, Vec<_>) =
            self.labels.iter().partition(|label| is_needed(label));
        let axes = Vec::from_iter(summed.iter().map(|label| self.axis(label)));
        Ok(Self {
            tensor: if axes.is_empty() {
                self.tensor
            } else {
                self.tensor.sum(&axes[..])?
            },
            labels,
        })
    }

    fn times(self, other: Self, is_needed: &dyn Fn(&Label) -> bool) -> Result<Self> {
        // An axis of size one broadcasts, so a sum over it is a sum over the other side alone.
        let is_full = |term: &Self, label: &Label| {
            term.tensor
                .size(term.axis(label))
                .is_ok_and(|size| size != 1)
        };
        let inner =
            Vec::from_iter(self.labels.iter().copied().filter(|label| {
                !is_needed(label) && is_full(&self, label) && is_full(&other, label)
            }));
        let [left, right] = all([self, other]
            .map(|term| term.keeping(&|label| is_needed(label) || inner.contains(label))))?;
        let (batch, rows): (Vec<_>, Vec<_>) = left
            .labels
            .iter()
            .filter(|label| !inner.contains(label))
            .partition(|label| right.labels.contains(label));
        let columns = Vec::from_iter(
            right
                .labels
                .iter()
                .copied()
                .filter(|label| !left.labels.contains(label)),
        );

        let sizes = |term: &Self, labels: &[Label]| {
            Vec::from_iter(
                labels
                    .iter()
                    .map(|label| term.tensor.shape()[term.axis(label) as usize].clone()),
            )
        };
        let matrices = |term: &Self, sides: [&[Label]; 2]| {
            let shape = sizes(term, &batch)
                .into_iter()
                .chain(sides.map(|side| product(&sizes(term, side))));
            term.arranged(&[&batch, sides[0], sides[1]].concat())?
                .reshape(shape)
        };
        let products =
            matrices(&left, [&rows, &inner])?.matmul(&matrices(&right, [&inner, &columns])?)?;
        let tensor = products.reshape(
            [
                &products.shape()[..batch.len()],
                &sizes(&left, &rows),
                &sizes(&right, &columns),
            ]
            .concat(),
        )?;
        Ok(Self {
            tensor,
            labels: [batch, rows, columns].concat(),
        })
    }
}
