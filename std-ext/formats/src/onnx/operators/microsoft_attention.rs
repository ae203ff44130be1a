//! ONNX Runtime's fused attention operators.

use super::heads::{Heads, after, merge_heads, rotated, split_heads};
use super::prelude::*;
use super::quantized_products::scaled_matmul;

pub const OPERATORS: &[Operator] = &[
    many("com.microsoft.Attention", |node| {
        let projected = plus(node.input(0)?.matmul(&node.input(1)?)?, node.optional(2)?)?;
        packed(
            node,
            &projected,
            node.optional(3)?,
            node.optional(4)?,
            node.optional(5)?,
        )
    })
    .noting(PLAIN),
    many("com.microsoft.GroupQueryAttention", grouped)
        .noting("Without attention sinks, smooth softmax, or a quantised cache."),
    many("com.microsoft.MultiHeadAttention", separate).noting(PLAIN),
    many("com.microsoft.QAttention", |node| {
        let sums = scaled_matmul(
            [&node.input(0)?, &node.input(1)?],
            [node.input(3)?, node.input(4)?],
            [node.optional(6)?, node.optional(7)?],
        )?;
        packed(
            node,
            &plus(sums, node.optional(2)?)?,
            node.optional(5)?,
            node.optional(8)?,
            None,
        )
    })
    .noting(PLAIN),
    one("com.microsoft.RotaryEmbedding", rotary),
];

const PLAIN: &str = "Without rotary embedding, or a past that shares its buffer with the present.";

/// These operators gain attributes and inputs with no new opset, so any that is unknown is refused.
pub fn expect_only(node: &Node, inputs: usize, known: &[&str]) -> Result<()> {
    let is_set = |attribute: &super::super::proto::Attribute| {
        attribute.kind() != AttributeKind::Integer || attribute.integer != 0
    };
    if let Some((name, _)) = node
        .attributes
        .iter()
        .find(|(name, attribute)| !known.contains(name) && is_set(attribute))
    {
        return refuse(format!("the attribute {name} is not supported"));
    }
    match (inputs..node.values.len())
        .find(|&position| !matches!(node.value(position), Value::Absent))
    {
        Some(position) => refuse(format!("input {position} is not supported")),
        None => Ok(()),
    }
}

/// Whether each key takes part, from a mask or from the ends and perhaps the starts of the sequences.
fn visible_keys(mask: &Tensor, keys: &Tensor) -> Result<Tensor> {
    let (batch, positions) = (keys.size(0)?, keys.indices(2)?.transpose()?);
    let bound = |first: Dim| {
        along(
            &mask.strided_slice(0, first, &batch, 1)?.cast(DType::I64)?,
            keys,
            0,
        )
    };
    match mask.shape() {
        [length] if *length == batch => positions.less(bound(0.into())),
        [length] if *length == batch.clone() * 2 => positions
            .less(bound(0.into()))?
            .and(positions.greater_equal(bound(batch.clone()))),
        [_, _] => mask.greater(0)?.unsqueeze(1)?.unsqueeze(1),
        [_, _, _] => mask.greater(0)?.unsqueeze(1),
        _ => Err(mask.incompatible("the mask", keys.shape())),
    }
}

/// The merged results, and the keys and values with their past.
fn attend(
    node: &Node,
    [queries, keys, values]: [Tensor; 3],
    mask: Option<Tensor>,
    past: [Option<Tensor>; 2],
    bias: Option<Tensor>,
) -> Result<Vec<Tensor>> {
    let first = index(past[0].as_ref().map_or(Ok(0.into()), |past| past.size(2))?)?;
    let [past_keys, past_values] = past;
    let (keys, values) = (after(past_keys, keys)?, after(past_values, values)?);
    let mut heads = Heads::new(node, [queries, keys.clone(), values.clone()]);
    if let Some(mask) = mask {
        let penalty =
            node.float("mask_filter_value", -10000.0)
                .max(if keys.dtype() == DType::F16 {
                    -65504.0
                } else {
                    f64::MIN
                });
        heads.add_bias(
            visible_keys(&mask, &keys)?
                .not()?
                .cast(DType::F32)?
                .mul(penalty)?,
        )?;
    }
    bias.map(|bias| heads.add_bias(bias)).transpose()?;
    heads.show_window(
        &first,
        None,
        node.flag("unidirectional", false).then_some(0),
    )?;
    Ok(vec![merge_heads(&heads.attend()?)?, keys, values])
}

/// From queries, keys and values that lie side by side.
fn packed(
    node: &Node,
    projected: &Tensor,
    mask: Option<Tensor>,
    past: Option<Tensor>,
    bias: Option<Tensor>,
) -> Result<Vec<Tensor>> {
    expect_only(
        node,
        9,
        &[
            "num_heads",
            "qkv_hidden_sizes",
            "unidirectional",
            "scale",
            "mask_filter_value",
        ],
    )?;
    let parts = node.counts("qkv_hidden_sizes")?.map_or_else(
        || projected.chunk(-1, 3),
        |widths| projected.split(-1, widths),
    )?;
    require(parts.len() == 3, "qkv_hidden_sizes must have three values")?;
    let heads =
        all([0, 1, 2].map(|part| split_heads(&parts[part], node.count("num_heads", None))))?;
    let past = all([0, 1].map(|part| past.as_ref().map(|past| past.select(0, part)).transpose()))?;
    let results = attend(node, heads, mask, past, bias)?;
    [Ok(results[0].clone())]
        .into_iter()
        .chain(node.wants(1).then(|| Tensor::stack(&results[1..], 0)))
        .collect()
}

