//! Every step of an install is made to fail, and the power is then cut.

use std::io::Read;

use ruddle_persist::rdb::{self, FileOptions};
use ruddle_persist::storage::{Fault, Simulated};

use super::*;
use crate::offline::node_on;

fn settings(appendonly: bool) -> Settings {
    Settings { appendonly, save: Default::default(), ..Settings::default() }
}

/// Starts a server on the disk, has it run the commands, and returns how many keys it has.
fn serve(disk: &Simulated, appendonly: bool, commands: &[&str]) -> i64 {
    let node = node_on(Arc::new(disk.clone()), settings(appendonly)).unwrap();
    node.durability.load_files().unwrap();
    for command in commands {
        if *command == "SAVE" {
            node.durability.save_offline(&rdb_path(&settings(appendonly))).unwrap();
            continue;
        }
        let args = Vec::from_iter(command.split(' ').map(str::as_bytes));
        let spec = node.engine.table.find(&args).unwrap();
        node.engine.with_global_lock(|cx| {
            cx.origin = ruddle_engine::Origin::Exec;
            cx.db.lock_all();
            assert!(cx.execute(spec, &args, None).is_ok());
        });
    }
    node.durability.sync_aof();
    node.engine.keyspace.dbs().map(|db| node.engine.keyspace.census(db).keys).sum()
}

fn contents(disk: &Simulated, path: &Path) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    disk.read(path).ok()?.read_to_end(&mut bytes).ok().map(|_| bytes)
}

/// The new data is empty.
fn install(disk: &Simulated, settings: &Settings) -> Result<Installed> {
    let write = |path: &Path| rdb::write_file(disk, path, FileOptions::default(), |_| Ok(())).map(drop);
    Target::claim(Arc::new(disk.clone()), settings)?.install(write)
}

/// Whether each of the `files` is as it was on `before`, in its place or in a folder that is kept.
fn is_kept(before: &Simulated, after: &Simulated, files: &[PathBuf]) -> bool {
    let dir = Settings::default().dir;
    let mut names = after.list(&dir).unwrap();
    names.retain(|name| name.to_string_lossy().starts_with(KEPT_PREFIX));
    let has_all = |folder: PathBuf| {
        files
            .iter()
            .all(|file| contents(after, &folder.join(file.strip_prefix(&dir).unwrap())) == contents(before, file))
    };
    names.iter().any(|name| has_all(dir.join(name)))
}

/// `check` gets each disk that can be left, and says whether that has the new data.
fn break_each_step(before: &Simulated, settings: &Settings, check: impl Fn(&Simulated) -> bool) {
    for fault in [Fault::Once, Fault::Lasting] {
        for steps in 0.. {
            let disk = before.after_kill();
            disk.fail_after(steps, fault);
            let outcome = install(&disk, settings).map(drop).map_err(|error| error.to_string());
            for left in (0..4).map(|seed| disk.after_power_loss(seed)).chain([disk.after_kill()]) {
                let is_new = check(&left);
                assert!(is_new || outcome.is_err(), "step {steps}");
                assert!(!is_new || outcome != Err("nothing was changed".into()), "step {steps}");
                // The names of kept folders are times.
                std::thread::sleep(std::time::Duration::from_millis(1));
                install(&left, settings).unwrap();
                assert!(check(&left), "step {steps}");
            }
            if disk.operations() <= steps {
                assert!(steps > 10);
                break;
            }
        }
    }
}

#[test]
fn a_server_starts_with_the_old_data_or_the_new_and_the_old_is_kept() {
    let (disk, names) = (Simulated::default(), settings(true));
    serve(&disk, true, &["SET saved v", "SAVE", "SET logged v"]);
    let before = disk.after_kill();
    let mut files = aof::parts_of(&before, &manifest_path(&names)).unwrap();
    files.extend([manifest_path(&names), rdb_path(&names)]);
    break_each_step(&before, &names, |left| {
        let keys = [false, true].map(|appendonly| serve(&left.after_kill(), appendonly, &[]));
        assert!(matches!(keys, [1, 2] | [0, 2] | [0, 0]), "{keys:?}");
        assert!(keys == [1, 2] || is_kept(&before, left, &files));
        keys == [0, 0]
    });
}

#[test]
fn a_member_is_the_old_node_or_the_successor_of_its_group() {
    let (disk, names) = (Simulated::default(), settings(false));
    let folder = Folder::claim(Arc::new(disk.clone()), group_folder(&names)).unwrap();
    let old = Identity { group: Some(7), ..Identity::fresh() };
    let members = Members::of_voters([(old.node, "a:1".into()), (2, "b:1".into())].into());
    let write = |path: &Path| rdb::write_file(&disk, path, FileOptions::default(), |_| Ok(())).map(drop);
    Store::found(&folder, old.node, &members, 0, write).unwrap();
    folder.write_identity(old).unwrap();
    let mut files = Archive::open(&disk, &folder.of_node(old.node)).unwrap().files().unwrap();
    files.push(folder.path().join("member"));
    let before = disk.after_kill();
    break_each_step(&before, &names, |left| {
        let folder = Folder::claim(Arc::new(left.after_kill()), group_folder(&names)).unwrap();
        let identity = folder.read_identity().unwrap().unwrap();
        let (store, writing) = Store::open(&folder, identity.node).unwrap();
        writing.close();
        assert!(store.snapshot().unwrap().is_intact().unwrap());
        if identity != old {
            assert_eq!(store.members().addresses, [(identity.node, "a:1".into())].into());
            assert!(identity.recovered_from == Some(7) && is_kept(&before, left, &files));
        }
        identity != old
    });
}
