//! What is known of a port, and the choices that follow from it. Pure, so that it can be tested
//! on the attributes of adapters that are not here.

use std::cmp::Reverse;
use std::fmt;
use std::net::Ipv6Addr;

use serde::{Deserialize, Serialize};

use super::depths::Limits;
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
    /// How many cables carry the traffic of a bonded RoCE port.
    pub bond_members: usize,
    pub suits_relaxed_ordering: bool,
    pub gids: Vec<Gid>,
    pub pkeys: Vec<Pkey>,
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
pub(super) enum Family {
    Ipv4,
    Ipv6,
    LinkLocalIpv6,
    UnroutableIpv4,
    RoceV1Ipv4,
    RoceV1Ipv6,
}

impl Gid {
    pub fn family(&self) -> Family {
        match (self.roce_v2, self.address.to_ipv4_mapped()) {
            (true, Some(ip)) if ip.is_loopback() || ip.is_link_local() => Family::UnroutableIpv4,
            (true, Some(_)) => Family::Ipv4,
            (true, None) if self.address.is_unicast_link_local() => Family::LinkLocalIpv6,
            (true, None) => Family::Ipv6,
            (false, Some(_)) => Family::RoceV1Ipv4,
            (false, None) => Family::RoceV1Ipv6,
        }
    }
}

/// An entry of a port's table of partition keys.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Pkey {
    pub index: u16,
    pub key: u16,
}

impl Pkey {
    pub const DEFAULT: Self = Self { index: 0, key: 0xffff };
    pub const FULL_MEMBER: u16 = 0x8000;

    pub fn partition(self) -> u16 {
        self.key & !Self::FULL_MEMBER
    }

    pub fn is_full(self) -> bool {
        self.key & Self::FULL_MEMBER != 0
    }
}

impl fmt::Display for Pkey {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:#06x}", self.key)
    }
}

/// Ports on different ones cannot reach each other. RoCE may be routed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) enum Fabric {
    InfiniBand { prefix: u64 },
    Roce,
}

impl fmt::Display for Fabric {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::InfiniBand { prefix } => write!(formatter, "InfiniBand subnet {prefix:#018x}"),
            Self::Roce => formatter.write_str("RoCE"),
        }
    }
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

    pub fn fabric(&self) -> Fabric {
        let prefix = self.gids.first().map_or(0, |gid| (gid.address.to_bits() >> 64) as u64);
        if self.ethernet { Fabric::Roce } else { Fabric::InfiniBand { prefix } }
    }

    /// Least for the best: InfiniBand or routable RoCE, then the nearest, then the fastest.
    pub fn merit(&self, numa_node: Option<usize>) -> impl Ord + use<> {
        let routable = self.gids.iter().any(|gid| gid.family() <= Family::Ipv6);
        let kind = (self.ethernet, self.ethernet && !routable, self.gids.is_empty());
        (kind, self.numa_node != numa_node, Reverse(self.gbits as u64))
    }

    /// The active port for a thread on `numa_node`.
    pub fn best(ports: &[Self], numa_node: Option<usize>) -> Result<&Self> {
        let active = ports.iter().filter(|port| port.active);
        active.min_by_key(|port| port.merit(numa_node)).ok_or_else(|| down(ports))
    }

    /// For each link: as many as were given, or as fill the port. A queue pair stays on one
    /// member of a bond, and two for each leave room for a hash that ignores a bit.
    pub fn queue_pairs(&self, wiring: &Wiring) -> usize {
        /// The 38 GB/s that one queue pair's reads reach.
        const GBITS_EACH: f64 = 304.0;
        let for_bond = if self.bond_members > 1 { 2 * self.bond_members } else { 1 };
        let for_rate = ((self.gbits / GBITS_EACH).ceil() as usize).next_power_of_two();
        let has_atomics = wiring.exposure.as_ref().is_some_and(|it| it.atomics);
        let filling = if wiring.window > 1 && !has_atomics { for_bond.max(for_rate) } else { 1 };
        wiring.setting("queue_pairs").unwrap_or(filling)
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
        if let Some(key) = wiring.setting::<String>("pkey") {
            port.pkeys
                .retain(|it| Pkey { key: it.key | Pkey::FULL_MEMBER, ..*it }.to_string() == key);
            if port.pkeys.is_empty() {
                let (name, known) = (self.name(), units::some_of(&self.pkeys));
                return Err(refused!(
                    "{name} is not in partition {key}; give --pkey one of {known}"
                ));
            }
        }
        if let Some(reads) = wiring.setting("outstanding_reads") {
            let most = self.limits.max_qp_init_rd_atom.min(self.limits.max_qp_rd_atom);
            if reads > most {
                return Err(refused!(
                    "{} has at most {most} reads outstanding; give no more --outstanding-reads",
                    self.name()
                ));
            }
            port.limits.max_qp_init_rd_atom = reads;
        }
        Ok(Self { mtu: mtu.unwrap_or(self.mtu), ..port })
    }
}

fn down<'a>(ports: impl IntoIterator<Item = &'a Port>) -> crate::Error {
    refused!(
        "the RDMA port is down ({}); check the cable, the link (ip link) and, on InfiniBand, the \
         subnet manager",
        units::some_of(ports.into_iter().map(Port::name))
    )
}
