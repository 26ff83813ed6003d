//! A file means the same as a slice and as a stream.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_persist::Input;
use ruddle_persist::rdb::{self, Limits, ReadOptions};

fuzz_target!(|bytes: &[u8]| {
    let read = |input: &mut Input| {
        let options = ReadOptions {
            limits: Limits::default(),
            extensions: ruddle_server::node::extensions(),
            verify_checksum: true,
        };
        rdb::read_file(input, &options, |_| Ok(())).map_err(|damage| damage.to_string())
    };
    assert_eq!(read(&mut Input::from_slice(bytes)), read(&mut Input::from_stream(&mut &bytes[..])));
});
