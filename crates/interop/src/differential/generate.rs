//! Draws random requests from the templates.

use anyhow::Result;
use fastrand::Rng;

use super::chance::{one_in, pick};
use super::families::{ALL, Family};
use super::template::{self, Node, Piece, Sequence};
use super::{Compare, Request};

const KEYS_PER_FAMILY: u8 = 5;

struct Template {
    commands: Vec<Sequence>,
    compare: Compare,
    weight: u32,
}

pub struct Generator {
    samples: Vec<Sequence>,
    families: Vec<Vec<Template>>,
}

impl Generator {
    /// Draws from the `chosen` families. The keys of all that are `present` get in their way.
    pub fn new(chosen: &[&Family], present: &[&Family]) -> Result<Self> {
        let templates = |family: &&Family| {
            let templates = family.commands.iter().map(|command| {
                let commands = template::parse(command.template, family)?;
                Ok(Template { commands, compare: command.compare, weight: command.weight })
            });
            templates.collect::<Result<Vec<_>>>()
        };
        let samples =
            present.iter().map(|family| template::parse(family.sample, family)).collect::<Result<Vec<_>>>()?;
        Ok(Self {
            samples: samples.into_iter().flatten().collect(),
            families: chosen.iter().map(templates).collect::<Result<_>>()?,
        })
    }

    /// A sample key of every type, then about `size` random requests. A round dwells on a few families, so that
    /// their keys live long enough to reach interesting states.
    pub fn round(&self, size: usize, rng: &mut Rng) -> Vec<Request> {
        let mut draw = Draw { rng, first_key: None };
        let mut requests: Vec<_> = self
            .samples
            .iter()
            .map(|sample| Request { words: draw.command(sample), compare: Compare::Exact })
            .collect();
        let favourites: Vec<_> = (0..draw.rng.usize(1..=3)).map(|_| pick(draw.rng, &self.families)).collect();
        let end = requests.len() + size;
        while requests.len() < end {
            let family =
                if one_in(draw.rng, 10) { pick(draw.rng, &self.families) } else { *pick(draw.rng, &favourites) };
            let template = pick_by_weight(draw.rng, family);
            draw.first_key = None;
            for command in &template.commands {
                let mut words = draw.command(command);
                if template.commands.len() == 1 {
                    distort(&mut words, draw.rng);
                }
                requests.push(Request { words, compare: template.compare });
            }
        }
        requests
    }
}

/// Now and then changes the arity or the name's case. Words keep their places, so that a value never turns
/// into a short time to live.
fn distort(words: &mut Vec<Vec<u8>>, rng: &mut Rng) {
    match rng.u32(..100) {
        0 => words.truncate(rng.usize(1..=words.len())),
        1 => words.push(b"extra".to_vec()),
        2 => words[0].make_ascii_lowercase(),
        _ => {}
    }
}

struct Draw<'a> {
    rng: &'a mut Rng,
    first_key: Option<Vec<u8>>,
}

impl Draw<'_> {
    fn command(&mut self, sequence: &Sequence) -> Vec<Vec<u8>> {
        let mut words = Vec::new();
        sequence.iter().for_each(|node| self.node(node, &mut words));
        words
    }

    fn node(&mut self, node: &Node, words: &mut Vec<Vec<u8>>) {
        match node {
            Node::Word(pieces) => words.push(pieces.iter().map(|piece| self.piece(piece)).collect::<Vec<_>>().concat()),
            Node::Choice(sequences) => pick(self.rng, sequences).iter().for_each(|node| self.node(node, words)),
            Node::Repeat { node, most } => (0..self.rng.usize(1..=*most)).for_each(|_| self.node(node, words)),
            Node::Counted { node, most } => {
                let count = self.rng.usize(1..=*most);
                words.push(if one_in(self.rng, 30) {
                    pick(self.rng, &["0", "-1", "x", "99999", "9223372036854775807"]).as_bytes().to_vec()
                } else {
                    count.to_string().into_bytes()
                });
                (0..count).for_each(|_| self.node(node, words));
            }
        }
    }

    fn piece(&mut self, piece: &Piece) -> Vec<u8> {
        match piece {
            Piece::Literal(text) => text.as_bytes().to_vec(),
            Piece::Integer(range) => self.rng.i64(range.clone()).to_string().into_bytes(),
            Piece::Pool(pool) => pool.draw(self.rng),
            Piece::Key(prefix) if !one_in(self.rng, 25) => self.key(prefix),
            Piece::Key(_) | Piece::AnyKey => {
                let prefix = pick(self.rng, ALL).keys;
                self.key(prefix)
            }
            Piece::SameKey => self.first_key.clone().expect("<same> follows a key"),
        }
    }

    fn key(&mut self, prefix: &str) -> Vec<u8> {
        let key = format!("{prefix}:{}", self.rng.u8(..KEYS_PER_FAMILY)).into_bytes();
        self.first_key.get_or_insert_with(|| key.clone());
        key
    }
}

fn pick_by_weight<'a>(rng: &mut Rng, templates: &'a [Template]) -> &'a Template {
    let mut point = rng.u32(..templates.iter().map(|template| template.weight).sum::<u32>());
    for template in templates {
        if point < template.weight {
            return template;
        }
        point -= template.weight;
    }
    unreachable!("the point is below the total weight")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_template_parses_and_a_seed_fixes_the_round() {
        let generator = Generator::new(ALL, ALL).unwrap();
        let round = |seed| -> Vec<_> {
            generator.round(500, &mut Rng::with_seed(seed)).into_iter().map(|request| request.words).collect()
        };
        assert_eq!(round(1), round(1));
        assert_ne!(round(1), round(2));
    }
}
