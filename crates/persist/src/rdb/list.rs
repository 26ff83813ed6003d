//! Lists: a count and that many strings, one ziplist, or a count and that many nodes.

use ruddle_types::List;
use ruddle_types::list::{ListBuilder, ListLimit};

use super::listpack::ListpackReader;
use super::value_type::{LIST, LIST_ZIPLIST, LIST_ZIPLISTS};
use super::ziplist::{ZiplistReader, ZiplistWriter};
use super::{Elements, Reader, Writer};
use crate::Problem;

/// The kinds of node: one element as it is, or a listpack.
const PLAIN: u64 = 1;
const PACKED: u64 = 2;

/// Redis's default size of a node. It keeps the nodes of a file as they are.
const NODE_BYTES: usize = 8 << 10;

/// What a ziplist adds to an element below the size of a node, at most.
const ELEMENT_OVERHEAD: usize = 7;

pub(super) fn read(reader: &mut Reader<'_, '_>, value_type: u8, key: &[u8], limit: ListLimit) -> Result<List, Problem> {
    let mut list = ListBuilder::new(limit);
    let mut push = |element: &[u8]| {
        list.push(element);
        Ok(())
    };
    for _ in 0..if value_type == LIST_ZIPLIST { 1 } else { reader.length()? } {
        match value_type {
            LIST => push(reader.string()?)?,
            LIST_ZIPLIST | LIST_ZIPLISTS => ZiplistReader::new(reader.string()?)?.for_each(&mut push)?,
            _ => match reader.length()? {
                PLAIN => push(reader.string()?)?,
                PACKED => ListpackReader::new(reader.string()?)?.for_each(&mut push)?,
                _ => return Err(Problem::Malformed("a list has an unknown kind of node")),
            },
        }
    }
    Ok(list.finish(key))
}

pub(super) fn write(writer: &mut Writer<'_>, list: &List, begin: impl FnOnce(&mut Writer<'_>, u8)) {
    let mut node_lens: Vec<usize> = Vec::new();
    let mut room = 0;
    for size in list.iter().map(|element| element.len() + ELEMENT_OVERHEAD) {
        // An element of any size is written from where it lies, and each reader packs it in its own way.
        if size > NODE_BYTES {
            begin(writer, LIST);
            writer.length(list.len() as u64);
            return list.iter().for_each(|element| writer.string(&element));
        }
        match node_lens.last_mut() {
            Some(len) if size <= room => *len += 1,
            _ => {
                node_lens.push(1);
                room = NODE_BYTES;
            }
        }
        room = room.saturating_sub(size);
    }
    begin(writer, LIST_ZIPLISTS);
    writer.length(node_lens.len() as u64);
    let (mut elements, mut ziplist) = (list.iter(), ZiplistWriter::default());
    for len in node_lens {
        elements.by_ref().take(len).for_each(|element| ziplist.push(&element));
        ziplist.write_to(writer);
    }
}
