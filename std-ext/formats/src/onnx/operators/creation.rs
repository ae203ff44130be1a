//! Constants, and tensors that are made from shapes.

use super::prelude::*;

pub const OPERATORS: &[Operator] = &[
    general("Constant", |node| Ok(vec![constant(node)?])),
    one("ConstantOfShape", constant_of_shape),
    one("EyeLike", eye),
    one("Range", range),
    one("Shape", shape_of),
    unary("Size", |input| index(product(input.shape()))),
];

fn tensor_attribute(node: &Node) -> Option<Value> {
    Some(Value::constant(
        node.attribute("value", AttributeKind::Tensor)?
            .tensor
            .as_ref()?,
    ))
}

fn constant(node: &Node) -> Result<Value> {
    if let Some(value) = tensor_attribute(node) {
        return Ok(value);
    }
    if let Some(sparse) = node
        .attribute("sparse_value", AttributeKind::SparseTensor)
        .and_then(|value| value.sparse_tensor.as_ref())
    {
        return Value::sparse_constant(sparse);
    }
    let tensor = if let Some(value) = node.integer("value_int") {
        Tensor::new(&[value], &[])
    } else if let Some(values) = node.integers("value_ints") {
        Tensor::new(values, &[values.len()])
    } else if let Some(value) = node.attribute("value_float", AttributeKind::Float) {
        Tensor::new(&[value.float], &[])
    } else if let Some(values) = node.floats("value_floats") {
        Tensor::new(values, &[values.len()])
    } else {
        refuse("it has no value, or a string, which is not supported")
    };
    tensor.map(Value::Tensor)
}

fn constant_of_shape(node: &Node) -> Result<Tensor> {
    let value = tensor_attribute(node)
        .map_or_else(|| Tensor::zeros(DType::F32, [1]), |value| value.tensor())?;
    value.reshape([0; 0])?.folded().broadcast_to(node.shape(0)?)
}

fn eye(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    sizes::<2>(&input, "the input")?;
    let is_on_diagonal = input
        .indices(1)?
        .sub(input.indices(0)?)?
        .equal(node.integer("k").unwrap_or(0))?;
    is_on_diagonal.cast(node.dtype("dtype")?.unwrap_or(input.dtype()))
}

fn shape_of(node: &Node) -> Result<Tensor> {
    let input = node.input(0)?;
    let rank = input.rank() as i64;
    let bound = |name, default| {
        let axis = node.integer(name).unwrap_or(default);
        (if axis < 0 { axis + rank } else { axis }).clamp(0, rank) as usize
    };
    match input.shape().get(bound("start", 0)..bound("end", rank)) {
        None | Some([]) => Tensor::zeros(DType::I64, [0]),
        Some(sizes) => Tensor::stack(&sizes.iter().map(index).collect::<Result<Vec<_>>>()?, 0),
    }
}

fn range(node: &Node) -> Result<Tensor> {
    let scalar = |position| node.input(position)?.reshape([0; 0]);
    let (start, step) = (scalar(0)?, scalar(2)?);
    scalar(1)?;
    let count = if start.dtype().is_integer() {
        let bound = |position| {
            Ok::<_, tensorplan_graph::Error>(
                node.reader().integers(&node.input(position)?)?.remove(0),
            )
        };
        let (distance, step) = (bound(1)? - bound(0)?, number(&bound(2)?)?);
        require(step != 0, "the step is zero")?;
        steps_across(
            node,
            if step < 0 {
                Dim::from(0) - distance
            } else {
                distance
            },
            step.unsigned_abs(),
        )
    } else {
        let wide = |position| scalar(position)?.cast(DType::F64);
        let count = node
            .reader()
            .array(&wide(1)?.sub(wide(0))?.div(wide(2))?.ceil()?)?
            .as_slice::<f64>()?[0];
        require(
            count.is_finite(),
            "the step must not be zero, and the bounds must be finite",
        )?;
        (count as usize).into()
    };
    let wide = start.dtype().computed();
    let is = |tensor: &Tensor, value: usize| {
        tensor
            .known_integers()
            .is_some_and(|known| known[0] == value)
    };
    let counted = Tensor::iota(count)?.cast(wide)?;
    let spaced = if is(&step, 1) {
        counted
    } else {
        counted.mul(step.cast(wide))?
    };
    plus(spaced, Some(start.clone()).filter(|start| !is(start, 0)))?.cast(start.dtype())
}

/// How many steps of this length start within a distance, which may be negative.
pub fn steps_across(node: &Node, distance: Dim, step: usize) -> Dim {
    match node.reader().assume_at_most(&0.into(), &distance) {
        true => (distance + (step - 1)) / step,
        false => 0.into(),
    }
}
