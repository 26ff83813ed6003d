//! The users of a running server, and what happens to their connections when they change.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock};

use arc_swap::{ArcSwap, Guard};
use parking_lot::{Mutex, RwLock};
use ruddle_config::ChannelDefault;

use super::log::{Log, Reason};
use super::rules::{RuleError, User};
use crate::engine::{Client, Context};
use crate::{Error, Result};

pub const DEFAULT: &[u8] = b"default";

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

    /// For the server's own work. No command can change it.
    pub fn internal() -> Arc<Self> {
        static INTERNAL: LazyLock<Arc<Account>> =
            LazyLock::new(|| Account::new(b"(superuser)", User::unrestricted(b"")));
        Arc::clone(&INTERNAL)
    }

    #[inline]
    pub fn is_unrestricted(&self) -> bool {
        self.is_unrestricted.load(Acquire)
    }

    pub fn user(&self) -> Guard<Arc<User>> {
        self.user.load()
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
    pub(super) log: Mutex<Log>,
    /// Held while the ACL file is read or written, so that an older state never replaces a newer.
    pub(super) file: Mutex<()>,
}

impl Accounts {
    pub(crate) fn new(requirepass: &[u8]) -> Self {
        let default = Account::new(DEFAULT, User::unrestricted(requirepass));
        let by_name = RwLock::new([(DEFAULT.to_vec(), Arc::clone(&default))].into());
        Self { by_name, default, log: Mutex::default(), file: Mutex::default() }
    }

    pub(crate) fn default_account(&self) -> Arc<Account> {
        Arc::clone(&self.default)
    }

    pub fn default_needs_password(&self) -> bool {
        self.default.user().needs_password()
    }

    /// Whether a connection is the default user without having to authenticate.
    #[cold]
    pub(crate) fn is_open(&self) -> bool {
        let user = self.default.user();
        user.is_enabled() && !user.needs_password()
    }

    /// The hashes of the passwords that let a node into the cluster: those of the users who could let it in by
    /// `CLUSTER MEET`, or if there are none, the default user's.
    pub(crate) fn cluster_passwords(&self) -> Vec<[u8; 32]> {
        let request: [&[u8]; 4] = [b"cluster", b"meet", b"", b""];
        let meet = crate::table::table().resolve(&request).expect("the command exists");
        let by_name = self.by_name.read();
        let others = by_name.values().filter(|account| account.name != DEFAULT);
        let users = [&self.default].into_iter().chain(others).map(|account| account.user());
        let operators = users.filter(|user| user.is_enabled() && user.check(meet, &request).is_ok());
        let hashes: Vec<_> = operators.flat_map(|user| user.hashes().to_vec()).collect();
        if hashes.is_empty() { self.default.user().hashes().to_vec() } else { hashes }
    }

    pub(crate) fn get(&self, name: &[u8]) -> Option<Arc<Account>> {
        self.by_name.read().get(name).cloned()
    }

    /// All users at one instant.
    pub(super) fn users(&self) -> Users {
        self.by_name.read().iter().map(|(name, account)| (name.clone(), User::clone(&account.user()))).collect()
    }

    pub(crate) fn set_requirepass(&self, password: &[u8]) {
        let _changing = self.by_name.write();
        self.default.replace(User::clone(&self.default.user()).with_requirepass(password));
    }

    /// Makes these the only users. Returns the accounts that are gone.
    pub(super) fn replace_all(&self, users: Users) -> Vec<Arc<Account>> {
        let mut by_name = self.by_name.write();
        let gone = by_name.extract_if(.., |name, _| !users.contains_key(name)).map(|(_, account)| account).collect();
        for (name, user) in users {
            match by_name.get(&name) {
                Some(account) => _ = account.replace(user),
                None => _ = by_name.insert(name.clone(), Account::new(&name, user)),
            }
        }
        gone
    }
}

impl Context<'_> {
    /// `command` is the name of the request, for the log.
    pub(crate) fn authenticate(&mut self, command: &[u8], name: &[u8], password: &[u8]) -> Result {
        let by_name = self.engine.accounts.by_name.read();
        let account = by_name.get(name);
        // A name that does not exist costs a comparison too.
        let accepted = account.unwrap_or(&self.engine.accounts.default).user().accepts(password);
        if let Some(account) = account.filter(|_| accepted) {
            self.session.act_as(Arc::clone(account));
            self.session.authenticated = true;
            return Ok(());
        }
        drop(by_name);
        self.log_denial(&self.session.client, name, Reason::Auth, command);
        Err(Error::new("WRONGPASS invalid username-password pair or user is disabled."))
    }

    pub(crate) fn log_out(&mut self) {
        self.session.act_as(self.engine.accounts.default_account());
        self.session.authenticated = self.engine.accounts.is_open();
    }

    /// Applies all the rules or none, to a new user if there is none of that name.
    pub(super) fn change_user(&mut self, name: &[u8], rules: &[&[u8]]) -> std::result::Result<(), RuleError> {
        let channels = self.settings.acl_pubsub_default;
        let mut by_name = self.engine.accounts.by_name.write();
        let Some(account) = by_name.get(name) else {
            by_name.insert(name.to_vec(), Account::new(name, User::new(channels).with_rules(rules, channels)?));
            return Ok(());
        };
        let lost_channels = account.replace(User::clone(&account.user()).with_rules(rules, channels)?);
        drop(by_name);
        if lost_channels {
            self.close_forbidden_subscribers();
        }
        Ok(())
    }

    pub(super) fn delete_users(&mut self, names: &[&[u8]]) -> usize {
        let mut by_name = self.engine.accounts.by_name.write();
        let gone: Vec<_> = names.iter().filter_map(|&name| by_name.remove(name)).collect();
        drop(by_name);
        self.close_accounts(&gone);
        gone.len()
    }

    /// Ends the connections of accounts that nobody can take any more. A script or `EXEC` under way loses its rights.
    pub(super) fn close_accounts(&mut self, gone: &[Arc<Account>]) {
        for account in gone {
            account.replace(User::new(ChannelDefault::None));
        }
        for client in self.engine.clients.all() {
            let held = client.account();
            if gone.iter().any(|account| Arc::ptr_eq(account, &held)) {
                self.close(&client);
            }
        }
    }

    pub(super) fn close_forbidden_subscribers(&mut self) {
        self.engine.pubsub.for_each_subscription(|topic, name, client| {
            if !client.account().user().allows_channel(topic, name) {
                self.close(client);
            }
        });
    }

    /// The caller's own connection gets its reply first.
    fn close(&mut self, client: &Client) {
        if client.id == self.session.client.id { self.session.closing = true } else { client.kill() }
    }
}
