//! A queue pair's receives: a ring of requests that is linked once, and posted an arc at a time.

use std::ptr::null_mut;

use ibverbs_sys::{ibv_qp, ibv_recv_wr, ibv_sge};

use super::ffi::Owned;
use crate::Result;

pub(super) struct Receives {
    requests: Vec<ibv_recv_wr>,
    entries: Vec<ibv_sge>,
    /// The next to complete, where [`take`](Self::take) follows them.
    oldest: usize,
    /// The arc that is not posted.
    first_free: usize,
    free: usize,
}

// SAFETY: the pointers in the requests are to the struct's own vectors, which never grow.
unsafe impl Send for Receives {}

impl Receives {
    /// All are free at first. Each has a scatter entry, since Broadcom's adapters need one.
    pub fn new(id: u64, mut entries: Vec<ibv_sge>) -> Self {
        let count = entries.len();
        let mut requests = vec![ibv_recv_wr::default(); count];
        let (ring, list) = (requests.as_mut_ptr(), entries.as_mut_ptr());
        // SAFETY: both vectors have `count` elements.
        (0..count).for_each(|index| unsafe {
            let (next, sg_list) = (ring.add((index + 1) % count), list.add(index));
            ring.add(index).write(ibv_recv_wr { wr_id: id, next, sg_list, num_sge: 1 });
        });
        Self { requests, entries, oldest: 0, first_free: 0, free: count }
    }

    #[inline(always)]
    fn wrapped(&self, index: usize) -> usize {
        index.checked_sub(self.requests.len()).unwrap_or(index)
    }

    #[inline(always)]
    pub fn free(&self) -> usize {
        self.free
    }

    /// Frees the oldest receive with its buffer.
    #[inline(always)]
    pub fn release_oldest(&mut self) {
        self.free += 1;
    }

    /// The buffer of the oldest receive, to be [given back](Self::give_back) in any order. A ring
    /// is used in this way or by [`release_oldest`](Self::release_oldest), never both.
    #[inline]
    pub fn take(&mut self) -> u64 {
        let next = self.wrapped(self.oldest + 1);
        // SAFETY: the index is inside the ring.
        unsafe { (*self.entries.as_ptr().add(std::mem::replace(&mut self.oldest, next))).addr }
    }

    #[inline]
    pub fn give_back(&mut self, buffer: u64) {
        let index = self.wrapped(self.first_free + self.free);
        // SAFETY: the index is inside the ring, and that request is not posted.
        unsafe { (*self.entries.as_mut_ptr().add(index)).addr = buffer };
        self.free += 1;
    }

    /// Posts the free receives, and says how many there were.
    ///
    /// # Safety
    /// The buffers stay registered for as long as the queue pair lives.
    #[inline]
    pub unsafe fn post(&mut self, pair: &mut Owned<ibv_qp>) -> Result<usize> {
        let (first, count) = (self.first_free, std::mem::take(&mut self.free));
        if count == 0 {
            return Ok(0);
        }
        self.first_free = self.wrapped(first + count);
        let ring = self.requests.as_mut_ptr();
        // SAFETY: both ends are inside the ring, and the queue has an entry for all of it.
        unsafe {
            let last = ring.add(self.wrapped(first + count - 1));
            let following = std::mem::replace(&mut (*last).next, null_mut());
            let posted = pair.post_receive(ring.add(first));
            (*last).next = following;
            posted.map(|()| count)
        }
    }
}
