//! Search indexes in files, which hold only their definitions.
//!
//! Ruddle's files have a property for each index, whose lines are quoted as in redis.conf:
//!
//! ```text
//! create "name" "ON" "HASH" "SCHEMA" "title" "TEXT"
//! alter "price" "NUMERIC"
//! synonym "word" "group" ...
//! alias "other-name"
//! ```
//!
//! Redis's have one record of the module `ft_index0`, which is read as such a property with the lines of all its indexes.
//! Its layout was read off sample files of the versions 18 to 24. `u` is a number, `d` a double and `s` a string. `s?` is
//! `u` 0, or `u` 1 and a string, and `s*` is a count and so many strings. Strings end in NUL, but for stop words and
//! separators.
//!
//! ```text
//! record:  u indexes, and each index
//! index:   s name, u flags, u fields, each field, s HASH or JSON, s* prefixes, s? filter, s? language field,
//!          s? score field, s? payload field, d score, u language, u INDEXALL (from version 24),
//!          s* stop words (if flagged), u words with synonyms (if flagged) and for each s word and s* groups,
//!          u lifetime, s* aliases
//! field:   s name, s? identifier, u type, u options, u sort column, and then for
//!   TEXT:    u slot, d weight
//!   TAG:     u flags, s separator
//!   VECTOR:  u bytes, u algorithm (2 is followed by u 1 and one more number), u element, u dimension, u metric,
//!            u has several (from version 21), u capacity, and u block size or u M, EF_CONSTRUCTION and EF_RUNTIME
//! ```
//!
//! A code that no sample has is not guessed at, since a wrong guess would give wrong results. It stops the load.

use ruddle_text::{quote, quote_user_data};
use ruddle_types::extension::ModuleId;

use super::Reader;
use super::extension::{DOUBLE, END, INTEGER, STRING, skip_field};
use crate::Problem;

pub const PROPERTY: &str = "ruddle-search-index";

const MODULE: ModuleId = ModuleId::new(b"ft_index0", 0);
const VERSIONS: u64 = 1 << 10;

const WAY_ON: &str = "In Redis, note each such index's definition with FT.INFO, drop it with FT.DROPINDEX, which keeps \
                      its keys, and save again. Then create it in Ruddle";

/// The flags of an index that stores all that it can.
const USUAL: u64 = 0x53;
const HAS_STOP_WORDS: u64 = 0x8;
const IS_WIDE: u64 = 0x80;
const HAS_SYNONYMS: u64 = 0x100;
/// These only sum up what the fields say.
const OF_FIELDS: u64 = 0x400 | 0x4000 | 0x8000 | 0x4_0000 | 0x8_0000;

const IS_PHONETIC: u64 = 0x8;
const OPTIONS: [(u64, &str); 6] = [
    (0x2, "NOSTEM"),
    (0x100, "INDEXEMPTY"),
    (0x200, "INDEXMISSING"),
    (0x1, "SORTABLE"),
    (0x20, "UNF"),
    (0x4, "NOINDEX"),
];

const USUAL_TAG_FLAGS: u64 = 6;
const NO_LIFETIME: u64 = (-1000i64).cast_unsigned();

const LAYOUT: &str = "a layout";

/// Adds a line to the property's value.
pub fn push_line<'a>(text: &mut String, verb: &str, words: impl IntoIterator<Item = &'a Vec<u8>>) {
    text.push_str(verb);
    for word in words {
        text.push(' ');
        text.push_str(&quote(word));
    }
    text.push('\n');
}

pub(super) fn is_their_module(id: ModuleId) -> bool {
    id.0 / VERSIONS == MODULE.0 / VERSIONS
}

