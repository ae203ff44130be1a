//! The last stage of an object detector: of boxes that overlap, only the best is kept.
//!
//! A box is `[top, left, bottom, right]`. A score of minus infinity marks what is not there.

use super::table::{Entry, FLOAT, INT8, Importer::*};
use crate::tflite::flexbuffer::Map;
use crate::tflite::node::{Node, fixed_axes};
use crate::tflite::{require, unusable};
use tensorplan_core::DType;
use tensorplan_graph::{Dim, Result, Tensor};

const ABSENT: f32 = f32::NEG_INFINITY;
const MAX_DETECTIONS: usize = 1 << 16;

pub const OPERATORS: &[Entry] = &[
    Entry::new(
        "NON_MAX_SUPPRESSION_V4",
        FLOAT,
        Several(non_max_suppression),
    ),
    Entry::new(
        "NON_MAX_SUPPRESSION_V5",
        FLOAT,
        Several(non_max_suppression),
    )
    .note("Without soft suppression."),
    Entry::new(
        "TFLite_Detection_PostProcess",
        FLOAT | INT8,
        Several(post_process),
    )
    .note("The custom operator of SSD models. Unused rows are zeros."),
];

/// For each row of `scores`, `count` times: picks the best box, and drops those whose
/// intersection over union with it `is_close`. Gives indices and scores as `[rows, count]`.
fn suppress(
    boxes: &Tensor,
    scores: Tensor,
    count: usize,
    is_close: impl Fn(&Tensor) -> Result<Tensor>,
) -> Result<[Tensor; 2]> {
    require(
        count <= MAX_DETECTIONS,
        "more than 65,536 boxes are asked for",
    )?;
    let side = |index: isize| boxes.select(1, index);
    let lows = [side(0)?.minimum(side(2))?, side(1)?.minimum(side(3))?];
    let highs = [side(0)?.maximum(side(2))?, side(1)?.maximum(side(3))?];
    let areas = highs[0].sub(&lows[0])?.mul(highs[1].sub(&lows[1]))?;
    let picks = Tensor::repeat_stacking(count, &[scores], |_, left| {
        let (best, score) = (left[0].argmax(1)?, left[0].max(1)?);
        let of_best = |values: &Tensor| values.take(&best, 0)?.unsqueeze(1);
        let shared = |axis: usize| {
            highs[axis]
                .minimum(of_best(&highs[axis]))?
                .sub(lows[axis].maximum(of_best(&lows[axis])))?
                .relu()
        };
        let intersections = shared(0)?.mul(shared(1))?;
        let ratios = intersections.div(areas.add(of_best(&areas))?.sub(&intersections))?;
        let is_dropped = is_close(&ratios)?.or(left[0].indices(1)?.equal(best.unsqueeze(1)))?;
        Ok(vec![left[0].masked_fill(&is_dropped, ABSENT)?, best, score])
    })?;
    Ok([picks[1].transpose()?, picks[2].transpose()?])
}

fn non_max_suppression(node: &Node<'_>) -> Result<Vec<Tensor>> {
    if let Ok(sigma) = node.input(5) {
        let is_zero = sigma
            .known_array()
            .is_some_and(|sigma| sigma.scalars().all(|value| value.is_zero()));
        require(is_zero, "soft suppression is not supported")?;
    }
    let (scores, limit) = (node.input(1)?.unsqueeze(0)?, node.input(3)?);
    let scores = scores.greater(node.input(4)?)?.where_(&scores, ABSENT)?;
    let [indices, scores] = suppress(node.input(0)?, scores, node.integer(2)?, |ratios| {
        ratios.greater_equal(limit)
    })?;
    let is_found = scores.greater(ABSENT)?;
    let found = |values: &Tensor| is_found.where_(values, 0)?.squeeze(0);
    let mut outputs = vec![
        found(&indices)?.cast(DType::I32)?,
        is_found.cast(DType::I32)?.sum(..)?,
    ];
    if node.has_input(5) {
        outputs.insert(1, found(&scores)?);
    }
    Ok(outputs)
}

struct Options<'a>(Map<'a>);

impl Options<'_> {
    fn number(&self, key: &str) -> Result<f64> {
        self.0
            .number(key)?
            .ok_or_else(|| unusable(format!("the option {key} is missing")))
    }
}

