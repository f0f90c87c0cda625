//! The job as the fabric of rank 0's diagnosis: runs the flows that it asks for.

use std::collections::HashSet;

use itertools::Itertools;
use rankbench::Result;
use rankbench::diagnosis::{Fabric, Finding, Flow, Reading};
use rankbench::pattern::Brief;
use rankbench::record::Measure;

use super::leader::Survey;
use super::member::{self, Order, Report};
use super::pace::{Pace, Timing};

/// Each flow that fails takes a timeout, so a port is given up after so many in a row.
pub(super) const MOST_FAILURES: usize = 3;

impl Survey<'_, '_> {
    fn rail(&self, flow: Flow) -> Option<usize> {
        let [from, to] = flow.map(|port| &self.site.ports[port]);
        (from.host != to.host).then_some(from.rail)
    }

    /// Parts `flows` into rounds, by their indices. A rail's flows stay together, and share a round
    /// with another's only if no rank, nor any host whose adapters are hidden, is in both.
    fn waves(&self, flows: &[Flow]) -> Vec<Vec<usize>> {
        let rails = |&at: &usize| flows[at].map(|port| self.site.ports[port].rail);
        let mut waves: Vec<(HashSet<_>, Vec<_>)> = vec![];
        for (_, unit) in (0..flows.len()).into_group_map_by(rails).into_iter().sorted() {
            let ends = unit.iter().flat_map(|&at| self.ends(flows[at]));
            let seats: HashSet<_> = ends
                .map(|(rank, it)| it.map_or(self.brief.world.hosts[rank] as usize, |_| rank))
                .collect();
            match waves.iter_mut().find(|(taken, _)| taken.is_disjoint(&seats)) {
                Some((taken, wave)) => _ = (taken.extend(seats), wave.extend(unit)),
                None => waves.push((seats, unit)),
            }
        }
        waves.into_iter().map(|(_, wave)| wave).collect()
    }

    /// The reports of each flow's sender and receiver. Each flow's rail has its pace.
    fn round(&mut self, flows: &[Flow], is_timed: bool) -> Result<Vec<[Report; 2]>> {
        let paced = |&flow: &Flow| {
            (self.ends(flow), self.paces.get_index_of(&self.rail(flow)).expect("a pace"))
        };
        let (flows, paces) =
            (flows.iter().map(paced).collect_vec(), self.paces.values().copied().collect_vec());
        self.order(Order::Run { flows: flows.clone(), paces: paces.clone(), is_timed });
        let reports = member::run(self.engine, &self.adapters, &flows, &paces, is_timed)?;
        self.rounds += 1;
        Ok(flows.iter().map(|(ends, _)| ends.map(|end| reports[end.0])).collect())
    }

    pub(super) fn is_alive(&self, port: usize) -> bool {
        self.failures.get(&port).is_none_or(|&it| it < MOST_FAILURES)
    }

    pub(super) fn find_paces(&mut self, flows: &[Flow]) -> Result<()> {
        for &flow in flows {
            if !self.paces.contains_key(&self.rail(flow)) {
                self.find_pace(flow)?;
            }
        }
        Ok(())
    }

    /// Tries a few flows like this one, since any one of them may be slow.
    fn find_pace(&mut self, flow: Flow) -> Result<()> {
        let (Brief { size, window, watch, measure, .. }, rail) = (self.brief, self.rail(flow));
        let first = Pace::first(size, window);
        self.paces.insert(rail, first);
        if measure == Measure::Latency {
            return Ok(());
        }
        let ports = self
            .site
            .rails()
            .into_iter()
            .find(|ports| Some(self.site.ports[ports[0]].rail) == rail);
        let others =
            ports.unwrap_or_default().into_iter().circular_tuple_windows().map(|(a, b)| [a, b]);
        let others = others.filter(|&it| self.site.can_talk(it)).collect_vec();
        let others = others.iter().copied().step_by((others.len() / 3).max(1)).take(3);
        let mut timings = vec![];
        for flow in others.pad_using(1, |_| flow).collect_vec() {
            timings.extend(self.round(&[flow], false)?[0][1].timing);
        }
        let best = |a: Timing, b: Timing| Timing {
            message: a.message.min(b.message),
            trip: a.trip.min(b.trip),
            ..a
        };
        self.paces.extend(
            timings.into_iter().reduce(best).map(|best| (rail, first.next(best, window, watch))),
        );
        Ok(())
    }
}

impl Fabric for Survey<'_, '_> {
    fn run(&mut self, flows: &[Flow]) -> Result<Vec<Reading>> {
        self.find_paces(flows)?;
        let mut readings = vec![Reading::default(); flows.len()];
        for mut wave in self.waves(flows) {
            wave.retain(|&at| flows[at].iter().all(|&port| self.is_alive(port)));
            if wave.is_empty() {
                continue;
            }
            // A full map's samples are its links'.
            let reports = self.round(
                &wave.iter().map(|&at| flows[at]).collect_vec(),
                self.summary.links.is_empty(),
            )?;
            for (at, [sender, receiver]) in wave.into_iter().zip(reports) {
                let Pace { size: piece, seconds, .. } = self.paces[&self.rail(flows[at])];
                let size = self.brief.size;
                let part = if piece == size { 1.0 } else { piece as f64 / size as f64 };
                let timer = if self.brief.measure == Measure::Rate { receiver } else { sender };
                let rate = timer.timing.map_or(0.0, |it| part / it.message);
                for port in flows[at] {
                    let failures = self.failures.entry(port).or_default();
                    *failures = if rate > 0.0 { 0 } else { *failures + 1 };
                }
                // Its ends stop together, so their times differ by as much as their starts did.
                let apart =
                    sender.sent.zip(timer.timing).map(|(sent, it)| sent - it.whole - it.trip);
                readings[at] = Reading {
                    rate,
                    seconds: timer.timing.map_or(0.0, |it| it.whole),
                    is_late: apart.is_some_and(|it| it.abs() > seconds / 2.0),
                    packets: sender.packets[0],
                    resent: sender.packets[1],
                };
            }
        }
        Ok(readings)
    }

    fn hear(&mut self, purpose: &str, findings: &[Finding]) -> Result<()> {
        let measure = rankbench::options::name_of(&self.brief.measure);
        self.engine.progress(&format!("{measure}, round {}, {purpose}", self.rounds + 1));
        if std::mem::replace(&mut self.heard, findings.len()) == findings.len() {
            Ok(())
        } else {
            self.save(findings)
        }
    }
}
