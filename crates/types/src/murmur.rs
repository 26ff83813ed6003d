//! Austin Appleby's MurmurHash2, by which Redis's probabilistic types place their items. Words are little-endian.

/// MurmurHash64A.
#[inline]
pub fn murmur_64a(bytes: &[u8], seed: u64) -> u64 {
    let multiply = |word: u64| word.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |word: u64| word ^ word >> 47;
    let (words, tail) = bytes.as_chunks();
    let mut hash = words.iter().fold(seed ^ multiply(bytes.len() as u64), |hash, &word| {
        multiply(hash ^ multiply(fold(multiply(u64::from_le_bytes(word)))))
    });
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)));
    }
    fold(multiply(fold(hash)))
}

/// The original MurmurHash2.
#[inline]
pub fn murmur_32(bytes: &[u8], seed: u32) -> u32 {
    let multiply = |word: u32| word.wrapping_mul(0x5bd1_e995);
    let (words, tail) = bytes.as_chunks();
    let mut hash = seed ^ bytes.len() as u32;
    for &word in words {
        let word = multiply(u32::from_le_bytes(word));
        hash = multiply(hash) ^ multiply(word ^ word >> 24);
    }
    if !tail.is_empty() {
        hash = multiply(hash ^ tail.iter().rfold(0, |word, &byte| word << 8 | u32::from(byte)));
    }
    hash = multiply(hash ^ hash >> 13);
    hash ^ hash >> 15
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SMHasher's check: keys of 0 to 255 bytes are hashed under falling seeds, and then their hashes together.
    fn verification<const N: usize>(hash: impl Fn(&[u8], u32) -> [u8; N]) -> u32 {
        let key: Vec<u8> = (0..=255).collect();
        let hashes: Vec<u8> = (0..256).flat_map(|len| hash(&key[..len], 256 - len as u32)).collect();
        u32::from_le_bytes(*hash(&hashes, 0).first_chunk().unwrap())
    }

    #[test]
    fn both_give_the_published_verification_values() {
        assert_eq!(verification(|key, seed| murmur_32(key, seed).to_le_bytes()), 0x2786_4c1e);
        assert_eq!(verification(|key, seed| murmur_64a(key, seed.into()).to_le_bytes()), 0x1f0d_3804);
    }
}
