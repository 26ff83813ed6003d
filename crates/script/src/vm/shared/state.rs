//! What native functions keep between calls.

use foldhash::HashMap;
use ruddle_resp::Reply;

use super::Ref;
use crate::rand48::Rand48;
use crate::shebang::Flags;

/// What a library has registered.
pub struct Function {
    pub name: String,
    pub description: Option<Vec<u8>>,
    pub flags: Flags,
    pub library: String,
    /// Whether its library promises so.
    pub keeps_to_its_keys: bool,
    /// Whether it uses locals of its library, in which it could keep something from call to call.
    pub has_upvalues: bool,
    pub(crate) callback: Ref,
}

pub(crate) struct Location {
    pub source: String,
    pub line: i32,
}

#[derive(Default)]
pub(crate) struct State {
    /// The buffer for the replies of `redis.call`. Its protocol is the one that `redis.setresp` chose.
    pub command_reply: Reply,
    /// The read-only tables, by address.
    pub proxies: HashMap<usize, Ref>,
    pub random: Rand48,
    pub collector_was_touched: bool,
    pub has_cjson_settings: bool,
    /// Where the error that ended the script was raised.
    pub error_location: Option<Location>,
    /// While a library is loaded, the functions that it has registered, by their names in lower case.
    pub registered: Option<HashMap<Box<[u8]>, Function>>,
}
