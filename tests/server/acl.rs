//! Users in files. The rest of ACL is in the transcripts.

use std::fs;

use ruddle_testkit::Server;
use tempfile::TempDir;

use crate::RUDDLE;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let dir = TempDir::new().unwrap();
    files.iter().for_each(|(name, text)| fs::write(dir.path().join(name), text).unwrap());
    dir
}

fn start_with_file(dir: &TempDir) -> Server {
    Server::start_in(RUDDLE, dir.path(), &[dir.path().join("redis.conf").to_str().unwrap()]).unwrap()
}

#[test]
fn the_acl_file_is_loaded_whole_or_not_at_all() {
    let users = "# staff\nuser a on >x +@all ~*\nuser b on nopass +ping\n";
    let dir = folder(&[("redis.conf", "aclfile users.acl\n"), ("users.acl", users)]);
    let (server, file) = (start_with_file(&dir), dir.path().join("users.acl"));
    let (mut admin, mut a, mut b) = (server.client(), server.client(), server.client());
    a.check("AUTH a x", "+OK");
    b.check("AUTH b x", "+OK");

    fs::write(&file, "user a off\nuser c <secret\n").unwrap();
    admin.check("ACL LOAD", "like -ERR *users.acl:2: *'<(redacted)'*no change*");
    a.check("GET k", "nil");

    fs::write(&file, "user a on >x +ping (+set ~k)\n").unwrap();
    admin.check("ACL LOAD", "+OK");
    a.check("GET k", "like -NOPERM*");
    assert!(b.try_call(&["PING"]).is_err());

    admin.check("ACL SETUSER c on >secret \"%R~\\xff\" +select|1", "+OK");
    let before = admin.run("ACL LIST");
    admin.check("ACL SAVE", "+OK");
    drop(server);
    assert_eq!(start_with_file(&dir).client().run("ACL LIST"), before);
}

#[test]
fn an_acl_file_from_another_editor_is_read_or_refused_but_never_taken_for_empty() {
    let dir = folder(&[("redis.conf", "aclfile users.acl\n"), ("users.acl", "\u{feff}user a on >x +ping\r\n")]);
    let server = start_with_file(&dir);
    let mut admin = server.client();
    server.client().check("AUTH a x", "+OK");
    let text = "# staff\nuser default off\n";
    for (bytes, cause) in [
        (text.replace('\n', "\r").into_bytes(), "carriage return"),
        (text.encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16"),
    ] {
        fs::write(dir.path().join("users.acl"), bytes).unwrap();
        admin.check("ACL LOAD", &format!("like -ERR *users.acl:1: *{cause}*"));
    }
}

#[test]
fn a_file_may_allow_a_subcommand_that_does_not_exist() {
    let users = "user a on nopass +config|* +CLIENT|nope +client|id (+ping +client|list)\n";
    let dir = folder(&[("redis.conf", "aclfile users.acl\n"), ("users.acl", users)]);
    let server = start_with_file(&dir);
    assert!(server.log().contains("The rule '+config|*' of the user 'a' names no subcommand"));
    let mut client = server.client();
    client.check("ACL SETUSER a +client|nope", "like -ERR*Unknown command*");
    client.check("AUTH a x", "+OK");
    client.check("CLIENT ID", "1..");
    client.check("CLIENT LIST", r#"like "*user=a*""#);
    client.check("CONFIG GET port", "like -NOPERM*");
}

#[test]
fn requirepass_guards_a_default_user_that_the_file_leaves_out() {
    let dir = folder(&[("redis.conf", "aclfile users.acl\nrequirepass x\n"), ("users.acl", "")]);
    let server = start_with_file(&dir);
    let mut client = server.client();
    client.check("GET k", "like -NOAUTH*");
    client.check("AUTH x", "+OK");
}

#[test]
fn config_rewrite_keeps_changed_users() {
    let dir = folder(&[("redis.conf", "user a on >x +get\nuser gone on nopass\n")]);
    let server = start_with_file(&dir);
    let mut client = server.client();
    client.check("ACL DELUSER gone", "1");
    client.check("ACL SETUSER b on >secret ~a#b (+set ~k)", "+OK");
    client.check("CONFIG REWRITE", "+OK");
    let before = client.run("ACL LIST");
    drop(server);
    assert!(!fs::read_to_string(dir.path().join("redis.conf")).unwrap().contains("secret"));
    assert_eq!(start_with_file(&dir).client().run("ACL LIST"), before);
}

#[test]
fn a_disabled_command_is_unknown() {
    let dir = folder(&[("redis.conf", "rename-command FLUSHALL \"\"\nrename-command SLAVEOF \"\"\n")]);
    let server = start_with_file(&dir);
    let mut client = server.client();
    client.check("FLUSHALL", "like -ERR unknown command*");
    client.check("\"\"", "like -ERR unknown command*");
}

#[test]
fn bad_access_settings_stop_the_start() {
    for (text, problem) in [
        ("user a\nuser a\n", "Duplicate user"),
        ("user a >secret +nope\n", "Unknown command"),
        ("user a +@all -client|nope\n", "Unknown command"),
        ("user a \">secret\n", "Unbalanced quotes"),
        ("user a\naclfile users.acl\n", "Use one of the two"),
        ("aclfile absent.acl\n", "absent.acl"),
        ("rename-command flushal x\n", "No such command"),
        ("rename-command get set\n", "already exists"),
    ] {
        let dir = folder(&[("redis.conf", text)]);
        let (code, output) = crate::process::shell(dir.path(), "\"$0\" redis.conf --port 0");
        assert!(code == Some(1) && output.contains(problem) && !output.contains("secret"), "{text}: {output}");
    }
}
