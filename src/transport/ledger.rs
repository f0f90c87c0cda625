//! An endpoint's buffers and accounts: which slot a message uses, what it holds, how many moved.
//!
//! This is the unsafe layer that every transport shares. The slots of a window alias unless they
//! rotate, so they are raw pointers; a slice is made only of a slot that nothing else is using.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::content::Checker;
use super::{Link, Pulse, Span, Wiring};
use crate::memory::{Buffer, CACHE_LINE, PAGE, View};
use crate::{Error, Result, failed};

/// What a thread, a rank or the job has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub sent: u64,
    pub sent_bytes: u64,
    pub received: u64,
    pub received_bytes: u64,
    /// Atomic operations that changed their word.
    pub successes: u64,
}

impl Tally {
    pub const WORDS: usize = 5;

    pub fn words(self) -> [u64; Self::WORDS] {
        [self.sent, self.sent_bytes, self.received, self.received_bytes, self.successes]
    }

    pub fn of([sent, sent_bytes, received, received_bytes, successes]: [u64; Self::WORDS]) -> Self {
        Self { sent, sent_bytes, received, received_bytes, successes }
    }

    /// Counts operations that were both issued and completed here.
    #[inline]
    pub fn add_local(&mut self, count: u64, bytes_each: usize) {
        let bytes = count * bytes_each as u64;
        *self += Self::of([count, bytes, count, bytes, 0]);
    }
}

impl std::ops::AddAssign for Tally {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = Self::of(std::array::from_fn(|word| self.words()[word] + other.words()[word]));
    }
}

/// One direction of a link.
#[derive(Clone, Copy, Default)]
struct Slots {
    offset: usize,
    count: usize,
    posted: usize,
}

/// Where things are in a thread's memory: a page for signals, the scratch bytes, then the slots.
pub(super) struct Layout {
    pub total: usize,
    stride: usize,
    /// Send and receive slots: of each own link, then of the other threads' links together.
    slots: Vec<[Slots; 2]>,
}

