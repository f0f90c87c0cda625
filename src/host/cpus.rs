//! Which CPUs a thread runs on.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::sys::resource::{UsageWho, getrusage};
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use super::{clock, sysfs};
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

/// The CPUs that the launcher could have given this process, and how many its quota pays for.
pub fn obtainable() -> (Vec<usize>, usize) {
    let look = || (allowed(), std::thread::available_parallelism().map_or(usize::MAX, usize::from));
    on(&Vec::from_iter(0..CpuSet::count()), look).unwrap_or_else(|_| look())
}

/// The first hardware thread of `cpu`'s core.
pub fn core(cpu: usize) -> usize {
    let siblings =
        sysfs::text(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    siblings.and_then(|list| sysfs::list(&list)?.into_iter().min()).unwrap_or(cpu)
}

/// How much of its CPU a thread has had.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Usage {
    pub involuntary_switches: u64,
    running_nanos: u64,
    nanos: u64,
}

impl Usage {
    /// The calling thread's so far.
    pub fn now() -> Self {
        let usage = getrusage(UsageWho::RUSAGE_THREAD);
        let switches = usage.map_or(0, |usage| usage.involuntary_context_switches());
        let (running_nanos, nanos) = (clock::of_thread(), clock::now());
        Self { involuntary_switches: switches as u64, running_nanos, nanos }
    }

    /// The calling thread's since this was taken.
    pub fn elapsed(self) -> Self {
        let now = Self::now();
        Self {
            involuntary_switches: now.involuntary_switches - self.involuntary_switches,
            running_nanos: now.running_nanos - self.running_nanos,
            nanos: now.nanos - self.nanos,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.involuntary_switches += other.involuntary_switches;
        self.running_nanos += other.running_nanos;
        self.nanos += other.nanos;
    }

    /// Whether another job kept taking the CPU. The kernel's own work switches too, but briefly.
    pub fn was_shared(self) -> bool {
        const FEWEST_A_SECOND: f64 = 10.0;
        let fewest = (FEWEST_A_SECOND * clock::seconds(self.nanos)).max(2.0);
        self.involuntary_switches as f64 >= fewest && self.running_nanos < self.nanos / 10 * 9
    }
}

#[cfg(feature = "verbs")]
pub fn numa_node(cpu: usize) -> Option<usize> {
    let entries = sysfs::entries(format!("/sys/devices/system/cpu/cpu{cpu}"));
    entries.iter().find_map(|name| name.strip_prefix("node")?.parse().ok())
}
