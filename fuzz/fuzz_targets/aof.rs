//! What is left of an AOF once its bad tail is cut off is valid, and a manifest that parses can be written back.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_persist::Input;
use ruddle_persist::aof::{self, Manifest, Replay};
use ruddle_persist::rdb::{Limits, ReadOptions, Record};

#[derive(Debug, Default, PartialEq)]
struct Count(usize);

impl Replay for Count {
    fn begin_commands(&mut self) -> Result<(), String> {
        Ok(())
    }

    fn record(&mut self, _: Record) -> Result<(), String> {
        Ok(())
    }

    fn command(&mut self, _: &[&[u8]]) -> Result<(), String> {
        self.0 += 1;
        Ok(())
    }
}

fuzz_target!(|bytes: &[u8]| {
    let options = ReadOptions {
        limits: Limits::default(),
        extensions: ruddle_server::node::extensions(),
        verify_checksum: false,
    };
    let (mut whole, mut cut) = (Count::default(), Count::default());
    if let Ok(Some((good_len, _))) = aof::replay_part(&mut Input::from_stream(&mut &bytes[..]), &options, &mut whole) {
        let rest = &bytes[..good_len as usize];
        assert!(aof::replay_part(&mut Input::from_slice(rest), &options, &mut cut).unwrap().is_none());
        assert_eq!(whole, cut);
    }
    // Quoting can make a line four times as long, and so too long.
    if let Some(manifest) = Manifest::parse(bytes).ok().filter(|_| bytes.len() < 256) {
        assert_eq!(Manifest::parse(format!("#\n{manifest}").as_bytes()).unwrap(), manifest);
    }
});
