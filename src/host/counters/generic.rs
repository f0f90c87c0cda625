//! The event names that perf knows on every CPU, encoded as perf_event_open(2) describes.

use perf_event_open_sys::bindings::{
    PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_RAW, PERF_TYPE_SOFTWARE,
};

use super::perf::Encoding;

// In each table, a name's position is its number.
const HARDWARE: [&[&str]; 10] = [
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];
const SOFTWARE: [&[&str]; 9] = [
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
];
const CACHES: [&[&str]; 7] =
    [&["l1-dcache"], &["l1-icache"], &["llc"], &["dtlb"], &["itlb"], &["branch"], &["node"]];
const CACHE_OPERATIONS: [&[&str]; 3] =
    [&["load", "loads"], &["store", "stores"], &["prefetch", "prefetches"]];

fn number(table: &[&[&str]], name: &str) -> Option<u64> {
    table.iter().position(|names| names.contains(&name)).map(|index| index as u64)
}

fn cache_event(name: &str) -> Option<u64> {
    let missed = name.strip_suffix("-misses");
    let (cache, operation) = missed.unwrap_or(name).rsplit_once('-')?;
    let (cache, operation) = (number(&CACHES, cache)?, number(&CACHE_OPERATIONS, operation)?);
    Some(cache | operation << 8 | u64::from(missed.is_some()) << 16)
}

/// The encoding of a lower-case name such as `cycles`, `llc-load-misses` or `r01c2`.
pub fn encode(name: &str) -> Option<Encoding> {
    let raw = name.strip_prefix('r').and_then(|digits| u64::from_str_radix(digits, 16).ok());
    let candidates = [
        (PERF_TYPE_HARDWARE, number(&HARDWARE, name)),
        (PERF_TYPE_SOFTWARE, number(&SOFTWARE, name)),
        (PERF_TYPE_HW_CACHE, cache_event(name)),
        (PERF_TYPE_RAW, raw),
    ];
    candidates.into_iter().find_map(|(unit_type, config)| {
        Some(Encoding { unit_type, config: [config?, 0, 0, 0], cpu: None })
    })
}

fn is_one_of(encoding: &Encoding, names: [&str; 2]) -> bool {
    names.into_iter().any(|name| encode(name).as_ref() == Some(encoding))
}

/// Clocks count nanoseconds, and include the kernel's time whatever they are told.
pub fn is_clock(encoding: &Encoding) -> bool {
    is_one_of(encoding, ["cpu-clock", "task-clock"])
}

/// Without the kernel's part, these would always read zero.
pub fn happens_only_in_kernel(encoding: &Encoding) -> bool {
    is_one_of(encoding, ["context-switches", "cpu-migrations"])
}
