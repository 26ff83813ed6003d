//! The compression of Facebook's Gorilla, with the widths that Redis gives it. Bits are filled from the lowest on.
//!
//! A sample is coded against the one before it. First comes the change in the step between their times:
//!
//! ```text
//! 0   the same step        10, 110, 1110, 11110, 111110, 111111   a signed change of 5, 8, 11, 15, 32 or 64 bits
//! ```
//!
//! Then comes the XOR of their values, of which only a *window* is stored, with zeros on both sides:
//!
//! ```text
//! 0   the same value       10   the window of the last XOR         11   5 bits of leading zeros and 6 of the width
//!                                                                       less one, which make a new window
//! ```

use crate::sample::Sample;

const STEP_WIDTHS: [u32; 7] = [0, 5, 8, 11, 15, 32, 64];
const WIDEST_STEP: u32 = 6;
const WINDOW_HEADER: u32 = 11;

/// What the next sample is coded against.
#[derive(Clone, Copy, Debug)]
pub struct State {
    pub time: u64,
    pub step: u64,
    pub value: u64,
    /// The zeros on either side of the window.
    pub leading: u8,
    pub trailing: u8,
}

/// The bits of one sample, in pieces of up to 64, each with its width.
pub struct Code([(u64, u32); 4]);

#[inline]
fn low_bits(width: u32) -> u64 {
    u64::MAX.unbounded_shr(64 - width)
}

impl State {
    pub fn at(first: Sample) -> Self {
        Self { time: first.time, step: 0, value: first.value.to_bits(), leading: 32, trailing: 32 }
    }

    #[inline]
    pub fn sample(&self) -> Sample {
        Sample { time: self.time, value: f64::from_bits(self.value) }
    }

    /// Moves on to a later sample, and returns its bits.
    #[inline]
    pub fn encode(&mut self, sample: Sample) -> Code {
        let step = sample.time - self.time;
        let [step_tag, change] = code_of_change(step.wrapping_sub(self.step) as i64);
        let [value_tag, window] = self.code_of_xor(self.value ^ sample.value.to_bits());
        (self.time, self.step, self.value) = (sample.time, step, sample.value.to_bits());
        Code([step_tag, change, value_tag, window])
    }

    #[inline]
    fn code_of_xor(&mut self, xor: u64) -> [(u64, u32); 2] {
        if xor == 0 {
            return [(0, 1), (0, 0)];
        }
        let (leading, trailing) = (xor.leading_zeros().min(31), xor.trailing_zeros());
        let (width, last_width) = (64 - leading - trailing, u32::from(64 - self.leading - self.trailing));
        if leading >= self.leading.into() && trailing >= self.trailing.into() && last_width < width + WINDOW_HEADER {
            return [(0b01, 2), (xor >> self.trailing, last_width)];
        }
        (self.leading, self.trailing) = (leading as u8, trailing as u8);
        [((0b11 | leading << 2 | (width - 1) << 7).into(), 2 + WINDOW_HEADER), (xor >> trailing, width)]
    }
}

#[inline]
fn code_of_change(change: i64) -> [(u64, u32); 2] {
    if change == 0 {
        return [(0, 1), (0, 0)];
    }
    let needed = 65 - (change ^ change >> 63).leading_zeros();
    let ones = STEP_WIDTHS.iter().take_while(|&&width| width < needed).count() as u32;
    let width = STEP_WIDTHS[ones as usize];
    [(low_bits(ones), WIDEST_STEP.min(ones + 1)), (change as u64 & low_bits(width), width)]
}

impl Code {
    #[inline]
    pub fn width(&self) -> u32 {
        self.0.iter().map(|piece| piece.1).sum()
    }

