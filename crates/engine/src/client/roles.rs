//! How many clients do what, kept as they change, so that `INFO` need not look at each.

use std::sync::atomic::Ordering::Relaxed;

use super::{Client, Clients};

#[derive(Clone, Copy)]
pub enum Role {
    Connected,
    Subscriber,
    Watching,
    Blocked,
    BlockedWithDeadline,
    /// It is passed on to the leader of a group, and blocked there.
    BlockedOnLeader,
    /// It has been killed, has left or has become a replica, and counts in no role.
    Uncounted,
}

impl Role {
    /// Of those that are counted.
    pub const COUNT: usize = Self::Uncounted as usize;
}

impl Client {
    #[inline]
    pub fn has_role(&self, role: Role) -> bool {
        self.roles.load(Relaxed) & 1 << role as u8 != 0
    }

    #[inline]
    pub fn set_role(&self, role: Role, is_taken: bool) {
        let Some(stats) = self.counted_in.as_ref().filter(|_| self.has_role(role) != is_taken) else { return };
        let bit = 1 << role as u8;
        let old = if is_taken { self.roles.fetch_or(bit, Relaxed) } else { self.roles.fetch_and(!bit, Relaxed) };
        let new = if is_taken { old | bit } else { old & !bit };
        let [old, new] = [old, new].map(|roles| if roles & 1 << Role::Uncounted as u8 == 0 { roles } else { 0 });
        for (index, count) in stats.local().roles.iter().enumerate() {
            count.add(i64::from(new >> index & 1) - i64::from(old >> index & 1));
        }
    }
}

impl Clients {
    /// By [`Role`], how many clients have it.
    pub fn count_roles(&self) -> [usize; Role::COUNT] {
        let add = |sums: [i64; _], thread: &crate::stats::ThreadStats| {
            std::array::from_fn(|role| sums[role] + thread.roles[role].get())
        };
        // One thread may have been read before a client took a role there, and another after it left the role.
        self.stats.threads().fold([0; Role::COUNT], add).map(|count| count.max(0) as usize)
    }
}
