//! Telling hosts apart. Containers often all have one name.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::os::unix::fs::MetadataExt;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::machine;

/// Ranks are on one host if they have one name, one kernel and one network stack.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    machine: String,
    network: u64,
    addresses: Vec<Ipv4Addr>,
}

/// The host's IPv4 addresses, each with its interface, but for loopback and what is switched off.
pub fn addresses() -> Vec<(String, Ipv4Addr)> {
    let interfaces = nix::ifaddrs::getifaddrs().into_iter().flatten();
    let up = interfaces.filter(|it| it.flags.contains(nix::net::if_::InterfaceFlags::IFF_UP));
    let all = up.filter_map(|it| Some((it.interface_name, it.address?.as_sockaddr_in()?.ip())));
    all.filter(|(_, address)| !address.is_loopback()).collect()
}

impl Identity {
    pub fn here() -> Self {
        Self {
            name: machine::host_name(),
            machine: machine::boot_id(),
            network: std::fs::metadata("/proc/self/ns/net").map_or(0, |it| it.ino()),
            addresses: addresses().into_iter().map(|(_, address)| address).collect(),
        }
    }
}

/// A label for each rank whose host shares its name with another: `name@address`, with an address
/// that only that host has, or else `name#rank`, with its first rank.
pub fn labels_of_namesakes(ranks: &[Identity]) -> HashMap<usize, String> {
    let mut names = HashMap::<_, IndexMap<_, Vec<usize>>>::new();
    for (rank, it) in ranks.iter().enumerate() {
        names.entry(&it.name).or_default().entry((&it.machine, it.network)).or_default().push(rank);
    }
    let mut labels = HashMap::new();
    for (name, hosts) in names.into_iter().filter(|(_, hosts)| hosts.len() > 1) {
        let addresses = |members: &[usize]| ranks[members[0]].addresses.iter().unique();
        let owners = hosts.values().flat_map(|members| addresses(members)).counts();
        for members in hosts.values() {
            let label = match addresses(members).find(|address| owners[address] == 1) {
                Some(address) => format!("{name}@{address}"),
                None => format!("{name}#{}", members[0]),
            };
            labels.extend(members.iter().map(|&rank| (rank, label.clone())));
        }
    }
    labels
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn namesakes_get_an_address_of_their_own_or_a_rank() {
        let ranks = [
            ("box", "a", 1, &[1, 7][..]),
            ("box", "b", 1, &[1, 8]),
            ("box", "a", 1, &[1, 7]),
            ("box", "a", 2, &[1]),
            ("head", "c", 1, &[9]),
        ];
        let ranks = ranks.map(|(name, machine, network, ends)| Identity {
            name: name.into(),
            machine: machine.into(),
            network,
            addresses: ends.iter().map(|&end| Ipv4Addr::new(192, 0, 2, end)).collect(),
        });
        let labels = labels_of_namesakes(&ranks).into_iter().sorted().map(|(_, label)| label);
        assert_eq!(
            labels.collect_vec(),
            ["box@192.0.2.7", "box@192.0.2.8", "box@192.0.2.7", "box#3"]
        );
    }
}
