//! Packs the weights of a [`Direct`] by group, panel, phase, tap and channel.
//!
//! Signed bytes go four channels to a word. A row for each group follows all the panels: what an
//! `i8` input's sums lose, because staging adds 128 to make it unsigned.

use super::direct::Direct;
use crate::DType;
use crate::kernel::loops::{Block, Loops};
use crate::kernel::tile::packing::{Constant, pack_panels};

/// `packed` starts zeroed, and has [`Direct::packed_elements`].
pub unsafe fn pack<L: Loops>(direct: &Direct, weights: &Constant<'_>, packed: *mut u8) {
    let ([pitch, panels], bands, dtype) =
        (direct.panels::<L>(), &direct.bands, weights.layout.dtype());
    let ([filter_stride, channel_stride, tap_stride], mut staging) = (
        direct.weight_strides.map(|stride| stride as isize),
        [0u64; 64],
    );
    let mut target = packed;
    for panel in 0..direct.groups() * panels {
        let first = panel % panels * pitch;
        let size = [pitch.min(direct.filters() - first), bands.channels()];
        for tap in bands
            .taps_by_phase()
            .map(|[column, row]| row * bands.axes()[0].size as usize + column)
        {
            let corner = weights.block([filter_stride, tap_stride]).from(
                [panel / panels * direct.filters() + first, tap],
                dtype.size(),
            );
            let source = Block {
                strides: [filter_stride, channel_stride],
                ..corner
            };
            // SAFETY: the filters lie in the weights, and each panel's rows in the packed bytes.
            unsafe {
                if bands.has_bytes() {
                    pack_words(
                        source,
                        size,
                        target.cast(),
                        pitch,
                        packed
                            .cast::<i32>()
                            .add(direct.corrections::<L>() + panel * pitch),
                    );
                } else {
                    pack_panels::<L>(
                        source,
                        [dtype, DType::F32],
                        size,
                        target,
                        pitch,
                        staging.as_mut_ptr().cast(),
                    );
                }
            }
            target = target.wrapping_add(4 * bands.words() * pitch);
        }
    }
}

unsafe fn pack_words(
    source: Block,
    [filters, channels]: [usize; 2],
    target: *mut [i8; 4],
    pitch: usize,
    corrections: *mut i32,
) {
    for channel in 0..channels {
        for filter in 0..filters {
            // SAFETY: the caller has these weights, a word for each four, and a correction for each filter.
            unsafe {
                let weight = *source.from([filter, channel], 1).address.cast::<i8>();
                (*target.add(channel / 4 * pitch + filter))[channel % 4] = weight;
                *corrections.add(filter) =
                    (*corrections.add(filter)).wrapping_sub(128 * i32::from(weight));
            }
        }
    }
}
