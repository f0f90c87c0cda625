//! The ports that can be measured, and how they are arranged.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::fabric::Flow;
use crate::transport::Adapter;
use crate::units::{counted, some_of};

/// A host has no more adapters than this, so no more of its ranks need stand in for them.
const MOST_RANKS: usize = 16;

/// An adapter of a host or, where the library hides those, one of its ranks.
#[derive(Clone, Debug, Default)]
pub struct Port {
    pub host: String,
    /// The rank that drives it, and its index among that rank's adapters.
    pub rank: usize,
    pub adapter: Option<usize>,
    /// What to call it beside its host; none for a host's only rank.
    pub name: Option<String>,
    /// Ports are paired within a rail, which has at most one of each host.
    pub rail: usize,
    pub leaf: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct Site {
    pub ports: Vec<Port>,
    /// Pairs that cannot talk, the lower port first, and ports that are cut off from most.
    pub dead: HashSet<Flow>,
    pub lost: HashSet<usize>,
    /// Those of them that are down, where most hosts have theirs up.
    pub down: Vec<usize>,
    /// Ranks that are on no rail, since their host has so many.
    pub spare: HashSet<usize>,
    /// What is not covered.
    pub notes: Vec<String>,
}

/// A rank, as it describes itself.
#[derive(Clone, Debug, Default)]
pub struct Member {
    pub host: String,
    pub adapters: Vec<Adapter>,
}

impl Site {
    /// Each rank is a port, with the same number. A host's second ranks make the second rail.
    pub fn of_ranks(members: &[Member]) -> Self {
        let (all, mut seen) = (members.iter().map(|it| &it.host).counts(), BTreeMap::new());
        let mut site = Self::default();
        for (rank, Member { host, .. }) in members.iter().enumerate() {
            let local = *seen.entry(host).and_modify(|count| *count += 1).or_insert(0);
            let (name, among) =
                ((all[host] > 1).then(|| format!("local rank {local}")), all[host].max(MOST_RANKS));
            let rail = local * MOST_RANKS / among;
            site.spare.extend((local * MOST_RANKS % among >= MOST_RANKS).then_some(rank));
            site.ports.push(Port {
                host: host.clone(),
                rank,
                adapter: None,
                name,
                rail,
                leaf: None,
            });
        }
        site
    }

    /// Each adapter that is up is a port, and a host's ranks share them out. A network that most
    /// hosts are on makes a rail; where every host or leaf has its own, the adapter's name does.
    pub fn of_adapters(members: &[Member]) -> Self {
        let hosts = members.iter().enumerate().into_group_map_by(|(_, it)| &it.host);
        let hosts = hosts.into_values().sorted_by_key(|ranks| ranks[0].0).collect_vec();
        let is_up = |it: &&Adapter| it.is_up;
        let networks = hosts
            .iter()
            .flat_map(|it| it[0].1.adapters.iter().filter(is_up).map(|it| &it.network).unique());
        let (networks, mut rails, mut site) =
            (networks.counts(), indexmap::IndexSet::new(), Self::default());
        for ranks in &hosts {
            let (Member { host, adapters }, mut seen) = (ranks[0].1, BTreeMap::new());
            let up = adapters.iter().enumerate().filter(|(_, it)| it.is_up);
            for (turn, (index, Adapter { name, network, .. })) in up.enumerate() {
                let key = if 2 * networks[network] > hosts.len() { network } else { name };
                let place = *seen.entry(key).and_modify(|count| *count += 1).or_insert(0);
                // Ranks that are bound to different sockets may not see the same adapters.
                let able = ranks.iter().filter(|(_, it)| it.adapters == *adapters).collect_vec();
                site.ports.push(Port {
                    host: host.clone(),
                    rank: able[turn * able.len() / adapters.iter().filter(is_up).count()].0,
                    adapter: Some(index),
                    name: Some(name.clone()),
                    rail: rails.insert_full((key, place)).0,
                    leaf: None,
                });
            }
        }
        for rail in site.rails().iter().filter(|rail| (2..hosts.len()).contains(&rail.len())) {
            site.complete(rail, &hosts.iter().map(|it| it[0]).collect_vec());
        }
        site
    }

    /// Accounts for the `hosts`, each with its first rank, that have no port on the rail.
    fn complete(&mut self, rail: &[usize], hosts: &[(usize, &Member)]) {
        let on_it: HashSet<_> = rail.iter().map(|&port| self.ports[port].host.clone()).collect();
        let (like, mut lacking) = (self.ports[rail[0]].clone(), vec![]);
        for &(rank, Member { host, adapters }) in
            hosts.iter().filter(|it| !on_it.contains(&it.1.host))
        {
            let is_down = |it: &Adapter| !it.is_up && Some(&it.name) == like.name.as_ref();
            match adapters.iter().position(is_down).filter(|_| 2 * rail.len() > hosts.len()) {
                None => lacking.push(host),
                adapter => {
                    self.down.push(self.ports.len());
                    self.lost.insert(self.ports.len());
                    self.ports.push(Port { host: host.clone(), rank, adapter, ..like.clone() });
                }
            }
        }
        let name = like.name.unwrap_or_default();
        let note =
            format!("Not covered: no adapter that is up matches {name} on {}", some_of(&lacking));
        self.notes.extend((!lacking.is_empty()).then_some(note));
    }

