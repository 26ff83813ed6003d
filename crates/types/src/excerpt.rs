//! The start of a value, for the dashboard. It is small enough to copy under its key's lock however large the value is.

pub const MOST_ROWS: usize = 200;
pub const MOST_SAMPLES: usize = 1000;
const LONGEST_NAME: usize = 2 << 10;
const LONGEST_CELL: usize = 1 << 10;
const LONGEST_TEXT: usize = 64 << 10;

/// The first bytes of something.
pub struct Clipped {
    pub start: Vec<u8>,
    pub len: usize,
}

impl Clipped {
    fn new(bytes: &[u8], most: usize) -> Self {
        Self { start: bytes[..bytes.len().min(most)].to_vec(), len: bytes.len() }
    }

    pub fn name(key: &[u8]) -> Self {
        Self::new(key, LONGEST_NAME)
    }
}

pub enum Excerpt {
    Text(Clipped),
    Table {
        columns: &'static [&'static str],
        rows: Vec<Vec<Clipped>>,
    },
    /// The first nodes of a document, each before its children.
    Tree(Vec<TreeNode>),
    /// The latest samples of a series, as times in milliseconds and values, oldest first; and its settings and labels.
    Series {
        samples: Vec<(u64, f64)>,
        details: Vec<[Clipped; 2]>,
    },
}

pub struct TreeNode {
    /// 0 for the root.
    pub depth: usize,
    /// The member's name or the element's index. The root has none.
    pub name: Option<Clipped>,
    pub content: TreeContent,
}

pub enum TreeContent {
    /// With so many children, of which the excerpt may hold fewer.
    Object(usize),
    Array(usize),
    String(Clipped),
    /// A number, `true`, `false` or `null`.
    Literal(Clipped),
}

impl Excerpt {
    pub fn text(bytes: &[u8]) -> Self {
        Self::Text(Clipped::new(bytes, LONGEST_TEXT))
    }
}

/// Takes only the first [`MOST_ROWS`] rows.
pub fn table<const N: usize>(columns: &'static [&'static str; N], rows: impl Iterator<Item = [Clipped; N]>) -> Excerpt {
    Excerpt::Table { columns, rows: rows.take(MOST_ROWS).map(Vec::from).collect() }
}

pub fn cell(bytes: impl AsRef<[u8]>) -> Clipped {
    Clipped::new(bytes.as_ref(), LONGEST_CELL)
}
