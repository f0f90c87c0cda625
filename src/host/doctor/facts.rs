//! What one rank sees of its host and of its own limits.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::rdma::{self, Device};
use crate::host::counters::units;
use crate::host::sysfs;

// From capabilities(7).
const CAP_IPC_LOCK: u32 = 14;
const CAP_SYS_ADMIN: u32 = 21;
const CAP_PERFMON: u32 = 38;

/// One rank's view. Gathering it changes nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Facts {
    pub(super) host: String,
    pub(super) mpi: String,
    pub(super) kernel: Option<String>,
    pub(super) cpu_model: Option<String>,
    pub(super) online_cpus: usize,
    pub(super) allowed_cpus: Vec<usize>,
    pub(super) clock_source: Option<String>,
    /// Of all online CPUs.
    pub(super) governors: BTreeSet<String>,
    /// None where there is no limit, or the process is exempt from it.
    pub(super) lockable_bytes: Option<u64>,
    pub(super) huge_pages: Vec<HugePages>,
    pub(super) perf: Perf,
    pub(super) devices: Vec<Device>,
    /// Each with its interface.
    pub(super) addresses: Vec<(String, std::net::Ipv4Addr)>,
    pub(super) psm2_library: bool,
    pub(super) psm2_adapters: usize,
}

/// The reserved pages of one size.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct HugePages {
    pub size: u64,
    pub reserved: u64,
    pub free: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Perf {
    /// None in a kernel without perf events.
    pub paranoid: Option<i32>,
    pub privileged: bool,
    pub core_counters: bool,
    pub uncore_counters: bool,
}

impl Facts {
    /// Looks at this process and its host. Call it before pinning any thread.
    pub fn gather(host: &str, mpi_library: &str) -> Self {
        let mut facts = Self { host: host.into(), ..Self::under(Path::new("/"), mpi_library) };
        facts.addresses = crate::host::names::addresses();
        facts.psm2_library = crate::transport::inventory::psm2_loads();
        #[cfg(feature = "verbs")]
        facts.devices.iter_mut().for_each(rdma::ask_verbs);
        facts
    }

    /// What the files under `root` tell.
    pub(super) fn under(root: &Path, mpi_library: &str) -> Self {
        let text = |path: &str| sysfs::text(root.join(path));
        let status = text("proc/self/status").unwrap_or_default();
        let cpus = |list: Option<&str>| list.and_then(sysfs::list).unwrap_or_default();
        let online = cpus(text("sys/devices/system/cpu/online").as_deref());
        let mut allowed_cpus = cpus(sysfs::field(&status, "Cpus_allowed_list"));
        allowed_cpus.retain(|cpu| online.binary_search(cpu).is_ok());
        let governor =
            |cpu| text(&format!("sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_governor"));
        let capabilities = capabilities(root, &status);
        let may = |capability: u32| capabilities >> capability & 1 == 1;
        let cpuinfo = text("proc/cpuinfo").unwrap_or_default();
        let is_adapter =
            |name: &&String| name.starts_with("hfi1_") && name[5..].parse::<u32>().is_ok();
        // MPICH's version runs to many lines.
        let mpi = mpi_library.lines().next().unwrap_or_default().trim_end_matches('\0');
        Self {
            host: text("proc/sys/kernel/hostname").unwrap_or_else(|| "unknown".into()),
            mpi: mpi.split_whitespace().collect::<Vec<_>>().join(" "),
            kernel: text("proc/sys/kernel/osrelease"),
            cpu_model: sysfs::field(&cpuinfo, "model name").map(String::from),
            online_cpus: online.len(),
            allowed_cpus,
            clock_source: text("sys/devices/system/clocksource/clocksource0/current_clocksource"),
            governors: online.iter().filter_map(governor).collect(),
            lockable_bytes: locked_memory_limit(root).filter(|_| !may(CAP_IPC_LOCK)),
            huge_pages: huge_pages(root),
            perf: perf(root, may(CAP_PERFMON) || may(CAP_SYS_ADMIN)),
            devices: rdma::devices(root),
            addresses: vec![],
            psm2_library: false,
            psm2_adapters: sysfs::entries(root.join("dev")).iter().filter(is_adapter).count(),
        }
    }

    pub(super) fn is_bound(&self) -> bool {
        self.allowed_cpus.len() < self.online_cpus
    }
}

/// Root in a user namespace has capabilities that lift none of the host's limits.
fn capabilities(root: &Path, status: &str) -> u64 {
    let users = sysfs::text(root.join("proc/self/uid_map"));
    let confined = users.is_some_and(|map| !map.ends_with(&u32::MAX.to_string()));
    let mask = sysfs::field(status, "CapEff").filter(|_| !confined);
    mask.and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
}

fn locked_memory_limit(root: &Path) -> Option<u64> {
    let limits = sysfs::text(root.join("proc/self/limits"))?;
    let line = limits.lines().find_map(|line| line.strip_prefix("Max locked memory"))?;
    line.split_whitespace().next()?.parse().ok()
}

fn huge_pages(root: &Path) -> Vec<HugePages> {
    let folder = root.join("sys/kernel/mm/hugepages");
    let pool = |name: &String| {
        let kib: u64 = name.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
        let count = |file| sysfs::value(folder.join(name).join(file));
        let (reserved, free) = (count("nr_hugepages")?, count("free_hugepages")?);
        (reserved > 0).then_some(HugePages { size: kib << 10, reserved, free })
    };
    sysfs::entries(&folder).iter().filter_map(pool).collect()
}

fn perf(root: &Path, privileged: bool) -> Perf {
    let units = units::names(root);
    let any = |starts: &[&str]| {
        units.iter().any(|unit| starts.iter().any(|start| unit.starts_with(start)))
    };
    Perf {
        paranoid: sysfs::value(root.join("proc/sys/kernel/perf_event_paranoid")),
        privileged,
        core_counters: any(&["cpu", "armv"]),
        uncore_counters: any(&["uncore_", "amd_umc", "amd_df", "arm_cmn"]),
    }
}
