//! What a handler says about a change, and what listeners hear of it.

use ruddle_config::EventClasses;

use crate::DbIndex;

/// A keyspace event, under the name that subscribers see.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub name: &'static str,
    pub class: EventClasses,
}

macro_rules! constructors {
    ($($name:ident: $class:ident),*) => {$(
        pub const fn $name(name: &'static str) -> Self {
            Self { name, class: EventClasses::$class }
        }
    )*};
}

impl Event {
    constructors! {
        generic: GENERIC, string: STRING, list: LIST, set: SET, hash: HASH, sorted_set: SORTED_SET, stream: STREAM,
        module: MODULE, array: ARRAY
    }

    pub const DEL: Self = Self::generic("del");
    pub const EXPIRE: Self = Self::generic("expire");
    pub const PERSIST: Self = Self::generic("persist");
    pub const XDEL: Self = Self::stream("xdel");
    pub const XTRIM: Self = Self::stream("xtrim");
    pub const XSETID: Self = Self::stream("xsetid");
    /// A change that watchers and waiters notice, and subscribers do not.
    pub const UNNAMED: Self = Self { name: "", class: EventClasses::empty() };

    pub const EVICTED: Self = Self { name: "evicted", class: EventClasses::EVICTED };
    pub const EXPIRED: Self = Self { name: "expired", class: EventClasses::EXPIRED };
    pub const FIELDS_EXPIRED: Self = Self::hash("hexpired");
    pub(crate) const NEW: Self = Self { name: "new", class: EventClasses::NEW };
    pub(crate) const OVERWRITTEN: Self = Self { name: "overwritten", class: EventClasses::OVERWRITTEN };
    pub(crate) const TYPE_CHANGED: Self = Self { name: "type_changed", class: EventClasses::TYPE_CHANGED };
    pub(crate) const KEY_MISS: Self = Self { name: "keymiss", class: EventClasses::KEY_MISS };

    /// False for changes that leave the key in place and bring nothing new to read.
    pub(crate) fn may_answer_waiters(self) -> bool {
        ![Self::EXPIRE, Self::PERSIST, Self::XDEL, Self::XTRIM, Self::XSETID].contains(&self)
    }
}

/// One line of a transaction's record.
#[derive(Debug)]
pub enum Change {
    /// It is written down only when somebody listens.
    Key(KeyChange),
    /// One database was emptied, or all of them.
    Flushed(Option<DbIndex>),
    Swapped(DbIndex, DbIndex),
}

impl Change {
    pub fn of_key(&self) -> Option<&KeyChange> {
        match self {
            Self::Key(change) => Some(change),
            Self::Flushed(_) | Self::Swapped(..) => None,
        }
    }
}

#[derive(Debug)]
pub struct KeyChange {
    pub db: DbIndex,
    pub key: Box<[u8]>,
    pub kind: ChangeKind,
    pub event: Event,
    /// The hash fields concerned, if subscribers can ask for them.
    pub fields: Vec<Box<[u8]>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    /// The key was added, changed or removed.
    Modified,
    /// The key was read from a snapshot.
    Loaded,
    /// Something has changed that watchers do not notice, such as the state of a stream's consumer group.
    Internal,
    /// Nothing has changed, or the event accompanies another change.
    EventOnly,
}
