use super::*;

#[test]
fn every_kind_of_runaway_can_be_killed() {
    let runaways = [
        "while true do end",
        "while true do pcall(function() while true do end end) end",
        "local function spin() while true do end end while true do xpcall(spin, spin) end",
        "local function spin() while true do end end xpcall(error, spin) spin()",
        "coroutine.wrap(function() while true do end end)()",
        "coroutine.resume(coroutine.create(function() while true do end end)) return 1",
        "while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
        "local function tree(depth)
            if depth > 0 then for _ = 1, 5 do coroutine.resume(coroutine.create(tree), depth - 1) end end
         end
         tree(100)",
        "while true do load(function() while true do end end) end",
        "table.sort({3, 2, 1}, function() while true do end end)",
        "string.find(string.rep('a', 100), string.rep('a*', 100) .. 'b')",
        "string.gsub(string.rep('a', 100), string.rep('a-', 100) .. 'b', '')",
        "for _ in string.gmatch(string.rep('(', 1e6), '%b()') do end",
        "local t = {} for _ = 1, 100 do t = {t, t} end return t",
        "local t = {} for _ = 1, 100 do t = {t, t} end cjson.encode(t)",
        "local t = {} for _ = 1, 15 do t = {t, t, t, t, t, t, t, t} end cmsgpack.pack(t)",
        "local t = {} for _ = 1, 100 do t = {map = {a = t, b = t}} end return t",
        "local t = {} for _ = 1, 100 do t = {set = {[t] = 1, [{t}] = 1}} end return t",
        "local t = {} for _ = 1, 100 do t = {a = t, b = t} end cjson.encode(t)",
        "local t = {} for _ = 1, 15 do t = {a = t, b = t, c = t, d = t} end cmsgpack.pack(t)",
    ];
    let mut cache = ScriptCache::default();
    for script in runaways {
        let reply = run(&mut cache, &mut TestHost::killing_after(20), script);
        assert!(reply.starts_with("-ERR Script killed by user with SCRIPT KILL..."), "{script}\ngave {reply}");
        assert_eq!(run(&mut cache, &mut TestHost::killing_after(20), "return 1"), ":1");
    }
}

#[test]
fn a_kill_finds_room_on_a_full_stack_at_the_bottom_of_a_walk() {
    for count in 7955..=7970 {
        let script = format!(
            "local t = {{}} for _ = 1, 20 do t = {{a = t, b = t, c = t, d = t}} end
             while true do pcall(cmsgpack.pack, t, unpack({{}}, 1, {count})) end"
        );
        let reply = run(&mut ScriptCache::default(), &mut TestHost::killing_after(20), &script);
        assert!(reply.starts_with("-ERR Script killed"), "{count} gave {reply}");
    }
}

#[test]
fn a_killed_script_runs_no_more_commands() {
    let mut host = TestHost::killing_after(5);
    let script = "coroutine.resume(coroutine.create(function() while true do end end)) redis.pcall('set')";
    assert!(run(&mut ScriptCache::default(), &mut host, script).contains("killed"));
    assert!(host.commands.is_empty());
}

#[test]
fn memory_is_limited_and_given_back() {
    let eaters = [
        "local t = {} for i = 1, 1e9 do t[i] = i end",
        "local list while true do list = {list} end",
        "local s = 'x' while true do s = s .. s end",
        "string.rep('x', 2^40)",
        "string.gsub(string.rep('x', 1e4), '.', string.rep('y', 1e4))",
        "local s, t = string.rep('x', 1e6), {} for i = 1, 100 do t[i] = s:match('.*', i) end",
        "local s, t = string.rep('x', 1e6), {} for i = 1, 100 do t[i] = s end return t",
        "local s, t = string.rep('x', 1e6), {} for i = 1, 100 do t[i] = s end cmsgpack.pack(t)",
        "cjson.encode(string.rep('\\1', 1e6))",
        "cjson.decode('[' .. string.rep('[],', 3e5) .. '1]')",
        "cmsgpack.unpack('\\221\\255\\255\\255\\255' .. string.rep('\\144', 1e6))",
        "local s = string.rep('x', 1e6) struct.pack('sssss', s, s, s, s, s)",
        "local r, t = '*1000\\r\\n' .. string.rep('+a\\r\\n', 1000), {} for i = 1, 1e3 do t[i] = redis.call('raw', r) end",
    ];
    let (mut cache, mut host) = (ScriptCache::default(), TestHost::killing_after(usize::MAX));
    for script in eaters {
        let reply = run(&mut cache, &mut host, script);
        assert!(reply.starts_with("-ERR not enough memory"), "{script}\ngave {reply:.100}");
        assert_eq!(run(&mut cache, &mut host, "return #string.rep('x', 1e6)"), ":1000000", "after {script}");
    }
}

