//! What the operators for attention share.

use super::prelude::*;
use tensorplan_graph::AttentionOptions;

/// `[batch, positions, heads · depth]` as `[batch, heads, positions, depth]`, unless it is that already.
pub fn split_heads(tensor: &Tensor, heads: Result<usize>) -> Result<Tensor> {
    if tensor.rank() == 4 {
        return Ok(tensor.clone());
    }
    let ([batch, positions, width], heads) = (sizes(tensor, "a tensor of heads")?, heads?);
    tensor
        .reshape(shape![batch, positions, heads, width / heads])?
        .swap_axes(1, 2)
}

pub fn merge_heads(tensor: &Tensor) -> Result<Tensor> {
    tensor.swap_axes(1, 2)?.flatten_from(2)
}

/// The keys or values of earlier calls, followed by these.
pub fn after(past: Option<Tensor>, present: Tensor) -> Result<Tensor> {
    past.map_or(Ok(present.clone()), |past| {
        Tensor::concat([&past, &present], 2)
    })
}

/// Repeats each head so that there are as many as `queries` has.
pub fn for_each_query_head(tensor: &Tensor, queries: &Tensor) -> Result<Tensor> {
    tensor.repeat(
        1,
        (queries.size(1)? / tensor.size(1)?).require_fixed("attention")?,
    )
}

/// Attention on `[batch, heads, positions, depth]`, as every operator for it has it.
pub struct Heads {
    pub queries: Tensor,
    pub keys: Tensor,
    pub values: Tensor,
    pub scale: Option<f64>,
    /// What scores are squeezed into, unless it is zero.
    pub cap: f64,
    pub bias: Option<Tensor>,
    is_visible: Option<Tensor>,
    is_causal: bool,
}

impl Heads {
    pub fn new(node: &Node, [queries, keys, values]: [Tensor; 3]) -> Self {
        let scale = Some(node.float("scale", 0.0)).filter(|&scale| scale != 0.0);
        Self {
            queries,
            keys,
            values,
            scale,
            cap: node.float("softcap", 0.0),
            bias: None,
            is_visible: None,
            is_causal: false,
        }
    }

    pub fn add_bias(&mut self, bias: Tensor) -> Result<()> {
        self.bias = Some(plus(bias.cast(self.queries.dtype())?, self.bias.take())?);
        Ok(())
    }

    pub fn show_only(&mut self, is_visible: Tensor) -> Result<()> {
        self.is_visible = Some(
            self.is_visible
                .take()
                .map_or(Ok(is_visible.clone()), |earlier| earlier.and(is_visible))?,
        );
        Ok(())
    }

    /// Lets a query see only the keys at most `behind` before it and `ahead` after it, given the
    /// position of the first query among the keys.
    pub fn show_window(
        &mut self,
        first: &Tensor,
        behind: Option<i64>,
        ahead: Option<i64>,
    ) -> Result<()> {
        let distances = self
            .keys
            .indices(2)?
            .transpose()?
            .sub(self.queries.indices(2)?.add(first))?;
        if let Some(behind) = behind {
            self.show_only(distances.greater_equal(-behind)?)?;
        }
        match ahead {
            Some(0) if first.known_integers().is_some_and(|first| first == [0]) => {
                self.is_causal = true
            }
            Some(ahead) => self.show_only(distances.less_equal(ahead)?)?,
            None => {}
        }
        Ok(())
    }

    pub fn attend(&self) -> Result<Tensor> {
        if self.cap > 0.0 || self.values.dtype() != self.queries.dtype() {
            let [.., weights] = self.stages()?;
            return weights
                .matmul(&for_each_query_head(&self.values, &self.queries)?.cast(weights.dtype())?)?
                .cast(self.queries.dtype());
        }
        let mask = match (&self.is_visible, &self.bias) {
            (Some(is_visible), Some(bias)) => Some(is_visible.where_(bias, f64::NEG_INFINITY)?),
            (is_visible, bias) => is_visible.clone().or(bias.clone()),
        };
        self.queries.attention(
            &self.keys,
            &self.values,
            AttentionOptions {
                mask: mask.as_ref(),
                is_causal: self.is_causal,
                scale: self.scale,
            },
        )
    }

    /// The scores as they are, once capped, once masked, and as weights.
    pub fn stages(&self) -> Result<[Tensor; 4]> {
        let wide = self.queries.dtype().computed();
        let scale = self.scale.map_or_else(
            || Tensor::from_size(self.queries.size(3)?, wide)?.rsqrt(),
            |scale| Tensor::full(scale, wide, [0; 0]),
        )?;
        let scores = self
            .queries
            .matmul_wide(&for_each_query_head(&self.keys, &self.queries)?.transpose()?)?
            .mul(scale)?;
        let capped = if self.cap > 0.0 {
            scores.div(self.cap)?.tanh()?.mul(self.cap)?
        } else {
            scores.clone()
        };
        let causal = self
            .is_causal
            .then(|| scores.indices(3)?.less_equal(scores.indices(2)))
            .transpose()?;
        let masked = causal.iter().chain(&self.is_visible).try_fold(
            plus(capped.clone(), self.bias.clone())?,
            |masked, is_visible| is_visible.where_(&masked, f64::NEG_INFINITY),
        )?;
        let weights = masked
            .max(Keep(3))?
            .not_equal(f64::NEG_INFINITY)?
            .where_(&masked.softmax(3)?, 0)?;
        Ok([scores, capped, masked, weights])
    }
}

/// Turns the start of each head by angles of `[batch, positions, pairs]`.
pub fn rotated(heads: &Tensor, angles: [Tensor; 2], is_interleaved: bool) -> Result<Tensor> {
    let [cosines, sines] = all(angles.map(|part| part.unsqueeze(1)))?;
    let width = cosines.size(-1)? * 2;
    let turned = heads
        .strided_slice(3, 0, &width, 1)?
        .rope(&cosines, &sines, is_interleaved)?;
    match heads.size(3)? - &width {
        rest if rest == 0 => Ok(turned),
        rest => Tensor::concat([&turned, &heads.strided_slice(3, width, rest, 1)?], 3),
    }
}
