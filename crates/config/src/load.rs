//! Reads the configuration that a server starts with.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ruddle_text::split_words;

use crate::arguments::Arguments;
use crate::field::{os_message, path};
use crate::line::{Line, plain_line, quote_if_needed};
use crate::modules::settings_of_line;
use crate::replace::recovered;
use crate::syntax::{Invalid, Syntax, WRONG_COUNT, decimal, only};
use crate::table::directive::{Access, Directive, inert_notices};
use crate::{BindAddress, Settings, Supervised, Word};

/// For all files together, so that neither a device nor includes that multiply can hold up the start.
const MAX_BYTES: u64 = 64 << 20;
const MAX_FILES: usize = 10_000;
const MAX_INCLUDE_DEPTH: usize = 64;
const MAX_SHOWN_CHARS: usize = 200;

const UNBALANCED: &str = "Unbalanced quotes in configuration line";

#[derive(Debug)]
pub struct Loaded {
    pub settings: Settings,
    /// The file that `CONFIG REWRITE` updates.
    pub file: Option<ConfigFile>,
    /// To be logged, once there is a log.
    pub notices: Vec<String>,
}

/// The file named on the command line.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub(crate) path: PathBuf,
    /// The working directory at start-up, which the file's relative paths start from.
    pub(crate) base: PathBuf,
    pub(crate) is_sentinel: bool,
    sentinel_origins: Vec<String>,
}

impl ConfigFile {
    /// An absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether it is that of a sentinel, which cannot do without one.
    pub fn is_sentinel(&self) -> bool {
        self.is_sentinel
    }

    /// Where the `sentinel` line with this index was read, as the first line of an error.
    pub fn origin_of_sentinel_line(&self, index: usize) -> Option<&str> {
        self.sentinel_origins.get(index).map(String::as_str)
    }
}

/// Why a configuration was refused, with the file and line where there is one.
#[derive(Debug, thiserror::Error)]
pub struct LoadError {
    place: Option<Place>,
    problem: Invalid,
}

#[derive(Clone, Debug)]
struct Place {
    origin: String,
    line: Vec<u8>,
}

impl LoadError {
    fn new(problem: impl Into<Invalid>) -> Self {
        LoadError { place: None, problem: problem.into() }
    }

    /// Keeps the place of an error that comes from within an included file.
    fn at(self, place: &Place) -> Self {
        LoadError { place: self.place.or_else(|| Some(place.clone())), ..self }
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { origin, line }) = &self.place {
            writeln!(f, "{origin}\n>>> '{}'", printable(&without_secrets(line)))?;
        }
        f.write_str(&self.problem)
    }
}

/// Reads redis-server's arguments, without the program's name: the file, then `stdin` if `-` asks for it, then the
/// options. A later value overrides an earlier one.
pub fn load(arguments: &[OsString], stdin: impl Read) -> Result<Loaded, LoadError> {
    let Arguments { file, read_stdin, is_sentinel, options } = Arguments::parse(arguments).map_err(|stray| {
        let stray = printable(stray.as_bytes());
        LoadError::new(format!("Unexpected argument '{stray}': the file comes first, and options begin with '--'"))
    })?;
    if is_sentinel && file.is_none() {
        return Err(LoadError::new("Sentinel needs config file on disk to save state"));
    }
    let from_file = file.is_some() || read_stdin;
    let mut loader = Loader::new(if from_file { file_defaults(is_sentinel) } else { Settings::default() });
    let base = loader.settings.dir.clone();
    let path = file.map(|file| base.join(file));
    if let Some(path) = &path {
        loader.read_file(path)?;
    }
    if read_stdin {
        let text = loader
            .read_bounded(stdin)
            .map_err(|error| LoadError::new(format!("Can't read standard input: {error}")))?;
        loader.read_text("standard input", &text)?;
    }
    for line in options {
        loader.read_line(&Place { origin: "Reading the command line".into(), line })?;
    }

    let mut notices = loader.finish(is_sentinel)?;
    let expects_remote_clients = !loader.settings.protected_mode || !loader.settings.requirepass.is_empty();
    if expects_remote_clients && !from_file && !loader.given.contains_key("bind") {
        notices.push("Listening on loopback only. To serve other machines, add --bind '* -::*'".into());
    }
    let file = path.map(|path| ConfigFile { path, base, is_sentinel, sentinel_origins: loader.sentinel_origins });
    Ok(Loaded { settings: loader.settings, file, notices })
}

