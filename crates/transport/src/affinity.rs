//! Which CPUs a thread runs on, and so where the memory lies that it touches first.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

use crate::{Result, failed, units};

const THIS_THREAD: Pid = Pid::from_raw(0);

/// The calling thread's CPUs. Empty on a machine with more than a `cpu_set_t` holds.
pub fn allowed() -> Vec<usize> {
    let set = sched_getaffinity(THIS_THREAD).unwrap_or_default();
    (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true)).collect()
}

/// Runs `work` on `cpus`, and puts the thread's mask back. With no CPUs it runs where it is.
pub fn on<'a, T>(cpus: impl IntoIterator<Item = &'a usize>, work: impl FnOnce() -> T) -> Result<T> {
    let mut set = CpuSet::new();
    let named: Vec<_> = cpus.into_iter().filter(|&&cpu| set.set(cpu).is_ok()).collect();
    let before = sched_getaffinity(THIS_THREAD).ok();
    let Some(before) = before.filter(|&before| !named.is_empty() && before != set) else {
        return Ok(work());
    };
    sched_setaffinity(THIS_THREAD, &set).map_err(|why| {
        failed!(
            "cannot pin a thread to CPU {}: {why}. The job's CPUs have changed, or pinning is \
             forbidden here; let the launcher bind each rank to one CPU",
            units::some_of(named)
        )
    })?;
    let result = work();
    // The mask was in force a moment ago; if the cpuset has changed since, the kernel has too.
    let _ = sched_setaffinity(THIS_THREAD, &before);
    Ok(result)
}

pub fn numa_node(cpu: usize) -> Option<usize> {
    let mut entries = std::fs::read_dir(format!("/sys/devices/system/cpu/cpu{cpu}")).ok()?;
    entries.find_map(|entry| entry.ok()?.file_name().to_str()?.strip_prefix("node")?.parse().ok())
}
