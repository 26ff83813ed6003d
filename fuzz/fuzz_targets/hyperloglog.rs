//! Any string is refused or is a sketch, which stays one and loses no rank when elements are added.
#![no_main]

use libfuzzer_sys::fuzz_target;
use ruddle_hyperloglog::{Observation, Sketch, SketchBuf, Union};

fuzz_target!(|bytes: &[u8]| {
    let Ok(before) = Sketch::parse(bytes) else { return };
    assert_eq!(before.count(), Union::of(before).count());
    let mut sketch = SketchBuf::new(before, 300);
    for element in bytes.chunks(4).take(100) {
        sketch.add(Observation::of(element));
    }
    let bytes = sketch.into_bytes();
    let after = Union::of(Sketch::parse(&bytes).unwrap());
    assert!(after.ranks().zip(Union::of(before).ranks()).all(|(after, before)| after >= before));
});
