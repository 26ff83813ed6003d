//! The differential test: the same random commands go to Ruddle and to Redis, and the replies must agree.
//!
//! It runs in rounds. Each starts on empty servers, with one protocol and one set of encoding thresholds,
//! and ends by comparing all the data. A round's first difference is shrunk and printed as a transcript.

mod chance;
mod compare;
pub mod families;
mod generate;
mod keyspace;
mod pair;
mod shrink;
mod template;
pub mod values;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use fastrand::Rng;
use ruddle_testkit::Server;

use crate::reference::Reference;
pub use chance::{one_in, pick};
use compare::Compare;
use families::Family;
use generate::Generator;
use pair::{Pair, Protocol};

const ROUND_SIZE: usize = 1000;
const MAX_REPORTS: usize = 10;
/// Thresholds so low that a few commands take a collection through all its encodings.
pub const SMALL_ENCODINGS: &str = "--hash-max-listpack-entries 4 --hash-max-listpack-value 16 \
    --set-max-intset-entries 6 --set-max-listpack-entries 4 --set-max-listpack-value 16 \
    --zset-max-listpack-entries 4 --zset-max-listpack-value 16 --list-max-listpack-size 4 \
    --stream-node-max-entries 4 --hll-sparse-max-bytes 60";

#[derive(Parser)]
pub struct Options {
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many random commands to send
    #[arg(long, default_value_t = 1_000_000)]
    commands: usize,
    /// Draw only from these families
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(families::ALL.iter().map(|f| f.name)))]
    family: Vec<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["differential"])
    }
}

#[derive(Clone)]
struct Request {
    words: Vec<Vec<u8>>,
    compare: Compare,
}

impl Request {
    fn new(words: &[impl AsRef<[u8]>], compare: Compare) -> Self {
        Self { words: words.iter().map(|word| word.as_ref().to_vec()).collect(), compare }
    }
}

/// The requests of one round, each as its words.
type Round = Vec<Vec<Vec<u8>>>;

/// Endless rounds of commands from all families that these servers have.
pub fn random_rounds(seed: u64, servers: &[&Server]) -> Result<impl Iterator<Item = Round> + use<>> {
    let known = families::known_to(servers);
    Ok(rounds(Generator::new(&known, &known)?, ROUND_SIZE, seed))
}

/// Endless rounds of about `size` commands from these families.
pub fn rounds_of(families: &'static [&Family], size: usize, seed: u64) -> Result<impl Iterator<Item = Round>> {
    Ok(rounds(Generator::new(families, families::ALL)?, size, seed))
}

fn rounds(generator: Generator, size: usize, seed: u64) -> impl Iterator<Item = Round> {
    let mut rng = Rng::with_seed(seed);
    let words = |round: Vec<Request>| round.into_iter().map(|request| request.words).collect();
    std::iter::repeat_with(move || generator.round(size, &mut rng)).map(words)
}

pub fn run(options: &Options, ruddle: &Path, redis: &Reference) -> Result<()> {
    let known = families::known_to(&[&redis.start(&[])?]);
    let is_wanted = |family: &&Family| options.family.is_empty() || options.family.iter().any(|it| it == family.name);
    let (chosen, skipped): (Vec<_>, Vec<_>) =
        families::ALL.iter().copied().filter(is_wanted).partition(|it| known.iter().any(|known| known.name == it.name));
    for Family { name, .. } in skipped {
        println!("skipping the family {name}, which the reference lacks; see --reference-config");
    }
    ensure!(!chosen.is_empty(), "the reference has none of these families");
    let generator = Generator::new(&chosen, &known)?;
    let mut pairs = [Pair::start(ruddle, redis, "")?, Pair::start(ruddle, redis, SMALL_ENCODINGS)?];
    let mut rng = Rng::with_seed(options.seed);
    let mut reported = BTreeSet::new();
    let (mut sent, mut rounds, mut failed_rounds) = (0, 0, 0);
    while sent < options.commands && reported.len() < MAX_REPORTS {
        let pair = &mut pairs[rounds % 2];
        let protocol = [Protocol::Resp2, Protocol::Resp3][rounds / 2 % 2];
        let size = ROUND_SIZE.min(options.commands - sent);
        let mut requests = generator.round(size, &mut rng);
        let mut difference = pair.run_from_empty(protocol, &requests)?;
        if difference.is_none() {
            let probes = keyspace::probes(&mut pair.redis_client())?;
            difference = pair.run(protocol, &probes)?.map(|found| found.after(requests.len()));
            requests.extend(probes);
        }
        if let Some(difference) = difference {
            failed_rounds += 1;
            requests.truncate(difference.index + 1);
            if reported.insert(requests[difference.index].words[0].to_ascii_uppercase()) {
                println!("{}", shrink::reproduction(pair, protocol, requests, difference)?);
            }
        }
        sent += size;
        rounds += 1;
    }
    println!("seed {}: {sent} commands, differences in {failed_rounds} of {rounds} rounds", options.seed);
    ensure!(failed_rounds == 0, "Ruddle and Redis differ; above is the first difference of each command");
    Ok(())
}