/// The boxes, from centres and sizes that are relative to those of the anchors.
fn decode(node: &Node<'_>, options: &Options<'_>) -> Result<Tensor> {
    let (codes, anchors) = (node.floats(0)?.squeeze(0)?, node.floats(2)?);
    let pair = |matrix: &Tensor, start: usize| matrix.strided_slice(1, start, 2, 1);
    let scales = |keys: [&str; 2]| {
        Tensor::new(
            &[
                options.number(keys[0])? as f32,
                options.number(keys[1])? as f32,
            ],
            &[2],
        )
    };
    let centres = pair(&codes, 0)?
        .div(scales(["y_scale", "x_scale"]))?
        .mul(pair(&anchors, 2))?
        .add(pair(&anchors, 0))?;
    let halves = pair(&codes, 2)?
        .div(scales(["h_scale", "w_scale"]))?
        .exp()?
        .mul(0.5)?
        .mul(pair(&anchors, 2))?;
    Tensor::concat([&centres.sub(&halves)?, &centres.add(&halves)?], 1)
}

/// Gives the boxes, their classes, their scores, and how many there are.
fn post_process(node: &Node<'_>) -> Result<Vec<Tensor>> {
    let options = Options(Map::root(node.operator.custom_options)?);
    let (count, classes) = (
        options.number("max_detections")? as usize,
        options.number("num_classes")? as usize,
    );
    let (threshold, limit) = (
        options.number("nms_score_threshold")?,
        options.number("nms_iou_threshold")?,
    );
    let [_, _, columns] = fixed_axes(node.input(1)?, "the scores")?;
    require(
        (1..=columns).contains(&classes),
        "there are more classes than scores",
    )?;
    // A first column for the background is left out.
    let scores = node
        .floats(1)?
        .squeeze(0)?
        .strided_slice(1, columns - classes, classes, 1)?;
    let boxes = decode(node, &options)?;
    let pick = |scores: Tensor, count| {
        suppress(
            &boxes,
            scores.greater_equal(threshold)?.where_(&scores, ABSENT)?,
            count,
            |ratios| ratios.greater(limit),
        )
    };

    // One row for each detection, with a column for each of its classes.
    let (indices, labels, scores, is_found) = if options
        .0
        .number("use_regular_nms")?
        .is_some_and(|flag| flag != 0.0)
    {
        let each = options
            .0
            .number("detections_per_class")?
            .map_or(100, |each| each as usize)
            .min(count);
        let [indices, scores] = pick(scores.transpose()?, each)?;
        let (best, places) = scores.flatten()?.top_k(count.min(each * classes), 0)?;
        let (indices, best) = (indices.flatten()?.take(&places, 0)?, best.unsqueeze(1)?);
        (
            indices,
            places.div(each as i64)?.unsqueeze(1)?,
            best.clone(),
            best.greater(ABSENT)?,
        )
    } else {
        let [indices, best] = pick(scores.max(1)?.unsqueeze(0)?, count)?;
        let each = (options.number("max_classes_per_detection")? as usize).min(classes);
        let (scores, labels) = scores.take(&indices.flatten()?, 0)?.top_k(each, 1)?;
        (
            indices.flatten()?,
            labels,
            scores,
            best.transpose()?.greater(ABSENT)?,
        )
    };
    let rows = count.saturating_mul(options.number("max_classes_per_detection")? as usize);
    require(
        rows <= MAX_DETECTIONS,
        "more than 65,536 boxes are asked for",
    )?;
    let found = |values: Tensor| {
        let values = is_found.unsqueeze(2)?.where_(&values, 0)?;
        let width = values.size(2)?;
        let values = values
            .broadcast_to([scores.size(0)?, scores.size(1)?, width.clone()])?
            .reshape(["_".into(), width.clone()])?;
        let spare = Tensor::zeros(DType::F32, [Dim::from(rows) - values.size(0)?, width])?;
        Tensor::concat([&values, &spare], 0)?.unsqueeze(0)
    };
    Ok(vec![
        found(boxes.take(&indices, 0)?.unsqueeze(1)?)?,
        found(labels.cast(DType::F32)?.unsqueeze(2)?)?.squeeze(2)?,
        found(scores.unsqueeze(2)?)?.squeeze(2)?,
        is_found.cast(DType::F32)?.sum(0)?,
    ])
}
