//! The constants of a convolution's output channels, in the form that its tiles apply.

use super::requantize::{Form, Rescale};
use tensorplan_core::fixed_point::{Multiplier, OutputRange};
use tensorplan_core::kernel::int8::{ConvHeader, Filter, Filters, Tier};

/// One output channel.
pub struct Channel<'a> {
    /// Its bias includes what the rescale wants added.
    pub filter: Filter<'a>,
    pub rescale: Rescale,
}

/// Every output channel, in the quickest form that is exact for them all.
pub fn channels<'a>(header: &ConvHeader, filters: &Filters<'a>) -> (Form, Vec<Channel<'a>>) {
    let plain = (0..header.filters()).map(|channel| {
        let filter = filters.get(channel, Tier::GENERAL);
        (
            filter,
            Multiplier {
                mantissa: filter.rescale.multiplier,
                exponent: filter.rescale.shift,
            },
        )
    });
    let output = header.output;
    // Channels that share a multiplier share a rescale, which must suit all their sums.
    let bounds = Vec::from_iter(plain.clone().map(|(filter, _)| sum_bounds(&filter)));
    let shared = bounds
        .iter()
        .copied()
        .reduce(|[a, b], [c, d]| [a.min(c), b.max(d)])
        .filter(|_| header.shares_multiplier());
    let proved = plain
        .clone()
        .zip(bounds)
        .map(|((filter, multiplier), own)| {
            prove(filter, multiplier, output, shared.unwrap_or(own))
        });
    let Some(channels) = proved.collect::<Option<Vec<_>>>() else {
        let scalar = |(filter, multiplier)| Channel {
            filter,
            rescale: Rescale::scalar(multiplier),
        };
        return (Form::SCALAR, plain.map(scalar).collect());
    };
    let is_rectified = output == OutputRange::full(i8::MIN)
        && !channels.iter().any(|channel| channel.rescale.has_gain());
    (
        if is_rectified {
            Form::RECTIFIED
        } else {
            Form::SIGNED
        },
        channels,
    )
}

/// The least and the greatest sum for any input.
fn sum_bounds(filter: &Filter<'_>) -> [i64; 2] {
    let (mut positive, mut negative) = (0, 0);
    for &weight in filter.weights {
        positive += i64::from(weight.max(0));
        negative += i64::from(weight.min(0));
    }
    [
        127 * negative - 128 * positive,
        127 * positive - 128 * negative,
    ]
    .map(|sum| sum + i64::from(filter.bias))
}

fn prove(
    filter: Filter<'_>,
    multiplier: Multiplier,
    output: OutputRange,
    [least, greatest]: [i64; 2],
) -> Option<Channel<'_>> {
    if let Some((rescale, key)) = Rescale::new(multiplier, output.zero_point, least..=greatest) {
        let bias = filter.bias.wrapping_add(key);
        return Some(Channel {
            filter: Filter { bias, ..filter },
            rescale,
        });
    }
    // Training leaves dead channels with tiny multipliers, whose output never varies.
    let result = |sum: i64| Some(output.finish(multiplier.apply(sum.try_into().ok()?)));
    let value = result(least)
        .filter(|&value| multiplier.exponent <= 0 && Some(value) == result(greatest))?;
    Some(Channel {
        filter,
        rescale: Rescale::constant(value),
    })
}
