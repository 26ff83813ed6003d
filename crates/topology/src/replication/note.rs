//! What a server that sentinels watch leaves for its next start, apart from its data. It is a text of such lines:
//!
//! ```text
//! watched
//! replica 6380 10.0.0.2
//! claimant 6380 10.0.0.2
//! history <id> all|nothing|<offset>
//! ```

use std::fmt;

use super::{Address, Id, Reach};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Note {
    pub is_watched: bool,
    /// Those that a primary waits for.
    pub replicas: Vec<Address>,
    /// Those that have writes which the primary has lost.
    pub claimants: Vec<Address>,
    pub histories: Vec<(Id, Reach)>,
}

impl Note {
    /// An error is the number of the first line that makes no sense.
    pub fn parse(text: &str) -> Result<Self, usize> {
        let mut note = Self::default();
        for (index, line) in text.lines().enumerate() {
            note.add_line(line).ok_or(index + 1)?;
        }
        Ok(note)
    }

    fn add_line(&mut self, line: &str) -> Option<()> {
        let address = |port: &str, host: &str| Some(Address { host: host.into(), port: port.parse().ok()? });
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["watched"] => self.is_watched = true,
            ["replica", port, host] => self.replicas.push(address(port, host)?),
            ["claimant", port, host] => self.claimants.push(address(port, host)?),
            ["history", id, reach] => {
                let reach = match reach {
                    "all" => Reach::All,
                    "nothing" => Reach::Nothing,
                    offset => Reach::UpTo(offset.parse().ok()?),
                };
                self.histories.push((Id::parse(id.as_bytes())?, reach));
            }
            _ => return None,
        }
        Some(())
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_watched {
            writeln!(f, "watched")?;
        }
        for (kind, addresses) in [("replica", &self.replicas), ("claimant", &self.claimants)] {
            for Address { host, port } in addresses {
                writeln!(f, "{kind} {port} {host}")?;
            }
        }
        for (id, reach) in &self.histories {
            match reach {
                Reach::All => writeln!(f, "history {id} all")?,
                Reach::Nothing => writeln!(f, "history {id} nothing")?,
                Reach::UpTo(offset) => writeln!(f, "history {id} {offset}")?,
            }
        }
        Ok(())
    }
}
