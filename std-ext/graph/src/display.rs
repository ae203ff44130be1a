//! Prints arrays as nested, aligned rows.

use crate::Array;
use std::fmt;
use tensorplan_core::{DType, Scalar};

/// Past this many elements, only the ends of each axis are shown.
const SUMMARY_THRESHOLD: usize = 1000;
const EDGE_ITEMS: usize = 3;
const DEFAULT_PRECISION: usize = 4;

/// The rows, and then the dtype and shape. A precision sets the decimals of floats.
impl fmt::Display for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_summary = self.scalars().len() > SUMMARY_THRESHOLD;
        let shown: Vec<Vec<Option<usize>>> = self
            .shape()
            .iter()
            .map(|&size| shown_indices(size, is_summary))
            .collect();
        let positions =
            shown
                .iter()
                .zip(self.shape())
                .fold(vec![0], |prefixes, (indices, size)| {
                    prefixes
                        .iter()
                        .flat_map(|prefix| {
                            indices
                                .iter()
                                .flatten()
                                .map(move |index| prefix * size + index)
                        })
                        .collect()
                });
        let element = |position: usize| {
            Scalar::read(
                self.dtype(),
                &self.bytes()[position * self.dtype().size()..],
            )
        };
        let texts = texts(
            self.dtype(),
            &Vec::from_iter(positions.into_iter().map(element)),
            formatter.precision().unwrap_or(DEFAULT_PRECISION),
        );
        let width = texts.iter().map(String::len).max().unwrap_or(0);
        if texts.is_empty() {
            formatter.write_str("[]")?;
        } else {
            write_nested(
                formatter,
                &shown,
                0,
                &mut texts.iter().map(|text| format!("{text:>width$}")),
            )?;
        }
        write!(formatter, " {}", self.tensor_type())
    }
}

/// `None` stands for the indices that are left out.
fn shown_indices(size: usize, is_summary: bool) -> Vec<Option<usize>> {
    if is_summary && size > 2 * EDGE_ITEMS {
        (0..EDGE_ITEMS)
            .map(Some)
            .chain([None])
            .chain((size - EDGE_ITEMS..size).map(Some))
            .collect()
    } else {
        (0..size.min(SUMMARY_THRESHOLD)).map(Some).collect()
    }
}

/// Floats share one notation, so that their points line up.
fn texts(dtype: DType, values: &[Scalar], precision: usize) -> Vec<String> {
    let parts = || {
        values
            .iter()
            .flat_map(|value| [value.real(), value.imaginary()])
            .filter(|part| part.is_finite() && *part != 0.0)
    };
    let is_scientific = parts().any(|part| !(1e-4..1e8).contains(&part.abs()));
    let decimals = if !is_scientific && parts().all(|part| part.fract() == 0.0) {
        precision.min(1)
    } else {
        precision
    };
    let float = |value: f64| {
        if is_scientific {
            format!("{value:.decimals$e}")
        } else {
            format!("{value:.decimals$}")
        }
    };
    let text = |&value: &Scalar| match value {
        _ if dtype == DType::Bool => (!value.is_zero()).to_string(),
        Scalar::Signed(value) => value.to_string(),
        Scalar::Unsigned(value) => value.to_string(),
        Scalar::Real(value) => float(value),
        Scalar::Complex(real, imaginary) => format!(
            "{}{}{}i",
            float(real),
            if imaginary < 0.0 { '-' } else { '+' },
            float(imaginary.abs())
        ),
    };
    values.iter().map(text).collect()
}

fn write_nested(
    formatter: &mut fmt::Formatter<'_>,
    shown: &[Vec<Option<usize>>],
    depth: usize,
    texts: &mut dyn Iterator<Item = String>,
) -> fmt::Result {
    let Some(indices) = shown.get(depth) else {
        return formatter.write_str(&texts.next().unwrap_or_default());
    };
    let inner_axes = shown.len() - depth - 1;
    let separator = if inner_axes == 0 {
        ", ".to_owned()
    } else {
        format!(
            ",{}{}",
            "\n".repeat(inner_axes.min(2)),
            " ".repeat(depth + 1)
        )
    };
    for (count, index) in indices.iter().enumerate() {
        formatter.write_str(if count == 0 { "[" } else { &separator })?;
        match index {
            Some(_) => write_nested(formatter, shown, depth + 1, texts)?,
            None => formatter.write_str("...")?,
        }
    }
    formatter.write_str("]")
}
