//! Which pairs can talk at all, and with large messages.

use std::collections::HashSet;

use itertools::Itertools;
use petgraph::unionfind::UnionFind;

use super::fabric::Flow;
use super::findings::{Finding, Part, Symptom};
use super::site::Site;
use crate::Result;

/// A port greets at most so many others at once.
const AT_ONCE: usize = 32;
/// On a rail of up to so many ports, all pairs are tried. On a larger one, each port tries so many.
pub const ALL_PAIRS_UP_TO: usize = 256;
const SAMPLED_PEERS: usize = 64;

pub trait Greeter {
    /// Has both ends of each pair send a greeting, and gives the pairs in which one did not
    /// arrive. A second try waits longer.
    fn greet(&mut self, pairs: &[Flow], is_large: bool, is_second: bool) -> Result<Vec<Flow>>;
}

/// The pairs of each rail to try, and a note if that is not all.
pub fn neighbours(site: &Site) -> (Vec<Flow>, Option<String>) {
    let (mut pairs, mut note) = (vec![], None);
    for mut rail in site.rails() {
        rail.sort_by_key(|&port| &site.ports[port].leaf);
        let (size, quarter) = (rail.len(), SAMPLED_PEERS / 4);
        let distances = match size <= ALL_PAIRS_UP_TO {
            true => (1..=size / 2).collect_vec(),
            false => {
                note = Some(format!(
                    "Each port greeted {SAMPLED_PEERS} others; all-pairs finds any two that cannot talk"
                ));
                (1..=quarter)
                    .chain((1..=quarter).map(|it| quarter + it * (size / 2 - quarter) / quarter))
                    .collect()
            }
        };
        let ends = distances.into_iter().cartesian_product(0..size);
        let ends = ends.map(|(apart, at)| [rail[at], rail[(at + apart) % size]]);
        pairs.extend(ends.map(|[a, b]| [a.min(b), a.max(b)]).unique());
    }
    (pairs, note)
}

/// What has been found out, with the lower port of a pair first.
#[derive(Clone, Default)]
pub struct Reach {
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    dead: HashSet<Flow>,
    lost: HashSet<usize>,
}

impl Reach {
    /// Tries `pairs`. A large message that is stuck would also hold up the control messages of the
    /// `delicate` ones, so those get it last, and not if their ports have failed with most others.
    pub fn new(
        greeter: &mut dyn Greeter,
        site: &Site,
        pairs: &[Flow],
        is_delicate: impl Fn(Flow) -> bool,
    ) -> Result<Self> {
        let down = site.down.iter().map(|&it| Finding {
            part: Part::Port(it),
            side: None,
            symptom: Symptom::Down,
        });
        let mut reach = Self { findings: down.collect(), ..Self::default() };
        let failed = failures(greeter, site, pairs, false)?;
        reach.blame(site, pairs, failed, Symptom::Dead);
        let alive = pairs.iter().filter(|pair| !reach.dead.contains(*pair));
        let (mut delicate, mut tried): (Vec<_>, Vec<_>) =
            alive.partition(|&&pair| is_delicate(pair));
        let mut failed = failures(greeter, site, &tried, true)?;
        let (mut doubtful, counts) =
            (mostly_failed(site, &tried, &failed, 1), failed.iter().flatten().counts());
        // A partner that has failed more often explains a failure.
        let is_own = |port, pair: &Flow| {
            pair.contains(&port) && pair.iter().all(|it| counts[it] <= counts[&port])
        };
        doubtful.retain(|it| failed.iter().any(|pair| is_own(it.0, pair)));
        let is_doubtful = |port: &usize| doubtful.iter().any(|it| it.0 == *port);
        let spared = delicate.extract_if(.., |pair| pair.iter().any(is_doubtful)).collect_vec();
        failed.extend(failures(greeter, site, &delicate, true)?.into_iter().chain(spared.clone()));
        tried.extend(delicate.into_iter().chain(spared));
        reach.blame(site, &tried, failed, Symptom::Narrow);
        Ok(reach)
    }

    pub fn is_whole(&self) -> bool {
        self.dead.is_empty()
    }

    /// Keeps flows away from what does not work.
    pub fn apply(&self, site: &mut Site) {
        site.dead.extend(&self.dead);
        site.lost.extend(&self.lost);
        site.notes.extend(self.notes.clone());
    }

