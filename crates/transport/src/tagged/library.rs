//! The calls that a matching library supplies.

use crate::{Ledger, Link, Matching, Peer, Result, clock};

/// The link that a call waits for.
#[derive(Clone, Copy)]
pub(crate) struct Wait<'a>(pub &'a Ledger, pub Link);

impl Wait<'_> {
    #[inline(always)]
    pub fn may_block(self) -> bool {
        self.0.may_block()
    }
}

/// Traffic on one link that must not be mistaken for each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Channel {
    Payload,
    Signal,
    /// Messages that exceed the receiver's fixed buffer.
    Overflow,
}

/// One thread's handle on a library.
///
/// For every unsafe method: `data` is valid for `len` bytes until the transfer is complete, and
/// requests are ones that this library started. `statuses` is empty or has one for each request.
pub(crate) trait Tagged: 'static {
    type Envelope: Copy;
    type Request: Copy;
    type Status: Copy;
    /// A message that a matched probe has taken out of the queue.
    type Message;

    /// Whether a wildcard can take a message that was sent towards another thread.
    const SHARED_BY_THREADS: bool;

    fn to(&self, thread: usize, peer: Peer, channel: Channel, tag: u32) -> Self::Envelope;
    fn from(
        &self,
        thread: usize,
        peer: Peer,
        channel: Channel,
        tag: u32,
        matching: Matching,
    ) -> Self::Envelope;

    fn empty_status() -> Self::Status;
    fn len(status: &Self::Status) -> usize;
    /// The source rank and the tag of a payload message.
    fn origin(status: &Self::Status) -> (usize, u32);

    unsafe fn start_send(
        &self,
        to: Self::Envelope,
        data: *const u8,
        len: usize,
    ) -> Result<Self::Request>;
    unsafe fn start_receive(
        &self,
        from: Self::Envelope,
        data: *mut u8,
        len: usize,
    ) -> Result<Self::Request>;

    #[inline(always)]
    unsafe fn send(&self, to: Self::Envelope, data: *const u8, len: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.wait_all(&mut [self.start_send(to, data, len)?], &mut []) }
    }

    #[inline(always)]
    unsafe fn receive(
        &self,
        from: Self::Envelope,
        data: *mut u8,
        len: usize,
        statuses: &mut [Self::Status],
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.wait_all(&mut [self.start_receive(from, data, len)?], statuses) }
    }

    unsafe fn wait_all(
        &self,
        requests: &mut [Self::Request],
        statuses: &mut [Self::Status],
    ) -> Result<()>;
    /// Call it again with the same slices until it says true.
    unsafe fn test_all(
        &self,
        requests: &mut [Self::Request],
        statuses: &mut [Self::Status],
    ) -> Result<bool>;

    /// The first message that matches, which stays in the queue.
    fn probe(&self, from: Self::Envelope, block: bool) -> Result<Option<Self::Status>>;
    /// The status is filled in place: copying what the library has just written stalls the CPU.
    fn matched_probe(
        &self,
        from: Self::Envelope,
        block: bool,
        status: &mut Self::Status,
    ) -> Result<Option<Self::Message>>;
    unsafe fn receive_matched(
        &self,
        message: Self::Message,
        data: *mut u8,
        len: usize,
        wait: Wait,
    ) -> Result<()>;

    /// As in [`Endpoint`](crate::Endpoint).
    fn progress(&self) {}

    fn counts(&self) -> Vec<(&'static str, u64)> {
        vec![]
    }

    fn synchronise(&self) -> Result<()> {
        Ok(())
    }

    #[inline(always)]
    fn now(&self) -> u64 {
        clock::now()
    }

    /// Like `test_all`, but it fails once the link has been silent for too long.
    #[inline(always)]
    unsafe fn poll(
        &self,
        requests: &mut [Self::Request],
        statuses: &mut [Self::Status],
        Wait(ledger, link): Wait,
    ) -> Result<bool> {
        // SAFETY: the caller's promise.
        if unsafe { self.test_all(requests, statuses) }? {
            return Ok(true);
        }
        ledger.missed(link, || self.now()).map(|()| false)
    }

    /// Waits in the library if it may, and otherwise polls.
    #[inline(always)]
    unsafe fn complete(
        &self,
        requests: &mut [Self::Request],
        statuses: &mut [Self::Status],
        wait: Wait,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if wait.may_block() {
                return self.wait_all(requests, statuses);
            }
            while !self.poll(requests, statuses, wait)? {
                wait.0.relax();
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn send_now(
        &self,
        to: Self::Envelope,
        data: *const u8,
        len: usize,
        wait: Wait,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match wait.may_block() {
                true => self.send(to, data, len),
                false => self.complete(&mut [self.start_send(to, data, len)?], &mut [], wait),
            }
        }
    }

    #[inline(always)]
    unsafe fn receive_now(
        &self,
        from: Self::Envelope,
        data: *mut u8,
        len: usize,
        statuses: &mut [Self::Status],
        wait: Wait,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match wait.may_block() {
                true => self.receive(from, data, len, statuses),
                false => self.complete(&mut [self.start_receive(from, data, len)?], statuses, wait),
            }
        }
    }
}
