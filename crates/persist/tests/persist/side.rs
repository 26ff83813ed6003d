use std::path::Path;

use ruddle_persist::side::{Bounds, Reason, SideFile, SideFiles};
use ruddle_persist::storage::{Fault, Replacement, Simulated, Storage};
use ruddle_types::UnixMs;

use crate::{contents, put};

fn side_files(disk: &Simulated) -> SideFiles<'_> {
    let [rdb_name, aof_name, aof_folder_name] = ["dump.rdb", "log", "aof"].map(AsRef::as_ref);
    SideFiles { storage: disk, dir: Path::new("/data"), rdb_name, aof_name, aof_folder_name }
}

/// Makes one file after the other, a second apart, and gives the numbers of those that are left.
fn survivors(bounds: Bounds, made: impl IntoIterator<Item = (Reason, u64)>) -> Vec<i64> {
    let mut files = Vec::new();
    for (number, (reason, len)) in (0..).zip(made) {
        let time = UnixMs(number * 1000);
        files.push(SideFile { path: number.to_string().into(), time, reason, len, is_aof: false });
        let surplus: Vec<_> = bounds.surplus(&files, time).into_iter().cloned().collect();
        files.retain(|file| !surplus.contains(file));
        assert!(files.len() <= bounds.count && files.last().is_some_and(|newest| newest.time == time));
    }
    files.iter().map(|file| file.time.0 / 1000).collect()
}

const BOUNDS: Bounds = Bounds { count: 4, bytes: 1000, age_ms: u64::MAX };

#[test]
fn a_run_of_flushes_pushes_out_no_valuable_file() {
    let run = |len| [(Reason::Flush, len); 50];
    for (valuable, worthless_len) in [
        ((Reason::Flush, 500), 10),
        ((Reason::Flush, 5000), 10),
        ((Reason::Flush, 5), 10),
        ((Reason::Slots, 5), 400),
        ((Reason::Resync, 5), 5000),
    ] {
        assert!(survivors(BOUNDS, [valuable].into_iter().chain(run(worthless_len))).contains(&0), "{valuable:?}");
    }
    assert!(survivors(BOUNDS, run(10).into_iter().chain([(Reason::Flush, 500)]).chain(run(10))).contains(&50));
}

#[test]
fn only_the_newest_and_the_largest_of_each_kind_may_exceed_the_size() {
    let bounds = Bounds { count: 100, ..BOUNDS };
    assert_eq!(survivors(bounds, [(Reason::Flush, 300); 9]), [0, 1, 8]);
    assert_eq!(survivors(bounds, [[(Reason::Flush, 5000), (Reason::Resync, 5000)]; 5].concat()), [0, 1, 9]);
    assert_eq!(survivors(bounds, [5000, 10, 10, 10].map(|len| (Reason::Flush, len))), [0, 1, 2, 3]);
}

#[test]
fn age_removes_even_the_largest() {
    let made = [900, 10, 10, 10].map(|len| (Reason::Resync, len));
    assert_eq!(survivors(Bounds { age_ms: 1500, ..BOUNDS }, made), [2, 3]);
}

#[test]
fn names_give_the_time_and_the_reason_and_other_files_are_left_alone() {
    let disk = Simulated::default();
    for name in [
        "side-21000228T235958.007Z-resync-dump.rdb",
        "side-21000228T235958.007Z-resync-other.rdb",
        "side-21000228T235958.007Z-resync-other-dump.rdb",
        "side-21000229T235958.007Z-resync-dump.rdb",
        "side-21000228T235958.007Z-mine-dump.rdb",
        "side-dump.rdb",
        "dump.rdb",
    ] {
        put(&disk, &format!("/data/{name}"), b"data");
    }
    let side = side_files(&disk);
    let listed: Vec<_> = side.list().unwrap().iter().map(|file| (file.time, file.reason, file.len)).collect();
    assert_eq!(listed, [(UnixMs(4_107_542_398_007), Reason::Resync, 4)]);
    assert_eq!(side.keep_rdb(Reason::Flush).unwrap(), Path::new("/data/side-21000228T235958.008Z-flush-dump.rdb"));
}

#[test]
fn a_side_file_that_was_made_outlasts_a_power_cut_whichever_step_fails() {
    let write = |side: &SideFiles| {
        side.write(Reason::Resync, |draft| {
            let replacement = Replacement::begin(side.storage, draft)?;
            replacement.file().write_at(0, b"data")?;
            replacement.commit()
        })
    };
    let keep_aof =
        |side: &SideFiles| side.keep_aof(Reason::Flush, &["/data/aof/part".into()]).map(|it| it.join("part"));
    let makers: [&dyn Fn(&SideFiles) -> _; 3] = [&write, &|side| side.keep_rdb(Reason::Flush), &keep_aof];
    for (make, fault) in makers.into_iter().flat_map(|make| [(make, Fault::Once), (make, Fault::Lasting)]) {
        for step in 0.. {
            let disk = Simulated::default();
            put(&disk, "/data/dump.rdb", b"data");
            put(&disk, "/data/aof/part", b"data");
            let failing_operation = disk.operations() + step + 1;
            disk.fail_after(step, fault);
            match make(&side_files(&disk)) {
                Ok(path) => (0..8).for_each(|seed| assert_eq!(contents(&disk.after_power_loss(seed), &path), b"data")),
                Err(_) if fault == Fault::Once => assert_eq!(side_files(&disk).list().unwrap(), []),
                Err(_) => {}
            }
            let restarted = disk.after_kill();
            side_files(&restarted).remove_drafts();
            let names = restarted.list(Path::new("/data")).unwrap();
            assert!(names.iter().all(|name| !name.to_string_lossy().contains("draft")), "{names:?}");
            if disk.operations() < failing_operation {
                break;
            }
        }
    }
}
