//! No script harms the interpreter, however little memory it has and whenever it is killed, and each gives one reply.
//!
//! Few texts are Lua. So each byte of the input chooses a form, in which `@` stands for a statement, `$` for an
//! expression, `?` for a variable and `&` for a function of the libraries.
#![no_main]

mod lua;

use ruddle_resp::value::Decoder;
use ruddle_script::ScriptCache;

/// `fill` holds on to all the memory that it can get, but for a number of small tables.
const PRELUDE: &str = "
    local a, b, c, ballast = {3, 1, 2, x = {}}, 'a(b)%1 7', coroutine.create(function(...) coroutine.yield(...) end)
    local function grow() while true do ballast = {ballast} end end
    local function fill(spare) pcall(grow) for _ = 1, spare do ballast = ballast and ballast[1] end end
    local function deep(depth, work) if depth == 0 then return work() end return pcall(deep, depth - 1, work) end
";

const STATEMENTS: &str = "? = $; ?, ? = $; ? = {$}; ?[$] = $; ? = select(2, pcall(&, $)); ?, ? = pcall(&, $, $); \
    ?, ? = pcall(&, $, $, $); ? = &($); pcall(function() @ @ end); xpcall(function() @ end, $); \
    xpcall(function() @ end, function(...) @ return $ end); deep(197, function() @ end); for _ = 1, 50 do @ end; \
    for key, value in pairs(?) do ?, ? = key, value @ end; for value in $ do ? = value @ end; if $ then @ end; \
    fill(0); fill(3); fill(40); ballast = nil; collectgarbage(); collectgarbage('step'); \
    collectgarbage('setpause', 0); collectgarbage('setstepmul', 0); coroutine.yield($); error($); do return $ end; \
    ?, ? = coroutine.resume(?, $); coroutine.wrap(function(...) @ @ end)($); redis.setresp(3)";

/// Those without parts come first, since an input that has ended chooses the first form.
const EXPRESSIONS: &str = "a; b; c; nil; true; 0; 1; 2; -1; 0.5; 255; 8000; 2^31; 2^31 - 1; -2^31; 2^53; 1/0; 0/0; ''; \
    ARGV[1]; 'err'; 'ok'; 'map'; '%s%q%d%5.2f'; '(.-)()'; '>i3sc0d'; '[1,{\"a\":null}]'; 'return ...'; cjson.null; \
    _G; string; redis; {}; ('x'):rep(300); ('ab'):rep(2e4); unpack({}, 1, 60); unpack({}, 1, 7990); &; &($); &($, $); \
    &($, $, $); &($, $, $, $); {$, $}; {[$] = $}; {err = $}; {map = $}; {set = $}; {double = $}; {big_number = $}; \
    {verbatim_string = {format = $, string = $}}; ?[$]; ?($); ($) .. ($); #($); ($) + ($); ($) < ($); \
    function(...) @ return $ end; function(...) return $, ... end; coroutine.create(function(...) @ @ end); \
    coroutine.wrap(function(...) @ @ end); setmetatable({$}, {__mode = 'kv'}); \
    setmetatable({}, {__index = $, __newindex = $}); setmetatable({}, {__call = $, __tostring = ?, __concat = ?}); \
    setmetatable({}, {__lt = $, __gc = ?, __metatable = ?})";

const FUNCTIONS: &str = "tostring; assert; collectgarbage; error; getmetatable; ipairs; load; loadstring; next; pairs; \
    pcall; rawequal; rawget; rawset; select; setmetatable; tonumber; unpack; xpcall; coroutine.create; \
    coroutine.resume; coroutine.running; coroutine.status; coroutine.wrap; coroutine.yield; string.byte; string.char; \
    string.dump; string.find; string.format; string.gmatch; string.gsub; string.match; string.rep; string.reverse; \
    string.sub; string.upper; table.concat; table.foreach; table.foreachi; table.insert; table.maxn; table.remove; \
    table.sort; math.ldexp; math.random; math.randomseed; bit.band; bit.rol; bit.tohex; cjson.decode; cjson.encode; \
    cjson.new; cjson.encode_max_depth; cjson.encode_sparse_array; cjson.encode_number_precision; cmsgpack.pack; \
    cmsgpack.unpack; cmsgpack.unpack_limit; cmsgpack.unpack_one; struct.pack; struct.size; struct.unpack; redis.call; \
    redis.pcall; redis.acl_check_cmd; redis.error_reply; redis.status_reply; redis.log; redis.set_repl; redis.sha1hex";

fn write(form: &str, choices: &mut impl Iterator<Item = u8>, script: &mut String) {
    for letter in form.chars() {
        let forms = match letter {
            '@' => STATEMENTS,
            '$' => EXPRESSIONS,
            '&' => FUNCTIONS,
            '?' => "a; b; c",
            _ => {
                script.push(letter);
                continue;
            }
        };
        let choice = usize::from(choices.next().unwrap_or(0));
        write(forms.split("; ").cycle().nth(choice % 128).unwrap(), choices, script);
        script.push_str(if letter == '@' { ";\n" } else { "" });
    }
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&ticks, choices)) = input.split_first() else { return };
    let (mut choices, mut script) = (choices.iter().copied().take(300).peekable(), String::from(PRELUDE));
    while choices.peek().is_some() {
        write("@", &mut choices, &mut script);
    }
    if std::env::var_os("SHOW_SCRIPT").is_some() {
        eprintln!("{script}");
    }
    let mut cache = ScriptCache::default();
    for (script, ticks_left) in [(&*script, u32::from(ticks) + 1), ("return 1", 9)] {
        let mut host = lua::Bounded { ticks_left, memory_limit: 200 << 10 };
        let Some((_, reply)) = lua::run(&mut cache, &mut host, script, &[input]) else { return };
        let mut decoder = Decoder::default();
        decoder.feed(reply.as_bytes());
        assert!(matches!((decoder.decode(), decoder.decode()), (Ok(Some(_)), Ok(None))));
    }
});
