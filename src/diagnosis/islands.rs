//! Without a topology: from some ports that are slow together to the groups behind thin uplinks.
//!
//! While a group's ports fill its uplink, a flow across it is slow and a flow within it is quick.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use itertools::Itertools;

use super::confirm::Hearing;
use super::fabric::Reading;
use super::findings::Side;
use super::inquiry::Inquiry;
use super::norm::{log, median};

/// A flow under this share of a healthy one has shared a cable.
pub(super) const HELD_BACK: f64 = 0.7;
/// So many more quick flows than slow ones put a port on an island.
const LEAD: i32 = 3;
/// An island has stopped growing when so many ports have failed to join it, or half as many if it
/// is one port.
const MISSES: usize = 12;

impl Inquiry<'_> {
    /// Partners for flows across an uplink: ports that have done well, and are not among `inside`.
    pub fn outsiders(&mut self, inside: &[usize], side: Side, count: usize) -> Vec<usize> {
        let (opposite, mut ports) = (side.opposite(), self.shuffled(0..self.size()));
        let inside: HashSet<_> = inside.iter().collect();
        ports.retain(|port| !inside.contains(port) && !self.end(*port, opposite).is_behind_fault);
        let score = |port| self.end(port, opposite).loaded.iter().map(|&it| log(it)).sum::<f64>();
        let best =
            ports.into_iter().map(|it| (score(it), it)).sorted_by(|a, b| b.0.total_cmp(&a.0));
        self.shuffled(best.map(|it| it.1).take(count.max(self.size() / 2)))
    }

    /// A flow for each of `ports`, to a port that is not `inside`.
    pub async fn outward(
        &mut self,
        ports: &[usize],
        inside: &[usize],
        side: Side,
    ) -> IndexMap<usize, Reading> {
        let partners = self.outsiders(inside, side, ports.len());
        let flows = self.pair(side, ports, &partners);
        flows.iter().map(|flow| flow[side as usize]).zip(self.read(&flows, false).await).collect()
    }

    /// Which pairs of a slow port and a partner are quick, while the rest of `slow` fill the uplinks.
    /// None if those are several, and quick too.
    async fn try_pairs(
        &mut self,
        pairs: &[[usize; 2]],
        slow: &[usize],
        side: Side,
    ) -> Option<Vec<bool>> {
        let rest =
            slow.iter().copied().filter(|it| !pairs.as_flattened().contains(it)).collect_vec();
        let partners = self.outsiders(&[slow, pairs.as_flattened()].concat(), side, rest.len());
        let inner = pairs.iter().map(|&[own, partner]| side.flow(own, partner));
        let rates = self.run(&inner.chain(self.pair(side, &rest, &partners)).collect_vec()).await;
        let (inner, outer) = rates.split_at(pairs.len());
        // Other traffic costs a flow some of its rate, where hosts or switches share anything else.
        let is_full = !outer.is_empty() && median(outer) < 0.6 * self.norm.rate;
        let is_quick = |&[own, _]: &[usize; 2], rate: f64| match is_full
            && !self.is_doubted(own, side)
        {
            true => rate >= HELD_BACK.max(0.2 + median(outer) / self.norm.rate) * self.norm.rate,
            false => rate >= self.norm.rate * self.norm.cut(),
        };
        let quick = pairs.iter().zip(inner).map(|(pair, &rate)| is_quick(pair, rate)).collect();
        // One flow need not fill an uplink, unless that is what has kept a port from being cleared.
        let few = if slow.iter().any(|&it| self.is_doubted(it, side)) { 1 } else { 4 };
        (outer.len() < few || median(outer) < self.norm.rate * self.norm.cut()).then_some(quick)
    }

    /// Single flows across a group's uplink, beside healthy ones.
    pub async fn across(
        &mut self,
        group: &[usize],
        side: Side,
        mut partners: Vec<usize>,
    ) -> Hearing {
        let leaves = group.iter().map(|&port| self.leaves[port]).collect_vec();
        partners.retain(|&port| !leaves.contains(&self.leaves[port]));
        let own = group.iter().copied().filter(|&it| self.is_cleared(it, side)).collect_vec();
        let flows = own.iter().cycle().zip(partners).map(|(&own, partner)| side.flow(own, partner));
        let flows = flows.filter(|&flow| self.can_talk(flow)).take(12).collect_vec();
        if flows.is_empty() {
            return Hearing { rate: self.norm.rate, healthy: None };
        }
        let controls = self.controls(group, side);
        self.hear(&flows, &controls).await
    }

    /// Parts slow `ports` into those that reach each other at full speed.
    pub async fn split(&mut self, ports: &[usize], side: Side) -> Vec<Vec<usize>> {
        const MOST_ROUNDS: usize = 40;
        self.purpose = "finding the hosts behind an uplink";
        let mut island: HashMap<_, _> = ports.iter().map(|&port| (port, port)).collect();
        let (mut missed, mut again) = (Vec::<[usize; 2]>::new(), Vec::<([usize; 2], i32)>::new());
        for _ in 0..MOST_ROUNDS {
            let islands = |pair: [usize; 2]| {
                pair.map(|it| island[&it]).into_iter().sorted().collect_array::<2>()
            };
            let misses = missed.iter().map(|&pair| islands(pair)).counts();
            let (sizes, order) =
                (island.values().copied().counts(), self.shuffled(ports.iter().copied()));
            let (mut tried, mut leads): (Vec<_>, Vec<_>) = again.drain(..).unzip();
            // A port that is alone has the most to gain, and a large island is its likeliest home.
            let partners = order.iter().copied().sorted_by_key(|it| sizes[&island[it]]);
            let owns =
                order.iter().copied().sorted_by_key(|it| std::cmp::Reverse(sizes[&island[it]]));
            for (partner, own) in partners.cartesian_product(owns.collect_vec()) {
                if tried.len() >= ports.len().div_ceil(5) {
                    break;
                }
                let both = islands([own, partner]);
                let is_open =
                    island[&own] != island[&partner] && misses.get(&both).is_none_or(|&it| it < 2);
                let is_free = |it: &[usize; 2]| {
                    !it.contains(&own) && !it.contains(&partner) && islands(*it) != both
                };
                if is_open && tried.iter().all(is_free) && self.can_talk([own, partner]) {
                    tried.push([own, partner]);
                    leads.push(0);
                }
            }
            if tried.is_empty() {
                break;
            }
            let quick =
                self.try_pairs(&tried, ports, side).await.unwrap_or(vec![false; tried.len()]);
            for ((pair, lead), is_quick) in tried.into_iter().zip(leads).zip(quick) {
                match (is_quick, lead + 1 < LEAD) {
                    (false, _) => missed.push(pair),
                    // A flow across may have had a cable to itself, or one of the two be sound.
                    (true, true) => again.push(([pair[1], pair[0]], lead + 1)),
                    (true, false) => {
                        let [kept, merged] = pair.map(|port| island[&port]);
                        island.values_mut().filter(|it| **it == merged).for_each(|it| *it = kept);
                    }
                }
            }
        }
        ports
            .iter()
            .copied()
            .into_group_map_by(|port| island[port])
            .into_values()
            .sorted()
            .collect()
    }

    /// Adds to each island those `guests` that its ports reach at full speed. The likeliest are first.
    pub async fn grow(&mut self, islands: &mut [Vec<usize>], guests: &[usize], side: Side) {
        islands.sort_by_key(|it| std::cmp::Reverse(it.len()));
        let mut guests =
            guests.iter().copied().filter(|&it| !self.end(it, side).is_behind_fault).collect_vec();
        for at in 0..islands.len() {
            // One that is alone may only have had bad luck.
            let lone = islands[at + 1..].iter().filter_map(|it| it.iter().exactly_one().ok());
            let (has_company, own) = (islands[at].len() > 1, islands[at].clone());
            let waiting = lone.filter(|_| has_company).chain(&guests).copied().collect_vec();
            let joined = self.admit(own, waiting, side).await;
            islands
                .iter_mut()
                .chain([&mut guests])
                .for_each(|it| it.retain(|port| !joined.contains(port)));
            islands[at] = joined;
        }
    }

    async fn admit(
        &mut self,
        mut island: Vec<usize>,
        guests: Vec<usize>,
        side: Side,
    ) -> Vec<usize> {
        let (mut guests, mut tried, mut misses) =
            (guests.into_iter(), Vec::<(usize, i32)>::new(), 0);
        loop {
            let patience = if island.len() > 1 { MISSES + island.len() / 2 } else { MISSES / 2 };
            let room = if misses < patience { island.len().div_ceil(4) - tried.len() } else { 0 };
            tried.extend(guests.by_ref().take(room).map(|guest| (guest, 0)));
            if tried.is_empty() || 2 * island.len() > self.size() {
                return island;
            }
            // A port that is slow itself would keep its guest out.
            let mut owns = self.shuffled(island.iter().copied());
            owns.sort_by_key(|&it| !self.is_cleared(it, side));
            let pairs = owns.into_iter().zip(&tried).map(|(own, guest)| [own, guest.0]);
            let pairs = pairs.filter(|&it| self.can_talk(it)).collect_vec();
            let Some(quick) = self.try_pairs(&pairs, &island, side).await else { return island };
            for (guest, lead) in &mut tried {
                *lead += if pairs.iter().zip(&quick).any(|(pair, &it)| it && pair[1] == *guest) {
                    1
                } else {
                    -1
                };
            }
            for (guest, lead) in tried.extract_if(.., |it| !(0..LEAD).contains(&it.1)) {
                misses = if lead > 0 { 0 } else { misses + 1 };
                island.extend((lead > 0).then_some(guest));
            }
        }
    }
}
