//! The users of a running server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use arc_swap::{ArcSwap, Guard};
use parking_lot::{Mutex, RwLock};
use ruddle_config::ChannelDefault;

use super::log::Log;
use super::rules::{Denial, PasswordHash, RuleError, User, Vocabulary};
use crate::args::Args;
use crate::table::{Spec, Table};

pub const DEFAULT_USER: &[u8] = b"default";

pub type Users = BTreeMap<Vec<u8>, User>;

/// A name and its current rules. Connections hold on to it, and so see a change with their next command.
pub struct Account {
    pub name: Vec<u8>,
    user: ArcSwap<User>,
    is_unrestricted: AtomicBool,
}

impl Account {
    fn new(name: &[u8], user: User) -> Arc<Self> {
        let is_unrestricted = user.is_unrestricted().into();
        Arc::new(Self { name: name.to_vec(), user: ArcSwap::from_pointee(user), is_unrestricted })
    }

    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.is_unrestricted.load(Acquire)
    }

    pub fn user(&self) -> Guard<Arc<User>> {
        self.user.load()
    }

    pub fn check(&self, spec: &Spec, args: Args) -> Result<(), Denial> {
        if self.is_unrestricted() { Ok(()) } else { self.user().check(spec, args) }
    }

    /// Names the key or channel, which only an administrator is told.
    pub fn explain_fully(&self, denial: Denial, spec: &Spec, args: Args) -> Vec<u8> {
        let (verb, object, noun) = match denial {
            Denial::Command => ("run", spec.name.as_bytes(), "command"),
            Denial::Key(index) => ("access", args[index], "key"),
            Denial::Channel(index) => ("access", args[index], "channel"),
        };
        [
            b"User ",
            &self.name[..],
            b" has no permissions to ",
            verb.as_bytes(),
            b" the '",
            object,
            b"' ",
            noun.as_bytes(),
        ]
        .concat()
    }

    pub(crate) fn explain(&self, denial: Denial, spec: &Spec, args: Args) -> Vec<u8> {
        match denial {
            Denial::Command => self.explain_fully(denial, spec, args),
            Denial::Key(_) => b"No permissions to access a key".to_vec(),
            Denial::Channel(_) => b"No permissions to access a channel".to_vec(),
        }
    }

    /// Returns whether a channel may have been lost.
    fn replace(&self, user: User) -> bool {
        let user = Arc::new(user);
        let old = self.user.swap(Arc::clone(&user));
        self.is_unrestricted.store(user.is_unrestricted(), Release);
        !user.keeps_channels_of(&old)
    }
}

pub struct Accounts {
    /// Held for writing while any account changes, and for reading while a connection takes one.
    by_name: RwLock<BTreeMap<Vec<u8>, Arc<Account>>>,
    default: Arc<Account>,
    /// For the server's own work. No command can change it.
    internal: Arc<Account>,
    table: &'static Table,
    pub log: Mutex<Log>,
}

impl Accounts {
    pub(crate) fn new(table: &'static Table, requirepass: &[u8]) -> Self {
        let default = Account::new(DEFAULT_USER, User::unrestricted(table, requirepass));
        let by_name = RwLock::new([(DEFAULT_USER.to_vec(), Arc::clone(&default))].into());
        let internal = Account::new(b"(superuser)", User::unrestricted(table, b""));
        Self { by_name, default, internal, table, log: Mutex::default() }
    }

    pub(crate) fn internal_account(&self) -> Arc<Account> {
        Arc::clone(&self.internal)
    }

    pub(crate) fn default_account(&self) -> Arc<Account> {
        Arc::clone(&self.default)
    }

    pub fn default_needs_password(&self) -> bool {
        self.default.user().needs_password()
    }

    /// Whether a connection is the default user without having to authenticate.
    #[cold]
    pub fn is_open(&self) -> bool {
        let user = self.default.user();
        user.is_enabled() && !user.needs_password()
    }

