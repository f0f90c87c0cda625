//! PSM2's matched-queue calls.

use std::collections::HashMap;
use std::ptr::null_mut;

use super::ffi::{self, Handle, Psm2, Status};
use crate::Result;
use crate::tagged::{Capabilities, Channel, Tagged, Wait};
use crate::{Matching, Peer};

/// An endpoint with its matched queue, which one thread uses at a time.
#[derive(Clone)]
pub(crate) struct Psm2Thread {
    pub(super) api: &'static Psm2,
    pub(super) endpoint: Handle,
    pub(super) queue: Handle,
    pub(super) id: u64,
    /// In the group, with how many times links have failed so far.
    pub(super) rank: usize,
    pub(super) epoch: u64,
    pub(super) members: std::sync::Arc<[usize]>,
    pub(super) with_counts: bool,
    /// By rank in the job, and thread.
    pub(super) addresses: HashMap<(usize, usize), Handle>,
}

// SAFETY: with PSM2_MULTI_EP, different endpoints may be used from different threads.
unsafe impl Send for Psm2Thread {}

/// The 64 bits that PSM2 matches are the source rank, the channel, the epoch and the tag.
#[derive(Clone, Copy)]
pub(crate) struct Envelope {
    address: Handle,
    bits: u64,
    mask: u64,
}

const CHANNEL_SHIFT: u32 = 30;
const EPOCH_SHIFT: u32 = 16;
const TAG_BITS: u64 = (1 << EPOCH_SHIFT) - 1;
const SOURCE_BITS: u64 = !0 << 32;

impl Capabilities for Psm2Thread {}

impl Psm2Thread {
    fn bits(&self, source: usize, channel: Channel, tag: u32) -> u64 {
        let epoch = (self.epoch << EPOCH_SHIFT) % (1 << CHANNEL_SHIFT);
        (source as u64) << 32 | (channel as u64) << CHANNEL_SHIFT | epoch | u64::from(tag)
    }

    /// Polls once, or until something is found.
    #[inline(always)]
    fn search(&self, block: bool, mut look: impl FnMut() -> ffi::Code) -> Result<bool> {
        loop {
            let found = self.api.found("probe", look())?;
            if found || !block {
                return Ok(found);
            }
        }
    }
}

// Lengths fit 32 bits, because `admit` refuses larger sizes.
impl Tagged for Psm2Thread {
    type Envelope = Envelope;
    type Request = Handle;
    type Status = Status;
    type Message = Handle;

    const SHARED_BY_THREADS: bool = false;

    fn to(&self, _: usize, peer: Peer, channel: Channel, tag: u32) -> Envelope {
        let rank = self.members.get(peer.rank).copied().unwrap_or(peer.rank);
        let address = self.addresses[&(rank, peer.thread)];
        Envelope { address, bits: self.bits(self.rank, channel, tag), mask: !0 }
    }

    fn from(
        &self,
        _: usize,
        peer: Peer,
        channel: Channel,
        tag: u32,
        matching: Matching,
    ) -> Envelope {
        let any_source = if matching.fixes_source() { 0 } else { SOURCE_BITS };
        let any_tag = if matching.fixes_tag() { 0 } else { TAG_BITS };
        Envelope {
            address: null_mut(),
            bits: self.bits(peer.rank, channel, tag),
            mask: !(any_source | any_tag),
        }
    }

    #[inline(always)]
    fn empty_status() -> Status {
        Status::default()
    }

    #[inline(always)]
    fn len(status: &Status) -> usize {
        status.message_len as usize
    }

    #[inline(always)]
    fn origin(status: &Status) -> (usize, u32) {
        ((status.tag >> 32) as usize, (status.tag & TAG_BITS) as u32)
    }

    #[inline(always)]
    unsafe fn start_send(&self, to: Envelope, data: *const u8, len: usize) -> Result<Handle> {
        let mut request = null_mut();
        // SAFETY: the caller's promise; the address is connected.
        let code = unsafe {
            (self.api.mq_isend)(
                self.queue,
                to.address,
                0,
                to.bits,
                data,
                len as u32,
                null_mut(),
                &raw mut request,
            )
        };
        self.api.check("send", code).map(|()| request)
    }

