//! The names that a cluster's node announces. They end up in packets, and in fields of every node's `nodes.conf`.

use std::net::IpAddr;

#[derive(Clone, Copy)]
pub(crate) enum NameRule {
    /// An IP address, or a short host name.
    Address,
    Host,
    Node,
}

impl NameRule {
    pub fn check(self, name: &[u8]) -> Result<&[u8], &'static str> {
        let is_ip = || str::from_utf8(name).is_ok_and(|text| text.parse::<IpAddr>().is_ok());
        let is_of_host = |byte: &u8| byte.is_ascii_alphanumeric() || b"-.".contains(byte);
        let is_of_node = |&byte: &u8| byte > b' ' && byte != 0x7f && !b"!#$%&()*+,:;<=>?@[]^{|}~\"'\\".contains(&byte);
        // The names that Docker gives its containers have underscores.
        let is_of_address = |byte: &u8| is_of_host(byte) || *byte == b'_';
        match self {
            Self::Address if is_ip() => Ok(name),
            Self::Address if name.len() >= 46 => {
                Err("Hostnames for cluster-announce-ip must be less than 46 characters")
            }
            Self::Address if name.iter().all(is_of_address) => Ok(name),
            Self::Host if name.len() >= 256 => Err("Hostnames must be less than 256 characters"),
            Self::Node if name.len() >= 256 => Err("Announced human node name must be less than 256 characters"),
            Self::Address | Self::Host if !name.iter().all(is_of_host) => {
                Err("Hostnames may only contain alphanumeric characters, hyphens or dots")
            }
            Self::Node if !name.iter().all(is_of_node) => Err("Announced human node name contained invalid character"),
            _ => Ok(name),
        }
    }
}
