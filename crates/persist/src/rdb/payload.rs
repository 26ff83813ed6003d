//! The payloads of `DUMP` and `FUNCTION DUMP`.

use ruddle_types::extension::{Framing, ModuleId};
use ruddle_types::{Entry, Registry};

use super::{Checksum, Limits, Reader, Version, WriteOptions, Writer, opcode, value, value_type};
use crate::{Input, Problem};

/// Ends a payload with its version and checksum.
fn seal(writer: Writer<'_>) -> Vec<u8> {
    let version = writer.version();
    let mut payload = writer.into_bytes();
    payload.extend_from_slice(&version.number().to_le_bytes());
    payload.extend_from_slice(&Checksum::of(&payload).value().to_le_bytes());
    payload
}

/// The body of a payload whose version is known and whose checksum is right.
pub struct Payload<'a> {
    body: &'a [u8],
    version: Version,
}

impl<'a> Payload<'a> {
    pub fn verify(payload: &'a [u8]) -> Option<Self> {
        let (checked, checksum) = payload.split_last_chunk()?;
        Self::without_checksum(payload).filter(|_| Checksum::of(checked).value() == u64::from_le_bytes(*checksum))
    }

    /// Skips the checksum, so that tests can feed damaged contents to the parser.
    pub fn without_checksum(payload: &'a [u8]) -> Option<Self> {
        let (body, &[low, high, ..]) = payload.split_last_chunk::<10>()?;
        Some(Self { body, version: Version::known(u16::from_le_bytes([low, high]))? })
    }

    pub fn version(&self) -> Version {
        self.version
    }

    /// What frames the value in a payload of `DUMP`, if it is of an extension type.
    pub fn framing(&self) -> Option<Framing> {
        let mut input = Input::from_slice(self.body);
        let mut reader = Reader::new(&mut input, self.version);
        match reader.byte().ok()? {
            value_type::MODULE => Some(Framing::Module(ModuleId(reader.length().ok()?))),
            value_type::ARRAY => Some(Framing::Array),
            _ => None,
        }
    }

    /// The value in a payload of `DUMP`, under the name `key`.
    pub fn entry(&self, key: &[u8], limits: &Limits, extensions: Registry) -> Result<Entry, Problem> {
        let mut input = Input::from_slice(self.body);
        let mut reader = Reader::new(&mut input, self.version);
        let value_type = reader.byte()?;
        let entry = value::read(&mut reader, value_type, key, limits, extensions)?;
        if entry.is_exhausted() { Err(Problem::Malformed("a collection is empty")) } else { Ok(entry) }
    }

    /// The source text of each library in a payload of `FUNCTION DUMP`.
    pub fn libraries(&self) -> Result<Vec<Vec<u8>>, Problem> {
        let mut input = Input::from_slice(self.body);
        let mut reader = Reader::new(&mut input, self.version);
        let mut sources = Vec::new();
        while !reader.input().available().is_empty() {
            match reader.byte()? {
                opcode::LIBRARY => sources.push(reader.string()?.to_vec()),
                opcode::LIBRARY_DRAFT => return Err(Problem::Malformed("Pre-GA function format not supported")),
                _ => return Err(Problem::Malformed("given type is not a function")),
            }
        }
        Ok(sources)
    }
}

/// The payload of `DUMP`.
pub fn dump(entry: &Entry, options: WriteOptions) -> Vec<u8> {
    let mut writer = Writer::in_memory(options);
    value::write(&mut writer, entry, None);
    seal(writer)
}

/// The payload of `FUNCTION DUMP` for libraries with these source texts.
pub fn dump_libraries(sources: impl IntoIterator<Item = impl AsRef<[u8]>>, options: WriteOptions) -> Vec<u8> {
    let mut writer = Writer::in_memory(options);
    writer.require(Version::REDIS_7_0);
    for source in sources {
        writer.byte(opcode::LIBRARY);
        writer.string(source.as_ref());
    }
    seal(writer)
}