    #[inline(always)]
    unsafe fn start_receive(&self, from: Envelope, data: *mut u8, len: usize) -> Result<Handle> {
        let mut request = null_mut();
        // SAFETY: the caller's promise.
        let code = unsafe {
            (self.api.mq_irecv)(
                self.queue,
                from.bits,
                from.mask,
                0,
                data,
                len as u32,
                null_mut(),
                &raw mut request,
            )
        };
        self.api.check("receive", code).map(|()| request)
    }

    #[inline(always)]
    unsafe fn send(&self, to: Envelope, data: *const u8, len: usize) -> Result<()> {
        // SAFETY: the caller's promise; the address is connected.
        self.api.check("send", unsafe {
            (self.api.mq_send)(self.queue, to.address, 0, to.bits, data, len as u32)
        })
    }

    #[inline(always)]
    unsafe fn wait_all(&self, requests: &mut [Handle], statuses: &mut [Status]) -> Result<()> {
        requests.iter_mut().enumerate().try_for_each(|(index, request)| {
            let status = statuses.get_mut(index).map_or(null_mut(), std::ptr::from_mut);
            // SAFETY: the request is live, or null once complete; the status is ours or null.
            self.api.check("wait", unsafe { (self.api.mq_wait)(request, status) })
        })
    }

    #[inline(always)]
    unsafe fn test_all(&self, requests: &mut [Handle], statuses: &mut [Status]) -> Result<bool> {
        // Testing, unlike waiting, makes no progress.
        self.progress();
        for (index, request) in requests.iter_mut().enumerate() {
            let status = statuses.get_mut(index).map_or(null_mut(), std::ptr::from_mut);
            // SAFETY: the request is live, or null once complete; the status is ours or null.
            if !self.api.found("test", unsafe { (self.api.mq_test)(request, status) })? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline(always)]
    fn probe(&self, from: Envelope, block: bool) -> Result<Option<Status>> {
        let mut status = Status::default();
        // SAFETY: the pointer is to a live local.
        let look =
            || unsafe { (self.api.mq_iprobe)(self.queue, from.bits, from.mask, &raw mut status) };
        Ok(self.search(block, look)?.then_some(status))
    }

    #[inline(always)]
    fn matched_probe(
        &self,
        from: Envelope,
        block: bool,
        status: &mut Status,
    ) -> Result<Option<Handle>> {
        let mut message = null_mut();
        // SAFETY: the pointers are to live values.
        let look = || unsafe {
            (self.api.mq_improbe)(self.queue, from.bits, from.mask, &raw mut message, status)
        };
        Ok(self.search(block, look)?.then_some(message))
    }

    #[inline(always)]
    unsafe fn receive_matched(
        &self,
        message: Handle,
        data: *mut u8,
        len: usize,
        wait: Wait,
    ) -> Result<()> {
        let mut request = [message];
        // SAFETY: the caller's promise; the receive is complete when this returns.
        unsafe {
            let code = (self.api.mq_imrecv)(
                self.queue,
                0,
                data,
                len as u32,
                null_mut(),
                request.as_mut_ptr(),
            );
            self.api.check("receive", code)?;
            self.complete(&mut request, &mut [], wait)
        }
    }

    #[inline(always)]
    fn progress(&self) {
        // SAFETY: the endpoint is open.
        unsafe { (self.api.poll)(self.endpoint) };
    }

    fn counts(&self) -> Vec<(&'static str, u64)> {
        let mut statistics: ffi::Statistics = Default::default();
        // SAFETY: the array has the layout and size of `psm2_mq_stats`.
        unsafe { (self.api.mq_get_stats)(self.queue, &raw mut statistics) };
        ffi::COUNTERS.into_iter().zip(statistics).filter(|_| self.with_counts).collect()
    }
}
