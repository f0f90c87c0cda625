//! The clock that samples are timed with. All processes of a machine share its zero.

use nix::time::{ClockId, clock_gettime};

/// Nanoseconds since boot.
#[inline]
pub fn now() -> u64 {
    read(ClockId::CLOCK_MONOTONIC)
}

/// The nanoseconds for which the calling thread has had a CPU.
pub fn of_thread() -> u64 {
    read(ClockId::CLOCK_THREAD_CPUTIME_ID)
}

#[inline]
fn read(clock: ClockId) -> u64 {
    let time = clock_gettime(clock).expect("Linux has both clocks");
    time.tv_sec() as u64 * 1_000_000_000 + time.tv_nsec() as u64
}

/// The least difference between two readings: the larger of the clock's cost and its tick.
pub fn precision() -> u64 {
    let tick = |_| {
        let start = now();
        std::iter::repeat_with(now).find(|&later| later > start).unwrap_or(start) - start
    };
    (0..16).map(tick).min().unwrap_or(1)
}

#[inline]
pub fn seconds(nanos: u64) -> f64 {
    nanos as f64 / 1e9
}
