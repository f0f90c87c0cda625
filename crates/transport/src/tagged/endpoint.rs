//! An endpoint of a library that matches: its links' envelopes, and their posted requests.

use std::sync::{Arc, Mutex};

use itertools::Itertools;

use super::library::{Channel, Tagged};
use crate::options::MAX_THREADS;
use crate::{Ledger, Link, Matching, Peer, Strategy, Wiring};

/// A link's envelopes, and its posted requests.
pub(crate) struct Route<L: Tagged> {
    pub payload: Both<L>,
    pub signal: Both<L>,
    pub overflow: Both<L>,
    /// The incoming payload's envelope, with the wildcards of the matching mode.
    pub selector: L::Envelope,
    /// The source rank and the tag of incoming payload.
    pub origin: (usize, u32),
    /// Sends and awaited acknowledgements: requests whose status does not matter.
    pub sends: Vec<L::Request>,
    pub receives: Vec<L::Request>,
    /// A receive of unknown size that is being polled, with its slot.
    pub standing: Option<(L::Request, *mut u8)>,
}

pub(crate) struct Both<L: Tagged> {
    pub to: L::Envelope,
    pub from: L::Envelope,
}

pub(crate) struct TaggedEndpoint<L: Tagged> {
    pub library: L,
    pub ledger: Ledger,
    pub routes: Vec<Route<L>>,
    /// Source rank and tag, sorted, with their link.
    pub origins: Vec<((usize, u32), Link)>,
    pub strategy: Strategy,
    /// A longer message is announced by an empty one, and follows on the overflow channel.
    pub bound: Option<usize>,
    pub probe_lock: Arc<Mutex<()>>,
    pub has_siblings: bool,
    /// A window's worth in the pass that verifies, and otherwise none.
    pub statuses: Vec<L::Status>,
}

// SAFETY: both libraries let any one thread at a time use a handle; MPI needs
// MPI_THREAD_MULTIPLE for it, without which the engine keeps the endpoint on the main thread.
unsafe impl<L: Tagged> Send for TaggedEndpoint<L> {}

/// The tag of messages from thread `from` to thread `to`.
fn tag(from: usize, to: usize) -> u32 {
    from as u32 * MAX_THREADS as u32 + to as u32
}

impl<L: Tagged> TaggedEndpoint<L> {
    /// An endpoint for each ledger, over the library that `library` gives for its thread.
    pub fn all(wiring: &Wiring, ledgers: Vec<Ledger>, library: impl Fn(usize) -> L) -> Vec<Self> {
        let probe_lock = Arc::default();
        let endpoint = |(thread, ledger): (usize, Ledger)| {
            let (library, links) = (library(thread), wiring.reachable_links(thread));
            let links = &links
                [..if L::SHARED_BY_THREADS { links.len() } else { wiring.threads[thread].len() }];
            let routes = links
                .iter()
                .map(|&(own, peer)| Route::new(&library, wiring, own, peer))
                .collect_vec();
            let statuses = if wiring.checking { wiring.window } else { 0 };
            Self {
                origins: routes.iter().map(|route| route.origin).zip(0..).sorted().collect(),
                routes,
                statuses: vec![L::empty_status(); statuses],
                strategy: wiring.dynamic.map_or(Strategy::Mprobe, |dynamic| dynamic.strategy),
                bound: wiring.exceeded_bound(),
                probe_lock: Arc::clone(&probe_lock),
                has_siblings: wiring.threads.len() > 1,
                library,
                ledger,
            }
        };
        ledgers.into_iter().enumerate().map(endpoint).collect()
    }
}

impl<L: Tagged> Route<L> {
    fn new(library: &L, wiring: &Wiring, own: usize, peer: Peer) -> Self {
        let from =
            |channel, matching| library.from(own, peer, channel, tag(peer.thread, own), matching);
        let both = |channel| Both {
            to: library.to(own, peer, channel, tag(own, peer.thread)),
            from: from(channel, Matching::Exact),
        };
        let matching = wiring.dynamic.map_or(Matching::Exact, |dynamic| dynamic.matching);
        let room = |used: bool| Vec::with_capacity(if used { 2 * wiring.window + 2 } else { 1 });
        Self {
            payload: both(Channel::Payload),
            signal: both(Channel::Signal),
            overflow: both(Channel::Overflow),
            selector: from(Channel::Payload, matching),
            origin: (peer.rank, tag(peer.thread, own)),
            sends: room(peer.sends),
            receives: room(peer.receives),
            standing: None,
        }
    }
}

impl<L: Tagged> Drop for TaggedEndpoint<L> {
    fn drop(&mut self) {
        if self.ledger.is_busy() || self.routes.iter().any(|route| !route.sends.is_empty()) {
            self.ledger.leak();
        }
    }
}
