//! Which random writes only some releases of Redis and Valkey can take.

fn has(words: &[Vec<u8>], names: &[&str]) -> bool {
    words.iter().any(|word| names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes())))
}

/// The writes that cost other peers a full sync, since no older commands do the same.
pub fn is_only_for_redis_8(words: &[Vec<u8>]) -> bool {
    has(&words[..1], &["XNACK"]) || has(&words[..1], &["XADD", "XTRIM"]) && has(words, &["ACKED"])
}

pub fn expires_fields(words: &[Vec<u8>]) -> bool {
    has(&words[..1], &["HEXPIRE", "HPEXPIRE", "HEXPIREAT", "HPEXPIREAT"])
        || has(&words[..1], &["HSETEX", "HGETEX"]) && has(words, &["EX", "PX", "EXAT", "PXAT"])
}
