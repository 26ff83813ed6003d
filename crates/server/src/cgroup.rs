//! The memory limits of the control groups that the process is in. Other systems than Linux have none.

use std::fs::read_to_string;
use std::path::Path;

/// The lines of `memory.stat` that the kernel cannot take back without swap. Cached files it can.
const PINNED_IN_V1: &[&str] = &["total_rss", "total_shmem"];
const PINNED_IN_V2: &[&str] = &["anon", "shmem", "sock", "kernel_stack", "pagetables", "slab_unreclaimable"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Group {
    pub limit: usize,
    /// What all its processes hold together.
    pub used: usize,
}

/// The process's own group and those above it, as far as they have a limit below `machine` bytes. `root` is the folder
/// that holds `proc` and `sys`.
pub fn limited_groups(root: &Path, machine: usize) -> Vec<Group> {
    let memberships = read_to_string(root.join("proc/self/cgroup")).unwrap_or_default();
    let path_of = |controller: &str| {
        memberships.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
            controllers.split(',').any(|name| name == controller).then_some(Path::new(path))
        })
    };
    // A container may have its own group mounted as the top one. The folders of its path are then missing.
    if let Some(path) = path_of("memory") {
        let top = root.join("sys/fs/cgroup/memory");
        // This limit covers all groups above, so the first that has none ends the search.
        let groups = path.ancestors().filter_map(|path| read_v1(&top.join(path)));
        groups.take_while(|group| group.limit < machine).collect()
    } else {
        let (top, paths) = (root.join("sys/fs/cgroup"), path_of("").into_iter().flat_map(Path::ancestors));
        paths.filter_map(|path| read_v2(&top.join(path))).filter(|group| group.limit < machine).collect()
    }
}

fn read_v1(folder: &Path) -> Option<Group> {
    let stat = read_to_string(folder.join("memory.stat")).ok()?;
    let limit = values(&stat, &["hierarchical_memory_limit"]).next()?;
    Some(Group { limit, used: values(&stat, PINNED_IN_V1).sum() })
}

fn read_v2(folder: &Path) -> Option<Group> {
    // Without a limit, the file says `max`.
    let limit = read_to_string(folder.join("memory.max")).ok()?.trim().parse().ok()?;
    let stat = read_to_string(folder.join("memory.stat")).unwrap_or_default();
    Some(Group { limit, used: values(&stat, PINNED_IN_V2).sum() })
}

fn values(stat: &str, names: &[&str]) -> impl Iterator<Item = usize> {
    let lines = stat.lines().filter_map(|line| line.split_once(' '));
    lines.filter(|(name, _)| names.contains(name)).filter_map(|(_, value)| value.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(memberships: &str, files: &[(&str, &str)]) -> Vec<(usize, usize)> {
        let root = tempfile::tempdir().unwrap();
        let in_groups = files.iter().map(|(path, text)| (format!("sys/fs/cgroup/{path}"), *text));
        for (path, text) in in_groups.chain([("proc/self/cgroup".into(), memberships)]) {
            let path = root.path().join(path);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        limited_groups(root.path(), 10_000).iter().map(|group| (group.limit, group.used)).collect()
    }

    #[test]
    fn version_2_has_a_limit_at_any_level() {
        let files = [
            ("a/b:c/d/memory.max", "max\n"),
            ("a/b:c/memory.max", "500\n"),
            ("a/b:c/memory.stat", "anon 100\nfile 300\nsock 7\nanon_thp 50\n"),
            ("a/memory.max", "20000\n"),
            ("memory.max", "900\n"),
        ];
        assert_eq!(groups("0::/a/b:c/d\n", &files), [(500, 107), (900, 0)]);
        assert_eq!(groups("0::/\n", &files), [(900, 0)]);
    }

    #[test]
    fn version_1_is_found_beside_version_2_and_at_the_top_of_a_mount() {
        let limited = "cache 300\nrss 5\nhierarchical_memory_limit 500\ntotal_rss 100\ntotal_shmem 7\n";
        let unlimited = "hierarchical_memory_limit 9223372036854771712\ntotal_rss 100\n";
        let memberships = "5:cpu:/other\n4:memory:/docker/id\n0::/\n";
        assert_eq!(groups(memberships, &[("memory/memory.stat", limited)]), [(500, 107)]);
        let on_the_host = [("memory/docker/id/memory.stat", limited), ("memory/memory.stat", unlimited)];
        assert_eq!(groups(memberships, &on_the_host), [(500, 107)]);
        assert_eq!(groups(memberships, &[("memory/docker/id/memory.stat", unlimited)]), []);
    }

    #[test]
    fn files_that_are_missing_or_make_no_sense_set_no_limit() {
        assert_eq!(groups("", &[("memory.max", "900\n")]), []);
        assert_eq!(groups("0::/\n", &[("memory.max", "")]), []);
        assert_eq!(groups("4:memory:/\n", &[("memory/memory.stat", "total_rss 1\n")]), []);
    }
}
