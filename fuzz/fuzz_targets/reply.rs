//! Whatever decodes survives a round trip and prints without steering a terminal, and the skipper finds as many replies.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_resp::value::{Decoder, Skipper, Value};
use ruddle_tools::{Format, Printer};

fn print(value: &Value, choice: u8) {
    let format =
        [Format::Standard, Format::Csv, Format::Json, Format::QuotedJson, Format::Raw][usize::from(choice % 5)];
    let printer = Printer { format, at_terminal: true, separator: vec![], terminator: vec![], shows_pushes: true };
    assert!(!printer.render(value).contains(&0x1b) || format == Format::Raw);
}

fuzz_target!(|data: &[u8]| {
    let Some((&step, wire)) = data.split_first() else { return };
    let (mut decoder, mut skipper, mut unskipped) = (Decoder::default(), Skipper::default(), wire);
    for chunk in wire.chunks(usize::from(step) + 1) {
        decoder.feed(chunk);
        while let Ok(Some(value)) = decoder.decode() {
            assert!(matches!(skipper.skip(&mut unskipped), Ok(Some(_))));
            print(&value, step);
            let (mut encoded, mut again) = (Vec::new(), Decoder::default());
            value.encode(&mut encoded);
            again.feed(&encoded);
            assert_eq!(again.decode(), Ok(Some(value)));
        }
    }
    while let Ok(Some(_)) = skipper.skip(&mut unskipped) {}
});
