//! Swaps the queue pairs' addresses over the control plane, and connects them.

use std::collections::BTreeSet;

use itertools::{Itertools, izip};
use serde_json::{Value, json};

use super::connection::Connection;
use super::endpoint::VerbsEndpoint;
use super::ffi::Settings;
use super::host::Verbs;
use super::open::{Card, open};
use super::path::Path;
use super::port::Port;
use super::registrar::key_of;
use super::routes::{self, Routes, on_link, place};
use crate::memory::{Backing, Exposed, Remote, View};
use crate::options::Params;
use crate::{Connected, Control, Result, Wiring};

pub(super) fn connect(verbs: &mut Verbs, control: &Control, wiring: &Wiring) -> Result<Connected> {
    let ranks = wiring.peer_ranks();
    let (routes, queue_pairs) = routes::find(verbs, control, wiring, &ranks)?;
    let opened = routes.and_then(|routes| {
        verbs.set_ordering(wiring)?;
        let open =
            |(thread, it): (usize, &Routes)| open(verbs, wiring, thread, &it.port, queue_pairs);
        let (endpoints, cards): (Vec<_>, Vec<_>) =
            routes.iter().enumerate().map(open).collect::<Result<_>>()?;
        Ok((routes, endpoints, cards))
    });
    let (routes, mut endpoints, cards) = control.agree_here(opened)?;
    let by_rank = wiring.links().map(|(_, peer)| peer.rank).zip(cards.concat()).into_group_map();
    let answers = control.relay(&ranks, |rank| by_rank[&rank].clone());
    let threads = izip!(&mut endpoints, &routes, &wiring.threads, &cards);
    let connected = threads.into_iter().try_for_each(|(endpoint, routes, peers, cards)| {
        let links = izip!(&mut endpoint.connections, &routes.paths, peers, cards);
        links.into_iter().try_for_each(|(connection, path, peer, own)| {
            let is_answer =
                |it: &&Card| (it.from_thread, it.to_thread) == (peer.thread, own.from_thread);
            let theirs = answers[place(&ranks, peer)].iter().find(is_answer);
            on_link(wiring, peer, theirs, |it| {
                join(wiring, &routes.port, path, connection, [own, it])
            })
        })
    });
    // This also keeps anyone from sending before its peer is ready to receive.
    control.agree_here(connected)?;
    let resolved = resolved(verbs, wiring, &routes, &endpoints[0]);
    Ok(Connected::new(endpoints, resolved))
}

fn join(
    wiring: &Wiring,
    port: &Port,
    path: &Path,
    connection: &mut Connection,
    [own, theirs]: [&Card; 2],
) -> Result<()> {
    /// 4.096 µs × 2^16 = 0.27 s for each of eight tries.
    const TIMEOUT: u8 = 16;
    let backing = wiring.exposure.as_ref().map(|exposure| &exposure.backing);
    // RoCE's UDP source port follows the label. A bond's or a switch's hash spreads consecutive
    // ports evenly, and those that the kernel would pick only by chance.
    let is_labelled = port.ethernet && theirs.numbers.len() > 1;
    let first_label = 1 << 14 | own.first_packet & 0x3f00;
    for (it, &peer_number) in connection.pairs.iter_mut().zip(&theirs.numbers) {
        let settings = Settings {
            port: port.number,
            peer_number,
            first_packets: [own.first_packet, theirs.first_packet],
            service_level: wiring.setting("service_level").unwrap_or(0),
            traffic_class: wiring.setting("traffic_class").unwrap_or(0),
            flow_label: if is_labelled { first_label | it.stripe.number as u32 } else { 0 },
            timeout: wiring.setting("qp_timeout").unwrap_or(TIMEOUT),
            retry_count: wiring.setting("retry_count").unwrap_or(7),
            may_fault: matches!(backing, Some(Backing::File { .. })),
        };
        it.pair.connect(path, settings)?;
        // SAFETY: the buffers are in the endpoint's memory, which outlives its queue pairs.
        unsafe { it.receives.post(&mut it.pair) }?;
        it.credits = theirs.credits;
    }
    let reach = |memory: &Remote| Some((memory.extent(), key_of(memory.key(theirs.device)?)?));
    connection.remote = theirs.memory.as_ref().and_then(reach);
    Ok(())
}

fn resolved(verbs: &Verbs, wiring: &Wiring, routes: &[Routes], endpoint: &VerbsEndpoint) -> Params {
    let paths = routes.iter().flat_map(|it| it.paths.iter().map(move |path| (&it.port, path)));
    let distinct = |text: &dyn Fn(&Port, &Path) -> Option<String>| {
        let all: BTreeSet<_> = paths.clone().filter_map(|(port, path)| text(port, path)).collect();
        json!((!all.is_empty()).then(|| all.into_iter().join(",")))
    };
    let Some(mtu) = paths.clone().map(|(_, path)| path.mtu).min() else {
        let ports = verbs.ports.iter().map(Port::name).unique().join(",");
        return Params::from([("device".into(), json!(ports))]);
    };
    let address = distinct(&|port, path| match path.global {
        Some((gid, _)) => Some(format!("GID {} ({})", gid.index, gid.address.to_canonical())),
        None => Some(format!("LID {}", port.lid)),
    });
    let link = distinct(&|port, path| {
        let is_v2 = path.global.is_some_and(|(gid, _)| gid.roce_v2);
        let roce = if is_v2 { "RoCE v2" } else { "RoCE v1" };
        Some(if port.ethernet { roce } else { "InfiniBand" }.into())
    });
    let reads = paths.clone().map(|(_, path)| path.reads_in).min();
    let paging = endpoint.ledger.region.as_ref().and_then(Exposed::paging_on_demand);
    let choices = [
        ("device", distinct(&|port, _| Some(port.name()))),
        ("link", link),
        ("address", address),
        ("pkey", distinct(&|_, path| Some(path.pkey.to_string()))),
        ("mtu", json!(mtu)),
        ("inline", json!(endpoint.sends.inline)),
        ("queue_pairs", json!(endpoint.depths.queue_pairs)),
        ("post_list", json!(endpoint.depths.post_list)),
        ("signal_every", json!(endpoint.depths.signal_every)),
        ("outstanding_reads", json!(reads.filter(|_| wiring.exposure.is_some()))),
        ("relaxed_ordering", json!(if verbs.is_relaxed { "on" } else { "off" })),
        ("thread_domain", json!(endpoint.thread_domain.as_ref().map(|_| "on"))),
        ("paging", json!(paging)),
    ];
    let chosen = choices.into_iter().filter(|(_, value)| *value != Value::Null);
    chosen.map(|(name, value)| (name.into(), value)).collect()
}
