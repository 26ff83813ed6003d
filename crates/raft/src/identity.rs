//! The folder of a member, and the file in it that says which node of which group the server is.
//!
//! ```text
//! member                  the identity
//! <node id>/log           the vote, and which segments the log has
//! <node id>/log-<n>       the segments
//! <node id>/snapshot      which snapshot is current, and what it covers
//! <node id>/<name>.rdb    the snapshot
//! ```
//!
//! Replacing `member` is the one step by which a server becomes another node. The files of the earlier one stay.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ruddle_persist::storage::{Claim, Storage};
use serde::{Deserialize, Serialize};

use crate::NodeId;
use crate::files::{self, OpenError, about};

const FORMAT: u32 = 1;

/// Drawn at random when a group is formed. It keeps strangers out.
pub type GroupId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub node: NodeId,
    /// None until the node has joined.
    pub group: Option<GroupId>,
    /// Whether the server was in a group as another node. It then never helps to form one.
    pub is_rebuilding: bool,
    /// The group whose place this one has taken, after that had lost its majority.
    pub recovered_from: Option<GroupId>,
}

impl Identity {
    pub fn random_id() -> u64 {
        getrandom::u64().expect("the system has random numbers").max(1)
    }

    pub fn fresh() -> Self {
        Self { node: Self::random_id(), group: None, is_rebuilding: false, recovered_from: None }
    }
}

#[derive(Serialize, Deserialize)]
struct MemberFile {
    format: u32,
    identity: Identity,
}

fn node_folder(folder: &Path, node: NodeId) -> PathBuf {
    folder.join(format!("{node:016x}"))
}

pub struct Folder {
    pub(crate) storage: Arc<dyn Storage>,
    path: PathBuf,
    _claim: Claim,
}

impl Folder {
    /// Whether a server has been a member in this folder, or has set out to be one.
    pub fn is_used(storage: &dyn Storage, path: &Path) -> io::Result<bool> {
        Ok(storage.stat(path)?.is_some_and(|it| it.is_folder) && storage.stat(&path.join("member"))?.is_some())
    }

    /// Makes the folder if it is missing, and keeps other servers from it.
    pub fn claim(storage: Arc<dyn Storage>, path: PathBuf) -> io::Result<Self> {
        storage.restore_folder(&path).map_err(about(&path))?;
        let claim = storage.claim(&path.join("member")).map_err(about(&path))?;
        Ok(Self { storage, path, _claim: claim })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn of_node(&self, node: NodeId) -> PathBuf {
        node_folder(&self.path, node)
    }

    /// Makes the folder of a node that has not joined. An attempt that failed may have left files in it.
    pub(crate) fn make_room_for(&self, node: NodeId) -> io::Result<PathBuf> {
        let path = self.of_node(node);
        let make = || {
            if self.storage.stat(&path)?.is_some() {
                self.storage.remove_folder(&path)?;
            }
            self.storage.restore_folder(&path)
        };
        make().map_err(about(&path))?;
        Ok(path)
    }

    pub fn read_identity(&self) -> Result<Option<Identity>, OpenError> {
        Self::identity_in(&*self.storage, &self.path)
    }

    /// The folder of the node that the member at `path` is, if it has joined a group. It needs no claim.
    pub fn current_node(storage: &dyn Storage, path: &Path) -> Result<Option<PathBuf>, OpenError> {
        let identity = Self::identity_in(storage, path)?.filter(|identity| identity.group.is_some());
        Ok(identity.map(|identity| node_folder(path, identity.node)))
    }

    fn identity_in(storage: &dyn Storage, folder: &Path) -> Result<Option<Identity>, OpenError> {
        let path = folder.join("member");
        match files::read::<MemberFile>(storage, &path)? {
            Some(MemberFile { format: FORMAT, identity }) => Ok(Some(identity)),
            Some(_) => Err(io::Error::other(format!("{path:?} was written by a later release")).into()),
            None => Ok(None),
        }
    }

    pub fn write_identity(&self, identity: Identity) -> io::Result<()> {
        self.storage.restore_folder(&self.path).map_err(about(&self.path))?;
        files::write(&*self.storage, &self.path.join("member"), &MemberFile { format: FORMAT, identity })
    }

    /// Whether the disk takes writes again, and has room for some.
    pub fn probe(&self) -> io::Result<()> {
        let file = self.storage.restore_folder(&self.path).and_then(|()| self.storage.create_unnamed(&self.path));
        let fill = |file: Box<dyn ruddle_persist::storage::UnnamedFile>| {
            file.write_at(0, &vec![0; 4 << 20])?;
            file.sync()
        };
        file.and_then(fill).map_err(about(&self.path))
    }
}
