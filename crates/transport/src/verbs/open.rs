//! One thread's memory and queues, before they are connected.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::connection::{Connection, QueuePair};
use super::depths::{Depths, PULL_BYTES};
use super::endpoint::{Memory, Queues, VerbsEndpoint};
use super::ffi::{Capacity, Device};
use super::host::Verbs;
use super::inlining::Inlining;
use super::port::Port;
use super::receives::Receives;
use super::sends::entry;
use super::ticket::{Stripe, Ticket};
use crate::layout::Layout;
use crate::memory::{Exposed, PAGE, Remote, View};
use crate::{Ledger, Peer, Result, Wiring, affinity, seed};

/// What one end of a link tells the other.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Card {
    pub from_thread: usize,
    pub to_thread: usize,
    pub numbers: Vec<u32>,
    /// How many messages the other end may send at first, on each queue pair.
    pub credits: usize,
    /// The region that this end exposes, or the buffers that its large messages are pulled from.
    pub memory: Option<Remote>,
    pub device: usize,
    pub first_packet: u32,
}

/// A thread's queues and memory: the ledger's, then the receive buffers, then the pull messages.
pub(super) struct Plan {
    depths: Depths,
    layout: Layout,
    receives: usize,
    pulls: usize,
}

impl Plan {
    pub fn new(wiring: &Wiring, thread: usize, port: &Port, queue_pairs: usize) -> Result<Self> {
        let peers = &wiring.threads[thread];
        let depths = Depths::new(wiring, peers, &port.limits, queue_pairs)?;
        let mut layout = Layout::for_adapter(wiring, thread);
        layout.total = layout.total.saturating_add(PAGE - 1) / PAGE * PAGE;
        let is_pulled = wiring.exceeded_bound().is_some() && peers.iter().any(|peer| peer.sends);
        Ok(Self {
            receives: depths.receive_buffers.saturating_mul(depths.receive_stride()),
            pulls: usize::from(is_pulled) * peers.len() * (wiring.window + 1) * PULL_BYTES,
            depths,
            layout,
        })
    }

    pub fn bytes(&self) -> usize {
        self.layout.total.saturating_add(self.receives).saturating_add(self.pulls)
    }
}

pub(super) fn capacity(depths: &Depths, peer: Peer) -> Capacity {
    let (sends, receives) = (depths.send_queue(peer), depths.receive_queue(peer));
    Capacity { sends, receives, gather: depths.gather }
}

/// Queue pair numbers are reused; a new start keeps an earlier pair's late packets out.
fn first_packet() -> u32 {
    static MADE: AtomicU64 = AtomicU64::new(0);
    seed::derive([MADE.fetch_add(1, Relaxed)]) as u32 & 0xff_ffff
}

/// The endpoint, and a card for each of its links.
pub(super) fn open(
    verbs: &mut Verbs,
    wiring: &Wiring,
    thread: usize,
    port: &Port,
    queue_pairs: usize,
) -> Result<(VerbsEndpoint, Vec<Card>)> {
    let (index, device) = verbs.device_of(port).map(|(index, it)| (index, it.clone()))?;
    let (plan, arena) = (Plan::new(wiring, thread, port, queue_pairs)?, &mut verbs.arena);
    let (region, source) = (arena.region(wiring)?, arena.source(wiring)?);
    let expose = || Exposed::new(plan.bytes(), &wiring.backing, &arena.domains);
    let pulled =
        (plan.pulls > 0).then(|| affinity::on(wiring.cpus.get(thread), expose)?).transpose()?;
    let mut all = match &pulled {
        Some(exposed) => exposed.buffer().clone(),
        None => arena.memory(wiring, thread, plan.bytes())?,
    };
    let own = all.take_first(plan.layout.total)?;
    let memory = Memory {
        receives: all.take_first(plan.receives)?,
        key: all.local_key(index) as u32,
        pulls: all,
        source_key: source.as_ref().map_or(0, |source| source.local_key(index) as u32),
        domains: arena.domains.clone(),
    };
    let queues = make_queues(&device, wiring, thread, &plan.depths, &memory)?;
    let card = |(peer, connection): (&Peer, &Connection)| Card {
        from_thread: thread,
        to_thread: peer.thread,
        numbers: connection.pairs.iter().map(|it| it.pair.number()).collect(),
        credits: plan.depths.credits(*peer),
        memory: region.as_ref().or(pulled.as_ref()).map(Exposed::remote),
        device: index,
        first_packet: first_packet(),
    };
    let cards = wiring.threads[thread].iter().zip(&queues.connections).map(card).collect();
    let mut ledger = Ledger::new(wiring, thread, plan.layout, own, source);
    ledger.region = region;
    Ok((VerbsEndpoint::new(wiring, queues, ledger, memory, plan.depths), cards))
}

fn make_queues(
    device: &Arc<Device>,
    wiring: &Wiring,
    thread: usize,
    depths: &Depths,
    memory: &Memory,
) -> Result<Queues> {
    let (completions, thread_domain) =
        (device.completion_queue(depths.completions)?, device.thread_domain());
    let (mut inlining, mut connections) = (Inlining::new(wiring), vec![]);
    // An entry of length zero would be read as 2 GiB.
    let scatter =
        |index| entry(memory.receive_buffer(depths, index), depths.receive_len.max(1), memory.key);
    let mut entries = (0..).map(scatter);
    for (link, &peer) in wiring.threads[thread].iter().enumerate() {
        let capacity = capacity(depths, peer);
        let pair = |number| -> Result<_> {
            let (stripe, entries) =
                (Stripe { link, number }, entries.by_ref().take(capacity.receives));
            let is_reordered = depths.queue_pairs > 1 && depths.is_ordered;
            Ok(QueuePair {
                pair: inlining.queue_pair(
                    device,
                    thread_domain.as_ref(),
                    &completions,
                    capacity,
                )?,
                stripe,
                receives: Receives::new(Ticket::Received.pack(stripe), entries.collect()),
                messages: Default::default(),
                operations: Default::default(),
                depth: depths.message_entries(peer) as u64,
                signal_every: depths.signal_every as u64,
                credits: 0,
                granted: depths.credits(peer),
                owed: 0,
                early: VecDeque::with_capacity(if is_reordered { capacity.receives } else { 0 }),
            })
        };
        connections.push(Connection {
            pairs: (0..depths.queue_pairs).map(pair).try_collect()?,
            receive_window: if peer.receives { wiring.window } else { 0 },
            ..Connection::default()
        });
    }
    Ok(Queues { connections, completions, thread_domain, inline: inlining.bytes })
}
