//! Packs blocks with lifetimes into as few bytes as a quick search finds.

use super::lifetimes::Lifetime;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

/// The most blocks for which the quadratic searches are tried.
const SEARCH_LIMIT: usize = 1024;

#[derive(Clone, Copy, Debug)]
pub struct Block {
    pub bytes: usize,
    pub lifetime: Lifetime,
}

/// The end of the highest block.
pub fn extent(blocks: &[Block], offsets: &[usize]) -> usize {
    blocks
        .iter()
        .zip(offsets)
        .map(|(block, offset)| offset + block.bytes)
        .max()
        .unwrap_or(0)
}

/// An offset for each block, such that no two that are live together overlap.
/// Offsets are sums of sizes, so they share any alignment that all sizes have.
pub fn place(blocks: &[Block], peak: usize) -> Vec<usize> {
    let mut candidates = vec![sweep(blocks)];
    if blocks.len() <= SEARCH_LIMIT {
        let duration = |block: &Block| block.lifetime.last - block.lifetime.first + 1;
        candidates.extend([
            first_fit(blocks, None, |block| usize::MAX - block.bytes),
            first_fit(blocks, None, |block| {
                usize::MAX - block.bytes.saturating_mul(duration(block))
            }),
            first_fit(blocks, Some(peak), |block| block.lifetime.first),
        ]);
    }
    candidates
        .into_iter()
        .min_by_key(|offsets| extent(blocks, offsets))
        .unwrap_or_default()
}

/// Takes the blocks by `order`, and puts each in the lowest gap that fits. With a
/// `ceiling`, one that cannot go at the very bottom goes right under it if it can,
/// so that a chain of layers alternates between the two ends.
fn first_fit(
    blocks: &[Block],
    ceiling: Option<usize>,
    order: impl Fn(&Block) -> usize,
) -> Vec<usize> {
    let mut indices: Vec<usize> = (0..blocks.len()).collect();
    indices.sort_by_key(|&index| (order(&blocks[index]), Reverse(blocks[index].lifetime.last)));
    let mut offsets = vec![0; blocks.len()];
    for (count, &index) in indices.iter().enumerate() {
        let block = blocks[index];
        let rivals = indices[..count]
            .iter()
            .filter(|&&other| blocks[other].lifetime.meets(block.lifetime));
        let mut taken: Vec<_> = rivals
            .map(|&other| (offsets[other], offsets[other] + blocks[other].bytes))
            .collect();
        taken.sort_unstable();
        let lowest = taken.iter().fold(0, |offset, &(start, end)| {
            if offset + block.bytes <= start {
                offset
            } else {
                offset.max(end)
            }
        });
        let highest = ceiling.and_then(|ceiling| ceiling.checked_sub(block.bytes));
        let is_free = |&offset: &usize| {
            taken
                .iter()
                .all(|&(start, end)| end <= offset || offset + block.bytes <= start)
        };
        offsets[index] = highest
            .filter(|_| lowest > 0)
            .filter(is_free)
            .unwrap_or(lowest);
    }
    offsets
}

/// Allocates and frees in time order, as a best-fit heap would, in `n log n`.
fn sweep(blocks: &[Block]) -> Vec<usize> {
    let moments = blocks
        .iter()
        .enumerate()
        .filter(|(_, block)| block.bytes > 0);
    let mut events: Vec<_> = moments
        .flat_map(|(index, block)| {
            [
                (block.lifetime.first, false, index),
                (block.lifetime.last, true, index),
            ]
        })
        .collect();
    events.sort_unstable();
    let mut gaps = Gaps::default();
    gaps.insert(0, usize::MAX);
    let mut offsets = vec![0; blocks.len()];
    for (_, ends, index) in events {
        if ends {
            gaps.release(offsets[index], blocks[index].bytes);
        } else {
            offsets[index] = gaps.take(blocks[index].bytes);
        }
    }
    offsets
}

/// The free ranges, by start and by length.
#[derive(Default)]
struct Gaps {
    lengths: BTreeMap<usize, usize>,
    by_length: BTreeSet<(usize, usize)>,
}

impl Gaps {
    fn insert(&mut self, start: usize, length: usize) {
        if length > 0 {
            self.lengths.insert(start, length);
            self.by_length.insert((length, start));
        }
    }

    /// Removes the gap at `start`, if there is one, and returns its length.
    fn remove(&mut self, start: usize) -> usize {
        let length = self.lengths.remove(&start).unwrap_or(0);
        self.by_length.remove(&(length, start));
        length
    }

    fn take(&mut self, bytes: usize) -> usize {
        let &(_, start) = self
            .by_length
            .range((bytes, 0)..)
            .next()
            .expect("the blocks' total size is addressable");
        let length = self.remove(start);
        self.insert(start + bytes, length - bytes);
        start
    }

    fn release(&mut self, start: usize, bytes: usize) {
        let end = start + bytes + self.remove(start + bytes);
        let before = self
            .lengths
            .range(..start)
            .next_back()
            .filter(|&(before, length)| before + length == start);
        let start = before.map_or(start, |(&before, _)| before);
        self.remove(start);
        self.insert(start, end - start);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_that_are_live_together_never_overlap() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut block = |_| {
                let first = random.usize(..20);
                Block {
                    bytes: 8 * random.usize(..40),
                    lifetime: Lifetime {
                        first,
                        last: first + random.usize(..6),
                    },
                }
            };
            let blocks: Vec<_> = (0..30).map(&mut block).collect();
            for offsets in [
                sweep(&blocks),
                first_fit(&blocks, Some(1024), |block| block.lifetime.first),
                place(&blocks, 800),
            ] {
                for time in 0..26 {
                    let mut used = vec![false; extent(&blocks, &offsets)];
                    let live = blocks.iter().zip(&offsets).filter(|(block, _)| {
                        block.lifetime.meets(Lifetime {
                            first: time,
                            last: time,
                        })
                    });
                    for byte in live.flat_map(|(block, &offset)| offset..offset + block.bytes) {
                        assert!(!std::mem::replace(&mut used[byte], true));
                    }
                }
            }
        }
    }

    #[test]
    fn a_chain_takes_no_more_than_its_largest_neighbours() {
        let sizes = [40, 8, 24, 48, 16, 56, 8];
        let block = |(first, &bytes)| Block {
            bytes,
            lifetime: Lifetime {
                first,
                last: first + 1,
            },
        };
        let blocks: Vec<_> = sizes.iter().enumerate().map(block).collect();
        assert_eq!(extent(&blocks, &place(&blocks, 72)), 72);
    }
}
