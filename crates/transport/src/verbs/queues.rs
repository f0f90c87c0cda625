//! Chains of work requests, built in place so that posting allocates nothing.

use std::ptr::null_mut;

use ibverbs_sys::{
    ibv_qp, ibv_recv_wr, ibv_send_flags, ibv_send_wr, ibv_sge, ibv_srq, ibv_wr_opcode,
};

use super::depths::{Depths, PULL_BYTES};
use super::ffi::Owned;
use crate::Result;
use crate::memory::{Buffer, Pool};
use crate::{Link, Wiring};

/// What a completion stands for, as it is packed into a request's id. A failed completion has no
/// valid opcode, so the id must say it all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ticket {
    /// The link's message queue has completed up to this many requests.
    Sent(Link, u64),
    /// This many one-sided operations, in all, have completed on link 0.
    Operated(u64),
    Received(usize),
}

const NUMBER_BITS: u32 = 44;

impl Ticket {
    #[inline]
    fn pack(self) -> u64 {
        match self {
            Self::Received(slot) => slot as u64,
            Self::Operated(count) => 1 << NUMBER_BITS | count,
            Self::Sent(link, count) => (link as u64 + 2) << NUMBER_BITS | count,
        }
    }

    #[inline]
    pub fn unpack(id: u64) -> Self {
        let number = id & ((1 << NUMBER_BITS) - 1);
        match id >> NUMBER_BITS {
            0 => Self::Received(number as usize),
            1 => Self::Operated(number),
            link => Self::Sent(link as usize - 2, number),
        }
    }
}

/// Send requests for one queue pair that wait to be posted together.
pub(super) struct Sends {
    requests: Box<[ibv_send_wr]>,
    entries: Box<[ibv_sge]>,
    staged: usize,
    pub inline: usize,
    /// The keys of the ledger's memory and of its source region.
    pub key: u32,
    pub source_key: u32,
    /// The gather lists of described messages, end to end, and each one's entries and bytes.
    pub lists: Vec<ibv_sge>,
    pub described: Vec<(usize, usize)>,
    /// For each link, a ring of the messages that ask its receiver to pull.
    pulls: Option<(u32, Buffer)>,
    pulls_per_link: usize,
}

// SAFETY: the pointers in the requests are to the struct's own arrays, and are set before each use.
unsafe impl Send for Sends {}

#[inline]
pub(super) fn entry(data: *const u8, len: usize, key: u32) -> ibv_sge {
    ibv_sge { addr: data.expose_provenance() as u64, length: len as u32, lkey: key }
}

impl Sends {
    #[expect(clippy::too_many_arguments)]
    pub fn new(
        wiring: &Wiring,
        depths: &Depths,
        inline: usize,
        device: usize,
        memory: &Buffer,
        source: Option<&Buffer>,
        pulls: Option<Buffer>,
        pulls_per_link: usize,
    ) -> Self {
        // Each operation of a post list may be followed by a read.
        let room = 2 * depths.post_list;
        let messages = if source.is_some() { wiring.window } else { 0 };
        Self {
            requests: vec![ibv_send_wr::default(); room].into(),
            entries: vec![ibv_sge::default(); room].into(),
            staged: 0,
            inline,
            key: memory.local_key(device) as u32,
            source_key: source.map_or(0, |source| source.local_key(device) as u32),
            lists: Vec::with_capacity(messages * depths.gather),
            described: Vec::with_capacity(messages),
            pulls: pulls.map(|buffer| (buffer.local_key(device) as u32, buffer)),
            pulls_per_link,
        }
    }

    #[inline]
    pub fn staged(&self) -> usize {
        self.staged
    }

    /// Adds a request over one buffer. Sends and writes that fit are inlined.
    #[inline]
    pub fn stage(
        &mut self,
        opcode: ibv_wr_opcode::Type,
        entry: ibv_sge,
        ticket: Ticket,
        signalled: bool,
    ) -> &mut ibv_send_wr {
        let index = self.staged;
        self.staged += 1;
        self.entries[index] = entry;
        let inlined = opcode < ibv_wr_opcode::IBV_WR_RDMA_READ
            && (1..=self.inline).contains(&(entry.length as usize));
        let request = &mut self.requests[index];
        request.wr_id = ticket.pack();
        request.opcode = opcode;
        request.sg_list = null_mut();
        // Adapters read an entry of length zero as 2 GiB.
        request.num_sge = (entry.length > 0).into();
        request.send_flags = if signalled { ibv_send_flags::IBV_SEND_SIGNALED.0 } else { 0 }
            | if inlined { ibv_send_flags::IBV_SEND_INLINE.0 } else { 0 };
        request
    }

