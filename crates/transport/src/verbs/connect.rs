//! Verbs as a transport: makes queues, swaps their addresses over the control plane, and connects.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::depths::{Depths, PULL_BYTES};
use super::endpoint::{Connection, VerbsEndpoint};
use super::ffi::{self, Capacity, Settings};
use super::host::Verbs;
use super::options::OPTIONS;
use super::port::{Path, Port};
use super::queues::{Receives, Sends};
use crate::layout::Layout;
use crate::memory::{Backing, Buffer, Exposed, Pool, Remote, View};
use crate::options::Params;
use crate::{
    Adapter, Capability, Connected, Control, Kind, Ledger, Result, Transport, Wiring, failed,
    refused, seed,
};

pub(crate) const KIND: Kind = Kind {
    name: "verbs",
    capabilities: &[
        Capability::Messaging,
        Capability::RemoteMemory,
        Capability::Atomics,
        Capability::Gather,
        Capability::Registration,
    ],
    options: OPTIONS,
    largest_message: i32::MAX as u64,
    calls_mpi: false,
    prepare: || (),
    abandon: || (),
    start: |job, settings| Ok(Box::new(job.agree_here(Verbs::start(settings))?)),
};

/// About what the adapter and its driver hold for a queue pair.
const QUEUE_PAIR_BYTES: u64 = 64 << 10;

/// Devices do not say how much they can inline; asking for too much fails.
const INLINE_STEPS: [usize; 7] = [236, 220, 128, 96, 64, 32, 0];

/// What one end of a link tells the other.
#[derive(Clone, Serialize, Deserialize)]
struct Card {
    from_thread: usize,
    to_thread: usize,
    port: Port,
    number: u32,
    /// How many messages the other end may send at first.
    credits: usize,
    /// The region that this end exposes, or the buffers that its large messages are pulled from.
    memory: Option<Remote>,
    device: usize,
    first_packet: u32,
}

/// Queue pair numbers are reused; a new start keeps an earlier pair's late packets out.
fn first_packet() -> u32 {
    static MADE: AtomicU64 = AtomicU64::new(0);
    seed::derive([MADE.fetch_add(1, Relaxed)]) as u32 & 0xff_ffff
}

impl Transport for Verbs {
    fn can(&self, capability: Capability) -> bool {
        capability != Capability::Atomics || self.ports.iter().all(|port| port.limits.atomics)
    }

    fn adapters(&mut self) -> Result<Vec<Adapter>> {
        self.use_all_ports()?;
        let adapter = |port: &Port| Adapter {
            name: port.name(),
            network: port.network(),
            is_up: port.active,
        };
        Ok(self.adapters.iter().map(adapter).collect())
    }

    fn admit(&self, wiring: &Wiring) -> Result<()> {
        self.ports.iter().try_for_each(|port| port.restricted(wiring)?.admit(wiring))?;
        // Queues are locked too.
        let need = self.footprint(wiring).saturating_add(1 << 20);
        let need = need.saturating_mul(self.devices.len() as u64);
        self.devices.iter().for_each(|device| _ = device.need.fetch_max(need, Relaxed));
        Ok(())
    }

    /// Devices count their queues in blocks, of which a request with inline data takes several.
    fn widest_window(&self) -> usize {
        self.ports.iter().map(|port| port.limits.max_qp_wr / 8).min().unwrap_or(0)
    }

    fn footprint(&self, wiring: &Wiring) -> u64 {
        let of_thread = |(thread, peers): (usize, &Vec<_>)| {
            let depths = Depths::new(wiring, peers, &self.ports[0].limits);
            let pool = depths.map_or(0, |it| it.receive_buffers().saturating_mul(it.receive_len));
            Layout::new(wiring, thread, false).total.saturating_add(pool) as u64
        };
        wiring.threads.iter().enumerate().map(of_thread).fold(wiring.regions(), u64::saturating_add)
    }