    /// Writes from bit `position` on, where there must be room, and only zeros.
    #[inline]
    pub fn write(&self, bytes: &mut [u8], mut position: usize) {
        for (bits, width) in self.0 {
            if bits != 0 {
                let (rest, shifted) = (&mut bytes[position / 8..], u128::from(bits) << (position % 8));
                match rest.first_chunk_mut() {
                    Some(word) => *word = (u128::from_le_bytes(*word) | shifted).to_le_bytes(),
                    None => rest.iter_mut().zip(shifted.to_le_bytes()).for_each(|(byte, bits)| *byte |= bits),
                }
            }
            position += width as usize;
        }
    }
}

/// Takes any bytes without a panic, since loading a chunk checks it by decoding it.
#[derive(Clone, Copy)]
pub struct Decoder<'a> {
    bytes: &'a [u8],
    pub position: usize,
    time: u64,
    step: u64,
    value: u64,
    width: u32,
    trailing: u32,
    mask: u64,
}

/// The next `N` bytes, with zeros past the end.
#[inline(always)]
fn bytes_at<const N: usize>(bytes: &[u8], index: usize) -> [u8; N] {
    #[cold]
    fn padded<const N: usize>(bytes: &[u8], index: usize) -> [u8; N] {
        std::array::from_fn(|offset| bytes.get(index + offset).copied().unwrap_or(0))
    }
    match bytes.get(index..index + N) {
        Some(whole) => whole.try_into().expect("the length is N"),
        None => padded(bytes, index),
    }
}

impl<'a> Decoder<'a> {
    pub fn new(bytes: &'a [u8], first: Sample) -> Self {
        let (time, value) = (first.time, first.value.to_bits());
        Self { bytes, position: 0, time, step: 0, value, width: 0, trailing: 32, mask: 0 }
    }

    /// The state after the last sample, unless its window does not fit a value.
    pub fn state(&self) -> Option<State> {
        let leading = 64u32.checked_sub(self.width)?.checked_sub(self.trailing)? as u8;
        Some(State { time: self.time, step: self.step, value: self.value, leading, trailing: self.trailing as u8 })
    }

    /// At least the next 57 bits, which hold all of a sample's tags unless its step has 64 bits.
    #[inline(always)]
    fn peek(&self) -> u64 {
        u64::from_le_bytes(bytes_at(self.bytes, self.position / 8)) >> (self.position % 8)
    }

    #[inline(always)]
    fn peek_64(&self) -> u64 {
        (u128::from_le_bytes(bytes_at(self.bytes, self.position / 8)) >> (self.position % 8)) as u64
    }

    pub fn fill(&mut self, samples: &mut [Sample]) {
        // A copy lives in registers.
        let mut decoder = *self;
        samples.fill_with(|| decoder.next());
        *self = decoder;
    }

    #[inline(always)]
    fn next(&mut self) -> Sample {
        let mut bits = self.peek();
        if bits & 1 == 0 {
            bits >>= 1;
            self.position += 1;
        } else if let ones @ ..WIDEST_STEP = bits.trailing_ones() {
            let width = STEP_WIDTHS[ones as usize];
            let used = ones + 1 + width;
            self.step = self.step.wrapping_add_signed((bits << (64 - used)) as i64 >> (64 - width));
            bits >>= used;
            self.position += used as usize;
        } else {
            self.position += WIDEST_STEP as usize;
            self.step = self.step.wrapping_add(self.peek_64());
            self.position += 64;
            bits = self.peek();
        }
        self.time = self.time.wrapping_add(self.step);

        if bits & 1 == 0 {
            self.position += 1;
        } else {
            self.position += 2;
            if bits & 2 != 0 {
                self.width = (bits >> 7) as u32 % 64 + 1;
                self.trailing = (64 - self.width).wrapping_sub((bits >> 2) as u32 % 32);
                self.mask = u64::MAX >> (64 - self.width);
                self.position += WINDOW_HEADER as usize;
            }
            self.value ^= (self.peek_64() & self.mask).wrapping_shl(self.trailing);
            self.position += self.width as usize;
        }
        Sample { time: self.time, value: f64::from_bits(self.value) }
    }
}
