//! Which CPUs a thread runs on.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use super::sysfs;

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The calling thread's CPUs. Empty on a machine with more than a `cpu_set_t` holds.
pub fn allowed() -> Vec<usize> {
    let set = sched_getaffinity(THIS_THREAD).unwrap_or_default();
    (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).collect()
}

/// Runs `work` on `cpus`, and puts the thread's mask back. With no CPUs it runs where it is.
pub fn on<'a, T>(cpus: impl IntoIterator<Item = &'a usize>, work: impl FnOnce() -> T) -> T {
    let mut set = CpuSet::new();
    let named = cpus.into_iter().filter(|&&cpu| set.set(cpu).is_ok()).count();
    let before = sched_getaffinity(THIS_THREAD).ok().filter(|&before| named > 0 && before != set);
    let before = before.filter(|_| sched_setaffinity(THIS_THREAD, &set).is_ok());
    let result = work();
    if let Some(before) = before {
        // The mask was in force a moment ago; if the cpuset has changed since, the kernel has too.
        let _ = sched_setaffinity(THIS_THREAD, &before);
    }
    result
}

/// The CPUs that the launcher could have given this process, and how many its quota pays for.
pub fn obtainable() -> (Vec<usize>, usize) {
    let all: Vec<_> = (0..CpuSet::count()).collect();
    on(&all, || (allowed(), std::thread::available_parallelism().map_or(usize::MAX, usize::from)))
}

/// Which of its core's hardware threads `cpu` is.
pub fn place_in_core(cpu: usize) -> usize {
    let siblings =
        sysfs::text(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    let siblings = siblings.and_then(|list| sysfs::list(&list)).unwrap_or_default();
    siblings.iter().position(|&sibling| sibling == cpu).unwrap_or(0)
}

#[cfg(feature = "verbs")]
pub fn numa_node(cpu: usize) -> Option<usize> {
    let entries = sysfs::entries(format!("/sys/devices/system/cpu/cpu{cpu}"));
    entries.iter().find_map(|name| name.strip_prefix("node")?.parse().ok())
}