    /// The hashes of the passwords of the users who may send a request, or if there are none, the default user's.
    pub fn passwords_that_allow(&self, spec: &Spec, request: Args) -> Vec<[u8; 32]> {
        let by_name = self.by_name.read();
        let others = by_name.values().filter(|account| account.name != DEFAULT_USER);
        let users = [&self.default].into_iter().chain(others).map(|account| account.user());
        let operators = users.filter(|user| user.is_enabled() && user.check(spec, request).is_ok());
        let hashes: Vec<_> = operators.flat_map(|user| user.hashes().to_vec()).collect();
        if hashes.is_empty() { self.default.user().hashes().to_vec() } else { hashes }
    }

    pub fn get(&self, name: &[u8]) -> Option<Arc<Account>> {
        self.by_name.read().get(name).cloned()
    }

    /// All users at one instant.
    pub fn users(&self) -> Users {
        self.by_name.read().iter().map(|(name, account)| (name.clone(), User::clone(&account.user()))).collect()
    }

    pub fn set_requirepass(&self, password: &[u8]) {
        let _changing = self.by_name.write();
        self.default.replace(User::clone(&self.default.user()).with_requirepass(password));
    }

    /// Makes these the only users. Returns the accounts that are gone.
    pub fn replace_all(&self, users: Users) -> Vec<Arc<Account>> {
        let mut by_name = self.by_name.write();
        let gone = by_name.extract_if(.., |name, _| !users.contains_key(name));
        let gone = gone.map(|(_, account)| self.revoke(account)).collect();
        for (name, user) in users {
            match by_name.get(&name) {
                Some(account) => _ = account.replace(user),
                None => _ = by_name.insert(name.clone(), Account::new(&name, user)),
            }
        }
        gone
    }

    /// Calls `adopt` with the account if the password is right. No account is deleted until that has returned.
    pub fn authenticate(&self, name: &[u8], password: &PasswordHash, adopt: impl FnOnce(&Arc<Account>)) -> bool {
        let by_name = self.by_name.read();
        let account = by_name.get(name);
        // A name that does not exist costs a comparison too.
        let accepted = account.unwrap_or(&self.default).user().accepts(password);
        account.filter(|_| accepted).map(adopt).is_some()
    }

    /// The same for a client that has proved its name in another way.
    pub fn admit(&self, name: &[u8], adopt: impl FnOnce(&Arc<Account>)) -> bool {
        self.by_name.read().get(name).filter(|account| account.user().is_enabled()).map(adopt).is_some()
    }

    /// Applies all the rules or none, to a new user if there is none of that name. Returns whether a connection
    /// may have lost a channel.
    pub fn change_user(&self, name: &[u8], rules: &[&[u8]], channels: ChannelDefault) -> Result<bool, RuleError> {
        let vocabulary = Vocabulary { table: self.table, channels };
        let mut by_name = self.by_name.write();
        let Some(account) = by_name.get(name) else {
            by_name.insert(name.to_vec(), Account::new(name, User::new(vocabulary).with_rules(rules, vocabulary)?));
            return Ok(false);
        };
        let lost_channels = account.replace(User::clone(&account.user()).with_rules(rules, vocabulary)?);
        Ok(lost_channels && Arc::strong_count(account) > 1)
    }

    /// Returns the accounts that are gone.
    pub fn delete(&self, names: &[&[u8]]) -> Vec<Arc<Account>> {
        let mut by_name = self.by_name.write();
        names.iter().filter_map(|&name| by_name.remove(name)).map(|account| self.revoke(account)).collect()
    }

    /// Takes all rights from an account that is deleted, so that a script or `EXEC` under way loses them too.
    fn revoke(&self, account: Arc<Account>) -> Arc<Account> {
        account.replace(User::new(Vocabulary { table: self.table, channels: ChannelDefault::None }));
        account
    }
}