/// Reads names and values, as a program that holds a server gives them. Also returns the names that were given, in
/// included files too.
pub fn load_pairs<'a>(
    start: Settings,
    pairs: impl IntoIterator<Item = (&'a [u8], &'a [u8])>,
) -> Result<(Loaded, Vec<&'static str>), LoadError> {
    let mut loader = Loader::new(start);
    for (name, value) in pairs {
        let line = format!("{} {}", quote_if_needed(name), quote_if_needed(value)).into_bytes();
        loader.read_line(&Place { origin: "Reading the settings".into(), line })?;
    }
    let notices = loader.finish(false)?;
    Ok((Loaded { settings: loader.settings, file: None, notices }, loader.given.into_keys().collect()))
}

/// A file without `bind` means what it means to Redis: every interface, guarded by `protected-mode`.
pub(crate) fn file_defaults(is_sentinel: bool) -> Settings {
    let bind = [("*", false), ("::*", true)].map(|(host, optional)| BindAddress { host: host.into(), optional });
    let settings = Settings { bind: bind.into(), ..Settings::default() };
    if is_sentinel { Settings { port: 26379, ..settings } } else { settings }
}

pub(crate) struct Loader {
    pub settings: Settings,
    /// Each directive seen so far, and where last.
    given: BTreeMap<&'static str, (&'static Directive, Place)>,
    sentinel_origins: Vec<String>,
    /// The chain of includes that leads to the current line.
    open_files: Vec<PathBuf>,
    files_left: usize,
    bytes_left: u64,
}

impl Loader {
    pub fn new(settings: Settings) -> Self {
        Loader {
            settings,
            given: BTreeMap::new(),
            sentinel_origins: Vec::new(),
            open_files: Vec::new(),
            files_left: MAX_FILES,
            bytes_left: MAX_BYTES,
        }
    }

    /// Checks what was given as a whole, and returns the notices for the log.
    fn finish(&mut self, is_sentinel: bool) -> Result<Vec<String>, LoadError> {
        let (misplaced, problem): (&[_], _) = match is_sentinel {
            true => (
                &["appendonly", "cluster-enabled", "replicaof", "group-members"],
                "not allowed in sentinel mode, which has no data",
            ),
            false => {
                (&["sentinel"], "sentinel directive while not in sentinel mode. Start it with: ruddle sentinel FILE")
            }
        };
        let is_off = |name: &str| self.settings.get(name.as_bytes()).is_some_and(|it| it.is_empty() || it == b"no");
        if let Some((_, place)) = misplaced.iter().filter(|name| !is_off(name)).find_map(|name| self.given.get(name)) {
            return Err(LoadError::new(problem).at(place));
        }
        let replicaof = self.given.get("replicaof").filter(|_| self.settings.cluster_enabled && !is_off("replicaof"));
        if let Some((_, place)) = replicaof {
            return Err(LoadError::new("replicaof directive not allowed in cluster mode").at(place));
        }
        if let Some((name, fault)) = self.settings.fault_of_member_list() {
            let error = LoadError::new(format!("{name}: {fault}"));
            return Err(match self.given.get(name) {
                Some((_, place)) => error.at(place),
                None => error,
            });
        }
        // Only the last value counts, so that `--save ""` can start a file that has rules.
        for (directive, place) in self.given.values() {
            directive.check_supported(&self.settings).map_err(|problem| LoadError::new(problem).at(place))?;
        }
        let mut notices = inert_notices(self.given.values().map(|(directive, _)| *directive));
        if self.settings.cluster_enabled && self.settings.databases > 1 {
            self.settings.databases = 1;
            if self.given.contains_key("databases") {
                notices.push("A node of a cluster has only one database".into());
            }
        }
        if self.settings.supervised == Supervised::Upstart {
            notices.push("No effect, as Ruddle reports only to systemd: supervised upstart".into());
        }
        Ok(notices)
    }

