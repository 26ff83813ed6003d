//! `COMMAND DOCS`, and the command reference of the manual.

use ruddle_engine::table::{Spec, Table};
use ruddle_resp::Reply;

use super::entry::write_words;
use super::syntax::{self, Argument, Shape};

pub fn write_map<'a>(reply: &mut Reply, specs: impl ExactSizeIterator<Item = &'a Spec>) {
    reply.map(specs.len());
    for spec in specs {
        let arguments = syntax::parse(spec.syntax).unwrap_or_default();
        reply.bulk(spec.name);
        reply.map(3 + usize::from(!arguments.is_empty()) + usize::from(!spec.subcommands.is_empty()));
        for text in ["summary", spec.summary, "since", spec.since, "group", spec.group.name] {
            reply.bulk(text);
        }
        if !arguments.is_empty() {
            ArgumentWriter { reply, key_specs: spec.keys.len(), keys_seen: 0 }.write_all(&arguments);
        }
        if !spec.subcommands.is_empty() {
            reply.bulk("subcommands");
            write_map(reply, spec.subcommands.iter());
        }
    }
}

struct ArgumentWriter<'a> {
    reply: &'a mut Reply,
    key_specs: usize,
    keys_seen: usize,
}

impl ArgumentWriter<'_> {
    fn write_all(&mut self, arguments: &[Argument]) {
        self.reply.bulk("arguments");
        self.reply.array(arguments.len());
        arguments.iter().for_each(|argument| self.write(argument));
    }

    fn write(&mut self, argument: &Argument) {
        let name = name(argument);
        let (kind, children) = match &argument.shape {
            Shape::Token => ("pure-token", None),
            Shape::Value(name) if self.key_specs > 0 && names_a_key(name) => ("key", None),
            Shape::Value(_) => ("string", None),
            Shape::OneOf(children) => ("oneof", Some(children)),
            Shape::Block(children) => ("block", Some(children)),
        };
        let texts = [("name", Some(&*name)), ("type", Some(kind)), ("token", argument.token)];
        let (start, mut fields) = (self.reply.defer(), 0);
        let mut field = |reply: &mut Reply, name: &str| {
            fields += 1;
            reply.bulk(name);
        };
        for (name, text) in texts.into_iter().filter_map(|(name, text)| Some((name, text?))) {
            field(self.reply, name);
            self.reply.bulk(text);
        }
        if kind == "key" {
            field(self.reply, "key_spec_index");
            self.reply.count(self.keys_seen.min(self.key_specs - 1));
            self.keys_seen += 1;
        }
        if argument.optional || argument.multiple {
            field(self.reply, "flags");
            let flags = [argument.optional.then_some("optional"), argument.multiple.then_some("multiple")];
            write_words(self.reply, flags.into_iter().flatten());
        }
        // Every argument ends with one more field: its parts, or the text that stands for it.
        match children {
            Some(children) => self.write_all(children),
            None => ["display_text", &name].into_iter().for_each(|text| self.reply.bulk(text)),
        }
        self.reply.finish_map(start, fields + 1);
    }
}

fn name(argument: &Argument) -> String {
    match (&argument.shape, argument.token) {
        (Shape::Value(name), _) => (*name).into(),
        (Shape::OneOf(parts) | Shape::Block(parts), None) => parts.iter().map(name).collect::<Vec<_>>().join("-"),
        (_, token) => token.unwrap_or_default().to_lowercase(),
    }
}

fn names_a_key(name: &str) -> bool {
    name.trim_end_matches(char::is_numeric).ends_with("key") || ["source", "destination", "src", "dst"].contains(&name)
}

/// The reply to `COMMAND DOCS`, for a client that has no server to ask.
pub fn encoded_docs(table: &Table) -> Vec<u8> {
    let mut reply = Reply::default();
    write_map(&mut reply, table.commands().iter());
    reply.as_bytes().to_vec()
}

/// The text of `docs/commands.md`. It panics on a row whose syntax is malformed.
pub fn reference(table: &Table) -> String {
    let mut specs: Vec<_> = table.rows().filter(|spec| spec.subcommands.is_empty() || spec.accepts(1)).collect();
    // The groups come in the order of their first rows.
    let first_row = |group| table.commands().iter().position(|spec| spec.group == group);
    specs.sort_by_cached_key(|spec| (first_row(spec.group), spec.name));
    let mut page = String::from(
        "# Commands\n\n\
         <!-- Generated from the command table: UPDATE_DOCS=1 cargo test -p ruddle --test server manual -->\n\n\
         `[a]` is optional, `<a|b>` is a choice, and `...` repeats what comes before it. Replies and errors are those \
         of\nRedis 8.8, apart from the [known differences](compatibility.md).\n",
    );
    for group in specs.chunk_by(|a, b| a.group == b.group) {
        page += &format!("\n## {}\n\n| command | what it does |\n|---|---|\n", group[0].group.name);
        for Spec { name, syntax, summary, .. } in group {
            assert!(syntax::parse(syntax).is_some(), "the syntax of {name} is malformed");
            let usage = format!("{} {syntax}", name.replace('|', " ").to_uppercase());
            page += &format!("| `{}` | {summary} |\n", usage.trim_end().replace('|', "\\|"));
        }
    }
    page
}
