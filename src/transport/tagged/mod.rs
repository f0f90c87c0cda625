//! Messaging over any library that matches messages by source and tag: MPI and PSM2.

mod dynamic;
mod library;

use std::sync::{Arc, Mutex};

use itertools::Itertools;
pub(crate) use library::{Channel, Tagged};

use super::{Arrival, Endpoint, Ledger, Link, Matching, Messaging, Peer, Strategy, Wiring};
use crate::Result;
use crate::options::MAX_THREADS;

/// A link's envelopes, and its posted requests.
pub(super) struct Route<L: Tagged> {
    pub payload: Both<L>,
    signal: Both<L>,
    overflow: Both<L>,
    /// The incoming payload's envelope, with the wildcards of the matching mode.
    selector: L::Envelope,
    /// The source rank and the tag of incoming payload.
    origin: (usize, u32),
    /// Sends and awaited acknowledgements: requests whose status does not matter.
    pub sends: Vec<L::Request>,
    receives: Vec<L::Request>,
    /// A receive of unknown size that is being polled, with its slot.
    standing: Option<(L::Request, *mut u8)>,
}

pub(super) struct Both<L: Tagged> {
    pub to: L::Envelope,
    from: L::Envelope,
}

pub(crate) struct TaggedEndpoint<L: Tagged> {
    pub(super) library: L,
    pub(super) ledger: Ledger,
    pub(super) routes: Vec<Route<L>>,
    /// Source rank and tag, sorted, with their link.
    origins: Vec<((usize, u32), Link)>,
    strategy: Strategy,
    /// A longer message is announced by an empty one, and follows on the overflow channel.
    bound: Option<usize>,
    probe_lock: Arc<Mutex<()>>,
    has_siblings: bool,
    /// A window's worth in the pass that verifies, and otherwise none.
    statuses: Vec<L::Status>,
}

// SAFETY: both libraries let any one thread at a time use a handle; MPI needs
// MPI_THREAD_MULTIPLE for it, without which the harness keeps the endpoint on the main thread.
unsafe impl<L: Tagged> Send for TaggedEndpoint<L> {}

/// The tag of messages from thread `from` to thread `to`.
fn tag(from: usize, to: usize) -> u32 {
    from as u32 * MAX_THREADS as u32 + to as u32
}

/// Whether a message of this length is announced and sent on the overflow channel.
#[inline(always)]
fn overflows(bound: Option<usize>, len: usize) -> bool {
    bound.is_some_and(|bound| len > bound || len == 0)
}

/// Adds `count` requests. Pushing each would go through memory, for a nanosecond a message.
#[inline(always)]
fn start_many<R>(
    requests: &mut Vec<R>,
    count: usize,
    mut start: impl FnMut() -> Result<R>,
) -> Result<()> {
    requests.reserve(count);
    for request in &mut requests.spare_capacity_mut()[..count] {
        request.write(start()?);
    }
    // SAFETY: they have just been written.
    unsafe { requests.set_len(requests.len() + count) };
    Ok(())
}

impl<L: Tagged> TaggedEndpoint<L> {
    /// An endpoint for each ledger, over the library that `library` gives for its thread.
    pub(super) fn all(
        wiring: &Wiring,
        ledgers: Vec<Ledger>,
        library: impl Fn(usize) -> L,
    ) -> Vec<Self> {
        let probe_lock = Arc::default();
        let endpoint = |(thread, ledger): (usize, Ledger)| {
            let (library, links) = (library(thread), wiring.reachable_links(thread));
            let links = &links
                [..if L::SHARED_BY_THREADS { links.len() } else { wiring.threads[thread].len() }];
            let routes = links
                .iter()
                .map(|&(own, peer)| Route::new(&library, wiring, own, peer))
                .collect_vec();
            let statuses = if ledger.is_checking() { wiring.window } else { 0 };
            Self {
                origins: routes.iter().map(|route| route.origin).zip(0..).sorted().collect(),
                routes,
                statuses: vec![L::empty_status(); statuses],
                strategy: wiring.dynamic.map_or(Strategy::Mprobe, |dynamic| dynamic.strategy),
                bound: wiring.exceeded_bound(),
                probe_lock: Arc::clone(&probe_lock),
                has_siblings: wiring.threads.len() > 1,
                library,
                ledger,
            }
        };
        ledgers.into_iter().enumerate().map(endpoint).collect()
    }

    /// Ends the wait for a receive of `len` bytes.
    ///
    /// # Safety
    /// The receive into `data` is complete.
    #[inline(always)]
    unsafe fn received(&mut self, link: Link, data: *const u8, len: usize) {
        self.ledger.done(link);
        // SAFETY: the caller's promise.
        unsafe {
            self.ledger.arrived(link, data, self.statuses.first().map_or(len, L::len).min(len))
        }
    }

