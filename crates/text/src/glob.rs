//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^abc]`, and `\` to take the next byte literally.
//!
//! Everything but `*` matches exactly one byte, so after a mismatch only the latest `*` needs to take more: whatever
//! an earlier one could absorb, the latest can too. Matching therefore needs no recursion and no memory, and at most
//! pattern length times subject length steps.

/// A pattern over bytes. Every byte string is a valid pattern.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Glob {
    pattern: Box<[u8]>,
    /// How many leading bytes of the pattern match only themselves.
    literal_len: usize,
    case: Case,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Case {
    Exact,
    Ignored,
}

impl Case {
    fn fold(self, byte: u8) -> u8 {
        match self {
            Self::Exact => byte,
            Self::Ignored => byte.to_ascii_lowercase(),
        }
    }
}

impl Glob {
    pub fn new(pattern: &[u8]) -> Self {
        let literal_len = pattern.iter().take_while(|byte| !matches!(byte, b'*' | b'?' | b'[' | b'\\')).count();
        Self { pattern: pattern.into(), literal_len, case: Case::Exact }
    }

    /// A pattern that does not tell ASCII upper case from lower.
    pub fn ignoring_case(pattern: &[u8]) -> Self {
        Self { pattern: pattern.into(), literal_len: 0, case: Case::Ignored }
    }

    /// The pattern as it was given.
    pub fn as_bytes(&self) -> &[u8] {
        &self.pattern
    }

    pub fn matches_everything(&self) -> bool {
        !self.pattern.is_empty() && only_stars(&self.pattern)
    }

    pub fn matches(&self, subject: &[u8]) -> bool {
        let (literal, mut pattern) = self.pattern.split_at(self.literal_len);
        let Some(mut subject) = subject.strip_prefix(literal) else { return false };
        // The pattern after the latest star, and where in the subject to try it next.
        let mut retry = None;
        while let [byte, rest @ ..] = subject {
            if let [b'*', after_star @ ..] = pattern {
                if after_star.is_empty() {
                    return true;
                }
                pattern = after_star;
                retry = Some((after_star, rest));
            } else if let Some(after_byte) = self.match_byte(pattern, *byte) {
                (pattern, subject) = (after_byte, rest);
            } else if let Some((after_star, next)) = retry {
                (pattern, subject) = (after_star, next);
                retry = next.get(1..).map(|later| (after_star, later));
            } else {
                return false;
            }
        }
        only_stars(pattern)
    }

    /// If the pattern's first element matches `byte`, returns the pattern after it.
    fn match_byte<'a>(&self, pattern: &'a [u8], byte: u8) -> Option<&'a [u8]> {
        let byte = self.case.fold(byte);
        let (matched, rest) = match pattern {
            [] => return None,
            [b'?', rest @ ..] => (true, rest),
            [b'[', b'^', class @ ..] => {
                let (found, rest) = self.search_class(class, byte);
                (!found, rest)
            }
            [b'[', class @ ..] => self.search_class(class, byte),
            [b'\\', literal, rest @ ..] | [literal, rest @ ..] => (self.case.fold(*literal) == byte, rest),
        };
        matched.then_some(rest)
    }

    /// Returns whether the class holds `byte`, and the pattern after it. An unclosed class ends with the pattern.
    fn search_class<'a>(&self, mut class: &'a [u8], byte: u8) -> (bool, &'a [u8]) {
        let mut found = false;
        loop {
            let (from, to, rest) = match class {
                [] => return (found, class),
                [b']', rest @ ..] => return (found, rest),
                [b'\\', member, rest @ ..] => (member, member, rest),
                [from, b'-', to, rest @ ..] => (from.min(to), from.max(to), rest),
                [member, rest @ ..] => (member, member, rest),
            };
            found |= (self.case.fold(*from)..=self.case.fold(*to)).contains(&byte);
            class = rest;
        }
    }
}

fn only_stars(pattern: &[u8]) -> bool {
    pattern.iter().all(|&byte| byte == b'*')
}
