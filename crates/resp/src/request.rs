//! Reading requests, as slices of the buffer that they arrived in.

use ruddle_text::{parse_i64, split_words};

/// The longest inline request, and the longest line that announces a length.
const LONGEST_LINE: usize = 64 << 10;

/// How large a request may be.
#[derive(Clone, Copy, Debug)]
pub enum RequestLimits {
    /// Enough for `AUTH` and `HELLO`, and no more.
    Unauthenticated,
    Authenticated {
        max_bulk_len: usize,
    },
}

/// A request that cannot be understood. Where the next one starts is unknown, so the connection must close.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequestError {
    #[error("too big inline request")]
    LongInline,
    #[error("unbalanced quotes in request")]
    UnbalancedQuotes,
    #[error("too big mbulk count string")]
    LongCount,
    #[error("invalid multibulk length")]
    BadCount,
    #[error("unauthenticated multibulk length")]
    UnauthenticatedCount,
    #[error("too big bulk count string")]
    LongLength,
    #[error("invalid bulk length")]
    BadLength,
    #[error("unauthenticated bulk length")]
    UnauthenticatedLength,
    #[error("expected '$', got '{}'", char::from(*.0))]
    NotBulk(u8),
}

#[derive(Debug, PartialEq, Eq)]
pub enum Request {
    /// A request of `len` bytes, whose arguments were appended to the caller's list. It may have none.
    Array { len: usize },
    /// A request typed as one line of `len` bytes. It may have no words.
    Inline { len: usize, words: Vec<Vec<u8>> },
    /// The input must grow to at least `needed` bytes. What was appended to the caller's list means nothing.
    Incomplete { needed: usize },
}

/// Remembers how far an incomplete request was checked, so that one that arrives in many pieces takes linear time.
#[derive(Debug, Default)]
pub struct RequestParser {
    resume: Option<Progress>,
}

#[derive(Clone, Copy, Debug)]
struct Progress {
    offset: usize,
    args_left: usize,
}

