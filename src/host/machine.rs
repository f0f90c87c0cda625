//! The machine's identity, memory and cache.

use std::path::Path;

use super::sysfs;
use crate::options;

pub fn host_name() -> String {
    nix::unistd::gethostname().map_or("unknown".into(), |name| name.to_string_lossy().into())
}

/// The same for processes under one kernel.
pub fn boot_id() -> String {
    sysfs::text("/proc/sys/kernel/random/boot_id").unwrap_or_else(host_name)
}

/// The same for processes that share CPUs, memory and a clock, whatever their hosts are called.
pub fn identity() -> String {
    boot_id() + &sysfs::text("/proc/self/timens_offsets").unwrap_or_default()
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

/// The free bytes of `/dev/shm`, which is small in a container. A store beyond them raises SIGBUS.
pub fn shared_memory() -> u64 {
    let folder = nix::sys::statvfs::statvfs("/dev/shm").ok();
    // A tmpfs without a limit has no blocks.
    let limited = folder.filter(|it| it.blocks() > 0);
    limited.map_or(u64::MAX, |it| it.blocks_available().saturating_mul(it.fragment_size()))
}

/// Keeps freed memory in the heap. Some collectives allocate in every call, and whether glibc
/// gives that back each time, to be faulted in again, would depend on what we allocated before.
/// A user who has tuned the heap wants to see the effect.
pub fn steady_the_heap() {
    let is_tuned = ["MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_"]
        .into_iter()
        .any(|name| std::env::var_os(name).is_some());
    if is_tuned || std::env::var("GLIBC_TUNABLES").is_ok_and(|all| all.contains("glibc.malloc.")) {
        return;
    }
    #[cfg(target_env = "gnu")]
    // SAFETY: these only set thresholds; the first is the largest that glibc would reach itself.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}

/// The size of the largest cache. Where the kernel does not say, that of a large server's.
pub fn last_level_cache() -> usize {
    let folder = Path::new("/sys/devices/system/cpu/cpu0/cache");
    let size = |name: &String| options::size(&sysfs::text(folder.join(name).join("size"))?).ok();
    sysfs::entries(folder).iter().filter_map(size).max().unwrap_or(64 << 20) as usize
}
