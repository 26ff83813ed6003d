//! `loadmodule` lines for the modules whose types are built in, and the value of `repl-assumed-modules`.

use ruddle_resp::peers::{Module, Modules, Release};

use crate::Word;
use crate::field::Field;
use crate::line::quote_if_needed;
use crate::syntax::{Invalid, Syntax};
use crate::table::directive::Directive;

struct BuiltIn {
    /// The names of the module's file in Redis 8, Redis Stack and Valkey, without their endings.
    files: &'static [&'static str],
    /// How the names of its settings begin. Those names may be arguments too.
    prefixes: &'static [&'static str],
    /// The arguments from before modules had settings, each with the setting that has taken its place.
    arguments: &'static [&'static [(&'static str, &'static str)]],
}

/// The names that the `search-*` settings have in `loadmodule` lines and in `FT.CONFIG`.
pub const OLD_SEARCH_NAMES: &[(&str, &str)] = &[
    ("BM25STD_TANH_FACTOR", "search-bm25std-tanh-factor"),
    ("DEFAULT_DIALECT", "search-default-dialect"),
    ("DEFAULT_SCORER", "search-default-scorer"),
    ("MAXEXPANSIONS", "search-max-prefix-expansions"),
    ("MAXPREFIXEXPANSIONS", "search-max-prefix-expansions"),
    ("MAXSEARCHRESULTS", "search-max-search-results"),
    ("MINPREFIX", "search-min-prefix"),
    ("ON_TIMEOUT", "search-on-timeout"),
    ("TIMEOUT", "search-timeout"),
];

/// More arguments of that module, which `FT.CONFIG` does not know.
const SEARCH_ARGUMENTS: &[(&str, &str)] = &[
    ("CURSOR_MAX_IDLE", "search-cursor-max-idle"),
    ("FORK_GC_CLEAN_THRESHOLD", "search-fork-gc-clean-threshold"),
    ("FORK_GC_RETRY_INTERVAL", "search-fork-gc-retry-interval"),
    ("FORK_GC_RUN_INTERVAL", "search-fork-gc-run-interval"),
    ("GCSCANSIZE", "search-gc-scan-size"),
    ("INDEX_CURSOR_LIMIT", "search-index-cursor-limit"),
    ("MAXAGGREGATERESULTS", "search-max-aggregate-results"),
    ("MAXDOCTABLESIZE", "search-max-doctablesize"),
    ("MINSTEMLEN", "search-min-stem-len"),
    ("MIN_OPERATION_WORKERS", "search-min-operation-workers"),
    ("MULTI_TEXT_SLOP", "search-multi-text-slop"),
    ("SEARCH_THREADS", "search-threads"),
    ("UNION_ITERATOR_HEAP", "search-union-iterator-heap"),
    ("WORKERS", "search-workers"),
];

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn { files: &["rejson", "librejson", "redisjson", "libjson"], prefixes: &[], arguments: &[] },
    BuiltIn {
        files: &["redisbloom", "rebloom", "libvalkey_bloom"],
        prefixes: &["bf-", "cf-"],
        arguments: &[&[
            ("ERROR_RATE", "bf-error-rate"),
            ("INITIAL_SIZE", "bf-initial-size"),
            ("CF_MAX_EXPANSIONS", "cf-max-expansions"),
        ]],
    },
    BuiltIn {
        files: &["redistimeseries"],
        prefixes: &["ts-"],
        arguments: &[&[
            ("CHUNK_SIZE_BYTES", "ts-chunk-size-bytes"),
            ("CHUNK_TYPE", "ts-encoding"),
            ("COMPACTION_POLICY", "ts-compaction-policy"),
            ("DUPLICATE_POLICY", "ts-duplicate-policy"),
            ("ENCODING", "ts-encoding"),
            ("IGNORE_MAX_TIME_DIFF", "ts-ignore-max-time-diff"),
            ("IGNORE_MAX_VAL_DIFF", "ts-ignore-max-val-diff"),
            ("NUM_THREADS", "ts-num-threads"),
            ("RETENTION_POLICY", "ts-retention-policy"),
        ]],
    },
    BuiltIn { files: &["redisearch"], prefixes: &["search-"], arguments: &[OLD_SEARCH_NAMES, SEARCH_ARGUMENTS] },
];

impl BuiltIn {
    fn at(path: &[u8]) -> Option<&'static Self> {
        let file = path.rsplit(|&byte| byte == b'/').next()?;
        let name = file.strip_suffix(b".so").or_else(|| file.strip_suffix(b".dylib"))?;
        // Releases for download have their system and version in the name, behind a dot.
        let name = name.split(|&byte| byte == b'.').next()?;
        BUILT_IN.iter().find(|module| module.files.iter().any(|known| known.as_bytes() == name))
    }

    fn setting(&self, argument: &[u8]) -> Option<&'static Directive> {
        let old =
            self.arguments.iter().copied().flatten().find(|(known, _)| argument.eq_ignore_ascii_case(known.as_bytes()));
        let directive = Directive::find(old.map_or(argument, |(_, setting)| setting.as_bytes()))?;
        self.prefixes.iter().any(|prefix| directive.name.starts_with(prefix)).then_some(directive)
    }
}

/// The settings that the words after `loadmodule` stand for, with their values.
pub(crate) fn settings_of_line(words: &[Word]) -> Result<Vec<(&'static Directive, Word)>, Invalid> {
    let words = match words {
        // On a command line, the path and the arguments may share one pair of quotes.
        [word] if BuiltIn::at(word).is_none() => Syntax::Words.words(word),
        _ => words.to_vec(),
    };
    let Some(module) = words.first().and_then(|path| BuiltIn::at(path)) else {
        let known: Vec<_> = BUILT_IN.iter().map(|module| module.files[0]).collect();
        return Err(format!("not supported: Ruddle loads no modules. Only {} are built in", known.join(", ")).into());
    };
    let mut settings = Vec::new();
    for pair in words[1..].chunks(2) {
        let name = quote_if_needed(&pair[0]);
        let setting = module.setting(&pair[0]);
        let setting = setting.ok_or_else(|| format!("not supported: the module's argument {name} has no setting"))?;
        let value = pair.get(1).ok_or_else(|| format!("the module's argument {name} lacks a value"))?;
        let is_unlimited = value == b"-1" && setting.name.ends_with("-results");
        settings.push((setting, if is_unlimited { i64::MAX.to_string().into() } else { value.clone() }));
    }
    Ok(settings)
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AssumedModules(Vec<Module>);

impl AssumedModules {
    pub(crate) const SYNTAX: Syntax = Syntax::AnyOf(&["none", "bf", "ReJSON", "timeseries", "vectorset", "search"]);

    /// The modules, as a server of this release comes with them.
    pub fn in_release(&self, release: Release) -> Modules {
        let mut modules = Modules::default();
        self.0.iter().for_each(|&module| modules.add_bundled(module, release));
        modules
    }
}

impl Field for AssumedModules {
    fn assign(&mut self, syntax: Syntax, words: &[Word]) -> Result<(), Invalid> {
        self.0 = syntax.canonical(words)?.split(|&byte| byte == b' ').filter_map(Module::named).collect();
        Ok(())
    }

    fn text(&self, _: Syntax) -> Vec<u8> {
        let names: Vec<_> = self.0.iter().map(|module| module.name()).collect();
        if names.is_empty() { "none".into() } else { names.join(" ").into() }
    }
}
