//! The settings of a group: its members' addresses, and what a member cannot also be.

use crate::field::Field;
use crate::syntax::{Invalid, Syntax, only};
use crate::{Settings, Word, parse_host};

pub const MOST_MEMBERS: usize = 9;

/// `host:port`, where an IPv6 address stands in brackets.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemberAddress(String);

impl MemberAddress {
    pub fn parse(text: &[u8]) -> Result<Self, Invalid> {
        let text = parse_host(text).filter(|text| Self::split(text).is_some());
        text.map(|text| Self(text.into()))
            .ok_or("a member's address must be host:port, or [address]:port for IPv6".into())
    }

    /// The host, without brackets, and the port.
    pub fn split(text: &str) -> Option<(&str, u16)> {
        let (host, port) = text.rsplit_once(':')?;
        let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let host = bracketed.or(Some(host).filter(|host| !host.contains([':', '[', ']'])))?;
        let port = ruddle_text::parse_u64(port.as_bytes())?.try_into().ok()?;
        (!host.is_empty() && port != 0).then_some((host, port))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn port(&self) -> u16 {
        Self::split(&self.0).expect("it was checked").1
    }
}

impl Field for Option<MemberAddress> {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        *self = Some(only(words)?).filter(|word| !word.is_empty()).map(MemberAddress::parse).transpose()?;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.as_ref().map_or("", MemberAddress::as_str).into()
    }
}

impl Field for Vec<MemberAddress> {
    fn assign(&mut self, _: Syntax, words: &[Word]) -> Result<(), Invalid> {
        if words.len() > MOST_MEMBERS {
            return Err(format!("a group has at most {MOST_MEMBERS} members").into());
        }
        let mut members = Vec::new();
        for word in words {
            let member = MemberAddress::parse(word)?;
            if members.contains(&member) {
                return Err(format!("{} is listed twice", member.0).into());
            }
            members.push(member);
        }
        *self = members;
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        self.iter().map(MemberAddress::as_str).collect::<Vec<_>>().join(" ").into()
    }
}

impl Settings {
    /// A setting that a member of a group cannot have, and why.
    pub fn conflict_with_group(&self) -> Option<(&'static str, &'static str)> {
        if self.cluster_enabled {
            Some(("cluster-enabled", "a member of a group cannot be a node of a cluster"))
        } else if self.replicaof.is_some() {
            Some(("replicaof", "a member of a group cannot be a replica"))
        } else if !self.replica_read_only {
            Some(("replica-read-only", "in a group, only the leader changes data"))
        } else {
            None
        }
    }

    /// The same for a server that is to form or join a group by `group-members`.
    pub(crate) fn fault_of_member_list(&self) -> Option<(&'static str, String)> {
        let (members, port) = (&self.group_members, self.replication_port());
        if members.is_empty() {
            return None;
        }
        let fault = match &self.group_address {
            Some(own) if !members.contains(own) => format!("it lacks {}, which is the group-address", own.0),
            None if members.iter().all(|member| member.port() != port) => format!(
                "no member has this server's port, {port}. Add this server to the list, or say with group-address \
                 which member it is"
            ),
            _ => return self.conflict_with_group().map(|(name, reason)| (name, reason.into())),
        };
        Some(("group-members", fault))
    }
}

#[cfg(test)]
mod tests {
    use super::MemberAddress;

    #[test]
    fn an_address_has_a_host_and_a_port() {
        assert_eq!(["a.b:1", "[::1]:65535"].map(MemberAddress::split), [Some(("a.b", 1)), Some(("::1", 65535))]);
        for text in ["a", "a:", ":1", "a:0", "a:65536", "::1:7", "[]:1", "a:1,b:2", "a:+1", "a\n:1"] {
            assert!(MemberAddress::parse(text.as_bytes()).is_err(), "{text}");
        }
    }
}
