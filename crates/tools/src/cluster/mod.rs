//! `ruddle cli --cluster`: making, checking and changing a cluster of any servers that speak Redis's protocol.

mod check;
mod create;
mod fix;
mod members;
mod mover;
pub mod nodes;
mod reshard;
mod survey;

use anyhow::{Result, bail, ensure};
use clap::value_parser;

use crate::client::{Address, Profile};
use crate::dialogue;
use survey::Cluster;

const COMMANDS: &str = "\
Cluster commands, for which any node's host:port will do:
  create host:port ...               --cluster-replicas
  check host:port                    --cluster-search-multiple-owners
  info host:port
  add-node new_host:port host:port   --cluster-replica, --cluster-master-id
  del-node host:port node_id
  reshard host:port                  --cluster-from, --cluster-to, --cluster-slots
  rebalance host:port                --cluster-weight, --cluster-use-empty-masters, --cluster-threshold,
                                     --cluster-simulate
  fix host:port                      --cluster-search-multiple-owners, --cluster-fix-with-unreachable-masters
  call host:port command ...         --cluster-only-masters, --cluster-only-replicas
  set-timeout host:port milliseconds

Those that move keys also take --cluster-timeout, --cluster-pipeline and --cluster-replace.
--cluster-yes answers all questions.";

#[derive(clap::Args)]
#[group(id = "cluster_options")]
#[command(next_help_heading = "Cluster")]
pub struct Options {
    /// create, check, info, add-node, del-node, reshard, rebalance, fix, call, set-timeout or help
    #[arg(id = "cluster", long, num_args = 1.., value_name = "COMMAND")]
    pub words: Vec<String>,
    /// Ask nothing
    #[arg(long = "cluster-yes")]
    yes: bool,
    /// Name each slot that has moved
    #[arg(long)]
    verbose: bool,
    /// create: replicas for each primary
    #[arg(long = "cluster-replicas", value_name = "N", default_value_t = 0)]
    replicas: u16,
    /// add-node: join as a replica
    #[arg(long = "cluster-replica", visible_alias = "cluster-slave")]
    as_replica: bool,
    /// add-node: the primary to replicate [default: one with the fewest replicas]
    #[arg(long = "cluster-master-id", value_name = "ID", requires = "as_replica")]
    primary: Option<String>,
    /// reshard: the nodes that give slots, separated by commas, or all
    #[arg(long = "cluster-from", value_name = "IDS")]
    from: Option<String>,
    /// reshard: the node that takes them
    #[arg(long = "cluster-to", value_name = "ID")]
    to: Option<String>,
    /// reshard: how many slots
    #[arg(long = "cluster-slots", value_name = "N")]
    slots: Option<usize>,
    /// rebalance: a node's share, where the default is 1
    #[arg(long = "cluster-weight", value_name = "ID=WEIGHT", num_args = 1..)]
    weights: Vec<String>,
    /// rebalance: give slots to primaries that have none
    #[arg(long = "cluster-use-empty-masters")]
    use_empty_primaries: bool,
    /// rebalance: do nothing if no node is further from its share than this
    #[arg(long = "cluster-threshold", value_name = "PERCENT", default_value_t = 2.0)]
    threshold: f64,
    /// reshard, rebalance: only show the plan
    #[arg(long = "cluster-simulate")]
    simulate: bool,
    /// Milliseconds that a node may be silent
    #[arg(id = "cluster_timeout", long = "cluster-timeout", value_name = "MS", default_value_t = 60_000, value_parser = value_parser!(u32).range(1..))]
    timeout_ms: u32,
    /// Keys to move at a time
    #[arg(long = "cluster-pipeline", value_name = "N", default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pipeline: u32,
    /// Overwrite keys that the receiving node has already
    #[arg(long = "cluster-replace")]
    replace: bool,
    /// check, fix: look for keys on nodes that do not own their slot
    #[arg(long = "cluster-search-multiple-owners")]
    search_strays: bool,
    /// fix: give the slots of unreachable primaries to others, without their keys
    #[arg(long = "cluster-fix-with-unreachable-masters")]
    abandon_unreachable: bool,
    /// call: leave out the replicas
    #[arg(long = "cluster-only-masters", conflicts_with = "only_replicas")]
    only_primaries: bool,
    /// call: leave out the primaries
    #[arg(long = "cluster-only-replicas")]
    only_replicas: bool,
}

/// `more` are the words that stand apart from `--cluster`. Returns false if the cluster was found to be unsound.
pub fn run(options: &Options, more: Vec<Vec<u8>>, profile: Profile) -> Result<bool> {
    // An address after the weights looks like one more of them.
    let misread = options.weights.iter().filter(|word| !word.contains('=') && word.contains(':'));
    let bytes: Vec<Vec<u8>> = options.words.iter().chain(misread).map(|word| word.clone().into()).chain(more).collect();
    let words: Vec<_> = bytes.iter().map(|word| String::from_utf8_lossy(word)).collect();
    let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
    let can_simulate = matches!(words[..], ["reshard" | "rebalance", ..]);
    ensure!(can_simulate || !options.simulate, "only reshard and rebalance can be simulated, so nothing was done");
    let survey = |place: &str| Cluster::survey(&profile.at(Address::parse(place)?), options);
    let done = |outcome: Result<()>| outcome.map(|()| true);
    match words[..] {
        ["help"] => {
            say!("{COMMANDS}");
            Ok(true)
        }
        ["create", ref places @ ..] => done(create::create(places, &profile, options)),
        ["add-node", new, known] => done(members::add(&mut survey(known)?, Address::parse(new)?)),
        ["del-node", place, id] => done(members::remove(&mut survey(place)?, id)),
        ["call", place, _, ..] => members::call(&mut survey(place)?, &bytes[2..]),
        ["set-timeout", place, ms] => members::set_timeout(&mut survey(place)?, ms),
        [command @ ("check" | "info" | "fix" | "reshard" | "rebalance"), ref place @ ..]
            if matches!(place.len(), 1 | 2) =>
        {
            let cluster = &mut survey(&place.join(":"))?;
            match command {
                "info" => done(check::print_summary(cluster)),
                "check" => check::print_summary(cluster).and_then(|()| check::check(cluster)),
                "fix" => fix::fix(cluster),
                "reshard" => done(reshard::reshard(cluster)),
                _ => done(reshard::rebalance(cluster)),
            }
        }
        _ => bail!("unknown cluster command, or the wrong number of arguments\n\n{COMMANDS}"),
    }
}

fn ask(question: &str) -> Result<String> {
    dialogue::ask(question, "--cluster-yes")
}

impl Options {
    fn confirm(&self, question: &str) -> Result<()> {
        let is_agreed = self.yes || std::env::var_os("REDISCLI_CLUSTER_YES").is_some_and(|value| value == "1");
        if is_agreed { Ok(()) } else { dialogue::confirm(question, "--cluster-yes") }
    }
}
