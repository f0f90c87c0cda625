//! The three ways to receive a message of unknown size.
//!
//! The common paths are inlined by force: a result returned through memory costs a fifth of a message.

use std::mem::ManuallyDrop;

use super::endpoint::TaggedEndpoint;
use super::library::{Tagged, Wait};
use crate::{Arrival, Link, Strategy};
use crate::{Result, failed};

impl<L: Tagged> TaggedEndpoint<L> {
    #[inline(always)]
    pub(super) fn receive_by_strategy(
        &mut self,
        link: Link,
        wait: bool,
    ) -> Result<Option<Arrival>> {
        let selector = self.routes[link].selector;
        let block = wait && self.ledger.may_block();
        self.ledger.waiting(link);
        loop {
            let arrival = match self.strategy {
                Strategy::Mprobe => self.receive_matched(link, selector, block)?,
                // Blocking under the lock would starve a thread whose message has come.
                Strategy::Locked => {
                    self.receive_locked(link, selector, block && !self.has_siblings)?
                }
                Strategy::Bounded => self.receive_bounded(link, selector, wait)?,
            };
            match arrival {
                Some(arrival) => {
                    self.ledger.done(link);
                    return Ok(Some(arrival));
                }
                None => self.ledger.missed(link, || self.library.now())?,
            }
            if !wait {
                return Ok(None);
            }
            self.ledger.relax();
        }
    }

    /// Whether nothing has to happen between messages but the library's calls.
    #[inline(always)]
    pub(super) fn can_drain_at_once(&self) -> bool {
        let is_plain =
            self.ledger.may_block() && !self.ledger.is_checking() && self.bound.is_none();
        is_plain && self.strategy != Strategy::Locked && self.routes[0].standing.is_none()
    }

    /// Takes the slot, and tells the ledger, once for all the messages.
    #[inline(always)]
    pub(super) fn drain_at_once(&mut self, count: usize) -> Result<()> {
        let (room, from, origin) =
            (self.ledger.size(), self.routes[0].selector, self.routes[0].origin);
        let (data, probes) = (self.ledger.incoming(0, room)?, self.strategy == Strategy::Mprobe);
        let (mut status, mut bytes) = ([L::empty_status()], 0);
        self.ledger.waiting(0);
        for _ in 0..count {
            let len = if probes {
                let message = self.library.matched_probe(from, true, &mut status[0])?;
                let len = L::len(&status[0]);
                let message =
                    message.filter(|_| len <= room).ok_or_else(|| self.ledger.misuse(0))?;
                // SAFETY: the slot has `len` bytes.
                unsafe { self.library.receive_matched(message, data, len, Wait(&self.ledger, 0)) }?;
                len
            } else {
                // SAFETY: the slot has `room` bytes.
                unsafe { self.library.receive(from, data, room, &mut status) }?;
                L::len(&status[0]).min(room)
            };
            if L::origin(&status[0]) != origin {
                self.search_links(L::origin(&status[0]))?;
            }
            bytes += len as u64;
        }
        self.ledger.done(0);
        self.ledger.tally.received += count as u64;
        self.ledger.tally.received_bytes += bytes;
        Ok(())
    }

    #[inline(always)]
    fn link_of(&self, status: &L::Status, likely: Link) -> Result<Link> {
        let origin = L::origin(status);
        if origin == self.routes[likely].origin { Ok(likely) } else { self.search_links(origin) }
    }

    fn search_links(&self, origin @ (rank, tag): (usize, u32)) -> Result<Link> {
        let found = self.origins.binary_search_by_key(&origin, |&(key, _)| key);
        let stranger = |_| failed!("a message with tag {tag} from rank {rank} was misdelivered");
        found.map(|index| self.origins[index].1).map_err(stranger)
    }

    /// # Safety
    /// `data` holds the `len` bytes that were received on `link`.
    #[inline(always)]
    unsafe fn accept(
        &mut self,
        link: Link,
        data: *const u8,
        len: usize,
    ) -> Result<Option<Arrival>> {
        // SAFETY: the caller's promise.
        unsafe { self.ledger.arrived(link, data, len) };
        Ok(Some(Arrival { link, len }))
    }

