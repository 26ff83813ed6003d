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

impl RequestParser {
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
        let (count, offset) = match short_number_line(input, 0, b'*') {
            Some(line) => line,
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
            let header = match short_number_line(input, progress.offset, b'$') {
                None => long_bulk_header(input, progress.offset)?,
                short => short,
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

/// As [`long_number_line`], for a line of this `kind` that has one or two digits, as most have.
#[inline(always)]
fn short_number_line(input: &[u8], offset: usize, kind: u8) -> Option<(i64, usize)> {
    let digit = |byte: u8| i64::from(byte) - i64::from(b'0');
    match *input.get(offset..)?.first_chunk::<5>()? {
        [first, ..] if first != kind => None,
        [_, ones @ b'0'..=b'9', b'\r', _, _] => Some((digit(ones), offset + 4)),
        [_, tens @ b'1'..=b'9', ones @ b'0'..=b'9', b'\r', _] => Some((digit(tens) * 10 + digit(ones), offset + 5)),
        _ => None,
    }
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
