//! What the rest of the server needs of a document.

use ruddle_heap::Moves;
use ruddle_resp::peers::Module;
use ruddle_types::excerpt::{Clipped, Excerpt, MOST_ROWS, TreeContent, TreeNode, cell};
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};
use ruddle_types::packable::Pack;

use crate::document::packed::MOST_BYTES;
use crate::document::{Container, Document, MOST_STORED_DEPTH, Scratch, Value};
use crate::formats::fields::{self, DAMAGED};
use crate::formats::{cbor, parse};

const fn version(version: u16) -> Format {
    Format { framing: Framing::Module(ModuleId::new(b"ReJSON-RL", version)), loaded_by: LoadedBy::Module(Module::Json) }
}

const FIELDS: Format = version(0);
/// The text, and then the key's part in an index of a kind that no later release has.
const TEXT_AND_INDEX: Format = version(2);
const TEXT: Format = version(3);
const CBOR: Format = version(4);

/// Every Redis 8 and Valkey's module load the text. Only CBOR can say that an array is narrow.
fn format_of(root: Value) -> Format {
    if root.has_narrow() { CBOR } else { TEXT }
}

impl Extension for Document {
    const NAME: &str = "ReJSON-RL";
    const PLURAL: &str = "JSON documents";
    const READ_REQUEST: (&str, &[&str]) = ("json.get", &[]);
    const FORMATS: &[Format] = &[FIELDS, TEXT_AND_INDEX, TEXT, CBOR];

    fn load(format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged> {
        match format {
            FIELDS => fields::read(fields),
            CBOR => cbor::read(fields.string()?).ok_or(DAMAGED),
            _ => {
                let parsed = parse(fields::text(fields)?, None, MOST_STORED_DEPTH).map_err(|_| DAMAGED)?;
                if format == TEXT_AND_INDEX && fields.unsigned()? > 0 {
                    fields.string()?;
                    fields.string()?;
                }
                Ok(parsed.document)
            }
        }
    }

    fn format(&self) -> Format {
        format_of(self.value())
    }

    fn save(&self, fields: &mut dyn FieldWriter) {
        let mut bytes = Scratch::new();
        match self.format() {
            CBOR => cbor::write(&mut bytes, self.value()),
            _ => self.value().write_json(&mut bytes),
        }
        fields.string(&bytes);
    }

    fn share(&self) -> Self {
        self.value().into()
    }

    fn unshare(&mut self) {
        self.copy_shared_blocks();
    }

    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize> {
        self.relocate_part(part, moves)
    }

    fn heap_size(&self, _samples: usize) -> usize {
        self.value().size()
    }

    fn free_effort(&self) -> usize {
        self.value().size().div_ceil(MOST_BYTES / 2)
    }

    fn is_exhausted(&self) -> bool {
        false
    }

    fn encoding(&self) -> &'static str {
        "raw"
    }

    /// Unlike the text, CBOR tells a narrow 0.1 from a wide one.
    fn digest(&self, add: &mut dyn FnMut(&[&[u8]])) {
        let mut bytes = Scratch::new();
        cbor::write(&mut bytes, self.value());
        add(&[&bytes]);
    }

    fn length(&self) -> usize {
        self.value().container().map_or(1, Container::len)
    }

    fn excerpt(&self) -> Excerpt {
        let mut nodes = Vec::new();
        add_nodes(&mut nodes, 0, None, self.value());
        Excerpt::Tree(nodes)
    }
}

fn add_nodes(nodes: &mut Vec<TreeNode>, depth: usize, name: Option<Clipped>, value: Value) {
    let content = match value {
        Value::Object(object) => TreeContent::Object(object.len()),
        Value::Array(array) => TreeContent::Array(array.len()),
        Value::String(text) => TreeContent::String(Clipped { len: text.len(), ..cell(text.pieces()[0]) }),
        literal => {
            let mut text = Vec::new();
            literal.write_json(&mut text);
            TreeContent::Literal(cell(text))
        }
    };
    nodes.push(TreeNode { depth, name, content });
    for (position, (name, child)) in value.container().into_iter().flat_map(Container::items).enumerate() {
        if nodes.len() >= MOST_ROWS {
            return;
        }
        let name = if matches!(value, Value::Object(_)) { cell(name) } else { cell(position.to_string()) };
        add_nodes(nodes, depth + 1, Some(name), child);
    }
}

impl Pack for Document {
    const VARIANT: u8 = 0;

    type View<'a> = Value<'a>;

    #[inline]
    fn packed(&self) -> Option<&[u8]> {
        self.as_packed()
    }

    #[inline]
    fn unpack(bytes: &[u8]) -> Self {
        Self::of_packed(bytes)
    }

    #[inline]
    fn view(&self) -> Value<'_> {
        self.value()
    }

    #[inline]
    fn view_packed(bytes: &[u8]) -> Value<'_> {
        Value::of_packed(bytes)
    }

    #[inline]
    fn format_packed(bytes: &[u8]) -> Format {
        format_of(Value::of_packed(bytes))
    }
}
