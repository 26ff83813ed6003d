//! Reads a transcript file into cases and steps. Commands and replies stay text until they run.

use super::Problem;
use super::expand::Counter;

pub struct Case {
    pub line: usize,
    pub name: String,
    pub ruddle_only: bool,
    pub server_arguments: Vec<String>,
    pub steps: Vec<Step>,
}

impl Case {
    /// All that may be the name of a command in its requests, also inside a script.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        let is_separator = |c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_';
        self.steps.iter().flat_map(move |step| step.command.text.split(is_separator))
    }

    /// Whether its name, one of its requests or one of its server's arguments matches one of the globs.
    pub fn has_any(&self, globs: &[&str]) -> bool {
        let requests = self.steps.iter().map(|step| &step.command.text);
        requests.chain(&self.server_arguments).chain([&self.name]).any(|text| matches_any(text, globs))
    }
}

/// The globs are in lower case.
pub fn matches_any(text: &str, globs: &[&str]) -> bool {
    let text = text.to_lowercase();
    globs.iter().any(|glob| ruddle_text::Glob::new(glob.as_bytes()).matches(text.as_bytes()))
}

pub struct Step {
    /// The line, holding what comes after the prompt.
    pub command: Line,
    pub connection: String,
    pub action: Action,
    pub encoding: Encoding,
    pub repeat: Option<Counter>,
    pub replies: Vec<Line>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Call,
    Send,
    Read,
    Close,
    Until,
}

#[derive(Clone, Copy)]
pub enum Encoding {
    Request,
    Raw,
}

/// A line with its continuations, which run from `number` to `last_number`.
pub struct Line {
    pub number: usize,
    pub last_number: usize,
    pub text: String,
}

pub fn parse(text: &str) -> Result<Vec<Case>, Problem> {
    let mut cases = Vec::new();
    for line in lines(text) {
        let number = line.number;
        add_line(&mut cases, line).map_err(|message| Problem::new(number, message))?;
    }
    Ok(cases)
}

fn lines(text: &str) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let content = line.trim();
        match lines.last_mut() {
            _ if content.is_empty() || line.starts_with('#') => {}
            Some(previous) if line.starts_with(char::is_whitespace) => {
                previous.text.extend([" ", content]);
                previous.last_number = number;
            }
            _ => lines.push(Line { number, last_number: number, text: content.to_owned() }),
        }
    }
    lines
}

fn add_line(cases: &mut Vec<Case>, line: Line) -> Result<(), String> {
    if let Some(name) = line.text.strip_prefix("== ") {
        let (name, ruddle_only) = (name.to_owned(), name.ends_with("[ruddle only]"));
        cases.push(Case { line: line.number, name, ruddle_only, server_arguments: Vec::new(), steps: Vec::new() });
        return Ok(());
    }
    let case = cases.last_mut().ok_or("a case starts with `== its name`")?;
    let is_prompt = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || " ._".contains(c));
    if let Some(arguments) = line.text.strip_prefix("with ") {
        let words = ruddle_text::split_words(arguments.as_bytes()).map_err(|_| "unbalanced quotes")?;
        case.server_arguments.extend(words.iter().map(|word| String::from_utf8_lossy(word).into_owned()));
    } else if let Some((prompt, command)) = line.text.split_once('>').filter(|(prompt, _)| is_prompt(prompt)) {
        case.steps.push(step(prompt, Line { text: command.trim().to_owned(), ..line })?);
    } else {
        let step = case.steps.last_mut().filter(|step| !matches!(step.action, Action::Send | Action::Close));
        let step = step.ok_or("a reply must follow a step that reads one")?;
        if step.action == Action::Until && !step.replies.is_empty() {
            return Err("`until` waits for a single reply".to_owned());
        }
        step.replies.push(line);
    }
    Ok(())
}

fn step(prompt: &str, command: Line) -> Result<Step, String> {
    let (modifiers, connection) = prompt.rsplit_once(' ').unwrap_or(("", prompt));
    let (mut action, mut encoding, mut repeat) = (Action::Call, Encoding::Request, None);
    let mut words = modifiers.split_whitespace();
    while let Some(word) = words.next() {
        match word {
            "send" => action = Action::Send,
            "read" => action = Action::Read,
            "close" => action = Action::Close,
            "until" => action = Action::Until,
            "raw" => encoding = Encoding::Raw,
            "for" => repeat = Some(words.next().and_then(Counter::parse).ok_or("`for` takes a range such as 1..10")?),
            _ => return Err(format!("unknown kind of step `{word}`")),
        }
    }
    if ["send", "read", "close", "until", "raw"].contains(&connection) {
        return Err(format!("write `{connection} >` or `{connection} name>`"));
    }
    if command.text.is_empty() != matches!(action, Action::Read | Action::Close) {
        return Err("`read` and `close` take no command, and other steps need one".to_owned());
    }
    Ok(Step { command, connection: connection.to_owned(), action, encoding, repeat, replies: Vec::new() })
}
