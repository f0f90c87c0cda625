//! A host's network interfaces, and which of them lead to the job's other hosts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;
use itertools::Itertools;
use nix::net::if_::InterfaceFlags;
use nix::sys::socket::SockaddrStorage;
use serde::{Deserialize, Serialize};

use crate::{Result, refused, units};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Interface {
    pub name: String,
    /// Its address, with the length of its subnet's prefix.
    pub address: IpNet,
    pub is_up: bool,
    megabits: u64,
    has_default_route: bool,
}

/// What the interfaces of all hosts have in common.
#[derive(Serialize, Deserialize)]
pub(super) struct Cluster {
    is_one_host: bool,
    /// Subnets in which most hosts have an address of their own, and in how many cases that is all.
    subnets: Vec<(IpNet, bool)>,
}

/// Each interface with its first address: IPv4 if it has one, and never a link-local one.
pub(super) fn here() -> Vec<Interface> {
    let ip = |it: SockaddrStorage| {
        let v4 = it.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
        v4.or(it
            .as_sockaddr_in6()
            .map(|it| it.ip())
            .filter(|it| !it.is_unicast_link_local())
            .map(Into::into))
    };
    let routes = std::fs::read_to_string("/proc/net/route").unwrap_or_default();
    let all = nix::ifaddrs::getifaddrs().into_iter().flatten().filter_map(|it| {
        let speed = std::fs::read_to_string(format!("/sys/class/net/{}/speed", it.interface_name));
        let is_default =
            |line: &str| line.split('\t').take(2).eq([&it.interface_name[..], "00000000"]);
        Some(Interface {
            address: IpNet::with_netmask(ip(it.address?)?, ip(it.netmask?)?).ok()?,
            is_up: it.flags.contains(InterfaceFlags::IFF_UP | InterfaceFlags::IFF_RUNNING),
            megabits: speed.ok().and_then(|text| text.trim().parse().ok()).unwrap_or(0),
            has_default_route: routes.lines().any(is_default),
            name: it.interface_name,
        })
    });
    let all = all.sorted_by_key(|it| (it.name.clone(), it.address.addr().is_ipv6()));
    all.dedup_by(|a, b| a.name == b.name).collect()
}

impl Cluster {
    pub fn of(hosts: &[Vec<Interface>]) -> Self {
        let addresses = hosts.iter().flatten().map(|it| it.address);
        let subnets =
            addresses.into_group_map_by(IpNet::trunc).into_iter().filter_map(|(net, all)| {
                // Such as a container bridge's, which leads nowhere from any of the hosts that have it.
                let is_private = !all.iter().all_unique();
                (!is_private && 2 * all.len() > hosts.len())
                    .then_some((net, all.len() >= hosts.len()))
            });
        Self { is_one_host: hosts.len() == 1, subnets: subnets.sorted().collect() }
    }

    /// The interfaces that lead to the others, the best first.
    pub fn choose(&self, own: &[Interface]) -> Result<Vec<Interface>> {
        let place =
            |it: &Interface| self.subnets.iter().position(|(net, _)| *net == it.address.trunc());
        let shared = own.iter().filter_map(|it| Some((it, place(it)?)));
        let shared = shared.sorted_by_key(|&(it, place)| {
            (!it.is_up, !self.subnets[place].1, std::cmp::Reverse(it.megabits), place)
        });
        let mut chosen = match self.is_one_host {
            true => own.iter().filter(|it| it.address.addr().is_loopback()).collect_vec(),
            false => shared.map(|(it, _)| it).collect(),
        };
        if chosen.is_empty() {
            chosen.extend(own.iter().find(|it| it.has_default_route));
        }
        match chosen.is_empty() {
            false => Ok(chosen.into_iter().cloned().collect()),
            true => Err(refused!(
                "no interface is in a subnet with the other hosts, or has the default route; give \
                 --interface one of {}",
                names(own)
            )),
        }
    }
}

fn names(own: &[Interface]) -> String {
    units::some_of(own.iter().map(|it| &it.name).collect::<BTreeSet<_>>())
}

/// The interface that has this name, or an address in this subnet.
pub(super) fn named(own: &[Interface], name: &str) -> Result<Interface> {
    let is_in_subnet =
        |it: &Interface| name.parse::<IpNet>().is_ok_and(|net| net.contains(&it.address.addr()));
    let found = own.iter().find(|it| it.name.eq_ignore_ascii_case(name) || is_in_subnet(it));
    found.cloned().ok_or_else(|| {
        refused!("no interface with an address is '{name}'; give --interface one of {}", names(own))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(number: usize, last: &str) -> Vec<Interface> {
        let all = [
            ("docker0", "172.17.0.1/16".to_owned(), 10_000),
            ("eno1", format!("192.0.2.{number}/24"), 1000),
            ("ens1", last.replace('N', &number.to_string()), 100_000),
            ("lo", "127.0.0.1/8".to_owned(), 0),
        ];
        let interface = |(name, address, megabits): (&str, String, _)| Interface {
            name: name.into(),
            address: address.parse().unwrap(),
            is_up: true,
            megabits,
            has_default_route: name == "eno1",
        };
        all.map(interface).into()
    }

    fn chosen(hosts: &[Vec<Interface>]) -> String {
        Cluster::of(hosts).choose(&hosts[0]).unwrap().iter().map(|it| &it.name).join(" ")
    }

    #[test]
    fn the_fastest_common_subnet_comes_first_and_a_shared_address_never() {
        assert_eq!(chosen(&[1, 2, 3].map(|it| host(it, "198.51.100.N/24"))), "ens1 eno1");
        assert_eq!(chosen(&[1, 2, 3].map(|it| host(it, "198.51.N.0/31"))), "eno1");
        assert_eq!(chosen(&[host(1, "198.51.100.N/24")]), "lo");
    }

    #[test]
    fn an_interface_is_named_by_its_name_or_its_subnet() {
        let own = host(1, "198.51.100.N/24");
        assert!(["ENS1", "198.51.0.0/16"].iter().all(|it| named(&own, it).unwrap().name == "ens1"));
        assert!(named(&own, "eth0").unwrap_err().to_string().contains("docker0, eno1, ens1, lo"));
    }
}
