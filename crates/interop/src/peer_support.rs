//! Which random writes only some releases of Redis and Valkey can take.

fn has(words: &[Vec<u8>], names: &[&str]) -> bool {
    words.iter().any(|word| names.iter().any(|name| word.eq_ignore_ascii_case(name.as_bytes())))
}

/// The writes that cost other peers a full sync, since no older commands do the same.
pub fn is_only_for_redis_8(words: &[Vec<u8>]) -> bool {
    has(&words[..1], &["XNACK"]) || has(&words[..1], &["XADD", "XTRIM"]) && has(words, &["ACKED"])
}

/// The writes with an error among their replies. Redis passes them on, and its replica takes that error for a fault.
pub fn fails_in_part(words: &[Vec<u8>]) -> bool {
    has(&words[..1], &["CMS.INCRBY"]) && has(words, &["4294967294", "4294967296"])
        || has(&words[..1], &["TOPK.INCRBY"]) && has(words, &["-1", "x", "100001"])
}

pub fn expires_fields(words: &[Vec<u8>]) -> bool {
    has(&words[..1], &["HEXPIRE", "HPEXPIRE", "HEXPIREAT", "HPEXPIREAT"])
        || has(&words[..1], &["HSETEX", "HGETEX"]) && has(words, &["EX", "PX", "EXAT", "PXAT"])
}
