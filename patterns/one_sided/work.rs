//! Which places of which target each initiator thread works on.

use rankbench::clap::{self, ValueEnum};
use rankbench::kernel::{Access, Offsets, Walk};
use rankbench::memory::{Backing, CACHE_LINE, PAGE};
use rankbench::transport::{Operation, Peer};
use rankbench::{Result, refused, seed, units};

/// What is done to make a write durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Persist {
    None,
    Read,
    Target,
}

/// One combination of the options.
#[derive(Clone)]
pub struct Setup {
    pub operation: Operation,
    pub threads: usize,
    pub targets: usize,
    pub region: Option<usize>,
    pub backing: Backing,
    pub walk: Walk,
    pub persist: Persist,
    pub contention: Option<usize>,
    pub bidirectional: bool,
    pub immediate: bool,
}

/// A setup at one point. Initiator threads are numbered across ranks, and dealt to the targets.
pub struct Work {
    pub setup: Setup,
    pub initiators: usize,
    pub size: usize,
    pub window: usize,
    pub seed: u64,
}

/// The places that one initiator thread works on. Its target can make the same and replay it.
pub struct Slice {
    pub start: usize,
    pub stride: usize,
    pub places: usize,
    pub order: Offsets,
    /// The content key of what the thread writes or reads.
    pub key: u64,
    /// The first byte of timed writes; none until the first mark.
    pub stamp: Option<u8>,
}

impl Slice {
    /// Gives the next window of checked writes other content, so that none can hide a lost one.
    pub fn next_window(&mut self) {
        self.key = seed::derive([self.key]);
    }

    /// A first byte that is not zero, and that the last writes did not have.
    pub fn next_stamp(&mut self, first: u8) -> u8 {
        *self.stamp.insert(self.stamp.unwrap_or(first) % u8::MAX + 1)
    }

    /// The next `count` places, each with its offset in the region.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> impl ExactSizeIterator<Item = (usize, usize)> + '_ {
        let Self { start, stride, .. } = *self;
        self.order.take(count).map(move |place| (place, start + place * stride))
    }
}

impl Work {
    /// Whether a target flushes or checks each window before the next is started.
    pub fn waits_for_target(&self, checking: bool) -> bool {
        self.setup.persist == Persist::Target
            || (checking && self.setup.operation == Operation::Write)
    }

    pub fn initiator(&self, number: usize) -> Peer {
        let Setup { targets, threads, .. } = self.setup;
        Peer {
            rank: targets + number / threads,
            thread: number % threads,
            sends: false,
            receives: false,
        }
    }

    /// The most threads that one target serves.
    pub fn slices(&self) -> usize {
        self.initiators.div_ceil(self.setup.targets)
    }

    /// Places start on cache lines, since an adapter's writes to one line wait for each other.
    pub fn stride(&self) -> usize {
        self.size.max(1).next_multiple_of(CACHE_LINE)
    }

    pub fn region(&self) -> Result<usize> {
        const SCATTERED: usize = 64 << 20;
        let each = |operations: usize, alignment| {
            let bytes = self.stride().saturating_mul(operations).min(1 << 46);
            bytes.next_multiple_of(alignment).saturating_mul(self.slices())
        };
        let (least, natural) = match self.setup.contention {
            Some(words) => (words * CACHE_LINE, words * CACHE_LINE),
            None if self.setup.walk.access == Access::Sequential => {
                (each(1, CACHE_LINE), each(self.window, PAGE))
            }
            None => (each(1, CACHE_LINE), each(self.window, PAGE).max(SCATTERED)),
        };
        match self.setup.region {
            Some(region) if region < least => Err(refused!(
                "a region of {} cannot give each thread room for {}; give --region {least} or more",
                units::bytes(region as u64),
                units::bytes(self.size as u64),
            )),
            region => Ok(region.unwrap_or(natural)),
        }
    }

    pub fn slice(&self, number: usize, region: usize) -> Slice {
        let len = region / self.slices() / CACHE_LINE * CACHE_LINE;
        let (start, places) = match self.setup.contention {
            Some(words) => (0, words),
            None => (number / self.setup.targets * len, len / self.stride()),
        };
        let key = seed::derive([self.seed, number as u64]);
        Slice {
            start,
            stride: self.stride(),
            places,
            order: Offsets::new(self.setup.walk, places, key, self.setup.threads),
            key,
            stamp: None,
        }
    }
}
