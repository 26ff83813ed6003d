//! The regular expressions of `ARGREP`: POSIX's extended ones over bytes, with the escapes that Redis adds.
//!
//! They are rewritten for the `regex` crate, which matches in time proportional to the value.

use std::cell::RefCell;
use std::fmt::Write;
use std::rc::Rc;

use regex::bytes::{Regex, RegexBuilder};

/// The error reply.
pub type Invalid = &'static str;

macro_rules! invalid {
    ($reason:literal) => {
        concat!("ERR invalid regular expression: ", $reason)
    };
}

const BAD_RANGE: Invalid = invalid!("Invalid character range");
const BAD_BOUNDS: Invalid = invalid!("Invalid contents of {}");
const UNCLOSED_SET: Invalid = invalid!("Missing ']'");
const UNCLOSED_BOUNDS: Invalid = invalid!("Missing '}'");
const MALFORMED: Invalid = invalid!("Invalid regexp");

const MOST_REPEATS: u32 = 255;

const CLASSES: [&str; 12] =
    ["alnum", "alpha", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "xdigit"];

/// Compiling takes as long as searching hundreds of values, so each thread keeps its latest expression if that is small.
const KEPT_BYTES: usize = 128 << 10;

struct Kept {
    pattern: Vec<u8>,
    ignores_case: bool,
    expression: Rc<Regex>,
}

thread_local! {
    static LATEST: RefCell<Option<Kept>> = const { RefCell::new(None) };
}

/// `most_bytes` bounds the compiled form, and with that the work for each byte of a value.
pub fn compile(pattern: &[u8], ignores_case: bool, most_bytes: usize) -> Result<Rc<Regex>, Invalid> {
    LATEST.with_borrow_mut(|latest| {
        if most_bytes >= KEPT_BYTES {
            if latest.as_ref().is_none_or(|kept| kept.pattern != pattern || kept.ignores_case != ignores_case) {
                let small = compile_within(pattern, ignores_case, KEPT_BYTES).ok().map(Rc::new);
                *latest = small.map(|expression| Kept { pattern: pattern.to_vec(), ignores_case, expression });
            }
            if let Some(kept) = latest {
                return Ok(kept.expression.clone());
            }
        }
        compile_within(pattern, ignores_case, most_bytes).map(Rc::new)
    })
}

fn compile_within(pattern: &[u8], ignores_case: bool, most_bytes: usize) -> Result<Regex, Invalid> {
    if pattern.is_empty() {
        return Err("ERR regular expression is empty");
    }
    let text = Rewriter { rest: pattern, text: String::new() }.rewrite()?;
    let mut builder = RegexBuilder::new(&text);
    builder.unicode(false).dot_matches_new_line(true).case_insensitive(ignores_case);
    builder.size_limit(most_bytes).dfa_size_limit(most_bytes).build().map_err(|_| invalid!("Too large or too deep"))
}

struct Rewriter<'a> {
    rest: &'a [u8],
    text: String,
}

impl<'a> Rewriter<'a> {
    fn rewrite(mut self) -> Result<String, Invalid> {
        let (mut depth, mut has_operand) = (0, false);
        while let Some(byte) = self.next() {
            let mut is_operand = true;
            match byte {
                b'*' | b'+' | b'?' | b'{' => self.repetition(byte, has_operand)?,
                b'(' => {
                    depth += usize::from(self.group()?);
                    is_operand = false;
                }
                b')' if depth > 0 => {
                    depth -= 1;
                    self.text.push(')');
                }
                b'|' | b'.' | b'^' | b'$' => {
                    self.text.push(byte.into());
                    is_operand = byte != b'|';
                }
                b'[' => self.set()?,
                b'\\' => self.escape()?,
                _ => self.literal(byte),
            }
            has_operand = is_operand;
        }
        if depth == 0 { Ok(self.text) } else { Err(invalid!("Missing ')'")) }
    }

    fn next(&mut self) -> Option<u8> {
        self.rest.split_off_first().copied()
    }

