//! The machine's identity, memory and cache.

use std::path::Path;

use super::sysfs;
use crate::options;

pub fn host_name() -> String {
    nix::unistd::gethostname().map_or("unknown".into(), |name| name.to_string_lossy().into())
}

/// The same for processes that share CPUs, memory and a clock, whatever their hosts are called.
pub fn identity() -> String {
    let boot = sysfs::text("/proc/sys/kernel/random/boot_id").unwrap_or_else(host_name);
    boot + &sysfs::text("/proc/self/timens_offsets").unwrap_or_default()
}

/// The bytes that can be allocated without swapping or being killed.
pub fn available_memory() -> u64 {
    let meminfo = sysfs::text("/proc/meminfo").unwrap_or_default();
    let free = sysfs::field(&meminfo, "MemAvailable").and_then(|text| options::size(text).ok());
    let groups = sysfs::text("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("/sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => return None,
        };
        let limit = |group: &Path| sysfs::value(Path::new(root).join(group).join(file));
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(limit).min()
    });
    limits.chain(free).min().unwrap_or(u64::MAX)
}

/// The size of the largest cache. Where the kernel does not say, that of a large server's.
pub fn last_level_cache() -> usize {
    let folder = Path::new("/sys/devices/system/cpu/cpu0/cache");
    let size = |name: &String| options::size(&sysfs::text(folder.join(name).join("size"))?).ok();
    sysfs::entries(folder).iter().filter_map(size).max().unwrap_or(64 << 20) as usize
}