fn separate(node: &Node) -> Result<Vec<Tensor>> {
    expect_only(
        node,
        8,
        &["num_heads", "unidirectional", "scale", "mask_filter_value"],
    )?;
    let (queries, bias) = (node.input(0)?, node.optional(3)?);
    let [_, _, width] = sizes(&queries, "the queries")?;
    let heads = [0, 1, 2].map(|position| {
        let input = node.input(position)?;
        // Keys and values that are split into heads already have had their bias.
        let own = bias
            .as_ref()
            .filter(|_| input.rank() == 3)
            .map(|bias| bias.strided_slice(0, width.clone() * position, input.size(2)?, 1));
        split_heads(
            &plus(input.clone(), own.transpose()?)?,
            node.count("num_heads", None),
        )
    });
    attend(
        node,
        all(heads)?,
        node.optional(4)?,
        [node.optional(6)?, node.optional(7)?],
        node.optional(5)?,
    )
}

fn rotary(node: &Node) -> Result<Tensor> {
    expect_only(
        node,
        4,
        &["interleaved", "num_heads", "rotary_embedding_dim", "scale"],
    )?;
    require(node.float("scale", 1.0) == 1.0, "a scale is not supported")?;
    let (input, mut positions, pairs) = (node.input(0)?, node.input(1)?, node.input(2)?.size(-1)?);
    let count = || {
        (input.size(-1)? / (pairs.clone() * 2))
            .require_fixed("RotaryEmbedding")
            .map(|count| count.max(1))
    };
    let heads = split_heads(
        &input,
        if node.flag("num_heads", false) {
            node.count("num_heads", None)
        } else {
            count()
        },
    )?;
    if positions.rank() < 2 {
        positions = Tensor::iota(heads.size(2)?)?.unsqueeze(0)?.add(positions)?;
    }
    let pairs = if node.flag("rotary_embedding_dim", false) {
        (node.count("rotary_embedding_dim", None)? / 2).into()
    } else {
        pairs
    };
    let angles = all([2, 3].map(|position| {
        node.input(position)?
            .strided_slice(1, 0, &pairs, 1)?
            .take(&positions, 0)
    }))?;
    let turned = rotated(&heads, angles, node.flag("interleaved", false))?;
    if input.rank() == 4 {
        Ok(turned)
    } else {
        merge_heads(&turned)
    }
}

fn grouped(node: &Node) -> Result<Vec<Tensor>> {
    expect_only(
        node,
        11,
        &[
            "num_heads",
            "kv_num_heads",
            "scale",
            "softcap",
            "local_window_size",
            "do_rotary",
            "rotary_interleaved",
        ],
    )?;
    let counts =
        all(["num_heads", "kv_num_heads", "kv_num_heads"].map(|name| node.count(name, None)))?;
    let [mut queries, mut keys, values] = match node.optional(1)? {
        Some(_) => {
            all([0, 1, 2].map(|position| split_heads(&node.input(position)?, Ok(counts[position]))))?
        }
        None => {
            let parts = split_heads(&node.input(0)?, Ok(counts.iter().sum()))?.split(1, counts)?;
            [0, 1, 2].map(|part| parts[part].clone())
        }
    };

    // Each sequence has its own length. A first prompt is padded at its end, and starts at zero.
    let (total, lengths) = (
        node.size(6)?,
        along(&node.input(5)?.cast(DType::I64)?.add(1)?, &queries, 0)?,
    );
    let first = lengths.sub(index(queries.size(2)?)?)?.maximum(0)?;
    let places = queries.indices(2)?.add(&first)?;
    if node.flag("do_rotary", false) {
        let positions = node
            .optional(9)?
            .map_or_else(|| places.flatten_from(1), Ok)?;
        let angles = all([7, 8].map(|position| node.input(position)?.take(&positions, 0)))?;
        [queries, keys] = all([queries, keys].map(|heads| {
            rotated(
                &heads,
                angles.clone(),
                node.flag("rotary_interleaved", false),
            )
        }))?;
    }
    let cached = |position, new: Tensor| {
        let past = node
            .optional(position)?
            .map_or_else(|| new.slice(2, ..0), Ok)?;
        let [batch, heads, held, depth] = sizes(&past, "the past")?;
        let room = if node.reader().assume_at_most(&held, &total) {
            total.clone() - held
        } else {
            0.into()
        };
        after(
            Some(past),
            Tensor::zeros(new.dtype(), [batch, heads, room, depth])?,
        )?
        .scatter(&places, new, 2)
    };
    let (keys, values) = (cached(3, keys)?, cached(4, values)?);

    let mut heads = Heads::new(node, [queries, keys.clone(), values.clone()]);
    node.optional(10)?
        .map(|bias| heads.add_bias(bias))
        .transpose()?;
    heads.show_only(keys.indices(2)?.transpose()?.less(lengths)?)?;
    heads.show_window(
        &first,
        node.integer("local_window_size")
            .filter(|&size| size > 0)
            .map(|size| size - 1),
        Some(0),
    )?;
    Ok(vec![merge_heads(&heads.attend()?)?, keys, values])
}
