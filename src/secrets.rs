//! Taking passwords out of the command line that `ps` shows to every user of the machine.
//!
//! The rules go by the words alone and rather hide too much, so that a mistyped line gives nothing away either.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use ruddle_config::is_secret_setting;

/// For each argument, the offset from which it is secret.
type Finder = fn(&[&[u8]]) -> Vec<Option<usize>>;

/// Overwrites the secrets among the process's arguments. Call it after copying them, and before any thread is started.
#[allow(unsafe_code, reason = "the standard library gives only copies of the arguments")]
pub fn hide(copies: &[OsString], find: Finder) {
    let words: Vec<_> = copies.iter().map(|word| word.as_bytes()).collect();
    let addresses: Vec<_> = argv::iter().skip(1).map(|word| word.as_bytes().as_ptr().expose_provenance()).collect();
    for ((word, start), address) in words.iter().zip(find(&words)).zip(addresses) {
        for secret in start.map(|start| start..word.len()).into_iter().chain(login_in_url(word)) {
            // SAFETY: a process may write to its arguments, the range lies within this one, and nothing refers to it.
            unsafe { ptr::with_exposed_provenance_mut::<u8>(address + secret.start).write_bytes(b'*', secret.len()) };
        }
    }
}

fn login_in_url(word: &[u8]) -> Option<Range<usize>> {
    let start = word.windows(3).position(|window| window == b"://")? + 3;
    Some(start..start + word[start..].iter().rposition(|&byte| byte == b'@')?)
}

/// The new name of a command is as good as a password for it.
fn is_secret_directive(name: &[u8]) -> bool {
    is_secret_setting(name) || name.eq_ignore_ascii_case(b"rename-command")
}

/// The values of secret directives.
pub fn of_server(words: &[&[u8]]) -> Vec<Option<usize>> {
    let (mut starts, mut is_secret, mut is_value_due) = (Vec::new(), false, false);
    for word in words {
        // A directive's first value may itself begin with `--`.
        let Some(option) = word.strip_prefix(b"--").filter(|_| !is_value_due) else {
            starts.push(is_secret.then_some(0));
            is_value_due = false;
            continue;
        };
        // One argument may hold both: "--requirepass secret".
        let option = option.trim_ascii_start();
        let name = option.split(|&byte| byte.is_ascii_whitespace() || byte == b'=').next().unwrap_or_default();
        let has_value = option.trim_ascii_end().len() > name.len();
        is_secret = is_secret_directive(name);
        is_value_due = is_secret && !has_value && name != b"sentinel";
        starts.push((is_secret && has_value).then(|| word.len() - option.len() + name.len() + 1));
    }
    starts
}

/// The password of `-a` or `--pass`, and what may be one in the command that a tool is to send.
pub fn of_tool(words: &[&[u8]]) -> Vec<Option<usize>> {
    let (mut starts, mut is_next_secret, mut is_rest_secret, mut sets) = (Vec::new(), false, false, false);
    for &word in words {
        let is = |name: &str| word.eq_ignore_ascii_case(name.as_bytes());
        // Short flags can be joined to each other and to a value, as in `-ca secret` or `-asecret`.
        let flags = word.strip_prefix(b"-").map(|flags| flags.iter().take_while(|flag| flag.is_ascii_alphanumeric()));
        let after_flag = flags.and_then(|mut flags| flags.position(|&flag| flag == b'a')).map(|index| index + 2);
        let inline = if word.starts_with(b"--pass=") { Some("--pass=".len()) } else { after_flag };
        let is_hidden = is_next_secret || is_rest_secret;
        starts.push(if is_hidden { Some(0) } else { inline });
        is_next_secret =
            is("--pass") || after_flag == Some(word.len()) || sets && is_secret_setting(word) && !is_hidden;
        is_rest_secret |= ["auth", "auth2", "setuser"].into_iter().any(is);
        sets |= is("set");
    }
    starts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Arguments are separated by commas.
    fn check(find: Finder, line: &str, expected: &str) {
        let words: Vec<_> = line.split(',').map(str::as_bytes).collect();
        let mut shown = Vec::new();
        for (word, start) in words.iter().zip(find(&words)) {
            let mut text = word.to_vec();
            for secret in start.map(|start| start..word.len()).into_iter().chain(login_in_url(word)) {
                text[secret].fill(b'*');
            }
            shown.push(String::from_utf8(text).unwrap());
        }
        assert_eq!(shown.join(","), expected);
    }

    #[test]
    fn the_secrets_of_a_server_are_found() {
        check(of_server, "a.conf,--requirepass,abc,--port,1", "a.conf,--requirepass,***,--port,1");
        check(of_server, "--MasterAuth,--abc,--save,--requirepass abc", "--MasterAuth,*****,--save,--requirepass ***");
        check(of_server, "--user,ann,>ab,--rename-command,a,b", "--user,***,***,--rename-command,*,*");
        check(
            of_server,
            "--sentinel,--port,1,--sentinel,auth-pass,m,abc",
            "--sentinel,--port,1,--sentinel,*********,*,***",
        );
    }

    #[test]
    fn the_secrets_of_a_tool_are_found() {
        check(of_tool, "-a,abc,-p,1,-aabc,-ca,abc,--raw,get,k", "-a,***,-p,1,-a***,-ca,***,--raw,get,k");
        check(
            of_tool,
            "--pass,-ab,--pass=abc,-u,redis://u:a@b@host/0",
            "--pass,***,--pass=***,-u,redis://*****@host/0",
        );
        check(of_tool, "config,set,requirepass,abc,hz,1", "config,set,requirepass,***,hz,1");
        check(of_tool, "HELLO,3,AUTH,ann,abc", "HELLO,3,AUTH,***,***");
    }
}