#[test]
fn garbage_does_not_count_against_the_limit() {
    let script = "local live = string.rep('x', 2.5e6) for i = 1, 100 do local _ = live:sub(i, 3e5) .. i end return 1";
    assert_eq!(eval(script), ":1");
}

#[test]
fn a_script_cannot_stop_the_collector_for_the_next() {
    let (mut cache, mut host) = (ScriptCache::default(), TestHost::killing_after(usize::MAX));
    run(&mut cache, &mut host, "collectgarbage('setpause', 1e6) collectgarbage() collectgarbage('stop')");
    assert_eq!(run(&mut cache, &mut host, "for i = 1, 1e4 do local _ = {} end return gcinfo() < 200"), ":1");
}

#[test]
fn recursion_ends_in_an_error() {
    assert_fails("local function f() return 1 + f() end f()", "stack overflow");
    assert_fails("local function f() assert(pcall(f)) end f()", "stack overflow");
    assert_fails("local function f() coroutine.wrap(f)() end f()", "stack overflow");
    assert_fails("local function f() string.gsub('x', 'x', f) end f()", "stack overflow");
    assert_fails("local t = setmetatable({}, {__index = function(t, k) return t[k] end}) return t.x", "stack overflow");
    assert_fails(&format!("return {}", "(".repeat(10_000)), "too many syntax levels");
    assert_eq!(eval("local function f() xpcall(f, f) end return (xpcall(error, error))"), "$-1");
}

#[test]
fn nesting_is_bounded_even_at_the_bottom_of_the_c_stack() {
    let at_the_bottom = |work: &str| {
        format!(
            "local function f(n) if n == 0 then {work} end string.gsub('x', 'x', function() f(n - 1) end) end f(190)"
        )
    };
    let cycle = "local t = {} t.x = t cjson.encode_max_depth(1e9) cjson.encode(t)";
    assert_fails(&at_the_bottom(cycle), "excessive nesting (1001)");
    let objects = "cjson.decode_max_depth(1e9) cjson.decode(string.rep('{\"\":', 1e5))";
    assert_fails(&at_the_bottom(objects), "too many nested data structures (1001)");
    assert_fails(&at_the_bottom("cmsgpack.unpack(string.rep('\\145', 1e5))"), "stack overflow");
    for cycle in ["t[1] = t", "t.map = {t}", "t.set = {[t] = 1}"] {
        assert!(eval(&format!("local t = {{}} {cycle} return t")).ends_with("-ERR reached lua stack limit"));
    }
}

#[test]
fn a_full_stack_is_an_error() {
    assert_fails("cmsgpack.unpack(string.rep('\\1', 1e4))", "too many return values");
    assert_fails("struct.unpack(string.rep('b', 1e4), string.rep('x', 1e4))", "too many results");
    for count in 7995..=8000 {
        for script in [
            format!("return cmsgpack.unpack_limit(string.rep('\\1', 1e4), {count})"),
            format!("return redis.call('ping', unpack({{}}, 1, {count}))"),
            format!("return pcall(unpack, {{}}, 1, {count})"),
        ] {
            assert!(!eval(&script).is_empty());
        }
    }
}
