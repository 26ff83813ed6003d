//! The POSIX `lrand48` generator.

pub struct Rand48(u64);

impl Default for Rand48 {
    fn default() -> Self {
        Self::with_seed(fastrand::u32(..))
    }
}

impl Rand48 {
    pub fn with_seed(seed: u32) -> Self {
        Self(u64::from(seed) << 16 | 0x330E)
    }

    /// A number in `[0, 1)`.
    pub fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(0x5_DEEC_E66D).wrapping_add(0xB) & ((1 << 48) - 1);
        f64::from((self.0 >> 17) as i32 % i32::MAX) / f64::from(i32::MAX)
    }
}
