//! Where a thread's buffers lie in its memory.

use super::Wiring;
use crate::memory::{self, PAGE};

/// One direction of a link.
#[derive(Clone, Copy, Default)]
pub(super) struct Slots {
    pub offset: usize,
    pub count: usize,
    pub posted: usize,
}

/// Where things are in a thread's memory: a page for signals, the scratch bytes, then the slots.
pub(super) struct Layout {
    pub total: usize,
    pub stride: usize,
    /// Send and receive slots: of each own link, then of the other threads' links together.
    pub slots: Vec<[Slots; 2]>,
}

impl Layout {
    pub fn new(wiring: &Wiring, thread: usize) -> Self {
        Self::with(wiring, thread, wiring.rotate, wiring.window)
    }

    /// For an adapter, which receives posted messages elsewhere, and whose small reads must not land
    /// in one cache line.
    #[cfg(feature = "verbs")]
    pub fn for_adapter(wiring: &Wiring, thread: usize) -> Self {
        let spreads = wiring.exposure.is_some() && wiring.size <= PAGE / 2;
        Self::with(wiring, thread, wiring.rotate || spreads, 0)
    }

    fn with(wiring: &Wiring, thread: usize, rotates: bool, receive_window: usize) -> Self {
        let rotates = rotates || wiring.checking;
        let slot = memory::stride(if rotates { wiring.size } else { wiring.size.max(PAGE) });
        let slot = slot.unwrap_or(usize::MAX);
        let stride = if rotates { slot } else { 0 };
        let mut total = wiring.scratch.saturating_add(2 * PAGE - 1) / PAGE * PAGE;
        let mut shared = [None; 2];
        let mut place = |direction: usize, count: usize| {
            let mut grow = |slots: usize| {
                let offset = total;
                total = total.saturating_add(slot.saturating_mul(slots));
                offset
            };
            let offset = match (count, stride) {
                (0, _) => 0,
                (_, 0) => *shared[direction].get_or_insert_with(|| grow(1)),
                _ => grow(count),
            };
            Slots { offset, count, posted: 0 }
        };
        let gathers = wiring.gathering.is_some_and(|gathering| gathering.records.is_some());
        let sends = if gathers { 0 } else { wiring.window };
        let receives = if wiring.dynamic.is_some() { 1 } else { receive_window };
        let peers = &wiring.threads[thread];
        let counts = peers
            .iter()
            .map(|peer| [sends * usize::from(peer.sends), receives * usize::from(peer.receives)]);
        let replies = wiring.dynamic.is_some()
            && wiring.threads.len() > 1
            && peers.iter().any(|peer| peer.sends);
        let counts = counts.chain([[usize::from(replies), 0]]);
        let slots = counts.map(|[sends, receives]| [place(0, sends), place(1, receives)]).collect();
        Self { total, stride, slots }
    }
}

/// The bytes of a rank's buffers and regions.
pub(crate) fn footprint(wiring: &Wiring) -> u64 {
    let buffers = (0..wiring.threads.len()).map(|thread| Layout::new(wiring, thread).total);
    buffers.fold(wiring.regions(), |sum, bytes| sum.saturating_add(bytes as u64))
}
