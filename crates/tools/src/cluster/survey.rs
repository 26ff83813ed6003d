//! Connections to all nodes, and what each believes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use ruddle_resp::Slot;
use ruddle_resp::value::Value;

use super::Options;
use super::nodes::{self, Record};
use crate::client::{Address, Client, Profile, info_field, succeeded};
use crate::progress;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

pub struct Node {
    pub address: Address,
    pub client: Client,
    /// Its record of itself.
    pub me: Record,
    /// Its records of all nodes, itself among them.
    pub view: Vec<Record>,
}

impl Node {
    pub fn connect(profile: &Profile, options: &Options) -> Result<Self> {
        let connect_timeout = profile.connect_timeout.or(Some(CONNECT_TIMEOUT));
        let mut client = Client::connect(&Profile { db: 0, connect_timeout, ..profile.clone() })?;
        // A MIGRATE that times out must have the time to say so.
        client.timeout = Some(Duration::from_millis(options.timeout_ms.into()) * 2);
        let (me, view) = look(&mut client).with_context(|| profile.address.to_string())?;
        Ok(Self { address: profile.address.clone(), client, me, view })
    }

    /// Connects to a node that is to join a cluster, and so must have neither data nor acquaintances.
    pub fn connect_fresh(profile: &Profile, options: &Options) -> Result<Self> {
        let mut node = Self::connect(profile, options)?;
        let advice = "To start it afresh, run FLUSHALL and CLUSTER RESET on it";
        ensure!(node.view.len() == 1 && node.me.slots.is_empty(), "{} is in a cluster already. {advice}", node.address);
        ensure!(node.count(&["DBSIZE"])? == 0, "{} has keys. {advice}", node.address);
        Ok(node)
    }

    pub fn refresh(&mut self) -> Result<()> {
        (self.me, self.view) = look(&mut self.client).with_context(|| self.address.to_string())?;
        Ok(())
    }

    /// Runs a command. An error names the node and the command.
    pub fn call(&mut self, command: &[&str]) -> Result<Value> {
        self.client.call(command).with_context(|| self.describe(command))
    }

    pub fn call_all(&mut self, commands: &[Vec<String>]) -> Result<Vec<Value>> {
        let replies = self.client.pipeline(commands).with_context(|| self.address.to_string())?;
        commands
            .iter()
            .zip(replies)
            .map(|(command, reply)| succeeded(reply).with_context(|| self.describe(command)))
            .collect()
    }

    fn describe(&self, command: &[impl AsRef<str>]) -> String {
        format!("{}: {}", self.address, command.iter().take(4).map(AsRef::as_ref).collect::<Vec<_>>().join(" "))
    }

    pub fn count(&mut self, command: &[&str]) -> Result<u64> {
        Ok(self.call(command)?.as_integer().unwrap_or(0) as u64)
    }

    /// Runs commands as one transaction, and returns those replies that are numbers.
    fn count_at_once(&mut self, commands: impl Iterator<Item = Vec<String>>) -> Result<Vec<i64>> {
        let [multi, exec] = ["MULTI", "EXEC"].map(|name| [vec![name.to_owned()]]);
        let replies = self.call_all(&multi.into_iter().chain(commands).chain(exec).collect::<Vec<_>>())?;
        let results = replies.last().and_then(Value::as_items).unwrap_or_default().iter().cloned().map(succeeded);
        let results = results.collect::<Result<Vec<_>>>().with_context(|| self.address.to_string())?;
        Ok(results.iter().filter_map(Value::as_integer).collect())
    }

