//! What a replica says to its primary before the stream begins, and the framing of the snapshot.
//!
//! ```text
//! > PING                                    < +PONG
//! > AUTH, REPLCONF ...                      < one line for each
//! > REPLCONF claim-position id:offset       < +INTACT, +UNSURE  or    +LOST, at which a replica may hold
//! > PSYNC id offset+1                       < +CONTINUE id      or    +FULLRESYNC id offset
//!                                                                     $length or $EOF:mark, the RDB file, [mark]
//! ```
//!
//! The primary sends bare newlines while the replica has to wait.

use ruddle_resp::Reply;
use ruddle_text::{REDACTED, is_user_data_hidden, parse_u64, quote};

use super::{Claim, Handover, Id, Position, Ruling};

const LONGEST_LINE: usize = 4096;

/// Valkey chooses the RDB version by this. Redis answers with an error, which does no harm.
const VALKEY_VERSION: &str = "9.1.0";

#[derive(Clone, Debug, Default)]
pub struct Introduction {
    pub user: Vec<u8>,
    pub password: Vec<u8>,
    pub announced_host: Vec<u8>,
    pub port: u16,
    /// What the replica has, if that can be built on.
    pub position: Option<Position>,
    /// Asks the other end, a replica of ours, to take over as the primary.
    pub handover: Option<Handover>,
    pub claim: Option<Claim>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LinkError {
    #[error("it answered {0} with {shown}", shown = shown_answer(.0, .1))]
    Refused(&'static str, String),
    #[error("it sent a line of more than {LONGEST_LINE} bytes")]
    LongLine,
    #[error("it has restarted without writes that this replica has, so the data here is kept for a failover")]
    DataLost { is_confirmed: bool },
}

/// A peer's line as the log and `INFO` may have it.
fn shown_answer(request: &str, line: &str) -> String {
    // A server that does not know `AUTH` repeats its arguments between quotation marks.
    let safe = if request == "AUTH" { line.split(['\'', '`', '"']).next().unwrap_or_default() } else { line };
    if !is_user_data_hidden() {
        return quote(safe.trim_end().as_bytes());
    }
    match safe.split(' ').next().and_then(|word| word.strip_prefix('-')) {
        Some(code) if code.bytes().all(|byte| byte.is_ascii_uppercase()) => format!("-{code} {REDACTED}"),
        _ => REDACTED.into(),
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Agreement {
    /// The stream goes on from the replica's position, perhaps under a new name.
    Continue(Option<Id>),
    /// A snapshot of this position comes first.
    Full(Position, Payload),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Awaiting {
    Pong,
    Login { options: usize },
    Options(usize),
    Verdict,
    Decision,
    Payload(Position),
}

pub struct Handshake {
    introduction: Introduction,
    awaiting: Awaiting,
    ruling: Option<Ruling>,
}

impl Handshake {
    /// Writes the first request to `output`.
    pub fn begin(introduction: Introduction, output: &mut Reply) -> Self {
        output.bulks(["PING"]);
        Self { introduction, awaiting: Awaiting::Pong, ruling: None }
    }

    /// Whether the primary has said that it has had every write of the replica's.
    pub fn is_intact(&self) -> bool {
        self.ruling == Some(Ruling::Intact)
    }

    /// Whether `PSYNC` has been written to the output.
    pub fn has_asked(&self) -> bool {
        matches!(self.awaiting, Awaiting::Decision | Awaiting::Payload(_))
    }

    /// Whether the primary has promised a snapshot.
    pub fn awaits_snapshot(&self) -> bool {
        matches!(self.awaiting, Awaiting::Payload(_))
    }

    /// Takes the whole lines off `input`, up to the one that concludes the handshake, and writes the next requests.
    pub fn receive(&mut self, input: &mut &[u8], output: &mut Reply) -> Result<Option<Agreement>, LinkError> {
        loop {
            let Some(end) = input.iter().take(LONGEST_LINE).position(|&byte| byte == b'\n') else {
                return if input.len() < LONGEST_LINE { Ok(None) } else { Err(LinkError::LongLine) };
            };
            let line = input[..end].strip_suffix(b"\r").unwrap_or(&input[..end]);
            *input = &input[end + 1..];
            if !line.is_empty()
                && let Some(agreement) = self.answer(line, output)?
            {
                return Ok(Some(agreement));
            }
        }
    }

    fn answer(&mut self, line: &[u8], output: &mut Reply) -> Result<Option<Agreement>, LinkError> {
        let refused = |request| LinkError::Refused(request, String::from_utf8_lossy(line).into());
        self.awaiting = match self.awaiting {
            Awaiting::Pong => {
                let fine: [&[u8]; 5] = [b"+", b"-NOAUTH", b"-NOPERM", b"-DATALOST", b"-ERR operation not permitted"];
                // A primary that has restarted says this while it waits to hear from its replicas.
                let is_closed = line.starts_with(b"-LOADING") || line.starts_with(b"-MASTERDOWN");
                let is_fine = fine.iter().any(|start| line.starts_with(start));
                if !(is_fine || is_closed && self.introduction.handover.is_none()) {
                    return Err(refused("PING"));
                }
                self.introduce(output)
            }
            Awaiting::Login { .. } if line[0] == b'-' => return Err(refused("AUTH")),
            Awaiting::Login { options } => Awaiting::Options(options),
            // A primary need not know every option.
            Awaiting::Options(left @ 2..) => Awaiting::Options(left - 1),
            // The claim waits for the login, so that a primary is never fenced by a replica that misses the verdict.
            Awaiting::Options(_) => match self.introduction.claim {
                Some(claim) => {
                    let (option, value) = claim.words();
                    output.bulks(["REPLCONF", option, &value]);
                    Awaiting::Verdict
                }
                None => self.ask_for_stream(output),
            },
            Awaiting::Verdict if line.starts_with(b"-LOADING") || line.starts_with(b"-BUSY") => {
                return Err(refused("REPLCONF"));
            }
            Awaiting::Verdict => {
                self.ruling = line.strip_prefix(b"+").and_then(Ruling::parse);
                if self.ruling == Some(Ruling::Lost) && self.introduction.claim.is_some_and(Claim::may_hold) {
                    return Err(LinkError::DataLost { is_confirmed: true });
                }
                self.ask_for_stream(output)
            }
            Awaiting::Decision => match line.split(|&byte| byte == b' ').collect::<Vec<_>>()[..] {
                [b"+CONTINUE", ref id @ ..] if self.introduction.position.is_some() => {
                    let id = id.first().map(|id| Id::parse(id).ok_or_else(|| refused("PSYNC")));
                    return Ok(Some(Agreement::Continue(id.transpose()?)));
                }
                [b"+FULLRESYNC", id, offset] => {
                    let offset = parse_u64(offset).filter(|&offset| offset < i64::MAX as u64);
                    let (id, offset) = Id::parse(id).zip(offset).ok_or_else(|| refused("PSYNC"))?;
                    // A primary that has not answered the claim shows a restart by a new history that is no longer.
                    let Introduction { position, claim, .. } = self.introduction;
                    let unanswered = claim.filter(|claim| claim.may_hold() && self.ruling.is_none());
                    let is_no_longer = unanswered.is_some_and(|claim| offset <= claim.position.offset);
                    if position.is_some_and(|own| own.id != id) && is_no_longer {
                        return Err(LinkError::DataLost { is_confirmed: false });
                    }
                    Awaiting::Payload(Position { id, offset })
                }
                _ => return Err(refused("PSYNC")),
            },
            Awaiting::Payload(position) => {
                return Ok(Some(Agreement::Full(position, Payload::parse(line).ok_or_else(|| refused("PSYNC"))?)));
            }
        };
        Ok(None)
    }

    fn introduce(&self, output: &mut Reply) -> Awaiting {
        let Introduction { user, password, announced_host, port, .. } = &self.introduction;
        match (&user[..], &password[..]) {
            (_, b"") => {}
            (b"", password) => output.bulks([b"AUTH", password]),
            (user, password) => output.bulks([b"AUTH", user, password]),
        }
        output.bulks(["REPLCONF", "listening-port", &port.to_string()]);
        if !announced_host.is_empty() {
            output.bulks([b"REPLCONF", &b"ip-address"[..], announced_host]);
        }
        let capabilities = ["REPLCONF", "capa", "eof", "capa", "psync2", "capa", "ruddle", "capa", Claim::CAPABILITY];
        let may_hold = self.introduction.claim.is_some_and(Claim::may_hold);
        output.bulks(&capabilities[..if may_hold { 9 } else { 7 }]);
        output.bulks(["REPLCONF", "version", VALKEY_VERSION]);
        let options = 3 + usize::from(!announced_host.is_empty());
        if password.is_empty() { Awaiting::Options(options) } else { Awaiting::Login { options } }
    }

    fn ask_for_stream(&self, output: &mut Reply) -> Awaiting {
        let (id, next) = match self.introduction.position {
            Some(Position { id, offset }) => (id.to_string(), (offset + 1).to_string()),
            None => ("?".into(), "-1".into()),
        };
        // The last word is Ruddle's own. Redis and Valkey do not look at it.
        let count = match self.introduction.handover {
            None => 3,
            Some(Handover::Forced) => 4,
            Some(Handover::Lossless) => 5,
        };
        output.bulks(&["PSYNC", &id, &next, "FAILOVER", "LOSSLESS"][..count]);
        Awaiting::Decision
    }
}

/// What is left of a snapshot on the wire.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Payload {
    Counted(u64),
    /// It ends with this mark, after which the primary waits for an acknowledgement.
    Marked([u8; Id::LEN]),
}

impl Payload {
    fn parse(line: &[u8]) -> Option<Self> {
        match line.strip_prefix(b"$EOF:") {
            Some(mark) => mark.try_into().ok().map(Self::Marked),
            None => parse_u64(line.strip_prefix(b"$")?).map(Self::Counted),
        }
    }

    pub fn is_over(&self) -> bool {
        *self == Self::Counted(0)
    }

    /// Takes off `input` what surely belongs to the RDB file, at most `most` bytes, and the mark that follows it.
    pub fn take<'a>(&mut self, input: &mut &'a [u8], most: usize) -> &'a [u8] {
        let available = match self {
            Self::Counted(left) => (*left).min(input.len() as u64) as usize,
            Self::Marked(mark) => input.len().saturating_sub(mark.len()),
        };
        let (taken, rest) = input.split_at(available.min(most));
        *input = rest;
        match self {
            Self::Counted(left) => *left -= taken.len() as u64,
            Self::Marked(mark) if rest == mark => (*self, *input) = (Self::Counted(0), &[]),
            Self::Marked(_) => {}
        }
        taken
    }
}
