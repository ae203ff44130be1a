//! The weight format of the convolution and dense tiles.
//!
//! Filters are packed in pairs, and four weights of each (a *quad*) take two words:
//! `[a₀ b₀ a₂ b₂]` and `[a₁ b₁ a₃ b₃]`, which is the order that `sxtb16` leaves the
//! inputs in.
//!
//! In the proved tiers a pair is *folded*: each half word holds `256·b + a`. One
//! `smlad` on the word as it stands then gives `256·Σbx + Σax`, and a second one on
//! its sign-extended low bytes gives `Σax` to take away. That saves widening `b`,
//! and is exact while `|Σbx| < 2²³`.

use crate::kernel::int8::{ConvHeader, Filter, Filters, Rescale, Tier};

/// The best tier for `filters`, given that the proved ones fold.
pub(super) fn tier(filters: &Filters<'_>) -> Tier {
    let can_fold = |weights: &[i8]| {
        let magnitude: u64 = weights
            .iter()
            .map(|weight| u64::from(weight.unsigned_abs()))
            .sum();
        magnitude * 128 < 1 << 23 && !weights.contains(&i8::MIN)
    };
    if filters.weights().all(can_fold) {
        filters.tier()
    } else {
        Tier::GENERAL
    }
}

/// The two words for quad `quad` of a segment of `length` weights.
pub(super) fn quad_words(
    pair: &[Filter<'_>; 2],
    tier: Tier,
    [segment, length, quad]: [usize; 3],
) -> [u32; 2] {
    let half = |index| {
        let [a, b] = pair
            .each_ref()
            .map(|filter| filter.weight(segment, length, 4 * quad + index));
        let low = if tier == Tier::GENERAL {
            i16::from(a as u8)
        } else {
            i16::from(a)
        };
        u32::from((i16::from(b) << 8).wrapping_add(low) as u16)
    };
    [half(0) | half(2) << 16, half(1) | half(3) << 16]
}

/// The table of rescales, which comes first in the packed bytes. Where one
/// multiplier serves all channels the table has one block, read again and again.
#[derive(Clone, Copy)]
pub(super) struct RescaleTable {
    /// The entries of the table.
    pub length: usize,
    /// The entries to move on by for each block: all of it, or none.
    pub step: usize,
}

impl RescaleTable {
    pub fn new(header: &ConvHeader, block: usize, blocks: usize) -> Self {
        if header.shares_multiplier() {
            Self {
                length: block,
                step: 0,
            }
        } else {
            Self {
                length: block * blocks,
                step: block,
            }
        }
    }

    pub fn bytes(&self) -> usize {
        self.length * size_of::<Rescale>()
    }

    /// Divides packed bytes into the table and the words of the weights.
    pub fn split<'a>(&self, packed: &'a mut [u8]) -> (&'a mut [Rescale], &'a mut [u32]) {
        let (table, weights) = packed.split_at_mut(self.bytes());
        (
            bytemuck::cast_slice_mut(table),
            bytemuck::cast_slice_mut(weights),
        )
    }

    /// Records the rescales of block `index`.
    pub fn record(&self, table: &mut [Rescale], index: usize, block: &[Filter<'_>]) {
        if self.step != 0 {
            let entries = table[index * self.step..].iter_mut();
            entries
                .zip(block)
                .for_each(|(entry, filter)| *entry = filter.rescale);
        } else {
            table.fill(block[0].rescale);
        }
    }
}