impl Layout {
    /// Without `receive_windows`, the transport receives posted messages elsewhere.
    pub fn new(wiring: &Wiring, thread: usize, receive_windows: bool) -> Self {
        let checking = wiring.checker.is_some();
        let alignment = if checking && wiring.size < PAGE { CACHE_LINE } else { PAGE };
        let slot = wiring.size.max(1).checked_next_multiple_of(alignment).unwrap_or(usize::MAX);
        let stride = if wiring.rotate || checking { slot } else { 0 };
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
        let receives = match wiring.dynamic {
            Some(_) => 1,
            None => wiring.window * usize::from(receive_windows),
        };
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

struct Account {
    sends: Slots,
    receives: Slots,
    /// The bytes that the posted receives expect.
    expected_bytes: u64,
    rank: usize,
    /// The link's number among all of the rank's.
    number: usize,
    pulse: Pulse,
}

/// The one-sided operations in flight, which use link 0's send slots as a ring.
#[derive(Default)]
struct Ring {
    next: usize,
    in_flight: usize,
}

pub(crate) struct Ledger {
    memory: Buffer,
    base: *mut u8,
    source: Option<Buffer>,
    size: usize,
    stride: usize,
    scratch: usize,
    own_links: usize,
    accounts: Vec<Account>,
    ring: Ring,
    checker: Option<Arc<dyn Checker>>,
    yielding: bool,
    pub tally: Tally,
    /// For work that has no peer of its own.
    pub pulse: Pulse,
}

// SAFETY: `base` points into `memory`, which moves with it.
unsafe impl Send for Ledger {}

impl Ledger {
    /// `memory` must be this ledger's alone; only the arena and transports make ledgers.
    pub(super) fn new(
        wiring: &Wiring,
        thread: usize,
        layout: Layout,
        memory: Buffer,
        source: Option<Buffer>,
        yielding: bool,
    ) -> Self {
        assert!(memory.len() >= layout.total);
        let (own_links, first) = (wiring.threads[thread].len(), wiring.first_link(thread));
        let all_links = wiring.links().count();
        let accounts = wiring.reachable_links(thread).into_iter().enumerate();
        let accounts = accounts.map(|(link, (_, peer))| {
            let [sends, receives] = layout.slots[link.min(own_links)];
            let (number, pulse) = ((first + link) % all_links, Pulse::of_peer(peer.rank));
            Account { sends, receives, expected_bytes: 0, rank: peer.rank, number, pulse }
        });
        Self {
            base: memory.as_ptr(),
            memory,
            source,
            size: wiring.size,
            stride: layout.stride,
            scratch: wiring.scratch,
            own_links,
            accounts: accounts.collect(),
            ring: Ring::default(),
            checker: wiring.checker.clone(),
            yielding,
            tally: Tally::default(),
            pulse: Pulse::default(),
        }
    }

    /// The largest message.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline]
    pub fn is_checking(&self) -> bool {
        self.checker.is_some()
    }

    #[inline]
    pub fn is_yielding(&self) -> bool {
        self.yielding
    }

    #[inline]
    pub fn relax(&self) {
        if self.yielding {
            std::thread::yield_now();
        }
    }

    pub fn rank(&self, link: Link) -> usize {
        self.accounts[link].rank
    }

    pub fn pulses(&self) -> impl Iterator<Item = Pulse> {
        self.accounts.iter().map(|account| &account.pulse).chain([&self.pulse]).cloned()
    }

    /// A cache line to send signals from, and one to receive them into. Nobody reads them.
    #[inline]
    pub(super) fn signals(&self) -> [*mut u8; 2] {
        [self.base, self.base.wrapping_add(PAGE / 2)]
    }

    /// Page-aligned bytes that no transfer uses between calls.
    pub fn scratch(&mut self) -> &mut [u8] {
        // SAFETY: the layout reserves them after the first page, and lends them to no slot.
        unsafe { std::slice::from_raw_parts_mut(self.base.add(PAGE), self.scratch) }
    }

    #[inline]
    fn slot(&self, slots: Slots, index: usize) -> *mut u8 {
        self.base.wrapping_add(slots.offset + index * self.stride)
    }

    #[cold]
    fn misuse(&self, link: Link, len: usize) -> Error {
        failed!(
            "the pattern asks more of link {link} than it declared: a message of {len} bytes is \
             above the size, beyond the window, or against the link's direction"
        )
    }

    /// The slot for a message to send, filled if this pass verifies, and counted. It stays
    /// taken until the link is reaped if it is `posted`, and else until the call is `done`.
    #[inline]
    pub(super) fn outgoing(&mut self, link: Link, len: usize, posted: bool) -> Result<*const u8> {
        let Account { sends, number, .. } = self.accounts[link];
        if len > self.size || sends.posted >= sends.count || (posted && link >= self.own_links) {
            return Err(self.misuse(link, len));
        }
        let slot = self.slot(sends, sends.posted);
        if let Some(checker) = &self.checker {
            // SAFETY: slots do not alias while checking, and this one is not posted.
            checker.fill(number, unsafe { std::slice::from_raw_parts_mut(slot, len) });
        }
        self.accounts[link].sends.posted += usize::from(posted);
        self.count_sent(len);
        Ok(slot)
    }

    #[inline]
    pub(super) fn count_sent(&mut self, len: usize) {
        self.tally.sent += 1;
        self.tally.sent_bytes += len as u64;
    }

    /// The slot for a message of at most `len` bytes to arrive in, taken as for `outgoing`.
    #[inline]
    pub(super) fn incoming(&mut self, link: Link, len: usize, posted: bool) -> Result<*mut u8> {
        let account = &mut self.accounts[link];
        let receives = account.receives;
        if len > self.size || receives.posted >= receives.count {
            return Err(self.misuse(link, len));
        }
        if posted {
            account.receives.posted += 1;
            account.expected_bytes += len as u64;
        }
        Ok(self.slot(receives, receives.posted))
    }

    /// Counts a message, and checks it if this pass verifies.
    ///
    /// # Safety
    /// If this pass verifies, `data` holds `len` bytes that nothing is writing.
    #[inline]
    pub(super) unsafe fn arrived(&mut self, link: Link, data: *const u8, len: usize) -> Result<()> {
        self.tally.received += 1;
        self.tally.received_bytes += len as u64;
        let Some(checker) = &self.checker else { return Ok(()) };
        // SAFETY: the caller's promise.
        checker.check(self.accounts[link].number, unsafe { std::slice::from_raw_parts(data, len) })
    }

    /// Frees the link's slots and counts its receives. `lens` is asked for their true lengths
    /// only if this pass verifies.
    ///
    /// # Safety
    /// Everything posted on the link has completed.
    #[inline]
    pub(super) unsafe fn reaped(
        &mut self,
        link: Link,
        lens: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let account = &mut self.accounts[link];
        let (receives, bytes) = (account.receives, std::mem::take(&mut account.expected_bytes));
        (account.sends.posted, account.receives.posted) = (0, 0);
        account.pulse.end_wait();
        if self.is_checking() {
            return (0..receives.posted).try_for_each(|index| {
                // SAFETY: the receive is complete, and has the slot to itself while checking.
                unsafe {
                    self.arrived(link, self.slot(receives, index), lens(index).min(self.size))
                }
            });
        }
        self.tally.received += receives.posted as u64;
        self.tally.received_bytes += bytes;
        Ok(())
    }

    /// Tells the watchdog that this thread waits for the link.
    #[inline]
    pub(super) fn waiting(&self, link: Link) {
        self.accounts[link].pulse.begin_wait();
    }

    #[inline]
    pub(super) fn done(&self, link: Link) {
        self.accounts[link].pulse.end_wait();
    }

    /// Whether the library may still be using a slot.
    pub fn is_busy(&self) -> bool {
        let posted = |account: &Account| account.sends.posted + account.receives.posted > 0;
        self.ring.in_flight > 0 || self.accounts.iter().any(posted)
    }

    /// Keeps the memory for ever, for a library that cannot be made to let go of it.
    pub(super) fn leak(&self) {
        std::mem::forget((self.memory.clone(), self.source.clone()));
    }
}

/// Records and one-sided operations, both on link 0.
impl Ledger {
    /// A record's place in the source region, which nothing writes.
    #[inline]
    pub(super) fn record(&self, span: Span) -> Result<*const u8> {
        let inside = |source: &&Buffer| span.offset.saturating_add(span.len) <= source.len();
        let source = self.source.as_ref().filter(inside).ok_or_else(|| self.misuse(0, span.len))?;
        Ok(source.as_ptr().wrapping_add(span.offset))
    }

    /// Copies records into the slot of the `index`-th message of the next window.
    #[inline]
    pub fn pack(&mut self, index: usize, records: &[Span]) -> Result<()> {
        let (sends, len) = (self.accounts[0].sends, records.iter().map(|span| span.len).sum());
        if len > self.size || index >= sends.count || sends.posted > 0 {
            return Err(self.misuse(0, len));
        }
        records.iter().try_fold(self.slot(sends, index), |to, &span| {
            // SAFETY: the record is in the source, the records fit the slot, and no send is posted.
            unsafe { to.copy_from_nonoverlapping(self.record(span)?, span.len) };
            Ok::<_, Error>(to.wrapping_add(span.len))
        })?;
        Ok(())
    }

    #[inline]
    pub fn operations_in_flight(&self) -> usize {
        self.ring.in_flight
    }

    /// Takes the next slot of the ring.
    #[inline]
    pub(super) fn next_operation(&mut self) -> Result<*mut u8> {
        let (sends, index) = (self.accounts[0].sends, self.ring.next);
        if self.ring.in_flight >= sends.count {
            return Err(self.misuse(0, self.size));
        }
        self.ring.in_flight += 1;
        self.ring.next = if index + 1 == sends.count { 0 } else { index + 1 };
        Ok(self.slot(sends, index))
    }

    /// # Safety
    /// The oldest `count` operations have completed.
    #[inline]
    pub(super) unsafe fn operations_completed(&mut self, count: usize) {
        self.ring.in_flight -= count;
        self.tally.add_local(count as u64, self.size);
        self.done(0);
    }

    /// The slot `ahead` places on from the next that an operation will take. The free slots come
    /// in the order of their last use, so the latest completions are the furthest ahead.
    #[inline]
    pub fn free_slot(&mut self, ahead: usize) -> &mut [u8] {
        let sends = self.accounts[0].sends;
        assert!(self.stride > 0 && sends.posted == 0 && ahead + self.ring.in_flight < sends.count);
        let slot = self.slot(sends, (self.ring.next + ahead) % sends.count);
        // SAFETY: the slots rotate, and this one is not in flight.
        unsafe { std::slice::from_raw_parts_mut(slot, self.size) }
    }
}
