//! What a type that is defined in another crate must provide.
//!
//! Such a type implements [`Extension`] for its data. [`Extended`](crate::Extended) puts that under a key, and the
//! server's [`Registry`](crate::Registry) lists the type, so that files and payloads which hold it can be loaded.

mod erased;
mod format;
mod related;

use ruddle_heap::Moves;

use crate::excerpt::Excerpt;
pub use erased::AnyExtension;
pub(crate) use erased::Boxed;
pub use format::{Damaged, FieldReader, FieldWriter, Format, Framing, LoadedBy, ModuleId};
pub use related::Related;

/// No item that every type needs has a default, so that the compiler refuses a type that lacks one.
///
/// All memory of a value must come from `ruddle_heap`, or `maxmemory` does not see it.
pub trait Extension: Sized + Send + Sync + 'static {
    /// The name that `TYPE` gives.
    const NAME: &'static str;

    /// What a message calls values of this type, in the plural.
    const PLURAL: &'static str;

    /// The command that reads a value, and the arguments after the key. Who may send that may see the excerpt.
    const READ_REQUEST: (&'static str, &'static [&'static str]);

    /// Every format that loads into this type.
    const FORMATS: &'static [Format];

    /// Reads a value in one of the [formats](Self::FORMATS). The fields may be lies, so none may size an allocation.
    fn load(format: Format, fields: &mut dyn FieldReader) -> Result<Self, Damaged>;

    /// The one of the [formats](Self::FORMATS) that [`Self::save`] writes. Every write to the value asks for it.
    fn format(&self) -> Format;

    fn save(&self, fields: &mut dyn FieldWriter);

    /// A clone that shares the value's blocks copy-on-write. A write during a snapshot makes one under the key's lock.
    fn share(&self) -> Self;

    /// Copies every block that is shared with a clone. `COPY` does this, so that both keys count toward `maxmemory`.
    fn unshare(&mut self);

    /// Offers a few blocks to defragmentation, and returns the next part. The first is 0.
    ///
    /// The value may have changed or been replaced between two calls, so `part` may be any number.
    fn relocate(&mut self, part: usize, moves: &mut Moves) -> Option<usize>;

    /// The heap bytes that the value points to, estimated from `samples` elements or, for 0, from all.
    fn heap_size(&self, samples: usize) -> usize;

    /// Roughly how many blocks dropping the value frees.
    fn free_effort(&self) -> usize;

    /// Whether nothing is left, so that the key must go.
    fn is_exhausted(&self) -> bool;

    /// The name that `OBJECT ENCODING` gives.
    fn encoding(&self) -> &'static str;

    /// Gives `add` the parts of each element, in any order of elements. Equal data must give equal elements.
    fn digest(&self, add: &mut dyn FnMut(&[&[u8]]));

    /// The number of elements that the dashboard shows.
    fn length(&self) -> usize;

    fn excerpt(&self) -> Excerpt;

    /// For a type whose values have labels or name other keys.
    fn related(&self) -> Option<&dyn Related> {
        None
    }

    fn related_mut(&mut self) -> Option<&mut dyn Related> {
        None
    }
}
