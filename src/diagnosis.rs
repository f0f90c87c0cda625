//! From the figures of all links to a verdict, by way of measuring the suspects again.
//!
//! A suspect is measured alone, in turn with a typical link, so that neither the other pairs nor a
//! machine that changes speed can convict it.

use std::collections::{BTreeMap, HashMap, HashSet};

use itertools::Itertools;

use crate::record::{LinkOutcome, Measure, Rank, Suspect};
use crate::{Result, stats, units};

/// A link that is only somewhat slow gets this many tries, and may pass for healthy in one of them.
/// A virtual machine can flip between speeds 2.5× apart many times a second.
const MOST_TRIES: usize = 12;
/// Fewer do once their count, times the logarithm of the narrowest margin, reaches this.
const CONCLUSIVE: f64 = 6.0;
const FEWEST_TRIES: usize = 3;
/// A host needs two of this many links to stay slow. They bear each other out, so two tries can do.
const HOST_WITNESSES: usize = 3;
/// How many single links are measured again, the worst first.
const MAX_RETESTS: usize = 64;

/// How many times a typical link's time counts as slow. Within a host, sockets and caches make
/// healthy pairs differ; across hosts, hops add to latency.
fn slow_factor(measure: Measure, same_host: bool) -> f64 {
    match (measure, same_host) {
        (Measure::Rate, false) => 1.0 / 0.7,
        (Measure::Latency, false) => 2.0,
        (Measure::Rate, true) => 3.0,
        (Measure::Latency, true) => 5.0,
    }
}

/// Judges `links`, whose figures are replaced where `alone` measures them again, from one rank to
/// another.
pub fn judge(
    links: &mut [LinkOutcome],
    ranks: &[Rank],
    measure: Measure,
    mut alone: impl FnMut(usize, usize) -> Result<LinkOutcome>,
) -> Result<Vec<Suspect>> {
    let mut suspects = vec![];
    for same_host in [false, true] {
        let in_class =
            |link: &LinkOutcome| (ranks[link.from].host == ranks[link.to].host) == same_host;
        let class = links.iter().positions(in_class);
        let mut class = class
            .sorted_unstable_by(|&a, &b| links[a].judged_time().total_cmp(&links[b].judged_time()))
            .collect_vec();
        // On a small cluster most links touch the slow host, so the median itself can be slow.
        let Some(&quick) = class.get(class.len() / 4) else { continue };
        let (factor, quick) = (slow_factor(measure, same_host), links[quick].judged_time());
        let slow = class
            .split_off(class.partition_point(|&link| links[link].judged_time() <= quick * factor));
        let mut inquiry = Inquiry {
            links,
            ranks,
            measure,
            factor,
            quick,
            typical_alone: 0.0,
            healthy: class,
            slow,
            alone: &mut alone,
        };
        if !same_host {
            inquiry.hosts(&mut suspects)?;
        }
        inquiry.single_links(&mut suspects)?;
    }
    Ok(suspects)
}

/// The links of one class, each list from quickest to slowest.
struct Inquiry<'a, F> {
    links: &'a mut [LinkOutcome],
    ranks: &'a [Rank],
    measure: Measure,
    factor: f64,
    /// The time that the tournament's links were held to.
    quick: f64,
    /// The time of the last healthy link that was measured alone.
    typical_alone: f64,
    healthy: Vec<usize>,
    slow: Vec<usize>,
    alone: F,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Side {
    Sends,
    Receives,
    /// A round trip has no direction.
    Answers,
}

