//! The ranks of a group agree on their ports, and on the queue pairs of a link.

use itertools::Itertools;

use super::host::Verbs;
use super::path::Path;
use super::port::Port;
use crate::{Control, Peer, Result, Wiring, failed};

/// A thread's port, and the path of each of its links.
pub(super) struct Routes {
    pub port: Port,
    pub paths: Vec<Path>,
}

pub(super) fn place(ranks: &[usize], peer: &Peer) -> usize {
    ranks.binary_search(&peer.rank).expect("a peer")
}

/// This rank's routes, and the queue pairs of every link. Each thread keeps its nearest port unless
/// some link would then join two networks.
pub(super) fn find(
    verbs: &mut Verbs,
    control: &Control,
    wiring: &Wiring,
    ranks: &[usize],
) -> Result<(Result<Vec<Routes>>, usize)> {
    let offer = |verbs: &Verbs, moved: Result<()>| {
        let ports = (0..wiring.threads.len()).map(|thread| verbs.port_of(wiring, thread));
        let own: Vec<Port> = control.agree_here(moved.and(ports.collect()))?;
        let theirs = control.relay(ranks, |_| own.clone());
        let far_end = |peer: &Peer| theirs[place(ranks, peer)].get(peer.thread);
        let is_astray = wiring.links().any(|(thread, peer)| {
            far_end(&peer).is_some_and(|port| port.fabric() != own[thread].fabric())
        });
        let queue_pairs = own.iter().map(|port| port.queue_pairs(wiring)).fold(1, usize::max);
        let mut agreed = [queue_pairs as u64, (is_astray && verbs.may_move(wiring)).into()];
        control.max(&mut agreed);
        let routes = own.into_iter().zip(&wiring.threads).map(|(port, peers)| {
            let path = |peer: &Peer| on_link(wiring, peer, far_end(peer), |end| port.path_to(end));
            Ok(Routes { paths: peers.iter().map(path).try_collect()?, port })
        });
        Ok::<_, crate::Error>((routes.collect(), agreed))
    };
    let (mut routes, mut agreed) = offer(verbs, Ok(()))?;
    if agreed[1] > 0 {
        let moved = verbs.move_to_common_fabric(control, wiring);
        (routes, agreed) = offer(verbs, moved)?;
    }
    Ok((routes, agreed[0] as usize))
}

/// Works with what a link's peer has told of it, and names the link in any error.
pub(super) fn on_link<T, U>(
    wiring: &Wiring,
    peer: &Peer,
    told: Option<T>,
    work: impl FnOnce(T) -> Result<U>,
) -> Result<U> {
    let done = told.ok_or_else(|| failed!("that rank does not list it")).and_then(work);
    done.map_err(|error| error.at(format!("link to rank {}", wiring.job_rank(peer.rank))))
}
