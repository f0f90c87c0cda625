//! A link's queue pairs, which take its messages and operations strictly in turn, and their accounts.
//!
//! A sender holds a credit for each receive that its peer has posted on a queue pair. Credits come
//! back in the immediate data of other messages, or in a message of their own when there are none.

use std::collections::VecDeque;

use ibverbs_sys::ibv_wr_opcode::IBV_WR_SEND_WITH_IMM;
use ibverbs_sys::{ibv_qp, ibv_send_wr};

use super::ffi::Owned;
use super::receives::Receives;
use super::sends::{Chain, Sends};
use super::ticket::{Stripe, Ticket};
use crate::Result;
use crate::memory::Extent;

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

const KIND_BITS: u32 = 3;

impl Kind {
    #[inline(always)]
    pub fn mark(self, request: &mut ibv_send_wr) {
        request.__bindgen_anon_1.imm_data = (self as u32).to_be();
    }

    /// The kind and the credits in immediate data.
    #[inline]
    pub fn of(immediate: u32) -> (Self, usize) {
        use Kind::*;
        let header = u32::from_be(immediate) as usize;
        let kinds = [Payload, Pull, Pulled, Acknowledgement, Credits];
        (kinds[header % (1 << KIND_BITS)], header >> KIND_BITS)
    }
}

/// A message that holds its buffer until it is its turn, or until the kernel asks for it.
pub(super) struct Held {
    pub stripe: Stripe,
    pub buffer: u64,
    pub len: usize,
    pub kind: Kind,
}

/// Counts of one kind of request on a queue pair.
#[derive(Default)]
pub(super) struct Progress {
    pub posted: u64,
    /// Up to the last that asked for a completion.
    pub signalled: u64,
    pub completed: u64,
}

impl Progress {
    /// If a completion is due, how many requests it stands for.
    #[inline(always)]
    pub fn signal(&mut self, is_awaited: bool, every: u64) -> Option<u64> {
        let unsignalled = self.posted - self.signalled;
        (is_awaited || unsignalled >= every).then(|| {
            self.signalled = self.posted;
            unsignalled
        })
    }
}

pub(super) struct QueuePair {
    pub pair: Owned<ibv_qp>,
    pub stripe: Stripe,
    pub receives: Receives,
    pub messages: Progress,
    pub operations: Progress,
    /// The send queue's entries for messages, and how many go to a completion.
    pub depth: u64,
    pub signal_every: u64,
    pub credits: usize,
    /// The credits that the peer has when none is in use, and those that we have yet to return.
    pub granted: usize,
    pub owed: usize,
    /// Messages that have overtaken one on another queue pair.
    pub early: VecDeque<Held>,
}

impl QueuePair {
    #[inline(always)]
    pub fn free_entries(&self) -> usize {
        (self.depth - (self.messages.posted - self.messages.completed)) as usize
    }

    /// How many messages can be posted now.
    #[inline(always)]
    pub fn room(&self) -> usize {
        self.free_entries().min(self.credits)
    }

    /// Whether it owes so many credits that they cannot wait for another message.
    #[inline(always)]
    pub fn is_overdue(&self) -> bool {
        self.owed >= self.granted - self.granted / 4
    }

    /// Puts the credits that are owed into a message, unless they are few and it has no header yet.
    #[inline(always)]
    pub fn return_credits(&mut self, request: &mut ibv_send_wr) {
        if request.opcode != IBV_WR_SEND_WITH_IMM {
            if self.owed <= self.granted / 4 {
                return;
            }
            request.opcode = IBV_WR_SEND_WITH_IMM;
            Kind::Payload.mark(request);
        }
        let credits = (std::mem::take(&mut self.owed) as u32) << KIND_BITS;
        // SAFETY: every form of the union is a plain word.
        unsafe { request.__bindgen_anon_1.imm_data |= credits.to_be() };
    }

    /// Posts requests for which there are free entries, and says how many completions will come.
    #[inline(always)]
    pub fn post(&mut self, sends: &mut Sends, chain: Chain, is_awaited: bool) -> Result<usize> {
        let (Self { pair, messages, stripe, signal_every, .. }, mut completions) = (self, 0);
        let signal = |is_last| {
            messages.posted += 1;
            let count = messages.signal(is_awaited && is_last, *signal_every)?;
            completions += 1;
            Some(Ticket::Sent(count).pack(*stripe))
        };
        // SAFETY: requests name only the endpoint's memory, which outlives its queue pairs.
        unsafe { sends.post(pair, chain, None, signal) }.map(|()| completions)
    }
}

#[derive(Default)]
pub(super) struct Connection {
    /// Signals go on the first.
    pub pairs: Vec<QueuePair>,
    /// The queue pairs whose turn it is.
    pub next_send: usize,
    pub next_arrival: usize,
    /// How many receives the kernel may post, and how many it has since it last reaped them.
    pub receive_window: usize,
    pub receives_posted: usize,
    /// The peer's memory, with its key.
    pub remote: Option<(Extent, u32)>,
    pub completions_due: usize,
    /// What the kernel waits for, less what has come: a message may come before it is asked for.
    pub messages_due: i64,
    pub acknowledgements_due: i64,
    /// Payloads that the peer has yet to read, and how many there have been.
    pub pulls_due: usize,
    pub pulls: usize,
}

impl Connection {
    #[inline(always)]
    pub fn has_sent_all(&self) -> bool {
        self.completions_due == 0 && self.acknowledgements_due <= 0 && self.pulls_due == 0
    }

    /// The least of some figure over the queue pairs.
    #[inline(always)]
    pub fn least<T: Ord>(&self, figure: impl Fn(&QueuePair) -> T) -> T {
        match &self.pairs[..] {
            [only] => figure(only),
            pairs => pairs.iter().map(figure).min().expect("a link has a queue pair"),
        }
    }
}

/// Deals `end` staged requests to `pairs` in turn from `next` on, and moves that on.
#[inline(always)]
pub(super) fn deal(
    pairs: &mut [QueuePair],
    next: &mut usize,
    end: usize,
    mut post: impl FnMut(&mut QueuePair, Chain) -> Result<()>,
) -> Result<()> {
    let step = pairs.len();
    // The usual case is spared the division.
    if let ([only], 1..) = (&mut *pairs, end) {
        return post(only, Chain { first: 0, step: 1, end });
    }
    let start = std::mem::replace(next, (*next + end) % step);
    (0..end.min(step)).try_for_each(|first| {
        let number = (start + first).checked_sub(step).unwrap_or(start + first);
        post(&mut pairs[number], Chain { first, step, end })
    })
}
