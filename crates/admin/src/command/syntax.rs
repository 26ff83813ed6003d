//! Turns the syntax line of a row into the tree of arguments that `COMMAND DOCS` gives.
//!
//! A word without small letters is a token, and any other word is a value. `[a]` is optional, `<a b>` groups, `a|b`
//! offers a choice within either, and `...` repeats the one argument before it.

#[derive(Debug, PartialEq, Eq)]
pub struct Argument {
    pub shape: Shape,
    /// The keyword that comes first.
    pub token: Option<&'static str>,
    pub optional: bool,
    pub multiple: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Shape {
    /// Nothing but the token.
    Token,
    Value(&'static str),
    OneOf(Vec<Argument>),
    Block(Vec<Argument>),
}

impl From<Shape> for Argument {
    fn from(shape: Shape) -> Self {
        Self { shape, token: None, optional: false, multiple: false }
    }
}

/// `None` if the line is malformed.
pub fn parse(mut syntax: &'static str) -> Option<Vec<Argument>> {
    sequence(&mut syntax).filter(|_| syntax.is_empty())
}

/// Reads up to the next `|`, closing bracket or the end.
fn sequence(rest: &mut &'static str) -> Option<Vec<Argument>> {
    let mut arguments: Vec<Argument> = Vec::new();
    loop {
        *rest = rest.trim_start();
        let mut argument = match rest.chars().next() {
            None | Some('|' | ']' | '>') => return Some(arguments),
            Some('[') => Argument { optional: true, ..group(rest, ']')? },
            Some('<') => group(rest, '>')?,
            Some(_) => {
                let word;
                (word, *rest) = rest.split_at(rest.find([' ', '|', '[', ']', '<', '>']).unwrap_or(rest.len()));
                if word == "..." {
                    arguments.last_mut()?.multiple = true;
                    continue;
                }
                match word.contains(char::is_lowercase) {
                    true => Shape::Value(word).into(),
                    false => Argument { token: Some(word), ..Shape::Token.into() },
                }
            }
        };
        if argument.token.is_none() && !argument.optional {
            let lone_token = |last: &mut Argument| last.shape == Shape::Token && !last.optional && !last.multiple;
            argument.token = arguments.pop_if(lone_token).and_then(|last| last.token);
        }
        arguments.push(argument);
    }
}

/// Reads from an opening bracket to `close`.
fn group(rest: &mut &'static str, close: char) -> Option<Argument> {
    let mut choices = Vec::new();
    while choices.is_empty() || rest.starts_with('|') {
        *rest = &rest[1..];
        choices.push(one_or(sequence(rest)?, Shape::Block)?);
    }
    *rest = rest.strip_prefix(close)?;
    one_or(choices, Shape::OneOf)
}

fn one_or(mut arguments: Vec<Argument>, several: fn(Vec<Argument>) -> Shape) -> Option<Argument> {
    if arguments.len() > 1 { Some(several(arguments).into()) } else { arguments.pop() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tokens_choices_and_repeats_are_told_apart() {
        let value = |name| Argument::from(Shape::Value(name));
        let choices =
            vec![Argument { token: Some("NX"), ..Shape::Token.into() }, Argument { token: Some("EX"), ..value("s") }];
        let expected = vec![
            Argument { optional: true, ..Shape::OneOf(choices).into() },
            Argument { multiple: true, ..Shape::Block(vec![value("a"), value("b")]).into() },
        ];
        assert_eq!(parse("[<NX|EX s>] <a b> ..."), Some(expected));
        assert_eq!(["[a", "a>", "<a|>", "..."].map(parse), [None, None, None, None]);
    }
}
