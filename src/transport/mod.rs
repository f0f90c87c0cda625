//! What a transport can do, as small traits, and the transports themselves.
//!
//! A [`Transport`] lives as long as the run. For each visit to a point it turns a [`Wiring`] into
//! one endpoint per thread. Endpoints own their buffers, so kernels speak of links and lengths.

mod arena;
pub(crate) mod content;
mod layout;
mod ledger;
mod list;
pub(crate) mod mpi;
mod patience;
mod psm2;
mod pulse;
mod tagged;
mod tally;
#[cfg(feature = "verbs")]
mod verbs;
mod wiring;

pub(crate) use ledger::Ledger;
pub(crate) use list::{AnyEndpoint, TRANSPORTS, with_memory, with_messaging};
pub(crate) use pulse::Pulse;
pub(crate) use tally::Tally;
pub use wiring::{Communicator, Dynamic, Matching, Peer, Strategy};
pub(crate) use wiring::{Gathering, Lending, Wiring};

use crate::Result;
use crate::memory::{Domains, Exposed};
use crate::record::Params;
use mpi::Control;

/// A thread's peer, as its index in the thread's list of [`Peer`]s.
pub type Link = usize;

/// What a pattern may need of a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    Messaging,
    /// Receives that choose messages by source and tag.
    Matching,
    RemoteMemory,
    Gather,
    Collectives,
    Registration,
    /// Several requests in one call to the adapter.
    PostLists,
    /// Threads share the library, which then needs `MPI_THREAD_MULTIPLE`, and has communicators.
    Communicators,
}

impl std::fmt::Display for Capability {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Messaging => "messages",
            Self::Matching => "matching",
            Self::RemoteMemory => "remote memory",
            Self::Gather => "gather lists",
            Self::Collectives => "collectives",
            Self::Registration => "memory registration",
            Self::PostLists => "post lists",
            Self::Communicators => "communicators",
        })
    }
}

/// A message whose size was not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    /// Where it came from. With a wildcard, that may be a link of another thread: those follow
    /// this thread's own, in the order of the threads, wrapping around.
    pub link: Link,
    pub len: usize,
}

/// Messages between threads, in order on each link, shaped like a queue: post, then reap.
///
/// At most a window of messages can be posted in each direction of a link between reaps.
pub trait Messaging: Send {
    /// Sends one message and returns when its buffer is free.
    fn send(&mut self, link: Link, len: usize) -> Result<()>;

    /// Waits for one message of `len` bytes.
    fn receive(&mut self, link: Link, len: usize) -> Result<()>;

    /// Waits for one message of `len` bytes, and answers with another at once.
    #[inline(always)]
    fn echo(&mut self, link: Link, len: usize) -> Result<()> {
        self.receive(link, len)?;
        self.send(link, len)
    }

    /// Starts `count` sends, asking `len` for the length of each.
    fn post_sends(&mut self, link: Link, count: usize, len: impl FnMut() -> usize) -> Result<()>;

    /// Starts `count` receives of `len` bytes.
    fn post_receives(&mut self, link: Link, count: usize, len: usize) -> Result<()>;

    /// Sends a signal that is not counted as a message.
    fn acknowledge(&mut self, link: Link) -> Result<()>;

    /// Makes the next reap wait for the peer's signal too.
    fn expect_acknowledgement(&mut self, link: Link) -> Result<()>;

    /// Waits for everything posted on the link.
    fn reap(&mut self, link: Link) -> Result<()>;

    /// Like [`reap`](Self::reap), but says false instead of waiting.
    fn try_reap(&mut self, link: Link) -> Result<bool>;

    /// Receives a message of unknown size that matches `link` as the part's [`Dynamic`] says.
    /// Without `wait`, gives none if there is none yet; the kernel must then ask again until it comes.
    fn receive_unsized(&mut self, link: Link, wait: bool) -> Result<Option<Arrival>>;

    /// Call after a round of polls found nothing: on a crowded machine it lets others run.
    fn relax(&self);
}