    /// Posts what is staged, as one list.
    ///
    /// # Safety
    /// The requests' memory stays registered and ours until they complete, and the send queue
    /// has room for them.
    #[inline]
    pub unsafe fn post(&mut self, pair: &Owned<ibv_qp>) -> Result<()> {
        let (count, requests, entries) = (
            std::mem::take(&mut self.staged),
            self.requests.as_mut_ptr(),
            self.entries.as_mut_ptr(),
        );
        if count == 0 {
            return Ok(());
        }
        // SAFETY: both arrays have `count` staged elements; the rest is the caller's promise.
        unsafe {
            for index in 0..count {
                let request = requests.add(index);
                (*request).next = if index + 1 < count { request.add(1) } else { null_mut() };
                if (*request).sg_list.is_null() {
                    (*request).sg_list = entries.add(index);
                }
            }
            pair.post_send(requests)
        }
    }

    /// The message that asks the receiver to pull `len` bytes at `data`, as the link's request
    /// number `sequence`. That number's earlier user of the place has completed.
    pub fn pull_message(
        &mut self,
        link: Link,
        sequence: u64,
        data: *const u8,
        len: usize,
    ) -> ibv_sge {
        let (key, buffer) = self.pulls.as_mut().expect("made when the bound is exceeded");
        let index = link * self.pulls_per_link + sequence as usize % self.pulls_per_link;
        assert!((index + 1) * PULL_BYTES <= crate::memory::View::len(buffer));
        let place = buffer.as_ptr().wrapping_add(index * PULL_BYTES);
        // SAFETY: the place is inside the buffer and aligned, and the adapter is done with it.
        unsafe { place.cast::<[u64; 2]>().write([data.addr() as u64, len as u64].map(u64::to_le)) };
        entry(place, PULL_BYTES, *key)
    }
}

/// A thread's receive buffers, taken from a pool, and the queue that they are posted to.
pub(super) struct Receives {
    // Declared before the buffers, so that the adapter lets go of them first.
    shared: Option<Owned<ibv_srq>>,
    buffers: Vec<Buffer>,
    /// One for each slot. They all name the same buffer unless the buffers rotate.
    entries: Box<[ibv_sge]>,
    /// The requests for the slots that are free and not yet posted again.
    free: Vec<ibv_recv_wr>,
}

// SAFETY: as for `Sends`.
unsafe impl Send for Receives {}

impl Receives {
    /// All slots are free at first.
    pub fn new(
        depths: &Depths,
        pool: &Pool,
        device: usize,
        shared: Option<Owned<ibv_srq>>,
    ) -> Self {
        let buffers: Vec<_> = (0..depths.receive_buffers()).map(|_| pool.take()).collect();
        let slots = buffers.iter().cycle().take(depths.receives);
        let entries = slots
            .map(|it| entry(it.as_ptr(), depths.receive_len, it.local_key(device) as u32))
            .collect();
        let mut receives =
            Self { shared, buffers, entries, free: Vec::with_capacity(depths.receives) };
        (0..depths.receives).for_each(|slot| receives.release(slot));
        receives
    }

    #[inline]
    pub fn data(&self, slot: usize) -> *const u8 {
        self.buffers.get(slot).unwrap_or(&self.buffers[0]).as_ptr()
    }

    #[inline]
    pub fn release(&mut self, slot: usize) {
        let (wr_id, num_sge) =
            (Ticket::Received(slot).pack(), (self.entries[slot].length > 0).into());
        let sg_list = self.entries.as_ptr().wrapping_add(slot).cast_mut();
        self.free.push(ibv_recv_wr { wr_id, next: null_mut(), sg_list, num_sge });
    }

    #[inline]
    pub fn free(&self) -> usize {
        self.free.len()
    }

    /// Posts the free slots: to the shared queue, or else to the thread's only queue pair.
    #[inline]
    pub fn repost(&mut self, only_pair: &Owned<ibv_qp>) -> Result<()> {
        let (count, requests) = (self.free.len(), self.free.as_mut_ptr());
        if count == 0 {
            return Ok(());
        }
        // SAFETY: there are `count` requests. Their buffers are registered, and outlive the
        // queues; the queue has an entry for every slot.
        let posted = unsafe {
            (1..count).for_each(|index| (*requests.add(index - 1)).next = requests.add(index));
            match &self.shared {
                Some(shared) => shared.post_receive(requests),
                None => only_pair.post_receive(requests),
            }
        };
        self.free.clear();
        posted
    }
}
