//! What the leader of a group tells the member that passes a client on to it.
//!
//! That member sends the client's bytes as they come, and reads none of them. The leader has the session, and answers as
//! it does any client. Between the replies, or in the place of one, it writes [notes](Note): `^`, and then words as a
//! request has them. From those the member knows when the client is between two requests, and all that it needs to take
//! the session to another leader.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ruddle_resp::{Protocol, Reply};
use ruddle_text::parse_u64;

use super::authorize::Proof;
use super::{Origin, Replies, ServerContext, Session};
use crate::args::Args;
use crate::client::{Labels, Peer};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ties {
    /// All that the session has is [`Portable`].
    Free,
    /// It has a transaction, subscriptions or the like.
    Tied,
    Blocked,
}

/// The part of a session that can go to another member.
#[derive(Clone, Debug)]
pub struct Portable {
    db: u32,
    is_resp3: bool,
    no_touch: bool,
    no_evict: bool,
    reads_replicas: bool,
    labels: Labels,
    login: Option<(Vec<u8>, Proof)>,
}

impl Portable {
    pub fn words(&self) -> Vec<Vec<u8>> {
        let modes = [self.is_resp3, self.no_touch, self.no_evict, self.reads_replicas];
        let Labels { name, library_name, library_version } = self.labels.clone();
        let mut words = vec![self.db.to_string().into(), modes.map(|it| b'0' + u8::from(it)).into()];
        words.extend([name, library_name, library_version]);
        match &self.login {
            Some((user, Proof::Password(password))) => words.extend([user.clone(), password.into()]),
            Some((user, Proof::Certificate)) => words.push(user.clone()),
            None => {}
        }
        words
    }

    pub fn parse(words: Args) -> Option<Self> {
        let ([db, modes, name, library, version], login) = words.split_first_chunk()?;
        let [is_resp3, no_touch, no_evict, reads_replicas] = <[u8; 4]>::try_from(*modes).ok()?.map(|it| it == b'1');
        let label = |word: &[u8]| word.iter().all(u8::is_ascii_graphic).then(|| word.to_vec());
        let labels = Labels { name: label(name)?, library_name: label(library)?, library_version: label(version)? };
        let login = match *login {
            [] => None,
            [user] => Some((user.into(), Proof::Certificate)),
            [user, password] => Some((user.into(), Proof::Password(password.try_into().ok()?))),
            _ => return None,
        };
        Some(Self { db: parse_u64(db)?.try_into().ok()?, is_resp3, no_touch, no_evict, reads_replicas, labels, login })
    }
}

#[derive(Debug)]
pub enum Note {
    /// So many more of the client's bytes have been run, and their replies are before this.
    Ran(usize, Ties),
    Session(Portable),
    /// A request that is about the member itself. Its reply takes the note's place, if the client wants replies.
    Run {
        request: Vec<Vec<u8>>,
        is_answered: bool,
    },
    /// This server no longer leads. What has not been run may go to another.
    Leave,
    /// The client is to be closed.
    Close,
    /// The client is a replica, and what follows is not RESP.
    Raw,
}

impl Note {
    /// No type of RESP starts with it.
    pub const MARK: u8 = b'^';

    pub fn write(&self, reply: &mut Reply) {
        reply.raw(&[Self::MARK]);
        let (name, words) = match self {
            Self::Ran(len, ties) => {
                let name = match ties {
                    Ties::Free => "free",
                    Ties::Tied => "tied",
                    Ties::Blocked => "blocked",
                };
                return reply.bulks([name, itoa::Buffer::new().format(*len)]);
            }
            Self::Session(session) => ("session", &session.words()),
            Self::Run { request, is_answered } => (if *is_answered { "run" } else { "quiet" }, request),
            Self::Leave => ("leave", &Vec::new()),
            Self::Close => ("close", &Vec::new()),
            Self::Raw => ("raw", &Vec::new()),
        };
        reply.array(1 + words.len());
        reply.bulk(name);
        words.iter().for_each(|word| reply.bulk(word));
    }

    pub fn parse(words: Args) -> Option<Self> {
        let (&name, rest) = words.split_first()?;
        let ran = |len: &[u8], ties| Some(Self::Ran(parse_u64(len)?.try_into().ok()?, ties));
        let request = || rest.iter().map(|word| word.to_vec()).collect();
        match (name, rest) {
            (b"free", [len]) => ran(len, Ties::Free),
            (b"tied", [len]) => ran(len, Ties::Tied),
            (b"blocked", [len]) => ran(len, Ties::Blocked),
            (b"session", _) => Portable::parse(rest).map(Self::Session),
            (b"run" | b"quiet", [_, ..]) => Some(Self::Run { request: request(), is_answered: name == b"run" }),
            (b"leave", []) => Some(Self::Leave),
            (b"close", []) => Some(Self::Close),
            (b"raw", []) => Some(Self::Raw),
            _ => None,
        }
    }
}

