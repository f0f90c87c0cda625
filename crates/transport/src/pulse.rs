//! Signs of life that a thread leaves for the watchdog, at the cost of a plain store.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Counts a thread's finished waits on one peer. Only that thread writes it.
#[derive(Clone, Debug, Default)]
pub struct Pulse(Arc<Beats>);

/// On a cache line of its own, so that threads do not slow each other.
#[derive(Debug, Default)]
#[repr(align(64))]
struct Beats {
    /// Odd during a wait.
    count: AtomicU64,
    peer: Option<usize>,
}

impl Pulse {
    pub fn of_peer(rank: usize) -> Self {
        Self(Arc::new(Beats { count: AtomicU64::new(0), peer: Some(rank) }))
    }

    #[inline(always)]
    pub fn begin_wait(&self) {
        self.0.count.store(self.beats() | 1, Relaxed);
    }

    #[inline(always)]
    pub fn end_wait(&self) {
        self.0.count.store((self.beats() | 1) + 1, Relaxed);
    }

    #[inline(always)]
    pub fn beats(&self) -> u64 {
        self.0.count.load(Relaxed)
    }

    pub fn is_waiting(&self) -> bool {
        self.beats() % 2 == 1
    }

    pub fn peer(&self) -> Option<usize> {
        self.0.peer
    }
}
