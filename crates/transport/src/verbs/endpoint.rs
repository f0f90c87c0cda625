//! A thread's connections, and the polling that keeps them going.

use std::collections::VecDeque;
use std::ptr::with_exposed_provenance;

use ibverbs_sys::ibv_wr_opcode::IBV_WR_SEND_WITH_IMM;
use ibverbs_sys::{ibv_cq, ibv_sge, ibv_wc};

use super::connection::{Connection, Held, Kind, QueuePair};
use super::depths::Depths;
use super::extended::ThreadDomain;
use super::ffi::{Owned, explain_status};
use super::sends::{Chain, Sends};
use super::ticket::{Stripe, Ticket};
use crate::memory::{Buffer, Domains, View};
use crate::{Endpoint, Error, Gather, Landing, Ledger, Link, RemoteMemory, Result, Wiring, clock};

/// One-sided operations on link 0.
#[derive(Default)]
pub(super) struct Operations {
    pub next_pair: usize,
    pub reaped: u64,
    pub read_back: bool,
    pub immediate: bool,
}

/// The gather lists of described messages, end to end, and each one's entries and bytes.
#[derive(Default)]
pub(super) struct Described {
    pub lists: Vec<ibv_sge>,
    pub messages: Vec<(usize, usize)>,
}

/// What an endpoint has besides its ledger's memory, and the keys of both.
pub(super) struct Memory {
    pub receives: Buffer,
    /// For each link, a ring of the messages that ask its receiver to pull.
    pub pulls: Buffer,
    pub key: u32,
    pub source_key: u32,
    pub domains: Domains,
}

impl Memory {
    pub fn receive_buffer(&self, depths: &Depths, index: usize) -> *mut u8 {
        let offset = index % depths.receive_buffers * depths.receive_stride();
        assert!(offset + depths.receive_stride() <= self.receives.len());
        self.receives.as_ptr().wrapping_add(offset)
    }
}

/// The queue pairs that have free receives, and how many those are.
struct Depleted {
    stripes: Vec<Stripe>,
    receives: usize,
}

impl Depleted {
    /// One more of its receives is free.
    #[inline(always)]
    fn note(&mut self, pair: &QueuePair) {
        if pair.receives.free() == 1 {
            self.stripes.push(pair.stripe);
        }
        self.receives += 1;
    }
}

/// In the order of release.
pub(super) struct Queues {
    pub connections: Vec<Connection>,
    pub completions: Owned<ibv_cq>,
    pub thread_domain: Option<ThreadDomain>,
    pub inline: usize,
}

// The order of the fields is the order of release: queue pairs, their queues, then the memory.
pub(crate) struct VerbsEndpoint {
    pub(super) connections: Vec<Connection>,
    completions: Owned<ibv_cq>,
    pub(super) thread_domain: Option<ThreadDomain>,
    pub(super) sends: Sends,
    pub(super) ledger: Ledger,
    pub(super) memory: Memory,
    pub(super) depths: Depths,
    pub(super) window: usize,
    pub(super) bound: usize,
    pub(super) operations: Operations,
    pub(super) described: Described,
    /// Present when sizes are unknown.
    pub(super) inbox: Option<VecDeque<Held>>,
    polled: [ibv_wc; 32],
    depleted: Depleted,
    overdue: Vec<Stripe>,
}

impl VerbsEndpoint {
    pub(super) fn new(
        wiring: &Wiring,
        Queues { connections, completions, thread_domain, inline }: Queues,
        ledger: Ledger,
        memory: Memory,
        depths: Depths,
    ) -> Self {
        let exposure = wiring.exposure.clone().unwrap_or_default();
        let (read_back, immediate) = (exposure.read_back, exposure.immediate);
        let gathered = if wiring.gathering.is_some() { wiring.window } else { 0 };
        Self {
            sends: Sends::new(depths.burst(), inline),
            depleted: Depleted {
                stripes: Vec::with_capacity(connections.len() * depths.queue_pairs),
                receives: 0,
            },
            overdue: Vec::with_capacity(depths.receives),
            inbox: wiring.dynamic.map(|_| VecDeque::with_capacity(depths.receives)),
            operations: Operations { read_back, immediate, ..Operations::default() },
            described: Described {
                lists: Vec::with_capacity(gathered * depths.gather),
                messages: Vec::with_capacity(gathered),
            },
            window: wiring.window,
            bound: wiring.exceeded_bound().unwrap_or(usize::MAX),
            polled: [ibv_wc::default(); 32],
            connections,
            completions,
            thread_domain,
            ledger,
            memory,
            depths,
        }
    }

