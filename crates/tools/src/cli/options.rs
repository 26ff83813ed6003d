//! The command line, which is redis-cli's.

use std::ffi::OsString;
use std::io::{IsTerminal, stdout};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::BoolishValueParser;
use clap::{ArgAction, ArgGroup, CommandFactory, FromArgMatches, Parser, value_parser};

use super::format::{Format, Printer};
use crate::client::{Access, Family, Profile};
use crate::{cluster, group};

const EXAMPLES: &str = "\
Without a command it opens a prompt, or runs the lines of standard input.

Examples:
  ruddle cli -u redis://default:secret@example.com:6379/0
  ruddle cli -x SET photo < photo.jpg
  ruddle cli --scan --pattern 'user:*'
  ruddle cli --eval script.lua key1 key2 , argument1
  ruddle cli --cluster create 10.0.0.1:7000 10.0.0.2:7000 10.0.0.3:7000
  ruddle cli --group info 10.0.0.1:7001";

/// Talks to a Redis-compatible server
#[derive(Parser)]
#[command(name = "ruddle cli", version, disable_help_flag = true, disable_version_flag = true, args_override_self = true, after_help = EXAMPLES)]
#[command(group(ArgGroup::new("mode").args(MODES)))]
pub struct Options {
    /// A command and its arguments
    #[arg(trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// Run the command this often; -1 for ever
    #[arg(short, default_value_t = 1, allow_negative_numbers = true, value_name = "TIMES")]
    pub repeat: i64,
    /// Pause between repeats, samples or steps of a scan
    #[arg(short, value_name = "SECONDS", value_parser = seconds)]
    pub interval: Option<Duration>,
    /// Read the last argument from standard input
    #[arg(short = 'x', conflicts_with = "input_tag")]
    pub last_from_input: bool,
    /// Read the argument that is spelt like this from standard input
    #[arg(short = 'X', value_name = "TAG")]
    pub input_tag: Option<OsString>,
    /// Take arguments as quoted strings with escapes
    #[arg(long)]
    pub quoted_input: bool,
    /// Follow the redirections of a cluster
    #[arg(short = 'c')]
    pub follows_redirections: bool,
    /// End with status 1 after an error reply
    #[arg(short = 'e')]
    pub fails_on_error: bool,
    /// Print help
    #[arg(long, action = ArgAction::Help)]
    help: (),
    /// Print the version
    #[arg(short = 'v', long, action = ArgAction::Version)]
    version: (),

    #[command(flatten)]
    pub access: Access,
    /// Database to select
    #[arg(short = 'n')]
    db: Option<u32>,
    /// Give up connecting after this long
    #[arg(short, value_name = "SECONDS", value_parser = seconds)]
    timeout: Option<Duration>,
    /// Name of the connection in CLIENT LIST
    #[arg(long)]
    pub name: Option<String>,
    /// Speak RESP2
    #[arg(short = '2', overrides_with = "resp3")]
    pub resp2: bool,
    /// Speak RESP3
    #[arg(short = '3')]
    pub resp3: bool,
    /// Prefer IPv4
    #[arg(short = '4', conflicts_with = "ipv6")]
    ipv4: bool,
    /// Prefer IPv6
    #[arg(short = '6')]
    ipv6: bool,
    /// Do not warn of a password on the command line
    #[arg(long)]
    pub no_auth_warning: bool,

    /// Print replies as they are; the default in a pipe
    #[arg(long, help_heading = "Output", overrides_with_all = FORMATS)]
    raw: bool,
    /// Print replies as at a terminal
    #[arg(long, help_heading = "Output", overrides_with_all = FORMATS)]
    no_raw: bool,
    /// Print CSV
    #[arg(long, help_heading = "Output", overrides_with_all = FORMATS)]
    csv: bool,
    /// Print JSON, from RESP3 unless -2 is given
    #[arg(long, help_heading = "Output", overrides_with_all = FORMATS)]
    json: bool,
    /// Print JSON whose strings are escaped to ASCII
    #[arg(long, help_heading = "Output", overrides_with_all = FORMATS)]
    quoted_json: bool,
    /// What separates the elements of a raw reply [default: a line break]
    #[arg(short = 'd', help_heading = "Output", value_name = "TEXT", allow_hyphen_values = true)]
    separator: Option<OsString>,
    /// What ends a raw reply [default: a line break]
    #[arg(short = 'D', help_heading = "Output", value_name = "TEXT", allow_hyphen_values = true)]
    terminator: Option<OsString>,
    /// Print pushes such as invalidations [default: yes at a terminal]
    #[arg(long, help_heading = "Output", value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    show_pushes: Option<bool>,

    #[command(flatten)]
    pub modes: Modes,
    #[command(flatten)]
    pub cluster: cluster::Options,
    #[command(flatten)]
    pub group: group::Options,
}

