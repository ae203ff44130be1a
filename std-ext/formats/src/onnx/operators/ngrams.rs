//! Counts of n-grams.

use super::prelude::*;

pub const OPERATORS: &[Operator] =
    &[one("TfIdfVectorizer", vectorize).noting("Of integers, not strings.")];

fn vectorize(node: &Node) -> Result<Tensor> {
    let required = |name| node.counts(name)?.ok_or_else(|| missing_attribute(name));
    let (input, pool) = (
        node.input(0)?.cast(DType::I64)?,
        node.integers("pool_int64s")
            .ok_or_else(|| missing_attribute("pool_int64s"))?,
    );
    let (starts, places) = (required("ngram_counts")?, required("ngram_indexes")?);
    let (lengths, skips) = (
        node.count("min_gram_length", None)?..=node.count("max_gram_length", None)?,
        node.integer("max_skip_count").unwrap_or(0),
    );
    require(
        (0..=64).contains(&skips),
        "max_skip_count must be from 0 to 64",
    )?;
    let tokens = input.size(-1)?.require_fixed("TfIdfVectorizer")?;
    let with_last = |size: usize| {
        input.shape()[..input.rank() - 1]
            .iter()
            .cloned()
            .chain([size.into()])
    };

    // The pool has all the 1-grams, then all the 2-grams, and so on.
    let mut counts = Vec::new();
    for (length, &start) in (1..).zip(&starts) {
        let grams = pool.get(start..starts.get(length).copied().unwrap_or(pool.len()));
        let grams = grams.map_or_else(
            || refuse("ngram_counts does not suit the pool"),
            |grams| Tensor::new(grams, &[grams.len() / length, length]),
        )?;
        let mut found = Tensor::zeros(DType::F32, with_last(grams.fixed_shape()?[0]))?;
        for gap in (1..=if length == 1 { 1 } else { skips as usize + 1 })
            .filter(|_| lengths.contains(&length))
        {
            let firsts = Tensor::iota(tokens.saturating_sub((length - 1) * gap))?.unsqueeze(1)?;
            let seen = input.take(&firsts.add(Tensor::iota(length)?.mul(gap as i64))?, -1)?;
            found = found.add(
                seen.unsqueeze(-2)?
                    .equal(&grams)?
                    .all(-1)?
                    .cast(DType::F32)?
                    .sum(-2),
            )?;
        }
        counts.push(found);
    }

    let targets = Tensor::new(
        &Vec::from_iter(places.iter().map(|&place| place as i64)),
        &[places.len()],
    )?;
    let zeros = Tensor::zeros(
        DType::F32,
        with_last(places.iter().max().map_or(0, |last| last + 1)),
    )?;
    let counts = zeros.scatter_reduce(Reduction::Sum, &targets, Tensor::concat(&counts, -1), -1)?;
    let weights = node.floats("weights").map_or_else(
        || zeros.full_like(1),
        |weights| Tensor::new(weights, &[weights.len()]),
    )?;
    match node.choice(
        "mode",
        &[
            ("TF", None),
            ("IDF", Some(1.0)),
            ("TFIDF", Some(f64::INFINITY)),
        ],
    )? {
        Some(most) => counts.minimum(most)?.mul(weights),
        None => Ok(counts),
    }
}
