//! `cjson`: the interface and the messages of Lua CJSON 2.1.
//!
//! Each instance (`cjson` itself, and what `cjson.new` returns) keeps its settings as numbers in a table that is the
//! first upvalue of its functions. The second is the metatable that marks decoded arrays.

mod decode;
mod encode;

use crate::read_only;
use crate::vm::{Done, Native, Outcome, Raised, Stack, Type};

/// A table whose metatable has this field is an array even when it is empty.
const ARRAY_MARK: &str = "__is_cjson_array";

/// The position of a setting in the table of its instance.
#[derive(Clone, Copy)]
enum Setting {
    SparseConvert = 1,
    SparseRatio,
    SparseSafe,
    EncodeMaxDepth,
    EncodeInvalidNumbers,
    NumberPrecision,
    /// Whether C keeps its output buffer between calls, which no script can observe.
    KeepBuffer,
    DecodeMaxDepth,
    DecodeInvalidNumbers,
    MarkArrays,
}

const DEFAULTS: [(Setting, i32); 10] = [
    (Setting::SparseConvert, OFF),
    (Setting::SparseRatio, 2),
    (Setting::SparseSafe, 10),
    (Setting::EncodeMaxDepth, 1000),
    (Setting::EncodeInvalidNumbers, OFF),
    (Setting::NumberPrecision, 14),
    (Setting::KeepBuffer, ON),
    (Setting::DecodeMaxDepth, 1000),
    (Setting::DecodeInvalidNumbers, ON),
    (Setting::MarkArrays, OFF),
];

/// A setting that is a choice holds the index of its word.
const SWITCH: &[&str] = &["off", "on"];
const SWITCH_OR_NULL: &[&str] = &["off", "on", "null"];
const OFF: i32 = 0;
const ON: i32 = 1;

const FUNCTIONS: [(&str, Native); 11] = [
    ("decode", decode::decode),
    ("decode_array_with_array_mt", |stack| configure(stack, &[(Setting::MarkArrays, Allowed::Words(SWITCH))])),
    ("decode_invalid_numbers", |stack| configure(stack, &[(Setting::DecodeInvalidNumbers, Allowed::Words(SWITCH))])),
    ("decode_max_depth", |stack| configure(stack, &[(Setting::DecodeMaxDepth, Allowed::Range(1, i32::MAX))])),
    ("encode", encode::encode),
    ("encode_invalid_numbers", |stack| {
        configure(stack, &[(Setting::EncodeInvalidNumbers, Allowed::Words(SWITCH_OR_NULL))])
    }),
    ("encode_keep_buffer", |stack| configure(stack, &[(Setting::KeepBuffer, Allowed::Words(SWITCH))])),
    ("encode_max_depth", |stack| configure(stack, &[(Setting::EncodeMaxDepth, Allowed::Range(1, i32::MAX))])),
    ("encode_number_precision", |stack| configure(stack, &[(Setting::NumberPrecision, Allowed::Range(1, 14))])),
    ("encode_sparse_array", |stack| {
        let (switch, count) = (Allowed::Words(SWITCH), Allowed::Range(0, i32::MAX));
        configure(
            stack,
            &[(Setting::SparseConvert, switch), (Setting::SparseRatio, count), (Setting::SparseSafe, count)],
        )
    }),
    ("new", new),
];

/// Whether a script's text has the name of a function that changes a setting.
pub fn names_cjson_setting(source: &[u8]) -> bool {
    let mut setters = FUNCTIONS.iter().filter(|(name, _)| name.contains('_'));
    setters.any(|(name, _)| memchr::memmem::find(source, name.as_bytes()).is_some())
}

pub fn install(stack: &mut Stack<'_>, library: usize) {
    let array_metatable = stack.push_table(0, 1);
    stack.push_boolean(true);
    stack.set_field(array_metatable, ARRAY_MARK);
    read_only::freeze(stack);
    fill_instance(stack, library, array_metatable);
    stack.pop(1);
}

