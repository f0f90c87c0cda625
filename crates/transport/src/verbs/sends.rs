//! Send requests that wait to be posted together, built in place so that posting allocates nothing.

use std::ptr::null_mut;

use ibverbs_sys::ibv_wr_opcode::{self, IBV_WR_RDMA_READ};
use ibverbs_sys::{ibv_qp, ibv_send_flags, ibv_send_wr, ibv_sge};

use super::ffi::Owned;
use crate::Result;

#[derive(Clone, Copy, Default)]
struct Request {
    request: ibv_send_wr,
    entry: ibv_sge,
}

pub(super) struct Sends {
    requests: Vec<Request>,
    /// For each request, room for a read that follows it.
    reads: Vec<ibv_send_wr>,
    staged: usize,
    /// The longest message that goes into its request.
    pub inline: usize,
}

/// Those of the staged requests that go to one queue pair: every `step`th from `first` on.
#[derive(Clone, Copy)]
pub(super) struct Chain {
    pub first: usize,
    pub step: usize,
    pub end: usize,
}

/// A small read that completes in the place of the request before it.
#[derive(Clone, Copy)]
pub(super) struct ReadBack {
    pub into: ibv_sge,
    pub key: u32,
}

// SAFETY: the pointers in the requests are set before each use.
unsafe impl Send for Sends {}

#[inline(always)]
pub(super) fn entry(data: *const u8, len: usize, key: u32) -> ibv_sge {
    ibv_sge { addr: data.expose_provenance() as u64, length: len as u32, lkey: key }
}

impl Chain {
    pub const ONE: Self = Self { first: 0, step: 1, end: 1 };
}

impl Sends {
    pub fn new(room: usize, inline: usize) -> Self {
        let (requests, reads) = (vec![Request::default(); room], vec![Default::default(); room]);
        Self { requests, reads, staged: 0, inline }
    }

    /// Adds a request over one buffer. Sends and writes that fit are inlined.
    #[inline(always)]
    pub fn stage(&mut self, opcode: ibv_wr_opcode::Type, entry: ibv_sge) -> &mut ibv_send_wr {
        let Request { request, entry: own } = &mut self.requests[self.staged];
        self.staged += 1;
        let is_inlined =
            opcode < IBV_WR_RDMA_READ && (entry.length as usize).wrapping_sub(1) < self.inline;
        (*own, request.opcode, request.sg_list) = (entry, opcode, null_mut());
        // Adapters read an entry of length zero as 2 GiB.
        request.num_sge = (entry.length > 0).into();
        request.send_flags = if is_inlined { ibv_send_flags::IBV_SEND_INLINE.0 } else { 0 };
        request
    }

    /// How many are staged. The next is staged in the first's place, so post these before that.
    #[inline(always)]
    pub fn take_staged(&mut self) -> usize {
        std::mem::take(&mut self.staged)
    }

    #[inline(always)]
    pub fn request(&mut self, index: usize) -> &mut ibv_send_wr {
        &mut self.requests[index].request
    }

    /// Posts a chain as one list. `signal` is told of each request whether it is the last, and
    /// gives the id of those that are to be signalled.
    ///
    /// # Safety
    /// The requests' memory stays registered and ours until they complete, and the send queue
    /// has room for them.
    #[inline(always)]
    pub unsafe fn post(
        &mut self,
        pair: &mut Owned<ibv_qp>,
        Chain { first, step, end }: Chain,
        mut read_back: Option<ReadBack>,
        mut signal: impl FnMut(bool) -> Option<u64>,
    ) -> Result<()> {
        assert!(first < end && end <= self.requests.len());
        let (all, reads, mut index) = (self.requests.as_mut_ptr(), self.reads.as_mut_ptr(), first);
        // SAFETY: both vectors have `end` elements or more; the rest is the caller's promise.
        unsafe {
            while index < end {
                let mut request = &raw mut (*all.add(index)).request;
                if (*request).sg_list.is_null() {
                    (*request).sg_list = &raw mut (*all.add(index)).entry;
                }
                let is_last = index + step >= end;
                if let Some(id) = signal(is_last) {
                    if let Some(read_back) = &mut read_back {
                        let read = reads.add(index);
                        read.write(read_back.after(&*request));
                        ((*request).next, request) = (read, read);
                    }
                    (*request).wr_id = id;
                    (*request).send_flags |= ibv_send_flags::IBV_SEND_SIGNALED.0;
                }
                index += step;
                (*request).next =
                    if is_last { null_mut() } else { &raw mut (*all.add(index)).request };
            }
            pair.post_send(&raw mut (*all.add(first)).request)
        }
    }
}

impl ReadBack {
    /// A read cannot pass earlier writes, on the wire or on the target's PCIe bus.
    fn after(&mut self, operation: &ibv_send_wr) -> ibv_send_wr {
        let (num_sge, sg_list) = ((self.into.length > 0).into(), &raw mut self.into);
        let mut read =
            ibv_send_wr { opcode: IBV_WR_RDMA_READ, sg_list, num_sge, ..Default::default() };
        // SAFETY: writes and atomics both have their address first.
        read.wr.rdma.remote_addr = unsafe { operation.wr.rdma.remote_addr };
        read.wr.rdma.rkey = self.key;
        read
    }
}