    /// Locked memory must leave room for the largest point that is not kept.
    fn kept_footprint(&self, wiring: &Wiring, kept: u64) -> Option<u64> {
        let source = wiring.gathering.map_or(0, |gathering| gathering.region as u64);
        let queues = QUEUE_PAIR_BYTES * wiring.links().count() as u64;
        let bytes = (self.footprint(wiring) - source).saturating_add(queues);
        let locked = kept.saturating_add(bytes).saturating_mul(2 * self.devices.len() as u64);
        let room = ffi::lockable_bytes().saturating_sub(self.devices[0].need.load(Relaxed));
        let is_scarce = wiring.exposure.as_ref().is_some_and(|it| it.backing != Backing::Heap);
        (locked <= room && !is_scarce).then_some(bytes)
    }

    fn connect(&mut self, control: &Control, wiring: &Wiring) -> Result<Connected> {
        let (mut cards, ranks) = (vec![], wiring.peer_ranks());
        let opened = self.arena.region(wiring).and_then(|region| {
            let open = |thread| self.open(wiring, thread, region.as_ref(), &mut cards);
            (0..wiring.threads.len()).map(open).collect::<Result<Vec<_>>>()
        });
        let mut endpoints = control.agree_here(opened)?;
        let cards = cards.into_iter().into_group_map();
        let answers = control.relay(&ranks, |rank| cards[&rank].clone());
        let mut paths = vec![];
        let connected = endpoints.iter_mut().enumerate().try_for_each(|(thread, endpoint)| {
            let port = self.port_of(wiring, thread)?;
            wiring.threads[thread].iter().zip(&mut endpoint.connections).try_for_each(
                |(peer, connection)| {
                    let cards = &answers[ranks.binary_search(&peer.rank).expect("a peer")];
                    let card = cards
                        .iter()
                        .find(|card| (card.from_thread, card.to_thread) == (peer.thread, thread));
                    let rank = wiring.job_rank(peer.rank);
                    let card =
                        card.ok_or_else(|| failed!("rank {rank} does not list this link"))?;
                    let path = join(wiring, &port, connection, card);
                    let path = path.map_err(|error| error.at(format!("link to rank {rank}")))?;
                    paths.push((port.clone(), path));
                    Ok(())
                },
            )
        });
        // This also keeps anyone from sending before its peer is ready to receive.
        control.agree_here(connected)?;
        let resolved = self.resolved(&paths, &endpoints[0]);
        Ok(Connected::new(endpoints, resolved))
    }
}

impl Verbs {
    /// One thread's queues, with its receives posted, and a card for each peer rank's thread.
    fn open(
        &mut self,
        wiring: &Wiring,
        thread: usize,
        region: Option<&Exposed>,
        cards: &mut Vec<(usize, Card)>,
    ) -> Result<VerbsEndpoint> {
        let (peers, port) = (&wiring.threads[thread], self.port_of(wiring, thread)?);
        let index =
            self.devices.iter().position(|device| device.name == port.device).expect("in use");
        let (device, domains) = (self.devices[index].clone(), self.arena.domains.clone());
        let depths = Depths::new(wiring, peers, &port.limits)?;

        let layout = Layout::new(wiring, thread, false);
        let is_pulled = wiring.exceeded_bound().is_some() && peers.iter().any(|peer| peer.sends);
        let pulled =
            is_pulled.then(|| Exposed::new(layout.total, &Backing::Heap, &domains)).transpose()?;
        let memory = match &pulled {
            Some(exposed) => exposed.buffer().clone(),
            None => self.arena.memory(wiring, thread, layout.total)?,
        };
        let source = self.arena.source(wiring)?;
        let deepest =
            peers.iter().map(|&peer| depths.message_sends(peer, wiring)).max().unwrap_or(0);
        let pulls = is_pulled
            .then(|| Buffer::new(peers.len() * deepest * PULL_BYTES, &domains))
            .transpose()?;
        let pool = || Pool::new(depths.receive_buffers(), depths.receive_len, &domains);
        let pool = crate::affinity::on(wiring.cpus.get(thread), pool)??;

        let completions = device.completion_queue(depths.completions)?;
        let shared =
            (peers.len() > 1).then(|| device.shared_receive_queue(depths.receives)).transpose()?;
        let mut inlines = match wiring.setting("inline") {
            _ if wiring.gathering.is_some() => vec![0],
            Some(inline) => vec![inline],
            None => INLINE_STEPS.to_vec(),
        };
        let mut connections = vec![];
        for &peer in peers {
            let pair = loop {
                let (sends, inline) = (depths.send_queue(peer, wiring), inlines[0]);
                let capacity =
                    Capacity { sends, receives: depths.receives, gather: depths.gather, inline };
                match device.queue_pair(port.number, &completions, shared.as_ref(), capacity) {
                    Err(_) if inlines.len() > 1 => _ = inlines.remove(0),
                    Err(error) if inline > 0 => {
                        return Err(refused!("{error}; try a smaller --inline, or leave it out"));
                    }
                    made => break made?,
                }
            };
            let card = Card {
                from_thread: thread,
                to_thread: peer.thread,
                port: port.clone(),
                number: pair.number(),
                credits: depths.credits(peer),
                memory: region.or(pulled.as_ref()).map(Exposed::remote),
                device: index,
                first_packet: first_packet(),
            };
            let first_packet = card.first_packet;
            cards.push((peer.rank, card));
            connections.push(Connection::new(
                pair,
                first_packet,
                if peer.receives { wiring.window } else { 0 },
                depths.message_sends(peer, wiring),
                depths.credits(peer),
            ));
        }
        let sends = Sends::new(
            wiring,
            &depths,
            inlines[0],
            index,
            &memory,
            source.as_ref(),
            pulls,
            deepest,
        );
        let mut receives = Receives::new(&depths, &pool, index, shared);
        if let Some(first) = connections.first() {
            receives.repost(&first.pair)?;
        }
        let mut ledger = Ledger::new(wiring, thread, layout, memory, source);
        ledger.region = region.cloned();
        let endpoint =
            VerbsEndpoint::new(wiring, connections, receives, completions, sends, ledger, depths);
        Ok(endpoint.with_domains(domains))
    }

