//! The CPUs that a rank has, and how much of one a thread gets.

use nix::sched::CpuSet;
use nix::sys::resource::{UsageWho, getrusage};
use rankbench_transport::affinity::{allowed, on};
use rankbench_transport::clock;
use serde::{Deserialize, Serialize};

use super::sysfs;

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