const FORMATS: [&str; 5] = ["raw", "no_raw", "csv", "json", "quoted_json"];
const MODES: [&str; 14] = [
    "eval",
    "pipe",
    "scan",
    "bigkeys",
    "memkeys",
    "hotkeys",
    "prefixes",
    "stat",
    "latency",
    "latency_history",
    "rdb",
    "functions_rdb",
    "cluster",
    "group",
];

#[derive(clap::Args)]
#[command(next_help_heading = "Modes")]
pub struct Modes {
    /// Run a Lua script; a comma parts its keys from its arguments
    #[arg(long, value_name = "FILE")]
    pub eval: Option<PathBuf>,
    /// Send standard input as it is, as fast as the server takes it
    #[arg(long)]
    pub pipe: bool,
    /// How long --pipe waits for a silent server; 0 for ever
    #[arg(long, value_name = "SECONDS", value_parser = seconds, default_value = "30")]
    pub pipe_timeout: Duration,
    /// List keys
    #[arg(long)]
    pub scan: bool,
    /// Find the keys with the most elements
    #[arg(long)]
    pub bigkeys: bool,
    /// Find the keys that take the most memory
    #[arg(long)]
    pub memkeys: bool,
    /// As --memkeys, judging a value by this many elements; 0 for all
    #[arg(long, value_name = "N")]
    pub memkeys_samples: Option<u64>,
    /// Find the keys that are used most
    #[arg(long)]
    pub hotkeys: bool,
    /// As --hotkeys, counting calls for this long [default: 5, but an LFU policy's own counters are read]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    pub hotkeys_seconds: Option<u32>,
    /// Add up keys, memory and missing TTLs by prefix, and find the biggest keys
    #[arg(long)]
    pub prefixes: bool,
    /// How many keys --prefixes looks at; 0 for all
    #[arg(long, value_name = "N", default_value_t = 100_000, requires = "prefixes")]
    pub sample: u64,
    /// Only keys that match this glob
    #[arg(long, allow_hyphen_values = true)]
    pub pattern: Option<OsString>,
    /// The same, as a quoted string with escapes
    #[arg(long, value_name = "PATTERN", conflicts_with = "pattern")]
    pub quoted_pattern: Option<OsString>,
    /// Begin the scan at this cursor
    #[arg(long, default_value_t = 0)]
    pub cursor: u64,
    /// Keys to ask for in each step of a scan
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(1..))]
    pub count: u32,
    /// Print keys, memory, clients and requests every second
    #[arg(long)]
    pub stat: bool,
    /// Measure the time that PING takes
    #[arg(long)]
    pub latency: bool,
    /// The same, afresh every 15 seconds
    #[arg(long)]
    pub latency_history: bool,
    /// Save a snapshot of the server here; - for standard output
    #[arg(long, value_name = "FILE")]
    pub rdb: Option<PathBuf>,
    /// The same with functions only
    #[arg(long, value_name = "FILE")]
    pub functions_rdb: Option<PathBuf>,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).ok_or("expected seconds, as in 0.5")
}

impl Options {
    /// All that follows a command belongs to it, whereas the flags of `--cluster` and `--group` may stand anywhere.
    pub fn read(arguments: Vec<OsString>) -> Self {
        let options = Self::parse_from(&arguments);
        if options.cluster.words.is_empty() && options.group.words.is_empty() {
            return options;
        }
        let syntax = Self::command().mut_arg("command", |words| words.trailing_var_arg(false));
        Self::from_arg_matches(&syntax.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
    }

    pub fn profile(&self) -> Result<Profile> {
        let preferred_family = self.ipv4.then_some(Family::V4).or(self.ipv6.then_some(Family::V6));
        let connect_timeout = self.timeout.filter(|limit| !limit.is_zero());
        Ok(Profile { connect_timeout, preferred_family, ..self.access.profile(self.db)? })
    }

    pub fn printer(&self) -> Printer {
        let at_terminal = stdout().is_terminal();
        let formats = [
            (self.raw, Format::Raw),
            (self.csv, Format::Csv),
            (self.json, Format::Json),
            (self.quoted_json, Format::QuotedJson),
            (self.no_raw || at_terminal, Format::Standard),
        ];
        let or_line_break = |text: &Option<OsString>| text.clone().map_or("\n".into(), OsString::into_encoded_bytes);
        Printer {
            format: formats.into_iter().find_map(|(chosen, format)| chosen.then_some(format)).unwrap_or(Format::Raw),
            at_terminal,
            separator: or_line_break(&self.separator),
            terminator: or_line_break(&self.terminator),
            shows_pushes: self.show_pushes.unwrap_or(at_terminal),
        }
    }
}