    /// A matched probe takes the message out of the queue, so no other thread can get it.
    #[inline(always)]
    fn receive_matched(
        &mut self,
        link: Link,
        from: L::Envelope,
        block: bool,
    ) -> Result<Option<Arrival>> {
        let mut status = L::empty_status();
        let Some(message) = self.library.matched_probe(from, block, &mut status)? else {
            return Ok(None);
        };
        let len = L::len(&status);
        let data = self.ledger.incoming(link, len)?;
        // SAFETY: the slot has `len` bytes, and the receive is complete before the check.
        unsafe {
            self.library.receive_matched(message, data, len, Wait(&self.ledger, link))?;
            self.accept(self.link_of(&status, link)?, data, len)
        }
    }

    /// The way before MPI-3. The lock and the allocation are what is measured.
    fn receive_locked(
        &mut self,
        link: Link,
        from: L::Envelope,
        block: bool,
    ) -> Result<Option<Arrival>> {
        let lock = self.probe_lock.lock().expect("a panic ends the job");
        let Some(status) = self.library.probe(from, block)? else { return Ok(None) };
        let (link, len) = (self.link_of(&status, link)?, L::len(&status));
        // Not freed on an error, when the library may still write to it.
        let mut buffer = ManuallyDrop::new(Vec::<u8>::with_capacity(len));
        let data = buffer.as_mut_ptr();
        // SAFETY: the buffer has room for the probed message, which the lock keeps for this
        // receive; it is complete before the check.
        let arrival = unsafe {
            let request = self.library.start_receive(self.routes[link].payload.from, data, len)?;
            drop(lock);
            self.library.complete(&mut [request], &mut [], Wait(&self.ledger, link))?;
            self.accept(link, data, len)
        };
        drop(ManuallyDrop::into_inner(buffer));
        arrival
    }

    #[inline(always)]
    fn receive_bounded(
        &mut self,
        link: Link,
        from: L::Envelope,
        wait: bool,
    ) -> Result<Option<Arrival>> {
        let room = self.bound.unwrap_or(self.ledger.size());
        let mut status = [L::empty_status()];
        let data = if wait && self.routes[link].standing.is_none() {
            let data = self.ledger.incoming(link, room)?;
            // SAFETY: the slot has `room` bytes.
            unsafe {
                self.library.receive_now(from, data, room, &mut status, Wait(&self.ledger, link))
            }?;
            data
        } else {
            let Some(data) = self.poll_standing(link, room, &mut status)? else { return Ok(None) };
            data
        };
        let (origin, len) = (self.link_of(&status[0], link)?, L::len(&status[0]).min(room));
        if len > 0 || self.bound.is_none() {
            // SAFETY: the receive is complete.
            return unsafe { self.accept(origin, data, len) };
        }
        self.receive_follow_up(link, origin)
    }

    /// Tests the link's standing receive, posting one first if need be, and gives its data. It is
    /// never withdrawn: under threads, Open MPI 4.1 can lose the message of a cancelled receive.
    fn poll_standing(
        &mut self,
        link: Link,
        room: usize,
        status: &mut [L::Status],
    ) -> Result<Option<*mut u8>> {
        let route = &mut self.routes[link];
        let (request, data) = match route.standing.take() {
            Some(standing) => standing,
            None => {
                let data = self.ledger.take_receive_slots(link, 1, room)?.take();
                // SAFETY: the slot has `room` bytes, and stays taken until the receive completes.
                (unsafe { self.library.start_receive(route.selector, data, room) }?, data)
            }
        };
        let mut request = [request];
        // SAFETY: the request is live, and the link has only this receive slot.
        unsafe {
            if !self.library.test_all(&mut request, status)? {
                route.standing = Some((request[0], data));
                return Ok(None);
            }
            self.ledger.release_receive_slots(link);
        }
        Ok(Some(data))
    }

    fn receive_follow_up(&mut self, link: Link, origin: Link) -> Result<Option<Arrival>> {
        loop {
            match self.receive_matched(
                link,
                self.routes[origin].overflow.from,
                self.ledger.may_block(),
            )? {
                None => self.ledger.missed(link, || self.library.now())?,
                arrival => return Ok(arrival),
            }
            self.ledger.relax();
        }
    }
}
