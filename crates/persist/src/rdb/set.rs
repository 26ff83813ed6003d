//! Sets: a count and that many strings, or one string that holds an intset or a listpack.

use ruddle_text::parse_i64;
use ruddle_types::Set;
use ruddle_types::set::{Form, SetLimits};

use super::listpack::ListpackReader;
use super::value_type::{SET, SET_INTSET, SET_LISTPACK};
use super::{Elements, Reader, Writer, intset};
use crate::Problem;
use crate::error::ensure;

pub(super) fn read(reader: &mut Reader<'_, '_>, value_type: u8, key: &[u8], limits: SetLimits) -> Result<Set, Problem> {
    let add = |set: &mut Set, member: &[u8]| ensure(set.insert(member, limits), "a set has a member twice");
    let mut set;
    match value_type {
        SET_INTSET => {
            let mut numbers = intset::read(reader.string()?)?;
            set = Set::in_form(key, if numbers.len() <= limits.integers { Form::Integers } else { Form::Table });
            numbers.try_for_each(|number| add(&mut set, itoa::Buffer::new().format(number).as_bytes()))?;
        }
        SET_LISTPACK => {
            set = Set::in_form(key, Form::Packed);
            ListpackReader::new(reader.string()?)?.for_each(|member| add(&mut set, member))?;
        }
        _ => {
            let count = reader.length()?;
            let is_large = count > limits.integers.max(limits.packed.entries) as u64;
            set = Set::in_form(key, if is_large { Form::Table } else { Form::Integers });
            (0..count).try_for_each(|_| add(&mut set, reader.string()?))?;
        }
    }
    Ok(set)
}

pub(super) fn write(writer: &mut Writer<'_>, set: &Set, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    if set.form() == Form::Integers {
        begin(writer, SET_INTSET);
        let numbers: Vec<i64> = set.iter().filter_map(|member| parse_i64(&member)).collect();
        writer.string(&intset::pack(&numbers));
    } else {
        begin(writer, SET);
        writer.length(set.len() as u64);
        set.iter().for_each(|member| writer.string(&member));
    }
}
