//! A replica's handshake and the framing of its snapshot, in pieces of any size, and the screen on any stream.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_resp::Reply;
use ruddle_topology::replication::{Agreement, Handshake, Introduction, Screen, Verdict};

fn agree(wire: &[u8], step: usize) -> Option<(Agreement, &[u8])> {
    let mut output = Reply::default();
    let (mut handshake, mut start) = (Handshake::begin(Introduction::default(), &mut output), 0);
    for end in (step..wire.len()).step_by(step).chain([wire.len()]) {
        let mut input = &wire[start..end];
        let agreement = handshake.receive(&mut input, &mut output).ok()?;
        start = end - input.len();
        if let Some(agreement) = agreement {
            return Some((agreement, &wire[start..]));
        }
    }
    None
}

fuzz_target!(|data: &[u8]| {
    let Some((&step, wire)) = data.split_first() else { return };
    let (step, agreed) = (usize::from(step) + 1, agree(wire, usize::MAX));
    assert_eq!(agree(wire, step), agreed);
    if let Some((Agreement::Full(_, mut payload), all)) = agreed {
        let (mut input, mut file) = (all, Vec::new());
        while let taken @ [_, ..] = payload.take(&mut input, step) {
            file.extend_from_slice(taken);
        }
        assert!(all.starts_with(&file));
    }
    let (mut output, judge) = (Vec::new(), |args: &[&[u8]]| Verdict::SendWithout(1..args.len()));
    if let Ok(len) = Screen::default().pass(wire, &mut output, judge) {
        assert_eq!(output.len(), len);
    }
});