    /// The ports of each rail that are not lost.
    pub fn rails(&self) -> Vec<Vec<usize>> {
        let ports =
            (0..self.ports.len()).filter(|it| !self.lost.contains(it) && !self.spare.contains(it));
        let rails = ports.into_group_map_by(|&port| self.ports[port].rail).into_iter();
        rails.sorted().map(|(_, ports)| ports).collect()
    }

    pub fn can_talk(&self, [a, b]: Flow) -> bool {
        a != b && !self.dead.contains(&[a.min(b), a.max(b)])
    }

    /// What a diagnosis cannot see here.
    pub fn blind_spots(&self) -> impl Iterator<Item = String> {
        let leaves = self.ports.iter().filter_map(|port| port.leaf.as_ref()).unique().count();
        let spare = format!("Of each host's ranks, {MOST_RANKS} were used, evenly spaced");
        let all = [
            (
                self.ports.iter().all(|port| port.adapter.is_none()),
                "The library chooses each rank's adapter, so any other was not covered: start a rank \
                 beside each, or use --transport verbs or tcp",
            ),
            (!self.spare.is_empty(), &spare),
            (
                leaves == 0,
                "Without --topology, an uplink shows only if it has lost about half of what its \
                 hosts use, or is slower than one host",
            ),
            (
                leaves == 2,
                "Two leaves have one path, so their uplinks cannot be told apart, only its directions",
            ),
        ];
        all.map(|(holds, text)| holds.then(|| text.to_owned())).into_iter().flatten()
    }

    /// The `ports`, and the spare ones of their hosts.
    pub(super) fn with_spares(&self, ports: &[usize]) -> HashSet<usize> {
        let hosts: HashSet<_> = ports.iter().map(|&port| &self.ports[port].host).collect();
        self.spare
            .iter()
            .filter(|&&it| hosts.contains(&self.ports[it].host))
            .chain(ports)
            .copied()
            .collect()
    }

    /// The ports that no other host has a match for.
    pub fn unpaired(&self) -> Option<String> {
        let lone = self.rails().into_iter().filter_map(|rail| rail.into_iter().exactly_one().ok());
        let lone = lone.map(|port| self.label(port)).collect_vec();
        let count = counted(lone.len(), "port");
        (!lone.is_empty())
            .then(|| format!("Not covered, for lack of a partner: {count} ({})", some_of(lone)))
    }

    pub(super) fn label(&self, port: usize) -> String {
        let Port { host, name, .. } = &self.ports[port];
        name.as_ref().map_or(host.clone(), |name| format!("{host} {name}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn member(host: &str, adapters: &[(&str, &str)]) -> Member {
        let adapter = |&(name, network): &(&str, &str)| Adapter {
            name: name.into(),
            network: network.into(),
            is_up: !network.is_empty(),
        };
        Member { host: host.into(), adapters: adapters.iter().map(adapter).collect() }
    }

    fn rails(members: &[Member]) -> Vec<String> {
        let site = Site::of_adapters(members);
        let port = |&port: &usize| format!("{}@{}", site.label(port), site.ports[port].rank);
        site.rails()
            .iter()
            .map(|rail| rail.iter().map(port).join(", "))
            .chain(site.notes.clone())
            .collect()
    }

    #[test]
    fn rails_follow_networks_whatever_the_adapters_are_called() {
        let (a, b) =
            (member("a", &[("e0", "x"), ("e1", "y")]), member("b", &[("e0", "y"), ("e1", "x")]));
        assert_eq!(rails(&[a.clone(), b, a]), ["a e0@0, b e1@1", "a e1@2, b e0@1"]);
    }

    #[test]
    fn rails_follow_the_order_in_one_network_and_the_names_in_routed_ones() {
        let alike = ["a", "b"].map(|host| member(host, &[("m0", "x"), ("m1", "x")]));
        let routed =
            [member("a", &[("m0", "p"), ("m1", "q")]), member("b", &[("m0", "r"), ("m1", "s")])];
        for members in [alike, routed] {
            assert_eq!(rails(&members), ["a m0@0, b m0@1", "a m1@0, b m1@1"]);
        }
    }

    #[test]
    fn of_many_ranks_a_few_are_used_from_end_to_end() {
        let site =
            Site::of_ranks(&[vec![member("a", &[]); 40], vec![member("b", &[]); 2]].concat());
        let firsts = site.rails().iter().map(|rail| rail[0]).collect_vec();
        assert_eq!(firsts, [0, 3, 5, 8, 10, 13, 15, 18, 20, 23, 25, 28, 30, 33, 35, 38]);
        assert_eq!(site.rails()[..3], [vec![0, 40], vec![3, 41], vec![5]]);
    }

    #[test]
    fn an_adapter_that_is_down_is_a_fault_and_one_that_is_missing_is_noted() {
        let mut members = [("a", "y"), ("b", "y"), ("c", "y"), ("d", "")]
            .map(|(it, y)| member(it, &[("e0", "x"), ("e1", y)]))
            .to_vec();
        members.push(member("e", &[("e0", "x")]));
        assert_eq!(rails(&members)[2], "Not covered: no adapter that is up matches e1 on e");
        let site = Site::of_adapters(&members);
        assert_eq!(site.down.iter().map(|&it| site.label(it)).collect_vec(), ["d e1"]);
    }
}
