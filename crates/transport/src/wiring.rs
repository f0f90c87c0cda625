//! What one rank asks of a transport. Ranks are numbered within the group that connects.

use std::sync::Arc;
use std::time::Duration;

use clap::ValueEnum;
use itertools::Itertools;
use serde::de::DeserializeOwned;

use crate::memory::Backing;
use crate::options::Params;

/// A thread's peer, as its index in the thread's list of [`Peer`]s.
pub type Link = usize;

/// The other end of a link. That thread must list this one, with the directions reversed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Peer {
    pub rank: usize,
    pub thread: usize,
    /// Whether messages go to the peer. Acknowledgements can go either way.
    pub sends: bool,
    /// Whether messages come from the peer.
    pub receives: bool,
}

impl Peer {
    pub fn to(rank: usize, thread: usize) -> Self {
        Self { rank, thread, sends: true, receives: false }
    }

    pub fn from(rank: usize, thread: usize) -> Self {
        Self { rank, thread, sends: false, receives: true }
    }

    pub fn with(rank: usize, thread: usize) -> Self {
        Self { rank, thread, sends: true, receives: true }
    }
}

/// Which messages a receive of unknown size may take.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Matching {
    Any,
    Source,
    Tag,
    Exact,
}

impl Matching {
    pub(crate) fn fixes_source(self) -> bool {
        matches!(self, Self::Source | Self::Exact)
    }

    pub(crate) fn fixes_tag(self) -> bool {
        matches!(self, Self::Tag | Self::Exact)
    }
}

/// How a receiver copes with not knowing the size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Strategy {
    Mprobe,
    Locked,
    Bounded,
}

/// How messages of unknown size travel. Both ends must give the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dynamic {
    pub matching: Matching,
    pub strategy: Strategy,
    /// The size of the fixed buffer of [`Strategy::Bounded`].
    pub bound: usize,
}

/// One-sided access. Every rank of the group gives it, with or without a region of its own.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Exposure {
    pub region: Option<usize>,
    pub backing: Backing,
    pub atomics: bool,
    /// Follow each signalled batch with a small read.
    pub read_back: bool,
    /// Each write also reaches the target as a signal. It needs
    /// [`Capability::Immediates`](crate::Capability::Immediates).
    pub immediate: bool,
}

/// Messages made of records in a large region, which all threads share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gathering {
    pub region: usize,
    /// The length of a gather list; none if the records are copied.
    pub records: Option<usize>,
}

/// Endpoints that were made for one wiring serve any that is equal.
#[derive(Clone, Default, PartialEq)]
pub struct Wiring {
    /// Each thread's links.
    pub threads: Vec<Vec<Peer>>,
    /// Each thread's CPU; empty if threads are not pinned.
    pub cpus: Vec<usize>,
    /// How many threads the lower ranks on this host have.
    pub first_on_host: usize,
    /// An index into the transport's adapters, in place of its own choice.
    pub adapter: Option<usize>,
    /// The largest message.
    pub size: usize,
    pub window: usize,
    /// Whether each slot of a window has a buffer of its own.
    pub rotate: bool,
    /// Where the buffers come from: the heap or huge pages, the same throughout a step.
    pub backing: Backing,
    /// Bytes for the kernel's own use, in each thread.
    pub scratch: usize,
    /// Bytes that the kernel or the library allocates itself.
    pub private: usize,
    pub dynamic: Option<Dynamic>,
    pub exposure: Option<Exposure>,
    pub gathering: Option<Gathering>,
    /// Whether messages will be filled and checked.
    pub checking: bool,
    /// The values of the transport's own options.
    pub settings: Params,
    /// How long a link may make no progress before waiting for it fails. Waits then poll.
    pub timeout: Option<Duration>,
    /// Whether waits must let other threads have the CPU. They then poll too.
    pub yielding: bool,
    /// Whether the endpoints will be kept beside others, and so need memory of their own.
    pub is_kept: bool,
    /// This rank, and the job's number for each rank of the group; empty if those are the same.
    pub rank: usize,
    pub members: Arc<[usize]>,
}

impl Wiring {
    pub fn job_rank(&self, rank: usize) -> usize {
        self.members.get(rank).copied().unwrap_or(rank)
    }

    pub(crate) fn setting<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        T::deserialize(self.settings.get(name)?).ok()
    }

    /// Every link of the rank, with its thread.
    pub fn links(&self) -> impl Iterator<Item = (usize, Peer)> + Clone + '_ {
        let threads = self.threads.iter().enumerate();
        threads.flat_map(|(thread, peers)| peers.iter().map(move |&peer| (thread, peer)))
    }

    /// Where `thread`'s links start in [`links`](Self::links).
    pub fn first_link(&self, thread: usize) -> usize {
        self.threads[..thread].iter().map(Vec::len).sum()
    }

    /// `thread`'s own links and then, if a wildcard may take their messages, the other threads'.
    pub fn reachable_links(&self, thread: usize) -> Vec<(usize, Peer)> {
        let count =
            if self.dynamic.is_some() { self.links().count() } else { self.threads[thread].len() };
        self.links().cycle().skip(self.first_link(thread)).take(count).collect()
    }

    pub fn peer_ranks(&self) -> Vec<usize> {
        self.links().map(|(_, peer)| peer.rank).sorted().dedup().collect()
    }

    /// The size above which a message does not fit the receiver's fixed buffer, if any can.
    pub fn exceeded_bound(&self) -> Option<usize> {
        let bounded = self.dynamic.filter(|dynamic| dynamic.strategy == Strategy::Bounded);
        bounded.map(|dynamic| dynamic.bound).filter(|&bound| self.size > bound)
    }

    /// Refuses a size above `whose` limit.
    pub fn fits(&self, whose: &str, limit: u64) -> crate::Result<()> {
        if self.size as u64 > limit {
            let size = crate::units::bytes(self.size as u64);
            return Err(crate::refused!(
                "{size} is beyond {whose} limit of {limit} bytes in a message; give smaller --sizes"
            ));
        }
        Ok(())
    }

    /// The bytes of regions that take ordinary memory.
    pub fn regions(&self) -> u64 {
        let exposed = self.exposure.as_ref().filter(|exposure| exposure.backing == Backing::Heap);
        let exposed = exposed.and_then(|exposure| exposure.region).unwrap_or(0);
        let gathered = self.gathering.map_or(0, |gathering| gathering.region);
        exposed.saturating_add(gathered).saturating_add(self.private) as u64
    }
}
