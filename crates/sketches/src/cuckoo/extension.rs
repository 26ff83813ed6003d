//! What the rest of the server needs of a filter.
//!
//! ```text
//! version 4: tables, buckets, items, deletes, bucket size, most moves, expansion; each table's buckets and slots
//! before:    tables, buckets, items; each table's slots
//! ```

use ruddle_heap::{Heap, HeapVec, Moves};
use ruddle_types::excerpt::Excerpt;
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format};

use super::{Filter, Header, Plan, Table};
use crate::blocks::Blocks;
use crate::fields::{Digester, properties, redis_versions};
use crate::sub_filters::{self, SubFilter};

const VERSIONS: [Format; 5] = redis_versions(b"MBbloomCF");
const FORMAT: Format = VERSIONS[4];

const DAMAGED: Damaged = Damaged("a cuckoo filter is damaged");

fn narrow<T: TryFrom<u64>>(fields: &mut dyn FieldReader) -> Result<T, Damaged> {
    fields.unsigned()?.try_into().map_err(|_| DAMAGED)
}

fn load_header(format: Format, fields: &mut dyn FieldReader) -> Result<Header, Damaged> {
    let (tables, buckets, items) = (narrow(fields)?, fields.unsigned()?, fields.unsigned()?);
    let (mut deletes, mut plan) = (0, Plan { bucket_size: 2, most_moves: 20, expansion: 1 });
    if format == FORMAT {
        deletes = fields.unsigned()?;
        plan = Plan { bucket_size: narrow(fields)?, most_moves: narrow(fields)?, expansion: narrow(fields)? };
    }
    Some(Header { plan, items, deletes, buckets, tables }).filter(Header::is_valid).ok_or(DAMAGED)
}

impl SubFilter for Table {
    fn blocks(&self) -> &Blocks<u8> {
        &self.slots
    }

    fn blocks_mut(&mut self) -> &mut Blocks<u8> {
        &mut self.slots
    }
}

impl Extension for Filter {
    const NAME: &str = "MBbloomCF";
    const PLURAL: &str = "cuckoo filters";
    const READ_REQUEST: (&str, &[&str]) = ("cf.info", &[]);
    const FORMATS: &[Format] = &VERSIONS;

    fn load(format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        let header @ Header { plan, items, deletes, .. } = load_header(format, fields)?;
        let (mut tables, bucket_size) = (HeapVec::new_in(Heap), usize::from(plan.bucket_size));
        for buckets in header.table_sizes() {
            let stated = if format == FORMAT { fields.unsigned()? } else { buckets };
            let slots = fields.string()?;
            if stated != buckets || buckets.checked_mul(bucket_size as u64) != Some(slots.len() as u64) {
                return Err(DAMAGED);
            }
            tables.push(Table { buckets, bucket_size, slots: Blocks::copy_of(slots) });
        }
        tables.shrink_to_fit();
        Ok(Self { plan, items, deletes, tables })
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        let Header { plan, items, deletes, buckets, tables } = self.header();
        let properties = [plan.bucket_size, plan.most_moves, plan.expansion].map(u64::from);
        for number in [tables as u64, buckets, items, deletes].into_iter().chain(properties) {
            fields.unsigned(number);
        }
        for Table { buckets, slots, .. } in &self.tables {
            fields.unsigned(*buckets);
            fields.long_string(slots.len(), &|range| slots.read(range));
        }
    }

    fn share(&self) -> Self {
        self.clone()
    }

    fn unshare(&mut self) {
        sub_filters::unshare(&mut self.tables);
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        sub_filters::relocate(&mut self.tables, part, moves)
    }

    fn heap_size(&self, _samples: usize) -> usize {
        sub_filters::heap_size(&self.tables)
    }

    fn free_effort(&self) -> usize {
        sub_filters::block_count(&self.tables)
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        self.save(&mut Digester::new(add));
    }

    fn length(&self) -> usize {
        self.items as usize
    }

    fn excerpt(&self) -> Excerpt {
        properties([
            ("items", self.items.to_string()),
            ("slots", self.bytes().to_string()),
            ("sub-filters", self.tables.len().to_string()),
            ("bucket size", self.plan.bucket_size.to_string()),
            ("max iterations", self.plan.most_moves.to_string()),
            ("expansion", self.plan.expansion.to_string()),
        ])
    }
}
