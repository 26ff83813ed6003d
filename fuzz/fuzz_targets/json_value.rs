//! Any bytes are refused as text, as BSON and in each stored format, or are a document that reads back the same.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_json::Document;
use ruddle_types::extension::{Damaged, Extension, FieldReader, FieldWriter};

/// A number is one byte. A string ends at 0xff, or is all that is left if the format has only the one.
struct Fields<'a> {
    rest: &'a [u8],
    is_one_string: bool,
}

impl FieldReader for Fields<'_> {
    fn unsigned(&mut self) -> Result<u64, Damaged> {
        self.rest.split_off_first().map(|&byte| byte.into()).ok_or(Damaged("cut short"))
    }

    fn signed(&mut self) -> Result<i64, Damaged> {
        Ok(self.unsigned()? as i64 - 128)
    }

    fn float(&mut self) -> Result<f32, Damaged> {
        Ok(self.double()? as f32)
    }

    fn double(&mut self) -> Result<f64, Damaged> {
        Ok(1.0 / self.signed()? as f64)
    }

    fn string(&mut self) -> Result<&[u8], Damaged> {
        let end = self.rest.iter().position(|&byte| byte == 0xff && !self.is_one_string).unwrap_or(self.rest.len());
        let string = &self.rest[..end];
        self.rest = self.rest.get(end + 1..).unwrap_or_default();
        Ok(string)
    }
}

struct Saved(Vec<u8>);

impl FieldWriter for Saved {
    fn unsigned(&mut self, _: u64) {
        unreachable!("a document is saved as one string");
    }

    fn signed(&mut self, _: i64) {
        self.unsigned(0);
    }

    fn float(&mut self, _: f32) {
        self.unsigned(0);
    }

    fn double(&mut self, _: f64) {
        self.unsigned(0);
    }

    fn string(&mut self, bytes: &[u8]) {
        self.0 = bytes.to_vec();
    }
}

fuzz_target!(|bytes: &[u8]| {
    let load = |format, rest, is_one_string| Document::load(format, &mut Fields { rest, is_one_string });
    let stored =
        Document::FORMATS.iter().flat_map(|&format| [false, true].map(|whole| load(format, bytes, whole).ok()));
    let text = str::from_utf8(bytes).ok().and_then(|text| text.parse().ok());
    for document in stored.chain([text, Document::from_bson(bytes).ok()]).flatten() {
        let mut saved = Saved(Vec::new());
        document.save(&mut saved);
        let loaded = Document::load(document.format(), &mut Fields { rest: &saved.0, is_one_string: true }).unwrap();
        assert!(loaded.value() == document.value());
    }
});
