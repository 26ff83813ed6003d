//! What native functions share: reading arguments, building tables and raising errors in Lua's own words.

use std::fmt::Display;

use crate::vm::{Done, Native, Outcome, Raised, Stack, Type};

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::None => "no value",
            Self::Nil => "nil",
            Self::Boolean => "boolean",
            Self::Null => "userdata",
            Self::Number => "number",
            Self::String => "string",
            Self::Table => "table",
            Self::Function => "function",
            Self::Thread => "thread",
        }
    }

    pub fn is_absent(self) -> bool {
        matches!(self, Self::None | Self::Nil)
    }
}

/// A number as C's cast makes it an integer on x86-64, where all that is out of range becomes the minimum.
pub(crate) fn truncate(number: f64) -> i64 {
    if number < i64::MAX as f64 { number as i64 } else { i64::MIN }
}

impl<'a> Stack<'a> {
    /// Raises a string that starts with the caller's position.
    #[cold]
    pub fn fail(&mut self, message: impl Display) -> Raised {
        match self.frame(1).filter(|caller| caller.line > 0) {
            Some(caller) => self.fail_bare(&format!("{}:{}: {message}", caller.short_source, caller.line)),
            None => self.fail_bare(&message.to_string()),
        }
    }

    /// Raises a table that stands for the error reply `ERR message`.
    #[cold]
    pub fn fail_with_reply(&mut self, message: &str) -> Raised {
        self.clear();
        self.push_tagged("err", format!("ERR {message}").as_bytes());
        Raised
    }

    #[cold]
    pub fn bad_argument(&mut self, slot: usize, reason: impl Display) -> Raised {
        let (name, is_method) = self.frame(0).map_or((None, false), |frame| (frame.name, frame.is_method));
        let name = name.as_deref().unwrap_or("?");
        match slot.saturating_sub(is_method.into()) {
            0 if is_method => self.fail(format_args!("calling '{name}' on bad self ({reason})")),
            position => self.fail(format_args!("bad argument #{position} to '{name}' ({reason})")),
        }
    }

    #[cold]
    fn wrong_type(&mut self, slot: usize, expected: Type) -> Raised {
        let found = self.type_of(slot).name();
        self.bad_argument(slot, format_args!("{} expected, got {found}", expected.name()))
    }

    #[inline]
    pub fn check_type(&mut self, slot: usize, expected: Type) -> Result<(), Raised> {
        if self.type_of(slot) == expected { Ok(()) } else { Err(self.wrong_type(slot, expected)) }
    }

    pub fn check_present(&mut self, slot: usize) -> Result<(), Raised> {
        if slot <= self.top() { Ok(()) } else { Err(self.bad_argument(slot, "value expected")) }
    }

    #[inline]
    pub fn text_argument(&mut self, slot: usize) -> Result<&'a [u8], Raised> {
        self.pin_text(slot).ok_or_else(|| self.wrong_type(slot, Type::String))
    }

    #[inline]
    pub fn number_argument(&mut self, slot: usize) -> Result<f64, Raised> {
        self.number(slot).ok_or_else(|| self.wrong_type(slot, Type::Number))
    }

    #[inline]
    pub fn integer_argument(&mut self, slot: usize) -> Result<i64, Raised> {
        self.number_argument(slot).map(truncate)
    }

    #[inline]
    pub fn optional_integer(&mut self, slot: usize) -> Result<Option<i64>, Raised> {
        if self.type_of(slot).is_absent() { Ok(None) } else { self.integer_argument(slot).map(Some) }
    }

    /// The place in an array that a table key stands for, if it is a positive integer.
    #[inline]
    pub fn position(&self, key: usize) -> Option<i32> {
        if self.type_of(key) != Type::Number {
            return None;
        }
        let number = self.number(key)?;
        (number >= 1.0 && f64::from(number as i32) == number).then_some(number as i32)
    }

    /// Pushes the value of a field and returns its type.
    #[inline]
    pub fn push_field(&mut self, table: usize, name: &str) -> Type {
        self.push_bytes(name.as_bytes());
        self.get(table);
        self.type_of(self.top())
    }

    pub fn set_functions(&mut self, table: usize, functions: &[(&str, Native)]) {
        for &(name, native) in functions {
            self.push_closure(native, 0);
            self.set_field(table, name);
        }
    }

    pub fn set_numbers(&mut self, table: usize, numbers: &[(&str, u32)]) {
        for &(name, number) in numbers {
            self.push_number(number.into());
            self.set_field(table, name);
        }
    }

    pub fn set_strings(&mut self, table: usize, strings: &[(&str, &str)]) {
        for &(name, text) in strings {
            self.push_bytes(text.as_bytes());
            self.set_field(table, name);
        }
    }

    #[inline]
    pub fn return_number(&mut self, number: impl Into<f64>) -> Outcome {
        self.push_number(number.into());
        Ok(Done::Return(1))
    }

    pub fn return_boolean(&mut self, value: bool) -> Outcome {
        self.push_boolean(value);
        Ok(Done::Return(1))
    }

    #[inline]
    pub fn return_bytes(&mut self, bytes: &[u8]) -> Outcome {
        self.spend_on_bytes(bytes.len())?;
        self.ensure_room(bytes.len())?;
        self.push_bytes(bytes);
        Ok(Done::Return(1))
    }
}