/// What the leader keeps with a session that another member passes on.
#[derive(Default)]
pub(super) struct Relayed {
    pub has_session_changed: bool,
    /// As last told. The request that has opened the session is not the client's, and is not told of.
    ties: Option<Ties>,
    /// Notes that must not be cut off with the replies that the client has turned off.
    unanswered: Reply,
}

impl Session {
    /// Whether another member of the group passes this client on.
    pub fn is_relayed(&self) -> bool {
        self.membership.relayed.is_some()
    }

    /// From now on the connection carries no notes.
    pub fn end_notes(&mut self) {
        self.membership.relayed = None;
    }
}

impl ServerContext<'_> {
    pub fn portable_session(&self) -> Portable {
        let (session, activity) = (&*self.session, &self.session.client.activity);
        Portable {
            db: self.db.db().0,
            is_resp3: activity.is_resp3.load(Relaxed),
            no_touch: !session.touching,
            no_evict: activity.no_evict.load(Relaxed),
            reads_replicas: activity.reads_replicas.load(Relaxed),
            labels: session.client.labels.lock().clone(),
            login: session.proof.as_ref().map(|proof| (session.account.name.clone(), **proof)),
        }
    }

    /// Takes on what a session has at another member. Its user must have that password here too.
    pub fn adopt_session(&mut self, portable: Portable) -> Result {
        let Portable { db, is_resp3, no_touch, no_evict, reads_replicas, labels, login } = portable;
        if login != self.portable_session().login {
            self.log_out();
            match login {
                Some((user, Proof::Password(password))) => self.log_in(b"AUTH", &user, password)?,
                Some((user, Proof::Certificate)) => self.log_in_by_certificate(&[user])?,
                None => {}
            }
        }
        self.db.select(self.engine.keyspace.db(db.into()).ok_or(Error::NO_SUCH_DB)?);
        self.set_protocol(if is_resp3 { Protocol::Resp3 } else { Protocol::Resp2 });
        self.set_touching(!no_touch);
        self.set_evictable(!no_evict);
        self.session.client.activity.reads_replicas.store(reads_replicas, Relaxed);
        *self.session.client.labels.lock() = labels;
        Ok(())
    }

    /// Turns a member's link, which is free, into the session of the client that it carries.
    pub fn become_relayed(&mut self, id: u64, peer: Peer, portable: Portable) -> Result {
        let accounts = &self.engine.accounts;
        let client = self.engine.clients.replace(&self.session.client, id, peer, accounts.default_account());
        *self.session = Session::new(Arc::clone(&client), accounts.is_open());
        self.adopt_session(portable)?;
        self.session.membership.relayed = Some(Box::default());
        Ok(())
    }

    /// Has the member that the client has dialled run a request about itself. Returns false if that is this server.
    #[cold]
    pub(super) fn pass_back(&mut self, args: Args) -> bool {
        if !self.session.is_relayed() || !matches!(self.origin, Origin::Client | Origin::Exec) {
            return false;
        }
        let is_answered = self.session.replies == Replies::On;
        let request = args.iter().map(|arg| arg.to_vec()).collect();
        // The member checks the rights of the user that the session has by now.
        let notes = [Note::Session(self.portable_session()), Note::Run { request, is_answered }];
        let relayed = self.session.membership.relayed.as_mut().expect("it is relayed");
        for note in notes {
            note.write(if is_answered { self.reply } else { &mut relayed.unanswered });
        }
        true
    }

    pub(super) fn note_progress(&mut self, consumed: usize) {
        let Some(mut relayed) = self.session.membership.relayed.take() else { return };
        self.reply.raw(std::mem::take(&mut relayed.unanswered).as_bytes());
        if std::mem::take(&mut relayed.has_session_changed) {
            Note::Session(self.portable_session()).write(self.reply);
        }
        let ties = self.session.ties();
        if relayed.ties.replace(ties).is_some_and(|told| consumed > 0 || told != ties) {
            Note::Ran(consumed, ties).write(self.reply);
        }
        self.session.membership.relayed = Some(relayed);
    }
}
