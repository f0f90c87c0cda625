//! How deep a thread's queues are: enough that none overflows, within the device's limits. Pure.

use rankbench_common::skipped;
use serde::{Deserialize, Serialize};

use crate::{Peer, Wiring};
use crate::{Result, refused};

/// Requests per post, and per completion, unless the user says otherwise.
const DEFAULT_BATCH: usize = 16;
/// Receives that each link has beyond its credits, for messages that only return credits.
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
    /// Zero without shared receive queues.
    pub max_srq_wr: usize,
    pub max_qp_rd_atom: usize,
    pub max_qp_init_rd_atom: usize,
    pub atomics: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Depths {
    pub post_list: usize,
    pub signal_every: usize,
    /// The most entries in a gather list.
    pub gather: usize,
    payload_sends: usize,
    payload_credits: usize,
    /// The bytes in each receive buffer.
    pub receive_len: usize,
    /// Whether each posted receive has a buffer of its own.
    pub distinct_receives: bool,
    pub receives: usize,
    pub completions: usize,
}

impl Depths {
    pub fn new(wiring: &Wiring, peers: &[Peer], limits: &Limits) -> Result<Self> {
        let Wiring { window, size, .. } = *wiring;
        let gather = wiring.gathering.and_then(|gathering| gathering.records).unwrap_or(1);
        if gather > limits.max_sge {
            let most = limits.max_sge;
            return Err(skipped!(
                "the device gathers at most {most} records in a message, not {gather}"
            ));
        }
        let one_sided = wiring.exposure.is_some();
        let signal_every = wiring.setting("signal_every").unwrap_or(DEFAULT_BATCH);
        // Unsignalled requests hold their entries until a later one completes.
        let signal_every = signal_every.min(if one_sided { window } else { limits.max_qp_wr / 4 });
        let payload_sends = match &wiring.exposure {
            Some(exposure) if exposure.read_back => 2 * window,
            _ => window,
        };
        let distinct_receives = wiring.rotate || wiring.checking || wiring.dynamic.is_some();
        let receive_len = match wiring.exceeded_bound() {
            _ if one_sided || !peers.iter().any(|peer| peer.receives) => 0,
            Some(bound) => bound.max(PULL_BYTES),
            None => size,
        };
        let mut depths = Self {
            post_list: wiring.setting("post_list").unwrap_or(DEFAULT_BATCH).min(window),
            signal_every,
            gather,
            payload_sends,
            // With two windows, credits ride on acknowledgements and nobody waits for them.
            payload_credits: match distinct_receives && receive_len > 64 << 10 {
                true => window.max(2),
                false => (2 * window).max(16),
            },
            receive_len,
            distinct_receives,
            receives: 0,
            completions: 0,
        };
        let most_receives = if peers.len() > 1 { limits.max_srq_wr } else { limits.max_qp_wr };
        let deepest = peers.iter().map(|&peer| depths.send_queue(peer, wiring)).max().unwrap_or(0);
        let sends: usize = peers.iter().map(|&peer| depths.send_queue(peer, wiring)).sum();
        while deepest <= limits.max_qp_wr && depths.payload_credits > 0 {
            depths.receives =
                peers.iter().map(|&peer| depths.credits(peer) + CREDIT_RECEIVES).sum();
            // Every request completes with an error when a connection fails, signalled or not.
            depths.completions = (sends + depths.receives).max(1);
            if depths.receives <= most_receives && depths.completions <= limits.max_cqe {
                return Ok(depths);
            }
            depths.payload_credits /= 2;
        }
        Err(refused!(
            "a window of {window} for {} peers is beyond the device's queues ({} requests, {} \
             shared receives, {} completions); use a smaller --window, or more threads",
            peers.len(),
            limits.max_qp_wr,
            limits.max_srq_wr,
            limits.max_cqe,
        ))
    }

    /// How many messages `peer` may send before it hears that their receives are posted again.
    pub fn credits(&self, peer: Peer) -> usize {
        if peer.receives { self.payload_credits } else { SIGNAL_CREDITS }
    }

    /// The entries for messages, and for one-sided operations beside them.
    pub fn send_queue(&self, peer: Peer, wiring: &Wiring) -> usize {
        let operations =
            if wiring.exposure.is_some() && peer.sends { self.payload_sends } else { 0 };
        self.message_sends(peer, wiring) + operations
    }

    /// More than `signal_every`, so that a full queue always has a completion coming.
    pub fn message_sends(&self, peer: Peer, wiring: &Wiring) -> usize {
        let payload = if wiring.exposure.is_none() && peer.sends { self.payload_sends } else { 0 };
        payload + self.signal_every + SIGNAL_SENDS
    }

    pub fn receive_buffers(&self) -> usize {
        if self.distinct_receives { self.receives.max(1) } else { 1 }
    }
}