    fn resolved(&self, paths: &[(Port, Path)], endpoint: &VerbsEndpoint) -> Params {
        let distinct = |text: &dyn Fn(&(Port, Path)) -> Option<String>| {
            paths.iter().filter_map(text).collect::<BTreeSet<_>>().into_iter().join(",")
        };
        let Some(mtu) = paths.iter().map(|(_, path)| path.mtu).min() else {
            return Params::from([(
                "device".into(),
                json!(self.ports.iter().map(Port::name).unique().join(",")),
            )]);
        };
        let address = distinct(&|(port, path)| match path.global {
            Some((gid, _)) => Some(format!("GID {} ({})", gid.index, gid.address.to_canonical())),
            None => Some(format!("LID {}", port.lid)),
        });
        let link = distinct(&|(port, path)| {
            let roce =
                if path.global.is_some_and(|(gid, _)| gid.roce_v2) { "RoCE v2" } else { "RoCE v1" };
            Some(if port.ethernet { roce } else { "InfiniBand" }.into())
        });
        let choices = [
            ("device", json!(distinct(&|(port, _)| Some(port.name())))),
            ("link", json!(link)),
            ("address", json!(address)),
            ("mtu", json!(mtu)),
            ("inline", json!(endpoint.sends.inline)),
            ("post_list", json!(endpoint.depths.post_list)),
            ("signal_every", json!(endpoint.depths.signal_every)),
        ];
        choices.into_iter().map(|(name, value)| (name.into(), value)).collect()
    }
}

fn join(wiring: &Wiring, port: &Port, connection: &mut Connection, card: &Card) -> Result<Path> {
    let path = port.path_to(&card.port)?;
    let backing = wiring.exposure.as_ref().map(|exposure| &exposure.backing);
    let settings = Settings {
        port: port.number,
        peer_number: card.number,
        first_packets: [connection.first_packet, card.first_packet],
        service_level: wiring.setting("service_level").unwrap_or(0),
        traffic_class: wiring.setting("traffic_class").unwrap_or(0),
        may_fault: matches!(backing, Some(Backing::File { .. })),
    };
    connection.pair.connect(&path, settings)?;
    connection.credits = card.credits;
    let reach = |memory: &Remote| Some((memory.extent(), ffi::key_of(memory.key(card.device)?)?));
    connection.remote = card.memory.as_ref().and_then(reach);
    Ok(path)
}
