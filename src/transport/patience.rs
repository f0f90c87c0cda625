//! Yielding the CPU in a polling loop.

use std::cell::Cell;

/// A poll that fails may still have fetched the message, or have yielded inside the library, so
/// yielding after each one would give the CPU away just when there is work.
const POLLS_PER_YIELD: u32 = 8;

#[derive(Default)]
pub(super) struct Patience(Cell<u32>);

impl Patience {
    /// Call after a poll that found nothing.
    #[inline]
    pub fn spend(&self) {
        self.0.set((self.0.get() + 1) % POLLS_PER_YIELD);
        if self.0.get() == 0 {
            std::thread::yield_now();
        }
    }
}