    fn eat(&mut self, start: &[u8]) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    /// Takes what comes before `end`, and `end` too.
    fn until(&mut self, end: &[u8]) -> Option<&'a [u8]> {
        let (taken, rest) = self.rest.split_at(memchr::memmem::find(self.rest, end)?);
        self.rest = &rest[end.len()..];
        Some(taken)
    }

    fn take_while(&mut self, most: usize, is_wanted: fn(&u8) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.iter().take(most).take_while(|byte| is_wanted(byte)).count());
        self.rest = rest;
        str::from_utf8(taken).expect("only ASCII is wanted")
    }

    fn literal(&mut self, byte: u8) {
        write!(self.text, r"\x{byte:02x}").expect("a string takes all");
    }

    fn repetition(&mut self, operator: u8, has_operand: bool) -> Result<(), Invalid> {
        let (least, most) = match operator {
            b'*' => (0, None),
            b'+' => (1, None),
            b'?' => (0, Some(1)),
            _ => self.bounds()?,
        };
        // Whether it is lazy makes no difference to whether a value matches.
        if !self.eat(b"?") && matches!(self.rest, [b'*' | b'+', ..]) {
            return Err(invalid!("Invalid use of repetition operators"));
        }
        let (operand, most) = (if has_operand { "" } else { "(?:)" }, most.map(|most| most.to_string()));
        write!(self.text, "{operand}{{{least},{}}}", most.unwrap_or_default()).expect("a string takes all");
        Ok(())
    }

    fn bounds(&mut self) -> Result<(u32, Option<u32>), Invalid> {
        let least = self.count();
        let has_comma = self.eat(b",");
        let most = if has_comma { self.count() } else { least };
        if least.zip(most).is_some_and(|(least, most)| least > most) {
            return Err(BAD_BOUNDS);
        }
        if least.max(most) > Some(MOST_REPEATS) {
            return Err(invalid!("Maximum repetition in {} larger than 255"));
        }
        match self.next() {
            None => Err(UNCLOSED_BOUNDS),
            Some(b'}') if has_comma || least.is_some() => Ok((least.unwrap_or(0), most)),
            Some(_) => Err(BAD_BOUNDS),
        }
    }

    fn count(&mut self) -> Option<u32> {
        let digits = self.take_while(usize::MAX, u8::is_ascii_digit);
        (!digits.is_empty()).then(|| digits.parse().unwrap_or(u32::MAX))
    }

    /// Reads what follows a parenthesis. Returns whether that opens a group, as flags alone and comments do not.
    fn group(&mut self) -> Result<bool, Invalid> {
        if !self.eat(b"?") {
            self.text.push_str("(?:");
            return Ok(true);
        }
        let (mut flags, mut is_on) = (String::new(), true);
        loop {
            match self.next().ok_or(MALFORMED)? {
                b'-' => is_on = false,
                b'i' => flags += if is_on { "(?i)" } else { "(?-i)" },
                b'n' => flags += if is_on { "(?m-s)" } else { "(?s-m)" },
                // These choose among matches.
                b'r' | b'U' => {}
                b'#' => return self.until(b")").map(|_| false).ok_or(MALFORMED),
                end @ (b':' | b')') => {
                    self.text += if end == b':' { "(?:" } else { "" };
                    self.text += &flags;
                    return Ok(end == b':');
                }
                _ => return Err(MALFORMED),
            }
        }
    }

    fn escape(&mut self) -> Result<(), Invalid> {
        match self.next().ok_or(invalid!("Trailing backslash"))? {
            b'0'..=b'9' => return Err("ERR regular expression backreferences are not supported"),
            // These mean the same to the crate. The parentheses keep a `{` that follows from becoming a part of `\b`.
            name @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'b' | b'B' | b'<' | b'>' | b'a' | b'f' | b'n' | b'r'
            | b't') => write!(self.text, r"(?:\{})", char::from(name)).expect("a string takes all"),
            b'e' => self.literal(0x1b),
            b'x' => {
                let is_braced = self.eat(b"{");
                let digits = self.take_while(if is_braced { usize::MAX } else { 2 }, u8::is_ascii_hexdigit);
                if is_braced && !self.eat(b"}") {
                    return Err(UNCLOSED_BOUNDS);
                }
                self.literal(if digits.is_empty() { 0 } else { u8::from_str_radix(digits, 16).or(Err(MALFORMED))? });
            }
            b'Q' => {
                let quoted = self.until(br"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
                self.text.push_str("(?:");
                quoted.iter().for_each(|&byte| self.literal(byte));
                self.text.push(')');
            }
            byte => self.literal(byte),
        }
        Ok(())
    }

    /// Between brackets a backslash stands for itself, and so does a closing bracket that comes first.
    fn set(&mut self) -> Result<(), Invalid> {
        let is_negated = self.eat(b"^");
        self.text.push_str(if is_negated { "[^" } else { "[" });
        let mut is_first = true;
        while is_first || !self.eat(b"]") {
            match *self.rest {
                [] => return Err(UNCLOSED_SET),
                [low, b'-', high, ..] if high != b']' => {
                    if low > high {
                        return Err(BAD_RANGE);
                    }
                    write!(self.text, r"\x{low:02x}-\x{high:02x}").expect("a string takes all");
                    self.rest = &self.rest[3..];
                }
                [b'[', b'.' | b'=', ..] => return Err(invalid!("Unknown collating element")),
                [b'[', b':', ..] => {
                    self.rest = &self.rest[2..];
                    let name = self.until(b":]");
                    let class = CLASSES.iter().find(|class| Some(class.as_bytes()) == name);
                    let class = class.ok_or(invalid!("Unknown character class name"))?;
                    write!(self.text, "[:{class}:]").expect("a string takes all");
                }
                [b'-', next, ..] if !is_first && next != b']' => return Err(BAD_RANGE),
                [byte, ..] => {
                    self.literal(byte);
                    self.rest = &self.rest[1..];
                }
            }
            is_first = false;
        }
        self.text.push(']');
        Ok(())
    }
}
