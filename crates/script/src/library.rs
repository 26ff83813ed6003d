//! The libraries of `FUNCTION LOAD` and the functions that they register.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use crate::convert::Verdict;
use crate::host::Loader;
use crate::run::{self, Call, Interpreter, Passing};
use crate::shebang;
use crate::vm::{Function, Raised, Ref, Stack};
use crate::{LoadError, read_only, sandbox};

pub struct Library {
    pub name: String,
    /// The whole text, shebang included.
    pub source: Arc<[u8]>,
    /// In the order of their names.
    pub functions: Vec<Arc<Function>>,
}

/// What to do about the libraries that are there when new ones come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collision {
    /// Refuse a library whose name is taken.
    Refuse,
    /// Drop a library whose name comes again.
    Replace,
    /// Drop them all.
    Flush,
}

#[derive(Clone, Copy, Debug)]
pub struct LoadLimits {
    pub memory: usize,
    /// How long the body of one library may run. What was accepted once, such as a snapshot, should have no limit.
    pub time: Option<Duration>,
}

#[derive(Default)]
pub struct Libraries {
    /// With the globals that a library sees while it is loaded.
    interpreter: Option<(Interpreter, Ref)>,
    libraries: BTreeMap<String, Library>,
    /// By name in lower case.
    functions: HashMap<Box<[u8]>, Arc<Function>>,
    /// The names of the libraries that have come or gone since [`Self::take_changed`].
    changed: Vec<String>,
    sandbox: sandbox::Sandbox,
}

fn key_of(function: &Function) -> Box<[u8]> {
    function.name.to_ascii_lowercase().into_bytes().into()
}

impl Libraries {
    pub fn new(sandbox: sandbox::Sandbox) -> Self {
        Self { sandbox, ..Self::default() }
    }

