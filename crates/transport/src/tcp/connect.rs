//! TCP as a transport: chooses interfaces, swaps addresses over the control plane, and connects.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;

use super::endpoint::{Sockets, TcpEndpoint};
use super::handshake::{self, Handshakes, Hello};
use super::interfaces::{self, Cluster, Interface};
use crate::abort::end_job;
use crate::arena::Arena;
use crate::options::{self, Params};
use crate::{
    Adapter, Applies, Capability, Connected, Control, Error, Kind, Peer, Result, Transport,
    TransportOption, Wiring, failed, refused,
};

pub(crate) const KIND: Kind = Kind {
    name: "tcp",
    capabilities: &[Capability::Messaging],
    options: &[INTERFACE],
    largest_message: i32::MAX as u64,
    calls_mpi: false,
    prepare: || (),
    abandon: || (),
    start: |job, settings| Ok(Box::new(Tcp::start(job, settings)?)),
};

const INTERFACE: TransportOption = TransportOption {
    name: "interface",
    value_name: "NAME|SUBNET,...",
    help: "Interfaces, dealt in turn to a host's ranks and threads [default: the fastest in a \
           subnet that all hosts share]",
    parse: |text| Ok(vec![options::items(text)?.into()]),
    applies: Applies::Always,
    is_param: false,
};

/// Linux repeats a lost call after 1, 3 and 7 s.
const PATIENCE: Duration = Duration::from_secs(10);

/// One end of a link: its rank in the job, its thread, and where it listens.
type End = (usize, usize, SocketAddr);

struct Tcp {
    arena: Arena,
    token: [u8; 16],
    interfaces: Vec<Interface>,
    are_named: bool,
    /// Of those interfaces that have been used.
    listeners: HashMap<usize, TcpListener>,
    visits: u64,
    /// The last visit's links, which both ends keep so that the next need not start slowly again.
    kept: HashMap<[End; 2], Arc<Sockets>>,
}

fn cannot_open(why: io::Error) -> Error {
    failed!(
        "cannot open a socket: {why}; each link takes two, so `ulimit -n` may have to be raised"
    )
}

impl Tcp {
    fn start(job: &Control, settings: &Params) -> Result<Self> {
        let own = interfaces::here();
        let hosts = job.gather(&(job.host.clone(), own.clone())).into_iter();
        let hosts = hosts.unique_by(|(host, _)| host.clone()).map(|(_, all)| all).collect_vec();
        let cluster = job.broadcast(0, || Cluster::of(&hosts));
        let names = settings.get(INTERFACE.name).and_then(|names| names.as_array());
        let chosen = match names {
            Some(names) => names
                .iter()
                .filter_map(|it| it.as_str())
                .map(|it| interfaces::named(&own, it))
                .collect(),
            None => cluster.choose(&own),
        };
        let interfaces = job.agree_here(chosen)?;
        let token = job.broadcast(0, || {
            let mut token = [0; 16];
            getrandom::fill(&mut token).map(|()| token).map_err(|why| failed!("no token: {why}"))
        })?;
        let (arena, listeners, visits, kept) = Default::default();
        Ok(Self { arena, token, interfaces, are_named: names.is_some(), listeners, visits, kept })
    }

    fn interface_of(&self, wiring: &Wiring, thread: usize) -> usize {
        let dealt = if self.are_named { wiring.first_on_host + thread } else { 0 };
        wiring.adapter.unwrap_or(dealt) % self.interfaces.len()
    }

