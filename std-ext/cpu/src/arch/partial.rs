//! Loads and stores of the first few lanes of a vector, which touch no memory beyond them.

use fearless_simd::prelude::*;
#[cfg(target_arch = "x86_64")]
use std::arch::x86_64::*;
use std::mem::transmute_copy;

/// The first lanes of a vector `V` of floats.
#[derive(Clone, Copy)]
pub struct Part {
    bytes: usize,
    /// AVX-512's form: a bit for every four bytes.
    #[cfg(target_arch = "x86_64")]
    mask: u16,
}

impl Part {
    /// As many of `count` lanes as the vector has.
    #[inline(always)]
    pub fn of<S: Simd, V: SimdFloat<S>>(count: usize) -> Self {
        let bytes = count.min(V::LEN) * size_of::<V::Element>();
        Self {
            bytes,
            #[cfg(target_arch = "x86_64")]
            mask: ((1u32 << (bytes / 4)) - 1) as u16,
        }
    }

    /// The other lanes are zero.
    #[inline(always)]
    pub unsafe fn load<S: Simd, V: SimdFloat<S>>(self, simd: S, source: *const V::Element) -> V {
        // SAFETY: the caller has the part there, and a vector's size tells its instruction set.
        unsafe {
            match size_of::<V::Array>() {
                #[cfg(target_arch = "x86_64")]
                64 => V::load_array(
                    simd,
                    transmute_copy(&_mm512_maskz_loadu_ps(self.mask, source.cast())),
                ),
                whole if whole == self.bytes => super::load(simd, source),
                #[cfg(target_arch = "x86_64")]
                32 => V::load_array(
                    simd,
                    transmute_copy(&_mm256_maskload_ps(source.cast(), self.words())),
                ),
                _ => V::load_array(
                    simd,
                    transmute_copy(&[0, 1, 2, 3].map(|word| {
                        if 4 * word < self.bytes {
                            source.cast::<u32>().add(word).read_unaligned()
                        } else {
                            0
                        }
                    })),
                ),
            }
        }
    }

    #[inline(always)]
    pub unsafe fn store<S: Simd, V: SimdFloat<S>>(self, vector: V, target: *mut V::Element) {
        // SAFETY: as for `load`.
        unsafe {
            match size_of::<V::Array>() {
                whole if whole == self.bytes => super::store(vector, target),
                #[cfg(target_arch = "x86_64")]
                64 => _mm512_mask_storeu_ps(
                    target.cast(),
                    self.mask,
                    transmute_copy(&vector.to_array()),
                ),
                #[cfg(target_arch = "x86_64")]
                32 => _mm256_maskstore_ps(
                    target.cast(),
                    self.words(),
                    transmute_copy(&vector.to_array()),
                ),
                _ => {
                    let words: [u32; 4] = transmute_copy(&vector.to_array());
                    (0..3)
                        .filter(|word| 4 * word < self.bytes)
                        .for_each(|word| {
                            target.cast::<u32>().add(word).write_unaligned(words[word])
                        });
                }
            }
        }
    }

    /// The part's lanes of `vector`, and the rest of `other`.
    #[inline(always)]
    pub fn or<S: Simd, V: SimdFloat<S>>(self, simd: S, vector: V, other: V) -> V {
        V::Mask::from_bitmask(simd, (1 << (self.bytes / size_of::<V::Element>())) - 1)
            .select(vector, other)
    }

    /// AVX2's form of the mask.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    unsafe fn words(self) -> __m256i {
        // SAFETY: the caller has AVX2.
        unsafe {
            _mm256_cmpgt_epi32(
                _mm256_set1_epi32(self.bytes as i32),
                _mm256_setr_epi32(0, 4, 8, 12, 16, 20, 24, 28),
            )
        }
    }

    /// Vector `index` of a row of `N`, of which this is the last one's part.
    #[inline(always)]
    pub unsafe fn load_of<S: Simd, V: SimdFloat<S>, const N: usize>(
        self,
        simd: S,
        row: *const V::Element,
        index: usize,
    ) -> V {
        // SAFETY: the caller has the row there.
        unsafe {
            if index + 1 < N {
                super::load(simd, row.add(index * V::LEN))
            } else {
                self.load(simd, row.add(index * V::LEN))
            }
        }
    }

    /// Stores a row of vectors, and of the last only this part.
    #[inline(always)]
    pub unsafe fn store_row<S: Simd, V: SimdFloat<S>, const N: usize>(
        self,
        vectors: &[V; N],
        row: *mut V::Element,
    ) {
        for (index, &vector) in vectors.iter().enumerate() {
            // SAFETY: the caller has room for the row.
            unsafe {
                if index + 1 < N {
                    super::store(vector, row.add(index * V::LEN))
                } else {
                    self.store(vector, row.add(index * V::LEN))
                }
            }
        }
    }
}
