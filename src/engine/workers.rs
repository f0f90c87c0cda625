//! A rank's workers during a visit, and their flows by name.

use std::collections::BTreeMap;

use super::findings::Role;
use crate::pattern::{Flow, Quota, Worker};
use crate::transport::Peer;

pub(super) struct Workers {
    pub each: Vec<Box<dyn Worker>>,
    pub peers: Vec<Vec<Peer>>,
    pub role: Role,
    pub window: usize,
}

/// A flow, as this rank knows it in every visit.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub(super) struct FlowName {
    pub peer_rank: usize,
    peer_thread: usize,
    thread: usize,
    is_outgoing: bool,
}

pub(super) type Quotas = BTreeMap<FlowName, Quota>;

impl FlowName {
    fn new(thread: usize, peer: Peer, flow: &Flow) -> Self {
        Self {
            peer_rank: peer.rank,
            peer_thread: peer.thread,
            thread,
            is_outgoing: flow.is_outgoing,
        }
    }

    /// What the peer calls it, given this rank's number.
    pub fn at_peer(self, rank: usize) -> Self {
        let (peer_thread, thread) = (self.thread, self.peer_thread);
        Self { peer_rank: rank, peer_thread, thread, is_outgoing: !self.is_outgoing }
    }
}

impl Workers {
    /// The flows of this rank's threads, in order.
    pub fn flows(&mut self) -> impl Iterator<Item = (FlowName, &mut Flow)> {
        let threads = self.each.iter_mut().zip(&self.peers).enumerate();
        threads.flat_map(|(thread, (worker, peers))| {
            let named = move |flow: &'_ mut Flow| FlowName::new(thread, peers[flow.link], flow);
            worker.flows().iter_mut().map(move |flow| (named(flow), flow))
        })
    }

    pub fn set_quotas(&mut self, quotas: &Quotas) {
        self.flows().for_each(|(name, flow)| flow.quota = quotas.get(&name).copied());
    }
}
