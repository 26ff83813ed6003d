//! The steps of a request as they are written, before their names mean anything.

use crate::error::{Error, Result, shown};
use crate::words::{Words, bad};

/// Steps call each other, so their number bounds the stack.
const MOST_CLAUSES: usize = 256;
/// For the fields of one `GROUPBY` or `SORTBY`, and for the reducers of one grouping.
pub(super) const MOST_KEYS: usize = 128;

#[derive(Default)]
pub struct Clauses<'a> {
    pub(super) list: Vec<Clause<'a>>,
    pub(super) loads_all: bool,
    /// Whether a last `SORTBY` that has no `MAX` and no `LIMIT` keeps all rows.
    pub sorts_all: bool,
}

pub(super) enum Clause<'a> {
    /// Each field, with the name to show it under.
    Load(Vec<(&'a [u8], &'a [u8])>),
    Apply {
        expression: &'a [u8],
        name: &'a [u8],
    },
    Filter(&'a [u8]),
    Group {
        keys: Vec<&'a [u8]>,
        reductions: Vec<Reduction<'a>>,
    },
    Sort {
        keys: Vec<Order<'a>>,
        most: Option<usize>,
    },
    Limit {
        skip: usize,
        take: usize,
    },
}

pub(super) struct Order<'a> {
    pub name: &'a [u8],
    pub is_descending: bool,
}

pub(super) struct Reduction<'a> {
    pub function: &'a [u8],
    pub arguments: Words<'a>,
    pub name: Option<&'a [u8]>,
}

impl<'a> Clauses<'a> {
    /// Reads one step, if `words` begins with one.
    pub fn read(&mut self, words: &mut Words<'a>) -> Result<bool> {
        if words.accept("load") {
            self.read_load(words)?;
        } else if words.accept("apply") {
            let expression = words.value("APPLY")?;
            let name = if words.accept("as") { words.value("AS")? } else { expression };
            self.list.push(Clause::Apply { expression, name });
        } else if words.accept("filter") {
            self.list.push(Clause::Filter(words.value("FILTER")?));
        } else if words.accept("groupby") {
            self.list.push(read_group(words)?);
        } else if words.accept("sortby") {
            let keys = read_order(words)?;
            let most = if words.accept("max") { Some(words.count("MAX")?) } else { None };
            self.push_sort(keys, most.filter(|most| *most > 0))?;
        } else if words.accept("limit") {
            let (skip, take) = (words.count("LIMIT")?, words.count("LIMIT")?);
            self.take_limit();
            self.list.push(Clause::Limit { skip, take });
        } else {
            return Ok(false);
        }
        if self.list.len() > MOST_CLAUSES {
            return Err(Error::invalid(format!("A pipeline has at most {MOST_CLAUSES} steps")));
        }
        Ok(true)
    }

    /// Whether a `LOAD` has a list of fields.
    pub fn names_fields(&self) -> bool {
        self.list.iter().any(|clause| matches!(clause, Clause::Load(_)))
    }

    /// The most rows that any `LIMIT` or `MAX` reaches.
    pub fn reach(&self) -> usize {
        let reach = |clause: &Clause| match *clause {
            Clause::Limit { skip, take } => skip.saturating_add(take),
            Clause::Sort { most, .. } => most.unwrap_or(0),
            _ => 0,
        };
        self.list.iter().map(reach).max().unwrap_or(0)
    }

    /// Ends the pipeline with a `LIMIT`, unless its last rows have one.
    pub fn limit_by_default(&mut self, take: usize) {
        let is_limit = |clause: &Clause| matches!(clause, Clause::Limit { .. } | Clause::Sort { most: Some(_), .. });
        if !self.list[self.last_part()..].iter().any(is_limit) {
            self.list.push(Clause::Limit { skip: 0, take });
        }
    }

    /// Where the steps after the last grouping begin. They have at most one sort and one limit.
    fn last_part(&self) -> usize {
        self.list.iter().rposition(|clause| matches!(clause, Clause::Group { .. })).map_or(0, |place| place + 1)
    }

    fn take_limit(&mut self) -> Option<Clause<'a>> {
        let start = self.last_part();
        let place = self.list[start..].iter().position(|clause| matches!(clause, Clause::Limit { .. }))?;
        Some(self.list.remove(start + place))
    }

    /// Clients write `LIMIT` and `SORTBY` in either order, and mean the first rows of the sort.
    fn push_sort(&mut self, keys: Vec<Order<'a>>, most: Option<usize>) -> Result<()> {
        if self.list[self.last_part()..].iter().any(|clause| matches!(clause, Clause::Sort { .. })) {
            return Err(Error::invalid("Multiple SORTBY steps are not allowed. Sort multiple fields in a single step"));
        }
        let limit = self.take_limit();
        self.list.push(Clause::Sort { keys, most });
        self.list.extend(limit);
        Ok(())
    }

    fn read_load(&mut self, words: &mut Words<'a>) -> Result<()> {
        if self.last_part() > 0 {
            return Err(Error::invalid("LOAD cannot be applied after projectors or reducers"));
        }
        if words.accept("*") {
            self.loads_all = true;
            return Ok(());
        }
        let mut names = words.counted("LOAD")?;
        let mut fields = Vec::new();
        while let Some(field) = names.take().map(without_at) {
            let name = if names.accept("as") { names.value("AS")? } else { field };
            fields.push((field, name));
        }
        self.list.push(Clause::Load(fields));
        Ok(())
    }
}

pub(super) fn without_at(name: &[u8]) -> &[u8] {
    name.strip_prefix(b"@").unwrap_or(name)
}

fn read_group<'a>(words: &mut Words<'a>) -> Result<Clause<'a>> {
    let mut keys = Vec::new();
    for key in words.counted("GROUPBY")?.0 {
        let Some(name) = key.strip_prefix(b"@") else {
            return Err(bad("GROUPBY", &format!("Unknown property `{0}`. Did you mean `@{0}`?", shown(key))));
        };
        keys.push(name);
    }
    let mut reductions = Vec::new();
    while words.accept("reduce") {
        let (function, arguments) = (words.value("REDUCE")?, words.counted("REDUCE")?);
        let name = if words.accept("as") { Some(words.value("AS")?) } else { None };
        reductions.push(Reduction { function, arguments, name });
    }
    if keys.len().max(reductions.len()) > MOST_KEYS {
        return Err(bad("GROUPBY", &format!("more than {MOST_KEYS} properties or reducers")));
    }
    Ok(Clause::Group { keys, reductions })
}

pub(super) fn read_order<'a>(words: &mut Words<'a>) -> Result<Vec<Order<'a>>> {
    let mut names = words.counted("SORTBY")?;
    let mut keys = Vec::new();
    while let Some(name) = names.take() {
        if !keys.is_empty() && !name.starts_with(b"@") {
            return Err(Error::invalid(format!("MISSING ASC or DESC after sort field ({})", shown(name))));
        }
        let is_descending = !names.accept("asc") && names.accept("desc");
        keys.push(Order { name: without_at(name), is_descending });
    }
    if keys.len() > MOST_KEYS {
        return Err(bad("SORTBY", &format!("more than {MOST_KEYS} properties")));
    }
    Ok(keys)
}
