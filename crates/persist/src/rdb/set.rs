//! Sets: a count and that many strings, or one string that holds an intset or a listpack.

use ruddle_types::Set;
use ruddle_types::set::{Form, SetLimits};

use super::gathered::Gathered;
use super::listpack::ListpackReader;
use super::value_type::{SET, SET_INTSET, SET_LISTPACK};
use super::{Elements, Reader, Writer, intset};
use crate::Problem;
use crate::error::ensure;

const TWICE: &str = "a set has a member twice";

struct Builder {
    set: Set,
    limits: SetLimits,
    /// The first members, until they go into the set.
    gathered: Option<Gathered>,
}

impl Builder {
    #[inline]
    fn add(&mut self, member: &[u8]) -> Result<(), Problem> {
        if let Some(gathered) = self.gathered.as_mut().filter(|gathered| gathered.has_room_for(member.len())) {
            gathered.push(member);
            return Ok(());
        }
        self.flush()?;
        ensure(self.set.insert(member, self.limits), TWICE)
    }

    fn flush(&mut self) -> Result<(), Problem> {
        let Some(gathered) = self.gathered.take() else { return Ok(()) };
        let members = Vec::from_iter(gathered.iter());
        ensure(self.set.insert_all(&members, self.limits) == members.len(), TWICE)
    }
}

pub(super) fn read(reader: &mut Reader<'_, '_>, value_type: u8, key: &[u8], limits: SetLimits) -> Result<Set, Problem> {
    if value_type == SET_INTSET {
        return Ok(Set::of_integers(key, &intset::read(reader.string()?)?, limits));
    }
    let form = if value_type == SET_LISTPACK { Form::Packed } else { Form::Integers };
    let mut builder = Builder { set: Set::in_form(key, form), limits, gathered: Some(Gathered::new()) };
    if value_type == SET_LISTPACK {
        ListpackReader::new(reader.string()?)?.for_each(|member| builder.add(member))?;
    } else {
        (0..reader.length()?).try_for_each(|_| builder.add(reader.string()?))?;
    }
    builder.flush()?;
    Ok(builder.set)
}

pub(super) fn write(writer: &mut Writer<'_>, set: &Set, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    if let Some(numbers) = set.integers() {
        begin(writer, SET_INTSET);
        writer.string(&intset::pack(&numbers));
    } else {
        begin(writer, SET);
        writer.length(set.len() as u64);
        set.iter().for_each(|member| writer.string(&member));
    }
}