    #[inline(always)]
    fn pair(&mut self, Stripe { link, number }: Stripe) -> &mut QueuePair {
        &mut self.connections[link].pairs[number]
    }

    /// Polls until `done`. Nothing may be staged.
    #[inline]
    pub(super) fn poll_until(&mut self, link: Link, done: impl Fn(&Self) -> bool) -> Result<()> {
        self.ledger.waiting(link);
        while !done(self) {
            while !self.poll()? {
                self.ledger.missed(link, clock::now)?;
                self.ledger.relax();
            }
        }
        self.ledger.done(link);
        Ok(())
    }

    /// Polls at most once, and says whether `done` holds.
    #[inline]
    pub(super) fn poll_once(&mut self, link: Link, done: impl Fn(&Self) -> bool) -> Result<bool> {
        self.ledger.waiting(link);
        if !done(self) {
            self.poll()?;
        }
        let is_done = done(self);
        match is_done {
            true => self.ledger.done(link),
            false => self.ledger.missed(link, clock::now)?,
        }
        Ok(is_done)
    }

    /// Handles the completions that there are, and says whether there were any. Receives are
    /// posted again when there is nothing else to do, or when many have been used.
    #[inline(always)]
    fn poll(&mut self) -> Result<bool> {
        const MANY: usize = 16;
        let has_any = self.take_completions()?;
        if self.depleted.receives >= if has_any { MANY } else { 1 } {
            self.replenish()?;
        }
        if !self.overdue.is_empty() && !has_any {
            self.return_overdue_credits()?;
        }
        Ok(has_any)
    }

    #[inline(always)]
    fn take_completions(&mut self) -> Result<bool> {
        let count = self.completions.poll(&mut self.polled)?;
        for index in 0..count.min(self.polled.len()) {
            let completion = &self.polled[index];
            if !completion.is_valid() {
                return Err(self.failure(completion));
            }
            let (stripe, ticket) = Ticket::unpack(completion.wr_id());
            let connection = &mut self.connections[stripe.link];
            let pair = &mut connection.pairs[stripe.number];
            match (ticket, completion.imm_data()) {
                (Ticket::Received, None) if !self.depths.is_ordered => {
                    connection.messages_due -= 1;
                    self.ledger.count_received(completion.len());
                    pair.receives.release_oldest();
                    self.depleted.note(pair);
                }
                (Ticket::Received, header) => self.on_message(stripe, completion.len(), header)?,
                (Ticket::Sent(count), _) => {
                    pair.messages.completed += count;
                    connection.completions_due -= 1;
                }
                (Ticket::Operated(count), _) => pair.operations.completed += count,
            }
        }
        Ok(count > 0)
    }

    /// A request that was not signalled has no id, but its queue pair is known.
    #[cold]
    fn failure(&self, completion: &ibv_wc) -> Error {
        let (status, vendor) = completion.error().unwrap_or_default();
        let what = format!("failed (vendor code {vendor:#x}): {}", explain_status(status));
        let mut pairs = self.connections.iter().flat_map(|it| &it.pairs);
        let pair = pairs.find(|it| it.pair.number() == completion.qp_num);
        self.ledger.link_failure(pair.expect("the queue serves only these").stripe.link, &what)
    }

    #[inline(never)]
    fn on_message(&mut self, stripe: Stripe, len: usize, header: Option<u32>) -> Result<()> {
        let (kind, credits) = header.map_or((Kind::Payload, 0), Kind::of);
        let connection = &mut self.connections[stripe.link];
        let pair = &mut connection.pairs[stripe.number];
        pair.credits += credits;
        let buffer = self.depths.is_ordered.then(|| pair.receives.take());
        match (kind, buffer) {
            (Kind::Credits, _) => {
                // It used no credit, so it earns none, and its receive must be back before the next.
                pair.owed = pair.owed.wrapping_sub(1);
                self.release(stripe, buffer);
                return self.replenish();
            }
            (Kind::Acknowledgement, _) => connection.acknowledgements_due -= 1,
            (Kind::Pulled, _) => connection.pulls_due -= 1,
            (_, Some(buffer)) => {
                self.put_in_order(Held { stripe, buffer, len, kind });
                return Ok(());
            }
            (_, None) => {
                connection.messages_due -= 1;
                self.ledger.count_received(len);
            }
        }
        self.release(stripe, buffer);
        Ok(())
    }

