use ruddle_persist::Problem;
use ruddle_persist::rdb::{Dialect, Limits, Payload, Version, WriteOptions, dump};
use ruddle_types::stream::{BlockLimits, Group, StreamId};
use ruddle_types::{Collection, Entry, Registry, Stream, UnixMs, Value};

/// Redis 8.8's `DUMP` of a stream of two nodes after:
///
/// ```text
/// XADD s 1-5 a 1 b x, XADD s 2-0 a -5000 b y, XADD s 3-0 c z, XADD s 9000000000000-0 a 1 b 2
/// XGROUP CREATE s g 0, XREADGROUP GROUP g ann COUNT 3 STREAMS s >, XGROUP CREATECONSUMER s g bob
/// XNACK s g FAIL IDS 2 3-0 1-5, XIDMPRECORD s p t 9000000000000-0
/// ```
const FROM_REDIS: &[u8] = b"\
    \x1b\x02\x10\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x05\x32\x32\0\0\0\x12\0\x02\x01\0\x01\x02\x01\x81a\x02\x81b\x02\0\
    \x01\x02\x01\0\x01\0\x01\x01\x01\x81x\x02\x05\x01\x02\x01\x01\x01\xdf\xfb\x02\xf1x\xec\x03\x81y\x02\x05\x01\xff\
    \x10\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\0\x39\x39\0\0\0\x13\0\x02\x01\0\x01\x01\x01\x81c\x02\0\x01\x02\x01\0\x01\0\
    \x01\x81z\x02\x04\x01\0\x01\xf4\xfd\x8f\xcdy\x2f\x08\0\0\x09\0\x01\x02\x01\x81a\x02\x01\x01\x81b\x02\x02\x01\x08\
    \x01\xff\x04\x81\0\0\x08\x2fy\xcd\x90\0\0\x01\x05\0\0\x04\x01\x01g\x03\0\x03\x03\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\
    \x05\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\0ix\x08\xaf\xa2\x01\0\0\x01\0\0\0\0\0\0\0\x03\0\0\0\0\0\
    \0\0\0\0\0\0\0\0\0\0\0\x01\x02\x03annix\x08\xaf\xa2\x01\0\0ix\x08\xaf\xa2\x01\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\0\
    \0\0\0\0\x03bobix\x08\xaf\xa2\x01\0\0\xff\xff\xff\xff\xff\xff\xff\xff\0\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\0\0\
    \0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x05\x40d\x40d\x01\x01p\x01\x01t\x81\0\0\x08\x2fy\xcd\x90\0\0\x01\0\x0e\0\x25\xac\
    \xabwZG\x17\xac";

/// The same after `XDEL s 1-5`, which leaves a marked entry in the first node.
const WITH_DELETION: &[u8] = b"\
    \x1b\x02\x10\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x05\x32\x32\0\0\0\x12\0\x01\x01\x01\x01\x02\x01\x81a\x02\x81b\x02\0\
    \x01\x03\x01\0\x01\0\x01\x01\x01\x81x\x02\x05\x01\x02\x01\x01\x01\xdf\xfb\x02\xf1x\xec\x03\x81y\x02\x05\x01\xff\
    \x10\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\0\x39\x39\0\0\0\x13\0\x02\x01\0\x01\x01\x01\x81c\x02\0\x01\x02\x01\0\x01\0\
    \x01\x81z\x02\x04\x01\0\x01\xf4\xfd\x8f\xcdy\x2f\x08\0\0\x09\0\x01\x02\x01\x81a\x02\x01\x01\x81b\x02\x02\x01\x08\
    \x01\xff\x03\x81\0\0\x08\x2fy\xcd\x90\0\0\x02\0\x01\x05\x04\x01\x01g\x03\0\x03\x03\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\
    \0\x05\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\0ix\x08\xaf\xa2\x01\0\0\x01\0\0\0\0\0\0\0\x03\0\0\0\0\
    \0\0\0\0\0\0\0\0\0\0\0\0\x01\x02\x03annix\x08\xaf\xa2\x01\0\0ix\x08\xaf\xa2\x01\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\
    \0\0\0\0\0\x03bobix\x08\xaf\xa2\x01\0\0\xff\xff\xff\xff\xff\xff\xff\xff\0\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\0\
    \0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x05\x40d\x40d\x01\x01p\x01\x01t\x81\0\0\x08\x2fy\xcd\x90\0\0\x01\0\x0e\0Nqr\xda\
    \x22\x9a\x21\xe7";

const FAR: StreamId = StreamId { ms: 9_000_000_000_000, seq: 0 };

fn load(payload: &[u8]) -> Result<Entry, Problem> {
    Payload::without_checksum(payload).ok_or(Problem::Checksum)?.entry(b"s", &Limits::default(), Registry::EMPTY)
}

fn body(payload: &[u8]) -> &[u8] {
    &payload[..payload.len() - 10]
}

fn layout_and_version(payload: &[u8]) -> (u8, u8) {
    (payload[0], payload[payload.len() - 10])
}

fn group(entry: &Entry) -> &Group {
    Stream::of(entry).unwrap().group(b"g").unwrap()
}

fn owners(entry: &Entry) -> Vec<(u64, Option<&[u8]>)> {
    group(entry).pending_by_age().map(|(id, pending)| (id.ms, pending.owner())).collect()
}

#[test]
fn a_stream_of_redis_is_read_whole_and_written_back_byte_for_byte() {
    let entry = load(FROM_REDIS).unwrap();
    let stream = Stream::of(&entry).unwrap();
    let second = stream.entries().get(StreamId { ms: 2, seq: 0 }).unwrap();
    assert!(second.fields().eq([(&b"a"[..], &b"-5000"[..]), (b"b", b"y")]));
    assert_eq!(owners(&entry), [(3, None), (1, None), (2, Some(&b"ann"[..]))]);
    assert_eq!(group(&entry).consumer(b"bob").unwrap().active, None);
    assert_eq!(stream.producers().unwrap().find(b"p", b"t", UnixMs(0)), Some(FAR));
    assert_eq!(dump(&entry, WriteOptions::default()), FROM_REDIS);
}

