//! Attention, and rotary position embedding.

use super::Tensor;
use super::views::broadcast_shape;
use crate::ir::Op;
use crate::{Dim, Result};
use tensorplan_core::DType;

/// The optional parts of [`Tensor::attention`].
#[derive(Clone, Copy, Debug, Default)]
pub struct AttentionOptions<'a> {
    /// Broadcasts to `[…, heads, queries, keys]`. A boolean mask is true where a key takes
    /// part; any other is added to the scores.
    pub mask: Option<&'a Tensor>,
    /// Whether query `i` sees only the keys up to `i`.
    pub is_causal: bool,
    /// The factor of the scores. The default is one over the square root of the depth.
    pub scale: Option<f64>,
}

impl Tensor {
    /// `softmax(scale · Q·Kᵀ + mask) · V`, with this tensor as `Q`, and without ever holding
    /// all the scores. A query that sees no key gives zeros.
    ///
    /// Tensors are `[…, heads, positions, depth]`. Where the keys and values have fewer heads,
    /// each of theirs serves that many consecutive heads of the queries.
    pub fn attention(
        &self,
        keys: &Self,
        values: &Self,
        options: AttentionOptions<'_>,
    ) -> Result<Self> {
        self.expect_dtype("attention", DType::is_float)?;
        let added_mask = options.mask.filter(|mask| mask.dtype() != DType::Bool);
        [keys, values]
            .into_iter()
            .chain(added_mask)
            .try_for_each(|other| self.expect_same_dtype("attention", other))?;
        let ([queries, depth], [length, width]) = (
            [self.size(-2)?, self.size(-1)?],
            [values.size(-2)?, values.size(-1)?],
        );
        if [keys.size(-2)?, keys.size(-1)?] != [length.clone(), depth.clone()] {
            return Err(keys.incompatible(
                "attention",
                if keys.size(-1)? == depth {
                    values.shape()
                } else {
                    self.shape()
                },
            ));
        }
        let scale = options.scale.map_or_else(
            || {
                depth
                    .require_fixed("attention")
                    .map(|depth| (depth as f64).sqrt().recip())
            },
            Ok,
        )?;
        let leading = |tensor: &Self| tensor.shape()[..tensor.rank() - 2].to_vec();
        let with = |batch: &[Dim], matrix: [&Dim; 2]| {
            batch.iter().chain(matrix).cloned().collect::<Vec<_>>()
        };

        // Grouped heads become two axes, along the second of which keys and values broadcast.
        let heads = [self, keys].map(|tensor| tensor.size(-3).ok().and_then(|heads| heads.fixed()));
        if let [Some(all), Some(shared @ 2..)] = heads
            && all > shared
            && all.is_multiple_of(shared)
        {
            let split = |tensor: &Self| {
                let (outer, inner) = tensor.shape().split_at(tensor.rank() - 3);
                tensor.reshape(
                    outer
                        .iter()
                        .cloned()
                        .chain([shared.into(), (all / shared).into()])
                        .chain(inner[1..].iter().cloned()),
                )
            };
            let mask = options
                .mask
                .map(|mask| split(&mask.broadcast_to(with(&leading(self), [&queries, &length]))?))
                .transpose()?;
            let grouped = split(self)?.attention(
                &keys.unsqueeze(-3)?,
                &values.unsqueeze(-3)?,
                AttentionOptions {
                    mask: mask.as_ref(),
                    ..options
                },
            )?;
            let outer = &grouped.shape()[..grouped.rank() - 4];
            return grouped.reshape(outer.iter().cloned().chain([all.into(), queries, width]));
        }

        let batch = broadcast_shape(&leading(self), &leading(keys))
            .and_then(|batch| broadcast_shape(&batch, &leading(values)));
        let batch = batch.ok_or_else(|| self.incompatible("attention", keys.shape()))?;
        let matrices = [
            [&queries, &depth],
            [&length, &depth],
            [&length, &width],
            [&queries, &length],
        ];
        let inputs = [self, keys, values]
            .into_iter()
            .chain(options.mask)
            .zip(matrices)
            .map(|(input, matrix)| input.broadcast_to(with(&batch, matrix)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let op = Op::Attention {
            scale: scale.into(),
            is_causal: options.is_causal,
            blind_gives_nan: false,
            clears_nan: false,
        };
        Self::apply(
            op,
            &Vec::from_iter(&inputs),
            self.dtype(),
            with(&batch, [&queries, &width]),
        )
    }

    /// The angles of rotary position embedding, `position · base^(−2i / depth)`, as `f32` with
    /// one more axis of `depth / 2`. This tensor has the positions.
    pub fn rope_angles(&self, depth: usize, base: f64) -> Result<Self> {
        let frequencies: Vec<f32> = (0..depth / 2)
            .map(|pair| base.powf(-2.0 * pair as f64 / depth as f64) as f32)
            .collect();
        self.cast(DType::F32)?
            .unsqueeze(-1)?
            .mul(Self::new(&frequencies, &[frequencies.len()])?)
    }

    /// Turns pairs of the last axis by angles whose cosines and sines are given, which
    /// broadcast to half that axis. A pair is two neighbours if `is_interleaved`, and else one
    /// element of each half.
    pub fn rope(&self, cosines: &Self, sines: &Self, is_interleaved: bool) -> Result<Self> {
        let (half, pair_axis) = (self.size(-1)? / 2, if is_interleaved { -1 } else { -2 });
        let inner = if is_interleaved {
            [half, 2.into()]
        } else {
            [2.into(), half]
        };
        let pairs = self.reshape(self.shape()[..self.rank() - 1].iter().cloned().chain(inner))?;
        let signs = pairs
            .indices(pair_axis)?
            .mul(2)?
            .sub(1)?
            .cast(self.dtype())?;
        let turned = pairs
            .flip(pair_axis)?
            .mul(sines.unsqueeze(pair_axis)?)?
            .mul(signs)?;
        pairs
            .mul(cosines.unsqueeze(pair_axis)?)?
            .add(turned)?
            .reshape(self.shape())
    }
}