    /// Where the thread listens.
    fn address_of(&mut self, wiring: &Wiring, thread: usize) -> Result<SocketAddr> {
        let index = self.interface_of(wiring, thread);
        let Interface { name, address, is_up, .. } = &self.interfaces[index];
        if !is_up && !wiring.threads[thread].is_empty() {
            return Err(refused!("{name} is down; bring it up, or give another --interface"));
        }
        let listener = match self.listeners.entry(index) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(handshake::listen(address.addr()).map_err(cannot_open)?)
            }
        };
        listener.local_addr().map_err(cannot_open)
    }

    /// The greeting on a link's connection for messages, and on that for signals.
    fn hellos(&self, ends: [End; 2]) -> [Hello; 2] {
        let (caller, callee) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
        [0, 1].map(|channel| {
            let threads = caller.1 << 17 | callee.1 << 1 | channel;
            let link = (caller.0 as u64) << 32 | threads as u64;
            let mut hello = Hello::default();
            hello[..16].copy_from_slice(&self.token);
            hello[16..].copy_from_slice(
                [self.visits << 32 | callee.0 as u64, link].map(u64::to_le_bytes).as_flattened(),
            );
            hello
        })
    }

    /// Keeps exactly these links, as far as they can be made. The lower end calls.
    fn join(&mut self, links: &[[End; 2]], patience: Duration) -> io::Result<()> {
        let (mut before, mut handshakes) = (std::mem::take(&mut self.kept), Handshakes::default());
        self.kept.extend(links.iter().filter_map(|ends| before.remove_entry(ends)));
        drop(before);
        let new = links.iter().filter(|ends| !self.kept.contains_key(*ends)).collect_vec();
        for (&[own, peer], hello) in
            new.iter().flat_map(|&it| self.hellos(*it).map(|hello| (it, hello)))
        {
            match own < peer {
                true => handshakes.call(hello, own.2.ip(), peer.2)?,
                false => handshakes.expect(hello),
            }
        }
        handshakes.finish(&self.listeners, patience)?;
        for &ends in new {
            let [messages, signals] = self.hellos(ends).map(|hello| handshakes.made.remove(&hello));
            let sockets =
                messages.zip(signals).map(|(messages, signals)| Sockets { messages, signals });
            self.kept.extend(sockets.map(|sockets| (ends, Arc::new(sockets))));
        }
        Ok(())
    }
}

impl Transport for Tcp {
    fn adapters(&mut self) -> Result<Vec<Adapter>> {
        let adapter = |it: &Interface| Adapter {
            name: it.name.clone(),
            network: it.address.trunc().to_string(),
            is_up: it.is_up,
        };
        Ok(self.interfaces.iter().map(adapter).collect())
    }

    fn connect(&mut self, group: &Control, wiring: &Wiring) -> Result<Connected> {
        let own = (0..wiring.threads.len()).map(|it| self.address_of(wiring, it)).try_collect();
        let opened = own.and_then(|own: Vec<_>| Ok((own, self.arena.ledgers(wiring)?)));
        let (own, ledgers) = group.agree_here(opened)?;
        let (ranks, mut visits) = (wiring.peer_ranks(), [self.visits + 1]);
        group.max(&mut visits);
        self.visits = visits[0];
        let theirs = group.relay(&ranks, |_| own.clone());
        let ends = |(thread, peer): (usize, Peer)| {
            let address = theirs[ranks.binary_search(&peer.rank).expect("a peer")].get(peer.thread);
            let (rank, other) = (wiring.job_rank(wiring.rank), wiring.job_rank(peer.rank));
            let address = address.ok_or_else(|| failed!("rank {other} does not list this link"))?;
            Ok([(rank, thread, own[thread]), (other, peer.thread, *address)])
        };
        let links = wiring.links().map(ends).try_collect().and_then(|links: Vec<_>| {
            self.join(&links, wiring.timeout.unwrap_or(PATIENCE))
                .map(|()| links)
                .map_err(cannot_open)
        });
        let links = group.agree_here(links)?;
        let endpoint = |(thread, ledger): (usize, crate::Ledger)| {
            let links = &links[wiring.first_link(thread)..][..wiring.threads[thread].len()];
            let sockets = links.iter().map(|ends| self.kept.get(ends).cloned()).collect_vec();
            // With a timeout, such a link is silent like any other that is dead.
            if let Some(link) =
                sockets.iter().position(Option::is_none).filter(|_| wiring.timeout.is_none())
            {
                let [from, to] = links[link].map(|end| end.2.ip());
                let what = format!(
                    "cannot start: {from} and {to} do not connect; check --interface and any firewall"
                );
                end_job(ledger.link_failure(link, &what));
            }
            TcpEndpoint::new(wiring, ledger, sockets)
        };
        let endpoints = ledgers.into_iter().enumerate().map(endpoint).collect();
        let used = (0..own.len()).map(|it| &self.interfaces[self.interface_of(wiring, it)].name);
        let resolved =
            wiring.adapter.is_none().then(|| ("interface".into(), used.unique().join(",").into()));
        Ok(Connected::new(endpoints, resolved.into_iter().collect()))
    }

    fn leave_group(&mut self, _: bool) {
        self.kept.clear();
    }
}