    /// The slots in which it has keys, and how many.
    ///
    /// Redis 8.8 counts no keys in a slot that it neither owns nor imports. If the sum falls short, those slots are
    /// opened and closed again within one transaction, which no client can notice.
    pub fn keys_by_slot(&mut self) -> Result<BTreeMap<Slot, i64>> {
        let count = |slot: Slot| cluster_command(&["COUNTKEYSINSLOT", &slot.to_string()]);
        let mut counts = self.count_at_once(Slot::all().map(count).chain([vec!["DBSIZE".into()]]))?;
        let hides_keys = counts.pop() > Some(counts.iter().sum());
        let mut found: BTreeMap<_, _> = Slot::all().zip(counts).collect();
        let other = self.view.iter().find(|it| it.is_primary() && it.id != self.me.id).map(|it| it.id.clone());
        if let Some(other) = other.filter(|_| hides_keys) {
            self.refresh()?;
            let is_open = |slot: &Slot| self.me.importing.contains_key(slot) || self.me.migrating.contains_key(slot);
            let hidden: Vec<_> = Slot::all().filter(|slot| !self.owns(*slot) && !is_open(slot)).collect();
            let peek =
                |&slot: &Slot| [set_slot(slot, &["IMPORTING", &other]), count(slot), set_slot(slot, &["STABLE"])];
            found.extend(hidden.iter().copied().zip(self.count_at_once(hidden.iter().flat_map(peek))?));
        }
        found.retain(|_, count| *count > 0);
        Ok(found)
    }

    /// By its own account.
    pub fn owns(&self, slot: Slot) -> bool {
        self.me.slots.binary_search(&slot).is_ok()
    }

    /// Runs `CLUSTER ADDSLOTS` or `DELSLOTS`, unless there are no slots.
    pub fn change_slots(&mut self, subcommand: &str, slots: &[Slot]) -> Result<()> {
        let mut command = cluster_command(&[subcommand]);
        command.extend(slots.iter().map(Slot::to_string));
        if slots.is_empty() { Ok(()) } else { self.call_all(&[command]).map(drop) }
    }

    pub fn knows(&self, id: &str) -> bool {
        self.view.iter().any(|record| record.id == id && !record.has_flag("handshake"))
    }

    /// Who owns what, as it sees it.
    pub fn slot_map(&self) -> BTreeMap<&str, &[Slot]> {
        self.view.iter().filter(|it| !it.slots.is_empty()).map(|it| (&*it.id, &*it.slots)).collect()
    }

    pub fn is_up(&mut self) -> Result<bool> {
        Ok(info_field(&self.client.call_for_text(&["CLUSTER", "INFO"])?, "cluster_state") == Some("ok"))
    }

    /// Whether it is a primary, or a replica that has its primary's data.
    pub fn is_in_sync(&mut self) -> Result<bool> {
        let info = self.client.call_for_text(&["INFO", "replication"])?;
        Ok(self.me.is_primary() || info_field(&info, "master_link_status") == Some("up"))
    }

    /// The command that introduces another node to this one. It takes an IP address, not a name.
    pub fn invitation(&self) -> Result<Vec<String>> {
        let Address::Tcp { port, .. } = self.address else { bail!("a cluster needs TCP addresses") };
        let mut command = cluster_command(&["MEET", &self.client.stream().peer_ip()?.to_string(), &port.to_string()]);
        command.extend(self.me.bus_port.map(|port| port.to_string()));
        Ok(command)
    }
}

pub fn cluster_command(words: &[&str]) -> Vec<String> {
    ["CLUSTER"].iter().chain(words).map(|word| word.to_string()).collect()
}

pub fn set_slot(slot: Slot, words: &[&str]) -> Vec<String> {
    cluster_command(&[&["SETSLOT", &slot.to_string()], words].concat())
}

fn look(client: &mut Client) -> Result<(Record, Vec<Record>)> {
    let view = nodes::parse(&client.call_for_text(&["CLUSTER", "NODES"])?)?;
    let me =
        view.iter().find(|record| record.has_flag("myself")).context("CLUSTER NODES does not list the node itself")?;
    Ok((me.clone(), view))
}

pub struct Cluster<'a> {
    /// The first is the one that the user named.
    pub nodes: Vec<Node>,
    /// The first node's records of those that could not be asked, and why.
    pub unreachable: Vec<(Record, anyhow::Error)>,
    pub profile: Profile,
    pub options: &'a Options,
}