/// What the harness needs of an endpoint besides.
pub(crate) trait Endpoint: Messaging + 'static {
    fn ledger(&mut self) -> &mut Ledger;

    /// Like [`Messaging::try_reap`], for the link's sends alone.
    fn try_reap_sends(&mut self, link: Link) -> Result<bool>;

    /// The same for its receives.
    fn try_reap_receives(&mut self, link: Link) -> Result<bool>;

    /// The buffers that whole messages land in; none if they are not kept. No peer may be sending.
    fn landing_buffers(&mut self) -> Vec<&mut [u8]>;

    /// Serves peers while this thread waits for something else.
    fn progress(&mut self) {}

    /// The library's own running counts, if they were asked for.
    fn library_counts(&self) -> Vec<(&'static str, u64)> {
        vec![]
    }

    /// Orders this rank's own access to the region that it lends with its peers' access.
    fn synchronise(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether a message has come that nobody asked for.
    fn has_stray_message(&mut self) -> Result<bool>;
}

/// A one-sided operation. Atomics work on 8 bytes and add one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Write,
    Read,
    CompareSwap,
    FetchAdd,
}

impl Operation {
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::CompareSwap | Self::FetchAdd)
    }
}

/// Where an operation goes, and what a compare-and-swap expects there.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Request {
    pub offset: usize,
    pub expected: u64,
}

/// Operations on the region of the peer at link 0, in a sliding window. Each takes the next of
/// the ledger's operation slots as its local side; an atomic leaves the old value at its start.
pub(crate) trait RemoteMemory: Endpoint {
    /// The region's size, as its owner told it.
    fn region_len(&self) -> usize;

    /// How many requests to post now; none if it is time to reap.
    fn room(&self) -> usize;

    /// With `last`, the caller will wait for all of them.
    fn post_operations(
        &mut self,
        operation: Operation,
        requests: impl ExactSizeIterator<Item = Request>,
        last: bool,
    ) -> Result<()>;

    /// Waits until more operations have completed, and says how many.
    fn reap_operations(&mut self) -> Result<usize>;
}

/// A record in the ledger's source region.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub offset: usize,
    pub len: usize,
}

/// Messages on link 0 that the transport assembles from scattered records.
pub(crate) trait Gather: Endpoint {
    /// Adds a message to those that the next post sends.
    fn describe(&mut self, records: &[Span]) -> Result<()>;

    fn post_described(&mut self) -> Result<()>;
}

/// A rank's endpoints for one visit.
pub(crate) struct Connected {
    pub endpoints: Vec<AnyEndpoint>,
    /// The memory that this rank lends to its peers.
    pub region: Option<Exposed>,
    pub domains: Domains,
    /// What the transport chose, for the record.
    pub resolved: Params,
}

/// A transport on one rank.
pub(crate) trait Transport {
    /// Refuses, before anything is measured, what this rank's devices cannot do.
    fn admit(&self, _wiring: &Wiring) -> Result<()> {
        Ok(())
    }

    /// The memory that connecting takes.
    fn footprint(&self, wiring: &Wiring) -> u64 {
        wiring.footprint()
    }

    /// The widest window that is worth trying when none was asked for.
    fn widest_window(&self) -> usize {
        usize::MAX
    }

    /// The part of the footprint that the library puts in `/dev/shm` if ranks share the host.
    fn shared_footprint(&self, _wiring: &Wiring) -> u64 {
        0
    }

    /// Every rank calls this, and all get the same error.
    fn connect(&mut self, control: &Control, wiring: &Wiring) -> Result<Connected>;
}

/// A transport's entry in the list.
pub(crate) struct Kind {
    pub name: &'static str,
    pub capabilities: &'static [Capability],
    /// Refuses what the transport cannot do on any device.
    pub admit: fn(&Wiring) -> Result<()>,
    /// Adds the transport's own options to a pattern's.
    pub options: fn(clap::Command) -> clap::Command,
    /// Runs before MPI starts, while the process has one thread.
    pub prepare: fn(),
    /// Removes what the library would leave behind, when the process ends without unwinding.
    pub abandon: fn(),
    pub start: fn(&clap::ArgMatches) -> Result<Box<dyn Transport>>,
}

impl Kind {
    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }
}
