//! The numbers in a FlexBuffers map, which is how custom operators store their options.

use super::flatbuffer::bytes_at;
use crate::Fault;

const MAP: u8 = 9;

/// A map's values lie side by side, each `width` bytes, and then a byte for each one's type.
/// Before them are an offset to the keys, the keys' width, and the length.
pub struct Map<'a> {
    bytes: &'a [u8],
    start: usize,
    width: usize,
}

impl<'a> Map<'a> {
    /// The buffer ends with an offset to its root, the root's type, and the offset's width.
    pub fn root(bytes: &'a [u8]) -> Result<Self, Fault> {
        let Some((rest, &[kind, width])) = bytes
            .split_last_chunk()
            .filter(|(_, [kind, _])| kind >> 2 == MAP)
        else {
            return Err(Fault::Damaged(
                "a custom operator's options are not a map".into(),
            ));
        };
        let width = usize::from(width);
        let start = follow(bytes, rest.len().wrapping_sub(width), width)?;
        Ok(Self {
            bytes,
            start,
            width: 1 << (kind & 3),
        })
    }

    /// The integer, float or boolean with this key, if there is one.
    pub fn number(&self, key: &str) -> Result<Option<f64>, Fault> {
        let &Self {
            bytes,
            start,
            width,
        } = self;
        let before = |fields: usize| start.wrapping_sub(fields * width);
        let (keys, key_width) = (
            follow(bytes, before(3), width)?,
            unsigned(bytes, before(2), width)? as usize,
        );
        let length = (unsigned(bytes, before(1), width)? as usize).min(bytes.len());
        let terminated = [key.as_bytes(), &[0]].concat();
        for index in 0..length {
            let name = follow(
                bytes,
                keys.saturating_add(index.saturating_mul(key_width)),
                key_width,
            )?;
            if bytes
                .get(name..)
                .is_some_and(|name| name.starts_with(&terminated))
            {
                let (bits, unused) = (
                    unsigned(bytes, start + index * width, width)?,
                    64 - 8 * width,
                );
                return Ok(
                    match (
                        bytes_at(bytes, start + length * width + index, 1)?[0] >> 2,
                        width,
                    ) {
                        (1, _) => Some(((bits << unused) as i64 >> unused) as f64),
                        (2 | 26, _) => Some(bits as f64),
                        (3, 4) => Some(f32::from_bits(bits as u32).into()),
                        (3, 8) => Some(f64::from_bits(bits)),
                        _ => None,
                    },
                );
            }
        }
        Ok(None)
    }
}

fn unsigned(bytes: &[u8], position: usize, width: usize) -> Result<u64, Fault> {
    let field = bytes_at(bytes, position, width)?;
    Ok(field
        .iter()
        .rfold(0, |value, &byte| value << 8 | u64::from(byte)))
}

/// Offsets lead backwards.
fn follow(bytes: &[u8], position: usize, width: usize) -> Result<usize, Fault> {
    Ok(position.wrapping_sub(unsigned(bytes, position, width)? as usize))
}
