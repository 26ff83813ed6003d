//! The command line of redis-server: `[file] [-] [--directive value ...] [-]`.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use crate::line::quote_if_needed;

#[derive(Default)]
pub(crate) struct Arguments {
    pub file: Option<PathBuf>,
    pub read_stdin: bool,
    pub is_sentinel: bool,
    /// Each option as the line of a file that says the same.
    pub options: Vec<Vec<u8>>,
}

impl Arguments {
    /// Fails with an argument that belongs to no option.
    pub fn parse(arguments: &[OsString]) -> Result<Self, &OsString> {
        let mut parsed = Arguments::default();
        // An option's first value may itself begin with `--`.
        let mut value_due = false;
        for (index, argument) in arguments.iter().enumerate() {
            let bytes = argument.as_bytes();
            let next = arguments.get(index + 1).map(|next| next.as_bytes());
            if index == 0 && !bytes.starts_with(b"-") {
                parsed.file = Some(argument.into());
            } else if bytes == b"-" && (index == 0 || next.is_none()) {
                parsed.read_stdin = true;
            } else if let Some(option) = bytes.strip_prefix(b"--").filter(|_| !value_due) {
                let stands_alone = next.is_none_or(|next| next.starts_with(b"--"));
                parsed.is_sentinel |= option == b"sentinel";
                if option == b"sentinel" && (stands_alone || next == Some(b"-")) {
                    continue;
                } else if option.eq_ignore_ascii_case(b"save") && stands_alone {
                    parsed.options.push(b"save \"\"".to_vec());
                } else {
                    // A single argument may hold both name and value: "--port 6380".
                    value_due = !option.trim_ascii().iter().any(u8::is_ascii_whitespace);
                    parsed.options.push(option.to_vec());
                }
            } else {
                let line = parsed.options.last_mut().ok_or(argument)?;
                line.push(b' ');
                line.extend(quote_if_needed(bytes).bytes());
                value_due = false;
            }
        }
        Ok(parsed)
    }
}
