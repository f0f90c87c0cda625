//! What a polling loop does when it finds nothing: it yields the CPU, or gives up.

use std::cell::Cell;

/// A poll that fails may still have fetched the message, or have yielded inside the library, so
/// yielding after each one would give the CPU away just when there is work.
const POLLS_PER_YIELD: u32 = 8;
/// Reading the clock at each poll would show in the latency.
const POLLS_PER_LOOK: u32 = 256;

#[derive(Default)]
pub(crate) struct Backoff(Cell<u32>);

impl Backoff {
    #[inline]
    pub fn yield_now_and_then(&self) {
        self.0.set((self.0.get() + 1) % POLLS_PER_YIELD);
        if self.0.get() == 0 {
            std::thread::yield_now();
        }
    }
}

/// How long a link has made no progress.
#[derive(Default)]
pub(crate) struct Silence {
    polls: Cell<u32>,
    /// The link's beats, and when they were first seen.
    since: Cell<Option<(u64, u64)>>,
}

impl Silence {
    /// Call after a poll that found nothing. Now and then it gives the nanoseconds so far.
    pub fn length(&self, beats: u64, now: impl FnOnce() -> u64) -> Option<u64> {
        self.polls.set((self.polls.get() + 1) % POLLS_PER_LOOK);
        let now = (self.polls.get() == 0).then(now)?;
        let (_, start) =
            self.since.get().filter(|&(seen, _)| seen == beats).unwrap_or((beats, now));
        self.since.set(Some((beats, start)));
        Some(now - start)
    }
}