    fn read_bounded(&mut self, source: impl Read) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        let length = source.take(self.bytes_left + 1).read_to_end(&mut text)? as u64;
        let too_long = || io::Error::other(format!("the configuration is longer than {} MB", MAX_BYTES >> 20));
        self.bytes_left = self.bytes_left.checked_sub(length).ok_or_else(too_long)?;
        Ok(text)
    }

    fn read_file(&mut self, file: &Path) -> Result<(), LoadError> {
        let name = printable(file.as_os_str().as_bytes());
        // A pipe, as in `ruddle <(generate)`, has no canonical path.
        let identity = file.canonicalize().unwrap_or_else(|_| file.to_owned());
        if self.open_files.contains(&identity) {
            return Err(LoadError::new(format!("'{name}' includes itself")));
        }
        if self.files_left == 0 || self.open_files.len() > MAX_INCLUDE_DEPTH {
            let limits = format!("Too many includes: the limits are {MAX_FILES} files and {MAX_INCLUDE_DEPTH} levels");
            return Err(LoadError::new(limits));
        }
        self.files_left -= 1;
        let text = File::open(file).and_then(|file| self.read_bounded(file));
        let text = text.map_err(|e| LoadError::new(format!("Can't open config file '{name}': {}", os_message(&e))))?;
        self.open_files.push(identity);
        self.read_text(&name, &recovered(text))?;
        self.open_files.pop();
        Ok(())
    }

    pub fn read_text(&mut self, name: &str, text: &[u8]) -> Result<(), LoadError> {
        for (index, line) in text.split(|&byte| byte == b'\n').enumerate() {
            let origin = format!("Reading {name}, at line {}", index + 1);
            self.read_line(&Place { origin, line: line.trim_ascii().to_vec() })?;
        }
        Ok(())
    }

    fn read_line(&mut self, place: &Place) -> Result<(), LoadError> {
        let refuse = |problem: Invalid| LoadError::new(problem).at(place);
        plain_line(&place.line).map_err(|problem| refuse(problem.into()))?;
        let line = Line::parse(&place.line).map_err(|_| refuse(UNBALANCED.into()))?;
        let Some((name, words)) = line.words.split_first() else { return Ok(()) };
        if name.eq_ignore_ascii_case(b"include") {
            return self.include(only(words).map_err(refuse)?).map_err(|error| error.at(place));
        }
        if name.eq_ignore_ascii_case(b"loadmodule") {
            return self.load_module(words).map_err(refuse);
        }
        let directive = Directive::find(name).ok_or_else(|| refuse(unknown(name).into()))?;
        self.assign(directive, words).map_err(refuse)?;
        self.given.insert(directive.name, (directive, place.clone()));
        self.sentinel_origins.resize(self.settings.sentinel.0.len(), place.origin.clone());
        Ok(())
    }

    fn assign(&mut self, directive: &Directive, words: &[Word]) -> Result<(), Invalid> {
        let mut words = match words {
            [] if !matches!(directive.syntax, Syntax::SaveRules) => return Err(WRONG_COUNT),
            [word] => values_in(word, directive)?,
            _ => words.to_vec(),
        };
        if matches!(directive.syntax, Syntax::SaveRules) && !words.is_empty() && self.given.contains_key(directive.name)
        {
            words.splice(..0, directive.syntax.words(&directive.text(&self.settings)));
        }
        directive.assign(&mut self.settings, &words)
    }

    /// As in Redis, a setting's own line overrides the module's argument, whichever comes first.
    fn load_module(&mut self, words: &[Word]) -> Result<(), Invalid> {
        for (directive, value) in settings_of_line(words)? {
            if !self.given.contains_key(directive.name) {
                let assigned = directive.assign_text(&mut self.settings, &value);
                let assigned = assigned.and_then(|()| directive.check_supported(&self.settings));
                assigned.map_err(|problem| format!("the module's argument for {}: {problem}", directive.name))?;
            }
        }
        Ok(())
    }

    /// A pattern may match nothing, so that an empty `conf.d` is fine, but a plain name must exist.
    fn include(&mut self, target: &[u8]) -> Result<(), LoadError> {
        if !target.iter().any(|byte| b"*?[".contains(byte)) {
            return self.read_file(&self.settings.dir.join(path(target)));
        }
        let base = PathBuf::from(glob::Pattern::escape(&self.settings.dir.to_string_lossy()));
        let pattern = base.join(path(target));
        let pattern = pattern.to_str().ok_or_else(|| LoadError::new("A pattern must be UTF-8"))?;
        let options = glob::MatchOptions { require_literal_leading_dot: true, ..glob::MatchOptions::new() };
        for file in glob::glob_with(pattern, options).map_err(|error| LoadError::new(error.msg))? {
            let file = file.map_err(|error| LoadError::new(error.to_string()))?;
            if !file.is_dir() {
                self.read_file(&file)?;
            }
        }
        Ok(())
    }
}

