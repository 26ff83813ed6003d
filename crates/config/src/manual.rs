//! The table, as Markdown for the manual.

use crate::syntax::Syntax;
use crate::table::directive::{Access, Directive, Effect};
use crate::table::{INERT, LIVE, PINNED};

/// The generated part of `docs/configuration.md`.
pub fn reference_tables() -> String {
    let mut page =
        String::from("## Settings\n\n| name | value | default | `CONFIG SET` | meaning |\n|---|---|---|---|---|\n");
    page.extend(LIVE.iter().map(live_row));
    page += "\n## Refused directives\n\nEach is accepted only with the value shown, if any.\n\n";
    page += &by_reason(PINNED);
    page += "\n## Directives without effect\n\n";
    page + &by_reason(INERT)
}

fn live_row(directive: &Directive) -> String {
    let access = match directive.access {
        Access::Mutable | Access::Hidden => "yes",
        Access::Protected => "protected",
        Access::Immutable | Access::FileOnly => "no",
    };
    let (values, default) = (describe(directive.syntax), code(directive.default));
    format!("| {} | {values} | {default} | {access} | {} |\n", names(directive), explanation(directive))
}

fn by_reason(directives: &[Directive]) -> String {
    let mut table = String::from("| reason | directives |\n|---|---|\n");
    for group in directives.chunk_by(|a, b| explanation(a) == explanation(b)) {
        let entries = group.iter().map(|directive| match directive.effect {
            Effect::Pinned { also, .. } if directive.access != Access::FileOnly => {
                let values: Vec<_> = [directive.default].iter().chain(also).map(|value| code(value)).collect();
                format!("{} {}", names(directive), values.join(" or "))
            }
            _ => names(directive),
        });
        table += &format!("| {} | {} |\n", explanation(&group[0]), entries.collect::<Vec<_>>().join(", "));
    }
    table
}

fn explanation(directive: &Directive) -> &'static str {
    match directive.effect {
        Effect::Live { summary, .. } => summary.trim(),
        Effect::Inert { reason } | Effect::Pinned { reason, .. } => reason,
    }
}

fn names(directive: &Directive) -> String {
    let old_names: String = directive.old_names.iter().map(|name| format!(" (`{name}`)")).collect();
    code(directive.name) + &old_names
}

fn code(text: &str) -> String {
    format!("`{}`", if text.is_empty() { "\"\"" } else { text })
}

fn describe(syntax: Syntax) -> String {
    let unbounded = |max: i128| max >= i32::MAX.into();
    match syntax {
        Syntax::Integer(min, _) if min <= i32::MIN.into() => "integer".into(),
        Syntax::Integer(min, max) if unbounded(max) => format!("{min} or more"),
        Syntax::Integer(min, max) | Syntax::Capped(min, max) | Syntax::Clamped(min, max) => format!("{min} to {max}"),
        Syntax::Memory(0, _) => "size".into(),
        Syntax::Memory(min, _) => format!("size, {min} or more"),
        Syntax::OneOf(names) | Syntax::AnyOf(names) => names.join(", "),
        Syntax::YesNo => "yes, no".into(),
        Syntax::MemoryOrPercent | Syntax::MemoryOrShare => "size or percentage".into(),
        Syntax::Fraction => "above 0 and below 1".into(),
        Syntax::FileMode => "0 to 777, octal".into(),
        Syntax::Cores => format!("1 to {}, or auto for one per core", crate::syntax::MAX_THREADS),
        Syntax::Text | Syntax::Name(_) => "text".into(),
        Syntax::FileName(_) => "file name".into(),
        Syntax::Folder => "existing folder".into(),
        Syntax::EventClasses => "Redis's class letters".into(),
        Syntax::Words => "words".into(),
        Syntax::Addresses => "up to 16 addresses".into(),
        Syntax::Percentiles => "numbers from 0 to 100".into(),
        Syntax::SaveRules => "pairs of seconds and changes".into(),
        Syntax::OutputLimits => "class, hard size, soft size, seconds".into(),
    }
}
