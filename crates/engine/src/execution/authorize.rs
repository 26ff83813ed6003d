//! Who a session is, and whether its user may send a request.

use std::sync::Arc;

use foldhash::HashSet;
use ruddle_config::UserField;
use ruddle_types::UnixMs;

use super::{Engine, Origin, ServerContext, Session};
use crate::acl::Account;
use crate::acl::log::{Incident, Reason};
use crate::acl::rules::{Denial, PasswordHash, hash_password};
use crate::args::Args;
use crate::client::Client;
use crate::error::{Error, ErrorKind, Result};
use crate::table::Spec;
use crate::table::flags::NO_AUTH;

/// What a session has logged in with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proof {
    Password(PasswordHash),
    Certificate,
}

fn wrong_login() -> Error {
    Error::of(ErrorKind::Unauthenticated, "WRONGPASS invalid username-password pair or user is disabled.")
}

impl ServerContext<'_> {
    #[inline]
    pub(crate) fn needs_authentication(&self) -> bool {
        !self.session.authenticated && !self.engine.accounts.is_open()
    }

    /// Checks a command by the rules of this moment, which may have changed since it was queued or blocked.
    #[cold]
    pub(super) fn authorize(&mut self, spec: &Spec, args: Args) -> Result {
        if self.origin == Origin::Client && self.needs_authentication() && !spec.flags.contains(NO_AUTH) {
            return Err(Error::NO_AUTH);
        }
        self.leave_to_leader(spec)?;
        let of_waiter = self.serving.as_ref().map(|serving| serving.blocked.client.account());
        let account = of_waiter.as_ref().unwrap_or(&self.session.account);
        let Err(denial) = account.check(spec, args) else { return Ok(()) };
        let (reason, object, action) = match denial {
            Denial::Command => (Reason::Command, spec.name.as_bytes(), "execute the command or subcommand"),
            Denial::Key(index) => (Reason::Key, args[index], "touch the specified keys"),
            Denial::Channel(index) => (Reason::Channel, args[index], "access one of the channels used as arguments"),
        };
        self.log_denial(&account.name, reason, object);
        let text = match self.origin {
            Origin::Exec => format!(
                "NOPERM ACLs rules changed between the moment the transaction was accumulated and the EXEC call. \
                 This command is no longer allowed for the following reason: no permission to {action}"
            )
            .into_bytes(),
            Origin::Script => [b"ERR ACL failure in script: ", &account.explain(denial, spec, args)[..]].concat(),
            _ => [b"NOPERM ", &account.explain(denial, spec, args)[..]].concat(),
        };
        Err(Error::text(text).with_kind(ErrorKind::Forbidden))
    }

    fn log_denial(&self, username: &[u8], reason: Reason, object: &[u8]) {
        self.stats.access_denied[reason as usize].add(1);
        let context = match self.origin {
            Origin::Script => "lua",
            Origin::Exec => "multi",
            Origin::Client if self.session.queue.is_some() => "multi",
            _ => "toplevel",
        };
        let (incident, now) = (Incident::new(reason, context, object, username), UnixMs::now());
        let mut client = Vec::new();
        self.requester().describe(self.engine.table, now, &mut client);
        self.engine.accounts.log.lock().add(incident, client, now, self.settings.acllog_max_len);
    }

    /// `command` is the name of the request, for the log.
    pub fn authenticate(&mut self, command: &[u8], name: &[u8], password: &[u8]) -> Result {
        self.log_in(command, name, hash_password(password))
    }

    pub(super) fn log_in(&mut self, command: &[u8], name: &[u8], password: PasswordHash) -> Result {
        if self.engine.accounts.authenticate(name, &password, |account| self.session.act_as(Arc::clone(account))) {
            (self.session.authenticated, self.session.proof) = (true, Some(Box::new(Proof::Password(password))));
            return Ok(());
        }
        self.log_denial(name, Reason::Auth, command);
        Err(wrong_login())
    }

    /// Logs in as the first of the users, named by a valid certificate, that exists and is on.
    pub fn log_in_by_certificate(&mut self, names: &[impl AsRef<[u8]>]) -> Result {
        // Another member of a group may vouch for a certificate only where this one would take it too.
        let is_allowed = self.settings.tls_auth_clients_user != UserField::Off;
        let (accounts, session) = (&self.engine.accounts, &mut *self.session);
        let mut admit = |name: &[u8]| accounts.admit(name, |account| session.act_as(Arc::clone(account)));
        if is_allowed && names.iter().any(|name| admit(name.as_ref())) {
            (self.session.authenticated, self.session.proof) = (true, Some(Box::new(Proof::Certificate)));
            return Ok(());
        }
        self.log_denial(names.first().map_or(&[], AsRef::as_ref), Reason::Certificate, b"");
        Err(wrong_login())
    }

    pub(crate) fn log_out(&mut self) {
        self.session.act_as(self.engine.accounts.default_account());
        (self.session.authenticated, self.session.proof) = (self.engine.accounts.is_open(), None);
    }

    /// Ends the connections of accounts that have been deleted.
    pub fn close_accounts(&mut self, gone: &[Arc<Account>]) {
        // Nobody can take a deleted account, so one that only the caller holds has no connection.
        let held: HashSet<_> = gone.iter().filter(|account| Arc::strong_count(account) > 1).map(Arc::as_ptr).collect();
        if held.is_empty() {
            return;
        }
        for client in self.engine.clients.all() {
            if held.contains(&Arc::as_ptr(&client.account())) {
                self.close(&client);
            }
        }
    }

    /// Ends the connections that are subscribed to a channel which their user has lost.
    pub fn close_forbidden_subscribers(&mut self) {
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

impl Engine {
    /// Whether a viewer may see what a request would show. A denial is not logged, since a viewer asks on its own
    /// accord. A command that `rename-command` hides is closed to all.
    pub fn permit_viewer(&self, session: &Session, spec: &Spec, args: Args) -> Result {
        if self.renames.hides(args[0]) || session.account.check(spec, args).is_err() {
            let text = format!("NOPERM This user may not run '{}' here", spec.name);
            return Err(Error::text(text).with_kind(ErrorKind::Forbidden));
        }
        Ok(())
    }
}
