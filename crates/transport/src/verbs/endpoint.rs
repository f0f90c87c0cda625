//! A thread's connections, and the polling that keeps them going.
//!
//! A sender holds a credit for each receive that its peer has posted for it. Credits come back in
//! the immediate data of other messages, or in a message of their own when there are none.

use std::collections::VecDeque;

use ibverbs_sys::{ibv_cq, ibv_qp, ibv_send_wr, ibv_sge, ibv_wc, ibv_wr_opcode};
use itertools::Itertools;

use super::depths::Depths;
use super::ffi::{Owned, explain_status};
use super::queues::{Receives, Sends, Ticket};
use crate::memory::{Domains, Extent};
use crate::{Endpoint, Error, Gather, Landing, Ledger, Link, RemoteMemory, Result, Wiring, clock};

/// What a message is: the low bits of its immediate data, above which are the credits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Payload,
    /// Stands for a payload that is too large for the receive buffers.
    Pull,
    /// Such a payload has been read, and its buffer is free.
    Pulled,
    Acknowledgement,
    Credits,
}

/// The bits of the immediate data that hold the kind.
const KIND_BITS: usize = 3;
const KINDS: [Kind; 5] =
    [Kind::Payload, Kind::Pull, Kind::Pulled, Kind::Acknowledgement, Kind::Credits];

pub(super) struct Connection {
    pub pair: Owned<ibv_qp>,
    pub first_packet: u32,
    /// How many receives the kernel may post, and how many it has since it last reaped them.
    pub receive_window: usize,
    pub receives_posted: usize,
    /// The peer's memory, with its key.
    pub remote: Option<(Extent, u32)>,
    /// Requests on the message queue: its depth, those staged so far, and those completed.
    depth: u64,
    pub posted: u64,
    pub completed: u64,
    /// The number of the last signalled request.
    pub signalled: u64,
    pub credits: usize,
    /// The credits that the peer has when none is in use, and those that we have yet to return.
    granted: usize,
    owed: usize,
    /// What the kernel waits for, less what has come: a message may come before it is asked for.
    pub messages_due: i64,
    pub acknowledgements_due: i64,
    /// Payloads that the peer has yet to read.
    pub pulls_due: usize,
}

impl Connection {
    pub fn new(
        pair: Owned<ibv_qp>,
        first_packet: u32,
        receive_window: usize,
        depth: usize,
        granted: usize,
    ) -> Self {
        Self {
            pair,
            first_packet,
            receive_window,
            receives_posted: 0,
            remote: None,
            depth: depth as u64,
            posted: 0,
            completed: 0,
            signalled: 0,
            credits: 0,
            granted,
            owed: 0,
            messages_due: 0,
            acknowledgements_due: 0,
            pulls_due: 0,
        }
    }

    #[inline]
    pub fn has_room(&self) -> bool {
        self.posted - self.completed < self.depth
    }

    #[inline]
    pub fn has_sent_all(&self) -> bool {
        self.completed >= self.signalled && self.acknowledgements_due <= 0 && self.pulls_due == 0
    }
}

/// A message that holds its slot until the kernel asks for one of unknown size.
pub(super) struct Waiting {
    pub link: Link,
    pub slot: usize,
    pub len: usize,
    pub kind: Kind,
}

/// Counts of one-sided operations on link 0.
#[derive(Default)]
pub(super) struct Operations {
    pub posted: u64,
    pub signalled: u64,
    pub completed: u64,
    pub reaped: u64,
    pub read_back: bool,
}

// The order of the fields is the order of release: queue pairs, their queues, then the memory.
pub(crate) struct VerbsEndpoint {
    pub(super) connections: Vec<Connection>,
    pub(super) receives: Receives,
    completions: Owned<ibv_cq>,
    pub(super) sends: Sends,
    pub(super) ledger: Ledger,
    pub(super) depths: Depths,
    pub(super) window: usize,
    pub(super) bound: usize,
    pub(super) operations: Operations,
    /// Present when sizes are unknown.
    pub(super) inbox: Option<VecDeque<Waiting>>,
    polled: [ibv_wc; 32],
    /// Queue pair numbers, sorted, with their links.
    links: Vec<(u32, Link)>,
    /// The links that the free slots were used by.
    freed_by: Vec<Link>,
    /// Links that are owed so many credits that they cannot wait for another message.
    overdue: Vec<Link>,
    domains: Domains,
}

