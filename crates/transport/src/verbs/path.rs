//! How one port reaches another. Pure.

use std::cmp::Reverse;

use itertools::iproduct;

use super::port::{Gid, Pkey, Port};
use crate::{Result, refused, units};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Path {
    pub lid: u16,
    /// Our GID and the peer's, where packets need a global route.
    pub global: Option<(Gid, Gid)>,
    /// Our key of a partition that both are in.
    pub pkey: Pkey,
    pub mtu: u32,
    /// How many reads and atomics we may have outstanding, and how many we must serve.
    pub reads_out: u8,
    pub reads_in: u8,
}

impl Port {
    /// The path to `peer`. The peer finds its mirror image.
    pub fn path_to(&self, peer: &Self) -> Result<Path> {
        let names = || format!("{} and the peer's {}", self.name(), peer.name());
        // A router's LID would have to come from the subnet manager.
        if self.fabric() != peer.fabric() {
            return Err(refused!(
                "{} are on different networks ({} and {}); choose ports on one with --device",
                names(),
                self.fabric(),
                peer.fabric()
            ));
        }
        let gids = self.addresses_towards(peer).ok_or_else(|| {
            refused!(
                "{} have no kind of address in common; choose ports on one network with --device, \
                 and their addresses with --gid-index",
                names()
            )
        })?;
        let pkey = self.partition_with(peer).ok_or_else(|| {
            refused!(
                "{} share no partition of which one is a full member (their keys are {}, and {}); \
                 check --pkey and the subnet manager's partitions",
                names(),
                units::some_of(&self.pkeys),
                units::some_of(&peer.pkeys)
            )
        })?;
        let is_global = self.ethernet || self.needs_global_route || peer.needs_global_route;
        let depth = |from: &Self, to: &Self| {
            from.limits.max_qp_init_rd_atom.min(to.limits.max_qp_rd_atom).min(u8::MAX.into()) as u8
        };
        Ok(Path {
            lid: peer.lid,
            global: is_global.then_some(gids),
            pkey,
            mtu: self.mtu.min(peer.mtu),
            reads_out: depth(self, peer),
            reads_in: depth(peer, self),
        })
    }

    fn addresses_towards(&self, peer: &Self) -> Option<(Gid, Gid)> {
        let mut pairs = iproduct!(self.gids.iter().copied(), peer.gids.iter().copied());
        if !self.ethernet {
            return pairs.next();
        }
        // The closest addresses are most likely on one subnet.
        pairs.filter(|(own, theirs)| own.family() == theirs.family()).min_by_key(|(own, theirs)| {
            let shared_prefix = (own.address.to_bits() ^ theirs.address.to_bits()).leading_zeros();
            let ends = (own.address.min(theirs.address), own.address.max(theirs.address));
            (own.family(), Reverse(shared_prefix), ends)
        })
    }

    /// Two limited members cannot talk. Among equals, the key that comes first in the tables.
    fn partition_with(&self, peer: &Self) -> Option<Pkey> {
        let pairs = iproduct!(self.pkeys.iter().copied(), &peer.pkeys).filter(|(own, theirs)| {
            own.partition() == theirs.partition() && (own.is_full() || theirs.is_full())
        });
        let merit = |(own, theirs): &(Pkey, &Pkey)| {
            let place = u32::from(own.index) + u32::from(theirs.index);
            (own.is_full() != theirs.is_full(), place, own.partition())
        };
        pairs.min_by_key(merit).map(|(own, _)| own)
    }
}
