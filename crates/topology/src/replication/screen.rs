//! Keeps from a Redis or Valkey replica what it would not apply as Ruddle does. It would ignore the error, and drift.
//!
//! All replicas count the same offsets. So where one gets a command in a shorter form, empty lines make up the length.
//! They go first, so that the replica acknowledges them together with the command.

use ruddle_resp::peers::Verdict;
use ruddle_resp::value::encode_request;
use ruddle_resp::{Request, RequestLimits, RequestParser};

/// Follows the stream on its way to one replica.
#[derive(Default)]
pub struct Screen {
    parser: RequestParser,
}

impl Screen {
    /// Adds the whole commands at the start of `stream` to `output`, and returns their length. The next call's stream
    /// starts with the rest.
    ///
    /// `judge` knows where transactions begin and end, and so settles [`Verdict::SendUnlessQueued`] itself.
    ///
    /// An error has the name of a command that must not be sent.
    pub fn pass(
        &mut self,
        stream: &[u8],
        output: &mut Vec<u8>,
        mut judge: impl FnMut(&[&[u8]]) -> Verdict,
    ) -> Result<usize, String> {
        let (mut passed, mut args) = (0, Vec::new());
        loop {
            args.clear();
            let limits = RequestLimits::Authenticated { max_bulk_len: usize::MAX };
            let (len, verdict) = match self.parser.parse(&stream[passed..], limits, |arg| args.push(arg)) {
                Ok(Request::Incomplete { .. }) => return Ok(passed),
                Ok(Request::Array { len }) if !args.is_empty() => (len, judge(&args)),
                Ok(Request::Array { len } | Request::Inline { len, .. }) => (len, Verdict::Send),
                Err(error) => return Err(error.to_string()),
            };
            let is_sent = match verdict {
                Verdict::Send => {
                    output.extend_from_slice(&stream[passed..passed + len]);
                    true
                }
                Verdict::SendWithout(words) => pad(&[&args[..words.start], &args[words.end..]].concat(), len, output),
                Verdict::SendWith(index, word) => {
                    pad(&[&args[..index], &[&word[..]], &args[index + 1..]].concat(), len, output)
                }
                Verdict::Skip => pad(&[b"PING"], len, output),
                Verdict::Refuse | Verdict::SendUnlessQueued => false,
            };
            if !is_sent {
                return Err(ruddle_text::quote(args[0]));
            }
            passed += len;
        }
    }
}

/// Writes the command in exactly `len` bytes, unless it needs more.
fn pad(command: &[&[u8]], len: usize, output: &mut Vec<u8>) -> bool {
    let mut bytes = Vec::new();
    encode_request(command, &mut bytes);
    let Some(padding) = len.checked_sub(bytes.len()) else { return false };
    output.resize(output.len() + padding, b'\n');
    output.extend_from_slice(&bytes);
    true
}