    /// In the order of their names.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Library> {
        self.libraries.values()
    }

    pub fn library(&self, name: &str) -> Option<&Library> {
        self.libraries.get(name)
    }

    /// The names of the libraries that were added, replaced or deleted since the last call.
    pub fn take_changed(&mut self) -> Vec<String> {
        std::mem::take(&mut self.changed)
    }

    pub fn function_count(&self) -> usize {
        self.functions.len()
    }

    pub fn memory_used(&self) -> usize {
        self.interpreter.as_ref().map_or(0, |(interpreter, _)| interpreter.vm.memory_used())
    }

    /// Whether a function has left something behind that changes what those of other libraries do.
    pub fn has_state(&self) -> bool {
        self.interpreter.as_ref().is_some_and(|(interpreter, _)| interpreter.vm.has_state())
    }

    /// A function, and the means to run it. Names are compared without regard to case.
    #[inline]
    pub fn get(&mut self, name: &[u8]) -> Option<(&Function, impl FnOnce(Call<'_>) -> Verdict + use<'_>)> {
        let key: SmallVec<[u8; 64]> = name.iter().map(u8::to_ascii_lowercase).collect();
        let function = &**self.functions.get(&key[..])?;
        let (interpreter, _) = self.interpreter.as_mut()?;
        let run =
            |call: Call<'_>| interpreter.run(&function.callback, function.name.as_bytes(), Passing::Parameters, call);
        Some((function, run))
    }

    /// Adds one library, and returns its name.
    pub fn load(&mut self, source: &[u8], collision: Collision, limits: LoadLimits) -> Result<String, LoadError> {
        let (name, _) = shebang::parse_library(source)?;
        if collision == Collision::Refuse && self.libraries.contains_key(&name) {
            return Err(LoadError::new(format!("Library '{name}' already exists")));
        }
        self.load_all(&[source], collision, limits)?;
        Ok(name)
    }

    /// Adds all the libraries, or changes nothing.
    pub fn load_all(
        &mut self,
        sources: &[impl AsRef<[u8]>],
        collision: Collision,
        limits: LoadLimits,
    ) -> Result<(), LoadError> {
        let mut incoming = Vec::new();
        let compiled = self.compile_all(sources, limits, &mut incoming);
        if let Err(error) = compiled.and_then(|()| self.check_names(&incoming, collision)) {
            for library in incoming {
                self.release(library.functions);
            }
            return Err(error);
        }
        let outgoing: Vec<String> = match collision {
            Collision::Flush => self.libraries.keys().cloned().collect(),
            _ => incoming.iter().map(|library| library.name.clone()).collect(),
        };
        for name in outgoing {
            self.delete(name.as_bytes());
        }
        for library in incoming {
            self.functions.extend(library.functions.iter().map(|function| (key_of(function), function.clone())));
            self.changed.push(library.name.clone());
            self.libraries.insert(library.name.clone(), library);
        }
        Ok(())
    }

    /// False if there is no such library.
    pub fn delete(&mut self, name: &[u8]) -> bool {
        let Some(library) = self.libraries.remove(&*String::from_utf8_lossy(name)) else { return false };
        for function in &library.functions {
            self.functions.remove(&key_of(function));
        }
        self.release(library.functions);
        self.changed.push(library.name);
        true
    }

    /// Checks that no two libraries, and no two functions, would share a name once `incoming` is added.
    fn check_names(&self, incoming: &[Library], collision: Collision) -> Result<(), LoadError> {
        let mut by_name: BTreeMap<&str, &Library> = BTreeMap::new();
        for library in incoming {
            let is_taken = collision == Collision::Refuse && self.libraries.contains_key(&library.name);
            if by_name.insert(&library.name, library).is_some() || is_taken {
                return Err(LoadError::new(format!("Library {} already exists", library.name)));
            }
        }
        let replaced = by_name.keys().filter_map(|name| self.library(name));
        let freed: HashSet<_> = replaced.flat_map(|old| &old.functions).map(|function| key_of(function)).collect();
        let mut added = HashSet::default();
        for function in by_name.values().flat_map(|library| &library.functions) {
            let key = key_of(function);
            let is_taken = collision != Collision::Flush && self.functions.contains_key(&key) && !freed.contains(&key);
            if is_taken || !added.insert(key) {
                return Err(LoadError::new(format!("Function {} already exists", function.name)));
            }
        }
        Ok(())
    }

    /// Stops at the first library that fails. Those before it are in `compiled`, for the caller to release.
    fn compile_all(
        &mut self,
        sources: &[impl AsRef<[u8]>],
        limits: LoadLimits,
        compiled: &mut Vec<Library>,
    ) -> Result<(), LoadError> {
        for source in sources {
            let (name, code) = shebang::parse_library(source.as_ref())?;
            let functions = self.register(&name, code, limits)?;
            compiled.push(Library { name, source: source.as_ref().into(), functions });
        }
        Ok(())
    }

    /// Runs the body of a library.
    fn register(&mut self, library: &str, code: &[u8], limits: LoadLimits) -> Result<Vec<Arc<Function>>, LoadError> {
        let mut loader =
            Loader { memory_limit: limits.memory, deadline: limits.time.map(|time| Instant::now() + time) };
        let (Interpreter { vm, globals, .. }, load_globals) = self.interpreter.get_or_insert_with(|| {
            let mut interpreter = Interpreter::new(self.sandbox, |_, _| {});
            let load_globals = interpreter.vm.enter(&mut loader, |stack| {
                sandbox::push_load_globals(stack);
                stack.keep()
            });
            (interpreter, load_globals)
        });
        let (ran, registered) = vm.enter(&mut loader, |stack| {
            stack.state().registered = Some(HashMap::default());
            read_only::switch_globals(stack, load_globals);
            let ran = run_body(stack, code);
            read_only::switch_globals(stack, globals);
            (ran, stack.state().registered.take().unwrap_or_default())
        });
        let keeps_to_its_keys = shebang::keeps_to_its_keys(code);
        let complete = |function| Arc::new(Function { library: library.into(), keeps_to_its_keys, ..function });
        let mut functions: Vec<_> = registered.into_values().map(complete).collect();
        functions.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        match ran {
            Ok(()) if functions.is_empty() => Err(LoadError::new("No functions registered")),
            Ok(()) => Ok(functions),
            Err(error) => {
                self.release(functions);
                Err(error)
            }
        }
    }

    /// Lets go of functions that are not, or no longer, in the index.
    fn release(&mut self, functions: Vec<Arc<Function>>) {
        let Some((interpreter, _)) = &mut self.interpreter else { return };
        interpreter.vm.enter(&mut Loader::unlimited(), |stack| {
            for function in functions.into_iter().filter_map(Arc::into_inner) {
                stack.release(function.callback);
            }
        });
    }
}

fn run_body(stack: &mut Stack<'_>, code: &[u8]) -> Result<(), LoadError> {
    stack.compile(code, c"@user_function").map_err(|Raised| {
        LoadError::quoting("Error compiling function: ", stack.bytes(stack.top()).unwrap_or_default())
    })?;
    stack.call(0, Some(0), None).map_err(|Raised| {
        let reason =
            if stack.is_killed() { b"ERR FUNCTION LOAD timeout".into() } else { run::error_text(stack, stack.top()) };
        LoadError::quoting("Error registering functions: ", &reason)
    })
}
