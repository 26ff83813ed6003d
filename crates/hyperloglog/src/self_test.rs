//! PFSELFTEST: checks the code that was chosen for this CPU against a plain array of registers.

use super::{Observation, REGISTERS, Sketch, SketchBuf, Union};

const LARGEST_COUNT: u64 = 100_000;
const MAX_SPARSE_LEN: usize = 3000;

/// Returns what went wrong, if anything did.
pub fn self_test() -> Result<(), &'static str> {
    let mut model = vec![0; REGISTERS];
    let mut sketches = [(); 2].map(|()| SketchBuf::new(Sketch::EMPTY, MAX_SPARSE_LEN));
    sketches[1].make_dense();
    let mut checkpoint = 1;
    for added in 1..=LARGEST_COUNT {
        let observation = Observation::of(&added.to_le_bytes());
        let raises = model[observation.index] < observation.rank;
        model[observation.index] = model[observation.index].max(observation.rank);
        if sketches.iter_mut().any(|sketch| sketch.add(observation) != raises) {
            return Err("a change was misreported");
        }
        if added == checkpoint {
            check(sketches.each_ref().map(SketchBuf::as_sketch), &model, added)?;
            checkpoint *= 10;
        }
    }
    Ok(())
}

fn check(sketches: [Sketch; 2], model: &[u8], added: u64) -> Result<(), &'static str> {
    if !sketches.iter().all(|&sketch| Union::of(sketch).ranks().eq(model.iter().copied())) {
        return Err("a register holds the wrong rank");
    }
    let [count, dense_count] = sketches.map(Sketch::count);
    if count != dense_count {
        return Err("the sparse and the dense count differ");
    }
    // Six times the standard error of 0.81 %.
    if count.abs_diff(added) > added.div_ceil(20) {
        return Err("the count is too far off");
    }
    Ok(())
}
