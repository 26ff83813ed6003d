//! What the server says about itself: `MODULE` and `LOLWUT`.

use ruddle_engine::REDIS_VERSION;
use ruddle_engine::commands::list_modules;
use ruddle_engine::server_prelude::*;
use ruddle_resp::peers::Module;

const SHEEP: [&str; 4] = ["   .-~~~~-.    ", " ,(  @@@@  )oo ", "  (_      _)\\/ ", "    ||~~||     "];
const FLOCK: usize = 4;

const LOADS_NONE: &str = "Fails, since Ruddle loads no modules.";

pub fn rows() -> Vec<Row> {
    let list = Row::server("module|list", 2, ADMIN | NOSCRIPT, modules).tips("nondeterministic_output_order");
    let changes = ADMIN | NOSCRIPT | NO_ASYNC_LOADING;
    let module = vec![
        list.doc("4.0.0", "", "Names the modules of Redis whose types and commands are built in."),
        Row::server("module|load", -3, changes, load).doc("4.0.0", "path [arg ...]", LOADS_NONE),
        Row::server("module|loadex", -3, changes, load).doc("7.0.0", "path [arg ...]", LOADS_NONE),
        Row::server("module|unload", 3, changes, unload).doc("4.0.0", "name", "Fails, since all are built in."),
        Row::help("module|help", "5.0.0"),
    ];
    vec![
        Row::container("module", module).doc("4.0.0", "", "Lists modules."),
        Row::server("lolwut", -1, READONLY | FAST, lolwut).doc(
            "5.0.0",
            "[VERSION version]",
            "Draws a picture and gives the server's version.",
        ),
    ]
}

fn modules(cx: &mut ServerContext, _: Args) -> Result {
    list_modules(cx);
    Ok(())
}

fn load(_: &mut ServerContext, _: Args) -> Result {
    Err(Error::new("ERR Error loading the extension: Ruddle loads no modules. Those in MODULE LIST are built in"))
}

fn unload(cx: &mut ServerContext, args: Args) -> Result {
    Err(Error::new(if Module::named(args[2]).is_some_and(|module| cx.engine.table.modules().contains(&module)) {
        "ERR Error unloading module: the module is built in, and can't be unloaded"
    } else {
        "ERR Error unloading module: no such module with that name"
    }))
}

/// Ruddle is the red ochre that marks sheep. One of the flock, chosen by chance, has been marked.
fn lolwut(cx: &mut ServerContext, args: Args) -> Result {
    if let [option, version, ..] = args[1..]
        && option.is("VERSION")
    {
        version.integer()?;
    }
    let marked = fastrand::usize(..FLOCK);
    let mut picture = String::new();
    for line in SHEEP {
        picture.extend((0..FLOCK).map(|sheep| line.replace('@', if sheep == marked { "#" } else { " " })));
        picture.push('\n');
    }
    picture += &format!("\nRuddle {}, answering as Redis ver. {REDIS_VERSION}\n", env!("CARGO_PKG_VERSION"));
    cx.reply.verbatim(b"txt", picture);
    Ok(())
}
