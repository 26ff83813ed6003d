//! The tests of the files that hold what search keeps outside of keys.

use std::path::Path;
use std::{env, fs};

use ruddle_testkit::{Client, Server};

use super::start;
use crate::RUDDLE;

pub struct Stored {
    /// An RDB file that an earlier version wrote after `define`.
    pub fixture: &'static str,
    pub define: fn(&mut Client),
    pub check: fn(&mut Client),
}

impl Stored {
    pub fn check_rdb_file(&self) {
        let mut server = start(&[]);
        (self.define)(&mut server.client());
        server.client().check("SAVE", "+OK");
        if env::var_os("RUDDLE_WRITE_FIXTURES").is_some() && !Path::new(self.fixture).exists() {
            fs::copy(server.dir().join("dump.rdb"), self.fixture).unwrap();
        }
        server.restart();
        (self.check)(&mut server.client());
    }

    pub fn check_fixture(&self) {
        let folder = tempfile::tempdir().unwrap();
        fs::copy(self.fixture, folder.path().join("dump.rdb")).unwrap();
        (self.check)(&mut Server::start_in(RUDDLE, folder.path(), &["--search-timeout", "0"]).unwrap().client());
    }

    pub fn check_aof_and_its_rewrite(&self) {
        let mut server = start(&["--appendonly", "yes"]);
        (self.define)(&mut server.client());
        server.restart();
        let mut client = server.client();
        (self.check)(&mut client);
        client.check("BGREWRITEAOF", "like +*");
        let rewritten = r#"like "*aof_rewrite_in_progress:0*aof_rewrite_scheduled:0*aof_rewrites:1*""#;
        client.check_eventually("INFO persistence", rewritten);
        server.restart();
        (self.check)(&mut server.client());
    }
}