#[test]
fn entries_marked_as_deleted_are_dropped() {
    let entry = load(WITH_DELETION).unwrap();
    let entries = Stream::of(&entry).unwrap().entries();
    assert!(entries.after(StreamId::MIN).map(|record| record.id.ms).eq([2, 3, FAR.ms]));
    assert_eq!(entries.history().max_deleted_id, StreamId { ms: 1, seq: 5 });
}

#[test]
fn the_oldest_layout_that_holds_the_stream_is_written() {
    let mut entry = load(FROM_REDIS).unwrap();
    let for_valkey = dump(&entry, WriteOptions { dialect: Dialect::Valkey, ..WriteOptions::default() });
    assert_eq!(layout_and_version(&for_valkey), (21, 11));
    let plain = load(&for_valkey).unwrap();
    assert_eq!(owners(&plain), [(1, Some(&b""[..])), (3, Some(b"")), (2, Some(b"ann"))]);
    assert_eq!(dump(&plain, WriteOptions::default()), for_valkey);

    Stream::of_mut(&mut entry).unwrap().group_mut(b"g").unwrap().0.remove_consumer(b"ann");
    assert_eq!(layout_and_version(&dump(&entry, WriteOptions::default())), (27, 14));
    Stream::of_mut(&mut entry).unwrap().remove_group(b"g");
    let idempotent = dump(&entry, WriteOptions::default());
    assert_eq!(layout_and_version(&idempotent), (26, 13));
    assert_eq!(dump(&load(&idempotent).unwrap(), WriteOptions::default()), idempotent);
}

#[test]
fn the_two_oldest_layouts_get_the_counts_and_times_they_lack() {
    let node = &b"\x01\x10\0\0\0\0\0\0\0\x07\0\0\0\0\0\0\0\0\x1d\x1d\0\0\0\x0a\0\
        \x01\x01\0\x01\x01\x01\x81f\x02\0\x01\x02\x01\0\x01\0\x01\x81v\x02\x04\x01\xff"[..];
    let consumer_and_end = b"\0\x01\x01c\x2a\0\0\0\0\0\0\0\0\x09\0checksum";
    let first = [b"\x0f", node, b"\x01\x07\0", b"\x01\x01g\x07\0", consumer_and_end].concat();
    let second = [b"\x13", node, b"\x01\x07\0\x07\0\0\0\x05", b"\x01\x01g\x07\0\x05", consumer_and_end].concat();
    for (payload, added) in [(first, 1), (second, 5)] {
        let entry = load(&payload).unwrap();
        assert_eq!(Stream::of(&entry).unwrap().entries().history().added, added);
        assert_eq!(group(&entry).entries_read, Some(added));
        assert_eq!(group(&entry).consumer(b"c").unwrap().active, Some(UnixMs(42)));
        assert_eq!(body(&dump(&entry, WriteOptions::default())), body(&payload));
    }
}

#[test]
fn an_older_reader_gets_every_entry_in_the_newest_layout_that_it_has() {
    let entry = load(WITH_DELETION).unwrap();
    for (newest, expected) in [
        (Version::REDIS_6_2, (15, 9)),
        (Version::REDIS_7_0, (19, 10)),
        (Version::REDIS_7_4, (21, 11)),
        (Version::REDIS_8_6, (26, 13)),
    ] {
        let payload = dump(&entry, WriteOptions::default().for_older_redis(newest));
        assert_eq!(layout_and_version(&payload), expected);
        let older = load(&payload).unwrap();
        assert_eq!((Stream::of(&older).unwrap().entries().len(), group(&older).pending_count()), (3, 3));
    }
}

#[test]
fn a_size_that_older_readers_would_misread_turns_them_away_or_is_padded() {
    let (mut stream, value) = (Stream::new(b"s"), vec![b'x'; 16_378]);
    stream.append(FAR, &[b"f", &value[..]], BlockLimits { entries: 100, bytes: 4096 });
    let (entry, latest) = (Entry::from(stream), WriteOptions::default());
    for (options, version, ending) in [
        (latest, 14, &b"x\x7f\xff"[..]),
        (WriteOptions { dialect: Dialect::Valkey, ..latest }, 80, b"x\x7f\xff"),
        (latest.for_older_redis(Version::REDIS_8_6), 9, b"x\0\xff\xff"),
    ] {
        let payload = dump(&entry, options);
        assert_eq!(layout_and_version(&payload), (15, version));
        assert!(payload.windows(ending.len()).any(|bytes| bytes == ending));
        assert_eq!(dump(&load(&payload).unwrap(), options), payload);
    }
}

#[test]
fn a_damaged_stream_is_refused_or_is_sound() {
    let len = body(WITH_DELETION).len();
    for index in 1..len {
        assert!(load(&[&WITH_DELETION[..index], &WITH_DELETION[len..]].concat()).is_err());
        for byte in [0, 1, 2, 3, 0x7f, 0x81, 0xff] {
            let mut payload = WITH_DELETION.to_vec();
            payload[index] = byte;
            let Ok(entry) = load(&payload) else { continue };
            let entries = Stream::of(&entry).unwrap().entries();
            assert_eq!(entries.after(StreamId::MIN).filter_map(|record| entries.get(record.id)).count(), entries.len());
            let written = dump(&entry, WriteOptions::default());
            assert_eq!(dump(&load(&written).unwrap(), WriteOptions::default()), written);
        }
    }
}
