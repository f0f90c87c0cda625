//! The slots of one-sided operations.

use super::Ledger;
use crate::Result;

/// The one-sided operations in flight, which use link 0's send slots as a ring.
#[derive(Default)]
pub(super) struct Ring {
    next: usize,
    pub in_flight: usize,
}

impl Ledger {
    #[inline(always)]
    pub fn operations_in_flight(&self) -> usize {
        self.ring.in_flight
    }

    /// An atomic works on a word, and needs a slot of its own for the result.
    #[inline(always)]
    pub(crate) fn has_atomic_slots(&self) -> bool {
        self.size == size_of::<u64>() && self.stride > 0
    }

    /// Takes the next `count` slots of the ring.
    #[inline(always)]
    pub(crate) fn take_operation_slots(
        &mut self,
        count: usize,
    ) -> Result<impl FnMut() -> *mut u8 + use<>> {
        let (sends, stride, mut index) = (self.accounts[0].sends, self.stride, self.ring.next);
        if count > sends.count - self.ring.in_flight || sends.posted > 0 {
            return Err(self.misuse(0));
        }
        self.ring.in_flight += count;
        self.ring.next = (index + count).checked_sub(sends.count).unwrap_or(index + count);
        let first = self.slot(sends, 0);
        Ok(move || {
            let slot = first.wrapping_add(index * stride);
            index = if index + 1 == sends.count { 0 } else { index + 1 };
            slot
        })
    }

    /// What the operation that was reaped last brought back, if the slots rotate.
    pub fn last_result(&mut self) -> Option<&mut [u8]> {
        let free = self.accounts[0].sends.count - self.ring.in_flight;
        self.free_slots(free.checked_sub(1)?).next()
    }

    /// # Safety
    /// The oldest `count` operations have completed.
    #[inline(always)]
    pub(crate) unsafe fn operations_completed(&mut self, count: usize) {
        self.ring.in_flight -= count;
        self.tally.add_local(count as u64, self.size);
        self.done(0);
    }

    /// The free slots, from `ahead` places after the next that an operation will take. They come in
    /// the order of their last use, so the latest completions are the furthest ahead.
    #[inline(always)]
    pub fn free_slots(&mut self, ahead: usize) -> impl Iterator<Item = &mut [u8]> {
        let (sends, stride, size) = (self.accounts[0].sends, self.stride, self.size);
        assert!(stride > 0 && sends.posted == 0, "the slots rotate, and carry no messages");
        let (first, next) = (self.slot(sends, 0), self.ring.next);
        (next.saturating_add(ahead)..next + sends.count - self.ring.in_flight).map(move |index| {
            let slot = first.wrapping_add(index.checked_sub(sends.count).unwrap_or(index) * stride);
            // SAFETY: the slots rotate, each comes once, and none of these is in flight.
            unsafe { std::slice::from_raw_parts_mut(slot, size) }
        })
    }
}
