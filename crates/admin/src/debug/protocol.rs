//! `DEBUG PROTOCOL`. The test suites of clients expect exactly these values.

use ruddle_engine::args::Keyword;
use ruddle_engine::server_prelude::*;
use ruddle_resp::Reply;

const UNKNOWN: Error = Error::new(
    "ERR Wrong protocol type name. Please use one of the following: \
     string|integer|double|bignum|null|array|set|map|attrib|push|verbatim|true|false",
);

pub fn example(cx: &mut ServerContext, kind: &[u8]) -> Result {
    let reply = &mut *cx.reply;
    match &*Keyword::new(kind) {
        b"STRING" => reply.bulk("Hello World"),
        b"INTEGER" => reply.integer(12345),
        b"DOUBLE" => reply.double(b"3.141"),
        b"BIGNUM" => reply.big_number(b"1234567999999999999999999999999999999"),
        b"NULL" => reply.null(),
        b"TRUE" => reply.boolean(true),
        b"FALSE" => reply.boolean(false),
        b"VERBATIM" => reply.verbatim(b"txt", "This is a verbatim\nstring"),
        b"ARRAY" => numbers(reply, Reply::array),
        b"SET" => numbers(reply, Reply::set),
        b"MAP" => {
            reply.map(3);
            for number in 0..3 {
                reply.integer(number);
                reply.boolean(number == 1);
            }
        }
        b"ATTRIB" => attributes(reply),
        b"PUSH" => return push(cx),
        _ => return Err(UNKNOWN),
    }
    Ok(())
}

fn numbers(reply: &mut Reply, header: fn(&mut Reply, usize)) {
    header(reply, 3);
    (0..3).for_each(|number| reply.integer(number));
}

fn attributes(reply: &mut Reply) {
    if reply.is_resp3() {
        reply.attributes(1);
        reply.bulk("key-popularity");
        reply.array(2);
        reply.bulk("key:123");
        reply.integer(90);
    }
    reply.bulk("Some real reply following the attribute");
}

fn push(cx: &mut ServerContext) -> Result {
    if !cx.reply.is_resp3() {
        return Err(Error::new("ERR RESP2 is not supported by this command"));
    }
    let mut frame = Reply::new(cx.reply.protocol);
    frame.push(2);
    frame.bulk("server-cpu-usage");
    frame.integer(42);
    cx.push_after_reply(frame);
    cx.reply.bulk("Some real reply following the push reply");
    Ok(())
}
