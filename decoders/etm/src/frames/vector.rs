//! Copies the data of frames that hold no id, which is most of them, with vector instructions.

#![allow(unsafe_code)]

use super::{CONTENT, FRAME, ID_BITS, SPREAD};

/// Copies frames up to the first that holds an id, and returns their number. The output must have
/// room for whole frames, although only their content counts.
pub type CopyPlain = fn(&[[u8; FRAME]], &mut [u8]) -> usize;

/// The fastest way that this processor has.
pub fn best() -> CopyPlain {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the processor has AVX2.
        return |frames, out| unsafe { avx2(frames, out) };
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("neon") {
        // SAFETY: the processor has NEON.
        return |frames, out| unsafe { neon(frames, out) };
    }
    portable
}

fn portable(frames: &[[u8; FRAME]], out: &mut [u8]) -> usize {
    for (index, frame) in frames.iter().enumerate() {
        let bits = u128::from_le_bytes(*frame);
        if bits & ID_BITS != 0 {
            return index;
        }
        let data = bits | SPREAD[usize::from(frame[CONTENT])];
        out[index * CONTENT..][..FRAME].copy_from_slice(&data.to_le_bytes());
    }
    frames.len()
}

/// In each even byte, the bit of the flags that belongs to it.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
const FLAG_BITS: u128 = 0x0080_0040_0020_0010_0008_0004_0002_0001;

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn avx2(frames: &[[u8; FRAME]], out: &mut [u8]) -> usize {
    use std::arch::x86_64::*;
    let twice =
        |bits: u128| _mm256_broadcastsi128_si256(_mm_set_epi64x((bits >> 64) as i64, bits as i64));
    let (id_bits, flag_bits) = (twice(ID_BITS), twice(FLAG_BITS));
    let mut done = 0;
    for pair in frames.as_chunks::<2>().0 {
        // SAFETY: a pair of frames has the 32 bytes that are loaded.
        let bytes = unsafe { _mm256_loadu_si256(pair.as_ptr().cast()) };
        if _mm256_testz_si256(bytes, id_bits) == 0 {
            break;
        }
        let flags = _mm256_shuffle_epi8(bytes, _mm256_set1_epi8(CONTENT as i8));
        let low_bits = _mm256_min_epu8(_mm256_and_si256(flags, flag_bits), id_bits);
        let data = _mm256_or_si256(bytes, low_bits);
        let out = &mut out[done * CONTENT..][..CONTENT + FRAME];
        // SAFETY: both stores of 16 bytes lie within `out`.
        unsafe {
            _mm_storeu_si128(out.as_mut_ptr().cast(), _mm256_castsi256_si128(data));
            _mm_storeu_si128(out[CONTENT..].as_mut_ptr().cast(), _mm256_extracti128_si256(data, 1));
        }
        done += 2;
    }
    done + portable(&frames[done..], &mut out[done * CONTENT..])
}

#[cfg(target_arch = "aarch64")]
#[target_feature(enable = "neon")]
fn neon(frames: &[[u8; FRAME]], out: &mut [u8]) -> usize {
    use std::arch::aarch64::*;
    let load = |bits: u128| vcombine_u8(vcreate_u8(bits as u64), vcreate_u8((bits >> 64) as u64));
    let (id_bits, flag_bits) = (load(ID_BITS), load(FLAG_BITS));
    for (index, frame) in frames.iter().enumerate() {
        // SAFETY: a frame has the 16 bytes that are loaded.
        let bytes = unsafe { vld1q_u8(frame.as_ptr()) };
        if vmaxvq_u32(vreinterpretq_u32_u8(vandq_u8(bytes, id_bits))) != 0 {
            return index;
        }
        let low_bits = vminq_u8(vandq_u8(vdupq_laneq_u8(bytes, 15), flag_bits), id_bits);
        let out = &mut out[index * CONTENT..][..FRAME];
        // SAFETY: `out` has the 16 bytes that are stored.
        unsafe { vst1q_u8(out.as_mut_ptr(), vorrq_u8(bytes, low_bits)) };
    }
    frames.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_gives_the_same_bytes() {
        let mut random = fastrand::Rng::with_seed(1);
        for (count, with_id) in (0..40).flat_map(|count| (0..=count).map(move |at| (count, at))) {
            let mut frames: Vec<_> = (0..count).map(|_| random.u128(..) & !ID_BITS).collect();
            if let Some(frame) = frames.get_mut(with_id) {
                *frame |= 1 << (16 * random.u32(..8));
            }
            let frames: Vec<_> = frames.into_iter().map(u128::to_le_bytes).collect();
            let expected: Vec<u8> = (0..with_id * CONTENT)
                .map(|index| (frames[index / CONTENT], index % CONTENT))
                .map(|(frame, at)| {
                    frame[at] | if at % 2 == 0 { frame[15] >> (at / 2) & 1 } else { 0 }
                })
                .collect();
            for copy in [best(), portable] {
                let mut out = vec![0; count * FRAME];
                assert_eq!(copy(&frames, &mut out), with_id);
                assert_eq!(out[..expected.len()], expected);
            }
        }
    }
}