/// The values of a directive that was given one word. Several may share a pair of quotes, as in `--save "60 1000"`,
/// and have quotes of their own, as in `--save '""'`.
fn values_in(word: &[u8], directive: &Directive) -> Result<Vec<Word>, Invalid> {
    match directive.syntax {
        Syntax::Capped(_, most) if decimal(word).is_some_and(|number| i128::from(number) > most) => {
            Ok(vec![most.to_string().into()])
        }
        // In the rules of a user, a quote is a part of a password or a pattern.
        syntax if syntax.takes_many_words() && directive.access != Access::FileOnly => {
            let words = split_words(word).map_err(|_| UNBALANCED)?;
            Ok(words.into_iter().filter(|word| !word.is_empty()).collect())
        }
        syntax => Ok(syntax.words(word)),
    }
}

/// The line, or only its directive if the rest may hold a password.
fn without_secrets(line: &[u8]) -> Vec<u8> {
    let name = line.split(u8::is_ascii_whitespace).next().unwrap_or_default();
    let has_secret_argument = name.eq_ignore_ascii_case(b"loadmodule") && is_secret_setting(line);
    if is_secret_setting(name) || has_secret_argument { [name, b" (redacted)"].concat() } else { line.to_vec() }
}

/// Whether the value of a setting must stay out of logs and reports. It goes by parts of names, so that most misspelt
/// ones count too.
pub fn is_secret_setting(name: &[u8]) -> bool {
    let name = String::from_utf8_lossy(name).to_lowercase();
    name == "sentinel"
        || name == "hash-seed"
        || name.contains("pass")
        || name.ends_with("auth")
        || name.ends_with("user")
}

fn unknown(name: &[u8]) -> String {
    let name = &name[..name.len().min(MAX_SHOWN_CHARS)];
    let lowercase = String::from_utf8_lossy(name).to_lowercase();
    let known = Directive::all().flat_map(Directive::names).chain(["include"]);
    let nearest = known.min_by_key(|known| strsim::osa_distance(known, &lowercase)).unwrap_or_default();
    format!(
        "Bad directive or wrong number of arguments: {} is unknown; the nearest name is {nearest}",
        quote_if_needed(name)
    )
}

/// Text for a message: short, and with nothing that a terminal would act on.
fn printable(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(text);
    let shown = text.chars().take(MAX_SHOWN_CHARS);
    shown.map(|c| if c.is_control() && c != '\t' { c.escape_debug().to_string() } else { c.to_string() }).collect()
}
