//! The arguments of the six search commands.

use ruddle_engine::prelude::*;
use ruddle_geo::{Point, Shape};
use ruddle_text::parse_f64;
use ruddle_types::SortedSet;

use super::members::position;
use super::{parse_point, parse_unit};
use crate::sorted_set::Order;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Search,
    SearchStore,
    Radius,
    RadiusReadOnly,
    ByMember,
    ByMemberReadOnly,
}

impl Form {
    pub fn source_at(self) -> usize {
        if self == Self::SearchStore { 2 } else { 1 }
    }

    /// Whether the centre and the shape come as options rather than at fixed places.
    fn is_search(self) -> bool {
        matches!(self, Self::Search | Self::SearchStore)
    }
}

bitflags::bitflags! {
    /// What a reply gives beside each member.
    #[derive(Clone, Copy, Default)]
    pub struct Extras: u8 {
        const DISTANCE = 1;
        const HASH = 1 << 1;
        const POSITION = 1 << 2;
    }
}

/// What stored members get as their scores.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stored {
    #[default]
    Positions,
    Distances,
}

#[derive(Clone, Copy)]
enum Centre {
    At(Point),
    /// The position of a member, which is unknown if the key is missing.
    Member(Option<Point>),
}

/// A shape, and the metres in its unit.
type Area = (Shape, f64);

#[derive(Default)]
pub struct Query<'a> {
    centre: Option<Centre>,
    area: Option<Area>,
    pub extras: Extras,
    pub order: Option<Order>,
    pub count: Option<usize>,
    /// Whether the first `count` matches will do, rather than the nearest or farthest.
    pub any: bool,
    pub destination: Option<&'a [u8]>,
    pub stored: Stored,
}

impl<'a> Query<'a> {
    /// It takes `set` because the error for an unknown member comes before those of later arguments.
    pub fn parse(args: Args<'a>, form: Form, set: Option<&SortedSet>) -> Result<Self> {
        let mut query = Self { destination: (form == Form::SearchStore).then(|| args[1]), ..Self::default() };
        let mut options = Options(&args[form.source_at() + 1..]);
        match form {
            Form::Search | Form::SearchStore => {}
            Form::Radius | Form::RadiusReadOnly => {
                query.centre = Some(Centre::At(parse_point(options.value()?, options.value()?)?));
                query.area = Some(parse_circle(options.value()?, options.value()?)?);
            }
            Form::ByMember | Form::ByMemberReadOnly => {
                query.centre = Some(find_centre(set, options.value()?)?);
                let (radius, unit) = (options.value()?, options.value()?);
                query.area = set.map(|_| parse_circle(radius, unit)).transpose()?;
            }
        }
        while let Some(keyword) = options.keyword() {
            query.parse_option(&keyword, &mut options, form, set)?;
        }
        query.check(args[0], form)?;
        if query.count.is_some() && !query.any {
            query.order.get_or_insert(Order::Ascending);
        }
        Ok(query)
    }

    /// Where to search. It is known if the key exists.
    pub fn place(&self) -> Option<(Point, Area)> {
        let centre = match self.centre? {
            Centre::At(point) => point,
            Centre::Member(point) => point?,
        };
        Some((centre, self.area?))
    }

    fn parse_option(&mut self, name: &[u8], options: &mut Options<'a>, form: Form, set: Option<&SortedSet>) -> Result {
        match name {
            b"WITHDIST" => self.extras |= Extras::DISTANCE,
            b"WITHHASH" => self.extras |= Extras::HASH,
            b"WITHCOORD" => self.extras |= Extras::POSITION,
            b"ASC" => self.order = Some(Order::Ascending),
            b"DESC" => self.order = Some(Order::Descending),
            b"ANY" => self.any = true,
            b"COUNT" => match options.value()?.integer()? {
                ..=0 => return Err(Error::new("ERR COUNT must be > 0")),
                count => self.count = Some(count as usize),
            },
            b"STORE" | b"STOREDIST" if matches!(form, Form::Radius | Form::ByMember) => {
                self.destination = Some(options.value()?);
                self.stored = if name == b"STORE" { Stored::Positions } else { Stored::Distances };
            }
            b"STOREDIST" if form == Form::SearchStore => self.stored = Stored::Distances,
            _ if !form.is_search() => return Err(Error::SYNTAX),
            b"FROMMEMBER" if !matches!(self.centre, Some(Centre::At(_))) => {
                self.centre = Some(find_centre(set, options.value()?)?);
            }
            b"FROMLONLAT" if !matches!(self.centre, Some(Centre::Member(_))) => {
                self.centre = Some(Centre::At(parse_point(options.value()?, options.value()?)?));
            }
            b"BYRADIUS" if !matches!(self.area, Some((Shape::Box { .. }, _))) => {
                self.area = Some(parse_circle(options.value()?, options.value()?)?);
            }
            b"BYBOX" if !matches!(self.area, Some((Shape::Circle { .. }, _))) => {
                self.area = Some(parse_box(options.value()?, options.value()?, options.value()?)?);
            }
            _ => return Err(Error::SYNTAX),
        }
        Ok(())
    }

    fn check(&self, command: &[u8], form: Form) -> Result {
        if self.destination.is_some() && !self.extras.is_empty() {
            let culprit = if form.is_search() { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            Err(Error::text(format!("ERR {culprit} is not compatible with WITHDIST, WITHHASH and WITHCOORD options")))
        } else if self.centre.is_none() {
            Err(Error::quoting("ERR exactly one of FROMMEMBER or FROMLONLAT can be specified for ", command, ""))
        } else if self.area.is_none() && form.is_search() {
            Err(Error::quoting("ERR exactly one of BYRADIUS and BYBOX can be specified for ", command, ""))
        } else if self.any && self.count.is_none() {
            Err(Error::new("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }
}

fn find_centre(set: Option<&SortedSet>, member: &[u8]) -> Result<Centre> {
    match position(set, member) {
        None if set.is_some() => Err(Error::new("ERR could not decode requested zset member")),
        point => Ok(Centre::Member(point)),
    }
}

fn parse_circle(radius: &[u8], unit: &[u8]) -> Result<Area> {
    let radius = parse_f64(radius).ok_or(Error::new("ERR need numeric radius"))?;
    if radius < 0.0 {
        return Err(Error::new("ERR radius cannot be negative"));
    }
    Ok((Shape::Circle { radius }, parse_unit(unit)?))
}

fn parse_box(width: &[u8], height: &[u8], unit: &[u8]) -> Result<Area> {
    let width = parse_f64(width).ok_or(Error::new("ERR need numeric width"))?;
    let height = parse_f64(height).ok_or(Error::new("ERR need numeric height"))?;
    if width < 0.0 || height < 0.0 {
        return Err(Error::new("ERR height or width cannot be negative"));
    }
    Ok((Shape::Box { width, height }, parse_unit(unit)?))
}

/// Finds the source and the destination. Of several destinations the last counts, but the key specs would name the
/// first.
pub fn find_radius_keys(args: Args, options_at: usize, visit: &mut dyn FnMut(usize, KeyFlags)) {
    visit(1, RO | ACCESS);
    let (mut indexes, mut destination) = (options_at..args.len(), None);
    while let Some(index) = indexes.next() {
        if args[index].is("STORE") || args[index].is("STOREDIST") {
            destination = indexes.next().or(destination);
        }
    }
    if let Some(index) = destination {
        visit(index, OW | UPDATE);
    }
}
