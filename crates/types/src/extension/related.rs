//! Values that are found by their labels, or that name other keys.

/// What the keyspace and the generic commands must know of such a value.
///
/// A *link* is the name of another key in the same database. It holds while each of the two values names the other, so
/// a key can go in any way without a change to the other.
pub trait Related {
    /// Gives the name and the value of each label. The keyspace keeps an index of them.
    fn labels(&self, visit: &mut dyn FnMut(&[u8], &[u8]));

    /// The keys that the value names.
    fn links(&self) -> Vec<&[u8]>;

    /// Has the value name `to` in place of `from`, or forget `from`.
    fn relink(&mut self, from: &[u8], to: Option<&[u8]>);

    /// The key that the value is under or, just after loading, was saved under.
    fn key(&self) -> &[u8];

    fn set_key(&mut self, key: &[u8]);

    /// Forgets all links, as a copy must.
    fn unlink(&mut self);
}
