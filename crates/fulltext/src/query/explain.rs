//! A tree as `FT.EXPLAIN` prints it.

use super::{Kind, Node, Pattern, Reach, Symbol, Tree, VectorClause};
use crate::{FieldMask, Schema, Space};

fn shown(text: &[u8]) -> String {
    if text.is_empty() { "\"\"".into() } else { String::from_utf8_lossy(text).into_owned() }
}

fn describe(pattern: &Pattern) -> String {
    match pattern {
        Pattern::Exact(text) => shown(text),
        Pattern::Prefix(text) => format!("PREFIX{{{}*}}", shown(text)),
        Pattern::Suffix(text) => format!("SUFFIX{{*{}}}", shown(text)),
        Pattern::Infix(text) => format!("INFIX{{*{}*}}", shown(text)),
        Pattern::Fuzzy(text, _) => format!("FUZZY{{{}}}", shown(text)),
        Pattern::Wildcard(symbols) => {
            let bytes = symbols.iter().map(|symbol| match symbol {
                Symbol::Byte(byte) => *byte,
                Symbol::AnyLetter => b'?',
                Symbol::AnyLetters => b'*',
            });
            format!("WILDCARD{{{}}}", shown(&Vec::from_iter(bytes)))
        }
    }
}

/// The text fields that a node is limited to, if all its parts agree on them.
fn common_fields(node: &Node) -> Option<FieldMask> {
    match &node.kind {
        Kind::Term { fields, .. } | Kind::Words { fields, .. } => Some(*fields),
        Kind::Intersection { children, .. } | Kind::Union(children) => {
            let mut written = children.iter().filter(|it| !matches!(it.kind, Kind::Term { is_expansion: true, .. }));
            let first = common_fields(written.next()?)?;
            written.all(|child| common_fields(child) == Some(first)).then_some(first)
        }
        _ => None,
    }
}

struct Printer<'a> {
    schema: &'a Schema,
    vectors: &'a [VectorClause],
    lines: String,
}

impl Printer<'_> {
    fn line(&mut self, depth: usize, text: &str) {
        self.lines.extend(std::iter::repeat_n("  ", depth).chain([text, "\n"]));
    }

    fn name(&self, field: usize) -> String {
        shown(&self.schema.fields[field].name)
    }

    fn fields(&self, fields: Option<FieldMask>) -> String {
        match fields {
            None | Some(FieldMask::MAX) => String::new(),
            Some(0) => "@NULL:".into(),
            Some(mask) => {
                let named = self.schema.fields.iter().filter(|field| field.mask() & mask != 0);
                format!("@{}:", Vec::from_iter(named.map(|field| shown(&field.name))).join("|"))
            }
        }
    }

    fn vector(&self, clause: &VectorClause) -> String {
        let (parameter, field) = (shown(&clause.parameter), self.name(clause.field));
        let mut text = match clause.reach {
            Reach::Nearest(count) => format!("K={count} nearest vectors to"),
            Reach::Within(radius) => format!("Vectors that are within {radius} distance radius from"),
        };
        text += &format!(" `${parameter}` in vector index associated with field @{field}");
        text.extend(clause.ef_runtime.map(|ef| format!(", EF_RUNTIME = {ef}")));
        text.extend(clause.epsilon.map(|epsilon| format!(", EPSILON = {epsilon}")));
        text.extend(clause.distance_name.as_ref().map(|name| format!(", yields distance as `{}`", shown(name))));
        text
    }

    /// Prints a node's opening and its children, and returns its last line.
    fn group<'n>(&mut self, depth: usize, opening: &str, children: impl IntoIterator<Item = &'n Node>) -> String {
        self.line(depth, opening);
        for child in children {
            self.node(depth + 1, child);
        }
        "}".into()
    }

    fn node(&mut self, depth: usize, node: &Node) {
        let fields = self.fields(common_fields(node));
        let mut attributes = if node.weight == 1.0 { String::new() } else { format!(" $weight: {};", node.weight) };
        let last = match &node.kind {
            Kind::All => "<WILDCARD>".into(),
            Kind::Nothing => "<empty>".into(),
            Kind::Term { space, text, is_expansion, .. } => {
                let sign = [(Space::STEMS, "+"), (Space::SYNONYMS, "~")].into_iter().find(|it| it.0 == *space);
                let sign = sign.map_or("", |it| it.1);
                match is_expansion {
                    true if fields.is_empty() || *space == Space::WORDS => format!("{sign}{}(expanded)", shown(text)),
                    true => format!("{fields}{sign}{}(expanded)", shown(text)),
                    false => format!("{fields}{}", shown(text)),
                }
            }
            Kind::Words { pattern, .. } => format!("{fields}{}", describe(pattern)),
            Kind::Tags { field, patterns } => {
                self.line(depth, &format!("TAG:@{} {{", self.name(*field)));
                for pattern in patterns {
                    self.line(depth + 1, &describe(pattern));
                }
                "}".into()
            }
            Kind::Numeric { field, range } => {
                let [above, below] = [range.excludes_min, range.excludes_max].map(|it| if it { "<" } else { "<=" });
                format!("NUMERIC {{{:.6} {above} @{} {below} {:.6}}}", range.min, self.name(*field), range.max)
            }
            Kind::Geo { field, circle } => {
                let (name, centre, unit) = (self.name(*field), circle.centre, circle.unit.0);
                format!("GEO {name}:{{{:.6},{:.6} --> {:.6} {unit}}}", centre.longitude, centre.latitude, circle.radius)
            }
            Kind::Missing { field } => format!("ISMISSING{{{}}}", self.name(*field)),
            Kind::Listed(number) => match self.vectors.get(*number) {
                Some(clause) => format!("VECTOR {{{}}}", self.vector(clause)),
                None => "IDS".into(),
            },
            Kind::Intersection { children, is_phrase: true, .. } => {
                self.group(depth, &format!("{fields}EXACT {{"), children)
            }
            Kind::Intersection { children, slop, is_in_order, .. } => {
                attributes.extend(slop.map(|slop| format!(" $slop: {slop};")));
                if slop.is_some() || *is_in_order {
                    attributes += &format!(" $inorder: {is_in_order};");
                }
                self.group(depth, &format!("{fields}INTERSECT {{"), children)
            }
            Kind::Union(children) => self.group(depth, &format!("{fields}UNION {{"), children),
            Kind::Not(child) => self.group(depth, "NOT{", [&**child]),
            Kind::Optional(child) => self.group(depth, "OPTIONAL{", [&**child]),
        };
        self.line(depth, &if attributes.is_empty() { last } else { format!("{last} => {{{attributes} }}") });
    }
}

impl Tree {
    pub fn explain(&self, schema: &Schema) -> String {
        let mut printer = Printer { schema, vectors: &self.vectors, lines: String::new() };
        match (&self.root, self.nearest().map(|clause| printer.vector(clause))) {
            (None, _) => printer.line(0, "<empty>"),
            (Some(root), None) => printer.node(0, root),
            (Some(Node { kind: Kind::All, .. }), Some(nearest)) => printer.line(0, &format!("VECTOR {{{nearest}}}")),
            (Some(root), Some(nearest)) => {
                printer.group(0, "VECTOR {", [root]);
                printer.line(0, &format!("}} => {{{nearest}}}"));
            }
        }
        printer.lines
    }
}