impl VerbsEndpoint {
    pub(super) fn new(
        wiring: &Wiring,
        connections: Vec<Connection>,
        receives: Receives,
        completions: Owned<ibv_cq>,
        sends: Sends,
        ledger: Ledger,
        depths: Depths,
    ) -> Self {
        let read_back = wiring.exposure.as_ref().is_some_and(|exposure| exposure.read_back);
        Self {
            links: connections.iter().map(|it| it.pair.number()).zip(0..).sorted().collect(),
            freed_by: Vec::with_capacity(depths.receives),
            overdue: Vec::with_capacity(depths.receives),
            inbox: wiring.dynamic.map(|_| VecDeque::with_capacity(depths.receives)),
            operations: Operations { read_back, ..Operations::default() },
            window: wiring.window,
            bound: wiring.exceeded_bound().unwrap_or(usize::MAX),
            polled: [ibv_wc::default(); 32],
            connections,
            receives,
            completions,
            sends,
            ledger,
            depths,
            domains: Domains::none(),
        }
    }

    pub(super) fn with_domains(mut self, domains: Domains) -> Self {
        self.domains = domains;
        self
    }

    /// Polls until `done`. Nothing may be staged.
    #[inline]
    pub(super) fn poll_until(&mut self, link: Link, done: impl Fn(&Self) -> bool) -> Result<()> {
        self.ledger.waiting(link);
        while !done(self) {
            if !self.poll()? {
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
    #[inline]
    pub(super) fn poll(&mut self) -> Result<bool> {
        let count = self.take_completions()?;
        if count == 0 || self.receives.free() >= self.depths.post_list.max(8) {
            self.replenish()?;
            self.return_overdue_credits()?;
        }
        Ok(count > 0)
    }

    #[inline(always)]
    fn take_completions(&mut self) -> Result<usize> {
        let count = self.completions.poll(&mut self.polled)?;
        for index in 0..count {
            let completion = &self.polled[index];
            match Ticket::unpack(completion.wr_id()) {
                _ if !completion.is_valid() => return Err(self.failure(completion)),
                Ticket::Sent(link, requests) => self.connections[link].completed = requests,
                Ticket::Operated(operations) => self.operations.completed = operations,
                Ticket::Received(slot) => {
                    let header = completion.imm_data().map_or(0, u32::from_be) as usize;
                    self.on_message(self.link_of(completion), slot, completion.len(), header)?;
                }
            }
        }
        Ok(count)
    }

    #[inline]
    fn link_of(&self, completion: &ibv_wc) -> Link {
        let found = self.links.binary_search_by_key(&completion.qp_num, |&(number, _)| number);
        self.links[found.expect("the queue serves only these pairs")].1
    }

    #[cold]
    fn failure(&self, completion: &ibv_wc) -> Error {
        let (status, vendor) = completion.error().unwrap_or_default();
        let what = format!("failed (vendor code {vendor:#x}): {}", explain_status(status));
        self.ledger.link_failure(self.link_of(completion), &what)
    }

    #[inline]
    fn on_message(&mut self, link: Link, slot: usize, len: usize, header: usize) -> Result<()> {
        let (connection, kind) = (&mut self.connections[link], KINDS[header % (1 << KIND_BITS)]);
        connection.credits += header >> KIND_BITS;
        match (kind, &mut self.inbox) {
            (Kind::Credits, _) => {
                // It used no credit, so its slot must be back before the next such message.
                self.receives.release(slot);
                return self.replenish();
            }
            (Kind::Acknowledgement, _) => connection.acknowledgements_due -= 1,
            (Kind::Pulled, _) => connection.pulls_due -= 1,
            (_, Some(inbox)) => {
                inbox.push_back(Waiting { link, slot, len, kind });
                return Ok(());
            }
            (_, None) => {
                connection.messages_due -= 1;
                // SAFETY: the receive is complete, and has the buffer to itself while checking.
                unsafe { self.ledger.arrived(link, self.receives.data(slot), len) };
            }
        }
        self.release(link, slot);
        Ok(())
    }

    #[inline]
    pub(super) fn release(&mut self, link: Link, slot: usize) {
        self.receives.release(slot);
        self.freed_by.push(link);
    }

    /// Posts the free slots again, and owes their credits.
    #[inline]
    pub(super) fn replenish(&mut self) -> Result<()> {
        if self.receives.free() == 0 {
            return Ok(());
        }
        self.receives.repost(&self.connections[0].pair)?;
        for link in self.freed_by.drain(..) {
            let connection = &mut self.connections[link];
            connection.owed += 1;
            if connection.owed == connection.granted - connection.granted / 4 {
                self.overdue.push(link);
            }
        }
        Ok(())
    }

    #[inline]
    fn return_overdue_credits(&mut self) -> Result<()> {
        for index in (0..self.overdue.len()).rev() {
            let link = self.overdue[index];
            let Connection { owed, granted, .. } = self.connections[link];
            // An acknowledgement may have taken them along in the meantime.
            if owed >= granted - granted / 4 {
                if !self.connections[link].has_room() {
                    continue;
                }
                self.stage_message(link, Kind::Credits, ibv_sge::default(), false);
                self.post(link)?;
            }
            self.overdue.swap_remove(index);
        }
        Ok(())
    }

    /// Stages a request on the link's message queue, which must have room.
    #[inline]
    pub(super) fn stage(
        &mut self,
        link: Link,
        opcode: ibv_wr_opcode::Type,
        entry: ibv_sge,
        signal: bool,
    ) -> &mut ibv_send_wr {
        let connection = &mut self.connections[link];
        connection.posted += 1;
        let signalled =
            signal || connection.posted - connection.signalled >= self.depths.signal_every as u64;
        if signalled {
            connection.signalled = connection.posted;
        }
        self.sends.stage(opcode, entry, Ticket::Sent(link, connection.posted), signalled)
    }

    /// Stages a message, for which there must be room and, unless it returns them, a credit.
    #[inline]
    pub(super) fn stage_message(
        &mut self,
        link: Link,
        kind: Kind,
        entry: ibv_sge,
        signal: bool,
    ) -> &mut ibv_send_wr {
        let connection = &mut self.connections[link];
        connection.credits -= usize::from(kind != Kind::Credits);
        if kind == Kind::Payload && connection.owed <= connection.granted / 4 {
            return self.stage(link, ibv_wr_opcode::IBV_WR_SEND, entry, signal);
        }
        let header = std::mem::take(&mut connection.owed) << KIND_BITS | kind as usize;
        let request = self.stage(link, ibv_wr_opcode::IBV_WR_SEND_WITH_IMM, entry, signal);
        request.__bindgen_anon_1.imm_data = (header as u32).to_be();
        request
    }

    #[inline]
    pub(super) fn post(&mut self, link: Link) -> Result<()> {
        // SAFETY: requests name only memory of this endpoint's, which outlives its queue pairs,
        // and are staged only when the queue has room.
        unsafe { self.sends.post(&self.connections[link].pair) }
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
        self.domains.clone()
    }

    fn landing_buffers(&mut self) -> Vec<Landing<'_>> {
        if self.bound < self.ledger.size() {
            return self.ledger.receive_buffers();
        }
        let (receives, len) = (&self.receives, self.depths.receive_len);
        // SAFETY: these are buffers of that length, which only the adapter uses.
        let buffer = |slot| unsafe { Landing::new(receives.data(slot).cast_mut(), len) };
        (0..self.depths.receive_buffers()).map(buffer).collect()
    }

    fn has_stray_message(&mut self) -> Result<bool> {
        // The peer is about to close, so nothing more is sent.
        while self.take_completions()? > 0 {}
        let unasked =
            self.connections.iter().any(|it| it.messages_due.min(it.acknowledgements_due) < 0);
        Ok(unasked || self.inbox.as_ref().is_some_and(|inbox| !inbox.is_empty()))
    }
}
