//! Defines the kernel programs' histograms, and the schemes that map a value to a bin.

use bytemuck::{Pod, Zeroable};

/// Bins in a histogram. The last one takes whatever lies beyond the others.
pub const BINS: usize = 160;
const OVERFLOW: usize = BINS - 1;

/// A way to cut the values of a histogram into [`BINS`] bins.
pub trait Scheme {
    /// The bin of `value`, below [`BINS`].
    fn bin(&self, value: u64) -> usize;

    /// The lower edge of a bin, which is also the upper edge of the bin before it.
    fn lower_edge(&self, bin: usize) -> u64;

    /// The upper edge of a bin. The overflow bin has none.
    fn upper_edge(&self, bin: usize) -> Option<u64> {
        (bin < OVERFLOW).then(|| self.lower_edge(bin + 1))
    }
}

/// Edges at 2^(k/4), upper edge included. Bin 0 holds zeros, and bin k + 1 ends at 2^(k/4).
#[derive(Clone, Copy, Debug)]
pub struct Exponential;

impl Exponential {
    /// 2^(62 + j/4), rounded down: the edges of one octave, scaled to leave the sign bit free.
    const EDGES: [u64; 4] = [1 << 62, 0x4c1b_f828_c6dc_54b7, 0x5a82_7999_fcef_3242, 0x6ba2_7e65_6b4e_b57a];
}

impl Scheme for Exponential {
    /// Compares by subtraction: a mispredicted branch would cost more than the whole function.
    #[inline(always)]
    fn bin(&self, value: u64) -> usize {
        let value = value.min(1 << 40);
        let octave = (value | 1).ilog2();
        let scaled = value << (62 - octave);
        let above = |edge: u64| edge.wrapping_sub(scaled) >> 63;
        let [a, b, c, d] = Self::EDGES;
        let bin = (scaled >> 62) + 4 * u64::from(octave) + above(a) + above(b) + above(c) + above(d);
        (bin as usize).min(OVERFLOW)
    }

    fn lower_edge(&self, bin: usize) -> u64 {
        bin.checked_sub(2).map_or(0, |k| Self::EDGES[k % 4] >> (62 - k / 4))
    }
}

/// Bins of equal width, lower edge included.
#[derive(Clone, Copy, Debug)]
pub struct Linear {
    /// From 1 to [`Linear::MAX_WIDTH`].
    pub width: u64,
}

impl Linear {
    /// The widest bin that is accepted, which keeps every edge exact in a JSON number.
    pub const MAX_WIDTH: u64 = 1_000_000_000_000;
}

impl Scheme for Linear {
    #[inline(always)]
    fn bin(&self, value: u64) -> usize {
        value.checked_div(self.width).map_or(OVERFLOW, |bin| (bin as usize).min(OVERFLOW))
    }

    fn lower_edge(&self, bin: usize) -> u64 {
        self.width * bin as u64
    }
}

/// A histogram that only grows. Its count is the sum of its bins, because a copy can tear.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Histogram {
    /// The sum of all samples.
    pub sum: u64,
    /// The largest sample.
    pub max: u64,
    /// Samples per bin. They wrap, and the reader subtracts.
    pub bins: [u32; BINS],
}

/// A value with its bin, so that the bin is calculated once for several histograms.
#[derive(Clone, Copy)]
pub struct Sample {
    value: u64,
    bin: usize,
}

impl Sample {
    /// Finds the bin of `value`.
    #[inline(always)]
    pub fn new(value: u64, scheme: &impl Scheme) -> Self {
        Self { value, bin: scheme.bin(value) }
    }

    /// The bin that it goes to.
    #[inline(always)]
    pub fn bin(self) -> u8 {
        self.bin as u8
    }
}

impl Histogram {
    /// Adds one sample.
    #[inline(always)]
    pub fn add(&mut self, Sample { value, bin }: Sample) {
        self.sum = self.sum.wrapping_add(value);
        if value > self.max {
            self.max = value;
        }
        if let Some(count) = self.bins.get_mut(bin) {
            *count = count.wrapping_add(1);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The least k with value^4 <= 2^k, in exact arithmetic.
    fn quarter_octaves(value: u32) -> usize {
        (u128::BITS - (u128::from(value).pow(4) - 1).leading_zeros()) as usize
    }

    #[test]
    fn an_exponential_bin_includes_its_upper_edge_only() {
        assert_eq!(Exponential.bin(0), 0);
        for bin in 1..OVERFLOW {
            let (lower, upper) = (Exponential.lower_edge(bin), Exponential.upper_edge(bin).unwrap());
            assert_eq!(upper, 2f64.powf((bin - 1) as f64 / 4.0) as u64);
            if lower < upper {
                assert_eq!([Exponential.bin(lower + 1), Exponential.bin(upper)], [bin; 2]);
            }
            assert!(Exponential.bin(upper + 1) > bin);
        }
        assert_eq!(Exponential.bin(u64::MAX), OVERFLOW);
    }

    #[test]
    fn a_linear_bin_includes_its_lower_edge_only() {
        let scheme = Linear { width: 50_000 };
        assert_eq!([999_999, 1_000_000, 1_049_999, 1_050_000].map(|v| scheme.bin(v)), [19, 20, 20, 21]);
        assert_eq!((scheme.lower_edge(20), scheme.upper_edge(20)), (1_000_000, Some(1_050_000)));
        assert_eq!(scheme.upper_edge(scheme.bin(u64::MAX)), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn exponential_bins_match_exact_arithmetic(value in 1..u32::MAX, shift in 0..32u32) {
            let value = (value >> shift).max(1);
            prop_assert_eq!(Exponential.bin(value.into()), quarter_octaves(value) + 1);
        }
    }
}
