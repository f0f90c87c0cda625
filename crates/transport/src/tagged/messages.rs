//! Messages of known size, and the rest of what an endpoint does.

use itertools::Itertools;

use super::endpoint::{Both, Route, TaggedEndpoint};
use super::library::{Tagged, Wait};
use crate::capability::{drain_singly, lacks};
use crate::{
    Arrival, Capability, Collectives, Endpoint, Gather, Landing, Ledger, Link, Messaging,
    RemoteMemory, Result, Strategy,
};

/// What a library can do besides messages.
pub(crate) trait Capabilities: Tagged + Sized {
    fn remote_memory(_: &mut TaggedEndpoint<Self>) -> Result<&mut impl RemoteMemory> {
        lacks(Capability::RemoteMemory)
    }

    fn gather(_: &mut TaggedEndpoint<Self>) -> Result<&mut impl Gather> {
        lacks(Capability::Gather)
    }

    fn collectives(_: &mut TaggedEndpoint<Self>) -> Result<&mut impl Collectives> {
        lacks(Capability::Collectives)
    }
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
    fn test(
        library: &L,
        requests: &mut [L::Request],
        statuses: &mut [L::Status],
        wait: Wait,
    ) -> Result<bool> {
        // SAFETY: this is called only with a route's requests, which are live.
        unsafe { library.poll(requests, statuses, wait) }
    }

    /// Reaps the link's sends and awaited acknowledgements if `complete` says that they are.
    #[inline(always)]
    fn reap_sends(
        &mut self,
        link: Link,
        complete: impl Fn(&L, &mut [L::Request], &mut [L::Status], Wait) -> Result<bool>,
    ) -> Result<bool> {
        let (sends, wait) = (&mut self.routes[link].sends, Wait(&self.ledger, link));
        self.ledger.waiting(link);
        if !(sends.is_empty() || complete(&self.library, sends, &mut [], wait)?) {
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
        complete: impl Fn(&L, &mut [L::Request], &mut [L::Status], Wait) -> Result<bool>,
    ) -> Result<bool> {
        let (receives, wait) = (&mut self.routes[link].receives, Wait(&self.ledger, link));
        if !(receives.is_empty() || complete(&self.library, receives, &mut self.statuses, wait)?) {
            return Ok(false);
        }
        receives.clear();
        // SAFETY: they are complete.
        unsafe { self.ledger.receives_reaped(link, |index| L::len(&self.statuses[index])) };
        Ok(true)
    }
}

impl<L: Tagged> Messaging for TaggedEndpoint<L> {
    #[inline(always)]
    fn send(&mut self, link: Link, len: usize) -> Result<()> {
        let data = self.ledger.outgoing(link, len)?;
        let (route, wait) = (&self.routes[link], Wait(&self.ledger, link));
        let mut to = route.payload.to;
        self.ledger.waiting(link);
        // SAFETY: the ledger's slot has `len` bytes.
        unsafe {
            if overflows(self.bound, len) {
                self.library.send_now(to, data, 0, wait)?;
                to = route.overflow.to;
            }
            self.library.send_now(to, data, len, wait)?;
        }
        self.ledger.done(link);
        self.ledger.count_sent(1, len);
        Ok(())
    }

    #[inline(always)]
    fn receive(&mut self, link: Link, len: usize) -> Result<()> {
        let data = self.ledger.incoming(link, len)?;
        let (from, wait) = (self.routes[link].payload.from, Wait(&self.ledger, link));
        self.ledger.waiting(link);
        // SAFETY: the ledger's slot has `len` bytes, and the receive is complete before the check.
        unsafe {
            self.library.receive_now(from, data, len, &mut self.statuses, wait)?;
            self.received(link, data, len);
        }
        Ok(())
    }

    /// Whatever came between the two calls would count as latency, so the accounts wait.
    #[inline(always)]
    fn echo(&mut self, link: Link, len: usize) -> Result<()> {
        let (room, answer) = (self.ledger.incoming(link, len)?, self.ledger.outgoing(link, len)?);
        let (&Both { to, from }, wait) = (&self.routes[link].payload, Wait(&self.ledger, link));
        self.ledger.waiting(link);
        // SAFETY: both slots have `len` bytes, and the receive is complete before the check.
        unsafe {
            self.library.receive_now(from, room, len, &mut self.statuses, wait)?;
            self.library.send_now(to, answer, len, wait)?;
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
        let (size, is_checking) = (ledger.size(), ledger.is_checking());
        let mut next = || {
            let (data, len) = (slots.take(), len());
            bytes += len;
            // The library's calls would make the compiler read both from the ledger each time.
            if len <= size && !is_checking {
                return Ok((data, len));
            }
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
        unsafe { self.library.send_now(to, signal, 1, Wait(&self.ledger, link)) }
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
        // SAFETY: a route's requests are live.
        let wait = |library: &L, requests: &mut [_], statuses: &mut [_], wait: Wait| unsafe {
            library.complete(requests, statuses, wait).map(|()| true)
        };
        self.reap_sends(link, wait)?;
        self.reap_receives(link, wait).map(drop)
    }

    #[inline(always)]
    fn try_reap(&mut self, link: Link) -> Result<bool> {
        Ok(self.reap_sends(link, Self::test)? && self.reap_receives(link, Self::test)?)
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

    #[inline(always)]
    fn receive_unsized(&mut self, link: Link, wait: bool) -> Result<Option<Arrival>> {
        self.receive_by_strategy(link, wait)
    }

    #[inline(always)]
    fn drain_unsized(&mut self, count: usize, wait: bool) -> Result<()> {
        match wait && self.can_drain_at_once() {
            true => self.drain_at_once(count),
            false => drain_singly(self, count, wait),
        }
    }

    #[inline(always)]
    fn relax(&self) {
        self.ledger.relax();
    }
}

impl<L: Capabilities> Endpoint for TaggedEndpoint<L> {
    #[inline(always)]
    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    #[inline(always)]
    fn remote_memory(&mut self) -> Result<&mut impl RemoteMemory> {
        L::remote_memory(self)
    }

    #[inline(always)]
    fn gather(&mut self) -> Result<&mut impl Gather> {
        L::gather(self)
    }

    #[inline(always)]
    fn collectives(&mut self) -> Result<&mut impl Collectives> {
        L::collectives(self)
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        self.library.now()
    }

    fn landing_buffers(&mut self) -> Vec<Landing<'_>> {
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
