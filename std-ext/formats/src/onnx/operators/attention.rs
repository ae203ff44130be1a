//! Attention and rotary embedding, in the default domain.

use super::heads::{Heads, after, for_each_query_head, merge_heads, rotated, split_heads};
use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    many("Attention", attention),
    many("LinearAttention", linear),
    one("RotaryEmbedding", rotary),
];

fn attention(node: &Node) -> Result<Vec<Tensor>> {
    let split = |position, heads| split_heads(&node.input(position)?, node.count(heads, None));
    let (queries, past) = (split(0, "q_num_heads")?, node.optional(4)?);
    let (keys, values) = (
        after(past.clone(), split(1, "kv_num_heads")?)?,
        after(node.optional(5)?, split(2, "kv_num_heads")?)?,
    );
    let mut heads = Heads::new(node, [queries.clone(), keys.clone(), values.clone()]);

    if let Some(mask) = node.optional(3)? {
        // A mask that is too short hides the remaining keys.
        let (is_boolean, missing) = (
            mask.dtype() == DType::Bool,
            (keys.size(2)? - mask.size(-1)?).require_fixed("the mask")?,
        );
        let mask = mask.pad(
            &[[0, missing]],
            PadMode::Constant(if is_boolean { 0.0 } else { f64::NEG_INFINITY }.into()),
        )?;
        if is_boolean {
            heads.show_only(mask)
        } else {
            heads.add_bias(mask)
        }?;
    }
    let mut first = index(past.map_or(Ok(0.into()), |past| past.size(2))?)?;
    if let Some(lengths) = node.optional(6)? {
        let lengths = along(&lengths, &keys, 0)?;
        heads.show_only(keys.indices(2)?.transpose()?.less(&lengths)?)?;
        first = lengths.sub(index(queries.size(2)?)?)?;
    }
    let [behind, ahead] = ["left_window_size", "right_window_size"]
        .map(|name| node.integer(name).filter(|&size| size >= 0));
    heads.show_window(
        &first,
        behind,
        if node.flag("is_causal", false) {
            Some(0)
        } else {
            ahead
        },
    )?;

    let attended = heads.attend()?;
    let mut results = vec![
        if node.input(0)?.rank() == 4 {
            attended
        } else {
            merge_heads(&attended)?
        },
        keys,
        values,
    ];
    if node.wants(3) {
        let stage = heads
            .stages()?
            .into_iter()
            .nth(node.integer("qk_matmul_output_mode").unwrap_or(0) as usize);
        results.push(stage.map_or_else(
            || refuse("qk_matmul_output_mode must be from 0 to 3"),
            |stage| stage.cast(queries.dtype()),
        )?);
    }
    Ok(results)
}

fn rotary(node: &Node) -> Result<Tensor> {
    let (input, positions) = (node.input(0)?, node.optional(3)?);
    let heads = split_heads(&input, node.count("num_heads", None))?;
    let width = if node.flag("rotary_embedding_dim", false) {
        node.count("rotary_embedding_dim", None)?.into()
    } else {
        heads.size(3)?
    };
    let angles = [1, 2].map(|position| {
        let table = node
            .input(position)?
            .strided_slice(-1, 0, width.clone() / 2, 1)?;
        positions
            .as_ref()
            .map_or(Ok(table.clone()), |positions| table.take(positions, 0))
    });
    let turned = rotated(&heads, all(angles)?, node.flag("interleaved", false))?;
    if input.rank() == 4 {
        Ok(turned)
    } else {
        merge_heads(&turned)
    }
}

fn linear(node: &Node) -> Result<Vec<Tensor>> {
    let rules = [
        ("gated_delta", [true, true]),
        ("linear", [false, false]),
        ("gated", [true, false]),
        ("delta", [false, true]),
    ];
    let ([decays, corrects], dtype, past) = (
        node.choice("update_rule", &rules)?,
        node.input(0)?.dtype(),
        node.optional(3)?,
    );
    let key_heads = node.count("kv_num_heads", None)?;
    let value_heads = if node.flag("v_num_heads", false) {
        node.count("v_num_heads", None)?
    } else {
        key_heads
    };
    let split =
        |position, heads| split_heads(&node.input(position)?.cast(dtype.computed())?, Ok(heads));
    let (queries, values) = (
        split(0, node.count("q_num_heads", None)?)?,
        split(2, value_heads)?,
    );
    let (queries, keys) = (
        queries.repeat(1, value_heads / key_heads)?,
        for_each_query_head(&split(1, key_heads)?, &values)?,
    );
    let decay = decays.then(|| split(4, value_heads)?.exp()).transpose()?;
    let rate = corrects
        .then(|| {
            split(
                5,
                node.input(5)?.size(-1)?.require_fixed("the rates")?.max(1),
            )
        })
        .transpose()?;

    let [batch, heads, steps, depth] = sizes(&keys, "the keys")?;
    let initial = past.as_ref().map_or_else(
        || Tensor::zeros(keys.dtype(), [&batch, &heads, &depth, &values.size(3)?]),
        |past| past.cast(keys.dtype()),
    )?;
    let results = Tensor::repeat_stacking(steps, &[initial], |step, state| {
        let now = |tensor: &Tensor| tensor.take(&step.reshape([1])?, 2);
        let (key, mut value) = (now(&keys)?, now(&values)?);
        let mut state = decay.as_ref().map_or(Ok(state[0].clone()), |decay| {
            state[0].mul(now(decay)?.transpose())
        })?;
        if let Some(rate) = &rate {
            value = value.sub(key.matmul(&state))?.mul(now(rate))?;
        }
        state = state.add(key.transpose()?.mul(value))?;
        let read = now(&queries)?
            .matmul(&for_each_query_head(&state, &queries)?)?
            .flatten_from(1)?;
        Ok([state.clone(), read]
            .into_iter()
            .chain(node.wants(2).then_some(state))
            .collect())
    })?;

    let scale = match node.float("scale", 0.0) {
        0.0 => (depth.require_fixed("LinearAttention")? as f64)
            .sqrt()
            .recip(),
        scale => scale,
    };
    let state_dtype = past.map_or(dtype, |past| past.dtype());
    let history = results
        .get(2)
        .map(|states| states.swap_axes(0, 1)?.cast(state_dtype));
    [
        results[1].mul(scale)?.swap_axes(0, 1)?.cast(dtype),
        results[0].cast(state_dtype),
    ]
    .into_iter()
    .chain(history)
    .collect()
}
