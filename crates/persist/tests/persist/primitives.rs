use proptest::prelude::*;
use ruddle_persist::rdb::listpack::{ListpackReader, ListpackWriter};
use ruddle_persist::rdb::{Elements, Reader, Version, WriteOptions, Writer, intset, lzf};
use ruddle_persist::{Input, Problem};

use crate::Trickle;

fn number() -> impl Strategy<Value = i64> {
    (any::<i64>(), 0..64).prop_map(|(number, shift)| number >> shift)
}

fn text() -> impl Strategy<Value = Vec<u8>> {
    prop_oneof![
        number().prop_map(|number| number.to_string().into_bytes()),
        prop::collection::vec(any::<u8>(), 0..100),
        prop::collection::vec(0..2u8, 0..300),
        (prop::collection::vec(any::<u8>(), 1..20), 1..400usize).prop_map(|(pattern, times)| pattern.repeat(times)),
    ]
}

fn through_listpack(items: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let (mut listpack, mut writer) = (ListpackWriter::default(), Writer::in_memory(WriteOptions::default()));
    items.iter().for_each(|item| listpack.push(item));
    listpack.write_to(&mut writer);
    let (bytes, mut read) = (writer.into_bytes(), Vec::new());
    let mut input = Input::from_slice(&bytes);
    let mut reader = Reader::new(&mut input, Version::COMMON);
    let visit = |item: &[u8]| {
        read.push(item.to_vec());
        Ok(())
    };
    ListpackReader::new(reader.string().unwrap()).unwrap().for_each(visit).unwrap();
    read
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(100))]

    #[test]
    fn lengths_and_strings_read_back(items in prop::collection::vec((number(), text()), 0..8), compress: bool) {
        let mut writer = Writer::in_memory(WriteOptions { compress, ..WriteOptions::default() });
        for (length, string) in &items {
            writer.length(*length as u64);
            writer.string(string);
        }
        let bytes = writer.into_bytes();
        let mut source = Trickle(&bytes);
        let mut input = Input::from_stream(&mut source);
        let mut reader = Reader::new(&mut input, Version::COMMON);
        for (length, string) in &items {
            prop_assert_eq!(reader.length().unwrap(), *length as u64);
            prop_assert_eq!(reader.string().unwrap(), string);
        }
        prop_assert!(matches!(reader.byte(), Err(Problem::Truncated)));
    }

    #[test]
    fn listpacks_read_back(items in prop::collection::vec(text(), 0..8)) {
        prop_assert_eq!(through_listpack(&items), items);
    }

    #[test]
    fn intsets_read_back(numbers in prop::collection::btree_set(number(), 0..8)) {
        let numbers = Vec::from_iter(numbers);
        prop_assert_eq!(intset::read(&intset::pack(&numbers)).unwrap(), numbers);
    }
}

#[test]
fn listpacks_hold_items_at_the_size_limits_and_uncounted_many() {
    let items = [63, 64, 125, 126, 4095, 4096, 16_377, 16_378, 16_379].map(|len| vec![b'x'; len]);
    assert_eq!(through_listpack(&items), items);
    assert_eq!(through_listpack(&vec![Vec::new(); 66_000]).len(), 66_000);
}

#[test]
fn both_spellings_of_a_size_at_the_limit_of_two_bytes_are_read() {
    let text = [b'x'; 16_378];
    for back_size in [&b"\x7f\xff"[..], b"\0\xff\xff"] {
        let total = (6 + 5 + text.len() + back_size.len() + 1) as u32;
        let bytes = [&total.to_le_bytes()[..], b"\x01\0\xf0\xfa\x3f\0\0", &text, back_size, b"\xff"].concat();
        let mut items = ListpackReader::new(&bytes).unwrap();
        assert_eq!(items.next().unwrap(), Some(ruddle_persist::rdb::Element::Bytes(&text)));
        assert_eq!(items.next().unwrap(), None);
    }
}

#[test]
fn repetitive_text_shrinks() {
    let mut packed = Vec::new();
    lzf::Compressor::default().compress(&b"hello world ".repeat(100), &mut packed);
    assert!(packed.len() < 40, "{}", packed.len());
}

#[test]
fn a_huge_announced_length_allocates_nothing() {
    let huge = [0x81, 0x0f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff];
    for bytes in [[&huge[..], b"abc"].concat(), [&[0xc3, 2][..], &huge, b"\0a"].concat()] {
        let mut source = Trickle(&bytes);
        assert!(Reader::new(&mut Input::from_stream(&mut source), Version::COMMON).string().is_err());
    }
}