    /// Ports that are cut off from the most are to blame, each island as one; between others, the pair.
    fn blame(&mut self, site: &Site, tried: &[Flow], failed: HashSet<Flow>, symptom: Symptom) {
        let [mut joined, mut meant] = [(); 2].map(|()| UnionFind::new(site.ports.len()));
        for pair @ &[a, b] in tried {
            meant.union(a, b);
            if !failed.contains(pair) {
                joined.union(a, b);
            }
        }
        let ports =
            tried.iter().flatten().copied().sorted().dedup().filter(|it| !self.lost.contains(it));
        let networks =
            ports.into_group_map_by(|&port| meant.find(port)).into_values().sorted().collect_vec();
        let hosts =
            |ports: &[usize]| ports.iter().map(|&port| &site.ports[port].host).unique().count();
        let mut parts = vec![];
        for ports in &networks {
            let islands =
                ports.iter().copied().into_group_map_by(|&port| joined.find(port)).into_values();
            let mut islands =
                islands.sorted_by_key(|it| (std::cmp::Reverse(hosts(it)), it[0])).collect_vec();
            if islands.len() == 1 || hosts(ports) == 2 {
                continue;
            }
            if hosts(&islands[0]) > 1 {
                islands.remove(0);
            } else if symptom == Symptom::Dead && networks.len() > 1 && failed.len() < tried.len() {
                self.notes.push(format!(
                    "Not covered: no two hosts reach each other on the rail of {}",
                    site.label(ports[0])
                ));
                self.lost.extend(ports);
                continue;
            } else {
                islands = vec![ports.clone()];
            }
            self.lost.extend(islands.iter().flatten());
            parts.extend(islands.into_iter().flat_map(|ports| match hosts(&ports) {
                1 => ports.into_iter().map(Part::Port).collect(),
                _ => vec![Part::Group(ports)],
            }));
        }
        // One host explains more than its pairs do, even if a few of them work.
        let open = tried.iter().copied().filter(|it| !it.iter().any(|it| self.lost.contains(it)));
        for (port, [failed, tried]) in mostly_failed(site, &open.collect_vec(), &failed, 3) {
            let symptom = Symptom::Patchy { failed, tried, is_narrow: symptom == Symptom::Narrow };
            self.findings.push(Finding { part: Part::Port(port), side: None, symptom });
            self.lost.insert(port);
        }
        let between =
            failed.iter().filter(|pair| !pair.iter().any(|port| self.lost.contains(port)));
        parts.extend(between.sorted().map(|&pair| Part::Pair(pair)));
        self.findings.extend(parts.into_iter().map(|part| Finding { part, side: None, symptom }));
        self.dead.extend(failed);
    }
}

/// The ports that have failed with over half of the hosts that they have tried, and at least `least`.
fn mostly_failed(
    site: &Site,
    tried: &[Flow],
    failed: &HashSet<Flow>,
    least: usize,
) -> Vec<(usize, [usize; 2])> {
    let doubted: HashSet<_> = failed.iter().flatten().collect();
    let ends = tried.iter().flat_map(|pair @ &[a, b]| [(a, b, pair), (b, a, pair)]);
    let ends = ends.filter(|it| doubted.contains(&it.0)).into_group_map_by(|it| it.0);
    let counts = ends.into_iter().map(|(port, pairs)| {
        let hosts = |only_failed: bool| {
            let pairs = pairs.iter().filter(|it| !only_failed || failed.contains(it.2));
            pairs.map(|it| &site.ports[it.1].host).unique().count()
        };
        (port, [true, false].map(hosts))
    });
    counts.filter(|&(_, [failed, tried])| failed >= least && 2 * failed > tried).sorted().collect()
}

/// The pairs that fail twice.
fn failures(
    greeter: &mut dyn Greeter,
    site: &Site,
    pairs: &[Flow],
    is_large: bool,
) -> Result<HashSet<Flow>> {
    let mut left = pairs.to_vec();
    for is_second in [false, true] {
        let mut failed = vec![];
        while !left.is_empty() {
            let mut peers = vec![0; site.ports.len()];
            let fits = |pair: &mut Flow| {
                let fits = pair.iter().all(|&port| peers[port] < AT_ONCE);
                pair.iter().for_each(|&port| peers[port] += usize::from(fits));
                fits
            };
            failed.extend(greeter.greet(
                &left.extract_if(.., fits).collect_vec(),
                is_large,
                is_second,
            )?);
        }
        left = failed;
    }
    Ok(left.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::super::site::Member;
    use super::*;

    /// Says whether a pair fails, with a small message or a large one.
    struct Cuts<F>(F);

    impl<F: Fn(Flow, bool) -> bool> Greeter for Cuts<F> {
        fn greet(&mut self, pairs: &[Flow], is_large: bool, _: bool) -> Result<Vec<Flow>> {
            Ok(pairs.iter().copied().filter(|&pair| self.0(pair, is_large)).collect())
        }
    }

    fn is_in_tree([a, b]: Flow) -> bool {
        a == (b - 1) / 2
    }

    fn blamed(hosts: usize, fails: impl Fn(Flow, bool) -> bool) -> Vec<Part> {
        let member = |host: usize| Member { host: host.to_string(), adapters: vec![] };
        let site = Site::of_ranks(&(0..hosts).map(member).collect_vec());
        let reach = Reach::new(&mut Cuts(fails), &site, &neighbours(&site).0, is_in_tree).unwrap();
        reach.findings.into_iter().map(|it| it.part).collect()
    }

    #[test]
    fn the_smallest_part_that_explains_the_dead_pairs_is_blamed() {
        assert_eq!(
            blamed(8, |[a, b], _| a == 2 && b > 5),
            [Part::Pair([2, 6]), Part::Pair([2, 7])]
        );
        assert_eq!(blamed(8, |[a, _], _| a == 2), [Part::Port(2)]);
        assert_eq!(blamed(8, |[a, b], _| a < 3 && b >= 3), [Part::Group(vec![0, 1, 2])]);
    }

    #[test]
    fn a_small_mtu_is_found_without_blocking_a_link_of_the_tree() {
        for (hosts, narrow) in (4..10).flat_map(|hosts| (0..hosts).map(move |it| (hosts, it))) {
            let fails = |pair: Flow, is_large| {
                assert!(!(is_large && pair.contains(&narrow) && is_in_tree(pair)));
                is_large && pair.contains(&narrow)
            };
            assert_eq!(blamed(hosts, fails), [Part::Port(narrow)], "of {hosts}");
        }
    }
}
