//! What is typed into the key browser's search: a glob, or a key's name as the page shows it.

pub struct Pattern {
    pub glob: Vec<u8>,
    /// The keys that the text could be the name of. A name such as `a[1]` does not match itself as a glob.
    pub names: [Vec<u8>; 2],
}

/// The bytes that `xff` or `u{202e}` stands for after a backslash, and the text that follows.
fn escape(text: &str) -> Option<(Vec<u8>, &str)> {
    if let Some(digits) = text.strip_prefix('x') {
        let (digits, rest) = digits.split_at_checked(2)?;
        return Some((hex::decode(digits).ok()?, rest));
    }
    let (digits, rest) = text.strip_prefix("u{")?.split_once('}')?;
    Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?.to_string().into(), rest))
}

impl Pattern {
    pub fn read(text: &str) -> Self {
        let (mut glob, mut shown, mut rest) = (Vec::new(), Vec::new(), text);
        while let Some((plain, after)) = rest.split_once('\\') {
            let next = after.split_at(after.chars().next().map_or(0, char::len_utf8));
            let (literal, after) = escape(after).unwrap_or((next.0.into(), next.1));
            glob.extend(plain.bytes().chain(literal.iter().flat_map(|&byte| [b'\\', byte])));
            shown.extend(plain.bytes().chain(literal));
            rest = after;
        }
        glob.extend(rest.bytes());
        shown.extend(rest.bytes());
        // That is how the page shows the empty name.
        if text == r#""""# {
            shown.clear();
        }
        Self { glob, names: [shown, text.into()] }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_stand_for_their_bytes_and_never_for_wildcards() {
        for (text, glob, name) in [
            (r"user:*", &br"user:*"[..], &b"user:*"[..]),
            (r"a\xff\x2a?", b"a\\\xff\\*?", b"a\xff*?"),
            (r"\\xff\*", br"\\xff\*", br"\xff*"),
            (r"\u{e9}\xg\u{d800}", b"\\\xc3\\\xa9\\xg\\u{d800}", "éxgu{d800}".as_bytes()),
            (r"\x中", "\\x中".as_bytes(), "x中".as_bytes()),
        ] {
            let pattern = Pattern::read(text);
            assert_eq!((&pattern.glob[..], &pattern.names[0][..]), (glob, name), "{text}");
        }
    }
}
