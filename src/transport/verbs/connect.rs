//! Makes a visit's queues, swaps their addresses over MPI, and connects them.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Verbs;
use super::depths::{Depths, PULL_BYTES};
use super::endpoint::{Connection, VerbsEndpoint};
use super::ffi::{Capacity, Settings};
use super::port::{Path, Port};
use super::queues::{Receives, Sends};
use crate::memory::{Backing, Buffer, Exposed, Pool, Remote};
use crate::record::Params;
use crate::transport::layout::Layout;
use crate::transport::mpi::Control;
use crate::transport::{AnyEndpoint, Connected, Ledger, Wiring, content};
use crate::{Result, failed, refused};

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
    /// The region that this end lends, or the buffers that its large messages are pulled from.
    memory: Option<Remote>,
    device: usize,
}

impl Verbs {
    pub(super) fn connect_all(&mut self, control: &Control, wiring: &Wiring) -> Result<Connected> {
        let (mut cards, ranks) = (vec![], wiring.peer_ranks());
        let opened = self.arena.region(wiring).and_then(|region| {
            let open = |thread| {
                self.open(wiring, thread, region.as_ref(), control.is_yielding(), &mut cards)
            };
            Ok(((0..wiring.threads.len()).map(open).collect::<Result<Vec<_>>>()?, region))
        });
        let (mut endpoints, region) = control.agree_here(opened)?;
        let cards = cards.into_iter().into_group_map();
        let answers = control.exchange(&ranks, |rank| cards[&rank].clone());
        let mut paths = vec![];
        let connected = endpoints.iter_mut().enumerate().try_for_each(|(thread, endpoint)| {
            wiring.threads[thread].iter().zip(&mut endpoint.connections).try_for_each(
                |(peer, connection)| {
                    let cards = &answers[ranks.binary_search(&peer.rank).expect("a peer")];
                    let card = cards
                        .iter()
                        .find(|card| (card.from_thread, card.to_thread) == (peer.thread, thread));
                    let card =
                        card.ok_or_else(|| failed!("rank {} does not list this link", peer.rank))?;
                    let port = self.port_of(wiring, thread)?;
                    let joined = self.join(wiring, port, connection, card);
                    paths.push((
                        port,
                        joined.map_err(|error| error.at(format!("link to rank {}", peer.rank)))?,
                    ));
                    Ok(())
                },
            )
        });
        // This also keeps anyone from sending before its peer is ready to receive.
        control.agree_here(connected)?;
        let resolved = self.resolved(&paths, &endpoints[0]);
        let endpoints = endpoints.into_iter().map(Box::new).map(AnyEndpoint::Verbs).collect();
        Ok(Connected { endpoints, region, domains: self.arena.domains.clone(), resolved })
    }

    /// One thread's queues, with its receives posted, and a card for each peer rank's thread.
    fn open(
        &mut self,
        wiring: &Wiring,
        thread: usize,
        region: Option<&Exposed>,
        yielding: bool,
        cards: &mut Vec<(usize, Card)>,
    ) -> Result<VerbsEndpoint> {
        let (peers, port) = (&wiring.threads[thread], self.port_of(wiring, thread)?.clone());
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
        let pool = crate::host::cpus::on(wiring.cpus.get(thread), pool)??;

        let completions = device.completion_queue(depths.completions)?;
        let shared =
            (peers.len() > 1).then(|| device.shared_receive_queue(depths.receives)).transpose()?;
        let mut inlines = match self.options.inline {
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
            };
            cards.push((peer.rank, card));
            connections.push(Connection::new(
                pair,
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
        let ledger = Ledger::new(wiring, thread, layout, memory, source, yielding);
        Ok(VerbsEndpoint::new(wiring, connections, receives, completions, sends, ledger, depths))
    }

    fn join(
        &self,
        wiring: &Wiring,
        port: &Port,
        connection: &mut Connection,
        card: &Card,
    ) -> Result<Path> {
        let path = port.path_to(&card.port)?;
        let lends_file =
            |lending: &crate::transport::Lending| matches!(lending.backing, Backing::File { .. });
        let settings = Settings {
            port: port.number,
            peer_number: card.number,
            first_packet: content::key(self.visits) as u32 & 0xff_ffff,
            service_level: self.options.service_level,
            traffic_class: self.options.traffic_class.unwrap_or(0),
            may_fault: wiring.lending.as_ref().is_some_and(lends_file),
        };
        connection.pair.connect(&path, settings)?;
        connection.credits = card.credits;
        connection.remote = card.memory.and_then(|memory| Some((memory, memory.key(card.device)?)));
        Ok(path)
    }

    fn resolved(&self, paths: &[(&Port, Path)], endpoint: &VerbsEndpoint) -> Params {
        let distinct = |text: &dyn Fn(&(&Port, Path)) -> Option<String>| {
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
