//! Keys, values and other text from users, on their way into a message for the log.
//!
//! Such messages are put together in many crates, often as errors and long before anything decides to log them. The log
//! belongs to the process, so the choice to keep user data out of it does too.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use crate::quote;

/// What stands in a message in place of hidden text.
pub const REDACTED: &str = "*redacted*";

/// How many switches are on.
static HIDING: AtomicUsize = AtomicUsize::new(0);

pub fn is_user_data_hidden() -> bool {
    HIDING.load(Relaxed) > 0
}

/// As [`quote`], unless user data is hidden.
pub fn quote_user_data(bytes: &[u8]) -> String {
    if is_user_data_hidden() { REDACTED.into() } else { quote(bytes) }
}

/// One server's `hide-user-data-from-log`. User data is hidden while any switch of the process is on.
pub struct UserDataSwitch(AtomicBool);

impl UserDataSwitch {
    pub fn new(hides: bool) -> Self {
        let switch = Self(AtomicBool::new(false));
        switch.set(hides);
        switch
    }

    pub fn set(&self, hides: bool) {
        match (self.0.swap(hides, Relaxed), hides) {
            (false, true) => _ = HIDING.fetch_add(1, Relaxed),
            (true, false) => _ = HIDING.fetch_sub(1, Relaxed),
            _ => {}
        }
    }
}

impl Drop for UserDataSwitch {
    fn drop(&mut self) {
        self.set(false);
    }
}
