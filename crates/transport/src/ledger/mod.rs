//! An endpoint's buffers and accounts: which slot a message uses, what it holds, how many moved.
//!
//! This is the unsafe layer that every transport shares. The slots of a window alias unless they
//! rotate, so they are raw pointers; a slice is made only of a slot that nothing else is using.

mod operations;
mod records;

use std::cell::Cell;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use self::operations::Ring;
pub use self::records::Span;
use crate::backoff::{Backoff, Silence};
use crate::content::Checker;
use crate::layout::{Layout, Slots};
use crate::memory::{Buffer, Exposed, PAGE, View};
use crate::{Error, Landing, Link, LinkError, Pulse, Result, Tally, Wiring, failed};

/// Slots in a row.
pub(super) struct Run {
    next: *mut u8,
    stride: usize,
}

impl Run {
    #[inline(always)]
    pub fn take(&mut self) -> *mut u8 {
        let following = self.next.wrapping_add(self.stride);
        std::mem::replace(&mut self.next, following)
    }
}

struct Account {
    sends: Slots,
    receives: Slots,
    /// The bytes that the posted receives expect.
    expected_bytes: u64,
    /// In the job.
    rank: usize,
    /// The link's number among all of the rank's.
    number: usize,
    pulse: Pulse,
    silence: Silence,
}