impl<'a> Cluster<'a> {
    pub fn survey(profile: &Profile, options: &'a Options) -> Result<Self> {
        let first = Node::connect(profile, options)?;
        let others: Vec<_> =
            first.view.iter().filter(|it| !it.has_flag("myself") && !it.has_flag("handshake")).cloned().collect();
        let mut cluster = Self { nodes: vec![first], unreachable: Vec::new(), profile: profile.clone(), options };
        for record in others {
            let connect = || {
                ensure!(!record.has_flag("noaddr"), "its address is not known");
                let node = Node::connect(&profile.at(record.address.clone().or_host_of(&profile.address)), options)?;
                ensure!(node.me.id == record.id, "{} is now another node", record.address);
                Ok(node)
            };
            match connect() {
                Ok(node) => cluster.nodes.push(node),
                Err(error) => cluster.unreachable.push((record, error)),
            }
        }
        Ok(cluster)
    }

    /// The places of the primaries among the nodes.
    pub fn primaries(&self) -> Vec<usize> {
        (0..self.nodes.len()).filter(|&place| self.nodes[place].me.is_primary()).collect()
    }

    pub fn replica_count(&self, primary: usize) -> usize {
        self.nodes.iter().filter(|node| node.me.primary.as_ref() == Some(&self.nodes[primary].me.id)).count()
    }

    /// The primary with this address, or whose id begins like this.
    pub fn find_primary(&self, name: &str) -> Result<usize> {
        let address = Address::parse(name).ok();
        let is_named = |node: &Node| {
            node.me.id.starts_with(name) || [&node.address, &node.me.address].map(Some).contains(&address.as_ref())
        };
        match (0..self.nodes.len()).filter(|&place| is_named(&self.nodes[place])).collect::<Vec<_>>()[..] {
            [place] if self.nodes[place].me.is_primary() => Ok(place),
            [_] => bail!("{name:?} is a replica, not a primary"),
            [] => bail!("no reachable node is named {name:?}"),
            _ => bail!("several ids begin with {name:?}"),
        }
    }

    pub fn agrees_on_slots(&self) -> bool {
        let first = self.nodes[0].slot_map();
        self.nodes.iter().all(|node| node.slot_map() == first)
    }

    /// Whether every node also knows every other, and its role.
    pub fn agrees(&self) -> bool {
        let is_known =
            |node: &Node, other: &Record| node.view.iter().any(|it| it.id == other.id && it.primary == other.primary);
        self.agrees_on_slots() && self.nodes.iter().all(|node| self.nodes.iter().all(|other| is_known(node, &other.me)))
    }

    /// A replica only repeats those of its primary.
    pub fn open_slots(&self) -> BTreeSet<Slot> {
        let primaries = self.nodes.iter().filter(|node| node.me.is_primary());
        primaries.flat_map(|node| node.me.migrating.keys().chain(node.me.importing.keys())).copied().collect()
    }

    pub fn uncovered_slots(&self) -> Vec<Slot> {
        let covered: BTreeSet<_> = self.nodes.iter().flat_map(|node| &node.me.slots).collect();
        Slot::all().filter(|slot| !covered.contains(slot)).collect()
    }

    pub fn is_up(&mut self) -> Result<bool> {
        self.nodes.iter_mut().try_fold(true, |is_up, node| Ok(is_up && node.is_up()?))
    }

    /// Looks at all nodes again and again, until `is_done`.
    pub fn wait_until(&mut self, goal: &str, mut is_done: impl FnMut(&mut Self) -> Result<bool>) -> Result<()> {
        let (started, _spinner) = (Instant::now(), progress::spinner(format!("Waiting until {goal}")));
        loop {
            self.nodes.iter_mut().try_for_each(Node::refresh)?;
            if is_done(self)? {
                return Ok(());
            }
            if started.elapsed().as_millis() > self.options.timeout_ms.into() {
                bail!(
                    "gave up waiting until {goal}. Check that the nodes can reach each other's client and bus ports; \
                     --cluster-timeout gives them longer"
                );
            }
            std::thread::sleep(BETWEEN_LOOKS);
        }
    }
}
