//! Between tests on values, bitmaps and lists of rows.

use arrow::buffer::BooleanBuffer;

/// Tests each value, in a loop that the compiler can turn into vector instructions.
#[inline]
pub(crate) fn pack<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> BooleanBuffer {
    #[inline(always)]
    fn words<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> Vec<u64> {
        let (chunks, rest) = values.as_chunks::<64>();
        let mut words = vec![0; chunks.len() + 1];
        for (word, chunk) in words.iter_mut().zip(chunks) {
            for (bit, value) in chunk.iter().enumerate() {
                *word |= u64::from(test(*value)) << bit;
            }
        }
        rest.iter()
            .enumerate()
            .for_each(|(bit, value)| words[chunks.len()] |= u64::from(test(*value)) << bit);
        words
    }
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn wide<T: Copy>(values: &[T], test: impl Fn(T) -> bool) -> Vec<u64> {
            words(values, test)
        }
        // SAFETY: the processor has AVX2.
        return BooleanBuffer::new(unsafe { wide(values, test) }.into(), 0, values.len());
    }
    BooleanBuffer::new(words(values, test).into(), 0, values.len())
}

/// The positions of the set bits, plus `offset`.
pub(crate) fn set_rows(bits: &BooleanBuffer, offset: usize) -> Vec<u32> {
    const STRIDE: usize = 8;
    let count = bits.count_set_bits();
    let mut rows = vec![0; count + STRIDE];
    let mut filled = 0;
    for (index, mut word) in bits.bit_chunks().iter_padded().enumerate() {
        let (base, end) = ((offset + index * 64) as u32, filled + word.count_ones() as usize);
        // Whole strides, overshooting, so that the branch is taken once in eight bits.
        while word != 0 {
            for row in &mut rows[filled..filled + STRIDE] {
                *row = base + word.trailing_zeros();
                word &= word.wrapping_sub(1);
            }
            filled += STRIDE;
        }
        filled = end;
    }
    rows.truncate(count);
    rows
}