impl<'a, F: FnMut(usize, usize) -> Result<LinkOutcome>> Inquiry<'a, F> {
    /// A link's two ends, each as its host and side, with the other's host.
    fn ends(&self, link: usize) -> [((&'a str, Side), &'a str); 2] {
        let [from, to] =
            [self.links[link].from, self.links[link].to].map(|rank| &self.ranks[rank].host[..]);
        let sides = match self.measure {
            Measure::Rate => [Side::Sends, Side::Receives],
            Measure::Latency => [Side::Answers; 2],
        };
        [((from, sides[0]), to), ((to, sides[1]), from)]
    }

    /// How many times slower than a typical link this one stays, if it stays slow.
    fn retest(&mut self, link: usize, fewest_tries: usize) -> Result<Option<f64>> {
        let (mut ratios, mut again) = (vec![], vec![]);
        let is_slow = loop {
            let typical =
                self.healthy[(self.healthy.len() / 2 + ratios.len()) % self.healthy.len()];
            let [typical, suspect] = [typical, link].map(|link| self.links[link]);
            let measured = (self.alone)(suspect.from, suspect.to)?;
            let time = measured.judged_time();
            again.push(measured);
            // Most suspects were only disturbed, and pass by both standards at once.
            if time <= self.quick.min(self.typical_alone) * self.factor {
                break false;
            }
            self.typical_alone = (self.alone)(typical.from, typical.to)?.judged_time();
            ratios.push(time / self.typical_alone);
            ratios.sort_by(f64::total_cmp);
            if ratios.get(1).is_some_and(|&second_least| second_least <= self.factor) {
                break false;
            }
            let (tries, margin) = (ratios.len(), (ratios[0] / self.factor).ln());
            if tries == MOST_TRIES || (tries >= fewest_tries && tries as f64 * margin >= CONCLUSIVE)
            {
                break true;
            }
        };
        again.sort_by(|a, b| a.judged_time().total_cmp(&b.judged_time()));
        self.links[link] = again[(again.len() - 1) / 2];
        Ok(stats::median(&ratios).filter(|_| is_slow))
    }

    fn ratio(&self, slower: f64) -> String {
        match self.measure {
            Measure::Rate => {
                format!("at {:.*}× the median", if slower > 20.0 { 3 } else { 2 }, 1.0 / slower)
            }
            Measure::Latency => format!("in {slower:.1}× the median time"),
        }
    }

    /// Names the hosts that are slow towards most of their peers, and takes their links off the list.
    fn hosts(&mut self, suspects: &mut Vec<Suspect>) -> Result<()> {
        let mut slow_by_end = BTreeMap::<_, Vec<_>>::new();
        for &link in &self.slow {
            self.ends(link)
                .into_iter()
                .for_each(|(end, peer)| slow_by_end.entry(end).or_default().push((link, peer)));
        }
        let mut peers = HashMap::<_, (usize, HashSet<_>)>::new();
        for (end, peer) in self.healthy.iter().chain(&self.slow).flat_map(|&link| self.ends(link)) {
            if slow_by_end.contains_key(&end) {
                let (links, hosts) = peers.entry(end).or_default();
                *links += 1;
                hosts.insert(peer);
            }
        }
        let (mut explained, mut findings) = (HashSet::new(), BTreeMap::<_, Vec<_>>::new());
        for (end, slow) in
            slow_by_end.into_iter().sorted_by_key(|(_, slow)| std::cmp::Reverse(slow.len()))
        {
            let open = slow.iter().filter(|(link, _)| !explained.contains(link));
            let witnesses = open.unique_by(|(_, peer)| *peer).map(|&(link, _)| link).collect_vec();
            let (all_links, all_peers) = (peers[&end].0, peers[&end].1.len());
            if witnesses.len() < 2 || slow.len() * 2 <= all_links {
                continue;
            }
            let witnesses = &witnesses[..witnesses.len().min(HOST_WITNESSES)];
            let ratios: Vec<_> = witnesses
                .iter()
                .map(|&link| self.retest(link, 2))
                .flatten_ok()
                .take(2)
                .try_collect()?;
            let Some(slower) = stats::median(&ratios).filter(|_| ratios.len() >= 2) else {
                continue;
            };
            let reach = match slow.iter().unique_by(|(_, peer)| *peer).count() {
                count if count == all_peers => format!("all {all_peers} peers"),
                count => format!("{count} of {all_peers} peers"),
            };
            let ratio = self.ratio(slower);
            findings.entry(end.0).or_default().push(match end.1 {
                Side::Sends => format!("sends {ratio} to {reach}"),
                Side::Receives => format!("receives {ratio} from {reach}"),
                Side::Answers => format!("answers {reach} {ratio}"),
            });
            explained.extend(slow.iter().map(|&(link, _)| link));
        }
        self.slow.retain(|link| !explained.contains(link));
        suspects.extend(findings.into_iter().map(|(host, findings)| Suspect {
            hosts: vec![host.into()],
            reason: format!("{host} {}", findings.join(", and ")),
        }));
        Ok(())
    }

    /// Measures again the worst link between each two hosts, or within each host.
    fn single_links(&mut self, suspects: &mut Vec<Suspect>) -> Result<()> {
        let hosts_of = |link| self.ends(link).map(|((host, _), _)| host);
        let worst = self
            .slow
            .iter()
            .rev()
            .map(|&link| (link, hosts_of(link)))
            .unique_by(|&(_, hosts)| hosts)
            .collect_vec();
        let mut last_stayed_slow = false;
        for &(link, [from, to]) in worst.iter().take(MAX_RETESTS) {
            let slower = self.retest(link, FEWEST_TRIES)?;
            last_stayed_slow = slower.is_some();
            let Some(ratio) = slower.map(|slower| self.ratio(slower)) else { continue };
            let [sender, receiver] =
                [self.links[link].from, self.links[link].to].map(|it| self.ranks[it].rank);
            let verb = if self.measure == Measure::Rate { "runs" } else { "answers" };
            let reason = match from == to {
                true => format!(
                    "on {from}, the link from rank {sender} to rank {receiver} {verb} {ratio}"
                ),
                false => format!("the link from {from} to {to} {verb} {ratio}"),
            };
            suspects.push(Suspect {
                hosts: [from, to].into_iter().dedup().map(Into::into).collect(),
                reason,
            });
        }
        if let Some(rest) =
            worst.get(MAX_RETESTS..).filter(|rest| last_stayed_slow && !rest.is_empty())
        {
            let reason = format!(
                "{} looked slow too, and were not measured again",
                units::counted(rest.len(), "more link")
            );
            suspects.push(Suspect { hosts: vec![], reason });
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::cell::{Cell, RefCell};

    use rand::RngExt;

    use super::*;

    /// The verdicts on hosts of `each` ranks, where a link's time is `first` in the tournament and
    /// `again` alone.
    fn verdicts(
        (hosts, each): (usize, usize),
        first: impl Fn(usize, usize) -> f64,
        again: impl Fn(usize, usize) -> f64,
    ) -> Vec<String> {
        let rank = |rank| Rank { rank, host: format!("node{}", rank / each), cpus: vec![] };
        let ranks = (0..hosts * each).map(rank).collect_vec();
        let link = |from, to, time| LinkOutcome { from, to, time, ..LinkOutcome::default() };
        let ends = (0..ranks.len()).permutations(2);
        let mut links = ends.map(|it| link(it[0], it[1], first(it[0], it[1]))).collect_vec();
        let alone = |from, to| Ok(link(from, to, again(from, to)));
        let suspects = judge(&mut links, &ranks, Measure::Rate, alone);
        suspects.unwrap().into_iter().map(|suspect| suspect.reason).collect()
    }

    fn slow_where(
        is_slow: impl Fn(usize, usize) -> bool + Copy,
    ) -> impl Fn(usize, usize) -> f64 + Copy {
        move |from, to| if is_slow(from, to) { 5.0 } else { 1.0 }
    }

    #[test]
    fn a_slow_host_is_told_from_a_slow_link() {
        let time = slow_where(|from, to| from == 3 || (from, to) == (1, 6));
        let expected = [
            "node3 sends at 0.20× the median to all 7 peers",
            "the link from node1 to node6 runs at 0.20× the median",
        ];
        assert_eq!(verdicts((8, 1), time, time), expected);
    }

    #[test]
    fn a_host_that_is_slow_both_ways_is_named_once_even_among_three() {
        let time = slow_where(|from, to| from == 1 || to == 1);
        let expected = "node1 sends at 0.20× the median to all 2 peers, and receives at 0.20× the \
                        median from all 2 peers";
        assert_eq!(verdicts((3, 1), time, time), [expected]);
    }

    #[test]
    fn noise_is_cleared_by_the_second_measurement() {
        let count = Cell::new(0);
        let again = |_, _| {
            count.set(count.get() + 1);
            1.0
        };
        let first = slow_where(|from, to| from == 2 || to % 3 == 0);
        assert!(verdicts((8, 1), first, again).is_empty());
        // Of 25 links; the witnesses against four hosts come on top.
        assert!(count.get() <= 25 + 4 * HOST_WITNESSES + 2, "{count:?}");
    }

    #[test]
    fn a_machine_that_flips_between_two_speeds_convicts_only_what_is_slow() {
        let random = RefCell::new(rand_mt::Mt64::new(1));
        let noise = |_, _| if random.borrow_mut().random() { 2.5 } else { 1.0 };
        let shaped =
            |from, to| noise(from, to) * slow_where(|from, to| (from, to) == (1, 3))(from, to);
        for _ in 0..500 {
            assert_eq!(verdicts((5, 1), noise, noise), [""; 0]);
            let named = verdicts((5, 1), shaped, shaped);
            assert!(named.len() == 1 && named[0].contains("from node1 to node3"), "{named:?}");
        }
    }

    #[test]
    fn one_disturbed_try_does_not_clear_a_link_at_half_speed() {
        let time = |from, to| if (from, to) == (1, 3) { 2.0 } else { 1.0 };
        for disturbed in 0..4 {
            let count = Cell::new(0);
            let noise = || if count.replace(count.get() + 1) == disturbed { 10.0 } else { 1.0 };
            let expected = "the link from node1 to node3 runs at 0.50× the median";
            assert_eq!(verdicts((5, 1), time, |from, to| time(from, to) * noise()), [expected]);
        }
    }

    #[test]
    fn a_link_stays_slow_when_all_links_are_quicker_alone() {
        let time = slow_where(|from, to| (from, to) == (1, 3));
        let expected = "the link from node1 to node3 runs at 0.20× the median";
        assert_eq!(verdicts((5, 1), time, |from, to| time(from, to) / 10.0), [expected]);
    }

    #[test]
    fn the_network_is_not_judged_against_shared_memory() {
        let time = slow_where(|from, to| from / 4 != to / 4);
        assert!(verdicts((2, 4), time, time).is_empty());
    }

    #[test]
    fn a_thousand_hosts_are_judged() {
        let time = slow_where(|_, to| to == 700);
        assert_eq!(
            verdicts((1000, 1), time, time),
            ["node700 receives at 0.20× the median from all 999 peers"]
        );
    }
}