/// Reads the fields of Redis's record, and returns the property's value.
pub(super) fn read_record(reader: &mut Reader<'_, '_>, id: ModuleId) -> Result<String, Problem> {
    let (name, words, text) = Default::default();
    let mut record = RecordReader { reader, version: id.0 % VERSIONS, name, words, text };
    for unread in (0..record.number()?).rev() {
        record.name = record.string()?;
        match record.index() {
            Err(Problem::Unsupported(what)) if unread > 0 => {
                return Err(Problem::Unsupported(format!("{what}. Behind it, {unread} more cannot be looked at")));
            }
            outcome => outcome?,
        }
    }
    record.expect(END)?;
    Ok(record.text)
}

struct RecordReader<'t, 'r, 'a> {
    reader: &'t mut Reader<'r, 'a>,
    version: u64,
    /// Of the present index.
    name: Vec<u8>,
    /// The arguments of `FT.CREATE` so far.
    words: Vec<Vec<u8>>,
    text: String,
}

impl RecordReader<'_, '_, '_> {
    fn refusal(&mut self, what: &str) -> Problem {
        self.reader.is_at_tag = true;
        Problem::Unsupported(format!("the search index {}, which has {what}. {WAY_ON}", quote_user_data(&self.name)))
    }

    fn unknown(&mut self, part: &str) -> Problem {
        self.refusal(&format!("{part} that it cannot read in Redis's files"))
    }

    fn require(&mut self, is_known: bool, part: &str) -> Result<(), Problem> {
        if is_known { Ok(()) } else { Err(self.unknown(part)) }
    }

    fn expect(&mut self, tag: u64) -> Result<(), Problem> {
        let found = self.reader.length()?;
        if found == tag {
            return Ok(());
        }
        let refusal = self.unknown(LAYOUT);
        self.reader.is_at_tag = found != END && skip_field(self.reader, found).is_ok();
        Err(refusal)
    }

    fn number(&mut self) -> Result<u64, Problem> {
        self.expect(INTEGER)?;
        self.reader.length()
    }

    fn double(&mut self) -> Result<f64, Problem> {
        self.expect(DOUBLE)?;
        self.reader.array().map(f64::from_le_bytes)
    }

    fn bytes(&mut self) -> Result<Vec<u8>, Problem> {
        self.expect(STRING)?;
        self.reader.string().map(<[u8]>::to_vec)
    }

    fn string(&mut self) -> Result<Vec<u8>, Problem> {
        let mut bytes = self.bytes()?;
        self.require(bytes.pop() == Some(0), LAYOUT)?;
        Ok(bytes)
    }

    fn optional(&mut self) -> Result<Option<Vec<u8>>, Problem> {
        if self.number()? == 0 { Ok(None) } else { self.string().map(Some) }
    }

    fn list(&mut self, item: fn(&mut Self) -> Result<Vec<u8>, Problem>) -> Result<Vec<Vec<u8>>, Problem> {
        (0..self.number()?).map(|_| item(self)).collect()
    }

    fn push(&mut self, words: &str) {
        self.words.extend(words.split(' ').map(Vec::from));
    }

    fn push_option(&mut self, keyword: &str, value: Vec<u8>) {
        self.words.extend([keyword.into(), value]);
    }

    fn push_list(&mut self, keyword: &str, list: Vec<Vec<u8>>) {
        self.push(&format!("{keyword} {}", list.len()));
        self.words.extend(list);
    }

    /// Reads what follows an index's name.
    fn index(&mut self) -> Result<(), Problem> {
        self.require((18..=24).contains(&self.version), &format!("version {} of a format", self.version))?;
        let flags = self.number()?;
        self.require(flags & !(HAS_STOP_WORDS | IS_WIDE | HAS_SYNONYMS | OF_FIELDS) == USUAL, "options")?;
        self.words = vec![b"SCHEMA".into()];
        for _ in 0..self.number()? {
            self.field()?;
        }
        let schema = std::mem::replace(&mut self.words, vec![self.name.clone()]);
        self.rule()?;
        if flags & IS_WIDE != 0 {
            self.push("MAXTEXTFIELDS");
        }
        if flags & HAS_STOP_WORDS != 0 {
            let stop_words = self.list(Self::bytes)?;
            self.push_list("STOPWORDS", stop_words);
        }
        push_line(&mut self.text, "create", self.words.iter().chain(&schema));
        let synonyms = if flags & HAS_SYNONYMS == 0 { 0 } else { self.number()? };
        for _ in 0..synonyms {
            let (word, groups) = (self.string()?, self.list(Self::string)?);
            push_line(&mut self.text, "synonym", [&word].into_iter().chain(&groups));
        }
        let lifetime = self.number()?;
        self.require(lifetime == NO_LIFETIME, "a lifetime")?;
        for alias in self.list(Self::string)? {
            push_line(&mut self.text, "alias", [&alias]);
        }
        Ok(())
    }

    fn rule(&mut self) -> Result<(), Problem> {
        let (source, prefixes) = (self.string()?, self.list(Self::string)?);
        self.push_option("ON", source);
        self.push_list("PREFIX", prefixes);
        for keyword in ["FILTER", "LANGUAGE_FIELD", "SCORE_FIELD", "PAYLOAD_FIELD"] {
            if let Some(value) = self.optional()? {
                self.push_option(keyword, value);
            }
        }
        let score = self.double()?;
        self.push(&format!("SCORE {score}"));
        match self.number()? {
            0 => {}
            22 => self.push("LANGUAGE spanish"),
            _ => return Err(self.unknown("a language")),
        }
        if self.version >= 24 && self.number()? != 0 {
            self.push("INDEXALL ENABLE");
        }
        Ok(())
    }

    fn field(&mut self) -> Result<(), Problem> {
        let (name, identifier) = (self.string()?, self.optional()?);
        self.words.push(identifier.unwrap_or_else(|| name.clone()));
        self.push_option("AS", name);
        let (kind, mut options, _sort_column) = (self.number()?, self.number()?, self.number()?);
        match kind {
            1 if options & IS_PHONETIC != 0 => return Err(self.refusal("a PHONETIC field")),
            1 => {
                let (_slot, weight) = (self.number()?, self.double()?);
                self.push(&format!("TEXT WEIGHT {weight}"));
            }
            2 => self.push("NUMERIC"),
            4 => self.push("GEO"),
            8 => {
                let (flags, separator) = (self.number()?, self.bytes()?);
                self.require(flags == USUAL_TAG_FLAGS, "options of a TAG field")?;
                self.push("TAG");
                self.push_option("SEPARATOR", separator);
            }
            16 => self.vector()?,
            32 => return Err(self.refusal("a GEOSHAPE field")),
            _ => return Err(self.unknown("a type of field")),
        }
        for (bit, keyword) in OPTIONS {
            if options & bit != 0 {
                self.push(keyword);
            }
            options &= !bit;
        }
        self.require(options == 0, "options of a field")
    }

    fn vector(&mut self) -> Result<(), Problem> {
        let bytes = self.number()?;
        let is_graph = match self.number()? {
            0 => false,
            1 => true,
            2 if self.number()? == 1 => self.number().map(|_| true)?,
            _ => return Err(self.unknown("a VECTOR algorithm")),
        };
        let (element, dimension, metric) = (self.number()?, self.number()?, self.number()?);
        self.require(element == 0 && dimension.checked_mul(4) == Some(bytes), "a VECTOR TYPE")?;
        self.require(metric == 0, "a DISTANCE_METRIC")?;
        if self.version >= 21 {
            self.number()?;
        }
        let _capacity = self.number()?;
        let shared = format!("TYPE FLOAT32 DIM {dimension} DISTANCE_METRIC L2");
        let words = if is_graph {
            let (m, construction, runtime) = (self.number()?, self.number()?, self.number()?);
            format!("VECTOR HNSW 12 {shared} M {m} EF_CONSTRUCTION {construction} EF_RUNTIME {runtime}")
        } else {
            format!("VECTOR FLAT 8 {shared} BLOCK_SIZE {}", self.number()?)
        };
        self.push(&words);
        Ok(())
    }
}
