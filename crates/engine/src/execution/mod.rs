//! A command's way through the engine.
//!
//! | step | file |
//! |---|---|
//! | parse a connection's requests, and take them in turn | `window`, `batch` |
//! | spare repeated requests what need be done only once | `runs` |
//! | the one function that executes a command, whatever its [`Origin`] | `execute` |
//! | may it run? | `admit`, `authorize`, `eviction`, `pause` |
//! | in a group, is it this member's to run? | `member`, `relay` |
//! | take its shards | `lock` |
//! | log it, serve its waiters and send its effects | `commit`, `waiters`, `stand_ins`, `outbox` |

mod admit;
mod allowance;
mod authorize;
mod batch;
mod blocking;
mod commit;
mod context;
mod engine;
mod events;
mod eviction;
mod execute;
mod host;
mod invalidation;
mod limits;
mod links;
mod loan;
mod lock;
mod member;
mod metering;
mod monitors;
mod origin;
mod outbox;
mod pause;
mod plugins;
mod pushes;
mod relay;
mod row;
mod runs;
mod script;
mod server_context;
mod session;
mod stand_ins;
mod transaction;
mod upkeep;
mod waiters;
mod window;

pub use allowance::Allowance;
pub use batch::{Next, Progress};
pub use blocking::Block;
pub use context::Context;
pub use engine::{Engine, Mode, Observer, REDIS_VERSION};
pub use host::{BlockingLink, Host, Stop};
pub use loan::{write_string, write_substring};
pub use member::Duty;
pub use origin::Origin;
pub use pause::{PauseOwner, PauseScope};
pub use plugins::{ChangeListener, CommandUsage, Plugins, Router, Service, StoredState, UsageListener};
pub use relay::{Note, Portable, Ties};
pub use row::{Commands, Family, Handler, Row, ServerHandler, TypeFamily};
pub use script::{ScriptFate, ScriptRules};
pub use server_context::ServerContext;
pub(crate) use session::Replies;
pub use session::Session;
pub use stand_ins::Errand;
pub(crate) use transaction::{Queue, exec_abort};
pub use upkeep::Sweeper;
