//! What the server says about itself: `MODULE` and `LOLWUT`.

use ruddle_engine::REDIS_VERSION;
use ruddle_engine::server_prelude::*;

const SHEEP: [&str; 4] = ["   .-~~~~-.    ", " ,(  @@@@  )oo ", "  (_      _)\\/ ", "    ||~~||     "];
const FLOCK: usize = 4;

pub fn rows() -> Vec<Row> {
    let list = Row::server("module|list", 2, ADMIN | NOSCRIPT, modules).tips("nondeterministic_output_order");
    let module = vec![
        list.doc("4.0.0", "", "Returns an empty list, since Ruddle loads no modules."),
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
    cx.reply.array(0);
    Ok(())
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