    /// Delivers a message if it is its queue pair's turn, and then those that were waiting for it.
    #[inline]
    fn put_in_order(&mut self, mut message: Held) {
        let link = message.stripe.link;
        if message.stripe.number != self.connections[link].next_arrival {
            return self.pair(message.stripe).early.push_back(message);
        }
        loop {
            let Held { stripe, buffer, len, .. } = message;
            if let Some(inbox) = &mut self.inbox {
                inbox.push_back(message);
            } else {
                self.connections[link].messages_due -= 1;
                // SAFETY: the receive is complete, and has the buffer to itself while checking.
                unsafe { self.ledger.arrived(link, with_exposed_provenance(buffer as usize), len) };
                self.release(stripe, Some(buffer));
            }
            let Connection { pairs, next_arrival, .. } = &mut self.connections[link];
            *next_arrival = if stripe.number + 1 == pairs.len() { 0 } else { stripe.number + 1 };
            let Some(next) = pairs[*next_arrival].early.pop_front() else { return };
            message = next;
        }
    }

    /// Frees a receive: the oldest, or one that has taken its `buffer` out of the ring.
    #[inline(always)]
    pub(super) fn release(&mut self, stripe: Stripe, buffer: Option<u64>) {
        let pair = &mut self.connections[stripe.link].pairs[stripe.number];
        match buffer {
            Some(buffer) => pair.receives.give_back(buffer),
            None => pair.receives.release_oldest(),
        }
        self.depleted.note(pair);
    }

    /// Posts the free receives again, and owes their credits.
    #[inline(never)]
    pub(super) fn replenish(&mut self) -> Result<()> {
        self.depleted.receives = 0;
        while let Some(stripe) = self.depleted.stripes.pop() {
            let pair = self.pair(stripe);
            // SAFETY: the buffers are in the endpoint's memory, which outlives its queue pairs.
            pair.owed = pair.owed.wrapping_add(unsafe { pair.receives.post(&mut pair.pair) }?);
            if pair.is_overdue() && !self.try_returning_credits(stripe)? {
                self.overdue.push(stripe);
            }
        }
        Ok(())
    }

    /// For those whose send queues were full.
    #[cold]
    fn return_overdue_credits(&mut self) -> Result<()> {
        for index in (0..self.overdue.len()).rev() {
            let stripe = self.overdue[index];
            // Another message may have taken them along in the meantime.
            if !self.pair(stripe).is_overdue() || self.try_returning_credits(stripe)? {
                self.overdue.swap_remove(index);
            }
        }
        Ok(())
    }

    fn try_returning_credits(&mut self, stripe: Stripe) -> Result<bool> {
        let has_room = self.pair(stripe).free_entries() > 0;
        if has_room {
            self.post_header(stripe, Kind::Credits)?;
        }
        Ok(has_room)
    }

    /// Posts a message that is only a header, for which the send queue has an entry.
    #[inline]
    pub(super) fn post_header(
        &mut self,
        Stripe { link, number }: Stripe,
        kind: Kind,
    ) -> Result<()> {
        let connection = &mut self.connections[link];
        let request = self.sends.stage(IBV_WR_SEND_WITH_IMM, ibv_sge::default());
        kind.mark(request);
        connection.pairs[number].return_credits(request);
        self.sends.take_staged();
        connection.completions_due +=
            connection.pairs[number].post(&mut self.sends, Chain::ONE, false)?;
        Ok(())
    }
}

impl Endpoint for VerbsEndpoint {
    #[inline]
    fn ledger(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    #[inline]
    fn remote_memory(&mut self) -> Result<&mut impl RemoteMemory> {
        Ok(self)
    }

    #[inline]
    fn gather(&mut self) -> Result<&mut impl Gather> {
        Ok(self)
    }

    fn domains(&self) -> Domains {
        self.memory.domains.clone()
    }

    fn landing_buffers(&mut self) -> Vec<Landing<'_>> {
        if self.bound < self.ledger.size() {
            return self.ledger.receive_buffers();
        }
        let (memory, depths) = (&self.memory, &self.depths);
        // SAFETY: these are buffers of that length, which only the adapter uses.
        let buffer = |index| unsafe {
            Landing::new(memory.receive_buffer(depths, index), depths.receive_len)
        };
        (0..self.depths.receive_buffers).map(buffer).collect()
    }

    fn has_stray_message(&mut self) -> Result<bool> {
        // The peer is about to close, so nothing more is sent.
        while self.take_completions()? {}
        let is_unasked = |it: &Connection| {
            it.messages_due.min(it.acknowledgements_due) < 0
                || it.pairs.iter().any(|pair| !pair.early.is_empty())
        };
        let is_waiting = self.inbox.as_ref().is_some_and(|inbox| !inbox.is_empty());
        Ok(is_waiting || self.connections.iter().any(is_unasked))
    }
}
