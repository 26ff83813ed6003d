//! The first line of a script or a library: `#!lua flags=no-writes` or `#!lua name=mylib`.

use ruddle_text::split_words;

use crate::LoadError;

bitflags::bitflags! {
    /// What a script or a function declares about itself.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u8 {
        const NO_WRITES = 1;
        const ALLOW_OOM = 1 << 1;
        const ALLOW_STALE = 1 << 2;
        const NO_CLUSTER = 1 << 3;
        const ALLOW_CROSS_SLOT_KEYS = 1 << 4;
    }
}

const FLAG_WORDS: [(Flags, &str); 5] = [
    (Flags::NO_WRITES, "no-writes"),
    (Flags::ALLOW_OOM, "allow-oom"),
    (Flags::ALLOW_STALE, "allow-stale"),
    (Flags::NO_CLUSTER, "no-cluster"),
    (Flags::ALLOW_CROSS_SLOT_KEYS, "allow-cross-slot-keys"),
];

impl Flags {
    pub(crate) fn from_word(word: &[u8]) -> Option<Self> {
        FLAG_WORDS.iter().find(|(_, known)| known.as_bytes() == word).map(|&(flag, _)| flag)
    }

    /// The flags of a script that has a valid shebang.
    pub fn declared_by(source: &[u8]) -> Option<Self> {
        parse_script(source).ok()?.0
    }

    /// The flags as scripts spell them.
    pub fn words(self) -> impl Iterator<Item = &'static str> {
        FLAG_WORDS.iter().filter(move |(flag, _)| self.contains(*flag)).map(|&(_, word)| word)
    }
}

/// Whether a script or a library promises to touch only the keys that it is given. The promise is a comment, on the first
/// line after any shebang, since Redis would refuse a flag that it does not know.
pub(crate) fn keeps_to_its_keys(code: &[u8]) -> bool {
    let line = code.strip_prefix(b"\n").unwrap_or(code).split(|&byte| byte == b'\n').next();
    line.is_some_and(|line| line.trim_ascii() == b"--!declared-keys-only")
}

/// The code keeps the line break, so that its line numbers are those of the whole text.
fn split_first_line(source: &[u8]) -> Option<(&[u8], &[u8])> {
    memchr::memchr(b'\n', source).map(|end| source.split_at(end))
}

/// The flags of a script, if it has a shebang, and its code.
pub(crate) fn parse_script(source: &[u8]) -> Result<(Option<Flags>, &[u8]), LoadError> {
    if !source.starts_with(b"#!") {
        return Ok((None, source));
    }
    let (line, code) = split_first_line(source).ok_or_else(|| LoadError::new("Invalid script shebang"))?;
    let words = split_words(line).map_err(|_| LoadError::new("Invalid engine in script shebang"))?;
    if words[0] != b"#!lua" {
        return Err(LoadError::quoting("Unexpected engine in script shebang: ", &words[0]));
    }
    let mut flags = Flags::empty();
    for option in &words[1..] {
        let list =
            option.strip_prefix(b"flags=").ok_or_else(|| LoadError::quoting("Unknown lua shebang option: ", option))?;
        for word in list.split(|&byte| byte == b',').filter(|_| !list.is_empty()) {
            flags |= Flags::from_word(word)
                .ok_or_else(|| LoadError::quoting("Unexpected flag in script shebang: ", word))?;
        }
    }
    Ok((Some(flags), code))
}

/// The name of a library, and its code.
pub(crate) fn parse_library(source: &[u8]) -> Result<(String, &[u8]), LoadError> {
    if !source.starts_with(b"#!") {
        return Err(LoadError::new("Missing library metadata"));
    }
    let invalid = || LoadError::new("Invalid library metadata");
    let (line, code) = split_first_line(source).ok_or_else(invalid)?;
    let words = split_words(line).map_err(|_| invalid())?;
    let mut name = None;
    for word in &words[1..] {
        let Some((_, value)) = word.split_at_checked(5).filter(|(key, _)| key.eq_ignore_ascii_case(b"name=")) else {
            return Err(LoadError::quoting("Invalid metadata value given: ", word));
        };
        if name.replace(value).is_some() {
            return Err(LoadError::new("Invalid metadata value, name argument was given multiple times"));
        }
    }
    let name = name.ok_or_else(|| LoadError::new("Library name was not given"))?;
    let name = checked_name(name).map_err(LoadError::new)?;
    let engine = &words[0][2..];
    if !engine.eq_ignore_ascii_case(b"lua") {
        return Err(LoadError::new(format!("Engine '{}' not found", String::from_utf8_lossy(engine))));
    }
    Ok((name, code))
}

/// The name of a library or a function.
pub(crate) fn checked_name(name: &[u8]) -> Result<String, &'static str> {
    if name.is_empty() || !name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_') {
        return Err(
            "Library names can only contain letters, numbers, or underscores(_) and must be at least one character long",
        );
    }
    Ok(String::from_utf8_lossy(name).into_owned())
}
