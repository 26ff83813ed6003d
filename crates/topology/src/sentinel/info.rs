//! What a sentinel reads in a server's `INFO`.

use ruddle_text::{parse_i64, parse_u64};

use super::address::host;
use super::options::port;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Primary,
    Replica,
}

impl Role {
    pub(super) fn name(self) -> &'static str {
        match self {
            Role::Primary => "master",
            Role::Replica => "slave",
        }
    }
}

/// What a server says of its data.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    pub history: Option<String>,
    pub offset: u64,
    /// The history that this one branched off, and where.
    pub earlier_history: Option<String>,
    pub fork_offset: Option<u64>,
    pub keys: u64,
    /// Those without a deadline.
    pub lasting_keys: u64,
    pub is_loading: bool,
    pub has_aof: bool,
    /// Only a Ruddle primary says how far its files reached when it started, or that they did not tell.
    pub start_offset: Option<Option<u64>>,
    /// Only a Ruddle replica says this.
    pub primary_lost_data: Option<bool>,
}

/// A field that is missing or malformed is left out.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Info<'a> {
    pub run_id: Option<&'a str>,
    pub role: Option<Role>,
    pub replicas: Vec<(&'a str, u16)>,
    pub primary_host: Option<&'a str>,
    pub primary_port: Option<u16>,
    pub link_is_up: bool,
    /// Negative if the link has never been up.
    pub link_down_seconds: Option<i64>,
    pub priority: Option<u64>,
    pub offset: Option<u64>,
    pub is_announced: Option<bool>,
    pub data: Data,
}

impl<'a> Info<'a> {
    pub fn parse(text: &'a [u8]) -> Self {
        let mut info = Info::default();
        for line in text.split(|&byte| byte == b'\n') {
            let Some(colon) = line.iter().position(|&byte| byte == b':') else { continue };
            let value = line[colon + 1..].trim_ascii_end();
            match &line[..colon] {
                b"run_id" => info.run_id = run_id(value),
                b"role" if value == b"master" => info.role = Some(Role::Primary),
                b"role" if value == b"slave" => info.role = Some(Role::Replica),
                b"master_host" => info.primary_host = host(value),
                b"master_port" => info.primary_port = port(value),
                b"master_link_status" => info.link_is_up = value == b"up",
                b"master_link_down_since_seconds" => info.link_down_seconds = parse_i64(value),
                b"slave_priority" => info.priority = parse_u64(value),
                b"slave_repl_offset" => info.offset = parse_u64(value),
                b"replica_announced" => info.is_announced = Some(value != b"0"),
                b"master_replid" => info.data.history = history(value),
                b"master_replid2" => info.data.earlier_history = history(value),
                b"master_repl_offset" => info.data.offset = parse_u64(value).unwrap_or(0),
                b"second_repl_offset" => info.data.fork_offset = parse_u64(value).and_then(|next| next.checked_sub(1)),
                b"loading" => info.data.is_loading = value == b"1",
                b"aof_enabled" => info.data.has_aof = value == b"1",
                b"repl_start_offset" => info.data.start_offset = Some(parse_u64(value)),
                b"master_lost_data" => info.data.primary_lost_data = Some(value == b"1"),
                [b'd', b'b', b'0'..=b'9', ..] => {
                    let [keys, expiring] =
                        ["keys=", "expires="].map(|name| field(value, name).and_then(parse_u64).unwrap_or(0));
                    info.data.keys = info.data.keys.saturating_add(keys);
                    info.data.lasting_keys = info.data.lasting_keys.saturating_add(keys.saturating_sub(expiring));
                }
                [b's', b'l', b'a', b'v', b'e', b'0'..=b'9', ..] => info.replicas.extend(replica(value)),
                _ => {}
            }
        }
        info
    }
}

/// The id of a server's run or of a sentinel.
pub(super) fn run_id(text: &[u8]) -> Option<&str> {
    str::from_utf8(text).ok().filter(|_| text.len() == 40 && text.iter().all(u8::is_ascii_alphanumeric))
}

fn history(text: &[u8]) -> Option<String> {
    run_id(text).filter(|id| id.bytes().any(|digit| digit != b'0')).map(Into::into)
}

fn field<'a>(fields: &'a [u8], name: &str) -> Option<&'a [u8]> {
    fields.split(|&byte| byte == b',').find_map(|field| field.strip_prefix(name.as_bytes()))
}

/// From `ip=10.0.0.2,port=6379,state=online,offset=14,lag=0`.
fn replica(fields: &[u8]) -> Option<(&str, u16)> {
    Some((host(field(fields, "ip=")?)?, port(field(fields, "port=")?)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replicas_are_listed_and_malformed_ones_left_out() {
        let text = b"# Replication\r\nrole:master\r\nslave0:ip=::1,port=7001,state=online\r\n\
            slave1:ip=a b,port=7002\r\nslave2:ip=db-2,port=70000\r\nslave3:port=7004,ip=db-4\r\nslave_priority:x\r\n";
        let replicas = vec![("::1", 7001), ("db-4", 7004)];
        assert_eq!(Info::parse(text), Info { role: Some(Role::Primary), replicas, ..Info::default() });
    }
}