/// An endpoint's buffers and counts.
pub struct Ledger {
    memory: Buffer,
    base: *mut u8,
    source: Option<Buffer>,
    pub(crate) region: Option<Exposed>,
    own_rank: usize,
    size: usize,
    stride: usize,
    scratch: usize,
    own_links: usize,
    accounts: Vec<Account>,
    ring: Ring,
    checker: Option<Arc<dyn Checker>>,
    /// The first wrong data. The pass goes on, so that all ranks can hear of it at its end.
    pub fault: Option<Error>,
    /// Whether the slots were laid out for a checker.
    can_check: bool,
    polls: bool,
    yielding: bool,
    backoff: Backoff,
    timeout: Option<Duration>,
    has_failed: Cell<bool>,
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
    ) -> Self {
        assert!(memory.len() >= layout.total);
        let (own_links, first) = (wiring.threads[thread].len(), wiring.first_link(thread));
        let all_links = wiring.links().count();
        let accounts = wiring.reachable_links(thread).into_iter().enumerate();
        let accounts = accounts.map(|(link, (_, peer))| {
            let [sends, receives] = layout.slots[link.min(own_links)];
            let (number, rank) = ((first + link) % all_links, wiring.job_rank(peer.rank));
            let (pulse, silence) = (Pulse::of_peer(rank), Silence::default());
            Account { sends, receives, expected_bytes: 0, rank, number, pulse, silence }
        });
        Self {
            base: memory.as_ptr(),
            memory,
            source,
            region: None,
            own_rank: wiring.job_rank(wiring.rank),
            size: wiring.size,
            stride: layout.stride,
            scratch: wiring.scratch,
            own_links,
            accounts: accounts.collect(),
            ring: Ring::default(),
            checker: None,
            fault: None,
            can_check: wiring.checking,
            polls: wiring.yielding || wiring.timeout.is_some(),
            yielding: wiring.yielding,
            backoff: Backoff::default(),
            timeout: wiring.timeout,
            has_failed: false.into(),
            tally: Tally::default(),
            pulse: Pulse::default(),
        }
    }

    /// Has every message from now on filled and checked. The wiring must have said so.
    pub fn set_checker(&mut self, checker: Arc<dyn Checker>) {
        assert!(self.can_check && !self.is_busy());
        self.checker = Some(checker);
    }

    /// The memory that this rank exposes to its peers.
    pub fn region(&self) -> Result<&Exposed> {
        self.region.as_ref().ok_or_else(|| failed!("this rank exposes no memory"))
    }

    /// The largest message.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.size
    }

    #[inline(always)]
    pub fn is_checking(&self) -> bool {
        self.checker.is_some()
    }

    /// Whether a wait may be left to the library, which neither yields nor gives up.
    #[inline(always)]
    pub(super) fn may_block(&self) -> bool {
        !self.polls
    }

    #[inline(always)]
    pub(super) fn relax(&self) {
        if self.yielding {
            self.backoff.yield_now_and_then();
        }
    }

    /// Call after a poll of the link that found nothing. It fails once the timeout has passed.
    #[inline(always)]
    pub(super) fn missed(&self, link: Link, now: impl FnOnce() -> u64) -> Result<()> {
        let Some(timeout) = self.timeout else { return Ok(()) };
        let Account { silence, pulse, .. } = &self.accounts[link];
        match silence.length(pulse.beats(), now) {
            Some(nanos) if Duration::from_nanos(nanos) > timeout => {
                Err(self.link_failure(link, &format!("made no progress for {timeout:?}")))
            }
            _ => Ok(()),
        }
    }

    #[cold]
    pub(super) fn link_failure(&self, link: Link, what: &str) -> Error {
        self.has_failed.set(true);
        let peer = self.rank(link);
        let text = format!("a transfer with rank {peer} {what}").into();
        Error::Link(Box::new(LinkError { links: vec![[self.own_rank, peer]], text }))
    }

    /// The peer's rank in the job.
    pub fn rank(&self, link: Link) -> usize {
        self.accounts[link].rank
    }

    pub fn pulses(&self) -> impl Iterator<Item = Pulse> {
        self.accounts.iter().map(|account| &account.pulse).chain([&self.pulse]).cloned()
    }

    /// A cache line to send signals from, and one to receive them into. Nobody reads them.
    #[inline(always)]
    pub(super) fn signals(&self) -> [*mut u8; 2] {
        [self.base, self.base.wrapping_add(PAGE / 2)]
    }

    /// Page-aligned bytes that no transfer uses between calls.
    pub fn scratch(&mut self) -> &mut [u8] {
        // SAFETY: the layout reserves them after the first page, and lends them to no slot.
        unsafe { std::slice::from_raw_parts_mut(self.base.add(PAGE), self.scratch) }
    }

    #[inline(always)]
    fn slot(&self, slots: Slots, index: usize) -> *mut u8 {
        self.base.wrapping_add(slots.offset + index * self.stride)
    }

    #[cold]
    pub(super) fn misuse(&self, link: Link) -> Error {
        failed!(
            "the pattern asks more of link {link} than it declared: a message is above {} bytes, \
             beyond the window, outside a region, or against the link's direction",
            self.size
        )
    }

    /// Slots for `count` messages to send, which stay taken until the link is reaped.
    #[inline(always)]
    pub(super) fn take_send_slots(&mut self, link: Link, count: usize) -> Result<Run> {
        let run = self.free_run(self.accounts[link].sends, count).filter(|_| link < self.own_links);
        let run = run.ok_or_else(|| self.misuse(link))?;
        self.accounts[link].sends.posted += count;
        Ok(run)
    }

    /// The same for `count` messages of `len` bytes to arrive in.
    #[inline(always)]
    pub(super) fn take_receive_slots(
        &mut self,
        link: Link,
        count: usize,
        len: usize,
    ) -> Result<Run> {
        let run = self.free_run(self.accounts[link].receives, count).filter(|_| len <= self.size);
        let run = run.ok_or_else(|| self.misuse(link))?;
        let account = &mut self.accounts[link];
        account.receives.posted += count;
        account.expected_bytes += (count * len) as u64;
        Ok(run)
    }

    #[inline(always)]
    pub(super) fn has_receives(&self, link: Link) -> bool {
        self.accounts[link].receives.posted > 0
    }

    /// Frees the link's receive slots without counting them.
    ///
    /// # Safety
    /// Their receives have completed.
    pub(super) unsafe fn release_receive_slots(&mut self, link: Link) {
        let account = &mut self.accounts[link];
        (account.receives.posted, account.expected_bytes) = (0, 0);
    }

    #[inline(always)]
    fn free_run(&self, slots: Slots, count: usize) -> Option<Run> {
        (count <= slots.count - slots.posted)
            .then(|| Run { next: self.slot(slots, slots.posted), stride: self.stride })
    }

    /// Makes sure that a message fits its slot, and fills it if this pass verifies.
    ///
    /// # Safety
    /// `slot` is a send slot that is not yet posted.
    #[inline(always)]
    pub(super) unsafe fn load(&self, link: Link, slot: *mut u8, len: usize) -> Result<()> {
        if len > self.size {
            return Err(self.misuse(link));
        }
        if let Some(checker) = &self.checker {
            // SAFETY: the caller's promise; slots do not alias while checking.
            checker.fill(self.accounts[link].number, unsafe {
                std::slice::from_raw_parts_mut(slot, len)
            });
        }
        Ok(())
    }

    /// The loaded slot of a send that will be complete before the next is started.
    #[inline(always)]
    pub(super) fn outgoing(&self, link: Link, len: usize) -> Result<*const u8> {
        let slot =
            self.free_run(self.accounts[link].sends, 1).ok_or_else(|| self.misuse(link))?.take();
        // SAFETY: the slot is free.
        unsafe { self.load(link, slot, len) }.map(|()| slot.cast_const())
    }

    /// The slot of such a receive, of at most `len` bytes.
    #[inline(always)]
    pub(super) fn incoming(&self, link: Link, len: usize) -> Result<*mut u8> {
        let run = self.free_run(self.accounts[link].receives, 1).filter(|_| len <= self.size);
        Ok(run.ok_or_else(|| self.misuse(link))?.take())
    }

    #[inline(always)]
    pub(super) fn count_sent(&mut self, count: usize, bytes: usize) {
        self.tally.sent += count as u64;
        self.tally.sent_bytes += bytes as u64;
    }

    #[inline(always)]
    pub(super) fn count_received(&mut self, bytes: usize) {
        self.tally.received += 1;
        self.tally.received_bytes += bytes as u64;
    }

    /// Counts a message, and checks it if this pass verifies.
    ///
    /// # Safety
    /// If this pass verifies, `data` holds `len` bytes that nothing is writing.
    #[inline(always)]
    pub(super) unsafe fn arrived(&mut self, link: Link, data: *const u8, len: usize) {
        self.count_received(len);
        let Some(checker) = &self.checker else { return };
        // SAFETY: the caller's promise.
        let message = unsafe { std::slice::from_raw_parts(data, len) };
        self.checked(checker.check(self.accounts[link].number, message));
    }

    /// Counts a message or an operation that was checked, and keeps the first fault.
    pub fn checked(&mut self, verdict: Result<()>) {
        match verdict {
            Ok(()) => self.tally.verified += 1,
            Err(fault) => _ = self.fault.get_or_insert(fault),
        }
    }

    /// Tells the checker, if there is one, how many messages a link will carry in the next batch.
    pub fn announce(&self, count: u64) {
        self.checker.iter().for_each(|checker| checker.announce(count));
    }

    /// Frees the link's send slots.
    ///
    /// # Safety
    /// Every send posted on the link has completed.
    #[inline(always)]
    pub(super) unsafe fn sends_reaped(&mut self, link: Link) {
        self.accounts[link].sends.posted = 0;
    }

    /// Frees the link's receive slots and counts them. `lens` is asked for their true lengths
    /// only if this pass verifies.
    ///
    /// # Safety
    /// Every receive posted on the link has completed.
    #[inline(always)]
    pub(super) unsafe fn receives_reaped(&mut self, link: Link, lens: impl Fn(usize) -> usize) {
        let account = &mut self.accounts[link];
        let (receives, bytes) = (account.receives, std::mem::take(&mut account.expected_bytes));
        account.receives.posted = 0;
        account.pulse.end_wait();
        if self.is_checking() {
            return (0..receives.posted).for_each(|index| {
                // SAFETY: the receive is complete, and has the slot to itself while checking.
                unsafe {
                    self.arrived(link, self.slot(receives, index), lens(index).min(self.size))
                }
            });
        }
        self.tally.received += receives.posted as u64;
        self.tally.received_bytes += bytes;
    }

    /// The buffers that messages are sent from and operations work on, each once.
    pub fn send_buffers(&mut self) -> Vec<&mut [u8]> {
        self.buffers(|account| account.sends)
    }

    /// The buffers that posted receives land in, each once.
    pub(super) fn receive_buffers(&mut self) -> Vec<Landing<'_>> {
        self.buffers(|account| account.receives).into_iter().map(Landing::from).collect()
    }

    fn buffers(&mut self, direction: fn(&Account) -> Slots) -> Vec<&mut [u8]> {
        assert!(!self.is_busy(), "buffers are looked at between batches");
        let this = &*self;
        let starts = this.accounts.iter().map(direction).flat_map(|slots| {
            let distinct = if this.stride == 0 { slots.count.min(1) } else { slots.count };
            (0..distinct).map(move |index| this.slot(slots, index))
        });
        // SAFETY: no slot is in use, and slots that start apart do not overlap.
        let buffer = |start| unsafe { std::slice::from_raw_parts_mut(start, this.size) };
        starts.unique().map(buffer).collect()
    }

    /// Tells the watchdog that this thread waits for the link.
    #[inline(always)]
    pub(super) fn waiting(&self, link: Link) {
        self.accounts[link].pulse.begin_wait();
    }

    #[inline(always)]
    pub(super) fn done(&self, link: Link) {
        self.accounts[link].pulse.end_wait();
    }

    /// Whether the library may still be using a slot.
    pub fn is_busy(&self) -> bool {
        let posted = |account: &Account| account.sends.posted + account.receives.posted > 0;
        self.has_failed.get() || self.ring.in_flight > 0 || self.accounts.iter().any(posted)
    }

    /// Keeps the memory for ever, for a library that cannot be made to let go of it.
    pub(super) fn leak(&self) {
        std::mem::forget((self.memory.clone(), self.source.clone()));
    }
}

#[cfg(test)]
mod tests;