/// Splits off the request at the start of `input`, and returns what follows it, if it is of the usual kind: whole,
/// well formed, of at most `most_args` arguments, and within any limit that an authenticated client can have. All others
/// are left to a [`RequestParser`], and what was pushed of them means nothing.
#[inline(always)]
pub fn split_request<'a>(input: &'a [u8], most_args: usize, push: impl FnMut(&'a [u8])) -> Option<&'a [u8]> {
    let (count, rest) = usual_number_line(input, b'*').filter(|(count, _)| *count <= most_args)?;
    split_args(rest, count, push)
}

/// As [`split_request`], for the last `count` arguments of one.
#[inline(always)]
pub fn split_args<'a>(mut rest: &'a [u8], count: usize, mut push: impl FnMut(&'a [u8])) -> Option<&'a [u8]> {
    for _ in 0..count {
        let (len, after_line) = usual_number_line(rest, b'$')?;
        let (arg, after_arg) = after_line.split_at_checked(len)?;
        rest = after_arg.get(2..)?;
        push(arg);
    }
    Some(rest)
}

impl RequestParser {
    /// Whether the last input ended within a request.
    #[inline]
    pub fn is_within_request(&self) -> bool {
        self.resume.is_some()
    }

    /// Parses the request at the start of `input`. After `Incomplete`, the next input must start with the same bytes.
    #[inline]
    pub fn parse<'a>(
        &mut self,
        input: &'a [u8],
        limits: RequestLimits,
        mut push: impl FnMut(&'a [u8]),
    ) -> Result<Request, RequestError> {
        if let Some(progress) = self.resume.take()
            && let incomplete @ Request::Incomplete { .. } = self.arguments(input, progress, limits, &mut |_| {})?
        {
            return Ok(incomplete);
        }
        match input.first() {
            Some(b'*') => {}
            Some(_) => return inline(input),
            None => return Ok(Request::Incomplete { needed: 1 }),
        }
        let (count, offset) = match usual_number_line(input, b'*') {
            Some((count, rest)) => (count as i64, input.len() - rest.len()),
            None => match long_number_line(input, 0, RequestError::LongCount, RequestError::BadCount)? {
                Some(line) => line,
                None => return Ok(Request::Incomplete { needed: input.len() + 1 }),
            },
        };
        match limits {
            _ if count > i32::MAX.into() => Err(RequestError::BadCount),
            RequestLimits::Unauthenticated if count > 10 => Err(RequestError::UnauthenticatedCount),
            _ => self.arguments(input, Progress { offset, args_left: count.max(0) as usize }, limits, &mut push),
        }
    }

    #[inline]
    fn arguments<'a>(
        &mut self,
        input: &'a [u8],
        mut progress: Progress,
        limits: RequestLimits,
        push: &mut impl FnMut(&'a [u8]),
    ) -> Result<Request, RequestError> {
        let longest = match limits {
            RequestLimits::Unauthenticated => 16384,
            RequestLimits::Authenticated { max_bulk_len } => max_bulk_len.min(isize::MAX as usize),
        };
        while progress.args_left > 0 {
            let mut needed = input.len() + 1;
            let header = match usual_number_line(&input[progress.offset..], b'$') {
                Some((len, rest)) => Some((len as i64, input.len() - rest.len())),
                None => long_bulk_header(input, progress.offset)?,
            };
            if let Some((len, start)) = header {
                if len as usize > longest {
                    return Err(match limits {
                        RequestLimits::Unauthenticated if len > 0 => RequestError::UnauthenticatedLength,
                        _ => RequestError::BadLength,
                    });
                }
                needed = start + len as usize + 2;
                if needed <= input.len() {
                    push(&input[start..needed - 2]);
                    progress = Progress { offset: needed, args_left: progress.args_left - 1 };
                    continue;
                }
            }
            self.resume = Some(progress);
            return Ok(Request::Incomplete { needed });
        }
        Ok(Request::Array { len: progress.offset })
    }
}

/// The length that the `$` line at `offset` announces, and where the line ends.
fn long_bulk_header(input: &[u8], offset: usize) -> Result<Option<(i64, usize)>, RequestError> {
    match input.get(offset) {
        Some(b'$') => long_number_line(input, offset, RequestError::LongLength, RequestError::BadLength),
        Some(&other) => Err(RequestError::NotBulk(other)),
        None => Ok(None),
    }
}

/// The number in a line of this `kind`, and what follows the line, if it is below a million and written as clients do.
#[inline(always)]
fn usual_number_line(input: &[u8], kind: u8) -> Option<(usize, &[u8])> {
    let (&start, rest) = input.split_first_chunk()?;
    // Only a line of one digit differs from this by less than 10, once its second byte is the lowest.
    let digit = (u32::from_le_bytes(start) ^ u32::from_le_bytes([kind, b'0', b'\r', b'\n'])).rotate_right(8);
    match (start, rest) {
        _ if digit < 10 => Some((digit as usize, rest)),
        ([first, ..], _) if first != kind => None,
        ([_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r'], [b'\n', rest @ ..]) => {
            Some((usize::from(tens - b'0') * 10 + usize::from(ones - b'0'), rest))
        }
        ([_, b'1'..=b'9', ..], _) => {
            let (number, digits) = leading_number(&input[1..]);
            Some((number, input[1 + digits..].strip_prefix(b"\r\n")?))
        }
        _ => None,
    }
}

/// The number that up to six digits at the start of `text` make, and how many there are.
#[inline(never)]
fn leading_number(text: &[u8]) -> (usize, usize) {
    let digits = text.iter().take(6).take_while(|byte| byte.is_ascii_digit());
    digits.fold((0, 0), |(number, count), digit| (number * 10 + usize::from(digit - b'0'), count + 1))
}

/// The number after the type byte at `offset`, and where its line ends.
#[inline(never)]
fn long_number_line(
    input: &[u8],
    offset: usize,
    too_long: RequestError,
    malformed: RequestError,
) -> Result<Option<(i64, usize)>, RequestError> {
    let line = &input[offset..];
    match memchr::memchr(b'\r', &line[..line.len().min(LONGEST_LINE)]) {
        Some(end) if end + 1 < line.len() => Ok(Some((parse_i64(&line[1..end]).ok_or(malformed)?, offset + end + 2))),
        None if line.len() > LONGEST_LINE => Err(too_long),
        _ => Ok(None),
    }
}

fn inline(input: &[u8]) -> Result<Request, RequestError> {
    match memchr::memchr(b'\n', &input[..input.len().min(LONGEST_LINE)]) {
        Some(end) => {
            let line = input[..end].strip_suffix(b"\r").unwrap_or(&input[..end]);
            Ok(Request::Inline { len: end + 1, words: split_words(line).map_err(|_| RequestError::UnbalancedQuotes)? })
        }
        None if input.len() > LONGEST_LINE => Err(RequestError::LongInline),
        None => Ok(Request::Incomplete { needed: input.len() + 1 }),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::Reply;

    const LIMITS: RequestLimits = RequestLimits::Authenticated { max_bulk_len: 1000 };

    type Outcome = (Vec<Vec<Vec<u8>>>, Option<RequestError>);

    /// Parses a stream that arrives `step` bytes at a time.
    fn parse_all(stream: &[u8], step: usize, limits: RequestLimits) -> Outcome {
        let (mut parser, mut requests, mut start, mut end) = (RequestParser::default(), Vec::new(), 0, 0);
        loop {
            let mut args = Vec::new();
            match parser.parse(&stream[start..end], limits, |arg| args.push(arg.to_vec())) {
                Ok(Request::Array { len }) => (start, _) = (start + len, requests.push(args)),
                Ok(Request::Inline { len, words }) => (start, _) = (start + len, requests.push(words)),
                Ok(Request::Incomplete { .. }) if end == stream.len() => return (requests, None),
                Ok(Request::Incomplete { needed }) => {
                    assert!(needed > end - start);
                    end = stream.len().min(end.saturating_add(step));
                }
                Err(error) => return (requests, Some(error)),
            }
        }
    }

    proptest! {
        #[test]
        fn requests_survive_any_split(
            requests in prop::collection::vec(prop::collection::vec(prop::collection::vec(any::<u8>(), 0..120), 0..12), 0..4),
            step in 1..40usize,
        ) {
            let mut stream = Reply::default();
            requests.iter().for_each(|args| stream.bulks(args));
            prop_assert_eq!(parse_all(stream.as_bytes(), step, LIMITS), (requests, None));
        }

        #[test]
        fn garbage_means_the_same_however_it_is_split(stream in "(\\*|\\$|\r\n|\r|\n|-|[0-3]|a| |\"){0,30}", step in 1..8usize) {
            prop_assert_eq!(parse_all(stream.as_bytes(), step, LIMITS), parse_all(stream.as_bytes(), usize::MAX, LIMITS));
        }
    }

    proptest! {
        #[test]
        fn a_request_is_split_as_it_is_parsed(
            args in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..1000), 0..12),
            damage in prop::option::of((0..40usize, prop::sample::select(&b"*$\r\n019-x"[..]))),
        ) {
            let mut request = Reply::default();
            request.bulks(&args);
            let mut input = [request.as_bytes(), b"more"].concat();
            if let Some((place, byte)) = damage.filter(|(place, _)| *place < input.len()) {
                input[place] = byte;
            }
            let (mut split, mut parsed) = (Vec::new(), Vec::new());
            let rest = split_request(&input, 20, |arg| split.push(arg));
            prop_assert!(damage.is_some() || rest == Some(b"more") && split == args);
            if let Some(rest) = rest {
                let limits = RequestLimits::Authenticated { max_bulk_len: 1 << 20 };
                let request = RequestParser::default().parse(&input, limits, |arg| parsed.push(arg));
                prop_assert_eq!((request, parsed), (Ok(Request::Array { len: input.len() - rest.len() }), split));
            }
        }
    }

    #[test]
    fn only_lines_that_clients_write_are_usual() {
        for number in [0, 9, 10, 99, 100, 12_345, 999_999] {
            let line = format!("${number}\r\nrest");
            assert_eq!(usual_number_line(line.as_bytes(), b'$'), Some((number, &b"rest"[..])));
        }
        for line in
            ["$1000000\r\n", "$01\r\n", "$-1\r\n", "$:\r\n", "$\r\n\r\n", "*1\r\n", "$12\r", "$123\rx", "$1x\r\n"]
        {
            assert_eq!(usual_number_line(line.as_bytes(), b'$'), None, "{line:?}");
        }
    }

    #[test]
    fn bad_requests_are_named() {
        let long = "1".repeat(LONGEST_LINE + 1);
        for (stream, limits, error) in [
            ("*x\r\n", LIMITS, RequestError::BadCount),
            ("*3000000000\r\n", LIMITS, RequestError::BadCount),
            ("*1\r\n+a\r\n", LIMITS, RequestError::NotBulk(b'+')),
            ("*1\r\n$-1\r\n", LIMITS, RequestError::BadLength),
            ("*1\r\n$1001\r\n", LIMITS, RequestError::BadLength),
            ("get \"a\r\n", LIMITS, RequestError::UnbalancedQuotes),
            (&long, LIMITS, RequestError::LongInline),
            (&format!("*{long}"), LIMITS, RequestError::LongCount),
            (&format!("*1\r\n${long}"), LIMITS, RequestError::LongLength),
            ("*11\r\n", RequestLimits::Unauthenticated, RequestError::UnauthenticatedCount),
            ("*1\r\n$16385\r\n", RequestLimits::Unauthenticated, RequestError::UnauthenticatedLength),
        ] {
            assert_eq!(parse_all(stream.as_bytes(), 4096, limits).1, Some(error));
        }
    }
}
