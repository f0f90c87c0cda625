//! Who is to blame for flows that are slow only at times.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::cases::{CROWD, Case, Cases};
use super::fabric::{Flow, Reading};
use super::findings::{Finding, Part, Side};
use super::ring_round::{Owner, Round, Seen};
use super::site::Site;
use super::usual::Watch;

/// Takes rounds of flows in which no port sends twice, or receives twice.
pub struct Fits {
    /// Of each port: its rail, and a number for its leaf on that rail if that is known.
    places: Vec<(usize, Option<usize>)>,
    watch: Watch<Round, Cases>,
    /// Since the last interval ended.
    flows: Vec<Seen>,
}

impl Fits {
    pub fn new(site: &Site) -> Self {
        let mut leaves = indexmap::IndexSet::new();
        let places = site.ports.iter().map(|port| {
            (port.rail, port.leaf.as_ref().map(|leaf| leaves.insert_full((port.rail, leaf)).0))
        });
        Self { places: places.collect(), watch: Watch::default(), flows: vec![] }
    }

    /// A round that took so many `seconds`.
    pub fn add(&mut self, flows: &[Flow], readings: &[Reading], seconds: f64) {
        let seen = flows.iter().zip(readings).map(|(&ports, &reading)| {
            let [(rail, from), (_, to)] = ports.map(|port| self.places[port]);
            let leaves = from.zip(to).filter(|(from, to)| from != to).map(Into::into);
            let seconds = if reading.rate > 0.0 { reading.seconds } else { seconds };
            let class = 2 * rail + usize::from(leaves.is_some());
            Seen { ports, leaves, class, reading: Reading { seconds, ..reading } }
        });
        let flows = seen.collect_vec();
        self.flows.extend(&flows);
        self.watch.add(Round { flows, seconds });
    }

    /// Each port's mean rate since the last call, on its slower side. A slow flow is not held against
    /// one of its ends if the other has had more of them. Says too whether any was held against it.
    pub fn end_interval(&mut self) -> Vec<(usize, f64, bool)> {
        let (flows, Watch { usual, judge, .. }) = (std::mem::take(&mut self.flows), &self.watch);
        let slow = flows.iter().filter(|it| it.is_slow(usual)).flat_map(|it| it.ports).counts();
        let guilt =
            |flow: &Seen, side: Side| (judge.blames(flow, side), slow[&flow.ports[side as usize]]);
        let (mut sums, mut held) = (HashMap::<_, [f64; 2]>::new(), HashSet::new());
        for (flow, side) in flows.iter().cartesian_product(Side::BOTH) {
            if !flow.is_slow(usual) || guilt(flow, side) >= guilt(flow, side.opposite()) {
                let Reading { rate, seconds, .. } = flow.reading;
                let sum = sums.entry((flow.ports[side as usize], side)).or_default();
                held.extend(flow.is_slow(usual).then_some(flow.ports[side as usize]));
                *sum = [sum[0] + rate * seconds, sum[1] + seconds];
            }
        }
        let rates =
            sums.into_iter().map(|((port, _), [messages, seconds])| (port, messages / seconds));
        let rates = rates.into_grouping_map().min_by(|_, a, b| a.total_cmp(b));
        rates
            .into_iter()
            .map(|(port, rate)| (port, rate, held.contains(&port)))
            .sorted_by_key(|it| it.0)
            .collect()
    }

    pub fn findings(&self) -> Vec<Finding> {
        let Cases { ref all, unexplained, mut outages, .. } = self.watch.judge;
        let lowest = |case: &Case| case.toll.worst.map_or(0.0, |[rate, _]| rate);
        // Acknowledgements go the other way, so one slow side holds the other back too.
        let is_echo = |&(&(owner, side), case): &(&(Owner, Side), &Case)| {
            all.get(&(owner, side.opposite()))
                .is_some_and(|it| it.is_proven && 2.0 * lowest(it) < lowest(case))
        };
        let proven = self.watch.judge.proven().filter(|it| !is_echo(it)).collect_vec();
        let in_crowd = |&(&(owner, _), case): &(&(Owner, Side), &Case)| match owner {
            Owner::Port(port) if 2 * case.crowded > case.toll.rounds => Some(port),
            _ => None,
        };
        let crowd = proven.iter().filter_map(in_crowd).dedup().collect_vec();
        let ports = |keep: &dyn Fn(Option<usize>) -> bool| {
            self.places.iter().positions(|it| keep(it.1)).collect()
        };
        let finding = |it: &(&(Owner, Side), &Case)| {
            let part = match it.0.0 {
                Owner::Leaf(leaf) => Part::Group(ports(&|it| it == Some(leaf))),
                Owner::Port(_) if crowd.len() >= CROWD && in_crowd(it).is_some() => {
                    Part::Group(crowd.clone())
                }
                Owner::Port(port) => Part::Port(port),
            };
            Some(Finding { part, side: Some(it.0.1), symptom: it.1.toll.symptom()? })
        };
        outages.add(unexplained.as_outage());
        let outage = outages.symptom().map(|symptom| Finding {
            part: Part::Group(ports(&|_| true)),
            side: None,
            symptom,
        });
        proven.iter().filter_map(finding).chain(outage).collect()
    }
}
