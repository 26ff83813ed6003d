//! The backlog, the handshake and the screen, each alone.

use fastrand::Rng;
use ruddle_resp::Reply;
use ruddle_topology::replication::*;

const ID: &str = "0123456789012345678901234567890123456789";

#[test]
fn the_backlog_reads_like_one_long_string() {
    let (mut rng, mut backlog, mut all) = (Rng::with_seed(1), Backlog::starting_at(0), Vec::new());
    for _ in 0..200 {
        let bytes: Vec<_> = (0..rng.usize(..20_000)).map(|_| rng.u8(..)).collect();
        backlog.append(&bytes);
        all.extend(bytes);
        let kept = rng.u64(backlog.start()..=backlog.end());
        backlog.trim(kept);
        assert!(backlog.reaches(kept) && kept - backlog.start() < 16 << 10);
        let (offset, most, mut read) = (rng.u64(kept..=backlog.end()), rng.usize(..50_000), Vec::new());
        backlog.read(offset, most, &mut read);
        assert!(read == all[offset as usize..all.len().min(offset as usize + most)]);
    }
}

fn shake_hands(password: &str, replies: &str) -> Result<Option<Agreement>, LinkError> {
    let (introduction, mut output) =
        (Introduction { password: password.into(), ..Default::default() }, Reply::default());
    Handshake::begin(introduction, &mut output).receive(&mut replies.as_bytes(), &mut output)
}

#[test]
fn a_handshake_passes_over_unknown_options_and_nothing_else() {
    let greeting = "-NOAUTH\r\n+OK\r\n+OK\r\n-ERR what\r\n-ERR what\r\n";
    let position = Position { id: Id::parse(ID.as_bytes()).unwrap(), offset: 7 };
    assert_eq!(
        shake_hands("secret", &format!("{greeting}\n\n+FULLRESYNC {ID} 7\r\n\n$9\r\n")),
        Ok(Some(Agreement::Full(position, Payload::Counted(9))))
    );
    for answer in ["+CONTINUE", "-LOADING", "+FULLRESYNC short 7", &format!("+FULLRESYNC {ID} 7\r\n$-1")] {
        let outcome = shake_hands("secret", &format!("{greeting}{answer}\r\n"));
        assert!(matches!(outcome, Err(LinkError::Refused("PSYNC", _))), "{answer}");
    }
    assert!(matches!(shake_hands("secret", "+PONG\r\n-WRONGPASS\r\n"), Err(LinkError::Refused("AUTH", _))));
    assert!(matches!(shake_hands("", "HTTP/1.1 400 Bad Request\r\n"), Err(LinkError::Refused("PING", _))));
    assert_eq!(shake_hands("", &"x".repeat(5000)), Err(LinkError::LongLine));
}

#[test]
fn the_screen_keeps_every_offset() {
    let mut stream = Reply::default();
    for command in ["SEND a", "SHORTEN b c d", "SKIP e"] {
        stream.bulks(command.split(' ').collect::<Vec<_>>());
    }
    let judge = |args: &[&[u8]]| match args[0] {
        b"SEND" => Verdict::Send,
        b"SHORTEN" => Verdict::SendWithout(1..3),
        b"SKIP" => Verdict::Skip,
        _ => Verdict::Refuse,
    };
    let (whole, mut output) = (stream.as_bytes().len(), Vec::new());
    stream.raw(b"*1\r\n$5\r\nOT");
    assert_eq!(Screen::default().pass(stream.as_bytes(), &mut output, judge), Ok(whole));
    let (two_words, one_word) = ("\n".repeat(14), "\n".repeat(7));
    let expected = format!(
        "*2\r\n$4\r\nSEND\r\n$1\r\na\r\n{two_words}*2\r\n$7\r\nSHORTEN\r\n$1\r\nd\r\n{one_word}*1\r\n$4\r\nPING\r\n"
    );
    assert_eq!(String::from_utf8(output).unwrap(), expected);
    assert_eq!(expected.len(), whole);

    stream.raw(b"HER\r\n");
    assert_eq!(Screen::default().pass(stream.as_bytes(), &mut Vec::new(), judge), Err("\"OTHER\"".into()));
}

#[test]
fn a_replica_that_keeps_being_dropped_waits_longer_for_each_full_sync() {
    let (mut refusals, profile) = (Refusals::default(), Profile { port: 1, ..Profile::default() });
    let history = History::new(Id::parse(ID.as_bytes()).unwrap());
    let at = |offset| Position { id: history.id, offset };
    let mut now_ms = 0;
    for seconds in [0, 4, 16, 64, 256, 1024, 3600, 3600] {
        refusals.note_dropped(&profile, "a cause".into(), Some(at(100)), now_ms);
        now_ms += seconds * 1000;
        assert!(seconds == 0 || refusals.wait(&profile, true, now_ms - 1).is_some());
        assert_eq!(refusals.wait(&profile, true, now_ms), None);
    }
    assert!(refusals.bars(&profile, at(99), &history) && !refusals.bars(&profile, at(100), &history));
    assert!(!refusals.bars(&Profile { port: 2, ..Profile::default() }, at(99), &history));
    assert_eq!(refusals.wait(&profile, false, now_ms - 1), None);

    now_ms += 3_600_000;
    refusals.note_dropped(&profile, "a cause".into(), Some(at(200)), now_ms);
    assert_eq!(refusals.wait(&profile, true, now_ms), None);
}
