//! The functions that scripts can call, apart from those of stock Lua that are safe as they are.

pub mod base;
pub mod bit;
mod byte_class;
pub mod json;
pub mod msgpack;
mod opening;
mod pattern;
pub mod random;
pub mod redis;
pub mod register;
pub mod string;
pub mod structs;
