//! What the rest of the server needs of a vector set.

use std::ops::Bound;

use ruddle_heap::{Moves, Relocate, SharedThin, usable_size};
use ruddle_hnsw::Rows;
use ruddle_resp::peers::Module;
use ruddle_types::excerpt::{Excerpt, cell, table};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};

use super::{Handle, Member, Projection, VectorSet, file};

const FORMAT: Format =
    Format { framing: Framing::Module(ModuleId::new(b"vectorset", 0)), loaded_by: LoadedBy::Module(Module::VectorSet) };

impl VectorSet {
    fn matrix(&self) -> Option<&Rows<f32>> {
        self.projection.as_ref()?.matrix.as_ref()
    }

    fn matrix_mut(&mut self) -> Option<&mut Rows<f32>> {
        self.projection.as_mut()?.matrix.as_mut()
    }
}

impl Extension for Handle {
    const NAME: &str = "vectorset";
    const PLURAL: &str = "vector sets";
    const READ_REQUEST: (&str, &[&str]) = ("vgetattr", &[""]);
    const FORMATS: &[Format] = &[FORMAT];

    fn load(_format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        file::load(fields).map(Self::new)
    }

    fn format(&self) -> Format {
        FORMAT
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        file::save(self, fields);
    }

    fn share(&self) -> Self {
        Self(self.lend())
    }

    fn unshare(&mut self) {
        let set = self.0.make_mut();
        set.graph.unshare();
        set.order.unshare();
        set.members.unshare(|member| member.strings().for_each(|text| *text = SharedThin::concat(&[text])));
        if let Some(matrix) = set.matrix_mut() {
            matrix.unshare(|_| ());
        }
    }

    /// A part is the block of that number in each of the set's tables.
    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        if part == 0 {
            self.0.relocate(moves);
        }
        let set = self.0.get_mut()?;
        for text in set.members.relocate(part, moves).iter_mut().flat_map(Member::strings) {
            if let Some(moved) = text.relocated(moves) {
                *text = moved;
            }
        }
        set.order.relocate(part, moves);
        if let Some(matrix) = set.matrix_mut() {
            matrix.relocate(part, moves);
        }
        let blocks = [set.members.block_count(), set.order.block_count(), set.matrix().map_or(0, Rows::block_count)];
        set.graph.relocate(part, moves).or(blocks.iter().any(|&count| part + 1 < count).then_some(part + 1))
    }

    fn heap_size(&self, samples: usize) -> usize {
        let tables = self.graph.heap_size() + self.members.heap_size() + self.order.heap_size(samples);
        let own = usable_size(size_of::<(usize, VectorSet)>());
        own + tables + self.string_bytes + self.matrix().map_or(0, Rows::heap_size)
    }

    fn free_effort(&self) -> usize {
        self.len() + self.attribute_count + self.graph.block_count()
    }

    fn is_exhausted(&self) -> bool {
        self.graph.is_empty()
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    /// The links are left out, since they depend on the order in which members came.
    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        let shape = [self.dimension(), self.graph.m(), self.projection().map_or(0, Projection::input)];
        add(&[self.quantization().name().as_bytes(), shape.map(|it| (it as u64).to_le_bytes()).as_flattened()]);
        for node in 0..self.members.len() {
            let scales = [self.norm(node), self.graph.range(node)].map(f32::to_le_bytes);
            let attributes = self.attributes(node).unwrap_or_default();
            add(&[self.name(node), self.graph.elements(node), scales.as_flattened(), attributes]);
        }
    }

    fn length(&self) -> usize {
        self.len()
    }

    fn excerpt(&self) -> Excerpt {
        let nodes = self.order.range_from(&self.members, Bound::Unbounded);
        let rows = nodes.map(|node| [cell(self.name(node)), cell(self.attributes(node).unwrap_or_default())]);
        table(&["element", "attributes"], rows)
    }
}
