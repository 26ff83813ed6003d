//! `redis.register_function`.

use crate::shebang::{self, Flags};
use crate::vm::{Done, Function, Outcome, Stack, Type};

pub fn install(stack: &mut Stack<'_>, api: usize) {
    stack.set_functions(api, &[("register_function", register_function)]);
}

/// All that is given about a function but its callback.
#[derive(Default)]
struct Declaration {
    name: Option<Vec<u8>>,
    description: Option<Vec<u8>>,
    flags: Flags,
}

fn register_function(stack: &mut Stack<'_>) -> Outcome {
    stack.spend(100)?;
    register(stack).map(|()| Done::Return(0)).map_err(|message| stack.fail_with_reply(message))
}

fn register(stack: &mut Stack<'_>) -> Result<(), &'static str> {
    if stack.state().registered.is_none() {
        return Err("redis.register_function can only be called on FUNCTION LOAD command");
    }
    let Declaration { name, description, flags } = match stack.top() {
        1 => named_arguments(stack)?,
        2 => positional_arguments(stack)?,
        _ => return Err("wrong number of arguments to redis.register_function"),
    };
    let name = name.ok_or("redis.register_function must get a function name argument")?;
    if stack.type_of(stack.top()) != Type::Function {
        return Err("redis.register_function must get a callback argument");
    }
    let (key, name) = (name.to_ascii_lowercase().into_boxed_slice(), shebang::checked_name(&name)?);
    let has_upvalues = stack.has_upvalues();
    let mut state = stack.state();
    let registered = state.registered.get_or_insert_default();
    if registered.contains_key(&key) {
        return Err("Function already exists in the library");
    }
    // The library fills in what it knows.
    let (library, keeps_to_its_keys) = (String::new(), false);
    registered.insert(
        key,
        Function { name, description, flags, library, keeps_to_its_keys, has_upvalues, callback: stack.keep() },
    );
    Ok(())
}

/// Leaves the callback on top.
fn positional_arguments(stack: &mut Stack<'_>) -> Result<Declaration, &'static str> {
    let name = stack.copy_text(1).ok_or("first argument to redis.register_function must be a string")?;
    if stack.type_of(2) != Type::Function {
        return Err("second argument to redis.register_function must be a function");
    }
    Ok(Declaration { name: Some(name), ..Declaration::default() })
}

/// Leaves the callback on top, if there is one.
fn named_arguments(stack: &mut Stack<'_>) -> Result<Declaration, &'static str> {
    if stack.type_of(1) != Type::Table {
        return Err("calling redis.register_function with a single argument is only applicable to Lua table \
                    (representing named arguments).");
    }
    let mut declaration = Declaration::default();
    let mut callback_key = Vec::new();
    stack.for_each(1, |stack, key, value| {
        let key = stack.copy_text(key).ok_or("named argument key given to redis.register_function is not a string")?;
        match &key.to_ascii_lowercase()[..] {
            b"function_name" => {
                let refusal = "function_name argument given to redis.register_function must be a string";
                declaration.name = Some(stack.copy_text(value).ok_or(refusal)?);
            }
            b"description" => {
                let refusal = "description argument given to redis.register_function must be a string";
                declaration.description = Some(stack.copy_text(value).ok_or(refusal)?);
            }
            b"callback" if stack.type_of(value) == Type::Function => callback_key = key,
            b"callback" => return Err("callback argument given to redis.register_function must be a function"),
            b"flags" => declaration.flags = read_flags(stack, value)?,
            _ => return Err("unknown argument given to redis.register_function"),
        }
        Ok(())
    })?;
    stack.push_bytes(&callback_key);
    stack.get(1);
    Ok(declaration)
}

fn read_flags(stack: &mut Stack<'_>, list: usize) -> Result<Flags, &'static str> {
    if stack.type_of(list) != Type::Table {
        return Err("flags argument to redis.register_function must be a table representing function flags");
    }
    let mut flags = Flags::empty();
    for position in 1.. {
        stack.push_element(list, position);
        if stack.type_of(stack.top()) == Type::Nil {
            break;
        }
        let word = stack.bytes(stack.top()).map(<[u8]>::to_ascii_lowercase);
        flags |= word.and_then(|word| Flags::from_word(&word)).ok_or("unknown flag given")?;
        stack.pop(1);
    }
    Ok(flags)
}
