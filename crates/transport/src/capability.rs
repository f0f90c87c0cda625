//! What an endpoint can do: a trait for each capability, with the contract that every transport
//! keeps. `tests/support/conformance.rs` holds them to it.
//!
//! A request beyond what the wiring declared is an error. Once a call has failed, the endpoint is
//! good only for dropping. With [`Wiring::timeout`](crate::Wiring::timeout), a wait for messages
//! or signals that makes no progress ends in [`Error::Link`](crate::Error::Link).

use crate::memory::Domains;
use crate::{Call, Landing, Ledger, Link, Result, Span, clock, refused};

/// What a pattern may need of a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capability {
    Messaging,
    /// Receives that choose messages by source and tag.
    Matching,
    RemoteMemory,
    /// Writes that are also signals to their target.
    Immediates,
    /// Compare-and-swap and fetch-and-add on remote memory.
    Atomics,
    Gather,
    Collectives,
    Registration,
}

impl std::fmt::Display for Capability {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Messaging => "messages",
            Self::Matching => "matching",
            Self::RemoteMemory => "remote memory",
            Self::Immediates => "writes with immediate data",
            Self::Atomics => "atomic operations",
            Self::Gather => "gather lists",
            Self::Collectives => "collectives",
            Self::Registration => "memory registration",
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
/// At most a window of messages can be posted in each direction of a link between reaps. A send
/// that is complete has freed its buffer, but may not have arrived; only a signal says that.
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

    /// The same for the link's sends and expected signals alone.
    fn try_reap_sends(&mut self, link: Link) -> Result<bool>;

    /// The same for its receives alone.
    fn try_reap_receives(&mut self, link: Link) -> Result<bool>;

    /// Receives a message of unknown size that matches `link` as [`Dynamic`](crate::Dynamic) says.
    /// Without `wait`, gives none if there is none yet; the kernel must then ask again until it comes.
    fn receive_unsized(&mut self, link: Link, wait: bool) -> Result<Option<Arrival>>;

    /// Receives `count` such messages, in a rank that has no other link.
    #[inline(always)]
    fn drain_unsized(&mut self, count: usize, wait: bool) -> Result<()> {
        drain_singly(self, count, wait)
    }

    /// Call after a round of polls found nothing: on a crowded machine it lets others run.
    fn relax(&self);
}

#[inline(always)]
pub(crate) fn drain_singly(
    port: &mut (impl Messaging + ?Sized),
    count: usize,
    wait: bool,
) -> Result<()> {
    for _ in 0..count {
        while port.receive_unsized(0, wait)?.is_none() {
            port.relax();
        }
    }
    Ok(())
}

/// One thread's end of its links. Every transport has messages; the rest is asked for at run time.
pub trait Endpoint: Messaging + 'static {
    /// The endpoint's buffers and counts.
    fn ledger(&mut self) -> &mut Ledger;

    fn remote_memory(&mut self) -> Result<&mut impl RemoteMemory> {
        lacks(Capability::RemoteMemory)
    }

    fn gather(&mut self) -> Result<&mut impl Gather> {
        lacks(Capability::Gather)
    }

    fn collectives(&mut self) -> Result<&mut impl Collectives> {
        lacks(Capability::Collectives)
    }

    /// The devices that this endpoint's memory is registered with.
    fn domains(&self) -> Domains {
        Domains::none()
    }

    /// Nanoseconds on the clock that samples are timed with.
    #[inline(always)]
    fn now(&self) -> u64 {
        clock::now()
    }

    /// The buffers that whole messages land in; none if they are not kept.
    fn landing_buffers(&mut self) -> Vec<Landing<'_>>;

    /// Serves peers. A thread that waits for something else must call it, or their sends may not end.
    fn progress(&mut self) {}

    /// The library's own running counts, if they were asked for.
    fn library_counts(&self) -> Vec<(&'static str, u64)> {
        vec![]
    }

    /// Orders this rank's own access to the region that it exposes with its peers' access.
    fn synchronise(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether a message has come that nobody asked for. The peers must still be connected.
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
pub struct Request {
    pub offset: usize,
    pub expected: u64,
}

/// Operations of the wiring's size on the region of the peer at link 0, in a sliding window.
///
/// Each takes the next of the ledger's operation slots as its local side; an atomic leaves the old
/// value at its start. They are reaped in the order of posting, and have then taken effect.
pub trait RemoteMemory {
    /// The region's size, as its owner told it.
    fn region_len(&self) -> usize;

    /// Whether atomics that are in flight together take effect in the order of posting.
    fn keeps_order(&self) -> bool {
        true
    }

    /// How many requests to post now, at the most; none if it is time to reap.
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

/// Messages on link 0 that the transport assembles from records in the ledger's source region.
pub trait Gather {
    /// Adds a message to those that the next post sends.
    fn describe(&mut self, records: &[Span]) -> Result<()>;

    /// Starts them as sends, which [`Messaging::reap`] waits for.
    fn post_described(&mut self) -> Result<()>;
}

/// Calls that the first thread of every rank in the group makes, in one order and with one block
/// size. They work on the ledger's scratch bytes, of which [`Call::scratch`] says how many.
pub trait Collectives {
    /// What this rank gives to such a call, and what it gets.
    fn buffers(&mut self, call: Call, block: usize) -> Result<(&mut [u8], &mut [u8])>;

    /// Returns when this rank's part is done.
    fn call(&mut self, call: Call, block: usize) -> Result<()>;

    /// The same, giving the nanoseconds of the library's call and nothing else.
    fn timed_call(&mut self, call: Call, block: usize) -> Result<u64>;
}

/// Stands for a capability that a transport does not have.
pub(crate) enum Absent {}

#[cold]
pub(crate) fn lacks<'a>(capability: Capability) -> Result<&'a mut Absent> {
    Err(refused!("this transport lacks {capability}; use another --transport"))
}

impl RemoteMemory for Absent {
    fn region_len(&self) -> usize {
        match *self {}
    }

    fn room(&self) -> usize {
        match *self {}
    }

    fn post_operations(&mut self, _: Operation, _: impl Sized, _: bool) -> Result<()> {
        match *self {}
    }

    fn reap_operations(&mut self) -> Result<usize> {
        match *self {}
    }
}

impl Gather for Absent {
    fn describe(&mut self, _: &[Span]) -> Result<()> {
        match *self {}
    }

    fn post_described(&mut self) -> Result<()> {
        match *self {}
    }
}

impl Collectives for Absent {
    fn buffers(&mut self, _: Call, _: usize) -> Result<(&mut [u8], &mut [u8])> {
        match *self {}
    }

    fn call(&mut self, _: Call, _: usize) -> Result<()> {
        match *self {}
    }

    fn timed_call(&mut self, _: Call, _: usize) -> Result<u64> {
        match *self {}
    }
}
