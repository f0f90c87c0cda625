//! What is known of a port, and the choices that follow from it. Pure, so that it can be tested
//! on the attributes of adapters that are not here.

use std::cmp::Reverse;
use std::net::Ipv6Addr;

use itertools::{Itertools, iproduct};
use serde::{Deserialize, Serialize};

use super::depths::{Depths, Limits};
use crate::Wiring;
use crate::{Result, refused, units};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Port {
    pub device: String,
    pub number: u8,
    pub active: bool,
    pub ethernet: bool,
    pub lid: u16,
    /// InfiniBand virtual functions need a global route even within a subnet.
    pub needs_global_route: bool,
    pub mtu: u32,
    pub max_message: u64,
    pub numa_node: Option<usize>,
    pub gbits: f64,
    pub gids: Vec<Gid>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Gid {
    pub index: u8,
    pub address: Ipv6Addr,
    pub roce_v2: bool,
}

/// Kinds of RoCE address, best first. The two ends of a connection need the same kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Family {
    Ipv4,
    Ipv6,
    LinkLocalIpv6,
    UnroutableIpv4,
    RoceV1Ipv4,
    RoceV1Ipv6,
}

impl Gid {
    fn family(&self) -> Family {
        match (self.roce_v2, self.address.to_ipv4_mapped()) {
            (true, Some(ip)) if ip.is_loopback() || ip.is_link_local() => Family::UnroutableIpv4,
            (true, Some(_)) => Family::Ipv4,
            (true, None) if self.address.is_unicast_link_local() => Family::LinkLocalIpv6,
            (true, None) => Family::Ipv6,
            (false, Some(_)) => Family::RoceV1Ipv4,
            (false, None) => Family::RoceV1Ipv6,
        }
    }

    fn shared_prefix(&self, other: &Self) -> u32 {
        (self.address.to_bits() ^ other.address.to_bits()).leading_zeros()
    }
}

/// How to reach a peer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Path {
    pub lid: u16,
    /// Our GID and the peer's, where packets need a global route.
    pub global: Option<(Gid, Gid)>,
    pub mtu: u32,
    /// How many reads and atomics we may have outstanding, and how many we must serve.
    pub reads_out: u8,
    pub reads_in: u8,
}

impl Port {
    pub fn name(&self) -> String {
        format!("{}:{}", self.device, self.number)
    }

    /// The same for ports that are likely to reach each other: InfiniBand's subnet prefix, or the
    /// start of the best RoCE address.
    pub fn network(&self) -> String {
        let gid = self.gids.iter().min_by_key(|gid| self.ethernet.then(|| gid.family()));
        let bits = gid.map_or(0, |gid| gid.address.to_bits());
        let is_ipv4 = gid.is_some_and(|gid| gid.address.to_ipv4_mapped().is_some());
        format!("{} {:x}", self.ethernet, bits >> if is_ipv4 { 8 } else { 64 })
    }

    /// The active port for a thread on `numa_node`: InfiniBand or routable RoCE, then the nearest,
    /// then the fastest.
    pub fn best(ports: &[Self], numa_node: Option<usize>) -> Result<&Self> {
        let merit = |port: &&Self| {
            let routable = port.gids.iter().any(|gid| gid.family() <= Family::Ipv6);
            let kind = (port.ethernet, port.ethernet && !routable, port.gids.is_empty());
            (kind, port.numa_node != numa_node, Reverse(port.gbits as u64))
        };
        ports.iter().filter(|port| port.active).min_by_key(merit).ok_or_else(|| down(ports))
    }

    /// The port that `NAME` or `NAME:PORT` stands for.
    pub fn named<'a>(ports: &'a [Self], name: &str) -> Result<&'a Self> {
        let is_named = |port: &&Self| {
            [port.name(), port.device.clone()].iter().any(|it| it.eq_ignore_ascii_case(name))
        };
        let named: Vec<_> = ports.iter().filter(is_named).collect();
        if named.is_empty() {
            let known = units::some_of(ports.iter().map(Self::name));
            return Err(refused!("there is no RDMA port '{name}'; give --device one of {known}"));
        }
        named.iter().copied().find(|port| port.active).ok_or_else(|| down(named))
    }

    /// The port as the user's options narrow it.
    pub fn restricted(&self, wiring: &Wiring) -> Result<Self> {
        let (mut port, mtu) = (self.clone(), wiring.setting("mtu"));
        port.needs_global_route |= wiring.settings.contains_key("traffic_class");
        if let Some(index) = wiring.setting::<u8>("gid_index") {
            let known = units::some_of(self.gids.iter().map(|gid| gid.index));
            port.gids.retain(|gid| gid.index == index);
            port.needs_global_route = true;
            if port.gids.is_empty() {
                return Err(refused!(
                    "{} has no GID {index}; give --gid-index one of {known}",
                    self.name()
                ));
            }
        }
        if mtu.is_some_and(|mtu: u32| mtu > self.mtu) {
            return Err(refused!(
                "{} has an MTU of {}; give no larger --mtu",
                self.name(),
                self.mtu
            ));
        }
        Ok(Self { mtu: mtu.unwrap_or(self.mtu), ..port })
    }

    /// Refuses what the port or its device cannot do.
    pub fn admit(&self, wiring: &Wiring) -> Result<()> {
        // Lengths have 32 bits, and some adapters read the top one as a flag.
        wiring.fits(&format!("{}'s", self.name()), self.max_message.min(i32::MAX as u64))?;
        wiring
            .threads
            .iter()
            .try_for_each(|peers| Depths::new(wiring, peers, &self.limits).map(drop))
    }

    /// The path to `peer`. The peer finds its mirror image.
    pub fn path_to(&self, peer: &Self) -> Result<Path> {
        let pairs = iproduct!(self.gids.iter().copied(), peer.gids.iter().copied());
        let global = if self.ethernet {
            // The closest addresses are most likely on one subnet.
            pairs.filter(|(own, theirs)| own.family() == theirs.family()).min_by_key(
                |(own, theirs)| {
                    let (low, high) =
                        (own.address.min(theirs.address), own.address.max(theirs.address));
                    (own.family(), Reverse(own.shared_prefix(theirs)), low, high)
                },
            )
        } else {
            pairs.take(1).exactly_one().ok()
        };
        let Some(global) = global.filter(|_| self.ethernet == peer.ethernet) else {
            return Err(refused!(
                "{} and the peer's {} have no kind of address in common; choose ports on one \
                 network with --device, and their addresses with --gid-index",
                self.name(),
                peer.name()
            ));
        };
        let routed = global.0.shared_prefix(&global.1) < 64;
        let is_global =
            self.ethernet || routed || self.needs_global_route || peer.needs_global_route;
        let depth = |from: &Self, to: &Self| {
            from.limits.max_qp_init_rd_atom.min(to.limits.max_qp_rd_atom).min(u8::MAX.into()) as u8
        };
        Ok(Path {
            lid: peer.lid,
            global: is_global.then_some(global),
            mtu: self.mtu.min(peer.mtu),
            reads_out: depth(self, peer),
            reads_in: depth(peer, self),
        })
    }
}

fn down<'a>(ports: impl IntoIterator<Item = &'a Port>) -> crate::Error {
    refused!(
        "the RDMA port is down ({}); check the cable, the link (ip link) and, on InfiniBand, the \
         subnet manager",
        units::some_of(ports.into_iter().map(Port::name))
    )
}