    #[inline(always)]
    fn test(library: &L, requests: &mut [L::Request], statuses: &mut [L::Status]) -> Result<bool> {
        // SAFETY: this is called only with a route's requests, which are live.
        unsafe { library.test_all(requests, statuses) }
    }

    /// Reaps the link's sends and awaited acknowledgements if `complete` says that they are.
    #[inline(always)]
    fn reap_sends(
        &mut self,
        link: Link,
        complete: impl Fn(&L, &mut [L::Request], &mut [L::Status]) -> Result<bool>,
    ) -> Result<bool> {
        let sends = &mut self.routes[link].sends;
        self.ledger.waiting(link);
        if !(sends.is_empty() || complete(&self.library, sends, &mut [])?) {
            return Ok(false);
        }
        sends.clear();
        // SAFETY: they are complete.
        unsafe { self.ledger.sends_reaped(link) };
        Ok(true)
    }

    /// The same for its receives.
    #[inline(always)]
    fn reap_receives(
        &mut self,
        link: Link,
        complete: impl Fn(&L, &mut [L::Request], &mut [L::Status]) -> Result<bool>,
    ) -> Result<bool> {
        let receives = &mut self.routes[link].receives;
        if !(receives.is_empty() || complete(&self.library, receives, &mut self.statuses)?) {
            return Ok(false);
        }
        receives.clear();
        // SAFETY: they are complete.
        unsafe { self.ledger.receives_reaped(link, |index| L::len(&self.statuses[index])) };
        Ok(true)
    }
}

impl<L: Tagged> Route<L> {
    fn new(library: &L, wiring: &Wiring, own: usize, peer: Peer) -> Self {
        let from =
            |channel, matching| library.from(own, peer, channel, tag(peer.thread, own), matching);
        let both = |channel| Both {
            to: library.to(own, peer, channel, tag(own, peer.thread)),
            from: from(channel, Matching::Exact),
        };
        let matching = wiring.dynamic.map_or(Matching::Exact, |dynamic| dynamic.matching);
        let room = |used: bool| Vec::with_capacity(if used { 2 * wiring.window + 2 } else { 1 });
        Self {
            payload: both(Channel::Payload),
            signal: both(Channel::Signal),
            overflow: both(Channel::Overflow),
            selector: from(Channel::Payload, matching),
            origin: (peer.rank, tag(peer.thread, own)),
            sends: room(peer.sends),
            receives: room(peer.receives),
            standing: None,
        }
    }
}

impl<L: Tagged> Messaging for TaggedEndpoint<L> {
    #[inline(always)]
    fn send(&mut self, link: Link, len: usize) -> Result<()> {
        let data = self.ledger.outgoing(link, len)?;
        let (route, yielding) = (&self.routes[link], self.ledger.is_yielding());
        let mut to = route.payload.to;
        self.ledger.waiting(link);
        // SAFETY: the ledger's slot has `len` bytes.
        unsafe {
            if overflows(self.bound, len) {
                self.library.send_or_yield(to, data, 0, yielding)?;
                to = route.overflow.to;
            }
            self.library.send_or_yield(to, data, len, yielding)?;
        }
        self.ledger.done(link);
        self.ledger.count_sent(1, len);
        Ok(())
    }

    #[inline(always)]
    fn receive(&mut self, link: Link, len: usize) -> Result<()> {
        let data = self.ledger.incoming(link, len)?;
        let (from, yielding) = (self.routes[link].payload.from, self.ledger.is_yielding());
        self.ledger.waiting(link);
        // SAFETY: the ledger's slot has `len` bytes, and the receive is complete before the check.
        unsafe {
            self.library.receive_or_yield(from, data, len, &mut self.statuses, yielding)?;
            self.received(link, data, len);
        }
        Ok(())
    }

    /// Whatever came between the two calls would count as latency, so the accounts wait.
    #[inline(always)]
    fn echo(&mut self, link: Link, len: usize) -> Result<()> {
        let (room, answer) = (self.ledger.incoming(link, len)?, self.ledger.outgoing(link, len)?);
        let (&Both { to, from }, yielding) =
            (&self.routes[link].payload, self.ledger.is_yielding());
        self.ledger.waiting(link);
        // SAFETY: both slots have `len` bytes, and the receive is complete before the check.
        unsafe {
            self.library.receive_or_yield(from, room, len, &mut self.statuses, yielding)?;
            self.library.send_or_yield(to, answer, len, yielding)?;
            self.ledger.count_sent(1, len);
            self.received(link, room, len);
        }
        Ok(())
    }

