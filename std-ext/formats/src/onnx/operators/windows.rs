//! The attributes that convolutions and pools share.

use super::prelude::*;
use tensorplan_core::descriptor::Window;
use tensorplan_graph::ConvOptions;

/// Each list has a value for each spatial axis.
#[derive(Clone)]
pub struct Windows {
    pub size: Vec<usize>,
    pub stride: Vec<usize>,
    pub dilation: Vec<usize>,
    pub padding: Vec<[usize; 2]>,
}

/// Where `auto_pad` puts an odd element of padding, if it pads to keep the size.
#[derive(Clone, Copy, PartialEq)]
pub enum Same {
    Upper,
    Lower,
}

pub fn automatic_padding(node: &Node) -> Result<Option<Same>> {
    node.choice(
        "auto_pad",
        &[
            ("NOTSET", None),
            ("", None),
            ("VALID", None),
            ("SAME_UPPER", Some(Same::Upper)),
            ("SAME_LOWER", Some(Same::Lower)),
        ],
    )
}

/// An attribute with `count` values, which are all `default` if it is missing.
pub fn per_axis(
    node: &Node,
    name: &'static str,
    count: usize,
    default: usize,
) -> Result<Vec<usize>> {
    match node.counts(name)?.filter(|values| !values.is_empty()) {
        None => Ok(vec![default; count]),
        Some(values) if values.len() == count && values.iter().all(|&value| value >= default) => {
            Ok(values)
        }
        Some(values) => refuse(format!(
            "{name} must have {count} values of at least {default}, but is {values:?}"
        )),
    }
}

impl Windows {
    /// With only the padding that the node spells out.
    pub fn explicit(node: &Node, size: &[usize]) -> Result<Self> {
        let rank = size.len();
        require(
            rank > 0 && size.iter().all(|size| (1..=Window::LIMIT).contains(size)),
            "the window is empty or too large",
        )?;
        let pads = per_axis(node, "pads", 2 * rank, 0)?;
        Ok(Self {
            size: size.to_vec(),
            stride: per_axis(node, "strides", rank, 1)?,
            dilation: per_axis(node, "dilations", rank, 1)?,
            padding: (0..rank)
                .map(|axis| [pads[axis], pads[rank + axis]])
                .collect(),
        })
    }

    pub fn over(node: &Node, input: &Tensor, size: &[usize]) -> Result<Self> {
        let mut windows = Self::explicit(node, size)?;
        if input.rank() != size.len() + 2 {
            return refuse(format!(
                "a window of {size:?} does not suit the input, {}",
                input.tensor_type()
            ));
        }
        if let Some(same) = automatic_padding(node)? {
            for (axis, length) in input.shape()[2..].iter().enumerate() {
                let stride = windows.stride[axis];
                let last_step = if stride == 1 {
                    1
                } else {
                    (length.require_fixed("auto_pad")? + stride - 1) % stride + 1
                };
                let total = windows.span(axis).saturating_sub(last_step);
                let before = if same == Same::Upper {
                    total / 2
                } else {
                    total.div_ceil(2)
                };
                windows.padding[axis] = [before, total - before];
            }
        }
        Ok(windows)
    }

    /// The distance from the first tap to just past the last.
    pub fn span(&self, axis: usize) -> usize {
        (self.size[axis] - 1) * self.dilation[axis] + 1
    }

    pub fn options(&self) -> ConvOptions<'_> {
        ConvOptions {
            stride: &self.stride,
            padding: &self.padding,
            dilation: &self.dilation,
        }
    }

    /// Where each tap of each window lies along a padded axis of this length, as `[taps, windows]`.
    pub fn taps(&self, axis: usize, padded: Dim) -> Result<Tensor> {
        let room = padded - self.span(axis);
        require(
            room.number().is_none_or(|room| room >= 0),
            "the window is larger than the padded input",
        )?;
        let starts = Tensor::iota(room / self.stride[axis] + 1)?.mul(self.stride[axis] as i64)?;
        Tensor::iota(self.size[axis])?
            .mul(self.dilation[axis] as i64)?
            .unsqueeze(1)?
            .add(starts)
    }

    /// What each window sees of the last axes, each of which gives way to its taps. The windows'
    /// own axes come after those.
    pub fn unfold(&self, input: &Tensor, filler: Scalar) -> Result<Tensor> {
        let (mut unfolded, first) = (
            input.pad(&self.padding, PadMode::Constant(filler))?,
            input.rank() - self.size.len(),
        );
        for axis in 0..self.size.len() {
            let own = (first + axis) as isize;
            unfolded = unfolded
                .take(&self.taps(axis, unfolded.size(own)?)?, own)?
                .move_axis(own + 1, -1)?;
        }
        Ok(unfolded)
    }
}
