//! How much a point does at a time.

use super::balance::Balance;

const DEFAULT_WINDOW: usize = 64;

/// What has been chosen for a point, or for one pairing.
#[derive(Default)]
pub(super) struct Pace {
    pub window: usize,
    /// Iterations in a sample; zero until it has been chosen.
    pub batch: u64,
    pub warm_up: u64,
    pub iteration_seconds: f64,
    /// The seconds that a sample should take at least.
    pub target: f64,
    /// What a reading of the slowest clock takes.
    pub clock_seconds: f64,
    /// The iterations in which each of a rank's buffers is used once.
    pub buffers: u64,
    pub balance: Balance,
}

fn fitting_window(bytes: usize, message: usize, fewest: usize) -> usize {
    1 << (bytes / message.max(1)).clamp(fewest, DEFAULT_WINDOW).ilog2()
}

/// The window to start from, which is short even on a slow link.
pub(super) fn first_window(message: usize) -> usize {
    fitting_window(256 << 10, message, 1)
}

/// The widest window that is chosen without a trial: at most 32 MiB, if that is two messages.
pub(super) fn default_window(message: usize) -> usize {
    fitting_window(32 << 20, message, if message > 256 << 20 { 1 } else { 2 })
}
