use super::*;

#[test]
fn a_long_pattern_does_not_overflow_the_stack() {
    assert_eq!(eval("return select(2, string.find(string.rep('a', 5e4), string.rep('a?', 5e4)))"), ":50000");
    assert_fails("string.find(string.rep('a', 3e5), string.rep('a?', 3e5))", "pattern too complex");
    assert_fails("string.find('a', string.rep('()', 33))", "too many captures");
}

#[test]
fn going_back_restores_captures() {
    assert_eq!(eval("return {string.match('aaab=aab', '(a*(a)b)=()%1')}"), "*3 $3 aab $1 a :6");
    assert_eq!(eval("return {string.match('x y z!', '((.-) (.-))!')}"), "*3 $5 x y z $1 x $3 y z");
}

#[test]
fn repeating_nothing_takes_no_time() {
    assert_eq!(eval("return string.rep('', 2^50)"), "$0");
}

#[test]
fn a_search_passes_over_no_match() {
    let far = "local s = string.rep('a', 3000) .. ' b12 ' .. string.rep('c', 3000) return";
    for (call, expected) in [
        ("find(s, '(%d+)')", "*3 :3003 :3004 $2 12"),
        ("find(s, 'b?%d')", "*2 :3002 :3003"),
        ("find(s, '^.-()%d')", "*3 :1 :3003 :3003"),
        ("find(s, '^.*()%d')", "*3 :1 :3004 :3004"),
        ("find(s, '^a-%d')", "*0"),
        ("find(s, '^.-()c*$')", "*3 :1 :6005 :3006"),
        ("find(s, '()$')", "*3 :6006 :6005 :6006"),
        ("find(s, '%b  ')", "*2 :3001 :3005"),
    ] {
        assert_eq!(eval(&format!("{far} {{string.{call}}}")), expected, "{call}");
    }
    assert_fails("string.match('abc', ')x')", "invalid pattern capture");
    assert_fails("string.match('abc', 'x*[')", "malformed pattern");
}
