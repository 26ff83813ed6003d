//! The examples of a page of the manual, as a transcript.
//!
//! Each block marked `transcript` is a case. In a reply, `<name>` is a positive integer and `"<name>"` a string that is
//! not empty, the first time. From then on, and in commands, it stands for that value.

use std::collections::HashSet;

/// Every line keeps its number, so that a failure points into the page.
pub fn from_markdown(page: &str) -> String {
    let (mut transcript, mut parts) = (String::new(), page.split("```transcript"));
    let blank = |text: &str| "\n".repeat(text.matches('\n').count());
    transcript += &blank(parts.next().unwrap_or_default());
    for (number, part) in parts.enumerate() {
        let (block, prose) = part.split_once("```").expect("the block is closed");
        let is_ours =
            ["LOCK.", "CACHE.", "ID.", "CL.", "BF.", "FT."].iter().any(|prefix| block.contains(&format!("> {prefix}")));
        transcript += &format!("== example {number}{}", if is_ours { " [ruddle only]" } else { "" });
        transcript += &(bind_names(block) + &blank(prose));
    }
    transcript
}

fn bind_names(block: &str) -> String {
    let (mut pieces, mut known) = (block.split('<'), HashSet::new());
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('>').filter(|(name, _)| name.bytes().all(|byte| byte.is_ascii_lowercase())) {
            None => text += &format!("<{piece}"),
            Some((name, rest)) if !known.insert(name) => text += &format!("${{{name}}}{rest}"),
            Some((name, rest)) => match rest.strip_prefix('"') {
                Some(rest) => text = format!(r#"{}like "?*" as {name}{rest}"#, text.trim_end_matches('"')),
                None => text += &format!("1.. as {name}{rest}"),
            },
        }
    }
    text
}
