//! How deep a thread's queues are: enough that none overflows, within the device's limits. Pure.

use rankbench_common::skipped;
use serde::{Deserialize, Serialize};

use crate::memory::{PAGE, stride};
use crate::{Peer, Wiring};
use crate::{Result, refused};

/// Requests per post, and per completion, unless the user says otherwise.
const DEFAULT_BATCH: usize = 16;
/// Receives that each queue pair has beyond its credits, for messages that only return credits.
const CREDIT_RECEIVES: usize = 2;
/// Credits for a direction that carries only acknowledgements.
const SIGNAL_CREDITS: usize = 4;
/// Send-queue entries for acknowledgements, credits and pulls.
const SIGNAL_SENDS: usize = 8;
/// The size of the message that asks a receiver to pull: an offset and a length.
pub(super) const PULL_BYTES: usize = 16;

/// The device's limits, as `ibv_query_device` names them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Limits {
    pub max_qp_wr: usize,
    pub max_sge: usize,
    pub max_cqe: usize,
    pub max_qp_rd_atom: usize,
    pub max_qp_init_rd_atom: usize,
    pub atomics: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Depths {
    /// Of each link. The next few are of each queue pair.
    pub queue_pairs: usize,
    pub post_list: usize,
    pub signal_every: usize,
    /// The most entries in a gather list.
    pub gather: usize,
    message_sends: usize,
    operation_sends: usize,
    payload_credits: usize,
    /// Whether writes arrive here that each use up a receive.
    takes_immediates: bool,
    /// Whether messages are looked at, and so must be put back in order. Otherwise they are counted.
    pub is_ordered: bool,
    /// The bytes in each receive buffer. The rest are of the whole thread.
    pub receive_len: usize,
    pub receive_buffers: usize,
    pub receives: usize,
    pub completions: usize,
}

impl Depths {
    pub fn new(
        wiring: &Wiring,
        peers: &[Peer],
        limits: &Limits,
        queue_pairs: usize,
    ) -> Result<Self> {
        let gather = wiring.gathering.and_then(|gathering| gathering.records).unwrap_or(1);
        if gather > limits.max_sge {
            let most = limits.max_sge;
            return Err(skipped!(
                "the device gathers at most {most} records in a message, not {gather}"
            ));
        }
        let exposure = wiring.exposure.as_ref();
        // The most and the fewest of a window that a queue pair gets.
        let (most, fewest) =
            (wiring.window.div_ceil(queue_pairs), (wiring.window / queue_pairs).max(1));
        // Unsignalled requests hold their entries until a later one completes.
        let unsignalled = if exposure.is_some() { fewest } else { limits.max_qp_wr / 4 };
        let has_immediates = exposure.is_some_and(|it| it.immediate);
        let is_ordered = wiring.checking || wiring.dynamic.is_some();
        let is_distinct = wiring.rotate || is_ordered;
        let receive_len = match wiring.exceeded_bound() {
            _ if exposure.is_some() || !peers.iter().any(|peer| peer.receives) => 0,
            Some(bound) => bound.max(PULL_BYTES),
            None => wiring.size,
        };
        let mut depths = Self {
            queue_pairs,
            post_list: wiring.setting("post_list").unwrap_or(DEFAULT_BATCH).min(fewest),
            signal_every: wiring.setting("signal_every").unwrap_or(DEFAULT_BATCH).min(unsignalled),
            gather,
            message_sends: if exposure.is_none() { most } else { 0 },
            operation_sends: exposure.map_or(0, |it| most * (1 + usize::from(it.read_back)) + 1),
            // With two windows, credits ride on acknowledgements and nobody waits for them. Writes
            // have no such ride, and wait for a whole post list's.
            payload_credits: match is_distinct && receive_len > 64 << 10 {
                _ if has_immediates => (4 * most).max(16),
                true => most.max(2),
                false => (2 * most).max(16),
            },
            takes_immediates: has_immediates && exposure.is_some_and(|it| it.region.is_some()),
            is_ordered,
            receive_len,
            receive_buffers: 0,
            receives: 0,
            completions: 0,
        };
        let sends = peers.iter().map(|&peer| depths.send_queue(peer));
        let (deepest, sends) = (sends.clone().max().unwrap_or(0), sends.sum::<usize>());
        let fewest_credits = if has_immediates { 4 * depths.post_list } else { 1 };
        while deepest <= limits.max_qp_wr && depths.payload_credits >= fewest_credits {
            let receives = peers.iter().map(|&peer| depths.receive_queue(peer));
            let (deepest, receives) =
                (receives.clone().max().unwrap_or(0), receives.sum::<usize>());
            depths.receives = receives * queue_pairs;
            // Every request completes with an error when a connection fails, signalled or not.
            depths.completions = ((sends + receives) * queue_pairs).max(1);
            if deepest <= limits.max_qp_wr && depths.completions <= limits.max_cqe {
                // An adapter's writes to one cache line wait for each other, so small messages
                // take turns in a page even where a buffer is reused.
                let cycled = PAGE / depths.receive_stride();
                depths.receive_buffers = if is_distinct { depths.receives } else { cycled }.max(1);
                return Ok(depths);
            }
            depths.payload_credits /= 2;
        }
        Err(refused!(
            "a window of {} for {} peers is beyond the device's queues ({} requests, {} \
             completions); use a smaller --window, or more threads",
            wiring.window,
            peers.len(),
            limits.max_qp_wr,
            limits.max_cqe,
        ))
    }

    /// The most requests that are posted on a link at a time.
    #[inline(always)]
    pub fn burst(&self) -> usize {
        self.post_list * self.queue_pairs
    }

    /// How many messages `peer` may send before it hears that their receives are posted again.
    pub fn credits(&self, peer: Peer) -> usize {
        if peer.receives || self.takes_immediates { self.payload_credits } else { SIGNAL_CREDITS }
    }

    pub fn receive_queue(&self, peer: Peer) -> usize {
        self.credits(peer) + CREDIT_RECEIVES
    }

    /// The entries for messages, and for one-sided operations beside them.
    pub fn send_queue(&self, peer: Peer) -> usize {
        self.message_entries(peer) + if peer.sends { self.operation_sends } else { 0 }
    }

    /// More than `signal_every`, so that a full queue always has a completion coming.
    pub fn message_entries(&self, peer: Peer) -> usize {
        self.signal_every + SIGNAL_SENDS + if peer.sends { self.message_sends } else { 0 }
    }

    pub fn receive_stride(&self) -> usize {
        stride(self.receive_len).unwrap_or(usize::MAX)
    }
}
