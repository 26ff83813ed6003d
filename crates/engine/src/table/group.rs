//! The headings that commands are documented under.

use super::flags::Acl;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    /// The name in `COMMAND DOCS`.
    pub name: &'static str,
    pub(super) category: Category,
}

/// The ACL category that a group's commands have unless their rows say otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Category {
    OfRedis(Acl),
    Own(&'static str),
}

impl Group {
    pub const GENERIC: Self = Self::new("generic", Acl::KEYSPACE);
    pub const CONNECTION: Self = Self::new("connection", Acl::CONNECTION);
    pub const SERVER: Self = Self::new("server", Acl::empty());

    pub const fn new(name: &'static str, category: Acl) -> Self {
        Self { name, category: Category::OfRedis(category) }
    }

    /// A group that adds an ACL category, whose name is in lower case.
    pub const fn with_own_category(name: &'static str, category: &'static str) -> Self {
        Self { name, category: Category::Own(category) }
    }
}