fn new(stack: &mut Stack<'_>) -> Outcome {
    stack.spend(100)?;
    let array_metatable = stack.push_upvalue(2);
    let instance = stack.push_table(0, 0);
    fill_instance(stack, instance, array_metatable);
    Ok(Done::Return(1))
}

fn fill_instance(stack: &mut Stack<'_>, instance: usize, array_metatable: usize) {
    let settings = Settings(stack.push_table(DEFAULTS.len(), 0));
    for (setting, value) in DEFAULTS {
        settings.set(stack, setting, value);
    }
    for (name, native) in FUNCTIONS {
        stack.push_copy(settings.0);
        stack.push_copy(array_metatable);
        stack.push_closure(native, 2);
        stack.set_field(instance, name);
    }
    stack.pop(1);
    stack.push_null();
    stack.set_field(instance, "null");
    stack.set_strings(instance, &[("_NAME", "cjson"), ("_VERSION", "2.1.0")]);
}

/// The slot of an instance's settings.
#[derive(Clone, Copy)]
struct Settings(usize);

impl Settings {
    /// Pushes the settings for `encode` or `decode`, which take exactly one argument.
    fn for_conversion(stack: &mut Stack<'_>) -> Result<Self, Raised> {
        if stack.top() != 1 {
            return Err(stack.bad_argument(1, "expected 1 argument"));
        }
        Ok(Self(stack.push_upvalue(1)))
    }

    fn get(self, stack: &mut Stack<'_>, setting: Setting) -> i32 {
        stack.push_element(self.0, setting as i32);
        let value = stack.number(stack.top()).unwrap_or_default();
        stack.pop(1);
        value as i32
    }

    fn set(self, stack: &mut Stack<'_>, setting: Setting, value: i32) {
        stack.push_number(value.into());
        stack.set_element(self.0, setting as usize);
    }
}

#[derive(Clone, Copy)]
enum Allowed {
    Range(i32, i32),
    /// A boolean stands for one of the first two.
    Words(&'static [&'static str]),
}

/// Sets each setting whose argument is not nil, and returns them all.
fn configure(stack: &mut Stack<'_>, parameters: &[(Setting, Allowed)]) -> Outcome {
    if stack.top() > parameters.len() {
        return Err(stack.bad_argument(parameters.len() + 1, "found too many arguments"));
    }
    while stack.top() < parameters.len() {
        stack.push_nil();
    }
    let settings = Settings(stack.push_upvalue(1));
    for (slot, &(setting, allowed)) in (1..).zip(parameters) {
        if stack.type_of(slot) != Type::Nil {
            let value = read_setting(stack, slot, allowed)?;
            stack.state().has_cjson_settings = true;
            settings.set(stack, setting, value);
        }
        match (allowed, settings.get(stack, setting)) {
            (Allowed::Range(..), value) => stack.push_number(value.into()),
            (Allowed::Words(_), value @ (OFF | ON)) => stack.push_boolean(value == ON),
            (Allowed::Words(words), index) => stack.push_bytes(words[index as usize].as_bytes()),
        }
    }
    Ok(Done::Return(parameters.len()))
}

fn read_setting(stack: &mut Stack<'_>, slot: usize, allowed: Allowed) -> Result<i32, Raised> {
    match allowed {
        Allowed::Range(low, high) => match i32::try_from(stack.integer_argument(slot)?) {
            Ok(value) if (low..=high).contains(&value) => Ok(value),
            _ => Err(stack.bad_argument(1, format_args!("expected integer between {low} and {high}"))),
        },
        Allowed::Words(_) if stack.type_of(slot) == Type::Boolean => Ok(stack.is_truthy(slot).into()),
        Allowed::Words(words) => {
            let word = String::from_utf8_lossy(stack.text_argument(slot)?);
            let index = words.iter().position(|known| *known == word);
            index.map(|index| index as i32).ok_or_else(|| stack.bad_argument(slot, format!("invalid option '{word}'")))
        }
    }
}
