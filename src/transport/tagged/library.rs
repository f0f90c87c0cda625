//! The calls that a matching library supplies.

use crate::Result;
use crate::transport::patience::Patience;
use crate::transport::{Matching, Peer};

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
    unsafe fn send(&self, to: Self::Envelope, data: *const u8, len: usize) -> Result<()>;
    unsafe fn receive(
        &self,
        from: Self::Envelope,
        data: *mut u8,
        len: usize,
        statuses: &mut [Self::Status],
    ) -> Result<()>;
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
        yielding: bool,
    ) -> Result<()>;

    /// As in [`Endpoint`](crate::transport::Endpoint).
    fn progress(&self) {}

    fn counts(&self) -> Vec<(&'static str, u64)> {
        vec![]
    }

    fn synchronise(&self) -> Result<()> {
        Ok(())
    }

    /// A library may spin without end in its own wait, so `yielding` polls instead.
    #[inline(always)]
    unsafe fn wait_or_yield(
        &self,
        requests: &mut [Self::Request],
        statuses: &mut [Self::Status],
        yielding: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if !yielding {
                return self.wait_all(requests, statuses);
            }
            let patience = Patience::default();
            while !self.test_all(requests, statuses)? {
                patience.spend();
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn send_or_yield(
        &self,
        to: Self::Envelope,
        data: *const u8,
        len: usize,
        yielding: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match yielding {
                true => self.wait_or_yield(&mut [self.start_send(to, data, len)?], &mut [], true),
                false => self.send(to, data, len),
            }
        }
    }

    #[inline(always)]
    unsafe fn receive_or_yield(
        &self,
        from: Self::Envelope,
        data: *mut u8,
        len: usize,
        statuses: &mut [Self::Status],
        yielding: bool,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match yielding {
                true => {
                    self.wait_or_yield(&mut [self.start_receive(from, data, len)?], statuses, true)
                }
                false => self.receive(from, data, len, statuses),
            }
        }
    }
}
