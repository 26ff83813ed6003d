//! `VADD`, `VREM` and `VSETATTR`. As in Redis, they publish no keyspace event of their own.

use ruddle_engine::prelude::*;
use ruddle_hnsw::MAX_M;

use super::Key;
use super::arguments::{self, BAD_VECTOR, Given, number_in};
use crate::set::{Embedding, Handle, Projection, Quantization, VectorSet};

struct AddOptions<'a> {
    quantization: Quantization,
    m: usize,
    ef: usize,
    attributes: Option<&'a [u8]>,
    /// For each `CAS`, how many words follow it.
    cas_places: Vec<usize>,
}

impl<'a> AddOptions<'a> {
    fn parse(words: Args<'a>) -> Result<Self> {
        const BAD_OPTION: Error = Error::new("ERR invalid option after element");
        let mut parsed =
            Self { quantization: Quantization::Q8, m: 16, ef: 200, attributes: None, cas_places: Vec::new() };
        let mut options = Options(words);
        while let Some(keyword) = options.keyword() {
            let mut value = || options.value().or(Err(BAD_OPTION));
            match &*keyword {
                // It lets Redis search for the neighbours on another thread. Here no command holds up the other shards.
                b"CAS" => parsed.cas_places.push(options.0.len()),
                b"NOQUANT" => parsed.quantization = Quantization::None,
                b"Q8" => parsed.quantization = Quantization::Q8,
                b"BIN" => parsed.quantization = Quantization::Binary,
                b"EF" => parsed.ef = arguments::ef(value()?)?,
                b"M" => parsed.m = number_in(value()?, 4..=MAX_M, Error::new("ERR invalid M"))?,
                b"SETATTR" => parsed.attributes = Some(value()?),
                _ => return Err(BAD_OPTION),
            }
        }
        Ok(parsed)
    }

    fn new_set(&self, given: &Given, origin: Origin) -> Result<VectorSet> {
        let projection = given.reduced.map(|output| Projection::hadamard(given.values.len(), output));
        if projection.as_ref().is_some_and(Projection::is_too_large) && !origin.is_replay() {
            return Err(Error::new("ERR the dimensions before and after REDUCE multiply to more than 33554432"));
        }
        let space = self.quantization.space(given.reduced.unwrap_or(given.values.len())).ok_or(BAD_VECTOR)?;
        Ok(VectorSet::new(space, self.m, projection))
    }

    /// Checks that the request fits the set.
    fn embed(&self, set: &VectorSet, given: Given, origin: Origin) -> Result<Embedding> {
        if self.quantization != set.quantization() {
            return Err(Error::new("ERR asked quantization mismatch with existing vector set"));
        }
        if self.m != set.graph().m() {
            return Err(Error::new("ERR asked M value mismatch with existing vector set"));
        }
        let embedding = set.embed(match (set.projection(), given.reduced) {
            (Some(projection), Some(reduced)) if reduced == set.dimension() => given.projected(projection)?,
            (None, None) if given.values.len() == set.dimension() => given.values,
            (None, Some(_)) if given.values.len() == set.dimension() => {
                return Err(Error::new("ERR cannot add projection to existing set without projection"));
            }
            _ => return Err(given.mismatch(set)),
        });
        // Redis takes such vectors, so its replica must.
        if embedding.norm.is_finite() || origin.is_replay() { Ok(embedding) } else { Err(BAD_VECTOR) }
    }

    fn add(&self, set: &mut VectorSet, name: &[u8], embedding: &Embedding) -> bool {
        let before = set.len();
        let node = set.put(name, embedding, self.ef);
        if let Some(attributes) = self.attributes {
            set.set_attributes(node, attributes);
        }
        set.len() > before
    }

    /// Redis crashes on an AOF that has the word.
    fn log_without_cas(&self, cx: &mut Context, args: Args) {
        if !self.cas_places.is_empty() {
            let is_kept =
                |at: &usize| self.cas_places.binary_search_by(|place| (args.len() - 1 - place).cmp(at)).is_err();
            let words: Vec<_> = (0..args.len()).filter(is_kept).map(|at| args[at]).collect();
            cx.db.log_as(&words);
        }
    }
}

pub fn vadd(cx: &mut Context, args: Args) -> Result {
    let (given, rest) = Given::parse(&args[2..], true)?;
    let (name, rest) = rest.split_first().ok_or_else(|| Error::wrong_arity("VADD"))?;
    let options = AddOptions::parse(rest)?;
    add(cx, args[1], name, given, &options)?;
    options.log_without_cas(cx, args);
    Ok(())
}

fn add(cx: &mut Context, key: &[u8], name: &[u8], given: Given, options: &AddOptions) -> Result {
    if let Some(mut set) = cx.db.edit::<Key>(key)? {
        let embedding = options.embed(&set, given, cx.origin)?;
        cx.reply.boolean(options.add(set.make_mut(), name, &embedding));
        set.record(Event::UNNAMED, 1);
        return Ok(());
    }
    let mut set = options.new_set(&given, cx.origin)?;
    let embedding = options.embed(&set, given, cx.origin)?;
    cx.reply.boolean(options.add(&mut set, name, &embedding));
    cx.db.put(Key::with_value(key, Handle::new(set)), Event::UNNAMED);
    Ok(())
}

/// Replies whether the element was there.
fn change_element(cx: &mut Context, args: Args, change: impl FnOnce(&mut VectorSet, u32)) -> Result {
    let found = cx.db.edit::<Key>(args[1])?.and_then(|set| Some((set.find(args[2])?, set)));
    cx.reply.boolean(found.is_some());
    if let Some((node, mut set)) = found {
        change(set.make_mut(), node);
        set.record(Event::UNNAMED, 1);
    }
    Ok(())
}

pub fn vrem(cx: &mut Context, args: Args) -> Result {
    change_element(cx, args, VectorSet::remove)
}

pub fn vsetattr(cx: &mut Context, args: Args) -> Result {
    change_element(cx, args, |set, node| set.set_attributes(node, args[3]))
}
