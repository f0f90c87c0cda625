//! One-sided operations through a window.

use std::ffi::{c_int, c_void};

use super::ffi::{self, MPI_Aint, call};
use super::library::MpiEndpoint;
use super::window::Target;
use crate::{Operation, RemoteMemory, Request, Result, failed};

impl MpiEndpoint {
    #[inline(always)]
    fn target(&self) -> Result<Target> {
        self.library.target.ok_or_else(|| failed!("this thread has no peer that exposes memory"))
    }

    /// Calls `start` with each request's slot, displacement and expected value.
    #[inline(always)]
    fn each(
        &mut self,
        requests: impl ExactSizeIterator<Item = Request>,
        start: impl Fn(*mut c_void, MPI_Aint, u64) -> Result<()>,
    ) -> Result<()> {
        let (Target { place, .. }, size) = (self.target()?, self.ledger.size());
        let (count, offsets) = (requests.len(), (place.len + 1).saturating_sub(size));
        let (mut next_slot, mut last_offset) = (self.ledger.take_operation_slots(count)?, 0);
        for Request { offset, expected } in requests.take(count) {
            if offset >= offsets {
                return Err(self.ledger.misuse(0));
            }
            start(next_slot().cast(), (place.start + offset) as MPI_Aint, expected)?;
            last_offset = offset;
        }
        self.library.target.iter_mut().for_each(|target| target.last_offset = last_offset);
        Ok(())
    }
}

impl RemoteMemory for MpiEndpoint {
    fn region_len(&self) -> usize {
        self.library.target.map_or(0, |target| target.place.len)
    }

    /// A flush completes everything, so there is one burst in flight at a time.
    #[inline(always)]
    fn room(&self) -> usize {
        let burst = self.library.target.map_or(0, |target| target.burst);
        burst.saturating_sub(self.ledger.operations_in_flight())
    }

    #[inline(always)]
    fn post_operations(
        &mut self,
        operation: Operation,
        requests: impl ExactSizeIterator<Item = Request>,
        _last: bool,
    ) -> Result<()> {
        let Target { window, rank, .. } = self.target()?;
        let (len, byte, word) = (self.ledger.size() as c_int, ffi::byte(), ffi::uint64());
        if operation.is_atomic() && !self.ledger.has_atomic_slots() {
            return Err(self.ledger.misuse(0));
        }
        static ONE: u64 = 1;
        // A swap's operands stay beside its result: slots are at least a cache line.
        let operands = |slot: *mut c_void, new: u64, old: u64| {
            let words = slot.cast::<u64>();
            // SAFETY: the slot is aligned, has room, and is not in flight.
            unsafe { words.add(1).cast::<[u64; 2]>().write([new, old]) };
            [1, 2].map(|index| words.wrapping_add(index).cast::<c_void>())
        };
        // SAFETY: each slot has `len` bytes and stays taken until a flush; the slots
        // rotate for atomics. Each range is in the target's region.
        unsafe {
            match operation {
                Operation::Write => self.each(requests, |slot, at, _| {
                    call!(MPI_Put(slot, len, byte, rank, at, len, byte, window))
                }),
                Operation::Read => self.each(requests, |slot, at, _| {
                    call!(MPI_Get(slot, len, byte, rank, at, len, byte, window))
                }),
                Operation::CompareSwap => self.each(requests, |slot, at, expected| {
                    let [new, old] = operands(slot, expected + 1, expected);
                    call!(MPI_Compare_and_swap(new, old, slot, word, rank, at, window))
                }),
                Operation::FetchAdd => self.each(requests, |slot, at, _| {
                    call!(MPI_Fetch_and_op(
                        (&raw const ONE).cast(),
                        slot,
                        word,
                        rank,
                        at,
                        ffi::sum(),
                        window
                    ))
                }),
            }
        }
    }

    #[inline(always)]
    fn reap_operations(&mut self) -> Result<usize> {
        let Target { window, rank, place, read_back, last_offset, .. } = self.target()?;
        let (count, [_, signal]) = (self.ledger.operations_in_flight(), self.ledger.signals());
        self.ledger.waiting(0);
        // SAFETY: a flush completes every operation of this rank on the target, at both ends.
        unsafe {
            call!(MPI_Win_flush(rank, window))?;
            if read_back {
                let (at, len) =
                    ((place.start + last_offset) as MPI_Aint, self.ledger.size().min(1) as c_int);
                call!(MPI_Get(
                    signal.cast(),
                    len,
                    ffi::byte(),
                    rank,
                    at,
                    len,
                    ffi::byte(),
                    window
                ))?;
                call!(MPI_Win_flush(rank, window))?;
            }
            self.ledger.operations_completed(count);
        }
        Ok(count)
    }
}