    #[inline(always)]
    fn post_sends(
        &mut self,
        link: Link,
        count: usize,
        mut len: impl FnMut() -> usize,
    ) -> Result<()> {
        let mut slots = self.ledger.take_send_slots(link, count)?;
        let (Route { payload, overflow, sends, .. }, mut bytes) = (&mut self.routes[link], 0);
        let (library, ledger, bound, to) = (&self.library, &self.ledger, self.bound, payload.to);
        let mut next = || {
            let (data, len) = (slots.take(), len());
            bytes += len;
            // SAFETY: the slot is fresh.
            unsafe { ledger.load(link, data, len) }.map(|()| (data, len))
        };
        // SAFETY: each slot has its `len` bytes, and stays taken until the link is reaped.
        let start = |to, (data, len): (*mut u8, _)| unsafe { library.start_send(to, data, len) };
        if bound.is_none() {
            start_many(sends, count, || start(to, next()?))?;
        } else {
            for _ in 0..count {
                let (data, len) = next()?;
                if overflows(bound, len) {
                    sends.extend([start(to, (data, 0))?, start(overflow.to, (data, len))?]);
                } else {
                    sends.push(start(to, (data, len))?);
                }
            }
        }
        self.ledger.count_sent(count, bytes);
        Ok(())
    }

    #[inline(always)]
    fn post_receives(&mut self, link: Link, count: usize, len: usize) -> Result<()> {
        let mut slots = self.ledger.take_receive_slots(link, count, len)?;
        let Route { payload: Both { from, .. }, ref mut receives, .. } = self.routes[link];
        // SAFETY: each slot has `len` bytes, and stays taken until the link is reaped.
        start_many(receives, count, || unsafe {
            self.library.start_receive(from, slots.take(), len)
        })
    }

    #[inline(always)]
    fn acknowledge(&mut self, link: Link) -> Result<()> {
        let (to, [signal, _]) = (self.routes[link].signal.to, self.ledger.signals());
        // SAFETY: the signal is a byte of the ledger's.
        unsafe { self.library.send_or_yield(to, signal, 1, self.ledger.is_yielding()) }
    }

    #[inline(always)]
    fn expect_acknowledgement(&mut self, link: Link) -> Result<()> {
        let (route, [_, signal]) = (&mut self.routes[link], self.ledger.signals());
        // SAFETY: the signal is a byte of the ledger's, which `drop` keeps if this is still posted.
        route.sends.push(unsafe { self.library.start_receive(route.signal.from, signal, 1) }?);
        Ok(())
    }

    #[inline(always)]
    fn reap(&mut self, link: Link) -> Result<()> {
        let yielding = self.ledger.is_yielding();
        // SAFETY: a route's requests are live.
        let wait = |library: &L, requests: &mut [_], statuses: &mut [_]| unsafe {
            library.wait_or_yield(requests, statuses, yielding).map(|()| true)
        };
        self.reap_sends(link, wait)?;
        self.reap_receives(link, wait).map(drop)
    }

    #[inline(always)]
    fn try_reap(&mut self, link: Link) -> Result<bool> {
        Ok(self.reap_sends(link, Self::test)? && self.reap_receives(link, Self::test)?)
    }

    #[inline(always)]
    fn receive_unsized(&mut self, link: Link, wait: bool) -> Result<Option<Arrival>> {
        self.receive_by_strategy(link, wait)
    }

    #[inline(always)]
    fn relax(&self) {
        self.ledger.relax();
    }
}

impl<L: Tagged> Endpoint for TaggedEndpoint<L> {
    #[inline(always)]
    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    #[inline(always)]
    fn try_reap_sends(&mut self, link: Link) -> Result<bool> {
        let is_reaped = self.reap_sends(link, Self::test)?;
        if is_reaped {
            self.ledger.done(link);
        }
        Ok(is_reaped)
    }

    #[inline(always)]
    fn try_reap_receives(&mut self, link: Link) -> Result<bool> {
        self.ledger.waiting(link);
        self.reap_receives(link, Self::test)
    }

    fn landing_buffers(&mut self) -> Vec<&mut [u8]> {
        if self.strategy == Strategy::Locked { vec![] } else { self.ledger.receive_buffers() }
    }

    fn progress(&mut self) {
        self.library.progress();
    }

    fn library_counts(&self) -> Vec<(&'static str, u64)> {
        self.library.counts()
    }

    fn synchronise(&mut self) -> Result<()> {
        self.library.synchronise()
    }

    fn has_stray_message(&mut self) -> Result<bool> {
        let envelopes =
            self.routes.iter().flat_map(|route| [route.payload.from, route.signal.from]);
        envelopes
            .map(|from| self.library.probe(from, false))
            .process_results(|mut found| found.any(|it| it.is_some()))
    }
}

impl<L: Tagged> Drop for TaggedEndpoint<L> {
    fn drop(&mut self) {
        if self.ledger.is_busy() || self.routes.iter().any(|route| !route.sends.is_empty()) {
            self.ledger.leak();
        }
    }
}
